//! Makes the recipe that `--command` stands for, and declares the variables that the commands on the
//! command line use. Without a recipe of the project's, the whole launch is timed.

use super::recipe_choice::ChosenRecipe;
use super::request::BuildRequest;
use anyhow::Result;
use bench_core::model::SideId;
use bench_core::{folders, refuse, regex, text};
use bench_read::recipe::template;
use std::path::Path;
use toml::{Table, Value, toml};

/// The origin of a recipe that has nothing but the commands.
pub const BARE_ORIGIN: &str = "--command";
/// Bare commands are compared for a quick answer, and whole launches are noisy.
pub const BARE_PRECISION_PCT: f64 = 2.0;

/// Returns the project's `own` recipe, or else a new one, with the request's commands in it.
pub fn with_commands(
    own: Option<ChosenRecipe>,
    request: &BuildRequest,
    checkout: Option<&Path>,
) -> Result<ChosenRecipe> {
    let mut keys: Table = own.as_ref().map_or("", |it| &it.text).parse()?;
    let is_declared = declare_variables(&mut keys, request);
    match own {
        Some(own) if request.commands.is_empty() && is_declared => return Ok(own),
        Some(own) if request.commands.is_empty() => {
            return ChosenRecipe::new(&keys.to_string(), own.origin, own.folder);
        }
        _ if keys.contains_key("side") => refuse!(
            "the recipe has commands for single sides, and so has --command; remove its [side.…] tables"
        ),
        _ => {}
    }
    keys.retain(|key, _| !["call", "tolerance", "warm_l2"].contains(&key));
    if !keys.contains_key("metric") {
        keys.extend(toml! { [[metric]] kind = "wall" });
    }
    if own.is_none() && request.revisions.is_empty() {
        keys.insert("build".into(), "".into());
    }
    if own.is_none() && request.commands.iter().any(|it| *it != request.commands[0]) {
        // Different commands may well print different things.
        keys.extend(toml! { accept = ["answers", "size", "work"] });
    }
    let declared = keys.get("vars").and_then(Value::as_table);
    let mut variables = Vec::from_iter(
        declared
            .into_iter()
            .flat_map(Table::keys)
            .map(String::as_str),
    );
    variables.push(template::SEED);
    let templates = templates_of(request, &variables)?;
    let side = |(index, run): (usize, &String)| {
        (
            SideId(index).to_string(),
            Value::from(Table::from_iter([("run".into(), run.as_str().into())])),
        )
    };
    keys.insert("run".into(), templates[0].as_str().into());
    if templates.len() > 1 {
        keys.insert(
            "side".into(),
            Table::from_iter(templates.iter().enumerate().map(side)).into(),
        );
    }
    let (origin, folder) = match own {
        Some(own) => (format!("{BARE_ORIGIN}, with {}", own.origin), own.folder),
        None => (BARE_ORIGIN.to_owned(), checkout.map(Path::to_owned)),
    };
    ChosenRecipe::new(&keys.to_string(), origin, folder)
}

/// Adds to the recipe's `keys` each variable that an option sets and another uses. Returns whether the
/// recipe had them all.
fn declare_variables(keys: &mut Table, request: &BuildRequest) -> bool {
    let texts = request.commands.iter().chain(&request.build_command);
    let used = Vec::from_iter(texts.flat_map(|it| template::placeholder_names(it.expose())));
    let mut had_all = true;
    for name in request.variable_names().filter(|it| used.contains(it)) {
        if let Value::Table(vars) = keys.entry("vars").or_insert(Table::new().into()) {
            had_all &= vars.contains_key(name);
            vars.entry(name).or_insert("".into());
        }
    }
    had_all
}

/// Returns a recipe's `run` for each of the request's commands. If one needs a shell, all get one, so
/// that its start counts against none.
fn templates_of(request: &BuildRequest, variables: &[&str]) -> Result<Vec<String>> {
    let commands = Vec::from_iter(
        request
            .commands
            .iter()
            .map(|it| with_home_expanded(it.expose())),
    );
    if let Some(index) = commands
        .iter()
        .position(|it| it.trim().is_empty() || template::open_quote(it).is_some())
    {
        let command = text::printable(request.commands[index].shown());
        refuse!("--command `{command}` is empty, or has a quote that is never closed");
    }
    let needs_a_shell = commands.iter().any(|it| needs_a_shell(it));
    let template = |command: &String| match needs_a_shell {
        true => template::through_a_shell(command, variables),
        false => template::escape_all_but(command, variables),
    };
    Ok(commands.iter().map(template).collect())
}

fn needs_a_shell(command: &str) -> bool {
    let is_syntax = |(at, c): (usize, char)| match c {
        '$' | '`' => template::open_quote(&command[..at]) != Some('\''),
        '|' | '&' | ';' | '<' | '>' | '(' | '*' | '?' | '\n' => {
            template::open_quote(&command[..at]).is_none()
        }
        _ => false,
    };
    regex!(r"^\s*(\w+=|(cd|exit|exec|:|\.)(\s|$))").is_match(command)
        || command.char_indices().any(is_syntax)
}

/// Replaces `~/` with the user's home. A side has a home of its own, where a shell would look.
fn with_home_expanded(command: &str) -> String {
    let expand =
        |found: &regex::Captures| match template::open_quote(&command[..found.get_match().end()]) {
            Some(_) => found[0].to_owned(),
            None => format!(
                "{}{}/",
                &found[1],
                text::shell_words([folders::home().to_string_lossy()])
            ),
        };
    regex!(r"(^|[\s=<>])~/")
        .replace_all(command, expand)
        .into_owned()
}

#[cfg(test)]
mod tests {
    use super::needs_a_shell;

    #[test]
    fn a_shell_is_used_only_for_its_syntax() {
        for command in ["a | b", "a >f", "N=1 a", "a \"$N\"", "a *.c", "cd x"] {
            assert!(needs_a_shell(command), "{command}");
        }
        for command in ["a --n=1 {x}", "python -c 'f(); $x'", "a \"b; c\"", "./cd"] {
            assert!(!needs_a_shell(command), "{command}");
        }
    }
}
