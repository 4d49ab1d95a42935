//! When a plan creates or repairs a relay, and when it removes one.

use serde_json::json;

use crate::{
    base::{
        arn::RoleArn, cluster::Cluster, code::Code, kind::Kind, names, policy, policy::trust::Trustee,
        problem::Problem, text::TextMap,
    },
    engine::{draft::Draft, plan::Need, progress::State, stage::Stage},
    kinds::{
        network::{NetworkReads, Subnet},
        relay::{
            decide::DesiredRelay,
            live::{RelayReads, name_for},
            plan::policy::allow,
            remove::RelayRemoval,
        },
        role::{DesiredRole, Grants, Roles},
    },
};

#[derive(Clone, Copy)]
pub struct Relays<'p, 'a> {
    pub roles: &'p Roles<'a>,
    pub seen: &'a RelayReads,
    pub network: &'a NetworkReads,
    /// The cluster with the endpoints that the run leaves it with.
    pub afterwards: &'p Cluster,
    /// Whether its VPC is new, so that nothing outside can have a route to it.
    pub is_in_a_new_vpc: bool,
}

impl Relays<'_, '_> {
    /// Its role is made first and deleted last, and every plan lists the roles anyway.
    fn exists(self) -> bool {
        let name = name_for(self.afterwards);
        self.roles.seen.all.try_ask(()).present().into_iter().flatten().any(|it| it.name == name)
    }

    fn is_of_use(self) -> bool {
        self.afterwards.settings.private_access && !self.afterwards.is_open()
    }

    /// Follows every kind that can need the Kubernetes API. Returns whether the run has to wait for a relay.
    pub fn plan(self, draft: &mut Draft) -> bool {
        let cluster = draft.cluster;
        let is_cut_off = draft.notes.api_needs.iter().any(|it| it.error.lacks_a_route());
        let has_objects = draft.graph.tasks().any(|it| it.id.kind.is_in_kubernetes() && it.initial != State::Skipped);
        let will_be_cut_off = has_objects
            && (!cluster.exists() || cluster.public_cidrs != self.afterwards.public_cidrs)
            && self.is_of_use();
        let Some(code) = draft.actor.relay_code else {
            if will_be_cut_off && self.is_in_a_new_vpc && self.afterwards.public_cidrs.is_none() {
                let message = "the file has Kubernetes objects, and nothing outside the new VPC can reach the cluster's private endpoint";
                let fix = "Run it through an installation, which puts a relay in the VPC. Or turn on `publicAccess` for this run, or pass --kubernetes skip.";
                draft
                    .findings
                    .problem(Problem::new(Code::KubernetesUnreachable, &cluster.name, message, fix).at("vpc"));
            }
            return false;
        };
        let is_kept = !draft.options.destroy && self.is_of_use() && cluster.exists() && self.exists();
        if !((is_cut_off && self.afterwards.settings.private_access) || will_be_cut_off || is_kept) {
            return false;
        }
        let (name, view) = (name_for(cluster), self.seen.view.ask(()).present().cloned().unwrap_or_default());
        let tags = draft.tags_for(names::RELAY, &TextMap::new());
        let desired = DesiredRelay {
            role: self.role(draft, &name, &tags),
            subnets: self.subnets(cluster),
            code: code.into(),
            tags,
        };
        let removal = Kind::Relay.named(&name);
        let goes_again = draft.options.destroy || draft.graph.contains(&removal);
        let id = if goes_again { Kind::Relay.named(format!("{name} (for this run)")) } else { removal };
        let task = draft.plan(id.clone(), Stage::Relay, &desired, &view);
        let is_coming = !task.initial.is_settled();
        task.why = match () {
            () if !is_coming || is_kept => None,
            () if is_cut_off => Some("the endpoint cannot be reached; the plan is made again through the relay".into()),
            () => Some("only if the private endpoint cannot be reached".into()),
        };
        draft.graph.order(&id, Need::ready(Kind::Cluster.named(&cluster.name)));
        if draft.options.destroy && !self.exists() {
            remove(draft);
        }
        is_coming
    }

    fn role(self, draft: &mut Draft, name: &str, tags: &TextMap) -> DesiredRole {
        let interfaces = allow(
            "ec2:AssignPrivateIpAddresses CreateNetworkInterface DeleteNetworkInterface DescribeNetworkInterfaces DescribeSubnets UnassignPrivateIpAddresses",
        );
        // Only Lambda itself uses those rights. The function's code has none, not even to write a log.
        let not_the_code = json!({"Effect": "Deny", "Action": "*", "Resource": "*", "Condition": {"Null": {"lambda:SourceFunctionArn": "false"}}});
        let mut grants = Grants::default();
        grants.add_inline("fitout-relay", &policy::document(vec![interfaces, not_the_code]));
        let mut role = DesiredRole {
            arn: RoleArn::new(&draft.cluster.partition, &draft.cluster.account, name),
            trustees: [Trustee::Functions].into(),
            grants,
            member_boundary: None,
            sheds_member_boundary: false,
            tags: tags.clone(),
        };
        self.roles.apply_required_boundary(draft, &mut role, "");
        role
    }

    /// One of the control plane's in each of two zones, private if it can be.
    fn subnets(self, cluster: &Cluster) -> Vec<String> {
        let all = self.network.subnets.ask(()).present().into_iter().flatten();
        let mut own: Vec<&Subnet> = all.filter(|it| cluster.subnet_ids.contains(&it.id)).collect();
        own.sort_by_key(|it| (&it.zone, it.is_public()));
        own.dedup_by_key(|it| &it.zone);
        own.into_iter().take(2).map(|it| it.id.clone()).collect()
    }
}

/// Follows the removal of everything that needs the Kubernetes API.
pub fn sweep(draft: &mut Draft, relays: Relays) {
    if relays.exists() && (draft.options.destroy || !relays.is_of_use()) {
        remove(draft);
    }
}

fn remove(draft: &mut Draft) {
    let name = name_for(draft.cluster);
    let id = Kind::Relay.named(&name);
    if draft.dispose(&id, Stage::RemoveRelay, &RelayRemoval(name), None) {
        draft.after_removing(
            &id,
            &[Kind::Object, Kind::HelmRelease, Kind::ServiceAccount, Kind::EniConfig, Kind::NodeGroup],
        );
    }
}
