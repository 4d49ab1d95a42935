//! Which version each add-on gets.

use super::{choose::ChosenAddon, hop::suits, live::Catalogue, planner::AddonPlanner, spec::Addon};
use crate::{
    base::{
        change::Change,
        code::Code,
        problem::Problem,
        text::comma_list,
        version::{Version, VersionRequest, satisfies},
    },
    engine::options::Versions,
};

impl AddonPlanner<'_, '_> {
    pub fn resolve_version(&mut self, addon: &mut ChosenAddon) {
        self.hold_version(addon);
        let (request, installed) = (addon.entry.version.as_ref(), addon.installed().map(|live| &live.version));
        let pinned = match request {
            Some(VersionRequest::Pinned(pin)) => Some(pin),
            _ => None,
        };
        let Some(catalogue) = addon.catalogue else {
            addon.version = installed.or(pinned).cloned();
            return;
        };
        self.check_filters(addon, catalogue);
        let offered = catalogue.offered();
        let mut version = offered.resolve(request, installed);
        if let (None, Some(pin)) = (&version, pinned) {
            let mut newest: Vec<&Version> = catalogue.versions.iter().collect();
            newest.sort_by(|a, b| b.cmp(a));
            let message = format!(
                "EKS offers no version {pin} of {} for Kubernetes {}",
                addon.name(),
                self.draft.cluster.version
            );
            let fix = format!("Use `latest`, or one that is offered, such as {}.", comma_list(newest.iter().take(5)));
            self.draft.findings.problem(
                Problem::new(Code::VersionNotOffered, addon.name(), message, fix).at(&addon.path_of("version")),
            );
            version = Some(pin.clone());
        }

        // A self-managed copy has no add-on version, but its image tells which release it is.
        let running = addon.copy.present().and_then(|copy| copy.image_tag.clone()).map(|tag| Version(tag).release());
        if let Some(running) =
            running.filter(|running| pinned.is_none() && version.as_ref().is_some_and(|new| new.release() < *running))
        {
            match catalogue.versions.iter().filter(|offered| offered.release() >= running).min() {
                Some(level) => version = Some(level.clone()),
                None => addon.copy_is_newer = true,
            }
        }
        let asked_for = offered.matching(request).filter(|_| request.is_some() || installed.is_none());
        if let Some((asked_for, version)) =
            asked_for.zip(version.as_ref()).filter(|(asked_for, version)| asked_for < version)
        {
            let message =
                format!("using {version}, since {asked_for} would be a downgrade; pin that version to get it");
            // Only a file that names a version can be departed from.
            let changes = request.map(|_| Change::between("version", version, asked_for)).unwrap_or_default();
            self.draft.leaves(Code::NotDowngraded, addon.name(), changes, message);
        }
        addon.version = version;
        self.consider_upgrade(addon, catalogue);
    }

    fn check_filters(&mut self, addon: &ChosenAddon, catalogue: &Catalogue) {
        let Addon { publishers, types, owners, .. } = &addon.entry;
        for (field, wanted, actual) in [
            ("publishers", publishers, &catalogue.publisher),
            ("types", types, &catalogue.kind),
            ("owners", owners, &catalogue.owner),
        ] {
            if let Some(actual) = actual.as_ref().filter(|actual| !wanted.is_empty() && !wanted.contains(actual)) {
                let message = format!("`{field}` rules out {}, for which EKS gives `{actual}`", addon.name());
                let fix = format!("Add `{actual}` to `{field}`, or remove `{field}`.");
                self.draft
                    .findings
                    .problem(Problem::new(Code::UnknownAddon, addon.name(), message, fix).at(&addon.path_of(field)));
            }
        }
    }

    /// Drops the file's `version` for an installed add-on that this run may not move.
    fn hold_version(&mut self, addon: &mut ChosenAddon) {
        let Some(live) = addon.installed().filter(|_| self.draft.options.versions != Versions::File) else { return };
        match &addon.entry.version {
            Some(VersionRequest::Pinned(pin))
                if !satisfies(&live.version, pin) && self.draft.options.versions == Versions::Pinned =>
            {
                return;
            }
            Some(VersionRequest::Pinned(pin)) if !satisfies(&live.version, pin) => {
                self.draft.leaves(
                    Code::VersionHeld,
                    addon.name(),
                    Change::between("version", &live.version, pin),
                    format!("stays at {}, although the file says {pin}", live.version),
                );
            }
            _ => {}
        }
        addon.entry.version = None;
    }

    fn consider_upgrade(&mut self, addon: &mut ChosenAddon, catalogue: &Catalogue) {
        let (Some(live), Some(version)) = (addon.installed(), addon.version.clone()) else { return };
        let is_pinned = matches!(addon.entry.version, Some(VersionRequest::Pinned(_)));
        let version =
            if self.draft.options.upgrade && !is_pinned { catalogue.offered().upgrade_of(&version) } else { version };
        let kubernetes = &self.draft.cluster.version;
        if !suits(addon.name(), &version, kubernetes, catalogue) && live.version == version {
            let unfit = format!("{version} is not for Kubernetes {kubernetes}");
            let fitting = catalogue.offered().upgrade_of(&version);
            match is_pinned {
                true => self.draft.findings.notice(
                    Code::PinOutdated,
                    addon.name(),
                    format!("{unfit}; change or remove its `version`"),
                ),
                false if fitting != version => self.draft.findings.notice(
                    Code::UpgradeNeeded,
                    addon.name(),
                    format!("{unfit}; --upgrade moves it to {fitting}"),
                ),
                false => {}
            }
        }
        addon.version = Some(version);
    }
}
