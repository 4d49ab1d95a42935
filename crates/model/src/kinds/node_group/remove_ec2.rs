//! Deleting the launch templates, key pairs and SSH security groups that no group needs any more.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{
    desired::{DesiredGroup, Template},
    groups::Groups,
    live::{Ec2Item, Ec2Kind, LiveGroup},
    step::GroupStep,
};
use crate::{
    base::{kind::Kind, names, ownership::same_entry},
    engine::{
        decision::{Decision, Situation, Verdict},
        draft::Draft,
        resource::{Removal, Resource},
        stage::Stage,
    },
};

/// It goes by an id that is never used again, so it cannot have become someone else's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ec2Removal {
    pub kind: Ec2Kind,
    pub id: String,
}

impl Resource for Ec2Removal {
    /// Whether it exists.
    type Live = bool;
    type Step = GroupStep;
    type Memory = ();

    fn decide(&self, exists: &bool, (): &(), _: &Situation) -> Verdict<GroupStep> {
        Decision::act_or_ready(Vec::from_iter(exists.then(|| self.deletion()))).into()
    }
}

impl Removal for Ec2Removal {
    fn deletion(&self) -> GroupStep {
        GroupStep::DeleteInEc2 { kind: self.kind, id: self.id.clone() }
    }
}

pub fn sweep_ec2<'a>(draft: &mut Draft<'a>, groups: &Groups<'a>) {
    // An EFA security group is made before its placement group and goes after it.
    let security_groups = groups.nodes.seen.tagged_in_ec2.try_ask(Ec2Kind::SecurityGroup).present();
    let has_efa = security_groups.into_iter().flatten().any(|it| it.name.contains("-efa-"));
    for kind in Ec2Kind::VARIANTS.iter().copied().filter(|it| has_efa || *it != Ec2Kind::PlacementGroup) {
        let items = draft.listed(&format!("{}s", kind.kind().noun()), groups.nodes.seen.tagged_in_ec2.try_ask(kind));
        // The relay and the VPC's stack delete their own.
        let is_a_groups = |it: &&Ec2Item| {
            it.name != names::generated(&draft.cluster.name, &draft.cluster.region, names::RELAY)
                && !it.tags.contains_key("aws:cloudformation:stack-name")
        };
        for item in items.into_iter().flatten().filter(is_a_groups).collect::<Vec<_>>() {
            match wanted_by(draft, groups, item) {
                Some(group) => draft.leaves_tags(&kind.kind().named(&item.name).to_string(), &item.tags, &group.tags),
                None => sweep_item(draft, groups, kind, item),
            }
        }
    }
}

fn wanted_by<'g>(draft: &Draft, groups: &'g Groups, item: &Ec2Item) -> Option<&'g DesiredGroup> {
    let group = groups.chosen.iter().find(|group| {
        let Some(desired) = &group.desired else { return false };
        // An imported file names the generated template by its id.
        let generated =
            names::generated(&draft.cluster.name, &draft.cluster.region, &format!("template/{}", group.entry.name));
        let is_imported = group.entry.instances().is_none() && group.live.is_some_and(|live| live.uses(&generated));
        let is_frozen = (is_imported || desired.running.as_ref().is_some_and(|running| running.keeps_template))
            && draft.owner.made_for(&item.tags, &group.entry.name);
        let names_it = match &desired.template {
            Template::Generated(it) => it
                .key
                .iter()
                .map(|key| &key.name)
                .chain(it.ssh_group.iter().map(|group| &group.name))
                .chain(it.efa.iter().map(|efa| &efa.name))
                .any(|name| *name == item.name),
            Template::Existing(_) => false,
        };
        is_frozen || names_it || [item.name.as_str(), &item.id].contains(&desired.template.name())
    });
    group?.desired.as_ref()
}

fn sweep_item(draft: &mut Draft, groups: &Groups, kind: Ec2Kind, item: &Ec2Item) {
    let id = kind.kind().named(&item.name);
    let may_use_it = |live: &LiveGroup| match kind {
        Ec2Kind::LaunchTemplate => live.uses(&item.name),
        Ec2Kind::KeyPair | Ec2Kind::SecurityGroup | Ec2Kind::PlacementGroup => {
            draft.owner.owns(&live.tags) && same_entry(&live.tags, &item.tags)
        }
    };
    let users: Vec<&String> =
        groups.nodes.groups.iter().filter(|(_, live)| may_use_it(live)).map(|(name, _)| name).collect();
    // A group that the file still has lets go of its old key and security group when its nodes are replaced.
    let lets_go = |name: &String| {
        draft.notes.going.contains(&Kind::NodeGroup.named(name))
            || groups.named(name).is_some_and(|group| group.follows_a_failure)
            || (kind != Ec2Kind::LaunchTemplate && groups.is_chosen(name))
    };
    let needed_because = users.iter().find(|name| !lets_go(name)).map(|name| format!("the node group {name} uses it"));
    if draft.dispose(&id, Stage::RemoveTemplates, &Ec2Removal { kind, id: item.id.clone() }, needed_because) {
        draft.graph.after(&id, users.into_iter().map(|name| Kind::NodeGroup.named(name)));
        draft.graph.after(&id, (kind == Ec2Kind::SecurityGroup).then(|| Kind::PlacementGroup.named(&item.name)));
    }
}
