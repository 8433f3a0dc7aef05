//! Readers turn the lines that a measured program prints, with their arrival times, into one
//! launch's values. All knowledge of particular programs and benchmark harnesses lives here.
//! Nothing in this module starts a process or reads a clock, so it works on saved output too.

mod answers;
mod checks;
mod counts;
mod documents;
mod edges;
mod extract;
mod fault;
mod figures;
mod harness;
mod json;
mod kernels;
mod metric_table;
mod namesakes;
mod over_time;
mod pace;
mod patterns;
pub mod profanity2;
mod pulse;
mod reader;
mod redactor;
mod rows;
mod series;
mod window;
mod workload;

pub use answers::Agreed;
pub use checks::{Checks, Seen};
pub use documents::MAX_DOCUMENT;
pub use extract::Found;
pub use fault::{Fault, FaultKind};
pub use figures::{Figures, Reading};
pub use harness::{HARNESSES, Harness};
pub use kernels::KernelReader;
pub use metric_table::MetricTable;
pub use namesakes::{Role, are_settings, passing};
pub use pace::{Pace, SHORTEST_PROBE};
pub use reader::{Reader, ReaderKind, Setup, Taken, Tuning};
pub use redactor::Redactor;
pub use window::{Timing, Window};
pub use workload::Workload;
