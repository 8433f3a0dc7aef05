//! Reads a launch in which the probe traces GPU kernels. It gathers the probe's messages from all
//! of the launch's processes into a time for each kernel, and explains why a launch gave none.

use super::calls::{self, KernelCallTimes};
use super::message::ProbeMessage;
use super::work::{GpuTrace, GpuWork};
use super::{names, rows};
use crate::readers::launch_values::LaunchValues;
use crate::readers::reader::Reader;
use crate::readers::series::TimeSeries;
use crate::readers::window::{MeasurementWindow, WindowMode};
use crate::recipe::MetricRule;
use bench_core::model::{Kernel, LaunchError};

use indexmap::IndexMap;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

const MAX_KERNELS: usize = 100_000;
const MAX_ROWS: usize = 2000;
const MAX_NAMES_LISTED: usize = 8;
const PROBE_NOT_LOADED: &str = "never reached the probe. It must use CUDA, or OpenCL through a loader that has layers \
    (ocl-icd 2.3 or later; not CUDA's own libOpenCL), as the recipe's `gpu` says, and pass its environment on to the process that does";

/// A reader that collects the times of GPU kernels from the probe, the library that bench injects
/// into the program.
#[derive(Default)]
pub struct KernelReader<'r> {
    /// The recipe's metrics, if they are kernel times. Otherwise it is empty.
    rules: &'r [MetricRule],
    /// The reader of the program's own output, which times the measurement window when the metrics
    /// are not kernel times.
    output_reader: Option<Box<dyn Reader + 'r>>,
    /// Each kernel, under the driver's name for it, with its calls and whether a metric selects it.
    kernels: IndexMap<Kernel, (KernelCallTimes, bool)>,
    /// Maps a process and that process's id for a kernel to the kernel's index in `kernels`.
    indices: HashMap<(usize, u64), usize>,
    probe_loaded: bool,
    /// The processes that have declared a kernel but not yet confirmed that all calls were
    /// reported.
    unflushed_processes: HashSet<usize>,
    /// The nanoseconds that calls have run beside others.
    overlap: u64,
}

