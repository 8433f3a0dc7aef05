//! What a recipe must satisfy beyond its types, with errors that point at the line.

use super::{Ends, Kind, MAX_BYTES, MAX_METRICS, Metric, Recipe, Reduce, template};
use crate::units::Unit;
use crate::{refusal, refuse};
use std::path::{Component, Path};
use toml::de::{DeTable, DeValue};

/// Where the fault is, as the keys that lead to it, and what to do.
struct Problem(Vec<String>, String);

macro_rules! ensure {
    ($holds:expr, [$($key:expr),*], $($message:tt)*) => {
        if !$holds {
            return Err(Problem(vec![$($key.to_string()),*], format!($($message)*)));
        }
    };
}

pub fn parse(text: &str, origin: &str) -> anyhow::Result<Recipe> {
    if text.len() > MAX_BYTES {
        refuse!("{origin} is larger than the limit of {} KiB for a recipe", MAX_BYTES / 1024);
    }
    let located = |offset: usize, message: &str| {
        let number = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        let line = crate::text::shorten(text.lines().nth(number - 1).unwrap_or_default(), 200);
        refusal!("{origin}, line {number}: {message}\n  {number} | {line}")
    };
    let recipe: Recipe = toml::from_str(text)
        .map_err(|error| located(error.span().map_or(0, |span| span.start), &with_advice(error.message().trim())))?;
    check(&recipe).map_err(|Problem(keys, message)| located(offset_of(text, &keys), &message))?;
    Ok(recipe)
}

fn with_advice(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown") {
        let unknown = quoted.next().unwrap_or_default();
        if let Some(meant) = quoted.find(|known| strsim::damerau_levenshtein(unknown, known) <= 1 + unknown.len() / 5) {
            return format!("unknown `{unknown}`; did you mean `{meant}`?");
        }
        return format!("{message}\n(a key belongs to the last [table] above it)");
    }
    if message.starts_with("missing field") {
        return format!("{message}\n(add it above the first [table]; a key belongs to the last [table] above it)");
    }
    if message.contains("escape") && !message.starts_with("regex") {
        return format!("{message}\n(write a pattern in 'single quotes', where a backslash is itself)");
    }
    message.to_owned()
}

fn offset_of(text: &str, keys: &[String]) -> usize {
    let Ok(table) = DeTable::parse(text) else { return 0 };
    let root = DeValue::Table(table.into_inner());
    let (mut value, mut offset) = (&root, 0);
    for key in keys {
        let inner = match key.parse::<usize>() {
            Ok(index) if value.is_array() => value.get(index),
            _ => value.get(key.as_str()),
        };
        let Some(inner) = inner else { break };
        (value, offset) = (inner.get_ref(), inner.span().start);
    }
    offset
}

fn check(recipe: &Recipe) -> Result<(), Problem> {
    check_commands(recipe)?;
    check_paths(recipe)?;
    ensure!(!recipe.metrics.is_empty(), [], "the recipe has no [[metric]]; `bench init -- COMMAND` writes one");
    ensure!(
        recipe.metrics.len() <= MAX_METRICS,
        ["metric", MAX_METRICS],
        "more than the limit of {MAX_METRICS} metrics"
    );
    for (index, metric) in recipe.metrics.iter().enumerate() {
        let within =
            |Problem(keys, message)| Problem([vec!["metric".into(), index.to_string()], keys].concat(), message);
        check_metric(recipe, metric).map_err(within)?;
        let repeated = recipe.metrics[..index].iter().any(|other| other.title() == metric.title());
        ensure!(!repeated, ["metric", index], "two metrics are called `{}`; give each its own `name`", metric.title());
    }
    if let Some(name) = &recipe.workload {
        ensure!(
            crate::workload::named(name).is_some(),
            ["workload"],
            "no workload is called `{name}`; remove this line"
        );
    }
    for (name, var) in &recipe.vars {
        if let super::Var::Size { size } = var {
            ensure!(var.words(size).is_ok(), ["vars", name], "`{size}` is not a size such as 4096 or 4M");
        }
    }
    let image = &recipe.image;
    for (key, packages) in [("build_packages", &image.build_packages), ("run_packages", &image.run_packages)] {
        for package in packages {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "+-.=~:".contains(c);
            let valid = package.starts_with(|c: char| c.is_ascii_alphanumeric()) && package.chars().all(allowed);
            ensure!(valid, ["image", key], "`{package}` is not a package name; list one package per string");
        }
    }
    Ok(())
}

