//! Converts the in-memory model to the newest stored format, for records and for journal lines.
//! Findings and conclusions are stored as English sentences, and variables with their secrets
//! hidden.

use super::format1 as file;
use crate::model::{
    Cell, CellState, Change, Clock, Comparison, DEFAULT_MAX_TIME, Failure, GpuReadings, Launch,
    LineFields, Machine, Mean, Measurements, Metric, Outcome, Plan, Purpose, Record, Row, Schedule,
    Scope, Side, Subject, Summary,
};
use crate::words::{self, Percents};
use serde::{Serialize, Serializer};

/// A list that is serialised straight from the iterator that the closure returns, so that a long
/// list is never copied into memory.
struct Lazily<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Lazily<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

pub fn to_json(record: &Record) -> String {
    let measurements = &record.measurements;
    let plan = &measurements.plan;
    let cells = plan.cells.iter().zip(&measurements.cells);
    let file = file::Record {
        format: file::FORMAT,
        bench_version: plan.bench_version.clone(),
        id: plan.id.clone(),
        started: plan.started.clone(),
        status: record.status(),
        seconds: measurements.seconds,
        command: plan.command.clone(),
        subject: subject(&plan.subject),
        sides: plan.sides.iter().map(side).collect(),
        settings: settings(plan),
        machine: machine(&measurements.machine),
        metrics: measurements.metrics.iter().map(metric).collect(),
        cells: cells.map(|(planned, state)| cell(planned, state)).collect(),
        launches: Lazily(|| measurements.measured().map(launch)),
        unmeasured: measurements
            .launches
            .iter()
            .filter_map(unmeasured)
            .collect(),
        traced: measurements
            .launches
            .iter()
            .filter(|it| it.purpose == Purpose::Trace)
            .map(launch)
            .collect(),
        kernels: measurements.kernels.raw.clone(),
        kernel_table: record.assessment.kernels.clone(),
        failures: measurements.failures.iter().map(failure).collect(),
        warnings: words::run_warnings(record),
        results: Lazily(|| {
            record
                .assessment
                .compared()
                .map(|(row, it)| comparison(measurements, row, it))
        }),
        geometric_means: record.assessment.means.iter().map(mean).collect(),
        one_of_several: measurements.machine.other_machines > 0,
        other_machines: if plan.counts_its_lines {
            measurements.machine.other_machines
        } else {
            0
        },
        uneven_rows: record
            .assessment
            .rows
            .iter()
            .filter_map(uneven_row)
            .collect(),
        counts_its_lines: plan.counts_its_lines,
        lacks_results: measurements.lacks_results,
    };
    serde_json::to_string(&file).expect("a record is plain data")
}

pub fn change(plan: &Plan, change: &Change) -> file::Change {
    match change {
        Change::Machine(new) => file::Change::Machine(machine(new)),
        Change::Metric(id, new) => file::Change::Metric(id.0, metric(new)),
        Change::Cell(id, state) => file::Change::Cell(id.0, cell(&plan.cells[*id], state)),
        Change::Kernels(new) => file::Change::Kernels(new.clone()),
        Change::Launch(new) if new.purpose == Purpose::Trace => file::Change::Traced(launch(new)),
        Change::Launch(new) => match unmeasured(new) {
            Some(unmeasured) => file::Change::Unmeasured(unmeasured),
            None => file::Change::Launch(launch(new)),
        },
        Change::Restart(cell) => file::Change::Restart(*cell),
        Change::Failure(new) => file::Change::Failure(failure(new)),
        Change::Finding(finding) => file::Change::Warning(words::finding(finding)),
    }
}

fn mean(mean: &Mean) -> file::Mean {
    file::Mean {
        cell: mean.cell,
        side: mean.side,
        rows: mean.rows,
        better: mean.better,
        delta_pct: mean.delta_pct,
        interval: mean.interval,
        verdict: mean.verdict,
    }
}

fn subject(subject: &Subject) -> file::Subject {
    file::Subject {
        name: subject.name.clone(),
        repository: subject.repository.clone(),
        recipe_origin: subject.recipe_origin.clone(),
        recipe: subject.recipe.clone(),
        hash_rate_fields: subject.line_fields == LineFields::HashRates,
        timer_advice: subject.timer_advice.clone(),
    }
}

pub fn side(side: &Side) -> file::Side {
    file::Side {
        revision: side.revision.clone(),
        commit: side.commit.clone(),
        variant: side.variant.shown(),
        build: side.build.clone(),
        changed_timers: side.changed_timers.clone(),
    }
}

fn settings(plan: &Plan) -> file::Settings {
    let (repeats, max_time) = match plan.spec.schedule {
        Schedule::Fixed { repeats } => (Some(repeats), None),
        // A precision of 0 marks a record rebuilt from result lines. Its time limit is unknown, so
        // the default is not filled in.
        Schedule::Adaptive { max_time, .. } if plan.precision_pct == 0.0 => (None, max_time),
        Schedule::Adaptive { max_time, .. } => (None, max_time.or(Some(DEFAULT_MAX_TIME))),
    };
    file::Settings {
        repeats,
        precision_pct: plan.precision_pct,
        margin_pct: plan.margin_pct,
        max_time_s: max_time.map(|time| time.as_secs_f64()),
        fail_if_slower_pct: plan.spec.fail_if_slower_pct,
        allow_missing: plan.spec.allow_missing.clone(),
        order: plan.turns.map(|turns| turns.order),
        seed: plan
            .turns
            .filter(|_| repeats.is_none())
            .map(|turns| turns.seed),
        staged: plan.is_staged,
        vars: plan.vars.shown(),
    }
}

