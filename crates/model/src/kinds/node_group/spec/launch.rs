//! The fields of a node group that shape its instances, and so its launch template.

use serde::Serialize;
use serde_json::Value;

use super::volume::{Volume, read_volumes};
use crate::{
    base::{code::Code, text::is_default},
    file::{document::Variables, fields::Fields},
};

/// An existing launch template decides all of these itself.
pub const TEMPLATE_FIELDS: &[&str] = &[
    "additionalVolumes",
    "ami",
    "bottlerocket",
    "capacityReservation",
    "disableIMDSv1",
    "ebsOptimized",
    "enableDetailedMonitoring",
    "instanceMarketOptions",
    "instanceName",
    "instancePrefix",
    "maxPodsPerNode",
    "overrideBootstrapCommand",
    "placement",
    "preBootstrapCommands",
    "securityGroups",
    "volumeEncrypted",
    "volumeIOPS",
    "volumeKmsKeyID",
    "volumeName",
    "volumeSize",
    "volumeThroughput",
    "volumeType",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum AmiFamily {
    AmazonLinux2023,
    AmazonLinux2,
    Bottlerocket,
    BottlerocketFips,
    /// Each of these two with its name in the file.
    #[serde(untagged)]
    Ubuntu(&'static str),
    #[serde(untagged)]
    Windows(&'static str),
}

const WINDOWS: [&str; 6] = [
    "WindowsServer2019CoreContainer",
    "WindowsServer2019FullContainer",
    "WindowsServer2022CoreContainer",
    "WindowsServer2022FullContainer",
    "WindowsServer2025CoreContainer",
    "WindowsServer2025FullContainer",
];

impl AmiFamily {
    /// `None` for a custom image.
    pub fn of_ami_type(ami_type: &str) -> Option<Self> {
        match ami_type.split('_').collect::<Vec<_>>()[..] {
            ["AL2023", ..] => Some(Self::AmazonLinux2023),
            ["AL2", ..] => Some(Self::AmazonLinux2),
            ["BOTTLEROCKET", .., "FIPS"] => Some(Self::BottlerocketFips),
            ["BOTTLEROCKET", ..] => Some(Self::Bottlerocket),
            ["WINDOWS", edition, year, ..] => {
                let name = format!("WindowsServer{year}{edition}Container");
                WINDOWS.into_iter().find(|it| it.eq_ignore_ascii_case(&name)).map(Self::Windows)
            }
            _ => None,
        }
    }

    pub fn is_windows(self) -> bool {
        matches!(self, Self::Windows(_))
    }

    pub fn is_bottlerocket(self) -> bool {
        matches!(self, Self::Bottlerocket | Self::BottlerocketFips)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Launch {
    #[serde(rename = "launchTemplate")]
    Existing { id: String, version: String },
    #[serde(untagged)]
    Generated(Box<Instances>),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Instances {
    pub ami: Option<String>,
    #[serde(flatten)]
    pub volume: Volume,
    pub additional_volumes: Vec<Volume>,
    #[serde(rename = "disableIMDSv1")]
    pub requires_metadata_tokens: bool,
    #[serde(rename = "disablePodIMDS")]
    pub hides_metadata_from_pods: bool,
    pub ebs_optimized: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub efa_enabled: bool,
    pub enable_detailed_monitoring: Option<bool>,
    pub instance_name: Option<String>,
    pub instance_prefix: Option<String>,
    pub security_groups: SecurityGroups,
    pub ssh: Ssh,
    pub placement: Option<PlacementGroup>,
    pub capacity_reservation: Option<CapacityReservation>,
    pub instance_market_options: Option<MarketOptions>,
    pub max_pods_per_node: Option<i32>,
    pub pre_bootstrap_commands: Vec<String>,
    pub override_bootstrap_command: Option<String>,
    pub bottlerocket: Option<Bottlerocket>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SecurityGroups {
    #[serde(rename = "attachIDs")]
    pub attach_ids: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ssh {
    pub allow: bool,
    pub enable_ssm: bool,
    pub public_key: Option<String>,
    pub public_key_name: Option<String>,
    pub public_key_path: Option<String>,
    pub source_security_group_ids: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlacementGroup {
    pub group_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CapacityReservation {
    pub capacity_reservation_preference: Option<&'static str>,
    pub capacity_reservation_target: Option<ReservationTarget>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReservationTarget {
    #[serde(rename = "capacityReservationID")]
    pub id: Option<String>,
    #[serde(rename = "capacityReservationResourceGroupARN")]
    pub group_arn: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MarketOptions {
    pub market_type: &'static str,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bottlerocket {
    pub enable_admin_container: Option<bool>,
    pub settings: Option<Value>,
}

impl Instances {
    pub fn has_own_user_data(&self) -> bool {
        !self.pre_bootstrap_commands.is_empty()
            || self.override_bootstrap_command.is_some()
            || self.bottlerocket.is_some()
    }
}

/// Enough to tell a public key from a private one, which must never be sent anywhere.
pub fn is_public_key(text: &str) -> bool {
    ["ssh-rsa ", "ssh-ed25519 "].iter().any(|kind| text.starts_with(kind)) && text.trim().lines().count() == 1
}

pub fn read_family(fields: &Fields) -> AmiFamily {
    use AmiFamily::*;
    let ubuntu = [
        "Ubuntu2004",
        "Ubuntu2204",
        "Ubuntu2404",
        "Ubuntu2604",
        "UbuntuPro2004",
        "UbuntuPro2204",
        "UbuntuPro2404",
        "UbuntuPro2604",
    ];

    let mut choices = vec![
        ("AmazonLinux2023", AmazonLinux2023),
        ("AmazonLinux2", AmazonLinux2),
        ("Bottlerocket", Bottlerocket),
        ("BottlerocketFips", BottlerocketFips),
    ];
    choices.extend(ubuntu.map(|name| (name, Ubuntu(name))));
    choices.extend(WINDOWS.map(|name| (name, Windows(name))));
    fields.choice("amiFamily", &choices).unwrap_or(AmazonLinux2023)
}

/// eksctl's `auto`, `auto-ssm` and `static` all mean the image that EKS picks.
fn custom_image(fields: &Fields) -> Option<String> {
    let is_valid = |text: &str| text.starts_with("ami-") || ["auto", "auto-ssm", "static"].contains(&text);
    fields
        .checked("ami", "image id", "Write an id such as ami-0123456789abcdef0.", is_valid)
        .filter(|text| text.starts_with("ami-"))
}

pub fn read_launch(fields: &Fields, family: AmiFamily) -> Launch {
    let ssh = fields.section("ssh", |ssh| Some(read_ssh(ssh))).unwrap_or_default();
    let hides_metadata_from_pods = fields.is_on("disablePodIMDS");
    fields.excludes("launchTemplate", TEMPLATE_FIELDS);
    let efa_enabled = fields.is_on("efaEnabled");
    // Switched off, these ask nothing of a template.
    for (key, _) in [
        ("ssh", ssh.allow || ssh.enable_ssm),
        ("disablePodIMDS", hides_metadata_from_pods),
        ("efaEnabled", efa_enabled),
    ]
    .iter()
    .filter(|(_, is_on)| *is_on)
    {
        fields.excludes("launchTemplate", &[key]);
    }
    let existing = fields.section("launchTemplate", |template| {
        let is_version = |text: &str| ["$Latest", "$Default"].contains(&text) || text.parse::<u32>().is_ok();
        let version = template
            .checked("version", "version", "Write a number, $Latest or $Default.", is_version)
            .unwrap_or("$Default".into());
        let id = template.checked("id", "launch template id", "Write an id such as lt-0123456789abcdef0.", |text| {
            text.starts_with("lt-")
        });
        Some(Launch::Existing { id: template.required("id", id)?, version })
    });
    let (volume, additional_volumes) = read_volumes(fields, family, custom_image(fields).is_some());
    let instances = Instances {
        ami: custom_image(fields),
        volume,
        additional_volumes,
        requires_metadata_tokens: fields.flag("disableIMDSv1").unwrap_or(true),
        hides_metadata_from_pods,
        ebs_optimized: fields.flag("ebsOptimized"),
        efa_enabled,
        enable_detailed_monitoring: fields.flag("enableDetailedMonitoring"),
        instance_name: fields.text("instanceName"),
        instance_prefix: fields.text("instancePrefix"),
        security_groups: fields
            .section("securityGroups", |groups| {
                groups.unsupported(&["withLocal", "withShared"]);
                Some(SecurityGroups { attach_ids: security_group_ids(groups, "attachIDs") })
            })
            .unwrap_or_default(),
        ssh,
        placement: fields.section("placement", |placement| {
            placement.unsupported(&["spreadLevel"]);
            Some(PlacementGroup { group_name: placement.text("groupName") })
        }),
        capacity_reservation: fields.section("capacityReservation", read_reservation),
        instance_market_options: fields.section("instanceMarketOptions", |options| {
            Some(MarketOptions { market_type: options.choice("marketType", &[("capacity-block", "capacity-block")])? })
        }),
        max_pods_per_node: fields.number("maxPodsPerNode", 0, 10_000).filter(|count| *count > 0),
        pre_bootstrap_commands: fields.scripts("preBootstrapCommands"),
        override_bootstrap_command: fields.script("overrideBootstrapCommand"),
        bottlerocket: fields.section("bottlerocket", |it| {
            Some(Bottlerocket {
                enable_admin_container: it.flag("enableAdminContainer"),
                settings: it.document("settings", Variables::MayBeTyped).map(|(settings, _)| settings),
            })
        }),
    };
    let misplaced: &[_] = if family.is_bottlerocket() {
        &["preBootstrapCommands", "overrideBootstrapCommand"]
    } else {
        &["bottlerocket"]
    };
    // EKS writes a Windows node's bootstrap command itself, unless the image is a custom one.
    let is_left_to_eks = |key: &&str| *key == "maxPodsPerNode" || instances.ami.is_none();
    for key in ["maxPodsPerNode", "overrideBootstrapCommand"]
        .into_iter()
        .filter(is_left_to_eks)
        .filter(|key| family.is_windows() && fields.has(key))
    {
        let fix = "Remove it, or give an `ami` and an `overrideBootstrapCommand` that does the same.";
        fields.problem(Code::ConflictingFields, key, format!("`{key}` does not apply to these Windows nodes"), fix);
    }
    if matches!(family, AmiFamily::Ubuntu(_))
        && fields.filled("releaseVersion").is_some_and(|it| !["", "latest"].contains(&it.as_str()))
    {
        fields.problem(
            Code::ConflictingFields,
            "releaseVersion",
            "Ubuntu's images have no release in EKS",
            "Pin one with `ami`.",
        );
    }
    for key in misplaced.iter().filter(|key| fields.has(key)) {
        let fix = "Bottlerocket runs no scripts and takes `bottlerocket.settings`; the other families are the reverse.";
        fields.problem(Code::ConflictingFields, key, format!("`{key}` does not apply to this `amiFamily`"), fix);
    }
    if instances.instance_market_options.is_some() && fields.is_on("spot") {
        fields.excludes("instanceMarketOptions", &["spot"]);
    }
    if instances.instance_market_options.is_some() {
        let target = instances.capacity_reservation.as_ref().and_then(|it| it.capacity_reservation_target.as_ref());
        if target.is_none_or(|it| it.id.is_none()) {
            let fix = "Add `capacityReservation: {capacityReservationTarget: {capacityReservationID: cr-…}}`.";
            fields.problem(
                Code::MissingField,
                "instanceMarketOptions",
                "a Capacity Block needs its reservation's id",
                fix,
            );
        }
    }
    if instances.ami.is_some() {
        fields.excludes("ami", &["releaseVersion"]);
    }
    existing.unwrap_or(Launch::Generated(Box::new(instances)))
}

fn security_group_ids(fields: &Fields, key: &'static str) -> Vec<String> {
    const FIX: &str = "Write a list of ids such as sg-0123456789abcdef0.";
    let ids: Vec<String> = fields.list(key, FIX);
    for id in ids.iter().filter(|id| !id.starts_with("sg-")) {
        fields.problem(Code::InvalidValue, key, format!("`{id}` is not the id of a security group"), FIX);
    }
    ids
}

fn read_ssh(fields: &Fields) -> Ssh {
    fields.excludes("publicKeyName", &["publicKey", "publicKeyPath"]);
    fields.excludes("publicKey", &["publicKeyPath"]);
    // The text is not repeated in the problem, in case it is a private key.
    let as_key = |text: &str| {
        is_public_key(text).then(|| text.trim().to_owned()).ok_or("this is not an RSA or ED25519 public key".to_owned())
    };
    let public_key = fields.parsed("publicKey", "Give the one line of a .pub file.", as_key);
    let (public_key_name, path) = (fields.text("publicKeyName"), fields.text("publicKeyPath"));
    let has_key = public_key.is_some() || public_key_name.is_some() || path.is_some();
    let allow = fields.flag("allow").unwrap_or(has_key);
    Ssh {
        allow,
        enable_ssm: fields.is_on("enableSsm"),
        public_key,
        public_key_name,
        public_key_path: path.or((allow && !has_key).then(|| "~/.ssh/id_rsa.pub".into())),
        source_security_group_ids: security_group_ids(fields, "sourceSecurityGroupIds"),
    }
}

fn read_reservation(fields: &Fields) -> Option<CapacityReservation> {
    let preferences = ["open", "none", "capacity-reservations-only"].map(|name| (name, name));
    Some(CapacityReservation {
        capacity_reservation_preference: fields.choice("capacityReservationPreference", &preferences),
        capacity_reservation_target: fields.section("capacityReservationTarget", |target| {
            target.excludes("capacityReservationID", &["capacityReservationResourceGroupARN"]);
            Some(ReservationTarget {
                id: target.text("capacityReservationID"),
                group_arn: target.text("capacityReservationResourceGroupARN"),
            })
        }),
    })
}
