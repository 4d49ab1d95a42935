//! Problems, with their place in the file and their fix, and notices.

use console::{Style, Term};
use fitout_model::base::{
    problem::{Notice, Problem},
    secret::Secrets,
};

use super::{Screen, printable};
use crate::file::SourceFile;

/// How much of a long line is shown on each side of the place.
const CONTEXT: usize = 60;

impl Screen {
    pub fn notices(&self, notices: &[Notice]) {
        for Notice { code, resource, message } in notices {
            let label = self.style().cyan().apply_to(format!("notice[{code}]"));
            self.line(&format!("{label} {}: {}", printable(resource), printable(message)));
        }
    }

    pub fn problems(&self, problems: &[Problem], file: Option<&SourceFile>) {
        let style = Style::new().for_stderr();
        let masked = file.filter(|_| !problems.is_empty()).map(|file| Secrets::default().mask_text(&file.text));
        for Problem { code, resource, message, fix, place } in problems {
            let mut text = format!(
                "{} {}: {}\n",
                style.clone().red().bold().apply_to(format!("error[{code}]")),
                printable(resource),
                printable(message)
            );
            if let Some((line, column)) = place.line.zip(place.column) {
                text += &format!("  at {}:{line}:{column}\n", printable(file.map_or(resource, |file| &file.name)));
                text += &masked.as_ref().and_then(|text| excerpt(text, line, column)).unwrap_or_default();
            }
            let _ = Term::stderr().write_line(&format!(
                "{text}  {} {}\n",
                style.clone().bold().apply_to("fix:"),
                printable(fix)
            ));
        }
    }
}

fn excerpt(text: &str, line: usize, column: usize) -> Option<String> {
    let (source, offset) = (text.lines().nth(line.checked_sub(1)?)?, column.saturating_sub(1));
    let skipped = offset.saturating_sub(CONTEXT);
    let shown: String = source.chars().skip(skipped).take(2 * CONTEXT).collect();
    Some(format!("  {line:>4} | {}\n       | {}^\n", printable(&shown), " ".repeat(offset - skipped)))
}
