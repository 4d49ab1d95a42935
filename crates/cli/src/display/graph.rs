//! A plan's order as a Mermaid flowchart.

use std::collections::BTreeMap;

use fitout_model::{
    base::kind::TaskId,
    engine::{
        plan::Action,
        report::{ResourceRow, ResourceStatus},
    },
};

/// Thick arrows join the stages, and thin ones lead from a resource to what waits for it.
pub fn mermaid(resources: &[ResourceRow]) -> String {
    let numbers: BTreeMap<TaskId, usize> = resources.iter().map(ResourceRow::id).zip(0..).collect();
    let numbered: Vec<(usize, &ResourceRow)> = resources.iter().enumerate().collect();
    let stages = numbered.chunk_by(|(_, one), (_, next)| one.stage == next.stage);
    let mut lines = vec!["flowchart LR".to_owned()];
    for (stage, members) in stages.enumerate() {
        lines.extend(members.first().map(|(_, first)| format!("  subgraph s{stage} [\"{}\"]", first.stage.title())));
        lines.extend(members.iter().map(|(number, resource)| format!("    r{number}[\"{}\"]", label(resource))));
        lines.push("  end".into());
        lines.extend(stage.checked_sub(1).map(|before| format!("  s{before} ==> s{stage}")));
    }
    for (number, resource) in &numbered {
        let needs = resource.needs.iter().filter_map(|need| numbers.get(need));
        lines.extend(needs.map(|need| format!("  r{need} --> r{number}")));
    }
    lines.join("\n")
}

/// Anything that Mermaid could take for syntax or markup becomes an entity.
fn label(resource: &ResourceRow) -> String {
    let text = match resource.action {
        Action::None if resource.status == ResourceStatus::Skipped => format!("Skip {}", resource.id()),
        Action::None => resource.id().to_string(),
        action => format!("{action} {}", resource.id()),
    };
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || " -./".contains(letter);
    text.chars().map(|it| if is_plain(it) { it.to_string() } else { format!("#{};", u32::from(it)) }).collect()
}
