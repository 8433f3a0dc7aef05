//! Implements the recipe's `agree` check, which requires all sides to compute the same answers. It
//! collects what one launch printed for an `agree` pattern and compares that with another launch's
//! answers, either exactly or within a numeric tolerance.

use crate::recipe::Tolerance;
use bench_core::regex;
use indexmap::IndexMap;
use std::hash::{DefaultHasher, Hash, Hasher};

const MAX_QUOTED_LINES: usize = 10_000;

/// The answers that one launch printed for one of the recipe's `agree` patterns, kept for
/// comparison with another launch's. An answer is the text that the pattern captured.
#[derive(Debug, Clone, Default)]
pub struct CapturedAnswers {
    tolerance: Option<Tolerance>,
    /// The distinct answers, keyed by a hash of the captured text. With a tolerance, only the text
    /// between the numbers is hashed.
    distinct: IndexMap<u64, DistinctAnswer>,
    /// The output lines of the first answers, for quoting in messages.
    pub lines: Vec<String>,
    /// The number of answers captured, including repeats.
    pub count: u64,
    /// How many numbers are stored across all answers. It is 0 without a tolerance.
    number_count: usize,
}

/// All of a launch's answers to an `agree` pattern that have the same text. With a numeric
/// tolerance, their numbers may differ.
#[derive(Debug, Clone)]
struct DistinctAnswer {
    first: AnswerPosition,
    /// The numbers in all the answers with this text, in the order printed.
    numbers: Vec<(f64, AnswerPosition)>,
}

/// Where an answer to an `agree` pattern appeared in a launch's output.
#[derive(Debug, Clone, Copy)]
struct AnswerPosition {
    /// How many answers were captured before this one.
    capture_index: u64,
    /// The index of its line in `CapturedAnswers::lines`. It is out of range if the line was not
    /// kept.
    kept_line_index: usize,
}

impl CapturedAnswers {
    pub fn with_tolerance(tolerance: Option<Tolerance>) -> CapturedAnswers {
        CapturedAnswers {
            tolerance,
            ..CapturedAnswers::default()
        }
    }

    /// Returns how many distinct answers or numbers are stored, whichever is more, so that the
    /// caller can limit memory use.
    pub fn size(&self) -> usize {
        self.distinct.len().max(self.number_count)
    }

    /// Adds an answer. `line` gives its line of output, and is called only if the line is kept.
    pub fn push(&mut self, capture: &str, line: impl FnOnce() -> String) {
        let number = regex!(
            r"(?i)[-+]?(?:(?:\b[0-9]+\.?[0-9]*|\B\.[0-9]+)(?:e[-+]?[0-9]+)?|\b(?:nan|inf(?:inity)?)\b)"
        );
        let mut hasher = DefaultHasher::new();
        let mut numbers: Vec<f64> = Vec::new();
        if self.tolerance.is_some() {
            // Whitespace is ignored, because columns are padded to fit signs and digits.
            number
                .split(capture)
                .flat_map(str::split_whitespace)
                .for_each(|text| text.hash(&mut hasher));
            numbers.extend(
                number
                    .find_iter(capture)
                    .map(|it| it.as_str().parse().unwrap_or(f64::NAN)),
            );
        } else {
            capture.hash(&mut hasher);
        }
        let position = AnswerPosition {
            capture_index: self.count,
            kept_line_index: self.lines.len(),
        };
        let entry = self.distinct.entry(hasher.finish());
        let is_new = matches!(entry, indexmap::map::Entry::Vacant(_)) || !numbers.is_empty();
        self.number_count += numbers.len();
        let answer = entry.or_insert(DistinctAnswer {
            first: position,
            numbers: Vec::new(),
        });
        answer
            .numbers
            .extend(numbers.into_iter().map(|number| (number, position)));
        if is_new && self.lines.len() < MAX_QUOTED_LINES {
            self.lines.push(line());
        }
        self.count += 1;
    }

