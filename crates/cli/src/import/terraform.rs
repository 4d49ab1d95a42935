//! A terraform-aws-modules/eks module block, in the names of versions 18 to 21.

use fitout_model::base::{
    code::Code,
    problem::{Findings, Problem},
};
use hcl::{
    Block, Expression, ObjectKey,
    eval::{Context, Evaluate, FuncArgs, FuncDef, ParamType},
};
use serde_json::{Value, json};

use super::{Source, default_instance_type, family_of, node_policies, or, raise_to_minimum, taint};
use crate::file::SourceFile;

/// The parser recurses, so deeper nesting than any real file has is refused before it can exhaust the stack.
const DEEPEST: i32 = 40;

pub(super) fn convert(files: &[SourceFile], findings: &mut Findings) -> Result<Value, Problem> {
    let mut blocks: Vec<Block> = Vec::new();
    for file in files {
        let invalid = |message: String| {
            Problem::new(Code::InvalidFile, &file.name, message, "Give .tf files that `terraform validate` accepts.")
        };
        let mut depths = file.text.chars().scan(0, |depth, c| {
            *depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c) && *depth > 0);
            Some(*depth)
        });
        if depths.any(|depth| depth > DEEPEST) {
            return Err(invalid(format!("the file is nested more than {DEEPEST} levels deep")));
        }
        blocks.extend(
            hcl::parse(&file.text).map_err(|error| invalid(format!("this is not valid HCL: {error}")))?.into_blocks(),
        );
    }
    let of_kind = |kind: &'static str| blocks.iter().filter(move |block| block.identifier() == kind);
    let is_eks = |block: &&Block| {
        let source = attribute(block, "source").map(ToString::to_string).unwrap_or_default();
        (source.contains("terraform-aws-modules/eks/aws") || source.contains("terraform-aws-eks"))
            && !source.contains("//modules/")
    };
    let [module] = of_kind("module").filter(is_eks).collect::<Vec<_>>()[..] else {
        let message = format!(
            "there are {} blocks of the module terraform-aws-modules/eks/aws",
            of_kind("module").filter(is_eks).count()
        );
        return Err(Problem::new(Code::InvalidFile, "file", message, "Give the .tf files of exactly one cluster."));
    };
    let context = context(&blocks);
    let path = format!("module.{}", module.labels().first().map_or("", |label| label.as_str()));
    let mut evaluator = Evaluator { context: &context, findings };
    let members = module
        .body()
        .attributes()
        .map(|it| (it.key().to_owned(), evaluator.value(it.expr(), &format!("{path}.{}", it.key()))));
    let mut spec = convert_module(Source::new(&path, members.collect()), findings);
    let mut regions = of_kind("provider")
        .filter(|block| block.labels().first().is_some_and(|label| label.as_str() == "aws"))
        .filter(|block| attribute(block, "alias").is_none())
        .filter_map(|block| attribute(block, "region"));
    let region = regions.find_map(|region| serde_json::to_value(region.evaluate(&context).ok()?).ok());
    spec["metadata"]["region"] = or(spec["metadata"]["region"].take(), region);
    Ok(spec)
}

fn attribute<'a>(block: &'a Block, key: &str) -> Option<&'a Expression> {
    block.body().attributes().find(|it| it.key() == key).map(|it| it.expr())
}

/// Variables' defaults, the locals that follow from them, and the functions that configuration values are written with.
fn context(blocks: &[Block]) -> Context<'static> {
    let encode = |arguments: FuncArgs| {
        serde_json::to_string(&arguments.first()).map(hcl::Value::from).map_err(|error| error.to_string())
    };
    let merge = |arguments: FuncArgs| {
        Ok(hcl::Value::Object(
            arguments.iter().filter_map(hcl::Value::as_object).flatten().map(|(k, v)| (k.clone(), v.clone())).collect(),
        ))
    };
    let mut context = Context::new();
    // JSON is YAML too.
    ["jsonencode", "yamlencode"]
        .into_iter()
        .for_each(|name| context.declare_func(name, FuncDef::builder().param(ParamType::Any).build(encode)));
    context.declare_func("merge", FuncDef::builder().variadic_param(ParamType::Any).build(merge));
    let variables = blocks.iter().filter(|block| block.identifier() == "variable").filter_map(|block| {
        Some((block.labels().first()?.as_str().to_owned(), attribute(block, "default")?.evaluate(&context).ok()?))
    });
    let variables = hcl::Value::Object(variables.collect());
    context.declare_var("var", variables);
    let mut locals = hcl::Map::new();
    // Locals may refer to one another in any order. A bound keeps a chain of doublings from filling memory.
    for _ in 0..8 {
        let declared =
            blocks.iter().filter(|block| block.identifier() == "locals").flat_map(|block| block.body().attributes());
        let known: Vec<_> =
            declared.filter_map(|it| Some((it.key().to_owned(), it.expr().evaluate(&context).ok()?))).collect();
        locals.extend(known.into_iter().filter(|(_, value)| value.to_string().len() < 1 << 16));
        context.declare_var("local", hcl::Value::Object(locals.clone()));
    }
    context
}

