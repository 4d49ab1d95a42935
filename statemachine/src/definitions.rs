//! The four state machines.

use fitout_model::{
    base::text::pascal_case,
    engine::stage::{Stage, Then},
};
use serde_json::{Value, json};

use crate::{
    layout::{Definition, State},
    states::{Invoke, batch, begin, catch, choice, ending, rule, wait},
};

/// By the start of its file's name.
pub fn all() -> [(&'static str, Definition); 4] {
    [("cluster", cluster()), ("plan", plan_only()), ("rollout", rollout()), ("stack", stack())]
}

fn plan() -> Invoke<'static> {
    Invoke {
        name: "Plan",
        comment: "Waits for the cluster, observes it and checks the file against it. Never writes to it.",
        function: "Plan",
        parameters: json!({"run.$": "$", "input.$": "$$.Execution.Input"}),
        may_be_in_a_vpc: true,
        catch: catch("Finish"),
    }
}

fn finish() -> [State; 5] {
    ending("Finish", Value::Null, "Writes the report. Every run gets here, failed ones too.")
}

fn cluster() -> Definition {
    // A stage with no work is passed over, and no rule leads backwards but to Plan.
    let onwards = |after: Option<Stage>| {
        let to = |stage: Stage| rule("$.stage", json!(stage).as_str().unwrap_or_default(), stage.title());
        [rule("$.next", "Finish", "Finish")].into_iter().chain(Stage::following(after).map(to))
    };
    let mut states = vec![begin(false, "Plan")];
    states.extend(plan().until_done(onwards(None).collect(), "Finish"));
    for stage in Stage::all() {
        let row = stage.row();

        let invoke = Invoke {
            name: row.title,
            comment: row.comment,
            function: &pascal_case(row.worker.into()),
            parameters: json!({"stage": stage, "run.$": "$"}),
            may_be_in_a_vpc: row.worker.row().calls_kubernetes,
            catch: catch("Finish"),
        };
        let plan_again = (row.then != Then::Continue).then(|| rule("$.next", "PlanAgain", "Plan"));
        let go_on = onwards(Some(stage)).filter(|_| row.then != Then::PlanAgainOrFinish);
        states.extend(invoke.until_done(plan_again.into_iter().chain(go_on).collect(), "Finish"));
    }
    states.extend(finish());
    Definition {
        comment: "fitout: IAM roles, add-ons and node groups for one EKS cluster, in an order that works.",
        states,
    }
}

fn plan_only() -> Definition {
    Definition {
        comment: "fitout: the plan for one EKS cluster. It has no state that writes, so IAM can grant it by itself.",
        states: [begin(true, "Plan")]
            .into_iter()
            .chain(plan().until_done(Vec::new(), "Finish"))
            .chain(finish())
            .collect(),
    }
}

fn rollout() -> Definition {
    let step = |name, comment, parameters| {
        Invoke { name, comment, function: "Rollout", parameters, may_be_in_a_vpc: false, catch: catch("Finish") }
            .then("What next?")
    };
    let rules =
        [("Continue", "Batch"), ("Wait", "Bake"), ("Check", "Gate")].map(|(answer, next)| rule("$.next", answer, next));
    let mut states = vec![
        begin(false, "Prepare"),
        step(
            "Prepare",
            "Checks the file for every target, and stores it so that each wave gets the same.",
            json!({"step": "Prepare", "gate.$": "$", "input.$": "$$.Execution.Input"}),
        ),
        choice("What next?", rules.into(), "Finish"),
        wait("Bake", "Gate"),
        batch("Gate"),
        step(
            "Gate",
            "Reads reports, looks at the health of earlier clusters or for a person's answer, and opens the next batch only if the failures are tolerated.",
            json!({"step": "Gate", "gate.$": "$"}),
        ),
    ];
    states.extend(ending(
        "Rollout",
        json!({"step": "Finish", "gate.$": "$"}),
        "Writes the report, in which clusters that were never started are Skipped.",
    ));
    Definition { comment: "fitout: one change across many clusters, in batches with a gate between each two.", states }
}

fn stack() -> Definition {
    let look = Invoke {
        name: "Look",
        comment: "Looks at the run, and answers if it is time to.",
        function: "Trigger",
        parameters: json!({"watch.$": "$"}),
        may_be_in_a_vpc: false,
        catch: json!([{"ErrorEquals": ["States.ALL"], "ResultPath": null, "Next": "No answer"}]),
    };
    let mut states = Vec::from(look.until_done(Vec::new(), "Answered"));
    states.push(("Answered".into(), json!({"Type": "Succeed", "OutputPath": "$.run"})));
    states.push(("No answer".into(), json!({"Type": "Fail", "Error": "Fitout.NoAnswer"})));
    Definition {
        comment: "fitout: answers a CloudFormation stack when its run ends, however it ends, or just before the stack would give up.",
        states,
    }
}
