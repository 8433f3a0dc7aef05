//! Holds the state of a run while it is being measured. Every change to the measurements goes
//! through one method, which also reports it to a callback. That keeps the journal and the progress
//! display up to date.

use bench_core::model::{
    CellId, CellState, Change, Event, Finding, Kernel, KernelId, KernelTime, Measurements,
    PerMetric, Plan, Sample, SideId,
};
use bench_read::output::Observed;
use bench_read::readers::{Fault, MetricTable, Redactor};
use bench_read::recipe::Recipe;
use indexmap::IndexSet;
use std::time::Duration;

/// A callback that is told of each event in a run, along with the measurements so far.
pub type Listener<'a> = &'a mut dyn FnMut(&Measurements, Event);

/// The error when a signal, such as Ctrl-C, has ended the run early.
pub struct CutShort;

/// The state that all cells share during a run: the recipe, the launcher and the measurements so
/// far.
pub struct Session<'a, L> {
    pub recipe: &'a Recipe,
    pub launcher: &'a mut L,
    /// Changed only through `MeasurementSession::change`, so that the journal misses nothing.
    measurements: Measurements,
    listener: Listener<'a>,
    metrics: MetricTable,
    /// The run's kernels under their unredacted names, in the same order as in the measurements.
    kernels: IndexSet<Kernel>,
}

impl<'a, L> Session<'a, L> {
    pub fn new(
        measurements: Measurements,
        recipe: &'a Recipe,
        launcher: &'a mut L,
        listener: Listener<'a>,
    ) -> Self {
        Session {
            recipe,
            launcher,
            measurements,
            listener,
            metrics: MetricTable::default(),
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
        &self.metrics.selectors
    }

    pub fn change(&mut self, change: Change) {
        self.measurements.apply(change.clone());
        self.tell(Event::Changed(&change));
    }

    pub fn tell(&mut self, event: Event) {
        (self.listener)(&self.measurements, event);
    }

    pub fn change_cell(&mut self, cell: CellId, edit: impl FnOnce(&mut CellState)) {
        let mut state = self.measurements.cells[cell].clone();
        edit(&mut state);
        self.change(Change::Cell(cell, state));
    }

    /// Records `finding`, unless the run already has an identical one.
    pub fn warn(&mut self, finding: Finding) {
        if !self.measurements.findings.contains(&finding) {
            self.change(Change::Finding(finding));
        }
    }

    /// Returns whether the baseline and at least one candidate are still in the run.
    pub fn can_give_a_result(&self) -> bool {
        let is_in = |side| !self.measurements.has_failed_everywhere(side);
        is_in(SideId::A) && self.plan().candidates().any(is_in)
    }

    /// Returns a launch's kernel times with the run's kernel ids, adding any new kernels to the
    /// run.
    pub fn kernel_times(&mut self, result: &Observed, redactor: &Redactor) -> Box<[KernelTime]> {
        let with_an_id = |(kernel, time): &(Kernel, KernelTime)| KernelTime {
            kernel: KernelId(self.kernels.insert_full(kernel.clone()).0),
            ..*time
        };
        let times = result.figures.kernels.iter().map(with_an_id).collect();
        let new = self.kernels.iter().skip(self.measurements.kernels.len());
        let new = Vec::from_iter(new.map(|it| Kernel {
            name: redactor.name(&it.name),
            parameters: redactor.name(&it.parameters),
            ..it.clone()
        }));
        if !new.is_empty() {
            self.change(Change::Kernels(new));
        }
        times
    }

    /// Returns a launch's values as samples of the run's metrics, adding any new metrics to the
    /// run. If the run's GPUs are unknown, they are taken from the devices that the launch printed.
    pub fn samples(
        &mut self,
        result: &Observed,
        redactor: &Redactor,
    ) -> Result<Vec<Sample>, Fault> {
        if self.measurements.machine.gpus.is_empty() && !result.seen.devices.is_empty() {
            let mut machine = self.measurements.machine.clone();
            machine.gpus = result.seen.devices.iter().cloned().collect();
            self.change(Change::Machine(machine));
        }
        let readings = &result.figures.readings;
        let mut samples = Vec::with_capacity(readings.len());
        let outcome = readings.iter().try_for_each(|reading| {
            samples.push(self.metrics.sample(reading, redactor)?);
            Ok(())
        });
        for id in self.metrics.all().keys() {
            if self.measurements.metrics.get(id) != Some(&self.metrics.all()[id]) {
                self.change(Change::Metric(id, self.metrics.all()[id].clone()));
            }
        }
        samples.sort_by_key(|sample| sample.metric);
        outcome.map(|()| samples)
    }
}

/// Returns `time` in seconds, rounded down to the millisecond.
pub fn rounded(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}
