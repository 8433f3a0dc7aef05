//! Compares the time that each host function takes between the sides. As for kernels, each launch gives
//! one sample of a function, and the functions share the error rate.

use crate::model::{
    BetterDirection, FunctionRow, HostProfile, KernelVerdict, Measurements, ProfiledLaunch, Round,
    SideId, Verdict,
};
use crate::stats::{self, IntervalMethod, Observation, RatioEstimator, StoppingCorrection};
use std::collections::{BTreeMap, BTreeSet};

/// A function gets a row if it has this share of the samples on either side.
const MIN_SHARE_PCT: f64 = 1.0;
/// A function that one side lacks must have this many samples in each launch of the other side, to count
/// as added or removed. With fewer, it may have been missed by chance.
const MIN_SAMPLES_OF_A_NEW_FUNCTION: u64 = 5;

/// Returns the rows of each candidate, the largest change in time first.
pub fn table(measurements: &Measurements) -> Vec<FunctionRow> {
    let Some(profile) = (measurements.profile.as_ref()).filter(|it| it.problem.is_none()) else {
        return Vec::new();
    };
    let candidates = measurements.plan.candidates();
    candidates
        .flat_map(|side| rows(measurements, profile, side))
        .collect()
}

fn samples(launch: &ProfiledLaunch, function: &str) -> u64 {
    launch.by_function.get(function).copied().unwrap_or(0)
}

fn observations(profile: &HostProfile, side: SideId, function: &str) -> Vec<Observation> {
    let mut rounds: BTreeMap<SideId, usize> = BTreeMap::new();
    let all = profile
        .launches
        .iter()
        .enumerate()
        .map(|(launch_index, launch)| {
            let count = samples(launch, function) as f64;
            Observation {
                side: launch.side,
                round: Round(
                    *rounds
                        .entry(launch.side)
                        .and_modify(|it| *it += 1)
                        .or_insert(1),
                ),
                launch_index,
                previous_side: profile.launches[..launch_index].last().map(|it| it.side),
                log_value: count.max(0.5).ln(),
                counting_variance: 1.0 / count.max(1.0),
                resolution: 0.0,
            }
        });
    all.filter(|it| [SideId::A, side].contains(&it.side))
        .collect()
}

fn rows(measurements: &Measurements, profile: &HostProfile, side: SideId) -> Vec<FunctionRow> {
    let plan = &measurements.plan;
    let launches = [SideId::A, side]
        .map(|side| Vec::from_iter(profile.launches.iter().filter(|it| it.side == side)));
    if launches.iter().any(Vec::is_empty) {
        return Vec::new();
    }
    let mean = |count: &dyn Fn(&ProfiledLaunch) -> u64| {
        (launches.each_ref())
            .map(|all| all.iter().map(|it| count(it) as f64).sum::<f64>() / all.len() as f64)
    };
    let totals = mean(&|it| it.total);
    let shares = |name: &str| {
        [0, 1].map(|it| 100.0 * mean(&|it| samples(it, name))[it] / totals[it].max(1.0))
    };
    let mut names = BTreeSet::from_iter(
        launches
            .iter()
            .flatten()
            .flat_map(|it| it.by_function.keys()),
    );
    names.retain(|name| shares(name).iter().any(|it| *it >= MIN_SHARE_PCT));
    let estimates = names
        .iter()
        .map(|it| RatioEstimator::estimate_of(plan, observations(profile, side, it)));
    let estimates = Vec::from_iter(estimates);
    let method = IntervalMethod {
        stopping: StoppingCorrection::FixedSample,
        comparison_count: plan.candidates().count(),
        suite_significance_divisor: estimates.len().max(1) as f64,
        ..IntervalMethod::of(measurements)
    }
    .benjamini_hochberg(&Vec::from_iter(estimates.iter().flatten().copied()));
    let mut rows = Vec::from_iter(names.into_iter().zip(estimates).map(|(name, estimate)| {
        let counts = mean(&|it| samples(it, name));
        let estimate = estimate.filter(|_| !counts.contains(&0.0));
        let interval = estimate.and_then(|it| method.interval(&it));
        let is_only_in = |index: usize| {
            let mut own = launches[index].iter().map(|it| samples(it, name));
            counts[1 - index] == 0.0 && own.all(|it| it >= MIN_SAMPLES_OF_A_NEW_FUNCTION)
        };
        FunctionRow {
            side,
            name: name.clone(),
            seconds: counts.map(|it| it / f64::from(profile.samples_per_second.max(1))),
            share_pct: shares(name),
            delta_pct: estimate.map(|it| stats::log_ratio_to_pct(it.log_ratio)),
            interval,
            verdict: match [0, 1].map(is_only_in) {
                [true, _] => KernelVerdict::Removed,
                [_, true] => KernelVerdict::Added,
                _ => KernelVerdict::Compared(Verdict::of(
                    interval,
                    BetterDirection::Lower,
                    plan.margin_pct,
                )),
            },
        }
    }));
    let size = |it: &FunctionRow| it.change_in_seconds().abs();
    rows.sort_by(|one, other| size(other).total_cmp(&size(one)));
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::test_runs::*;

    #[test]
    fn a_difference_counts_only_if_it_is_beyond_the_chance_of_sampling() {
        let launch = |index: usize| {
            let functions = [
                ("slow", [300, 900]),
                ("few", [20, 22]),
                ("new", [0, 50]),
                ("rare", [1, 2]),
            ];
            ProfiledLaunch {
                side: SideId(index % 2),
                total: 1000,
                by_function: functions
                    .map(|(name, counts)| (name.into(), counts[index % 2]))
                    .into(),
            }
        };
        let mut run = run_of(FIXED, &[around(100.0, 0.0)]);
        run.profile = Some(HostProfile {
            samples_per_second: 100,
            launches: (0..8).map(launch).collect(),
            ..HostProfile::default()
        });
        let rows = table(&run);
        assert_eq!(
            Vec::from_iter(rows.iter().map(|it| format!("{} {}", it.name, it.verdict))),
            ["slow slower", "new added", "few inconclusive"]
        );
        assert_eq!(rows[0].seconds, [3.0, 9.0]);
        assert_near(rows[0].delta_pct.unwrap(), 200.0);
    }
}
