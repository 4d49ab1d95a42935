//! A plan or a run as a comment on a pull request. Text from files and from AWS stays inside fences, or is escaped.

use fitout_model::{
    base::{
        change::Impact,
        difference::{Difference, Unchecked},
        problem::Problem,
    },
    engine::{
        options::Command,
        plan::Action,
        report::{Report, ResourceRow, Status},
    },
};

use super::{
    count,
    diff::{self, Line, Role, impacts_of},
    few, printable,
    rollout::{fleet_tally, names_in},
    unlisted_notices,
};

/// GitHub takes 65,536 characters. The rest is for what comes before the blocks.
const ROOM: usize = 52_000;

/// Shown whole or not at all.
struct Block {
    /// The heading that it goes under.
    section: String,
    name: String,
    lines: Vec<String>,
    /// Whether it is the last to be left out.
    is_vital: bool,
}

/// Entities, since GitHub acts on a backslashed `@name` or `#1` all the same.
pub fn escaped(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || " ,;-/".contains(c);
    let inner: String =
        printable(text).chars().map(|c| if is_plain(c) { c.into() } else { format!("&#{};", u32::from(c)) }).collect();
    if inner.is_empty() { inner } else { format!("<code>{inner}</code>") }
}

fn fenced(lines: &[&String]) -> String {
    let longest_run = lines.iter().flat_map(|line| line.split(|c| c != '`')).map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}diff\n{}{fence}\n", lines.iter().map(|line| format!("{line}\n")).collect::<String>())
}

/// GitHub colours a line by its first character.
fn as_diff(line: &Line) -> String {
    let (text, marks) = (&line.text, line.marks());
    match line.role {
        Role::Heading(Action::Update) => format!("! {text}"),
        Role::Heading(_) => format!("{} {text}", line.sign()),
        Role::Field if line.impacts.contains(&Impact::GrantsAccess) => format!("@@    {text}{marks} @@"),
        Role::Field | Role::Remark => format!("      {text}{marks}"),
        Role::Old | Role::New | Role::Unchanged => format!("{}       {text}", line.sign()),
    }
}

fn blocks_of(
    place: &str,
    resources: &[ResourceRow],
    differences: &[Difference],
    unchecked: &[Unchecked],
) -> Vec<Block> {
    let shown = resources.iter().filter(|it| it.action != Action::None || !it.changes.is_empty());
    let changes = shown.map(|resource| Block {
        section: format!("Changes{place}"),
        name: resource.name.clone(),
        lines: diff::resource_lines(resource).iter().map(as_diff).collect(),
        is_vital: resource.diff.iter().flat_map(impacts_of).next().is_some(),
    });
    let block = |title: &str, name: &str, lines| Block {
        section: format!("{title}{place}"),
        name: name.into(),
        lines,
        is_vital: false,
    };
    let differences = differences.chunk_by(|one, next| one.resource == next.resource);
    let differences =
        differences.flat_map(|same| Some(block("Differences", &same.first()?.resource, diff::difference_lines(same))));
    let unchecked = unchecked
        .chunks(1)
        .flat_map(|one| Some(block("Unchecked", &one.first()?.resource, diff::unchecked_lines(one))));
    changes.chain(differences).chain(unchecked).collect()
}

fn problem_block(prefix: &str, Problem { code, resource, message, fix, place }: &Problem) -> Block {
    let at = place.line.map_or(String::new(), |line| format!(" (line {line})"));
    let lines = [format!("- error[{code}] {prefix}{resource}{at}: {message}"), format!("    fix: {fix}")];
    Block {
        section: "Problems".into(),
        name: resource.clone(),
        lines: lines.map(|it| printable(&it)).into(),
        is_vital: true,
    }
}

