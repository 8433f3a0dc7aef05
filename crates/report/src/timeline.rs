//! Builds the table that says where the time on the GPU went, and its sentence for the summary. The text,
//! Markdown and HTML reports share them.

use crate::table::ReportTable;
use crate::view::RecordView;
use bench_core::model::units::{DisplayScale, plain_number};
use bench_core::model::{RecordStatus, TimelineComparison};
use bench_core::text;
use bench_core::words::FormattedChange;

const MAX_NAME_WIDTH: usize = 40;

fn extent(view: &RecordView, timeline: &TimelineComparison) -> String {
    match timeline.for_each_call_of {
        Some(id) => {
            let name = text::shorten(&view.measurements.kernels[id].name, MAX_NAME_WIDTH);
            format!("for each call of `{name}`")
        }
        None => "in one run of the program".to_owned(),
    }
}

fn count(value: f64) -> String {
    plain_number((100.0 * value).round() / 100.0)
}

/// Returns a title and a table for each candidate that has a timeline.
pub fn tables(view: &RecordView) -> Vec<(String, ReportTable)> {
    let table = |timeline: &TimelineComparison| {
        let side = timeline.side.to_string();
        let mut table =
            ReportTable::with_header(["", "verdict", "change", "95% interval", "A", &side]);
        for (name, part) in [
            ("running kernels", timeline.busy),
            ("only copying", timeline.copying),
            ("waiting for the host", timeline.waiting),
        ] {
            if part.seconds == [0.0; 2] {
                continue;
            }
            let change = part
                .delta_pct
                .map(|it| FormattedChange::of_kernel(it, part.interval));
            let [a, b] = part.seconds.map(|it| match it > 0.0 {
                true => DisplayScale::fitting(it, "s").show(it),
                false => "-".to_owned(),
            });
            let (delta, interval) = change
                .map(|it| (it.delta(), it.interval()))
                .unwrap_or_default();
            table.push([
                name.to_owned(),
                part.verdict.to_string(),
                delta,
                interval,
                a,
                b,
            ]);
        }
        for (name, counts) in [
            ("kernel launches", timeline.launches),
            ("synchronisations", timeline.syncs),
        ] {
            let [a, b] = counts.map(count);
            table.push([name, "", "", "", &a, &b].map(String::from));
        }
        (
            format!(
                "The GPU's timeline {}, without start-up",
                extent(view, timeline)
            ),
            table,
        )
    };
    let timelines = view.record.assessment.timelines.iter();
    timelines
        .filter(|_| view.record.status() == RecordStatus::Complete)
        .map(table)
        .collect()
}

/// Returns the share that waiting for the host has of all changes on the timeline, and a sentence
/// on it. Returns `None` if that change is within the margin of the whole timeline.
pub fn on_waiting(view: &RecordView, timeline: &TimelineComparison) -> Option<(f64, String)> {
    let parts = [timeline.busy, timeline.copying, timeline.waiting];
    let change_s = timeline.waiting.clear_change_s();
    let whole_s: f64 = parts.iter().map(|it| it.seconds[0]).sum();
    if 100.0 * change_s.abs() <= view.plan.margin_pct * whole_s {
        return None;
    }
    let changes = parts.iter().map(|it| (it.seconds[1] - it.seconds[0]).abs());
    let share = change_s.abs() / changes.sum::<f64>();
    let mut sentence = format!(
        "In {}, the GPU waits {} {} for the host {}, which is {:.0}% of all changes on its timeline.",
        timeline.side,
        DisplayScale::fitting(change_s.abs(), "s").show(change_s.abs()),
        if change_s > 0.0 { "longer" } else { "less" },
        extent(view, timeline),
        100.0 * share
    );
    for (name, counts) in [
        ("Kernel launches", timeline.launches),
        ("Synchronisations", timeline.syncs),
    ] {
        let [a, b] = counts.map(count);
        if a != b {
            sentence += &format!(" {name} went from {a} to {b}.");
        }
    }
    Some((share, sentence))
}

/// Says how often the host has waited for the GPU, if that is a fixed count and it has changed.
pub fn on_fixed_counts(timeline: &TimelineComparison) -> Option<String> {
    let ([a, b], side) = (timeline.syncs.map(count), timeline.side);
    (timeline.for_each_call_of.is_none() && a != b)
        .then(|| format!("In {side}, synchronisations went from {a} to {b}."))
}
