//! Characters that come along when text is pasted from a web page, and that no editor shows.

/// Such as "a non-breaking space (U+00A0)".
pub fn name(c: char) -> Option<String> {
    let kind = match c {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => "a non-breaking space",
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}' => {
            "an invisible character"
        }
        _ if c.is_whitespace() && !c.is_ascii() => "a special space",
        _ => return None,
    };
    Some(format!("{kind} (U+{:04X})", u32::from(c)))
}

pub fn first_in(text: &str) -> Option<String> {
    text.chars().find_map(name)
}

/// One that stands in unquoted text where YAML looks for a space: at either end, or after `:`, `-` or `,`.
pub fn in_place_of_a_space(plain: &str) -> Option<String> {
    let after_a_mark = plain.split([':', '-', ',']).filter_map(|part| part.chars().next());
    let before_a_comment = plain.split('#').filter_map(|part| part.chars().next_back());
    after_a_mark.chain(before_a_comment).find_map(name)
}

pub const FIX: &str = "Delete it, and type an ordinary space if one belongs there.";
