//! Renders the plain-text report for a terminal or a log. It has a human-readable result block for
//! each record, followed by the `BENCH_KERNEL` and `BENCH_RESULT` lines that scripts parse.

use crate::kernels::KernelTableView;
use crate::overview::{MAX_ROWS_SHOWN, MultiMetricOverview};
use crate::sweep::SweepView;
use crate::view::{RecordView, RowView};
use crate::wrap::{FittedLines, TEXT_WIDTH, wrapped};
use crate::{explanation, functions, headline};
use crate::{machines, summary};
use bench_core::model::units::DisplayScale;
use bench_core::model::{
    BetterDirection, CellLaunches, MetricId, PerCell, RecordStatus, SideId, Verdict,
};
use bench_core::stats;
use bench_core::store::result_line::{self, MultiMachineLabel};
use bench_core::store::{function_line, kernel_line};
use bench_core::text::{and_more, inert_line, printable};

const BLOCK_START: &str = "=================== BENCHMARK RESULT ===================";
const BLOCK_END: &str = "========================================================";
/// The most launch values listed for one side of an adaptive run. The record holds all of them.
const MAX_SAMPLES_SHOWN: usize = 12;
const PLOT_WIDTH: usize = 41;

pub fn render(views: &[RecordView]) -> String {
    let mut lines = Vec::new();
    for view in views {
        if view.is_one_of_several {
            lines.push(String::new());
            let kind = if view.is_part_of_a_trend {
                "run"
            } else {
                "machine"
            };
            lines.push(
                format!("{kind}: {}  {}", view.label(), view.hardware())
                    .trim_end()
                    .to_owned(),
            );
        }
        lines.extend(result_block(view));
    }
    for comparison in machines::tables(views) {
        lines.extend([String::new(), comparison.title]);
        lines.extend(comparison.table.aligned_lines());
        let warning = comparison.warning.iter();
        lines.extend(warning.flat_map(|it| wrapped(&format!("warning: {it}"), "    ")));
    }
    lines.iter_mut().for_each(|line| *line = inert_line(line));
    for view in views {
        let is_one_of_several = (view.is_one_of_several && !view.is_part_of_a_trend)
            || view.measurements.machine.other_machines_in_run > 0;
        let machine = is_one_of_several.then_some(view.machine_name.as_str());
        lines.extend(kernel_line::lines(view.record, machine));
        lines.extend(function_line::lines(view.record, machine));
    }
    for view in views {
        let machine_count = views.len().max(
            view.measurements
                .machine
                .other_machines_in_run
                .saturating_add(1),
        );
        let machine_label =
            (machine_count > 1 && !view.is_part_of_a_trend).then_some(MultiMachineLabel {
                machine: &view.machine_name,
                machine_count,
            });
        lines.extend(result_line::lines(view.record, machine_label));
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// Renders the result block again, without the lines for scripts, if the run has so many rows or
/// kernels that those lines have scrolled it off the screen. Otherwise it returns an empty string.
pub fn repeated_summary(views: &[RecordView]) -> String {
    let mut lines = Vec::new();
    for view in views.iter().filter(|view| !view.is_one_of_several) {
        if view.record.assessment.kernels.len() > MAX_ROWS_SHOWN
            || MultiMetricOverview::of(view)
                .is_some_and(|overview| overview.rows_by_importance.len() > MAX_ROWS_SHOWN)
        {
            lines.extend(result_block(view));
        }
    }
    lines.iter().map(|line| inert_line(line) + "\n").collect()
}

/// Lays out the results of a run with many metrics as one ranked table, followed by the conclusion
/// and remarks.
fn add_suite(lines: &mut FittedLines, view: &RecordView, overview: &MultiMetricOverview) {
    let table = overview.table(overview.shown_and_hidden().0);
    lines.add_as_they_are(table.aligned_lines());
    lines.extend(
        overview
            .hidden_summary()
            .map(|rest| format!("{rest}; --format html shows all")),
    );
    lines.push(String::new());
    lines.extend(
        view.plan
            .sides
            .iter_enumerated()
            .map(|(id, side)| format!("{id}  {}", side.title())),
    );
    lines.push(overview.conclusion());
    lines.extend(
        overview
            .gate_sentence()
            .map(|sentence| format!("gate: {sentence}")),
    );
    lines.extend(
        overview
            .remarks()
            .iter()
            .map(|(kind, row, remark)| format!("{kind}: {row}: {remark}")),
    );
}

/// Lays out each result in detail: every side's median and launch values, then the verdict.
fn add_details(
    lines: &mut FittedLines,
    view: &RecordView,
    shown: &[RowView],
    by_cell: &PerCell<CellLaunches>,
) {
    let by_metric = shown
        .chunk_by(|one, next| (one.row.cell, one.row.metric) == (next.row.cell, next.row.metric));
    for (index, results) in by_metric.enumerate() {
        if index > 0 {
            lines.push(String::new());
        }
        lines.add_as_they_are(median_lines(view, results, &by_cell[results[0].row.cell]));
        lines.extend(results.iter().flat_map(verdict_lines));
    }
}

/// Lays out one record's human-readable result block, including its opening and closing lines.
fn result_block(view: &RecordView) -> Vec<String> {
    let keeps_layout = crate::view::keeps_its_layout(view.plan);
    let mut lines = FittedLines {
        lines: vec![BLOCK_START.to_owned()],
        keeps_warnings_whole: keeps_layout,
    };
    lines.extend(view.status_note());
    if !keeps_layout && view.record.status() == RecordStatus::Complete {
        lines.extend(headline::of(view));
        lines.extend(
            MultiMetricOverview::of(view)
                .iter()
                .flat_map(|it| it.mean_lines()),
        );
        lines.extend(explanation::summary(view));
        lines.push(String::new());
    } else {
        lines.extend(explanation::summary(view));
    }
    if let Some(sweep) = SweepView::of(view) {
        lines.add_as_they_are(sweep.grid().aligned_lines());
        lines.push(String::new());
        lines.extend(
            sweep
                .winner_lines()
                .into_iter()
                .map(|winner| winner + ", measured afresh below"),
        );
        lines.push(String::new());
    }
    let by_cell = view.measurements.by_cell();
    let mut shown: Vec<RowView> = view.headline_results().collect();
    let overview = MultiMetricOverview::of(view);
    if let Some(overview) = &overview {
        // When the rows are shown in detail, a slowdown should be read first, so its metric is
        // moved to the top.
        let slowdown = Some(overview.top_row()).filter(|first| first.verdict() == Verdict::Slower);
        shown.sort_by_key(|result| {
            slowdown.is_none_or(|slowdown| slowdown.row.metric != result.row.metric)
        });
    }
    match &overview {
        Some(overview) if view.measurements.is_a_suite() => add_suite(&mut lines, view, overview),
        _ => add_details(&mut lines, view, &shown, &by_cell),
    }
    if let Some(kernels) = KernelTableView::of(view) {
        lines.extend([String::new(), kernels.title().to_owned()]);
        lines.add_as_they_are(kernels.table(&kernels.shown).aligned_lines());
        lines.extend(kernels.hidden_summary());
        for details in explanation::details(view, &kernels) {
            lines.extend([String::new(), details.title]);
            lines.add_as_they_are(details.facts.aligned_lines());
            if let Some(table) = details.source_lines {
                lines.push(String::new());
                lines.add_as_they_are(table.aligned_lines());
            }
        }
        lines.extend(kernels.notes().iter().map(|note| format!("note: {note}")));
    }
    for (title, table) in crate::timeline::tables(view)
        .into_iter()
        .chain(functions::table(view))
    {
        lines.extend([String::new(), title]);
        lines.add_as_they_are(table.aligned_lines());
    }
    let shown_cell = shown.last().map(|result| result.row.cell);
    let alerts = summary::alerts(view, |result| shown_cell == Some(result.row.cell));
    lines.extend(alerts.iter().map(|alert| format!("also: {alert}")));
    if let Some(launches) = by_cell.first()
        && shown.is_empty()
        && !view.plan.is_sweep()
    {
        lines.add_as_they_are(finished_launch_lines(view, launches));
    }
    for failure in view.failures() {
        lines.extend(failure.lines().map(String::from));
    }
    lines.extend(
        view.warnings()
            .iter()
            .map(|warning| format!("warning: {warning}")),
    );
    lines.extend(view.notes().iter().map(|note| format!("note: {note}")));
    lines.extend(
        view.overall_gate_note()
            .map(|sentence| format!("gate: {sentence}")),
    );
    lines.push(BLOCK_END.to_owned());
    lines.lines
}

/// Lists the median, spread and launch values of the baseline and each candidate. All of `results`
/// must be for the same metric.
fn median_lines(view: &RecordView, results: &[RowView], launches: &CellLaunches) -> Vec<String> {
    let first = results[0];
    let (metric, scale) = (first.metric(), first.scale());
    let mut lines = Vec::new();
    let is_direction_obvious = metric.better == BetterDirection::Higher
        && BetterDirection::implied_by(&metric.unit) == Some(BetterDirection::Higher);
    if view.measurements.metrics.len() > 1 || !is_direction_obvious {
        lines.push(format!("{} ({} is better)", metric.name, metric.better));
    }
    let candidates = results
        .iter()
        .map(|result| (result.row.side, result.comparison.b));
    for (side, summary) in [(SideId::A, first.comparison.a)]
        .into_iter()
        .chain(candidates)
    {
        let title = view.plan.sides[side].title();
        let median = scale.show(summary.median);
        lines.push(format!(
            "{side}  {title:<24} median {median}  spread {:.1}%",
            summary.spread_pct
        ));
        lines.extend(samples_lines(
            view,
            &launches.values(side, first.row.metric),
            &scale,
        ));
    }
    lines
}

/// Formats the `runs:` line, which lists one side's value in each launch, with any lines that continue it.
fn samples_lines(view: &RecordView, values: &[f64], scale: &DisplayScale) -> Vec<String> {
    if values.is_empty() {
        return Vec::new();
    }
    let limit = if view.plan.spec.schedule.is_fixed() {
        usize::MAX
    } else {
        MAX_SAMPLES_SHOWN
    };
    let listed = values
        .iter()
        .take(limit)
        .map(|it| format!(" {}", scale.show(*it)));
    let mut lines = vec!["   runs:".to_owned()];
    for part in listed.chain([and_more(values.len().saturating_sub(limit))]) {
        let line = lines.last_mut().expect("it starts with one");
        let fits = line.chars().count() + part.chars().count() <= TEXT_WIDTH;
        match fits || crate::view::keeps_its_layout(view.plan) {
            true => *line += &part,
            false => lines.push(format!("        {part}")),
        }
    }
    lines
}

/// Lists each side's values for the primary metric, for a run that ended without a result.
fn finished_launch_lines(view: &RecordView, launches: &CellLaunches) -> Vec<String> {
    let Some(metric) = view.measurements.metrics.first() else {
        return Vec::new();
    };
    let mut lines = Vec::new();
    for (id, side) in view.plan.sides.iter_enumerated() {
        let values = launches.values(id, MetricId::FIRST);
        let scale = DisplayScale::fitting(stats::median(values.iter().copied()), &metric.unit);
        if !values.is_empty() {
            lines.push(format!("{id}  {}", side.title()));
            lines.extend(samples_lines(view, &values, &scale));
        }
    }
    lines
}

fn verdict_lines(result: &RowView) -> Vec<String> {
    let mut lines = vec![
        String::new(),
        format!("{} vs A: {}", result.row.side, result.delta()),
        format!("95% interval: {}", result.interval()),
    ];
    lines.extend(interval_plot(result));
    lines.push(format!(
        "verdict: {}. {}",
        result.verdict(),
        result.conclusion()
    ));
    lines.extend(
        result
            .gate_sentence()
            .map(|sentence| format!("gate: {sentence}")),
    );
    lines.extend(result.notes().map(|note| format!("note: {note}")));
    lines.extend(
        result
            .warnings()
            .map(|warning| format!("warning: {warning}")),
    );
    lines
}

/// Draws the confidence interval (brackets) and the estimate (star) against zero, as in
/// `-6.0% ..........0......[-*-]. +6.0%`. Ratios get a logarithmic axis.
fn interval_plot(result: &RowView) -> Option<String> {
    let (comparison, change) = (result.comparison, result.formatted_change());
    let interval = comparison.interval.filter(|_| !change.bounds_nothing())?;
    let is_logarithmic = change.has_ratio_bounds() && interval.low_pct > -100.0;
    let scale = |pct: f64| match is_logarithmic {
        true => (pct / 100.0).ln_1p(),
        false => pct,
    };
    let right = 1.1
        * scale(interval.low_pct)
            .abs()
            .max(scale(interval.high_pct).abs())
            .max(0.1);
    // A value cannot fall by more than 100%, so the axis stops there.
    let left = (-right).max(interval.low_pct.min(-100.0));
    let column = |pct: f64| {
        let share = (scale(pct) - left) / (right - left);
        ((share * (PLOT_WIDTH - 1) as f64).round() as usize).min(PLOT_WIDTH - 1)
    };
    let [left_label, right_label] = [left, right].map(|end| match is_logarithmic {
        true => change.bound(100.0 * end.exp_m1()),
        false => format!("{end:+.1}%"),
    });
    let (low, high) = (column(interval.low_pct), column(interval.high_pct));
    let mut marks = ['.'; PLOT_WIDTH];
    marks[low.min(high)..=high].fill('-');
    marks[low] = '[';
    marks[high] = ']';
    marks[column(0.0)] = if is_logarithmic { '1' } else { '0' };
    marks[column(comparison.delta_pct)] = '*';
    Some(format!(
        "   {left_label} {} {right_label}",
        String::from_iter(marks)
    ))
}
