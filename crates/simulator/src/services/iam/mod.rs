//! IAM.

mod managed_policies;

use std::time::{Duration, UNIX_EPOCH};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::core::{
    state::{DEFAULT_NODE_ROLE, State, creation_time, hash},
    wire::{Call, Fault, Reply, fault, list, not_simulated, text_map, texts},
    world::{Role, TextMap},
};

const TRUST_SIZE: usize = 2048;

fn date(moment: Option<f64>) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(creation_time(moment).min(1e11) as u64))
        .to_string()
}

/// What is wrong with a set of tags, if anything.
pub fn tag_fault(tags: &TextMap) -> Option<String> {
    let fits = |text: &str, longest: usize| {
        text.chars().count() <= longest && text.chars().all(|c| c.is_alphanumeric() || " _.:/=+-@".contains(c))
    };
    let bad = tags.iter().find(|(key, value)| {
        key.starts_with("aws:") || value.starts_with("aws:") || !fits(key, 128) || !fits(value, 256)
    });
    bad.map(|(key, _)| format!("The tag {key} is not valid"))
        .or((tags.len() > 50).then(|| "A resource can have at most 50 tags".into()))
}

/// IAM returns a document percent-encoded, and not as it was written.
fn returned(document: &Value) -> String {
    fn collapse(value: &Value) -> Value {
        match value {
            Value::Array(items) if items.len() == 1 && items.iter().all(Value::is_string) => {
                items.first().cloned().unwrap_or_default()
            }
            Value::Array(items) => items.iter().rev().map(collapse).collect(),
            Value::Object(members) => members.iter().map(|(key, member)| (key.clone(), collapse(member))).collect(),
            other => other.clone(),
        }
    }
    utf8_percent_encode(&format!("{:#}", collapse(document)), NON_ALPHANUMERIC).to_string()
}

fn pairs(tags: &TextMap) -> Vec<Value> {
    tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect()
}

fn no_such<T>(message: String) -> Result<T, Fault> {
    fault(404, "NoSuchEntity", message)
}

fn valid_tags(tags: TextMap) -> Result<TextMap, Fault> {
    tag_fault(&tags).map_or(Ok(tags), |message| fault(400, "ValidationError", message))
}

fn valid_role_tags(tags: TextMap) -> Result<TextMap, Fault> {
    let keys: std::collections::BTreeSet<String> = tags.keys().map(|key| key.to_lowercase()).collect();
    if keys.len() < tags.len() {
        fault(400, "InvalidInput", "Duplicate tag keys found. Tag keys are case insensitive.")
    } else {
        valid_tags(tags)
    }
}

impl State {
    pub fn iam(&mut self, call: &Call) -> Reply {
        match call.operation.as_str() {
            "CreateRole" => self.create_role(call),
            "GetPolicy" => self
                .existing_policy(call.text("PolicyArn"))
                .map(|arn| json!({"Policy": {"Arn": arn, "IsAttachable": true}})),
            "ListRoles" => Ok(self.iam_listing(
                call,
                "Roles",
                self.world.roles.iter().chain(&self.built_in_roles).map(|role| self.listed_role(role)).collect(),
            )),
            "DeleteRole" => self.delete_role(call),
            "GetInstanceProfile" => {
                let name = call.text("InstanceProfileName");
                match self.world.roles.iter().find(|role| self.instance_profiles(role).iter().any(|it| it == name)) {
                    Some(role) => Ok(json!({"InstanceProfile": self.instance_profile(name, role)})),
                    None => no_such(format!("Instance Profile {name} cannot be found.")),
                }
            }
            "ListOpenIDConnectProviders" => Ok(
                json!({"OpenIDConnectProviderList": Vec::from_iter(self.world.oidc_provider.then(|| json!({"Arn": self.provider_arn()})))}),
            ),
            operation if operation.ends_with("OpenIDConnectProvider") => self.oidc_provider(call),
            _ if call.is_write() => self.change_role(call),
            _ => self.read_role(call),
        }
    }

    fn named_role(&self, call: &Call) -> Result<&Role, Fault> {
        let Some(name) = call.optional("RoleName") else { return not_simulated(call) };
        self.role_named(&name).map_or_else(|| no_such(format!("The role with name {name} cannot be found.")), Ok)
    }

