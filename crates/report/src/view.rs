//! Wraps a record and its rows with the queries and formatted values that reports need. Every
//! output format goes through these views, so that all of them show the same results in the same
//! words.

use crate::trend;
use bench_core::analysis::gate;
use bench_core::model::units::DisplayScale;
use bench_core::model::{
    Cell, CellId, Comparison, GateOutcome, KernelTime, Launch, Measurements, Metric, Plan, Record,
    RecordStatus, Row, SideId, Verdict,
};
use bench_core::words::{self, FormattedChange};
use std::collections::HashMap;

/// A read-only view of one run's record, with the helpers that all report formats share.
pub struct RecordView<'a> {
    pub record: &'a Record,
    pub measurements: &'a Measurements,
    pub plan: &'a Plan,
    /// The name of the record's machine. A suffix such as `#2` makes it unique within the report.
    pub machine_name: String,
    /// Whether the report covers other records besides this one.
    pub is_one_of_several: bool,
    /// Whether those records are all from this machine, and of other commits.
    pub is_part_of_a_trend: bool,
}

/// A view of one result, for reports: one candidate compared with the baseline, on one metric in
/// one cell.
#[derive(Clone, Copy)]
pub struct RowView<'a> {
    record: &'a Record,
    pub row: &'a Row,
    pub comparison: &'a Comparison,
}

/// Whether the run is of profanity2, whose result block is parsed by its users' scripts.
pub fn keeps_its_layout(plan: &Plan) -> bool {
    plan.program.name == "profanity2"
}

impl<'a> RecordView<'a> {
    /// Creates a view of each record in a report, and gives each a unique machine name.
    pub fn all(records: &'a [Record]) -> Vec<RecordView<'a>> {
        let mut counts: HashMap<String, usize> = HashMap::new();
        let (mut views, is_a_trend) = (Vec::new(), trend::is_shown_by(records));
        for record in records {
            let mut view = RecordView {
                record,
                measurements: &record.measurements,
                plan: record.plan(),
                machine_name: String::new(),
                is_one_of_several: records.len() > 1,
                is_part_of_a_trend: is_a_trend,
            };
            let names = [record.measurements.machine.name.clone(), view.hardware()];
            let name = names
                .into_iter()
                .find(|name| !name.is_empty())
                .unwrap_or("machine".into());
            let count = counts.entry(name.clone()).or_default();
            *count += 1;
            view.machine_name = if *count > 1 {
                format!("{name}#{count}")
            } else {
                name
            };
            views.push(view);
        }
        views
    }

    /// Returns what tells this record from the report's others: its machine, or its date and commit.
    pub fn label(&self) -> String {
        match self.is_part_of_a_trend {
            true => format!(
                "{}, {}",
                trend::date(self),
                self.plan.sides[SideId::B].short_commit()
            ),
            false => self.machine_name.clone(),
        }
    }

    /// Describes the machine's GPUs, as in `2 x RTX 3060`, or its CPU if it has no GPU.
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

    pub fn results(&self) -> impl Iterator<Item = RowView<'a>> + use<'a> {
        let record = self.record;
        record
            .assessment
            .compared()
            .map(move |(row, comparison)| RowView {
                record,
                row,
                comparison,
            })
    }

    /// Returns the results if the run finished, and none otherwise, since partial results must not
    /// be acted on.
    pub fn final_results(&self) -> impl Iterator<Item = RowView<'a>> + use<'a> {
        let is_complete = self.record.status() == RecordStatus::Complete;
        self.results().take_while(move |_| is_complete)
    }

    /// Returns the results that a report shows in full. In a sweep, these are only the results of
    /// the final cell, which compares each side at its best settings.
    pub fn headline_results(&self) -> impl Iterator<Item = RowView<'a>> + use<'a> {
        let best = self.best_cell();
        self.results()
            .filter(move |result| best.is_none_or(|best| result.row.cell == best))
    }

    /// Returns a sweep's final cell, in which each side is measured again at its best settings.
    pub fn best_cell(&self) -> Option<CellId> {
        let (id, cell) = self.plan.cells.last_key_value()?;
        (*cell == Cell::Best).then_some(id)
    }

    /// Returns a function that lists a launch's GPU kernels, each with its name in the report's
    /// kernel table and its seconds per call. Kernels that are not in the table are left out.
    pub fn kernel_times(&self) -> impl Fn(&Launch) -> Vec<(&'a str, f64)> {
        let mut names = HashMap::new();
        for row in &self.record.assessment.kernels {
            let summaries = [(SideId::A, row.a), (row.side, row.b)].into_iter();
            names.extend(
                summaries.filter_map(|(side, it)| Some(((side, it?.kernel), row.name.as_str()))),
            );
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

    /// Returns a notice that the run is partial or has no result, which reports show before any
    /// value. It is `None` for a complete run.
    pub fn status_note(&self) -> Option<String> {
        match self.record.status() {
            RecordStatus::Complete => None,
            RecordStatus::Partial => Some(format!(
                "Partial: the run was cut short after {} launches.",
                self.launch_count()
            )),
            RecordStatus::Failed if self.measurements.failures.is_empty() => {
                let what = if self.plan.is_sweep() { "cell" } else { "row" };
                Some(format!(
                    "No result: no {what} was measured on both A and a candidate."
                ))
            }
            RecordStatus::Failed => Some("No result.".to_owned()),
        }
    }

    /// Returns the message of each side's failure. A message may have several lines.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        let failures = self.measurements.failures.iter();
        failures.map(|failure| format!("failed: {}", words::side_failure(self.plan, failure)))
    }

    pub fn warnings(&self) -> Vec<String> {
        [
            words::rows::warnings(self.record),
            words::run_warnings(self.record),
        ]
        .concat()
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = [
            words::run_notes(self.record),
            words::rows::notes(self.record),
        ]
        .concat();
        let contradicts_its_medians = |it: &RowView| {
            let [a, b] = [it.comparison.a.median, it.comparison.b.median];
            let (change, of_medians) = (it.comparison.delta_pct, 100.0 * (b / a - 1.0));
            change * of_medians < 0.0 && change.abs().min(of_medians.abs()) > 0.5
        };
        if let Some(result) = self.headline_results().find(contradicts_its_medians) {
            notes.push(format!(
                "the change in {} and its medians point in opposite directions. Trust the change: it \
                 compares launches that ran close together, which cancels the machine's drift",
                self.measurements.metrics[result.row.metric].name
            ));
        }
        notes.extend(crate::functions::problem(self));
        if self.measurements.times_kernels() {
            notes.push(
                "this is the GPU's time for one call of a kernel, not the program's whole speed"
                    .to_owned(),
            );
        }
        notes
    }

    /// Returns the gate's outcome for the whole run, if the results shown in full do not tell it: if the
    /// gate requires a gain, if another cell of a sweep does worse, or if some results are missing.
    pub fn overall_gate_note(&self) -> Option<String> {
        let gate = self.plan.spec.gate()?;
        match gate.min_gain_pct {
            Some(_) if self.results().next().is_none() => None,
            Some(gain) => Some(words::gate_with_gain(self.record, gate, gain)),
            None => self.worse_than_shown().map(String::from),
        }
    }

    fn worse_than_shown(&self) -> Option<&'static str> {
        let worst = self.results().filter_map(|it| it.gate()).max();
        if worst > self.headline_results().filter_map(|it| it.gate()).max() {
            return Some(match worst {
                Some(GateOutcome::Failed) => "FAILED as a whole, in another cell",
                _ => "undecided as a whole, in another cell",
            });
        }
        let all_passed = self
            .results()
            .all(|result| result.gate() == Some(GateOutcome::Passed));
        let lacks_results =
            self.record.missing_results() > 0 && self.measurements.failures.is_empty();
        (all_passed && lacks_results).then_some("undecided, since not every row has a result")
    }
}

impl<'a> RowView<'a> {
    pub fn metric(&self) -> &'a Metric {
        &self.record.measurements.metrics[self.row.metric]
    }

