//! What a kind of machine must do for a run to take place on it.

use crate::exit;

use crate::interrupt::Interrupt;
use crate::model::Record;
use async_trait::async_trait;
use std::path::Path;
use std::time::Duration;

/// One run on one machine. `follow` calls these in the order in which they stand.
#[async_trait(?Send)]
pub trait Place {
    /// For the report.
    fn name(&self) -> String;

    /// Is never cancelled, so that nothing gets made unbeknown to `release`.
    async fn start(&mut self, interrupt: &Interrupt) -> Result<(), Failed>;

    /// How long to wait for the result.
    fn time_limit(&self) -> Option<Duration> {
        None
    }

    /// Waits until there is something to tell. May be cancelled.
    async fn news(&mut self) -> Result<News, Failed>;

    /// We will wait no longer. Stops the run if it can be asked to, and returns the log.
    async fn last_log(&mut self) -> Option<String>;

    /// Checks the record, and adds what only the place knows.
    fn accept(&self, _record: &mut Record) -> Result<(), Failed> {
        Ok(())
    }

    /// Removes all that `start` made. Is always called, after any record has been `saved`.
    async fn release(&mut self, saved: Option<&Path>);
}

#[derive(Debug)]
pub enum News {
    /// Not started yet, in the place's own words.
    Waiting(String),
    /// More of the log. The place will say when the run has ended.
    Output(Stream, String),
    Ended,
    /// The log as it stands, which alone tells whether the run has ended.
    Snapshot(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Debug, Clone)]
pub struct Failed {
    pub message: String,
    pub exit_code: u8,
    /// Another machine might do better.
    pub is_the_machines_fault: bool,
    /// The launches that had finished by then.
    pub partial: Option<Box<Record>>,
}

impl Failed {
    pub fn new(message: impl Into<String>) -> Failed {
        Failed {
            message: message.into(),
            exit_code: exit::NO_RESULT,
            is_the_machines_fault: false,
            partial: None,
        }
    }

    pub fn by_the_machine(message: impl Into<String>) -> Failed {
        Failed {
            is_the_machines_fault: true,
            ..Failed::new(message)
        }
    }
}

impl From<anyhow::Error> for Failed {
    fn from(error: anyhow::Error) -> Failed {
        Failed::new(format!("{error:#}"))
    }
}
