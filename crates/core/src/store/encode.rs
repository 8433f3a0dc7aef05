//! Converts the in-memory model to the newest stored format, for records and for journal lines.
//! Findings, conclusions and failures are stored both as typed values and as sentences. Variables
//! are stored with their secrets hidden.

use super::format1 as file;
use super::typed::StoredTypedValue;
use crate::model::{
    Cell, CellState, Comparison, DEFAULT_MAX_TIME, FailureReason, FailureScope, GeometricMean,
    GpuReadings, Launch, LaunchPurpose, Machine, MeasuredProgram, MeasurementUpdate, Measurements,
    Metric, Plan, Record, ResultLineStyle, Row, RowOutcome, Schedule, Side, SideFailure,
    SideSummary, TimerSource,
};
use crate::words::{self, FormattedChange};
use serde::{Serialize, Serializer};

/// A list that is serialised straight from the iterator that the closure returns, so that a long
/// list is never copied into memory.
struct LazyList<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for LazyList<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

pub fn to_json(record: &Record) -> String {
    let measurements = &record.measurements;
    let plan = &measurements.plan;
    let cells = plan.cells.iter().zip(&measurements.cells);
    let file = file::StoredRecord {
        format: file::FORMAT,
        bench_version: plan.bench_version.clone(),
        id: plan.id.clone(),
        started: plan.started.clone(),
        status: record.status(),
        seconds: measurements.seconds,
        command: plan.command.clone(),
        subject: program(&plan.program),
        sides: plan.sides.iter().map(side).collect(),
        settings: settings(plan),
        machine: machine(&measurements.machine),
        metrics: measurements.metrics.iter().map(metric).collect(),
        cells: cells.map(|(planned, state)| cell(planned, state)).collect(),
        launches: LazyList(|| measurements.measured().map(launch)),
        unmeasured: measurements
            .launches
            .iter()
            .filter_map(unmeasured)
            .collect(),
        traced: measurements
            .launches
            .iter()
            .filter(|it| it.purpose == LaunchPurpose::Trace)
            .map(launch)
            .collect(),
        kernels: measurements.kernels.raw.clone(),
        kernel_table: record.assessment.kernels.clone(),
        kernel_code: measurements.code.clone(),
        profile: measurements.profile.clone(),
        software: measurements.software.raw.clone(),
        failures: measurements
            .failures
            .iter()
            .map(|it| failure(plan, it))
            .collect(),
        warnings: record.run_findings().map(words::finding).collect(),
        typed_warnings: StoredTypedValue::list(record.run_findings()),
        results: LazyList(|| {
            record
                .assessment
                .compared()
                .map(|(row, it)| comparison(measurements, row, it))
        }),
        geometric_means: record.assessment.means.iter().map(mean).collect(),
        one_of_several: measurements.machine.other_machines_in_run > 0,
        other_machines: if plan.result_lines_carry_counts {
            measurements.machine.other_machines_in_run
        } else {
            0
        },
        uneven_rows: record
            .assessment
            .rows
            .iter()
            .filter_map(one_sided_row)
            .collect(),
        counts_its_lines: plan.result_lines_carry_counts,
        lacks_results: measurements.is_from_incomplete_log,
        identical_to_baseline: plan.identical_to_baseline.clone(),
        alignment_flag: plan.function_alignment_flag.clone(),
    };
    serde_json::to_string(&file).expect("a record is plain data")
}

/// Converts an update to the journal line that stores it.
pub fn update(plan: &Plan, update: &MeasurementUpdate) -> file::StoredMeasurementUpdate {
    use file::StoredMeasurementUpdate as Stored;
    match update {
        MeasurementUpdate::Machine(new) => Stored::Machine(machine(new)),
        MeasurementUpdate::Metric(id, new) => Stored::Metric(id.0, metric(new)),
        MeasurementUpdate::Cell(id, state) => Stored::Cell(id.0, cell(&plan.cells[*id], state)),
        MeasurementUpdate::Kernels(new) => Stored::Kernels(new.clone()),
        MeasurementUpdate::Code(new) => Stored::Code(new.clone()),
        MeasurementUpdate::Profile(new) => Stored::Profile(new.clone()),
        MeasurementUpdate::Software(new) => Stored::Software(new.raw.clone()),
        MeasurementUpdate::Launch(new) if new.purpose == LaunchPurpose::Trace => {
            Stored::Traced(launch(new))
        }
        MeasurementUpdate::Launch(new) => match unmeasured(new) {
            Some(unmeasured) => Stored::Unmeasured(unmeasured),
            None => Stored::Launch(launch(new)),
        },
        MeasurementUpdate::Restart(cell) => Stored::Restart(*cell),
        MeasurementUpdate::Failure(new) => Stored::Failure(failure(plan, new)),
        MeasurementUpdate::Finding(finding) => Stored::Finding {
            sentence: words::finding(finding),
            typed: StoredTypedValue::of(finding),
        },
    }
}

