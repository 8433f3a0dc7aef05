//! Reads a traced launch.

use super::calls::Calls;
use super::message::Message;
use super::{names, rows};
use crate::model::Kernel;
use crate::readers::fault::Fault;
use crate::readers::figures::Figures;
use crate::readers::reader::Reader;
use crate::readers::series::Trace;
use crate::readers::window::{Timing, Window};
use crate::recipe::MetricRule;

use indexmap::IndexMap;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

const MOST_KERNELS: usize = 100_000;
const MOST_ROWS: usize = 2000;
const NAMES_LISTED: usize = 8;
const NOT_ENTERED: &str = "never reached the probe. It must use CUDA, or OpenCL through a loader that has layers \
    (ocl-icd 2.3 or later; not CUDA's own libOpenCL), as the recipe's `gpu` says, and pass its environment on to the process that does";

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
}

fn too_many(limit: usize) -> Fault {
    Fault::failed(format!(
        "ran more than the limit of {limit} kernels and shapes; give it less varied work"
    ))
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
        if self.kernels.is_empty() {
            return Some("no record of a kernel has come".to_owned());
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
        let called = self
            .kernels
            .drain(..)
            .map(|(kernel, (calls, _))| (kernel, calls));
        let all = rows::by_name(called.filter(|(_, calls)| calls.last() >= Some(since)));
        let mut figures = Figures {
            kernels: all
                .iter()
                .flat_map(|it| &it.all)
                .map(|it| (it.kernel.clone(), it.time))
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
            let own = rows::readings(rule, index == 0, &all);
            if own.is_empty() {
                let names = all
                    .iter()
                    .take(NAMES_LISTED)
                    .map(|it| it.all[0].kernel.name.clone());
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
