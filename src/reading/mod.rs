//! Lines and their arrival times to one launch's figures. Nothing here touches a process or a clock.

mod checks;
mod edges;
mod extract;
mod json;
mod metrics;
mod observer;
mod pace;
mod series;
mod window;

pub use checks::{Agreed, Seen};
pub use extract::{Extractor, Found};
pub use metrics::MetricReader;
pub use observer::{Limits, Observer};
pub use pace::Pace;
pub use series::{Counter, Trace};
pub use window::{Timing, Window};

use crate::recipe::Better;
use crate::record::{GpuReadings, Matches, Sample};
use std::time::Duration;

/// Turns one launch's lines into figures: by the recipe's metrics, or by a workload's own code.
pub trait Reader {
    fn line(&mut self, at: Duration, line: &str, window: &mut Window) -> Result<(), Fault>;

    /// Each series' readings so far, the primary one first; `None` while a metric has none.
    fn traces(&self) -> Option<Vec<Trace>>;

    /// The likely cause of an early exit.
    fn explain_exit(&self) -> Option<String> {
        None
    }

    fn finish(self: Box<Self>, window: &Window, wall: Duration) -> Result<Figures, Fault>;
}

#[derive(Debug, Clone, Default)]
pub struct Figures {
    pub readings: Vec<Reading>,
    pub skipped: u64,
    pub matches: Option<Matches>,
}

/// One launch's figure for one metric, or for one of its rows.
#[derive(Debug, Clone, Default)]
pub struct Reading {
    pub name: String,
    pub unit: String,
    pub better: Option<Better>,
    pub our_clock: bool,
    pub primary: bool,
    /// The unit turned into its reciprocal within the launch.
    pub flipped: bool,
    /// A line that it was read from.
    pub line: String,
    pub sample: Sample,
}

/// All that is known of a launch that went well.
#[derive(Debug, Clone, Default)]
pub struct Observed {
    pub figures: Figures,
    pub seen: Seen,
    pub startup: Duration,
    pub pace: Option<Pace>,
    pub gpu: Option<GpuReadings>,
}

#[derive(Debug, Clone)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    Failed,
    /// The output is incorrect, so none of this side's figures count.
    Wrong,
    /// The program declined these settings.
    Unsupported,
    Interrupted,
}

impl Fault {
    pub fn failed(message: impl Into<String>) -> Fault {
        Fault { kind: FaultKind::Failed, message: message.into() }
    }

    pub fn wrong(message: impl Into<String>) -> Fault {
        Fault { kind: FaultKind::Wrong, message: message.into() }
    }

    pub fn unsupported(message: impl Into<String>) -> Fault {
        Fault { kind: FaultKind::Unsupported, message: message.into() }
    }

    pub fn interrupted() -> Fault {
        Fault { kind: FaultKind::Interrupted, message: "interrupted".to_owned() }
    }

    /// Quotes the line at fault below the message.
    pub fn quoting(self, line: &str) -> Fault {
        Fault { message: format!("{}\n{QUOTE}{line}", self.message), ..self }
    }
}

const QUOTE: &str = "  | ";

/// A line of output, fit to be shown or stored.
pub fn redacted(recipe: &crate::recipe::Recipe, line: &str) -> String {
    let hidden =
        recipe.redact.iter().fold(line.to_owned(), |line, secret| secret.replace_all(&line, "[hidden]").into_owned());
    crate::text::shorten(&crate::text::printable(&crate::text::without_secrets(hidden.trim_end())), 300)
}
