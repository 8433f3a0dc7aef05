//! Implements `bench run`, which measures a bundle of built revisions on this machine and saves the
//! record. Every comparison ends up in `measure_bundle`, whichever command or machine started it.
//! Inside a container, the results are also written to the log, from which the user's bench reads
//! them.

use super::output::Output;
use bench_core::analysis::{self, gate};
use bench_core::model::{
    Event, Finding, Machine, Measurements, Plan, Record, RunSpec, Schedule, Status,
};
use bench_read::recipe::{Gpu, Recipe};
use bench_report::header;
use bench_runner::bundle::{Bundle, Warmth, contents, relocation};
use bench_runner::interrupt::Interrupt;
use bench_runner::launch::gpu;
use bench_runner::launch::gpu::check::NoGpu;
use bench_runner::launch::gpu::telemetry::Telemetry;
use bench_runner::launch::machine;
use bench_runner::launch::process::pinning;
use bench_runner::measure::{self, ProcessLauncher};
use bench_runner::progress::Progress;
use bench_runner::remote::container::{self, SavedRun};
use bench_runner::remote::protocol::{self, NoResult};
use bench_runner::remote::watchdog;

use anyhow::Result;
use bench_core::store::journal::Journal;
use bench_core::store::steps::Steps;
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
    output: &Output,
    interrupt: &Interrupt,
) -> Result<u8> {
    let work = async { run_once(root, spec?, output, interrupt).await };
    if !container::is_inside() {
        return work.await;
    }
    Ok(watchdog::beside(telling_the_host(work, interrupt), interrupt).await)
}

