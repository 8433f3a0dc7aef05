//! Groups a launch's GPU kernels by their readable names, and turns them into samples of a metric.
//! Each launch shape (such as a grid and block size) is a row of its own, with aliases so that it
//! can still be paired with the baseline's after its shape was tuned.

use super::calls::KernelCallTimes;
use super::names;
use crate::readers::launch_values::NamedSample;
use crate::recipe::MetricRule;
use bench_core::model::{BetterDirection, Kernel, KernelShape, KernelTime, Sample, TimerSource};
use bench_core::{stats, text};
use indexmap::IndexMap;
use std::collections::{BTreeSet, HashSet};

/// A kernel that is launched with more shapes than this has them merged into one row.
const MAX_SHAPES: usize = 16;
/// The share of the first metric's total GPU time that makes a kernel a primary metric. The
/// adaptive schedule waits only for primary metrics to reach their precision.
const PRIMARY_SHARE: f64 = 0.05;

/// A GPU kernel in one launch shape, with the time that its calls took during one launch of the
/// program.
pub struct TimedKernel {
    pub kernel: Kernel,
    pub time: KernelTime,
    /// The relative drift of the call time from the first calls to the last.
    call_time_drift: f64,
}

/// All overloads and launch shapes of the GPU kernels that share one demangled name.
pub struct KernelGroup {
    /// The demangled name in full, without parameters.
    name: String,
    /// The overloads and shapes, in descending order of total time.
    pub overloads_and_shapes: Vec<TimedKernel>,
}

/// Groups kernels, given under the driver's mangled names, by their demangled names. The group
/// whose top variant took the most time comes first.
pub fn group_by_name(kernels: impl Iterator<Item = (Kernel, KernelCallTimes)>) -> Vec<KernelGroup> {
    let mut by_symbol: IndexMap<String, Vec<TimedKernel>> = IndexMap::new();
    for (kernel, calls) in kernels {
        let means = Vec::from_iter(calls.time_series().into_iter().map(|(_, mean)| mean));
        let shapes = by_symbol.entry(kernel.name.clone()).or_default();
        shapes.push(TimedKernel {
            kernel,
            time: calls.summary(),
            call_time_drift: stats::trend(&means),
        });
    }
    by_symbol.sort_keys();
    let mut by_name: IndexMap<String, Vec<TimedKernel>> = IndexMap::new();
    let mut used_names = HashSet::new();
    for (symbol, shapes) in by_symbol {
        let (name, mut parameters) = (names::demangled(&symbol, false), names::parameters(&symbol));
        // Two source files may each have a private kernel with the same name and parameters.
        while !used_names.insert((name.clone(), parameters.clone())) {
            parameters += "'";
        }
        let mut shapes = if shapes.len() > MAX_SHAPES {
            vec![merge_shapes(&shapes)]
        } else {
            shapes
        };
        for TimedKernel { kernel, .. } in &mut shapes {
            (kernel.name, kernel.parameters) = (names::shortened(&name), parameters.clone());
        }
        by_name.entry(name).or_default().extend(shapes);
    }
    let longest_first = |it: &TimedKernel| std::cmp::Reverse(it.time.total_s.to_bits());
    by_name
        .values_mut()
        .for_each(|variants| variants.sort_by_key(longest_first));
    by_name.sort_by_cached_key(|_, variants| longest_first(&variants[0]));
    by_name
        .into_iter()
        .map(|(name, overloads_and_shapes)| KernelGroup {
            name,
            overloads_and_shapes,
        })
        .collect()
}

