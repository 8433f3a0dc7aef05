//! Applies the recipe's correctness checks, such as `require`, `forbid` and `agree`, to a launch's
//! output. They keep a program that is fast but wrong from getting a result. What must match
//! between sides is only collected here; the caller compares it.

use super::answers::CapturedAnswers;
use super::redactor::Redactor;
use crate::recipe;
use bench_core::model::LaunchError;
use indexmap::{IndexMap, IndexSet};

const MAX_DEVICES: usize = 10_000;
const MAX_ANSWERS: usize = 1_000_000;

/// The parts of one launch's output that are expected to be the same on all sides.
#[derive(Debug, Clone, Default)]
pub struct OutputToCompare {
    /// The device names that the recipe's `device` pattern captured.
    pub devices: IndexSet<String>,
    /// The captured answers for each of the recipe's `agree` patterns, in the recipe's order.
    pub answers: Vec<CapturedAnswers>,
    /// The first line that matched each `warn_if_uneven` pattern, keyed by the pattern's index.
    pub warn_if_uneven_lines: IndexMap<usize, String>,
}

/// Checks one launch's output, line by line, against the recipe's correctness rules.
pub struct OutputChecker<'r> {
    rules: &'r recipe::OutputChecks,
    redactor: Redactor<'r>,
    /// For each `require` pattern, whether a line has matched it yet.
    required_found: Vec<bool>,
    to_compare: OutputToCompare,
}

impl<'r> OutputChecker<'r> {
    pub fn new(rules: &'r recipe::OutputChecks, redactor: Redactor<'r>) -> OutputChecker<'r> {
        let to_compare = OutputToCompare {
            answers: rules
                .agree
                .iter()
                .map(|rule| CapturedAnswers::with_tolerance(rule.tolerance))
                .collect(),
            ..OutputToCompare::default()
        };
        OutputChecker {
            rules,
            redactor,
            required_found: vec![false; rules.require.len()],
            to_compare,
        }
    }

    pub fn check_line(&mut self, line: &str) -> Result<(), LaunchError> {
        let rules = self.rules;
        if rules
            .unsupported
            .iter()
            .any(|pattern| pattern.is_match(line))
        {
            return Err(LaunchError::unsupported("does not support these settings").quoting(line));
        }
        if let Some(pattern) = rules.forbid.iter().find(|pattern| pattern.is_match(line)) {
            return Err(LaunchError::wrong_output(format!(
                "printed what the recipe forbids (`{}`)",
                pattern.as_str()
            ))
            .quoting(line));
        }
        for (pattern, found) in rules.require.iter().zip(&mut self.required_found) {
            *found = *found || pattern.is_match(line);
        }
        for (rule, answers) in rules.agree.iter().zip(&mut self.to_compare.answers) {
            if let Some(capture) = rule.pattern.captured_text(line) {
                answers.push(&capture, || self.redactor.redact_line(line));
            }
            if answers.size() > MAX_ANSWERS {
                return Err(LaunchError::failed(format!(
                    "printed more than the limit of {MAX_ANSWERS} different answers to agree on; \
                     let it print a checksum of them"
                )));
            }
        }
        for (index, _) in rules
            .warn_if_uneven
            .iter()
            .enumerate()
            .filter(|(_, pattern)| pattern.is_match(line))
        {
            self.to_compare
                .warn_if_uneven_lines
                .entry(index)
                .or_insert_with(|| self.redactor.redact_line(line));
        }
        if let Some(device) = rules
            .device
            .as_ref()
            .and_then(|pattern| pattern.captured_text(line))
        {
            if is_software_renderer(&device) {
                return Err(LaunchError::failed(
                    "runs on a software renderer, not on a GPU; check the driver",
                )
                .quoting(line));
            }
            self.to_compare
                .devices
                .insert(self.redactor.redact_line(&device));
            if self.to_compare.devices.len() > MAX_DEVICES {
                return Err(LaunchError::failed(
                    "names too many devices; does `device` capture something that changes?",
                ));
            }
        }
        Ok(())
    }

    /// Handles a line that was too long to read. This is an error if the recipe could have objected
    /// to it.
    pub fn check_overlong_line(&self) -> Result<(), LaunchError> {
        if !self.rules.can_object_to_a_line() {
            return Ok(());
        }
        Err(LaunchError::failed(
            "printed a line of over 1 MiB, which `forbid`, `agree` and `warn_if_uneven` cannot check; \
             break it up",
        ))
    }

    /// Fails if a line that the recipe needs never came. `needs_device` says whether that includes
    /// the device's name, which a program with a reader of its own may leave out.
    pub fn finish(self, needs_device: bool) -> Result<OutputToCompare, LaunchError> {
        if let Some(pattern) = self.rules.device.as_ref().filter(|_| needs_device)
            && self.to_compare.devices.is_empty()
        {
            return Err(LaunchError::failed(format!(
                "never printed what the recipe's `device` matches (`{}`), so its device is \
                 unknown; correct the pattern, or remove it",
                pattern.as_str()
            )));
        }
        if let Some(missing) = self.required_found.iter().position(|found| !found) {
            return Err(LaunchError::wrong_output(format!(
                "never printed what the recipe requires (`{}`)",
                self.rules.require[missing].as_str()
            )));
        }
        if let Some(missing) = self
            .to_compare
            .answers
            .iter()
            .position(|answers| answers.count == 0)
        {
            return Err(LaunchError::wrong_output(format!(
                "never printed what the sides must agree on (`{}`)",
                self.rules.agree[missing].pattern.as_str()
            )));
        }
        Ok(self.to_compare)
    }
}

fn is_software_renderer(device: &str) -> bool {
    let name = device.to_lowercase();
    let renderers = [
        "llvmpipe",
        "lavapipe",
        "softpipe",
        "swiftshader",
        "microsoft basic render",
    ];
    // PoCL names its CPU devices like this.
    let is_pocl = |word: &str| word.starts_with("pthread-") || word.starts_with("cpu-");
    renderers.iter().any(|renderer| name.contains(renderer)) || name.split_whitespace().any(is_pocl)
}
