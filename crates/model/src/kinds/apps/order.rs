//! What waits for what, among the file's objects and releases.

use std::collections::BTreeSet;

use super::spec::Prerequisite;
use crate::{
    base::{
        arn::RoleArn,
        code::Code,
        kind::{Kind, TaskId},
        names::{ObjectName, ROLE_ANNOTATION},
        policy::as_list,
        problem::Problem,
    },
    engine::{
        draft::Draft,
        plan::{Action, Need, Task, Until},
        stage::Stage,
    },
    kinds::{
        addon::AGENT,
        apps::plan::{Apps, Room},
        karpenter,
        manifest::{Manifest, ObjectRef, Rank, account_of},
        release::{Purpose, Release},
        service_account::Identities,
    },
};

/// Makes one of `tasks` wait for the others, so that to wait for it is to wait for all, at a linear cost.
/// `need` says how. The last of those that have work to do is chosen.
pub fn last_of(draft: &mut Draft, mut tasks: Vec<TaskId>, need: fn(TaskId) -> Need) -> Option<TaskId> {
    tasks.retain(|id| draft.graph.get(id).is_some_and(|task| !task.initial.is_settled()));
    let last = tasks.pop()?;
    tasks.into_iter().for_each(|other| draft.graph.order(&last, need(other)));
    Some(last)
}

impl<'a> Apps<'a> {
    /// Follows the roles. With `moves_up`, the run upgrades the control plane.
    pub fn order(&self, draft: &mut Draft, iam: &Identities, room: &Room, moves_up: bool) {
        self.order_by_what_is_named(draft, iam);
        self.order_by_rank(draft);
        self.order_around_nodes(draft, room);
        if moves_up && self.inputs.karpenter_before_upgrade(draft).is_some() {
            self.put_karpenter_first(draft);
        }
    }

    fn release_for(&self, purpose: Purpose) -> Option<TaskId> {
        self.releases.iter().find(|it| it.purpose == purpose).map(Release::id)
    }

    fn objects(&self, is_wanted: impl Fn(&Manifest) -> bool) -> Vec<TaskId> {
        self.manifests.planned.iter().filter(|(_, it)| is_wanted(it)).map(|(id, _)| id.clone()).collect()
    }

    fn namespace(&self, name: &str) -> TaskId {
        ObjectRef::new("v1", "Namespace", "", name).task()
    }

    fn order_by_what_is_named(&self, draft: &mut Draft, iam: &Identities) {
        let agent =
            |account: &ObjectName| iam.associations.planned.contains_key(account).then(|| Kind::Addon.named(AGENT));
        let credentials = |account: &ObjectName| {
            [Kind::ServiceAccount.named(account), Kind::PodIdentityAssociation.named(account)]
                .into_iter()
                .chain(agent(account))
        };
        for (id, Manifest { object, body, .. }) in &self.manifests.planned {
            let plural = self.manifests.kind_of(object).map(|it| it.plural.clone()).unwrap_or_default();
            let definition = ObjectRef::definition(&format!("{plural}.{}", object.group()));
            draft.graph.after(id, [self.namespace(&object.namespace), definition.task()]);
            draft.graph.after(id, account_of(body).iter().flat_map(credentials));
            let role =
                body["metadata"]["annotations"][ROLE_ANNOTATION].as_str().and_then(|it| it.parse::<RoleArn>().ok());
            draft.graph.after(id, role.map(|it| Kind::Role.named(it.name())));
        }
        for account in iam.accounts.planned.keys() {
            let namespace = self.namespace(&account.namespace);
            bring_forward(draft, &namespace, Stage::ServiceAccounts);
            draft.graph.after(&Kind::ServiceAccount.named(account), [namespace]);
        }
        for release in &self.releases {
            let (id, namespace) = (release.id(), &release.name.namespace);
            // Which accounts a chart uses is known only once it is rendered.
            let accounts = iam.accounts.planned.keys().chain(iam.associations.planned.keys());
            let of_accounts: BTreeSet<_> =
                accounts.filter(|it| it.namespace == *namespace).flat_map(credentials).collect();
            // An add-on that is only installed until there are nodes must not hold back what those wait for.
            of_accounts.into_iter().for_each(|task| draft.graph.order(&id, Need::installed(task)));
            iam.roles.trusting_some_of(namespace).for_each(|role| draft.graph.order(&id, Need::installed(role)));
            draft.graph.after(&id, [self.namespace(namespace)]);
            for name in &release.depends_on {
                let task = match self.inputs.spec.prerequisite(release, name) {
                    Prerequisite::Release(it) => self
                        .releases
                        .iter()
                        .find(|own| own.path == it.path && own.purpose == it.purpose)
                        .map(Release::id),
                    Prerequisite::Object(it) => self.objects(|own| own.path == it.path).pop(),
                    Prerequisite::Addon(name) => Some(Kind::Addon.named(name)),
                };
                let until = if release.before_compute { Until::Installed } else { Until::Ready };
                task.into_iter().for_each(|task| draft.graph.order(&id, Need::new(task, until)));
            }
        }
        let [definitions, karpenter] =
            [Purpose::KarpenterDefinitions, Purpose::Karpenter].map(|it| self.release_for(it));
        karpenter.iter().for_each(|it| draft.graph.after(it, definitions.clone()));
    }

