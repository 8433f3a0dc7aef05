//! Checks that every side gives the same answers as the baseline for the same input. The answers
//! are the parts of the output that the recipe's `agree` patterns capture. A side that is faster
//! but computes something else must not get a result.

use bench_core::model::{LaunchError, SideId};
use bench_read::readers::CapturedAnswers;

/// Compares the answers that each launch printed with reference answers for the same input, which
/// are normally the baseline's.
#[derive(Default)]
pub struct AnswerChecker {
    /// The seed of the input that the stored answers are for, if the program takes one.
    seed: Option<u32>,
    /// The answers that all others must match, and the side that gave them.
    reference: Option<(SideId, Vec<CapturedAnswers>)>,
    /// The answers of candidates that ran before the baseline. They are checked once it has run.
    awaiting_baseline: Vec<(SideId, Vec<CapturedAnswers>)>,
}

/// The answers that one launch printed, with what is needed to compare them with other launches'.
pub struct LaunchAnswers<'a> {
    pub side: SideId,
    pub seed: Option<u32>,
    /// What each of the recipe's `agree` patterns captured.
    pub captured: &'a [CapturedAnswers],
    /// Whether bench stopped the program, so that its answers may be incomplete.
    pub was_stopped: bool,
    /// Whether the baseline runs with the same settings, and so will give the reference answers.
    pub baseline_runs_same_settings: bool,
}

/// Returns how an error about `side` should name the launch of `reference_side` that it was
/// compared with.
pub fn describe_reference(reference_side: SideId, side: SideId) -> String {
    if side == reference_side {
        "its own first launch".to_owned()
    } else {
        reference_side.to_string()
    }
}

impl AnswerChecker {
    /// Checks one launch's answers, and returns the sides that are now known to be wrong. These can
    /// include candidates that were launched earlier.
    pub fn check(&mut self, answers: LaunchAnswers) -> Vec<(SideId, LaunchError)> {
        let LaunchAnswers {
            side,
            seed,
            captured,
            was_stopped,
            baseline_runs_same_settings,
        } = answers;
        if seed != self.seed {
            *self = AnswerChecker {
                seed,
                ..AnswerChecker::default()
            };
        }
        if self.reference.is_none() && baseline_runs_same_settings && side.is_candidate() {
            self.awaiting_baseline.push((side, captured.to_vec()));
            return Vec::new();
        }
        let (reference_side, reference) = self
            .reference
            .get_or_insert_with(|| (side, captured.to_vec()));
        let earlier = std::mem::take(&mut self.awaiting_baseline);
        let all = earlier
            .iter()
            .map(|(side, captured)| (*side, &captured[..]))
            .chain([(side, captured)]);
        let disagreement = |(side, captured): (SideId, &[CapturedAnswers])| {
            let [actual, expected] = captured
                .iter()
                .zip(&*reference)
                .find_map(|(actual, expected)| actual.disagreement(expected, was_stopped))?;
            let other = describe_reference(*reference_side, side);
            let input = seed
                .map(|seed| format!(" at seed {seed}"))
                .unwrap_or_default();
            let error = LaunchError::wrong_output(format!(
                "does not agree{input} with {other}, whose line comes second"
            ));
            Some((side, error.quoting(&actual).quoting(&expected)))
        };
        all.filter_map(disagreement).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use bench_core::model::LaunchErrorKind;

    /// Checks launches in this order, each given as its side's letter, its seed and its answer,
    /// such as `B1x`. Returns the sides that each launch showed to be wrong.
    fn blamed(launches: &str, baseline_runs_same_settings: bool) -> Vec<String> {
        let mut checker = AnswerChecker::default();
        let check = |launch: &str| {
            let mut answers = CapturedAnswers::default();
            answers.push(&launch[2..], String::new);
            let wrong = checker.check(LaunchAnswers {
                side: SideId((launch.as_bytes()[0] - b'A').into()),
                seed: launch[1..2].parse().ok(),
                captured: &[answers],
                was_stopped: false,
                baseline_runs_same_settings,
            });
            assert!(
                wrong
                    .iter()
                    .all(|(_, error)| error.kind == LaunchErrorKind::WrongOutput)
            );
            wrong.iter().map(|(side, _)| side.to_string()).collect()
        };
        launches.split(' ').map(check).collect()
    }

    #[test]
    fn candidates_that_ran_first_are_judged_by_the_baseline_once_it_has_run() {
        assert_eq!(blamed("B1y C1x D1y A1x E1y", true), ["", "", "", "BD", "E"]);
    }

    #[test]
    fn answers_are_compared_only_for_the_same_seed() {
        assert_eq!(
            blamed("A1x B1x B2y A2y A3z B3y", true),
            ["", "", "", "", "", "B"]
        );
    }

    #[test]
    fn without_a_seed_the_baseline_must_agree_with_its_own_first_launch() {
        assert_eq!(blamed("A-x B-x A-y", true), ["", "", "A"]);
    }

    #[test]
    fn without_the_baseline_the_first_launch_is_the_reference() {
        assert_eq!(blamed("B-x C-y B-x", false), ["", "C", ""]);
    }
}
