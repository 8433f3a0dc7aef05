//! Makes the checks that ask whether two sides did the same work. This module gathers what each
//! side's launches show and hands it to the checks, each of which may return `Evidence`.

mod gpu_size;
mod gpu_timer;
mod kernel_totals;
mod launch_clock;
#[cfg(test)]
mod test_traces;

use bench_core::model::{
    CellId, Evidence, LaunchPurpose, Measurements, Metric, SideId, TimerSource,
};
use bench_core::stats;
use bench_read::output::LaunchResult;
use bench_read::printed::{self, ComparisonContext, OutputProfile, QuotedValue};
use bench_read::readers::{GpuTrace, GpuWork, Redactor};
use bench_read::recipe::Recipe;
use indexmap::IndexMap;
use launch_clock::LaunchTimes;

/// The sides shared the GPU unevenly if their shares of such launches differ by more than this.
const UNEVEN_SHARING: f64 = 0.5;

/// What one side's launches in one cell have shown about the work that it does.
#[derive(Default)]
pub struct SideWork {
    output: OutputProfile,
    times: LaunchTimes,
    pub gpu_trace: GpuTrace,
    /// The first line that matched each of the recipe's `warn_if_uneven` patterns, by its index.
    uneven_lines: IndexMap<usize, String>,
}

impl SideWork {
    pub fn forget_launch_times(&mut self) {
        self.times = LaunchTimes::default();
    }

    /// Adds a launch that ran all of the benchmark's rows.
    pub fn add(&mut self, purpose: LaunchPurpose, result: &LaunchResult, recipe: &Recipe) {
        for (pattern, line) in &result.output_to_compare.warn_if_uneven_lines {
            self.uneven_lines
                .entry(*pattern)
                .or_insert_with(|| line.clone());
        }
        if purpose == LaunchPurpose::Measure {
            self.output.add(&result.printed, &result.values, recipe);
            self.times.add(result);
        } else if !matches!(result.gpu_trace, GpuTrace::None) {
            self.gpu_trace = result.gpu_trace.clone();
        }
    }
}

/// One metric's medians on two sides, the baseline's first.
#[derive(Clone, Copy)]
struct Figure<'a> {
    metric: &'a Metric,
    medians: [f64; 2],
}

impl Figure<'_> {
    /// Returns how many times as fast as the first side the second one is.
    fn speedup(&self) -> f64 {
        (self.medians[1] / self.medians[0]).powf(self.metric.better.sign())
    }
}

/// Two sides in one cell, with all that the checks look at. Each pair holds the baseline's first.
pub struct PairUnderCheck<'a> {
    pub measurements: &'a Measurements,
    pub recipe: &'a Recipe,
    pub cell: CellId,
    pub sides: [SideId; 2],
    pub work: [&'a SideWork; 2],
    pub redactors: [&'a Redactor<'a>; 2],
    /// Whether to give as evidence what more launches would have to confirm.
    pub includes_suspicions: bool,
}