impl<'r> KernelReader<'r> {
    /// Creates a reader for a recipe whose metrics are kernel times.
    pub fn for_metrics(rules: &'r [MetricRule]) -> KernelReader<'r> {
        KernelReader {
            rules,
            ..KernelReader::default()
        }
    }

    /// Creates a reader that traces kernels while `reader` follows the program's own output.
    pub fn wrapping(reader: Box<dyn Reader + 'r>) -> KernelReader<'r> {
        KernelReader {
            output_reader: Some(reader),
            ..KernelReader::default()
        }
    }

    /// Returns all the work that the probe has reported, once the launch has ended.
    pub fn into_trace(self) -> GpuTrace {
        if !self.probe_loaded {
            return GpuTrace::None;
        }
        if !self.unflushed_processes.is_empty() {
            return GpuTrace::Failed("ended abruptly, as by _exit, and may have lost calls".into());
        }
        let called = self
            .kernels
            .into_iter()
            .filter(|(_, (calls, _))| calls.last_end_time().is_some());
        let mut calls = Vec::from_iter(called.map(|(kernel, (calls, _))| {
            let name = names::demangled(&kernel.name, false);
            (Kernel { name, ..kernel }, calls.summary())
        }));
        calls.sort_by(|one, other| other.1.total_s.total_cmp(&one.1.total_s));
        let total_s: f64 = calls.iter().map(|(_, time)| time.total_s).sum();
        GpuTrace::Whole(GpuWork {
            overlap_share: self.overlap as f64 / 1e9 / total_s.max(f64::MIN_POSITIVE),
            calls,
        })
    }

    /// Looks for an autotuner's trials among the kernels that ran in several compiled versions.
    fn mark_trials(&mut self) {
        let mut by_name: HashMap<&str, (HashSet<_>, Vec<_>)> = HashMap::new();
        for (kernel, (calls, _)) in &mut self.kernels {
            let (versions, all_calls) = by_name.entry(&kernel.name).or_default();
            versions.insert((kernel.shape.block_size(), kernel.resources));
            all_calls.push(calls);
        }
        let tuned = by_name.into_values().filter(|it| it.0.len() > 1);
        tuned.for_each(|(_, all_calls)| calls::mark_trials(all_calls));
    }

    fn register_kernel(&mut self, kernel: Kernel) -> Result<usize, LaunchError> {
        if self.kernels.len() == MAX_KERNELS {
            return Err(too_many_kernels(MAX_KERNELS));
        }
        let selects_kernel =
            |rule: &MetricRule| rule.includes_kernel(&names::demangled(&kernel.name, false));
        let is_selected = self.rules.iter().any(selects_kernel);
        let entry = self.kernels.entry(kernel);
        let index = entry.index();
        entry.or_insert((KernelCallTimes::default(), is_selected));
        Ok(index)
    }
}

fn too_many_kernels(limit: usize) -> LaunchError {
    LaunchError::failed(format!(
        "ran more than the limit of {limit} kernels and shapes; give it less varied work"
    ))
}

impl Reader for KernelReader<'_> {
    fn read_line(
        &mut self,
        at: Duration,
        line: &str,
        window: &mut MeasurementWindow,
    ) -> Result<(), LaunchError> {
        self.output_reader
            .as_mut()
            .map_or(Ok(()), |reader| reader.read_line(at, line, window))
    }

    fn read_probe_line(
        &mut self,
        began: SystemTime,
        process: usize,
        line: &str,
        window: &mut MeasurementWindow,
    ) -> Result<(), LaunchError> {
        match ProbeMessage::parse(line) {
            Some(ProbeMessage::Hello) => self.probe_loaded = true,
            Some(ProbeMessage::Kernel(id, kernel)) => {
                let index = self.register_kernel(kernel)?;
                self.indices.insert((process, id), index);
                self.unflushed_processes.insert(process);
            }
            Some(ProbeMessage::Calls {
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
                    window.start_clock(at);
                }
                if window.contains(at) {
                    calls.add(at, count, nanoseconds);
                }
            }
            Some(ProbeMessage::Timeline { id, ended, share }) => {
                if let Some(index) = self.indices.get(&(process, id))
                    && window.contains(ended.duration_since(began).unwrap_or_default())
                {
                    let timeline = &mut self.kernels[*index].0.timeline;
                    *timeline = Some(timeline.unwrap_or_default() + share);
                }
            }
            Some(ProbeMessage::Overlap(more)) => self.overlap = self.overlap.saturating_add(more),
            Some(ProbeMessage::Dropped(count)) => {
                return Err(LaunchError::failed(format!(
                    "lost {count} or more records of its kernels; give it more CPUs (pin_cpus), or let it make fewer calls"
                )));
            }
            Some(ProbeMessage::Problem(problem)) => {
                return Err(LaunchError::failed(format!("cannot be traced: {problem}")));
            }
            Some(ProbeMessage::Flushed) => _ = self.unflushed_processes.remove(&process),
            None => {}
        }
        Ok(())
    }

    /// Returns one series for calibrating the warm-up: that of the selected kernel with the most
    /// total time among those still being called. It starts at the first call of any selected
    /// kernel.
    fn time_series(&self) -> Option<Vec<TimeSeries>> {
        let selected = || {
            self.kernels
                .values()
                .filter(|(_, is_selected)| *is_selected)
                .map(|(calls, _)| calls)
        };
        let latest = selected()
            .filter_map(KernelCallTimes::last_end_time)
            .max()?;
        let recurring = selected().filter(|calls| {
            calls.last_end_time() >= Some(latest / 2) && calls.time_series().len() > 1
        });
        let mut series = recurring
            .max_by(|one, other| one.total_s().total_cmp(&other.total_s()))?
            .time_series();
        series[0].0 = selected()
            .filter_map(|calls| Some(calls.time_series().first()?.0))
            .min()?;
        Some(vec![series])
    }

    fn explain_exit(&self) -> Option<String> {
        if let Some(reader) = &self.output_reader {
            return reader.explain_exit();
        }
        if !self.probe_loaded {
            return Some(format!("it {PROBE_NOT_LOADED}"));
        }
        if self.kernels.is_empty() {
            return Some("no record of a kernel has come".to_owned());
        }
        let names = self
            .kernels
            .keys()
            .map(|kernel| names::demangled(&kernel.name, false));
        let names = Vec::from_iter(names.take(MAX_NAMES_LISTED)).join(", ");
        let is_any_selected = self.kernels.values().any(|(_, is_selected)| *is_selected);
        (!is_any_selected).then(|| format!("it ran none that `kernel` matches, among [{names}]"))
    }

    fn finish(
        mut self: Box<Self>,
        window: &MeasurementWindow,
        wall: Duration,
    ) -> Result<LaunchValues, LaunchError> {
        if !self.probe_loaded {
            return Err(LaunchError::failed(PROBE_NOT_LOADED));
        }
        // Kernels that ran only in the first half of a calibration launch are left out. They belong
        // to the program's start-up, and will not appear in a measurement window.
        let since = match (window.mode, window.first_status()) {
            (WindowMode::Calibration { .. }, Some(first)) => (first + wall) / 2,
            _ => Duration::ZERO,
        };
        // A window opens after the start-up.
        if window.closes_at().is_none() {
            calls::mark_start_up(self.kernels.values_mut().map(|it| &mut it.0).collect());
            self.mark_trials();
        }
        if !self.unflushed_processes.is_empty() {
            self.kernels
                .values_mut()
                .for_each(|it| it.0.timeline = None);
        }
        let called = self
            .kernels
            .drain(..)
            .map(|(kernel, (calls, _))| (kernel, calls));
        let groups =
            rows::group_by_name(called.filter(|(_, calls)| calls.last_end_time() >= Some(since)));
        let mut values = LaunchValues {
            kernels: groups
                .iter()
                .flat_map(|it| &it.overloads_and_shapes)
                .map(|it| (it.kernel.clone(), it.time))
                .collect(),
            may_lack_last_calls: !self.unflushed_processes.is_empty(),
            ..LaunchValues::default()
        };
        match values.kernels.len() {
            0 if window.closes_at().is_some() => {
                return Err(LaunchError::failed(
                    "ended no kernel inside the window; raise --seconds",
                ));
            }
            0 => {
                return Err(LaunchError::failed(
                    "ran no kernel that the probe saw. It must wait for its kernels, end normally, and run no profiler of its own",
                ));
            }
            1..=MAX_ROWS => {}
            _ => return Err(too_many_kernels(MAX_ROWS)),
        }
        for (index, rule) in self.rules.iter().enumerate() {
            let samples = rows::named_samples(rule, index == 0, &groups);
            if samples.is_empty() {
                let names = groups
                    .iter()
                    .take(MAX_NAMES_LISTED)
                    .map(|it| it.overloads_and_shapes[0].kernel.name.clone());
                let message = format!(
                    "ran no kernel for `{}`; correct `kernel`. Its heaviest are:",
                    rule.title()
                );
                return Err(LaunchError {
                    quoted: names.collect(),
                    ..LaunchError::failed(message)
                });
            }
            values.samples.extend(samples);
        }
        values.require_distinct_names()
    }
}
