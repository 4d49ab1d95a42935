//! Which version an add-on runs while the control plane moves under it.

use crate::{
    base::version::Version,
    kinds::addon::{Catalogue, suits},
};

/// An add-on, between the Kubernetes version that the cluster runs and the one that it is about to.
pub struct Crossing<'c> {
    pub name: &'c str,
    pub installed: &'c Version,
    /// What the file's pin comes to at the end of the route.
    pub pin: Option<&'c Version>,
    pub here: (&'c str, &'c Catalogue),
    pub there: (&'c str, &'c Catalogue),
}

impl Crossing<'_> {
    /// The version to move to before an upgrade, if any. It suits both minors where one does, which keeps a rollback easy.
    pub fn before_upgrade(&self) -> Option<Version> {
        let ((kubernetes, here), (_, there), installed) = (self.here, self.there, self.installed);
        let suits_here = |it: &Version| suits(self.name, it, kubernetes, here);
        if suits_here(installed) && there.versions.contains(installed) {
            return None;
        }
        let newer = here
            .versions
            .iter()
            .filter(|it| suits_here(it) && *it > installed && self.pin.is_none_or(|pin| *it <= pin));
        let (for_both, for_here): (Vec<_>, Vec<_>) = newer.partition(|it| there.versions.contains(it));
        let nearest = |all: &[&Version]| {
            let from_default =
                all.iter().filter(|it| here.default.as_ref().is_none_or(|default| **it >= default)).min();
            from_default.or(all.iter().max()).copied().cloned()
        };
        nearest(&for_both).or_else(|| nearest(&for_here).filter(|_| !suits_here(installed)))
    }

    /// The version to go back to, if any, and whether EKS takes it before the control plane has gone back.
    pub fn for_rollback(&self) -> Option<(Version, bool)> {
        let ((_, here), (kubernetes, there), installed) = (self.here, self.there, self.installed);
        let is_too_new = !there.versions.contains(installed)
            && there.versions.iter().all(|it| it < installed || here.versions.contains(installed));
        let older: Vec<&Version> = there.versions.iter().filter(|it| is_too_new && *it < installed).collect();
        // The file's pin is best, then what EKS takes now, then its default.
        let rank = |it: &&&Version| {
            (
                here.versions.contains(it),
                Some(**it) == self.pin,
                there.default.as_ref() == Some(**it),
                suits(self.name, it, kubernetes, there),
                (**it).clone(),
            )
        };
        older.iter().max_by_key(rank).map(|it| ((*it).clone(), here.versions.contains(it)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its default comes first.
    fn catalogue(versions: &str) -> Catalogue {
        let versions: Vec<Version> = versions.split(' ').map(|it| Version(it.into())).collect();
        Catalogue { default: versions.first().cloned(), versions, ..Catalogue::default() }
    }

    #[test]
    fn before_an_upgrade() {
        for (case, name, installed, pin, here, there, expected) in [
            ("it suits both", "coredns", "1.1", None, "1.2 1.1", "1.2 1.1", None),
            ("the default suits both", "coredns", "1.1", None, "1.3 1.1 1.2 1.4", "1.4 1.2 1.3", Some("1.3")),
            ("only a newer one does", "coredns", "1.1", None, "1.1 1.2 1.3", "1.3 1.2", Some("1.2")),
            ("never past the pin", "coredns", "1.1", Some("1.2"), "1.3 1.1 1.2", "1.3 1.2", Some("1.2")),
            ("none suits both", "coredns", "1.1", None, "1.2 1.1", "1.3", None),
            ("none does, and it is behind already", "coredns", "1.0", None, "1.2 1.1", "1.3", Some("1.2")),
            ("never down", "coredns", "1.5", None, "1.2 1.5", "1.2", None),
            (
                "kube-proxy follows though it is offered",
                "kube-proxy",
                "1.32",
                None,
                "1.33 1.32",
                "1.34 1.33 1.32",
                Some("1.33"),
            ),
        ] {
            let (here, there, installed, pin) =
                (catalogue(here), catalogue(there), Version(installed.into()), pin.map(|it: &str| Version(it.into())));
            let crossing = Crossing {
                name,
                installed: &installed,
                pin: pin.as_ref(),
                here: ("1.33", &here),
                there: ("1.34", &there),
            };
            assert_eq!(crossing.before_upgrade().map(|it| it.0).as_deref(), expected, "{case}");
        }
    }

    #[test]
    fn for_a_rollback() {
        for (case, installed, pin, here, there, expected) in [
            ("it suits both", "1.2", None, "1.2", "1.1 1.2", None),
            ("to the default", "1.4", None, "1.4 1.2 1.3", "1.2 1.3", Some(("1.2", true))),
            ("to the pin", "1.4", Some("1.3"), "1.4 1.2 1.3", "1.2 1.3", Some(("1.3", true))),
            ("to what EKS takes now", "1.4", None, "1.4 1.3", "1.2 1.3", Some(("1.3", true))),
            ("only afterwards", "1.4", None, "1.4", "1.2 1.3", Some(("1.2", false))),
            ("withdrawn from both", "1.2", None, "1.3", "1.3 1.1", None),
        ] {
            let (here, there, installed, pin) =
                (catalogue(here), catalogue(there), Version(installed.into()), pin.map(|it: &str| Version(it.into())));
            let crossing = Crossing {
                name: "coredns",
                installed: &installed,
                pin: pin.as_ref(),
                here: ("1.34", &here),
                there: ("1.33", &there),
            };
            assert_eq!(
                crossing.for_rollback(),
                expected.map(|(version, is_before): (&str, bool)| (Version(version.into()), is_before)),
                "{case}"
            );
        }
    }
}
