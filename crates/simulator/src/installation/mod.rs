//! An installation's roles, made from its CloudFormation templates. IAM then judges every call that one of them signs.

mod permissions;
mod template;

pub use template::{Stack, Template};

pub use crate::core::principal::{Permission, Principal};
use crate::core::{
    state::State,
    wire::{Call, Fault, fault, list, text_map},
    world::Role,
};

impl State {
    /// The member's roles take the place of any that the world lists under their names, and keep only their age.
    pub(crate) fn install(&mut self, hub: &Stack, member: &Stack) {
        for (id, role) in member.resources("AWS::IAM::Role") {
            let text = |key: &str| role[key].as_str().map(str::to_owned);
            let name = text("RoleName").unwrap_or(id);
            let inline = list(&role["Policies"])
                .iter()
                .filter_map(|it| Some((it["PolicyName"].as_str()?.to_owned(), it["PolicyDocument"].clone())));
            let listed = self.world.roles.extract_if(.., |it| it.name == name).next();
            self.built_in_roles.push(Role {
                path: text("Path").unwrap_or("/".into()),
                trust_policy: Some(role["AssumeRolePolicyDocument"].clone()),
                inline_policies: inline.collect(),
                tags: text_map(&role["Tags"]),
                created_at: listed.and_then(|it| it.created_at).or(self.world.member_stack.created_at),
                name,
                ..Role::default()
            });
        }
        self.installation.policies =
            member.resources("AWS::IAM::ManagedPolicy").iter().map(|(id, _)| member.arn(id)).collect();
        let principals = hub.principals().into_iter().chain(member.principals());
        self.installation.principals = principals.map(|it| (it.name().to_owned(), it)).collect();
    }

    pub(crate) fn principal(&self, name: &str) -> Option<&Principal> {
        self.installation.principals.get(name)
    }

    /// Any caller but an installation's may do everything.
    pub(crate) fn authorize(&mut self, call: &Call) -> Result<(), Fault> {
        let Some(caller) = self.principal(&call.caller).map(|it| it.arn.clone()) else { return Ok(()) };
        for permission in self.permissions_for(call) {
            let key = (call.caller.clone(), permission);
            let is_allowed =
                self.installation.verdicts.get(&key).copied().unwrap_or_else(|| self.allows(&key.0, &key.1));
            let Permission { action, resource, .. } = &key.1;
            let message = format!("User: {caller} is not authorized to perform: {action} on resource: {resource}");
            self.installation.verdicts.insert(key, is_allowed);
            match call.service.as_str() {
                _ if is_allowed => {}
                "eks" | "lambda" => return fault(403, "AccessDeniedException", message),
                "ec2" => return fault(403, "UnauthorizedOperation", message),
                "ssm" | "states" | "events" | "sqs" | "secretsmanager" | "ecr" => {
                    return fault(400, "AccessDeniedException", message);
                }
                _ => return fault(403, "AccessDenied", message),
            }
        }
        Ok(())
    }

    fn allows(&self, caller: &str, permission: &Permission) -> bool {
        let Some(caller) = self.principal(caller) else { return false };
        let assumed = permission
            .resource
            .rsplit('/')
            .next()
            .and_then(|name| self.principal(name))
            .filter(|_| permission.action == "sts:AssumeRole");
        caller.may(permission) && assumed.is_none_or(|role| role.trusts(&caller.arn))
    }
}
