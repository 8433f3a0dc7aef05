//! Performs a planned run of a bundle on this machine, and saves its record. It prepares the bundle
//! and the machine, runs the measuring loop while keeping a journal, and assesses the result. Every
//! comparison is measured here, whichever command or machine started it.

use crate::bundle::{Bundle, as_built, contents, relocation};
use crate::interrupt::Interrupt;
use crate::isolation::InputsSnapshot;
use crate::launch::process::pinning;
use crate::launch::{gpu, machine};
use crate::measure::{self, ProcessLauncher};
use crate::measure::{FirstLaunchReview, LaunchRequest, Launcher};
use crate::packages::{self, NotInstallable};
use crate::progress::RunProgressReporter;
use crate::saving::RecordDestination;
use anyhow::Result;
use bench_core::model::{
    CellId, FailedLaunch, FailureReason, FailureScope, Finding, LaunchError, MeasurementUpdate,
    Measurements, Plan, Record, RunCompletion, RunEvent, SideFailure, SideId,
};
use bench_core::model::{LaunchPurpose, Round, Vars};
use bench_core::store::journal_log::JournalLogEncoder;
use bench_core::{analysis, words};
use bench_read::output::LaunchResult;
use bench_read::readers::WindowMode;
use std::path::Path;
use std::time::Duration;

/// Launches the bundle's programs as `plan` says, and assesses the measurements to give a `Record`.
/// If there is a `print_step`, it receives each change to the measurements as log lines, for a host
/// that follows the run. The caller must hold the bundle's lock.
pub async fn measure_bundle(
    bundle: &Bundle,
    mut plan: Plan,
    destination: RecordDestination<'_>,
    print_step: Option<fn(&str)>,
    interrupt: &Interrupt,
) -> Result<Record> {
    let recipe = &bundle.workload.recipe;
    let telemetry = gpu::selection::check_and_open(bundle, &plan.spec);
    let telemetry = interrupt.run_or_cancel(telemetry).await?;
    gpu::selection::refuse_build_for_other_gpus(bundle, telemetry.as_ref())?;
    let _changes_guard = as_built::start_run(bundle, &machine::describe(telemetry.as_ref()))?;
    InputsSnapshot::refuse_if_spoilt(&bundle.root)?;
    let inputs = InputsSnapshot::take(&bundle.root);
    let _relocation_guard = relocation::relocate(&bundle.root, plan.sides.keys())?;
    let _environments = match packages::provide_for_sides(bundle, interrupt).await? {
        Ok(environments) => environments,
        Err((side, error)) => return without_packages(plan, side, error),
    };

    plan.identical_to_baseline = contents::candidates_identical_to_baseline(bundle, &plan);
    plan.function_alignment_flag = contents::alignment_flag(bundle).map(String::from);
    let spec = &plan.spec;
    let mut measurements = Measurements::new(plan.clone());
    // Slurm gives each job its own GPUs, so another bench on the same node is no conflict.
    let may_be_shared = recipe.run.gpu.is_some() && !machine::is_in_a_slurm_job();
    let gpu_lock = may_be_shared.then(|| gpu::mark_in_use(telemetry.as_ref()));
    measurements.findings = initial_findings(bundle, gpu_lock.as_ref());
    let _affinity_guard = pinning::BenchProcessAffinityGuard::save();
    measurements.machine = machine::describe(telemetry.as_ref());
    if spec.pin.or(recipe.run.pinning.by_default) == Some(true) {
        let cpus = machine::pin(
            &recipe.run.pinning,
            &measurements.machine,
            telemetry.as_ref(),
        );
        measurements.machine.pinned_cpus = cpus;
    }

    let mut journal = destination.start_journal(&measurements)?;
    let mut host_log = print_step.map(|print| {
        let (encoder, opening) = JournalLogEncoder::start(&measurements);
        print(&opening);
        (encoder, print)
    });
    let cpus = measurements.machine.pinned_cpus.clone();
    let mut launcher = ProcessLauncher::new(bundle, &plan, cpus, telemetry, interrupt);
    let mut progress = RunProgressReporter::default();
    let mut on_event = |measurements: &Measurements, event: RunEvent| {
        if let (RunEvent::Updated(update), Some(journal)) = (&event, &mut journal) {
            journal.append(&measurements.plan, update);
        }
        if let (RunEvent::Updated(update), Some((encoder, print))) = (&event, &mut host_log) {
            print(&encoder.encode_update(&measurements.plan, update));
        }
        progress.show(measurements, &event);
    };
    let mut measurements =
        measure::measure(measurements, recipe, &mut launcher, &mut on_event).await;
    launcher.note_settled_sides();
    let mut candidates = plan.candidates();
    let has_a_result = !measurements.has_failed_everywhere(SideId::A)
        && candidates.any(|it| !measurements.has_failed_everywhere(it));
    let spoilt = inputs.changed_input().filter(|_| has_a_result);
    let updates = launcher
        .findings()
        .into_iter()
        .map(MeasurementUpdate::Finding);
    let code = launcher.examine_code(&measurements).await;
    let updates = updates.chain(code.map(MeasurementUpdate::Code));
    let updates = updates.chain(launcher.take_profile().map(MeasurementUpdate::Profile));
    let updates = updates.chain(launcher.software().map(MeasurementUpdate::Software));
    for update in updates.chain(spoilt.map(failure_of_changed_input)) {
        measurements.apply(update.clone());
        on_event(&measurements, RunEvent::Updated(&update));
    }
    let record = analysis::assess(measurements);
    destination.save(&record, journal.is_some());
    Ok(record)
}