struct Evaluator<'a> {
    context: &'a Context<'a>,
    findings: &'a mut Findings,
}

impl Evaluator<'_> {
    /// As much of `expression` as can be known without running Terraform. The rest is null, and reported.
    fn value(&mut self, expression: &Expression, path: &str) -> Value {
        if let Ok(value) = expression.evaluate(self.context) {
            return serde_json::to_value(value).unwrap_or_default();
        }
        if let Expression::Object(members) = expression {
            let member = |(key, member): (&ObjectKey, &Expression)| {
                let key = key.to_string().trim_matches('"').to_owned();
                (key.clone(), self.value(member, &format!("{path}.{key}")))
            };
            return members.iter().map(member).collect();
        }
        let text = expression.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        self.findings.notice(Code::NotImported, path, format!("could not evaluate {text}"));
        let known: Option<Vec<Value>> = match expression {
            Expression::Array(items) => Some(
                items.iter().filter_map(|item| serde_json::to_value(item.evaluate(self.context).ok()?).ok()).collect(),
            ),
            _ => None,
        };
        if path.ends_with("subnet_ids") && known.as_ref().is_none_or(Vec::is_empty) {
            // The ids are unknown, but the name of the reference tells which kind they are.
            return if text.contains("private") { PRIVATE } else { "other subnets" }.into();
        }
        known.into()
    }
}

const PRIVATE: &str = "private subnets";

fn convert_module(mut source: Source, findings: &mut Findings) -> Value {
    source.take("source");
    source.take("version");
    // Version 21 renamed the variable, and made the newest version its default.
    let is_newest_by_default = source.members.contains_key("addons");
    let addons: Vec<Value> = source
        .entries("addons cluster_addons")
        .into_iter()
        .map(|(key, it)| convert_addon(key, it, is_newest_by_default, findings))
        .collect();
    let (defaults, subnets) = (source.section("eks_managed_node_group_defaults").members, source.take("subnet_ids"));
    let mut groups = Vec::new();
    for (key, mut group) in source.entries("eks_managed_node_groups") {
        group.members = defaults.clone().into_iter().chain(group.members).collect();
        if group.take("create") != false {
            groups.push(convert_group(key, group, &subnets, findings));
        }
    }
    let profiles: Vec<Value> =
        source.entries("fargate_profiles").into_iter().map(|(key, it)| convert_profile(key, it, findings)).collect();
    let entries: Vec<Value> =
        source.entries("access_entries").into_iter().filter_map(|(_, it)| convert_entry(it, findings)).collect();
    // HCL reads an unquoted 1.30 as 1.3, and EKS never had a 1.3.
    let version = match source.take("kubernetes_version cluster_version") {
        Value::Number(number) => format!("{:.2}", number.as_f64().unwrap_or_default()).into(),
        text => text,
    };
    let spec = json!({
        "metadata": {"name": source.take("name cluster_name"), "region": source.take("region"), "version": version, "tags": source.take("tags")},
        "iam": {"withOIDC": or(source.take("enable_irsa"), true)},
        "addons": addons, "managedNodeGroups": groups, "fargateProfiles": profiles, "accessConfig": {"accessEntries": entries},
    });
    source.finish(findings);
    spec
}

fn convert_addon(key: String, mut source: Source, is_newest_by_default: bool, findings: &mut Findings) -> Value {
    let newest = (or(source.take("most_recent"), is_newest_by_default) == true).then_some("latest");
    let association =
        |it: &mut Source| json!({"serviceAccountName": it.take("service_account"), "roleARN": it.take("role_arn")});
    let mut associations = source.converted("pod_identity_association", findings, association);
    associations.retain(|it| !it["roleARN"].is_null());
    let modes = ["resolve_conflicts", "resolve_conflicts_on_update", "resolve_conflicts_on_create"]
        .map(|key| source.take(key).as_str().map(str::to_lowercase));
    let mut modes: Vec<String> = modes.into_iter().flatten().collect();
    modes.dedup();
    if modes.len() > 1 {
        findings.notice(
            Code::NotImported,
            &source.path,
            "there is one `resolveConflicts` for create and update, and it has the update's value",
        );
    }
    let addon = json!({
        "name": or(source.take("name"), key), "version": or(source.take("addon_version"), newest), "resolveConflicts": modes.first(),
        "configurationValues": source.take("configuration_values"), "serviceAccountRoleARN": source.take("service_account_role_arn"),
        "podIdentityAssociations": associations, "tags": source.take("tags"),
        // False is the module's default, and the cause of the deadlock that fitout avoids.
        "beforeCompute": (source.take("before_compute") == true).then_some(true),
    });
    source.finish(findings);
    addon
}