    fn existing_policy(&self, arn: &str) -> Result<String, Fault> {
        if !arn.starts_with(&format!("arn:{}:iam::", self.partition)) {
            return fault(400, "InvalidInput", format!("ARN {arn} is not valid."));
        }
        let mut listed = self
            .world
            .policies
            .iter()
            .chain(&self.installation.policies)
            .chain(self.world.roles.iter().flat_map(|role| &role.policies));
        let exists = arn.split_once(":aws:policy/").is_some_and(|(_, name)| managed_policies::exists(name))
            || listed.any(|known| known == arn);
        if exists { Ok(arn.into()) } else { no_such(format!("Policy {arn} does not exist or is not attachable.")) }
    }

    fn document(&self, text: &str, longest: usize) -> Result<Value, Fault> {
        let malformed = |message: &str| fault(400, "MalformedPolicyDocument", message);
        let document: Value = serde_json::from_str(text).unwrap_or_default();
        let statements = list(&document["Statement"]);
        let is_whole = |statement: &Value| {
            statement["Effect"].is_string() && statement.get("Action").or(statement.get("NotAction")).is_some()
        };
        if text.chars().any(|it| it > '\u{ff}') {
            return fault(400, "ValidationError", "The policy document holds a character that is not allowed");
        }
        if statements.is_empty() || !statements.iter().all(is_whole) {
            return malformed("Syntax errors in policy.");
        }
        let is_a_trust = longest == TRUST_SIZE;
        for statement in statements {
            let is_an_action = |it: &&str| *it == "*" || (it.matches(':').count() == 1 && !it.contains(' '));
            let resources = [texts(&statement["Resource"]), texts(&statement["NotResource"])].concat();
            let faults = [
                (!["Allow", "Deny"].iter().any(|it| statement["Effect"] == *it), "The policy failed legacy parsing"),
                (
                    !texts(&statement["Action"]).iter().all(is_an_action),
                    "Actions/Condition can contain only one colon.",
                ),
                (is_a_trust && !resources.is_empty(), "Has prohibited field Resource"),
                (!is_a_trust && resources.is_empty(), "Policy statement must contain resources."),
                (
                    !is_a_trust && statement.get("Principal").is_some(),
                    "Policy document should not specify a principal.",
                ),
                (
                    resources.iter().any(|it| *it != "*" && !it.starts_with("arn:")),
                    "Resource must be in ARN format or \"*\".",
                ),
            ];
            if let Some((_, message)) = faults.into_iter().find(|(holds, _)| *holds) {
                return malformed(message);
            }
        }
        let home = format!("arn:{}:", self.partition);
        let arns = statements.iter().flat_map(|statement| {
            [texts(&statement["Resource"]), texts(&statement["Principal"]["Federated"])].concat()
        });
        if let Some(arn) =
            arns.into_iter().find(|arn| arn.starts_with("arn:") && !arn.starts_with(&home) && !arn.starts_with("arn:*"))
        {
            return malformed(&format!("Partition is not valid for resource \"{arn}\"."));
        }
        if document.to_string().len() > longest {
            return fault(409, "LimitExceeded", format!("Maximum policy size of {longest} bytes exceeded"));
        }
        Ok(document)
    }

    fn create_role(&mut self, call: &Call) -> Reply {
        let name = call.text("RoleName");
        if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_+=,.@-".contains(c))
        {
            return fault(400, "ValidationError", format!("Value '{name}' at 'roleName' failed to satisfy constraint"));
        }
        if self.role_named(name).is_some() {
            return fault(409, "EntityAlreadyExists", format!("Role with name {name} already exists."));
        }
        self.world.roles.push(Role {
            name: name.into(),
            path: call.optional("Path").unwrap_or("/".into()),
            trust_policy: Some(self.document(call.text("AssumeRolePolicyDocument"), TRUST_SIZE)?),
            permissions_boundary: call
                .optional("PermissionsBoundary")
                .map(|arn| self.existing_policy(&arn))
                .transpose()?,
            tags: valid_role_tags(text_map(&call.request["Tags"]))?,
            created_at: Some(self.world.clock),
            description: call.text("Description").into(),
            ..Role::default()
        });
        Ok(self.describe_role(self.named_role(call)?))
    }

