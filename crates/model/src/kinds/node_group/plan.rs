//! The tasks of the file's node groups.

use super::{
    decide::GroupView,
    desired::{AwaitedGroup, DesiredGroup, Template},
    groups::{ChosenGroup, Groups, set_by_others},
    live::{GroupReads, LiveGroup, TemplateVersion},
    node_role::check_node_policies,
    remove::GroupRemoval,
    replacement::show_as_a_replacement,
    spec::Sizes,
    step::GroupStep,
    template::LaunchView,
    turns::{addons_to_watch, order_rolls},
};
use crate::{
    base::{
        code::Code,
        policy::trust::Trustee,
        status::{Status, describe_issues, health_issue},
        text::comma_list,
    },
    engine::{
        decision::{Decision, Outlook},
        draft::Draft,
        plan::{Action, Need},
        stage::Stage,
    },
    kinds::role::{RoleUse, Roles},
};

pub fn plan(draft: &mut Draft, roles: &mut Roles, groups: &Groups, addons: &[(&String, Status)]) {
    for group in &groups.chosen {
        plan_group(draft, roles, groups, group, addons);
        super::scaling_group::plan(draft, groups.nodes, group);
    }
    order_rolls(draft, groups);
    let is_declared =
        |name: &&&str| groups.chosen.iter().any(|group| group.name == **name || group.entry.name == **name);
    let strangers = comma_list(groups.nodes.foreign_groups.iter().filter(|name| !is_declared(name)));
    let new = comma_list(groups.chosen.iter().filter(|group| group.live.is_none()).map(|group| &group.name));
    if !strangers.is_empty() && !new.is_empty() {
        let message =
            format!("creating {new} beside {strangers}, which the file does not name and fitout leaves running");
        draft.findings.notice(Code::ForeignNodeGroups, "managedNodeGroups", message);
    }
}

fn plan_group(
    draft: &mut Draft,
    roles: &mut Roles,
    groups: &Groups,
    group: &ChosenGroup,
    addons: &[(&String, Status)],
) {
    let seen = groups.nodes.seen;
    let (ChosenGroup { entry, name, desired, live, .. }, id) = (group, group.id());
    let mut view = desired.as_ref().map(|desired| view_of(draft, seen, desired, *live)).unwrap_or_default();
    // What is under way is waited out, so the plan shows what will be left to do after it.
    let is_under_way =
        |it: &&LiveGroup| it.status == Status::Updating || (it.status == Status::Creating && !it.failed_to_create());
    let under_way = live.filter(is_under_way).filter(|it| desired.is_some() || it.status == Status::Updating);
    view.live =
        live.map(|live| LiveGroup { status: under_way.map_or(live.status, |_| Status::Active), ..live.clone() });
    let mut awaited = AwaitedGroup(desired.clone());
    let decision = match (draft.forecast(&id, &awaited, &view, Outlook::CLEAR), under_way) {
        (Decision::Ready, Some(live)) if desired.is_some() => Decision::Wait(live.status.name().into()),
        (decision, _) => decision,
    };
    if let Some(running) = awaited.0.as_mut().and_then(|it| it.running.as_mut())
        && decision.steps().iter().any(GroupStep::is_a_roll)
    {
        running.healthy_addons = addons_to_watch(draft, groups, group, addons);
    }
    if let Some((desired, live)) = desired.as_ref().zip(*live) {
        draft.added_by_others(name, "taints", set_by_others(desired, live).taints.iter().map(ToString::to_string));
    }
    if let Some(live) = live.filter(|live| live.only_met_a_shortage()) {
        let message = format!(
            "it stays DEGRADED until it next scales out, and the run goes on. {}",
            describe_issues(&live.issues)
        );
        draft.findings.notice(Code::Unhealthy, name, message);
    }
    let old_template = group.replaces.and_then(|(_, old)| seen.templates.try_ask(old.template.clone()?).present());
    let task = draft.add(id.clone(), Stage::NodeGroups, &awaited, decision);
    task.health_issue = health_issue(live.map(|live| (live.status, &live.issues[..])));
    task.why = (*name != entry.name).then(|| format!("the file's {}", entry.name));
    if let Some((old_name, old)) = group.replaces {
        show_as_a_replacement(task, old_name, old, old_template);
    }
    if task.action != Action::None && under_way.is_some() {
        task.changes.push("first wait for the change that is under way".into());
    }
    let Some(desired) = desired else { return };
    let keeps_its_size = |has: &Sizes| {
        has.desired != entry.sizes.desired && entry.sizes.over(*has, entry.implied_sizes).desired == has.desired
    };
    if let Some(has) = live.map(|live| live.sizes).filter(keeps_its_size) {
        task.changes
            .push(format!("stays at {} nodes: `desiredCapacity` counts only when a group is created", has.desired));
    }

    let (trustee, path) = (Some(Trustee::Nodes), format!("{}.iam.instanceRoleARN", entry.path));
    roles.use_role(RoleUse { arn: desired.role.clone(), trustee, user: id.clone(), is_new: live.is_none(), path });
    if group.relies_on_its_role(roles) {
        check_node_policies(draft, roles, entry, &desired.role);
    }
    if let Some(clearing) = group.clearing() {
        let removal = GroupRemoval { name: name.clone(), looks_for_interfaces: false, drains: false };
        draft.add_removal(clearing.clone(), Stage::FailedNodeGroups, &removal).why =
            Some("it never became ACTIVE".into());
        draft.graph.require(&id, Need::ready(clearing));
    }
}

fn view_of(draft: &mut Draft, seen: &GroupReads, desired: &DesiredGroup, live: Option<&LiveGroup>) -> GroupView {
    let Template::Generated(template) = &desired.template else { return GroupView::default() };
    if desired.running.as_ref().is_some_and(|running| running.keeps_template) {
        return GroupView::default();
    }
    let in_use = live.and_then(|live| live.template.clone()).map(|version| seen.templates.ask(version));
    draft.must_be_readable(&desired.name, in_use.and_then(|seen| seen.error()));
    let in_use = in_use.and_then(|seen| seen.present().cloned());
    let latest = seen.templates.ask(TemplateVersion::latest(&template.name));
    draft.must_be_readable(&desired.name, latest.error());
    let launch = LaunchView {
        latest: latest.present().cloned(),
        has_key: template.key.as_ref().is_some_and(|key| seen.key_pairs.ask(&key.name).present().is_some()),
        ssh_group: template.ssh_group.as_ref().and_then(|it| seen.security_groups.ask(&it.name).present().cloned()),
        efa_group: template.efa.as_ref().and_then(|it| seen.security_groups.ask(&it.name).present().cloned()),
        has_placement_group: template
            .efa
            .as_ref()
            .is_some_and(|it| seen.placement_groups.ask(&it.name).present().is_some()),
    };
    GroupView { launch, in_use, ..GroupView::default() }
}
