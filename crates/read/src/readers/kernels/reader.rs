//! Reads a launch in which the probe traces GPU kernels. It gathers the probe's messages from all
//! of the launch's processes into a time for each kernel, and explains why a launch gave none.

use super::calls::Calls;
use super::message::Message;
use super::{names, rows};
use crate::readers::fault::Fault;
use crate::readers::figures::Figures;
use crate::readers::reader::Reader;
use crate::readers::series::Trace;
use crate::readers::window::{Timing, Window};
use crate::recipe::MetricRule;
use bench_core::model::Kernel;

use indexmap::IndexMap;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

const MOST_KERNELS: usize = 100_000;
const MOST_ROWS: usize = 2000;
const NAMES_LISTED: usize = 8;
const NOT_ENTERED: &str = "never reached the probe. It must use CUDA, or OpenCL through a loader that has layers \
    (ocl-icd 2.3 or later; not CUDA's own libOpenCL), as the recipe's `gpu` says, and pass its environment on to the process that does";

/// A reader that collects the times of GPU kernels from the probe, the library that bench injects
/// into the program.
#[derive(Default)]
pub struct KernelReader<'r> {
    /// The recipe's metrics, if they are kernel times. Otherwise it is empty.
    rules: &'r [MetricRule],
    /// The reader of the program's own output, which times the measurement window when the metrics
    /// are not kernel times.
    of_the_lines: Option<Box<dyn Reader + 'r>>,
    /// Each kernel, under the driver's name for it, with its calls and whether a metric selects it.
    kernels: IndexMap<Kernel, (Calls, bool)>,
    /// Maps a process and that process's id for a kernel to the kernel's index in `kernels`.
    indices: HashMap<(usize, u64), usize>,
    has_entered: bool,
    /// The processes that have declared a kernel but not yet confirmed that all calls were
    /// reported.
    unflushed: HashSet<usize>,
}

impl<'r> KernelReader<'r> {
    /// Creates a reader for a recipe whose metrics are kernel times.
    pub fn of(rules: &'r [MetricRule]) -> KernelReader<'r> {
        KernelReader {
            rules,
            ..KernelReader::default()
        }
    }

    /// Creates a reader that traces kernels while `reader` follows the program's own output.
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
        let is_selected =
            |rule: &MetricRule| rule.takes_kernel(&names::demangled(&kernel.name, false));
        let is_selected = self.rules.iter().any(is_selected);
        let entry = self.kernels.entry(kernel);
        let index = entry.index();
        entry.or_insert((Calls::default(), is_selected));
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
                let (calls, is_selected) = &mut self.kernels[*index];
                let at = ended.duration_since(began).unwrap_or_default();
                if *is_selected {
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

    /// Returns one series for calibrating the warm-up: that of the selected kernel with the most
    /// total time among those still being called. It starts at the first call of any selected
    /// kernel.
    fn traces(&self) -> Option<Vec<Trace>> {
        let selected = || {
            self.kernels
                .values()
                .filter(|(_, is_selected)| *is_selected)
                .map(|(calls, _)| calls)
        };
        let latest = selected().filter_map(Calls::last).max()?;
        let recurring =
            selected().filter(|calls| calls.last() >= Some(latest / 2) && calls.trace().len() > 1);
        let mut series = recurring
            .max_by(|one, other| one.total_s().total_cmp(&other.total_s()))?
            .trace();
        series[0].0 = selected()
            .filter_map(|calls| Some(calls.trace().first()?.0))
            .min()?;
        Some(vec![series])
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
        let is_any_selected = self.kernels.values().any(|(_, is_selected)| *is_selected);
        (!is_any_selected).then(|| format!("it ran none that `kernel` matches, among [{names}]"))
    }

    fn finish(mut self: Box<Self>, window: &Window, wall: Duration) -> Result<Figures, Fault> {
        if !self.has_entered {
            return Err(Fault::failed(NOT_ENTERED));
        }
        // Kernels that ran only in the first half of a calibration launch are left out. They belong
        // to the program's start-up, and will not appear in a measurement window.
        let since = match (window.timing, window.first_status()) {
            (Timing::Probe { .. }, Some(first)) => (first + wall) / 2,
            _ => Duration::ZERO,
        };
        let called = self
            .kernels
            .drain(..)
            .map(|(kernel, (calls, _))| (kernel, calls));
        let groups = rows::by_name(called.filter(|(_, calls)| calls.last() >= Some(since)));
        let mut values = Figures {
            kernels: groups
                .iter()
                .flat_map(|it| &it.all)
                .map(|it| (it.kernel.clone(), it.time))
                .collect(),
            lacks_last_calls: !self.unflushed.is_empty(),
            ..Figures::default()
        };
        match values.kernels.len() {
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
            let samples = rows::readings(rule, index == 0, &groups);
            if samples.is_empty() {
                let names = groups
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
            values.readings.extend(samples);
        }
        values.with_distinct_names()
    }
}
