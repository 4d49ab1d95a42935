//! Add-ons: the module's own, and those that other blocks declare.

use std::collections::BTreeSet;

use fitout_model::base::{code::Code, problem::Findings, text::comma_list};
use serde_json::{Value, json};

use super::{
    modules::Declared,
    origin::is_module,
    removed::Release,
    unknown::{is_unknown, is_wholly_known, settle},
};
use crate::import::source::{Source, or};

/// What an add-on gets where its block says nothing.
#[derive(Clone, Copy)]
pub struct Defaults {
    pub is_newest: bool,
    pub overwrites: bool,
}

pub fn convert_addon(key: String, mut source: Source, defaults: Defaults, findings: &mut Findings) -> Value {
    let newest = (or(source.take("most_recent"), defaults.is_newest) == true).then_some("latest");
    // A pin that is not known must not become `latest`.
    let version = or(source.take("addon_version"), newest);
    let association =
        |it: &mut Source| json!({"serviceAccountName": it.take("service_account"), "roleARN": it.take("role_arn")});
    let mut associations = source.converted("pod_identity_association", findings, association);
    associations.retain(|it| !it["roleARN"].is_null());
    let [on_update, on_create] = ["resolve_conflicts_on_update resolve_conflicts", "resolve_conflicts_on_create"]
        .map(|keys| source.take(keys).as_str().map(str::to_lowercase));
    let mode = on_update.or(defaults.overwrites.then(|| "overwrite".into())).or(on_create.clone());
    if on_create.is_some() && on_create != mode {
        let message = "there is one `resolveConflicts` for create and update, and it has the update's value";
        findings.notice(Code::NotImported, &source.path, message);
    }
    let addon = json!({
        "name": or(source.take("name addon_name"), key), "version": version.as_str(), "resolveConflicts": mode,
        "configurationValues": source.take("configuration_values"), "serviceAccountRoleARN": source.take("service_account_role_arn"),
        "podIdentityAssociations": associations, "tags": source.take("tags"),
        // False is the module's default, and the cause of the deadlock that fitout avoids.
        "beforeCompute": (source.take("before_compute") == true).then_some(true),
    });
    source.finish(findings);
    addon
}

/// Adds the add-ons of the blocks beside the cluster's, and names what else those declare.
pub fn add_siblings(
    siblings: Vec<Declared>,
    cluster: &Value,
    addons: &mut Vec<Value>,
    findings: &mut Findings,
) -> Vec<Release> {
    let mut names: BTreeSet<String> = addons.iter().map(|addon| addon["name"].to_string()).collect();
    let mut releases = Vec::new();
    for sibling in siblings {
        let address = sibling.address.clone();
        let (found, mut is_whole) = addons_of(sibling, cluster, findings);
        let count = addons.len();
        for addon in found {
            if names.insert(addon["name"].to_string()) {
                addons.push(addon);
            } else {
                let message =
                    format!("not carried over: the add-on {}, which another block declares too", addon["name"]);
                findings.notice(Code::NotImported, &address, message);
                is_whole = false;
            }
        }
        releases.push(Release { address, is_whole, is_in_file: addons.len() > count });
    }
    releases
}

/// And whether they are all that the block declares.
fn addons_of(sibling: Declared, cluster: &Value, findings: &mut Findings) -> (Vec<Value>, bool) {
    let Declared { address, kind, arguments, is_certain, .. } = sibling;
    let mut source = Source::new(&address, arguments.into());
    let is_on = |(key, value): &(&String, &Value)| key.starts_with("enable_") && (**value == true || is_unknown(value));
    let switches = source.members.iter().filter(is_on).map(|(key, _)| key.clone());
    let charts = source.members.get_key_value("helm_releases").or(source.members.get_key_value("chart"));
    let others = comma_list(switches.chain(charts.map(|(key, it)| it.as_str().unwrap_or(key).to_owned())));
    let (owner, name) = (source.take("cluster_name"), source.take("addon_name"));
    let is_resource = kind == "aws_eks_addon";
    let what = name.as_str().map_or(kind.clone(), |name| format!("the add-on {name}"));
    let refusal = if !is_resource && !is_module(&kind, "aws-ia", "eks-blueprints-addons") {
        Some(if others.is_empty() { what } else { format!("{what}, with {others}") })
    } else if owner.is_string() && cluster.is_string() && owner != *cluster {
        Some(format!("{what}, which is for the cluster {owner}"))
    } else if !is_certain {
        Some(format!("{what}, since a `count` or `for_each` is not known"))
    } else {
        (is_resource && !name.is_string()).then(|| "an add-on whose name is not known".to_owned())
    };
    if let Some(what) = refusal {
        findings.notice(Code::NotImported, address, format!("not carried over: {what}"));
        return (Vec::new(), false);
    }
    if let Some(name) = name.as_str().filter(|_| is_resource) {
        let source = Source::new(&address, settle(source.members.into(), &address, findings));
        let defaults = Defaults { is_newest: false, overwrites: false };
        return (vec![convert_addon(name.to_owned(), source, defaults, findings)], true);
    }
    if !others.is_empty() {
        findings.notice(Code::NotImported, &address, format!("not carried over, since these install charts: {others}"));
    }
    let listed = source.take("eks_addons");
    let has_all = match &listed {
        Value::Object(members) => !is_unknown(&listed) && !members.values().any(is_unknown),
        other => is_wholly_known(other),
    };
    let mut source = Source::new(&address, settle(json!({"eks_addons": listed}), &address, findings));
    let defaults = Defaults { is_newest: true, overwrites: true };
    let entries = source.entries("eks_addons").into_iter();
    let addons: Vec<Value> = entries.map(|(key, it)| convert_addon(key, it, defaults, findings)).collect();
    let is_whole = has_all && others.is_empty() && !addons.is_empty();
    (addons, is_whole)
}
