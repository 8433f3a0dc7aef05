//! Holds a program's figures to the GPU work behind them. Where one side's time matches its kernels,
//! the other side's cannot be much shorter than its own. A gain on the host never breaks that rule,
//! and neither does a fused kernel, more overlap, or a loop that runs for a set time.

use super::launch_clock::{self, LaunchTimes};
use super::{Figure, is_self_timed};
use bench_core::model::{Evidence, Kernel, KernelTime, units};
use bench_core::regex;
use bench_read::readers::GpuWork;

/// A kernel with fewer calls belongs to the program's set-up or its check of the result.
const MIN_RECURRING_CALLS: u64 = 3;
/// Only the heaviest kernels and the first changed figures are tried, which bounds the time.
const MAX_TRIED: usize = 50;
const MIN_SPEEDUP: f64 = 1.25;
/// Work counts as the same while this share of it is left.
const SAME_WORK: f64 = 0.75;
/// The main kernel's calls have collapsed if they are this many times fewer.
const COLLAPSE: u64 = 8;
/// A rate has no length to compare with the GPU's time, so it is judged only from this speed-up.
const MIN_RATE_SPEEDUP: f64 = 3.0;

type Calls<'w> = &'w (Kernel, KernelTime);

/// The calls of one launch that its timer may cover, the heaviest first.
pub(super) struct TimedWork<'w> {
    pub calls: Vec<Calls<'w>>,
    /// The share of their time that does not overlap with other calls.
    serial_share: f64,
}

fn seconds((_, time): Calls) -> f64 {
    time.seconds * time.calls as f64
}

impl<'w> TimedWork<'w> {
    /// Leaves out single copies, and what a harness runs between its timings to clear the cache or
    /// to hold a stream.
    pub fn of(work: &'w GpuWork) -> TimedWork<'w> {
        let is_a_harness_step = regex!(
            r"^\(fill\)$|FillFunctor|spin_kernel|block_stream|(?i:flush|clear_?(?:l2|cache))"
        );
        let is_timed = |(kernel, time): &Calls| {
            !is_a_harness_step.is_match(&kernel.name)
                && (time.calls >= MIN_RECURRING_CALLS || !kernel.name.starts_with('('))
        };
        TimedWork {
            calls: work.calls.iter().filter(is_timed).collect(),
            serial_share: (1.0 - work.overlap_share).max(f64::MIN_POSITIVE),
        }
    }

    fn total_s(&self) -> f64 {
        self.calls.iter().copied().map(seconds).sum()
    }

    fn recurring(&self) -> impl Iterator<Item = Calls<'w>> {
        let calls = self.calls.iter().copied();
        calls.filter(|(_, time)| time.calls >= MIN_RECURRING_CALLS)
    }

    /// Returns the GPU's time for one iteration, if the program made this many.
    fn iteration_s(&self, iterations: u64) -> f64 {
        let in_each = self
            .calls
            .iter()
            .copied()
            .filter(|it| it.1.calls >= iterations);
        in_each.map(seconds).sum::<f64>() / iterations as f64
    }

    fn namesakes(&self, kernel: &Kernel) -> impl Iterator<Item = Calls<'w>> {
        let calls = self.calls.iter().copied();
        calls.filter(move |it| it.0.name == kernel.name)
    }

    /// Returns the calls of `kernel` in the same shape.
    fn same_as(&self, kernel: &Kernel) -> Option<Calls<'w>> {
        self.namesakes(kernel).find(|it| it.0.shape == kernel.shape)
    }

    /// Whether `other` makes nearly all of these calls, `scale` times as often and no quicker.
    fn is_repeated_by(&self, other: &TimedWork, scale: f64) -> bool {
        let is_repeated = |(kernel, time): &Calls| {
            other.same_as(kernel).is_some_and(|(_, theirs)| {
                let expected = time.calls as f64
                    * if time.calls < MIN_RECURRING_CALLS {
                        1.0
                    } else {
                        scale
                    };
                theirs.seconds >= SAME_WORK * time.seconds
                    && theirs.calls as f64 >= SAME_WORK * expected
            })
        };
        let heaviest = || self.calls.iter().copied().take(4 * MAX_TRIED);
        heaviest().filter(is_repeated).map(seconds).sum::<f64>()
            >= 0.95 * heaviest().map(seconds).sum::<f64>()
    }
}

