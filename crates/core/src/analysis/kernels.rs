//! Builds the table that compares GPU kernels between the baseline and each candidate. A kernel's
//! launch dimensions or signature may differ between the sides, so kernels are first matched up,
//! and then their times are compared.

use super::kernel_code;
use crate::model::{
    BetterDirection, CellId, Kernel, KernelId, KernelRow, KernelShape, KernelSummary, KernelTime,
    KernelVerdict, Measurements, PerKernel, RunCompletion, Sample, SideId, Verdict,
};
use crate::stats::{
    self, IntervalMethod, Observation, RatioEstimate, RatioEstimator, StoppingCorrection,
};
use std::collections::BTreeMap;

/// The tick of the clock by which NVIDIA's GPUs time a call, in seconds.
const CLOCK_TICK_S: f64 = 32e-9;

/// A test of whether two kernels of the same name, one from each side, are counterparts.
type KernelMatcher = fn(&Kernel, &Kernel) -> bool;

/// Tests that reliably identify two kernels of the same name as counterparts, strictest first.
const EXACT_MATCHERS: [KernelMatcher; 3] = [
    |a, b| a == b,
    |a, b| (&a.parameters, &a.shape) == (&b.parameters, &b.shape),
    |a, b| a.shape == b.shape,
];
/// Tests for a kernel whose block size was tuned. That keeps either the total number of threads or
/// the number of blocks.
const RETUNED_MATCHERS: [KernelMatcher; 2] = [
    |a, b| a.shape.work_size().is_some() && a.shape.work_size() == b.shape.work_size(),
    |a, b| a.shape.blocks().is_some() && a.shape.blocks() == b.shape.blocks(),
];

/// The kernel timings from one side's traced launches, grouped by kernel.
struct TracedLaunches<'a> {
    launches: usize,
    by_kernel: BTreeMap<KernelId, Vec<KernelInLaunch<'a>>>,
}

/// One kernel's timing in one traced launch, with its share of that launch's GPU time.
struct KernelInLaunch<'a> {
    /// The launch's index among all of the run's launches.
    launch_index: usize,
    time: &'a KernelTime,
    share_pct: f64,
}

/// A baseline kernel and its counterpart in the candidate, in that order. Either is `None` if that
/// side has no such kernel.
struct KernelPair {
    name: String,
    kernels: [Option<KernelId>; 2],
}

/// Compares the kernels of each candidate with the baseline's, in the run's last cell.
pub fn table(measurements: &Measurements) -> Vec<KernelRow> {
    let baseline = TracedLaunches::of(measurements, SideId::A);
    let candidate_rows = |side| {
        let candidate = TracedLaunches::of(measurements, side);
        let has_failed = [SideId::A, side]
            .iter()
            .any(|side| measurements.has_failed(*side, last_cell(measurements)));
        if baseline.launches == 0 || candidate.launches == 0 || has_failed {
            return Vec::new();
        }
        rows(measurements, side, [&baseline, &candidate])
    };
    measurements
        .plan
        .candidates()
        .flat_map(candidate_rows)
        .collect()
}

pub(super) fn last_cell(measurements: &Measurements) -> CellId {
    CellId(measurements.cells.len().saturating_sub(1))
}

