//! What the relay's code does with an invocation, from inside the VPC.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{Request, Response};
use miniz_oxide::{deflate::compress_to_vec, inflate::decompress_to_vec_with_limit};
use serde_json::{Value, json};

use crate::core::{
    state::State,
    wire::{Call, Reply, fault, list},
    world::Function,
};

const MAX_PAYLOAD: usize = 6 << 20;

fn request_in(payload: &[u8], endpoint: &str) -> Option<Request<Bytes>> {
    let message: Value = serde_json::from_slice(payload).ok()?;
    let mut request =
        Request::builder().method(message["method"].as_str()?).uri(format!("{endpoint}{}", message["path"].as_str()?));
    for pair in list(&message["headers"]) {
        request = request.header(pair[0].as_str()?, pair[1].as_str()?);
    }
    request
        .body(decompress_to_vec_with_limit(&STANDARD.decode(message["body"].as_str()?).ok()?, 64 << 20).ok()?.into())
        .ok()
}

impl State {
    /// `send` hands a request to the cluster's API.
    pub fn invoke(
        &mut self,
        call: &Call,
        payload: &[u8],
        send: impl Fn(&mut Self, &Request<Bytes>) -> Option<Response<Bytes>>,
    ) -> Reply {
        let function = self.named_function(call)?;
        match function.state.as_str() {
            _ if payload.len() > MAX_PAYLOAD => {
                return fault(413, "RequestTooLargeException", "Request must be smaller than 6291456 bytes");
            }
            "Active" => {}
            "Inactive" => {
                let due = Some(self.world.clock + self.draw("function", (45.0, 240.0)));
                self.put_function(Function { state: "Pending".into(), due, ..function });
                return fault(502, "ResourceNotReadyException", "Resources for function are being restored.");
            }
            state => {
                return fault(
                    409,
                    "ResourceConflictException",
                    format!("The function is currently in the following state: {state}"),
                );
            }
        }
        let (cluster, endpoint) =
            (&self.world.cluster, function.variables.get("FITOUT_ENDPOINT").cloned().unwrap_or_default());
        let is_beside_it =
            self.subnets().iter().any(|it| function.subnets.contains(&it.id) && self.vpc_of(it) == self.cluster_vpc());
        let has_a_route = is_beside_it
            && cluster.status != "absent"
            && cluster.kubernetes_api != "unreachable"
            && self.has_private_endpoint()
            && endpoint.ends_with(&format!("/kubernetes/{}", self.cluster_name()))
            && function.groups.iter().any(|it| cluster.admitted_groups.contains(it));
        Ok(match request_in(payload, &endpoint).filter(|_| has_a_route).and_then(|request| send(self, &request)) {
            Some(reply) => {
                let body = STANDARD.encode(compress_to_vec(reply.body(), 1));
                json!({"answered": {"status": reply.status().as_u16(), "headers": [["content-type", "application/json"]], "body": body}})
            }
            None => json!({"unreachable": "the endpoint did not answer in time"}),
        })
    }
}
