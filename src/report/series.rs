//! Results for tools that keep history. Names hold no commit, so that a series outlives one.

use super::view::{ResultView, View};
use crate::model::{Comparison, Verdict};

pub struct Point<'a> {
    /// To be followed by a side's letter.
    pub series: String,
    pub view: &'a View<'a>,
    pub result: ResultView<'a>,
}

/// Each result that can be relied on.
pub fn points<'a>(views: &'a [View<'a>]) -> Vec<Point<'a>> {
    let mut points = Vec::new();
    for view in views {
        let machine = if view.is_one_of_several {
            view.machine.as_str()
        } else {
            ""
        };
        for result in view
            .final_results()
            .filter(|result| result.verdict() != Verdict::Unreliable)
        {
            let cell = result.cell().name();
            let mut parts = vec![
                &view.plan.subject.name,
                &result.metric().name,
                &cell,
                machine,
            ];
            parts.retain(|part| !part.is_empty());
            points.push(Point {
                series: parts.join("/"),
                view,
                result,
            });
        }
    }
    points
}

/// The candidate's median, moved by the interval's reach on either side of the change.
pub fn bounds(comparison: &Comparison) -> Option<(f64, f64)> {
    let at = |pct: f64| comparison.b.median * (100.0 + pct) / (100.0 + comparison.delta_pct);
    comparison
        .interval
        .filter(|_| comparison.b.median > 0.0)
        .map(|interval| (at(interval.low_pct), at(interval.high_pct)))
}
