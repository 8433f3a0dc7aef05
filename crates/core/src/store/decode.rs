//! Converts a stored record to the in-memory model. The file may have been edited or damaged, so
//! every index in it is checked before it is used.

use super::format1 as file;
use super::typed::{StoredTypedValue, prefer_typed};
use crate::analysis;
use crate::model::{
    Cell, CellId, CellState, Comparison, Conclusion, FailureReason, FailureScope, Finding,
    GpuReadings, Launch, LaunchPurpose, MAX_SIDES, Machine, MeasuredProgram, MeasurementUpdate,
    Measurements, Metric, MetricId, OrderAndSeed, Plan, Record, RecordStatus, Rental,
    ResourceUsage, ResultLineStyle, Round, Row, RowOutcome, RunCompletion, RunSpec, Sample,
    Schedule, Side, SideFailure, SideId, SideSummary, TimerSource, UserText, Vars,
};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::time::Duration;

pub fn from_json(json: &str) -> Result<Record> {
    record(parse(json)?)
}

/// Parses a record's JSON without checking its indices. The format version is read first, so that a
/// newer record gives advice to upgrade rather than a parse error.
pub fn parse(json: &str) -> Result<file::StoredRecord> {
    /// The part of a saved file that is read first, to check its format version.
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let Versioned { format } = serde_json::from_str(json).context("not a whole bench record")?;
    if format > file::FORMAT {
        bail!(
            "this record has format {format}, and this bench reads up to {}; upgrade bench to \
             open it",
            file::FORMAT
        );
    }
    serde_json::from_str(json).context("the record is damaged")
}

/// Validates a stored record and converts it, keeping the results that it was saved with.
pub fn record(mut file: file::StoredRecord) -> Result<Record> {
    validate(&file)?;
    let rows = std::mem::take(&mut file.results)
        .into_iter()
        .map(row)
        .collect();
    Ok(analysis::with_stored_rows(measurements(file), rows))
}

/// Validates a stored record and converts only its measurements. This is for a run that ended
/// before its results were computed.
pub fn measurements_only(file: file::StoredRecord) -> Result<Measurements> {
    validate(&file)?;
    Ok(measurements(file))
}

/// The lengths of a record's lists, against which the indices in its other parts are checked.
struct IndexLimits {
    sides: usize,
    cells: usize,
    metrics: usize,
    kernels: usize,
}

impl IndexLimits {
    fn has(&self, side: SideId, cell: CellId) -> bool {
        side.0 < self.sides && cell.0 < self.cells
    }

    /// Whether the launch's indices are in range, and its values are usable.
    fn fits_launch(&self, launch: &file::StoredLaunch) -> bool {
        let are_samples_usable = launch
            .samples
            .iter()
            .all(|it| it.metric.0 < self.metrics && it.value >= 0.0 && it.hidden > -1.0);
        let are_kernels_usable = launch.kernels.iter().all(|it| {
            it.kernel.0 < self.kernels && it.calls > 0 && it.seconds > 0.0 && it.total_s > 0.0
        });
        self.has(launch.side, launch.cell) && are_samples_usable && are_kernels_usable
    }

    fn fits_failure(&self, failure: &file::StoredFailure) -> bool {
        let launch_cell = failure.typed_message.0.as_ref().map(|it| it.cell);
        let mut cells = failure.cell.into_iter().chain(launch_cell);
        failure.side.0 < self.sides && cells.all(|cell| cell.0 < self.cells)
    }

    fn fits_cell(&self, cell: &file::StoredCell) -> bool {
        cell.winners.iter().flatten().all(|it| it.0 < self.cells)
    }
}

/// Checks that every index in the record is in range, and that its values are usable.
fn validate(file: &file::StoredRecord) -> Result<()> {
    let limits = IndexLimits {
        sides: file.sides.len(),
        cells: file.cells.len(),
        metrics: file.metrics.len(),
        kernels: file.kernels.len(),
    };
    ensure!(
        (2..=MAX_SIDES).contains(&limits.sides),
        "the record is damaged: it has {} sides",
        limits.sides
    );
    for (index, launch) in file.launches.iter().chain(&file.traced).enumerate() {
        ensure!(
            limits.fits_launch(launch),
            "the record is damaged: launch {} does not fit the rest",
            index + 1
        );
    }
    let fits = [
        file.results
            .iter()
            .all(|it| limits.has(it.side, it.cell) && it.metric.0 < limits.metrics),
        file.unmeasured
            .iter()
            .all(|it| limits.has(it.side, it.cell)),
        file.failures.iter().all(|it| limits.fits_failure(it)),
        file.cells.iter().all(|it| limits.fits_cell(it)),
    ];
    ensure!(
        !fits.contains(&false),
        "the record is damaged: it names a side, cell or metric that it lacks"
    );
    Ok(())
}

