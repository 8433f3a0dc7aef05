//! Implements `bench run`, which measures a bundle of built revisions on this machine and saves the
//! record. Every comparison ends up in `measure_bundle`, whichever command or machine started it.
//! Inside a container, the results are also written to the log, from which the user's bench reads
//! them.

use super::output::OutputOptions;
use bench_core::analysis::{self, gate};
use bench_core::model::{
    Finding, Machine, Measurements, Plan, Record, RecordStatus, RunEvent, RunSpec, Schedule,
};
use bench_read::recipe::{GpuApi, Recipe};
use bench_report::header;
use bench_runner::bundle::{Bundle, CacheWarmth, contents, relocation};
use bench_runner::interrupt::Interrupt;
use bench_runner::launch::gpu;
use bench_runner::launch::gpu::check::NoGpuError;
use bench_runner::launch::gpu::telemetry::GpuTelemetry;
use bench_runner::launch::machine;
use bench_runner::launch::process::pinning;
use bench_runner::measure::{self, ProcessLauncher};
use bench_runner::progress::RunProgress;
use bench_runner::remote::container::{self, RestartRecordFile};
use bench_runner::remote::protocol::{self, RunnerFailure};
use bench_runner::remote::watchdog;

use anyhow::Result;
use bench_core::store::journal::Journal;
use bench_core::store::steps::JournalLogEncoder;
use bench_core::store::{packed, records};
use bench_core::{exit, folders, refuse, stats, words};
use bench_runner::console;
use bench_runner::lock;
use std::path::{Path, PathBuf};

/// Measures the bundle at `root` and returns the exit code. `spec` is a `Result` because invalid
/// options must be handled here too: in a container, the failure has to be reported to the user's
/// bench, and a rented machine still has to be shut down.
pub async fn run(
    root: &Path,
    spec: Result<RunSpec>,
    output: &OutputOptions,
    interrupt: &Interrupt,
) -> Result<u8> {
    let work = async { run_once(root, spec?, output, interrupt).await };
    if !container::is_in_image_or_job() {
        return work.await;
    }
    Ok(watchdog::run_with_watchdog(report_failure_to_host(work, interrupt), interrupt).await)
}

/// Awaits `work` and returns its exit code. If it fails, this prints a final, machine-readable line
/// that tells the user's bench, which is reading the log, that there is no result.
pub(super) async fn report_failure_to_host(
    work: impl Future<Output = Result<u8>>,
    interrupt: &Interrupt,
) -> u8 {
    work.await.unwrap_or_else(|error| {
        let failure = RunnerFailure {
            exit_code: exit::log(&error),
            lacks_a_gpu: error.is::<NoGpuError>(),
        };
        if interrupt.raised().is_none() {
            console::print_line(&failure.line());
        }
        failure.exit_code
    })
}

/// Measures the bundle and shows the result. A container that is restarted shows the result it
/// saved the first time instead of measuring again.
async fn run_once(
    root: &Path,
    mut spec: RunSpec,
    output: &OutputOptions,
    interrupt: &Interrupt,
) -> Result<u8> {
    output.check()?;
    output.refuse_overwriting_bundle(root)?;
    let saved = RestartRecordFile::locate(root, &spec);
    if let Some(saved) = &saved
        && let Some(record) = saved.load()
    {
        tracing::info!(
            "this container has already measured, at {}; to measure again, delete {}",
            record.plan().started,
            saved.path.display()
        );
        return present(&record, output, interrupt);
    }
    if let Some(time_left) = container::time_until(protocol::FINISH_BY_VARIABLE) {
        spec.finish_within(time_left);
    }
    let _lock = if root.is_dir() {
        Some(lock::folder(root, interrupt).await?)
    } else {
        None
    };
    let record = measure_bundle(&Bundle::open(root)?, &spec, output, interrupt).await?;
    if let Some(saved) = saved {
        saved.save(&record);
    }
    present(&record, output, interrupt)
}

