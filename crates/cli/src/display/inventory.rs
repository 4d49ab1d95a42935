//! An inventory as a table, for a terminal, for Markdown and for a page. Each row names its cluster, so that it can be
//! searched and sorted.

use base64::{Engine, engine::general_purpose::STANDARD};
use fitout_model::{
    base::text::comma_list,
    engine::report::{ClusterFacts, Drift, Report, Support},
};
use maud::{DOCTYPE, PreEscaped, html};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Screen, count, markdown::escaped, page::head, print_line, printable};
use crate::{
    args::Output,
    file::{unless_unsaved, write},
    json,
};

const COLUMNS: [&str; 11] =
    ["Cluster", "Account", "Region", "Kind", "Name", "Version", "Newest", "Status", "Support ends", "Drift", "Notes"];
const KINDS: [&str; 3] = ["cluster", "add-on", "node group"];
const SCRIPT: &str = include_str!("inventory.js");

struct Row {
    cells: [String; COLUMNS.len()],
    /// Whether it is behind, unwell, drifting, out of standard support or unread.
    needs_attention: bool,
}

fn support_text(Support { support_status, support_ends, extended_support_ends }: &Support) -> String {
    match (support_status.as_deref(), support_ends, extended_support_ends) {
        (Some("EXTENDED_SUPPORT"), _, Some(date)) => format!("{date} (extended)"),
        (Some("UNSUPPORTED"), _, Some(date)) => format!("{date} (ended)"),
        (_, Some(date), _) => date.clone(),
        (_, None, _) => "unknown".into(),
    }
}

fn drift_text(drift: Option<&Drift>) -> String {
    match drift {
        None => "not compared".into(),
        Some(Drift { changes: 0, differences: 0 }) => "none".into(),
        Some(it) => {
            let both = [(it.changes, "change"), (it.differences, "difference")].into_iter();
            comma_list(both.filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)))
        }
    }
}

fn drifts(cluster: &ClusterFacts) -> bool {
    cluster.drift.as_ref().is_some_and(|it| it.changes + it.differences > 0)
}

fn rows_of(cluster: &ClusterFacts) -> Vec<Row> {
    let row = |own: [&str; 8], needs_attention: bool| {
        let mut cells = [&cluster.name, &cluster.account, &cluster.region].map(String::as_str).into_iter().chain(own);
        Row { cells: std::array::from_fn(|_| printable(cells.next().unwrap_or_default())), needs_attention }
    };
    let problems = cluster.problems.iter().map(|it| format!("[{}] {}", it.code, it.message));
    let unchecked = cluster.unchecked.iter().map(|it| format!("{}: {}", it.resource, it.why));
    let notes = problems.chain(cluster.ailments.iter().cloned()).chain(unchecked).collect::<Vec<_>>().join("; ");
    let (version, support) = (cluster.version.as_deref().unwrap_or("unknown"), support_text(&cluster.support));
    let is_out_of_support = cluster.support.support_status.as_deref().is_some_and(|it| it != "STANDARD_SUPPORT");
    let own = row(
        [KINDS[0], "", version, "", &cluster.status, &support, &drift_text(cluster.drift.as_ref()), &notes],
        cluster.status != "ACTIVE" || !cluster.ailments.is_empty() || drifts(cluster) || is_out_of_support,
    );
    let part = |kind, name, version, newest: &Option<String>, status, is_behind: bool| {
        let (newest, note) = (newest.as_deref().unwrap_or("unknown"), if is_behind { "behind" } else { "" });
        row([kind, name, version, newest, status, "", "", note], is_behind || status != "ACTIVE")
    };
    let addons = cluster.addons.iter().flatten();
    let addons = addons.map(|it| part(KINDS[1], &it.name, &it.version, &it.newest, &it.status, it.is_behind));
    let groups = cluster.node_groups.iter().flatten();
    let groups = groups.map(|it| part(KINDS[2], &it.name, &it.release_version, &it.newest, &it.status, it.is_behind));
    [own].into_iter().chain(addons).chain(groups).collect()
}

