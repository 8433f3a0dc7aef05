//! The command line. Nothing outside this folder knows clap.

#[cfg(feature = "host")]
mod build;
mod commands;
#[cfg(feature = "host")]
mod demo;
mod output;
#[cfg(feature = "host")]
mod rent;
mod run;
mod run_args;
mod values;

use crate::interrupt::Interrupt;
use crate::{bundle, console, exit, folders, text};
use anyhow::Result;
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};
use commands::{Cli, Command};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;

pub fn main() -> u8 {
    for (name, _) in
        std::env::vars_os().filter(|(name, value)| value.is_empty() && name.as_encoded_bytes().starts_with(b"BENCH_"))
    {
        // SAFETY: no other thread has started yet.
        unsafe { std::env::remove_var(name) };
    }
    let cli = match Cli::try_parse_from(with_implied_run(std::env::args_os().collect())) {
        Ok(cli) => cli,
        Err(error) => return usage_error(&error),
    };
    console::start_logging(cli.verbose);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("the system gives us a poller");
    let code = runtime.block_on(dispatch(cli.command)).unwrap_or_else(|error| log_error(&error));
    // An interrupted fetch may still hold its thread.
    runtime.shutdown_background();
    code
}

fn log_error(error: &anyhow::Error) -> u8 {
    tracing::error!("{error:#}");
    exit::for_error(error)
}

/// Where a bundle exists, no subcommand means `run`, for platforms that replace an image's entrypoint.
fn with_implied_run(mut words: Vec<OsString>) -> Vec<OsString> {
    let first = words
        .iter()
        .skip(1)
        .map(|word| word.to_string_lossy())
        .find(|word| !["-v", "--verbose"].contains(&&**word))
        .unwrap_or_default();
    let is_ours = ["help", "-h", "--help", "-V", "--version"].contains(&&*first)
        || Cli::command().find_subcommand(&*first).is_some();
    let root = folders::variable_path("BENCH_ROOT").unwrap_or(bundle::DEFAULT_ROOT.into());
    let names_a_root =
        first.starts_with('-') && words.iter().any(|word| word.as_encoded_bytes().starts_with(b"--root"));
    if !is_ours && (names_a_root || root.join(bundle::MANIFEST).is_file()) {
        words.insert(1, "run".into());
    }
    words
}

/// clap names only the flag, even when the value came from its variable.
fn usage_error(error: &clap::Error) -> u8 {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        let _ = error.print();
        return error.exit_code() as u8;
    }
    error.render().to_string().lines().for_each(console::relay);
    let (flag, cli) = (error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default(), Cli::command());
    let is_it = |option: &&clap::Arg| {
        option.get_long().is_some_and(|long| flag.split(' ').next() == Some(&format!("--{long}")))
    };
    let variable =
        cli.get_subcommands().flat_map(clap::Command::get_arguments).find(is_it).and_then(clap::Arg::get_env);
    if let Some(variable) = variable.filter(|variable| std::env::var_os(variable).is_some()) {
        console::relay(&format!("Note that {} is set, and stands for this option.", variable.display()));
    }
    exit::REFUSED
}

async fn dispatch(command: Command) -> Result<u8> {
    // Commands that own no process or rental keep the signals' usual effect.
    let interrupt = Interrupt::from_signals;
    match command {
        Command::Run(args) => match args.command.split_first() {
            Some((program, arguments)) => {
                let error = std::process::Command::new(program).args(arguments).exec();
                crate::refuse!(
                    "`{}` is neither a command of bench nor a program here ({error}); see `bench --help`",
                    program.display()
                )
            }
            None => run::run(args, &interrupt()?).await,
        },
        Command::Report(args) => output::report(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "bench", &mut script);
            console::print(&text::decode(&script));
            Ok(exit::RESULT)
        }
        Command::Schema => {
            console::print_line(&serde_json::to_string_pretty(&schemars::schema_for!(crate::record::Record))?);
            Ok(exit::RESULT)
        }
        Command::CheckGpu { kind } => crate::gpu::check::probe(kind).map(|()| exit::RESULT),
        #[cfg(feature = "host")]
        Command::Host(command) => dispatch_on_host(command, &interrupt()?).await,
    }
}

#[cfg(feature = "host")]
async fn dispatch_on_host(command: commands::HostCommand, interrupt: &Interrupt) -> Result<u8> {
    use crate::starter;
    use commands::HostCommand;
    match command {
        HostCommand::Demo(args) => demo::demo(args, interrupt).await,
        HostCommand::Compare(args) => build::compare(args, interrupt).await,
        HostCommand::Prepare(args) => build::prepare(args, interrupt).await,
        HostCommand::Build(args) => build::build(args, interrupt).await,
        HostCommand::Publish(args) => build::publish(args, interrupt).await,
        HostCommand::Rent(args) => rent::rent(args, interrupt).await,
        HostCommand::Init { force, timeout, command } => {
            starter::init(&command, timeout, force, interrupt).await.map(|()| exit::RESULT)
        }
        HostCommand::Try { file, recipe, seconds, variables } => {
            starter::try_recipe(recipe.as_deref(), file.as_deref(), seconds, &variables.vars()?, interrupt)
                .await
                .map(|()| exit::RESULT)
        }
    }
}
