//! The tasks of a plan that is being made. Needs are resolved last, so planners may state them in any order.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::{
    algo::{kosaraju_scc, toposort},
    graphmap::DiGraphMap,
};

use super::{
    plan::{Need, Task},
    stage::Stage,
};
use crate::base::{
    code::Code,
    kind::TaskId,
    problem::{Problem, internal_problem},
    text::comma_list,
};

#[derive(Default)]
pub struct Graph {
    tasks: BTreeMap<TaskId, Task>,
    /// By dependant. Each says whether both tasks have to be in the plan.
    needs: BTreeMap<TaskId, Vec<(Need, bool)>>,
}

impl Graph {
    pub fn insert(&mut self, task: Task) -> &mut Task {
        self.tasks.entry(task.id.clone()).insert_entry(task).into_mut()
    }

    pub fn contains(&self, id: &TaskId) -> bool {
        self.tasks.contains_key(id)
    }

    pub fn get(&self, id: &TaskId) -> Option<&Task> {
        self.tasks.get(id)
    }

    pub fn get_mut(&mut self, id: &TaskId) -> Option<&mut Task> {
        self.tasks.get_mut(id)
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.values()
    }

    pub fn tasks_mut(&mut self) -> impl Iterator<Item = &mut Task> {
        self.tasks.values_mut()
    }

    /// The ids of the tasks that `is_wanted` accepts.
    pub fn select(&self, is_wanted: impl Fn(&Task) -> bool) -> Vec<TaskId> {
        self.tasks().filter(|task| is_wanted(task)).map(|task| task.id.clone()).collect()
    }

    /// Both tasks must be in the plan by the time that it is finished.
    pub fn require(&mut self, dependant: &TaskId, need: Need) {
        self.needs.entry(dependant.clone()).or_default().push((need, true));
    }

    /// Orders two tasks, if the plan comes to have both. A task that is removed in a later stage does not count.
    pub fn order(&mut self, dependant: &TaskId, need: Need) {
        self.needs.entry(dependant.clone()).or_default().push((need, false));
    }

    /// As `order`, for each of `earlier`, which must be ready.
    pub fn after(&mut self, dependant: &TaskId, earlier: impl IntoIterator<Item = TaskId>) {
        earlier.into_iter().for_each(|task| self.order(dependant, Need::ready(task)));
    }

    pub fn drop_needs(&mut self, dependant: &TaskId, is_dropped: impl Fn(&Need) -> bool) {
        self.needs.get_mut(dependant).into_iter().for_each(|needs| needs.retain(|(need, _)| !is_dropped(need)));
    }

    /// What a task needs among the tasks that there are so far.
    pub fn needs_of(&self, id: &TaskId) -> Vec<Need> {
        let (Some(dependant), Some(needs)) = (self.get(id), self.needs.get(id)) else { return Vec::new() };
        let counts = |task: &Task| task.stage <= Stage::Rest.max(dependant.stage);
        let mut seen = BTreeSet::new();
        let present = needs.iter().map(|(need, _)| need).filter(|need| self.get(&need.task).is_some_and(counts));
        present.filter(|need| seen.insert(*need)).cloned().collect()
    }

    /// The tasks by stage, and within a stage after what they need.
    pub fn finish(self) -> Result<Vec<Task>, Problem> {
        for (dependant, needs) in &self.needs {
            let mut required = needs.iter().filter(|(_, is_required)| *is_required);
            if let Some((need, _)) = required.find(|(need, _)| !self.contains(dependant) || !self.contains(&need.task))
            {
                let message = format!("the {dependant} needs the {}, and the plan lacks one of them", need.task);
                return Err(internal_problem(&dependant.name, message));
            }
        }
        let needs: Vec<Vec<Need>> = self.tasks.keys().map(|id| self.needs_of(id)).collect();
        let tasks: Vec<Task> =
            self.tasks.into_values().zip(needs).map(|(task, needs)| Task { needs, ..task }).collect();
        let mut ranked: Vec<(usize, Task)> = depths(&tasks)?.into_iter().zip(tasks).collect();
        ranked.sort_by_key(|(depth, task)| (task.stage, *depth));
        Ok(ranked.into_iter().map(|(_, task)| task).collect())
    }
}

/// The length of the longest chain of needs before each of `tasks`, which are sorted by id.
fn depths(tasks: &[Task]) -> Result<Vec<usize>, Problem> {
    let mut graph = DiGraphMap::<usize, ()>::new();
    for (index, task) in tasks.iter().enumerate() {
        let needed = task.needs.iter().filter(|need| need.is_strict());
        for earlier in needed.filter_map(|need| tasks.binary_search_by(|it| it.id.cmp(&need.task)).ok()) {
            graph.add_edge(earlier, index, ());
        }
    }
    let sorted = toposort(&graph, None).map_err(|cycle| {
        let mut members = kosaraju_scc(&graph).into_iter().find(|it| it.contains(&cycle.node_id())).unwrap_or_default();
        members.sort_unstable();
        let message = format!(
            "these wait for one another: {}",
            comma_list(members.iter().take(10).map(|index| &tasks[*index].id))
        );
        let fix =
            "Remove any `dependsOn` and `beforeCompute` from the add-ons and releases among them, or make the changes in two runs.";
        Problem::new(Code::DependencyCycle, &tasks[cycle.node_id()].id.name, message, fix)
    })?;
    let mut depths = vec![0; tasks.len()];
    for earlier in sorted {
        graph.neighbors(earlier).for_each(|later| depths[later] = depths[later].max(depths[earlier] + 1));
    }
    Ok(depths)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::kind::Kind, engine::testing::task};

    fn graph(tasks: &[(&str, Stage)]) -> Graph {
        let mut graph = Graph::default();
        tasks.iter().for_each(|(name, stage)| _ = graph.insert(task(name, *stage)));
        graph
    }

    fn id(name: &str) -> TaskId {
        Kind::Role.named(name)
    }

    #[test]
    fn a_need_may_be_stated_before_its_task_and_decides_the_order() {
        let mut graph =
            graph(&[("a", Stage::Roles), ("c", Stage::Roles), ("gone", Stage::RemoveRoles), ("z", Stage::Access)]);
        graph.require(&id("a"), Need::ready(id("b")));
        graph.after(&id("c"), [id("absent"), id("gone")]);
        graph.insert(task("b", Stage::Roles));
        let tasks = graph.finish().ok().unwrap_or_default();
        assert_eq!(
            comma_list(tasks.iter().map(|it| format!("{}:{}", it.id.name, it.needs.len()))),
            "z:0, b:0, c:0, a:1, gone:0"
        );
    }

    #[test]
    fn a_dangling_need_or_a_cycle_is_refused() {
        for (needs, expected) in [
            (vec![("a", Need::ready(id("absent")))], Some(Code::Internal)),
            (vec![("absent", Need::ready(id("a")))], Some(Code::Internal)),
            (vec![("a", Need::ready(id("a")))], Some(Code::DependencyCycle)),
            (vec![("a", Need::ready(id("b"))), ("b", Need::settled(id("a")))], Some(Code::DependencyCycle)),
            (vec![("a", Need::installed(id("b"))), ("b", Need::ready(id("a")).only_to_finish())], None),
        ] {
            let mut graph = graph(&[("a", Stage::Roles), ("b", Stage::Roles)]);
            needs.iter().for_each(|(dependant, need)| graph.require(&id(dependant), need.clone()));
            assert_eq!(graph.finish().err().map(|problem| problem.code), expected, "{needs:?}");
        }
    }
}
