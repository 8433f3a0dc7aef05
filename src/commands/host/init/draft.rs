//! Generates the TOML text of the recipe that `bench init` writes. The text is assembled line by
//! line rather than serialised, so that it can include comments with hints and alternatives for the
//! user.

use super::benchmark_files;
use super::command_secrets::CommandSecrets;
use bench_core::text;
use bench_host::source::checkout_root;
use bench_read::infer::draft_metric::{DraftMetric, toml_string};
use bench_read::recipe::template;
use std::path::Path;
use std::time::SystemTime;

/// Returns the recipe's lines on how to run `command`, which the user `began` in `folder`.
pub fn top_level_lines(
    command: &[String],
    secrets: &CommandSecrets,
    folder: &Path,
    began: SystemTime,
) -> Vec<String> {
    let root = checkout_root(folder).unwrap_or(folder.to_owned());
    let subfolder = folder.strip_prefix(&root).unwrap_or(Path::new(""));
    let depth = subfolder.components().count();
    let to_root = if depth == 0 {
        "./".to_owned()
    } else {
        "../".repeat(depth)
    };
    // Make paths inside the checkout relative. An absolute path would run the working copy's
    // program for every revision, instead of each revision's own.
    let relative = command
        .iter()
        .map(|word| match Path::new(word).strip_prefix(&root) {
            Ok(path) => format!("{to_root}{}", path.display()),
            Err(_) => word.clone(),
        });
    // A program in a Python virtual environment needs an absolute path, because the revisions share
    // that environment and have no copy of it in their own trees.
    let words = relative
        .zip(command)
        .map(|(relative, word)| absolute_venv_program(&folder.join(word)).unwrap_or(relative));
    let run = secrets.replace_in(&template::escape(&text::shell_words(words)));
    let mut lines = vec![format!("run = {}", toml_string(&run))];
    let variables = secrets.variable_names();
    lines.extend(variables.map(|it| format!("vars.{it} = \"\"  # give it with --set {it}=…")));
    if let Some(subfolder) = subfolder.to_str().filter(|subfolder| !subfolder.is_empty()) {
        lines.push(format!("run_dir = {}", toml_string(subfolder)));
    }
    let benchmark = benchmark_files::find(command, folder, &root);
    let advice = "every side runs A's; remove a file that also holds measured code";
    lines.extend(list_line("benchmark", &benchmark, advice));
    lines.extend(super::checkout::recipe_lines(
        command, folder, began, &benchmark,
    ));
    lines
}

/// Returns the recipe's line that sets `key` to `paths`, unless there are none.
pub fn list_line(key: &str, paths: &[String], comment: &str) -> Option<String> {
    let quoted = Vec::from_iter(paths.iter().map(|path| toml_string(path)));
    (!paths.is_empty()).then(|| format!("{key} = [{}]  # {comment}", quoted.join(", ")))
}

/// Returns the absolute path of `program` if it is in the `bin` folder of a Python virtual
/// environment or a conda environment.
fn absolute_venv_program(program: &Path) -> Option<String> {
    let bin = program
        .parent()
        .filter(|bin| bin.ends_with("bin") && program.is_file())?;
    let venv = bin.parent()?.canonicalize().ok()?;
    let is_environment = venv.join("pyvenv.cfg").is_file() || venv.join("conda-meta").is_dir();
    is_environment.then_some(
        venv.join("bin")
            .join(program.file_name()?)
            .display()
            .to_string(),
    )
}

/// Returns the recipe's `[[metric]]` tables, followed by the `alternatives` commented out. If no
/// metric was `chosen`, the recipe measures wall time.
pub fn metric_lines(chosen: &[DraftMetric], alternatives: &[DraftMetric]) -> Vec<String> {
    let mut lines = Vec::new();
    if chosen.is_empty() {
        let wall = "\n# No result was recognised, so its wall time is measured.\n[[metric]]\nkind = \"wall\"";
        lines.extend(wall.lines().map(String::from));
    }
    for metric in chosen {
        lines.push(String::new());
        lines.extend(
            metric
                .quoted_example()
                .map(|line| format!("# Reads: {line}")),
        );
        lines.extend(metric.toml_lines());
    }
    for alternative in alternatives {
        lines.push(String::new());
        lines.extend(
            alternative
                .quoted_example()
                .map(|line| format!("# Or: {line}")),
        );
        lines.extend(
            alternative
                .toml_lines()
                .iter()
                .map(|line| format!("# {line}")),
        );
    }
    lines
}
