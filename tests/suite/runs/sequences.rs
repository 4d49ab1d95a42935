//! Random sequences of edits to the file and to the cluster. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` run more.

use proptest::prelude::*;

use crate::{drafts::*, file::fuzzing::repeatable, lab::*, runs::teardown::ours};

#[derive(Clone, Debug)]
struct Day {
    edits: Vec<(usize, u8)>,
    meddlings: Vec<(u8, usize)>,
    prunes: bool,
}

fn day() -> impl Strategy<Value = Day> {
    let (edits, meddlings) = (
        prop::collection::vec((0..KNOBS, 0..POSITIONS), 0..8),
        prop::collection::vec((0..MEDDLINGS, 0..8_usize), 0..4),
    );
    (edits, meddlings, any::<bool>()).prop_map(|(edits, meddlings, prunes)| Day { edits, meddlings, prunes })
}

proptest! {
    #![proptest_config(repeatable(10))]

    #[test]
    fn apply_converges_nothing_foreign_is_lost_and_destroy_leaves_nothing(
        start in prop::array::uniform20(0..POSITIONS),
        days in prop::collection::vec(day(), 2..4),
    ) {
        let (lab, mut draft) = (Lab::new(""), Draft(start));
        lab.converge(&draft.text());
        for Day { edits, meddlings, prunes } in days {
            edits.into_iter().for_each(|(knob, position)| draft.0[knob] = position);
            lab.edit_world(|world| meddlings.into_iter().for_each(|(how, which)| meddle(world, how, which)));
            // A plan fills in what the meddling left out of the world.
            lab.run("plan", &draft.text()).wrote_nothing();
            let before = lab.world();
            let flags = format!("apply --replace {} {}", draft.replace(), if prunes { "--prune" } else { "" });
            let run = lab.converge_with(&flags, &draft.text());
            assert!(prunes || run.writes().iter().all(|write| !["DeleteRole", "DeleteAddon"].contains(&write.as_str())));
            assert_nothing_foreign_is_lost(&before, &lab.world());
        }
        let before = lab.world();
        lab.converge_with("destroy", &draft.text());
        assert_eq!(ours(&lab.world()), Vec::<String>::new());
        assert_nothing_foreign_is_lost(&before, &lab.world());
    }
}
