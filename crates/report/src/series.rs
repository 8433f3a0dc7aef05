//! Flattens records into named data points, for tools that track benchmarks over time, such as
//! Bencher and github-action-benchmark. A series' name contains no commit id, so that runs of
//! different commits add to the same series.

use crate::view::View;
use bench_core::model::{Better, Interval, KernelRow, KernelVerdict, SideId, Status, Verdict};
use bench_core::words::Percents;

/// One comparison of a candidate with the baseline, on a metric or a GPU kernel, as exported to a
/// tool that tracks benchmarks over time.
pub struct Point<'a> {
    /// The name of the series, such as `program/metric/cell`. Each format appends a side's letter.
    pub series: String,
    pub view: &'a View<'a>,
    pub side: SideId,
    pub unit: &'a str,
    pub better: Better,
    /// The baseline's median.
    pub a: f64,
    /// The candidate's median.
    pub b: f64,
    pub delta_pct: f64,
    pub interval: Option<Interval>,
    pub percents: Percents,
    pub verdict: Verdict,
}

/// Returns a point for each compared metric and GPU kernel. Unfinished runs and unreliable results
/// are left out.
pub fn points<'a>(views: &'a [View<'a>]) -> Vec<Point<'a>> {
    let mut points = Vec::new();
    for view in views
        .iter()
        .filter(|view| view.record.status() == Status::Complete)
    {
        points.extend(view.results().map(|result| Point {
            series: series(view, &result.metric().name, &result.cell().name()),
            view,
            side: result.row.side,
            unit: &result.metric().unit,
            better: result.metric().better,
            a: result.comparison.a.median,
            b: result.comparison.b.median,
            delta_pct: result.comparison.delta_pct,
            interval: result.comparison.interval,
            percents: Percents::of(result.comparison, view.plan.spec.schedule),
            verdict: result.verdict(),
        }));
        points.extend(
            view.record
                .assessment
                .kernels
                .iter()
                .filter_map(|row| of_a_kernel(view, row)),
        );
    }
    points.retain(|point| point.verdict != Verdict::Unreliable);
    points
}

fn of_a_kernel<'a>(view: &'a View<'a>, row: &KernelRow) -> Option<Point<'a>> {
    let KernelVerdict::Compared(verdict) = row.verdict else {
        return None;
    };
    Some(Point {
        series: series(view, &format!("kernel/{}", row.name), ""),
        view,
        side: row.side,
        unit: "s",
        better: Better::Lower,
        a: row.a?.seconds,
        b: row.b?.seconds,
        delta_pct: row.delta_pct?,
        interval: row.interval,
        percents: Percents::of_a_kernel(row.delta_pct?, row.interval),
        verdict,
    })
}

fn series(view: &View, name: &str, cell: &str) -> String {
    let machine = if view.is_one_of_several {
        view.machine.as_str()
    } else {
        ""
    };
    let mut parts = vec![&view.plan.subject.name, name, cell, machine];
    parts.retain(|part| !part.is_empty());
    parts.join("/")
}

impl Point<'_> {
    /// Converts the confidence interval of the change from percentages into lower and upper bounds
    /// on the candidate's median.
    pub fn bounds(&self) -> Option<(f64, f64)> {
        let at = |pct: f64| self.b * (100.0 + pct) / (100.0 + self.delta_pct);
        self.interval
            .filter(|_| self.b > 0.0)
            .map(|interval| (at(interval.low_pct), at(interval.high_pct)))
    }
}
