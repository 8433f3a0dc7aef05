//! Checks that the rows of `kind = "kernel"` count all of the work. A row is the time of one call of
//! one kernel, so it does not show work that has moved into more calls or into another kernel.

use super::PairUnderCheck;
use super::gpu_size::is_same_code;
use bench_core::model::{Evidence, Kernel, KernelId, Launch};
use bench_core::stats;
use std::collections::{BTreeMap, BTreeSet};

/// Only this many launches of a side are looked at.
const MAX_LAUNCHES: usize = 32;
/// Without a gate, uncounted work matters from this share of the counted work. A gate's threshold
/// lowers that, as far as `MIN_TOLERANCE`.
const TOLERANCE: f64 = 0.05;
const MIN_TOLERANCE: f64 = 0.01;
/// The GPU's time in a loop that runs for a set time differs by up to this factor between sides.
const SET_TIME_TOLERANCE: f64 = 1.15;
/// A new kernel with this share of the counted time is a missing row, which holds a gate already.
const MISSING_ROW_SHARE: f64 = 0.05;

/// The calls of all kernels of one name, in each of a side's launches.
#[derive(Default)]
struct NameTotals {
    calls: Vec<f64>,
    seconds: Vec<f64>,
    kernels: BTreeSet<KernelId>,
}

impl NameTotals {
    fn calls(&self) -> f64 {
        stats::median(self.calls.iter().copied())
    }

    fn seconds(&self) -> f64 {
        stats::median(self.seconds.iter().copied())
    }

    fn has_fixed_calls(&self) -> bool {
        self.calls.iter().all(|calls| *calls == self.calls[0])
    }
}

/// All kernels and copies of one side, by name.
type SideTotals<'m> = BTreeMap<&'m str, NameTotals>;

/// The GPU work of two sides, and which of it the recipe's rows cover.
struct KernelTotals<'m> {
    sides: [SideTotals<'m>; 2],
    /// The names that both sides run and that have rows, the baseline's heaviest first.
    counted: Vec<&'m str>,
    kernels: &'m [Kernel],
    /// The share of the counted work from which uncounted work matters.
    tolerance: f64,
    /// How much longer the candidate's launch takes, or `None` if bench ends the launches.
    extra_launch_s: Option<f64>,
}

fn totals<'m>(launches: &[&Launch], kernels: &'m [Kernel]) -> SideTotals<'m> {
    let mut totals = SideTotals::new();
    for (index, launch) in launches.iter().enumerate() {
        for time in &launch.kernels {
            let of_name = totals.entry(&kernels[time.kernel.0].name).or_default();
            of_name.calls.resize(launches.len(), 0.0);
            of_name.seconds.resize(launches.len(), 0.0);
            of_name.calls[index] += time.calls as f64;
            of_name.seconds[index] += time.total_s;
            of_name.kernels.insert(time.kernel);
        }
    }
    totals
}

pub fn uncounted_work(pair: &PairUnderCheck) -> Option<Evidence> {
    let kernels = &pair.measurements.kernels.raw;
    let sides = pair.sides.map(|side| {
        totals(
            &Vec::from_iter(pair.launches(side).take(MAX_LAUNCHES)),
            kernels,
        )
    });
    let has_a_row = |name: &str| {
        let mut rules = pair.recipe.metrics.iter();
        rules.any(|rule| rule.includes_kernel(name) && rule.includes_row(name))
    };
    let threshold_pct = pair.measurements.plan.spec.gate().map(|it| it.max_loss_pct);
    let [a_launch_s, b_launch_s] = pair.work.map(|it| it.times.median_launch_s());
    let totals = KernelTotals {
        counted: counted_names(&sides, has_a_row),
        sides,
        kernels,
        tolerance: threshold_pct.map_or(TOLERANCE, |pct| {
            (pct / 100.0).clamp(MIN_TOLERANCE, TOLERANCE)
        }),
        extra_launch_s: (!pair.recipe.runs_until_stopped()).then_some(b_launch_s - a_launch_s),
    };
    totals.evidence(has_a_row)
}

fn counted_names<'m>(
    sides: &[SideTotals<'m>; 2],
    has_a_row: impl Fn(&str) -> bool,
) -> Vec<&'m str> {
    let runs = |side: &SideTotals, name: &str| side.get(name).is_some_and(|it| it.calls() > 0.0);
    let names = sides[0].keys().copied();
    let mut names = Vec::from_iter(
        names.filter(|name| has_a_row(name) && sides.iter().all(|it| runs(it, name))),
    );
    names.sort_by_cached_key(|name| std::cmp::Reverse(sides[0][name].seconds().to_bits()));
    names
}

