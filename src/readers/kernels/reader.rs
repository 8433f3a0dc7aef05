//! Reads a traced launch.

use super::calls::Calls;
use super::message::Message;
use super::names;
use crate::model::{Better, Clock, Kernel, KernelTime, Sample, Shape};
use crate::readers::fault::Fault;
use crate::readers::figures::{Figures, Reading};
use crate::readers::reader::Reader;
use crate::readers::series::Trace;
use crate::readers::window::{Timing, Window};
use crate::recipe::MetricRule;
use crate::{stats, text};
use indexmap::IndexMap;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, SystemTime};

const MOST_KERNELS: usize = 100_000;
const MOST_ROWS: usize = 2000;
/// A kernel with more is one row.
const MOST_SHAPES: usize = 16;
/// The schedule waits only for kernels with this share of the first metric's time.
const PRIMARY_SHARE: f64 = 0.05;
const NAMES_LISTED: usize = 8;
const NOT_ENTERED: &str = "never reached the probe. It must use CUDA, or OpenCL through a loader that has layers \
    (ocl-icd 2.3 or later; not CUDA's own libOpenCL), and pass its environment on to the process that does";

#[derive(Default)]
pub struct KernelReader<'r> {
    /// Where kernels are the metrics.
    rules: &'r [MetricRule],
    /// Otherwise the program's own lines time the launch.
    of_the_lines: Option<Box<dyn Reader + 'r>>,
    /// By its name as the driver has it. Each with whether a rule takes it.
    kernels: IndexMap<Kernel, (Calls, bool)>,
    /// By process, and its own id.
    indices: HashMap<(usize, u64), usize>,
    has_entered: bool,
    unflushed: HashSet<usize>,
}

/// One kernel in all its shapes, under its full name.
type Namesakes = Vec<(Kernel, Calls)>;

