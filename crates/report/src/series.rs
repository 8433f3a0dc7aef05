//! Flattens records into named data points, for tools that track benchmarks over time, such as
//! Bencher and github-action-benchmark. A series' name contains no commit id, so that runs of
//! different commits add to the same series.

use crate::view::RecordView;
use bench_core::model::{
    BetterDirection, Interval, KernelRow, KernelVerdict, RecordStatus, SideId, Verdict,
};
use bench_core::words::FormattedChange;

/// One comparison of a candidate with the baseline, on a metric or a GPU kernel, as exported to a
/// tool that tracks benchmarks over time.
pub struct SeriesPoint<'a> {
    /// The name of the series, such as `program/metric/cell`. Each format appends a side's letter.
    pub series: String,
    pub view: &'a RecordView<'a>,
    pub side: SideId,
    pub unit: &'a str,
    pub better: BetterDirection,
    pub baseline_median: f64,
    pub candidate_median: f64,
    pub delta_pct: f64,
    pub interval: Option<Interval>,
    pub formatted_change: FormattedChange,
    pub verdict: Verdict,
}

/// Returns a point for each compared metric and GPU kernel. Unfinished runs and unreliable results
/// are left out.
pub fn points<'a>(views: &'a [RecordView<'a>]) -> Vec<SeriesPoint<'a>> {
    let mut points = Vec::new();
    for view in views
        .iter()
        .filter(|view| view.record.status() == RecordStatus::Complete)
    {
        points.extend(view.results().map(|result| SeriesPoint {
            series: series_name(view, &result.metric().name, &result.cell().name()),
            view,
            side: result.row.side,
            unit: &result.metric().unit,
            better: result.metric().better,
            baseline_median: result.comparison.a.median,
            candidate_median: result.comparison.b.median,
            delta_pct: result.comparison.delta_pct,
            interval: result.comparison.interval,
            formatted_change: FormattedChange::of(result.comparison, view.plan.spec.schedule),
            verdict: result.verdict(),
        }));
        points.extend(
            view.record
                .assessment
                .kernels
                .iter()
                .filter_map(|row| kernel_point(view, row)),
        );
    }
    points.retain(|point| point.verdict != Verdict::Unreliable);
    points
}

fn kernel_point<'a>(view: &'a RecordView<'a>, row: &KernelRow) -> Option<SeriesPoint<'a>> {
    let KernelVerdict::Compared(verdict) = row.verdict else {
        return None;
    };
    Some(SeriesPoint {
        series: series_name(view, &format!("kernel/{}", row.name), ""),
        view,
        side: row.side,
        unit: "s",
        better: BetterDirection::Lower,
        baseline_median: row.a?.seconds,
        candidate_median: row.b?.seconds,
        delta_pct: row.delta_pct?,
        interval: row.interval,
        formatted_change: FormattedChange::of_kernel(row.delta_pct?, row.interval),
        verdict,
    })
}

fn series_name(view: &RecordView, name: &str, cell: &str) -> String {
    let machine = if view.is_one_of_several {
        view.machine_name.as_str()
    } else {
        ""
    };
    let mut parts = vec![&view.plan.program.name, name, cell, machine];
    parts.retain(|part| !part.is_empty());
    parts.join("/")
}

impl SeriesPoint<'_> {
    /// Converts the confidence interval of the change from percentages into lower and upper bounds
    /// on the candidate's median.
    pub fn bounds(&self) -> Option<(f64, f64)> {
        let at = |pct: f64| self.candidate_median * (100.0 + pct) / (100.0 + self.delta_pct);
        self.interval
            .filter(|_| self.candidate_median > 0.0)
            .map(|interval| (at(interval.low_pct), at(interval.high_pct)))
    }
}
