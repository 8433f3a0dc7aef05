//! The program's entry point: it parses the arguments, starts logging and the async runtime, runs
//! the subcommand and returns the exit code. The same binary also serves as the cleanup process and
//! as a compiler wrapper, so those two uses are detected before clap sees the arguments.

use super::commands::Cli;
use super::dispatch::dispatch;
use super::{env_args, values};
use bench_core::{exit, folders, store};
use bench_runner::remote::protocol::IN_IMAGE_VARIABLE;
use bench_runner::{bundle, cleanup, console};
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches};
use std::ffi::{OsStr, OsString};

pub fn main() -> u8 {
    if std::env::args_os()
        .next()
        .is_some_and(|name| name == cleanup::PROCESS_NAME)
    {
        return run_cleanup_process();
    }
    #[cfg(feature = "host")]
    if let [_, flag, arguments @ ..] = &Vec::from_iter(std::env::args_os())[..]
        && flag == bench_host::build::reuse::COMPILER_WRAPPER_FLAG
    {
        return bench_host::build::reuse::run_compiler_wrapper(arguments);
    }
    for (name, value) in std::env::vars_os() {
        if counts_as_unset(&name, &value) {
            // SAFETY: no other thread has started yet.
            unsafe { std::env::remove_var(name) };
        }
    }
    let matches =
        Cli::command().try_get_matches_from(with_implied_run(std::env::args_os().collect()));
    let (cli, matches) = match matches.and_then(|it| Ok((Cli::from_arg_matches(&it)?, it))) {
        Ok(parsed) => parsed,
        Err(error) => return report_usage_error(&error),
    };
    console::start_logging(cli.verbose);
    let (_, command) = matches.subcommand().expect("a subcommand is required");
    match env_args::for_this_process(command) {
        // SAFETY: no other thread has started yet.
        Ok(variables) => variables
            .iter()
            .for_each(|(name, value)| unsafe { std::env::set_var(name, value.expose()) }),
        Err(error) => return exit::log(&error),
    }
    let runtime = build_runtime();
    let code = runtime
        .block_on(dispatch(cli.command))
        .unwrap_or_else(|error| exit::log(&error));
    bench_runner::launch::gpu::driver_holder::release();
    // Do not wait for blocking tasks: an interrupted git fetch may still be running in one.
    runtime.shutdown_background();
    exit::with_lost_output(code)
}

/// Whether an environment variable should be removed before anything reads it. An empty `BENCH_*`
/// variable counts as unset. So does `BENCH_IN_IMAGE` with a value such as `0` or `off`, because
/// the code that reads it checks only whether it is present.
fn counts_as_unset(name: &OsStr, value: &OsStr) -> bool {
    if value.is_empty() {
        return name.as_encoded_bytes().starts_with(b"BENCH_");
    }
    name == IN_IMAGE_VARIABLE && values::switch(&value.to_string_lossy()) == Ok(false)
}

fn build_runtime() -> tokio::runtime::Runtime {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime.expect("the async runtime can be created")
}

/// Acts as the cleanup process, which waits for its parent bench to exit and then removes any
/// processes, containers and jobs that were left behind.
fn run_cleanup_process() -> u8 {
    let _left_behind = cleanup::run_cleanup_process();
    #[cfg(feature = "host")]
    build_runtime().block_on(bench_host::places::remove_leftover_jobs(_left_behind));
    exit::SUCCESS
}

/// Inserts the `run` subcommand if none was given and there is a bundle to measure. Some container
/// platforms replace an image's entrypoint, and then start bench with options only.
fn with_implied_run(mut argv: Vec<OsString>) -> Vec<OsString> {
    let mut arguments = argv.iter().skip(1).map(|word| word.to_string_lossy());
    let first = arguments
        .find(|word| word != "-v" && word != "--verbose")
        .unwrap_or_default();
    let asks_for_help = ["help", "-h", "--help", "-V", "--version"].contains(&&*first);
    if asks_for_help || Cli::command().find_subcommand(&*first).is_some() {
        return argv;
    }
    let root = folders::env_path("BENCH_ROOT").unwrap_or(bundle::DEFAULT_ROOT.into());
    let names_a_root = first.starts_with('-')
        && argv
            .iter()
            .any(|word| word.as_encoded_bytes().starts_with(b"--root"));
    if names_a_root || root.join(store::manifest::FILE_NAME).is_file() {
        argv.insert(1, "run".into());
    }
    argv
}

/// Prints clap's error, help or version text, and returns the exit code for it.
fn report_usage_error(error: &clap::Error) -> u8 {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        let _ = error.print();
        return error.exit_code() as u8;
    }
    error.render().to_string().lines().for_each(console::relay);
    if let Some(variable) = env_var_behind_error(error) {
        console::relay(&format!(
            "Note that {} is set, and stands for this option.",
            variable.display()
        ));
    }
    exit::REFUSED
}

/// Returns the name of the environment variable behind the option that clap rejected, if that
/// variable is set. clap's message names only the flag, even when the value came from the variable.
fn env_var_behind_error(error: &clap::Error) -> Option<OsString> {
    let rejected = error.get(ContextKind::InvalidArg)?.to_string();
    let flag = rejected.split(' ').next()?.strip_prefix("--")?;
    let cli = Cli::command();
    let mut options = cli.get_subcommands().flat_map(clap::Command::get_arguments);
    let variable = options
        .find(|option| option.get_long() == Some(flag))?
        .get_env()?;
    std::env::var_os(variable).map(|_| variable.to_owned())
}
