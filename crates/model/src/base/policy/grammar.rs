//! IAM's grammar of a policy that is attached to a role. Whether an action or a resource exists is for IAM to say.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::LANGUAGE_VERSION;
use crate::base::{
    problem::did_you_mean,
    text::{comma_list, shorten},
};

const POLICY_KEYS: [&str; 3] = ["Version", "Id", "Statement"];
const STATEMENT_KEYS: [&str; 7] = ["Sid", "Effect", "Action", "NotAction", "Resource", "NotResource", "Condition"];
const OPERATORS: &str = "StringEquals StringNotEquals StringEqualsIgnoreCase StringNotEqualsIgnoreCase StringLike \
    StringNotLike NumericEquals NumericNotEquals NumericLessThan NumericLessThanEquals NumericGreaterThan \
    NumericGreaterThanEquals DateEquals DateNotEquals DateLessThan DateLessThanEquals DateGreaterThan \
    DateGreaterThanEquals Bool BinaryEquals IpAddress NotIpAddress ArnEquals ArnLike ArnNotEquals ArnNotLike Null";
const MOST_MISTAKES: usize = 20;

#[derive(Debug, PartialEq)]
pub struct Mistake {
    /// The keys and indexes that lead to it.
    pub steps: Vec<String>,
    pub message: String,
    pub fix: String,
}

pub fn mistakes(document: &Value) -> Vec<Mistake> {
    let mut checker = Checker::default();
    checker.policy(document);
    checker.found
}

#[derive(Default)]
struct Checker<'d> {
    steps: Vec<String>,
    sids: BTreeSet<&'d str>,
    found: Vec<Mistake>,
}

impl<'d> Checker<'d> {
    fn refuse(&mut self, message: impl Into<String>, fix: impl Into<String>) {
        if self.found.len() < MOST_MISTAKES {
            let message = shorten(&message.into(), 300);
            self.found.push(Mistake { steps: self.steps.clone(), message, fix: fix.into() });
        }
    }

    fn at(&mut self, step: impl ToString, check: impl FnOnce(&mut Self)) {
        self.steps.push(step.to_string());
        check(self);
        self.steps.pop();
    }

