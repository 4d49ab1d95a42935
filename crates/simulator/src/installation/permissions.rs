//! The permissions that a call needs: each action with its own resource and condition keys, as in AWS's Service
//! Authorization Reference.

use super::Permission;
use crate::{
    core::{
        state::State,
        wire::{Call, list},
        world::TextMap,
    },
    services::cloudformation::permissions::needed_for,
};

/// What AWS checks on the caller's behalf, from the handler permissions of CloudFormation's EKS resource schemas.
fn implied(operation: &str) -> &'static str {
    match operation {
        "CreateAddon" => "iam:GetRole eks:CreatePodIdentityAssociation eks:TagResource",
        "UpdateAddon" => {
            "iam:GetRole eks:CreatePodIdentityAssociation eks:UpdatePodIdentityAssociation eks:DeletePodIdentityAssociation"
        }
        "DeleteAddon" => "eks:DeletePodIdentityAssociation",
        "CreatePodIdentityAssociation" => "iam:GetRole eks:TagResource",
        "CreateAccessEntry" | "CreateCapability" => "eks:TagResource",
        "UpdateNodegroupVersion" => "iam:GetRole ec2:DescribeLaunchTemplateVersions ec2:RunInstances",
        "CreateRole" => "iam:TagRole",
        "CreateQueue" => "sqs:TagQueue",
        "CreateFunction" => {
            "lambda:TagResource ec2:DescribeSecurityGroups ec2:DescribeSubnets ec2:DescribeVpcs ec2:GetSecurityGroupsForVpc"
        }
        "GetFunction" => "lambda:ListTags",
        "PutRule" => "events:TagResource",
        "CreateCluster" => {
            "eks:TagResource iam:GetRole iam:ListAttachedRolePolicies iam:CreateServiceLinkedRole ec2:DescribeSubnets \
             ec2:DescribeVpcs kms:CreateGrant kms:DescribeKey"
        }
        "CreateOpenIDConnectProvider" => "iam:TagOpenIDConnectProvider",
        "CreateFargateProfile" => "eks:TagResource iam:GetRole iam:CreateServiceLinkedRole",
        "CreateLaunchTemplate" | "ImportKeyPair" | "CreateSecurityGroup" | "CreatePlacementGroup" => "ec2:CreateTags",
        "CreateNodegroup" => {
            "eks:TagResource iam:GetRole iam:ListAttachedRolePolicies iam:CreateServiceLinkedRole ec2:DescribeSubnets \
             ec2:DescribeVpcs ec2:DescribeSecurityGroups ec2:DescribeKeyPairs ec2:DescribeRouteTables \
             ec2:DescribeLaunchTemplates ec2:DescribeLaunchTemplateVersions ec2:RunInstances ec2:CreateTags ec2:DeleteTags"
        }
        _ => "",
    }
}

fn tagged(permission: Permission, tags: Option<&TextMap>) -> Permission {
    tags.into_iter()
        .flatten()
        .fold(permission, |it, (key, value)| it.with(&format!("aws:ResourceTag/{key}"), Some(value)))
}

