//! Keeping secrets out of everything that people read, while still showing that one has changed.

mod keys;
mod names;
mod text;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::{
    names::{Marks, marks},
    text::{is_a_secret_option, is_switch_or_reference, spans},
};
use super::{
    change::{Change, List},
    problem::Findings,
    text::TextMap,
};

pub const MASK: &str = "(secret)";
pub const ANOTHER: &str = "(another secret)";
/// How a value starts that is looked up when it is needed, and so is no secret itself.
pub const REFERENCE: &str = "{{resolve:";
/// A shorter one is masked only as a whole word, since it would be found inside every other.
const DISTINCTIVE: usize = 6;

/// The secret values that a run knows of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Secrets {
    /// From variables, which may have put them anywhere.
    given: BTreeSet<String>,
    /// Found under a secret's name. That name masks them in a diff, but a message may quote them without it.
    found: BTreeSet<String>,
}

impl Secrets {
    pub fn among(variables: &TextMap) -> Self {
        let secret = variables.iter().filter(|(name, value)| is_secret_variable(name, value));
        let given = secret.flat_map(|(_, value)| spellings(value));
        Self { given: given.collect(), found: BTreeSet::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.given.is_empty() && self.found.is_empty()
    }

    pub fn learn(&mut self, value: &Value) {
        walk(value, false, &mut |text, is_secret| {
            match is_secret {
                true => self.found.extend(spellings(text)),
                false => self.found.extend(spans(text).into_iter().flat_map(|span| spellings(&text[span]))),
            }
            text.to_owned()
        });
    }

    /// For a value that is known to be one, whatever its name.
    pub fn add(&mut self, value: &str) {
        self.found.extend(spellings(value));
    }

    pub fn is_in(&self, text: &str) -> bool {
        without(text, &self.given) != text
    }

    /// For a message, which is not searched for names: "the token: expired" is no secret.
    pub fn mask(&self, message: &str) -> String {
        without(message, self.given.iter().chain(&self.found))
    }

    pub fn mask_findings(&self, findings: &mut Findings) {
        let of_problems = findings.problems.iter_mut().flat_map(|it| [&mut it.message, &mut it.fix]);
        for text in of_problems.chain(findings.notices.iter_mut().map(|it| &mut it.message)) {
            *text = self.mask(text);
        }
    }

    /// For a script, or part of a file.
    pub fn mask_text(&self, text: &str) -> String {
        // A value that is known goes first, since the search could take only part of it.
        let text = without(text, &self.given);
        masked_at(&text, spans(&text))
    }

    pub fn mask_value(&self, value: &Value) -> Value {
        self.mask_under(value, false)
    }

    fn mask_under(&self, value: &Value, is_secret: bool) -> Value {
        walk(value, is_secret, &mut |text, is_secret| if is_secret { MASK.into() } else { self.mask_text(text) })
    }

    /// A list's old and new items are changes of their own, so they are looked at together.
    pub fn mask_diff(&self, diff: &[Change]) -> Vec<Change> {
        let mut masked: Vec<Change> = diff.iter().map(|change| self.mask_change(change)).collect();
        let new_lines: Vec<(String, String)> = masked
            .iter()
            .filter_map(|it| Some((it.field.clone(), it.new.as_str()?.split_once(MASK)?.0.to_owned())))
            .collect();
        for change in masked.iter_mut().filter(|it| it.new.is_null()) {
            // The line that a new one with a secret takes the place of begins as that does.
            let begins_alike = |(field, start): &&(String, String)| {
                *field == change.field
                    && !start.trim().is_empty()
                    && change.old.as_str().is_some_and(|it| it.starts_with(start))
            };
            if let Some((_, start)) = new_lines.iter().find(begins_alike) {
                change.old = format!("{start}{MASK}").into();
            }
        }
        // In a statement or the like that now holds a secret, whatever text has gone may have been the one before.
        let mut staying: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
        for change in diff.iter().filter(|it| !it.new.is_string() && self.is_in(&it.new.to_string())) {
            let texts = staying.entry(&change.field).or_default();
            walk(&change.new, false, &mut |text, _| texts.replace(text.into()).unwrap_or_default());
        }
        for (change, texts) in
            masked.iter_mut().filter_map(|it| staying.get(it.field.as_str()).map(|texts| (it, texts)))
        {
            change.old =
                walk(&change.old, false, &mut |text, _| if texts.contains(text) { text.into() } else { MASK.into() });
        }
        masked
    }

    /// The lists that `diff` changes and that keep some item, by field. `masked` is `diff`, masked.
    pub fn mask_lists(&self, diff: &[Change], masked: &[Change]) -> BTreeMap<String, List> {
        let mut by_field: BTreeMap<&str, (&Change, &List, BTreeMap<String, &Value>)> = BTreeMap::new();
        for (change, shown) in diff.iter().zip(masked) {
            if let Some(list) = change.list.as_deref() {
                let (.., items) = by_field.entry(&change.field).or_insert((shown, list, BTreeMap::new()));
                items.extend([(change.old.to_string(), &shown.old), (change.new.to_string(), &shown.new)]);
            }
        }
        let mask_list = |(field, (shown, list, changed)): (&str, (&Change, &List, BTreeMap<String, &Value>))| {
            let mask_item = |item: &Value| match changed.get(&item.to_string()) {
                Some(shown) => (*shown).clone(),
                None => self.mask_change(&Change::new(field, Value::Null, item.clone())).new,
            };
            let [old, new] = [&list.old, &list.new].map(|items| items.iter().map(mask_item).collect());
            (shown.field.clone(), List { old, new })
        };
        by_field.retain(|_, (_, list, changed)| list.new.iter().any(|it| !changed.contains_key(&it.to_string())));
        by_field.into_iter().map(mask_list).collect()
    }

    fn mask_change(&self, change: &Change) -> Change {
        let is_secret =
            change.field.split('.').fold(false, is_secret_under) || change.field.to_lowercase().ends_with(".api.key");
        let (mut old, mut new) = (self.mask_under(&change.old, is_secret), self.mask_under(&change.new, is_secret));
        // User data comes line by line, and so a value may be apart from the name that marks it.
        if change.field.starts_with("launchTemplate") {
            [old, new] = [old, new].map(|value| walk(&value, false, &mut |text, _| without(text, &self.found)));
        }
        // What a secret takes the place of was most likely one too.
        if old.is_string() && change.new.as_str().is_some_and(|text| self.is_in(text)) && old != new {
            old = MASK.into();
        }
        if old == new {
            new = walk(&new, false, &mut |text, _| text.replace(MASK, ANOTHER));
        }
        Change { field: without(&change.field, &self.given), old, new, list: None, ..*change }
    }
}

/// By its name, or since it holds something like `password=…`.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    names::is_secret(name) || !spans(value).is_empty()
}

