//! The protocols. Every request becomes JSON with the API's own member names, and every reply starts as JSON.

use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Map, Value, json};

use crate::core::world::TextMap;

pub struct Call {
    pub service: String,
    pub operation: String,
    pub request: Value,
    pub region: String,
    /// The name of the role that signed it.
    pub caller: String,
    /// The scheme and host that the client used.
    pub origin: String,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub status: u16,
    pub code: String,
    pub message: String,
}

pub type Reply = Result<Value, Fault>;

pub fn fault<T>(status: u16, code: &str, message: impl Into<String>) -> Result<T, Fault> {
    Err(Fault { status, code: code.into(), message: message.into() })
}

pub fn not_simulated<T>(call: &Call) -> Result<T, Fault> {
    fault(400, "UnsupportedOperation", format!("The simulator does not implement {}:{}", call.service, call.operation))
}

impl Call {
    pub fn text(&self, member: &str) -> &str {
        self.request[member].as_str().unwrap_or_default()
    }

    pub fn optional(&self, member: &str) -> Option<String> {
        self.request[member].as_str().map(str::to_owned)
    }

    pub fn is_write(&self) -> bool {
        let is_read =
            ["GET ", "Get", "List", "Describe", "AssumeRole"].iter().any(|verb| self.operation.starts_with(verb));
        // What an invocation carries has a line of its own.
        !is_read
            && !["s3", "ssm", "states"].contains(&self.service.as_str())
            && !["PutEvents", "Respond", "Invoke"].contains(&self.operation.as_str())
    }
}

/// A lone value counts as a list of one, as in policy documents.
pub fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

pub fn texts(value: &Value) -> Vec<&str> {
    list(value).iter().filter_map(Value::as_str).collect()
}

/// Tags as EKS sends them, a map, or as IAM and EC2 do, a list of pairs.
pub fn text_map(value: &Value) -> TextMap {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    match value {
        Value::Object(members) => members.iter().map(|(key, value)| (key.clone(), text(value))).collect(),
        pairs => list(pairs).iter().map(|pair| (text(&pair["Key"]), text(&pair["Value"]))).collect(),
    }
}

pub fn header<'a>(request: &'a Request<Bytes>, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}

pub fn query(request: &Request<Bytes>) -> impl Iterator<Item = (String, String)> {
    form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned()
}

pub fn unescape(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Finds the operation in a table of `METHOD /path/{member} Operation` lines, with its path and query members.
pub fn route(table: &str, request: &Request<Bytes>, path: &str) -> Option<(String, Map<String, Value>)> {
    let segments: Vec<&str> = path.split('/').collect();
    table.lines().find_map(|line| {
        let [method, pattern, operation] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let mut members: Map<String, Value> = query(request).map(|(key, value)| (key, value.into())).collect();
        (method == request.method() && pattern.split('/').count() == segments.len()).then_some(())?;
        for (wanted, segment) in pattern.split('/').zip(&segments) {
            match wanted.strip_prefix('{') {
                Some(name) => drop(members.insert(name.trim_end_matches('}').into(), unescape(segment).into())),
                None => (wanted == *segment).then_some(())?,
            }
        }
        Some((operation.to_owned(), members))
    })
}

/// `Tags.member.1.Key=a` (IAM) and `Tag.1.Key=a` (EC2) both become `{"Tags": [{"Key": "a"}]}`.
pub fn unflatten(form: &[u8]) -> Value {
    const MAX_LIST: usize = 1000;
    let mut root = json!({});
    for (key, value) in form_urlencoded::parse(form) {
        let parts: Vec<&str> = key.split('.').take(16).collect();
        let position =
            |index: usize| parts.get(index)?.parse::<usize>().ok().filter(|number| (1..=MAX_LIST).contains(number));
        let mut slot = &mut root;
        for (index, part) in parts.iter().enumerate().filter(|(_, part)| **part != "member") {
            slot = match position(index) {
                Some(number) => {
                    let mut items = slot.as_array().cloned().unwrap_or_default();
                    items.resize(items.len().max(number), Value::Null);
                    *slot = items.into();
                    &mut slot[number - 1]
                }
                None => {
                    if !slot.is_object() {
                        *slot = json!({});
                    }
                    &mut slot[format!(
                        "{part}{}",
                        if position(index + 1).is_some() && !part.ends_with('s') { "s" } else { "" }
                    )]
                }
            };
        }
        *slot = value.into_owned().into();
    }
    root
}

/// `{"$each": […]}` repeats the element itself.
pub fn element(name: &str, value: &Value, item: &str) -> String {
    let content = match value {
        Value::Null => return String::new(),
        Value::Object(members) if members.contains_key("$each") => {
            return list(&value["$each"]).iter().map(|each| element(name, each, item)).collect();
        }
        Value::Object(members) => members.iter().map(|(key, member)| element(key, member, item)).collect(),
        Value::Array(items) => items.iter().map(|each| element(item, each, item)).collect(),
        Value::String(text) => quick_xml::escape::escape(text.as_str()).into_owned(),
        other => other.to_string(),
    };
    format!("<{name}>{content}</{name}>")
}

pub fn response(status: u16, headers: &[(&'static str, &str)], body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status.try_into().unwrap_or(http::StatusCode::INTERNAL_SERVER_ERROR);
    for (name, value) in headers {
        response.headers_mut().extend(value.parse().ok().map(|value| (http::HeaderName::from_static(name), value)));
    }
    response
}

pub fn encode(call: &Call, reply: &Reply) -> Response<Bytes> {
    const JSON: (&str, &str) = ("content-type", "application/json");
    let xml = |status: u16, name: &str, value: Value| {
        response(
            status,
            &[("content-type", "text/xml")],
            element(name, &value, if call.service == "ec2" { "item" } else { "member" }),
        )
    };
    let operation = &call.operation;
    match (call.service.as_str(), reply) {
        ("lambda", Ok(Value::Null)) => response(204, &[], ""),
        (_, Ok(Value::Null)) if ["autoscaling", "cloudformation"].contains(&call.service.as_str()) => {
            xml(200, &format!("{operation}Response"), json!({}))
        }
        ("ec2", Ok(value)) => xml(200, &format!("{operation}Response"), value.clone()),
        ("iam" | "sts" | "cloudformation" | "autoscaling" | "elasticloadbalancing", Ok(value)) => {
            xml(200, &format!("{operation}Response"), json!({format!("{operation}Result"): value}))
        }
        (_, Ok(value)) => response(200, &[JSON], value.to_string()),
        (service, Err(Fault { status, code, message })) => {
            let error = json!({"Code": code, "Message": message});
            match service {
                "ec2" => xml(*status, "Response", json!({"Errors": {"Error": error}})),
                "iam" | "sts" | "cloudformation" | "autoscaling" | "elasticloadbalancing" => {
                    xml(*status, "ErrorResponse", json!({"Error": error}))
                }
                "ssm" | "logs" | "sqs" | "secretsmanager" | "ecr" | "events" => {
                    response(*status, &[JSON], json!({"__type": code, "message": message}).to_string())
                }
                "s3" => xml(*status, "Error", error),
                "kubernetes" => {
                    let body = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": code, "message": message, "code": status});
                    response(*status, &[JSON], body.to_string())
                }
                _ => response(*status, &[JSON, ("x-amzn-errortype", code)], json!({"message": message}).to_string()),
            }
        }
    }
}