/// The work and the figures of two sides, the one that claims to be slower first.
struct ClaimedGain<'a> {
    slow: TimedWork<'a>,
    quick: TimedWork<'a>,
    figures: Vec<Figure<'a>>,
    /// Whether the slower side is the candidate.
    is_reversed: bool,
}

/// Returns evidence that one side's figures are better than its GPU work allows.
pub fn check(
    work: [&GpuWork; 2],
    figures: &[Figure],
    times: [&LaunchTimes; 2],
) -> Option<Evidence> {
    [false, true].into_iter().find_map(|is_reversed| {
        let [slow, quick] = in_order(work, is_reversed).map(TimedWork::of);
        let oriented = |figure: &Figure<'_>| in_order(figure.medians, is_reversed);
        let claim = ClaimedGain {
            slow,
            quick,
            figures: figures
                .iter()
                .map(|it| Figure {
                    medians: oriented(it),
                    ..*it
                })
                .collect(),
            is_reversed,
        };
        let gains = claim
            .figures
            .iter()
            .filter(|it| it.speedup() >= MIN_SPEEDUP);
        let mut times_that_fell = gains
            .filter(|it| is_self_timed(it) && units::is_duration(&it.metric.unit))
            .take(MAX_TRIED);
        claim
            .collapsed_calls()
            .or_else(|| {
                times_that_fell
                    .find_map(|it| claim.per_iteration(it).or_else(|| claim.in_total(it)))
            })
            .or_else(|| claim.unexplained_rate(in_order(times, is_reversed)))
    })
}

fn in_order<T>([first, second]: [T; 2], is_reversed: bool) -> [T; 2] {
    match is_reversed {
        true => [second, first],
        false => [first, second],
    }
}