/// Ends a run in which the packages of `side` cannot be installed. A search gets a record that says so,
/// since it can do without that side.
fn without_packages(plan: Plan, side: SideId, error: NotInstallable) -> Result<Record> {
    if plan.spec.search_goal.is_none() {
        anyhow::bail!("{side}, {}: {error}", plan.sides[side].title());
    }
    let error = LaunchError {
        quoted: error.quoted,
        ..LaunchError::failed(error.cause)
    };
    let mut measurements = Measurements::new(plan);
    measurements.apply(failure_of(side, error));
    measurements.completion = RunCompletion::Finished;
    Ok(analysis::assess(measurements))
}

/// Makes the baseline's first launch as a run of `plan` would, and returns what the recipe reads.
pub async fn launch_baseline_once(
    bundle: &Bundle,
    plan: &Plan,
    interrupt: &Interrupt,
) -> Result<Result<LaunchResult, LaunchError>> {
    let telemetry = gpu::selection::check_and_open(bundle, &plan.spec);
    let telemetry = interrupt.run_or_cancel(telemetry).await?;
    let _changes_guard = as_built::start_run(bundle, &machine::describe(telemetry.as_ref()))?;
    let _relocation_guard = relocation::relocate(&bundle.root, plan.sides.keys())?;
    let mut launcher = ProcessLauncher::new(bundle, plan, Vec::new(), telemetry, interrupt);
    launcher.share_bytecode();
    let request = LaunchRequest {
        cell: CellId::FIRST,
        side: SideId::A,
        seed: plan.seed_of(Round::BEFORE_THE_FIRST),
        cell_vars: &Vars::default(),
        window_mode: match bundle.workload.recipe.runs_until_stopped() {
            true => WindowMode::Calibration {
                limit: Duration::from_secs(5),
            },
            false => WindowMode::WholeLaunch,
        },
        purpose: LaunchPurpose::Prime,
        row_filter: &[],
        wants_gpu_work: false,
    };
    loop {
        let outcome = launcher.launch(request).await;
        match launcher.review_first_launches(request.cell) {
            FirstLaunchReview::Repeat if outcome.is_ok() => {}
            FirstLaunchReview::Done(mut refused) if outcome.is_ok() && !refused.is_empty() => {
                return Ok(Err(refused.remove(0).1));
            }
            _ => return Ok(outcome),
        }
    }
}

/// Returns the failure that voids a run in which an input changed. It is the baseline's, since it
/// is not known which launch did it, and no comparison stands without the baseline.
fn failure_of_changed_input(input: &Path) -> MeasurementUpdate {
    let error = LaunchError::wrong_output(format!(
        "ran on an input, {}, that a launch of some side has changed. Have the command copy it \
         first, or list it under `overlay`, which gives each side its own",
        input.display()
    ));
    failure_of(SideId::A, error)
}

fn failure_of(side: SideId, error: LaunchError) -> MeasurementUpdate {
    MeasurementUpdate::Failure(SideFailure {
        side,
        scope: FailureScope::Run,
        reason: FailureReason::Launch(FailedLaunch {
            cell: CellId::FIRST,
            error,
        }),
    })
}

/// Returns the warnings that are known before the first launch, including those from the build.
fn initial_findings(bundle: &Bundle, gpu_lock: Option<&gpu::GpuInUseMarker>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if gpu_lock.is_some_and(|lock| lock.was_already_in_use) {
        findings.push(Finding::AnotherBenchOnTheGpu);
    }
    for finding in &findings {
        tracing::warn!("{}", words::finding(finding));
    }
    [bundle.manifest.warnings.clone(), findings].concat()
}
