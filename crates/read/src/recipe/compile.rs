//! Validates a parsed recipe and compiles it into a `Recipe`. It checks the rules that types alone
//! cannot express, such as that placeholders name declared variables and that paths stay inside the
//! source tree.

use super::call;
use super::error::{RecipeError, ensure};
use super::metric::{self, MetricRule};
use super::outputs::OutputRule;
use super::raw::{EndCondition, RawMetricKind, RawRecipe};
use super::template;
use super::validated::{OutputChecks, Recipe, RecipeBuild, RecipeCpuPinning, RecipeRun, RunFolder};
use super::vars::{VarDefinition, VarDefinitions};
use bench_core::model::{MAX_METRICS, UserText, secret};
use serde_json::Value;
use std::path::{Component, Path};

const PINNED_CPUS_PER_GPU: usize = 2;
/// Shell syntax that is refused in `run` and `verify` commands. No shell runs those, so the program
/// would receive it as an argument.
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

/// The names that a recipe may use: the built-in readers for its `workload` key, and the benchmark
/// harnesses for a metric's `format` key.
#[derive(Default)]
pub struct NamesAllowedInRecipe {
    pub readers: Vec<&'static str>,
    pub harness_formats: Vec<&'static str>,
}

pub fn compile(
    mut raw: RawRecipe,
    NamesAllowedInRecipe {
        readers,
        harness_formats,
    }: &NamesAllowedInRecipe,
) -> Result<Recipe, RecipeError> {
    let redacted_json = sanitise_for_record(serde_json::to_value(&raw).expect("plain data"));
    call::expand(&mut raw)?;
    let outputs = compile_outputs(&raw)?;
    check_commands(&raw)?;
    check_paths(&raw)?;
    let metrics = compile_metrics(&raw, harness_formats)?;
    if let Some(name) = &raw.workload {
        let is_known = readers.contains(&name.as_str());
        ensure!(
            is_known,
            ["workload"],
            "no workload is called `{name}`; remove this line"
        );
    }
    check_sizes(&raw)?;
    check_packages(&raw)?;
    let uses_seed = uses_seed(&raw);
    Ok(Recipe {
        redacted_json,
        name: raw.name,
        shared_paths: raw.shared,
        passed_secrets: raw.pass_env,
        builtin_reader: raw.workload,
        identifying_files: raw.detect,
        vars: VarDefinitions(raw.vars),
        build: RecipeBuild {
            command: raw.build,
            folder: raw.build_dir.unwrap_or_default(),
            custom_build_advice: raw.needs_build,
            overlay: raw.overlay,
            uncommitted_paths: raw.uncommitted,
            benchmark_paths: raw.benchmark,
            shared_input_paths: raw.inputs,
            skipped_submodules: raw.skip_submodules,
            timing_code_globs: raw.timer_files,
        },
        run: RecipeRun {
            command: raw.run.unwrap_or_default(),
            call: raw.call,
            verify: raw.verify,
            folder: match raw.run_dir.unwrap_or_default() {
                folder if folder == "**" => RunFolder::ContainingProgram,
                folder => RunFolder::InTree(folder),
            },
            env: raw.env,
            terminal: raw.terminal,
            skips_redrawn_lines: raw.skip_redrawn,
            ends: raw.ends,
            exit_codes: raw.exit_codes,
            gpu: raw.gpu,
            order: raw.order,
            is_staged: raw.staged,
            may_fork: raw.fork.unwrap_or(true),
            allows_concurrent_cold_start: raw.side_by_side.unwrap_or(true),
            uses_seed,
            pinning: RecipeCpuPinning {
                by_default: raw.pin,
                cpus_per_gpu: raw
                    .pin_cpus
                    .map_or(PINNED_CPUS_PER_GPU, |count| count.get().into()),
            },
        },
        checks: OutputChecks {
            require: raw.require,
            forbid: raw.forbid,
            agree: raw.agree,
            outputs,
            unsupported: raw.unsupported,
            warn_if_uneven: raw.warn_if_uneven,
            redact: raw.redact,
            device: raw.device,
            accept: raw.accept,
        },
        metrics,
        image: raw.image,
        side_overrides: raw.side,
    })
}