fn mean(mean: &GeometricMean) -> file::StoredGeometricMean {
    file::StoredGeometricMean {
        cell: mean.cell,
        side: mean.side,
        rows: mean.metric_count,
        better: mean.better,
        delta_pct: mean.delta_pct,
        interval: mean.interval,
        verdict: mean.verdict,
    }
}

fn program(program: &MeasuredProgram) -> file::StoredProgram {
    file::StoredProgram {
        name: program.name.clone(),
        repository: program.repository.clone(),
        recipe_origin: program.recipe_origin.clone(),
        recipe: program.recipe.clone(),
        hash_rate_fields: program.result_line_style == ResultLineStyle::HashRates,
        timer_advice: program.timer_advice.clone(),
    }
}

pub fn side(side: &Side) -> file::StoredSide {
    file::StoredSide {
        revision: side.revision.clone(),
        commit: side.commit.clone(),
        variant: side.variant.shown(),
        label: side.label.clone(),
        build: side.build.clone(),
        changed_timers: side.changed_timers.clone(),
        recipe_table: side.recipe_table.clone(),
    }
}

fn settings(plan: &Plan) -> file::StoredSettings {
    let (repeats, max_time) = match plan.spec.schedule {
        Schedule::Fixed { repeats } => (Some(repeats), None),
        // A precision of 0 marks a record rebuilt from result lines. Its time limit is unknown, so
        // the default is not filled in.
        Schedule::Adaptive { max_time, .. } if plan.precision_pct == 0.0 => (None, max_time),
        Schedule::Adaptive { max_time, .. } => (None, max_time.or(Some(DEFAULT_MAX_TIME))),
    };
    file::StoredSettings {
        repeats,
        precision_pct: plan.precision_pct,
        margin_pct: plan.margin_pct,
        max_time_s: max_time.map(|time| time.as_secs_f64()),
        fail_if_slower_pct: plan.spec.fail_if_slower_pct,
        require_faster_pct: plan.spec.require_faster_pct,
        label: plan.spec.label.clone(),
        allow_missing: plan.spec.allow_missing.clone(),
        order: plan.ordering.map(|ordering| ordering.order),
        seed: plan
            .ordering
            .filter(|_| repeats.is_none())
            .map(|ordering| ordering.seed),
        staged: plan.is_staged,
        vars: plan.vars.shown(),
    }
}

fn machine(machine: &Machine) -> file::StoredMachine {
    file::StoredMachine {
        name: machine.name.clone(),
        system: machine.system.clone(),
        cpu: machine.cpu.clone(),
        gpus: machine.gpus.clone(),
        driver: machine.driver.clone(),
        pinned_cpus: machine.pinned_cpus.clone(),
        rental: machine.rental.map(|rental| file::StoredRental {
            machine_id: rental.machine_id,
            share: rental.gpu_share,
            dollars_per_hour: rental.dollars_per_hour,
            dollars: rental.dollars,
        }),
    }
}

fn metric(metric: &Metric) -> file::StoredMetric {
    file::StoredMetric {
        name: metric.name.clone(),
        unit: metric.unit.clone(),
        better: metric.better,
        our_clock: metric.timer_source == TimerSource::Bench,
        primary: metric.primary,
    }
}

fn cell(cell: &Cell, state: &CellState) -> file::StoredCell {
    let mut winners: Vec<_> = state.best_cells.iter().copied().collect();
    // The format identifies a sweep's final cell by a non-empty `winners` list, so the list needs a
    // placeholder until each side's best cell is known.
    if *cell == Cell::Best && winners.is_empty() {
        winners.push(None);
    }
    file::StoredCell {
        vars: cell.vars().shown(),
        winners,
        unsupported: state.unsupported.clone(),
        warmup_s: state.warmup_s,
        window_s: state.window_s,
        tuned: state.tuned_vars.shown(),
        ending: state.ending,
    }
}

