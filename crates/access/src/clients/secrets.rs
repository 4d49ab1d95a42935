//! What a chart needs that is secret: values in Secrets Manager and Parameter Store, and a token for ECR.

use fitout_model::{
    base::{
        call::{CallError, Fault},
        cluster::Cluster,
    },
    kinds::release::Reference,
};
use serde_json::{Value, json};

use super::thin::Service;
use crate::{environment::Aws, error::missing};

const SECRETS: Service = Service { name: "secretsmanager", id: "Secrets Manager" };
const ECR: Service = Service { name: "ecr", id: "ECR" };

impl Aws {
    pub(crate) async fn secret(&self, id: &str) -> Result<String, CallError> {
        let region = id.strip_prefix("arn:").and_then(|it| it.split(':').nth(2)).unwrap_or(&self.region);
        let reply = self
            .in_region(region)
            .json_call::<Value>(SECRETS, "secretsmanager", "GetSecretValue", json!({"SecretId": id}))
            .await;
        let reply = reply.map_err(|error| CallError { message: format!("{id}: {}", error.message), ..error })?;
        reply["SecretString"]
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| missing(SECRETS.name, "GetSecretValue", &format!("the text of {id}")))
    }

    /// `AWS:PASSWORD` in base64.
    pub(crate) async fn registry_token(&self, region: &str) -> Result<String, CallError> {
        const OPERATION: &str = "GetAuthorizationToken";
        let reply: Value =
            self.in_region(region).json_call(ECR, "AmazonEC2ContainerRegistry_V20150921", OPERATION, json!({})).await?;
        let token = reply["authorizationData"][0]["authorizationToken"].as_str();
        token.map(str::to_owned).ok_or_else(|| missing(ECR.name, OPERATION, "a token"))
    }

    pub(crate) async fn resolve(&self, reference: &Reference, cluster: &Cluster) -> Result<String, CallError> {
        match reference {
            Reference::Secret { id, key: None } => self.secret(id).await,
            Reference::Secret { id, key: Some(key) } => {
                let members: Value = serde_json::from_str(&self.secret(id).await?).unwrap_or_default();
                let lacking = || CallError {
                    fault: Fault::Rejected,
                    ..missing(SECRETS.name, "GetSecretValue", &format!("`{key}` in {id}"))
                };
                members.get(key).map(|it| it.as_str().map_or(it.to_string(), str::to_owned)).ok_or_else(lacking)
            }
            Reference::Parameter(name) => self.decrypted_parameter(name).await,
            Reference::ClusterEndpoint => Ok(cluster.endpoint.clone()),
            Reference::ClusterHost => Ok(cluster.endpoint.trim_start_matches("https://").into()),
            Reference::Vpc => Ok(cluster.vpc_id.clone()),
        }
    }
}
