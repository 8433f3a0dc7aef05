//! Holds the sides' answers to A's for the same input.

use crate::model::SideId;
use crate::readers::{Agreed, Fault};

#[derive(Default)]
pub struct Agreement {
    /// The input that the answers are for, where it changes.
    seed: Option<u32>,
    reference: Option<(SideId, Vec<Agreed>)>,
    /// Of candidates that came before A.
    waiting: Vec<(SideId, Vec<Agreed>)>,
}

pub struct Answers<'a> {
    pub side: SideId,
    pub seed: Option<u32>,
    pub agreed: &'a [Agreed],
    pub was_stopped: bool,
    /// A has the same settings, and so will give the reference.
    pub awaits_a: bool,
}

/// What to call the launch that a launch of `side` is held to.
pub fn name_of_the_first(first_side: SideId, side: SideId) -> String {
    if side == first_side {
        "its own first launch".to_owned()
    } else {
        first_side.to_string()
    }
}

impl Agreement {
    /// Returns the sides that are now known to be wrong, which may have been launched earlier.
    pub fn check(&mut self, answers: Answers) -> Vec<(SideId, Fault)> {
        let Answers {
            side,
            seed,
            agreed,
            was_stopped,
            awaits_a,
        } = answers;
        if seed != self.seed {
            *self = Agreement {
                seed,
                ..Agreement::default()
            };
        }
        if self.reference.is_none() && awaits_a && side.is_candidate() {
            self.waiting.push((side, agreed.to_vec()));
            return Vec::new();
        }
        let (first_side, reference) = self
            .reference
            .get_or_insert_with(|| (side, agreed.to_vec()));
        let earlier = std::mem::take(&mut self.waiting);
        let all = earlier
            .iter()
            .map(|(side, agreed)| (*side, &agreed[..]))
            .chain([(side, agreed)]);
        let fault = |(side, agreed): (SideId, &[Agreed])| {
            let [own, theirs] = agreed
                .iter()
                .zip(&*reference)
                .find_map(|(own, theirs)| own.disagreement(theirs, was_stopped))?;
            let other = name_of_the_first(*first_side, side);
            let input = seed
                .map(|seed| format!(" at seed {seed}"))
                .unwrap_or_default();
            let fault = Fault::wrong(format!(
                "does not agree{input} with {other}, whose line comes second"
            ));
            Some((side, fault.quoting(&own).quoting(&theirs)))
        };
        all.filter_map(fault).collect()
    }
}
