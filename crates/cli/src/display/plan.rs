//! The plan, stage by stage, and what it leaves as it is.

use fitout_model::{
    base::{
        change::Impact,
        difference::{Difference, Unchecked},
        kind::TaskId,
    },
    engine::{
        plan::Action,
        report::{Report, ResourceRow},
    },
};

use super::{
    Screen,
    diff::{self, Line, Role},
    few, printable,
};

/// What tells a resource of one plan from that of the next. Values are left out, since stand-ins get real ones.
pub type Outline = (TaskId, Vec<String>);

fn outline(resource: &ResourceRow) -> Outline {
    (
        resource.id(),
        [resource.action.to_string()].into_iter().chain(resource.diff.iter().map(|it| it.field.clone())).collect(),
    )
}

impl Screen {
    /// Of a later plan, it shows only what is new.
    pub(super) fn plan(&mut self, report: &Report) {
        if report.clusters.is_some() {
            return self.fleet_plan(report);
        }
        let is_first = self.shown_plan.is_none();
        let shown = self.shown_plan.get_or_insert_default();
        let is_news = |it: &&ResourceRow| shown.insert(outline(it)) && (is_first || it.action != Action::None);
        let resources: Vec<&ResourceRow> = report.resources.iter().filter(is_news).collect();
        if is_first {
            self.line(&format!("Plan for {}", self.style().bold().apply_to(printable(&report.cluster))));
        } else if !resources.is_empty() {
            self.line("\nPlanned again, now that more can be read. This is new:");
        }
        for stage in resources.chunk_by(|a, b| a.stage == b.stage) {
            stage.iter().take(1).for_each(|first| self.heading(first.stage.title()));
            stage.iter().for_each(|resource| self.resource(resource));
        }
        if is_first {
            self.leftovers(&report.differences, &report.unchecked);
            self.line("");
            self.pass_over_listed_notices(report);
            self.new_notices(&report.notices);
            self.line(&diff::tally(&report.resources, report.differences.len(), report.unchecked.len()));
        }
        self.impacts(resources.into_iter());
    }

    pub(super) fn heading(&self, title: &str) {
        self.line(&format!("\n{}", self.style().bold().apply_to(title)));
    }

    pub(super) fn leftovers(&self, differences: &[Difference], unchecked: &[Unchecked]) {
        let sections = [
            ("Differences that this run leaves", diff::difference_lines(differences)),
            ("Unchecked", diff::unchecked_lines(unchecked)),
        ];
        for (title, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
            self.heading(title);
            lines.iter().for_each(|line| self.line(&format!("  {line}")));
        }
    }

    fn pass_over_listed_notices(&mut self, report: &Report) {
        let unlisted = std::collections::BTreeSet::from_iter(super::unlisted_notices(report));
        self.shown_notices.extend(report.notices.iter().filter(|it| !unlisted.contains(it)).cloned());
    }

    pub(super) fn impacts<'r>(&self, resources: impl Iterator<Item = &'r ResourceRow> + Clone) {
        for (impact, names) in diff::impacts(resources) {
            let label = self.impact_style(impact == Impact::GrantsAccess).apply_to(format!("It {}:", impact.words()));
            self.line(&format!("{label} {}", printable(&few(&names, 20))));
        }
    }

    fn impact_style(&self, grants_access: bool) -> console::Style {
        if grants_access { self.style().magenta().bold().reverse() } else { self.style().red().bold() }
    }

    pub(super) fn resource(&self, resource: &ResourceRow) {
        diff::resource_lines(resource).iter().for_each(|line| self.line(&self.styled(line)));
    }

    fn styled(&self, line: &Line) -> String {
        let (sign, text, style) = (line.sign(), &line.text, self.style());
        let style = match line.role {
            Role::Heading(Action::Create) | Role::New => style.green(),
            Role::Heading(Action::Delete) | Role::Old => style.red(),
            Role::Heading(Action::Update) => style.yellow(),
            Role::Unchanged => style.dim(),
            Role::Heading(Action::None) | Role::Field | Role::Remark => style,
        };
        let text = match line.role {
            Role::Heading(_) => format!("  {sign} {text}"),
            Role::Field => format!("      {}", self.with_values_coloured(text).as_ref().unwrap_or(text)),
            Role::Remark => format!("      {text}"),
            Role::Old | Role::New | Role::Unchanged => format!("        {sign} {text}"),
        };
        let (marks, marked) = (line.marks(), self.impact_style(line.impacts.contains(&Impact::GrantsAccess)));

        let marks = if marks.is_empty() { marks } else { format!("  {}", marked.apply_to(marks.trim_start())) };
        format!("{}{marks}", style.apply_to(text))
    }

    fn with_values_coloured(&self, text: &str) -> Option<String> {
        let (field, values) = text.split_once(": ")?;
        let (old, new) = values.split_once(" → ")?;
        Some(format!("{field}: {} → {}", self.style().red().apply_to(old), self.style().green().apply_to(new)))
    }
}
