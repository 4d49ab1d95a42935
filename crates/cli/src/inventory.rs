//! `fitout inventory`.

use std::process::ExitCode;

use fitout_model::{
    engine::{options::Command, report::Report},
    fleet::{request::Request, rollout::RolloutRequest},
};

use crate::{
    args::{InventoryArgs, Output},
    display::Screen,
    engine::Job,
    exit_code,
    targets::Scene,
};

pub async fn inventory(args: &InventoryArgs, output: Output) -> ExitCode {
    let mut screen = Screen::aside(output);
    let outcome = async {
        screen.keep_page(args.report.as_deref())?;
        args.mode.check(&args.simulation)?;
        let file = args.fleet.source_file(&args.mode)?;
        let run = Request { action: Command::Plan, ..args.reading.request() };
        let mut request = RolloutRequest {
            inventory: true,
            concurrency: args.concurrency,
            ..args.fleet.request(run, file.as_ref())?
        };
        // Waves order changes, and here would only make the batches smaller.
        request.targets.iter_mut().for_each(|target| target.wave = None);
        let scene = Scene::set(&mut request, &args.mode, &args.aws, &args.simulation, &mut screen).await?;
        let report = scene.engine.execute(Job::Rollout(&request), &mut screen).await;
        Ok(scene.leave(report, &args.simulation))
    };
    let report = outcome.await.unwrap_or_else(Report::refused);
    exit_code(screen.inventory(report).status)
}
