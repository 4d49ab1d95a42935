//! Lambda, which runs the relay.

use base64::{Engine, engine::general_purpose::STANDARD};
use fitout_model::{
    base::{call::CallError, change::words, configuration::overlaid, policy::as_list, text::TextMap},
    engine::questions::Answer,
    kinds::relay::{FunctionSettings, FunctionState, LiveFunction},
};
use serde_json::{Value, json};

use super::{
    retry,
    signing::unsendable,
    thin::{Line, Service},
};
use crate::{
    environment::Aws,
    error::{if_found, missing},
};

pub(crate) const LAMBDA: Service = Service { name: "lambda", id: "Lambda" };

/// One attempt. The path follows `functions`.
pub(crate) async fn send(
    line: &Line,
    operation: &'static str,
    (method, path): (&str, &str),
    body: String,
) -> Result<Value, CallError> {
    let reply = line
        .send(
            operation,
            (method, &format!("2015-03-31/functions{path}")),
            &[("content-type", "application/json")],
            body,
        )
        .await?;
    let (status, body) = (reply.status().as_u16(), serde_json::from_str::<Value>(reply.body()));
    match body {
        _ if status == 204 => Ok(Value::Null),
        Ok(body) if status < 300 => Ok(body),
        body => {
            let code = reply
                .headers()
                .get("x-amzn-errortype")
                .and_then(|it| Some(it.to_str().ok()?.split(':').next()?.to_owned()));
            let message = body.ok().and_then(|it| Some(it.get("message").or(it.get("Message"))?.as_str()?.to_owned()));
            Err(LAMBDA.failure(operation, status, code, message.unwrap_or("no message".into())))
        }
    }
}

fn configuration(settings: &FunctionSettings) -> Value {
    json!({
        "Role": settings.role,
        "Environment": {"Variables": settings.variables},
        "VpcConfig": {"SubnetIds": settings.subnets, "SecurityGroupIds": [settings.group]},
    })
}

impl Aws {
    async fn lambda(
        &self,
        operation: &'static str,
        target: (&str, &str),
        body: Option<Value>,
    ) -> Result<Value, CallError> {
        let (line, body) = (self.line_to(LAMBDA, operation).await?, body.map(|it| it.to_string()).unwrap_or_default());
        retry::with_jitter(|error, _| error.is_transient(), async || send(&line, operation, target, body.clone()).await)
            .await
    }

    pub async fn relay_function(&self, name: &str) -> Answer<LiveFunction> {
        let Some(reply) = if_found(self.lambda("GetFunction", ("GET", &format!("/{name}")), None).await)? else {
            return Ok(None);
        };
        let (it, lacks) = (&reply["Configuration"], |what| missing(LAMBDA.name, "GetFunction", what));
        let map = |value: &Value| serde_json::from_value(value.clone()).unwrap_or_default();
        if reply.get("TagsError").is_some() || it["Environment"].get("Error").is_some() {
            return Err(lacks("the function's tags and variables"));
        }
        let state = match it["LastUpdateStatus"].as_str() {
            Some("InProgress") => "Pending",
            Some("Failed") => "Failed",
            _ => it["State"].as_str().ok_or_else(|| lacks("a state"))?,
        };
        Ok(Some(LiveFunction {
            state: state.parse().unwrap_or(FunctionState::Pending),
            reason: words(it.get("LastUpdateStatusReason").unwrap_or(&it["StateReason"])),
            code: words(&it["CodeSha256"]),
            variables: map(&it["Environment"]["Variables"]),
            groups: as_list(it["VpcConfig"].get("SecurityGroupIds")).iter().map(words).collect(),
            tags: map(&reply["Tags"]),
        }))
    }

    /// In base64. infra/build puts it beside the program that creates relays.
    fn relay_zip(&self, operation: &'static str) -> Result<String, CallError> {
        let read = || std::fs::read(std::env::current_exe()?.with_file_name("relay.zip"));
        let zip = if self.kubernetes_in_process { Ok(Vec::new()) } else { read() };
        zip.map(|it| STANDARD.encode(it)).map_err(|error| unsendable(LAMBDA.name, operation, &error))
    }

    pub(crate) async fn create_function(&self, settings: &FunctionSettings, tags: &TextMap) -> Result<(), CallError> {
        let fixed = json!({
            "FunctionName": settings.name,
            "Description": format!("fitout's way to the private endpoint of the EKS cluster {}", self.cluster),
            "Runtime": "provided.al2023", "Handler": "bootstrap", "Architectures": ["x86_64"], "MemorySize": 512, "Timeout": 15,
            "Code": {"ZipFile": self.relay_zip("CreateFunction")?},
            "Tags": tags,
        });
        self.lambda("CreateFunction", ("POST", ""), Some(overlaid(&fixed, &configuration(settings)))).await.map(drop)
    }

    pub(crate) async fn configure_function(&self, settings: &FunctionSettings) -> Result<(), CallError> {
        self.lambda(
            "UpdateFunctionConfiguration",
            ("PUT", &format!("/{}/configuration", settings.name)),
            Some(configuration(settings)),
        )
        .await
        .map(drop)
    }

    pub(crate) async fn update_function_code(&self, name: &str) -> Result<(), CallError> {
        let code = json!({"ZipFile": self.relay_zip("UpdateFunctionCode")?});
        self.lambda("UpdateFunctionCode", ("PUT", &format!("/{name}/code")), Some(code)).await.map(drop)
    }

    pub(crate) async fn delete_function(&self, name: &str) -> Result<(), CallError> {
        self.lambda("DeleteFunction", ("DELETE", &format!("/{name}")), None).await.map(drop)
    }
}
