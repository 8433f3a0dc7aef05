//! One instance of the mock: how it starts, what it logs, and what it costs.

use super::Service;
use crate::support::Server;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::process::Command;

const FINISHED: &str = include_str!("../../data/format-1/run.log");
/// Until then the log's address gives the snapshot before, or nothing.
const SECONDS_TO_UPLOAD: f64 = 0.5;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Start {
    #[default]
    Well,
    PullError,
    LoadsForever,
    Offline,
    NoGpu,
    /// Starts, and never finishes.
    Hangs,
}

#[derive(Default)]
pub struct Instance {
    pub id: u64,
    pub label: String,
    /// The body of its create; null for someone else's.
    pub order: Value,
    pub offer: Value,
    pub created: f64,
    pub destroyed: Option<f64>,
    pub finishes: f64,
    start: Start,
    loaded: f64,
    restarts: bool,
    snapshots: Vec<(f64, String)>,
    bundle: Option<PathBuf>,
    runner: Option<Server>,
}

impl Instance {
    pub fn foreign(id: u64, label: &str) -> Instance {
        Instance {
            id,
            label: label.into(),
            start: Start::Hangs,
            ..Instance::default()
        }
    }

    pub fn ordered(
        id: u64,
        offer: Value,
        order: Value,
        start: Start,
        now: f64,
        service: &Service,
    ) -> Instance {
        let (label, loaded) = (
            order["label"].as_str().unwrap_or_default().to_owned(),
            now + service.seconds_to_load,
        );
        let (finishes, restarts, bundle) = (
            loaded + service.seconds_to_run,
            service.restarts,
            service.bundle.clone(),
        );
        Instance {
            id,
            label,
            order,
            offer,
            created: now,
            finishes,
            start,
            loaded,
            restarts,
            bundle,
            ..Instance::default()
        }
    }

    fn has_run(&self, now: f64) -> bool {
        now >= self.loaded && matches!(self.start, Start::Well | Start::NoGpu | Start::Hangs)
    }

    pub fn advance(&mut self, now: f64) {
        if self.destroyed.is_some() || !self.has_run(now) {
            return;
        }
        let has_exited = self
            .runner
            .as_mut()
            .is_some_and(|runner| runner.0.try_wait().unwrap().is_some());
        if self.bundle.is_none() {
            // What the real runner's watchdog does.
            let deadline = self.order["env"]["BENCH_DEADLINE"]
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

    fn start_runner(&self) -> Server {
        let log = std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.log_file())
            .unwrap();
        let (mut runner, bundle) = (
            Command::new(env!("CARGO_BIN_EXE_bench")),
            self.bundle.as_ref().unwrap(),
        );
        // A platform may split an argument at its spaces.
        runner.args(
            self.order["args"]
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
            self.order["env"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| (name, value.as_str().unwrap())),
        );
        runner
            .env("CONTAINER_ID", self.id.to_string())
            .env("CONTAINER_API_KEY", format!("instance-key-{}", self.id));
        Server(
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

    pub fn row(&self, now: f64) -> Value {
        let (status, message) = match self.start {
            _ if now < self.created + 0.2 * (self.loaded - self.created) => (None, None),
            _ if now < self.loaded => (Some("loading"), Some("Extracting")),
            Start::PullError => (
                Some("loading"),
                Some("Error response from daemon: manifest unknown"),
            ),
            Start::LoadsForever => (Some("loading"), Some("Extracting")),
            Start::Offline => (Some("offline"), None),
            Start::Well if now >= self.finishes && !self.restarts && self.bundle.is_none() => {
                (Some("exited"), None)
            }
            _ => (Some("running"), None),
        };
        json!({
            "id": self.id, "label": self.label, "actual_status": status, "status_msg": message, "intended_status": "running",
            "start_date": self.created, "extra_env": [], "machine_id": self.offer["machine_id"], "gpu_name": self.offer["gpu_name"],
        })
    }

    pub fn snapshot(&mut self, now: f64) {
        let log = match self.start {
            _ if !self.has_run(now) => String::new(),
            _ if self.bundle.is_some() => {
                std::fs::read_to_string(self.log_file()).unwrap_or_default()
            }
            Start::NoGpu => {
                "bench: error: no OpenCL platform\nBENCH_FAILED exit=1 cause=no-gpu\n".into()
            }
            Start::Well if now >= self.finishes => FINISHED.repeat(1 + usize::from(self.restarts)),
            _ => "bench: run 1, revision A: 1.0 MH/s\n".into(),
        };
        let lines: Vec<String> = log
            .lines()
            .map(|line| line.chars().take(500).chain(['\n']).collect())
            .collect();
        self.snapshots
            .push((now, lines[lines.len().saturating_sub(1000)..].concat()));
    }

    pub fn uploaded_log(&self, now: f64) -> Option<String> {
        self.snapshots
            .iter()
            .rev()
            .find(|(taken, _)| now >= taken + SECONDS_TO_UPLOAD)
            .map(|(_, log)| log.clone())
    }

    /// The GPU is billed once the image has loaded.
    pub fn dollars(&self, now: f64, gigabytes: f64) -> f64 {
        let end = self.destroyed.unwrap_or(now);
        let seconds = if self.has_run(end) {
            end - self.loaded
        } else {
            0.0
        };
        self.offer["dph_total"].as_f64().unwrap() * seconds / 3600.0
            + self.offer["inet_down_cost"].as_f64().unwrap() * gigabytes
    }
}
