//! Typed values in English. Records and reports both carry these words, so each stands here once.

mod conclusion;
mod finding;
pub mod options;
mod percent;
pub mod rows;
pub mod search;

pub use conclusion::{conclusion, early_pass, gate};
pub use finding::{finding, rows_not_run, run_warnings};
pub use percent::Percents;
