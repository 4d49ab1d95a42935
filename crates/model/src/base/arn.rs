//! Partitions and the two kinds of IAM ARN that users mix up.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Partition(pub String);

impl Partition {
    /// For use before the cluster has been read. After that, its ARN says.
    pub fn of_region(region: &str) -> Self {
        const BY_PREFIX: [(&str, &str); 7] = [
            ("cn-", "aws-cn"),
            ("us-gov-", "aws-us-gov"),
            ("us-iso-", "aws-iso"),
            ("us-isob-", "aws-iso-b"),
            ("us-isof-", "aws-iso-f"),
            ("eu-isoe-", "aws-iso-e"),
            ("eusc-", "aws-eusc"),
        ];
        let known = BY_PREFIX.iter().find(|(prefix, _)| region.starts_with(prefix));
        Self(known.map_or("aws", |(_, partition)| partition).to_owned())
    }

    pub fn dns_suffix(&self) -> &'static str {
        match self.0.as_str() {
            "aws-cn" => "amazonaws.com.cn",
            "aws-iso" => "c2s.ic.gov",
            "aws-iso-b" => "sc2s.sgov.gov",
            "aws-iso-e" => "cloud.adc-e.uk",
            "aws-iso-f" => "csp.hci.ic.gov",
            "aws-eusc" => "amazonaws.eu",
            _ => "amazonaws.com",
        }
    }

    /// Only EC2's principal varies by partition; EKS's own principals never take the local suffix.
    pub fn ec2_principal(&self) -> &'static str {
        match self.0.as_str() {
            "aws-cn" => "ec2.amazonaws.com.cn",
            "aws-iso" => "ec2.c2s.ic.gov",
            "aws-iso-b" => "ec2.sc2s.sgov.gov",
            _ => "ec2.amazonaws.com",
        }
    }

    /// The ARN of one of EKS's access policies.
    pub fn access_policy(&self, name: &str) -> String {
        format!("arn:{self}:eks::aws:cluster-access-policy/{name}")
    }

    /// `path_and_name` is such as `service-role/AmazonEBSCSIDriverPolicy`.
    pub fn managed_policy(&self, path_and_name: &str) -> PolicyArn {
        PolicyArn(IamArn { partition: self.clone(), account: "aws".into(), resource: path_and_name.into() })
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct IamArn {
    partition: Partition,
    account: String,
    /// The path and name, without the leading `role/` or `policy/`.
    resource: String,
}

impl IamArn {
    fn parse(text: &str, wanted_type: &str) -> Result<Self, String> {
        let malformed = || format!("`{text}` is not the ARN of an IAM {wanted_type}");
        let ["arn", partition, "iam", "", account, resource] = text.splitn(6, ':').collect::<Vec<_>>()[..] else {
            return Err(malformed());
        };
        let (found_type, resource) = resource.split_once('/').ok_or_else(malformed)?;
        if found_type != wanted_type {
            return Err(format!("`{text}` is the ARN of an IAM {found_type}, not of a {wanted_type}"));
        }
        let arn = Self { partition: Partition(partition.into()), account: account.into(), resource: resource.into() };
        // A placeholder id reads, as in eksctl's examples. A plan then finds that it is not the cluster's.
        let account_fits = account.parse::<u64>().is_ok() || (account == "aws" && wanted_type == "policy");
        let longest = if wanted_type == "role" { 64 } else { 128 };
        (partition.starts_with("aws") && account_fits && is_iam_name(arn.name(), longest))
            .then_some(arn)
            .ok_or_else(malformed)
    }

    fn name(&self) -> &str {
        self.resource.rsplit('/').next().unwrap_or_default()
    }
}

pub fn is_account_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn is_iam_name(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "_+=,.@-".contains(c))
}

macro_rules! iam_arn {
    ($name:ident, $type:literal) => {
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "String")]
        pub struct $name(IamArn);

        impl $name {
            pub fn name(&self) -> &str {
                self.0.name()
            }

            pub fn partition(&self) -> &Partition {
                &self.0.partition
            }

            pub fn account(&self) -> &str {
                &self.0.account
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(formatter, "arn:{}:iam::{}:{}/{}", self.0.partition, self.0.account, $type, self.0.resource)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                IamArn::parse(text, $type).map(Self)
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(arn: $name) -> String {
                arn.to_string()
            }
        }
    };
}

iam_arn!(RoleArn, "role");
iam_arn!(PolicyArn, "policy");

impl RoleArn {
    pub fn new(partition: &Partition, account: &str, name: &str) -> Self {
        Self(IamArn { partition: partition.clone(), account: account.into(), resource: name.into() })
    }

    /// As IAM spells it: `/`, or such as `/teams/storage/`.
    pub fn path(&self) -> String {
        format!("/{}", self.0.resource.strip_suffix(self.name()).unwrap_or_default())
    }
}

impl PolicyArn {
    pub fn is_aws_managed(&self) -> bool {
        self.0.account == "aws"
    }

    pub fn in_partition(&self, partition: &Partition) -> Self {
        Self(IamArn { partition: partition.clone(), ..self.0.clone() })
    }

    /// The same name with `service-role/` added or removed. AWS's own pages disagree on some paths.
    pub fn with_other_path(&self) -> Self {
        let name = self.name();
        let resource = if self.0.resource == name { format!("service-role/{name}") } else { name.to_owned() };
        Self(IamArn { resource, ..self.0.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_arn_keeps_its_path() {
        let text = "arn:aws-cn:iam::012345678901:role/teams/storage/ebs";
        let arn: RoleArn = text.parse().unwrap();
        assert_eq!((arn.name(), arn.path().as_str(), arn.to_string().as_str()), ("ebs", "/teams/storage/", text));
    }

    #[test]
    fn a_policy_arn_is_not_a_role_arn() {
        let error = "arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy".parse::<RoleArn>().unwrap_err();
        assert!(error.contains("IAM policy, not of a role"), "{error}");
        for bad in ["cni", "arn:aws:iam::ACCOUNT:role/cni", "arn:aws:iam::111122223333:role/", "arn:aws:s3:::role/cni"]
        {
            assert!(bad.parse::<RoleArn>().is_err(), "{bad}");
        }
    }

    #[test]
    fn regions_map_to_partitions() {
        for (region, partition, ec2) in [
            ("eu-west-1", "aws", "ec2.amazonaws.com"),
            ("cn-north-1", "aws-cn", "ec2.amazonaws.com.cn"),
            ("us-gov-west-1", "aws-us-gov", "ec2.amazonaws.com"),
            ("us-isob-east-1", "aws-iso-b", "ec2.sc2s.sgov.gov"),
        ] {
            let found = Partition::of_region(region);
            assert_eq!((found.0.as_str(), found.ec2_principal()), (partition, ec2));
        }
    }
}
