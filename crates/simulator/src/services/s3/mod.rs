//! S3 objects, path-style, with conditional writes. Every bucket exists, and nothing here is saved with the world.

use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Value, json};

use crate::core::{
    state::{State, hash},
    wire::{Call, element, encode, fault, header, not_simulated, query, response, unescape},
};

pub fn decode(request: &Request<Bytes>) -> Option<(String, Value)> {
    let path = request.uri().path().strip_prefix('/')?;
    let Some((bucket, key)) = path.split_once('/').filter(|(_, key)| !key.is_empty()) else {
        let mut members: Value = query(request).collect();
        members["Bucket"] = path.trim_end_matches('/').into();
        return (members["list-type"] == "2").then(|| ("ListObjectsV2".into(), members));
    };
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
    fn list_objects(&self, call: &Call) -> Response<Bytes> {
        let bucket = format!("{}/", call.text("Bucket"));
        let keys = self
            .objects
            .keys()
            .filter_map(|key| key.strip_prefix(&bucket))
            .filter(|key| key.starts_with(call.text("prefix")));
        let (page, next) =
            self.page(keys.map(|key| json!({"Key": key})).collect(), &call.request["continuation-token"], &Value::Null);
        let contents: String = page.iter().map(|object| element("Contents", object, "")).collect();
        let more =
            element("IsTruncated", &json!(next.is_some()), "") + &element("NextContinuationToken", &json!(next), "");
        response(200, &[], format!("<ListBucketResult>{contents}{more}</ListBucketResult>"))
    }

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
            "ListObjectsV2" => self.list_objects(call),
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