fn check_commands(recipe: &Recipe) -> Result<(), Problem> {
    let mut commands = vec![(vec!["run"], Some(&recipe.run)), (vec!["verify"], recipe.verify.as_ref())];
    for (side, own) in &recipe.side {
        commands.push((vec!["side", side, "run"], own.run.as_ref()));
        commands.push((vec!["side", side, "verify"], own.verify.as_ref()));
    }
    for (keys, command) in commands {
        let Some(command) = command else { continue };
        let at = |Problem(_, message)| Problem(keys.iter().map(|key| key.to_string()).collect(), message);
        check_command(recipe, command).map_err(at)?;
    }
    for (name, value) in &recipe.env {
        ensure!(!name.is_empty() && !name.contains(['=', '\0']), ["env", name], "`{name}` cannot name a variable");
        check_names(recipe, value).map_err(|Problem(_, message)| Problem(vec!["env".into(), name.clone()], message))?;
    }
    Ok(())
}

fn check_command(recipe: &Recipe, command: &str) -> Result<(), Problem> {
    let words = shlex::split(command).unwrap_or_default();
    ensure!(!words.is_empty(), [], "the command is empty, or has a quote that is never closed");
    for operator in ["|", "&&", "||", ";", ">", ">>", "<", "2>&1", ">/dev/null", "2>/dev/null"] {
        let bare = words.iter().any(|word| word == operator) && command.split_whitespace().any(|word| word == operator);
        ensure!(!bare, [], "no shell runs this command, so `{operator}` would be an argument; write sh -c '…'");
    }
    check_names(recipe, command)
}

fn check_names(recipe: &Recipe, text: &str) -> Result<(), Problem> {
    for name in template::names(text) {
        ensure!(
            recipe.vars.contains_key(name),
            [],
            "`{name}` is not under [vars]; add it, or write {{{{{name}}}}} for the braces themselves"
        );
    }
    Ok(())
}

fn check_paths(recipe: &Recipe) -> Result<(), Problem> {
    let lists = [("overlay", &recipe.overlay), ("inputs", &recipe.inputs)];
    let mut paths: Vec<(&str, &String)> =
        lists.iter().flat_map(|(key, paths)| paths.iter().map(|path| (*key, path))).collect();
    paths.extend(recipe.build_dir.iter().map(|path| ("build_dir", path)));
    paths.extend(recipe.run_dir.iter().map(|path| ("run_dir", path)));
    paths.extend(recipe.image.files.iter().map(|path| ("image", path)));
    paths.extend(recipe.metrics.iter().filter_map(|metric| Some(("metric", metric.file.as_ref()?))));
    for (key, path) in paths {
        ensure!(stays_inside(path), [key], "`{path}` must be a path inside the tree, without `..` or a leading `/`");
    }
    Ok(())
}

pub fn stays_inside(path: &str) -> bool {
    !path.is_empty()
        && Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

fn check_metric(recipe: &Recipe, metric: &Metric) -> Result<(), Problem> {
    let until_stopped = matches!(recipe.ends, Ends::Window);
    if metric.kind == Kind::Wall {
        let reads = metric.pattern.is_some() || metric.json.is_some() || metric.file.is_some() || metric.unit.is_some();
        ensure!(!reads, ["kind"], "kind = \"wall\" reads nothing; remove its pattern, json, file and unit");
        ensure!(
            !until_stopped,
            ["kind"],
            "the wall time of a program that we stop says nothing; remove ends = \"window\""
        );
        return Ok(());
    }
    ensure!(
        metric.pattern.is_some() != metric.json.is_some(),
        [],
        "a metric needs either `pattern` or `json`, or kind = \"wall\""
    );
    if let Some(pattern) = &metric.pattern {
        ensure!(
            pattern.group("value").is_some(),
            ["pattern"],
            "the pattern must capture the number as (?P<value>\\S+)"
        );
    }
    for (key, pattern) in [("pattern", &metric.pattern), ("section", &metric.section)] {
        for name in pattern.iter().flat_map(|pattern| pattern.capture_names().flatten()) {
            ensure!(
                ["value", "unit", "name"].contains(&name),
                [key],
                "unknown capture `{name}`; use value, unit or name"
            );
        }
    }
    if let Some(Err(problem)) = metric.unit.as_deref().map(Unit::parse) {
        return Err(Problem(vec!["unit".into()], problem));
    }
    let timed = metric.kind == Kind::Counter || until_stopped;
    ensure!(
        metric.file.is_none() || !timed,
        ["file"],
        "a file is read after the launch, so it suits neither a counter nor ends = \"window\""
    );
    ensure!(
        metric.kind != Kind::Counter || metric.reduce == Reduce::Median,
        ["reduce"],
        "a counter gives one rate per launch; remove `reduce`"
    );
    Ok(())
}
