//! What a kind of machine must do to give us a shell.

use super::pipes::Pipes;
use crate::model::{Finding, Secret};
use crate::places::job_name::JobName;
use crate::text;
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use std::process::Stdio;
use std::time::Duration;
use tokio::time::Instant;

/// For a command that asks a cluster something.
const PATIENCE: Duration = Duration::from_secs(30);

#[async_trait(?Send)]
pub trait Carrier {
    /// Asks for the job. Is never cancelled, so that nothing gets made unbeknown to `end`.
    async fn begin(&mut self, job: &JobName) -> Result<()>;

    /// To `sh`, which may not have started yet. `None` to be asked again.
    async fn pipes(&mut self) -> Result<Option<Pipes>>;

    /// In the place's own words. An error if it will never start, or we have waited enough.
    async fn why_waiting(&mut self) -> Result<String>;

    /// For the job, under those that the user gave.
    fn variables(&self) -> Vec<(String, Secret)> {
        Vec::new()
    }

    /// Whether the runner must end the job when its time is up, since nothing else will.
    fn lacks_a_deadline(&self) -> bool {
        false
    }

    /// `said` is the end of its standard error.
    async fn why_ended(&mut self, said: &str) -> String;

    fn findings(&self) -> Vec<Finding> {
        Vec::new()
    }

    /// Removes all that `begin` made.
    async fn end(&mut self);
}

/// The wait for a job to start.
pub struct Queue {
    since: Instant,
    limit: Duration,
}

impl Queue {
    pub fn of(limit: Duration) -> Queue {
        Queue {
            since: Instant::now(),
            limit,
        }
    }

    /// Between looks: short at first, since a free machine starts at once, and then easy on the cluster.
    pub fn pause(&self) -> Duration {
        (self.since.elapsed() / 10).clamp(Duration::from_millis(200), Duration::from_secs(10))
    }

    pub fn waited(&self) -> Duration {
        self.since.elapsed()
    }

    pub fn still_waiting(&self, why: String) -> Result<String> {
        let limit = text::duration(self.limit);
        ensure!(
            self.since.elapsed() < self.limit,
            "it did not start within {limit} ({why}); --queue-timeout waits longer"
        );
        Ok(why)
    }
}

/// Of a command that must succeed.
pub async fn output_of(command: &mut tokio::process::Command) -> Result<String> {
    let name = command.as_std().get_program().display().to_string();
    let output = command
        .stdin(Stdio::null())
        .process_group(0)
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(PATIENCE, output)
        .await
        .with_context(|| format!("{name} does not answer"))?;
    let output = output.with_context(|| format!("cannot start {name}"))?;
    ensure!(
        output.status.success(),
        "{name} failed: {}",
        text::foreign(text::decode(&output.stderr).trim())
    );
    Ok(text::decode(&output.stdout))
}
