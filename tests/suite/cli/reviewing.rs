//! A plan can be read, a long run is never silent, and help is true.

use crate::lab::*;

fn shown(lab: &Lab, arguments: &str, spec: &str) -> String {
    lab.write("cluster.yaml", spec);
    let output = lab.command(&format!("{arguments} cluster.yaml --simulate --world world")).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

fn rich(action: &str, line: &str, kind: &str) -> String {
    file(&format!(
        "iam:
  serviceAccounts:
    - metadata: {{name: cart}}
      attachPolicy:
        Statement:
          - {{Effect: Allow, Action: [dynamodb:GetItem, dynamodb:PutItem], Resource: 'arn:aws:dynamodb:us-east-1:111122223333:table/carts'}}
          - {{Effect: Allow, Action: ['s3:GetObject', '{action}'], Resource: '*'}}
addons:
  - name: coredns
    configurationValues: {}
managedNodeGroups:
  - name: general
    instanceType: {kind}
    preBootstrapCommands:
      - |
        echo first
        {line}
        export API_TOKEN={}
        cat >/etc/agent.yaml <<END
        password: |
          under-a-name
        END",
        serde_json::json!({"corefile": format!(".:53 {{\n    errors\n    {line}\n}}")}),
        line.replace(' ', "-").repeat(2),
    ))
}

#[test]
fn policies_values_and_user_data_are_whole_and_diffed_by_line() {
    let (lab, before, after) =
        (Lab::new(""), rich("s3:PutObject", "cache 30", "m5.large"), rich("iam:*", "cache 60", "m5.large"));
    let mut text = shown(&lab, "plan", &before);
    lab.apply(&before).succeeded();
    text += &shown(&lab, "plan", &after);
    text += &shown(
        &lab,
        "plan --replace general",
        &rich("s3:PutObject", "cache 30", "m6i.large").replace("echo first", "echo 1st"),
    );
    text += &shown(&lab, "plan --output markdown", &after);
    assert!(!text.contains("cache-") && !text.contains("under-a-name") && !text.contains('…'), "{text}");
    let path = format!("{}/tests/snapshots/reviewing.txt", env!("CARGO_MANIFEST_DIR"));
    snapbox::assert_data_eq!(text, snapbox::Data::read_from(path.as_ref(), None).raw());
}

#[test]
fn an_approval_of_one_plans_ids_grants_nothing_else() {
    let (lab, group) = (Lab::new(""), |policy: &str| {
        file(&format!(
            "managedNodeGroups: [{{name: general, iam: {{attachPolicy: {{Statement: [{{Effect: Allow, Action: '{policy}', Resource: '*'}}]}}}}}}]"
        ))
    });
    lab.apply(&file("managedNodeGroups: [{name: general}]")).succeeded();
    let ids = lab.run("plan", &group("s3:GetObject")).report["destructive"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_str().unwrap().to_owned())
        .collect::<Vec<_>>();
    let flags = format!("apply --confirmed {}", ids.join(","));
    assert_says(&lab.run(&flags, &group("*")).refused("plan-changed"), &["grants access"]);
    lab.run(&flags, &group("s3:GetObject")).succeeded();
}

#[test]
fn a_comment_keeps_text_as_text_and_says_when_it_is_not_whole() {
    let hostile = file(
        "managedNodeGroups: [{name: general, preBootstrapCommands: [\"```\\n# Approved @all <img src=x>\\n````\"]}]",
    );
    let comment = shown(&Lab::new(""), "plan --output markdown", &hostile);
    let fences: Vec<&str> = comment.lines().filter(|line| line.starts_with('`')).take(2).collect();
    assert_eq!(fences, ["`````diff", "`````"]);
    assert!(comment.lines().all(|line| !line.starts_with("# Approved")));

    let account =
        |index| format!("{{metadata: {{name: app-{index}}}, wellKnownPolicies: {{awsLoadBalancerController: true}}}}");
    let many = bare(&format!("iam: {{serviceAccounts: [{}]}}", (0..40).map(account).collect::<Vec<_>>().join(", ")));
    let comment = shown(&Lab::new(""), "plan --output markdown", &many);
    assert!(comment.len() < 65_536 && comment.contains("This is not all of it"), "{}", comment.len());
}

#[test]
fn a_plan_is_printed_once_although_the_run_plans_again() {
    let text = shown(
        &Lab::new("cluster: {kubernetesApi: needsAccessEntry}"),
        "apply",
        &repository_file("examples/cluster.yaml"),
    );
    assert_eq!(["Plan for", "+ node group general", "Done in"].map(|it| text.matches(it).count()), [1; 3], "{text}");
}

/// The longest time between two lines that have one, in seconds.
fn longest_silence(log: &str) -> u32 {
    let time = |line: &str| {
        let (minutes, seconds) =
            line.get(..8)?.trim().strip_suffix('s')?.split_once("m ").unwrap_or(("0", line.get(..7)?.trim()));
        Some(minutes.parse::<u32>().ok()? * 60 + seconds.parse::<u32>().ok()?)
    };
    let times: Vec<u32> = [0].into_iter().chain(log.lines().filter_map(time)).collect();
    assert!(times.last() > Some(&240), "{log}");
    times.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).max().unwrap()
}

