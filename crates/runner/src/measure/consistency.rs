//! Checks that the launches of one cell are comparable before any of them counts. They must run on
//! the same devices, do the same work and not stall, and their timers must not include the pause
//! that staging adds.

use super::agreement::{AnswerChecker, describe_reference};
use bench_core::model::{LaunchError, SideId, Vars};
use bench_core::{stats, text};
use bench_read::output::LaunchResult;
use indexmap::IndexSet;
use std::collections::{BTreeMap, BTreeSet};

/// How many of each side's first launches are tested for a value that depends on the length of the
/// staging pause.
const MAX_PAUSES_COMPARED: usize = 12;
/// If a value changes by more than this factor with the length of the staging pause, the program's
/// timer is taken to include the pause.
const MAX_CHANGE_WITH_PAUSE: f64 = 1.5;

/// Compares each launch of a cell with the earlier ones, and rejects a launch that used other
/// devices, did other work, stalled, or timed its own pause.
#[derive(Default)]
pub struct ConsistencyChecker {
    pub answer_checker: AnswerChecker,
    /// The side and devices of the cell's first launch. All other launches must use the same
    /// devices.
    reference_devices: Option<(SideId, IndexSet<String>)>,
    /// For each side's first launches: the seconds spent paused, and the logarithm of the first
    /// metric's value.
    pauses_and_log_values: BTreeMap<SideId, Vec<(f64, f64)>>,
    /// The metrics that stopped being reported for a while in the cell's first launch. That is
    /// taken as normal for the program, so later launches may do the same.
    metrics_allowed_to_stall: BTreeSet<String>,
    /// For each variant, the side that first reported a harness's conditions, such as its problem
    /// size or device, and those conditions. Variants are kept apart, because they may differ on
    /// purpose.
    harness_conditions_by_variant: BTreeMap<String, (SideId, BTreeSet<String>)>,
}

impl ConsistencyChecker {
    /// Fails if the launch stalled, or ran on other devices than the cell's first launch.
    pub fn check_stalls_and_devices(
        &mut self,
        side: SideId,
        result: &LaunchResult,
    ) -> Result<(), LaunchError> {
        self.check_stalls(result)?;
        let matches = &result.output_to_compare;
        let (first_side, reference) = self
            .reference_devices
            .get_or_insert_with(|| (side, matches.devices.clone()));
        let other = describe_reference(*first_side, side);
        if matches.devices != *reference {
            let [actual, expected] = [&matches.devices, reference]
                .map(|devices| Vec::from_iter(devices.iter().cloned()).join("; "));
            return Err(LaunchError::failed(format!(
                "ran on other devices than {other}: [{actual}] against [{expected}]"
            )));
        }
        Ok(())
    }

    /// Fails if the values of measured launches depend on how long they were paused. That happens
    /// when a program starts its timer before it initialises the GPU, since the timer keeps running
    /// during the pause.
    pub fn check_timer_excludes_pause(
        &mut self,
        side: SideId,
        result: &LaunchResult,
    ) -> Result<(), LaunchError> {
        let values = self.pauses_and_log_values.entry(side).or_default();
        let Some((pause, first)) = result.paused_for.zip(result.values.samples.first()) else {
            return Ok(());
        };
        if values.len() == MAX_PAUSES_COMPARED {
            return Ok(());
        }
        values.push((
            pause.as_secs_f64(),
            stats::log_allowing_zero(first.sample.value),
        ));
        let change = stats::drift(&Vec::from_iter(
            self.pauses_and_log_values.values().cloned(),
        ));
        let launches: usize = self.pauses_and_log_values.values().map(Vec::len).sum();
        if launches > 4 && change.is_some_and(|change| change.abs() > MAX_CHANGE_WITH_PAUSE.ln()) {
            return Err(LaunchError::wrong_output(format!(
                "gives a `{}` that follows the time for which it was held, so its timer seems to start \
                 before it reaches the GPU; start it later, or pass --no-staged",
                first.name
            )));
        }
        Ok(())
    }

    /// Fails if a harness reports other conditions, such as a problem size or device, than in the
    /// first launch of the same variant.
    pub fn check_conditions(
        &mut self,
        side: SideId,
        variant: &Vars,
        result: &LaunchResult,
    ) -> Result<(), LaunchError> {
        let actual = &result.values.harness_conditions;
        if actual.is_empty() {
            return Ok(());
        }
        let (first_side, first) = self
            .harness_conditions_by_variant
            .entry(variant.to_string())
            .or_insert_with(|| (side, actual.clone()));
        // Only keys that both launches report are compared, since another version of the harness
        // may report more or fewer.
        let key = |condition: &str| condition.split('=').next().map(String::from);
        let mismatch = actual.difference(first).find_map(|actual| {
            Some((
                actual,
                first.iter().find(|first| key(first) == key(actual))?,
            ))
        });
        match mismatch {
            Some((actual, first)) => Err(LaunchError::failed(format!(
                "did other work, or on other devices, than {first_side}'s first launch: {actual} against {first}"
            ))),
            None => Ok(()),
        }
    }

    fn check_stalls(&mut self, result: &LaunchResult) -> Result<(), LaunchError> {
        for row in &result.values.samples {
            let Some(silence) = row.stalled_for else {
                continue;
            };
            if self.reference_devices.is_none() {
                self.metrics_allowed_to_stall.insert(row.name.clone());
            } else if !self.metrics_allowed_to_stall.contains(&row.name) {
                let (name, silence) = (&row.name, text::duration(silence));
                return Err(LaunchError::failed(format!(
                    "stalled: no usable reading of `{name}` for {silence}, while its other output went on"
                )));
            }
        }
        Ok(())
    }
}
