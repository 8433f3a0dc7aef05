//! Expands a recipe's `call` into the command, the metric and the output that it stands for. The
//! command runs bench's own Python package, which times the user's function.

use super::compile::stays_inside_tree;
use super::error::{RecipeError, ensure};
use super::outputs::RawOutput;
use super::raw::{EndCondition, RawRecipe};
use super::template;
use super::vars::VarDefinition;
use bench_core::text;

/// The package that times a call. It lies beside each side's import hook.
pub const HARNESS_PACKAGE: &str = "bench_call";
/// The file in which a launch leaves the results of the calls that it has sampled.
pub const SAMPLES_FILE: &str = ".sampled-calls.safetensors";
const METRIC: &str =
    "name = 'time'\npattern = '^time of one call: (?P<value>\\S+) s$'\nunit = 's'\nreduce = 'last'";

/// Splits `speed.py:case` into its file and its function.
pub fn split(call: &str) -> Option<(&str, &str)> {
    let is_a_name = |it: &str| bench_core::regex!(r"^[^\W\d]\w*$").is_match(it);
    (call.rsplit_once(':')).filter(|(file, function)| file.ends_with(".py") && is_a_name(function))
}

pub fn expand(raw: &mut RawRecipe) -> Result<(), RecipeError> {
    let Some(call) = raw.call.clone() else {
        ensure!(
            raw.run.is_some(),
            [],
            "missing field `run`, or else `call`\n(add it above the first [table]; a key belongs to the \
             last [table] above it)"
        );
        for (key, is_given) in [
            ("tolerance", raw.tolerance.is_some()),
            ("warm_l2", raw.warm_l2),
        ] {
            ensure!(
                !is_given,
                [key],
                "`{key}` applies only to a `call`; remove it"
            );
        }
        return Ok(());
    };
    let (file, _) = split(&call).unwrap_or_default();
    ensure!(
        stays_inside_tree(file),
        ["call"],
        "`call` names a Python file in the tree and a function in it, as in \"speed.py:case\""
    );
    let has_side_commands = raw.side.values().any(|it| it.run.is_some());
    for (key, is_given) in [
        ("run", raw.run.is_some()),
        ("metric", !raw.metric.is_empty()),
        ("run_dir", raw.run_dir.is_some()),
        ("workload", raw.workload.is_some()),
        ("ends", !matches!(raw.ends, EndCondition::Exit)),
        ("side", has_side_commands),
        ("vars", raw.vars.contains_key(template::SEED)),
    ] {
        ensure!(
            !is_given,
            [key],
            "with `call`, bench chooses the command, the metric and the seed; remove this"
        );
    }
    let tolerance = raw.tolerance.map(|it| it.checked()).transpose();
    let tolerance = tolerance.map_err(|it| RecipeError::new(it).under_keys(["tolerance"]))?;
    raw.run = Some(text::shell_words(command(raw, &call)));
    raw.metric = vec![toml::from_str(METRIC).expect("valid")];
    raw.benchmark.push(file.to_owned());
    raw.outputs.push(RawOutput::Table {
        file: SAMPLES_FILE.to_owned(),
        relative: tolerance.map(|it| it.relative),
        absolute: tolerance.map(|it| it.absolute),
    });
    Ok(())
}

/// Returns the words of the command, as the package's `__main__.py` reads them.
fn command(raw: &RawRecipe, call: &str) -> Vec<String> {
    let cache = if raw.warm_l2 { "warm" } else { "cold" };
    let call = template::escape(call);
    let start = ["python3", "-m", HARNESS_PACKAGE, &call, "{seed}", cache];
    let other_commands = raw.build.iter().chain(&raw.verify).chain(raw.env.values());
    let used_elsewhere =
        Vec::from_iter(other_commands.flat_map(|it| template::placeholder_names(it)));
    let variables = raw.vars.iter().flat_map(|(name, definition)| {
        let mark = if used_elsewhere.contains(&&**name) {
            "?"
        } else {
            ""
        };
        match definition {
            VarDefinition::Words(_) => {
                vec![format!("{name}{mark}["), format!("{{{name}}}"), "]".into()]
            }
            _ => vec![format!("{name}{mark}={{{name}}}")],
        }
    });
    start
        .map(String::from)
        .into_iter()
        .chain(variables)
        .collect()
}