/// Merges a kernel's launch shapes into one entry whose call time is the mean over the shapes. Each
/// shape has equal weight, so that more calls of a small one cannot look like a speed-up.
fn merge_shapes(shapes: &[TimedKernel]) -> TimedKernel {
    let sum = |field: fn(&KernelTime) -> f64| shapes.iter().map(|it| field(&it.time)).sum::<f64>();
    let distinct = BTreeSet::from_iter(shapes.iter().map(|it| &it.kernel.shape));
    let shape = KernelShape::Mix {
        shapes: distinct.len(),
        digest: format!("{:.8}", text::digest(format!("{distinct:?}"))),
    };
    TimedKernel {
        kernel: Kernel {
            shape,
            ..shapes[0].kernel.clone()
        },
        time: KernelTime {
            calls: sum(|it| it.calls as f64) as u64,
            seconds: sum(|it| it.seconds) / shapes.len() as f64,
            total_s: sum(|it| it.total_s),
            is_start_up: shapes.iter().all(|it| it.time.is_start_up),
            timeline: shapes
                .iter()
                .filter_map(|it| it.time.timeline)
                .reduce(|sum, it| sum + it),
            ..KernelTime::default()
        },
        call_time_drift: 0.0,
    }
}

impl KernelGroup {
    /// Returns keys by which `kernel` can be paired with another side's row that is named
    /// differently. The first key is its exact parameters and shape. The second is its total thread
    /// count, and the third its block counts. Those two also list the counts of the whole group, so
    /// they match only if the other side's group has the same set of counts.
    fn aliases(&self, kernel: &Kernel) -> Vec<String> {
        type Size = fn(&KernelShape) -> Option<[u64; 3]>;
        let sizes: [Size; 2] = [
            |shape| Some([shape.work_size()?, 0, 0]),
            KernelShape::blocks,
        ];
        let by_size = sizes.into_iter().filter_map(|size| {
            let group_sizes: BTreeSet<_> = self
                .overloads_and_shapes
                .iter()
                .map(|it| size(&it.kernel.shape))
                .collect::<Option<_>>()?;
            (group_sizes.len() == self.overloads_and_shapes.len())
                .then(|| format!("{:?} of {group_sizes:?}", size(&kernel.shape)))
        });
        let is_unique = self
            .overloads_and_shapes
            .iter()
            .filter(|it| {
                (&it.kernel.parameters, &it.kernel.shape) == (&kernel.parameters, &kernel.shape)
            })
            .count()
            == 1;
        let exact = is_unique.then(|| format!("{} {:?}", kernel.parameters, kernel.shape));
        exact
            .into_iter()
            .chain(by_size)
            .map(|alias| format!("{} {alias}", kernel.name))
            .collect()
    }
}

/// Returns a sample for each kernel and shape that `rule` selects. `is_first_metric` says whether
/// `rule` is the recipe's first metric.
pub fn named_samples(
    rule: &MetricRule,
    is_first_metric: bool,
    groups: &[KernelGroup],
) -> Vec<NamedSample> {
    let selected = || groups.iter().filter(|it| rule.includes_kernel(&it.name));
    let total_s: f64 = selected()
        .flat_map(|it| &it.overloads_and_shapes)
        .map(|it| it.time.total_s)
        .sum();
    let mut samples = Vec::new();
    for group in selected() {
        let variants = Vec::from_iter(group.overloads_and_shapes.iter().map(|it| &it.kernel));
        for TimedKernel {
            kernel,
            time,
            call_time_drift,
        } in &group.overloads_and_shapes
        {
            let row = match (kernel.distinct_name(&variants), &kernel.shape) {
                // The digest is part of the name, because only the same mix of shapes can be
                // compared.
                (name, KernelShape::Mix { shapes, digest }) => {
                    format!("{name} [{shapes} shapes #{digest}]")
                }
                (name, _) => name,
            };
            let sample = NamedSample {
                name: rule.row_name(&row),
                aliases: group
                    .aliases(kernel)
                    .iter()
                    .map(|alias| rule.row_name(alias))
                    .collect(),
                unit: "s".to_owned(),
                better: Some(BetterDirection::Lower),
                clock: TimerSource::Bench,
                primary: is_first_metric
                    && (samples.is_empty() || time.total_s >= PRIMARY_SHARE * total_s),
                sample: Sample {
                    value: time.seconds,
                    trend: *call_time_drift,
                    hidden: (time.mean_s() / time.seconds - 1.0).max(-0.999),
                    ..Sample::default()
                },
                ..NamedSample::default()
            };
            samples.extend(rule.includes_row(&row).then_some(sample));
        }
    }
    samples
}
