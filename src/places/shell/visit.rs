//! One job on a machine with a shell, as a place.

use super::boot::{self, Runner};
use super::carrier::{Carrier, Queue};
use super::pipes::{Pipes, SILENCE};
use crate::interrupt::Interrupt;
use crate::model::Record;
use crate::model::units::Scale;
use crate::places::guest::wire::{self, Kind, Task};
use crate::places::job_name::JobName;
use crate::places::order::{Order, Payload};
use crate::places::place::{Failed, News, Place, Stream};
use crate::places::protocol::{self, Invocation};
use crate::text::{self, LastLines};
use crate::{regex, store};
use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// For the runner to end its launch, report and clean up.
const TIME_TO_STOP: Duration = Duration::from_secs(15);

pub struct Visit {
    name: String,
    carrier: Box<dyn Carrier>,
    order: Order,
    job: JobName,
    queue: Queue,
    pipes: Option<Pipes>,
    stage: Stage,
    /// Waits until the user has been told of it.
    to_send: Option<Sending>,
    log: String,
    errors: LastLines,
    streams_done: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Queued,
    /// A shell has answered.
    Booting,
    /// The runner has.
    Serving,
    /// It no longer does.
    Lost,
}

enum Sending {
    Runner,
    Task,
    /// By their place in the parcel.
    Files(Vec<usize>),
}

impl Visit {
    pub fn new(name: String, carrier: Box<dyn Carrier>, order: Order) -> Visit {
        Visit {
            name,
            carrier,
            job: JobName::fresh(),
            queue: Queue::of(order.options.queue_timeout()),
            order,
            pipes: None,
            stage: Stage::Queued,
            to_send: None,
            log: String::new(),
            errors: LastLines::keeping(8),
            streams_done: 0,
        }
    }

    /// Gives the same job another run. False if it has ended.
    pub(super) fn go_on_with(&mut self, order: &Order) -> bool {
        (self.order, self.to_send, self.streams_done) = (order.clone(), Some(Sending::Task), 0);
        self.log.clear();
        self.stage == Stage::Serving && self.pipes.as_ref().is_some_and(|it| !it.have_ended())
    }

