//! Hands what the active sides' launches have shown to the checks of equal work, and records what
//! those find.

use super::ActiveSides;
use crate::measure::checks::PairUnderCheck;
use crate::measure::launcher::Launcher;
use crate::measure::session::MeasurementSession;
use bench_core::model::{Evidence, Finding, SideId};
use bench_read::readers::GpuTrace;

impl ActiveSides<'_> {
    /// Returns the pairs of active sides that are compared, and that no check has stopped.
    pub fn undoubted_pairs<L>(&self, session: &MeasurementSession<L>) -> Vec<[SideId; 2]> {
        let mut pairs = session.plan().compared_pairs();
        pairs.retain(|sides| {
            let mut doubts = session.measurements().doubts(self.cell, *sides);
            sides.iter().all(|side| self.members.contains_key(side))
                && doubts.all(|it| it.is_accepted)
        });
        pairs
    }

    /// Returns what the launches of two sides have shown against comparing them. With `includes_suspicions`, it
    /// includes what so few launches can only suggest.
    fn evidence<L>(
        &self,
        session: &MeasurementSession<L>,
        sides: [SideId; 2],
        includes_suspicions: bool,
    ) -> Vec<Evidence> {
        let [Some(a), Some(b)] = sides.map(|side| self.members.get(&side)) else {
            return Vec::new();
        };
        // The winners of a sweep may differ in their settings, and so in their work.
        if self.settings_cell(session, sides[0]) != self.settings_cell(session, sides[1]) {
            return Vec::new();
        }
        let pair = PairUnderCheck {
            measurements: session.measurements(),
            recipe: session.recipe,
            cell: self.cell,
            sides,
            work: [&a.work, &b.work],
            redactors: [&a.redactor, &b.redactor],
            includes_suspicions,
        };
        pair.evidence()
    }

    /// Whether no check has even a suspicion that more launches would have to settle.
    pub fn is_work_plainly_equal<L>(&self, session: &MeasurementSession<L>) -> bool {
        let pairs = session.plan().compared_pairs().into_iter();
        let mut found = pairs.flat_map(|sides| self.evidence(session, sides, true));
        found.all(|it| session.plan().spec.accept.contains(&it.check()))
    }

    /// Checks on the launches so far that the sides do the same work, and records each doubt.
    pub fn check_work(&self, session: &mut MeasurementSession<impl Launcher>) {
        for sides in session.plan().compared_pairs() {
            if !sides.iter().all(|side| self.members.contains_key(side)) {
                continue;
            }
            let mut found = session.launcher.evidence_from_files(sides);
            found.extend(self.evidence(session, sides, false));
            found
                .into_iter()
                .for_each(|it| session.doubt(self.cell, sides, it));
        }
        let untraced = self
            .members
            .values()
            .find_map(|it| match &it.work.gpu_trace {
                GpuTrace::Failed(cause) => Some(it.redactor.redact_line(cause)),
                _ => None,
            });
        if let Some(cause) = untraced.filter(|_| !session.recipe.times_kernels()) {
            session.warn(Finding::GpuWorkUnknown { cause });
        }
    }
}
