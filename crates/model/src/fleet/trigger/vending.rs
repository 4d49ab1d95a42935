//! Control Tower's events, and the settings (format 1) that say what a new account of each unit gets.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    base::{arn::is_account_id, code::Code, problem::Problem},
    engine::options::Options,
    file::{
        document::{Text, manifests},
        syntax,
    },
    fleet::{blueprint, request::Request},
};

pub const KEY: &str = "vending.yaml";

#[derive(Clone, Debug, PartialEq)]
pub struct Vended {
    /// The account that was vended. The event itself comes from the management account.
    pub account: String,
    pub unit_id: String,
    pub unit_name: String,
    /// False for `UpdateManagedAccount`, which a retried creation sends, and so does re-registering a unit.
    pub is_new: bool,
}

impl Vended {
    pub fn read(detail: &Value) -> Result<Self, String> {
        let (member, is_new) = match detail["eventName"].as_str().unwrap_or_default() {
            "CreateManagedAccount" => ("createManagedAccountStatus", true),
            "UpdateManagedAccount" => ("updateManagedAccountStatus", false),
            other => return Err(format!("no rule is for Control Tower's `{other}`")),
        };
        let text = |pointer: &str| {
            detail["serviceEventDetails"][member]
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
                .to_owned()
        };
        if text("/state") != "SUCCEEDED" {
            return Err(format!("Control Tower's work ended as `{}`", text("/state")));
        }
        let account =
            Some(text("/account/accountId")).filter(|id| is_account_id(id)).ok_or("the event names no account")?;
        Ok(Self {
            account,
            unit_id: text("/organizationalUnit/organizationalUnitId"),
            unit_name: text("/organizationalUnit/organizationalUnitName"),
            is_new,
        })
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vending {
    format: u32,
    units: Vec<Unit>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Unit {
    /// Its id or its name.
    unit: String,
    blueprint: String,
    cluster: String,
    regions: Vec<String>,
    #[serde(default)]
    create_cluster: bool,
    /// Those for which `UpdateManagedAccount` counts as a creation.
    #[serde(default)]
    accounts: Vec<Text>,
}

impl Vending {
    pub fn read(text: &str) -> Result<Self, Problem> {
        let invalid = |message: String| {
            Problem::new(
                Code::InvalidFile,
                KEY,
                message,
                "Write `format: 1` and `units: [{unit, blueprint, cluster, regions}]`.",
            )
        };
        let [document] = <[Value; 1]>::try_from(manifests(text)?)
            .map_err(|_| invalid("the settings must be exactly one document, with no `---` inside them".into()))?;
        let vending: Self = serde_json::from_value(document)
            .map_err(|error| invalid(format!("these are not vending settings: {error}")))?;
        if vending.format != 1 {
            return Err(invalid(format!("this fitout does not know format {}", vending.format)));
        }
        for Unit { unit, blueprint, cluster, regions, accounts, .. } in &vending.units {
            blueprint::key(blueprint)?;
            let checks = [
                (!syntax::is_cluster_name(cluster), "a valid `cluster`"),
                (
                    regions.is_empty() || !regions.iter().all(|region| syntax::is_region(region)),
                    "a list of valid `regions`",
                ),
                (!accounts.iter().all(|account| is_account_id(&account.0)), "`accounts` of 12 digits"),
            ];
            if let Some((_, what)) = checks.into_iter().find(|(fails, _)| *fails) {
                return Err(invalid(format!("the unit {unit} needs {what}")));
            }
        }
        Ok(vending)
    }

    /// Each that a unit names, and whether it has to be able to create a cluster.
    pub fn blueprints(&self) -> impl Iterator<Item = (&str, bool)> {
        self.units.iter().map(|unit| (unit.blueprint.as_str(), unit.create_cluster))
    }

    /// A run for each cluster and region. One without `waitForAccount` is only for a cluster that is already enrolled.
    pub fn requests(&self, vended: &Vended) -> Vec<Request> {
        let units = self.units.iter().filter(|it| it.unit == vended.unit_id || it.unit == vended.unit_name);
        let request = |unit: &Unit, region: &String| {
            let is_new = vended.is_new || unit.accounts.iter().any(|account| account.0 == vended.account);
            Request {
                blueprint: Some(unit.blueprint.clone()),
                cause: Some(super::cause::VENDED.into()),
                cluster: Some(unit.cluster.clone()),
                account: Some(vended.account.clone()),
                region: Some(region.clone()),

                options: Options {
                    create_cluster: is_new && unit.create_cluster,
                    wait_for_account: is_new,
                    ..Options::default()
                },
                ..Request::default()
            }
        };
        units.flat_map(|unit| unit.regions.iter().map(|region| request(unit, region))).collect()
    }
}
