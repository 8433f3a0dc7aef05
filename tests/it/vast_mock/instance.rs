//! One rented machine in the mock of vast.ai: how it starts, what it logs and what it costs. It
//! either runs the real `bench` binary on a bundle or plays back a stored log. All times are in
//! seconds since the Unix epoch.

use super::MockVast;
use crate::support::ChildGuard;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::process::Command;

const FINISHED_RUN_LOG: &str = include_str!("../../data/format-1/run.log");
/// How long a requested log takes to upload. Until then its URL serves the previous copy, if any.
const SECONDS_TO_UPLOAD: f64 = 0.5;

/// How a mock vast.ai instance behaves when it starts: normally, or with one of the failures that
/// real machines have.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum StartBehaviour {
    #[default]
    Normal,
    PullError,
    LoadsForever,
    Offline,
    NoGpu,
    /// The runner is from before there were specs, and rejects its arguments.
    OldRunner,
    /// The container starts, but the run never finishes.
    Hangs,
}

/// One machine in the mock of vast.ai, rented either by the client under test or by someone else.
#[derive(Default)]
pub struct MockInstance {
    pub id: u64,
    pub label: String,
    /// The JSON body of the request that created the instance, or null if it is someone else's.
    pub create_request: Value,
    pub offer: Value,
    pub created: f64,
    pub destroyed: Option<f64>,
    /// When the stored log shows a finished run, in seconds since the Unix epoch.
    pub finishes: f64,
    start: StartBehaviour,
    /// When the image has finished loading, in seconds since the Unix epoch.
    loaded: f64,
    restarts: bool,
    /// Each requested copy of the log, with the time of the request.
    log_snapshots: Vec<(f64, String)>,
    bundle: Option<PathBuf>,
    runner: Option<ChildGuard>,
}

impl MockInstance {
    /// Returns an instance that the client under test did not create, and must leave alone.
    pub fn foreign(id: u64, label: &str) -> MockInstance {
        MockInstance {
            id,
            label: label.into(),
            start: StartBehaviour::Hangs,
            ..MockInstance::default()
        }
    }

    pub fn rented(
        id: u64,
        offer: Value,
        create_request: Value,
        start: StartBehaviour,
        now: f64,
        service: &MockVast,
    ) -> MockInstance {
        let (label, loaded) = (
            create_request["label"]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
            now + service.seconds_to_load,
        );
        let (finishes, restarts, bundle) = (
            loaded + service.seconds_to_run,
            service.restarts_exited_containers,
            service.bundle.clone(),
        );
        MockInstance {
            id,
            label,
            create_request,
            offer,
            created: now,
            finishes,
            start,
            loaded,
            restarts,
            bundle,
            ..MockInstance::default()
        }
    }

    fn has_started(&self, now: f64) -> bool {
        now >= self.loaded
            && matches!(
                self.start,
                StartBehaviour::Normal
                    | StartBehaviour::NoGpu
                    | StartBehaviour::OldRunner
                    | StartBehaviour::Hangs
            )
    }

    /// Brings the instance up to the time `now`: starts or restarts the real runner, or, if there
    /// is no bundle to run, applies the deadline.
    pub fn advance(&mut self, now: f64) {
        if self.destroyed.is_some() || !self.has_started(now) {
            return;
        }
        let has_exited = self
            .runner
            .as_mut()
            .is_some_and(|runner| runner.0.try_wait().unwrap().is_some());
        if self.bundle.is_none() {
            // Imitate the real runner's watchdog, which destroys the instance at its deadline.
            let deadline = self.create_request["env"]["BENCH_DEADLINE"]
                .as_str()
                .map(|it| it.parse::<f64>().unwrap().max(self.loaded));
            self.destroyed = deadline.filter(|deadline| *deadline <= now);
        } else if self.runner.is_none() || (has_exited && self.restarts) {
            self.runner = Some(self.start_runner());
        }
    }

    fn log_file(&self) -> PathBuf {
        self.bundle
            .as_ref()
            .unwrap()
            .with_file_name(format!("instance-{}.log", self.id))
    }

