//! Implements `RemoteRun` for any machine on which a `ShellTransport` can start a shell. It
//! bootstraps the runner, sends the task and any files that the runner lacks, and relays the
//! runner's log.

use super::bootstrap::{self, RunnerBinary};
use super::pipes::{IDLE_TIMEOUT, ShellPipes};
use super::portability;
use super::transport::{QueueTimer, ShellTransport};
use crate::places::invocation::runner_arguments;
use crate::places::job_name::JobName;
use crate::places::job_request::{JobPayload, JobRequest, TIME_LIMIT_MESSAGE};
use crate::places::place::{LogStream, RemoteRun, RemoteRunError, RemoteRunEvent};
use crate::places::runner_log;
use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use bench_core::model::Record;
use bench_core::model::units::DisplayScale;
use bench_core::text::{self, LastLines};
use bench_core::{regex, store};
use bench_runner::interrupt::Interrupt;
use bench_runner::remote::job::wire::{self, RunnerTask, UploadEntryKind};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// The time that the runner gets to stop its current launch, report and clean up.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

/// A job that runs through a shell on a remote machine. It is the host's end of the conversation
/// with the runner.
pub struct ShellJob {
    name: String,
    transport: Box<dyn ShellTransport>,
    request: JobRequest,
    job_name: JobName,
    queue: QueueTimer,
    pipes: Option<ShellPipes>,
    stage: ShellJobStage,
    /// The data to send next. Sending is deferred so that the user first sees a status about it.
    to_send: Option<PendingTransfer>,
    log: String,
    stderr_tail: LastLines,
    /// How many of the two output streams have printed `BENCH_DONE` for the current task.
    streams_done: usize,
    /// Whether the runner has said that it is ending the job at its time limit.
    has_timed_out: bool,
}

/// How far a remote shell job has got in starting its runner.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ShellJobStage {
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
enum PendingTransfer {
    /// The runner's binary.
    Runner,
    /// The description of the run.
    Task,
    /// Files of the bundle, as indices into the upload's entries.
    Files(Vec<usize>),
}

impl ShellJob {
    pub fn new(name: String, transport: Box<dyn ShellTransport>, request: JobRequest) -> ShellJob {
        ShellJob {
            name,
            transport,
            job_name: JobName::generate(),
            queue: QueueTimer::start(request.options.queue_timeout()),
            request,
            pipes: None,
            stage: ShellJobStage::Queued,
            to_send: None,
            log: String::new(),
            stderr_tail: LastLines::keeping(8),
            streams_done: 0,
            has_timed_out: false,
        }
    }

    /// Prepares the same job for another run. Returns false if the job has ended.
    pub(super) fn reuse_for(&mut self, request: &JobRequest) -> bool {
        self.request = request.clone();
        self.to_send = Some(PendingTransfer::Task);
        self.streams_done = 0;
        self.log.clear();
        self.stage == ShellJobStage::Serving
            && self.pipes.as_ref().is_some_and(|it| !it.have_ended())
    }

