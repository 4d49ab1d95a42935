//! Which add-ons go before the nodes and which after, and whether any order can work at all.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::{
    algo::{astar, has_path_connecting},
    graphmap::DiGraphMap,
    visit::{Dfs, Reversed, Walker},
};

use super::{
    known::{AGENT, KUBE_PROXY, VPC_CNI, known, known_names, needs_a_node},
    spec::Addon,
};
use crate::base::{
    code::Code,
    problem::{Problem, did_you_mean},
};

/// The node groups, as one vertex of the graph. An add-on's name cannot hold a space.
const NODES: &str = " nodes";

pub struct OrderEntry<'a> {
    pub addon: &'a Addon,
    pub uses_pod_identity: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    pub before_nodes: bool,
    /// Whether new node groups wait for it.
    pub holds_nodes: bool,
    /// The add-ons of this run that it waits for.
    pub after: BTreeSet<String>,
    pub why: String,
}

/// From each to what it waits for.
type Waits<'a> = DiGraphMap<&'a str, ()>;

/// What can be known about the order from the file alone.
pub fn check_order(addons: &[Addon], with_nodes: bool) -> Vec<Problem> {
    let entries: Vec<OrderEntry> = addons
        .iter()
        .map(|addon| OrderEntry {
            addon,
            uses_pod_identity: addon.use_default_pod_identity_associations
                || addon.pod_identity_associations.as_ref().is_some_and(|list| !list.is_empty()),
        })
        .collect();
    let names = || addons.iter().map(|addon| addon.name.as_str()).chain(known_names().map(|name| name as &str));
    let mut problems = Vec::new();
    for addon in addons {
        for name in addon.depends_on.iter().filter(|name| !names().any(|known| known == *name)).take(5) {
            let fix = match did_you_mean(name, names()) {
                Some(near) => format!("Did you mean `{near}`?"),
                None => format!("List {name} under `addons`, or remove it from `dependsOn`."),
            };
            let message = format!("{} depends on {name}, which the file does not list", addon.name);
            problems.push(
                Problem::new(Code::DependencyMissing, &addon.name, message, fix)
                    .at(&format!("{}.dependsOn", addon.path)),
            );
        }
    }
    problems.extend(arrange(&entries, with_nodes).err());
    problems
}

/// A slot for each add-on, or the loop that makes the file impossible.
pub fn arrange(entries: &[OrderEntry], with_nodes: bool) -> Result<BTreeMap<String, Slot>, Problem> {
    let is_present = |name: &&str| entries.iter().any(|entry| entry.addon.name == *name);
    let mut edges = BTreeSet::new();
    for OrderEntry { addon, uses_pod_identity } in entries {
        let required = known(&addon.name).map_or(&[][..], |known| known.requires).iter().copied();
        let agent = (*uses_pod_identity && addon.name != AGENT).then_some(AGENT);
        let mut waits_for: BTreeSet<&str> =
            addon.depends_on.iter().map(String::as_str).chain(required).chain(agent).filter(is_present).collect();
        let waits_for_nodes = addon.before_compute.map_or(needs_a_node(&addon.name), |before| !before);
        waits_for.extend(waits_for_nodes.then_some(NODES));
        edges.extend(waits_for.into_iter().map(|other| (addon.name.as_str(), other)));
        edges.extend((with_nodes && holds_nodes(addon)).then_some((NODES, addon.name.as_str())));
    }
    let mut graph = Waits::from_edges(edges);
    entries.iter().map(|entry| entry.addon.name.as_str()).chain([NODES]).for_each(|name| _ = graph.add_node(name));
    if let Some(cycle) =
        graph.nodes().collect::<BTreeSet<_>>().into_iter().find_map(|start| shortest_cycle(&graph, start))
    {
        return Err(cycle_problem(cycle, entries));
    }

    let late: BTreeSet<&str> = Dfs::new(&graph, NODES).iter(Reversed(&graph)).collect();
    let could_be_early = |addon: &Addon| !late.contains(addon.name.as_str());
    let slot = |addon: &Addon| {
        let mut waiting =
            entries.iter().map(|entry| entry.addon).filter(|other| own_reason_to_be_early(other).is_some());
        let early_because = own_reason_to_be_early(addon).map(str::to_owned).or_else(|| {
            let other = waiting
                .find(|other| could_be_early(other) && has_path_connecting(&graph, &other.name, &addon.name, None))?;
            Some(format!("{} depends on it", other.name))
        });
        let early_because = early_because.filter(|_| could_be_early(addon));
        let after = graph.neighbors(&addon.name).filter(|name| *name != NODES).map(str::to_owned).collect();
        Slot {
            before_nodes: early_because.is_some(),
            holds_nodes: early_because.is_some() && holds_nodes(addon),
            why: early_because.unwrap_or_else(|| reason_to_be_late(addon, could_be_early(addon))),
            after,
        }
    };
    Ok(entries.iter().map(|entry| (entry.addon.name.clone(), slot(entry.addon))).collect())
}

