//! A finished run as one self-contained HTML page. The template engine escapes every value.

use fitout_model::{
    base::text::duration_text,
    engine::{
        options::Command,
        plan::Action,
        report::{Report, ResourceRow},
    },
};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::ending::outcome;

/// A page may load nothing, and run only what `scripts` adds to its policy.
pub(super) fn head(title: &str, scripts: &str) -> Markup {
    html! {
        head {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content={ "default-src 'none'; style-src 'unsafe-inline'" (scripts) };
            title { (title) }
            style { (PreEscaped(include_str!("page.css"))) }
        }
    }
}

pub fn page(report: &Report, command: Command, is_simulated: bool) -> String {
    let title =
        format!("fitout {} {}", command.name(), report.cluster).trim_end().to_owned() + &format!(": {}", report.status);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            (head(&title, ""))
            body {
                h1 { (title) }
                p .quiet {
                    "Took " (duration_text(report.seconds)) @if is_simulated { ", against a simulated AWS" } ". "
                    @if let Some(execution) = &report.execution { (execution) }
                }
                @if !report.problems.is_empty() { h2 { "Problems" } }
                @for problem in &report.problems {
                    section .problem {
                        h3 { (problem.resource) " " code { (problem.code) } }
                        p { (problem.message) }
                        @if let Some((line, column)) = problem.place.line.zip(problem.place.column) {
                            p .quiet { "At line " (line) ", column " (column) " of the file." }
                        }
                        p { b { "Fix: " } (problem.fix) }
                    }
                }
                @if !report.resources.is_empty() { (timeline(report)) }
                @if !report.notices.is_empty() {
                    h2 { "Notices" }
                    ul { @for it in &report.notices { li { b { (it.resource) } " " code { (it.code) } " " (it.message) } } }
                }
            }
        }
    };
    page.into_string()
}

fn timeline(report: &Report) -> Markup {
    let critical = report.critical_path();
    let first_work = report.resources.iter().filter_map(|it| Some(it.during?[0])).min_by(f64::total_cmp);
    html! {
        h2 { @if first_work.is_some() { "Timeline" } @else { "Resources" } }
        @if first_work.is_some() { p .quiet { "◆ marks the critical path: the chain of resources that set the run's length." } }
        table {
            tr {
                th { "Resource" } th { "Action" } th { "Status" }
                @if first_work.is_some() { th .time { "Time" } th .axis { "0s" span { (duration_text(report.seconds)) } } }
            }
            @if let Some(began) = first_work {
                tr { td colspan="3" { "Planning, and any wait for the cluster or its lock" } (bar([0.0, began], report.seconds)) }
            }
            @for stage in report.resources.chunk_by(|one, next| one.stage == next.stage) {
                @if let Some(first) = stage.first() { tr { th .stage colspan="5" { (first.stage.title()) } } }
                @for resource in stage { (row(resource, critical.contains(&resource), report.seconds)) }
            }
        }
    }
}

fn row(resource: &ResourceRow, is_critical: bool, seconds: f64) -> Markup {
    html! {
        tr .(resource.status.to_string()).critical[is_critical] {
            td { @if is_critical { "◆ " } (resource.id()) div .quiet { (resource.detail) } }
            td { @if resource.action != Action::None { (resource.action.to_string()) } }
            td .status { (outcome(resource)) }
            @if let Some(during) = resource.during { (bar(during, seconds)) } @else { td colspan="2" {} }
        }
    }
}

fn bar([began, ended]: [f64; 2], seconds: f64) -> Markup {
    let share = |time: f64| 100.0 * time / seconds.max(0.1);
    html! {
        td .time { (format!("{:.1}s", ended - began)) }
        td { div .bar style=(format!("margin-left:{:.2}%;width:{:.2}%", share(began), share(ended - began))) {} }
    }
}
