//! A CloudFormation template, with as many of its intrinsic functions as IAM's resources need.

use serde_json::Value;

use super::Principal;
use crate::{
    WorldError,
    core::{wire::list, world::TextMap},
};

#[derive(Clone)]
pub struct Template(Value);

/// A template with its parameters, the pseudo parameters such as `AWS::AccountId`, and the names of its other resources.
pub struct Stack<'a> {
    source: &'a Value,
    parameters: TextMap,
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, WorldError> {
        serde_saphyr::from_str(text).map(Self).map_err(|error| WorldError(error.without_snippet().to_string()))
    }

    pub fn has_parameter(&self, name: &str) -> bool {
        self.0["Parameters"].get(name).is_some()
    }

    pub fn with(&self, parameters: TextMap) -> Stack<'_> {
        Stack { source: &self.0, parameters }
    }
}

impl Stack<'_> {
    /// Those that its conditions create, by logical id, with their properties.
    pub fn resources(&self, kind: &str) -> Vec<(String, Value)> {
        let all = self.source["Resources"].as_object().into_iter().flatten();
        let created =
            all.filter(|(_, it)| it["Type"] == kind && it.get("Condition").is_none_or(|name| self.holds(name)));
        created.map(|(id, it)| (id.clone(), self.resolve(&it["Properties"]))).collect()
    }

    fn holds(&self, condition: &Value) -> bool {
        self.resolve(&self.source["Conditions"][condition.as_str().unwrap_or_default()]) == true
    }

    fn text(&self, value: &Value) -> String {
        self.resolve(value).as_str().unwrap_or_default().to_owned()
    }

    fn reference(&self, name: &str) -> Value {
        let declared = &self.source["Parameters"][name];
        match self.parameters.get(name).map(String::as_str).or(declared["Default"].as_str()) {
            _ if name == "AWS::NoValue" => Value::Null,
            Some(text) if declared["Type"] == "CommaDelimitedList" => text.split(',').map(str::trim).collect(),
            Some(text) => text.into(),
            None => self.arn(name.trim_end_matches(".Arn")).into(),
        }
    }

    /// CloudFormation would add a random suffix to a name that it chooses.
    pub fn arn(&self, id: &str) -> String {
        let resource = &self.source["Resources"][id];
        let (properties, pseudo) = (&resource["Properties"], |name: &str| {
            self.parameters.get(&format!("AWS::{name}")).cloned().unwrap_or_default()
        });
        let path = properties["Path"].as_str().unwrap_or("/");
        let name = properties.get("RoleName").or(properties.get("Name")).map_or(id.to_owned(), |name| self.text(name));
        let (service, region, rest) = match resource["Type"].as_str().unwrap_or_default() {
            "AWS::IAM::Role" => ("iam", String::new(), format!("role{path}{name}")),
            "AWS::IAM::ManagedPolicy" => ("iam", String::new(), format!("policy{path}{name}")),
            "AWS::Serverless::StateMachine" => ("states", pseudo("Region"), format!("stateMachine:{name}")),
            _ => ("other", pseudo("Region"), name),
        };
        format!("arn:{}:{service}:{region}:{}:{rest}", pseudo("Partition"), pseudo("AccountId"))
    }

    fn substitute(&self, argument: &Value) -> String {
        let (text, own) = argument.as_array().map_or((argument, &Value::Null), |_| (&argument[0], &argument[1]));
        let value_of = |name: &str| self.text(&own.get(name).cloned().unwrap_or_else(|| self.reference(name)));
        let mut parts = text.as_str().unwrap_or_default().split("${");
        let start = parts.next().unwrap_or_default().to_owned();
        parts.fold(start, |done, part| {
            done + &part.split_once('}').map_or(part.to_owned(), |(name, rest)| value_of(name) + rest)
        })
    }

    fn resolve(&self, value: &Value) -> Value {
        let members = match value {
            Value::Array(items) => return items.iter().map(|it| self.resolve(it)).filter(|it| !it.is_null()).collect(),
            Value::Object(members) => members,
            other => return other.clone(),
        };
        match members.iter().next().filter(|_| members.len() == 1).map(|(key, argument)| (key.as_str(), argument)) {
            Some(("Ref", name)) => self.reference(&self.text(name)),
            Some(("Condition", name)) if name.is_string() => self.holds(name).into(),
            Some(("Fn::If", it)) => self.resolve(&it[if self.holds(&it[0]) { 1 } else { 2 }]),
            Some(("Fn::Not", it)) => (self.resolve(&it[0]) == false).into(),
            Some(("Fn::And", it)) => list(it).iter().all(|each| self.resolve(each) == true).into(),
            Some(("Fn::Or", it)) => list(it).iter().any(|each| self.resolve(each) == true).into(),
            Some(("Fn::Equals", it)) => (self.resolve(&it[0]) == self.resolve(&it[1])).into(),
            Some(("Fn::Join", it)) => Vec::from_iter(list(&self.resolve(&it[1])).iter().map(|each| self.text(each)))
                .join(&self.text(&it[0]))
                .into(),
            Some(("Fn::Split", it)) => self.text(&it[1]).split(&self.text(&it[0])).collect(),
            Some(("Fn::GetAtt", it)) => self.arn(&self.text(&it[0])).into(),
            Some(("Fn::Sub", it)) => self.substitute(it).into(),
            _ => members.iter().map(|(key, member)| (key.clone(), self.resolve(member))).collect(),
        }
    }

    pub fn principals(&self) -> Vec<Principal> {
        let shared = self.resources("AWS::IAM::ManagedPolicy");
        let principal = |(id, role): (String, Value)| {
            let attached =
                shared.iter().filter(|(policy, _)| list(&role["ManagedPolicyArns"]).contains(&self.arn(policy).into()));
            let policies = attached
                .map(|(id, policy)| (id, policy))
                .chain(list(&role["Policies"]).iter().map(|policy| (&id, policy)));
            let statements = policies.flat_map(|(owner, it)| {
                list(&it["PolicyDocument"]["Statement"]).iter().map(|it| (owner.clone(), it.clone()))
            });
            Principal {
                arn: self.arn(&id),
                statements: statements.collect(),
                trust: list(&role["AssumeRolePolicyDocument"]["Statement"]).to_vec(),
            }
        };
        self.resources("AWS::IAM::Role").into_iter().map(principal).collect()
    }
}
