//! Which of the file's objects and releases a run takes on, and their tasks.

use crate::{
    base::{
        arn::RoleArn,
        code::Code,
        kind::{Kind, TaskId},
        names::ObjectName,
        problem::Problem,
        version::Version,
    },
    engine::{approval::creation, draft::Draft},
    kinds::{
        apps::spec::AppSpec,
        compute::Compute,
        karpenter::{Karpenter, KarpenterPlanner, KarpenterReads, check_objects},
        manifest::{ManifestReads, Manifests, ObjectRef, Rank},
        network::Network,
        node_group::{ChosenGroup, Effect, Groups, Taint},
        object::ObjectReads,
        release::{Purpose, Release, ReleaseRecord, Releases, load_balancer_values},
        service_account::Identities,
    },
};

/// What the file says of workloads, and what has been read.
#[derive(Clone, Copy)]
pub struct AppInputs<'a> {
    pub spec: &'a AppSpec,
    pub karpenter: Option<&'a Karpenter>,
    pub releases: Releases<'a>,
    pub manifests: &'a ManifestReads,
    pub of_karpenter: &'a KarpenterReads,
    pub objects: &'a ObjectReads,
    pub network: Network<'a>,
}

/// Where pods will be able to run.
pub struct Room {
    /// The groups and profiles of which pods need any one, where nothing runs yet.
    pub coming: Vec<TaskId>,
    pub is_lacking: bool,
    /// How many nodes take critical pods, where the file's groups are all that there is.
    pub critical_nodes: Option<i32>,
}

impl Room {
    pub fn of(draft: &Draft, compute: &Compute, groups: &Groups) -> Self {
        let with_nodes =
            groups.chosen.iter().filter(|it| it.entry.sizes.desired > 0 && !it.entry.ami_family.is_windows());
        let profiles = draft.graph.select(|task| task.id.kind == Kind::FargateProfile);
        let is_passable = |it: &Taint| {
            it.key == "CriticalAddonsOnly" || it.key.ends_with("not-ready") || it.effect == Effect::PreferNoSchedule
        };
        let nodes =
            with_nodes.clone().filter(|it| it.entry.taints.iter().all(is_passable)).map(|it| it.entry.sizes.desired);
        let has_others = !profiles.is_empty()
            || compute.fargate.has_foreign
            || compute.auto_mode
            || groups.others().next().is_some();
        let critical_nodes = Some(nodes.sum()).filter(|count| !has_others && (*count > 0 || !compute.may_be_foreign()));
        let coming: Vec<TaskId> =
            with_nodes.map(ChosenGroup::id).chain(profiles).filter(|_| !compute.may_run_pods()).collect();
        Self { is_lacking: coming.is_empty() && !compute.may_run_pods(), coming, critical_nodes }
    }
}

pub struct Apps<'a> {
    pub inputs: AppInputs<'a>,
    pub manifests: Manifests<'a>,
    /// Those that have a task, with all of their values.
    pub releases: Vec<Release>,
    /// The roles of Karpenter's nodes, which need access entries.
    pub node_roles: Vec<RoleArn>,
}

impl<'a> AppInputs<'a> {
    /// The version that a Karpenter of fitout's will have before the control plane moves.
    pub fn karpenter_before_upgrade(self, draft: &Draft) -> Option<&'a str> {
        let settings = self.karpenter.filter(|_| !draft.options.skip_workloads && !draft.skips_kubernetes())?;
        self.karpenter_on_record().and_then(|it| it.deployed.as_ref()).map(|_| settings.version.as_str())
    }

    pub(super) fn karpenter_on_record(self) -> Option<&'a ReleaseRecord> {
        self.releases.seen.records.try_ask(()).present()?.values().find(|it| it.standing.purpose == Purpose::Karpenter)
    }
}

impl<'a> Apps<'a> {
    pub fn new(inputs: AppInputs<'a>) -> Self {
        let manifests = Manifests::new(&inputs.spec.manifests, inputs.manifests, inputs.objects);
        Self { inputs, manifests, releases: Vec::new(), node_roles: Vec::new() }
    }

