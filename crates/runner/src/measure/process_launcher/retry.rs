//! Decides whether a launch is repeated because something other than its side may have spoilt it.
//! Each such cause is a `RetryCause`, with its own limit. Any other failure is final, since
//! repeating launches until one passes would hide a flaky program.

use super::import_check::{self, foreign_import_error};
use bench_core::model::{LaunchError, LaunchErrorKind};
use bench_read::output::LaunchResult;
use std::path::PathBuf;

/// What came of one attempt at a launch, with what bench noticed around it.
pub struct LaunchAttempt {
    pub outcome: Result<LaunchResult, LaunchError>,
    /// Whether bench was suspended and resumed during the attempt.
    pub was_suspended: bool,
    /// A file of another copy of the project's Python code that was opened during the attempt.
    pub file_from_other_copy: Option<PathBuf>,
}

/// Why an attempt at a launch is discarded and the launch is repeated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RetryCause {
    /// Bench was suspended, as by Ctrl-Z, so the attempt's times are wrong. There is no limit.
    Suspended,
    /// Another copy of the project was opened, perhaps by some other process such as an editor. The
    /// side fails if this keeps happening.
    OpenedOtherProjectCopy,
    /// The launch failed after it had started beside the other sides, which may be the reason. It
    /// gets one new start, alone.
    FailedAfterConcurrentStart,
}

/// Decides after each attempt at one launch whether to repeat it, and counts the repeats.
pub struct RetryPolicy {
    /// Whether the launch started beside other sides, and has not been tried alone yet.
    started_concurrently: bool,
    foreign_import_retries: usize,
}

impl RetryPolicy {
    pub fn new(started_concurrently: bool) -> RetryPolicy {
        RetryPolicy {
            started_concurrently,
            foreign_import_retries: 0,
        }
    }

    /// Returns why the launch must be repeated, or `None` if the attempt's outcome is final. Once
    /// the repeats for a foreign import are used up, it turns that outcome into a failure.
    pub fn review(&mut self, attempt: &mut LaunchAttempt) -> Option<RetryCause> {
        if attempt.was_suspended {
            return Some(RetryCause::Suspended);
        }
        if let (Ok(_), Some(file)) = (&attempt.outcome, &attempt.file_from_other_copy) {
            self.foreign_import_retries += 1;
            if self.foreign_import_retries < import_check::MAX_ATTEMPTS {
                return Some(RetryCause::OpenedOtherProjectCopy);
            }
            attempt.outcome = Err(foreign_import_error(file));
        }
        let has_failed = attempt.outcome.is_err() && !is_interrupted(&attempt.outcome);
        if has_failed && self.started_concurrently {
            *self = RetryPolicy::new(false);
            return Some(RetryCause::FailedAfterConcurrentStart);
        }
        None
    }
}

pub fn is_interrupted(outcome: &Result<LaunchResult, LaunchError>) -> bool {
    matches!(outcome, Err(error) if error.kind == LaunchErrorKind::Interrupted)
}

#[cfg(test)]
mod tests {
    use super::RetryCause::*;
    use super::*;

    fn attempt(outcome: Result<(), LaunchError>, is_foreign: bool) -> LaunchAttempt {
        LaunchAttempt {
            outcome: outcome.map(|()| LaunchResult::default()),
            was_suspended: false,
            file_from_other_copy: is_foreign.then(PathBuf::new),
        }
    }

    /// Repeats one attempt until its outcome is final. Returns the causes of the repeats, and the
    /// kind of the final error.
    fn repeats(
        started_concurrently: bool,
        outcome: Result<(), LaunchError>,
        is_foreign: bool,
    ) -> (Vec<RetryCause>, Option<LaunchErrorKind>) {
        let (mut policy, mut causes) = (RetryPolicy::new(started_concurrently), Vec::new());
        loop {
            let mut attempt = attempt(outcome.clone(), is_foreign);
            match policy.review(&mut attempt) {
                Some(cause) if causes.len() < 10 => causes.push(cause),
                _ => return (causes, attempt.outcome.err().map(|error| error.kind)),
            }
        }
    }

    #[test]
    fn a_failure_is_repeated_only_after_a_concurrent_start_and_only_once() {
        let (crash, failed) = (
            || Err(LaunchError::failed("crashed")),
            Some(LaunchErrorKind::Failed),
        );
        assert_eq!(repeats(false, crash(), false), (vec![], failed));
        assert_eq!(repeats(false, crash(), true), (vec![], failed));
        assert_eq!(
            repeats(true, crash(), false),
            (vec![FailedAfterConcurrentStart], failed)
        );
        assert_eq!(repeats(true, Ok(()), false), (vec![], None));
        assert_eq!(repeats(true, Err(LaunchError::interrupted()), false).0, []);
    }

    #[test]
    fn a_foreign_import_fails_the_side_if_it_recurs_when_started_alone() {
        let (twice, wrong) = (
            vec![OpenedOtherProjectCopy; 2],
            Some(LaunchErrorKind::WrongOutput),
        );
        assert_eq!(repeats(false, Ok(()), true), (twice.clone(), wrong));
        let then_alone = [&twice[..], &[FailedAfterConcurrentStart], &twice].concat();
        assert_eq!(repeats(true, Ok(()), true), (then_alone, wrong));
    }

    #[test]
    fn a_suspension_is_always_retried_and_counts_against_no_other_limit() {
        let mut policy = RetryPolicy::new(true);
        for outcome in [Ok(()), Ok(()), Ok(()), Err(LaunchError::failed("stalled"))] {
            let mut spoilt = LaunchAttempt {
                was_suspended: true,
                ..attempt(outcome, true)
            };
            assert_eq!(policy.review(&mut spoilt), Some(Suspended));
        }
        assert_eq!(
            policy.review(&mut attempt(Ok(()), true)),
            Some(OpenedOtherProjectCopy)
        );
        let mut crash = attempt(Err(LaunchError::failed("crashed")), false);
        assert_eq!(policy.review(&mut crash), Some(FailedAfterConcurrentStart));
    }
}
