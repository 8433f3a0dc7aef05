//! A record as every format shows it.

use crate::analysis::gate;
use crate::model::units::Scale;
use crate::model::{
    Cell, CellId, Comparison, Gate, KernelTime, Launch, Measurements, Metric, Plan, Record, Row,
    SideId, Status, Verdict,
};
use crate::words::{self, Percents};
use std::collections::HashMap;

pub struct View<'a> {
    pub record: &'a Record,
    pub measurements: &'a Measurements,
    pub plan: &'a Plan,
    /// Differs from that of every other record in the report.
    pub machine: String,
    /// Whether the report has other records.
    pub is_one_of_several: bool,
}

/// A row that was compared.
#[derive(Clone, Copy)]
pub struct ResultView<'a> {
    record: &'a Record,
    pub row: &'a Row,
    pub comparison: &'a Comparison,
}

impl<'a> View<'a> {
    pub fn all(records: &'a [Record]) -> Vec<View<'a>> {
        let mut counts: HashMap<String, usize> = HashMap::new();
        let mut views = Vec::new();
        for record in records {
            let mut view = View {
                record,
                measurements: &record.measurements,
                plan: record.plan(),
                machine: String::new(),
                is_one_of_several: records.len() > 1,
            };
            let names = [record.measurements.machine.name.clone(), view.hardware()];
            let name = names
                .into_iter()
                .find(|name| !name.is_empty())
                .unwrap_or("machine".into());
            let count = counts.entry(name.clone()).or_default();
            *count += 1;
            view.machine = if *count > 1 {
                format!("{name}#{count}")
            } else {
                name
            };
            views.push(view);
        }
        views
    }

    /// `2 x RTX 3060`
    pub fn hardware(&self) -> String {
        let machine = &self.measurements.machine;
        match machine.gpus.as_slice() {
            [] => machine.cpu.clone(),
            [first, _, ..] if machine.gpus.iter().all(|gpu| gpu == first) => {
                format!("{} x {first}", machine.gpus.len())
            }
            gpus => gpus.join(", "),
        }
    }

    pub fn results(&self) -> impl Iterator<Item = ResultView<'a>> + use<'a> {
        let record = self.record;
        record
            .assessment
            .compared()
            .map(move |(row, comparison)| ResultView {
                record,
                row,
                comparison,
            })
    }

    /// Only a finished run's results may be acted on.
    pub fn final_results(&self) -> impl Iterator<Item = ResultView<'a>> + use<'a> {
        let is_complete = self.record.status() == Status::Complete;
        self.results().take_while(move |_| is_complete)
    }

    /// The results that are shown in full: in a sweep, those of the winners.
    pub fn headline_results(&self) -> impl Iterator<Item = ResultView<'a>> + use<'a> {
        let best = self.best_cell();
        self.results()
            .filter(move |result| best.is_none_or(|best| result.row.cell == best))
    }

    pub fn best_cell(&self) -> Option<CellId> {
        let (id, cell) = self.plan.cells.last_key_value()?;
        (*cell == Cell::Best).then_some(id)
    }

    /// The kernels of the table that a launch ran, each by the name of its row, with its time for one call.
    pub fn kernel_times(&self) -> impl Fn(&Launch) -> Vec<(&'a str, f64)> {
        let mut names = HashMap::new();
        for row in &self.record.assessment.kernels {
            let own = [(SideId::A, row.a), (row.side, row.b)].into_iter();
            names
                .extend(own.filter_map(|(side, it)| Some(((side, it?.kernel), row.name.as_str()))));
        }
        move |launch| {
            let named =
                |time: &KernelTime| Some((*names.get(&(launch.side, time.kernel))?, time.seconds));
            launch.kernels.iter().filter_map(named).collect()
        }
    }

    pub fn launch_count(&self) -> usize {
        self.measurements.measured().count()
    }

    /// What the reader must know before any figure.
    pub fn status_note(&self) -> Option<String> {
        match self.record.status() {
            Status::Complete => None,
            Status::Partial => Some(format!(
                "Partial: the run was cut short after {} launches.",
                self.launch_count()
            )),
            Status::Failed if self.measurements.failures.is_empty() => {
                let what = if self.plan.is_sweep() { "cell" } else { "row" };
                Some(format!(
                    "No result: no {what} was measured on both A and a candidate."
                ))
            }
            Status::Failed => Some("No result.".to_owned()),
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        [
            words::rows::warnings(self.record),
            words::run_warnings(self.record),
        ]
        .concat()
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = words::rows::notes(self.record);
        if self.measurements.times_kernels() {
            notes.push(
                "this is the GPU's time for one call of a kernel, not the program's whole speed"
                    .to_owned(),
            );
        }
        notes
    }

    /// Where the results that are shown in full would pass the gate, and something else holds it.
    pub fn gate_beyond_the_headline(&self) -> Option<&'static str> {
        self.plan.spec.fail_if_slower_pct?;
        let worst = self.results().filter_map(|it| it.gate()).max();
        if worst > self.headline_results().filter_map(|it| it.gate()).max() {
            return Some(match worst {
                Some(Gate::Failed) => "FAILED as a whole, in another cell",
                _ => "undecided as a whole, in another cell",
            });
        }
        let all_passed = self
            .results()
            .all(|result| result.gate() == Some(Gate::Passed));
        let is_held = self.record.gaps() > 0 && self.measurements.failures.is_empty();
        (all_passed && is_held).then_some("undecided, since not every row has a result")
    }
}

impl<'a> ResultView<'a> {
    pub fn metric(&self) -> &'a Metric {
        &self.record.measurements.metrics[self.row.metric]
    }