/// Awaits `work` and returns its exit code. If it fails, this prints a final, machine-readable line
/// that tells the user's bench, which is reading the log, that there is no result.
pub(super) async fn telling_the_host(
    work: impl Future<Output = Result<u8>>,
    interrupt: &Interrupt,
) -> u8 {
    work.await.unwrap_or_else(|error| {
        let failure = NoResult {
            exit_code: exit::log(&error),
            lacks_a_gpu: error.is::<NoGpu>(),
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
    output: &Output,
    interrupt: &Interrupt,
) -> Result<u8> {
    output.check()?;
    output.spare_the_bundle(root)?;
    let saved = SavedRun::of(root, &spec);
    if let Some(saved) = &saved
        && let Some(record) = saved.record()
    {
        tracing::info!(
            "this container has already measured, at {}; to measure again, delete {}",
            record.plan().started,
            saved.path.display()
        );
        return present(&record, output, interrupt);
    }
    if let Some(time_left) = container::time_until(protocol::FINISH_BY) {
        spec.finish_within(time_left);
    }
    let _lock = if root.is_dir() {
        Some(lock::folder(root, interrupt).await?)
    } else {
        None
    };
    let record = measure_bundle(&Bundle::open(root)?, &spec, output, interrupt).await?;
    if let Some(saved) = saved {
        saved.keep(&record);
    }
    present(&record, output, interrupt)
}

/// Performs a whole run: makes a `Plan` from the `RunSpec`, launches the programs to collect
/// `Measurements`, and assesses them to give a `Record`. The caller must hold the bundle's lock.
pub async fn measure_bundle(
    bundle: &Bundle,
    spec: &RunSpec,
    output: &Output,
    interrupt: &Interrupt,
) -> Result<Record> {
    let recipe = &bundle.workload.recipe;
    let mut plan = measure::plan(spec, &bundle.manifest, &bundle.workload)?;
    // A step of a bisection or history prints no header and saves no record, because the search has
    // one of each for all its steps.
    let stands_alone = spec.aim.is_none();
    if stands_alone {
        announce(&plan, bundle, output)?;
    }
    let _settled = relocation::settle(&bundle.root, plan.sides.keys())?;

    plan.twins = contents::twins(bundle, &plan);
    plan.alignment_flag = contents::alignment_flag(bundle);
    let mut measurements = Measurements::new(plan);
    // Slurm gives each job its own GPUs, so another bench on the same node is no conflict.
    let may_be_shared = recipe.run.gpu.is_some() && !machine::is_in_a_slurm_job();
    let claim = may_be_shared.then(gpu::announce_use);
    measurements.findings = first_findings(bundle, spec, claim.as_ref());
    if let Some(kind) = recipe.run.gpu
        && !spec.skip_gpu_check
    {
        interrupt.or(gpu::check::require(kind)).await?;
    }
    let telemetry = recipe
        .run
        .gpu
        .and_then(|kind| Telemetry::open(visible_cards(recipe, kind).as_deref()));
    let _unpin = pinning::Unpin::later();
    measurements.machine = take_the_machine(recipe, spec, telemetry.as_ref());

    let mut journal = if stands_alone {
        start_journal(&measurements, output)?
    } else {
        None
    };
    let mut steps = output.is_followed.then(|| {
        let (steps, opening) = Steps::start(&measurements);
        output.aside()(&opening);
        steps
    });
    let cpus = measurements.machine.pinned_cpus.clone();
    let mut launcher = ProcessLauncher::new(bundle, spec, cpus, telemetry, interrupt);
    let mut progress = Progress::default();
    let mut listener = |measurements: &Measurements, event: Event| {
        if let (Event::Changed(change), Some((journal, _))) = (&event, &mut journal) {
            journal.append(&measurements.plan, change);
        }
        if let (Event::Changed(change), Some(steps)) = (&event, &mut steps) {
            output.aside()(&steps.of_change(&measurements.plan, change));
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
    let default_path = records::usual_path(&folders::data(), record.plan());
    let advice = if default_path != path && records::save(record, &default_path).is_ok() {
        format!("the record is at {} instead", default_path.display())
    } else {
        "the record is lost, but for what the journal there holds; make room".to_owned()
    };
    exit::note_loss(&anyhow::anyhow!("{error:#}; {advice}"));
}

fn announce(plan: &Plan, bundle: &Bundle, output: &Output) -> Result<()> {
    let recipe = &bundle.workload.recipe;
    if !recipe.runs_until_stopped() && plan.spec.window.or(plan.spec.warmup).is_some() {
        tracing::info!(
            "--seconds and --warmup do not apply: this program ends by itself, so the whole launch is the sample"
        );
    }
    let description = bundle.workload.describe(plan, &bundle.manifest)?;
    output.aside()(&header::render(
        plan,
        &bundle.manifest,
        &description,
        recipe.runs_until_stopped(),
    ));
    if container::is_inside() && output.json.is_none() {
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
fn first_findings(bundle: &Bundle, spec: &RunSpec, claim: Option<&gpu::Claim>) -> Vec<Finding> {
    let mut new = Vec::new();
    if claim.is_some_and(|claim| claim.is_shared) {
        new.push(Finding::AnotherBenchOnTheGpu);
    }
    // Uneven caches matter only on the fixed schedule. The adaptive one fills every side's caches
    // with a priming launch first.
    if spec.schedule.is_fixed() && !Warmth::of(&bundle.root).is_even(bundle.manifest.sides.keys()) {
        new.push(Finding::UnevenCaches);
    }
    for finding in &new {
        tracing::warn!("{}", words::finding(finding));
    }
    [bundle.manifest.warnings.clone(), new].concat()
}

/// Returns `CUDA_VISIBLE_DEVICES` as the measured program will see it, if the program uses CUDA or
/// OpenCL. NVIDIA's OpenCL driver obeys that variable too.
fn visible_cards(recipe: &Recipe, kind: Gpu) -> Option<String> {
    const NAME: &str = "CUDA_VISIBLE_DEVICES";
    let list = recipe
        .run
        .env
        .get(NAME)
        .cloned()
        .or(folders::variable(NAME));
    list.filter(|_| matches!(kind, Gpu::Cuda | Gpu::Opencl))
}

/// Describes this machine and, if pinning is enabled, reserves the CPUs that the measured programs
/// will be pinned to.
fn take_the_machine(recipe: &Recipe, spec: &RunSpec, telemetry: Option<&Telemetry>) -> Machine {
    let mut machine = machine::describe(telemetry);
    if spec.pin.unwrap_or(recipe.run.pinning.by_default) {
        let near = telemetry.map(Telemetry::near_cpus).unwrap_or_default();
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
    output: &Output,
) -> Result<Option<(Journal, PathBuf)>> {
    let path = output
        .json
        .clone()
        .unwrap_or_else(|| records::usual_path(&folders::data(), &measurements.plan));
    match Journal::start(measurements, &path) {
        Ok(journal) => Ok(Some((journal, path))),
        Err(error) if output.json.is_some() => {
            refuse!("{error:#}; give --json a file that can be written")
        }
        Err(error) if folders::is_out_of_room(&error) => Err(anyhow::anyhow!(
            "{error:#}; make room, or give --json a file on another disk"
        )),
        Err(error) => {
            tracing::warn!("{error:#}; no record will be kept unless you pass --json FILE");
            Ok(None)
        }
    }
}

/// Shows a record that this process measured, and returns the exit code for it.
pub fn present(record: &Record, output: &Output, interrupt: &Interrupt) -> Result<u8> {
    let is_inside = container::is_inside();
    if is_inside {
        let lines = packed::lines(record);
        if output.json.is_none() {
            protocol::warn_if_too_long(
                record.plan(),
                record.measurements.metrics.len(),
                lines.len(),
            );
        }
        output.aside()(&(lines.join("\n") + "\n"));
    }
    output.present(std::slice::from_ref(record))?;
    let code = gate::exit_code(record, record.plan().spec.fail_if_slower_pct);
    match record.status() {
        Status::Partial => return Ok(interrupt.exit_code_or(code)),
        Status::Failed if is_inside => {
            output.aside()(
                &(NoResult {
                    exit_code: code,
                    lacks_a_gpu: false,
                }
                .line()
                    + "\n"),
            );
        }
        Status::Failed | Status::Complete => {}
    }
    Ok(code)
}