    /// A listing leaves out the tags and the boundary.
    fn listed_role(&self, role: &Role) -> Value {
        json!({
            "RoleName": role.name, "Path": role.path, "RoleId": "AROASIMULATED0000000", "Arn": self.role_arn(role), "CreateDate": date(role.created_at),
            "AssumeRolePolicyDocument": role.trust_policy.as_ref().map(returned), "Description": Some(&role.description).filter(|it| !it.is_empty()), "MaxSessionDuration": 3600,
        })
    }

    fn describe_role(&self, role: &Role) -> Value {
        let mut described = self.listed_role(role);
        let boundary = |arn: &String| json!({"PermissionsBoundaryType": "Policy", "PermissionsBoundaryArn": arn});
        (described["PermissionsBoundary"], described["Tags"]) = (
            json!(role.permissions_boundary.as_ref().map(boundary)),
            json!(Some(pairs(&role.tags)).filter(|it| !it.is_empty())),
        );
        described["RoleLastUsed"] = json!({});
        json!({"Role": described})
    }

    fn iam_listing(&self, call: &Call, member: &str, items: Vec<Value>) -> Value {
        let (page, next) = self.page(items, &call.request["Marker"], &call.request["MaxItems"]);
        json!({member: page, "IsTruncated": next.is_some(), "Marker": next})
    }

    fn instance_profiles(&self, role: &Role) -> Vec<String> {
        let groups = self
            .world
            .node_groups
            .iter()
            .filter(|group| self.world.cluster.status != "absent" && self.node_role(group) == Some(role));
        let of_karpenter = self.world.pool_instances.iter().find(|it| it.role == role.name);
        let of_karpenter = of_karpenter.map(|it| format!("{}_{}", self.cluster_name(), hash(&it.role)));
        groups
            .map(|group| format!("eks-{:016x}", hash(&group.name)))
            .chain(of_karpenter)
            .chain(role.instance_profiles.clone())
            .collect()
    }

    fn instance_profile(&self, name: &str, role: &Role) -> Value {
        json!({
            "InstanceProfileName": name, "InstanceProfileId": "AIPASIMULATED0000000", "Path": "/", "CreateDate": date(role.created_at),
            "Arn": self.iam_arn(&format!("instance-profile/{name}")), "Roles": [self.listed_role(role)],
        })
    }

    fn delete_role(&mut self, call: &Call) -> Reply {
        let role = self.named_role(call)?.clone();
        if !role.policies.is_empty() || !role.inline_policies.is_empty() || !self.instance_profiles(&role).is_empty() {
            return fault(
                409,
                "DeleteConflict",
                "Cannot delete entity, must detach all policies and remove it from instance profiles first.",
            );
        }
        self.world.roles.retain(|other| other.name != role.name);
        Ok(json!({}))
    }

    fn read_role(&self, call: &Call) -> Reply {
        let role = self.named_role(call)?;
        let listing = |member: &str, items: Vec<Value>| Ok(self.iam_listing(call, member, items));
        let profile = |name: String| self.instance_profile(&name, role);
        match call.operation.as_str() {
            "GetRole" => Ok(self.describe_role(role)),
            "ListInstanceProfilesForRole" => {
                listing("InstanceProfiles", self.instance_profiles(role).into_iter().map(profile).collect())
            }
            "ListRolePolicies" => listing("PolicyNames", role.inline_policies.keys().map(|name| json!(name)).collect()),
            "ListAttachedRolePolicies" => listing(
                "AttachedPolicies",
                role.policies
                    .iter()
                    .map(|arn| json!({"PolicyArn": arn, "PolicyName": arn.rsplit('/').next()}))
                    .collect(),
            ),
            "GetRolePolicy" => match role.inline_policies.get_key_value(call.text("PolicyName")) {
                Some((name, document)) => {
                    Ok(json!({"RoleName": role.name, "PolicyName": name, "PolicyDocument": returned(document)}))
                }
                None => no_such(format!("The role policy with name {} cannot be found.", call.text("PolicyName"))),
            },
            _ => not_simulated(call),
        }
    }

