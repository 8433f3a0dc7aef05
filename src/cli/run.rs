//! `bench run`.

use super::output::OutputArgs;
use super::run_args::RunArgs;
use crate::bundle::{Bundle, DEFAULT_ROOT};
use crate::gpu::check::NoGpu;
use crate::interrupt::Interrupt;
use crate::record::{Record, Status, packed};
use crate::runner::{self, Options, container};
use crate::{console, exit, folders, report};
use anyhow::Result;
use clap::Args;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct RunCommand {
    /// The bundle to measure
    #[arg(long, env = "BENCH_ROOT", value_name = "DIR", default_value = DEFAULT_ROOT)]
    root: PathBuf,
    /// Run this image on a Docker engine, in place of a bundle
    #[cfg(feature = "host")]
    #[arg(long, conflicts_with = "command")]
    image: Option<String>,
    /// The GPUs that the image gets
    #[cfg(feature = "host")]
    #[arg(long, env = "BENCH_GPUS", value_name = "all|none|IDS", default_value = "all")]
    gpus: String,
    /// An engine such as ssh://box or tcp://box:2375; may be repeated [default: the docker command's]
    #[cfg(feature = "host")]
    #[arg(long = "engine", env = "BENCH_ENGINE", value_name = "URL", value_delimiter = ',')]
    engines: Vec<String>,
    /// Execute this in place of the benchmark
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn run(args: RunCommand, interrupt: &Interrupt) -> Result<u8> {
    #[cfg(feature = "host")]
    if args.image.is_some() || !args.engines.is_empty() {
        return on_engines(args, interrupt).await;
    }
    let watchdog = container::Watchdog::start();
    let outcome = on_this_machine(&args, interrupt).await;
    if !container::is_inside() {
        return outcome;
    }
    let code = outcome.unwrap_or_else(|error| {
        let (code, cause) = (super::log_error(&error), if error.is::<NoGpu>() { container::NO_GPU } else { "" });
        if interrupt.raised().is_none() {
            console::print_line(format!("{} exit={code} {cause}", container::FAILED).trim_end());
        }
        code
    });
    if let Some(watchdog) = watchdog {
        watchdog.wait(interrupt).await;
    }
    Ok(code)
}

async fn on_this_machine(args: &RunCommand, interrupt: &Interrupt) -> Result<u8> {
    let mut options = args.run.options()?;
    args.output.check()?;
    let saved_at = container::saved_outcome_path(&args.root, &options.words);
    if let Some((path, record)) = saved_at.as_deref().and_then(|path| Some((path, container::saved_outcome(path)?))) {
        tracing::info!(
            "this container has already measured, at {}; to measure again, delete {}",
            record.started,
            path.display()
        );
        return present(record, &args.output, interrupt);
    }
    if let Some(time_left) = container::time_until(container::FINISH_BY).filter(|_| options.repeats.is_none()) {
        let usual = crate::measure::DEFAULT_MAX_TIME * crate::measure::grid(&options.sweep)?.len() as u32;
        if time_left < options.schedule.max_time.unwrap_or(usual) {
            options.schedule.max_time = Some(time_left);
        }
    }
    let _lock = if args.root.is_dir() { Some(folders::lock(&args.root, interrupt).await?) } else { None };
    let record = measure(&args.root, &options, &args.output, interrupt).await?;
    saved_at.iter().for_each(|path| container::save_outcome(path, &record));
    present(record, &args.output, interrupt)
}

pub async fn measure(root: &Path, options: &Options, output: &OutputArgs, interrupt: &Interrupt) -> Result<Record> {
    runner::run(&Bundle::open(root)?, options, output.json.as_deref(), output.aside(), interrupt).await
}

pub fn present(record: Record, output: &OutputArgs, interrupt: &Interrupt) -> Result<u8> {
    let (status, gate) = (record.status, record.settings.fail_if_slower_pct);
    if container::is_inside() {
        let lines = packed::lines(&record);
        if lines.len() + 8 * record.results.len().min(record.metrics.len() * record.sides.len()) + record.results.len()
            > 1000
        {
            tracing::warn!("the record takes {} lines; a log that keeps only its last 1,000 will lose it", lines.len());
        }
        output.aside()(&(lines.join("\n") + "\n"));
    }
    let records = [record];
    output.present(&records)?;
    if container::is_inside() && status == Status::Failed {
        output.aside()(&format!("{} exit={}\n", container::FAILED, exit::NO_RESULT));
    }
    Ok(match interrupt.raised() {
        Some(signal) if status == Status::Partial => signal.exit_code(),
        _ => report::exit_code(&records, gate),
    })
}

#[cfg(feature = "host")]
async fn on_engines(args: RunCommand, interrupt: &Interrupt) -> Result<u8> {
    use crate::fleet::engines;
    let Some(image) = &args.image else {
        crate::refuse!("--engine (BENCH_ENGINE) runs an image; name it with --image")
    };
    args.output.check()?;
    let (image, arguments) = (crate::image::name::Name::parse(image, "--image")?, args.run.options()?.words);
    let job = engines::Job { image, gpus: args.gpus, arguments, print: args.output.aside() };
    let code = super::output::conclude(
        engines::run(&args.engines, &job, interrupt).await,
        &args.output,
        args.run.fail_if_slower,
    )?;
    Ok(interrupt.raised().map_or(code, |signal| signal.exit_code()))
}
