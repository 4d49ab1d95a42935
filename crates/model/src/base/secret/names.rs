//! Whether a key's or a variable's name marks a secret.

const SECRETS: [&str; 10] = [
    "token",
    "password",
    "passwd",
    "passphrase",
    "secret",
    "credential",
    "apikey",
    "privatekey",
    "accesskey",
    "licensekey",
];
/// A name that ends in one of these says where a secret is, or how it is handled.
const REFERENCES: [&str; 27] = [
    "annotation",
    "arn",
    "audience",
    "class",
    "dir",
    "enabled",
    "endpoint",
    "expiration",
    "file",
    "id",
    "label",
    "manager",
    "method",
    "mode",
    "name",
    "namespace",
    "path",
    "policy",
    "provider",
    "ref",
    "second",
    "selector",
    "source",
    "store",
    "ttl",
    "type",
    "version",
];
/// And so does one that starts with one of these.
const SWITCHES: [&str; 2] = ["automount", "existing"];
/// Names of AWS's and Kubernetes' that no rule tells from a secret's.
const KNOWN_TO_BE_PLAIN: [&str; 5] = ["httptoken", "imagepullsecret", "secretstore", "secretmanager", "externalsecret"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marks {
    Secret,
    Reference,
    Nothing,
}

/// In lower case and in the singular, whether the name is in camel case, snake case or any other.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let following = name.chars().skip(1).chain([' ']);
    for ((before, c), after) in [' '].into_iter().chain(name.chars()).zip(name.chars()).zip(following) {
        if c.is_uppercase() && (before.is_lowercase() || after.is_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
    }
    let singular = |word: &str| word.strip_suffix('s').filter(|rest| !rest.ends_with('s')).unwrap_or(word).to_owned();
    spaced.split_whitespace().map(singular).collect()
}

pub fn marks(name: &str) -> Marks {
    let words = words(name);
    let is_among = |word: Option<&String>, list: &[&str]| word.is_some_and(|word| list.contains(&word.as_str()));
    let pairs = words.windows(2).map(<[String]>::concat);
    let is_secret = words.iter().cloned().chain(pairs).any(|word| SECRETS.iter().any(|secret| word.ends_with(secret)));
    let joined = words.concat();
    let is_plain = KNOWN_TO_BE_PLAIN
        .iter()
        .any(|plain| joined.contains(plain) && !SECRETS.iter().any(|it| joined.replace(plain, "").contains(it)));
    // AWS's secret id names a secret, and Vault's is one.
    if joined.contains("vault") && joined.ends_with("secretid") {
        Marks::Secret
    } else if is_among(words.last(), &REFERENCES) || is_among(words.first(), &SWITCHES) || is_plain {
        Marks::Reference
    } else if is_secret || is_among(words.last(), &["pass", "pwd"]) {
        Marks::Secret
    } else {
        Marks::Nothing
    }
}

pub fn is_secret(name: &str) -> bool {
    marks(name) == Marks::Secret
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_told_from_a_switch_and_a_reference() {
        let secrets = "token TOKEN authToken PGPASSWORD HTTP_Passwd db-password2 clientSecret SECRET_KEY credentials \
                       apiKey DD_API_KEY APIKey private_key AWS_SECRET_ACCESS_KEY licenseKey tokenValue DB_PASS \
                       CREATE_USER_PASSWORD VAULT_SECRET_ID api.key";
        let plain = "HttpTokens secretName secretKeyRef existingSecret imagePullSecrets tokenFile AWS_ACCESS_KEY_ID \
                     automountServiceAccountToken tokenExpirationSeconds SECRET_ARN publicKey key KeyName tokenizer \
                     secrets-store-csi-driver credentialsProvider bypass";
        for name in secrets.split_whitespace() {
            assert!(is_secret(name), "{name}");
        }
        for name in plain.split_whitespace() {
            assert!(!is_secret(name), "{name}");
        }
    }
}
