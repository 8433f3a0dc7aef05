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
pub fn summary(view: &RecordView) -> Vec<String> {
    let sentence = |rows: &[FunctionRow]| {
        let mut changed = rows.iter().filter(|it| it.has_changed()).peekable();
        let Some(&row) = changed.peek() else {
            return format!(
                "No host function's time is shown to differ in {}.",
                rows[0].side
            );
        };
        let all: f64 = changed.map(|it| it.change_in_seconds().abs()).sum();
        let seconds = row.change_in_seconds().abs();
        let time = DisplayScale::fitting(seconds, "s").show(seconds);
        let what = match row.verdict {
            KernelVerdict::Added => format!("is new, and takes {time}"),
            KernelVerdict::Removed => format!("is gone, and took {time}"),
            _ if row.change_in_seconds() > 0.0 => format!("takes {time} more"),
            _ => format!("takes {time} less"),
        };
        let (name, share) = (name(view, row), 100.0 * seconds / all);
        format!(
            "On the host, `{name}` {what} in a launch, which is {share:.0}% of all changes in its functions."
        )
    };
    by_side(view).map(sentence).collect()
}

/// Says why there is no table, if one was asked for.
pub fn problem(view: &RecordView) -> Option<String> {
    let problem = view.measurements.profile.as_ref()?.problem.as_ref()?;
    Some(format!("the host's functions were not sampled: {problem}"))
}
