//! Private keys in PEM, which span lines. A script may only mention one's first line, and what follows must stay readable.

use std::ops::Range;

/// Long enough not to be a word.
const SHORTEST_RUN: usize = 20;

/// For each line of `text`, the byte ranges in it that belong to a key.
pub fn by_line(text: &str) -> impl Iterator<Item = Vec<Range<usize>>> {
    let (last_end, mut start, mut is_in_a_key) = (text.rfind("-----END"), 0, false);
    text.split_inclusive('\n').map(move |line| {
        let will_end = last_end.is_some_and(|end| end >= start);
        start += line.len();
        is_in_a_key |= line.contains("-----BEGIN") && line.contains("PRIVATE KEY-----");
        let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
        let is_a_marker = content.starts_with("-----") && content.ends_with("-----");
        let spans = match is_in_a_key && !content.is_empty() {
            true if will_end && (is_a_marker || !content.contains(' ')) => {
                std::iter::once(indent..indent + content.len()).collect()
            }
            true => base64_runs(line),
            false => Vec::new(),
        };
        is_in_a_key &= !line.contains("-----END");
        spans
    })
}

/// A key on one line has `\n` between its parts.
fn base64_runs(line: &str) -> Vec<Range<usize>> {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=\\".contains(c);
    let (mut runs, mut start) = (Vec::new(), 0);
    for piece in line.split_inclusive(|c| !is_base64(c)) {
        let run = piece.trim_end_matches(|c| !is_base64(c));
        let has_both_cases = run.contains(char::is_uppercase) && run.contains(char::is_lowercase);
        let is_escaped = run.starts_with("\\n") && run.len() > 2;
        runs.extend((is_escaped || (run.len() >= SHORTEST_RUN && has_both_cases)).then(|| start..start + run.len()));
        start += piece.len();
    }
    runs
}
