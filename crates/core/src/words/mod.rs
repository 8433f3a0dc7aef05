//! Puts typed values into English: findings, conclusions, percentages and options. Saved records
//! and all report formats carry the same sentences, so each is written once, here.

mod conclusion;
mod finding;
pub mod options;
mod percent;
pub mod rows;
pub mod search;

pub use conclusion::{conclusion, early_pass_caveat, gate};
pub use finding::{finding, rows_not_run, run_warnings};
pub use percent::FormattedChange;
