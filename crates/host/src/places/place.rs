//! Defines the `RemoteRun` trait, which each kind of remote machine implements. The `follow` loop
//! drives any place through it, so timeouts, interrupts and saving the record are written only
//! once.

use bench_core::exit;

use async_trait::async_trait;
use bench_core::model::Record;
use bench_runner::interrupt::Interrupt;
use std::path::Path;
use std::time::Duration;

/// One run on one remote machine, from its start to the release of its resources. `follow` calls
/// the methods in the order in which they are declared.
#[async_trait(?Send)]
pub trait RemoteRun {
    /// Returns the name that identifies this machine in the report.
    fn name(&self) -> String;

    /// Starts the run. This future is never cancelled, so it cannot create a resource that
    /// `release` does not know about.
    async fn start(&mut self, interrupt: &Interrupt) -> Result<(), RemoteRunError>;

    /// Returns how long to wait for the result, or `None` to wait indefinitely.
    fn result_timeout(&self) -> Option<Duration> {
        None
    }

    /// Waits for the next status change or piece of the log. This future may be cancelled.
    async fn next_event(&mut self) -> Result<RemoteRunEvent, RemoteRunError>;

    /// Stops the run if that is possible, and returns its log. It is called when the host gives up
    /// waiting, after an interrupt or a timeout.
    async fn stop_and_read_log(&mut self) -> Option<String>;

    /// Checks a received record, and adds details that only the place knows, such as a rental's
    /// cost.
    fn finalise_record(&self, _record: &mut Record) -> Result<(), RemoteRunError> {
        Ok(())
    }

    /// Removes everything that `start` created. It is always called, even after a failure. `saved`
    /// is the path of the record, if one has been saved.
    async fn release(&mut self, saved: Option<&Path>);
}

/// An update from a remote run: its status while it waits, or part of its log.
#[derive(Debug)]
pub enum RemoteRunEvent {
    /// The run has not started. The text is the status as the machine or cluster gives it.
    Waiting(String),
    /// The next piece of a streamed log. A place that streams its log sends `LogStreamEnded` after
    /// the last piece.
    Output(LogStream, String),
    /// The streamed log is complete.
    LogStreamEnded,
    /// The current log of a place that is polled. It replaces the previous snapshot, and only its
    /// contents show whether the run has ended.
    LogSnapshot(String),
}

/// The output stream on which a remote process wrote a piece of its log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogStream {
    Stdout,
    Stderr,
}

/// The reason why a run on a remote machine gave no result.
#[derive(Debug, Clone)]
pub struct RemoteRunError {
    pub message: String,
    pub exit_code: u8,
    /// The machine is to blame rather than the benchmark, so a retry on another one may succeed.
    pub is_machine_fault: bool,
    /// A partial record of the launches that finished before the failure.
    pub partial_record: Option<Box<Record>>,
}

impl RemoteRunError {
    pub fn new(message: impl Into<String>) -> RemoteRunError {
        RemoteRunError {
            message: message.into(),
            exit_code: exit::NO_RESULT,
            is_machine_fault: false,
            partial_record: None,
        }
    }

    /// Returns the error for a run that cannot work as the user asked for it.
    pub fn refusal(message: impl ToString) -> RemoteRunError {
        RemoteRunError {
            exit_code: exit::REFUSED,
            ..RemoteRunError::new(message.to_string())
        }
    }

    pub fn machine_fault(message: impl Into<String>) -> RemoteRunError {
        RemoteRunError {
            is_machine_fault: true,
            ..RemoteRunError::new(message)
        }
    }
}

impl From<anyhow::Error> for RemoteRunError {
    fn from(error: anyhow::Error) -> RemoteRunError {
        RemoteRunError::new(format!("{error:#}"))
    }
}