/// Validates one line of a journal against the measurements so far, and converts it.
pub fn update(
    so_far: &Measurements,
    line: file::StoredMeasurementUpdate,
) -> Result<MeasurementUpdate> {
    use file::StoredMeasurementUpdate as Stored;
    let limits = IndexLimits {
        sides: so_far.plan.sides.len(),
        cells: so_far.cells.len(),
        metrics: so_far.metrics.len(),
        kernels: so_far.kernels.len(),
    };
    Ok(match line {
        Stored::Machine(new) => {
            MeasurementUpdate::Machine(machine(new, so_far.machine.other_machines_in_run))
        }
        Stored::Metric(index, new) => MeasurementUpdate::Metric(MetricId(index), metric(new)),
        Stored::Cell(index, new) if index < limits.cells && limits.fits_cell(&new) => {
            MeasurementUpdate::Cell(CellId(index), cell(new).1)
        }
        Stored::Kernels(new) => MeasurementUpdate::Kernels(new),
        Stored::Code(new) => MeasurementUpdate::Code(new),
        Stored::Profile(new) => MeasurementUpdate::Profile(new),
        Stored::Software(new) => MeasurementUpdate::Software(new.into()),
        Stored::Launch(new) if limits.fits_launch(&new) => {
            MeasurementUpdate::Launch(launch(new, LaunchPurpose::Measure))
        }
        Stored::Traced(new) if limits.fits_launch(&new) => {
            MeasurementUpdate::Launch(launch(new, LaunchPurpose::Trace))
        }
        Stored::Unmeasured(new) if limits.has(new.side, new.cell) => {
            MeasurementUpdate::Launch(unmeasured(new))
        }
        Stored::Restart(cell) => MeasurementUpdate::Restart(cell),
        Stored::Failure(new) if limits.fits_failure(&new) => {
            MeasurementUpdate::Failure(failure(new))
        }
        Stored::Finding { sentence, typed } => {
            MeasurementUpdate::Finding(typed.0.unwrap_or(Finding::Sentence(sentence)))
        }
        Stored::Warning(sentence) => MeasurementUpdate::Finding(Finding::Sentence(sentence)),
        Stored::Cell(..)
        | Stored::Launch(_)
        | Stored::Traced(_)
        | Stored::Unmeasured(_)
        | Stored::Failure(_) => {
            bail!("it does not fit the rest of the record")
        }
    })
}

fn measurements(file: file::StoredRecord) -> Measurements {
    let (cells, states) = file.cells.into_iter().map(cell).unzip();
    let plan = Plan {
        id: file.id,
        bench_version: file.bench_version,
        started: file.started,
        command: file.command,
        program: program(file.subject),
        sides: file.sides.into_iter().map(side).collect(),
        cells,
        spec: spec(&file.settings),
        precision_pct: file.settings.precision_pct,
        margin_pct: file.settings.margin_pct,
        ordering: file.settings.order.map(|order| OrderAndSeed {
            order,
            seed: file.settings.seed.unwrap_or_default(),
        }),
        vars: vars(file.settings.vars),
        is_staged: file.settings.staged,
        result_lines_carry_counts: file.counts_its_lines,
        identical_to_baseline: file.identical_to_baseline,
        function_alignment_flag: file.alignment_flag,
    };
    Measurements {
        plan,
        machine: machine(
            file.machine,
            file.other_machines.max(file.one_of_several.into()),
        ),
        is_from_incomplete_log: file.lacks_results,
        metrics: file.metrics.into_iter().map(metric).collect(),
        cells: states,
        kernels: file.kernels.into(),
        code: file.kernel_code,
        profile: file.profile,
        software: file.software.into(),
        launches: launches(file.launches, file.traced, file.unmeasured),
        failures: file.failures.into_iter().map(failure).collect(),
        findings: findings(file.typed_warnings, file.warnings),
        seconds: file.seconds,
        completion: match file.status {
            RecordStatus::Partial => RunCompletion::CutShort,
            RecordStatus::Complete | RecordStatus::Failed => RunCompletion::Finished,
        },
    }
}

