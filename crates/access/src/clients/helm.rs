//! The `helm` program. It is given a chart that is already here, never waits for pods, and sees no AWS credentials.

use std::{
    fs,
    io::{self, Read, Write},
    path::{Component, Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use aws_smithy_types::DateTime;
use base64::{Engine, engine::general_purpose::STANDARD};
use fitout_model::{
    base::{
        call::{CallError, Fault, KUBERNETES},
        names::ObjectName,
        policy::as_list,
        text::duration_text,
    },
    engine::questions::Answer,
    fleet::hub::Hub,
    kinds::{
        manifest::ObjectRef,
        release::{ChartFiles, DesiredRelease, Revision, UNFETCHED},
    },
};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api,
    api::{ListParams, ObjectMeta},
};
use serde_json::{Value, json};

use super::{kubernetes::Kubernetes, kubernetes_objects::escaped, kubernetes_transport::Route, loopback::Loopback};
use crate::{
    environment::now,
    error::{if_found, missing},
};

const DIGEST_LABEL: &str = "fitout-digest";
/// A pass starts no task after 45 seconds, and needs some more to end in.
const REST_OF_A_PASS: f64 = 55.0;
const LOCAL_SECONDS: f64 = 120.0;

#[derive(Clone, Debug)]
pub(crate) struct Helm {
    /// Only an installation's function has its own.
    is_bundled: bool,
    limit: Duration,
}

/// Ends the program if the pass is cut short.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn failure(operation: &'static str, message: impl ToString) -> CallError {
    let message = message.to_string();
    let says = |fragments: &[&str]| fragments.iter().any(|it| message.contains(it));
    let fault = match () {
        () if says(&["is in progress", "release: already exists", "still in use", "failed calling webhook"]) => {
            Fault::Conflict
        }
        () if says(&["cluster unreachable", "connection re", "TLS handshake timeout", "etcdserver:"]) => {
            Fault::Transient
        }
        () if says(&["release: not found"]) => Fault::NotFound,
        () => Fault::Rejected,
    };
    CallError { service: "helm", operation, fault, code: "HelmError".into(), message }
}

impl Helm {
    pub fn of(hub: Option<&Hub>) -> Self {
        let seconds = hub.map_or(LOCAL_SECONDS, |it| (it.function_timeout_seconds - REST_OF_A_PASS).max(30.0));
        Self { is_bundled: hub.is_some(), limit: Duration::from_secs_f64(seconds) }
    }