/// Performs a whole run: makes a `Plan` from the `RunSpec`, launches the programs to collect
/// `Measurements`, and assesses them to give a `Record`. The caller must hold the bundle's lock.
pub async fn measure_bundle(
    bundle: &Bundle,
    spec: &RunSpec,
    output: &OutputOptions,
    interrupt: &Interrupt,
) -> Result<Record> {
    let recipe = &bundle.workload.recipe;
    let mut plan = measure::plan(spec, &bundle.manifest, &bundle.workload)?;
    // A step of a bisection or history prints no header and saves no record, because the search has
    // one of each for all its steps.
    let stands_alone = spec.aim.is_none();
    if stands_alone {
        print_header(&plan, bundle, output)?;
    }
    let _settled = relocation::relocate(&bundle.root, plan.sides.keys())?;

    plan.identical_to_baseline = contents::candidates_identical_to_baseline(bundle, &plan);
    plan.alignment_flag = contents::alignment_flag(bundle);
    let mut measurements = Measurements::new(plan);
    // Slurm gives each job its own GPUs, so another bench on the same node is no conflict.
    let may_be_shared = recipe.run.gpu.is_some() && !machine::is_in_a_slurm_job();
    let claim = may_be_shared.then(gpu::mark_in_use);
    measurements.findings = initial_findings(bundle, spec, claim.as_ref());
    if let Some(kind) = recipe.run.gpu
        && !spec.skip_gpu_check
    {
        interrupt.run_or_cancel(gpu::check::require(kind)).await?;
    }
    let telemetry = recipe
        .run
        .gpu
        .and_then(|kind| GpuTelemetry::open(visible_gpus(recipe, kind).as_deref()));
    let _unpin = pinning::AffinityGuard::save();
    measurements.machine = describe_and_pin_machine(recipe, spec, telemetry.as_ref());

    let mut journal = if stands_alone {
        start_journal(&measurements, output)?
    } else {
        None
    };
    let mut steps = output.is_followed_by_host.then(|| {
        let (steps, opening) = JournalLogEncoder::start(&measurements);
        output.info_printer()(&opening);
        steps
    });
    let cpus = measurements.machine.pinned_cpus.clone();
    let mut launcher = ProcessLauncher::new(bundle, spec, cpus, telemetry, interrupt);
    let mut progress = RunProgress::default();
    let mut listener = |measurements: &Measurements, event: RunEvent| {
        if let (RunEvent::Updated(change), Some((journal, _))) = (&event, &mut journal) {
            journal.append(&measurements.plan, change);
        }
        if let (RunEvent::Updated(change), Some(steps)) = (&event, &mut steps) {
            output.info_printer()(&steps.encode_change(&measurements.plan, change));
        }
        progress.show(measurements, &event);
    };
    let record = analysis::assess(
        measure::measure(measurements, recipe, &mut launcher, &mut listener).await,
    );
    if let Some((_, path)) = journal {
        save(&record, &path);
    }
    Ok(record)
}

/// Saves the record at `path`. If that fails, it tries the data folder, which may be on another
/// disk that is not full.
fn save(record: &Record, path: &Path) {
    let Err(error) = records::save(record, path) else {
        return;
    };
    let default_path = records::default_path(&folders::data(), record.plan());
    let advice = if default_path != path && records::save(record, &default_path).is_ok() {
        format!("the record is at {} instead", default_path.display())
    } else {
        "the record is lost, but for what the journal there holds; make room".to_owned()
    };
    exit::report_lost_output(&anyhow::anyhow!("{error:#}; {advice}"));
}

fn print_header(plan: &Plan, bundle: &Bundle, output: &OutputOptions) -> Result<()> {
    let recipe = &bundle.workload.recipe;
    if !recipe.runs_until_stopped() && plan.spec.window.or(plan.spec.warmup).is_some() {
        tracing::info!(
            "--seconds and --warmup do not apply: this program ends by itself, so the whole launch is the sample"
        );
    }
    let description = bundle.workload.describe(plan, &bundle.manifest)?;
    output.info_printer()(&header::render(
        plan,
        &bundle.manifest,
        &description,
        recipe.runs_until_stopped(),
    ));
    if container::is_in_image_or_job() && output.json.is_none() {
        let rounds = match plan.spec.schedule {
            Schedule::Fixed { repeats } => repeats,
            Schedule::Adaptive { .. } => 2 * stats::min_rounds(plan.order()),
        };
        let metrics = recipe.metrics.len();
        protocol::warn_if_too_long(plan, metrics, packed::expected_lines(plan, rounds, metrics));
    }
    Ok(())
}