/// Converts stored variables. They are safe to show, since their secrets were hidden before the
/// record was saved.
fn vars(vars: file::StoredVars) -> Vars {
    vars.into_iter()
        .map(|(name, value)| (name, UserText::public(value)))
        .collect()
}

pub fn findings(typed: Vec<StoredTypedValue<Finding>>, sentences: Vec<String>) -> Vec<Finding> {
    prefer_typed(typed, sentences, Finding::Sentence)
}

fn program(program: file::StoredProgram) -> MeasuredProgram {
    MeasuredProgram {
        name: program.name,
        repository: program.repository,
        recipe_origin: program.recipe_origin,
        reader: program.recipe["workload"].as_str().map(String::from),
        recipe: program.recipe,
        result_line_style: if program.hash_rate_fields {
            ResultLineStyle::HashRates
        } else {
            ResultLineStyle::Values
        },
        timer_advice: program.timer_advice,
    }
}

pub fn side(side: file::StoredSide) -> Side {
    Side {
        revision: side.revision,
        commit: side.commit,
        variant: vars(side.variant),
        label: side.label,
        build: side.build,
        changed_timers: side.changed_timers,
        recipe_table: side.recipe_table,
    }
}

/// Rebuilds the run's options from the few that a record stores. The rest get their defaults.
fn spec(settings: &file::StoredSettings) -> RunSpec {
    let max_time = settings
        .max_time_s
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let schedule = match settings.repeats {
        Some(repeats) => Schedule::Fixed { repeats },
        None => Schedule::Adaptive {
            precision_pct: None,
            max_time,
        },
    };
    RunSpec {
        schedule,
        fail_if_slower_pct: settings.fail_if_slower_pct,
        require_faster_pct: settings.require_faster_pct,
        label: settings.label.clone(),
        allow_missing: settings.allow_missing.clone(),
        ..RunSpec::default()
    }
}

fn machine(machine: file::StoredMachine, other_machines_in_run: usize) -> Machine {
    Machine {
        name: machine.name,
        system: machine.system,
        cpu: machine.cpu,
        gpus: machine.gpus,
        driver: machine.driver,
        pinned_cpus: machine.pinned_cpus,
        rental: machine.rental.map(|rental| Rental {
            machine_id: rental.machine_id,
            gpu_share: rental.share,
            dollars_per_hour: rental.dollars_per_hour,
            dollars: rental.dollars,
        }),
        other_machines_in_run,
    }
}

fn metric(metric: file::StoredMetric) -> Metric {
    Metric {
        name: metric.name,
        unit: metric.unit,
        better: metric.better,
        timer_source: if metric.our_clock {
            TimerSource::Bench
        } else {
            TimerSource::Program
        },
        primary: metric.primary,
    }
}

fn cell(cell: file::StoredCell) -> (Cell, CellState) {
    let planned = if !cell.winners.is_empty() {
        Cell::Best
    } else if cell.vars.is_empty() {
        Cell::Only
    } else {
        Cell::Swept(vars(cell.vars))
    };
    let state = CellState {
        best_cells: cell.winners.into(),
        unsupported: cell.unsupported,
        warmup_s: cell.warmup_s,
        window_s: cell.window_s,
        tuned_vars: vars(cell.tuned),
        ending: cell.ending,
    };
    (planned, state)
}

/// Merges a record's three lists of launches into one in time order, and numbers the rounds. Traced
/// launches come after all measured ones.
fn launches(
    measured: Vec<file::StoredLaunch>,
    traced: Vec<file::StoredLaunch>,
    unmeasured_launches: Vec<file::StoredUnmeasuredLaunch>,
) -> Vec<Launch> {
    let mut all = Vec::with_capacity(measured.len() + unmeasured_launches.len());
    let mut unmeasured_launches = unmeasured_launches.into_iter().map(unmeasured).peekable();
    let measured = measured.into_iter().map(|it| (it, LaunchPurpose::Measure));
    for (next, purpose) in measured.chain(traced.into_iter().map(|it| (it, LaunchPurpose::Trace))) {
        while let Some(earlier) = unmeasured_launches.next_if(|other| other.start_s <= next.start_s)
        {
            all.push(earlier);
        }
        all.push(launch(next, purpose));
    }
    all.extend(unmeasured_launches);
    number_rounds(&mut all);
    all
}