/// With as many lines as before.
pub fn without_private_keys(text: &str) -> String {
    text.split_inclusive('\n').zip(keys::by_line(text)).map(|(line, spans)| masked_at(line, spans)).collect()
}

fn masked_at(text: &str, spans: Vec<Range<usize>>) -> String {
    let (mut masked, mut done) = (String::new(), 0);
    for span in spans {
        masked.extend([&text[done..span.start], MASK]);
        done = span.end;
    }
    masked + &text[done..]
}

/// The ways in which a value can turn up: whole, line by line, and inside JSON.
fn spellings(value: &str) -> Vec<String> {
    let json = Value::from(value).to_string();
    let all = value.lines().map(str::trim).chain([value, &json[1..json.len() - 1]]);
    all.filter(|text| !is_switch_or_reference(text)).map(str::to_owned).collect()
}

fn without<'s>(text: &str, secrets: impl IntoIterator<Item = &'s String>) -> String {
    let is_whole = |start: usize, end: usize| {
        !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric)
    };
    let mut found: Vec<(usize, usize)> = secrets
        .into_iter()
        .flat_map(|secret| text.match_indices(secret.as_str()).map(|(start, it)| (start, start + it.len())))
        .filter(|(start, end)| end - start >= DISTINCTIVE || is_whole(*start, *end))
        .collect();
    found.sort_unstable();
    let (mut masked, mut done) = (String::new(), 0);
    for (start, end) in found {
        if start >= done {
            masked.extend([&text[done..start], MASK]);
        }
        done = done.max(end);
    }
    masked + &text[done..]
}

