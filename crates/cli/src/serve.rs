//! `fitout sim serve`.

use std::{net::Ipv4Addr, time::Duration};

use fitout_model::base::{code::Code, problem::Problem};
use tokio::net::TcpListener;

use crate::{args::ServeArgs, display::print_line, simulation::Simulation};

/// How often the trace and the world are written, so that they survive however the server is stopped.
const SAVE_INTERVAL: Duration = Duration::from_millis(250);

pub async fn serve(args: &ServeArgs) -> Result<(), Problem> {
    let simulation = Simulation(
        Simulation::start(&args.simulation, None, None, &mut Default::default())?.0.with_speed(args.speed.into()),
    );
    let cannot_listen = |error: std::io::Error| {
        let message = format!("cannot listen on 127.0.0.1:{}: {error}", args.port);
        Problem::new(Code::InvalidInput, "--port", message, "Choose another port, or 0 for any free one.")
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await.map_err(cannot_listen)?;
    simulation.save(&args.simulation)?;
    print_line(&format!("AWS_ENDPOINT_URL=http://{}", listener.local_addr().map_err(cannot_listen)?));

    let keep_saving = async {
        loop {
            tokio::time::sleep(SAVE_INTERVAL).await;
            simulation.save(&args.simulation)?;
        }
    };
    tokio::select! {
        ended = fitout_sim::serve(simulation.0.clone(), listener) => ended.map_err(cannot_listen),
        failed = keep_saving => failed,
        () = stop_requested() => simulation.save(&args.simulation),
    }
}

async fn stop_requested() {
    #[cfg(unix)]
    if let Ok(mut terminate) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        return tokio::select! { _ = terminate.recv() => {}, _ = tokio::signal::ctrl_c() => {} };
    }
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending().await
    }
}
