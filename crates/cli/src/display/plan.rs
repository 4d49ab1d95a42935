//! The plan, stage by stage.

use fitout_model::{
    base::{
        change::{Change, Impact, words},
        text::{comma_list, shorten},
    },
    engine::{
        plan::Action,
        report::{Report, ResourceRow},
    },
};

use super::{Screen, printable};

impl Screen {
    pub(super) fn plan(&mut self, report: &Report) {
        if !report.groups.is_empty() {
            return self.fleet_plan(report);
        }
        if self.shown_plan.as_ref() == Some(&report.resources) {
            return;
        }
        self.shown_plan = Some(report.resources.clone());
        self.line(&format!("Plan for {}", self.style().bold().apply_to(printable(&report.cluster))));
        for stage in report.resources.chunk_by(|a, b| a.stage == b.stage) {
            self.line("");
            stage
                .iter()
                .take(1)
                .for_each(|first| self.line(&self.style().bold().apply_to(first.stage.title()).to_string()));
            stage.iter().for_each(|resource| self.resource(resource));
        }
        self.line("");
        self.new_notices(&report.notices);
        let number = |action: Action| report.resources.iter().filter(|resource| resource.action == action).count();
        let tally = [
            (Action::Create, "to create"),
            (Action::Update, "to update"),
            (Action::Delete, "to delete"),
            (Action::None, "unchanged"),
        ];
        let tally = tally.into_iter().filter(|(action, _)| *action != Action::Delete || number(*action) > 0);
        let tally = comma_list(tally.map(|(action, words)| format!("{} {words}", number(action))));
        self.line(&if report.changes() == 0 { "Nothing to change.".to_owned() } else { format!("{tally}.") });
        for impact in [Impact::RestartsPods, Impact::ReplacesNodes, Impact::RemovesNodes, Impact::GrantsAccess] {
            let names = comma_list(
                report
                    .resources
                    .iter()
                    .filter(|it| it.diff.iter().any(|change| change.impact == Some(impact)))
                    .map(|it| printable(&it.name)),
            );
            if !names.is_empty() {
                self.line(&format!(
                    "{} {names}",
                    self.style().red().bold().apply_to(format!("It {}:", impact.words()))
                ));
            }
        }
    }

    pub(super) fn resource(&self, resource: &ResourceRow) {
        let (sign, style) = match resource.action {
            Action::Create => ('+', self.style().green()),
            Action::Update => ('~', self.style().yellow()),
            Action::Delete => ('-', self.style().red()),
            Action::None => ('=', self.style()),
        };
        let heading = style.apply_to(format!("{sign} {} {}", resource.kind.noun(), printable(&resource.name)));
        let why = resource.why.as_ref().map_or(String::new(), |why| format!("  ({})", printable(why)));
        self.line(&format!("  {heading}{}", self.style().dim().apply_to(why)));
        for change in resource.diff.iter().filter(|_| resource.action != Action::Delete) {
            self.line(&format!("      {}", self.change(change, resource.action)));
        }
        resource.changes.iter().for_each(|change| self.line(&format!("      {}", printable(change))));
    }

    fn change(&self, Change { field, old, new, impact }: &Change, action: Action) -> String {
        // What is new can be read in the file, but what changes has to be seen here.
        let longest = if action == Action::Create { 100 } else { 600 };
        let [old_text, new_text] = [old, new].map(|value| printable(&shorten(&words(value), longest)));
        let values = match action == Action::Create && old.is_null() {
            true => new_text,
            false => format!("{} → {}", self.style().red().apply_to(old_text), self.style().green().apply_to(new_text)),
        };
        let mark = impact.map_or(String::new(), |impact| format!("  [{}]", impact.words()));
        format!("{}: {values}{}", printable(field), self.style().red().bold().apply_to(mark))
    }
}
