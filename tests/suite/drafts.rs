//! Files that can all be applied, each told by a handful of small numbers, and things that others do to a cluster.

use serde_json::{Value, json};

use crate::lab::{ACCOUNT, MANAGED, push};

pub const SECRET: &str = "hush-hush";
pub const KNOBS: usize = 20;
/// Chooses which node groups there are.
pub const GROUPS_KNOB: usize = 11;
/// Each knob has this many positions, though some of them mean the same.
pub const POSITIONS: u8 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Draft(pub [u8; KNOBS]);

impl Draft {
    fn pick(&self, knob: usize, choices: Value) -> Value {
        let choices = choices.as_array().unwrap();
        choices[usize::from(self.0[knob]) % choices.len()].clone()
    }

    /// Everything that `choices` offers, merged.
    fn merged<const N: usize>(&self, base: Value, choices: [(usize, Value); N]) -> Value {
        let parts = choices.into_iter().map(|(knob, choices)| self.pick(knob, choices));
        [base].into_iter().chain(parts).flat_map(|part| part.as_object().cloned().unwrap_or_default()).collect()
    }

    fn credentials(account: &str, policy: &str) -> Value {
        let arns = [format!("{MANAGED}/{policy}")];
        let association = json!({"serviceAccountName": account, "permissionPolicyARNs": arns});
        json!([{}, {"attachPolicyARNs": arns}, {"podIdentityAssociations": [association]}, {"useDefaultPodIdentityAssociations": true}])
    }

    pub fn text(&self) -> String {
        let policy = |name: &str| format!("{MANAGED}/{name}");
        let argo_cd = |access: &str, admin: &str| {
            let arn = format!("arn:aws:eks::aws:cluster-access-policy/AmazonEKS{access}Policy");
            let admins = json!([{"role": "ADMIN", "identities": [{"id": admin, "type": "SSO_USER"}]}]);
            json!({
                "name": "argo", "type": "ARGOCD", "accessPolicies": [{"policyARN": arn, "accessScope": {"type": "cluster"}}],
                "configuration": {"argocd": {"awsIdc": {"idcInstanceArn": "arn:aws:sso:::instance/ssoins-1"}, "rbacRoleMappings": admins}},
            })
        };
        let cni = self.merged(json!({"name": "vpc-cni"}), [
            (0, Self::credentials("aws-node", "AmazonEKS_CNI_Policy")),
            (1, json!([{}, {"version": "1.18"}, {"version": "latest"}, {"version": "1.19.2"}])),
            (2, json!([{}, {"configurationValues": {"env": {"WARM_IP_TARGET": "3"}}}, {"configurationValues": format!("env: {{A: b, API_TOKEN: {SECRET}}}")}, {"tags": {"a": "b"}}])),
        ]);
        let ebs = self.merged(
            json!({"name": "aws-ebs-csi-driver"}),
            [(3, Self::credentials("ebs-csi-controller-sa", "service-role/AmazonEBSCSIDriverPolicy"))],
        );
        let others = self.pick(5, json!([[], [{"name": "adot"}, {"name": "cert-manager"}], [{"name": "coredns", "configurationValues": {"replicaCount": 3}}], [{"name": "fluent-bit"}]]));
        let addons = [
            vec![cni],
            self.pick(4, json!([[ebs], []])).as_array().unwrap().clone(),
            others.as_array().unwrap().clone(),
        ]
        .concat();

        let general = self.merged(json!({"name": "general"}), [
            (6, json!([{}, {"minSize": 1, "maxSize": 5}, {"minSize": 3, "maxSize": 9}, {"desiredCapacity": 1}])),
            (7, json!([{}, {"labels": {"a": "1"}}, {"labels": {"a": "2", "b": "1"}}, {"taints": [{"key": "a", "effect": "PreferNoSchedule"}]}])),
            (8, json!([{}, {"volumeSize": 100}, {"ssh": {"publicKey": "ssh-rsa AAAA", "sourceSecurityGroupIds": ["sg-0123456789abcdef0"]}}, {"updateConfig": {"maxUnavailable": 2}}])),
            (9, json!([{}, {"spot": true}, {"instanceType": "m7g.large"}, {"privateNetworking": true}])),
            (10, json!([{}, {"iam": {"withAddonPolicies": {"ebs": true}}}, {"iam": {"withAddonPolicies": {"autoScaler": true}}}])),
        ]);
        let gpu =
            json!({"name": "gpu", "instanceType": "g5.xlarge", "taints": [{"key": "gpu", "effect": "NoSchedule"}]});
        let groups = self.pick(
            GROUPS_KNOB,
            json!([[general], [general, gpu], [general, {"name": "idle", "desiredCapacity": 0}], [{"name": "other"}]]),
        );

        let cart = self.merged(json!({"metadata": {"name": "cart", "namespace": "shop", "labels": self.pick(12, json!([{}, {"a": "b"}]))}}), [
            (13, json!([{"attachPolicyARNs": [policy("AmazonSQSFullAccess")]}, {"attachPolicyARNs": [policy("AmazonSNSFullAccess")]}, {"wellKnownPolicies": {"autoScaler": true}}])),
            (14, json!([{}, {"roleName": "cart"}, {"roleName": "basket", "tags": {"a": "b"}}])),
        ]);
        let jobs = |policy: String| json!({"namespace": "shop", "serviceAccountName": "jobs", "createServiceAccount": true, "permissionPolicyARNs": [policy]});
        let entry = |groups: Value| json!({"principalARN": format!("{ACCOUNT}:user/dev"), "kubernetesGroups": groups});
        json!({
            "apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig",
            "metadata": {"name": "demo", "region": "us-east-1", "tags": self.pick(15, json!([{}, {}, {}, {"team": "a"}]))},
            "iam": {
                "withOIDC": self.pick(16, json!([false, true])),
                "serviceAccounts": self.pick(17, json!([[], [cart], [cart]])),
                "podIdentityAssociations": self.pick(18, json!([[], [jobs(policy("AmazonSQSFullAccess"))], [jobs(policy("AmazonS3ReadOnlyAccess"))]])),
            },
            "addons": addons, "managedNodeGroups": groups,
            "fargateProfiles": self.pick(19, json!([[], [], [], [{"name": "web", "selectors": [{"namespace": "web"}]}]])),
            "capabilities": self.pick(18, json!([[], [], [argo_cd("View", "ann")], [argo_cd("Edit", "bob")]])),
"accessConfig": {"accessEntries": self.pick(19, json!([[], [entry(json!(["a"]))], [entry(json!(["b"]))], []]))},
        })
        .to_string()
    }