    /// `tasks`, and all of the file's objects and releases that they wait for so far.
    fn with_prerequisites(&self, draft: &Draft, tasks: impl IntoIterator<Item = TaskId>) -> BTreeSet<TaskId> {
        let (mut found, mut left) = (BTreeSet::new(), Vec::from_iter(tasks));
        while let Some(id) = left.pop() {
            let is_a_workload = |it: &Task| matches!(it.stage, Stage::Workloads | Stage::WorkloadsBeforeNodes);
            if draft.graph.get(&id).is_some_and(is_a_workload) && found.insert(id.clone()) {
                left.extend(draft.graph.needs_of(&id).into_iter().map(|need| need.task));
            }
        }
        found
    }

    /// Configuration, then charts, then what runs pods, then webhooks and custom resources. What the file says comes first.
    fn order_by_rank(&self, draft: &mut Draft) {
        let controller = self.release_for(Purpose::LoadBalancers);
        let early =
            self.with_prerequisites(draft, self.releases.iter().filter(|it| it.before_compute).map(Release::id));
        early.iter().for_each(|id| bring_forward(draft, id, Stage::WorkloadsBeforeNodes));
        let first: BTreeSet<TaskId> =
            self.with_prerequisites(draft, controller.clone()).union(&early).cloned().collect();
        let ranked = |is_wanted: &dyn Fn(Rank) -> bool| self.objects(|it| is_wanted(it.object.rank()));
        let not_first = |mut tasks: Vec<TaskId>| {
            tasks.retain(|it| !first.contains(it));
            tasks
        };

        let after_charts: BTreeSet<TaskId> = ranked(&|rank| rank >= Rank::Running).into_iter().collect();
        let mut charts: Vec<TaskId> = self.releases.iter().map(Release::id).collect();
        let others = not_first([charts.clone(), ranked(&|rank| rank > Rank::Definition)].concat());
        charts.retain(|it| self.with_prerequisites(draft, [it.clone()]).is_disjoint(&after_charts));
        let configuration = not_first(ranked(&|rank| rank <= Rank::Configuration));
        let is_configuration: BTreeSet<TaskId> = configuration.iter().cloned().collect();

        let configuration = last_of(draft, configuration, Need::settled);
        for id in others.iter().filter(|it| !is_configuration.contains(it)) {
            configuration.iter().for_each(|it| draft.graph.order(id, Need::settled(it.clone())));
        }
        // Its webhook refuses every new Service until it serves.
        if let Some(controller) = &controller {
            others.iter().for_each(|id| draft.graph.after(id, [controller.clone()]));
            let addons = draft.graph.select(|task| task.stage == Stage::AddonsAfterNodes);
            addons.into_iter().for_each(|addon| draft.graph.order(controller, Need::settled(addon)));
        }
        let (karpenter, classes) = (self.release_for(Purpose::Karpenter), ranked(&|rank| rank == Rank::NodeClass));
        for (id, it) in self.manifests.planned.iter().filter(|(id, _)| after_charts.contains(id)) {
            let rank = it.object.rank();
            match karpenter.clone().filter(|_| matches!(rank, Rank::NodeClass | Rank::NodePool)) {
                // Other charts may need its nodes.
                Some(karpenter) => draft.graph.after(id, [karpenter]),
                None => {
                    let counts = |chart: &&TaskId| first.contains(chart) || !first.contains(id);
                    charts.iter().filter(counts).for_each(|chart| draft.graph.order(id, Need::settled(chart.clone())))
                }
            }
            let class = karpenter::class_of(&it.body).map(|class| class.task());
            draft.graph.after(id, class.filter(|class| classes.contains(class)));
        }
        self.order_around_webhooks(draft);
    }

