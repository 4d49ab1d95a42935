//! Secrets Manager, and ECR's login.

use serde_json::json;

use crate::core::{
    state::State,
    wire::{Call, Reply, fault, not_simulated},
};

impl State {
    pub fn secrets(&self, call: &Call) -> Reply {
        match (call.operation.as_str(), self.world.secrets.get(call.text("SecretId"))) {
            ("GetAuthorizationToken", _) => {
                Ok(json!({"authorizationData": [{"authorizationToken": "QVdTOnNpbXVsYXRlZA=="}]}))
            }
            ("GetSecretValue", Some(text)) => Ok(json!({"SecretString": text})),
            ("GetSecretValue", None) => {
                fault(400, "ResourceNotFoundException", "Secrets Manager can't find the specified secret.")
            }
            _ => not_simulated(call),
        }
    }
}
