//! What a rollout and an inventory share: their file, their targets, and the engine that reaches those.

use std::path::Path;

use fitout_model::{
    base::{code::Code, problem::Problem},
    engine::report::Report,
    fleet::{
        blueprint,
        layout::Target,
        request::Request,
        rollout::{MAX_CLUSTERS, RolloutRequest, RolloutTarget, read_targets},
    },
    kinds::spec::Spec,
};
use fitout_sim::World;

use crate::{
    args::{AwsArgs, FleetArgs, ModeArgs, SimulationArgs},
    assumed::Assumed,
    charts::local_charts,
    display::Screen,
    embedded::Embedded,
    engine::Engine,
    file::{SourceFile, blueprint_in, public_keys_of, unless_unsaved},
    fleet::Fleet,
    simulation::{read_world, world_for},
};

impl FleetArgs {
    /// `None` for a blueprint that the installation has, or if none is given.
    pub fn source_file(&self, mode: &ModeArgs) -> Result<Option<SourceFile>, Problem> {
        match (&self.file, &self.blueprint, &self.blueprints) {
            (Some(path), ..) => SourceFile::read(path).map(Some),
            (None, Some(name), Some(folder)) => {
                let path = Some(blueprint_in(folder, name)?).filter(|path| path.exists());
                SourceFile::read(&path.ok_or_else(|| blueprint::not_found(name))?).map(Some)
            }
            (None, Some(_), None) if mode.local || mode.simulate => Err(Problem::new(
                Code::BlueprintNotFound,
                "--blueprint",
                "without an installation there are no stored blueprints",
                "Add --blueprints DIR.",
            )),
            (None, ..) => Ok(None),
        }
    }

    /// `run` has no spec yet.
    pub fn request(&self, run: Request, file: Option<&SourceFile>) -> Result<RolloutRequest, Problem> {
        let run = match file {
            Some(file) => Request { copy_of: self.blueprint.clone(), spec: Some(file.text.clone().into()), ..run },
            None => Request { blueprint: self.blueprint.clone(), ..run },
        };
        let targets = self.targets.as_deref().map(targets_in).transpose()?.unwrap_or_default();
        let mut request =
            RolloutRequest { run, targets, tags: self.tags.iter().cloned().collect(), ..Default::default() };
        let common = request.targets.iter().find(|it| it.file.is_none());
        let sample = common.map_or(request.run.clone(), |target| request.request_for(target)).read_spec().spec;
        add_local_files(&mut request.run, sample.as_ref(), self.file.as_deref())?;
        let folder = self.targets.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        for index in 0..request.targets.len().min(MAX_CLUSTERS) {
            let Some(path) = request.targets[index].file.take().map(|it| folder.join(it)) else { continue };
            request.targets[index].spec = Some(SourceFile::read(&path)?.text.into());
            let spec = request.request_for(&request.targets[index]).read_spec().spec;
            add_local_files(&mut request.run, spec.as_ref(), Some(&path))?;
        }
        Ok(request)
    }
}

/// The keys and charts that the file at `path` names. A rollout carries one set for all of its files.
fn add_local_files(run: &mut Request, spec: Option<&Spec>, path: Option<&Path>) -> Result<(), Problem> {
    run.public_keys.extend(public_keys_of(spec));
    for (name, chart) in path.map(|path| local_charts(spec, path)).transpose()?.unwrap_or_default() {
        if *run.charts.entry(name.clone()).or_insert_with(|| chart.clone()) != chart {
            let message = "two of the rollout's files have different charts under this path";
            return Err(Problem::new(Code::InvalidInput, name, message, "Rename one of the two folders."));
        }
    }
    Ok(())
}

/// The file as the first target reads it.
fn sample_of(request: &RolloutRequest) -> Option<Spec> {
    request.targets.first().map_or(request.run.clone(), |target| request.request_for(target)).read_spec().spec
}

pub fn targets_in(path: &Path) -> Result<Vec<RolloutTarget>, Problem> {
    let file = SourceFile::read(path)?;
    // A line and column would be taken for the spec's.
    let in_this_file = |problem: Problem| {
        let line = problem.place.line.map_or(String::new(), |line| format!("at line {line}, "));
        Problem::new(problem.code, &file.name, format!("{line}{}: {}", problem.resource, problem.message), problem.fix)
    };
    read_targets(&file.text).map_err(in_this_file)
}

