//! The production example from nothing to nothing, with faults all the way.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    assert_no_write_since, assert_succeeded,
    chaos::{Chaos, INJECTED, Odds},
    input,
};
use crate::{installed::Installed, lab::repository_file};

pub const WORLD: &str = r#"{"secrets": {"fitout/argocd": "{\"passwordHash\": \"hunter2hunter2\"}"}}"#;

fn lengths<const N: usize>(world: &Value, lists: [&str; N]) -> [usize; N] {
    lists.map(|list| world[list].as_array().unwrap().len())
}

pub async fn simulate(seed: u64) {
    fastrand::seed(seed);
    let mut rng = Rng::with_seed(Rng::with_seed(seed).u64(..));
    let mut world: Value = serde_json::from_str(WORLD).unwrap();
    world["cluster"] = json!({"kubernetesApi": rng.choice(["open", "needsAccessEntry"])});
    world["behaviour"] = json!({"helmReleases": {"argocd": rng.choice([&[][..], &["killed"]])}});
    let [server_error, lost_reply, stale_read, twice] = [(); 4].map(|()| rng.choice([0.0, 0.02, 0.1]).unwrap());
    let odds = Odds { server_error, lost_reply, stale_read, twice, kill: rng.f64() / 100.0, ..Odds::default() };

    let first = repository_file("examples/production.yaml");
    let second = first.replace("1.8.2", "1.8.3").replace("name: gp3", "name: fast").replace("\"200\"", "\"300\"");
    let mut destroy = input(&second, json!({}));
    destroy["action"] = json!("destroy");
    let hub = Installed::seeded(Installed::new(&world.to_string(), json!({})).simulator.world(), seed);
    let chaos = Chaos::new(hub, "{addons: [], managedNodeGroups: []}", seed);
    let lists = ["helmReleases", "poolInstances", "queues", "rules"];
    for (name, job, expected) in [
        ("first", input(&first, json!({})), [4, 1, 1, 1]),
        ("second", input(&second, json!({"prune": true})), [4, 1, 1, 1]),
        ("destroy", destroy, [0; 4]),
    ] {
        chaos.set_odds(odds);
        let outcome = chaos.execute(name, &job).await.outcome;
        chaos.set_odds(Odds::default());
        if let Err(failure) = outcome {
            assert!(
                [INJECTED, "HTTP 503"].iter().any(|it| failure.cause.contains(it)),
                "no fault explains: {}",
                failure.cause
            );
            assert_succeeded(chaos.execute(&format!("{name}-rerun"), &job).await, "the rerun without faults");
        }
        let (world, seen) = (chaos.world(), chaos.hub.simulator.trace().len());
        assert_eq!(lengths(&world, lists), expected, "after {name}");
        if name == "destroy" {
            assert_eq!(lengths(&world, ["objects", "roles", "nodeGroups"]), [0; 3], "{}", world["objects"]);
        } else {
            assert_eq!(
                world["objects"].as_array().unwrap().iter().filter(|it| it["kind"] == "StorageClass").count(),
                1
            );
            assert_succeeded(chaos.execute(&format!("{name}-last"), &job).await, "the last run");
            assert_no_write_since(seen, &chaos, "the last run");
        }
    }
}