    /// A lone value counts as a list of one.
    fn each(&mut self, value: &'d Value, check: impl Fn(&mut Self, &'d Value)) {
        match value {
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(index, it)| self.at(index, |own| check(own, it)))
            }
            one => check(self, one),
        }
    }

    fn keys(&mut self, members: &Map<String, Value>, known: &[&str], what: &str) {
        for key in members.keys().filter(|key| !known.contains(&key.as_str())).take(MOST_MISTAKES) {
            let fix = match did_you_mean(key, known.iter().copied()) {
                _ if key.ends_with("Principal") => "Remove it: this policy is the role's own.".into(),
                Some(near) => format!("Did you mean `{near}`?"),
                None => format!("Use only {}.", comma_list(known)),
            };
            self.at(key, |own| own.refuse(format!("`{key}` is not a key of {what}"), fix));
        }
    }

    fn policy(&mut self, document: &'d Value) {
        let Some(members) = document.as_object() else { return };
        self.keys(members, &POLICY_KEYS, "a policy");
        if let Some(version) = members.get("Version").filter(|it| *it != LANGUAGE_VERSION && *it != "2008-10-17") {
            let (message, fix) =
                (format!("{version} is not a version of IAM's language"), format!("Write {LANGUAGE_VERSION}."));
            self.at("Version", |own| own.refuse(message, fix));
        }
        members.get("Statement").into_iter().for_each(|all| self.at("Statement", |own| own.each(all, Self::statement)));
        if let Some(character) = document.to_string().chars().find(|it| *it > '\u{ff}') {
            self.refuse(format!("IAM takes no `{character}` in a policy"), "Use only Latin-1 characters.");
        }
    }

    fn statement(&mut self, statement: &'d Value) {
        let Some(members) = statement.as_object() else {
            return self.refuse("a statement must be a map", "Give it `Effect`, `Action` and `Resource`.");
        };
        self.keys(members, &STATEMENT_KEYS, "a statement");
        members.get("Sid").into_iter().for_each(|sid| self.at("Sid", |own| own.sid(sid)));
        if statement["Effect"] != "Allow" && statement["Effect"] != "Deny" {
            let message =
                members.get("Effect").map_or("`Effect` is missing".into(), |it| format!("{it} is not an effect"));
            self.at("Effect", |own| own.refuse(message, "Write `Effect: Allow` or `Effect: Deny`, in that case."));
        }
        self.one_of(members, "Action", Self::action);
        self.one_of(members, "Resource", Self::resource);
        members.get("Condition").into_iter().for_each(|it| self.at("Condition", |own| own.condition(it)));
    }

    fn sid(&mut self, sid: &'d Value) {
        match sid.as_str().filter(|text| text.chars().all(|c| c.is_ascii_alphanumeric())) {
            None => self.refuse(format!("{sid} is not a `Sid`"), "Use only letters and digits, as quoted text."),
            Some(text) if !text.is_empty() && !self.sids.insert(text) => {
                self.refuse(format!("two statements have the `Sid` {text}"), "Rename one of them.")
            }
            Some(_) => {}
        }
    }

    /// Exactly one of `key` and its negation.
    fn one_of(&mut self, members: &'d Map<String, Value>, key: &str, check: fn(&mut Self, &str)) {
        let negation = format!("Not{key}");
        let (name, values) = match (members.get_key_value(key), members.get_key_value(&negation)) {
            (Some(one), None) | (None, Some(one)) => one,
            (None, None) => return self.refuse(format!("this statement has no `{key}`"), format!("Add `{key}`.")),
            (Some(_), Some(_)) => {
                return self
                    .refuse(format!("this statement has both `{key}` and `{negation}`"), "Keep one of the two.");
            }
        };
        self.at(name, |own| {
            if values.as_array().is_some_and(Vec::is_empty) {
                own.refuse(format!("`{name}` is empty"), "List at least one, or remove the statement.");
            }
            own.each(values, |own, value| match value.as_str() {
                Some(text) => check(own, text),
                None => own.refuse(
                    format!("{value} is not text"),
                    "Write the value itself. fitout runs no CloudFormation functions, but fills ${AWS_ACCOUNT_ID} and the like.",
                ),
            });
        });
    }

    fn action(&mut self, text: &str) {
        let is_word = |word: &str, more: &str| {
            !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        if text != "*"
            && !text.split_once(':').is_some_and(|(service, name)| is_word(service, "-.") && is_word(name, "*?-_"))
        {
            self.refuse(
                format!("`{text}` is not one action"),
                "Write each as an item of its own, such as s3:GetObject.",
            );
        }
    }

    fn resource(&mut self, text: &str) {
        // A wildcard may stand for the parts that follow it.
        let parts: Vec<&str> = text.splitn(6, ':').collect();
        let is_whole = parts.len() == 6 || (text.ends_with('*') && !text.contains('/'));
        if text != "*" && !(text.starts_with("arn:") && is_whole) {
            self.refuse(format!("`{text}` is not an ARN"), "Write `*`, or an ARN such as arn:aws:s3:::bucket/*.");
        } else if let [_, _, "iam", region, _, name] = parts[..]
            && !text.contains("${")
            && !(["", "*"].contains(&region) && (name == "root" || name.contains(['/', '*'])))
        {
            let fix = "Write it with no region, and with the type, as in arn:aws:iam::111122223333:role/NAME.";
            self.refuse(format!("`{text}` is not an ARN of IAM's"), fix);
        }
    }

    fn condition(&mut self, condition: &'d Value) {
        const SHAPE: &str = "Write it as in `Condition: {StringEquals: {aws:RequestedRegion: eu-west-1}}`.";
        let Some(operators) = condition.as_object() else { return self.refuse("a condition must be a map", SHAPE) };
        for (operator, tests) in operators {
            let plain = operator.trim_start_matches("ForAnyValue:").trim_start_matches("ForAllValues:");
            let plain = plain.strip_suffix("IfExists").filter(|it| *it != "Null").unwrap_or(plain);
            let is_a_value = |it: &Value| !it.is_object() && !it.is_array() && !it.is_null();
            let is_a_test = |it: &Value| super::as_list(Some(it)).iter().all(is_a_value);
            if self.found.len() < MOST_MISTAKES && !OPERATORS.split_whitespace().any(|it| it == plain) {
                let near = did_you_mean(plain, OPERATORS.split_whitespace());
                let fix = near.map_or(SHAPE.into(), |near| format!("Did you mean `{near}`?"));
                self.at(operator, |own| own.refuse(format!("`{operator}` is not a condition operator"), fix));
            } else if !tests.as_object().is_some_and(|tests| tests.values().all(is_a_test)) {
                self.at(operator, |own| {
                    own.refuse(format!("`{operator}` needs keys, each with a value or a list"), SHAPE)
                });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn places(changes: Value) -> Vec<String> {
        let mut statement = json!({"Sid": "A", "Effect": "Allow", "Action": "s3:Get*", "Resource": "*"});
        statement.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        statement.as_object_mut().unwrap().retain(|_, it| !it.is_null());
        let first = json!({"Sid": "First", "Effect": "Deny", "NotAction": "*", "NotResource": ["arn:aws:s3:::b/${aws:username}"]});
        mistakes(&json!({"Statement": [first, statement]})).iter().map(|it| it.steps.join(".")).collect()
    }

    #[test]
    fn each_mistake_has_its_place() {
        for (changes, place) in [
            (json!({"Action": "s3:GetObject s3:PutObject"}), ".Action"),
            (json!({"Action": ["s3:GetObject", "PutObject"]}), ".Action.1"),
            (json!({"Action": []}), ".Action"),
            (json!({"Action": null}), ""),
            (json!({"NotAction": "s3:*"}), ""),
            (json!({"Effect": "allow"}), ".Effect"),
            (json!({"Resource": "bucket/*"}), ".Resource"),
            (json!({"Resource": "arn:aws:s3:bucket"}), ".Resource"),
            (json!({"Resource": "arn:aws:s3:bucket/*"}), ".Resource"),
            (json!({"Resource": "arn:aws:iam:us-east-1:111122223333:role/x"}), ".Resource"),
            (json!({"Resource": "arn:aws:iam::111122223333:x"}), ".Resource"),
            (json!({"Resource": {"Fn::Sub": "x"}}), ".Resource"),
            (json!({"Sid": "First"}), ".Sid"),
            (json!({"Sid": "two words"}), ".Sid"),
            (json!({"Principal": "*"}), ".Principal"),
            (json!({"Condition": {"StringEqual": {"a:b": "c"}}}), ".Condition.StringEqual"),
            (json!({"Condition": {"NullIfExists": {"a:b": true}}}), ".Condition.NullIfExists"),
            (json!({"Condition": {"Bool": true}}), ".Condition.Bool"),
        ] {
            assert_eq!(places(changes.clone()), [format!("Statement.1{place}")], "{changes}");
        }
    }

    #[test]
    fn what_iam_takes_passes() {
        let condition = json!({"ForAnyValue:StringLikeIfExists": {"a:b": ["c", 1]}, "Null": {"a:b": false}});
        for changes in [
            json!({"Condition": condition}),
            json!({"Resource": ["arn:aws:iam:*:*:role/x", "arn:aws:iam::*:root", "arn:aws:iam::*:*"]}),
            json!({"Sid": "", "Action": ["execute-api:Invoke", "s3:*", "*"], "Resource": ["arn:*", "arn:aws:logs:*:*:*"]}),
        ] {
            assert_eq!(places(changes), [""; 0]);
        }
    }
}
