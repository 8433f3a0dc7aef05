//! The comparison without its odd launches, where both sides have them alike.

use super::estimate::{Estimate, Point};
use super::pairs::Pairs;
use super::shape::{median, odd_ones};
use crate::model::Plan;

/// Sooner, it could not be told whether one side has more of them.
pub const ROUNDS_BEFORE_TYPICAL: usize = 30;
/// The sides' counts are lopsided when they differ by this many standard deviations.
const LOPSIDED: f64 = 1.5;
/// One side's are of another kind when they lie so many times as far out.
const DEEPER: f64 = 2.5;

/// `all` is the estimate from all of `points`. A gate and the fixed schedule never have one.
pub fn typical(plan: &Plan, points: &[Point], all: &Estimate) -> Option<Estimate> {
    let may_leave_out = plan.spec.fail_if_slower_pct.is_none() && !plan.spec.schedule.is_fixed();
    if !may_leave_out || all.rounds < ROUNDS_BEFORE_TYPICAL {
        return None;
    }
    let [(odd_of_a, depth_of_a), (odd_of_b, depth_of_b)] = [false, true].map(|is_candidate| {
        let own = points
            .iter()
            .filter(|point| point.side.is_candidate() == is_candidate);
        let (positions, values): (Vec<usize>, Vec<f64>) =
            own.map(|it| (it.position, it.log_value.exp())).unzip();
        let (odd, middle) = (odd_ones(&values), median(values.iter().copied()));
        let depths = odd.iter().map(|index| (values[*index] / middle).ln().abs());
        let depth = depths.sum::<f64>() / odd.len() as f64;
        (
            Vec::from_iter(odd.into_iter().map(|index| positions[index])),
            depth,
        )
    });
    let odd_positions = [odd_of_a, odd_of_b];
    let is_deeper = depth_of_a.max(depth_of_b) > DEEPER * depth_of_a.min(depth_of_b);
    let [of_a, of_b] = odd_positions.each_ref().map(Vec::len);
    let is_lopsided = of_a.abs_diff(of_b) as f64 > LOPSIDED * ((of_a + of_b) as f64).sqrt();
    if of_a == 0 || of_b == 0 || is_lopsided || is_deeper {
        return None;
    }
    let is_typical = |point: &Point| {
        let odd = &odd_positions[usize::from(point.side.is_candidate())];
        odd.binary_search(&point.position).is_err()
    };
    let estimate = Pairs::estimate_of(plan, points.iter().copied().filter(is_typical))?;
    // As many odd launches may still be far worse on one side.
    (!all.excludes(estimate.log_ratio, 0.1)).then_some(estimate)
}