fn is_secret_under(is_in_a_secret: bool, key: &str) -> bool {
    match marks(key) {
        Marks::Secret => true,
        Marks::Reference => false,
        Marks::Nothing => is_in_a_secret,
    }
}

/// Rewrites every text in `value`. `rewrite` is also told whether the text stands under a secret's name.
fn walk(value: &Value, is_secret: bool, rewrite: &mut dyn FnMut(&str, bool) -> String) -> Value {
    match value {
        Value::Number(number) if is_secret => rewrite(&number.to_string(), true).into(),
        Value::Number(number) => {
            let (text, rewritten) = (number.to_string(), rewrite(&number.to_string(), false));
            if rewritten == text { value.clone() } else { rewritten.into() }
        }
        Value::String(text) => match serde_json::from_str(text) {
            Ok(nested @ (Value::Object(_) | Value::Array(_))) => {
                let rewritten = walk(&nested, is_secret, rewrite);
                if rewritten == nested { value.clone() } else { rewritten.to_string().into() }
            }
            _ => rewrite(text, is_secret && !is_switch_or_reference(text)).into(),
        },
        Value::Array(items) => {
            let follows_an_option =
                [false].into_iter().chain(items.iter().map(|item| item.as_str().is_some_and(is_a_secret_option)));
            let is_its_value = |item: &Value| !item.as_str().is_some_and(|text| text.starts_with('-'));
            items
                .iter()
                .zip(follows_an_option)
                .map(|(item, follows)| walk(item, is_secret || (follows && is_its_value(item)), rewrite))
                .collect()
        }
        Value::Object(members) => {
            // A policy statement's keys name what it guards, and a reviewer must see all of it.
            let is_a_statement = members.contains_key("Effect");
            let named = ["name", "key"].into_iter().find_map(|key| members.get(key)?.as_str());
            let member = |(key, member): (&String, &Value)| {
                let is_secret = match key.as_str() {
                    "Action" | "NotAction" if is_a_statement => return (key.clone(), member.clone()),
                    _ if is_a_statement => return (key.clone(), in_statement(member, rewrite)),
                    // As in a container's `env`.
                    "value" => is_secret || named.is_some_and(names::is_secret),
                    key => {
                        is_secret_under(is_secret, key)
                            || (key == "api"
                                && member.as_object().is_some_and(|it| it.len() == 1 && it.contains_key("key")))
                    }
                };
                (key.clone(), walk(member, is_secret, rewrite))
            };
            members.iter().map(member).collect()
        }
        Value::Null | Value::Bool(_) => value.clone(),
    }
}

