//! The simulator's state, and the small things that every service needs of it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::core::{
    principal::Installation,
    world::{Addon, Association, Role, World},
};

/// The Unix time at which a new world's clock reads zero: the start of 2026.
pub const EPOCH: f64 = 1_767_225_600.0;
pub const CALLER: &str = "simulated-caller";
pub const DEFAULT_NODE_ROLE: &str = "existing-node-role";
pub const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";

#[derive(Default)]
pub struct State {
    pub world: World,
    pub seed: u64,
    /// The world's clock when this simulation began.
    pub began: f64,
    pub partition: &'static str,
    pub is_set_up: bool,
    /// Roles that exist without the world listing them.
    pub built_in_roles: Vec<Role>,
    pub(crate) installation: Installation,
    /// The clusters of the same account and region that have worlds of their own.
    pub neighbours: Vec<String>,
    pub trace: Vec<Value>,
    /// The first answer to each idempotency token.
    pub answered: HashMap<String, Value>,
    pub executions: HashMap<String, Execution>,
    /// The ARN and input of each execution that has been started, and that nobody has begun to run.
    pub to_run: Vec<(String, Value)>,
    /// When IAM will have worked off the calls made so far. The worlds of one account share it.
    pub iam_busy_until: Arc<Mutex<f64>>,
    pub objects: BTreeMap<String, Bytes>,
    /// What was working when harm was last looked for.
    pub worked: BTreeMap<String, bool>,
    /// The groups that were deleted while no other had taken their place.
    pub gave_up_nodes_of: BTreeSet<String>,
    /// The kinds that some chart or add-on is taken to define: `apiVersion`, `kind`, and whether it has a namespace.
    pub guessed_kinds: BTreeSet<(String, String, bool)>,
    draws: HashMap<String, u32>,
}

#[derive(Default)]
pub struct Execution {
    pub input: Value,
    pub status: String,
    pub error: Option<String>,
    pub cause: Option<String>,
    pub ended_at: Option<f64>,
}

pub fn hash(text: impl AsRef<[u8]>) -> u64 {
    Sha256::digest(text).iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
}

pub fn uuid(name: &str) -> String {
    let digits = format!("{:016x}{:016x}", hash(name), hash(format!("{name}/")));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &digits[range]).join("-")
}

/// As a Unix time. What has no moment of creation is a year older than the clock.
pub fn creation_time(moment: Option<f64>) -> f64 {
    EPOCH + moment.unwrap_or(-365.0 * 86_400.0)
}

/// A moment on the world's clock, as RFC 3339.
pub fn timestamp(moment: f64) -> String {
    let since = std::time::Duration::try_from_secs_f64(EPOCH + moment).unwrap_or_default();
    humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + since).to_string()
}

impl State {
    pub fn new(world: World, seed: u64) -> Self {
        Self { began: world.clock, world, seed, partition: "aws", ..Self::default() }
    }

    /// A number in the range, fixed by the seed and by `what`, whatever else has been drawn.
    pub fn draw(&mut self, what: &str, (least, most): (f64, f64)) -> f64 {
        let count = self.draws.entry(what.to_owned()).or_default();
        *count += 1;
        least + (most - least) * (hash(format!("{}/{what}/{count}", self.seed)) % 10_000) as f64 / 10_000.0
    }

    pub fn new_id(&mut self, what: &str) -> String {
        let salt = self.draw(what, (0.0, 1e4));
        format!("{:017x}", hash(format!("{what}/{salt}/{}", self.world.clock)))
    }

    pub fn record(&mut self, mut line: Value) {
        line["at"] = json!(((self.world.clock - self.began) * 1000.0).round() / 1000.0);
        self.trace.push(line);
    }

    pub fn became(&mut self, kind: &str, name: &str, status: &str) {
        self.record(json!({"kind": kind, "name": name, "became": status}));
    }

    pub fn cluster_name(&self) -> &str {
        self.world.cluster.name.as_deref().unwrap_or_default()
    }

    pub fn region(&self) -> &str {
        self.world.cluster.region.as_deref().unwrap_or("us-east-1")
    }

    pub fn version(&self) -> &str {
        self.world.cluster.version.as_deref().unwrap_or("1.33")
    }

    /// Such as `addon/CLUSTER/coredns`.
    pub fn eks_arn(&self, kind: &str, name: &str) -> String {
        let arn = format!(
            "arn:{}:eks:{}:{}:{kind}/{}/{name}",
            self.partition,
            self.region(),
            self.world.account,
            self.cluster_name()
        );
        arn.trim_end_matches('/').to_owned()
    }

    /// EKS ends the ARN of an add-on, a node group or a profile with an id.
    pub fn arn_with_id(&self, kind: &str, name: &str) -> String {
        format!("{}/{}", self.eks_arn(kind, name), uuid(name))
    }

    pub fn iam_arn(&self, resource: &str) -> String {
        format!("arn:{}:iam::{}:{resource}", self.partition, self.world.account)
    }

    pub fn role_arn(&self, role: &Role) -> String {
        self.iam_arn(&format!("role{}{}", role.path, role.name))
    }

    pub fn issuer(&self) -> &str {
        self.world.cluster.issuer.as_deref().unwrap_or_default().trim_start_matches("https://")
    }

    pub fn provider_arn(&self) -> String {
        self.iam_arn(&format!("oidc-provider/{}", self.issuer()))
    }

    pub fn ec2_principal(&self) -> &'static str {
        if self.partition == "aws-cn" { "ec2.amazonaws.com.cn" } else { "ec2.amazonaws.com" }
    }

    pub fn role_named(&self, name: &str) -> Option<&Role> {
        self.world.roles.iter().chain(&self.built_in_roles).find(|role| role.name.eq_ignore_ascii_case(name))
    }

    pub fn role(&self, arn: &str) -> Option<&Role> {
        self.role_named(arn.rsplit('/').next()?).filter(|role| self.role_arn(role) == arn)
    }

    /// A role as EKS sees it, which is some seconds behind IAM.
    pub fn visible_role(&self, arn: &str) -> Option<&Role> {
        self.role(arn).filter(|role| {
            role.created_at.is_none_or(|at| self.world.clock >= at + self.world.behaviour.iam_delay_seconds)
        })
    }

    pub fn addon(&self, name: &str) -> Option<&Addon> {
        self.world.addons.iter().find(|addon| addon.name == name)
    }

    pub fn addon_mut(&mut self, name: &str) -> Option<&mut Addon> {
        self.world.addons.iter_mut().find(|addon| addon.name == name)
    }

    pub fn association(&self, namespace: &str, account: &str) -> Option<&Association> {
        self.world
            .pod_identity_associations
            .iter()
            .find(|it| it.namespace == namespace && it.service_account == account)
    }

    /// One page of `items`, and the token of the next.
    pub fn page(&self, items: Vec<Value>, token: &Value, asked: &Value) -> (Vec<Value>, Option<String>) {
        let number = |value: &Value| value.as_str()?.parse::<usize>().ok();
        let start = number(token).unwrap_or(0);
        let size = number(asked).unwrap_or(usize::MAX).clamp(1, self.world.behaviour.page_size.max(1));
        let next = start.checked_add(size).filter(|next| *next < items.len());
        (items.into_iter().skip(start).take(size).collect(), next.map(|next| next.to_string()))
    }
}
