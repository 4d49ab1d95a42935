//! What controllers make of objects: pods, load balancers, Karpenter's instances, and all that goes with a deletion.

use serde_json::{Value, json};

use super::{
    kinds::{ESTABLISH_SECONDS, group_of},
    objects::{key_of, merge, text},
};
use crate::core::{
    instances::has_nodes,
    state::{State, timestamp},
    wire::{Fault, fault, list, texts},
    workloads::{HelmRelease, PoolInstance},
    world::Role,
};

const LOAD_BALANCERS: &str = "aws-load-balancer-controller";
const START_SECONDS: f64 = 20.0;
/// After the controller's pods are ready.
const WEBHOOK_SECONDS: f64 = 5.0;
const CLEAN_UP_SECONDS: f64 = 45.0;

impl State {
    fn has_somewhere_to_run(&self) -> bool {
        let world = &self.world;
        world.node_groups.iter().any(has_nodes)
            || world.foreign_nodes > 0
            || world.cluster.auto_mode
            || world.fargate_profiles.iter().any(|it| it.active_at.is_none())
    }

    fn has_started(&self, object: &Value, after: f64) -> bool {
        let is_broken = self.world.behaviour.unready_workloads.iter().any(|it| object["metadata"]["name"] == *it);
        self.has_somewhere_to_run() && !is_broken && self.age_of(object) >= START_SECONDS + after
    }

    /// Whether the controller has been up for `seconds`, with a role. `None` if the cluster has none of that chart.
    fn is_serving(&self, chart: &str, seconds: f64) -> Option<bool> {
        let copy = self.world.self_managed.iter().any(|it| it.name == chart).then_some(true);
        let Some(release) = self.world.helm_releases.iter().find(|it| it.chart == chart) else { return copy };
        let deployment = self.stored(&format!("apps/Deployment/{}/{}", release.namespace, release.name));
        let queue = release.values["settings"]["interruptionQueue"].as_str();
        // A world's own release is taken to work.
        let has_what_it_needs = release.labels.is_empty()
            || (self.role_of_pod(&release.namespace, release.account(), None).is_some()
                && queue.is_none_or(|name| self.world.queues.iter().any(|it| it.name == name)));
        Some(has_what_it_needs && deployment.is_some_and(|it| self.has_started(it, seconds)))
    }