fn summary(all: &[ClusterFacts]) -> String {
    let is_behind = |it: &ClusterFacts| {
        it.addons.iter().flatten().any(|it| it.is_behind) || it.node_groups.iter().flatten().any(|it| it.is_behind)
    };
    let tally = |words: &str, is_so: &dyn Fn(&ClusterFacts) -> bool| {
        format!("{} {words}", all.iter().filter(|it| is_so(it)).count())
    };
    let parts = [
        tally("with something behind", &is_behind),
        tally("unwell", &|it| !it.ailments.is_empty()),
        tally("drifting", &drifts),
        tally("unreadable", &|it| !it.is_readable()),
    ];
    format!("{}: {}.", count(all.len(), "cluster"), comma_list(parts))
}

fn table(rows: &[Row]) -> String {
    let heading = COLUMNS.map(str::to_uppercase);
    let all = || [&heading].into_iter().chain(rows.iter().map(|row| &row.cells));
    let widths: [usize; COLUMNS.len()] =
        std::array::from_fn(|index| all().map(|cells| cells[index].chars().count()).max().unwrap_or(0));
    let line = |cells: &[String; COLUMNS.len()]| {
        let padded = cells.iter().zip(widths).take(COLUMNS.len() - 1).map(|(cell, width)| format!("{cell:width$}  "));
        (padded.collect::<String>() + &cells[COLUMNS.len() - 1]).trim_end().to_owned()
    };
    all().map(line).collect::<Vec<_>>().join("\n")
}

fn markdown_table(rows: &[Row]) -> String {
    let line = |cells: [String; COLUMNS.len()]| format!("| {} |", cells.join(" | "));
    let heading = [COLUMNS.map(str::to_owned), COLUMNS.map(|_| "---".to_owned())];
    heading
        .into_iter()
        .chain(rows.iter().map(|row| row.cells.each_ref().map(|it| escaped(it))))
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
}

/// The template engine escapes every value, and the page may run no script but its own.
fn page(report: &Report, rows: &[Row], is_simulated: bool) -> String {
    let scripts = format!("; script-src 'sha256-{}'", STANDARD.encode(Sha256::digest(SCRIPT)));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            (head("fitout inventory", &scripts))
            body.inventory {
                h1 { "fitout inventory" }
                p { (summary(&report.inventory)) @if is_simulated { " From a simulated AWS." } }
                @for problem in &report.problems {
                    section.problem { p { (problem.message) } p { b { "Fix: " } (problem.fix) } }
                }
                form {
                    label { "Filter " input type="search" name="filter" placeholder="coredns eu-west-1"; }
                    label { "Show " select name="kind" { option value="" { "everything" } @for kind in KINDS { option value=(kind) { (kind) "s" } } } }
                    label { input type="checkbox" name="attention"; " Only what needs attention" }
                    input type="hidden" name="sort";
                    output.quiet aria-live="polite" {}
                }
                table {
                    thead { tr { @for column in COLUMNS { th scope="col" { button type="button" { (column) } } } } }
                    tbody {
                        @for row in rows {
                            tr.attention[row.needs_attention] data-kind=(row.cells[3]) { @for cell in &row.cells { td { (cell) } } }
                        }
                    }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

impl Screen {
    /// Returns the report, which has failed if its page could not be written.
    pub fn inventory(&mut self, report: Report) -> Report {
        self.stop_following();
        let rows: Vec<Row> = report.inventory.iter().flat_map(rows_of).collect();
        // A refusal must not replace an earlier page with an empty one.
        let path = self.page.as_ref().filter(|_| !rows.is_empty());
        let written = path.map_or(Ok(()), |path| write(path, page(&report, &rows, self.is_simulated)));
        let report = unless_unsaved(report, written);
        let findings = fitout_model::base::problem::Findings {
            problems: report.problems.clone(),
            notices: report.notices.clone(),
        };
        match self.output {
            Output::Json => json::print_outcome(report.status, &findings, json!({"clusters": report.inventory})),
            _ if rows.is_empty() => {}
            Output::Markdown => print_line(&format!("{}\n\n{}", summary(&report.inventory), markdown_table(&rows))),
            Output::Text => print_line(&format!("{}\n\n{}", table(&rows), summary(&report.inventory))),
        }
        if self.output != Output::Json {
            self.problems(&report.problems, None);
        }
        report
    }
}
