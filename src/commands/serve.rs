//! Implements the hidden `bench serve` command, which runs inside a job on a remote machine. The
//! user's bench (the host) sends it tasks and files on standard input, and reads the results from
//! its output. Using only these streams lets it work over ssh, Slurm and Kubernetes alike.

use super::output::OutputOptions;
use super::run::{self, RunRole};
use anyhow::{Context, Result};
use bench_core::exit::Interrupted;
use bench_core::{exit, folders, refuse, store, text};
use bench_runner::bundle::Bundle;
use bench_runner::console;
use bench_runner::interrupt::Interrupt;
use bench_runner::launch::machine;
use bench_runner::remote::job::wire::{self, RunnerTask};
use bench_runner::remote::job::{ReceivedUploadCache, apptainer};
use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::sync::mpsc;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
/// The interrupt that ends the job when the host disconnects or says to stop, or when time runs
/// out.
const HUNG_UP: Interrupted = Interrupted(nix::libc::SIGHUP);

pub async fn serve(
    cache_folder: &Path,
    job_name: &str,
    time_limit: Option<Duration>,
    interrupt: &Interrupt,
) -> Result<u8> {
    let uploads = ReceivedUploadCache::at(cache_folder);
    let job_folder = uploads.create_job_folder(job_name)?;
    console::print_line(&format!("{} {}", wire::READY, wire::FORMAT));
    let mut tasks = spawn_task_reader(uploads.clone(), job_folder.path.clone(), interrupt.clone());
    start_heartbeat_and_deadline(time_limit, interrupt.clone());
    while let Ok(Some(task)) = interrupt
        .run_or_cancel(async { Ok(tasks.recv().await) })
        .await
    {
        let failed_to_arrive = task.is_err();
        let work = async {
            match task? {
                RunnerTask::Bundle { spec, .. } => {
                    measure_uploaded_bundle(&job_folder.path, &spec, interrupt).await
                }
                RunnerTask::Image(image) => {
                    apptainer::run(&image, &uploads, &job_folder.path, interrupt)
                        .await
                        .map(|()| exit::SUCCESS)
                }
            }
        };
        run::report_failure_to_host(work, interrupt).await;
        if interrupt.raised().is_some() {
            break;
        }
        console::print_line(wire::DONE);
        console::print_to_stderr(&format!("{}\n", wire::DONE));
        if failed_to_arrive {
            break;
        }
    }
    drop(job_folder);
    uploads.trim();
    // Exit with success even if a task failed. The host has already been told the outcome, and a
    // failing exit code would only add an error message from the cluster's scheduler.
    Ok(exit::SUCCESS)
}

fn bundle_in(job_folder: &Path) -> PathBuf {
    job_folder.join("bundle")
}

/// Starts a thread that reads tasks from standard input, and passes each one on once its files have
/// arrived. When the input ends or says to stop, the thread raises an interrupt to end the job.
fn spawn_task_reader(
    uploads: ReceivedUploadCache,
    job_folder: PathBuf,
    interrupt: Interrupt,
) -> mpsc::UnboundedReceiver<Result<RunnerTask>> {
    let (sender, tasks) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        let (mut input, mut line) = (std::io::stdin().lock(), String::new());
        while input.read_line(&mut line).is_ok()
            && line.ends_with('\n')
            && line.trim_end() != wire::STOP
        {
            let task = receive_task(
                &std::mem::take(&mut line),
                &mut input,
                &uploads,
                &job_folder,
            );
            let has_failed = task.is_err();
            let _ = sender.send(task);
            if has_failed {
                // Drain the input, because the host reads the error only after it has finished
                // sending.
                let _ = std::io::copy(&mut input, &mut std::io::sink());
            }
        }
        interrupt.raise(HUNG_UP);
    });
    tasks
}

/// Parses one task. For a bundle, it also asks the host for the files that are not cached here,
/// reads them from `input`, and assembles the bundle in `job_folder`.
fn receive_task(
    line: &str,
    input: &mut impl BufRead,
    uploads: &ReceivedUploadCache,
    job_folder: &Path,
) -> Result<RunnerTask> {
    let task = serde_json::from_str(line)
        .ok()
        .context("the task was damaged on its way here")?;
    if let RunnerTask::Bundle { entries, .. } = &task {
        let missing = uploads.missing_entries(entries);
        console::print_line(&format!(
            "{} {}",
            wire::WANTS,
            serde_json::to_string(&missing)?
        ));
        let add_advice = |error: anyhow::Error| {
            if !folders::is_out_of_space(&error) {
                return error;
            }
            error.context(
                "there is no room for the bundle; name another disk with --env XDG_CACHE_HOME=DIR",
            )
        };
        missing
            .iter()
            .try_for_each(|index| uploads.receive_file(&entries[*index], input, job_folder))
            .and_then(|()| uploads.assemble_bundle(entries, &bundle_in(job_folder)))
            .map_err(add_advice)?;
    }
    Ok(task)
}

/// Prints a heartbeat line regularly, and raises an interrupt when `time_limit` has passed. Both
/// use threads of their own, so that a long file copy cannot delay them.
fn start_heartbeat_and_deadline(time_limit: Option<Duration>, interrupt: Interrupt) {
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(HEARTBEAT_INTERVAL);
            console::print_line(wire::ALIVE);
        }
    });
    if let Some(limit) = time_limit {
        std::thread::spawn(move || {
            std::thread::sleep(limit);
            console::print_line(wire::TIMED_OUT);
            interrupt.raise(HUNG_UP);
            tracing::warn!(
                "the job has reached its time limit of {}",
                text::duration(limit)
            );
        });
    }
}

async fn measure_uploaded_bundle(
    job_folder: &Path,
    encoded_spec: &str,
    interrupt: &Interrupt,
) -> Result<u8> {
    let bundle = Bundle::open(&bundle_in(job_folder))?;
    let built_on = &bundle.manifest.native_build_platform;
    if !built_on.is_empty() && *built_on != machine::docker_platform() {
        refuse!(
            "the bundle was built on {built_on}, and this is {}; build it on such a machine, or run an image",
            machine::docker_platform()
        );
    }
    if machine::is_in_a_slurm_job()
        && bundle
            .workload
            .recipe
            .run
            .env
            .contains_key("CUDA_VISIBLE_DEVICES")
    {
        refuse!(
            "the recipe's CUDA_VISIBLE_DEVICES would lead away from the GPU that Slurm gave; drop it"
        );
    }
    let output = OutputOptions {
        record_file: Some(job_folder.join("record.json")),
        host_reads_log: true,
        ..OutputOptions::default()
    };
    let spec = store::spec::decode(encoded_spec)?;
    // Always print the header. The host hides it if this run is one step of a search.
    let record =
        run::plan_and_measure(&bundle, &spec, RunRole::Standalone, &output, interrupt).await?;
    run::present(&record, &output, interrupt)
}
