//! The stable codes of problems and notices. Programs match on them: add freely, never rename.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::problem::did_you_mean;

macro_rules! codes {
    ($($class:ident { $($variant:ident = $text:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Code { $($(#[serde(rename = $text)] $variant,)*)* }

        impl Code {
            pub const ALL: &[Code] = &[$($(Code::$variant,)*)*];

            pub fn as_str(self) -> &'static str {
                match self { $($(Code::$variant => $text,)*)* }
            }

            pub fn class(self) -> Class {
                match self { $($(Code::$variant => Class::$class,)*)* }
            }
        }
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// There is no way to go on, so `--allow` does not apply.
    Refusal,
    /// Refuses the run unless `--allow` turns it into a notice.
    Check,
    /// Arises while the run is under way.
    Failure,
    Notice,
}

codes! {
    Refusal {
        InvalidInput = "invalid-input",
        InvalidFile = "invalid-file",
        InvalidValue = "invalid-value",
        MissingField = "missing-field",
        ConflictingFields = "conflicting-fields",
        Duplicate = "duplicate",
        UnfilledVariable = "unfilled-variable",
        DependencyCycle = "dependency-cycle",
        NotConfirmed = "not-confirmed",
        PlanChanged = "plan-changed",
        NoCredentials = "no-credentials",
        AccountMismatch = "account-mismatch",
        AccountNotAllowed = "account-not-allowed",
        MemberRoleUnavailable = "member-role-unavailable",
        NoInstallation = "no-installation",
        RunNotFound = "run-not-found",
        BlueprintNotFound = "blueprint-not-found",
        FleetTooLarge = "fleet-too-large",
        ClusterUpdateFailed = "cluster-update-failed",
        ClusterNotFound = "cluster-not-found",
        ClusterNotActive = "cluster-not-active",
        DeletionProtected = "deletion-protected",
        NoOidcIssuer = "no-oidc-issuer",
    }
    Check {
        UnknownField = "unknown-field",
        UnsupportedField = "unsupported-field",
        UnknownAddon = "unknown-addon",
        VersionNotOffered = "version-not-offered",
        DependencyMissing = "dependency-missing",
        PodIdentityUnsupported = "pod-identity-unsupported",
        ServiceAccountUnknown = "service-account-unknown",
        RoleNotFound = "role-not-found",
        RoleElsewhere = "role-elsewhere",
        RoleTrustMismatch = "role-trust-mismatch",
        PolicyNotFound = "policy-not-found",
        BoundaryRequired = "boundary-required",
        BeyondBoundary = "beyond-boundary",
        RoleNotPassable = "role-not-passable",
        NodeRoleIncomplete = "node-role-incomplete",
        NoCni = "no-cni",
        CniWithoutCredentials = "cni-without-credentials",
        NowhereToRun = "nowhere-to-run",
        ManagedElsewhere = "managed-elsewhere",
        LiveRoleUnknown = "live-role-unknown",
        ComputeUnknown = "compute-unknown",
        KubernetesUnreachable = "kubernetes-unreachable",
        KubernetesDenied = "kubernetes-denied",
        UnknownInstanceType = "unknown-instance-type",
        MixedInstanceTypes = "mixed-instance-types",
        InvalidConfiguration = "invalid-configuration",
        IamLimit = "iam-limit",
        ImageNotOffered = "image-not-offered",
        BootstrapUnusable = "bootstrap-unusable",
        LaunchTemplateUnusable = "launch-template-unusable",
        SshKeyUnavailable = "ssh-key-unavailable",
        NoSubnet = "no-subnet",
        NoWayOut = "no-way-out",
        NoEniConfig = "no-eni-config",
        AccessEntryUnusable = "access-entry-unusable",
        NodeGroupChanged = "node-group-changed",
        CapabilityChanged = "capability-changed",
        NoAdmin = "no-admin",
        CannotBeUndone = "cannot-be-undone",
        LocksOut = "locks-out",
        VersionSkew = "version-skew",
        SharedNodeRole = "shared-node-role",
        UnsafeVariable = "unsafe-variable",
        ValuesWouldGo = "values-would-go",
        PodsUnknown = "pods-unknown",
        SshOpenToTheWorld = "ssh-open-to-the-world",
        AddonWithoutCredentials = "addon-without-credentials",
        InstanceTypeUnusable = "instance-type-unusable",
        ReservationUnusable = "reservation-unusable",
        TooFewAddresses = "too-few-addresses",
        KarpenterTooOld = "karpenter-too-old",
        RollbackUnavailable = "rollback-unavailable",
        InsightFailed = "insight-failed",
        InsightsUnknown = "insights-unknown",
        AddonUnhealthy = "addon-unhealthy",
        UnknownKind = "unknown-kind",
        ImmutableField = "immutable-field",
        HoldsData = "holds-data",
        ChartUnavailable = "chart-unavailable",
        HelmMissing = "helm-missing",
        PublicImage = "public-image",
        AutoModeOff = "auto-mode-off",
    }
    Failure {
        AccessDenied = "access-denied",
        RequestRejected = "request-rejected",
        AwsUnavailable = "aws-unavailable",
        RoleNotAccepted = "role-not-accepted",
        NameTaken = "name-taken",
        AddonConflict = "addon-conflict",
        AddonFailed = "addon-failed",
        AddonUpdateFailed = "addon-update-failed",
        NodeGroupFailed = "node-group-failed",
        NodeGroupUpdateFailed = "node-group-update-failed",
        DrainBlocked = "drain-blocked",
        ClusterFailed = "cluster-failed",
        VpcFailed = "vpc-failed",
        RelayFailed = "relay-failed",
        CapabilityFailed = "capability-failed",
        ChartFailed = "chart-failed",
        WorkloadFailed = "workload-failed",
        Unhealthy = "unhealthy",
        RolloutFailed = "rollout-failed",
        ClusterUnreadable = "cluster-unreadable",
        DeleteFailed = "delete-failed",
        TimedOut = "timed-out",
        LockLost = "lock-lost",
        RunStopped = "run-stopped",
        Internal = "internal",
    }
    Notice {
        SectionIgnored = "section-ignored",
        ClusterVersionDiffers = "cluster-version-differs",
        DefaultAddonSkipped = "default-addon-skipped",
        AddonAdded = "addon-added",
        AddonNeedsIam = "addon-needs-iam",
        IdentityChosen = "identity-chosen",
        RoleLinked = "role-linked",
        LiveRoleKept = "live-role-kept",
        OidcProviderAdded = "oidc-provider-added",
        AccessEntryAdded = "access-entry-added",
        PolicyArnAdjusted = "policy-arn-adjusted",
        TrustWidened = "trust-widened",
        ServiceAccountLeftToAddon = "service-account-left-to-addon",
        ForeignDiffers = "foreign-differs",
        AddedByOthers = "added-by-others",
        ForeignNodeGroups = "foreign-node-groups",
        PrivateSubnetsUsed = "private-subnets-used",
        NotDowngraded = "not-downgraded",
        NotChangeable = "not-changeable",
        LeftTheFile = "left-the-file",
        Spared = "spared",
        NothingToReplace = "nothing-to-replace",
        UpgradeNeeded = "upgrade-needed",
        InsightWarning = "insight-warning",
        PinOutdated = "pin-outdated",
        VersionHeld = "version-held",
        EventIgnored = "event-ignored",
        BlueprintChanged = "blueprint-changed",
        OnlyPlanned = "only-planned",
        LockNotReleased = "lock-not-released",
        ClusterGone = "cluster-gone",
        LeftoverInterfaces = "leftover-interfaces",
        StockOverwritten = "stock-overwritten",
        UpdateSlow = "update-slow",
        WaitingForNodes = "waiting-for-nodes",
        RestartPods = "restart-pods",
        ManifestsNotApplied = "manifests-not-applied",
        EventNotSent = "event-not-sent",
        StoppedEarly = "stopped-early",
        NotImported = "not-imported",
        NotChecked = "not-checked",
        VariableLeftToShell = "variable-left-to-shell",
        ZonesLeftOut = "zones-left-out",
        ClusterGroupMissing = "cluster-group-missing",
        Assumed = "assumed",
        NotRendered = "not-rendered",
        BilledHourly = "billed-hourly",
        DevicePluginMissing = "device-plugin-missing",
        TypesSelected = "types-selected",
    }
}

impl Code {
    /// Whether it is one that a failed call to AWS leads to.
    pub fn is_a_failed_call(self) -> bool {
        matches!(self, Self::AccessDenied | Self::AwsUnavailable | Self::RequestRejected)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl FromStr for Code {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|code| code.as_str() == text).ok_or_else(|| {
            match did_you_mean(text, Self::ALL.iter().map(|code| code.as_str())) {
                Some(near) => format!("`{text}` is not a problem code; did you mean `{near}`?"),
                None => format!("`{text}` is not a problem code; a refusal shows its code in brackets"),
            }
        })
    }
}
