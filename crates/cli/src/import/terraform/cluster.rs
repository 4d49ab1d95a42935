//! The arguments of the cluster's module block, in the names of versions 18 to 21.

use fitout_model::base::{
    code::Code,
    problem::{Findings, Problem},
    text::comma_list,
};
use serde_json::{Map, Value, json};

use super::{
    addons::{Defaults, add_siblings, convert_addon},
    evaluate::{Budget, weight},
    functions,
    modules::Declared,
    node_group::{Cluster, convert_group},
    origin::major_version,
    removed::Release,
    unknown::{NOT_GUESSED, REST, is_unknown, settle},
};
use crate::import::source::{Source, add_bootstrapped, minor_of, or};

pub fn convert_cluster(
    mut module: Declared,
    siblings: Vec<Declared>,
    region: Option<&str>,
    findings: &mut Findings,
) -> Result<(Value, Vec<Release>), Problem> {
    let major = major_version(&module, findings);
    let path = module.address;
    let tags = [module.provider["tags"].take(), module.arguments.remove("tags").unwrap_or_default()];
    module.arguments.insert("tags".into(), functions::call("merge", &tags).into());
    doubt_what_is_unstated(&mut module.arguments);
    let mut source = Source::new(&path, settle(module.arguments.into(), &path, findings));
    source.take("create");
    let (name, own_region) =
        (source.take("name cluster_name"), or(source.take("region"), module.provider["region"].as_str()));
    // HCL reads an unquoted 1.30 as 1.3, and EKS never had a 1.3.
    let version = match source.take("kubernetes_version cluster_version") {
        Value::Number(number) => format!("{:.2}", number.as_f64().unwrap_or_default()).into(),
        text => text,
    };

    let defaults = Defaults { is_newest: major >= 21, overwrites: major >= 19 };
    let entries = source.entries("addons cluster_addons").into_iter();
    let mut addons: Vec<Value> = entries.map(|(key, it)| convert_addon(key, it, defaults, findings)).collect();
    let releases = add_siblings(siblings, &name, &mut addons, findings);
    let is_auto_mode = source.members.get("cluster_compute_config").is_some_and(|it| it["enabled"] == true);
    if or(source.take("bootstrap_self_managed_addons"), major < 21 && !is_auto_mode) == true {
        add_bootstrapped(&mut addons, &[], &path, findings);
    }

    let subnets = source.take("subnet_ids");
    let region = region.or(own_region.as_str()).unwrap_or_default();
    let cluster = Cluster { major, minor: minor_of(&version), region, subnets: &subnets };
    let (mut groups, mut suffixed) = (Vec::new(), Vec::new());
    for (key, mut group) in with_defaults(&mut source, "eks_managed_node_group", &subnets)? {
        suffixed.extend((group.take("use_name_prefix") != false).then(|| key.clone()));
        groups.push(convert_group(key, group, &cluster, findings));
    }
    if !suffixed.is_empty() {
        let message = format!(
            "Terraform adds a suffix to the names of {}; on a running cluster, put the real names in the file",
            comma_list(suffixed)
        );
        findings.notice(Code::NotImported, format!("{path}.eks_managed_node_groups"), message);
    }
    let profiles = with_defaults(&mut source, "fargate_profile", &subnets)?.into_iter();
    let profiles: Vec<Value> = profiles.map(|(key, it)| convert_profile(key, it, &subnets, findings)).collect();
    let entries: Vec<Value> =
        source.entries("access_entries").into_iter().filter_map(|(_, it)| convert_entry(it, findings)).collect();
    let spec = json!({
        "metadata": {"name": name, "region": own_region, "version": version, "tags": source.take("tags")},
        "iam": {"withOIDC": or(source.take("enable_irsa"), true)},
        "addons": addons, "managedNodeGroups": groups, "fargateProfiles": profiles, "accessConfig": {"accessEntries": entries},
    });
    source.finish(findings);
    let message = "the module's security groups, and its defaults for the endpoint, logs and encryption, are not in the \
                   file; new nodes get the cluster's security group, and --create-cluster a public endpoint";
    findings.notice(Code::NotImported, path, message);
    Ok((spec, releases))
}

/// Where a group or the groups' defaults are partly unknown, that part may hold the sizes that the rest lacks.
fn doubt_what_is_unstated(arguments: &mut Map<String, Value>) {
    let defaults = arguments.get("eks_managed_node_group_defaults").cloned().unwrap_or_default();
    let of_defaults = if is_unknown(&defaults) { Some(&defaults) } else { defaults.get(REST) };
    let groups = arguments.get_mut("eks_managed_node_groups").filter(|it| !is_unknown(it));
    let groups = groups.and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut());
    for group in groups.filter(|it| !is_unknown(it)).filter_map(Value::as_object_mut) {
        let Some(rest) = group.get(REST).or(of_defaults).cloned() else { continue };
        for key in NOT_GUESSED.into_iter().filter(|key| defaults.get(key).is_none()) {
            group.entry(key).or_insert_with(|| rest.clone());
        }
    }
}

/// The entries of `{kind}s` that are created, each over `{kind}_defaults`.
fn with_defaults(source: &mut Source, kind: &str, subnets: &Value) -> Result<Vec<(String, Source)>, Problem> {
    let (defaults, mut entries) = (source.take(&format!("{kind}_defaults")), source.entries(&format!("{kind}s")));
    // Each entry gets a copy of both.
    let budget = Budget::default();
    budget.spend((weight(&defaults) + weight(subnets)).saturating_mul(entries.len()));
    budget.check()?;
    entries.retain_mut(|(_, entry)| {
        for (key, default) in defaults.as_object().into_iter().flatten() {
            entry.members.entry(key).or_insert_with(|| default.clone());
        }
        entry.take("create") != false
    });
    Ok(entries)
}

fn convert_profile(key: String, mut source: Source, cluster_subnets: &Value, findings: &mut Findings) -> Value {
    // Otherwise the module ignores the ARN, which is then reported with the rest.
    let role = (source.take("create_iam_role") == false).then(|| source.take("iam_role_arn"));
    let profile = json!({
        "name": or(source.take("name"), key), "selectors": source.take("selectors"),
        "subnets": or(source.take("subnet_ids"), cluster_subnets.clone()).as_array(),
        "podExecutionRoleARN": role, "tags": source.take("tags"),
    });
    source.finish(findings);
    profile
}

fn convert_entry(mut source: Source, findings: &mut Findings) -> Option<Value> {
    let policy = |it: &mut Source| json!({"policyARN": it.take("policy_arn"), "accessScope": it.take("access_scope")});
    let entry = json!({
        "principalARN": source.take("principal_arn"), "type": source.take("type"), "kubernetesGroups": source.take("kubernetes_groups"),
        "kubernetesUsername": source.take("user_name"), "accessPolicies": source.converted("policy_associations", findings, policy),
    });
    source.finish(findings);
    Some(entry).filter(|entry| entry["principalARN"].is_string())
}
