use tokio::time::Instant;

use super::*;

/// Answers with each result in turn, and then with the last one for ever.
struct Script(std::cell::RefCell<Vec<Result<Value, Failure>>>);

impl Tasks for Script {
    async fn invoke(&self, _: &str, _: Value) -> Result<Value, Failure> {
        let mut results = self.0.borrow_mut();
        if results.len() > 1 { results.remove(0) } else { results[0].clone() }
    }
}

const POLLER: &str = r#"{"StartAt": "Work", "States": {
    "Work": {"Type": "Task", "Resource": "f", "Next": "Done?",
        "Retry": [{"ErrorEquals": ["Again"], "IntervalSeconds": 2, "BackoffRate": 2, "MaxAttempts": 3,
                   "MaxDelaySeconds": 5, "JitterStrategy": "NONE"}],
        "Catch": [{"ErrorEquals": ["States.ALL"], "ResultPath": "$.error", "Next": "Caught"}]},
    "Done?": {"Type": "Choice", "Choices": [{"Variable": "$.next", "StringEquals": "Wait", "Next": "Wait"}], "Default": "Done"},
    "Wait": {"Type": "Wait", "SecondsPath": "$.seconds", "Next": "Work"},
    "Caught": {"Type": "Fail", "Error": "Caught", "CausePath": "$.error.Error"},
    "Done": {"Type": "Succeed", "OutputPath": "$.next"}}}"#;

async fn run(results: Vec<Result<Value, Failure>>) -> (Finished, u64) {
    let execution =
        Execution { id: "id".into(), start_time: String::new(), input: json!({}), transition_time: Duration::ZERO };
    let start = Instant::now();
    let finished = Definition::parse(POLLER).unwrap().run(execution, &Script(results.into())).await;
    (finished, start.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn a_poll_loop_waits_and_is_counted() {
    let (finished, seconds) = run(vec![Ok(json!({"next": "Wait", "seconds": 7})), Ok(json!({"next": "Go"}))]).await;
    assert_eq!((finished.outcome, finished.transitions, finished.history_events, seconds), (Ok(json!("Go")), 6, 20, 7));
}

#[tokio::test(start_paused = true)]
async fn retries_back_off_to_their_cap_and_then_the_catch_takes_over() {
    let (finished, seconds) = run(vec![Err(Failure::new("Again", ""))]).await;
    assert_eq!((finished.outcome, seconds), (Err(Failure::new("Caught", "Again")), 2 + 4 + 5));
    let (finished, seconds) = run(vec![Err(Failure::new("Other", ""))]).await;
    assert_eq!((finished.outcome, seconds), (Err(Failure::new("Caught", "Other")), 0));
}

#[tokio::test(start_paused = true)]
async fn limits_and_missing_paths_escape_the_catch_as_in_step_functions() {
    for (result, error, cause) in [
        (json!({"next": "x".repeat(MAX_PAYLOAD)}), DATA_LIMIT, "over the limit"),
        (json!({"next": "Wait", "seconds": 1}), RUNTIME, "25000 history events"),
        (json!({}), RUNTIME, "$.next selects nothing"),
    ] {
        let failure = run(vec![Ok(result)]).await.0.outcome.unwrap_err();
        assert!(failure.error == error && failure.cause.contains(cause), "{failure:?}");
    }
}

#[test]
fn anything_outside_the_subset_is_refused() {
    for (from, to) in [
        (r#""Type": "Wait""#, r#""Type": "Parallel""#),
        (r#""Resource": "f""#, r#""Resource": "f", "TimeoutSeconds": 5"#),
        (r#""OutputPath""#, r#""InputPath""#),
        ("$.seconds", "$.seconds[0]"),
        (r#""Default": "Done""#, r#""Default": "Nowhere""#),
        (r#"{"StartAt""#, r#"{"QueryLanguage": "JSONata", "StartAt""#),
    ] {
        assert!(Definition::parse(&POLLER.replace(from, to)).is_err(), "{to}");
    }
}

struct Sleeper;

impl Tasks for Sleeper {
    async fn invoke(&self, _: &str, seconds: Value) -> Result<Value, Failure> {
        tokio::time::sleep(Duration::from_secs(seconds.as_u64().ok_or(Failure::new("Bad", ""))?)).await;
        Ok(json!("x".repeat(100_000)))
    }
}

#[tokio::test(start_paused = true)]
async fn a_map_runs_forty_at_a_time_and_stops_at_a_failure_that_nothing_catches() {
    let definition = r#"{"StartAt": "Each", "States": {
        "Each": {"Type": "Map", "ItemsPath": "$.items", "MaxConcurrency": 0, "ResultPath": null, "Next": "Done",
            "ItemProcessor": {"StartAt": "One", "States": {"One": {"Type": "Task", "Resource": "f", "ResultPath": null, "End": true}}}},
        "Done": {"Type": "Succeed"}}}"#;
    for (items, succeeds, seconds) in [(json!(vec![5; 41]), true, 10), (json!([5, "bad"]), false, 0)] {
        let (start, input) = (Instant::now(), json!({"items": items}));
        let execution =
            Execution { id: "id".into(), start_time: String::new(), input, transition_time: Duration::ZERO };
        let finished = Definition::parse(definition).unwrap().run(execution, &Sleeper).await;
        assert_eq!((finished.outcome.is_ok(), start.elapsed().as_secs()), (succeeds, seconds));
    }
}
