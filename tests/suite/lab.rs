//! One simulated account in a temporary folder. Each run starts from the world that the last one left.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

pub const ACCOUNT: &str = "arn:aws:iam::111122223333";
pub const MANAGED: &str = "arn:aws:iam::aws:policy";
pub const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";
/// A world with nodes that fitout did not create, and what they need to run.
pub const RUNNING: &str =
    "nodeGroups: [{name: old}]\nselfManaged: [{name: vpc-cni}, {name: kube-proxy}, {name: coredns}]\n";

/// A ClusterConfig with eksctl's default add-ons.
pub fn file(body: &str) -> String {
    format!(
        "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {{name: demo, region: us-east-1}}\n{body}\n"
    )
}

/// A ClusterConfig with no add-ons but those listed.
pub fn bare(body: &str) -> String {
    file(&format!("addonsConfig: {{disableDefaultAddons: true}}\n{body}"))
}

pub fn repository_file(path: &str) -> String {
    fs::read_to_string(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The binary, unable to reach any real AWS.
pub fn fitout() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fitout"));
    command.env_clear().stdin(Stdio::null()).envs([
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ]);
    command.envs(std::env::vars().filter(|(name, _)| name == "FITOUT_SIM_WIRETAP"));
    command
}

pub struct Lab {
    pub folder: TempDir,
}

impl Lab {
    pub fn new(world: &str) -> Self {
        let lab = Self { folder: TempDir::new().unwrap() };
        lab.write("world", world);
        lab
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = fitout();
        command.current_dir(&self.folder).args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, verb_and_flags: &str, spec: &str) -> Run {
        self.write("cluster.yaml", spec);
        self.simulate(&format!("{verb_and_flags} cluster.yaml --world world"))
    }

    pub fn simulate(&self, arguments: &str) -> Run {
        let output = self
            .command(&format!("{arguments} --simulate --save-world world --trace trace --output json"))
            .output()
            .unwrap();
        let report = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        let trace = fs::read_to_string(self.folder.path().join("trace")).unwrap_or_default();
        Run {
            exit: output.status.code().unwrap(),
            report,
            trace: trace.lines().map(|line| serde_json::from_str(line).unwrap()).collect(),
        }
    }

    pub fn apply(&self, spec: &str) -> Run {
        self.run("apply", spec)
    }

    /// Applies twice. The first run must succeed, the second must write nothing, and the plan must then be empty.
    #[track_caller]
    pub fn converge(&self, spec: &str) -> Run {
        self.converge_with("apply", spec)
    }

    #[track_caller]
    pub fn converge_with(&self, verb_and_flags: &str, spec: &str) -> Run {
        let first = self.run(verb_and_flags, spec).succeeded();
        // A run's report lists its plan.
        let second = self.run(verb_and_flags, spec).succeeded().wrote_nothing();
        let waits_for_nodes = |it: &String| second.resource(it.split_once(' ').unwrap().1)["status"] == "Pending";
        assert!(second.planned().iter().all(waits_for_nodes), "the next plan has {:?}", second.planned());
        first
    }

    /// The names in one of the world's lists.
    pub fn names(&self, list: &str) -> Vec<String> {
        self.world()[list].as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Changes the entry that `find` would return.
    pub fn edit(&self, list: &str, name: &str, edit: impl FnOnce(&mut Value)) {
        let is_it = |entry: &&mut Value| entry["name"].as_str().unwrap().contains(name);
        self.edit_world(|world| edit(world[list].as_array_mut().unwrap().iter_mut().find(is_it).unwrap()));
    }

    pub fn world(&self) -> Value {
        serde_json::from_str(&self.read("world")).unwrap()
    }

    pub fn edit_world(&self, edit: impl FnOnce(&mut Value)) {
        let mut world = self.world();
        edit(&mut world);
        self.write("world", world.to_string());
    }

    /// The entry of one of the world's lists whose name holds `name`, or null.
    pub fn find(&self, list: &str, name: &str) -> Value {
        let entries = self.world()[list].as_array().unwrap().clone();
        entries.into_iter().find(|entry| entry["name"].as_str().unwrap().contains(name)).unwrap_or_default()
    }
}

pub struct Run {
    pub exit: i32,
    pub report: Value,
    pub trace: Vec<Value>,
}

impl Run {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.harms(), Vec::<&str>::new());
        assert_eq!((self.exit, self.report["status"].as_str()), (0, Some("Succeeded")), "{:#}", self.report);
        self
    }

    #[track_caller]
    pub fn wrote_nothing(self) -> Self {
        assert_eq!(self.writes(), Vec::<String>::new());
        self
    }

    /// Refused within seconds, with nothing written. Returns the problem's message and fix.
    #[track_caller]
    pub fn refused(&self, code: &str) -> String {
        assert_eq!((self.exit, self.report["status"].as_str()), (2, Some("Refused")), "{:#}", self.report);
        assert!(self.writes().is_empty() && self.seconds() < 10.0, "{:?} in {}s", self.writes(), self.seconds());
        self.finding("problems", code)
    }

    #[track_caller]
    pub fn failed(&self, code: &str) -> String {
        assert_eq!((self.exit, self.report["status"].as_str()), (1, Some("Failed")), "{:#}", self.report);
        self.finding("problems", code)
    }

    #[track_caller]
    pub fn notice(&self, code: &str) -> String {
        self.finding("notices", code)
    }

    #[track_caller]
    pub fn finding(&self, list: &str, code: &str) -> String {
        let found = self.report[list].as_array().unwrap().iter().filter(|finding| finding["code"] == code);
        let text: Vec<&str> = found
            .flat_map(|finding| ["resource", "message", "fix"].map(|key| finding[key].as_str()))
            .flatten()
            .collect();
        assert!(!text.is_empty(), "no {code} in {:#}", self.report[list]);
        text.join(" ")
    }

    /// What stopped working during the run, as the simulator saw it.
    pub fn harms(&self) -> Vec<&str> {
        self.trace.iter().filter_map(|line| line["harm"].as_str()).collect()
    }

    pub fn seconds(&self) -> f64 {
        self.report["seconds"].as_f64().unwrap()
    }

    pub fn resource(&self, name: &str) -> &Value {
        self.report["resources"]
            .as_array()
            .unwrap()
            .iter()
            .find(|resource| resource["name"] == name)
            .unwrap_or(&Value::Null)
    }

    pub fn statuses<const N: usize>(&self, names: [&str; N]) -> [&str; N] {
        names.map(|name| self.resource(name)["status"].as_str().unwrap_or("absent"))
    }

    /// The resources that the plan would change, each as `action name`.
    pub fn planned(&self) -> Vec<String> {
        let resources = self.report["resources"].as_array().unwrap().iter().filter(|it| it["action"] != "None");
        resources.map(|it| format!("{} {}", it["action"].as_str().unwrap(), it["name"].as_str().unwrap())).collect()
    }

    pub fn writes(&self) -> Vec<String> {
        self.trace
            .iter()
            .filter(|line| line["write"] == true)
            .map(|line| line["operation"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The calls of `operation` whose request holds `text`, refused ones included.
    pub fn calls(&self, operation: &str, text: &str) -> Vec<&Value> {
        self.trace
            .iter()
            .filter(|line| line["operation"] == operation && line["request"].to_string().contains(text))
            .collect()
    }

    /// The requests of those that were accepted.
    pub fn requests(&self, operation: &str, text: &str) -> Vec<&Value> {
        self.calls(operation, text)
            .into_iter()
            .filter(|line| line["status"] == 200)
            .map(|line| &line["request"])
            .collect()
    }

    #[track_caller]
    pub fn request(&self, operation: &str, text: &str) -> &Value {
        self.requests(operation, text).pop().unwrap_or_else(|| panic!("no {operation} with {text}"))
    }

    /// When such a call was first made, accepted or not.
    #[track_caller]
    pub fn first_call(&self, operation: &str, text: &str) -> f64 {
        self.calls(operation, text).first().unwrap_or_else(|| panic!("no {operation} with {text}"))["at"]
            .as_f64()
            .unwrap()
    }

    #[track_caller]
    pub fn active_at(&self, name: &str) -> f64 {
        self.became(name, "ACTIVE")
    }

    #[track_caller]
    pub fn became(&self, name: &str, status: &str) -> f64 {
        let line = self.trace.iter().find(|line| line["name"] == name && line["became"] == status);
        line.unwrap_or_else(|| panic!("{name} never became {status}"))["at"].as_f64().unwrap()
    }

    /// Each as `field old new impact`.
    pub fn diff(&self, name: &str) -> Vec<String> {
        let words = |change: &Value| {
            ["field", "old", "new", "impact"]
                .map(|key| change[key].as_str().map_or(change[key].to_string(), str::to_owned))
                .join(" ")
        };
        self.resource(name)["diff"].as_array().into_iter().flatten().map(words).collect()
    }
}

pub type WorldEdit = fn(&mut Value);

pub fn push(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}

#[track_caller]
pub fn assert_says(text: &str, fragments: &[&str]) {
    for fragment in fragments {
        assert!(text.contains(fragment), "`{fragment}` is not in: {text}");
    }
}
