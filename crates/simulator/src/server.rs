//! Serves a simulator over HTTP.

use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use crate::{Simulator, Unreachable};

const MAX_BODY: usize = 16 << 20;

pub async fn serve(simulator: Simulator, listener: TcpListener) -> std::io::Result<()> {
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let simulator = simulator.clone();
        // An error closes the connection with no reply, which is what `Unreachable` means.
        let service = service_fn(move |request: http::Request<Incoming>| {
            let simulator = simulator.clone();
            async move {
                let (parts, body) = request.into_parts();
                let body = Limited::new(body, MAX_BODY).collect().await.map_err(|_| Unreachable)?.to_bytes();
                simulator.handle(http::Request::from_parts(parts, body)).await.map(|response| response.map(Full::new))
            }
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