fn launch(launch: &Launch) -> file::StoredLaunch {
    let samples = launch.samples.iter().map(|sample| file::StoredSample {
        metric: sample.metric,
        value: sample.value,
        step: sample.step,
        events: sample.events,
        trend: sample.trend,
        hidden: sample.hidden,
        by_our_clock: sample.by_our_clock,
    });
    file::StoredLaunch {
        cell: launch.cell,
        side: launch.side,
        start_s: launch.start_s,
        seconds: launch.seconds,
        startup_s: launch.startup_s,
        samples: samples.collect(),
        skipped: launch.unusable_readings,
        matches: launch.reader_counts.clone(),
        gpu: launch.gpu.as_ref().map(|gpu| Box::new(gpu_readings(gpu))),
        cpu_s: launch.usage.cpu_s,
        memory_mb: launch.usage.peak_memory_mb,
        kernels: launch.kernels.clone(),
    }
}

fn gpu_readings(gpu: &GpuReadings) -> file::StoredGpuReadings {
    file::StoredGpuReadings {
        clock_mhz: gpu.clock_mhz,
        memory_clock_mhz: gpu.memory_clock_mhz,
        temperature_c: gpu.temperature_c,
        power_w: gpu.power_w,
        memory_mb: gpu.peak_memory_mb,
        throttled: gpu.throttle_reasons.clone(),
        shared: gpu.used_by_another_process,
    }
}

/// Converts a verification or priming launch. Returns `None` for a measured or traced one.
fn unmeasured(launch: &Launch) -> Option<file::StoredUnmeasuredLaunch> {
    let purpose = match launch.purpose {
        LaunchPurpose::Verify => file::StoredLaunchPurpose::Verify,
        LaunchPurpose::Prime | LaunchPurpose::Profile => file::StoredLaunchPurpose::Prime,
        LaunchPurpose::Measure | LaunchPurpose::Trace => return None,
    };
    Some(file::StoredUnmeasuredLaunch {
        cell: launch.cell,
        side: launch.side,
        purpose,
        start_s: launch.start_s,
        seconds: launch.seconds,
    })
}

fn failure(plan: &Plan, failure: &SideFailure) -> file::StoredFailure {
    let cell = match failure.scope {
        FailureScope::Run => None,
        FailureScope::Cell(cell) => Some(cell),
    };
    file::StoredFailure {
        side: failure.side,
        cell,
        message: words::side_failure(plan, failure),
        typed_message: match &failure.reason {
            FailureReason::Launch(launch) => StoredTypedValue::of(launch),
            FailureReason::Sentence(_) => StoredTypedValue(None),
        },
    }
}

/// Converts a row whose metric only one of the two sides reported, in some rounds or in all.
/// Returns `None` for any other row.
fn one_sided_row(row: &Row) -> Option<file::StoredOneSidedRow> {
    let Row {
        cell,
        metric,
        side,
        rounds_missing,
        ..
    } = *row;
    let added = matches!(row.outcome, RowOutcome::OnlyInCandidate);
    (added || rounds_missing > 0).then_some(file::StoredOneSidedRow {
        cell,
        metric,
        side,
        added,
        rounds_lacking: rounds_missing,
    })
}

fn comparison(
    measurements: &Measurements,
    row: &Row,
    comparison: &Comparison,
) -> file::StoredComparison {
    let summary = |it: SideSummary| file::StoredSideSummary {
        median: it.median,
        spread_pct: it.spread_pct,
        launches: it.launches,
    };
    file::StoredComparison {
        cell: row.cell,
        metric: row.metric,
        side: row.side,
        a: summary(comparison.a),
        b: summary(comparison.b),
        delta_pct: comparison.delta_pct,
        interval: comparison.interval,
        gate_interval: comparison.gate_interval,
        decimals: FormattedChange::of(comparison, measurements.plan.spec.schedule).decimals,
        verdict: comparison.verdict,
        conclusion: words::conclusion(measurements, row, comparison),
        typed_conclusion: StoredTypedValue::of(&comparison.conclusion),
        notes: comparison.notes.iter().map(words::finding).collect(),
        typed_notes: StoredTypedValue::list(&comparison.notes),
        warnings: comparison.warnings.iter().map(words::finding).collect(),
        typed_warnings: StoredTypedValue::list(&comparison.warnings),
    }
}
