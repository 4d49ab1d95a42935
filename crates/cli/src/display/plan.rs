//! The plan, stage by stage.

use fitout_model::{
    plan::Action,
    report::{Report, Resource},
};

use super::{Screen, printable};

impl Screen {
    pub(super) fn plan(&mut self, report: &Report) {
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
        self.line(&match (number(Action::Create), number(Action::Update), number(Action::None)) {
            (0, 0, _) => "Nothing to change.".to_owned(),
            (create, update, same) => format!("{create} to create, {update} to update, {same} unchanged."),
        });
    }

    fn resource(&self, resource: &Resource) {
        let (sign, style) = match resource.action {
            Action::Create => ('+', self.style().green()),
            Action::Update => ('~', self.style().yellow()),
            Action::None => ('=', self.style()),
        };
        let heading = style.apply_to(format!("{sign} {} {}", resource.kind.noun(), printable(&resource.name)));
        let why = resource.why.as_ref().map_or(String::new(), |why| format!("  ({})", printable(why)));
        self.line(&format!("  {heading}{}", self.style().dim().apply_to(why)));
        resource.changes.iter().for_each(|change| self.line(&format!("      {}", printable(change))));
    }
}
