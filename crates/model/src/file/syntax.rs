//! What AWS and Kubernetes accept as names, labels and tags.

use super::fields::Fields;
use crate::base::{
    arn::{RoleArn, is_iam_name},
    ownership,
    text::TextMap,
};

/// Starts and ends with a letter or digit, and has only those and `inner` between.
fn is_word(text: &str, longest: usize, inner: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || inner.contains(c))
}

pub fn is_lowercase_word(text: &str, longest: usize, inner: &str) -> bool {
    is_word(text, longest, inner) && !text.contains(|c: char| c.is_ascii_uppercase())
}

pub fn is_label_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_lowercase_word(prefix, 253, "-.") && is_word(name, 63, "-_."),
        None => is_word(key, 63, "-_."),
    }
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || is_word(value, 63, "-_.")
}

pub fn is_eks_name(text: &str, longest: usize) -> bool {
    text.len() <= longest
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

pub fn is_cluster_name(text: &str) -> bool {
    is_eks_name(text, 100)
}

pub fn is_region(text: &str) -> bool {
    is_lowercase_word(text, 32, "-") && text.matches('-').count() >= 2 && text.ends_with(|c: char| c.is_ascii_digit())
}

pub const LABEL_FIX: &str = "Use up to 63 letters, digits, `-`, `_` and `.`; a key may start with `example.com/`.";

impl Fields<'_> {
    pub fn checked(&self, key: &'static str, what: &str, fix: &str, is_valid: impl Fn(&str) -> bool) -> Option<String> {
        self.parsed(key, fix, |text| {
            is_valid(text).then(|| text.to_owned()).ok_or(format!("`{text}` is not a valid {what}"))
        })
    }

    pub fn eks_name(&self, key: &'static str, longest: usize) -> Option<String> {
        let fix = format!("Use up to {longest} letters, digits, `-` and `_`, starting with a letter or digit.");
        self.checked(key, "name", &fix, |text| is_eks_name(text, longest))
    }

    pub fn iam_name(&self, key: &'static str, longest: usize) -> Option<String> {
        let fix = format!("Use up to {longest} letters, digits and `_+=,.@-`.");
        self.checked(key, "IAM name", &fix, |text| is_iam_name(text, longest))
    }

    pub fn namespace(&self, key: &'static str) -> Option<String> {
        let fix = "Use up to 63 lower-case letters, digits and `-`.";
        self.checked(key, "namespace", fix, |text| is_lowercase_word(text, 63, "-"))
    }

    pub fn account_name(&self, key: &'static str) -> Option<String> {
        let fix = "Use up to 253 lower-case letters, digits, `-` and `.`.";
        self.checked(key, "service account name", fix, |text| is_lowercase_word(text, 253, "-."))
    }

    pub fn role_arn(&self, key: &'static str) -> Option<RoleArn> {
        let fix = "Write arn:aws:iam::ACCOUNT:role/NAME. To have a role made from policies, list the policies instead.";
        self.parsed(key, fix, str::parse)
    }

    pub fn labels(&self) -> TextMap {
        self.text_map("labels", LABEL_FIX, |key, value| {
            (is_label_key(key) && is_label_value(value))
                .then_some(())
                .ok_or(format!("`{key}: {value}` is not a valid label"))
        })
    }

    pub fn annotations(&self) -> TextMap {
        self.text_map("annotations", LABEL_FIX, |key, _| {
            is_label_key(key).then_some(()).ok_or(format!("`{key}` is not a valid annotation key"))
        })
    }

    pub fn tags(&self) -> TextMap {
        let fix =
            "Use a key of up to 128 characters and a value of up to 256, of letters, digits, spaces and `_.:/=+-@`.";
        let fits = |text: &str, longest: usize| {
            text.chars().count() <= longest && text.chars().all(|c| c.is_alphanumeric() || " _.:/=+-@".contains(c))
        };
        self.text_map("tags", fix, |key, value| {
            if key.to_lowercase().starts_with("aws:") || ownership::is_reserved(key) {
                Err(format!("the tag key `{key}` is reserved"))
            } else if value.to_lowercase().starts_with("aws:") {
                Err(format!("the value of the tag `{key}` starts with `aws:`, which is reserved"))
            } else if key.is_empty() || !fits(key, 128) || !fits(value, 256) {
                Err(format!("`{key}: {value}` is not a valid tag"))
            } else {
                Ok(())
            }
        })
    }
}
