//! Defines how to get a shell on a remote machine, which is all that differs between ssh, Slurm and
//! Kubernetes when they run a bundle. It also has the helpers that these transports share for
//! waiting in a queue and running commands.

use super::pipes::ShellPipes;
use crate::places::job_name::JobName;
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use bench_core::model::{Finding, Secret};
use bench_core::text;
use std::process::Stdio;
use std::time::Duration;
use tokio::time::Instant;

/// The timeout for a command that queries or controls a cluster, such as `squeue`.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

/// A way to start `sh` on a remote machine and connect to its standard streams.
#[async_trait(?Send)]
pub trait ShellTransport {
    /// Submits the job. This future is never cancelled, so it cannot create a resource that
    /// `release` does not know about.
    async fn submit(&mut self, job: &JobName) -> Result<()>;

    /// Returns the pipes to the remote `sh`, which may not have started yet. `None` means that the
    /// caller should try again later.
    async fn connect(&mut self) -> Result<Option<ShellPipes>>;

    /// Returns the reason why the job has not started, as the machine or cluster gives it. Fails if
    /// the job can never start, or if the queue timeout has passed.
    async fn why_waiting(&mut self) -> Result<String>;

    /// Returns environment variables for the job. Those that the user gave override them.
    fn variables(&self) -> Vec<(String, Secret)> {
        Vec::new()
    }

    /// Whether the runner must enforce the job's time limit itself, because no scheduler will.
    fn needs_runner_deadline(&self) -> bool {
        false
    }

    /// Explains why the shell ended unexpectedly. `stderr_tail` holds the last lines of its
    /// standard error, and `had_answered` says whether it ever started.
    async fn why_ended(&mut self, stderr_tail: &str, had_answered: bool) -> String;

    /// Returns warnings about the machine, which are added to the run's record.
    fn findings(&self) -> Vec<Finding> {
        Vec::new()
    }

    /// Removes everything that `submit` created.
    async fn release(&mut self);
}

/// Tracks how long a job has waited to start, and enforces the queue timeout.
pub struct QueueTimer {
    since: Instant,
    limit: Duration,
}

impl QueueTimer {
    pub fn start(limit: Duration) -> QueueTimer {
        QueueTimer {
            since: Instant::now(),
            limit,
        }
    }

    /// Returns the delay before the next poll. It is short at first because a free machine starts
    /// at once, and then grows to limit the load on the cluster.
    pub fn poll_interval(&self) -> Duration {
        (self.since.elapsed() / 10).clamp(Duration::from_millis(200), Duration::from_secs(10))
    }

    pub fn waited(&self) -> Duration {
        self.since.elapsed()
    }

    /// Returns the waiting reason `why` unchanged, or an error that quotes it if the queue timeout
    /// has passed.
    pub fn check_timeout(&self, why: String) -> Result<String> {
        let limit = text::duration(self.limit);
        ensure!(
            self.since.elapsed() < self.limit,
            "it did not start within {limit} ({why}); --queue-timeout waits longer"
        );
        Ok(why)
    }
}

/// Runs `command` and returns its standard output. Fails if the command fails or times out.
pub async fn output_of(command: &mut tokio::process::Command) -> Result<String> {
    let name = command.as_std().get_program().display().to_string();
    let output = command
        .stdin(Stdio::null())
        .process_group(0)
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(COMMAND_TIMEOUT, output)
        .await
        .with_context(|| format!("{name} does not answer"))?;
    let output = output.with_context(|| format!("cannot start {name}"))?;
    ensure!(
        output.status.success(),
        "{name} failed: {}",
        text::sanitise_line(text::decode(&output.stderr).trim())
    );
    Ok(text::decode(&output.stdout))
}
