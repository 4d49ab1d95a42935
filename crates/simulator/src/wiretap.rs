//! With `FITOUT_SIM_WIRETAP=FOLDER`, writes each distinct call of an AWS API as it went over the wire, so that a program
//! which shares nothing with the simulator can judge both sides.

use std::{
    collections::HashSet,
    fs::File,
    io::Write,
    path::Path,
    sync::{LazyLock, Mutex, PoisonError},
};

use bytes::Bytes;
use http::{Request, Response};
use serde_json::json;

use crate::core::{state::hash, wire::Call};

const SERVICES: [&str; 12] = [
    "autoscaling",
    "cloudformation",
    "ec2",
    "eks",
    "elasticloadbalancing",
    "events",
    "iam",
    "lambda",
    "logs",
    "ssm",
    "states",
    "sts",
];

/// A file, with the hashes of the lines that it holds.
type Tap = (File, HashSet<u64>);

static TAP: LazyLock<Option<Mutex<Tap>>> = LazyLock::new(|| {
    let path = Path::new(&std::env::var_os("FITOUT_SIM_WIRETAP")?).join(format!("{}.jsonl", std::process::id()));
    let file = File::options().create(true).append(true).open(&path);
    let file = file.inspect_err(|error| eprintln!("cannot write {}: {error}", path.display())).ok()?;
    Some(Mutex::new((file, HashSet::new())))
});

pub fn record(call: &Call, request: &Request<Bytes>, response: &Response<Bytes>) {
    let is_of_an_api =
        SERVICES.contains(&call.service.as_str()) && !["Respond", "Invoke"].contains(&call.operation.as_str());
    let Some(tap) = TAP.as_ref().filter(|_| is_of_an_api) else { return };
    let line = json!({
        "service": call.service, "operation": call.operation, "method": request.method().as_str(),
        "path": request.uri().path_and_query().map(|it| it.as_str()), "body": String::from_utf8_lossy(request.body()),
        "status": response.status().as_u16(), "reply": String::from_utf8_lossy(response.body()),
        "errorType": response.headers().get("x-amzn-errortype").and_then(|it| it.to_str().ok()),
    });
    let (line, (file, seen)) = (format!("{line}\n"), &mut *tap.lock().unwrap_or_else(PoisonError::into_inner));
    if seen.insert(hash(&line))
        && let Err(error) = file.write_all(line.as_bytes())
    {
        eprintln!("cannot write to the wiretap: {error}");
    }
}