fn all_blocks(report: &Report) -> Vec<Block> {
    let mut blocks: Vec<Block> = report.problems.iter().map(|it| problem_block("", it)).collect();
    for cluster in report.clusters.iter().flatten().filter(|_| report.status != Status::Refused) {
        blocks.extend(cluster.problems.iter().map(|it| problem_block(&format!("{}: ", cluster.name), it)));
    }
    if report.groups.is_empty() {
        blocks.extend(blocks_of("", &report.resources, &report.differences, &report.unchecked));
    }
    for group in &report.groups {
        let place = format!(" on {}: {}", count(group.clusters.len(), "cluster"), escaped(&names_in(group)));
        blocks.extend(blocks_of(&place, &group.resources, &group.differences, &group.unchecked));
    }
    blocks.extend(unlisted_notices(report).into_iter().map(|it| Block {
        section: "Notices".into(),
        name: it.resource.clone(),
        lines: vec![printable(&format!("# [{}] {}: {}", it.code, it.resource, it.message))],
        is_vital: false,
    }));
    blocks
}

/// Those that fit, in their order, and the names of the rest.
fn fitting(blocks: &[Block]) -> (Vec<&Block>, Vec<&str>) {
    let mut by_weight: Vec<(usize, &Block)> = blocks.iter().enumerate().collect();
    by_weight.sort_by_key(|(_, block)| !block.is_vital);
    let (mut room, mut sections) = (ROOM, std::collections::BTreeSet::new());
    let (mut kept, left_out): (Vec<_>, Vec<_>) = by_weight.into_iter().partition(|(_, block)| {
        let heading = if sections.contains(&block.section) { 0 } else { block.section.len() + 50 };
        let size = heading + block.lines.iter().map(|line| line.len() + 1).sum::<usize>();
        let fits = size <= room;
        if fits {
            room -= size;
            sections.insert(&block.section);
        }
        fits
    });
    kept.sort_by_key(|(index, _)| *index);
    (kept.into_iter().map(|(_, it)| it).collect(), left_out.into_iter().map(|(_, it)| it.name.as_str()).collect())
}

pub fn comment(report: &Report, command: Command) -> String {
    let subject = report.clusters.as_ref().map_or(escaped(&report.cluster), |all| count(all.len(), "cluster"));
    let is_a_plan = command == Command::Plan && report.status == Status::Succeeded;
    let outcome = if is_a_plan { String::new() } else { format!(": {}", report.status) };
    let mut parts = vec![format!("### fitout {} {subject}", command.name()).trim_end().to_owned() + &outcome];
    match &report.clusters {
        Some(_) if !report.groups.is_empty() => parts.push(fleet_tally(report)),
        None if is_a_plan || !report.resources.is_empty() => {
            parts.push(diff::tally(&report.resources, report.differences.len(), report.unchecked.len()))
        }
        _ => {}
    }
    let resources = report.resources.iter().chain(report.groups.iter().flat_map(|group| &group.resources));
    for (impact, names) in diff::impacts(resources).into_iter().rev() {
        let alert = if impact == Impact::GrantsAccess { "CAUTION" } else { "WARNING" };
        parts.push(format!("> [!{alert}]\n> **It {}:** {}", impact.words(), escaped(&few(&names, 8))));
    }
    let blocks = all_blocks(report);
    let (kept, left_out) = fitting(&blocks);
    if !left_out.is_empty() {
        parts.push(format!(
            "> [!IMPORTANT]\n> **This is not all of it.** A comment has no room for {} more: {}. The job's log has the whole.",
            left_out.len(),
            escaped(&few(&left_out, 8))
        ));
    }
    for section in kept.chunk_by(|one, next| one.section == next.section) {
        let lines: Vec<&String> = section.iter().flat_map(|block| &block.lines).collect();
        parts.extend(section.first().map(|first| format!("#### {}\n\n{}", first.section, fenced(&lines))));
    }
    parts.extend(
        report.plan.as_ref().map(|name| format!("To apply exactly this: {}", escaped(&format!("fitout apply {name}")))),
    );
    parts.iter().map(|part| part.trim_end()).collect::<Vec<_>>().join("\n\n")
}