    /// Returns the line to quote for the answer at `position`, or else for the first answer.
    fn quoted_line(&self, position: Option<AnswerPosition>) -> String {
        let position = position.unwrap_or(self.distinct[0].first);
        let line = self.lines.get(position.kept_line_index).cloned();
        line.unwrap_or_else(|| format!("[its answer number {}]", position.capture_index + 1))
    }

    /// Compares these answers with `reference`. If they differ, returns two lines that show it: one
    /// from this launch, then one from the reference. Answers may come in any order. If bench
    /// stopped the program (`was_stopped`), one launch may have printed fewer answers than the
    /// other.
    pub fn disagreement(
        &self,
        reference: &CapturedAnswers,
        was_stopped: bool,
    ) -> Option<[String; 2]> {
        let positions = match [
            self.first_missing_from(reference, was_stopped),
            reference.first_missing_from(self, was_stopped),
        ] {
            [None, None] => self.first_outside_tolerance(reference, was_stopped)?,
            positions => positions,
        };
        Some([
            self.quoted_line(positions[0]),
            reference.quoted_line(positions[1]),
        ])
    }

    /// Finds the first answer that `other` never printed. If the program was stopped, answers
    /// beyond the number that `other` printed are ignored, unless `other` kept repeating one
    /// answer.
    fn first_missing_from(
        &self,
        other: &CapturedAnswers,
        was_stopped: bool,
    ) -> Option<AnswerPosition> {
        let is_constant = other.distinct.len() == 1 && other.count > 1;
        let (_, answer) = self.distinct.iter().find(|(hash, answer)| {
            let is_past_others_end =
                was_stopped && answer.first.capture_index >= other.count && !is_constant;
            !other.distinct.contains_key(*hash) && !is_past_others_end
        })?;
        Some(answer.first)
    }

    /// Finds the first number that is outside the tolerance, or that only one launch printed.
    /// Returns its position in this launch and in `reference`.
    fn first_outside_tolerance(
        &self,
        reference: &CapturedAnswers,
        was_stopped: bool,
    ) -> Option<[Option<AnswerPosition>; 2]> {
        let tolerance = self.tolerance?;
        self.distinct.iter().find_map(|(hash, answer)| {
            let (actual, expected) = (&answer.numbers, &reference.distinct.get(hash)?.numbers);
            let mismatch = actual
                .iter()
                .zip(expected)
                .position(|(actual, expected)| !tolerance.allows(actual.0, expected.0));
            let lengths_differ = actual.len() != expected.len() && !was_stopped;
            let index = mismatch.or(lengths_differ.then_some(actual.len().min(expected.len())))?;
            Some([actual, expected].map(|numbers| Some(numbers.get(index).or(numbers.last())?.1)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(actual: &str, reference: &str) -> bool {
        let [actual, reference] = [actual, reference].map(|captures| {
            let mut answers = CapturedAnswers::with_tolerance(Some(Tolerance {
                relative: 1e-3,
                absolute: 1e-6,
            }));
            captures
                .split(';')
                .for_each(|capture| answers.push(capture, || capture.to_owned()));
            answers
        });
        actual.disagreement(&reference, false).is_none()
    }

    #[test]
    fn numbers_may_differ_within_the_tolerance_and_nothing_else_may() {
        for (actual, reference) in [
            ("1000.9", "1e3"),
            ("[-5e-7,  2.]", "[0.0, 2]"),
            ("b 2;a 1", "a 1;b 2"),
            ("inf", "inf"),
        ] {
            assert!(agree(actual, reference), "{actual}");
        }
        for (actual, reference) in [
            ("1001.1", "1000"),
            ("-1", "1"),
            ("2e-6", "0"),
            ("nan", "nan"),
            ("1", "inf"),
            ("1 2", "1"),
            ("1;2", "2;1"),
            ("a 1", "b 1"),
            ("x10001 1", "x10002 1"),
            ("none", "1"),
        ] {
            assert!(!agree(actual, reference), "{actual}");
        }
    }
}
