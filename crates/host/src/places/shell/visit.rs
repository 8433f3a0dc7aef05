//! Implements `Place` for any machine on which a `ShellTransport` can start a shell. It bootstraps
//! the runner, sends the task and any files that the runner lacks, and relays the runner's log.

use super::boot::{self, Runner};
use super::carrier::{Carrier, Queue};
use super::pipes::{Pipes, SILENCE};
use crate::places::job_name::JobName;
use crate::places::order::{Order, Payload};
use crate::places::place::{Failed, News, Place, Stream};
use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use bench_core::model::Record;
use bench_core::model::units::Scale;
use bench_core::text::{self, LastLines};
use bench_core::{regex, store};
use bench_runner::interrupt::Interrupt;
use bench_runner::remote::guest::wire::{self, Kind, Task};
use bench_runner::remote::protocol::{self, Invocation};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// The time that the runner gets to stop its current launch, report and clean up.
const TIME_TO_STOP: Duration = Duration::from_secs(15);

/// A job that runs through a shell on a remote machine. It is the host's end of the conversation
/// with the runner.
pub struct Visit {
    name: String,
    carrier: Box<dyn Carrier>,
    order: Order,
    job: JobName,
    queue: Queue,
    pipes: Option<Pipes>,
    stage: Stage,
    /// The data to send next. Sending is deferred so that the user first sees a status about it.
    to_send: Option<Sending>,
    log: String,
    errors: LastLines,
    /// How many of the two output streams have printed `BENCH_DONE` for the current task.
    streams_done: usize,
}

/// How far a remote shell job has got in starting its runner.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The shell has not answered yet.
    Queued,
    /// The shell has answered, but the runner has not.
    Booting,
    /// The runner has answered, and accepts tasks.
    Serving,
    /// The connection has ended or timed out.
    Lost,
}

/// Data that the host is about to send to a remote shell.
enum Sending {
    /// The runner's binary.
    Runner,
    /// The description of the run.
    Task,
    /// Files of the bundle, as indices into the upload's entries.
    Files(Vec<usize>),
}

impl Visit {
    pub fn new(name: String, transport: Box<dyn Carrier>, request: Order) -> Visit {
        Visit {
            name,
            carrier: transport,
            job: JobName::fresh(),
            queue: Queue::of(request.options.queue_timeout()),
            order: request,
            pipes: None,
            stage: Stage::Queued,
            to_send: None,
            log: String::new(),
            errors: LastLines::keeping(8),
            streams_done: 0,
        }
    }

