//! Readers turn the lines that a measured program prints, with their arrival times, into one
//! launch's values. This module holds all knowledge of particular programs and benchmark harnesses.
//! Nothing in it starts a process or reads a clock, so it works on saved output too.

mod answers;
mod capture_context;
mod checks;
mod counts;
mod extract;
mod generic;
pub(crate) mod harness;
mod json;
mod json_documents;
mod kernels;
mod launch_values;
mod metric_table;
mod name_collisions;
mod pattern_metric;
pub mod profanity2;
mod reader;
mod redactor;
mod row_stall;
mod series;
mod time_weighted;
mod warmup_estimate;
mod window;
mod window_length;
mod workload;

pub use answers::CapturedAnswers;
pub use checks::{OutputChecker, OutputToCompare};
pub use extract::ParsedReading;
pub use harness::{HARNESSES, Harness};
pub use json_documents::MAX_DOCUMENT_BYTES;
pub use kernels::{GpuTrace, GpuWork, KernelReader, names as kernel_names};
pub use launch_values::{LaunchValues, NamedSample};
pub use metric_table::MetricTable;
pub use name_collisions::{NumberRole, look_like_settings, volatile_text};
pub use reader::{MatchedReading, Reader, ReaderKind, ReaderSetup, TunedSettings};
pub use redactor::Redactor;
pub use warmup_estimate::{MIN_CALIBRATION_TIME, WarmupEstimate};
pub use window::{MeasurementWindow, WindowMode};
pub use workload::Workload;