pub struct Scene {
    pub engine: Engine,
    /// In a simulation.
    worlds: Option<Fleet>,
    assumed: Assumed,
}

impl Scene {
    pub async fn set(
        request: &mut RolloutRequest,
        mode: &ModeArgs,
        aws: &AwsArgs,
        simulation: &SimulationArgs,
        screen: &mut Screen,
    ) -> Result<Self, Problem> {
        if mode.simulate {
            let mut assumed = Assumed::default();
            let fleet = worlds_for(request, simulation, &mut assumed)?;
            screen.new_notices(assumed.notice().as_slice());
            screen.is_simulated = true;
            return Ok(Self {
                engine: Engine::Simulated(Embedded::simulated(fleet.clone())),
                worlds: Some(fleet),
                assumed,
            });
        }
        let first = request.targets.iter().find_map(|it| it.region.clone());
        let region = sample_of(request).map(|spec| spec.metadata.region).or(first).or(request.run.region.clone());
        Ok(Self { engine: Engine::real(mode.local, aws, region).await?, worlds: None, assumed: Assumed::default() })
    }

    /// Saves what a simulation was asked to.
    pub fn leave(&self, mut report: Report, simulation: &SimulationArgs) -> Report {
        let Some(fleet) = &self.worlds else { return report };
        fleet.put_records_in_the_worlds();
        report.notices.extend(self.assumed.notice());
        unless_unsaved(report, fleet.save(simulation))
    }

    /// For a command about one cluster, whose world and trace are saved as that of any other such command.
    pub fn leave_one(&self, report: Report, simulation: &SimulationArgs) -> Report {
        unless_unsaved(report, self.worlds.as_ref().map_or(Ok(()), |fleet| fleet.first().save(simulation)))
    }
}

fn worlds_for(request: &mut RolloutRequest, args: &SimulationArgs, assumed: &mut Assumed) -> Result<Fleet, Problem> {
    let given = args.world.as_deref().map(|path| read_world(path, World::parse_many)).transpose()?.unwrap_or_default();
    // A saved fleet, whose keys have slashes, may well be used with only some of its targets.
    let is_known =
        |key: &&String| *key == "*" || key.contains('/') || request.targets.iter().any(|it| it.name.0 == **key);
    if let Some(key) = given.keys().find(|key| !is_known(key)) {
        let message = format!("there is a world for {key}, which is not a target");
        return Err(Problem::new(Code::InvalidInput, "--world", message, "Correct its name, or remove it."));
    }
    let for_all = given.get("*").cloned().unwrap_or_default();
    request.run.account.get_or_insert(for_all.account);
    if request.inventory && !request.run.has_a_file() {
        request.run.region.get_or_insert(for_all.cluster.region.unwrap_or("us-east-1".into()));
    }
    let cluster = |target: &RolloutTarget| {
        let run = request.request_for(target);
        let spec = if run.has_a_file() { Some(run.read_spec().spec?) } else { None };
        let (region, version) = match &spec {
            Some(Spec { metadata, .. }) => (metadata.region.clone(), metadata.version.clone()),
            None => (run.region?, None),
        };
        let target = Target { cluster: run.cluster?, account: run.account?, region };
        let world = [&target.to_string(), &target.cluster, "*"].into_iter().find_map(|key| given.get(key)).cloned();
        let world = world.unwrap_or(world_for(None, None, run.options.create_cluster));
        let mut world = World { account: target.account.clone(), ..world };
        (world.cluster.name, world.cluster.region) = (None, None);
        if let Some(spec) = spec.filter(|_| args.world.is_none()) {
            assumed.add_to(&mut world, &spec);
        }
        Some((target, world, version))
    };
    let clusters =
        request.targets.iter().filter(|_| request.targets.len() <= MAX_CLUSTERS).filter_map(cluster).collect();
    Ok(Fleet::of(clusters, args.seed.unwrap_or(0)))
}
