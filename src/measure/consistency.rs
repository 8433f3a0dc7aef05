//! What must hold across a cell's launches before one counts: the same devices and work.

use super::agreement::{Agreement, name_of_the_first};
use crate::launch::Observed;
use crate::model::{Finding, SideId, Vars};
use crate::readers::Fault;
use crate::{stats, text};
use indexmap::IndexSet;
use std::collections::{BTreeMap, BTreeSet};

/// A figure that follows the wait this far, over a side's first launches, holds the wait.
const WAITS_COMPARED: usize = 12;
const WITH_THE_WAIT: f64 = 1.5;

#[derive(Default)]
pub struct Consistency {
    pub agreement: Agreement,
    /// The devices of the cell's first launch, which all others are held to.
    first: Option<(SideId, IndexSet<String>)>,
    /// How long each side's first launches were held, and the logarithms of their first figures.
    waits: BTreeMap<SideId, Vec<(f64, f64)>>,
    /// Rows that fell silent in that launch too, which is then the program's way.
    pausing_rows: BTreeSet<String>,
    /// What a harness first said of its work, by variant: variants may differ in it on purpose.
    conditions: BTreeMap<String, (SideId, BTreeSet<String>)>,
    /// For each `warn_if_uneven` pattern, a line and the sides that printed one.
    remarks: BTreeMap<usize, (String, BTreeSet<SideId>)>,
}

impl Consistency {
    pub fn check(&mut self, side: SideId, observed: &Observed) -> Result<(), Fault> {
        self.check_stalls(observed)?;
        let seen = &observed.seen;
        for (pattern, line) in &seen.remarks {
            let (_, sides) = self
                .remarks
                .entry(*pattern)
                .or_insert_with(|| (line.clone(), BTreeSet::new()));
            sides.insert(side);
        }
        let (first_side, first) = self
            .first
            .get_or_insert_with(|| (side, seen.devices.clone()));
        let other = name_of_the_first(*first_side, side);
        if seen.devices != *first {
            let [own, theirs] = [&seen.devices, first]
                .map(|devices| Vec::from_iter(devices.iter().cloned()).join("; "));
            return Err(Fault::failed(format!(
                "ran on other devices than {other}: [{own}] against [{theirs}]"
            )));
        }
        Ok(())
    }

    /// Of a measured launch. A timer that starts before the program reaches the GPU runs on while it is held.
    pub fn check_the_wait(&mut self, side: SideId, observed: &Observed) -> Result<(), Fault> {
        let waits = self.waits.entry(side).or_default();
        let Some((wait, reading)) = observed.held_for.zip(observed.figures.readings.first()) else {
            return Ok(());
        };
        if waits.len() == WAITS_COMPARED {
            return Ok(());
        }
        waits.push((wait.as_secs_f64(), stats::logarithm(reading.sample.value)));
        let change = stats::drift(&Vec::from_iter(self.waits.values().cloned()));
        let launches: usize = self.waits.values().map(Vec::len).sum();
        if launches > 4 && change.is_some_and(|change| change.abs() > WITH_THE_WAIT.ln()) {
            return Err(Fault::wrong(format!(
                "gives a `{}` that follows the time for which it was held, so its timer seems to start \
                 before it reaches the GPU; start it later, or pass --no-staged",
                reading.name
            )));
        }
        Ok(())
    }

    pub fn check_conditions(
        &mut self,
        side: SideId,
        variant: &Vars,
        observed: &Observed,
    ) -> Result<(), Fault> {
        let own = &observed.figures.conditions;
        if own.is_empty() {
            return Ok(());
        }
        let (first_side, first) = self
            .conditions
            .entry(variant.to_string())
            .or_insert_with(|| (side, own.clone()));
        // Another version of the harness may say more, or less.
        let key = |condition: &str| condition.split('=').next().map(String::from);
        let unlike = own
            .difference(first)
            .find_map(|own| Some((own, first.iter().find(|first| key(first) == key(own))?)));
        match unlike {
            Some((own, first)) => Err(Fault::failed(format!(
                "did other work, or on other devices, than {first_side}'s first launch: {own} against {first}"
            ))),
            None => Ok(()),
        }
    }

    fn check_stalls(&mut self, observed: &Observed) -> Result<(), Fault> {
        for reading in &observed.figures.readings {
            let Some(silence) = reading.stalled_for else {
                continue;
            };
            if self.first.is_none() {
                self.pausing_rows.insert(reading.name.clone());
            } else if !self.pausing_rows.contains(&reading.name) {
                let (name, silence) = (&reading.name, text::duration(silence));
                return Err(Fault::failed(format!(
                    "stalled: no usable reading of `{name}` for {silence}, while its other output went on"
                )));
            }
        }
        Ok(())
    }

    pub fn uneven_remarks(&self, sides: &[SideId]) -> Vec<Finding> {
        let uneven = self
            .remarks
            .values()
            .filter(|(_, printers)| sides.iter().any(|side| !printers.contains(side)));
        uneven
            .map(|(line, printers)| Finding::UnevenRemark {
                sides: printers.iter().copied().collect(),
                line: line.clone(),
            })
            .collect()
    }
}
