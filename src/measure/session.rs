//! The state of a run while it goes on.

use crate::launch::Observed;
use crate::model::{
    CellId, CellState, Change, Event, Finding, Kernel, KernelId, KernelTime, Measurements,
    PerMetric, Plan, Sample, SideId,
};
use crate::readers::{Fault, MetricTable, Redactor};
use crate::recipe::Recipe;
use indexmap::IndexSet;
use std::time::Duration;

pub type Listener<'a> = &'a mut dyn FnMut(&Measurements, Event);

/// A signal has ended the run.
pub struct CutShort;

pub struct Session<'a, L> {
    pub recipe: &'a Recipe,
    pub launcher: &'a mut L,
    /// Changed only through [`Session::change`], so that the journal misses nothing.
    measurements: Measurements,
    listener: Listener<'a>,
    metrics: MetricTable,
    /// As the probe named them, in the order of the run's.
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

    pub fn warn(&mut self, finding: Finding) {
        if !self.measurements.findings.contains(&finding) {
            self.change(Change::Finding(finding));
        }
    }

    pub fn can_give_a_result(&self) -> bool {
        let is_in = |side| !self.measurements.has_failed_everywhere(side);
        is_in(SideId::A) && self.plan().candidates().any(is_in)
    }

    /// A launch's times of the run's kernels, which they may add to.
    pub fn kernel_times(&mut self, observed: &Observed, redactor: &Redactor) -> Box<[KernelTime]> {
        let with_an_id = |(kernel, time): &(Kernel, KernelTime)| KernelTime {
            kernel: KernelId(self.kernels.insert_full(kernel.clone()).0),
            ..*time
        };
        let times = observed.figures.kernels.iter().map(with_an_id).collect();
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

    /// A launch's readings as samples of the run's metrics, which they may add to.
    pub fn samples(
        &mut self,
        observed: &Observed,
        redactor: &Redactor,
    ) -> Result<Vec<Sample>, Fault> {
        if self.measurements.machine.gpus.is_empty() && !observed.seen.devices.is_empty() {
            let mut machine = self.measurements.machine.clone();
            machine.gpus = observed.seen.devices.iter().cloned().collect();
            self.change(Change::Machine(machine));
        }
        let readings = &observed.figures.readings;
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

/// Seconds, to the millisecond.
pub fn rounded(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}
