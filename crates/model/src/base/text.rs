//! Small helpers for text, and for maps of it.

/// Tags, labels and annotations, sorted so that plans and requests are reproducible.
pub type TextMap = std::collections::BTreeMap<String, String>;

/// The entries of `wanted` that `live` lacks or holds with another value.
pub fn missing_entries(wanted: &TextMap, live: &TextMap) -> TextMap {
    wanted.iter().filter(|(key, value)| live.get(*key) != Some(value)).map(|(k, v)| (k.clone(), v.clone())).collect()
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// "a, b, c", for messages.
pub fn comma_list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// At most about `longest` bytes, on one line.
pub fn shorten(text: &str, longest: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.get(..line.floor_char_boundary(longest)) {
        Some(start) if start.len() < line.len() => format!("{start}…"),
        _ => line,
    }
}

/// Such as `45s` or `12m 05s`.
pub fn duration_text(seconds: f64) -> String {
    match seconds.round() as u64 {
        whole @ ..60 => format!("{whole}s"),
        whole => format!("{}m {:02}s", whole / 60, whole % 60),
    }
}

/// Turns `node-groups` into `NodeGroups`.
pub fn pascal_case(name: &str) -> String {
    name.split('-').flat_map(|word| word.split_at_checked(1)).map(|(first, rest)| first.to_uppercase() + rest).collect()
}