impl ClaimedGain<'_> {
    /// Returns the shortest time that the quick side could report for `gpu_s` of work, to judge by
    /// what the slow side reports for its own.
    fn floor_s(&self, figure: &Figure, gpu_s: [f64; 2]) -> f64 {
        let more_overlap = (self.quick.serial_share / self.slow.serial_share).min(1.0);
        gpu_s[1] * (figure.medians[0] / gpu_s[0]).min(1.0) * more_overlap
    }

    fn shorter_than(
        &self,
        figure: &Figure,
        gpu_s: [f64; 2],
        kernel: &Kernel,
        calls: [u64; 2],
    ) -> Evidence {
        Evidence::ShorterThanGpuWork {
            metric: figure.metric.name.clone(),
            timed_s: in_order(figure.medians, self.is_reversed),
            gpu_s: in_order(gpu_s, self.is_reversed),
            kernel: kernel.name.clone(),
            calls: in_order(calls, self.is_reversed),
        }
    }

    fn fewer_calls(&self, kernel: &Kernel, calls: [u64; 2]) -> Evidence {
        Evidence::FewerCalls {
            kernel: kernel.name.clone(),
            calls: in_order(calls, self.is_reversed),
        }
    }

    /// Whether a figure that has not changed accounts for a call of this length, as that of a
    /// reference implementation does.
    fn belongs_to_another_row(&self, call_s: f64) -> bool {
        self.figures.iter().any(|it| {
            units::is_duration(&it.metric.unit)
                && it.speedup() < MIN_SPEEDUP
                && (0.5..1.15).contains(&(call_s / it.medians[0]))
        })
    }

    /// Judges a figure that is the time of one iteration. Each recurring kernel suggests how many
    /// iterations there were.
    fn per_iteration(&self, figure: &Figure) -> Option<Evidence> {
        let [slow_s, quick_s] = figure.medians;
        let explains = |gpu_s: f64| (0.5..1.25).contains(&(gpu_s / slow_s));
        self.slow
            .recurring()
            .take(MAX_TRIED)
            .find_map(|(kernel, time)| {
                let theirs = self.quick.same_as(kernel).map(|it| it.1);
                let has_as_many = self.quick.recurring().any(|it| it.1.calls == time.calls);
                let iterations = if has_as_many {
                    time.calls
                } else {
                    theirs?.calls
                };
                let scale = iterations as f64 / time.calls as f64;
                let is_repeated = || self.slow.is_repeated_by(&self.quick, scale);
                let all_s = self.slow.iteration_s(time.calls);
                let is_all_work = all_s * time.calls as f64 >= 0.8 * self.slow.total_s();
                let gpu_s = if is_all_work && explains(all_s) {
                    [all_s, self.quick.iteration_s(iterations)]
                } else if explains(time.seconds) && is_repeated() {
                    [time.seconds, theirs?.seconds]
                } else {
                    return None;
                };
                let is_impossible = quick_s < SAME_WORK * self.floor_s(figure, gpu_s)
                    && gpu_s[0] - gpu_s[1] < 0.25 * (slow_s - quick_s)
                    && !self.belongs_to_another_row(time.seconds);
                let calls = [time.calls, theirs.map_or(0, |it| it.calls)];
                if !is_impossible {
                    None
                } else if self.quick.total_s() >= SAME_WORK * self.slow.total_s() {
                    Some(self.shorter_than(figure, gpu_s, kernel, calls))
                } else {
                    is_repeated().then(|| self.fewer_calls(kernel, calls))
                }
            })
    }

    /// Judges a figure that is the time of all iterations. Up to half of the work may be a warm-up.
    fn in_total(&self, figure: &Figure) -> Option<Evidence> {
        let [slow_s, quick_s] = figure.medians;
        let gpu_s = [self.slow.total_s(), self.quick.total_s()];
        let (kernel, time) = self.slow.calls.first()?;
        let is_one_iteration = self.quick.recurring().take(MAX_TRIED).any(|(_, time)| {
            (SAME_WORK..3.0).contains(&(quick_s / self.quick.iteration_s(time.calls)))
        });
        let is_impossible = (0.6..2.2).contains(&(gpu_s[0] / slow_s))
            && gpu_s[1] >= SAME_WORK * gpu_s[0]
            && quick_s < 0.35 * self.floor_s(figure, gpu_s)
            && !is_one_iteration
            && !self.belongs_to_another_row(time.seconds);
        let calls = [
            time.calls,
            self.quick.namesakes(kernel).map(|it| it.1.calls).sum(),
        ];
        is_impossible.then(|| self.shorter_than(figure, gpu_s, kernel, calls))
    }

    /// Finds a main kernel that the quick side runs only a few times, as for a remembered result.
    fn collapsed_calls(&self) -> Option<Evidence> {
        let main @ (kernel, time) = self.slow.recurring().next()?;
        let namesakes = Vec::from_iter(self.quick.namesakes(kernel));
        let calls_left: u64 = namesakes.iter().map(|it| it.1.calls).sum();
        let is_new = |(theirs, _): Calls| self.slow.same_as(theirs).is_none();
        // A kernel that is gone altogether was redundant, if the rest of the loop is still there.
        let is_skipped = match self.quick.same_as(kernel) {
            Some((_, theirs)) => {
                theirs.seconds < 2.0 * time.seconds
                    && namesakes.len() == self.slow.namesakes(kernel).count()
            }
            None => self.quick.calls.is_empty(),
        };
        let has_collapsed = seconds(main) >= 0.5 * self.slow.total_s()
            && COLLAPSE * calls_left.max(1) <= time.calls
            && is_skipped
            && !self.quick.recurring().any(is_new)
            && self.figures.iter().any(|it| it.speedup() >= 1.5);
        has_collapsed.then(|| self.fewer_calls(kernel, [time.calls, calls_left]))
    }

    /// Judges rates. A timer that covers the GPU's work and is so much shorter would have shortened
    /// the launch by a multiple of that work.
    fn unexplained_rate(&self, [slow, quick]: [&LaunchTimes; 2]) -> Option<Evidence> {
        let primary = self.figures.iter().filter(|it| it.metric.primary);
        let figure = primary.min_by(|one, other| one.speedup().total_cmp(&other.speedup()))?;
        let (kernel, time) = self.slow.recurring().next()?;
        let (_, theirs) = self.quick.same_as(kernel)?;
        let saving_s = (figure.speedup() - 1.0) * self.quick.total_s() * self.quick.serial_share;
        let is_unexplained = is_self_timed(figure)
            && units::is_rate(&figure.metric.unit)
            && figure.speedup() >= MIN_RATE_SPEEDUP
            && theirs.calls == time.calls
            && self.slow.is_repeated_by(&self.quick, 1.0)
            && launch_clock::is_launch_unchanged(slow, quick, saving_s);
        is_unexplained.then(|| Evidence::GpuWorkUnchanged {
            metric: figure.metric.name.clone(),
            factor: figure.speedup(),
            kernel: kernel.name.clone(),
            calls: in_order([time.calls, theirs.calls], self.is_reversed),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::test_traces::work;
    use super::*;
    use bench_core::model::{BetterDirection, Check, Metric, TimerSource};

    /// Returns the check that fires. Each of `figures` is one row's values on the two sides, in
    /// thousandths of `unit`. Launches take 5 s on both sides.
    fn fired(unit: &str, figures: &[[f64; 2]], a: &str, b: &str) -> Option<Check> {
        let metric = Metric {
            name: "figure".into(),
            unit: unit.into(),
            better: BetterDirection::default_for(unit),
            timer_source: TimerSource::Program,
            primary: true,
        };
        let figures = Vec::from_iter(figures.iter().map(|values| Figure {
            metric: &metric,
            medians: values.map(|it| it / 1e3),
        }));
        let mut times = LaunchTimes::default();
        times.launch_s = vec![4.9, 5.0, 5.1, 5.0];
        Some(check([&work(a), &work(b)], &figures, [&times; 2])?.check())
    }

    const STEP: &str = "gemm 23*2.68, relu 23*0.03, add 46*0.03, randn 2*0.05";

    #[test]
    fn work_that_leaves_or_enters_the_timer_is_found() {
        for (why, unit, figure, b) in [
            ("a second stream", "s", [2.78, 0.06], STEP),
            ("a timer that now waits", "s", [0.06, 2.78], STEP),
            ("a third of the work", "s", [2.78, 1.9], STEP),
            ("a total", "s", [55.6, 1.2], STEP),
            ("a rate", "FLOP/s", [50.0, 2300.0], STEP),
            ("with a new kernel", "s", [2.78, 0.06], "fused 23*2.6"),
            (
                "for a set time",
                "s",
                [2.78, 0.06],
                "gemm 900*2.68, relu 900*0.03, add 1800*0.03",
            ),
        ] {
            assert_eq!(fired(unit, &[figure], STEP, b), Some(Check::Timer), "{why}");
        }
    }

    #[test]
    fn skipped_work_is_found() {
        for (why, unit, figure, b) in [
            (
                "remembered",
                "s",
                [2.78, 0.02],
                "gemm 1*2.68, relu 1*0.03, add 2*0.03, randn 2*0.05",
            ),
            (
                "in part",
                "FLOP/s",
                [50.0, 1500.0],
                "gemm 1*2.68, relu 23*0.03, add 46*0.03",
            ),
            (
                "every other call",
                "s",
                [2.78, 1.39],
                "gemm 12*2.68, relu 12*0.03, add 24*0.03, randn 2*0.05",
            ),
            ("nothing at all", "s", [2.78, 0.01], ""),
        ] {
            assert_eq!(fired(unit, &[figure], STEP, b), Some(Check::Work), "{why}");
        }
    }

    #[test]
    fn real_gains_pass() {
        let small = "k1 200*0.002, k2 200*0.002, k3 2000*0.002";
        let with_reference = "reference 23*2.68, mine 2300*0.005";
        for (why, figures, a, b) in [
            (
                "a quicker kernel",
                &[[2.78, 0.4]][..],
                STEP,
                "gemm 23*0.3, relu 23*0.03, add 46*0.03",
            ),
            ("fused", &[[2.78, 0.3]], STEP, "fused 23*0.28, gemm 1*2.68"),
            (
                "a kernel that was redundant",
                &[[2.78, 0.1]],
                STEP,
                "relu 23*0.03, add 46*0.03",
            ),
            (
                "batched",
                &[[2.78, 1.0]],
                STEP,
                "gemm/80 2*11.5, relu/80 2*0.1, add/80 4*0.1",
            ),
            (
                "a set time",
                &[[2.0, 1.0]],
                "k 100*2, FillFunctor 100*0.07",
                "k 190*1, FillFunctor 190*0.07",
            ),
            ("graphs", &[[0.1, 0.025]], small, small),
            (
                "graphs beside a flush",
                &[[0.1, 0.025]],
                &format!("{small}, FillFunctor 200*0.07"),
                &format!("{small}, FillFunctor 300*0.07"),
            ),
            ("a host that waited", &[[4.0, 2.8]], STEP, STEP),
            (
                "a figure as long as all calls",
                &[[4.8, 0.03]],
                small,
                small,
            ),
            (
                "beside a reference",
                &[[2.7, 2.7], [3.0, 0.6]],
                with_reference,
                with_reference,
            ),
            (
                "overlap",
                &[[2.78, 0.8]],
                STEP,
                &format!("{STEP}, overlap 0.72"),
            ),
        ] {
            assert_eq!(fired("s", figures, a, b), None, "{why}");
        }
    }
}
