//! The option `--env`, which gives a variable to builds and launches, even if it looks secret.

use anyhow::Result;
use bench_core::model::Secret;
use bench_core::{folders, refuse, regex};
use bench_runner::bundle::withheld::PASS_VARIABLE;
use clap::{ArgMatches, Args};

// The option that names variables for the sides.
#[derive(Args)]
pub struct EnvArgs {
    /// Set a variable for the sides, or pass on yours, even a secret; may be repeated
    #[arg(long, value_name = "NAME[=VALUE]", help_heading = "Environment")]
    env: Vec<String>,
}

/// Parses one `--env NAME[=VALUE]`. Without a value, it is taken from this process's environment.
fn parse(given: &str) -> Result<(String, Secret)> {
    let (name, value) = match given.split_once('=') {
        Some((name, value)) => (name, Some(value.to_owned())),
        None => (given, None),
    };
    if !regex!(r"^[A-Za-z_][A-Za-z0-9_]*$").is_match(name) {
        refuse!("--env takes NAME=VALUE, or a NAME of letters, digits and _");
    }
    match value.or(std::env::var(name).ok()) {
        Some(value) => Ok((name.to_owned(), Secret::new(value))),
        None => refuse!("--env {name} is not set here; write --env {name}=VALUE"),
    }
}

/// Adds the variable that tells a bench to withhold none of `variables`.
fn with_list_of_names(mut variables: Vec<(String, Secret)>) -> Vec<(String, Secret)> {
    if !variables.is_empty() {
        let names = variables.iter().map(|(name, _)| name.clone());
        let names = Vec::from_iter(names.chain(folders::env_var(PASS_VARIABLE)));
        variables.push((PASS_VARIABLE.to_owned(), Secret::new(names.join(","))));
    }
    variables
}

impl EnvArgs {
    /// Returns the variables to set on another machine, or in a container.
    #[cfg(feature = "host")]
    pub fn for_another_machine(&self) -> Result<Vec<(String, Secret)>> {
        let variables = self.env.iter().map(|it| parse(it));
        variables.collect::<Result<_>>().map(with_list_of_names)
    }
}

/// Returns the variables that a command's `--env` sets in this process, from where they reach the
/// sides. A value that is meant for another machine is not among them.
pub fn for_this_process(command: &ArgMatches) -> Result<Vec<(String, Secret)>> {
    let values = |option| command.try_get_many::<String>(option).ok().flatten();
    let runs_elsewhere = values("on").is_some() || values("image").is_some();
    let given = values("env").into_iter().flatten();
    let given = given.filter(|it| !(runs_elsewhere && it.contains('=')));
    given
        .map(|it| parse(it))
        .collect::<Result<_>>()
        .map(with_list_of_names)
}