impl PairUnderCheck<'_> {
    /// Returns the evidence of all checks, the most telling first.
    pub fn evidence(&self) -> Vec<Evidence> {
        let figures = self.figures();
        let context = ComparisonContext {
            speedups: figures.iter().map(Figure::speedup).collect(),
            is_a_plain_time: figures.first().is_some_and(|it| it.metric.unit == "s")
                && !self.recipe.reads_a_harness()
                && !self.recipe.times_kernels(),
            are_stopped: self.recipe.runs_until_stopped(),
            includes_suspicions: self.includes_suspicions,
        };
        let printed = printed::differences(self.work.map(|it| &it.output), &context);
        let [a, b] = self
            .sides
            .map(|side| &self.measurements.plan.sides[side].variant);
        let varied = Vec::from_iter(a.iter().filter(|(name, value)| b.get(name) != Some(value)));
        let may_differ_in_size = !varied.is_empty();
        // Another problem has other answers and takes other work, which is not worth telling.
        let is_another_problem = printed.size.is_some()
            || varied
                .iter()
                .any(|(name, _)| printed::names_the_problem(name));

        let mut found = Vec::from_iter(printed.trouble.map(|(is_in_candidate, line)| {
            let line = self.redactors[usize::from(is_in_candidate)].redact_around(&line, "");
            Evidence::Trouble {
                is_in_candidate,
                line,
            }
        }));
        // Under `call`, the timer and the inputs are bench's own.
        let is_a_call = self.recipe.run.call.is_some();
        let gpu_work = self.gpu_work().filter(|_| !is_a_call);
        if !may_differ_in_size {
            let lines = printed.size.map(|values| self.quote(values));
            found.extend(lines.map(|lines| Evidence::OtherSize { lines }));
            found.extend(gpu_work.and_then(gpu_size::other_size));
        }
        if !is_another_problem {
            let lines = printed.answer.map(|values| self.quote(values));
            found.extend(lines.map(|lines| Evidence::OtherAnswer { lines }));
            let times = self.work.map(|it| &it.times);
            if self.recipe.times_kernels() {
                found.extend(kernel_totals::uncounted_work(self));
            } else {
                found.extend(gpu_work.and_then(|work| gpu_timer::check(work, &figures, times)));
            }
            if !printed.runs_for_a_set_time && !context.are_stopped && !is_a_call {
                let rates = figures.iter().map(|it| (&*it.metric.name, it.speedup()));
                found.extend(launch_clock::work_outside_timer(
                    times,
                    &Vec::from_iter(rates),
                    self.includes_suspicions,
                ));
            }
        }
        found.extend(self.uneven_line());
        found.extend(self.uneven_sharing());
        found.iter_mut().for_each(|it| self.redact_names(it));
        found
    }

    fn launches(&self, side: SideId) -> impl Iterator<Item = &bench_core::model::Launch> + Clone {
        let launches = self.measurements.measured();
        launches.filter(move |it| it.cell == self.cell && it.side == side)
    }

    fn figures(&self) -> Vec<Figure<'_>> {
        let launches = self.sides.map(|side| Vec::from_iter(self.launches(side)));
        let figure = |(id, metric)| {
            let medians = launches.each_ref().map(|launches| {
                stats::median(launches.iter().filter_map(|it| Some(it.sample(id)?.value)))
            });
            (medians[0] > 0.0 && medians[1] > 0.0).then_some(Figure { metric, medians })
        };
        let metrics = self.measurements.metrics.iter_enumerated();
        metrics.filter_map(figure).collect()
    }

    /// Returns both sides' work on the GPU, if either has any and neither trace failed.
    fn gpu_work(&self) -> Option<[&GpuWork; 2]> {
        static NO_WORK: GpuWork = GpuWork {
            calls: Vec::new(),
            overlap_share: 0.0,
        };
        match self.work.map(|it| &it.gpu_trace) {
            [GpuTrace::Whole(a), GpuTrace::Whole(b)] => Some([a, b]),
            [GpuTrace::Whole(a), GpuTrace::None] => Some([a, &NO_WORK]),
            [GpuTrace::None, GpuTrace::Whole(b)] => Some([&NO_WORK, b]),
            _ => None,
        }
    }

    fn quote(&self, values: [QuotedValue; 2]) -> [String; 2] {
        [0, 1]
            .map(|side| self.redactors[side].redact_around(&values[side].line, &values[side].value))
    }

    /// Hides secrets in the names that a program gave its kernels and rows, and shortens them.
    fn redact_names(&self, evidence: &mut Evidence) {
        if let Evidence::OtherGrids { kernel: name, .. }
        | Evidence::ShorterThanGpuWork { kernel: name, .. }
        | Evidence::GpuWorkUnchanged { kernel: name, .. }
        | Evidence::FewerCalls { kernel: name, .. }
        | Evidence::LaunchUnchanged { metric: name, .. } = evidence
        {
            let [a, b] = self.redactors;
            *name = bench_core::text::shorten(&a.redact_name(&b.redact_name(name)), 80);
        }
    }

    fn uneven_line(&self) -> Option<Evidence> {
        [true, false].into_iter().find_map(|is_in_candidate| {
            let side = usize::from(is_in_candidate);
            let [own, other] = [side, 1 - side].map(|it| &self.work[it].uneven_lines);
            let (_, line) = own
                .iter()
                .find(|(pattern, _)| !other.contains_key(*pattern))?;
            Some(Evidence::UnevenLine {
                is_in_candidate,
                line: line.trim().to_owned(),
            })
        })
    }

    /// Another process that slows both sides alike only widens the interval. One that keeps meeting
    /// the same side counts against that side.
    fn uneven_sharing(&self) -> Option<Evidence> {
        let launches = self.sides.map(|side| {
            let readings = self.launches(side).filter_map(|it| it.gpu.as_ref());
            readings.filter(|it| it.used_by_another_process).count()
        });
        let of = self.launches(self.sides[0]).count();
        let is_uneven = launches[0].abs_diff(launches[1]) as f64 > UNEVEN_SHARING * of as f64;
        is_uneven.then_some(Evidence::UnevenSharing { launches, of })
    }
}

fn is_self_timed(figure: &Figure) -> bool {
    figure.metric.timer_source == TimerSource::Program
}
