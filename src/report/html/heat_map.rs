//! A sweep as a map per side: the last swept variable across, the others down.

use crate::model::units::Scale;
use crate::model::{CellId, Metric, SideId};
use crate::report::sweep::Sweep;
use crate::report::view::View;
use crate::text::printable;
use indexmap::IndexMap;
use maud::{Markup, html};

/// The medians' range over all cells and sides.
struct Shading<'a> {
    metric: &'a Metric,
    low: f64,
    high: f64,
}

pub fn render(view: &View, sweep: &Sweep) -> Markup {
    let Some(metric) = sweep.metric() else {
        return html! {};
    };
    let mut shading = Shading {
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
            shading.low = shading.low.min(median);
            shading.high = shading.high.max(median);
        }
    }
    let rows = rows(view);
    html! {
        p.aside { (printable(&metric.name)) " by cell. The stronger the shade, the better; ★ marks a side's best." }
        @for (id, side) in view.plan.sides.iter_enumerated() {
            h3 { (id) ", " (printable(&side.title())) }
            div.scroll {
                table.heat {
                    tr {
                        th {}
                        @for (across, _) in rows.values().take(1).flatten() { th { (printable(across)) } }
                    }
                    @for (down, cells) in &rows {
                        tr {
                            th { (printable(down)) }
                            @for (_, cell) in cells { (square(sweep, &shading, *cell, id)) }
                        }
                    }
                }
            }
        }
    }
}

/// Under each row's heading, its cells with their columns' headings.
fn rows(view: &View) -> IndexMap<String, Vec<(String, CellId)>> {
    let mut rows: IndexMap<String, Vec<_>> = IndexMap::new();
    for (id, cell) in view.plan.cells.iter_enumerated() {
        let mut pairs: Vec<String> = cell
            .vars()
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        if let Some(across) = pairs.pop() {
            rows.entry(pairs.join(",")).or_default().push((across, id));
        }
    }
    rows
}

fn square(sweep: &Sweep, shading: &Shading, cell: CellId, side: SideId) -> Markup {
    let Some(median) = sweep.median(cell, side) else {
        return html! { td { (sweep.gap(cell, side)) } };
    };
    let share = (median - shading.low) / (shading.high - shading.low).max(f64::MIN_POSITIVE);
    let goodness = 0.5 + shading.metric.better.sign() * (share - 0.5);
    html! {
        td style=(format!("--heat:{:.2}", 0.05 + 0.5 * goodness)) {
            @if sweep.winner(side) == Some(cell) { "★ " }
            (printable(&Scale::fitting(shading.low, &shading.metric.unit).show(median)))
            @if let Some(change) = sweep.change(cell, side) { small { (change) } }
        }
    }
}
