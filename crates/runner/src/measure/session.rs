//! Holds the state of a run while it is being measured. Every change to the measurements goes
//! through one method, which also reports it to a callback. That keeps the journal and the progress
//! display up to date.

use super::launcher::{Launcher, StartMethod};
use super::suite_mean::SuiteMean;
use bench_core::model::{
    CellId, CellState, Doubt, Evidence, Finding, GEOMETRIC_MEAN, Kernel, KernelId, KernelTime,
    LaunchError, LaunchPurpose, MeasurementUpdate, Measurements, PerMetric, Plan, RunEvent, Sample,
    SideId,
};
use bench_read::output::LaunchResult;
use bench_read::readers::{MetricTable, Redactor};
use bench_read::recipe::Recipe;
use indexmap::IndexSet;
use std::time::Duration;

/// A callback that is told of each event in a run, along with the measurements so far.
pub type RunEventCallback<'a> = &'a mut dyn FnMut(&Measurements, RunEvent);

/// The error when a signal, such as Ctrl-C, has ended the run early.
pub struct RunInterrupted;

/// The state that all cells share during a run: the recipe, the launcher and the measurements so
/// far.
pub struct MeasurementSession<'a, L> {
    pub recipe: &'a Recipe,
    pub launcher: &'a mut L,
    /// Changed only through `MeasurementSession::change`, so that the journal misses nothing.
    measurements: Measurements,
    on_event: RunEventCallback<'a>,
    metrics: MetricTable,
    suite_mean: SuiteMean,
    /// The run's kernels under their unredacted names, in the same order as in the measurements.
    kernels: IndexSet<Kernel>,
}

impl<'a, L> MeasurementSession<'a, L> {
    pub fn new(
        measurements: Measurements,
        recipe: &'a Recipe,
        launcher: &'a mut L,
        on_event: RunEventCallback<'a>,
    ) -> Self {
        MeasurementSession {
            recipe,
            launcher,
            measurements,
            on_event,
            metrics: MetricTable::default(),
            suite_mean: SuiteMean::default(),
            kernels: IndexSet::new(),
        }
    }

    pub fn measurements(&self) -> &Measurements {
        &self.measurements
    }

    pub fn into_measurements(self) -> Measurements {
        self.measurements
    }

    pub fn plan(&self) -> &Plan {
        &self.measurements.plan
    }

    /// Returns, for each metric, the name by which its harness can be told to run it, if there is
    /// one.
    pub fn selectors(&self) -> &PerMetric<Option<String>> {
        &self.metrics.harness_filter_names
    }

    pub fn change(&mut self, update: MeasurementUpdate) {
        self.measurements.apply(update.clone());
        self.emit(RunEvent::Updated(&update));
    }

    pub fn emit(&mut self, event: RunEvent) {
        (self.on_event)(&self.measurements, event);
    }

    pub fn change_cell(&mut self, cell: CellId, edit: impl FnOnce(&mut CellState)) {
        let mut state = self.measurements.cells[cell].clone();
        edit(&mut state);
        self.change(MeasurementUpdate::Cell(cell, state));
    }

    /// Records `finding`, unless the run already has an identical one.
    pub fn warn(&mut self, finding: Finding) {
        if !self.measurements.findings.contains(&finding) {
            self.change(MeasurementUpdate::Finding(finding));
        }
    }

    /// Records what a check has found about two sides, unless it has found something already.
    pub fn doubt(&mut self, cell: CellId, sides: [SideId; 2], evidence: Evidence) {
        let check = evidence.check();
        if self
            .measurements
            .doubts(cell, sides)
            .all(|it| it.check != check)
        {
            self.change(MeasurementUpdate::Finding(Finding::Doubt(Doubt {
                check,
                cell,
                sides,
                evidence,
                is_accepted: self.plan().spec.accept.contains(&check),
            })));
        }
    }

    /// Returns whether the baseline and at least one candidate are still in the run.
    pub fn can_give_a_result(&self) -> bool {
        let is_still_in_run = |side| !self.measurements.has_failed_everywhere(side);
        is_still_in_run(SideId::A) && self.plan().candidates().any(is_still_in_run)
    }

    /// Returns a launch's kernel times with the run's kernel ids, adding any new kernels to the
    /// run.
    pub fn register_kernel_times(
        &mut self,
        result: &LaunchResult,
        redactor: &Redactor,
    ) -> Box<[KernelTime]> {
        let keeps_timelines = self.plan().spec.explain;
        let with_an_id = |(kernel, time): &(Kernel, KernelTime)| KernelTime {
            kernel: KernelId(self.kernels.insert_full(kernel.clone()).0),
            timeline: time.timeline.filter(|_| keeps_timelines),
            ..*time
        };
        let times = result.values.kernels.iter().map(with_an_id).collect();
        let new_kernels = self.kernels.iter().skip(self.measurements.kernels.len());
        let new_kernels = Vec::from_iter(new_kernels.map(|it| Kernel {
            name: redactor.redact_name(&it.name),
            parameters: redactor.redact_name(&it.parameters),
            ..it.clone()
        }));
        if !new_kernels.is_empty() {
            self.change(MeasurementUpdate::Kernels(new_kernels));
        }
        times
    }

    /// Returns a launch's values as samples of the run's metrics, adding any new metrics to the
    /// run. If the run's GPUs are unknown, they are taken from the devices that the launch printed.
    pub fn register_samples(
        &mut self,
        result: &LaunchResult,
        purpose: LaunchPurpose,
        redactor: &Redactor,
    ) -> Result<Vec<Sample>, LaunchError> {
        if self.measurements.machine.gpus.is_empty() && !result.output_to_compare.devices.is_empty()
        {
            let mut machine = self.measurements.machine.clone();
            machine.gpus = result.output_to_compare.devices.iter().cloned().collect();
            self.change(MeasurementUpdate::Machine(machine));
        }
        let named_samples = &result.values.samples;
        let mut samples = Vec::with_capacity(named_samples.len());
        let mut outcome = named_samples.iter().try_for_each(|named| {
            samples.push(self.metrics.register_sample(named, redactor)?);
            Ok(())
        });
        let goal = self.plan().spec.search_goal.as_ref();
        if outcome.is_ok() && goal.is_some_and(|it| it.metric.as_deref() == Some(GEOMETRIC_MEAN)) {
            if purpose == LaunchPurpose::Prime {
                self.suite_mean.narrow_to(&samples, self.metrics.all());
            } else if let Some(mean) = self.suite_mean.of(&samples, self.metrics.all()) {
                let registered = self.metrics.register_sample(&mean, redactor);
                outcome = registered.map(|it| samples.push(it));
            }
        }
        for id in self.metrics.all().keys() {
            if self.measurements.metrics.get(id) != Some(&self.metrics.all()[id]) {
                self.change(MeasurementUpdate::Metric(
                    id,
                    self.metrics.all()[id].clone(),
                ));
            }
        }
        samples.sort_by_key(|sample| sample.metric);
        outcome.map(|()| samples)
    }
}

impl<L: Launcher> MeasurementSession<'_, L> {
    pub fn start_method(&self) -> StartMethod {
        self.launcher.start_method(self.plan())
    }

    /// Lets the launcher set the machine up for what the first launches have shown.
    pub async fn adapt_machine(&mut self) {
        let adapted = self
            .launcher
            .adapt_machine(&self.measurements.machine)
            .await;
        if let Some(machine) = adapted.filter(|it| *it != self.measurements.machine) {
            self.change(MeasurementUpdate::Machine(machine));
        }
    }
}

/// Returns `time` in seconds, rounded down to the millisecond.
pub fn rounded_seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}
