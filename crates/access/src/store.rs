//! Where a run keeps what is too large for the state machine's payload.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use aws_config::SdkConfig;
use bytes::Bytes;
use fitout_model::{
    call::{CallError, Fault},
    observed::Answer,
};

use crate::error::{OrCallError, causes, if_found};

const MEMORY_SCHEME: &str = "memory:";

#[derive(Clone, Debug)]
pub enum Store {
    Memory(Arc<Mutex<HashMap<String, Bytes>>>),
    Bucket { client: aws_sdk_s3::Client, name: String },
}

impl Store {
    pub fn memory() -> Self {
        Self::Memory(Arc::default())
    }

    pub fn bucket(config: &SdkConfig, name: &str) -> Self {
        Self::Bucket { client: s3_client(config), name: name.into() }
    }

    pub async fn get(&self, key: &str) -> Answer<Bytes> {
        match self {
            Self::Memory(objects) => Ok(objects.lock().unwrap_or_else(PoisonError::into_inner).get(key).cloned()),
            Self::Bucket { client, name } => {
                let Some(reply) = if_found(client.get_object().bucket(name).key(key).send().await.or_call_error())?
                else {
                    return Ok(None);
                };
                let body = reply.body.collect().await.map_err(|error| CallError {
                    service: "s3",
                    operation: "GetObject",
                    fault: Fault::Unreachable,
                    code: "NoReply".into(),
                    message: causes(&error),
                })?;
                Ok(Some(body.into_bytes()))
            }
        }
    }

    /// How `read_uri` is asked for `key`.
    pub fn uri_of(&self, key: &str) -> String {
        match self {
            Self::Memory(_) => format!("{MEMORY_SCHEME}{key}"),
            Self::Bucket { name, .. } => format!("s3://{name}/{key}"),
        }
    }

    /// Reads `s3://bucket/key` from any bucket. A URI of no known form names nothing.
    pub async fn read_uri(&self, config: &SdkConfig, uri: &str) -> Answer<Bytes> {
        match (uri.strip_prefix("s3://").and_then(|rest| rest.split_once('/')), uri.strip_prefix(MEMORY_SCHEME), self) {
            (Some((bucket, key)), _, _) => Self::bucket(config, bucket).get(key).await,
            (None, Some(key), Self::Memory(_)) => self.get(key).await,
            _ => Ok(None),
        }
    }

    pub async fn put(&self, key: &str, body: Vec<u8>) -> Result<(), CallError> {
        match self {
            Self::Memory(objects) => {
                drop(objects.lock().unwrap_or_else(PoisonError::into_inner).insert(key.into(), body.into()))
            }
            Self::Bucket { client, name } => {
                let request = client.put_object().bucket(name).key(key).content_type("application/json");
                request.body(body.into()).send().await.or_call_error()?;
            }
        }
        Ok(())
    }
}

/// An endpoint that is not AWS's has no DNS name for each bucket.
fn s3_client(config: &SdkConfig) -> aws_sdk_s3::Client {
    aws_sdk_s3::Client::from_conf(
        aws_sdk_s3::config::Builder::from(config).force_path_style(config.endpoint_url().is_some()).build(),
    )
}
