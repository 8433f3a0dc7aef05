//! The subcommands. Doc comments here are the help.

use super::output::ReportArgs;
use super::run::RunCommand;
use super::values;
use crate::recipe::Gpu;
use clap::{Parser, Subcommand};

/// Is this revision faster than that one? Start with `bench demo`.
#[derive(Parser)]
#[command(name = "bench", version, arg_required_else_help = true, args_override_self = true, max_term_width = 110)]
pub struct Cli {
    /// Say more about what is going on
    #[arg(short, long, global = true)]
    pub verbose: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant)] // There is one of these per process.
pub enum Command {
    #[cfg(feature = "host")]
    #[command(flatten)]
    Host(HostCommand),
    /// Measure a bundle on this machine, or an image on Docker engines
    Run(RunCommand),
    /// Render saved records or pasted logs
    Report(ReportArgs),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of a record
    Schema,
    #[command(hide = true)]
    CheckGpu {
        #[arg(value_parser = values::gpu)]
        kind: Gpu,
    },
}

#[cfg(feature = "host")]
#[derive(Subcommand)]
#[allow(clippy::large_enum_variant)]
pub enum HostCommand {
    /// Compare two revisions of a small bundled program; needs no GPU, Docker or network
    Demo(super::demo::DemoArgs),
    /// Build revisions on this machine and measure them; the first is the baseline
    Compare(super::build::CompareArgs),
    /// Build revisions on this machine into a bundle folder, which can be moved
    Prepare(super::build::PrepareArgs),
    /// Build revisions inside a linux/amd64 image
    Build(super::build::BuildArgs),
    /// Build an image and push it to a registry
    Publish(super::build::PublishArgs),
    /// Run an image on rented vast.ai GPUs, and destroy them
    Rent(super::rent::RentArgs),
    /// Run a command once, and write a bench.toml that reads its speed
    Init {
        /// Replace an existing bench.toml
        #[arg(long)]
        force: bool,
        /// Stop the command after this long
        #[arg(long, value_name = "TIME", value_parser = values::positive_time, default_value = "5m")]
        timeout: std::time::Duration,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// Show what the recipe reads from one launch of the working copy, or from saved output
    Try {
        /// Saved output to read in place of a launch; - is standard input
        file: Option<std::path::PathBuf>,
        /// A built-in recipe's name, or a file [default: the nearest bench.toml]
        #[arg(long, env = "BENCH_RECIPE", value_name = "NAME|FILE")]
        recipe: Option<String>,
        /// How long to watch a program that runs until stopped [default: until it has settled]
        #[arg(long, value_name = "TIME", value_parser = values::positive_time)]
        seconds: Option<std::time::Duration>,
        #[command(flatten)]
        variables: super::run_args::VariableArgs,
    },
}
