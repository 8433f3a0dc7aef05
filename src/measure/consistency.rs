//! What must hold across a cell's launches before one counts: the same devices and answers.

use crate::launch::Observed;
use crate::model::{Finding, SideId, Vars};
use crate::readers::{Agreed, Fault, Seen};
use crate::text;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Consistency {
    /// The cell's first launch, which all others are held to.
    first: Option<(SideId, Seen)>,
    /// Rows that fell silent in that launch too, which is then the program's way.
    pausing_rows: BTreeSet<String>,
    /// What a harness first said of its work, by variant: variants may differ in it on purpose.
    conditions: BTreeMap<String, (SideId, BTreeSet<String>)>,
    /// For each `warn_if_uneven` pattern, a line and the sides that printed one.
    remarks: BTreeMap<usize, (String, BTreeSet<SideId>)>,
}

impl Consistency {
    pub fn check(
        &mut self,
        side: SideId,
        observed: &Observed,
        was_stopped: bool,
    ) -> Result<(), Fault> {
        self.check_stalls(observed)?;
        let seen = &observed.seen;
        for (pattern, line) in &seen.remarks {
            let (_, sides) = self
                .remarks
                .entry(*pattern)
                .or_insert_with(|| (line.clone(), BTreeSet::new()));
            sides.insert(side);
        }
        let (first_side, first) = self.first.get_or_insert_with(|| (side, seen.clone()));
        let other = if *first_side == side {
            "its own first launch".to_owned()
        } else {
            first_side.to_string()
        };
        if seen.devices != first.devices {
            let [own, theirs] =
                [seen, first].map(|seen| Vec::from_iter(seen.devices.iter().cloned()).join("; "));
            return Err(Fault::failed(format!(
                "ran on other devices than {other}: [{own}] against [{theirs}]"
            )));
        }
        for (own, theirs) in seen.agreed.iter().zip(&first.agreed) {
            if let Some((own, theirs)) = disagreement(own, theirs, was_stopped) {
                let fault = Fault::wrong(format!(
                    "does not agree with {other}, whose line comes second"
                ));
                return Err(fault.quoting(&own).quoting(&theirs));
            }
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

/// The lines that differ. Rows may come in any order.
fn disagreement(own: &Agreed, theirs: &Agreed, was_stopped: bool) -> Option<(String, String)> {
    match (
        unmatched(own, theirs, was_stopped),
        unmatched(theirs, own, was_stopped),
    ) {
        (None, None) => None,
        (own_index, their_index) => Some((
            own.line(own_index.unwrap_or(0)),
            theirs.line(their_index.unwrap_or(0)),
        )),
    }
}

/// The first value of `one` that `other` never printed. A program that we stop may get less far.
fn unmatched(one: &Agreed, other: &Agreed, was_stopped: bool) -> Option<usize> {
    let is_constant = other.places.len() == 1 && other.count > 1;
    one.places.iter().position(|(value, place)| {
        let is_beyond_its_reach = was_stopped && *place >= other.count && !is_constant;
        !other.places.contains_key(value) && !is_beyond_its_reach
    })
}