    /// The load balancer controller's webhook sees every Service and Ingress, and fails closed.
    pub(super) fn admit_service(&self) -> Result<(), Fault> {
        match self.is_serving(LOAD_BALANCERS, WEBHOOK_SECONDS) {
            Some(false) => {
                fault(500, "InternalError", "failed calling webhook \"mservice.elbv2.k8s.aws\": no endpoints available")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn admit_object(&self, object: &Value) -> Result<(), Fault> {
        if ["Service", "Ingress"].contains(&text(object, "/kind")) { self.admit_service() } else { Ok(()) }
    }

    pub(super) fn status_of(&self, object: &Value) -> Value {
        let holds =
            |name: &str, it: bool| json!({"conditions": [{"type": name, "status": if it { "True" } else { "False" }}]});
        let release = self
            .world
            .helm_releases
            .iter()
            .find(|it| object["metadata"]["annotations"]["meta.helm.sh/release-name"] == it.name);
        let is_a_controller = |it: &&HelmRelease| [LOAD_BALANCERS, "karpenter"].contains(&it.chart.as_str());
        let is_up = release
            .filter(is_a_controller)
            .and_then(|it| self.is_serving(&it.chart, 0.0))
            .unwrap_or(self.has_started(object, 0.0));
        let wanted = object["spec"]["replicas"].as_u64().unwrap_or(1);
        match text(object, "/kind") {
            "Deployment" | "StatefulSet" => {
                json!({"replicas": wanted, "updatedReplicas": wanted, "availableReplicas": if is_up { wanted } else { 0 }})
            }
            "DaemonSet" => {
                let nodes = u8::from(self.has_somewhere_to_run());
                json!({"desiredNumberScheduled": nodes, "updatedNumberScheduled": nodes, "numberAvailable": u8::from(is_up),
                    "currentNumberScheduled": nodes, "numberMisscheduled": 0, "numberReady": u8::from(is_up)})
            }
            "Job" => holds("Complete", is_up),
            "Pod" => holds("Ready", is_up),
            "APIService" => holds("Available", true),
            "CustomResourceDefinition" => holds("Established", self.age_of(object) >= ESTABLISH_SECONDS),
            "Service" if self.age_of(object) >= START_SECONDS => {
                json!({"loadBalancer": {"ingress": [{"hostname": "lb.example"}]}})
            }
            "EC2NodeClass" => holds("Ready", self.can_launch_from(object)),
            "NodePool" => holds(
                "Ready",
                self.class_of(object).map_or(self.world.cluster.auto_mode, |it| self.can_launch_from(it)),
            ),
            _ => json!({}),
        }
    }

    fn class_of(&self, pool: &Value) -> Option<&Value> {
        let name = pool.pointer("/spec/template/spec/nodeClassRef/name");
        self.world
            .objects
            .iter()
            .find(|it| it["kind"] == "EC2NodeClass" && name.is_none_or(|name| it["metadata"]["name"] == *name))
    }

    fn can_launch_from(&self, class: &Value) -> bool {
        let spec = &class["spec"];
        let finds = |terms: &str, prefix: &str| {
            let values = list(&spec[terms]).iter().map(|it| it["tags"]["karpenter.sh/discovery"].as_str());
            let tagged = self.ec2_tags().into_iter().filter(|(id, _)| id.starts_with(prefix));
            let found: Vec<String> =
                tagged.filter_map(|(_, tags)| tags.get("karpenter.sh/discovery").cloned()).collect();
            values.into_iter().any(|value| value.is_none_or(|value| found.iter().any(|it| it == value)))
        };
        let has_its_profile = |it: &&Role| it.instance_profiles.iter().any(|it| spec["instanceProfile"] == *it);
        let role = self.role_named(text(spec, "/role")).or(self.world.roles.iter().find(has_its_profile));
        let can_join = role.is_some_and(|it| self.entry_admits(&self.role_arn(it), &["EC2_LINUX"]) == Some(true));
        let is_foreign = !self.world.helm_releases.iter().any(|it| it.chart == "karpenter" && !it.labels.is_empty());
        self.is_serving("karpenter", 0.0) == Some(true)
            && (is_foreign
                || (can_join && finds("subnetSelectorTerms", "subnet-") && finds("securityGroupSelectorTerms", "sg-")))
    }

    /// Each new pool gets one instance, as if a pod were waiting.
    pub(super) fn start_controlling(&mut self, object: &mut Value) {
        let (kind, name) = (text(object, "/kind").to_owned(), text(object, "/metadata/name").to_owned());
        if (kind == "Ingress" || object["spec"]["type"] == "LoadBalancer")
            && self.is_serving(LOAD_BALANCERS, 0.0).is_some()
        {
            merge(object, &json!({"metadata": {"finalizers": [format!("{}.k8s.aws/resources", kind.to_lowercase())]}}));
        }
        let is_new = self.world.pool_instances.iter().all(|it| it.pool != name);
        if let Some(class) = self.class_of(object).filter(|it| kind == "NodePool" && is_new && self.can_launch_from(it))
        {
            let role = text(class, "/spec/role").to_owned();
            self.world.pool_instances.push(PoolInstance { pool: name, role, ending_since: None });
        }
    }

    pub(super) fn node_claims(&self) -> Vec<Value> {
        let claim = |it: &PoolInstance| {
            let owner = json!({"kind": "NodePool", "name": it.pool});
            json!({"metadata": {"name": format!("{}-1", it.pool), "labels": {"karpenter.sh/nodepool": it.pool}, "ownerReferences": [owner]}})
        };
        self.world.pool_instances.iter().map(claim).collect()
    }

    pub(super) fn delete(&mut self, heading: &Value) -> Result<(), Fault> {
        let (key, name, now) = (key_of(heading), text(heading, "/metadata/name").to_owned(), self.world.clock);
        let stored = self.stored(&key).cloned().unwrap_or(heading.clone());
        let is_inside = |it: &Value| match text(heading, "/kind") {
            "Namespace" => it["metadata"]["namespace"] == name,
            "CustomResourceDefinition" => {
                it["kind"] == stored["spec"]["names"]["kind"]
                    && stored["spec"]["group"] == group_of(text(it, "/apiVersion"))
            }
            _ => false,
        };
        if let Some(lost) = self.world.objects.iter().find(|it| is_inside(it)).map(key_of) {
            self.harm(&format!("lost {lost} with {key}"));
        }
        self.erase(is_inside);
        match text(heading, "/kind") {
            "Namespace" => {
                self.world.namespaces.retain(|it| *it != name);
                self.world.service_accounts.retain(|it| it.namespace != name);
            }
            "ServiceAccount" => self
                .world
                .service_accounts
                .retain(|it| it.name != name || heading["metadata"]["namespace"] != it.namespace),
            "Secret" => self.drop_revision(&name),
            "NodePool" => self
                .world
                .pool_instances
                .iter_mut()
                .filter(|it| it.pool == name)
                .for_each(|it| _ = it.ending_since.get_or_insert(now)),
            _ => {}
        }
        match &stored["metadata"] {
            metadata if list(&metadata["finalizers"]).is_empty() => self.erase(|it| key_of(it) == key),
            metadata if metadata["deletionTimestamp"].is_null() => {
                let mut ending = stored.clone();
                ending["metadata"]["deletionTimestamp"] = json!(timestamp(now));
                self.store(ending, Value::Null);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn controller_moments(&self) -> impl Iterator<Item = f64> {
        let ending = self.world.objects.iter().filter(|it| it["metadata"]["deletionTimestamp"].is_string());
        let since = ending.filter_map(|it| Some(self.world.applied.get(&key_of(it))?.at));
        since.chain(self.world.pool_instances.iter().filter_map(|it| it.ending_since)).map(|at| at + CLEAN_UP_SECONDS)
    }

    /// Only a controller that still runs takes off its finalizer, or ends its instance. No other finalizer ever goes.
    pub fn run_controllers(&mut self) {
        let now = self.world.clock;
        if self.controller_moments().all(|due| due > now) {
            return;
        }
        if self.is_serving(LOAD_BALANCERS, 0.0) == Some(true) {
            let is_done = |it: &&Value| {
                let metadata = &it["metadata"];
                let is_ending = metadata["deletionTimestamp"].is_string() && self.age_of(it) >= CLEAN_UP_SECONDS - 1e-6;
                is_ending && texts(&metadata["finalizers"]).iter().all(|it| it.contains(".k8s.aws/"))
            };
            let done: Vec<String> = self.world.objects.iter().filter(is_done).map(key_of).collect();
            self.erase(|it| done.contains(&key_of(it)));
        }
        if self.is_serving("karpenter", 0.0) == Some(true) {
            let is_blocked =
                |pool: &String| self.world.behaviour.node_groups.get(pool).is_some_and(|it| it.blocks_eviction);
            let stays = |it: &&PoolInstance| {
                is_blocked(&it.pool) || it.ending_since.is_none_or(|at| now < at + CLEAN_UP_SECONDS)
            };
            self.world.pool_instances = self.world.pool_instances.iter().filter(stays).cloned().collect();
        }
    }

    /// Notes what nothing can clean up once the controller of `chart` has gone.
    pub(super) fn note_orphans(&mut self, chart: &str) {
        let has_a_load_balancer =
            |it: &&Value| texts(&it["metadata"]["finalizers"]).iter().any(|it| it.contains(".k8s.aws/resources"));
        let orphan = match chart {
            LOAD_BALANCERS => self
                .world
                .objects
                .iter()
                .find(has_a_load_balancer)
                .map(|it| format!("the load balancer of {}", key_of(it))),
            "karpenter" => self.world.pool_instances.first().map(|it| format!("an instance of the pool {}", it.pool)),
            _ => None,
        };
        orphan.into_iter().for_each(|it| self.harm(&format!("orphaned {it}")));
    }
}