/// Gives each launch its round, which is not stored. A side's nth measured launch in a cell belongs
/// to round n, and so does its nth traced launch.
pub fn number_rounds(launches: &mut [Launch]) {
    let mut rounds: BTreeMap<_, Round> = BTreeMap::new();
    for launch in launches {
        let is_traced = launch.purpose == LaunchPurpose::Trace;
        if is_traced || launch.purpose == LaunchPurpose::Measure {
            let round = rounds
                .entry((launch.cell, launch.side, is_traced))
                .or_default();
            round.0 += 1;
            launch.round = *round;
        }
    }
}

/// Converts a measured or traced launch. Its round is left for `number_rounds` to fill in.
fn launch(launch: file::StoredLaunch, purpose: LaunchPurpose) -> Launch {
    let samples = launch.samples.into_iter().map(|sample| Sample {
        metric: sample.metric,
        value: sample.value,
        step: sample.step,
        events: sample.events,
        trend: sample.trend,
        hidden: sample.hidden,
        by_our_clock: sample.by_our_clock,
    });
    Launch {
        cell: launch.cell,
        side: launch.side,
        round: Round::default(),
        purpose,
        usage: ResourceUsage {
            cpu_s: launch.cpu_s,
            peak_memory_mb: launch.memory_mb,
        },
        kernels: launch.kernels,
        start_s: launch.start_s,
        seconds: launch.seconds,
        startup_s: launch.startup_s,
        samples: samples.collect(),
        unusable_readings: launch.skipped,
        reader_counts: launch.matches,
        gpu: launch.gpu.map(|gpu| GpuReadings {
            clock_mhz: gpu.clock_mhz,
            memory_clock_mhz: gpu.memory_clock_mhz,
            temperature_c: gpu.temperature_c,
            power_w: gpu.power_w,
            peak_memory_mb: gpu.memory_mb,
            throttle_reasons: gpu.throttled,
            used_by_another_process: gpu.shared,
        }),
    }
}

fn unmeasured(launch: file::StoredUnmeasuredLaunch) -> Launch {
    Launch {
        cell: launch.cell,
        side: launch.side,
        round: Round::BEFORE_THE_FIRST,
        purpose: match launch.purpose {
            file::StoredLaunchPurpose::Verify => LaunchPurpose::Verify,
            file::StoredLaunchPurpose::Prime => LaunchPurpose::Prime,
        },
        start_s: launch.start_s,
        seconds: launch.seconds,
        ..Launch::default()
    }
}

fn failure(failure: file::StoredFailure) -> SideFailure {
    SideFailure {
        side: failure.side,
        scope: failure.cell.map_or(FailureScope::Run, FailureScope::Cell),
        reason: match failure.typed_message.0 {
            Some(launch) => FailureReason::Launch(launch),
            None => FailureReason::Sentence(failure.message),
        },
    }
}

fn row(result: file::StoredComparison) -> Row {
    let summary = |it: file::StoredSideSummary| SideSummary {
        median: it.median,
        spread_pct: it.spread_pct,
        launches: it.launches,
    };
    let comparison = Comparison {
        a: summary(result.a),
        b: summary(result.b),
        delta_pct: result.delta_pct,
        interval: result.interval,
        gate_interval: result.gate_interval,
        stored_decimals: Some(result.decimals),
        verdict: result.verdict,
        conclusion: result
            .typed_conclusion
            .0
            .unwrap_or(Conclusion::Sentence(result.conclusion)),
        notes: findings(result.typed_notes, result.notes),
        warnings: findings(result.typed_warnings, result.warnings),
    };
    Row {
        cell: result.cell,
        metric: result.metric,
        side: result.side,
        outcome: RowOutcome::Compared(Box::new(comparison)),
        rounds_missing: 0,
    }
}