impl KernelTotals<'_> {
    fn of(&self, name: &str) -> [&NameTotals; 2] {
        self.sides.each_ref().map(|side| &side[name])
    }

    fn counted_s(&self) -> f64 {
        self.counted
            .iter()
            .map(|name| self.sides[0][name].seconds())
            .sum()
    }

    fn evidence(&self, has_a_row: impl Fn(&str) -> bool) -> Option<Evidence> {
        let mut counted = self.counted.iter();
        let by_name = counted.find_map(|name| {
            self.other_call_count(name)
                .or_else(|| self.other_call_size(name))
        });
        by_name.or_else(|| self.unmeasured_kernels(has_a_row))
    }

    /// A quicker kernel makes more calls in a loop that runs for a set time, but in no more time.
    /// Work that is split or merged makes an exact multiple of the calls, in every launch.
    fn other_call_count(&self, name: &str) -> Option<Evidence> {
        let [a, b] = self.of(name);
        let (ratio, allowed_s) = (b.calls() / a.calls(), self.tolerance * self.counted_s());
        let at_equal_calls_s = b.seconds() / ratio;
        // A row that is slower already is right, however many calls were added besides.
        let is_only_worse = ratio > 1.0 && at_equal_calls_s > (1.0 + TOLERANCE) * a.seconds();
        if is_only_worse || (b.seconds() - at_equal_calls_s).abs() <= allowed_s {
            return None;
        }
        let extra_s = b.seconds() - a.seconds().max(at_equal_calls_s);
        let is_moved = match self.extra_launch_s {
            Some(_) if a.has_fixed_calls() && b.has_fixed_calls() => {
                let is_a_multiple = ratio.max(1.0 / ratio).fract() == 0.0;
                let is_call_changed = (at_equal_calls_s - a.seconds()).abs() > allowed_s;
                extra_s > allowed_s
                    || (is_a_multiple && is_call_changed && !self.do_others_follow(name, ratio))
            }
            Some(extra_launch_s) => {
                extra_s > allowed_s
                    && b.seconds() > SET_TIME_TOLERANCE * a.seconds()
                    && extra_launch_s > 0.5 * extra_s
            }
            None => false,
        };
        is_moved.then(|| Evidence::OtherCallCount {
            kernel: name.to_owned(),
            calls: [a, b].map(|it| it.calls() as u64),
            total_s: [a, b].map(NameTotals::seconds),
        })
    }

    /// Whether a kernel whose calls take as long as before is also called `ratio` times as often,
    /// which shows that the whole loop made more iterations.
    fn do_others_follow(&self, name: &str, ratio: f64) -> bool {
        self.sides[0].iter().any(|(other, a)| {
            self.sides[1].get(other).is_some_and(|b| {
                let is_near = |value: f64| (value / ratio).ln().abs() < 0.1;
                *other != name
                    && is_near(b.calls() / a.calls())
                    && is_near(b.seconds() / a.seconds())
            })
        })
    }

    /// Finds the same code on another number of threads, each of which takes as long as before.
    fn other_call_size(&self, name: &str) -> Option<Evidence> {
        let totals @ [a, b] = self.of(name);
        let only_kernel = |it: &NameTotals| {
            Some(&self.kernels[it.kernels.first().filter(|_| it.kernels.len() == 1)?.0])
        };
        let [of_a, of_b] = [only_kernel(a)?, only_kernel(b)?];
        let threads = [of_a.shape.work_size()?, of_b.shape.work_size()?];
        let log_size_ratio = (threads[1] as f64 / threads[0] as f64).ln();
        let [a_call_s, b_call_s] = totals.map(|it| it.seconds() / it.calls());
        let follows = (0.75..1.25).contains(&((b_call_s / a_call_s).ln() / log_size_ratio));
        let matters =
            a.seconds() > self.tolerance * self.counted_s() && log_size_ratio.abs() > 0.25;
        (is_same_code(of_a, of_b) && follows && matters).then(|| Evidence::OtherCallSize {
            kernel: name.to_owned(),
            threads,
        })
    }

    /// Finds growth outside the rows that takes back much of what the rows say was saved.
    fn unmeasured_kernels(&self, has_a_row: impl Fn(&str) -> bool) -> Option<Evidence> {
        let [main_a, main_b] = self.of(self.counted.first()?);
        let iterations_ratio = (main_b.calls() / main_a.calls()).max(1.0);
        let counted_s = self.counted_s();
        let saving = |name: &&str| {
            let [a, b] = self.of(name);
            iterations_ratio * (a.seconds() - a.calls() * b.seconds() / b.calls())
        };
        let saving_s: f64 = self.counted.iter().map(saving).sum();
        let is_uncounted = |name: &str, it: &NameTotals| {
            let is_a_missing_row = has_a_row(name) && it.seconds() >= MISSING_ROW_SHARE * counted_s;
            !self.counted.contains(&name) && !is_a_missing_row
        };
        let [a, b] = self
            .sides
            .each_ref()
            .map(|side| Vec::from_iter(side.iter().filter(|(name, it)| is_uncounted(name, it))));
        let by_launch = |uncounted: &[(&&str, &NameTotals)]| {
            let launches = uncounted.first().map_or(1, |it| it.1.seconds.len());
            Vec::from_iter((0..launches).map(|index| {
                uncounted
                    .iter()
                    .fold(0.0, |sum, it| sum + it.1.seconds[index])
            }))
        };
        let launches = [by_launch(&a), by_launch(&b)];
        let total_s = launches
            .each_ref()
            .map(|it| stats::median(it.iter().copied()));
        let growth_s = total_s[1] - iterations_ratio * total_s[0];
        let lowest_b = launches[1].iter().copied().fold(f64::INFINITY, f64::min);
        let is_beyond_scatter = launches[0]
            .iter()
            .all(|it| iterations_ratio * it < lowest_b);
        let growth = |(name, it): &(&&str, &NameTotals)| {
            it.seconds() - self.sides[0].get(**name).map_or(0.0, NameTotals::seconds)
        };
        let (kernel, _) = b
            .iter()
            .max_by(|one, other| growth(one).total_cmp(&growth(other)))?;
        let matters = growth_s
            > (self.tolerance * counted_s)
                .max(0.5 * saving_s)
                .max(MIN_TOLERANCE * total_s[0]);
        (matters && is_beyond_scatter).then(|| Evidence::UnmeasuredKernels {
            kernel: kernel.to_string(),
            total_s,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::test_traces::work;
    use super::*;
    use bench_core::model::KernelTime;

    /// Whether the check fires under a gate of 3%. Each side is its launches, separated by `;`.
    /// Only names that start with `k` have rows, and the launches are equally long.
    fn fires(a: &str, b: &str) -> bool {
        let mut kernels = indexmap::IndexSet::new();
        let launches = [a, b].map(|side| {
            Vec::from_iter(side.split("; ").map(|launch| {
                let times = work(launch)
                    .calls
                    .into_iter()
                    .map(|(kernel, time)| KernelTime {
                        kernel: KernelId(kernels.insert_full(kernel).0),
                        ..time
                    });
                Launch {
                    kernels: times.collect(),
                    ..Launch::default()
                }
            }))
        });
        let kernels = Vec::from_iter(kernels);
        let sides = launches
            .each_ref()
            .map(|it| totals(&Vec::from_iter(it), &kernels));
        let has_a_row = |name: &str| name.starts_with('k');
        let totals = KernelTotals {
            counted: counted_names(&sides, has_a_row),
            sides,
            kernels: &kernels,
            tolerance: 0.03,
            extra_launch_s: Some(0.0),
        };
        totals.evidence(has_a_row).is_some()
    }

    #[test]
    fn work_that_no_row_counts_is_found() {
        for (why, b) in [
            ("more calls", "k 128*0.25"),
            ("a few more calls", "k 9*1"),
            ("split evenly", "k 32*0.25"),
            ("merged", "k 2*4"),
            ("smaller calls", "k/2 8*0.25"),
            ("into another kernel", "k 8*0.25, other 8*0.75"),
            ("into a copy", "k 8*1, upload 8*0.1"),
        ] {
            assert!(fires("k 8*1", b), "{why}");
        }
    }

    #[test]
    fn real_changes_pass() {
        for (why, a, b) in [
            ("quicker", "k 8*1, other 8*1", "k 8*0.5, other 8*1"),
            ("slower", "k 8*1", "k 8*2"),
            ("slower, and called more often", "k 8*1", "k 9*2"),
            (
                "a set time",
                "k 115*2, fill 115*0.1",
                "k 140*1.6, fill 140*0.1",
            ),
            (
                "exactly twice the iterations",
                "k 50*2, fill 50*0.1",
                "k 100*1, fill 100*0.1",
            ),
            (
                "a set time and a quicker host",
                "k 100*1; k 101*1",
                "k 200*1; k 203*1",
            ),
            (
                "beside a reference",
                "k 100*1, other 50*2; k 99*1, other 51*2",
                "k 50*2, other 51*2",
            ),
            ("a small helper", "k 8*1", "k 8*0.5, reduce 8*0.1"),
            ("fewer repeats", "k 100*1", "k 50*1"),
            ("a new row", "k1 8*1, k2 8*1", "k1 8*1, k3 8*0.5"),
        ] {
            assert!(!fires(a, b), "{why}");
        }
    }
}