impl State {
    pub(super) fn permissions_for(&self, call: &Call) -> Vec<Permission> {
        let Call { service, operation, request, .. } = call;
        let action = format!("{service}:{operation}");
        let on = |resource: &str| Permission::new(&action, resource);
        let in_account =
            |rest: &str| format!("arn:{}:{service}:{}:{}:{rest}", self.partition, call.region, self.world.account);
        let own = match service.as_str() {
            "eks" => self.in_eks(call, &action),
            "iam" => self.in_iam(call, &action),
            "ec2" => self.in_ec2(call, &action),
            "s3" => return self.in_s3(call, &action),
            "sts" if operation == "AssumeRole" => {
                on(call.text("RoleArn")).with("aws:ResourceAccount", call.text("RoleArn").split(':').nth(4))
            }
            "ssm" => {
                let name = call.optional("Name").or(call.optional("Path")).unwrap_or_default();
                let account = if name.starts_with("/aws/") { "" } else { &self.world.account };
                on(&format!("arn:{}:ssm:{}:{account}:parameter{name}", self.partition, call.region))
            }
            "logs" => on(&format!(
                "arn:{}:logs:{}:{}:log-group:{}:log-stream:",
                self.partition,
                call.region,
                self.world.account,
                call.text("logGroupName")
            )),
            "states" => on(&call.optional("executionArn").or(call.optional("stateMachineArn")).unwrap_or_default()),
            "sqs" => {
                let name = call
                    .optional("QueueName")
                    .unwrap_or(call.text("QueueUrl").rsplit('/').next().unwrap_or_default().into());
                on(&in_account(&name))
            }
            "ecr" => on("*"),
            "secretsmanager" if call.text("SecretId").starts_with("arn:") => on(call.text("SecretId")),
            "secretsmanager" => on(&in_account(&format!("secret:{}-AbCdEf", call.text("SecretId")))),
            "events" if operation != "PutEvents" => on(&in_account(&format!(
                "rule/{}",
                call.optional("Name").or(call.optional("Rule")).unwrap_or_default()
            ))),
            "events" => {
                let account = self.principal(&call.caller).map_or("", |it| it.account());
                on(&format!("arn:{}:events:{}:{account}:event-bus/default", self.partition, call.region))
                    .with("events:source", request["Entries"][0]["Source"].as_str())
            }
            "cloudformation" if operation != "Respond" => {
                let name = call.text("StackName");
                let own = on(&if name.starts_with("arn:") {
                    name.to_owned()
                } else {
                    in_account(&format!("stack/{name}/id"))
                });
                let template = match operation.as_str() {
                    "CreateStack" => serde_json::from_str(call.text("TemplateBody")).ok(),
                    "DeleteStack" => self.world.vpc_stack.as_ref().map(|it| it.template.clone()),
                    _ => None,
                };
                return [own]
                    .into_iter()
                    .chain(template.iter().flat_map(|it| needed_for(it, operation == "DeleteStack")))
                    .collect();
            }
            "lambda" => {
                let action = if operation == "Invoke" { "lambda:InvokeFunction" } else { &action };
                Permission::new(action, &in_account(&format!("function:{}", call.text("FunctionName"))))
            }
            "autoscaling" => on("*").with("aws:ResourceTag/eks:nodegroup-name", call.is_write().then_some("any")),
            "elasticloadbalancing" => on("*"),
            _ => return Vec::new(),
        };
        let linked_service = match operation.as_str() {
            "CreateCluster" => "eks.amazonaws.com",
            "CreateFargateProfile" => "eks-fargate.amazonaws.com",
            _ => "eks-nodegroup.amazonaws.com",
        };
        let implied = implied(operation).split_whitespace().map(|action| match action.starts_with(service.as_str()) {
            true => Permission { action: action.into(), ..own.clone() }
                .with("ec2:CreateAction", (action == "ec2:CreateTags").then_some(operation)),
            false => Permission::new(action, "*").with("iam:AWSServiceName", Some(linked_service)),
        });
        // EKS gives the built-in pools' role its access entry, as the caller.
        let of_auto_mode = request["computeConfig"].get("nodeRoleArn").into_iter().flat_map(|_| {
            let policy = format!("arn:{}:eks::aws:cluster-access-policy/AmazonEKSAutoNodePolicy", self.partition);
            [
                Permission::new("eks:CreateAccessEntry", "*").with("eks:accessEntryType", Some("EC2")),
                Permission::new("eks:AssociateAccessPolicy", "*").with("eks:policyArn", Some(&policy)),
            ]
        });
        [own.clone()].into_iter().chain(implied).chain(of_auto_mode).chain(passed_roles(call)).collect()
    }

    /// What creates or lists is judged against the cluster, and the rest against the resource itself.
    fn in_eks(&self, call: &Call, action: &str) -> Permission {
        let (operation, cluster) = (call.operation.as_str(), call.optional("clusterName").or(call.optional("name")));
        let arn = |kind: &str, rest: String| {
            format!(
                "arn:{}:eks:{}:{}:{kind}/{}{rest}",
                self.partition,
                call.region,
                self.world.account,
                cluster.as_deref().unwrap_or_default()
            )
        };
        let child = |(member, kind): (&str, &str)| call.optional(member).map(|name| arn(kind, format!("/{name}/id")));
        let entry = call.optional("principalArn").map(|principal| {
            let parts: Vec<&str> = principal.split([':', '/']).collect();
            let [account, kind, name] =
                [parts.get(4), parts.get(5), parts.last()].map(|it| it.copied().unwrap_or_default());
            arn("access-entry", format!("/{kind}/{account}/{name}/id"))
        });
        let members = [
            ("addonName", "addon"),
            ("nodegroupName", "nodegroup"),
            ("fargateProfileName", "fargateprofile"),
            ("capabilityName", "capability"),
            ("associationId", "podidentityassociation"),
        ];
        let is_of_the_cluster = operation.starts_with("Create") || (operation.starts_with("List") && entry.is_none());
        let resource = match call.optional("resourceArn") {
            Some(arn) => arn,
            None if cluster.is_none() || operation == "CreateCluster" => "*".into(),
            None => entry
                .or(members.into_iter().find_map(child))
                .filter(|_| !is_of_the_cluster)
                .unwrap_or(arn("cluster", String::new())),
        };
        let permission = Permission::new(action, &resource)
            .with(
                "eks:principalArn",
                call.request["principalArn"].as_str().filter(|_| operation == "CreateAccessEntry"),
            )
            .with("eks:policyArn", call.request["policyArn"].as_str());
        tagged(permission, Some(&self.world.cluster.tags).filter(|_| operation == "DeleteCluster"))
    }

