//! Implements `bench run`, which measures a bundle of built revisions on this machine and shows the
//! record. Every comparison passes through `plan_and_measure`, whichever command or machine started
//! it. Inside a container, the results are also written to the log, from which the user's bench
//! reads them.

use super::output::OutputOptions;
use anyhow::Result;
use bench_core::analysis::gate;
use bench_core::model::{Plan, Record, RecordStatus, RunSpec, Schedule};
use bench_core::store::packed;
use bench_core::{exit, stats};
use bench_report::header;
use bench_runner::bundle::Bundle;
use bench_runner::interrupt::Interrupt;
use bench_runner::launch::gpu::check::NoGpuError;
use bench_runner::remote::container::{self, ContainerRestartRecord};
use bench_runner::remote::protocol::{self, RunnerFailure};
use bench_runner::remote::watchdog;
use bench_runner::run::measure_bundle;
use bench_runner::saving::RecordDestination;
use bench_runner::{console, lock, measure};
use std::path::Path;

/// Whether a run is presented to the user on its own, or as a part of something larger.
#[derive(Debug, Clone, Copy)]
pub enum RunRole {
    /// The run prints its own header and saves its own record.
    Standalone,
    /// The run is one comparison of a bisection or a history, which has one header and one saved
    /// file for all its comparisons.
    SearchStep,
}

/// Measures the bundle at `root` and returns the exit code. `spec` is a `Result` because invalid
/// options must be handled like any other failure: a container has to report them to the user's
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
    let restart_file = ContainerRestartRecord::locate(root, &spec);
    if let Some(restart_file) = &restart_file
        && let Some(record) = restart_file.load()
    {
        tracing::info!(
            "this container has already measured, at {}; to measure again, delete {}",
            record.plan().started,
            restart_file.path.display()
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
    let record = plan_and_measure(
        &Bundle::open(root)?,
        &spec,
        RunRole::Standalone,
        output,
        interrupt,
    )
    .await?;
    if let Some(restart_file) = restart_file {
        restart_file.save(&record);
    }
    present(&record, output, interrupt)
}

/// Plans a run of the bundle and measures it. A run that stands alone prints its header first. The
/// caller must hold the bundle's lock.
pub async fn plan_and_measure(
    bundle: &Bundle,
    spec: &RunSpec,
    role: RunRole,
    output: &OutputOptions,
    interrupt: &Interrupt,
) -> Result<Record> {
    let plan = measure::plan(spec, &bundle.manifest, &bundle.workload)?;
    let destination = match role {
        RunRole::Standalone => {
            print_header(&plan, bundle, output)?;
            match output.record_file.as_deref() {
                file if output.host_reads_log => RecordDestination::Job(file),
                Some(path) => RecordDestination::File(path),
                None => RecordDestination::DataFolder,
            }
        }
        RunRole::SearchStep => RecordDestination::Nowhere,
    };
    let print_step = output.host_reads_log.then(|| output.info_printer());
    measure_bundle(bundle, plan, destination, print_step, interrupt).await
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
    if container::is_in_image_or_job() && output.record_file.is_none() {
        let rounds = match plan.spec.schedule {
            Schedule::Fixed { repeats } => repeats,
            Schedule::Adaptive { .. } => 2 * stats::min_rounds(plan.order()),
        };
        let metrics = recipe.metrics.len();
        protocol::warn_if_too_long(plan, metrics, packed::expected_lines(plan, rounds, metrics));
    }
    Ok(())
}

/// Shows a record that this process measured, and returns the exit code for it.
pub fn present(record: &Record, output: &OutputOptions, interrupt: &Interrupt) -> Result<u8> {
    let is_in_image_or_job = container::is_in_image_or_job();
    if is_in_image_or_job {
        let lines = packed::lines(record);
        if output.record_file.is_none() {
            protocol::warn_if_too_long(
                record.plan(),
                record.measurements.metrics.len(),
                lines.len(),
            );
        }
        output.info_printer()(&(lines.join("\n") + "\n"));
    }
    output.present(std::slice::from_ref(record))?;
    let code = gate::exit_code(record, record.plan().spec.gate());
    match record.status() {
        RecordStatus::Partial => return Ok(interrupt.exit_code_or(code)),
        RecordStatus::Failed if is_in_image_or_job => {
            let failure = RunnerFailure {
                exit_code: code,
                lacks_a_gpu: false,
            };
            output.info_printer()(&(failure.line() + "\n"));
        }
        RecordStatus::Failed | RecordStatus::Complete => {}
    }
    Ok(code)
}
