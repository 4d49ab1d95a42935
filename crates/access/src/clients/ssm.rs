//! Parameter Store, which holds a cluster's lock and the note of its last run, and AWS's newest image releases.

use fitout_model::{
    base::call::{CallError, Fault},
    engine::questions::Answer,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    clients::{paging, thin::Service},
    environment::Aws,
    error::{if_found, missing},
};

const SSM: Service = Service { name: "ssm", id: "SSM" };

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Parameter {
    name: String,
    value: String,
}

impl Parameter {
    fn read<T: DeserializeOwned>(&self, operation: &'static str) -> Result<T, CallError> {
        serde_json::from_str(&self.value).map_err(|_| CallError {
            service: SSM.name,
            operation,
            fault: Fault::Rejected,
            code: "UnexpectedValue".into(),
            message: format!("the parameter {} does not hold what fitout writes there; delete it", self.name),
        })
    }
}

impl Aws {
    async fn ssm<T: DeserializeOwned>(&self, operation: &'static str, request: Value) -> Result<T, CallError> {
        self.json_call(SSM, "AmazonSSM", operation, request).await
    }

    async fn raw_parameter(&self, name: &str) -> Answer<Parameter> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Reply {
            parameter: Parameter,
        }
        Ok(if_found(self.ssm::<Reply>("GetParameter", json!({"Name": name})).await)?.map(|reply| reply.parameter))
    }

    pub async fn public_parameter(&self, name: &str) -> Answer<String> {
        Ok(self.raw_parameter(name).await?.map(|it| it.value))
    }

    pub(crate) async fn decrypted_parameter(&self, name: &str) -> Result<String, CallError> {
        let reply = self.ssm::<Value>("GetParameter", json!({"Name": name, "WithDecryption": true})).await;
        let reply = reply.map_err(|error| CallError { message: format!("{name}: {}", error.message), ..error })?;
        reply["Parameter"]["Value"]
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| missing(SSM.name, "GetParameter", "a value"))
    }

    pub async fn parameter<T: DeserializeOwned>(&self, name: &str) -> Answer<T> {
        self.raw_parameter(name).await?.map(|it| it.read("GetParameter")).transpose()
    }

    pub async fn parameters_under<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, CallError> {
        const LIST: &str = "GetParametersByPath";
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Page {
            parameters: Option<Vec<Parameter>>,
            next_token: Option<String>,
        }
        let page = async |token: Option<String>| {
            let request = token.map_or(json!({"Path": path}), |token| json!({"Path": path, "NextToken": token}));
            self.ssm(LIST, request).await.map(|page: Page| (page.parameters, page.next_token))
        };
        paging::whole((SSM.name, LIST), |it: &Parameter| it.name.clone(), page)
            .await?
            .iter()
            .map(|it| it.read(LIST))
            .collect()
    }

    async fn write_parameter(&self, name: &str, value: &impl Serialize, overwrite: bool) -> Result<(), CallError> {
        let request =
            json!({"Name": name, "Type": "String", "Value": json!(value).to_string(), "Overwrite": overwrite});
        self.ssm::<Value>("PutParameter", request).await.map(drop)
    }

    pub async fn put_parameter(&self, name: &str, value: &impl Serialize) -> Result<(), CallError> {
        self.write_parameter(name, value, true).await
    }

    /// Returns false if it exists, which may be through an attempt of this call whose reply was lost.
    pub async fn create_parameter(&self, name: &str, value: &impl Serialize) -> Result<bool, CallError> {
        match self.write_parameter(name, value, false).await {
            Err(error) if error.code == "ParameterAlreadyExists" => Ok(false),
            created => created.map(|()| true),
        }
    }

    pub async fn delete_parameter(&self, name: &str) -> Result<(), CallError> {
        if_found(self.ssm::<Value>("DeleteParameter", json!({"Name": name})).await).map(drop)
    }
}