/// No flag lets nodes go before their CNI: they would never become Ready.
fn holds_nodes(addon: &Addon) -> bool {
    addon.name == VPC_CNI || addon.before_compute.unwrap_or(addon.name == KUBE_PROXY)
}

fn own_reason_to_be_early(addon: &Addon) -> Option<&'static str> {
    match addon.before_compute {
        Some(before) => before.then_some("the file says beforeCompute: true"),
        None => known(&addon.name)?.early,
    }
}

fn reason_to_be_late(addon: &Addon, could_be_early: bool) -> String {
    match known(&addon.name) {
        _ if addon.before_compute == Some(false) => "the file says beforeCompute: false",
        None => "fitout does not know this add-on, so it assumes that it needs a node",
        Some(_) if needs_a_node(&addon.name) => "its pods need a node to run on",
        Some(_) if could_be_early => "nodes do not need it to start",
        Some(_) => "it depends on an add-on that needs a node",
    }
    .to_owned()
}

/// Its vertices, from `start` on.
fn shortest_cycle<'a>(graph: &Waits<'a>, start: &'a str) -> Option<Vec<&'a str>> {
    let ways_back = graph.neighbors(start).filter_map(|next| astar(graph, next, |name| name == start, |_| 1, |_| 0));
    let (_, mut cycle) = ways_back.min_by_key(|(length, _): &(usize, _)| *length)?;
    cycle.rotate_right(1);
    Some(cycle)
}

fn cycle_problem(mut cycle: Vec<&str>, entries: &[OrderEntry]) -> Problem {
    // A loop through the nodes reads best from the add-on that they wait for.
    if let Some(index) = cycle.iter().position(|name| *name == NODES) {
        cycle.rotate_left(index + 1);
    }
    let in_cycle = || {
        cycle.iter().filter_map(|name| entries.iter().find(|entry| entry.addon.name == *name)).map(|entry| entry.addon)
    };
    let by_depends_on = in_cycle().find(|addon| addon.depends_on.iter().any(|name| cycle.contains(&name.as_str())));
    let culprit = by_depends_on
        .map(|addon| (addon, "dependsOn"))
        .or_else(|| in_cycle().find(|addon| addon.before_compute.is_some()).map(|addon| (addon, "beforeCompute")));
    let names: Vec<&str> = cycle.iter().chain(cycle.first()).map(|name| name.trim()).collect();
    let message = format!("each waits for the next: {}", names.join(" → "));
    let Some((addon, field)) = culprit else {
        return Problem::new(Code::DependencyCycle, "addons", message, "Remove one of the add-ons.");
    };
    let fix = format!("Remove `{field}` from {}; fitout finds the order itself.", addon.name);
    Problem::new(Code::DependencyCycle, &addon.name, message, fix).at(&format!("{}.{field}", addon.path))
}
