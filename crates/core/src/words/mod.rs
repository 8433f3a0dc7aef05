//! Puts typed values into English: findings, conclusions, failures, percentages and options. Saved
//! records and all report formats carry the same sentences, so each is written once, here.

mod check;
mod conclusion;
mod failure;
mod finding;
pub mod options;
mod percent;
pub mod rows;
pub mod search;
mod software;

pub use conclusion::{conclusion, early_pass_caveat, gate, gate_with_gain};
pub use failure::{
    commit_failure, commit_failure_summary, launch_error_summary, side_failure, withheld_variables,
};
pub use finding::{finding, run_notes, run_warnings};
pub use percent::FormattedChange;
