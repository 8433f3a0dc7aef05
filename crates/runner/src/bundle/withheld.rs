//! Decides which of bench's environment variables are kept from builds and launches because they
//! look secret. A side's code may be a stranger's, and a CI job's environment holds its keys.

use super::python::SidePhase;
use crate::launch::process::EnvironmentChanges;
use bench_core::model::secret;
use bench_core::{folders, regex};
use bench_read::recipe::Recipe;

/// The variable that lists, separated by commas, the names that `--env` has let through.
pub const PASS_VARIABLE: &str = "BENCH_PASS_ENV";

/// Whether the variable leads to a proxy or a package index, which a build needs even with a login.
fn is_for_downloads(name: &str) -> bool {
    regex!(
        r"(?xi-u) ^ ( \w*proxy | (pip|uv)_\w*(index|find_links)\w* | cargo_registries_\w+_index
        | rustup_(dist_server|update_root) | npm_config_registry | conda_channel\w* ) $"
    )
    .is_match(name)
}

/// Whether the recipe's `pass_env` or `--env` asks for the variable.
pub fn is_asked_for(name: &str, recipe: &Recipe) -> bool {
    let by_option = folders::env_var(PASS_VARIABLE).unwrap_or_default();
    recipe.passed_secrets.iter().any(|it| it == name) || by_option.split(',').any(|it| it == name)
}

/// Returns the names of the variables that are withheld in `phase`, in alphabetical order.
pub fn names(recipe: &Recipe, phase: SidePhase) -> Vec<String> {
    let is_withheld = |name: &str, value: &str| {
        let is_given_otherwise = match phase {
            SidePhase::Build => is_for_downloads(name),
            SidePhase::Run => recipe.run.env.contains_key(name),
        };
        // No side gets bench's own variables, whatever they hold.
        secret::is_secret(name, value)
            && !(is_given_otherwise || name.starts_with("BENCH_") || is_asked_for(name, recipe))
    };
    let variables = std::env::vars_os().filter_map(|it| Some((it.0.into_string().ok()?, it.1)));
    let withheld = variables.filter(|(name, value)| is_withheld(name, &value.to_string_lossy()));
    let mut names = Vec::from_iter(withheld.map(|(name, _)| name));
    names.sort();
    names
}

pub fn removals(recipe: &Recipe, phase: SidePhase) -> EnvironmentChanges {
    let names = names(recipe, phase).into_iter();
    names.map(|name| (name.into(), None)).collect()
}
