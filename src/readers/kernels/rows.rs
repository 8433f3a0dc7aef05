//! A launch's kernels under their names, and as rows of a metric.

use super::calls::Calls;
use super::names;
use crate::model::{Better, Clock, Kernel, KernelTime, Sample, Shape};
use crate::readers::figures::Reading;
use crate::recipe::MetricRule;
use crate::{stats, text};
use indexmap::IndexMap;
use std::collections::{BTreeSet, HashSet};

/// A kernel with more is one row.
const MOST_SHAPES: usize = 16;
/// The schedule waits only for kernels with this share of the first metric's time.
const PRIMARY_SHARE: f64 = 0.05;

pub struct Timed {
    pub kernel: Kernel,
    pub time: KernelTime,
    trend: f64,
}

/// All overloads and shapes of one name, the heaviest first.
pub struct Namesakes {
    /// Not shortened.
    name: String,
    pub all: Vec<Timed>,
}

/// From kernels as the driver names them. The heaviest comes first.
pub fn by_name(kernels: impl Iterator<Item = (Kernel, Calls)>) -> Vec<Namesakes> {
    let mut by_symbol: IndexMap<String, Vec<Timed>> = IndexMap::new();
    for (kernel, calls) in kernels {
        let means = Vec::from_iter(calls.trace().into_iter().map(|(_, mean)| mean));
        let shapes = by_symbol.entry(kernel.name.clone()).or_default();
        shapes.push(Timed {
            kernel,
            time: calls.time(),
            trend: stats::trend(&means),
        });
    }
    by_symbol.sort_keys();
    let mut by_name: IndexMap<String, Vec<Timed>> = IndexMap::new();
    let mut given = HashSet::new();
    for (symbol, shapes) in by_symbol {
        let (name, mut parameters) = (names::demangled(&symbol, false), names::parameters(&symbol));
        // Two files may each have a private one of the same name.
        while !given.insert((name.clone(), parameters.clone())) {
            parameters += "'";
        }
        let mut shapes = if shapes.len() > MOST_SHAPES {
            vec![mixed(&shapes)]
        } else {
            shapes
        };
        for Timed { kernel, .. } in &mut shapes {
            (kernel.name, kernel.parameters) = (names::shortened(&name), parameters.clone());
        }
        by_name.entry(name).or_default().extend(shapes);
    }
    let lightness = |it: &Timed| std::cmp::Reverse(it.time.total_s.to_bits());
    by_name
        .values_mut()
        .for_each(|all| all.sort_by_key(lightness));
    by_name.sort_by_cached_key(|_, all| lightness(&all[0]));
    by_name
        .into_iter()
        .map(|(name, all)| Namesakes { name, all })
        .collect()
}

/// Each shape counts once, so that more calls of a small one cannot pass for a gain.
fn mixed(shapes: &[Timed]) -> Timed {
    let sum =
        |figure: fn(&KernelTime) -> f64| shapes.iter().map(|it| figure(&it.time)).sum::<f64>();
    let distinct = BTreeSet::from_iter(shapes.iter().map(|it| &it.kernel.shape));
    let shape = Shape::Mix {
        shapes: distinct.len(),
        digest: format!("{:.8}", text::digest(format!("{distinct:?}"))),
    };
    Timed {
        kernel: Kernel {
            shape,
            ..shapes[0].kernel.clone()
        },
        time: KernelTime {
            calls: sum(|it| it.calls as f64) as u64,
            seconds: sum(|it| it.seconds) / shapes.len() as f64,
            total_s: sum(|it| it.total_s),
            ..KernelTime::default()
        },
        trend: 0.0,
    }
}

impl Namesakes {
    /// What pairs a row with another side's of another name: it is the very same call, or all of the
    /// kernel's shapes have kept their threads, or their blocks, and this has the same place among them.
    fn aliases(&self, kernel: &Kernel) -> Vec<String> {
        type Size = fn(&Shape) -> Option<[u64; 3]>;
        let sizes: [Size; 2] = [|shape| Some([shape.items()?, 0, 0]), Shape::blocks];
        let among_all = sizes.into_iter().filter_map(|size| {
            let all: BTreeSet<_> = self
                .all
                .iter()
                .map(|it| size(&it.kernel.shape))
                .collect::<Option<_>>()?;
            (all.len() == self.all.len()).then(|| format!("{:?} of {all:?}", size(&kernel.shape)))
        });
        let is_alone = self
            .all
            .iter()
            .filter(|it| {
                (&it.kernel.parameters, &it.kernel.shape) == (&kernel.parameters, &kernel.shape)
            })
            .count()
            == 1;
        let itself = is_alone.then(|| format!("{} {:?}", kernel.parameters, kernel.shape));
        itself
            .into_iter()
            .chain(among_all)
            .map(|alias| format!("{} {alias}", kernel.name))
            .collect()
    }
}

pub fn readings(rule: &MetricRule, is_first: bool, kernels: &[Namesakes]) -> Vec<Reading> {
    let taken = || kernels.iter().filter(|it| rule.takes_kernel(&it.name));
    let total_s: f64 = taken()
        .flat_map(|it| &it.all)
        .map(|it| it.time.total_s)
        .sum();
    let mut readings = Vec::new();
    for namesakes in taken() {
        let all = Vec::from_iter(namesakes.all.iter().map(|it| &it.kernel));
        for Timed {
            kernel,
            time,
            trend,
        } in &namesakes.all
        {
            let row = match (kernel.name_among(&all), &kernel.shape) {
                // Only the same mix can be compared.
                (name, Shape::Mix { shapes, digest }) => {
                    format!("{name} [{shapes} shapes #{digest}]")
                }
                (name, _) => name,
            };
            let reading = Reading {
                name: rule.name_of_row(&row),
                aliases: namesakes
                    .aliases(kernel)
                    .iter()
                    .map(|alias| rule.name_of_row(alias))
                    .collect(),
                unit: "s".to_owned(),
                better: Some(Better::Lower),
                clock: Clock::Ours,
                primary: is_first
                    && (readings.is_empty() || time.total_s >= PRIMARY_SHARE * total_s),
                sample: Sample {
                    value: time.seconds,
                    trend: *trend,
                    hidden: (time.mean_s() / time.seconds - 1.0).max(-0.999),
                    ..Sample::default()
                },
                ..Reading::default()
            };
            readings.extend(rule.takes_row(&row).then_some(reading));
        }
    }
    readings
}
