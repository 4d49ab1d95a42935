//! What a file needs of a VPC with no way to the internet: an endpoint for each service, and images from ECR.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    base::{code::Code, problem::Problem},
    engine::draft::Draft,
    kinds::{
        addon::Addon,
        apps::AppSpec,
        karpenter::Karpenter,
        node_group::{AmiFamily, NodeGroup},
        release::{Purpose, Release, Source},
    },
};

/// As in eksctl.
pub const ALWAYS: [&str; 5] = ["ec2", "ecr.api", "ecr.dkr", "s3", "sts"];
const OF_ADDONS: [(&str, &[&str]); 7] = [
    ("adot", &["logs", "xray"]),
    ("amazon-cloudwatch-observability", &["logs", "monitoring"]),
    ("aws-efs-csi-driver", &["elasticfilesystem"]),
    ("aws-fsx-csi-driver", &["fsx"]),
    ("aws-guardduty-agent", &["guardduty-data"]),
    ("aws-secrets-store-csi-driver-provider", &["secretsmanager", "ssm"]),
    ("eks-pod-identity-agent", &["eks-auth"]),
];

/// What the file runs in the VPC.
pub struct Residents<'a> {
    pub addons: &'a [Addon],
    pub groups: &'a [NodeGroup],
    pub apps: &'a AppSpec,
    pub karpenter: Option<&'a Karpenter>,
    /// Those from which its pods get their credentials.
    pub credential_services: Vec<&'static str>,
    pub scales_groups: bool,
    pub has_auto_mode: bool,
}

/// The endpoints serve only their own region's registries.
fn is_in_ecr(image: &str, region: &str) -> bool {
    image.split('/').next().is_some_and(|host| host.contains(".dkr.ecr") && host.contains(&format!(".{region}.")))
}

fn texts<'v>(value: &'v Value, key: &'v str, found: &mut Vec<(&'v str, &'v str)>) {
    match value {
        Value::String(text) => found.push((key, text)),
        Value::Array(items) => items.iter().for_each(|it| texts(it, key, found)),
        Value::Object(members) => members.iter().for_each(|(key, it)| texts(it, key, found)),
        _ => {}
    }
}

/// Every text, with its key.
fn texts_in(value: &Value) -> Vec<(&str, &str)> {
    let mut found = Vec::new();
    texts(value, "", &mut found);
    found
}

impl Residents<'_> {
    pub fn services(&self) -> BTreeSet<&'static str> {
        let of_addons = OF_ADDONS
            .iter()
            .filter(|(name, _)| self.addons.iter().any(|it| it.name == *name))
            .flat_map(|(_, all)| *all);
        let has_load_balancers = self.apps.releases.iter().any(|it| it.purpose == Purpose::LoadBalancers);
        let uses_sessions = self.groups.iter().filter_map(NodeGroup::instances).any(|it| it.ssh.enable_ssm);
        let wants: [(bool, &[&str]); 7] = [
            // It has Pod Identity and load balancing built in.
            (self.has_auto_mode, &["eks-auth", "elasticloadbalancing"]),
            (self.karpenter.is_some(), &["eks", "ssm"]),
            (self.karpenter.is_some_and(|it| it.with_spot_interruption_queue), &["sqs"]),
            (has_load_balancers, &["elasticloadbalancing"]),
            (self.scales_groups, &["autoscaling"]),
            (uses_sessions, &["ssm", "ssmmessages"]),
            // Their bootstrap script describes the cluster.
            (self.groups.iter().any(|it| matches!(it.ami_family, AmiFamily::Ubuntu(_))), &["eks"]),
        ];
        let wanted = wants.into_iter().filter(|(is_wanted, _)| *is_wanted).flat_map(|(_, all)| all);
        ALWAYS.iter().chain(of_addons).chain(wanted).chain(&self.credential_services).copied().collect()
    }

    pub fn check_images(&self, draft: &mut Draft) {
        const FIX: &str = "Copy the image to this account's ECR, or use a pull-through cache, and name that copy. For a registry of your own, pass --allow public-image.";
        let region = &draft.cluster.region;
        let is_in_ecr = |image: &str| is_in_ecr(image, region);
        let mut refuse = |resource: String, what: String, path: &str| {
            let message = format!("{what}, and the VPC has no way to the internet");
            draft.findings.problem(Problem::new(Code::PublicImage, resource, message, FIX).at(path));
        };
        for manifest in self.apps.manifests.iter().filter(|it| it.object.runs_pods()) {
            for (_, image) in
                texts_in(&manifest.body).into_iter().filter(|(key, image)| *key == "image" && !is_in_ecr(image))
            {
                refuse(
                    manifest.object.to_string(),
                    format!("its image {image} is not in this region's ECR"),
                    &manifest.path,
                );
            }
        }
        // A chart of your own may name ECR by itself.
        let is_published = |it: &&Release| match &it.chart.source {
            Source::Repository { .. } => true,
            Source::Registry(path) => !is_in_ecr(path),
            Source::Local(_) => false,
        };
        for release in
            self.apps.releases.iter().filter(is_published).filter(|it| it.purpose != Purpose::KarpenterDefinitions)
        {
            if !texts_in(&release.values).iter().any(|(_, text)| is_in_ecr(text)) {
                refuse(release.name.to_string(), "its values name no image in ECR".into(), &release.path);
            }
        }
        let classes = || self.apps.manifests.iter().filter(|it| it.object.kind == "EC2NodeClass");
        let makes_profiles = |it: &Karpenter| {
            classes().any(|class| {
                class.body["spec"].get("role").is_some()
                    || (class.body["spec"].get("instanceProfile").is_none() && it.default_instance_profile.is_none())
            })
        };
        if self.karpenter.is_some_and(makes_profiles) {
            let message =
                "Karpenter cannot reach IAM to make an instance profile, since the VPC has no way to the internet";
            let problem =
                Problem::new(Code::NoWayOut, "karpenter", message, "Name one in `karpenter.defaultInstanceProfile`.");
            draft.findings.problem(problem.at("karpenter"));
        }
    }
}