    fn start_runner(&self) -> ChildGuard {
        let log = std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.log_file())
            .unwrap();
        let (mut runner, bundle) = (
            Command::new(env!("CARGO_BIN_EXE_bench")),
            self.bundle.as_ref().unwrap(),
        );
        // Split arguments at spaces, as a real platform might, to show that bench survives it.
        runner.args(
            self.create_request["args"]
                .as_array()
                .into_iter()
                .flatten()
                .flat_map(|word| word.as_str().unwrap().split(' ')),
        );
        runner
            .env_clear()
            .env("PATH", std::env::var("PATH").unwrap())
            .env("HOME", bundle)
            .env("BENCH_ROOT", bundle);
        runner.env("VAST_URL", "http://127.0.0.1:9");
        runner.envs(
            self.create_request["env"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| (name, value.as_str().unwrap())),
        );
        runner
            .env("CONTAINER_ID", self.id.to_string())
            .env("CONTAINER_API_KEY", format!("instance-key-{}", self.id));
        ChildGuard(
            runner
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        )
    }

    pub fn destroy(&mut self, now: f64) {
        (self.destroyed, self.runner) = (Some(now), None);
    }

    /// Returns the instance as the API's `list` and `show` endpoints describe it at the time `now`.
    pub fn api_json(&self, now: f64) -> Value {
        let (status, message) = match self.start {
            _ if now < self.created + 0.2 * (self.loaded - self.created) => (None, None),
            _ if now < self.loaded => (Some("loading"), Some("Extracting")),
            StartBehaviour::PullError => (
                Some("loading"),
                Some("Error response from daemon: manifest unknown"),
            ),
            StartBehaviour::LoadsForever => (Some("loading"), Some("Extracting")),
            StartBehaviour::Offline => (Some("offline"), None),
            StartBehaviour::Normal
                if now >= self.finishes && !self.restarts && self.bundle.is_none() =>
            {
                (Some("exited"), None)
            }
            _ => (Some("running"), None),
        };
        json!({
            "id": self.id, "label": self.label, "actual_status": status, "status_msg": message, "intended_status": "running",
            "start_date": self.created, "extra_env": [], "machine_id": self.offer["machine_id"], "gpu_name": self.offer["gpu_name"],
        })
    }

    /// Takes a copy of the log for download. As on vast.ai, it has only the last 1000 lines, each
    /// cut to 500 characters.
    pub fn snapshot_log(&mut self, now: f64) {
        let log = match self.start {
            _ if !self.has_started(now) => String::new(),
            StartBehaviour::OldRunner => "error: unexpected argument '--spec' found\n".into(),
            _ if self.bundle.is_some() => {
                std::fs::read_to_string(self.log_file()).unwrap_or_default()
            }
            StartBehaviour::NoGpu => {
                "bench: error: no OpenCL platform\nBENCH_FAILED exit=1 cause=no-gpu\n".into()
            }
            StartBehaviour::Normal if now >= self.finishes => {
                FINISHED_RUN_LOG.repeat(1 + usize::from(self.restarts))
            }
            _ => "bench: run 1, revision A: 1.0 MH/s\n".into(),
        };
        let lines: Vec<String> = log
            .lines()
            .map(|line| line.chars().take(500).chain(['\n']).collect())
            .collect();
        self.log_snapshots
            .push((now, lines[lines.len().saturating_sub(1000)..].concat()));
    }

    pub fn uploaded_log(&self, now: f64) -> Option<String> {
        self.log_snapshots
            .iter()
            .rev()
            .find(|(taken, _)| now >= taken + SECONDS_TO_UPLOAD)
            .map(|(_, log)| log.clone())
    }

    /// Returns what the instance has cost so far: the image's download, plus GPU time from when the
    /// image had loaded.
    pub fn cost_in_dollars(&self, now: f64, gigabytes: f64) -> f64 {
        let end = self.destroyed.unwrap_or(now);
        let seconds = if self.has_started(end) {
            end - self.loaded
        } else {
            0.0
        };
        self.offer["dph_total"].as_f64().unwrap() * seconds / 3600.0
            + self.offer["inet_down_cost"].as_f64().unwrap() * gigabytes
    }
}