    fn runner(&self) -> Result<&'static Runner> {
        Runner::load(self.order.options.runner.as_deref())
    }

    async fn connect(&mut self) -> Result<()> {
        if let Some(mut pipes) = self.carrier.pipes().await? {
            let variables = [
                self.carrier.variables(),
                self.order.options.variables.clone(),
            ]
            .concat();
            let deadline = self
                .carrier
                .lacks_a_deadline()
                .then(|| self.order.time_limit());
            pipes
                .send(
                    boot::script(self.runner()?, &self.job, &variables, deadline)
                        .expose()
                        .as_bytes(),
                )
                .await?;
            self.pipes = Some(pipes);
        }
        Ok(())
    }

    fn task(&self) -> Task {
        let Order {
            payload,
            labels,
            spec,
            ..
        } = &self.order;
        match payload {
            Payload::Bundle(parcel) => Task::Bundle {
                entries: parcel.entries.clone(),
                spec: store::spec::encode(spec).expose().to_owned(),
            },
            Payload::Image(name) => {
                let invocation = Invocation::of(spec, labels.spec_format);
                Task::Image(wire::Image {
                    reference: name.to_string(),
                    is_plain_http: crate::image::registry::is_loopback(name.location().0),
                    arguments: invocation.exposed_arguments(),
                    variables: invocation
                        .exposed_variables()
                        .map(|(name, value)| (name.into(), value.into()))
                        .collect(),
                })
            }
        }
    }

    /// Each with its size.
    fn files(&self, places: &[usize]) -> Result<Vec<(std::path::PathBuf, u64)>> {
        let Payload::Bundle(parcel) = &self.order.payload else {
            bail!("it asks for files of an image")
        };
        let file = |place: &usize| match parcel.entries.get(*place).map(|it| &it.kind) {
            Some(Kind::File { digest, size }) => Ok((parcel.file(digest), *size)),
            _ => Err(anyhow!("it asks for a file that the bundle lacks")),
        };
        places.iter().map(file).collect()
    }

    async fn send(&mut self, sending: Sending) -> Result<()> {
        match sending {
            Sending::Runner => self.write(self.runner()?.bytes.as_slice()).await,
            Sending::Task => {
                let line = serde_json::to_string(&self.task())? + "\n";
                self.write(line.as_bytes()).await
            }
            Sending::Files(places) => self.send_files(&places).await,
        }
    }

    async fn write(&mut self, source: impl Read) -> Result<()> {
        self.pipes
            .as_mut()
            .expect("it has answered")
            .send(source)
            .await
    }

    async fn send_files(&mut self, places: &[usize]) -> Result<()> {
        for (path, size) in self.files(places)? {
            let file =
                File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
            // One that has changed meanwhile keeps its length, and is found out by its digest.
            self.write(file.chain(std::io::repeat(0)).take(size))
                .await?;
        }
        Ok(())
    }

    fn announce(&mut self, sending: Sending, what: &str, bytes: u64) -> Option<News> {
        self.to_send = Some(sending);
        (bytes > 0).then(|| {
            News::Waiting(format!(
                "sending {what} ({})",
                Scale::fitting(bytes as f64, "B").show(bytes as f64)
            ))
        })
    }

    fn hear(&mut self, stream: Stream, line: String) -> Result<Option<News>> {
        match line.split_once(' ').unwrap_or((&line, "")) {
            (wire::HELLO, rest) if self.stage == Stage::Queued => {
                self.stage = Stage::Booting;
                let (theirs, ours) = (
                    rest.trim_end_matches(wire::LACKS_THE_RUNNER),
                    boot::our_system(),
                );
                ensure!(
                    theirs == ours || self.order.options.runner.is_some(),
                    "it is {}, and this bench and what it builds are for {ours}; for a program that needs no build, \
                     pass --runner with a bench for that system, and else run an image there",
                    text::foreign(theirs)
                );
                if rest.ends_with(wire::LACKS_THE_RUNNER) {
                    return Ok(self.announce(
                        Sending::Runner,
                        "the runner",
                        self.runner()?.bytes.len() as u64,
                    ));
                }
            }
            (wire::READY, format) => {
                self.stage = Stage::Serving;
                ensure!(
                    format.parse() == Ok(wire::FORMAT),
                    "the --runner is of another version of bench; pass one of this version"
                );
                self.to_send = Some(Sending::Task);
            }
            (wire::WANTS, places) => {
                let places: Vec<usize> = serde_json::from_str(places)?;
                let bytes = self.files(&places)?.iter().map(|it| it.1).sum();
                return Ok(self.announce(
                    Sending::Files(places),
                    "what it lacks of the bundle",
                    bytes,
                ));
            }
            (wire::DONE, _) => {
                self.streams_done += 1;
                return Ok((self.streams_done == 2).then_some(News::Ended));
            }
            (wire::ALIVE, _) => {}
            // A login script may greet us.
            _ if self.stage != Stage::Serving && stream == Stream::Stdout => {}
            _ => {
                if stream == Stream::Stderr {
                    self.errors.push(&line);
                }
                self.log += &format!("{line}\n");
                return Ok(Some(News::Output(stream, line + "\n")));
            }
        }
        Ok(None)
    }

    async fn why_ended(&mut self) -> anyhow::Error {
        let said = Vec::from_iter(self.errors.lines()).join("\n");
        let cannot_start =
            regex!(r"GLIBC|not found|Exec format|Permission denied|shared libraries")
                .is_match(&said);
        let is_in_doubt = cannot_start || (self.order.options.runner.is_some() && said.is_empty());
        if std::mem::replace(&mut self.stage, Stage::Lost) == Stage::Booting && is_in_doubt {
            return anyhow!(
                "the runner does not start there; use a bench from a release, which needs only glibc 2.28, or pass that as \
                 --runner; if that folder runs no programs, name another with --env XDG_CACHE_HOME=DIR"
            );
        }
        anyhow!("{}", self.carrier.why_ended(&said).await)
    }

    async fn next(&mut self) -> Result<News> {
        loop {
            if let Some(sending) = self.to_send.take() {
                self.send(sending)
                    .await
                    .inspect_err(|_| self.stage = Stage::Lost)?;
            }
            if self.pipes.is_none() {
                sleep(self.queue.pause()).await;
                self.connect().await?;
            }
            let Some(pipes) = &mut self.pipes else {
                return self.carrier.why_waiting().await.map(News::Waiting);
            };
            let is_queued = self.stage == Stage::Queued;
            let patience = if is_queued {
                self.queue.pause().max(Duration::from_secs(1))
            } else {
                SILENCE
            };
            match timeout(patience, pipes.line()).await {
                Ok(Some((stream, line))) => {
                    if let Some(news) = self.hear(stream, line)? {
                        return Ok(news);
                    }
                }
                Ok(None) => return Err(self.why_ended().await),
                Err(_) if is_queued => return self.carrier.why_waiting().await.map(News::Waiting),
                Err(_) => {
                    self.stage = Stage::Lost;
                    bail!("it has not answered for {}", text::duration(SILENCE))
                }
            }
        }
    }

    /// Has the runner report what it has, clean up and go.
    async fn stop(&mut self) {
        let Some(mut pipes) = self
            .pipes
            .take()
            .filter(|_| matches!(self.stage, Stage::Booting | Stage::Serving))
        else {
            return;
        };
        let last_words = async {
            // Not every carrier passes on the end of a stream and leaves the others open.
            let _ = pipes.send(format!("{}\n", wire::STOP).as_bytes()).await;
            if self.streams_done < 2 && !self.log.contains("bench: ") {
                pipes.close();
            }
            while let Some((_, line)) = pipes.line().await {
                self.log += &(line + "\n");
            }
        };
        let _ = timeout(TIME_TO_STOP, last_words).await;
    }
}

#[async_trait(?Send)]
impl Place for Visit {
    fn name(&self) -> String {
        self.name.clone()
    }

    async fn start(&mut self, _: &Interrupt) -> Result<(), Failed> {
        if self.stage == Stage::Queued {
            self.runner()?;
            self.carrier.begin(&self.job).await?;
            self.connect().await?;
        }
        Ok(())
    }

    fn time_limit(&self) -> Option<Duration> {
        Some(self.order.longest_wait())
    }

    async fn news(&mut self) -> Result<News, Failed> {
        let has_served = self.stage == Stage::Serving;
        self.next().await.map_err(|error| Failed {
            is_the_machines_fault: has_served,
            ..error.into()
        })
    }

    async fn last_log(&mut self) -> Option<String> {
        self.stop().await;
        Some(self.log.clone())
    }

    fn accept(&self, record: &mut Record) -> Result<(), Failed> {
        record.measurements.findings.extend(self.carrier.findings());
        if matches!(self.order.payload, Payload::Bundle(_)) {
            record
                .measurements
                .failures
                .iter_mut()
                .for_each(|it| protocol::advise_on_a_foreign_build(&mut it.message));
        }
        Ok(())
    }

    async fn release(&mut self, _saved: Option<&Path>) {
        self.stop().await;
        self.carrier.end().await;
    }
}