fn compile_outputs(raw: &RawRecipe) -> Result<Vec<OutputRule>, RecipeError> {
    let mut rules: Vec<OutputRule> = Vec::new();
    for (index, output) in raw.outputs.iter().enumerate() {
        let rule = (output.to_rule())
            .map_err(|it| RecipeError::new(it).under_keys(["outputs", &index.to_string()]))?;
        let file = &rule.file;
        ensure!(
            stays_inside_tree(file) && rules.iter().all(|it| it.file != *file),
            ["outputs", index],
            "`{file}` must be listed once, as a path inside the tree without `..` or a leading `/`"
        );
        ensure!(
            rule.tolerance.is_none() || crate::arrays::holds_arrays(file),
            ["outputs", index],
            "`{file}` is compared byte for byte; for a tolerance, write .npy, .npz or .safetensors"
        );
        ensure!(
            matches!(raw.ends, EndCondition::Exit),
            ["outputs"],
            "a program that bench stops may not have finished `{file}`; let it end by itself, and remove `ends`"
        );
        rules.push(rule);
    }
    Ok(rules)
}

fn compile_metrics(raw: &RawRecipe, formats: &[&str]) -> Result<Vec<MetricRule>, RecipeError> {
    ensure!(
        !raw.metric.is_empty(),
        [],
        "the recipe has no [[metric]]; `bench init -- COMMAND` writes one"
    );
    ensure!(
        raw.metric.len() <= MAX_METRICS,
        ["metric", MAX_METRICS],
        "more than the limit of {MAX_METRICS} metrics"
    );
    let mut rules: Vec<MetricRule> = Vec::new();
    for (index, metric) in raw.metric.iter().enumerate() {
        let rule = metric::compile(metric, &raw.ends, raw.decimal, formats)
            .map_err(|problem| problem.under_keys(["metric", &index.to_string()]))?;
        let is_kernel = metric.kind == RawMetricKind::Kernel;
        let first_is_kernel = raw.metric[0].kind == RawMetricKind::Kernel;
        ensure!(
            is_kernel == first_is_kernel && !(is_kernel && raw.workload.is_some()),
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

/// Returns whether a `run` command or an `[env]` value uses the built-in `{seed}` placeholder. A
/// recipe variable called `seed` overrides the built-in one.
fn uses_seed(raw: &RawRecipe) -> bool {
    let side_commands = raw.side.values().flat_map(|commands| &commands.run);
    let texts = (raw.run.iter())
        .chain(side_commands)
        .chain(raw.env.values());
    !raw.vars.contains_key(template::SEED)
        && texts
            .flat_map(|text| template::placeholder_names(text))
            .any(|name| name == template::SEED)
}

fn check_commands(raw: &RawRecipe) -> Result<(), RecipeError> {
    let mut commands = vec![
        (vec!["run"], raw.run.as_ref()),
        (vec!["verify"], raw.verify.as_ref()),
    ];
    for (side, overrides) in &raw.side {
        commands.push((vec!["side", side, "run"], overrides.run.as_ref()));
        commands.push((vec!["side", side, "verify"], overrides.verify.as_ref()));
    }
    for (keys, command) in commands {
        if let Some(command) = command {
            check_command(raw, command).map_err(|problem| problem.under_keys(keys))?;
        }
    }
    for name in &raw.pass_env {
        ensure!(
            bench_core::regex!(r"^[A-Za-z_][A-Za-z0-9_]*$").is_match(name),
            ["pass_env"],
            "pass_env lists the names of variables, without values or patterns"
        );
    }
    for (name, value) in &raw.env {
        let is_valid_name = !name.is_empty() && !name.contains(['=', '\0']);
        ensure!(
            is_valid_name,
            ["env", name],
            "`{name}` cannot name a variable"
        );
        check_placeholders(raw, value).map_err(|problem| problem.under_keys(["env", name]))?;
    }
    Ok(())
}

fn check_command(raw: &RawRecipe, command: &str) -> Result<(), RecipeError> {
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
    check_placeholders(raw, command)
}

fn check_placeholders(raw: &RawRecipe, text: &str) -> Result<(), RecipeError> {
    for name in template::placeholder_names(text) {
        ensure!(
            raw.vars.contains_key(name) || name == template::SEED,
            [],
            "`{name}` is not under [vars]; add it, or write {{{{{name}}}}} for the braces themselves"
        );
    }
    Ok(())
}

fn check_paths(raw: &RawRecipe) -> Result<(), RecipeError> {
    let result_files: Vec<String> = raw.metric.iter().filter_map(|it| it.file.clone()).collect();
    let lists: [(&str, &[String]); 9] = [
        ("overlay", &raw.overlay),
        ("benchmark", &raw.benchmark),
        ("inputs", &raw.inputs),
        ("uncommitted", &raw.uncommitted),
        ("skip_submodules", &raw.skip_submodules),
        ("build_dir", raw.build_dir.as_slice()),
        ("run_dir", raw.run_dir.as_slice()),
        ("image", &raw.image.files),
        ("metric", &result_files),
    ];
    for (key, paths) in lists {
        for path in paths {
            ensure!(
                stays_inside_tree(path),
                [key],
                "`{path}` must be a path inside the tree, without `..` or a leading `/`"
            );
        }
    }
    for path in &raw.shared {
        ensure!(
            path.starts_with('/') || path.starts_with("~/"),
            ["shared"],
            "`{path}` must be a path outside the tree that starts with `/` or `~/`"
        );
    }
    Ok(())
}

/// Returns whether the path is non-empty, relative and free of `..`.
pub fn stays_inside_tree(path: &str) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    !path.is_empty() && Path::new(path).components().all(is_plain)
}

fn check_sizes(raw: &RawRecipe) -> Result<(), RecipeError> {
    for (name, var) in &raw.vars {
        if let VarDefinition::Size { size } = var {
            ensure!(
                var.to_arguments(size).is_ok(),
                ["vars", name],
                "`{size}` is not a size such as 4096 or 4M"
            );
        }
    }
    Ok(())
}

fn check_packages(raw: &RawRecipe) -> Result<(), RecipeError> {
    let image = &raw.image;
    for (key, packages) in [
        ("build_packages", &image.build_packages),
        ("run_packages", &image.run_packages),
    ] {
        for package in packages {
            let starts_alphanumeric = package.starts_with(|c: char| c.is_ascii_alphanumeric());
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+-.=~:".contains(c);
            ensure!(
                starts_alphanumeric && package.chars().all(is_allowed),
                ["image", key],
                "`{package}` is not a package name; list one package per string"
            );
        }
    }
    Ok(())
}

/// Prepares a recipe's JSON for saving in a record, by hiding secrets and dropping unset keys.
fn sanitise_for_record(value: Value) -> Value {
    match value {
        Value::String(text) => UserText::new(&text).shown().into(),
        Value::Array(items) => items.into_iter().map(sanitise_for_record).collect(),
        Value::Object(fields) => {
            let mut kept = serde_json::Map::new();
            for (key, field) in fields {
                if field.is_null() || field.as_array().is_some_and(Vec::is_empty) {
                    continue;
                }
                let text = field
                    .as_str()
                    .map_or_else(|| field.to_string(), String::from);
                let is_secret = key != "pass_env" && secret::names_a_secret(&key, &text);
                kept.insert(
                    key,
                    if is_secret {
                        secret::HIDDEN.into()
                    } else {
                        sanitise_for_record(field)
                    },
                );
            }
            kept.into()
        }
        other => other,
    }
}