    /// Follows the service accounts and the nodes. `will_be_shut_out` is of the caller, on a cluster that the run creates.
    pub fn plan(&mut self, draft: &mut Draft<'a>, iam: &mut Identities<'a>, room: &Room, will_be_shut_out: bool) {
        let spec = self.inputs.spec;
        if draft.options.skip_workloads {
            let names = spec
                .manifests
                .iter()
                .map(|it| it.object.to_string())
                .chain(spec.releases.iter().map(|it| it.name.to_string()));
            let why =
                "not applied: nobody has approved the blueprint's objects and charts for this cluster; roll it out";
            return names.for_each(|name| draft.leaves(Code::SectionIgnored, name, vec![creation()], why));
        }
        let (mut manifests, mut releases) = (spec.manifests.clone(), self.choose(draft));
        let mut classes = Vec::from_iter(manifests.iter_mut().filter(|it| it.object.rank() == Rank::NodeClass));
        for (release, _) in &mut releases {
            match (release.purpose, self.inputs.karpenter) {
                (Purpose::LoadBalancers, _) => release.values = load_balancer_values(draft, iam, release),
                (Purpose::Karpenter, Some(settings)) => {
                    let AppInputs { of_karpenter: seen, network, .. } = self.inputs;
                    let mut planner =
                        KarpenterPlanner { draft, iam, settings, seen, network, nodes: room.critical_nodes };
                    self.node_roles = planner.plan(release, &mut classes);
                }
                (Purpose::Other | Purpose::Karpenter | Purpose::KarpenterDefinitions, _) => {}
            }
        }
        manifests.iter().for_each(|it| self.manifests.plan(draft, it, room.is_lacking));
        for (release, takes_over) in releases {
            self.inputs.releases.plan(draft, &self.manifests, &release, takes_over, room.is_lacking);
            self.releases.push(release);
        }
        self.manifests.check_kinds(draft);
        check_objects(draft, &self.manifests);
        if !draft.skips_kubernetes() && !spec.is_empty() {
            // Whether a chart may go depends on what its definitions hold.
            let of_karpenter = [("karpenter.sh/v1", "NodePool"), ("karpenter.k8s.aws/v1", "EC2NodeClass")];
            let of_karpenter = of_karpenter.into_iter().filter(|_| !self.node_roles.is_empty());
            let others = of_karpenter.map(|(api_version, kind)| ObjectRef::new(api_version, kind, "", "")).collect();
            self.manifests.plan_reader_role(draft, others, will_be_shut_out);
        }
    }

    /// The releases that are fitout's to install, each with whether it is taken over from someone else.
    fn choose(&self, draft: &mut Draft<'a>) -> Vec<(Release, bool)> {
        let (releases, mut chosen) = (self.inputs.releases, Vec::new());
        for release in &self.inputs.spec.releases {
            if draft.skips_kubernetes() {
                draft.findings.notice(
                    Code::NotChecked,
                    &release.name,
                    "neither installed nor compared, since the run has --kubernetes skip",
                );
                continue;
            }
            let (mut release, mut is_foreign) = (release.clone(), releases.is_foreign(draft, release));
            let mut adopts = Releases::is_being_adopted(draft, &release.name);
            if let Some((running, is_fitouts)) = self.running_copy(draft, &release) {
                // Only one can run, so it stays where it is.
                match release.purpose {
                    Purpose::KarpenterDefinitions => release.name.namespace.clone_from(&running.namespace),
                    _ => release.name = running.clone(),
                }
                is_foreign |= !is_fitouts;
                adopts |= Releases::is_being_adopted(draft, &running)
                    || (release.purpose != Purpose::LoadBalancers && draft.options.adopts("karpenter"));
                if is_foreign && !adopts && release.purpose == Purpose::KarpenterDefinitions {
                    continue;
                }
            }
            match is_foreign && !adopts {
                true => Releases::leave_foreign(draft, &release),
                false => chosen.push((release, is_foreign)),
            }
        }
        chosen
    }

    /// The release of Karpenter or of the load balancer controller that runs already, and whether it is fitout's.
    fn running_copy(&self, draft: &mut Draft<'a>, release: &Release) -> Option<(ObjectName, bool)> {
        let (purpose, application) = match release.purpose {
            Purpose::Other => return None,
            Purpose::LoadBalancers => (Purpose::LoadBalancers, "aws-load-balancer-controller"),
            Purpose::Karpenter | Purpose::KarpenterDefinitions => (Purpose::Karpenter, "karpenter"),
        };
        let mut records =
            self.inputs.releases.seen.records.try_ask(()).present().into_iter().flat_map(|it| it.values());
        if let Some(record) = records.find(|it| it.standing.purpose == purpose) {
            return Some((record.release.clone(), true));
        }
        let seen = self.inputs.objects.applications.try_ask(application);
        draft.needs_api_for(release.id(), seen.error(), None);
        let (deployment, live) = seen.present()?.iter().next()?;
        let name = live.annotations.get("meta.helm.sh/release-name").map_or(application, String::as_str);
        let is_newer =
            |tag: &&String| Version((*tag).clone()).release() > Version(release.chart.version.clone()).release();
        if release.purpose == Purpose::Karpenter
            && draft.options.adopts("karpenter")
            && let Some(tag) = live.image_tag.as_ref().filter(is_newer)
        {
            let message = format!("the file's {} is older than the {tag} that runs", release.chart.version);
            let problem = Problem::new(Code::KarpenterTooOld, "karpenter", message, "Raise `karpenter.version`.");
            draft.findings.problem(problem.at("karpenter.version"));
        }
        Some((ObjectName::new(&deployment.namespace, name), false))
    }
}