impl<'a> TracedLaunches<'a> {
    fn of(measurements: &'a Measurements, side: SideId) -> TracedLaunches<'a> {
        let mut traced = TracedLaunches {
            launches: 0,
            by_kernel: BTreeMap::new(),
        };
        for (launch_index, launch) in measurements.launches.iter().enumerate() {
            if (launch.side, launch.cell) != (side, last_cell(measurements))
                || launch.kernels.is_empty()
            {
                continue;
            }
            traced.launches += 1;
            let all_s: f64 = launch.kernels.iter().map(|time| time.total_s).sum();
            for time in &launch.kernels {
                let share_pct = 100.0 * time.total_s / all_s;
                traced
                    .by_kernel
                    .entry(time.kernel)
                    .or_default()
                    .push(KernelInLaunch {
                        launch_index,
                        time,
                        share_pct,
                    });
            }
        }
        traced
    }

    fn summary(&self, kernel: KernelId) -> KernelSummary {
        let median = |value_of: fn(&KernelInLaunch) -> f64| {
            stats::median(self.by_kernel[&kernel].iter().map(value_of))
        };
        KernelSummary {
            kernel,
            seconds: median(|it| it.time.seconds),
            calls: median(|it| it.time.calls as f64),
            share_pct: median(|it| it.share_pct),
        }
    }

    fn always_runs(&self, kernel: KernelId) -> bool {
        self.launches > 1 && self.by_kernel[&kernel].len() == self.launches
    }
}

/// Matches the baseline's kernels of one name with the candidate's. A kernel without a unique
/// counterpart is paired with `None`.
fn match_kernels(
    [mut a_kernels, mut b_kernels]: [Vec<KernelId>; 2],
    kernels: &PerKernel<Kernel>,
) -> Vec<[Option<KernelId>; 2]> {
    if let ([a], [b]) = (&a_kernels[..], &b_kernels[..]) {
        return vec![[Some(*a), Some(*b)]];
    }
    let unique_matches =
        |are_alike: KernelMatcher, a_kernels: &[KernelId], b_kernels: &[KernelId]| {
            let only = |one: KernelId, among: &[KernelId]| {
                let mut alike = among
                    .iter()
                    .filter(|other| are_alike(&kernels[one], &kernels[**other]));
                match (alike.next(), alike.next()) {
                    (Some(other), None) => Some(*other),
                    _ => None,
                }
            };
            Vec::from_iter(a_kernels.iter().filter_map(|a| {
                Some([
                    *a,
                    only(*a, b_kernels).filter(|b| only(*b, a_kernels).is_some())?,
                ])
            }))
        };
    let mut found: Vec<[KernelId; 2]> = Vec::new();
    for step in 0..=EXACT_MATCHERS.len() {
        found.extend(match EXACT_MATCHERS.get(step) {
            Some(are_alike) => unique_matches(*are_alike, &a_kernels, &b_kernels),
            // Two shapes may have the same number of threads by chance, so a test is accepted only
            // if it matches all the remaining kernels of one side.
            None => RETUNED_MATCHERS
                .map(|are_alike| unique_matches(are_alike, &a_kernels, &b_kernels))
                .into_iter()
                .find(|pairs| pairs.len() == a_kernels.len().min(b_kernels.len()))
                .unwrap_or_default(),
        });
        a_kernels.retain(|a| found.iter().all(|pair| pair[0] != *a));
        b_kernels.retain(|b| found.iter().all(|pair| pair[1] != *b));
    }
    let (removed, added) = (
        a_kernels.into_iter().map(|a| [Some(a), None]),
        b_kernels.into_iter().map(|b| [None, Some(b)]),
    );
    found
        .into_iter()
        .map(|pair| pair.map(Some))
        .chain(removed)
        .chain(added)
        .collect()
}

fn pairs(
    measurements: &Measurements,
    side: SideId,
    sides: [&TracedLaunches; 2],
) -> Vec<KernelPair> {
    let kernel = |id: &KernelId| &measurements.kernels[*id];
    let mut by_name: BTreeMap<&str, [Vec<KernelId>; 2]> = BTreeMap::new();
    for (index, side) in sides.into_iter().enumerate() {
        side.by_kernel
            .keys()
            .for_each(|id| by_name.entry(&kernel(id).name).or_default()[index].push(*id));
    }
    let mut pairs = Vec::new();
    for unpaired in by_name.into_values() {
        let found = match_kernels(unpaired, &measurements.kernels);
        let namesakes = Vec::from_iter(
            found
                .iter()
                .flat_map(|[a, b]| a.or(*b))
                .map(|id| kernel(&id)),
        );
        let named = found.iter().zip(&namesakes);
        pairs.extend(named.map(|(kernels, shown)| KernelPair {
            name: shown.distinct_name(&namesakes),
            kernels: *kernels,
        }));
    }
    let unpaired = |index: usize| {
        let alone = pairs.iter().filter(|it| it.kernels[1 - index].is_none());
        Vec::from_iter(alone.filter_map(|it| it.kernels[index]))
    };
    for [a, b] in kernel_code::renamed(measurements, side, [0, 1].map(unpaired)) {
        pairs.retain(|it| it.kernels != [None, Some(b)]);
        for pair in pairs.iter_mut().filter(|it| it.kernels == [Some(a), None]) {
            pair.kernels[1] = Some(b);
        }
    }
    pairs
}

fn estimate(
    measurements: &Measurements,
    sides: [&TracedLaunches; 2],
    pair: &KernelPair,
    value_of: fn(&KernelTime) -> f64,
) -> Option<RatioEstimate> {
    let timings = sides[0].by_kernel[&pair.kernels[0]?]
        .iter()
        .chain(&sides[1].by_kernel[&pair.kernels[1]?]);
    let observation = |it: &KernelInLaunch| {
        Observation::new(
            &measurements.launches,
            it.launch_index,
            &Sample {
                value: value_of(it.time),
                ..Sample::default()
            },
        )
    };
    let mut observations = Vec::from_iter(timings.map(observation));
    observations.sort_by_key(|observation| observation.launch_index);
    RatioEstimator::estimate_of(&measurements.plan, observations)
}

/// Returns the method for `row_count` comparisons of traced launches, which share the error rate.
pub(super) fn interval_method(measurements: &Measurements, row_count: usize) -> IntervalMethod {
    let run_method = IntervalMethod::of(measurements);
    let kernels_decided_stopping = measurements.times_kernels();
    IntervalMethod {
        stopping: if kernels_decided_stopping {
            run_method.stopping
        } else {
            StoppingCorrection::FixedSample
        },
        comparison_count: measurements.plan.candidates().count(),
        suite_significance_divisor: row_count.max(1) as f64,
        ..run_method
    }
}

/// Whether the times differ by at most one tick among the calls that are averaged, which are half of all.
/// A short kernel's time sticks to the ticks, so a few launches can repeat such a difference by luck.
/// The driver's times are a nanosecond or so off the ticks, so the count of ticks is rounded.
fn differ_by_at_most_a_tick(a: KernelSummary, b: KernelSummary) -> bool {
    let averaged_calls = (a.calls.min(b.calls) / 2.0).ceil();
    ((a.seconds - b.seconds).abs() * averaged_calls / CLOCK_TICK_S).round() <= 1.0
}

/// Whether the recipe has singled out the kernel called `name`. Its row then has the interval of its
/// metric, which the table's other rows do not widen.
fn is_a_chosen_metric(measurements: &Measurements, name: &str) -> bool {
    let mut prefixes = (measurements.metrics.iter()).filter_map(|it| it.name.strip_suffix(name));
    measurements.times_kernels()
        && !measurements.is_a_suite()
        && prefixes.any(|it| it.is_empty() || it.ends_with('/'))
}

fn rows(measurements: &Measurements, side: SideId, sides: [&TracedLaunches; 2]) -> Vec<KernelRow> {
    let (plan, pairs) = (&measurements.plan, pairs(measurements, side, sides));
    let estimates = Vec::from_iter(
        pairs
            .iter()
            .map(|pair| estimate(measurements, sides, pair, |time| time.seconds)),
    );
    let compared = Vec::from_iter(estimates.iter().flatten().copied());
    let method = interval_method(measurements, compared.len()).benjamini_hochberg(&compared);

    let row = |(pair, typical_estimate): (KernelPair, Option<RatioEstimate>)| {
        let method = match is_a_chosen_metric(measurements, &pair.name) {
            true => IntervalMethod::of(measurements),
            false => method,
        };
        let [a, b] = [0, 1].map(|index| Some(sides[index].summary(pair.kernels[index]?)));
        let delta_pct = typical_estimate.map(|it| stats::log_ratio_to_pct(it.log_ratio));
        let mut interval = typical_estimate.and_then(|it| method.interval(&it));
        if a.zip(b)
            .is_some_and(|(a, b)| differ_by_at_most_a_tick(a, b))
        {
            interval = interval.map(|it| it.widened_to(0.0));
        }
        let mean_estimate = estimate(measurements, sides, &pair, |time| time.mean_s());
        let diverging_mean_interval =
            mean_estimate
                .and_then(|it| method.interval(&it))
                .filter(|it| {
                    delta_pct.is_some_and(|pct| {
                        it.low_pct > pct + plan.margin_pct || it.high_pct < pct - plan.margin_pct
                    })
                });
        if let Some((by_typical_call, by_mean)) = interval.zip(diverging_mean_interval) {
            interval = Some(by_typical_call.covering(by_mean));
        }
        let shape = |id: KernelId| &measurements.kernels[id].shape;
        let verdict = match pair.kernels {
            _ if measurements.completion == RunCompletion::CutShort => {
                KernelVerdict::Compared(Verdict::Inconclusive)
            }
            [Some(a), None] if sides[0].always_runs(a) => KernelVerdict::Removed,
            [None, Some(b)] if sides[1].always_runs(b) => KernelVerdict::Added,
            [Some(a), Some(b)]
                if shape(a) != shape(b)
                    && [a, b]
                        .iter()
                        .any(|it| matches!(shape(*it), KernelShape::Mix { .. })) =>
            {
                KernelVerdict::Compared(Verdict::Unreliable)
            }
            _ => KernelVerdict::Compared(Verdict::of(
                interval,
                BetterDirection::Lower,
                plan.margin_pct,
            )),
        };
        KernelRow {
            side,
            name: pair.name,
            a,
            b,
            delta_pct,
            interval,
            verdict,
            is_uneven: diverging_mean_interval.is_some(),
            code: kernel_code::change(measurements, side, pair.kernels),
            is_start_up: (sides.iter().zip(pair.kernels))
                .flat_map(|(side, kernel)| kernel.map(|it| &side.by_kernel[&it]))
                .flatten()
                .all(|it| it.time.is_start_up),
        }
    };
    let mut rows = Vec::from_iter(pairs.into_iter().zip(estimates).map(row));
    rows.sort_by(|one, other| {
        let weight = |row: &KernelRow| {
            (
                !row.is_start_up,
                effect_pct(row, plan.margin_pct),
                row.share_pct(),
            )
        };
        weight(other)
            .partial_cmp(&weight(one))
            .unwrap_or(std::cmp::Ordering::Equal)
    });
    rows
}

/// A kernel's change that affects less than this percentage of the total GPU time is ignored when
/// ranking kernels.
const NOTABLE_EFFECT_PCT: f64 = 0.1;

/// Returns the effect of a kernel's change on the total GPU time, in percent. Returns 0 if the
/// change is within the margin, or its effect is negligible.
fn effect_pct(row: &KernelRow, margin_pct: f64) -> f64 {
    let changed_fraction = row
        .delta_pct
        .map_or(1.0, |pct| pct.abs() / (100.0 + pct.max(0.0)));
    let effect_pct = changed_fraction * row.share_pct();
    if row.exceeds_margin(margin_pct) && effect_pct >= NOTABLE_EFFECT_PCT {
        effect_pct
    } else {
        0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::test_runs::*;
    use crate::model::LaunchPurpose;

    fn kernel(name: &str, [blocks, threads]: [u64; 2]) -> Kernel {
        Kernel {
            name: name.into(),
            parameters: String::new(),
            shape: KernelShape::Grid {
                blocks: [blocks, 1, 1],
                threads: [threads, 1, 1],
            },
            resources: None,
        }
    }

    /// Matches kernels of one name, each given as its blocks and threads. Returns the indices of
    /// the pairs, in which the candidate's kernels are numbered after the baseline's.
    fn matched(a: &[[u64; 2]], b: &[[u64; 2]]) -> Vec<[Option<usize>; 2]> {
        let kernels: PerKernel<Kernel> = a.iter().chain(b).map(|it| kernel("k", *it)).collect();
        let ids = [0..a.len(), a.len()..kernels.len()].map(|it| it.map(KernelId).collect());
        let pairs = match_kernels(ids, &kernels).into_iter();
        pairs.map(|pair| pair.map(|id| Some(id?.0))).collect()
    }

    #[test]
    fn kernels_are_paired_by_shape_then_by_threads_or_by_blocks() {
        let (a, crossed) = (
            [[8, 32], [100, 32]],
            [[Some(0), Some(3)], [Some(1), Some(2)]],
        );
        assert_eq!(matched(&a, &[[100, 32], [8, 32]]), crossed);
        assert_eq!(matched(&a, &[[50, 64], [4, 64]]), crossed);
        assert_eq!(matched(&a, &[[100, 64], [8, 64]]), crossed);
        assert_eq!(matched(&[[8, 32]], &[[7, 5]]), [[Some(0), Some(1)]]);
    }

    #[test]
    fn a_match_that_may_be_chance_or_is_ambiguous_pairs_nothing() {
        let by_chance = matched(&[[8, 32], [100, 32]], &[[4, 64], [7, 5]]);
        let ambiguous = matched(&[[8, 32]], &[[4, 64], [2, 128]]);
        assert_eq!(
            by_chance,
            [
                [Some(0), None],
                [Some(1), None],
                [None, Some(2)],
                [None, Some(3)]
            ]
        );
        assert_eq!(
            ambiguous,
            [[Some(0), None], [None, Some(1)], [None, Some(2)]]
        );
    }

    /// Returns a run whose launches are all traced. Each kernel has a name and its seconds on the
    /// two sides, where 0 means that the side does not run it.
    fn traced(kernels: &[(&str, [f64; 2])]) -> Measurements {
        let mut run = run_of(FIXED, &[around(100.0, 0.0)]);
        run.kernels = kernels
            .iter()
            .map(|(name, _)| kernel(name, [1, 1]))
            .collect();
        for launch in &mut run.launches {
            let times = kernels
                .iter()
                .enumerate()
                .map(|(index, (_, seconds))| KernelTime {
                    kernel: KernelId(index),
                    calls: 10,
                    seconds: seconds[launch.side.0],
                    total_s: 10.0 * seconds[launch.side.0],
                    ..KernelTime::default()
                });
            launch.kernels = times.filter(|it| it.seconds > 0.0).collect();
            launch.purpose = LaunchPurpose::Trace;
        }
        run
    }

    #[test]
    fn rows_are_ordered_by_their_effect_on_the_gpus_time() {
        use {KernelVerdict::*, Verdict::*};
        let rows = table(&traced(&[
            ("negligible", [0.01, 0.02]),
            ("unchanged", [60.0, 60.0]),
            ("halved", [2.0, 1.0]),
            ("removed", [3.0, 0.0]),
            ("added", [0.0, 8.0]),
            ("slower", [25.0, 30.0]),
        ]));
        assert_eq!(
            Vec::from_iter(rows.iter().map(|row| (row.name.as_str(), row.verdict))),
            [
                ("added", Added),
                ("slower", Compared(Slower)),
                ("removed", Removed),
                ("halved", Compared(Faster)),
                ("unchanged", Compared(Same)),
                ("negligible", Compared(Slower)),
            ]
        );
        assert_near(rows[1].delta_pct.unwrap(), 20.0);
        assert_near(rows[1].b.unwrap().share_pct, 100.0 * 30.0 / 99.02);
    }

    #[test]
    fn a_difference_of_less_than_the_clock_can_show_is_no_change() {
        let rows = table(&traced(&[("copy", [1536.0e-9, 1536.1e-9])]));
        assert_eq!(rows[0].verdict, KernelVerdict::Compared(Verdict::Same));
        let rows = table(&traced(&[("copy", [1536e-9, 1568e-9])]));
        assert_eq!(rows[0].verdict, KernelVerdict::Compared(Verdict::Slower));
    }

    #[test]
    fn one_tick_is_no_change_in_a_kernel_that_is_called_once() {
        let verdict = |seconds| {
            let mut run = traced(&[("init", seconds)]);
            for time in run.launches.iter_mut().flat_map(|it| &mut it.kernels) {
                (time.calls, time.total_s) = (1, time.seconds);
            }
            table(&run)[0].verdict
        };
        let open = KernelVerdict::Compared(Verdict::Inconclusive);
        assert_eq!(verdict([1568e-9, 1536e-9]), open);
        assert_eq!(verdict([1535.5e-9, 1568.5e-9]), open);
        let slower = KernelVerdict::Compared(Verdict::Slower);
        assert_eq!(verdict([1536e-9, 1600e-9]), slower);
    }

    #[test]
    fn the_kernel_that_the_recipe_times_has_the_interval_of_its_metric() {
        let mut run = traced(&[("row0", [1.0; 2]), ("w0", [1.0; 2]), ("idle", [1.0; 2])]);
        let values = [vec![100.0; ROUNDS], around(120.0, 2.0)];
        for launch in &mut run.launches {
            let value = values[launch.side.0][launch.round.0 - 1];
            (launch.purpose, launch.samples[0].value) = (LaunchPurpose::Measure, value);
            for time in &mut launch.kernels[..2] {
                (time.seconds, time.total_s) = (value, 10.0 * value);
            }
        }
        let rows = table(&run);
        let high = |name| Some(rows.iter().find(|it| it.name == name)?.interval?.high_pct);
        let of_the_metric = first_comparison(run).interval.unwrap().high_pct;
        assert_near(high("row0").unwrap(), of_the_metric);
        assert!(high("w0").unwrap() > of_the_metric + 0.01);
    }

    #[test]
    fn a_kernel_that_only_some_launches_run_is_not_called_added() {
        let mut run = traced(&[("both", [1.0, 1.0]), ("new", [0.0, 5.0])]);
        run.launches[1].kernels = run.launches[0].kernels.clone();
        let rows = table(&run);
        let new = rows.iter().find(|row| row.name == "new").unwrap();
        assert_eq!(new.verdict, KernelVerdict::Compared(Verdict::Inconclusive));
    }

    #[test]
    fn an_interrupted_runs_kernels_have_no_verdict() {
        let mut run = traced(&[("slower", [1.0, 2.0]), ("added", [0.0, 1.0])]);
        run.completion = RunCompletion::CutShort;
        let verdicts = Vec::from_iter(table(&run).iter().map(|row| row.verdict));
        assert_eq!(
            verdicts,
            [KernelVerdict::Compared(Verdict::Inconclusive); 2]
        );
    }
}