impl<'r> KernelReader<'r> {
    pub fn of(rules: &'r [MetricRule]) -> KernelReader<'r> {
        KernelReader {
            rules,
            ..KernelReader::default()
        }
    }

    pub fn beside(reader: Box<dyn Reader + 'r>) -> KernelReader<'r> {
        KernelReader {
            of_the_lines: Some(reader),
            ..KernelReader::default()
        }
    }

    fn introduce(&mut self, kernel: Kernel) -> Result<usize, Fault> {
        if self.kernels.len() == MOST_KERNELS {
            return Err(too_many(MOST_KERNELS));
        }
        let is_taken =
            |rule: &MetricRule| rule.takes_kernel(&names::demangled(&kernel.name, false));
        let is_taken = self.rules.iter().any(is_taken);
        let entry = self.kernels.entry(kernel);
        let index = entry.index();
        entry.or_insert((Calls::default(), is_taken));
        Ok(index)
    }

    /// The heaviest first. Only kernels that were called `since` then.
    fn by_name(&mut self, since: Duration) -> Vec<(String, Namesakes)> {
        let mut by_symbol: IndexMap<String, Namesakes> = IndexMap::new();
        for (kernel, (calls, _)) in self
            .kernels
            .drain(..)
            .filter(|(_, (calls, _))| calls.last() >= Some(since))
        {
            by_symbol
                .entry(kernel.name.clone())
                .or_default()
                .push((kernel, calls));
        }
        let mut uses: HashMap<String, usize> = HashMap::new();
        by_symbol
            .keys()
            .for_each(|symbol| *uses.entry(names::demangled(symbol, false)).or_default() += 1);
        let mut given = HashSet::new();
        let named = by_symbol.into_iter().map(|(symbol, mut shapes)| {
            let mut name = names::demangled(&symbol, uses[&names::demangled(&symbol, false)] > 1);
            while !given.insert(name.clone()) {
                name += "'";
            }
            if shapes.len() > MOST_SHAPES {
                shapes = vec![mixed(&shapes)];
            }
            shapes
                .iter_mut()
                .for_each(|(kernel, _)| kernel.name = names::shortened(&name));
            shapes.sort_by(|(_, one), (_, other)| other.total_s().total_cmp(&one.total_s()));
            (name, shapes)
        });
        let mut all = Vec::from_iter(named);
        all.sort_by_cached_key(|(_, shapes)| std::cmp::Reverse(shapes[0].1.total_s().to_bits()));
        all
    }
}

fn too_many(limit: usize) -> Fault {
    Fault::failed(format!(
        "ran more than the limit of {limit} kernels and shapes; give it less varied work"
    ))
}

fn mixed(shapes: &Namesakes) -> (Kernel, Calls) {
    let mut all = Calls::default();
    shapes.iter().for_each(|(_, calls)| all.join(calls));
    let distinct = BTreeSet::from_iter(shapes.iter().map(|(kernel, _)| &kernel.shape));
    let shape = Shape::Mix {
        shapes: distinct.len(),
        digest: format!("{:.8}", text::digest(format!("{distinct:?}"))),
    };
    (
        Kernel {
            shape,
            ..shapes[0].0.clone()
        },
        all,
    )
}

/// The middle half of a mix would leave out its largest shapes.
fn time_of(kernel: &Kernel, calls: &Calls) -> KernelTime {
    let time = calls.time();
    match kernel.shape {
        Shape::Mix { .. } => KernelTime {
            seconds: time.total_s / time.calls as f64,
            ..time
        },
        _ => time,
    }
}

fn readings(rule: &MetricRule, is_first: bool, all: &[(String, Namesakes)]) -> Vec<Reading> {
    let taken = || all.iter().filter(|(name, _)| rule.takes_kernel(name));
    let total_s: f64 = taken()
        .flat_map(|(_, shapes)| shapes)
        .map(|(_, calls)| calls.total_s())
        .sum();
    let mut readings = Vec::new();
    for (_, shapes) in taken() {
        let namesakes = Vec::from_iter(shapes.iter().map(|(kernel, _)| kernel));
        for (kernel, calls) in shapes {
            let (row, time) = (kernel.name_among(&namesakes), time_of(kernel, calls));
            let items = kernel.shape.items();
            let is_alone = namesakes
                .iter()
                .filter(|it| it.shape.items() == items)
                .count()
                == 1;
            let means = Vec::from_iter(calls.trace().into_iter().map(|(_, mean)| mean));
            let reading = Reading {
                name: rule.name_of_row(&row),
                alias: items
                    .filter(|_| is_alone)
                    .map(|items| rule.name_of_row(&format!("{} {items}", kernel.name))),
                unit: "s".to_owned(),
                better: Some(Better::Lower),
                clock: Clock::Ours,
                primary: is_first
                    && (readings.is_empty() || time.total_s >= PRIMARY_SHARE * total_s),
                sample: Sample {
                    value: time.seconds,
                    trend: stats::trend(&means),
                    hidden: time.total_s / time.calls as f64 / time.seconds - 1.0,
                    ..Sample::default()
                },
                ..Reading::default()
            };
            readings.extend(rule.takes_row(&row).then_some(reading));
        }
    }
    readings
}

impl Reader for KernelReader<'_> {
    fn line(&mut self, at: Duration, line: &str, window: &mut Window) -> Result<(), Fault> {
        self.of_the_lines
            .as_mut()
            .map_or(Ok(()), |reader| reader.line(at, line, window))
    }

    fn probe_line(
        &mut self,
        began: SystemTime,
        process: usize,
        line: &str,
        window: &mut Window,
    ) -> Result<(), Fault> {
        match Message::parse(line) {
            Some(Message::Hello) => self.has_entered = true,
            Some(Message::Kernel(id, kernel)) => {
                let index = self.introduce(kernel)?;
                self.indices.insert((process, id), index);
                self.unflushed.insert(process);
            }
            Some(Message::Calls {
                id,
                ended,
                count,
                nanoseconds,
            }) => {
                let Some(index) = self.indices.get(&(process, id)) else {
                    return Ok(());
                };
                let (calls, is_taken) = &mut self.kernels[*index];
                let at = ended.duration_since(began).unwrap_or_default();
                if *is_taken {
                    window.begin(at);
                }
                if window.contains(at) {
                    calls.add(at, count, nanoseconds);
                }
            }
            Some(Message::Dropped(count)) => {
                return Err(Fault::failed(format!(
                    "lost {count} or more records of its kernels; give it more CPUs (pin_cpus), or let it make fewer calls"
                )));
            }
            Some(Message::Problem(problem)) => {
                return Err(Fault::failed(format!("cannot be traced: {problem}")));
            }
            Some(Message::Flushed) => _ = self.unflushed.remove(&process),
            None => {}
        }
        Ok(())
    }

    /// The heaviest that recurs sets the pace, from the first call of any.
    fn traces(&self) -> Option<Vec<Trace>> {
        let taken = || {
            self.kernels
                .values()
                .filter(|(_, is_taken)| *is_taken)
                .map(|(calls, _)| calls)
        };
        let latest = taken().filter_map(Calls::last).max()?;
        let recurring =
            taken().filter(|calls| calls.last() >= Some(latest / 2) && calls.trace().len() > 1);
        let mut trace = recurring
            .max_by(|one, other| one.total_s().total_cmp(&other.total_s()))?
            .trace();
        trace[0].0 = taken()
            .filter_map(|calls| Some(calls.trace().first()?.0))
            .min()?;
        Some(vec![trace])
    }

    fn explain_exit(&self) -> Option<String> {
        if let Some(reader) = &self.of_the_lines {
            return reader.explain_exit();
        }
        if !self.has_entered {
            return Some(format!("it {NOT_ENTERED}"));
        }
        let names = self
            .kernels
            .keys()
            .map(|kernel| names::demangled(&kernel.name, false));
        let names = Vec::from_iter(names.take(NAMES_LISTED)).join(", ");
        let is_any_taken = self.kernels.values().any(|(_, is_taken)| *is_taken);
        (!is_any_taken).then(|| format!("it ran none that `kernel` matches, among [{names}]"))
    }

    fn finish(mut self: Box<Self>, window: &Window, wall: Duration) -> Result<Figures, Fault> {
        if !self.has_entered {
            return Err(Fault::failed(NOT_ENTERED));
        }
        // Those of the program's start will not be in a window.
        let since = match (window.timing, window.first_status()) {
            (Timing::Probe { .. }, Some(first)) => (first + wall) / 2,
            _ => Duration::ZERO,
        };
        let all = self.by_name(since);
        let each = all.iter().flat_map(|(_, shapes)| shapes);
        let mut figures = Figures {
            kernels: each
                .map(|(kernel, calls)| (kernel.clone(), time_of(kernel, calls)))
                .collect(),
            lacks_last_calls: !self.unflushed.is_empty(),
            ..Figures::default()
        };
        match figures.kernels.len() {
            0 if window.closes().is_some() => {
                return Err(Fault::failed(
                    "ended no kernel inside the window; raise --seconds",
                ));
            }
            0 => {
                return Err(Fault::failed(
                    "ran no kernel that the probe saw. It must wait for its kernels, end normally, and run no profiler of its own",
                ));
            }
            1..=MOST_ROWS => {}
            _ => return Err(too_many(MOST_ROWS)),
        }
        for (index, rule) in self.rules.iter().enumerate() {
            let own = readings(rule, index == 0, &all);
            if own.is_empty() {
                let names = all
                    .iter()
                    .take(NAMES_LISTED)
                    .map(|(_, shapes)| shapes[0].0.name.clone());
                let message = format!(
                    "ran no kernel for `{}`; correct `kernel`. Its heaviest are:",
                    rule.title()
                );
                return Err(Fault {
                    quoted: names.collect(),
                    ..Fault::failed(message)
                });
            }
            figures.readings.extend(own);
        }
        figures.with_distinct_names()
    }
}
