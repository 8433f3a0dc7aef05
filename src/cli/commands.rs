//! Defines the top level of the command line, and the subcommands that are not in `HostCommand`.
//! Most of these are also in the runner, the reduced binary that measures on other machines. The
//! doc comments on these types are the `--help` text.

use super::output_args::{ListArgs, OutputArgs, ReportArgs};
use super::run_args::RunArgs;
use bench_read::recipe::GpuApi;
use bench_runner::bundle::DEFAULT_ROOT;
use clap::{Args, Parser, Subcommand};
use std::ffi::OsString;
use std::path::PathBuf;

// The whole parsed command line of `bench`.
/// Is this revision faster than that one? Start with `bench demo`.
#[derive(Parser)]
#[command(name = "bench", version, max_term_width = 100)]
#[command(arg_required_else_help = true, args_override_self = true)]
#[command(after_help = super::examples::TOP_LEVEL_EXAMPLES, mut_subcommands = super::examples::add_to_help)]
pub struct Cli {
    /// Show the builds' output, and a line for each launch
    #[arg(short, long, global = true)]
    pub verbose: bool,
    #[command(subcommand)]
    pub command: CliCommand,
}

// A subcommand of `bench`, with its parsed arguments.
#[derive(Subcommand)]
#[allow(clippy::large_enum_variant)] // Only one value exists, so its size is unimportant.
pub enum CliCommand {
    #[cfg(feature = "host")]
    #[command(flatten)]
    Host(super::host::HostCommand),
    /// Measure a bundle or an image, here or --on other machines
    Run(RunCommandArgs),
    /// Render saved records or pasted logs
    Report(ReportArgs),
    /// List this project's saved records, the newest last
    List(ListArgs),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Say what this machine can do, and what will make it noisy; changes nothing
    #[cfg(feature = "host")]
    Doctor,
    /// Write the man pages into a folder
    #[cfg(feature = "host")]
    #[command(hide = true)]
    ManPages { folder: PathBuf },
    /// Print the JSON Schema of a record
    Schema,
    // Checks that a GPU API finds a GPU. bench runs this as a child process of its own.
    #[command(hide = true)]
    CheckGpu { kind: GpuApi },
    // Runs a side's build script in its stage of an image, and notes which files it uses.
    #[command(hide = true)]
    WatchBuild {
        side: PathBuf,
        script: PathBuf,
        notes: PathBuf,
    },
    // Installs a side's Python packages in its stage of an image.
    #[command(hide = true)]
    InstallPackages { side: PathBuf },
    // Judges the watched builds of an image's sides.
    #[command(hide = true)]
    ReviewBuilds { root: PathBuf },
    // Runs inside a remote job, and carries out the tasks that arrive on standard input.
    #[command(hide = true)]
    Serve {
        store: PathBuf,
        job: String,
        #[arg(long)]
        seconds: Option<u64>,
    },
}

// The arguments of `bench run`.
#[derive(Args)]
pub struct RunCommandArgs {
    /// The bundle to measure
    #[arg(long, env = "BENCH_ROOT", value_name = "DIR", default_value = DEFAULT_ROOT)]
    pub root: PathBuf,
    /// Run this image, in place of a bundle
    #[cfg(feature = "host")]
    #[arg(long, conflicts_with = "command")]
    pub image: Option<String>,

    /// An engine such as ssh://box or tcp://box:2375; may be repeated [default: the docker command's]
    #[cfg(feature = "host")]
    #[arg(
        long = "engine",
        env = "BENCH_ENGINE",
        value_name = "URL",
        value_delimiter = ','
    )]
    pub engines: Vec<String>,
    /// How another bench sends its options
    #[arg(long, hide = true)]
    pub spec: Option<String>,
    /// Execute this in place of the benchmark
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub run: RunArgs,
    #[cfg(feature = "host")]
    #[command(flatten)]
    pub places: super::host::place_args::PlaceArgs,
    #[cfg(not(feature = "host"))]
    #[command(flatten)]
    env: super::env_args::EnvArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}
