//! What a recipe must satisfy beyond its types.

use super::checked::{Build, Checks, Pinning, Recipe, Run, RunFolder};
use super::metric::{self, MetricRule};
use super::problem::{Problem, ensure};
use super::template;
use super::vars::{Var, Variables};
use super::written::{WrittenKind, WrittenRecipe};
use crate::model::{MAX_METRICS, UserText, secret};
use serde_json::Value;
use std::path::{Component, Path};

const PINNED_CPUS_PER_GPU: usize = 2;
const SHELL_OPERATORS: [&str; 10] = [
    "|",
    "&&",
    "||",
    ";",
    ">",
    ">>",
    "<",
    "2>&1",
    ">/dev/null",
    "2>/dev/null",
];

/// The names that a recipe's `workload` and `format` keys may hold.
#[derive(Default)]
pub struct Known {
    pub readers: Vec<&'static str>,
    pub formats: Vec<&'static str>,
}

pub fn compile(
    written: WrittenRecipe,
    Known { readers, formats }: &Known,
) -> Result<Recipe, Problem> {
    check_commands(&written)?;
    check_paths(&written)?;
    let metrics = metrics(&written, formats)?;
    if let Some(name) = &written.workload {
        let is_known = readers.contains(&name.as_str());
        ensure!(
            is_known,
            ["workload"],
            "no workload is called `{name}`; remove this line"
        );
    }
    check_sizes(&written)?;
    check_packages(&written)?;
    let takes_a_seed = takes_a_seed(&written);
    Ok(Recipe {
        as_written: for_the_record(serde_json::to_value(&written).expect("plain data")),
        name: written.name,
        reader: written.workload,
        detect: written.detect,
        vars: Variables(written.vars),
        build: Build {
            command: written.build,
            folder: written.build_dir.unwrap_or_default(),
            needed: written.needs_build,
            overlay: written.overlay,
            inputs: written.inputs,
            timer_files: written.timer_files,
        },
        run: Run {
            command: written.run,
            verify: written.verify,
            folder: match written.run_dir.unwrap_or_default() {
                folder if folder == "**" => RunFolder::OfTheProgram,
                folder => RunFolder::Inside(folder),
            },
            env: written.env,
            terminal: written.terminal,
            ends: written.ends,
            exit_codes: written.exit_codes,
            gpu: written.gpu,
            order: written.order,
            is_staged: written.staged.unwrap_or(false),
            starts_side_by_side: written.side_by_side.unwrap_or(true),
            takes_a_seed,
            pinning: Pinning {
                by_default: written.pin,
                cpus_per_gpu: written
                    .pin_cpus
                    .map_or(PINNED_CPUS_PER_GPU, |count| count.get().into()),
            },
        },
        checks: Checks {
            require: written.require,
            forbid: written.forbid,
            agree: written.agree,
            unsupported: written.unsupported,
            warn_if_uneven: written.warn_if_uneven,
            redact: written.redact,
            device: written.device,
        },
        metrics,
        image: written.image,
        sides: written.side,
    })
}

fn metrics(written: &WrittenRecipe, formats: &[&str]) -> Result<Vec<MetricRule>, Problem> {
    ensure!(
        !written.metric.is_empty(),
        [],
        "the recipe has no [[metric]]; `bench init -- COMMAND` writes one"
    );
    ensure!(
        written.metric.len() <= MAX_METRICS,
        ["metric", MAX_METRICS],
        "more than the limit of {MAX_METRICS} metrics"
    );
    let mut rules: Vec<MetricRule> = Vec::new();
    for (index, metric) in written.metric.iter().enumerate() {
        let rule = metric::compile(metric, &written.ends, written.decimal, formats)
            .map_err(|problem| problem.under(["metric", &index.to_string()]))?;
        let times_kernels = [metric, &written.metric[0]].map(|it| it.kind == WrittenKind::Kernel);
        ensure!(
            times_kernels[0] == times_kernels[1]
                && !(times_kernels[0] && written.workload.is_some()),
            ["metric", index],
            "tracing slows a program, so kind = \"kernel\" goes with no other kind and no `workload`; \
             keep the program's own figure, and pass --kernels"
        );
        let title = rule.title();
        ensure!(
            rules.iter().all(|earlier| earlier.title() != title),
            ["metric", index],
            "two metrics are called `{title}`; give each its own `name`"
        );
        rules.push(rule);
    }
    Ok(rules)
}

