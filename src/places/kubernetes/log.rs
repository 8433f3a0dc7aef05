//! A Job that runs an image, followed by its log: each line once, however often the stream breaks or the
//! log is rotated.

use super::cluster::{Denied, answer};
use super::job::Job;
use super::manifest::CONTAINER;
use super::sight::Sight;
use crate::interrupt::Interrupt;
use crate::model::Record;
use crate::places::job_name::JobName;
use crate::places::place::{Failed, News, Place, Stream};
use crate::places::protocol::{self, LogState};
use crate::places::shell::Carrier;
use anyhow::{Result, bail};
use async_trait::async_trait;
use futures_util::stream::LocalBoxStream;
use futures_util::{AsyncBufReadExt, StreamExt};
use kube::api::LogParams;
use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// A stream that is quiet for this long is asked for again: it may have stopped at a rotation.
const QUIET: Duration = Duration::from_secs(5);
/// A new stream goes back so far before the last line that we had.
const OVERLAP: Duration = Duration::from_secs(30);
const TIME_TO_STOP: Duration = Duration::from_secs(15);

pub struct FollowedJob {
    name: String,
    job: Job,
    lines: Option<LocalBoxStream<'static, std::io::Result<String>>>,
    /// With their times, which tell equal lines apart.
    seen: HashSet<String>,
    heard: Option<Instant>,
    log: String,
    /// Why the pod has ended. The stream that is open then is the last.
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
        let which = LogParams {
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
                .log_stream(self.job.pod.as_deref().unwrap_or_default(), &which),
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

    /// `None` once the stream has ended or fallen quiet.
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
            if let Some(news) = self.new_line().await {
                return Ok(news);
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

    /// The runner answers its pod's deletion with a partial record.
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
