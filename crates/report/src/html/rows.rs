//! Plots the confidence interval of every row of a suite, in an order that the reader can choose.
//! The page runs no script, so each row carries its position in every sort order as a CSS variable.
//! The style sheet applies the order whose radio button is checked.

use super::change_axis::log_ratio;
use crate::overview::MultiMetricOverview;
use crate::view::RowView;
use bench_core::text::printable;
use maud::{Markup, html};

const SORT_ORDERS: [&str; 4] = ["importance", "change", "name", "width"];
/// The factors that may get a tick on either side of the axis, with their labels.
const TICKS: [(f64, &str); 5] = [
    (1.01, "1%"),
    (1.1, "10%"),
    (2.0, "2×"),
    (10.0, "10×"),
    (1e3, "1000×"),
];

/// The horizontal axis of a plot of log ratios. It is linear near 0 and compressed far from it, so that
/// one large change does not flatten the rest.
struct HtmlPlotAxis {
    /// The size of change around which the compression begins.
    linear_range: f64,
    /// The distance from the centre of the axis to either edge, in the units of `transform`.
    half_width: f64,
}

impl HtmlPlotAxis {
    fn transform(&self, gain: f64) -> f64 {
        (gain / self.linear_range).asinh()
    }

    /// Returns the position of a change on the axis, as a percentage of the width from the left
    /// edge.
    fn position(&self, gain: f64) -> f64 {
        50.0 + 50.0 * self.transform(gain) / self.half_width
    }

    fn css_span(&self, [low, high]: [f64; 2]) -> String {
        format!(
            "left:{:.1}%;right:{:.1}%",
            self.position(low),
            100.0 - self.position(high)
        )
    }
}

/// Returns a result's confidence interval as log ratios, with their signs chosen so that an improvement
/// is positive, whether higher or lower is better for the metric.
fn gain_bounds(result: &RowView) -> [f64; 2] {
    let [low, high] = result
        .bounds()
        .map(|pct| log_ratio(pct) * result.metric().better.sign());
    [low.min(high), low.max(high)]
}

fn gain(result: &RowView) -> f64 {
    log_ratio(result.comparison.delta_pct) * result.metric().better.sign()
}

/// Returns the position that each result would have if the results were sorted by `compare`.
fn sort_positions(
    results: &[RowView],
    compare: impl Fn(&RowView, &RowView) -> std::cmp::Ordering,
) -> Vec<usize> {
    let mut order: Vec<usize> = (0..results.len()).collect();
    order.sort_by(|one, other| compare(&results[*one], &results[*other]));
    let mut positions = vec![0; results.len()];
    for (position, index) in order.into_iter().enumerate() {
        positions[index] = position;
    }
    positions
}

/// Renders the sortable plot. `plot_index` makes the names and ids of its radio buttons unique,
/// since a page can have one such plot for each machine.
pub fn render(overview: &MultiMetricOverview, margin_pct: f64, plot_index: usize) -> Markup {
    let results = &overview.rows_by_importance;
    let mut axis = HtmlPlotAxis {
        linear_range: log_ratio(margin_pct.max(0.1)),
        half_width: 1.0,
    };
    let ends = results
        .iter()
        .flat_map(gain_bounds)
        .map(|gain| axis.transform(gain).abs());
    axis.half_width = 1.05 * ends.fold(1.5, f64::max);
    let width = |result: &RowView| result.bounds()[1] - result.bounds()[0];
    let by_change = sort_positions(results, |one, other| gain(one).total_cmp(&gain(other)));
    let by_name = sort_positions(results, |one, other| {
        one.metric().name.cmp(&other.metric().name)
    });
    let by_width = sort_positions(results, |one, other| width(other).total_cmp(&width(one)));
    let ticks = TICKS
        .into_iter()
        .map(|(factor, label)| (factor.ln(), label));
    let ticks = ticks
        .filter(|(gain, _)| (0.12..1.0).contains(&(axis.transform(*gain) / axis.half_width)))
        .flat_map(|(gain, label)| [(-gain, label), (gain, label)]);
    html! {
        div.rows style={ "--band:" (format!("{:.1}%", axis.position(-log_ratio(margin_pct)))) } {
            span.aside { "Sort by" }
            @for (index, order) in SORT_ORDERS.iter().enumerate() {
                @let id = format!("{order}{plot_index}");
                input class={ "by-" (order) } type="radio" name={ "order" (plot_index) }
                    id=(id) checked[index == 0];
                label for=(id) { (order) }
            }
            div.row.axis aria-hidden="true" {
                span.plot {
                    @for (gain, label) in ticks.chain([(0.0, "0")]) {
                        small style=(format!("left:{:.1}%", axis.position(gain))) { (label) }
                    }
                    em { "← slower" } em { "faster →" }
                }
            }
            div.list role="list" {
                @for (index, result) in results.iter().enumerate() {
                    @let [verdict, change, interval, a, b] = result.table_cells();
                    @let positions = format!(
                        "--change:{};--name:{};--width:{}",
                        by_change[index], by_name[index], by_width[index]
                    );
                    div.row role="listitem" style=(positions) {
                        span.name { (printable(&overview.row_name(result))) }
                        span class={ "plot " (verdict) } {
                            i style=(axis.css_span(gain_bounds(result))) {}
                            b style=(format!("left:{:.1}%", axis.position(gain(result)))) {}
                        }
                        span.figures {
                            span class=(verdict) { (verdict) } " " (change) " "
                            small { "(" (interval) ") " (printable(&a)) " → " (printable(&b)) }
                        }
                    }
                }
            }
        }
    }
}