/// Returns the warnings that are known before the first launch, including those from the build.
fn initial_findings(
    bundle: &Bundle,
    spec: &RunSpec,
    claim: Option<&gpu::GpuUseLock>,
) -> Vec<Finding> {
    let mut new = Vec::new();
    if claim.is_some_and(|claim| claim.is_shared) {
        new.push(Finding::AnotherBenchOnTheGpu);
    }
    // Uneven caches matter only on the fixed schedule. The adaptive one fills every side's caches
    // with a priming launch first.
    if spec.schedule.is_fixed()
        && !CacheWarmth::of(&bundle.root).is_equally_warm(bundle.manifest.sides.keys())
    {
        new.push(Finding::UnevenCaches);
    }
    for finding in &new {
        tracing::warn!("{}", words::finding(finding));
    }
    [bundle.manifest.warnings.clone(), new].concat()
}

/// Returns `CUDA_VISIBLE_DEVICES` as the measured program will see it, if the program uses CUDA or
/// OpenCL. NVIDIA's OpenCL driver obeys that variable too.
fn visible_gpus(recipe: &Recipe, kind: GpuApi) -> Option<String> {
    const NAME: &str = "CUDA_VISIBLE_DEVICES";
    let list = recipe.run.env.get(NAME).cloned().or(folders::env_var(NAME));
    list.filter(|_| matches!(kind, GpuApi::Cuda | GpuApi::Opencl))
}

/// Describes this machine and, if pinning is enabled, reserves the CPUs that the measured programs
/// will be pinned to.
fn describe_and_pin_machine(
    recipe: &Recipe,
    spec: &RunSpec,
    telemetry: Option<&GpuTelemetry>,
) -> Machine {
    let mut machine = machine::describe(telemetry);
    if spec.pin.unwrap_or(recipe.run.pinning.by_default) {
        let near = telemetry
            .map(GpuTelemetry::cpus_near_gpu)
            .unwrap_or_default();
        match pinning::reserve(
            &near,
            recipe.run.pinning.cpus_per_gpu * machine.gpus.len().max(1),
        ) {
            Ok(cpus) => machine.pinned_cpus = cpus,
            Err(reason) => tracing::info!("not pinning: {reason}"),
        }
    }
    machine
}

/// Starts the run's journal, and returns it with the path where the record will be saved. Returns
/// `None` if the data folder cannot be written, in which case the run continues unsaved; a full
/// disk or an unwritable `--json` file is an error.
fn start_journal(
    measurements: &Measurements,
    output: &OutputOptions,
) -> Result<Option<(Journal, PathBuf)>> {
    let path = output
        .json
        .clone()
        .unwrap_or_else(|| records::default_path(&folders::data(), &measurements.plan));
    match Journal::start(measurements, &path) {
        Ok(journal) => Ok(Some((journal, path))),
        Err(error) if output.json.is_some() => {
            refuse!("{error:#}; give --json a file that can be written")
        }
        Err(error) if folders::is_out_of_space(&error) => Err(anyhow::anyhow!(
            "{error:#}; make room, or give --json a file on another disk"
        )),
        Err(error) => {
            tracing::warn!("{error:#}; no record will be kept unless you pass --json FILE");
            Ok(None)
        }
    }
}

/// Shows a record that this process measured, and returns the exit code for it.
pub fn present(record: &Record, output: &OutputOptions, interrupt: &Interrupt) -> Result<u8> {
    let is_inside = container::is_in_image_or_job();
    if is_inside {
        let lines = packed::lines(record);
        if output.json.is_none() {
            protocol::warn_if_too_long(
                record.plan(),
                record.measurements.metrics.len(),
                lines.len(),
            );
        }
        output.info_printer()(&(lines.join("\n") + "\n"));
    }
    output.present(std::slice::from_ref(record))?;
    let code = gate::exit_code(record, record.plan().spec.fail_if_slower_pct);
    match record.status() {
        RecordStatus::Partial => return Ok(interrupt.exit_code_or(code)),
        RecordStatus::Failed if is_inside => {
            output.info_printer()(
                &(RunnerFailure {
                    exit_code: code,
                    lacks_a_gpu: false,
                }
                .line()
                    + "\n"),
            );
        }
        RecordStatus::Failed | RecordStatus::Complete => {}
    }
    Ok(code)
}
