//! Decides whether a launch is repeated because something other than its side may have spoilt it.
//! Each such cause is a `RetryCause`, with its own limit. Any other failure is final, since
//! repeating launches until one passes would hide a flaky program.

use bench_core::model::{LaunchError, LaunchErrorKind};
use bench_read::output::LaunchResult;

/// What came of one attempt at a launch, with what bench noticed around it.
pub struct LaunchAttempt {
    pub outcome: Result<LaunchResult, LaunchError>,
    /// Whether bench was suspended and resumed during the attempt.
    pub was_suspended: bool,
    /// Whether the probe traced the program although the run can do without that.
    pub was_traced_by_default: bool,
}

/// Why an attempt at a launch is discarded and the launch is repeated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RetryCause {
    /// Bench was suspended, as by Ctrl-Z, so the attempt's times are wrong. There is no limit.
    Suspended,
    /// The launch failed after it had started beside the other sides, which may be the reason. It
    /// gets one new start, alone.
    FailedAfterConcurrentStart,
    /// The launch failed while it was traced for the checks, as one that runs its own profiler may.
    /// It is repeated untraced.
    FailedWhileTraced,
}

/// Decides after each attempt at one launch whether to repeat it.
pub struct RetryPolicy {
    /// Whether the launch started beside other sides, and has not been tried alone yet.
    started_concurrently: bool,
}

impl RetryPolicy {
    pub fn new(started_concurrently: bool) -> RetryPolicy {
        RetryPolicy {
            started_concurrently,
        }
    }

    /// Returns why the launch must be repeated, or `None` if the attempt's outcome is final.
    pub fn review(&mut self, attempt: &LaunchAttempt) -> Option<RetryCause> {
        if attempt.was_suspended {
            return Some(RetryCause::Suspended);
        }
        let has_failed = attempt.outcome.is_err() && !is_interrupted(&attempt.outcome);
        if has_failed && self.started_concurrently {
            self.started_concurrently = false;
            return Some(RetryCause::FailedAfterConcurrentStart);
        }
        let is_unsupported =
            matches!(&attempt.outcome, Err(it) if it.kind == LaunchErrorKind::Unsupported);
        (has_failed && attempt.was_traced_by_default && !is_unsupported)
            .then_some(RetryCause::FailedWhileTraced)
    }
}

pub fn is_interrupted(outcome: &Result<LaunchResult, LaunchError>) -> bool {
    matches!(outcome, Err(error) if error.kind == LaunchErrorKind::Interrupted)
}

#[cfg(test)]
mod tests {
    use super::RetryCause::*;
    use super::*;

    fn attempt(outcome: Result<(), LaunchError>, was_suspended: bool) -> LaunchAttempt {
        LaunchAttempt {
            outcome: outcome.map(|()| LaunchResult::default()),
            was_suspended,
            was_traced_by_default: false,
        }
    }

    /// Repeats one attempt until its outcome is final, and returns the causes of the repeats.
    fn repeats(started_concurrently: bool, outcome: Result<(), LaunchError>) -> Vec<RetryCause> {
        let mut policy = RetryPolicy::new(started_concurrently);
        let review = || policy.review(&attempt(outcome.clone(), false));
        std::iter::from_fn(review).take(10).collect()
    }

    #[test]
    fn a_failure_is_repeated_only_after_a_concurrent_start_and_only_once() {
        let crash = || Err(LaunchError::failed("crashed"));
        assert_eq!(repeats(false, crash()), []);
        assert_eq!(repeats(true, crash()), [FailedAfterConcurrentStart]);
        assert_eq!(repeats(true, Ok(())), []);
        assert_eq!(repeats(true, Err(LaunchError::interrupted())), []);
    }

    #[test]
    fn a_suspension_is_always_retried_and_counts_against_no_other_limit() {
        let mut policy = RetryPolicy::new(true);
        for outcome in [Ok(()), Ok(()), Err(LaunchError::failed("stalled"))] {
            assert_eq!(policy.review(&attempt(outcome, true)), Some(Suspended));
        }
        let crash = attempt(Err(LaunchError::failed("crashed")), false);
        assert_eq!(policy.review(&crash), Some(FailedAfterConcurrentStart));
    }
}
