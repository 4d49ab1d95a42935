//! IAM's verdict on what a role asks for.

use std::collections::BTreeMap;

use iam_rs::{Arn, Context, Decision, IAMPolicy, IAMRequest, PolicyEvaluator, PrincipalId};
use serde_json::{Value, json};

use crate::core::world::TextMap;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub action: String,
    /// An ARN, or `*` for an action that takes none.
    pub resource: String,
    /// Condition keys.
    pub context: TextMap,
}

impl Permission {
    pub fn new(action: &str, resource: &str) -> Self {
        Self { action: action.into(), resource: resource.into(), context: TextMap::new() }
    }

    /// With no value the key is absent.
    pub fn with(mut self, key: &str, value: Option<&str>) -> Self {
        self.context.extend(value.map(|value| (key.to_owned(), value.to_owned())));
        self
    }
}

#[derive(Clone, Debug)]
pub struct Principal {
    pub arn: String,
    /// Each with the logical id of the role or policy that holds it.
    pub statements: Vec<(String, Value)>,
    pub trust: Vec<Value>,
}

/// A policy that cannot be read allows nothing.
fn allows(statements: Vec<Value>, caller: &str, Permission { action, resource, context }: &Permission) -> bool {
    let verdict = || {
        let policy: IAMPolicy =
            serde_json::from_value(json!({"Version": "2012-10-17", "Statement": statements})).ok()?;
        // The library takes only ARNs with a numbered account. No pattern but `*` matches this one.
        let has_an_account = resource != "*" && !resource.contains(":aws:policy/");
        let resource = Arn::parse(if has_an_account { resource } else { "arn:none:none:::none" }).ok()?;
        let context = context.iter().fold(Context::new(), |context, (key, value)| context.with_string(key, value));
        let request = IAMRequest::new_with_context(
            iam_rs::Principal::Aws(PrincipalId::String(caller.into())),
            action,
            resource,
            context,
        );
        PolicyEvaluator::with_policies(vec![policy]).evaluate(&request).ok()
    };
    verdict().is_some_and(|result| result.decision == Decision::Allow)
}

impl Principal {
    pub fn name(&self) -> &str {
        self.arn.rsplit('/').next().unwrap_or_default()
    }

    pub fn account(&self) -> &str {
        self.arn.split(':').nth(4).unwrap_or_default()
    }

    pub fn may(&self, permission: &Permission) -> bool {
        allows(self.statements.iter().map(|(_, it)| it.clone()).collect(), &self.arn, permission)
    }

    /// To trust an account's root is to trust each of its roles that the conditions let through.
    pub fn trusts(&self, caller: &str) -> bool {
        let root = format!("{}:root", caller.rsplit_once(':').map_or("", |(account, _)| account));
        let on_this_role = |statement: &Value| {
            let mut statement = statement.clone();
            statement["Resource"] = "*".into();
            statement
        };
        let asked = Permission::new("sts:AssumeRole", &self.arn).with("aws:PrincipalArn", Some(caller));
        allows(self.trust.iter().map(on_this_role).collect(), &root, &asked)
    }
}

#[derive(Default)]
pub(crate) struct Installation {
    /// By role name. A role that its template does not name has its logical id.
    pub principals: BTreeMap<String, Principal>,
    /// Whether each caller had each permission that it needed.
    pub verdicts: BTreeMap<(String, Permission), bool>,
    pub policies: Vec<String>,
}
