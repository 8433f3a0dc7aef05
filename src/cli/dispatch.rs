//! Calls the command that implements each parsed subcommand. It also sets up signal handling and
//! cleanup for the commands that start processes, containers or rentals.

use super::commands::{Cli, CliCommand, RunCommandArgs};
use crate::commands::{GateOverrides, OutputOptions, list, report, run, serve};
use anyhow::Result;
use bench_core::{exit, refuse, store, text};
use bench_runner::interrupt::Interrupt;
use bench_runner::launch::gpu;
use bench_runner::launch::process::suspension;
use bench_runner::{cleanup, console, image_build, packages};
use clap::CommandFactory;
use std::os::unix::process::CommandExt;

/// Runs the subcommand and returns its exit code. Signal handlers are installed only for commands
/// that may have processes or rentals to clean up; for the others, signals keep their default
/// effect.
pub async fn dispatch(command: CliCommand) -> Result<u8> {
    match command {
        #[cfg(feature = "host")]
        CliCommand::Host(command) => {
            return super::host::dispatch(command, &start_supervision()?).await;
        }
        CliCommand::Run(command) => return run(command).await,
        CliCommand::Report(args) => {
            let gate = GateOverrides {
                fail_if_slower_pct: args.fail_if_slower,
                require_faster_pct: args.require_faster,
                allow_missing: args.allowed_missing.names()?,
            };
            return report::report(&args.files, &gate, args.output.into());
        }
        CliCommand::List(args) => list::list(&args.into())?,
        CliCommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "bench", &mut script);
            console::print(&text::decode(&script));
        }
        #[cfg(feature = "host")]
        CliCommand::Doctor => crate::commands::host::doctor::doctor().await,
        #[cfg(feature = "host")]
        CliCommand::ManPages { folder } => clap_mangen::generate_to(Cli::command(), folder)?,
        CliCommand::Schema => console::print_line(&serde_json::to_string_pretty(&store::schema())?),
        CliCommand::Serve {
            store,
            job,
            seconds,
        } => {
            return serve::serve(
                &store,
                &job,
                seconds.map(std::time::Duration::from_secs),
                &start_supervision()?,
            )
            .await;
        }
        CliCommand::WatchBuild {
            side,
            script,
            notes,
        } => return image_build::watch_build(&side, &script, &notes),
        CliCommand::InstallPackages { side } => {
            packages::install_in_image(&side, &Interrupt::from_signals()?).await?
        }
        CliCommand::ReviewBuilds { root } => image_build::review_builds(&root)?,
        CliCommand::CheckGpu { kind } => return Ok(gpu::check::check_for_parent(kind)),
    }
    Ok(exit::SUCCESS)
}

/// Starts the cleanup process and installs signal handlers. Any command that starts processes or
/// containers needs this, because they must stop when bench does.
fn start_supervision() -> Result<Interrupt> {
    cleanup::start();
    suspension::install_handlers()?;
    Ok(Interrupt::from_signals()?)
}

/// Runs `bench run`, on this machine or on others. If the arguments name a program, that program
/// replaces this process instead.
async fn run(args: RunCommandArgs) -> Result<u8> {
    if let Some((program, arguments)) = args.command.split_first() {
        let error = std::process::Command::new(program).args(arguments).exec();
        refuse!(
            "`{}` is neither a command of bench nor a program here ({error}); see `bench --help`",
            program.display()
        );
    }
    let interrupt = start_supervision()?;
    let spec = match &args.spec {
        // Options that the host's spec leaves unset fall back to the `BENCH_*` environment
        // variables that the container was given.
        Some(encoded) => store::spec::decode(encoded)
            .and_then(|sent| Ok(sent.with_defaults_from(args.run.spec()?))),
        None => args.run.spec(),
    };
    #[cfg(feature = "host")]
    if args.image.is_some() || !args.engines.is_empty() || !args.places.on.is_empty() {
        let (remote, spec, output) = (
            args.places.into_remote_options()?,
            spec?,
            args.output.into(),
        );
        return match args
            .image
            .map(|it| bench_host::image::name::ImageName::parse(&it, "--image"))
            .transpose()?
        {
            Some(image) => {
                remote
                    .run_image(&image, &args.engines, &spec, &output, &interrupt)
                    .await
            }
            None if args.engines.is_empty() => {
                remote
                    .run_bundle(&args.root, &spec, &output, &interrupt)
                    .await
            }
            None => refuse!("--engine (BENCH_ENGINE) runs an image; name it with --image"),
        };
    }
    let output = OutputOptions {
        host_reads_log: args.spec.is_some(),
        ..args.output.into()
    };
    run::run(&args.root, spec, &output, &interrupt).await
}
