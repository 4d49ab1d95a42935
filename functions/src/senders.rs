//! What an account may ask the hub for.

use fitout_access::Environment;
use fitout_model::{
    base::{call::CallError, member_role::MemberRole},
    fleet::{
        hub::{DESTROY_TAG, Hub},
        layout::Target,
        request::Request,
        trigger::check_sender,
    },
};
use serde_json::Value;

/// Why `sender` may not have this run, if it may not.
pub(crate) async fn refusal(
    environment: &Environment,
    hub: &Hub,
    sender: &str,
    input: &Value,
) -> Result<Option<String>, CallError> {
    if let Err(reason) = check_sender(hub, sender, input) {
        return Ok(Some(reason));
    }
    let Some(request) = Request::parse(input).ok().filter(|it| it.deletes() && sender != hub.account) else {
        return Ok(None);
    };
    let target = Target {
        cluster: request.cluster.unwrap_or_default(),
        account: sender.into(),
        region: request.region.unwrap_or_default(),
    };
    let reader = environment.connect(&target, MemberRole::Read, "trigger").await?.role(MemberRole::Read.name()).await?;
    let is_allowed = reader.is_some_and(|role| role.tags.get(DESTROY_TAG).is_some_and(|value| value == "true"));
    Ok((!is_allowed).then(|| {
        format!(
            "account {sender} may ask for a destroy or a prune only if its member stack has AllowDestroyRequests=true"
        )
    }))
}
