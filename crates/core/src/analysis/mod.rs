//! Turns a run's `Measurements` into an `Assessment`, by applying the statistics and the
//! reliability checks, and decides the gate. It produces only typed values, which the `words`
//! module puts into English.

mod assess;
mod commit_delta;
mod compare;
mod functions;
pub mod gate;
mod hardware;
mod kernel_code;
mod kernels;
pub mod matches;
mod means;
mod reliability;
mod row_samples;
#[cfg(test)]
mod test_runs;
mod timeline;
mod usage;

pub use assess::{assess, with_stored_rows};
pub use commit_delta::commit_delta;
pub use kernels::table as kernel_table;
