//! Says what a comparison has found in the one sentence that a person would say first.

use crate::view::{RecordView, RowView};
use bench_core::model::{RecordStatus, RowOutcome, SideId, Verdict};

/// Returns a sentence for each candidate that has a result.
pub fn of(view: &RecordView) -> Vec<String> {
    let sentence = |side: SideId| {
        let results = Vec::from_iter(view.headline_results().filter(|it| it.row.side == side));
        let first = results.first()?;
        Some(match view.measurements.metrics.len() {
            _ if view.record.status() == RecordStatus::Partial => {
                format!("The run ended before {side} had a verdict.")
            }
            1 => of_one_row(first),
            _ if view.plan.sides.len() > 2 => format!("{side}: {}", of_rows(view, &results)),
            _ => of_rows(view, &results),
        })
    };
    view.plan.candidates().filter_map(sentence).collect()
}

fn of_one_row(result: &RowView) -> String {
    let (side, verdict, change) = (result.row.side, result.verdict(), result.formatted_change());
    match verdict {
        Verdict::Faster | Verdict::Slower if change.is_a_ratio() => {
            format!("{side} is {} than A.", change.in_words(verdict))
        }
        Verdict::Faster | Verdict::Slower => {
            format!("{side} is {verdict} than A, by {}.", change.size())
        }
        Verdict::Same => format!("{side} is as fast as A."),
        Verdict::Inconclusive => format!("It is not yet known whether {side} differs from A."),
        Verdict::Unreliable => format!("The figures of A and {side} cannot be compared."),
    }
}

/// Returns ` by 35% to 175%` for `results` that have changed in one direction.
fn range_of_sizes(results: &mut [&RowView]) -> String {
    let size = |it: &RowView| it.comparison.abs_log_ratio();
    results.sort_by(|one, other| size(one).total_cmp(&size(other)));
    let mut sizes = Vec::from_iter(results.iter().map(|it| it.formatted_change().size()));
    sizes.dedup();
    match &sizes[..] {
        [least, .., most] => format!(" by {least} to {most}"),
        _ => format!(" by {}", sizes.concat()),
    }
}

fn of_rows(view: &RecordView, results: &[RowView]) -> String {
    let having = |verdict| Vec::from_iter(results.iter().filter(|it| it.verdict() == verdict));
    // Each part is a number of rows, what they are, and by how much.
    let mut parts = Vec::new();
    for (verdict, word) in [
        (Verdict::Slower, "slower"),
        (Verdict::Faster, "faster"),
        (Verdict::Same, "unchanged"),
        (Verdict::Inconclusive, "undecided"),
        (Verdict::Unreliable, "not comparable"),
    ] {
        let mut rows = having(verdict);
        let has_changed = [Verdict::Slower, Verdict::Faster].contains(&verdict);
        let sizes = has_changed.then(|| range_of_sizes(&mut rows));
        parts.push((rows.len(), word, sizes));
    }
    let place = (results[0].row.cell, results[0].row.side);
    let rows = view.record.assessment.rows.iter();
    let outcomes = Vec::from_iter(
        rows.filter(|it| (it.cell, it.side) == place)
            .map(|it| &it.outcome),
    );
    let count = |is_it: fn(&RowOutcome) -> bool| outcomes.iter().filter(|it| is_it(it)).count();
    parts.push((
        count(|it| matches!(it, RowOutcome::OnlyInBaseline)),
        "missing",
        None,
    ));
    parts.push((
        count(|it| matches!(it, RowOutcome::OnlyInCandidate)),
        "new",
        None,
    ));
    parts.retain(|(count, ..)| *count > 0);
    let total: usize = parts.iter().map(|it| it.0).sum();
    if let [(_, word, sizes)] = &parts[..] {
        let subject = match total {
            1 => "The one benchmark with a result is".to_owned(),
            2 => "Both benchmarks are".to_owned(),
            _ => format!("All {total} benchmarks are"),
        };
        let sizes = sizes.as_ref().map(|it| format!(",{it}"));
        return format!("{subject} {word}{}.", sizes.unwrap_or_default());
    }
    let clause = |(count, word, sizes): (usize, &str, Option<String>)| {
        let verb = if count == 1 { "is" } else { "are" };
        format!("{count} {verb} {word}{}", sizes.unwrap_or_default())
    };
    let mut clauses = Vec::from_iter(parts.into_iter().map(clause));
    let last = clauses.pop().unwrap_or_default();
    format!("Of {total} benchmarks, {} and {last}.", clauses.join(", "))
}
