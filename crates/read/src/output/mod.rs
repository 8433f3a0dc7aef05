//! Follows the output of one launch, from raw bytes to its samples or its error. Nothing here
//! starts a process or reads a clock, so `bench init`, `bench try` and the tests can replay saved
//! output through the same code that a real launch uses.

mod evaluator;
mod lines;
mod output_handler;
mod process_end;

pub use evaluator::{LaunchEvaluator, LaunchResult};
pub use lines::{LineSplitter, OVERLONG_PLACEHOLDER};
pub use output_handler::OutputHandler;
pub use process_end::{ProcessEnd, describe_exit};
