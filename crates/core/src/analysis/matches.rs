//! Notes on a result that was counted from matches, as profanity2's exact mode is. The reader keeps
//! tallies of the matches that it checked, and this module adds them up for the report.

use crate::model::{Launch, MetricId};

/// If the baseline has fewer matches than this in total, the report says so in a note.
const FEW_MATCHES: u64 = 1000;

/// The name of the tally of matches that were printed, and so checked for mask and duplicates.
pub const PRINTED: &str = "printed";
/// The name of the tally of matches that the program reported only as a number.
pub const OVERFLOW: &str = "overflow";
/// The name of the tally of matches that were also verified against the public key.
pub const DERIVED_FROM_KEY: &str = "derived";

/// Returns notes for the report: how many matches were verified, and whether the baseline had too
/// few for a precise result.
pub fn notes(launches: &[&Launch], metric: MetricId) -> Vec<String> {
    let total = |name| {
        launches
            .iter()
            .map(|launch| launch.reader_count(name))
            .fold(0, u64::saturating_add)
    };
    let (printed, overflow) = (total(PRINTED), total(OVERFLOW));
    let mut notes = Vec::new();
    if printed > 0 {
        let share = 100.0 * overflow as f64 / (printed as f64 + overflow as f64);
        notes.push(format!(
            "matches: {printed} printed, checked for mask and duplicates; \
             {} checked against the key; {overflow} more ({share:.0}% of all) only counted",
            total(DERIVED_FROM_KEY)
        ));
    }
    let baseline_launches = launches.iter().filter(|launch| !launch.side.is_candidate());
    let events: Option<u128> = baseline_launches
        .map(|launch| launch.sample(metric)?.events.map(u128::from))
        .sum();
    if let Some(events) = events
        && events < FEW_MATCHES.into()
    {
        notes.push(format!(
            "A's figure rests on only {events} matches; each digit less in --mask gives 16 times as many"
        ));
    }
    notes
}
