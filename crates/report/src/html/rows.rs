//! Plots the confidence interval of every row of a suite, in an order that the reader can choose.
//! The page runs no script, so each row carries its position in every sort order as a CSS variable.
//! The style sheet applies the order whose radio button is checked.

use crate::overview::Overview;
use crate::view::ResultView;
use bench_core::text::printable;
use maud::{Markup, html};

const ORDERS: [&str; 4] = ["importance", "change", "name", "width"];
const TICKS_PCT: [f64; 8] = [-1000.0, -100.0, -10.0, -1.0, 1.0, 10.0, 100.0, 1000.0];

/// The horizontal axis of a plot of percentage changes. It is linear near 0 and logarithmic far
/// from it, so that one large change does not flatten the rest.
struct Axis {
    /// The size of change around which the scale turns from linear to logarithmic.
    margin_pct: f64,
    /// The distance from the centre of the axis to either edge, in the units of `transform`.
    reach: f64,
}

impl Axis {
    fn stretch(&self, pct: f64) -> f64 {
        (pct / self.margin_pct).asinh()
    }

    /// Returns the position of a change on the axis, as a percentage of the width from the left
    /// edge.
    fn place(&self, pct: f64) -> f64 {
        50.0 + 50.0 * self.stretch(pct) / self.reach
    }

    fn span(&self, [low, high]: [f64; 2]) -> String {
        format!(
            "left:{:.1}%;right:{:.1}%",
            self.place(low),
            100.0 - self.place(high)
        )
    }
}

/// Returns a result's confidence interval with its sign chosen so that an improvement is positive,
/// whether higher or lower is better for the metric.
fn as_gains(result: &ResultView) -> [f64; 2] {
    let [low, high] = result
        .bounds()
        .map(|pct| pct * result.metric().better.sign());
    [low.min(high), low.max(high)]
}

fn gain(result: &ResultView) -> f64 {
    result.comparison.delta_pct * result.metric().better.sign()
}

/// Returns the position that each result would have if the results were sorted by `compare`.
fn places(
    results: &[ResultView],
    compare: impl Fn(&ResultView, &ResultView) -> std::cmp::Ordering,
) -> Vec<usize> {
    let mut order: Vec<usize> = (0..results.len()).collect();
    order.sort_by(|one, other| compare(&results[*one], &results[*other]));
    let mut places = vec![0; results.len()];
    order
        .into_iter()
        .enumerate()
        .for_each(|(place, index)| places[index] = place);
    places
}

/// Renders the sortable plot. `group` makes the names and ids of its radio buttons unique, since a
/// page can have one such plot for each machine.
pub fn render(overview: &Overview, margin_pct: f64, group: usize) -> Markup {
    let results = &overview.ranked;
    let mut axis = Axis {
        margin_pct: margin_pct.max(0.1),
        reach: 1.0,
    };
    let ends = results
        .iter()
        .flat_map(as_gains)
        .map(|pct| axis.stretch(pct).abs());
    axis.reach = 1.05 * ends.fold(1.5, f64::max);
    let width = |result: &ResultView| result.bounds()[1] - result.bounds()[0];
    let by_change = places(results, |one, other| gain(one).total_cmp(&gain(other)));
    let by_name = places(results, |one, other| {
        one.metric().name.cmp(&other.metric().name)
    });
    let by_width = places(results, |one, other| width(other).total_cmp(&width(one)));
    let ticks = TICKS_PCT
        .into_iter()
        .filter(|pct| (0.12..1.0).contains(&(axis.stretch(*pct).abs() / axis.reach)));
    html! {
        div.rows style={ "--band:" (format!("{:.1}%", axis.place(-margin_pct))) } {
            span.aside { "Sort by" }
            @for (index, order) in ORDERS.iter().enumerate() {
                @let id = format!("{order}{group}");
                input class={ "by-" (order) } type="radio" name={ "order" (group) } id=(id) checked[index == 0];
                label for=(id) { (order) }
            }
            div.row.axis aria-hidden="true" {
                span.plot {
                    @for pct in ticks.chain([0.0]) {
                        small style=(format!("left:{:.1}%", axis.place(pct))) { (pct.abs()) @if pct != 0.0 { "%" } }
                    }
                    em { "← slower" } em { "faster →" }
                }
            }
            div.list role="list" {
                @for (index, result) in results.iter().enumerate() {
                    @let [verdict, change, interval, a, b] = result.figures();
                    div.row role="listitem" style=(format!("--change:{};--name:{};--width:{}", by_change[index], by_name[index], by_width[index])) {
                        span.name { (printable(&overview.name(result))) }
                        span class={ "plot " (verdict) } {
                            i style=(axis.span(as_gains(result))) {}
                            b style=(format!("left:{:.1}%", axis.place(gain(result)))) {}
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
