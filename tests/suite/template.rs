//! The CloudFormation templates, with their intrinsic functions resolved, and IAM's verdict on their policies.

use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::{
    installed::{HUB, MEMBER},
    lab::repository_file,
};

pub struct Template {
    source: Value,
    parameters: Value,
}

pub fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_else(|| Vec::from_iter((!value.is_null()).then(|| value.clone())))
}

impl Template {
    pub fn hub(parameters: Value) -> Self {
        Self::load("hub", HUB, parameters)
    }

    pub fn member(mut parameters: Value) -> Self {
        parameters["HubAccountId"] = HUB.into();
        Self::load("member", MEMBER, parameters)
    }

    fn load(name: &str, account: &str, mut parameters: Value) -> Self {
        let pseudo = [("AccountId", account), ("Partition", "aws"), ("Region", "us-east-1"), ("StackName", "fitout")];
        pseudo.into_iter().for_each(|(name, value)| parameters[format!("AWS::{name}")] = value.into());
        parameters["Bucket.Arn"] = "arn:aws:s3:::bucket".into();
        Self { source: serde_saphyr::from_str(&repository_file(&format!("infra/{name}.yaml"))).unwrap(), parameters }
    }

    /// By logical id, with their properties.
    pub fn resources(&self, kind: &str) -> Vec<(String, Value)> {
        let all = self.source["Resources"].as_object().unwrap().iter().filter(|(_, resource)| resource["Type"] == kind);
        all.map(|(id, resource)| (id.clone(), self.resolve(&resource["Properties"]))).collect()
    }

    /// A resource stands for its own logical id.
    fn reference(&self, name: &str) -> Value {
        let given = self.parameters.get(name).or(self.source["Parameters"][name].get("Default"));
        if name == "AWS::NoValue" { Value::Null } else { given.cloned().unwrap_or(name.into()) }
    }

    fn resolve(&self, value: &Value) -> Value {
        let members = match value {
            Value::Array(items) => {
                return items.iter().map(|item| self.resolve(item)).filter(|item| !item.is_null()).collect();
            }
            Value::Object(members) => members,
            other => return other.clone(),
        };
        let text = |value: &Value| self.resolve(value).as_str().unwrap().to_owned();
        match members.iter().next().map(|(key, argument)| (key.as_str(), argument)) {
            Some(("Ref", name)) => self.reference(&text(name)),
            Some(("Fn::If", it)) => {
                self.resolve(&it[if self.resolve(&self.source["Conditions"][text(&it[0])]) == true { 1 } else { 2 }])
            }
            Some(("Fn::Not", it)) => (self.resolve(&it[0]) == false).into(),
            Some(("Fn::Equals", it)) => (self.resolve(&it[0]) == self.resolve(&it[1])).into(),
            Some(("Fn::Join", it)) => {
                list(&self.resolve(&it[1])).iter().map(text).collect::<Vec<_>>().join(&text(&it[0])).into()
            }
            Some(("Fn::Split", it)) => text(&it[1]).split(&text(&it[0])).collect(),
            Some(("Fn::GetAtt", it)) => self.arn(&text(&it[0])).into(),
            Some(("Fn::Sub", it)) => {
                let fill = |part: &str| {
                    part.split_once('}').map_or(part.to_owned(), |(name, rest)| text(&self.reference(name)) + rest)
                };
                text(it).split("${").map(fill).collect::<String>().into()
            }
            _ => members.iter().map(|(key, member)| (key.clone(), self.resolve(member))).collect(),
        }
    }

    fn arn(&self, id: &str) -> String {
        let properties = &self.source["Resources"][id]["Properties"];
        let (path, name) = (properties["Path"].as_str().unwrap_or("/"), properties["RoleName"].as_str().unwrap_or(id));
        format!("arn:aws:iam::{}:role{path}{name}", self.parameters["AWS::AccountId"].as_str().unwrap())
    }

    pub fn principals(&self) -> Vec<Principal> {
        let shared = self.resources("AWS::IAM::ManagedPolicy");
        let principal = |(id, role): (String, Value)| {
            let attached =
                shared.iter().filter(|(policy, _)| list(&role["ManagedPolicyArns"]).contains(&json!(policy)));
            let policies =
                attached.cloned().chain(list(&role["Policies"]).into_iter().map(|policy| (id.clone(), policy)));
            let statements = policies.flat_map(|(owner, policy)| {
                list(&policy["PolicyDocument"]["Statement"]).into_iter().map(move |it| (owner.clone(), it))
            });
            Principal {
                arn: self.arn(&id),
                statements: statements.collect(),
                trust: list(&role["AssumeRolePolicyDocument"]["Statement"]),
            }
        };
        self.resources("AWS::IAM::Role").into_iter().map(principal).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Principal {
    pub arn: String,
    /// Each with the logical id of the role or policy that holds it.
    pub statements: Vec<(String, Value)>,
    pub trust: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ask {
    pub action: String,
    pub resource: String,
    /// Condition keys. Null means absent.
    pub context: Value,
}

pub fn ask(action: &str, resource: &str, context: Value) -> Ask {
    Ask { action: action.into(), resource: resource.into(), context }
}

fn any_match(patterns: &Value, text: &str) -> bool {
    list(patterns).iter().any(|pattern| WildMatch::new(pattern.as_str().unwrap()).matches(text))
}

pub fn applies(statement: &Value, ask: &Ask) -> bool {
    let holds = |operator: &str, key: &str, values: &Value| match (operator, ask.context[key].as_str()) {
        ("Null", actual) => (*values == "true") == actual.is_none(),
        ("StringNotEquals", actual) => !actual.is_some_and(|actual| any_match(values, actual)),
        ("StringEqualsIfExists", actual) => actual.is_none_or(|actual| any_match(values, actual)),
        ("StringEquals" | "ArnEquals" | "ArnLike", actual) => actual.is_some_and(|actual| any_match(values, actual)),
        _ => panic!("the test does not know the operator {operator}"),
    };
    let mut conditions = statement["Condition"].as_object().into_iter().flatten();
    statement
        .get("NotAction")
        .map_or_else(|| any_match(&statement["Action"], &ask.action), |spared| !any_match(spared, &ask.action))
        && statement.get("Resource").is_none_or(|resources| any_match(resources, &ask.resource))
        && conditions.all(|(operator, tests)| {
            tests.as_object().unwrap().iter().all(|(key, values)| holds(operator, key, values))
        })
}

impl Principal {
    pub fn may(&self, ask: &Ask) -> bool {
        let says = |effect: &str| {
            self.statements.iter().any(|(_, statement)| statement["Effect"] == effect && applies(statement, ask))
        };
        says("Allow") && !says("Deny")
    }

    pub fn trusts(&self, arn: &str) -> bool {
        self.trust
            .iter()
            .any(|statement| applies(statement, &ask("sts:AssumeRole", "", json!({"aws:PrincipalArn": arn}))))
    }
}
