//! Draws a sweep in the HTML report as one heat map for each side. The last swept variable runs
//! across the columns, and the combinations of the others run down the rows.

use crate::sweep::SweepView;
use crate::view::RecordView;
use bench_core::model::units::DisplayScale;
use bench_core::model::{CellId, Metric, SideId};
use bench_core::text::printable;
use indexmap::IndexMap;
use maud::{Markup, html};

/// The lowest and highest median of a sweep over all cells and sides. All heat maps are shaded on
/// this one range, so that they can be compared.
struct HeatMapRange<'a> {
    metric: &'a Metric,
    low: f64,
    high: f64,
}

pub fn render(view: &RecordView, sweep: &SweepView) -> Markup {
    let Some(metric) = sweep.metric() else {
        return html! {};
    };
    let mut range = HeatMapRange {
        metric,
        low: f64::INFINITY,
        high: 0.0,
    };
    for cell in view.plan.cells.keys() {
        for median in view
            .plan
            .sides
            .keys()
            .filter_map(|side| sweep.median(cell, side))
        {
            range.low = range.low.min(median);
            range.high = range.high.max(median);
        }
    }
    let rows = rows(view);
    html! {
        p.aside {
            (printable(&metric.name))
            " by cell. The stronger the shade, the better; ★ marks a side's best."
        }
        @for (id, side) in view.plan.sides.iter_enumerated() {
            h3 { (id) ", " (printable(&side.title())) }
            div.scroll {
                table.heat {
                    tr {
                        th {}
                        @for (column_heading, _) in rows.values().take(1).flatten() {
                            th { (printable(column_heading)) }
                        }
                    }
                    @for (row_heading, cells) in &rows {
                        tr {
                            th { (printable(row_heading)) }
                            @for (_, cell) in cells { (shaded_cell(sweep, &range, *cell, id)) }
                        }
                    }
                }
            }
        }
    }
}

/// Groups a sweep's cells into the heat map's rows. It maps each row's heading to that row's cells,
/// each with its column heading.
fn rows(view: &RecordView) -> IndexMap<String, Vec<(String, CellId)>> {
    let mut rows: IndexMap<String, Vec<_>> = IndexMap::new();
    for (id, cell) in view.plan.cells.iter_enumerated() {
        let mut pairs: Vec<String> = cell
            .vars()
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        if let Some(column_heading) = pairs.pop() {
            rows.entry(pairs.join(","))
                .or_default()
                .push((column_heading, id));
        }
    }
    rows
}

/// Draws one side's result in one sweep cell, shaded more strongly the better it is.
fn shaded_cell(sweep: &SweepView, range: &HeatMapRange, cell: CellId, side: SideId) -> Markup {
    let Some(median) = sweep.median(cell, side) else {
        return html! { td { (sweep.missing_reason(cell, side)) } };
    };
    let share = (median - range.low) / (range.high - range.low).max(f64::MIN_POSITIVE);
    let goodness = 0.5 + range.metric.better.sign() * (share - 0.5);
    html! {
        td style=(format!("--heat:{:.2}", 0.05 + 0.5 * goodness)) {
            @if sweep.winner(side) == Some(cell) { "★ " }
            (printable(&DisplayScale::fitting(range.low, &range.metric.unit).show(median)))
            @if let Some(change) = sweep.change(cell, side) { small { (change) } }
        }
    }
}