    fn command(&self, home: &Path) -> io::Result<Command> {
        let program = if self.is_bundled { std::env::current_exe()?.with_file_name("helm") } else { "helm".into() };
        let mut command = Command::new(program);
        let is_passed_on =
            |name: &str| name == "PATH" || name == "SystemRoot" || name.to_lowercase().ends_with("_proxy");
        command.env_clear().envs(std::env::vars().filter(|(name, _)| is_passed_on(name))).current_dir(home);
        command
            .envs(["HOME", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "TMPDIR"].map(|name| (name, home)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command)
    }

    /// What it printed, or else its complaint. Values go through `input`, so that no file or process list has them.
    async fn run(&self, mut command: Command, input: String) -> io::Result<Result<String, String>> {
        let mut child = Running(command.spawn()?);
        let read = |pipe: Option<Box<dyn Read + Send>>| {
            tokio::task::spawn_blocking(|| pipe.map(io::read_to_string).transpose())
        };
        let stdout = read(child.0.stdout.take().map(|it| Box::new(it) as _));
        let stderr = read(child.0.stderr.take().map(|it| Box::new(it) as _));
        let stdin = child.0.stdin.take();
        tokio::task::spawn_blocking(move || stdin.map(|mut it| it.write_all(input.as_bytes())));
        let deadline = tokio::time::Instant::now() + self.limit;
        let status = loop {
            match child.0.try_wait()? {
                Some(status) => break status,
                None if tokio::time::Instant::now() > deadline => {
                    return Ok(Err(format!("Helm did not finish in {}", duration_text(self.limit.as_secs_f64()))));
                }
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        };
        let (stdout, stderr) = (stdout.await??.unwrap_or_default(), stderr.await??.unwrap_or_default());
        Ok(match status.code() {
            Some(0) => Ok(stdout),
            Some(_) => Err(stderr.split_once("Error: ").map_or(&*stderr, |(_, it)| it).to_owned()),
            None => Err("Helm was killed, and its operation is in progress".into()),
        })
    }
}

/// Returns where Helm finds it.
fn unpack(home: &Path, files: &ChartFiles) -> io::Result<PathBuf> {
    let chart = home.join("chart");
    for (name, content) in files {
        if !Path::new(name).components().all(|it| matches!(it, Component::Normal(_))) {
            return Err(io::Error::other(format!("the chart's file {name} is outside it")));
        }
        let path = if name.is_empty() { chart.clone() } else { chart.join(name) };
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, STANDARD.decode(content).map_err(io::Error::other)?)?;
    }
    Ok(chart)
}

fn secret_name(release: &ObjectName, revision: u32) -> ObjectRef {
    ObjectRef::new("v1", "Secret", &release.namespace, &format!("sh.helm.release.v1.{}.v{revision}", release.name))
}

impl Kubernetes<'_> {
    /// `None` if there is no such program.
    pub(crate) async fn helm_version(&self) -> Answer<String> {
        let helm = &self.aws.helm;
        match () {
            () if self.aws.kubernetes_in_process => return Ok(Some(UNFETCHED.into())),
            () if helm.is_bundled => return Ok(Some("v4.".into())),
            () => {}
        }
        let run = async {
            let mut command = helm.command(&std::env::temp_dir())?;
            command.args(["version", "--short"]);
            helm.run(command, String::new()).await
        };
        match run.await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(failure("Version", error)),
            Ok(printed) => printed.map(|it| Some(it.trim().to_owned())).map_err(|it| failure("Version", it)),
        }
    }

    async fn helm(
        &self,
        operation: &'static str,
        release: &ObjectName,
        arguments: &[&str],
        chart: Option<(&ChartFiles, &Value)>,
    ) -> Result<String, CallError> {
        let (helm, cluster) = (&self.aws.helm, self.cluster);
        let token = self.aws.bearer_token(cluster).await?;
        let relay = match &cluster.relay {
            Some(name) => Some(self.aws.relay(name).await?),
            None => None,
        };
        let run = async {
            let home = tempfile::tempdir()?;
            let mut command = helm.command(home.path())?;
            let loopback = OptionFuture::from(relay.map(|it| Loopback::start(Route::Relayed(it), token.clone())))
                .await
                .transpose()?;
            if let Some(loopback) = &loopback {
                command.env("HELM_KUBEAPISERVER", &loopback.url);
            } else {
                let authority = STANDARD
                    .decode(cluster.certificate_authority.as_deref().unwrap_or_default())
                    .map_err(io::Error::other)?;
                fs::write(home.path().join("ca.crt"), authority)?;
                command.envs([
                    ("HELM_KUBEAPISERVER", &*cluster.endpoint),
                    ("HELM_KUBETOKEN", &token),
                    ("HELM_KUBECAFILE", "ca.crt"),
                ]);
            }
            command.args(arguments).args(["--namespace", &release.namespace, &release.name]);
            if operation != "Status" {
                // Helm waits this long for a hook, and then ends with the release marked as failed.
                command.arg(format!("--timeout={}s", helm.limit.as_secs().saturating_sub(10)));
            }
            if let Some((files, _)) = chart {
                command.arg(unpack(home.path(), files)?).arg("--values=-");
            }
            helm.run(command, chart.map(|(_, values)| values.to_string()).unwrap_or_default()).await
        };
        run.await.map_err(|it| failure(operation, it))?.map_err(|it| failure(operation, it))
    }

    /// In a simulation, what stands in for the program.
    async fn simulated_helm(
        &self,
        operation: &'static str,
        method: &str,
        release: &ObjectName,
        body: &Value,
    ) -> Result<Value, CallError> {
        let path = format!("/helm/{}/{}", escaped(&release.namespace), escaped(&release.name));
        self.send(operation, method, &path, Some(("json", body))).await.map_err(|error| match error.fault {
            Fault::Rejected => failure(operation, error.message),
            _ => error,
        })
    }

    pub(crate) async fn run_helm(
        &self,
        desired: &DesiredRelease,
        installs: bool,
        files: &ChartFiles,
        values: &Value,
    ) -> Result<(), CallError> {
        let (release, inputs, takes_over) = (&desired.release, &desired.inputs, desired.standing.is_adopted);
        let operation = if installs { "Install" } else { "Upgrade" };
        if self.aws.kubernetes_in_process {
            // The trace must not hold what was looked up.
            let body = json!({"installs": installs, "chart": desired.chart.name(), "version": inputs.version, "values": inputs.values, "labels": {DIGEST_LABEL: inputs.digest}});
            return self.simulated_helm(operation, "PUT", release, &body).await.map(drop);
        }
        let label = format!("--labels={DIGEST_LABEL}={}", inputs.digest);
        let mut arguments = if installs { vec!["install", "--replace"] } else { vec!["upgrade", "--reset-values"] };
        // As for an object of the file, the plan has shown what someone else changed.
        arguments.extend([&label, "--server-side=true", "--force-conflicts"]);
        arguments.extend(
            [(takes_over, "--take-ownership"), (desired.skips_crds, "--skip-crds")]
                .into_iter()
                .filter_map(|(is_on, it)| is_on.then_some(it)),
        );
        self.helm(operation, release, &arguments, Some((files, values))).await.map(drop)
    }

    pub(crate) async fn uninstall(&self, release: &ObjectName) -> Result<(), CallError> {
        match self.aws.kubernetes_in_process {
            true => self.simulated_helm("Uninstall", "DELETE", release, &json!({})).await.map(drop),
            false => self.helm("Uninstall", release, &["uninstall"], None).await.map(drop),
        }
    }

    /// The release's objects, as they are now.
    pub(crate) async fn objects_of(&self, release: &ObjectName) -> Result<Vec<Value>, CallError> {
        let unexpected = || missing("helm", "Status", "the release's objects");
        let status = match self.aws.kubernetes_in_process {
            true => self.simulated_helm("Status", "GET", release, &json!({})).await?,
            false => serde_json::from_str(&self.helm("Status", release, &["status", "--output=json"], None).await?)
                .map_err(|_| unexpected())?,
        };
        let by_kind = status.get("info").ok_or_else(unexpected)?["resources"].as_object().into_iter().flatten();
        Ok(by_kind
            .filter(|(kind, _)| !kind.ends_with("(related)"))
            .flat_map(|(_, all)| as_list(Some(all)))
            .cloned()
            .collect())
    }

    pub(crate) async fn newest_revision(&self, release: &ObjectName) -> Answer<Revision> {
        let selection = ListParams::default().labels(&format!("owner=helm,name={}", release.name));
        // Each holds the whole chart, so only their metadata is asked for.
        let list = async |client| Api::<Secret>::namespaced(client, &release.namespace).list_metadata(&selection).await;
        let all = self.call("ListRevisions", list).await?.items;
        let label = |it: &ObjectMeta, key: &str| it.labels.as_ref()?.get(key).cloned();
        let has_been_deployed =
            all.iter().any(|it| label(&it.metadata, "status").is_some_and(|it| it == "deployed" || it == "superseded"));
        let overdue = DateTime::from(now(&self.aws.config) - self.aws.helm.limit).secs();
        let revision = |it: &ObjectMeta| {
            Some(Revision {
                number: label(it, "version")?.parse().ok()?,
                status: label(it, "status")?,
                digest: label(it, DIGEST_LABEL),
                is_overdue: it.creation_timestamp.as_ref()?.0.as_second() < overdue,
                has_been_deployed,
            })
        };
        let revisions = all
            .iter()
            .map(|it| revision(&it.metadata).ok_or_else(|| missing(KUBERNETES, "ListRevisions", "Helm's labels")));
        Ok(revisions.collect::<Result<Vec<_>, _>>()?.into_iter().max_by_key(|it| it.number))
    }

    pub(crate) async fn drop_revision(&self, release: &ObjectName, revision: u32) -> Result<(), CallError> {
        if_found(self.delete_manifest(&secret_name(release, revision)).await).map(drop)
    }
}
use futures::future::OptionFuture;
