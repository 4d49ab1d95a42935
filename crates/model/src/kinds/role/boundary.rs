//! What the boundary in the member template withholds. A test holds these tables to the template.

use serde_json::Value;
use wildmatch::WildMatch;

use super::grants::Grants;
use crate::base::{
    arn::{PolicyArn, RoleArn},
    policy::{as_list, statements},
};

/// Actions that lead to more rights than the caller has. Each stands for those like it.
pub const ESCALATIONS: &[&str] = &[
    "account:PutAlternateContact",
    "iam:AddUserToGroup",
    "iam:AttachGroupPolicy",
    "iam:AttachRolePolicy",
    "iam:AttachUserPolicy",
    "iam:CreateAccessKey",
    "iam:CreateLoginProfile",
    "iam:CreateOpenIDConnectProvider",
    "iam:CreatePolicy",
    "iam:CreatePolicyVersion",
    "iam:CreateRole",
    "iam:CreateUser",
    "iam:DeleteAccessKey",
    "iam:DeleteRole",
    "iam:DetachRolePolicy",
    "iam:PutGroupPolicy",
    "iam:PutRolePolicy",
    "iam:PutUserPolicy",
    "iam:SetDefaultPolicyVersion",
    "iam:TagRole",
    "iam:UpdateAccessKey",
    "iam:UpdateAssumeRolePolicy",
    "iam:UpdateLoginProfile",
    "identitystore:CreateUser",
    "organizations:CreateAccount",
    "sso:CreateAccountAssignment",
    "cloudformation:ExecuteChangeSet",
    "cloudformation:UpdateStack",
    "cloudformation:UpdateStackSet",
    "codebuild:StartBuild",
    "codebuild:StartBuildBatch",
    "codebuild:UpdateProject",
    "ec2-instance-connect:SendSSHPublicKey",
    "eks:AssociateAccessPolicy",
    "eks:CreateAccessEntry",
    "eks:UpdateAccessEntry",
    "glue:UpdateDevEndpoint",
    "lambda:UpdateFunctionCode",
    "lambda:UpdateFunctionConfiguration",
    "ssm:CreateAssociation",
    "ssm:SendCommand",
    "ssm:StartSession",
];

/// Roles that no role of fitout's may assume or pass, in any account.
const ADMINISTRATORS: [&str; 4] = ["OrganizationAccountAccessRole", "AWSControlTowerExecution", "AWSAFT*", "fitout/*"];

/// AWS's policies whose purpose the boundary defeats.
const ADMINISTRATIVE: [&str; 7] = [
    "AdministratorAccess",
    "PowerUserAccess",
    "IAMFullAccess",
    "AWSOrganizationsFullAccess",
    "AWSCloudFormationFullAccess",
    "AWSLambda_FullAccess",
    "AmazonSSMFullAccess",
];

/// Whether the member template made it. A member stack that is created anew makes another, under the same path.
pub fn is_the_templates(boundary: &PolicyArn) -> bool {
    !boundary.is_aws_managed() && boundary.to_string().contains(":policy/fitout/")
}

fn allows(statement: &Value, action: &str) -> bool {
    let matches = |member: &str| {
        as_list(statement.get(member))
            .iter()
            .filter_map(Value::as_str)
            .any(|it| WildMatch::new_case_insensitive(it).matches(action))
    };
    statement["Effect"] == "Allow"
        && (matches("Action") || (statement.get("NotAction").is_some() && !matches("NotAction")))
}

fn resources(statement: &Value) -> impl Iterator<Item = &str> {
    as_list(statement.get("Resource")).iter().filter_map(Value::as_str)
}

/// The resources on which any of `documents` allows `action`, as patterns.
pub fn resources_allowed<'a>(documents: impl Iterator<Item = &'a Value>, action: &str) -> Vec<&'a str> {
    documents.flat_map(statements).filter(|it| allows(it, action)).flat_map(resources).collect()
}

/// A role that a policy's pattern stands for. `None` for a pattern of all roles, which the boundary only narrows.
pub fn role_matching(pattern: &str, account: &str) -> Option<RoleArn> {
    let (prefix, name) = pattern.split_once(":role/").filter(|(_, name)| !name.starts_with('*'))?;
    format!("{}:role/{}", prefix.replace("::*", &format!("::{account}")), name.replace(['*', '?'], "_")).parse().ok()
}

/// Something that `grants` gives and the boundary would take away, in words.
pub fn withheld(grants: &Grants) -> Option<String> {
    let managed = grants.attached.iter().find(|arn| arn.is_aws_managed() && ADMINISTRATIVE.contains(&arn.name()));
    // FSx's policy names service-linked roles, which only their service can use. No escalation applies to a parameter.
    let is_harmless = |it: &&Value| {
        resources(it).next().is_some()
            && resources(it).all(|arn| arn.contains(":role/aws-service-role/") || arn.contains(":parameter/"))
    };
    let inline = grants.inline.values().flat_map(statements).filter(|it| !is_harmless(it));
    let mut actions =
        inline.flat_map(|statement| ESCALATIONS.iter().copied().filter(|action| allows(statement, action)));
    let is_an_administrator =
        |arn: &&str| ADMINISTRATORS.iter().any(|name| WildMatch::new(&format!("*:role/{name}")).matches(arn));
    let administrator = ["sts:AssumeRole", "iam:PassRole"]
        .into_iter()
        .flat_map(|action| resources_allowed(grants.inline.values(), action))
        .find(is_an_administrator);
    managed
        .map(|arn| format!("the policy {}", arn.name()))
        .or(actions.next().map(str::to_owned))
        .or(administrator.map(|arn| format!("the use of {arn}")))
}
