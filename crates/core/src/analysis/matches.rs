//! Makes the notes for profanity2's exact mode, whose speed is counted from the addresses that
//! match a mask. The reader counts the matches that it checked in each launch, and this module adds
//! those counts up for the report.

use crate::model::{Finding, Launch, MetricId};

/// If the baseline has fewer matches than this in total, the report says so in a note.
const FEW_MATCHES: u64 = 1000;

/// The key in `ReaderCounts` for the matches that were printed, and so checked against the mask and
/// for duplicates.
pub const PRINTED_MATCHES: &str = "printed";
/// The key in `ReaderCounts` for the matches that the program counted but did not print.
pub const UNPRINTED_MATCHES: &str = "overflow";
/// The key in `ReaderCounts` for the printed matches that were verified against the public key.
pub const KEY_CHECKED_MATCHES: &str = "derived";

/// Returns notes for the report: how many matches were verified, and whether the baseline had too
/// few for a precise result.
pub fn notes(launches: &[&Launch], metric: MetricId) -> Vec<Finding> {
    let total = |name| {
        launches
            .iter()
            .map(|launch| launch.reader_count(name))
            .fold(0, u64::saturating_add)
    };
    let mut notes = Vec::new();
    let printed = total(PRINTED_MATCHES);
    if printed > 0 {
        notes.push(Finding::MatchesChecked {
            printed,
            checked_against_key: total(KEY_CHECKED_MATCHES),
            only_counted: total(UNPRINTED_MATCHES),
        });
    }
    let baseline_launches = launches.iter().filter(|launch| !launch.side.is_candidate());
    let matches = baseline_launches
        .map(|launch| launch.sample(metric)?.events)
        .try_fold(0u64, |sum, events| Some(sum.saturating_add(events?)));
    if let Some(matches) = matches
        && matches < FEW_MATCHES
    {
        notes.push(Finding::FewMatches { matches });
    }
    notes
}