    /// Prepares the same job for another run. Returns false if the job has ended.
    pub(super) fn go_on_with(&mut self, request: &Order) -> bool {
        (self.order, self.to_send, self.streams_done) = (request.clone(), Some(Sending::Task), 0);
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
            Payload::Bundle(upload) => Task::Bundle {
                entries: upload.entries.clone(),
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

    /// Returns the local path and the size of each upload entry in `indices`.
    fn files(&self, indices: &[usize]) -> Result<Vec<(std::path::PathBuf, u64)>> {
        let Payload::Bundle(upload) = &self.order.payload else {
            bail!("it asks for files of an image")
        };
        let file = |index: &usize| match upload.entries.get(*index).map(|it| &it.kind) {
            Some(Kind::File { digest, size }) => Ok((upload.file(digest), *size)),
            _ => Err(anyhow!("it asks for a file that the bundle lacks")),
        };
        indices.iter().map(file).collect()
    }

    async fn send(&mut self, transfer: Sending) -> Result<()> {
        match transfer {
            Sending::Runner => self.write(self.runner()?.bytes.as_slice()).await,
            Sending::Task => {
                let line = serde_json::to_string(&self.task())? + "\n";
                self.write(line.as_bytes()).await
            }
            Sending::Files(indices) => self.send_files(&indices).await,
        }
    }

    async fn write(&mut self, source: impl Read) -> Result<()> {
        self.pipes
            .as_mut()
            .expect("the shell is connected")
            .send(source)
            .await
    }

    async fn send_files(&mut self, indices: &[usize]) -> Result<()> {
        for (path, size) in self.files(indices)? {
            let file =
                File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
            // Send exactly the announced size even if the file has changed since, to keep the
            // stream in step. The runner detects the change by the digest.
            self.write(file.chain(std::io::repeat(0)).take(size))
                .await?;
        }
        Ok(())
    }

    /// Queues `transfer`, and returns a status for the user unless there are no bytes to send.
    fn announce(&mut self, transfer: Sending, what: &str, bytes: u64) -> Option<News> {
        self.to_send = Some(transfer);
        (bytes > 0).then(|| {
            News::Waiting(format!(
                "sending {what} ({})",
                Scale::fitting(bytes as f64, "B").show(bytes as f64)
            ))
        })
    }

    /// Handles one line from the remote shell, which is either a protocol message or part of the
    /// log. Returns the event to report, if any.
    fn hear(&mut self, stream: Stream, line: String) -> Result<Option<News>> {
        match line.split_once(' ').unwrap_or((&line, "")) {
            (wire::HELLO, rest) if self.stage == Stage::Queued => {
                self.stage = Stage::Booting;
                let (remote_system, host_system) = (
                    rest.trim_end_matches(wire::LACKS_THE_RUNNER),
                    boot::our_system(),
                );
                ensure!(
                    remote_system == host_system || self.order.options.runner.is_some(),
                    "it is {}, and this bench and what it builds are for {host_system}; for a program that needs no build, \
                     pass --runner with a bench for that system, and else run an image there",
                    text::foreign(remote_system)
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
            (wire::WANTS, indices) => {
                let indices: Vec<usize> = serde_json::from_str(indices)?;
                let bytes = self.files(&indices)?.iter().map(|it| it.1).sum();
                return Ok(self.announce(
                    Sending::Files(indices),
                    "what it lacks of the bundle",
                    bytes,
                ));
            }
            (wire::DONE, _) => {
                self.streams_done += 1;
                return Ok((self.streams_done == 2).then_some(News::Ended));
            }
            (wire::ALIVE, _) => {}
            // Ignore standard output before the runner starts, such as a login script's greeting.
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
        let stderr_tail = Vec::from_iter(self.errors.lines()).join("\n");
        let cannot_start =
            regex!(r"GLIBC|not found|Exec format|Permission denied|shared libraries")
                .is_match(&stderr_tail);
        let may_not_have_started =
            cannot_start || (self.order.options.runner.is_some() && stderr_tail.is_empty());
        if std::mem::replace(&mut self.stage, Stage::Lost) == Stage::Booting && may_not_have_started
        {
            return anyhow!(
                "the runner does not start there; use a bench from a release, which needs only glibc 2.28, or pass that as \
                 --runner; if that folder runs no programs, name another with --env XDG_CACHE_HOME=DIR"
            );
        }
        anyhow!("{}", self.carrier.why_ended(&stderr_tail).await)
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
            let wait = if is_queued {
                self.queue.pause().max(Duration::from_secs(1))
            } else {
                SILENCE
            };
            match timeout(wait, pipes.line()).await {
                Ok(Some((stream, line))) => {
                    if let Some(event) = self.hear(stream, line)? {
                        return Ok(event);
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

    /// Asks the runner to report what it has measured, clean up and exit. Its last output is added
    /// to the log.
    async fn stop(&mut self) {
        let Some(mut pipes) = self
            .pipes
            .take()
            .filter(|_| matches!(self.stage, Stage::Booting | Stage::Serving))
        else {
            return;
        };
        let drain_output = async {
            // Send an explicit stop, because some transports cannot close the input while keeping
            // the outputs open.
            let _ = pipes.send(format!("{}\n", wire::STOP).as_bytes()).await;
            if self.streams_done < 2 && !self.log.contains("bench: ") {
                pipes.close();
            }
            while let Some((_, line)) = pipes.line().await {
                self.log += &(line + "\n");
            }
        };
        let _ = timeout(TIME_TO_STOP, drain_output).await;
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
        let was_serving = self.stage == Stage::Serving;
        self.next().await.map_err(|error| Failed {
            is_the_machines_fault: was_serving,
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