    pub fn cell(&self) -> &'a Cell {
        &self.record.plan().cells[self.row.cell]
    }

    pub fn verdict(&self) -> Verdict {
        self.comparison.verdict
    }

    pub fn scale(&self) -> Scale {
        let (a, b) = (self.comparison.a.median, self.comparison.b.median);
        Scale::fitting(
            if a.min(b) == 0.0 { a.max(b) } else { a.min(b) },
            &self.metric().unit,
        )
    }

    /// `B vs A`, with the metric where there are several.
    pub fn caption(&self) -> String {
        match self.record.measurements.metrics.len() {
            1 => format!("{} vs A", self.row.side),
            _ => format!("{}: {} vs A", self.metric().name, self.row.side),
        }
    }

    fn percents(&self) -> Percents {
        Percents::of(self.comparison, self.record.plan().spec.schedule)
    }

    pub fn delta(&self) -> String {
        self.percents().delta()
    }

    pub fn interval(&self) -> String {
        self.percents().interval()
    }

    /// The interval's ends, or the change twice.
    pub fn bounds(&self) -> [f64; 2] {
        self.comparison
            .interval
            .map_or([self.comparison.delta_pct; 2], |it| {
                [it.low_pct, it.high_pct]
            })
    }

    /// The cells of a table: verdict, change, interval, and the two medians.
    pub fn figures(&self) -> [String; 5] {
        let scale = self.scale();
        let (a, b) = (
            scale.show(self.comparison.a.median),
            scale.show(self.comparison.b.median),
        );
        [
            self.verdict().to_string(),
            self.delta(),
            self.interval(),
            a,
            b,
        ]
    }

    pub fn conclusion(&self) -> String {
        words::conclusion(&self.record.measurements, self.row, self.comparison)
    }

    pub fn notes(&self) -> impl Iterator<Item = String> + use<'a> {
        let has_passed = self.gate() == Some(Gate::Passed);
        let early_pass = words::early_pass(self.comparison.b.launches).filter(|_| has_passed);
        early_pass
            .into_iter()
            .chain(self.comparison.notes.iter().map(words::finding))
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> + use<'a> {
        self.comparison.warnings.iter().map(words::finding)
    }

    /// What the record's own gate says, if it has one.
    pub fn gate(&self) -> Option<Gate> {
        gate::of_row(
            self.record,
            self.row,
            self.record.plan().spec.fail_if_slower_pct?,
        )
    }

    pub fn gate_sentence(&self) -> Option<String> {
        Some(words::gate(
            self.gate()?,
            self.record.plan().spec.fail_if_slower_pct?,
        ))
    }
}