    fn change_role(&mut self, call: &Call) -> Reply {
        let mut role = self.named_role(call)?.clone();
        match call.operation.as_str() {
            "TagRole" => {
                role.tags = valid_tags(role.tags.into_iter().chain(text_map(&call.request["Tags"])).collect())?
            }
            "UpdateAssumeRolePolicy" => {
                role.trust_policy = Some(self.document(call.text("PolicyDocument"), TRUST_SIZE)?)
            }
            "PutRolePermissionsBoundary" => {
                role.permissions_boundary = Some(self.existing_policy(call.text("PermissionsBoundary"))?)
            }
            "UntagRole" => role.tags.retain(|key, _| !texts(&call.request["TagKeys"]).contains(&key.as_str())),
            "DeleteRolePermissionsBoundary" => role.permissions_boundary = None,
            "DetachRolePolicy" => match role.policies.iter().position(|arn| arn == call.text("PolicyArn")) {
                Some(index) => drop(role.policies.remove(index)),
                None => return no_such(format!("Policy {} was not found.", call.text("PolicyArn"))),
            },
            "DeleteRolePolicy" => match role.inline_policies.remove(call.text("PolicyName")) {
                Some(_) => {}
                None => {
                    return no_such(format!("The role policy with name {} cannot be found.", call.text("PolicyName")));
                }
            },
            "AttachRolePolicy" => {
                let arn = self.existing_policy(call.text("PolicyArn"))?;
                role.policies.retain(|attached| *attached != arn);
                role.policies.push(arn);
            }
            "PutRolePolicy" => drop(
                role.inline_policies
                    .insert(call.text("PolicyName").into(), self.document(call.text("PolicyDocument"), 10_240)?),
            ),
            _ => return not_simulated(call),
        }
        if role.policies.len() > self.world.behaviour.policies_per_role
            || role.inline_policies.values().map(|document| document.to_string().len()).sum::<usize>() > 10_240
        {
            return fault(
                409,
                "LimitExceeded",
                "Cannot exceed quota for PoliciesPerRole, or the inline policy size of 10240 bytes",
            );
        }
        // Once it has been changed, a saved world must have it.
        self.world
            .roles
            .extend(self.built_in_roles.extract_if(.., |it| it.name == role.name && it.name == DEFAULT_NODE_ROLE));
        let mut all = self.world.roles.iter_mut().chain(&mut self.built_in_roles);
        all.find(|other| other.name == role.name).into_iter().for_each(|slot| *slot = role.clone());
        Ok(json!({}))
    }

    fn oidc_provider(&mut self, call: &Call) -> Reply {
        let (arn, issuer) = (self.provider_arn(), self.issuer().to_owned());
        let world = &mut self.world;
        match call.operation.as_str() {
            "CreateOpenIDConnectProvider" if call.text("Url") != format!("https://{issuer}") => {
                fault(400, "OpenIdIdpCommunicationError", "Could not connect to the identity provider")
            }
            "CreateOpenIDConnectProvider" if world.oidc_provider => {
                fault(409, "EntityAlreadyExists", format!("Provider with url {issuer} already exists."))
            }
            "CreateOpenIDConnectProvider" => {
                world.oidc_tags = valid_tags(text_map(&call.request["Tags"]))?;
                world.oidc_audiences = texts(&call.request["ClientIDList"]).into_iter().map(str::to_owned).collect();
                world.oidc_provider = true;
                Ok(json!({"OpenIDConnectProviderArn": arn}))
            }
            _ if !world.oidc_provider || call.text("OpenIDConnectProviderArn") != arn => {
                no_such("OpenIDConnect Provider not found".into())
            }
            "GetOpenIDConnectProvider" => {
                Ok(json!({"Url": issuer, "ClientIDList": world.oidc_audiences, "Tags": pairs(&world.oidc_tags)}))
            }
            "DeleteOpenIDConnectProvider" => {
                (world.oidc_provider, world.oidc_tags) = (false, TextMap::new());
                Ok(json!({}))
            }
            "AddClientIDToOpenIDConnectProvider" => {
                world.oidc_audiences.push(call.text("ClientID").into());
                Ok(json!({}))
            }
            _ => not_simulated(call),
        }
    }
}
