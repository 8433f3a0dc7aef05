//! Defines and dispatches the subcommands that only the user's own machine needs, such as those
//! that use git, Docker or a rental service. They are left out of the runner, the reduced binary
//! that measures on other machines. The doc comments on these types are the `--help` text.

mod build_args;
pub mod place_args;
mod rent_args;
mod search_args;

use super::env_args::EnvArgs;
use super::output_args::OutputArgs;
use super::run_args::{RunArgs, VariableArgs};
use super::values;
use crate::commands::host::init::{InitRequest, init};
use crate::commands::host::search::search;
use crate::commands::host::try_recipe::{TryRecipeRequest, try_recipe};
use crate::commands::host::{clean, compare, demo, image, rent};
use crate::commands::{GateOverrides, OutputOptions, run};
use anyhow::Result;
use bench_core::exit;
use bench_core::model::BetterDirection;
use bench_host::source::RepoPreference;
use bench_runner::console;
use bench_runner::interrupt::Interrupt;
use build_args::{CompareArgs, ImageBuildArgs, PrepareArgs, PublishArgs};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use place_args::RegistryArgs;
use rent_args::RentArgs;
use search_args::{BisectArgs, HistoryArgs};
use std::path::PathBuf;
use std::time::Duration;

// A subcommand that is available on the user's machine, but not in the reduced runner binary.
#[derive(Subcommand)]
#[allow(clippy::large_enum_variant)] // Only one value exists, so its size is unimportant.
pub enum HostCommand {
    /// Compare two revisions of a small bundled program; needs no GPU, Docker or network
    Demo(DemoArgs),
    /// Build revisions and measure them; with none, HEAD against the working tree
    Compare {
        #[command(flatten)]
        args: CompareArgs,
        #[command(flatten)]
        registry: RegistryArgs,
    },
    /// Find the commits between two that changed the speed, for better or worse
    Bisect(BisectArgs),
    /// Measure the speed along a range of commits
    History(HistoryArgs),
    /// Build revisions on this machine into a bundle folder, which can be moved
    Prepare(PrepareArgs),
    /// Build revisions inside a linux/amd64 image
    Build(ImageBuildArgs),
    /// Build an image and push it to a registry
    Publish(PublishArgs),
    /// Run an image on rented vast.ai GPUs, and destroy them
    Rent(RentArgs),
    /// Show the cache's size and what can be removed from it, or the jobs that were left elsewhere
    Clean {
        /// Remove it
        #[arg(long, short)]
        yes: bool,
        /// Look for our jobs there, in place of the cache here; may be repeated
        #[arg(long, value_name = "PLACE")]
        on: Vec<String>,
    },
    /// In GitHub's workflow_run, keep one comment on the pull request up to date
    Comment {
        /// The record that the pull request's workflow left
        record: PathBuf,
        /// Tells the comments of several comparisons apart
        #[arg(long, default_value = "bench")]
        label: String,
    },
    /// Run a command once, and write a bench.toml that reads its speed
    Init {
        /// Replace an existing bench.toml
        #[arg(long)]
        force: bool,
        /// Stop the command after this long
        #[arg(long, value_name = "TIME", value_parser = values::positive_time, default_value = "5m")]
        timeout: Duration,
        /// Which way is better, for a harness's figures whose unit does not say
        #[arg(long, value_parser = PossibleValuesParser::new(["higher", "lower"]).try_map(|word| word.parse::<BetterDirection>()))]
        better: Option<BetterDirection>,
        /// What the command exits with when all is well
        #[arg(long, value_name = "CODE", default_value = "0")]
        exit_code: i32,
        /// Which figure to measure, by its number in the list that init has shown
        #[arg(long, value_name = "NUMBER")]
        pick: Option<usize>,
        /// Write the recipe without building and launching it in a clean copy of the tree
        #[arg(long)]
        skip_proof: bool,
        /// Your benchmark, with its options
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// Show what the recipe reads from one launch of the working copy, or from saved output
    Try {
        /// Saved output to read in place of a launch; - is standard input
        file: Option<PathBuf>,
        /// A built-in recipe's name, or a file [default: the nearest bench.toml]
        #[arg(long, env = "BENCH_RECIPE", value_name = "NAME|FILE")]
        recipe: Option<String>,
        /// How long to watch a program that runs until stopped [default: until it has settled]
        #[arg(long, value_name = "TIME", value_parser = values::positive_time)]
        seconds: Option<Duration>,
        #[command(flatten)]
        variables: VariableArgs,
        #[command(flatten)]
        env: EnvArgs,
    },
}

// The arguments of `bench demo`.
#[derive(Args)]
pub struct DemoArgs {
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    output: OutputArgs,
}

/// Runs the subcommand and returns its exit code.
pub async fn dispatch(command: HostCommand, interrupt: &Interrupt) -> Result<u8> {
    match command {
        HostCommand::Demo(args) => {
            let output = args.output.into();
            let record = demo::demo(args.run.spec()?, &output, interrupt).await?;
            return run::present(&record, &output, interrupt);
        }
        HostCommand::Compare { args, registry } => {
            let (spec, output) = (args.run.spec()?, args.output.into());
            let request = args
                .revisions
                .request(spec.vars.clone(), RepoPreference::Checkout)?;
            let mut remote = args.places.into_remote_options()?;
            if !remote.places.is_empty() {
                remote.registry = registry.into_publish_options()?;
                return remote
                    .compare(request, args.workdir.as_deref(), &spec, &output, interrupt)
                    .await;
            }
            let record =
                compare::compare(request, args.workdir.as_deref(), &spec, &output, interrupt)
                    .await?;
            return run::present(&record, &output, interrupt);
        }
        HostCommand::Bisect(args) => {
            let (request, output) = args.request()?;
            return search(request, &output, interrupt).await;
        }
        HostCommand::History(args) => {
            let (request, output) = args.request()?;
            return search(request, &output, interrupt).await;
        }
        HostCommand::Clean { yes, on } if !on.is_empty() => {
            let places = bench_host::places::NamedOnAddress::parse_all(&on, &Default::default())?;
            return interrupt
                .run_or_cancel(async { Ok(clean::clean_places(&places, yes).await) })
                .await;
        }
        HostCommand::Clean { yes, .. } => {
            interrupt
                .run_blocking_or_abandon(move || clean::clean(yes))
                .await?
        }
        HostCommand::Comment { record, label } => {
            interrupt
                .run_or_cancel(crate::commands::host::comment::comment(&record, &label))
                .await?
        }
        HostCommand::Rent(args) => return dispatch_rent(args, interrupt).await,
        HostCommand::Prepare(args) => {
            let request = args
                .revisions
                .request(args.variables.vars()?, RepoPreference::Checkout)?;
            let root = compare::prepare(&request, args.workdir.as_deref(), interrupt).await?;
            console::print_line(&root.display().to_string());
        }
        HostCommand::Build(args) => {
            let image = image::build(&args.request()?, &args.consent(), interrupt).await?;
            console::print_line(&image.name.to_string());
        }
        HostCommand::Publish(args) => {
            let destination = args.destination()?;
            console::print(
                &image::publish(args.source()?, &destination, &args.consent(), interrupt).await?,
            );
        }
        HostCommand::Init {
            force,
            timeout,
            better,
            exit_code,
            pick,
            skip_proof,
            command,
        } => {
            let working_folder = std::env::current_dir()?;
            init(
                &InitRequest {
                    working_folder,
                    command,
                    timeout,
                    force,
                    better,
                    exit_code,
                    pick,
                    skips_proof: skip_proof,
                },
                interrupt,
            )
            .await?;
        }
        HostCommand::Try {
            file,
            recipe,
            seconds,
            variables,
            env: _,
        } => {
            let request = TryRecipeRequest {
                working_folder: std::env::current_dir()?,
                recipe,
                output_file_to_read: file,
                window: seconds,
                vars: variables.vars()?,
            };
            try_recipe(&request, interrupt).await?;
        }
    }
    Ok(exit::SUCCESS)
}

async fn dispatch_rent(args: RentArgs, interrupt: &Interrupt) -> Result<u8> {
    let run = args.run_args()?;
    let output = OutputOptions::from(args.output.clone());
    if args.cleanup {
        rent::cleanup(&output, interrupt).await
    } else if args.resume {
        rent::resume(&GateOverrides::from_spec(&run.spec()?), &output, interrupt).await
    } else {
        rent::rent(&args.request(run.spec()?)?, &output, interrupt).await
    }
}
