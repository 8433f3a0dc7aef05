//! What must hold across a cell's launches before one counts: the same devices and answers.

use crate::model::{Finding, SideId};
use crate::readers::{Agreed, Fault, Seen};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Consistency {
    /// The cell's first launch, which all others are held to.
    first: Option<(SideId, Seen)>,
    /// For each `warn_if_uneven` pattern, a line and the sides that printed one.
    remarks: BTreeMap<usize, (String, BTreeSet<SideId>)>,
}

impl Consistency {
    pub fn check(&mut self, side: SideId, seen: &Seen, was_stopped: bool) -> Result<(), Fault> {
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
                return Err(fault.quoting(own).quoting(theirs));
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
fn disagreement<'a>(
    own: &'a Agreed,
    theirs: &'a Agreed,
    was_stopped: bool,
) -> Option<(&'a str, &'a str)> {
    let own_line = unmatched_line(own, theirs, was_stopped);
    let their_line = unmatched_line(theirs, own, was_stopped);
    if own_line.is_none() && their_line.is_none() {
        return None;
    }
    let first_line = |agreed: &'a Agreed| {
        agreed
            .values
            .first()
            .map_or("", |(_, (_, line))| line.as_str())
    };
    Some((
        own_line.unwrap_or(first_line(own)),
        their_line.unwrap_or(first_line(theirs)),
    ))
}

/// A line of `one` whose value `other` never printed. A program that we stop may get less far.
fn unmatched_line<'a>(one: &'a Agreed, other: &Agreed, was_stopped: bool) -> Option<&'a str> {
    let is_constant = other.values.len() == 1 && other.count > 1;
    for (value, (place, line)) in &one.values {
        let is_beyond_its_reach = was_stopped && *place >= other.count && !is_constant;
        if !other.values.contains_key(value) && !is_beyond_its_reach {
            return Some(line);
        }
    }
    None
}
