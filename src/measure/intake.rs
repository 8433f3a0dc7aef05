//! What must hold across launches before one counts: the same units, devices and answers.

use super::Session;
use super::cell::Rotation;
use crate::reading::{Agreed, Fault, Observed, Reading, Seen};
use crate::recipe::{Better, MAX_METRICS};
use crate::record::{Change, Metric, Sample, letter};
use crate::units;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(super) struct Likeness {
    /// The cell's first launch, which all others are held to.
    first: Option<(usize, Seen)>,
    /// For each `warn_if_uneven` pattern, a line and the sides that printed one.
    remarks: BTreeMap<usize, (String, BTreeSet<usize>)>,
}

impl<L> Session<'_, L> {
    pub(super) fn take_in(
        &mut self,
        rotation: &mut Rotation,
        side: usize,
        observed: &Observed,
    ) -> Result<Vec<Sample>, Fault> {
        if let Some(likeness) = &mut rotation.likeness {
            likeness.check(side, &observed.seen, self.recipe.runs_until_stopped())?;
        }
        if self.record.machine.gpus.is_empty() && !observed.seen.devices.is_empty() {
            let mut machine = self.record.machine.clone();
            machine.gpus = observed.seen.devices.iter().cloned().collect();
            self.change(Change::Machine(machine));
        }
        observed.figures.readings.iter().map(|reading| self.sample(reading)).collect()
    }

    fn sample(&mut self, reading: &Reading) -> Result<Sample, Fault> {
        let index = match self.metric_by_name.get(&reading.name) {
            Some(index) => *index,
            None => self.add_metric(reading)?,
        };
        let metric = &self.record.metrics[index];
        let mut sample = Sample { metric: index, ..reading.sample };
        let reciprocal = metric.unit != reading.unit;
        if reciprocal && units::reciprocal(&metric.unit).as_ref() != Some(&reading.unit) {
            let (name, own, first) = (&metric.name, &reading.unit, &metric.unit);
            let message =
                format!("gives `{name}` in `{own}`, which cannot be compared with the `{first}` of earlier launches");
            return Err(Fault::failed(message).quoting(&reading.line));
        } else if reciprocal {
            (sample.value, sample.trend) = (1.0 / sample.value, -sample.trend);
        }
        if !(sample.value.is_normal() && sample.value > 0.0) {
            return Err(Fault::failed(format!("gives no usable figure for `{}`", metric.name)).quoting(&reading.line));
        }
        // The recipe's `better` was written for one of the two units, and we cannot know which.
        let usual = Better::usual_for(&metric.unit);
        if (reciprocal || reading.flipped) && metric.better != usual {
            self.change(Change::Metric(index, Metric { better: usual, ..metric.clone() }));
        }
        Ok(Sample { step: three_digits(sample.step), trend: three_digits(sample.trend), ..sample })
    }

    fn add_metric(&mut self, reading: &Reading) -> Result<usize, Fault> {
        let index = self.record.metrics.len();
        if index == MAX_METRICS {
            return Err(Fault::failed(format!(
                "gives more than the limit of {MAX_METRICS} metrics; narrow the recipe's patterns"
            )));
        }
        // More seconds per item are never better: such a recipe was written while the program printed items per second.
        let better =
            reading.better.filter(|_| !reading.unit.starts_with("s/")).unwrap_or(Better::usual_for(&reading.unit));
        let (name, unit) = (reading.name.clone(), reading.unit.clone());
        self.metric_by_name.insert(name.clone(), index);
        self.change(Change::Metric(
            index,
            Metric { name, unit, better, our_clock: reading.our_clock, primary: reading.primary },
        ));
        Ok(index)
    }

    pub(super) fn warn_of_uneven_remarks(&mut self, rotation: &Rotation) {
        for (line, sides) in rotation.likeness.iter().flat_map(|likeness| likeness.remarks.values()) {
            if rotation.sides.iter().any(|(side, _)| !sides.contains(side)) {
                let letters = sides.iter().map(|side| letter(*side).to_string()).collect::<Vec<_>>().join(" and ");
                self.warn(format!("only {letters} printed `{}`, which may make the comparison unfair", line.trim()));
            }
        }
    }
}

/// Keeps a record small enough for a log.
fn three_digits(value: f64) -> f64 {
    if value == 0.0 { 0.0 } else { format!("{value:.2e}").parse().unwrap_or(value) }
}

impl Likeness {
    fn check(&mut self, side: usize, seen: &Seen, was_stopped: bool) -> Result<(), Fault> {
        for (index, line) in &seen.remarks {
            self.remarks.entry(*index).or_insert_with(|| (line.clone(), BTreeSet::new())).1.insert(side);
        }
        let (first_side, first) = self.first.get_or_insert_with(|| (side, seen.clone()));
        let other =
            if *first_side == side { "its own first launch".to_owned() } else { letter(*first_side).to_string() };
        if seen.devices != first.devices {
            let list = |seen: &Seen| seen.devices.iter().map(String::as_str).collect::<Vec<_>>().join("; ");
            return Err(Fault::failed(format!(
                "ran on other devices than {other}: [{}] against [{}]",
                list(seen),
                list(first)
            )));
        }
        match seen.agreed.iter().zip(&first.agreed).find_map(|(own, theirs)| disagreement(own, theirs, was_stopped)) {
            Some((own, theirs)) => {
                let fault = Fault::wrong(format!("does not agree with {other}, whose line comes second"));
                Err(fault.quoting(own).quoting(theirs))
            }
            None => Ok(()),
        }
    }
}

/// The lines that differ. Rows may come in any order, and a program that we stop may get less far.
fn disagreement<'a>(own: &'a Agreed, theirs: &'a Agreed, was_stopped: bool) -> Option<(&'a str, &'a str)> {
    let extra = |one: &'a Agreed, other: &Agreed| {
        let is_constant = other.values.len() == 1 && other.count > 1;
        let is_beyond_its_reach = |place: u64| was_stopped && place >= other.count && !is_constant;
        let lone = one
            .values
            .iter()
            .find(|(value, (place, _))| !other.values.contains_key(*value) && !is_beyond_its_reach(*place));
        lone.map(|(_, (_, line))| line.as_str())
    };
    let first_line = |agreed: &'a Agreed| agreed.values.first().map_or("", |(_, (_, line))| line.as_str());
    match (extra(own, theirs), extra(theirs, own)) {
        (None, None) => None,
        (own_line, their_line) => Some((own_line.unwrap_or(first_line(own)), their_line.unwrap_or(first_line(theirs)))),
    }
}
