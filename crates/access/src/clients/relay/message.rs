//! What an invocation carries. Bodies are compressed, since Lambda takes 6 MB each way.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::HeaderMap;
use miniz_oxide::{deflate::compress_to_vec, inflate::decompress_to_vec_with_limit};
use serde::{Deserialize, Serialize};

/// Lambda's limit, less room for the rest of the message.
pub const MAX_PACKED: usize = 6_000_000;
pub const MAX_BODY: usize = 64 << 20;
/// No other passes in either direction, so nothing can name another host or redirect to one.
const HEADERS: [&str; 6] = ["accept", "authorization", "content-type", "retry-after", "user-agent", "warning"];

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    /// With its query.
    pub path: String,
    #[serde(flatten)]
    pub content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reply {
    Answered {
        status: u16,
        #[serde(flatten)]
        content: Content,
    },
    TooLarge,
    /// Why the endpoint gave no answer.
    Unreachable(String),
}

#[derive(Serialize, Deserialize)]
pub struct Content {
    headers: Vec<(String, String)>,
    /// Deflated, in base64.
    body: String,
}

impl Content {
    /// `None` if it does not fit.
    pub fn pack(headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        let kept = headers.iter().filter(|(name, _)| HEADERS.contains(&name.as_str()));
        let headers =
            kept.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned()))).collect();
        let packed = STANDARD.encode(compress_to_vec(body, 3));
        (body.len() <= MAX_BODY && packed.len() <= MAX_PACKED).then_some(Self { headers, body: packed })
    }

    pub fn unpack(&self) -> Option<(HeaderMap, Bytes)> {
        let kept = self.headers.iter().filter(|(name, _)| HEADERS.contains(&name.as_str()));
        let headers =
            kept.map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?))).collect::<Option<HeaderMap>>()?;
        Some((headers, decompress_to_vec_with_limit(&STANDARD.decode(&self.body).ok()?, MAX_BODY).ok()?.into()))
    }
}
