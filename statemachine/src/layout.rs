//! A definition as text, with its states in order and one line for each of their members.

use serde_json::{Value, json};

const MEMBERS_FIRST: [&str; 4] = ["Type", "Comment", "Resource", "Parameters"];

/// A state's name and its members.
pub type State = (String, Value);

/// It starts at its first state.
pub struct Definition {
    pub comment: &'static str,
    pub states: Vec<State>,
}

impl Definition {
    pub fn text(&self) -> String {
        let states: Vec<String> = self.states.iter().map(state_text).collect();
        let start = json!(self.states.first().map(|(name, _)| name));
        format!(
            "{{\n  \"Comment\": {},\n  \"StartAt\": {start},\n  \"States\": {{\n{}\n  }}\n}}\n",
            json!(self.comment),
            states.join(",\n")
        )
    }
}

fn state_text((name, state): &State) -> String {
    let mut members: Vec<(&String, &Value)> = state.as_object().into_iter().flatten().collect();
    members.sort_by_key(|(key, _)| {
        (*key == "Next", MEMBERS_FIRST.iter().position(|first| first == key).unwrap_or(usize::MAX))
    });
    let lines: Vec<String> =
        members.into_iter().map(|(key, value)| format!("      {}: {}", json!(key), member_text(value))).collect();
    format!("    {}: {{\n{}\n    }}", json!(name), lines.join(",\n"))
}

fn member_text(value: &Value) -> String {
    match value.as_array().filter(|items| items.len() > 1) {
        Some(items) => {
            format!("[\n{}\n      ]", Vec::from_iter(items.iter().map(|item| format!("        {item}"))).join(",\n"))
        }
        None => value.to_string(),
    }
}
