//! `plan --graph` and `--report`.

use crate::lab::*;

fn reference() -> String {
    repository_file("tests/scenarios/reference/cluster.yaml")
}

#[test]
fn the_graph_is_all_that_is_printed_and_has_an_arrow_for_each_wait() {
    let lab = Lab::new("cluster: {status: UPDATING}");
    lab.write("cluster.yaml", reference());
    let output = lab.command("plan cluster.yaml --simulate --world world --graph").output().unwrap();
    let graph = String::from_utf8(output.stdout).unwrap();
    assert!(graph.starts_with("flowchart LR\n"), "{graph}");
    let node = |label: &str| {
        graph
            .lines()
            .find(|line| line.ends_with(&format!("[\"Create {label}\"]")))
            .unwrap()
            .trim()
            .split('[')
            .next()
            .unwrap()
    };
    let has_arrow =
        |from: &str, to: &str| graph.lines().any(|line| line.trim() == format!("{} --> {}", node(from), node(to)));
    assert!(has_arrow("add-on vpc-cni", "node group general") && has_arrow("node group general", "add-on coredns"));
    assert!(!has_arrow("add-on coredns", "node group general"));
}

#[test]
fn the_page_marks_the_chain_that_set_the_runs_length() {
    let lab = Lab::new("behaviour: {addons: {vpc-cni: {seconds: 90}, coredns: {seconds: 200}}}");
    let run = lab.run("apply --report run.html", &reference()).succeeded();
    let page = lab.read("run.html");
    let marked: Vec<&str> = page.split("<td>◆ ").skip(1).map(|rest| rest.split('<').next().unwrap()).collect();
    assert!(marked.ends_with(&["add-on vpc-cni", "node group general", "add-on coredns"]), "{marked:?}");
    let [began, ended] = [0, 1].map(|end| run.resource("general")["during"][end].as_f64().unwrap());
    assert!(
        began <= run.first_call("CreateNodegroup", "") && (0.0..20.0).contains(&(ended - run.active_at("general")))
    );
}

#[test]
fn text_from_aws_stays_text_and_a_bad_path_is_refused_before_the_run() {
    let lab = Lab::new(
        "behaviour: {addons: {coredns: {failCreates: 9, issue: {code: AccessDenied, message: '<script>x</script>'}}}}",
    );
    assert_says(
        &lab.run("apply --report absent/run.html", &reference()).refused("invalid-input"),
        &["absent/run.html"],
    );
    let run = lab.run("apply --report run.html", &reference());
    let page = lab.read("run.html");
    assert_says(
        &page,
        &[
            "fitout apply reference: Failed",
            "&lt;script&gt;x",
            "Fix: ",
            run.report["problems"][0]["code"].as_str().unwrap(),
        ],
    );
    assert!(!page.contains("<script") && !page.contains("src=") && !page.contains("href="));
}

#[test]
fn a_page_is_never_written_over_another_kind_of_file() {
    let lab = Lab::new("");
    lab.write("notes.txt", "mine");
    assert_says(&lab.run("apply --report notes.txt", &reference()).refused("invalid-input"), &[".html"]);
    assert_eq!(lab.read("notes.txt"), "mine");
    lab.run("plan --graph", &reference()).refused("invalid-input");
}
