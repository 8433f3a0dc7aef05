//! Runs an image as a Kubernetes Job, and follows its pod's log. The log stream may break or the
//! log may be rotated, so the stream is reopened as needed and repeated lines are dropped.

use super::cluster::{Denied, answer};
use super::job::Job;
use super::manifest::CONTAINER;
use super::sight::Sight;
use crate::places::job_name::JobName;
use crate::places::place::{Failed, News, Place, Stream};
use crate::places::shell::Carrier;
use anyhow::{Result, bail};
use async_trait::async_trait;
use bench_core::model::Record;
use bench_runner::interrupt::Interrupt;
use bench_runner::remote::protocol::{self, LogState};
use futures_util::stream::LocalBoxStream;
use futures_util::{AsyncBufReadExt, StreamExt};
use kube::api::LogParams;
use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// A log stream that is silent for this long is reopened, because it may have stopped when the log
/// was rotated.
const QUIET: Duration = Duration::from_secs(5);
/// A reopened log stream starts this long before the last line that was received, so that no line
/// is missed.
const OVERLAP: Duration = Duration::from_secs(30);
/// How long to keep reading the log after the Job is deleted.
const TIME_TO_STOP: Duration = Duration::from_secs(15);

/// The `Place` that runs an image as a Kubernetes Job, and reads the result from the pod's log.
pub struct FollowedJob {
    name: String,
    job: Job,
    lines: Option<LocalBoxStream<'static, std::io::Result<String>>>,
    /// The log lines received so far. They include their timestamps, which distinguish lines with
    /// the same text.
    seen: HashSet<String>,
    heard: Option<Instant>,
    log: String,
    /// The reason why the pod ended, once it has. The log is then read one last time.
    ending: Option<String>,
}

impl FollowedJob {
    pub fn new(name: String, job: Job) -> FollowedJob {
        FollowedJob {
            name,
            job,
            lines: None,
            seen: HashSet::new(),
            heard: None,
            log: String::new(),
            ending: None,
        }
    }

    async fn open(&mut self) -> Result<()> {
        let parameters = LogParams {
            container: Some(CONTAINER.into()),
            follow: self.ending.is_none(),
            timestamps: true,
            since_seconds: self
                .heard
                .filter(|_| self.ending.is_none())
                .map(|it| (it.elapsed() + OVERLAP).as_secs() as i64),
            ..LogParams::default()
        };
        match answer(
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
                    .downcast_ref::<Denied>()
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
    async fn new_line(&mut self) -> Option<News> {
        while let Ok(Some(Ok(stamped))) = timeout(QUIET, self.lines.as_mut()?.next()).await {
            let line = stamped
                .split_once(' ')
                .map_or(&*stamped, |it| it.1)
                .to_owned()
                + "\n";
            if self.seen.insert(stamped) {
                self.heard = Some(Instant::now());
                self.log += &line;
                let stream = if protocol::status(&line).is_some() {
                    Stream::Stderr
                } else {
                    Stream::Stdout
                };
                return Some(News::Output(stream, line));
            }
        }
        self.lines = None;
        None
    }

    async fn next(&mut self) -> Result<News> {
        loop {
            if let Some(event) = self.new_line().await {
                return Ok(event);
            }
            if let Some(cause) = &self.ending {
                bail!("{cause}");
            }
            if protocol::has_a_whole_record(&self.log)
                && !matches!(protocol::read(&self.log), LogState::GoesOn)
            {
                return Ok(News::Ended);
            }
            sleep(self.job.queue.pause().min(if self.heard.is_some() {
                QUIET / 10
            } else {
                Duration::MAX
            }))
            .await;
            match self.job.look().await? {
                Sight::Waiting(why) | Sight::Stuck { cause: why, .. } => {
                    return Ok(News::Waiting(why));
                }
                Sight::Ended(cause) => self.ending = Some(cause),
                Sight::Running => {}
            }
            self.open().await?;
        }
    }
}

#[async_trait(?Send)]
impl Place for FollowedJob {
    fn name(&self) -> String {
        self.name.clone()
    }

    async fn start(&mut self, _: &Interrupt) -> Result<(), Failed> {
        Ok(self.job.begin(&JobName::fresh()).await?)
    }

    fn time_limit(&self) -> Option<Duration> {
        Some(self.job.order.longest_wait())
    }

    async fn news(&mut self) -> Result<News, Failed> {
        Ok(self.next().await?)
    }

    /// Deletes the Job and reads the rest of its log. The runner prints a partial record when its
    /// pod is deleted.
    async fn last_log(&mut self) -> Option<String> {
        self.job.delete().await.ok()?;
        let _ = timeout(TIME_TO_STOP, async {
            while self.new_line().await.is_some() {}
        })
        .await;
        Some(self.log.clone())
    }

    fn accept(&self, record: &mut Record) -> Result<(), Failed> {
        record.measurements.findings.extend(self.job.findings());
        Ok(())
    }

    async fn release(&mut self, _saved: Option<&Path>) {
        self.lines = None;
        self.job.end().await;
    }
}
