//! Runs an image as a Kubernetes Job, and follows its pod's log. The log stream may break or the
//! log may be rotated, so the stream is reopened as needed and repeated lines are dropped.

use super::cluster::{ClusterRejection, await_response};
use super::job::KubernetesJob;
use super::manifest::CONTAINER;
use super::pod_state::PodState;
use crate::places::job_name::JobName;
use crate::places::place::{LogStream, RemoteRun, RemoteRunError, RemoteRunEvent};
use crate::places::runner_log::{self, RemoteRunState};
use crate::places::shell::ShellTransport;
use anyhow::{Result, bail};
use async_trait::async_trait;
use bench_core::model::Record;
use bench_runner::interrupt::Interrupt;
use futures_util::stream::LocalBoxStream;
use futures_util::{AsyncBufReadExt, StreamExt};
use kube::api::LogParams;
use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// A log stream that is silent for this long is reopened, because it may have stopped when the log
/// was rotated.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// A reopened log stream starts this long before the last line that was received, so that no line
/// is missed.
const OVERLAP: Duration = Duration::from_secs(30);
/// How long to keep reading the log after the Job is deleted.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

/// The `RemoteRun` that runs an image as a Kubernetes Job, and reads the result from the pod's log.
pub struct KubernetesImageRun {
    name: String,
    job: KubernetesJob,
    lines: Option<LocalBoxStream<'static, std::io::Result<String>>>,
    /// The log lines received so far. They include their timestamps, which distinguish lines with
    /// the same text.
    seen: HashSet<String>,
    last_line_at: Option<Instant>,
    log: String,
    /// The reason why the pod ended, once it has. The log is then read one last time.
    end_reason: Option<String>,
}

impl KubernetesImageRun {
    pub fn new(name: String, job: KubernetesJob) -> KubernetesImageRun {
        KubernetesImageRun {
            name,
            job,
            lines: None,
            seen: HashSet::new(),
            last_line_at: None,
            log: String::new(),
            end_reason: None,
        }
    }

    async fn open_log_stream(&mut self) -> Result<()> {
        let parameters = LogParams {
            container: Some(CONTAINER.into()),
            follow: self.end_reason.is_none(),
            timestamps: true,
            since_seconds: self
                .last_line_at
                .filter(|_| self.end_reason.is_none())
                .map(|it| (it.elapsed() + OVERLAP).as_secs() as i64),
            ..LogParams::default()
        };
        match await_response(
            self.job
                .cluster()
                .pods()
                .log_stream(self.job.pod.as_deref().unwrap_or_default(), &parameters),
        )
        .await
        {
            Ok(stream) => self.lines = Some(stream.lines().boxed_local()),
            Err(error)
                if error
                    .downcast_ref::<ClusterRejection>()
                    .is_some_and(|it| it.code == 403) =>
            {
                return Err(error);
            }
            Err(error) => tracing::debug!("no log: {error:#}"),
        }
        Ok(())
    }

    /// Returns the next log line that has not been seen before, or `None` once the stream has ended
    /// or gone silent.
    async fn next_unseen_line(&mut self) -> Option<RemoteRunEvent> {
        while let Ok(Some(Ok(stamped))) = timeout(IDLE_TIMEOUT, self.lines.as_mut()?.next()).await {
            let line = stamped
                .split_once(' ')
                .map_or(&*stamped, |it| it.1)
                .to_owned()
                + "\n";
            if self.seen.insert(stamped) {
                self.last_line_at = Some(Instant::now());
                self.log += &line;
                let stream = if runner_log::latest_status(&line).is_some() {
                    LogStream::Stderr
                } else {
                    LogStream::Stdout
                };
                return Some(RemoteRunEvent::Output(stream, line));
            }
        }
        self.lines = None;
        None
    }

    async fn wait_for_event(&mut self) -> Result<RemoteRunEvent> {
        loop {
            if let Some(event) = self.next_unseen_line().await {
                return Ok(event);
            }
            if let Some(cause) = &self.end_reason {
                bail!("{cause}");
            }
            if runner_log::has_complete_record(&self.log)
                && !matches!(runner_log::parse_log(&self.log), RemoteRunState::Running)
            {
                return Ok(RemoteRunEvent::LogStreamEnded);
            }
            let mut delay = self.job.queue.poll_interval();
            if self.last_line_at.is_some() {
                delay = delay.min(IDLE_TIMEOUT / 10);
            }
            sleep(delay).await;
            match self.job.poll().await? {
                PodState::Waiting(why) | PodState::Stuck { cause: why, .. } => {
                    return Ok(RemoteRunEvent::Waiting(why));
                }
                PodState::Ended(cause) => self.end_reason = Some(cause),
                PodState::Running => {}
            }
            self.open_log_stream().await?;
        }
    }
}

#[async_trait(?Send)]
impl RemoteRun for KubernetesImageRun {
    fn name(&self) -> String {
        self.name.clone()
    }

    async fn start(&mut self, _: &Interrupt) -> Result<(), RemoteRunError> {
        Ok(self.job.submit(&JobName::generate()).await?)
    }

    fn result_timeout(&self) -> Option<Duration> {
        Some(self.job.request.result_timeout())
    }

    async fn next_event(&mut self) -> Result<RemoteRunEvent, RemoteRunError> {
        Ok(self.wait_for_event().await?)
    }

    /// Deletes the Job and reads the rest of its log. The runner prints a partial record when its
    /// pod is deleted.
    async fn stop_and_read_log(&mut self) -> Option<String> {
        self.job.delete().await.ok()?;
        let _ = timeout(STOP_TIMEOUT, async {
            while self.next_unseen_line().await.is_some() {}
        })
        .await;
        Some(self.log.clone())
    }

    fn finalise_record(&self, record: &mut Record) -> Result<(), RemoteRunError> {
        record.measurements.findings.extend(self.job.findings());
        Ok(())
    }

    async fn release(&mut self, _saved: Option<&Path>) {
        self.lines = None;
        self.job.release().await;
    }
}