    pub fn cell(&self) -> &'a Cell {
        &self.record.plan().cells[self.row.cell]
    }

    pub fn verdict(&self) -> Verdict {
        self.comparison.verdict
    }

    /// Returns the unit prefix with which to show both medians, chosen to suit the smaller non-zero
    /// one.
    pub fn scale(&self) -> DisplayScale {
        let (a, b) = (self.comparison.a.median, self.comparison.b.median);
        DisplayScale::fitting(
            if a.min(b) == 0.0 { a.max(b) } else { a.min(b) },
            &self.metric().unit,
        )
    }

    /// Returns a label such as `B vs A`, preceded by the metric's name if the run has several.
    pub fn caption(&self) -> String {
        match self.record.measurements.metrics.len() {
            1 => format!("{} vs A", self.row.side),
            _ => format!("{}: {} vs A", self.metric().name, self.row.side),
        }
    }

    pub fn formatted_change(&self) -> FormattedChange {
        let change = FormattedChange::of(self.comparison, self.record.plan().spec.schedule);
        match keeps_its_layout(self.record.plan()) {
            true => change.always_in_percent(),
            false => change,
        }
    }

    pub fn delta(&self) -> String {
        self.formatted_change().delta()
    }

    pub fn interval(&self) -> String {
        self.formatted_change().interval()
    }

    /// Returns the two ends of the confidence interval, in percent. Without an interval, both are
    /// the estimated change.
    pub fn bounds(&self) -> [f64; 2] {
        self.comparison
            .interval
            .map_or([self.comparison.delta_pct; 2], |it| {
                [it.low_pct, it.high_pct]
            })
    }

    /// Returns this result's cells in a table: the verdict, the change, its interval, the
    /// baseline's median and the candidate's median.
    pub fn table_cells(&self) -> [String; 5] {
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
        let whole_gate = self
            .record
            .plan()
            .spec
            .gate()
            .filter(|it| it.min_gain_pct.is_some());
        let outcome = whole_gate.map(|it| gate::of_record(self.record, it));
        let has_passed = outcome.or_else(|| self.gate()) == Some(GateOutcome::Passed);
        let early_pass =
            words::early_pass_caveat(self.comparison.b.launches).filter(|_| has_passed);
        early_pass
            .into_iter()
            .chain(self.comparison.notes.iter().map(words::finding))
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> + use<'a> {
        self.comparison.warnings.iter().map(words::finding)
    }

    /// Returns whether this result has lost no more than the run's gate allows, if it had one.
    pub fn gate(&self) -> Option<GateOutcome> {
        let gate = self.record.plan().spec.gate()?;
        gate::of_row(self.record, self.row, gate.max_loss_pct)
    }

    /// Where a gain is required, `overall_gate_note` says all but which of several rows have lost.
    pub fn gate_sentence(&self) -> Option<String> {
        let (gate, outcome) = (self.record.plan().spec.gate()?, self.gate()?);
        let names_a_loss = outcome == GateOutcome::Failed && self.record.assessment.rows.len() > 1;
        (gate.min_gain_pct.is_none() || names_a_loss)
            .then(|| words::gate(outcome, gate.max_loss_pct))
    }
}