fn convert_group(key: String, mut source: Source, cluster_subnets: &Value, findings: &mut Findings) -> Value {
    let subnets = or(source.take("subnet_ids"), cluster_subnets.clone());
    let mut mappings = source.entries("block_device_mappings");
    // The root device's name comes first, whatever its key is.
    mappings.sort_by_key(|(_, mapping)| {
        mapping.members.get("device_name").and_then(Value::as_str).map(|name| name.replace("/dev/xvd", "/dev/sd"))
    });
    let mut volumes = mappings.into_iter().enumerate().map(|(index, (_, mut mapping))| {
        let mut ebs = mapping.section("ebs");
        ebs.members.retain(|key, value| key != "delete_on_termination" || *value != true);
        let volume = json!({
            "snapshotID": (index > 0).then(|| ebs.take("snapshot_id")),
            "volumeName": mapping.take("device_name"), "volumeSize": ebs.take("volume_size"), "volumeType": ebs.take("volume_type"), "volumeIOPS": ebs.take("iops"),
            "volumeThroughput": ebs.take("throughput"), "volumeEncrypted": ebs.take("encrypted"), "volumeKmsKeyID": ebs.take("kms_key_id"),
        });
        [ebs, mapping].into_iter().for_each(|rest| rest.finish(findings));
        volume
    });
    let (root, additional) = (volumes.next(), volumes.collect::<Vec<_>>());
    let policies = match source.take("iam_role_additional_policies") {
        Value::Object(by_name) => by_name.into_iter().map(|(_, arn)| arn).filter(Value::is_string).collect(),
        list => list.as_array().cloned().unwrap_or_default(),
    };
    let (mut update, template) = (source.section("update_config"), source.take("launch_template_id"));
    let (capacity, ami_type) = (source.take("capacity_type"), source.take("ami_type"));
    let default_type = template.is_null().then(|| [default_instance_type(&ami_type)]);
    let mut group = json!({
        "name": or(source.take("name"), key),
        "minSize": or(source.take("min_size"), 1), "maxSize": or(source.take("max_size"), 3), "desiredCapacity": or(source.take("desired_size"), 1),
        "instanceTypes": or(source.take("instance_types"), json!(default_type)),
        "spot": (capacity == "SPOT").then_some(true),
        "instanceMarketOptions": {"marketType": (capacity == "CAPACITY_BLOCK").then_some("capacity-block")},
        "amiFamily": family_of(&ami_type), "ami": source.take("ami_id"), "releaseVersion": source.take("ami_release_version"),
        "labels": source.take("labels"), "tags": source.take("tags"),
        "taints": source.converted("taints", findings, taint),
        "privateNetworking": (subnets == PRIVATE).then_some(true), "subnets": subnets.as_array(),
        "volumeSize": source.take("disk_size"), "additionalVolumes": additional,
        "ebsOptimized": source.take("ebs_optimized"), "enableDetailedMonitoring": source.take("enable_monitoring"),
        "securityGroups": {"attachIDs": source.take("vpc_security_group_ids")},
        "preBootstrapCommands": source.take("pre_bootstrap_user_data").as_str().map(|script| [script]),
        "launchTemplate": {"id": template, "version": source.take("launch_template_version")},
        "updateConfig": {"maxUnavailable": update.take("max_unavailable"), "maxUnavailablePercentage": update.take("max_unavailable_percentage")},
        "iam": {
            "instanceRoleARN": source.take("iam_role_arn"), "instanceRolePermissionsBoundary": source.take("iam_role_permissions_boundary"),
            "attachPolicyARNs": node_policies(policies),
        },
    });
    raise_to_minimum(&mut group);
    for (key, value) in root.iter().filter_map(Value::as_object).flatten().filter(|(_, value)| !value.is_null()) {
        group[key] = value.clone();
    }
    [update, source].into_iter().for_each(|rest| rest.finish(findings));
    group
}

fn convert_profile(key: String, mut source: Source, findings: &mut Findings) -> Value {
    let profile = json!({
        "name": or(source.take("name"), key), "selectors": source.take("selectors"), "subnets": source.take("subnet_ids").as_array(),
        "podExecutionRoleARN": source.take("iam_role_arn"), "tags": source.take("tags"),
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
