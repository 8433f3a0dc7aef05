//! Runs `bench history`, which shows how a metric developed along a chain of commits. It picks
//! evenly spaced commits and measures them all in the same rounds, so that drift in the machine
//! affects them alike.

use super::chain::CommitChain;
use super::change_map::ChangeMap;
use super::classify::ChangeClassifier;
use super::searcher::{SearchLab, SearchStopReason, Searcher};
use bench_core::model::{Commit, MAX_SIDES, RunCompletion, SearchKind, SearchQuestion};
use std::collections::BTreeSet;

/// The number of commits that a history measures by default.
pub const DEFAULT_POINTS: usize = 12;
/// The most commits that a history can measure, since each is a side of one comparison.
pub const MAX_POINTS: usize = MAX_SIDES;
/// The offsets from an ideal position that are tried in turn, so that a broken commit is replaced
/// by a near neighbour.
const SUBSTITUTE_OFFSETS: [isize; 5] = [0, 1, -1, 2, -2];

/// Picks up to `count` evenly spaced positions, including both ends and avoiding broken commits.
fn evenly_spaced(chain: &CommitChain, count: usize) -> BTreeSet<usize> {
    let gaps = (count - 1).min(chain.last_position());
    let ideal = (0..=gaps).map(|index| (index * chain.last_position() + gaps / 2) / gaps);
    let working = ideal.filter_map(|ideal| {
        let mut nearby = SUBSTITUTE_OFFSETS
            .iter()
            .filter_map(|offset| ideal.checked_add_signed(*offset));
        nearby.find(|it| chain.may_work(*it))
    });
    working.collect()
}

impl<L: SearchLab> Searcher<'_, L> {
    /// Measures `count` evenly spaced commits, and stores the result in `self.search`. `count` must
    /// be between 2 and `MAX_POINTS`.
    pub async fn history(
        &mut self,
        commits: Vec<Commit>,
        count: usize,
    ) -> Result<(), SearchStopReason> {
        let mut map = ChangeMap::new(commits, self.search.margin_pct);
        let survey = loop {
            let positions = evenly_spaced(&map.chain, count);
            if let Some(survey) = self
                .measure(
                    &mut map.chain,
                    &positions,
                    SearchQuestion::ConsecutiveChanges,
                    1.0,
                )
                .await?
            {
                break survey;
            }
        };
        let completion = survey.measurements.completion;
        map.add_survey(survey);
        self.search.timeline = ChangeClassifier::of(&map).timeline(SearchKind::History);
        match completion {
            RunCompletion::Finished => Ok(()),
            RunCompletion::CutShort => {
                // The user chose when to stop, which invalidates the statistics, so no step is
                // marked.
                self.search.timeline.spans.clear();
                Err(SearchStopReason::Interrupted)
            }
        }
    }
}
