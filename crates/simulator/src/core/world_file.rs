//! Reading, checking and writing a world's file.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::world::World;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WorldError(pub(crate) String);

impl World {
    /// Reads YAML or JSON.
    pub fn parse(text: &str) -> Result<Self, WorldError> {
        let world: Option<Self> =
            serde_saphyr::from_str(text).map_err(|error| WorldError(error.without_snippet().to_string()))?;
        let world = world.unwrap_or_default();
        world.check().map_err(WorldError)?;
        Ok(world)
    }

    /// Reads `worlds`, by any key, or else one world for all, which gets the key `*`.
    pub fn parse_many(text: &str) -> Result<BTreeMap<String, Self>, WorldError> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Many {
            worlds: BTreeMap<String, World>,
        }
        if !Self::states(text, "/worlds") {
            return Ok([("*".into(), Self::parse(text)?)].into());
        }
        // A saved fleet is JSON, and too large for the YAML reader's limits.
        let Many { worlds } = serde_json::from_str(text)
            .or_else(|_| serde_saphyr::from_str(text))
            .map_err(|error| WorldError(error.without_snippet().to_string()))?;
        worlds.values().try_for_each(Self::check).map_err(WorldError).map(|()| worlds)
    }

    /// `pointer` is such as `/cluster/tags`.
    pub fn states(text: &str, pointer: &str) -> bool {
        let document = serde_json::from_str::<Value>(text).ok().or_else(|| serde_saphyr::from_str(text).ok());
        document.is_some_and(|it| it.pointer(pointer).is_some())
    }

    pub fn to_value(&self) -> Value {
        let mut value = serde_json::to_value(self).unwrap_or_default();
        drop_nulls(&mut value);
        value
    }

    pub fn to_json(&self) -> String {
        format!("{:#}\n", self.to_value())
    }

    fn check(&self) -> Result<(), String> {
        let one_of = |key: &str, value: &str, choices: &str| match choices.split(", ").any(|choice| choice == value) {
            true => Ok(()),
            false => Err(format!("{key} is `{value}`, which is not one of {choices}")),
        };
        let Self { cluster, behaviour, .. } = self;
        one_of("format", &self.format.to_string(), "1")?;
        one_of("cluster.status", &cluster.status, "ACTIVE, CREATING, UPDATING, DELETING, FAILED, absent")?;
        one_of("cluster.ipFamily", &cluster.ip_family, "ipv4, ipv6")?;
        one_of("cluster.kubernetesApi", &cluster.kubernetes_api, "open, needsAccessEntry, private, unreachable")?;
        one_of("cluster.authenticationMode", &cluster.authentication_mode, "API, API_AND_CONFIG_MAP, CONFIG_MAP")?;
        cluster
            .aws_auth
            .values()
            .try_for_each(|rights| one_of("a role in cluster.awsAuth", rights, "admin, view, nothing"))?;
        one_of("cluster.subnets", &cluster.subnets, "both, public, private, none")?;
        self.functions
            .iter()
            .try_for_each(|it| one_of("a function's state", &it.state, "Pending, Active, Inactive, Failed"))?;
        [&cluster.private_route]
            .into_iter()
            .chain(self.subnets.iter().map(|it| &it.route))
            .try_for_each(|it| one_of("a route", it, "internet, nat, none"))?;
        one_of("behaviour.unscheduledStatus", &behaviour.unscheduled_status, "DEGRADED, CREATING")?;
        one_of("behaviour.insightsRefresh", &behaviour.insights_refresh, "works, fails, findsNothing, changesNothing")?;
        for insight in &self.insights {
            one_of(
                "an insight's category",
                &insight.category,
                "UPGRADE_READINESS, ROLLBACK_READINESS, MISCONFIGURATION",
            )?;
            one_of("an insight's status", &insight.status, "PASSING, WARNING, ERROR, UNKNOWN")?;
        }
        let statuses = "CREATING, ACTIVE, DEGRADED, CREATE_FAILED, UPDATING, DELETING, DELETE_FAILED";
        self.node_groups.iter().try_for_each(|group| one_of("a node group's status", &group.status, statuses))?;
        self.addons
            .iter()
            .try_for_each(|addon| one_of("an add-on's status", &addon.status, &format!("{statuses}, UPDATE_FAILED")))?;
        self.self_managed
            .iter()
            .flat_map(|copy| &copy.managed_by)
            .try_for_each(|tool| one_of("managedBy", tool, "helm, argocd, flux"))?;
        let is_an_object = |it: &Value| {
            ["/apiVersion", "/kind", "/metadata/name"].iter().all(|at| it.pointer(at).is_some_and(Value::is_string))
        };
        if !self.objects.iter().all(is_an_object) {
            return Err("each of `objects` needs an apiVersion, a kind and a metadata.name".into());
        }
        behaviour
            .helm_releases
            .values()
            .flatten()
            .try_for_each(|it| one_of("a release's fate", it, "killed, failed"))?;
        let is_irsa = |trust: &&String| trust.strip_prefix("irsa:").is_some_and(|account| account.contains('/'));
        let mut trusts = self.roles.iter().flat_map(|role| &role.trusts).filter(|trust| !is_irsa(trust));
        trusts.try_for_each(|trust| one_of("a role's trust", trust, "ec2, pod-identity, irsa:NAMESPACE/NAME"))?;
        if self.account.len() != 12 || !self.account.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(format!("account is `{}`, which is not 12 digits", self.account));
        }
        let in_range = behaviour.page_size > 0
            && (0.0..=1.0).contains(&behaviour.throttle_rate)
            && (0.0..=60.0).contains(&behaviour.call_seconds)
            && (0.0..1e10).contains(&self.clock);
        in_range
            .then_some(())
            .ok_or("pageSize, throttleRate (0 to 1), callSeconds (0 to 60) or clock is out of range".into())
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
