//! Which way a run takes the control plane.

use crate::{
    base::{cluster::Cluster, code::Code, problem::Problem},
    engine::options::Options,
    kinds::node_group::minor,
};

/// More minor versions than EKS has ever supported at once, so that a typo asks for no more reads than that.
const MAX_HOPS: u64 = 10;

/// Minor versions. They are equal for a cluster that has arrived, whose nodes and add-ons may not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub from: u64,
    pub to: u64,
    pub goes_back: bool,
}

/// Such as `1.33`.
pub fn kubernetes(minor: u64) -> String {
    format!("1.{minor}")
}

impl Route {
    /// `wanted` is the file's version. `None` if the run leaves the control plane where it is.
    pub fn of(wanted: Option<&str>, cluster: &Cluster, options: &Options) -> Result<Option<Self>, Problem> {
        if !cluster.exists() || options.destroy || options.is_unattended || !(options.upgrade || options.rollback) {
            return Ok(None);
        }
        let refusal = |code, message: String, fix: &str| {
            Err(Problem::new(code, &cluster.name, message, fix).at("metadata.version"))
        };
        let (from, goes_back) = (minor(&cluster.version), options.rollback);
        match wanted.map_or(from, minor) {
            _ if goes_back && wanted.is_none() => refusal(
                Code::MissingField,
                "the file names no version to go back to".into(),
                "Set `metadata.version` to the one before the cluster's.",
            ),
            to if goes_back && to + 1 < from => refusal(
                Code::InvalidValue,
                format!("EKS rolls back by one minor version, and the cluster runs {}", cluster.version),
                &format!("Set `metadata.version` to \"{}\".", kubernetes(from - 1)),
            ),
            to if !goes_back && to > from + MAX_HOPS => refusal(
                Code::InvalidValue,
                format!("EKS offers no Kubernetes {}", kubernetes(to)),
                "Correct `metadata.version`.",
            ),
            to => Ok((to == from || (to < from) == goes_back).then_some(Self { from, to, goes_back })),
        }
    }

    /// The versions that the control plane reaches, in order.
    pub fn stops(self) -> Vec<u64> {
        if self.to < self.from { vec![self.to] } else { (self.from + 1..=self.to).collect() }
    }

    pub fn moves(self) -> bool {
        self.from != self.to
    }

    /// `cluster` at the end of it.
    pub fn arrival(self, cluster: &Cluster) -> Cluster {
        Cluster { version: kubernetes(self.to), ..cluster.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::cluster::ControlPlaneStatus;

    #[test]
    fn only_a_flag_moves_a_control_plane_and_only_its_own_way() {
        let cluster = Cluster { version: "1.33".into(), status: ControlPlaneStatus::Active, ..Cluster::example() };
        for (flags, wanted, expected) in [
            ("", Some("1.35"), Ok(None)),
            ("upgrade", Some("1.35"), Ok(Some(vec![34, 35]))),
            ("upgrade event", Some("1.35"), Ok(None)),
            ("upgrade", Some("1.32"), Ok(None)),
            ("upgrade", None, Ok(Some(vec![]))),
            ("upgrade", Some("1.133"), Err(Code::InvalidValue)),
            ("rollback", Some("1.32"), Ok(Some(vec![32]))),
            ("rollback", Some("1.34"), Ok(None)),
            ("rollback", Some("1.31"), Err(Code::InvalidValue)),
            ("rollback", None, Err(Code::MissingField)),
        ] {
            let [upgrade, rollback, is_unattended] = ["upgrade", "rollback", "event"].map(|it| flags.contains(it));
            let route =
                Route::of(wanted, &cluster, &Options { upgrade, rollback, is_unattended, ..Options::default() });
            assert_eq!(route.map(|it| it.map(Route::stops)).map_err(|it| it.code), expected, "{flags} {wanted:?}");
        }
    }
}