    /// The flag that lets every change of this file through.
    pub fn replace(&self) -> &'static str {
        if self.0[GROUPS_KNOB] % 4 == 3 { "other" } else { "general" }
    }
}

pub const MEDDLINGS: u8 = 13;
pub const STRIPS_A_ROLE: u8 = 2;
pub const EDITS_AN_ADDON: u8 = 7;

/// Changes a saved world as some other person or tool might. What they add is marked `theirs`.
pub fn meddle(world: &mut Value, how: u8, which: usize) {
    let mut on = |list: &str, change: &dyn Fn(&mut Value)| {
        let mut ours: Vec<&mut Value> = world[list]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .filter(|it| it["tags"]["fitout:cluster"].is_string())
            .collect();
        let count = ours.len();
        ours.get_mut(which % count.max(1)).into_iter().for_each(|it| change(it));
    };
    let add = |list: &mut Value, item: Value| {
        if !list
            .as_array()
            .unwrap()
            .iter()
            .any(|it| *it == item || (it.is_object() && it["name"] == item["name"] && it["key"] == item["key"]))
        {
            push(list, item);
        }
    };
    match how {
        0 => on("roles", &|role| add(&mut role["policies"], json!(format!("{MANAGED}/SecurityAudit")))),
        1 => on("roles", &|role| role["tags"]["theirs"] = json!("1")),
        STRIPS_A_ROLE => on("roles", &|role| {
            role["policies"].as_array_mut().unwrap().retain(|arn| arn.as_str().unwrap().contains("SecurityAudit"))
        }),
        3 => on("nodeGroups", &|group| group["labels"]["theirs"] = json!("1")),
        4 => on("nodeGroups", &|group| {
            add(&mut group["taints"], json!({"key": "theirs", "value": "", "effect": "PREFER_NO_SCHEDULE"}))
        }),
        5 => on("nodeGroups", &|group| (group["maxSize"], group["desiredSize"]) = (json!(7), json!(7))),
        6 => on("addons", &|addon| (addon["tags"]["theirs"], addon["status"]) = (json!("1"), json!("UPDATING"))),
        EDITS_AN_ADDON => on("addons", &|addon| addon["editedFields"] = json!(["ConfigMap theirs - .data"])),
        8 => world["addons"].as_array_mut().unwrap().retain(|addon| addon["name"] != "metrics-server"),
        9 => add(&mut world["roles"], json!({"name": "theirs", "trusts": ["ec2"]})),
        10 => add(&mut world["addons"], json!({"name": "snapshot-controller", "tags": {"theirs": "1"}})),
        11 => {
            for cni in world["addons"].as_array_mut().unwrap().iter_mut().filter(|it| it["name"] == "vpc-cni") {
                let mut values: Value =
                    serde_saphyr::from_str(cni["configurationValues"].as_str().unwrap_or("{}")).unwrap();
                values["env"]["theirs"] = json!("1");
                cni["configurationValues"] = json!(values.to_string());
            }
        }
        _ => add(&mut world["launchTemplates"], json!({"name": "theirs"})),
    }
}

/// Each mark that `meddle` left, with what it is on. A group goes by its name in the file, which outlives a replacement.
fn theirs(world: &Value) -> Vec<(String, String)> {
    let mut marks = Vec::new();
    for list in ["roles", "nodeGroups", "addons", "launchTemplates"] {
        for entry in world[list].as_array().unwrap() {
            let name = if list == "nodeGroups" {
                entry["tags"].get("fitout:name").unwrap_or(&entry["name"])
            } else {
                &entry["name"]
            };
            let marked =
                entry.as_object().unwrap().iter().filter(|(_, value)| {
                    ["theirs", "SecurityAudit"].iter().any(|mark| value.to_string().contains(mark))
                });
            marks.extend(marked.map(|(field, _)| (name.as_str().unwrap().to_owned(), format!("{list}.{field}"))));
        }
    }
    marks
}

/// A mark may go only with the thing that it is on, when that is fitout's and has been deleted.
pub fn assert_nothing_foreign_is_lost(before: &Value, after: &Value) {
    let is_there = |name: &str, field: &str| {
        let mut entries = after[field.split('.').next().unwrap()].as_array().unwrap().iter();
        entries.any(|it| it["name"] == name || it["tags"]["fitout:name"] == name)
            || ["theirs", "snapshot-controller"].contains(&name)
    };
    for mark in theirs(before).into_iter().filter(|(name, field)| is_there(name, field)) {
        assert!(theirs(after).contains(&mark), "lost {mark:?}");
    }
}
