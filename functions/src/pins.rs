//! What a rollout fixes once. Whichever of its runs looks something up first, in the plan or the apply, decides it for all.

use std::collections::BTreeSet;

use fitout_access::Store;
use fitout_model::{
    base::names::digest,
    fleet::{layout::run_key, request::Request},
    kinds::{Lookups, addon::Catalogue},
};
use futures::future::try_join_all;
use serde::{Serialize, de::DeserializeOwned};

use crate::FunctionError;

async fn agree<T: Serialize + DeserializeOwned>(
    store: &Store,
    rollout: &str,
    file: &str,
    ours: &T,
) -> Result<T, FunctionError> {
    Ok(serde_json::from_slice(&store.agree(&run_key(rollout, file), serde_json::to_vec(ours)?).await?)?)
}

/// The blueprint may have been replaced while the plan was being read.
pub(crate) async fn agree_on_blueprint(store: &Store, run: &mut Request) -> Result<(), FunctionError> {
    if let (Some(rollout), Some(name)) = (&run.options.rollout, &run.blueprint) {
        run.spec = agree(store, rollout, &format!("blueprint/{name}.json"), &run.spec).await?;
    }
    Ok(())
}

/// `agreed` holds the names that this pass has already settled.
pub(crate) async fn agree_on_versions(
    store: &Store,
    rollout: &str,
    lookups: &mut Lookups,
    agreed: &mut BTreeSet<String>,
) -> Result<(), FunctionError> {
    let catalogues = lookups
        .addons
        .catalogues
        .present_mut()
        .filter(|((name, kubernetes), _)| agreed.insert(format!("{kubernetes}/{name}")));
    let settle = async |((name, kubernetes), catalogue): (&(String, String), &mut Catalogue)| {
        let ours = (catalogue.versions.clone(), catalogue.default.clone());
        (catalogue.versions, catalogue.default) =
            agree(store, rollout, &format!("catalogue/{kubernetes}/{name}.json"), &ours).await?;
        Ok::<(), FunctionError>(())
    };
    try_join_all(catalogues.map(|each| Box::pin(settle(each)))).await?;
    let charts =
        lookups.releases.digests.present_mut().map(|(chart, it)| (format!("{} {}", chart.source, chart.version), it));
    for (name, package) in charts.filter(|(name, _)| agreed.insert(name.clone())) {
        *package = agree(store, rollout, &format!("charts/{}.json", digest(&[&name], 16)), package).await?;
    }
    for (name, release) in
        lookups.groups.image_releases.present_mut().filter(|(name, _)| agreed.insert((*name).clone()))
    {
        *release = agree(store, rollout, &format!("images/{}.json", digest(&[name], 16)), release).await?;
    }
    Ok(())
}
