//! The file's documents besides the ClusterConfig and the ENIConfigs.

use crate::{
    base::{code::Code, names::ObjectName, problem::did_you_mean},
    file::{fields::Fields, reader::Reader},
    kinds::{
        addon::{Addon, known_names},
        manifest::{Manifest, ObjectRef, Rank, read_manifests},
        release::{RELEASE_API_VERSION, Release, read_release},
    },
};

/// Each is on record in one ConfigMap, which holds 1 MiB.
const MAX_OBJECTS: usize = 500;
const MAX_RELEASES: usize = 50;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AppSpec {
    pub manifests: Vec<Manifest>,
    /// With those that the `karpenter` section implies.
    pub releases: Vec<Release>,
}

/// What an entry of `dependsOn` names.
pub enum Prerequisite<'s> {
    Release(&'s Release),
    Object(&'s Manifest),
    Addon(&'s str),
}

/// `implied` are the releases of the `karpenter` section.
pub fn read_document(fields: &Fields, implied: &[Release]) -> Option<AppSpec> {
    let is_a_release = match fields.filled("apiVersion") {
        Some(version) => {
            version.starts_with("fitout/") && fields.choice("apiVersion", &[(RELEASE_API_VERSION, ())]).is_some()
        }
        None => false,
    };
    Some(match is_a_release {
        true => AppSpec { releases: vec![read_release(fields, implied)?], ..AppSpec::default() },
        false => AppSpec { manifests: read_manifests(fields)?, ..AppSpec::default() },
    })
}

impl AppSpec {
    pub fn of(documents: Vec<Self>, implied: Vec<Release>) -> Self {
        let (manifests, releases): (Vec<_>, Vec<_>) =
            documents.into_iter().map(|it| (it.manifests, it.releases)).unzip();
        let (mut manifests, mut releases) = (manifests.concat(), releases.concat());
        let is_stated = |it: &Release| releases.iter().any(|stated| stated.purpose == it.purpose);
        releases.extend(Vec::from_iter(implied.into_iter().filter(|it| !is_stated(it))));
        manifests.sort_by_cached_key(|it| (it.object.rank(), it.object.clone()));
        releases.sort_by(|a, b| a.name.cmp(&b.name));
        Self { manifests, releases }
    }

    pub fn is_empty(&self) -> bool {
        self.manifests.is_empty() && self.releases.is_empty()
    }

    pub fn prerequisite<'s>(&'s self, of: &Release, name: &'s str) -> Prerequisite<'s> {
        let release =
            self.releases.iter().find(|it| it.name != of.name && (it.name.name == name || it.name.to_string() == name));
        let object = || self.manifests.iter().find(|it| it.object.is_called(name)).map(Prerequisite::Object);
        release.map(Prerequisite::Release).or_else(object).unwrap_or(Prerequisite::Addon(name))
    }

    /// `accounts` are the service accounts that the `iam` section creates, each with its entry.
    pub fn check(&self, reader: &Reader, addons: &[Addon], accounts: Vec<(ObjectName, &String)>) {
        for (count, most, what) in
            [(self.manifests.len(), MAX_OBJECTS, "objects"), (self.releases.len(), MAX_RELEASES, "releases")]
        {
            if count > most {
                let fix = format!("Keep up to {most}, and leave the rest to a chart or a GitOps tool.");
                return reader.problem(Code::InvalidValue, "", format!("{count} {what} are too many"), fix);
            }
        }
        let of_accounts =
            accounts.iter().map(|(it, path)| (ObjectRef::new("v1", "ServiceAccount", &it.namespace, &it.name), *path));
        let named = |(it, path): (ObjectRef, _)| {
            (format!("{} {}", it.in_scope(it.is_namespaced() != Some(false)), it.group()).trim().to_owned(), path)
        };
        let declared = std::collections::BTreeMap::from_iter(of_accounts.map(named));
        reader.refuse_repeats(
            "object",
            declared.into_iter().chain(self.manifests.iter().map(|it| named((it.object.clone(), &it.path)))),
        );
        reader.refuse_repeats("release", self.releases.iter().map(|it| (it.name.name.clone(), &it.path)));
        let names = || {
            let of_addons = addons.iter().map(|it| it.name.as_str()).chain(known_names().map(|name| name as &str));
            of_addons.chain(self.releases.iter().map(|it| it.name.name.as_str()))
        };
        for (release, name) in self.releases.iter().flat_map(|it| it.depends_on.iter().map(move |name| (it, name))) {
            let refuse = |code, why: &str, fix: String| {
                let message = format!("{} depends on {name}, {why}", release.name.name);
                reader.problem(code, &format!("{}.spec.dependsOn", release.path), message, fix)
            };
            let is_late = match self.prerequisite(release, name) {
                Prerequisite::Release(it) => !it.before_compute,
                Prerequisite::Object(it) => it.object.rank() > Rank::Configuration,
                Prerequisite::Addon(name) if names().any(|it| it == name) => false,
                Prerequisite::Addon(name) => {
                    let fix = "Name a release, an add-on, or an object of the file as KIND/NAME.".into();
                    let fix = did_you_mean(name, names()).map_or(fix, |near| format!("Did you mean `{near}`?"));
                    return refuse(Code::DependencyMissing, "which the file does not have", fix);
                }
            };
            if is_late && release.before_compute {
                refuse(
                    Code::DependencyCycle,
                    "which waits for the nodes that wait for it",
                    "Remove that, or `beforeCompute`.".into(),
                );
            }
        }
    }
}