fn machine(machine: &Machine) -> file::Machine {
    file::Machine {
        name: machine.name.clone(),
        system: machine.system.clone(),
        cpu: machine.cpu.clone(),
        gpus: machine.gpus.clone(),
        driver: machine.driver.clone(),
        pinned_cpus: machine.pinned_cpus.clone(),
        rental: machine.rental.map(|rental| file::Rental {
            machine_id: rental.machine_id,
            share: rental.share,
            dollars_per_hour: rental.dollars_per_hour,
            dollars: rental.dollars,
        }),
    }
}

fn metric(metric: &Metric) -> file::Metric {
    file::Metric {
        name: metric.name.clone(),
        unit: metric.unit.clone(),
        better: metric.better,
        our_clock: metric.clock == Clock::Ours,
        primary: metric.primary,
    }
}

fn cell(cell: &Cell, state: &CellState) -> file::Cell {
    let mut winners: Vec<_> = state.winners.iter().copied().collect();
    // The format identifies a sweep's best cell by a non-empty `winners` list, so the list needs a
    // placeholder until the winners are known.
    if *cell == Cell::Best && winners.is_empty() {
        winners.push(None);
    }
    file::Cell {
        vars: cell.vars().shown(),
        winners,
        unsupported: state.unsupported.clone(),
        warmup_s: state.warmup_s,
        window_s: state.window_s,
        tuned: state.tuned.shown(),
        ending: state.ending,
    }
}

fn launch(launch: &Launch) -> file::Launch {
    let samples = launch.samples.iter().map(|sample| file::Sample {
        metric: sample.metric,
        value: sample.value,
        step: sample.step,
        events: sample.events,
        trend: sample.trend,
        hidden: sample.hidden,
        by_our_clock: sample.by_our_clock,
    });
    file::Launch {
        cell: launch.cell,
        side: launch.side,
        start_s: launch.start_s,
        seconds: launch.seconds,
        startup_s: launch.startup_s,
        samples: samples.collect(),
        skipped: launch.skipped,
        matches: launch.tallies.clone(),
        gpu: launch.gpu.as_ref().map(|gpu| Box::new(gpu_readings(gpu))),
        cpu_s: launch.usage.cpu_s,
        memory_mb: launch.usage.memory_mb,
        kernels: launch.kernels.clone(),
    }
}

fn gpu_readings(gpu: &GpuReadings) -> file::GpuReadings {
    file::GpuReadings {
        clock_mhz: gpu.clock_mhz,
        memory_clock_mhz: gpu.memory_clock_mhz,
        temperature_c: gpu.temperature_c,
        power_w: gpu.power_w,
        memory_mb: gpu.memory_mb,
        throttled: gpu.throttled.clone(),
        shared: gpu.shared,
    }
}

/// Converts a verification or priming launch. Returns `None` for a measured or traced one.
fn unmeasured(launch: &Launch) -> Option<file::Unmeasured> {
    let purpose = match launch.purpose {
        Purpose::Verify => file::Purpose::Verify,
        Purpose::Prime => file::Purpose::Prime,
        Purpose::Measure | Purpose::Trace => return None,
    };
    Some(file::Unmeasured {
        cell: launch.cell,
        side: launch.side,
        purpose,
        start_s: launch.start_s,
        seconds: launch.seconds,
    })
}

fn failure(failure: &Failure) -> file::Failure {
    let cell = match failure.scope {
        Scope::Run => None,
        Scope::Cell(cell) => Some(cell),
    };
    file::Failure {
        side: failure.side,
        cell,
        message: failure.message.clone(),
    }
}

/// Converts a row whose metric only one of the two sides reported, in some rounds or in all.
/// Returns `None` for any other row.
fn uneven_row(row: &Row) -> Option<file::UnevenRow> {
    let Row {
        cell,
        metric,
        side,
        rounds_lacking,
        ..
    } = *row;
    let added = matches!(row.outcome, Outcome::Added);
    (added || rounds_lacking > 0).then_some(file::UnevenRow {
        cell,
        metric,
        side,
        added,
        rounds_lacking,
    })
}

fn comparison(measurements: &Measurements, row: &Row, comparison: &Comparison) -> file::Comparison {
    let summary = |it: Summary| file::Summary {
        median: it.median,
        spread_pct: it.spread_pct,
        launches: it.launches,
    };
    file::Comparison {
        cell: row.cell,
        metric: row.metric,
        side: row.side,
        a: summary(comparison.a),
        b: summary(comparison.b),
        delta_pct: comparison.delta_pct,
        interval: comparison.interval,
        gate_interval: comparison.gate_interval,
        decimals: Percents::of(comparison, measurements.plan.spec.schedule).decimals,
        verdict: comparison.verdict,
        conclusion: words::conclusion(measurements, row, comparison),
        notes: comparison.notes.iter().map(words::finding).collect(),
        warnings: comparison.warnings.iter().map(words::finding).collect(),
    }
}