    fn runner(&self) -> Result<&'static RunnerBinary> {
        RunnerBinary::load(self.request.options.runner_binary.as_deref())
    }

    async fn connect(&mut self) -> Result<()> {
        if let Some(mut pipes) = self.transport.connect().await? {
            let variables = [
                self.transport.variables(),
                self.request.options.env_vars.clone(),
            ]
            .concat();
            let deadline = self
                .transport
                .needs_runner_deadline()
                .then(|| self.request.time_limit());
            pipes
                .send(
                    bootstrap::script(self.runner()?, &self.job_name, &variables, deadline)
                        .expose()
                        .as_bytes(),
                )
                .await?;
            self.pipes = Some(pipes);
        }
        Ok(())
    }

    fn task(&self) -> RunnerTask {
        let JobRequest { payload, spec, .. } = &self.request;
        match payload {
            JobPayload::Bundle(upload) => RunnerTask::Bundle {
                entries: upload.entries.clone(),
                spec: store::spec::encode(spec).expose().to_owned(),
            },
            JobPayload::Image(name) => RunnerTask::Image(wire::ApptainerTask {
                reference: name.to_string(),
                is_plain_http: crate::image::registry::is_loopback(name.host_and_path().0),
                arguments: runner_arguments(spec),
            }),
        }
    }

    /// Returns the local path and the size of each upload entry in `indices`.
    fn requested_files(&self, indices: &[usize]) -> Result<Vec<(std::path::PathBuf, u64)>> {
        let JobPayload::Bundle(upload) = &self.request.payload else {
            bail!("it asks for files of an image")
        };
        let file = |index: &usize| match upload.entries.get(*index).map(|it| &it.kind) {
            Some(UploadEntryKind::File { digest, size }) => Ok((upload.file_path(digest), *size)),
            _ => Err(anyhow!("it asks for a file that the bundle lacks")),
        };
        indices.iter().map(file).collect()
    }

    async fn send(&mut self, transfer: PendingTransfer) -> Result<()> {
        match transfer {
            PendingTransfer::Runner => self.write(self.runner()?.bytes.as_slice()).await,
            PendingTransfer::Task => {
                let line = serde_json::to_string(&self.task())? + "\n";
                self.write(line.as_bytes()).await
            }
            PendingTransfer::Files(indices) => self.send_files(&indices).await,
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
        for (path, size) in self.requested_files(indices)? {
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
    fn schedule_send(
        &mut self,
        transfer: PendingTransfer,
        what: &str,
        bytes: u64,
    ) -> Option<RemoteRunEvent> {
        self.to_send = Some(transfer);
        (bytes > 0).then(|| {
            RemoteRunEvent::Waiting(format!(
                "sending {what} ({})",
                DisplayScale::fitting(bytes as f64, "B").show(bytes as f64)
            ))
        })
    }

    /// Handles one line from the remote shell, which is either a protocol message or part of the
    /// log. Returns the event to report, if any.
    fn handle_line(&mut self, stream: LogStream, line: String) -> Result<Option<RemoteRunEvent>> {
        match line.split_once(' ').unwrap_or((&line, "")) {
            (wire::HELLO, rest) if self.stage == ShellJobStage::Queued => {
                self.stage = ShellJobStage::Booting;
                let remote_system = rest.trim_end_matches(wire::LACKS_THE_RUNNER);
                let host_system = bootstrap::host_system();
                ensure!(
                    remote_system == host_system || self.request.options.runner_binary.is_some(),
                    "it is {}, and this bench and what it builds are for {host_system}; for a program that needs no build, \
                     pass --runner with a bench for that system, and else run an image there",
                    text::sanitise_line(remote_system)
                );
                if rest.ends_with(wire::LACKS_THE_RUNNER) {
                    return Ok(self.schedule_send(
                        PendingTransfer::Runner,
                        "the runner",
                        self.runner()?.bytes.len() as u64,
                    ));
                }
            }
            (wire::READY, format) => {
                self.stage = ShellJobStage::Serving;
                ensure!(
                    format.parse() == Ok(wire::FORMAT),
                    "the --runner is of another version of bench; pass one of this version"
                );
                self.to_send = Some(PendingTransfer::Task);
            }
            (wire::WANTS, indices) => {
                let indices: Vec<usize> = serde_json::from_str(indices)?;
                let bytes = self.requested_files(&indices)?.iter().map(|it| it.1).sum();
                return Ok(self.schedule_send(
                    PendingTransfer::Files(indices),
                    "what it lacks of the bundle",
                    bytes,
                ));
            }
            (wire::DONE, _) => {
                self.streams_done += 1;
                return Ok((self.streams_done == 2).then_some(RemoteRunEvent::LogStreamEnded));
            }
            (wire::TIMED_OUT, _) => self.has_timed_out = true,
            (wire::ALIVE, _) => {}
            // Ignore standard output before the runner starts, such as a login script's greeting.
            _ if self.stage != ShellJobStage::Serving && stream == LogStream::Stdout => {}
            _ => {
                if stream == LogStream::Stderr {
                    self.stderr_tail.push(&line);
                }
                self.log += &format!("{line}\n");
                return Ok(Some(RemoteRunEvent::Output(stream, line + "\n")));
            }
        }
        Ok(None)
    }

    async fn why_ended(&mut self) -> anyhow::Error {
        let stage = std::mem::replace(&mut self.stage, ShellJobStage::Lost);
        if self.has_timed_out {
            return anyhow!(TIME_LIMIT_MESSAGE);
        }
        let stderr_tail = Vec::from_iter(self.stderr_tail.lines()).join("\n");
        let cannot_start =
            regex!(r"GLIBC|not found|Exec format|Permission denied|shared libraries")
                .is_match(&stderr_tail);
        let may_not_have_started = cannot_start
            || (self.request.options.runner_binary.is_some() && stderr_tail.is_empty());
        if stage == ShellJobStage::Booting && may_not_have_started {
            return anyhow!(
                "the runner does not start there; use a bench from a release, which needs only glibc 2.28, or pass that as \
                 --runner; if that folder runs no programs, name another with --env XDG_CACHE_HOME=DIR"
            );
        }
        let had_answered = stage != ShellJobStage::Queued;
        anyhow!(
            "{}",
            self.transport.why_ended(&stderr_tail, had_answered).await
        )
    }

    async fn wait_for_event(&mut self) -> Result<RemoteRunEvent> {
        loop {
            if let Some(transfer) = self.to_send.take() {
                self.send(transfer)
                    .await
                    .inspect_err(|_| self.stage = ShellJobStage::Lost)?;
            }
            if self.pipes.is_none() {
                sleep(self.queue.poll_interval()).await;
                self.connect().await?;
            }
            let Some(pipes) = &mut self.pipes else {
                return self
                    .transport
                    .why_waiting()
                    .await
                    .map(RemoteRunEvent::Waiting);
            };
            let is_queued = self.stage == ShellJobStage::Queued;
            let wait = if is_queued {
                self.queue.poll_interval().max(Duration::from_secs(1))
            } else {
                IDLE_TIMEOUT
            };
            match timeout(wait, pipes.next_line()).await {
                Ok(Some((stream, line))) => {
                    if let Some(event) = self.handle_line(stream, line)? {
                        return Ok(event);
                    }
                }
                Ok(None) => return Err(self.why_ended().await),
                Err(_) if is_queued => {
                    return self
                        .transport
                        .why_waiting()
                        .await
                        .map(RemoteRunEvent::Waiting);
                }
                Err(_) => {
                    self.stage = ShellJobStage::Lost;
                    bail!("it has not answered for {}", text::duration(IDLE_TIMEOUT))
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
            .filter(|_| matches!(self.stage, ShellJobStage::Booting | ShellJobStage::Serving))
        else {
            return;
        };
        let drain_output = async {
            // Send an explicit stop, because some transports cannot close the input while keeping
            // the outputs open.
            let _ = pipes.send(format!("{}\n", wire::STOP).as_bytes()).await;
            if self.streams_done < 2 && runner_log::latest_status(&self.log).is_none() {
                pipes.close_input();
            }
            while let Some((_, line)) = pipes.next_line().await {
                self.log += &(line + "\n");
            }
        };
        let _ = timeout(STOP_TIMEOUT, drain_output).await;
    }
}

#[async_trait(?Send)]
impl RemoteRun for ShellJob {
    fn name(&self) -> String {
        self.name.clone()
    }

    async fn start(&mut self, _: &Interrupt) -> Result<(), RemoteRunError> {
        if self.stage == ShellJobStage::Queued {
            // Read the runner's binary first, so that no job is submitted if that fails.
            self.runner()?;
            self.transport.submit(&self.job_name).await?;
            self.connect().await?;
        }
        Ok(())
    }

    fn result_timeout(&self) -> Option<Duration> {
        Some(self.request.result_timeout())
    }

    async fn next_event(&mut self) -> Result<RemoteRunEvent, RemoteRunError> {
        let was_serving = self.stage == ShellJobStage::Serving;
        self.wait_for_event().await.map_err(|error| RemoteRunError {
            is_machine_fault: was_serving,
            ..error.into()
        })
    }

    async fn stop_and_read_log(&mut self) -> Option<String> {
        self.stop().await;
        Some(self.log.clone())
    }

    fn finalise_record(&self, record: &mut Record) -> Result<(), RemoteRunError> {
        record
            .measurements
            .findings
            .extend(self.transport.findings());
        if matches!(self.request.payload, JobPayload::Bundle(_)) {
            portability::add_advice(&mut record.measurements.failures);
        }
        Ok(())
    }

    async fn release(&mut self, _saved: Option<&Path>) {
        self.stop().await;
        self.transport.release().await;
    }
}