fn takes_a_seed(written: &WrittenRecipe) -> bool {
    let of_sides = written.side.values().flat_map(|own| &own.run);
    let texts = [&written.run]
        .into_iter()
        .chain(of_sides)
        .chain(written.env.values());
    !written.vars.contains_key(template::SEED)
        && texts
            .flat_map(|text| template::names(text))
            .any(|name| name == template::SEED)
}

fn check_commands(written: &WrittenRecipe) -> Result<(), Problem> {
    let mut commands = vec![
        (vec!["run"], Some(&written.run)),
        (vec!["verify"], written.verify.as_ref()),
    ];
    for (side, own) in &written.side {
        commands.push((vec!["side", side, "run"], own.run.as_ref()));
        commands.push((vec!["side", side, "verify"], own.verify.as_ref()));
    }
    for (keys, command) in commands {
        if let Some(command) = command {
            check_command(written, command).map_err(|problem| problem.under(keys))?;
        }
    }
    for (name, value) in &written.env {
        let is_a_name = !name.is_empty() && !name.contains(['=', '\0']);
        ensure!(is_a_name, ["env", name], "`{name}` cannot name a variable");
        check_placeholders(written, value).map_err(|problem| problem.under(["env", name]))?;
    }
    Ok(())
}

fn check_command(written: &WrittenRecipe, command: &str) -> Result<(), Problem> {
    let words = shlex::split(command).unwrap_or_default();
    ensure!(
        !words.is_empty(),
        [],
        "the command is empty, or has a quote that is never closed"
    );
    for operator in SHELL_OPERATORS {
        let is_a_word = words.iter().any(|word| word == operator);
        let is_unquoted = command.split_whitespace().any(|word| word == operator);
        ensure!(
            !(is_a_word && is_unquoted),
            [],
            "no shell runs this command, so `{operator}` would be an argument; write sh -c '…'"
        );
    }
    check_placeholders(written, command)
}

fn check_placeholders(written: &WrittenRecipe, text: &str) -> Result<(), Problem> {
    for name in template::names(text) {
        ensure!(
            written.vars.contains_key(name) || name == template::SEED,
            [],
            "`{name}` is not under [vars]; add it, or write {{{{{name}}}}} for the braces themselves"
        );
    }
    Ok(())
}

fn check_paths(written: &WrittenRecipe) -> Result<(), Problem> {
    let result_files: Vec<String> = written
        .metric
        .iter()
        .filter_map(|it| it.file.clone())
        .collect();
    let lists: [(&str, &[String]); 6] = [
        ("overlay", &written.overlay),
        ("inputs", &written.inputs),
        ("build_dir", written.build_dir.as_slice()),
        ("run_dir", written.run_dir.as_slice()),
        ("image", &written.image.files),
        ("metric", &result_files),
    ];
    for (key, paths) in lists {
        for path in paths {
            ensure!(
                stays_inside(path),
                [key],
                "`{path}` must be a path inside the tree, without `..` or a leading `/`"
            );
        }
    }
    Ok(())
}

pub fn stays_inside(path: &str) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    !path.is_empty() && Path::new(path).components().all(is_plain)
}

fn check_sizes(written: &WrittenRecipe) -> Result<(), Problem> {
    for (name, var) in &written.vars {
        if let Var::Size { size } = var {
            ensure!(
                var.words(size).is_ok(),
                ["vars", name],
                "`{size}` is not a size such as 4096 or 4M"
            );
        }
    }
    Ok(())
}

fn check_packages(written: &WrittenRecipe) -> Result<(), Problem> {
    let image = &written.image;
    for (key, packages) in [
        ("build_packages", &image.build_packages),
        ("run_packages", &image.run_packages),
    ] {
        for package in packages {
            let starts_well = package.starts_with(|c: char| c.is_ascii_alphanumeric());
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+-.=~:".contains(c);
            ensure!(
                starts_well && package.chars().all(is_allowed),
                ["image", key],
                "`{package}` is not a package name; list one package per string"
            );
        }
    }
    Ok(())
}

/// Without secrets, and without the keys that are not set.
fn for_the_record(value: Value) -> Value {
    match value {
        Value::String(text) => UserText::new(&text).shown().into(),
        Value::Array(items) => items.into_iter().map(for_the_record).collect(),
        Value::Object(fields) => {
            let mut kept = serde_json::Map::new();
            for (key, field) in fields {
                if field.is_null() || field.as_array().is_some_and(Vec::is_empty) {
                    continue;
                }
                let is_secret = secret::suggests_a_secret(&key);
                kept.insert(
                    key,
                    if is_secret {
                        secret::HIDDEN.into()
                    } else {
                        for_the_record(field)
                    },
                );
            }
            kept.into()
        }
        other => other,
    }
}