fn in_statement(value: &Value, rewrite: &mut dyn FnMut(&str, bool) -> String) -> Value {
    match value {
        Value::Object(members) => members.iter().map(|(key, it)| (key.clone(), in_statement(it, rewrite))).collect(),
        other => walk(other, false, rewrite),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secrets() -> Secrets {
        Secrets::among(&TextMap::from([("TOKEN".into(), "given-1".into()), ("PIN_SECRET".into(), "42".into())]))
    }

    #[test]
    fn a_secret_in_text_is_masked_and_the_rest_stays() {
        for (text, masked) in [
            ("join given-1 at 42 of 1420", "join # at # of 1420"),
            (
                "export DB_PASSWORD='a b'; run --api-key k1 --token=k2 -v",
                "export DB_PASSWORD='#'; run --api-key # --token=# -v",
            ),
            ("  HTTP_Passwd  hunter2\n  Port 443", "  HTTP_Passwd  #\n  Port 443"),
            ("  Webhook https://hooks.slack.com/services/T0/B0/k\n", "  Webhook https://hooks.slack.com/#\n"),
            ("url: 'https://discord.com/api/webhooks/1/k'", "url: 'https://discord.com/#'"),
            ("{token: abc, replicas: 2}", "{token: #, replicas: 2}"),
            ("password: ab,c\ntoken: |\n  abc\nport: 1", "password: #\ntoken: |\n  #\nport: 1"),
            (
                "aws configure set aws_secret_access_key abc; agent --token \\\n  abc -v",
                "aws configure set aws_secret_access_key #; agent --token \\\n  # -v",
            ),
            (
                "<password>abc</password> api.key=abc -H 'Authorization: token abc'",
                "<password>#</password> api.key=# -H 'Authorization: token #'",
            ),
            (
                "env: [{name: API_KEY, value: abc}]\n- name: TOKEN\n  value: abc",
                "env: [{name: API_KEY, value: #}]\n- name: TOKEN\n  value: #",
            ),
            ("password: two words\nsecretName: db", "password: #\nsecretName: db"),
            (r#"x: "{\"token\":\"abc\"}""#, r##"x: "{\"token\":\"#\"}""##),
            (
                "curl -H 'Authorization: Bearer abc' https://me:pw@host/?access_token=t&a=1",
                "curl -H 'Authorization: Bearer #' https://me:#@host/?access_token=#&a=1",
            ),
            ("-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----\nls", "#\n#\n#\nls"),
            (
                r"echo '-----BEGIN PRIVATE KEY-----\nMIIE\nAb==\n-----END PRIVATE KEY-----' >k; ls",
                "echo '-----BEGIN PRIVATE KEY-----#-----END PRIVATE KEY-----' >k; ls",
            ),
            ("echo token: abc && reboot", "echo token: # && reboot"),
            ("curl -u me:pw host; mysql -uroot -ppw", "curl -u me:# host; mysql -uroot -p#"),
            ("echo 'pw' | docker login --password-stdin", "echo # | docker login --password-stdin"),
        ] {
            assert_eq!(secrets().mask_text(text).replace(MASK, "#"), masked);
        }
        for text in [
            "TOKEN=$(curl -X PUT x) && use --token $TOKEN --password ${P} --token-file /f",
            "arn:aws:secretsmanager:us-east-1:111122223333:secret:db",
            "get the token from the store",
            "grep -q -- '-----BEGIN PRIVATE KEY-----' /etc/k.pem || exit 1\nreboot",
            "echo \"Enter password: \" ; touch \"x\"",
            "docker run -u 1000:1000 image; mkdir -pv x; echo \"$PW\" | docker login --password-stdin",
            "secrets:\n  enabled: true",
        ] {
            assert_eq!(secrets().mask_text(text), text);
        }
    }

    #[test]
    fn a_key_masks_what_is_under_it_but_for_switches_and_references() {
        let statement = json!({"Effect": "Allow", "Condition": {"StringEquals": {"aws:TokenIssueTime": "now"}}});
        let value = |secret: Value| {
            json!({
                "credentials": {"user": secret, "secretName": "db", "create": true}, "password": secret,
                "env": [{"name": "API_KEY", "value": secret}, {"name": "LEVEL", "value": "debug"}],
                "HttpTokens": "required", "args": ["--token", secret, "--port", "80"], "policy": statement,
            })
        };
        assert_eq!(secrets().mask_value(&value(json!("hunter2"))), value(json!(MASK)));
        assert_eq!(secrets().mask_value(&value(json!(1234))), value(json!(MASK)));
    }

    #[test]
    fn the_secret_that_a_statement_had_before_is_masked_too() {
        let with =
            |referer: &str| json!([{"Effect": "Allow", "Condition": {"StringEquals": {"aws:Referer": referer}}}]);
        let shown = json!(secrets().mask_diff(&Change::between("policy", with("was-1"), with("given-1")))).to_string();
        assert!(!shown.contains("-1") && shown.contains("Allow"), "{shown}");
    }

    #[test]
    fn what_a_statement_allows_is_never_masked() {
        let statement = json!({"Effect": "Allow", "Action": ["given-1"]});
        assert_eq!(secrets().mask_value(&statement), statement);
    }

    #[test]
    fn a_changed_secret_is_still_a_change() {
        let masked = |field, old, new| secrets().mask_change(&Change::between(field, old, new)[0]).to_string();
        assert_eq!(masked("values.token", "a", "b"), "values.token (secret) → (another secret)");
        assert_eq!(masked("values.header", "was-1", "given-1"), "values.header (secret) → (another secret)");
        assert_eq!(masked("values.secret.name", "a", "b"), "values.secret.name a → b");
    }
}
