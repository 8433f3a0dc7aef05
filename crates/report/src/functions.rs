//! Builds the table that compares the host's functions, and its sentences for the summary. The text,
//! Markdown and HTML reports share them.

use crate::table::ReportTable;
use crate::view::RecordView;
use bench_core::model::units::DisplayScale;
use bench_core::model::{FunctionRow, KernelVerdict, RecordStatus};
use bench_core::words::FormattedChange;

const MAX_FUNCTIONS_SHOWN: usize = 10;

fn by_side<'a>(view: &'a RecordView) -> impl Iterator<Item = &'a [FunctionRow]> {
    let is_complete = view.record.status() == RecordStatus::Complete;
    let rows = view
        .record
        .assessment
        .functions
        .chunk_by(|one, next| one.side == next.side);
    rows.filter(move |_| is_complete)
}

fn change(row: &FunctionRow) -> Option<FormattedChange> {
    Some(FormattedChange::of_kernel(row.delta_pct?, row.interval))
}

fn name(view: &RecordView, row: &FunctionRow) -> String {
    match view.plan.sides.len() {
        2 => row.name.clone(),
        _ => format!("{} ({})", row.name, row.side),
    }
}

/// Returns the title and the table, if the run has profiled the host.
pub fn table(view: &RecordView) -> Option<(String, ReportTable)> {
    let header = [
        "function",
        "verdict",
        "change",
        "95% interval",
        "A",
        "candidate",
        "share",
    ];
    let mut table = ReportTable::with_header(header);
    for row in by_side(view).flat_map(|rows| rows.iter().take(MAX_FUNCTIONS_SHOWN)) {
        let scale = DisplayScale::fitting(row.seconds[0].max(row.seconds[1]), "s");
        let [a, b] = row
            .seconds
            .map(|it| if it > 0.0 { scale.show(it) } else { "-".into() });
        table.push([
            name(view, row),
            row.verdict.to_string(),
            change(row).map(|it| it.delta()).unwrap_or_default(),
            change(row).map(|it| it.interval()).unwrap_or_default(),
            a,
            b,
            format!("{:.1}% → {:.1}%", row.share_pct[0], row.share_pct[1]),
        ]);
    }
    let sampler = &view.measurements.profile.as_ref()?.sampler;
    let title = format!("Host functions: their own time in one launch, sampled by {sampler}");
    (!table.rows.is_empty()).then_some((title, table))
}

/// Names for each candidate the function whose time has changed most.
pub fn summary<'a>(view: &'a RecordView) -> Vec<String> {
    let sentence = |rows: &'a [FunctionRow]| {
        let side = rows[0].side;
        let Some(row) = rows.iter().find(|it| it.has_changed()) else {
            let sampler = view.measurements.profile.as_ref().map(|it| &*it.sampler);
            return match sampler {
                Some("py-spy") => format!(
                    "No host function's time is shown to differ in {side}, with imports left out."
                ),
                _ => format!("No host function's time is shown to differ in {side}."),
            };
        };
        let all: f64 = rows.iter().map(|it| it.change_in_seconds().abs()).sum();
        let seconds = |row: &FunctionRow| row.change_in_seconds().abs();
        let time = |row| DisplayScale::fitting(seconds(row), "s").show(seconds(row));
        let what = |row: &'a FunctionRow| match row.verdict {
            KernelVerdict::Added => format!("is seen only in {side}, and takes {}", time(row)),
            KernelVerdict::Removed => format!("is seen only in A, and takes {}", time(row)),
            _ if row.change_in_seconds() > 0.0 => format!("takes {} more", time(row)),
            _ => format!("takes {} less", time(row)),
        };
        let mut sentence = format!(
            "On the host, `{}` {} in a launch, which is {:.0}% of all changes in its functions.",
            name(view, row),
            what(row),
            100.0 * seconds(row) / all
        );
        // A function that was renamed or inlined shows as a pair.
        let is_its_opposite = |other: &&FunctionRow| {
            use KernelVerdict::{Added, Removed};
            matches!(
                (row.verdict, other.verdict),
                (Added, Removed) | (Removed, Added)
            )
        };
        if let Some(other) = rows.iter().find(is_its_opposite) {
            sentence += &format!(" `{}` {}.", name(view, other), what(other));
        }
        sentence
    };
    by_side(view).map(sentence).collect()
}

/// Says why there is no table, if one was asked for.
pub fn problem(view: &RecordView) -> Option<String> {
    let problem = view.measurements.profile.as_ref()?.problem.as_ref()?;
    Some(format!("the host's functions were not sampled: {problem}"))
}
