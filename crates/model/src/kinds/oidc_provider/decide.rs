//! Creating and deleting the provider.

use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::AsRefStr;

use crate::{
    base::{
        change::{Change, Impact},
        policy::trust::AUDIENCE,
        text::TextMap,
    },
    engine::{
        decision::{Decision, Situation, Verdict},
        resource::{Effects, Removal, Resource, Step},
    },
};

#[derive(Clone, Debug, PartialEq)]
pub struct LiveProvider {
    pub audiences: Vec<String>,
    pub tags: TextMap,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredProvider {
    pub tags: TextMap,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderRemoval {
    pub arn: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum ProviderStep {
    CreateOidcProvider { issuer: String, tags: TextMap },
    AddOidcAudience { arn: String },
    DeleteOidcProvider { arn: String },
}

impl Step for ProviderStep {
    fn effects(&self) -> Effects {
        match self {
            Self::CreateOidcProvider { issuer, .. } => Effects::creation([("issuer", json!(issuer))]),
            Self::AddOidcAudience { .. } => Effects::of(Change::added("audiences", AUDIENCE)),
            Self::DeleteOidcProvider { .. } => Effects::deletion(Impact::Deletes),
        }
    }
}

impl Resource for DesiredProvider {
    type Live = Option<LiveProvider>;
    type Step = ProviderStep;
    type Memory = ();

    fn decide(
        &self,
        live: &Option<LiveProvider>,
        (): &(),
        Situation { cluster, .. }: &Situation,
    ) -> Verdict<ProviderStep> {
        let step = match live {
            None => Some(ProviderStep::CreateOidcProvider {
                issuer: cluster.issuer.clone().unwrap_or_default(),
                tags: self.tags.clone(),
            }),
            Some(live) if live.audiences.iter().any(|audience| audience == AUDIENCE) => None,
            Some(_) => Some(ProviderStep::AddOidcAudience { arn: cluster.oidc_provider_arn() }),
        };
        Decision::act_or_ready(Vec::from_iter(step)).into()
    }
}

impl Resource for ProviderRemoval {
    type Live = Option<LiveProvider>;
    type Step = ProviderStep;
    type Memory = ();

    fn decide(&self, live: &Option<LiveProvider>, (): &(), situation: &Situation) -> Verdict<ProviderStep> {
        let delete =
            |live: &LiveProvider| situation.delete_if_ours(&live.tags, || Decision::Act(vec![self.deletion()]));
        live.as_ref().map_or(Decision::Ready, delete).into()
    }
}

impl Removal for ProviderRemoval {
    fn deletion(&self) -> ProviderStep {
        ProviderStep::DeleteOidcProvider { arn: self.arn.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::kind::Kind,
        engine::testing::{Scene, our_tags},
    };

    #[test]
    fn a_provider_gains_the_audience_and_goes_only_if_it_is_ours() {
        let provider = |audience: &str, tags| Some(LiveProvider { audiences: vec![audience.into()], tags });
        for (live, wanted, removed) in [
            (None, "CreateOidcProvider", "ready"),
            (provider(AUDIENCE, our_tags()), "ready", "DeleteOidcProvider"),
            (provider("other", TextMap::new()), "AddOidcAudience", "name-taken"),
        ] {
            let scene = Scene::of(Kind::OidcProvider);
            assert_eq!(scene.decide(&DesiredProvider { tags: our_tags() }, &live), wanted);
            assert_eq!(scene.decide(&ProviderRemoval { arn: "arn".into() }, &live), removed);
        }
    }
}
