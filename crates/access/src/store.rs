//! Where a run keeps what is too large for the state machine's payload, or must outlast it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use aws_config::SdkConfig;
use bytes::Bytes;
use fitout_model::{
    base::call::{CallError, Fault},
    engine::questions::Answer,
    fleet::request,
};
use serde_json::Value;

use crate::{
    clients::retry,
    error::{OrCallError, causes, if_found},
};

const MEMORY_SCHEME: &str = "memory:";

#[derive(Clone, Debug)]
pub enum Store {
    Memory(Arc<Mutex<HashMap<String, Bytes>>>),
    Bucket(Bucket),
}

impl Store {
    pub fn memory() -> Self {
        Self::Memory(Arc::default())
    }

    pub async fn get(&self, key: &str) -> Answer<Bytes> {
        match self {
            Self::Memory(objects) => Ok(objects.lock().unwrap_or_else(PoisonError::into_inner).get(key).cloned()),
            Self::Bucket(bucket) => bucket.get(key).await,
        }
    }

    pub async fn put(&self, key: &str, body: Vec<u8>) -> Result<(), CallError> {
        match self {
            Self::Memory(objects) => {
                drop(objects.lock().unwrap_or_else(PoisonError::into_inner).insert(key.into(), body.into()))
            }
            Self::Bucket(bucket) => drop(bucket.put_request(key, body).send().await.or_call_error()?),
        }
        Ok(())
    }

    /// Moves what no execution's history may hold from `input` to files whose keys start with `stem`.
    pub async fn stow(&self, input: Value, stem: &str) -> Result<Value, CallError> {
        let (input, files) = request::stowed(input, stem, |key| self.uri_of(key));
        for (key, text) in files {
            self.put(&key, text.into()).await?;
        }
        Ok(input)
    }

    /// Writes unless someone already has. Returns whichever is stored.
    pub async fn agree(&self, key: &str, body: Vec<u8>) -> Result<Bytes, CallError> {
        match self {
            Self::Memory(objects) => Ok(objects
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(key.into())
                .or_insert(body.into())
                .clone()),
            Self::Bucket(bucket) => {
                if let Some(stored) = self.get(key).await? {
                    return Ok(stored);
                }
                bucket.create(key, body).await?;
                // The write that won may not have finished.
                let unfinished = || CallError {
                    service: "s3",
                    operation: "PutObject",
                    fault: Fault::Transient,
                    code: "Conflict".into(),
                    message: format!("{key} is being written"),
                };
                self.get(key).await?.ok_or_else(unfinished)
            }
        }
    }

    pub async fn keys(&self, prefix: &str) -> Result<Vec<String>, CallError> {
        match self {
            Self::Memory(objects) => Ok(objects
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .keys()
                .filter(|key| key.starts_with(prefix))
                .cloned()
                .collect()),
            Self::Bucket(bucket) => bucket.list(prefix, usize::MAX, |key| Some(key.to_owned())).await,
        }
    }

    pub async fn remove(&self, key: &str) -> Result<(), CallError> {
        match self {
            Self::Memory(objects) => drop(objects.lock().unwrap_or_else(PoisonError::into_inner).remove(key)),
            Self::Bucket(bucket) => {
                drop(bucket.client.delete_object().bucket(&bucket.name).key(key).send().await.or_call_error()?)
            }
        }
        Ok(())
    }

    /// How `read_uri` is asked for `key`.
    pub fn uri_of(&self, key: &str) -> String {
        match self {
            Self::Memory(_) => format!("{MEMORY_SCHEME}{key}"),
            Self::Bucket(bucket) => format!("s3://{}/{key}", bucket.name),
        }
    }

    /// Reads `s3://bucket/key` from any bucket. A URI of no known form names nothing.
    pub async fn read_uri(&self, config: &SdkConfig, uri: &str) -> Answer<Bytes> {
        if let Some(key) = uri.strip_prefix(&self.uri_of("")) {
            return self.get(key).await;
        }
        match uri.strip_prefix("s3://").and_then(|rest| rest.split_once('/')) {
            Some((name, key)) => Self::Bucket(Bucket::new(config, name)).get(key).await,
            None => Ok(None),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Bucket {
    client: aws_sdk_s3::Client,
    name: String,
}

impl Bucket {
    pub fn new(config: &SdkConfig, name: &str) -> Self {
        // An endpoint that is not AWS's has no DNS name for each bucket.
        let config = aws_sdk_s3::config::Builder::from(config).force_path_style(config.endpoint_url().is_some());
        Self { client: retry::client!(aws_sdk_s3, with config), name: name.into() }
    }

    pub async fn get(&self, key: &str) -> Answer<Bytes> {
        let Some(reply) = if_found(self.client.get_object().bucket(&self.name).key(key).send().await.or_call_error())?
        else {
            return Ok(None);
        };
        let cut_short = |error| CallError {
            service: "s3",
            operation: "GetObject",
            fault: Fault::Unreachable,
            code: "NoReply".into(),
            message: causes(&error),
        };
        Ok(Some(reply.body.collect().await.map_err(cut_short)?.into_bytes()))
    }

    fn put_request(
        &self,
        key: &str,
        body: Vec<u8>,
    ) -> aws_sdk_s3::operation::put_object::builders::PutObjectFluentBuilder {
        self.client.put_object().bucket(&self.name).key(key).body(body.into())
    }

    /// Writes nothing if someone else got there first.
    async fn create(&self, key: &str, body: Vec<u8>) -> Result<(), CallError> {
        match self.put_request(key, body).if_none_match("*").send().await.or_call_error() {
            Err(error) if error.fault == Fault::Conflict => Ok(()),
            other => other.map(drop),
        }
    }

    /// The first `most` keys under `prefix` that `choose` accepts.
    pub async fn list<T>(
        &self,
        prefix: &str,
        most: usize,
        choose: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<T>, CallError> {
        let (mut pages, mut chosen) =
            (self.client.list_objects_v2().bucket(&self.name).prefix(prefix).into_paginator().send(), Vec::new());
        while chosen.len() < most
            && let Some(page) = pages.try_next().await.or_call_error()?
        {
            chosen.extend(page.contents().iter().filter_map(|object| choose(object.key()?)));
        }
        chosen.truncate(most);
        Ok(chosen)
    }
}