    fn in_iam(&self, call: &Call, action: &str) -> Permission {
        let Some(name) = call.optional("RoleName") else {
            let provider =
                call.optional("OpenIDConnectProviderArn").or(call.optional("Url").map(|_| self.provider_arn()));
            let tags = provider.as_ref().map(|_| &self.world.oidc_tags);
            return tagged(
                Permission::new(action, &provider.or(call.optional("PolicyArn")).unwrap_or("*".into())),
                tags,
            );
        };
        let role = self.role_named(&name).filter(|_| call.operation != "CreateRole");
        let arn = role.map_or_else(
            || self.iam_arn(&format!("role{}{name}", call.optional("Path").unwrap_or("/".into()))),
            |it| self.role_arn(it),
        );
        let boundary = call.optional("PermissionsBoundary").or(role.and_then(|it| it.permissions_boundary.clone()));
        let delay = self.world.behaviour.role_tag_delay_seconds;
        let settled = role.filter(|it| it.created_at.is_none_or(|at| self.world.clock >= at + delay));
        tagged(Permission::new(action, &arn), settled.map(|it| &it.tags))
            .with("iam:PermissionsBoundary", boundary.as_deref())
    }

    fn in_ec2(&self, call: &Call, action: &str) -> Permission {
        let (world, id) = (
            &self.world,
            ["LaunchTemplateId", "KeyPairId", "GroupId"]
                .into_iter()
                .find_map(|it| call.optional(it))
                .unwrap_or("*".into()),
        );
        let groups = self.security_groups();
        let (kind, tags) = match call.operation.as_str() {
            it if it.starts_with("Describe") => return Permission::new(action, "*"),
            it if it.contains("LaunchTemplate") => (
                "launch-template",
                self.template(call.request["LaunchTemplateName"].as_str(), Some(&id)).map(|it| &it.tags),
            ),
            it if it.contains("KeyPair") => {
                ("key-pair", world.key_pairs.iter().find(|it| it.id() == id).map(|it| &it.tags))
            }
            it if it.contains("PlacementGroup") => (
                "placement-group",
                world.placement_groups.iter().find(|it| it.name == call.text("GroupName")).map(|it| &it.tags),
            ),
            "DeleteNetworkInterface" => ("network-interface", None),
            _ => ("security-group", groups.iter().find(|it| it.id == id).map(|it| &it.tags)),
        };
        tagged(
            Permission::new(
                action,
                &format!("arn:{}:ec2:{}:{}:{kind}/{id}", self.partition, call.region, world.account),
            ),
            tags,
        )
    }

    /// S3 admits that an object is absent only to a caller who may list the bucket.
    fn in_s3(&self, call: &Call, action: &str) -> Vec<Permission> {
        let (bucket, key) = (call.text("Bucket"), call.optional("Key"));
        let arn = format!("arn:{}:s3:::{bucket}", self.partition);
        let lists = key
            .as_ref()
            .is_none_or(|key| call.operation == "GetObject" && !self.objects.contains_key(&format!("{bucket}/{key}")));
        let object = key.map(|key| Permission::new(action, &format!("{arn}/{key}")));
        object.into_iter().chain(lists.then(|| Permission::new("s3:ListBucket", &arn))).collect()
    }
}

fn passed_roles(call: &Call) -> Vec<Permission> {
    let request = &call.request;
    let of_pods = list(&request["podIdentityAssociations"]).iter().map(|it| (&it["roleArn"], "pods.eks"));
    let service = match call.operation.as_str() {
        "CreateCluster" => "eks",
        "CreateCapability" | "UpdateCapability" => "capabilities.eks",
        _ => "pods.eks",
    };
    let own = [
        (&request["serviceAccountRoleArn"], "eks"),
        (&request["nodeRole"], "eks"),
        (&request["podExecutionRoleArn"], "eks"),
        (&request["roleArn"], service),
        (&request["computeConfig"]["nodeRoleArn"], "eks"),
        (&request["Role"], "lambda"),
    ];
    let passing = |(role, service): (&serde_json::Value, &str)| {
        Some(
            Permission::new("iam:PassRole", role.as_str()?)
                .with("iam:PassedToService", Some(&format!("{service}.amazonaws.com"))),
        )
    };
    own.into_iter().chain(of_pods).filter_map(passing).collect()
}