    /// A webhook that is there before its server refuses everything, and one that comes late checks nothing.
    fn order_around_webhooks(&self, draft: &mut Draft) {
        for (id, webhook) in self.manifests.planned.iter().filter(|(_, it)| it.object.rank() == Rank::Webhook) {
            let hooks = as_list(webhook.body.get("webhooks"));
            let services =
                hooks.iter().map(|it| &it["clientConfig"]["service"]).chain([&webhook.body["spec"]["service"]]);
            let namespaces: Vec<&str> = services.filter_map(|it| it["namespace"].as_str()).collect();
            let serves = |it: &Manifest| {
                it.object.is_any_of("DaemonSet Deployment Service StatefulSet")
                    && namespaces.contains(&it.object.namespace.as_str())
            };
            draft.graph.after(id, self.objects(serves));
            let rules = hooks.iter().flat_map(|it| as_list(it.get("rules")));
            let groups: Vec<_> =
                rules.flat_map(|it| as_list(it.get("apiGroups"))).chain([&webhook.body["spec"]["group"]]).collect();
            let is_checked = |it: &Manifest| {
                it.object.rank() > Rank::Webhook && groups.iter().any(|group| *group == it.object.group())
            };
            self.objects(is_checked).iter().for_each(|object| draft.graph.after(object, [id.clone()]));
        }
    }

    fn order_around_nodes(&self, draft: &mut Draft, room: &Room) {
        let groups = draft.graph.select(|task| {
            task.id.kind == Kind::NodeGroup && task.stage == Stage::NodeGroups && task.action != Action::None
        });
        let with_pods = self.objects(|it| it.object.runs_pods()).into_iter().map(|id| (id, false));
        for (id, is_early) in self.releases.iter().map(|it| (it.id(), it.before_compute)).chain(with_pods) {
            let need = |task: &TaskId| Need { task: task.clone(), until: Until::AnyReady, to_finish: is_early };
            room.coming.iter().for_each(|it| draft.graph.order(&id, need(it)));
            groups.iter().filter(|_| is_early).for_each(|group| draft.graph.order(group, Need::installed(id.clone())));
            let is_late = |it: &&Need| {
                it.task.kind == Kind::Addon
                    && draft.graph.get(&it.task).is_some_and(|it| it.stage == Stage::AddonsAfterNodes)
            };
            if let Some(addon) = draft.graph.needs_of(&id).iter().filter(|_| is_early).find(is_late) {
                let message = format!("it goes before the nodes, and depends on the {}, which needs one", addon.task);
                draft.findings.problem(Problem::new(
                    Code::DependencyCycle,
                    &id.name,
                    message,
                    "Remove that from `dependsOn`.",
                ));
            }
        }
    }

    /// A newer Karpenter runs on the older Kubernetes too, and the reverse may not hold.
    fn put_karpenter_first(&self, draft: &mut Draft) {
        let releases = Vec::from_iter(
            [Purpose::KarpenterDefinitions, Purpose::Karpenter].into_iter().filter_map(|it| self.release_for(it)),
        );
        let changes_version =
            |id: &TaskId| draft.graph.get(id).is_some_and(|it| it.diff.iter().any(|it| it.field == "version"));
        if !releases.iter().any(changes_version) {
            return;
        }
        for id in &releases {
            let is_new = |it: &&Need| {
                !releases.contains(&it.task)
                    && it.is_strict()
                    && draft.graph.get(&it.task).is_some_and(|it| it.action == Action::Create)
            };
            if let Some(need) = draft
                .graph
                .needs_of(id)
                .iter()
                .filter(|it| matches!(it.task.kind, Kind::Queue | Kind::Role))
                .find(is_new)
            {
                let message =
                    format!("Karpenter is upgraded before the control plane, and needs the new {}", need.task);
                draft.findings.problem(Problem::new(
                    Code::DependencyCycle,
                    &id.name,
                    message,
                    "Apply the file once without --upgrade.",
                ));
            }
            draft.graph.drop_needs(id, |need| !releases.contains(&need.task));
            bring_forward(draft, id, Stage::KarpenterFirst);
        }
    }
}

fn bring_forward(draft: &mut Draft, id: &TaskId, stage: Stage) {
    draft.graph.get_mut(id).into_iter().for_each(|task| task.stage = task.stage.min(stage));
}