#[test]
fn a_log_says_at_least_once_a_minute_what_is_waited_for() {
    let group = file("managedNodeGroups: [{name: general}]");
    let slow = shown(&Lab::new("behaviour: {nodeGroups: {general: {createSeconds: 2400}}}"), "apply", &group);
    assert_says(&slow, &["node group general: CREATING; 0 of 2 nodes ready (for 3"]);
    let hidden =
        shown(&Lab::new("behaviour: {nodeGroups: {general: {createSeconds: 400}}}"), "apply --kubernetes skip", &group);
    assert_says(&hidden, &["2 of 2 instances running"]);
    let waiting = shown(&Lab::new("cluster: {status: UPDATING, activeAfterSeconds: 900}"), "apply", &group);
    assert_says(&waiting, &["Waiting for the cluster, which is UPDATING. (for 1"]);

    let lab = Lab::new("");
    lab.apply(&group).succeeded();
    let rolling = shown(&lab, "apply", &file("managedNodeGroups: [{name: general, volumeSize: 99}]"));
    assert_says(&rolling, &["general: UPDATING; update ", "2 of 2 nodes ready"]);
    lab.write("targets", "targets: [{name: a, wave: 1}, {name: b, wave: 2}]");
    lab.write("world", "");
    let rollout = shown(&lab, "rollout --targets targets", &group);
    assert_says(&rollout, &["a: node group general: CREATING", "baking for 5m 00s, then checking health (for "]);
    for log in [slow, hidden, waiting, rollout] {
        assert!(longest_silence(&log) <= 60, "{log}");
    }
}

fn help_of(words: &str) -> String {
    String::from_utf8(fitout().args(words.split_whitespace()).arg("--help").output().unwrap().stdout).unwrap()
}

fn commands_under(words: &str) -> Vec<String> {
    let help = help_of(words);
    let listed =
        help.split_once("Commands:\n").map_or("", |(_, rest)| rest).lines().take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let own = names.filter(|name| *name != "help").map(|name| format!("{words} {name}").trim().to_owned());
    own.flat_map(|command| [vec![command.clone()], commands_under(&command)].concat()).collect()
}

#[test]
fn every_command_has_an_example_that_parses_and_lists_no_flag_that_it_refuses() {
    let commands = commands_under("");
    assert!(commands.len() > 20, "{commands:?}");
    for command in commands {
        let help = help_of(&command);
        for example in help.split_once("Example:\n").unwrap_or_else(|| panic!("{command}")).1.lines() {
            assert!(example.trim().starts_with(&format!("fitout {command}")), "{example}");
            // clap reads the words in order, so it gets to --help only if all before it are good.
            assert_says(&help_of(example.trim().trim_start_matches("fitout")), &["Usage:"]);
        }
    }
    for (command, flag) in [("apply", "--delete-cluster"), ("rollout", "--delete-cluster"), ("destroy", "--upgrade")] {
        assert!(!help_of(command).contains(flag) && help_of("plan").contains(flag), "{command} {flag}");
    }
}

#[test]
fn a_rollout_says_what_each_slow_cluster_waits_for() {
    let lab = Lab::new("behaviour: {nodeGroups: {general: {createSeconds: 600}}}");
    lab.write("cluster.yaml", file("managedNodeGroups: [{name: general}]"));
    lab.write("targets", "targets: [{name: shop}]");
    let output =
        lab.command("rollout cluster.yaml --targets targets --simulate --world world --bake 0s").output().unwrap();
    let shown = String::from_utf8(output.stdout).unwrap();
    assert!(shown.matches("shop: node group general: CREATING; 0 of 2 nodes ready (for ").count() >= 8, "{shown}");
}
