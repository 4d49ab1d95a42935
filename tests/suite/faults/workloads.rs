//! The production example from nothing to nothing, with faults all the way.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    assert_no_write_since, assert_succeeded,
    chaos::Chaos,
    foundations::{draw_odds, execute_or_rerun},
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
    let odds = draw_odds(&mut rng);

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
        execute_or_rerun(&chaos, name, &job, odds).await;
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
