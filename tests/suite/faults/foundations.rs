//! The private blueprint, from an empty account to an empty account, with faults all the way.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    assert_no_write_since, assert_succeeded,
    chaos::{Chaos, INJECTED, Odds},
    input,
};
use crate::{
    installed::Installed,
    kinds::vpc::{EMPTY_ACCOUNT, assert_nothing_is_left},
    lab::repository_file,
};

/// A failure must name a fault of this seed's, and a rerun without faults must then succeed.
pub async fn execute_or_rerun(chaos: &Chaos, name: &str, job: &Value, odds: Odds) {
    chaos.set_odds(odds);
    let outcome = chaos.execute(name, job).await.outcome;
    if let Some(path) = std::env::var_os("FITOUT_TRACE").filter(|_| outcome.is_err()) {
        std::fs::write(path, String::from_iter(chaos.hub.simulator.trace().iter().map(|it| format!("{it}\n"))))
            .unwrap();
    }
    chaos.set_odds(Odds::default());
    if let Err(failure) = outcome {
        let causes = [INJECTED, "HTTP 503", "maximum number of addresses"];
        assert!(causes.iter().any(|it| failure.cause.contains(it)), "no fault explains: {}", failure.cause);
        assert_succeeded(chaos.execute(&format!("{name}-rerun"), job).await, "the rerun without faults");
    }
}

pub fn draw_odds(rng: &mut Rng) -> Odds {
    let [server_error, lost_reply, stale_read, twice] = [(); 4].map(|()| rng.choice([0.0, 0.02, 0.1]).unwrap());
    Odds { server_error, lost_reply, stale_read, twice, kill: rng.f64() / 100.0, ..Odds::default() }
}

pub async fn simulate(seed: u64) {
    fastrand::seed(seed);
    let mut rng = Rng::with_seed(Rng::with_seed(seed).u64(..));
    let behaviour = json!({"failingStacks": u8::from(rng.u8(..4) == 0), "failingFunctions": u8::from(rng.u8(..4) == 0), "iamDelaySeconds": rng.choice([0, 8, 40])});
    let world = Installed::new(&format!("{EMPTY_ACCOUNT}behaviour: {behaviour}"), json!({})).simulator.world();
    let (chaos, odds) =
        (Chaos::new(Installed::seeded(world, seed), "{addons: [], managedNodeGroups: []}", seed), draw_odds(&mut rng));
    let spec = repository_file("examples/blueprints/private.yaml");
    let create = input(&spec, json!({"createCluster": true, "waitForAccount": true}));
    execute_or_rerun(&chaos, "create", &create, odds).await;
    let (world, seen) = (chaos.hub.simulator.world(), chaos.hub.simulator.trace().len());
    assert_eq!([world.functions.len(), world.helm_releases.len(), world.pool_instances.len()], [1, 2, 1]);

    let (is_idle, leaked) = (rng.bool(), rng.u32(..3));
    chaos.hub.simulator.edit(|world| {
        world.functions.iter_mut().filter(|_| is_idle).for_each(|it| it.state = "Inactive".into());
        world.leaked_interfaces = leaked;
    });
    assert_succeeded(chaos.execute("again", &create).await, "the second run");
    assert_no_write_since(seen, &chaos, "the second run");

    let mut destroy = input(&spec, json!({"deleteCluster": true}));
    destroy["action"] = json!("destroy");
    execute_or_rerun(&chaos, "destroy", &destroy, odds).await;
    assert_nothing_is_left(&chaos.world());
}
