//! S3 objects, path-style, with conditional writes. Every bucket exists, and nothing here is saved with the world.

use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Value, json};

use crate::{
    state::{State, hash},
    wire::{Call, encode, fault, header, not_simulated, response, unescape},
};

pub fn decode(request: &Request<Bytes>) -> Option<(String, Value)> {
    let (bucket, key) = request.uri().path().strip_prefix('/')?.split_once('/').filter(|(_, key)| !key.is_empty())?;
    let operation = match request.method().as_str() {
        "GET" => "GetObject",
        "PUT" => "PutObject",
        "DELETE" => "DeleteObject",
        _ => return None,
    };
    Some((operation.into(), json!({"Bucket": bucket, "Key": unescape(key)})))
}

fn entity_tag(body: &Bytes) -> String {
    format!("\"{:016x}\"", hash(body))
}

impl State {
    pub fn s3(&mut self, call: &Call, request: &Request<Bytes>) -> Response<Bytes> {
        let key = format!("{}/{}", call.text("Bucket"), call.text("Key"));
        let current = self.objects.get(&key).cloned();
        let no_such_key = || encode(call, &fault(404, "NoSuchKey", "The specified key does not exist."));
        let is_unmet = match (&current, header(request, "if-match")) {
            (None, Some(_)) => return no_such_key(),
            (Some(body), Some(wanted)) => entity_tag(body) != wanted,
            (current, None) => current.is_some() && header(request, "if-none-match") == Some("*"),
        };
        match call.operation.as_str() {
            _ if is_unmet => encode(
                call,
                &fault(412, "PreconditionFailed", "At least one of the pre-conditions you specified did not hold"),
            ),
            "GetObject" => {
                current.map_or_else(no_such_key, |body| response(200, &[("etag", &entity_tag(&body))], body))
            }
            "PutObject" => {
                self.objects.insert(key, request.body().clone());
                response(200, &[("etag", &entity_tag(request.body()))], "")
            }
            "DeleteObject" => {
                self.objects.remove(&key);
                response(204, &[], "")
            }
            _ => encode(call, &not_simulated(call)),
        }
    }
}
