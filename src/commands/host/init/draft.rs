//! Generates the TOML text of the recipe that `bench init` writes. The text is assembled line by
//! line rather than serialised, so that it can include comments with hints and alternatives for the
//! user.

use super::benchmark_files;
use super::builds::DraftBuild;
use super::command_secrets::CommandSecrets;
use super::environment::{self, EnvironmentLauncher};
use bench_core::text;
use bench_read::infer::draft_metric::{DraftMetric, toml_string};
use bench_read::recipe::template;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The top-level keys of a recipe, which say how to build and run the user's command.
pub struct DraftLaunch {
    pub root: PathBuf,
    folder: PathBuf,
    command: Vec<String>,
    launcher: Option<EnvironmentLauncher>,
    pub inputs: Vec<String>,
    pub other_lines: Vec<String>,
}

impl DraftLaunch {
    /// Describes `command`, which the user `began` in `folder` of the checkout at `root`.
    pub fn of(command: &[String], folder: &Path, root: &Path, began: SystemTime) -> DraftLaunch {
        let launcher = EnvironmentLauncher::of(command, folder);
        let inner = launcher.as_ref().map_or(command, |it| &it.inner_command);
        let benchmark = benchmark_files::find(inner, folder, root);
        let advice = "every side runs A's copy, so list no file that holds measured code";
        let (lines, inputs) = super::checkout::recipe_lines(inner, folder, began, &benchmark);
        let benchmark = list_line("benchmark", &benchmark, advice);
        DraftLaunch {
            root: root.to_owned(),
            folder: folder.to_owned(),
            command: command.to_owned(),
            launcher,
            inputs,
            other_lines: benchmark.into_iter().chain(lines).collect(),
        }
    }

    /// Returns the ways to build for the command, the likeliest first.
    pub fn likely_builds(&self) -> Vec<DraftBuild> {
        let builds = |command| super::builds::likely_builds(command, &self.folder, &self.root);
        match &self.launcher {
            None => builds(&self.command),
            Some(launcher) => (builds(&launcher.inner_command).into_iter())
                .map(|it| it.inside(launcher, &self.root))
                .collect(),
        }
    }

    pub fn lines(&self, build: &DraftBuild) -> Vec<String> {
        let subfolder = (self.folder.strip_prefix(&self.root)).unwrap_or(Path::new(""));
        let to_root = match subfolder.components().count() {
            0 => "./".to_owned(),
            depth => "../".repeat(depth),
        };
        let mut command = match &self.launcher {
            Some(launcher) => launcher.run_command(build.installs_the_project(), &to_root),
            None => self.command.clone(),
        };
        let shared_venv = environment::of_uv(&command, &self.folder, &self.root)
            .filter(|_| !build.installs_the_project());
        let is_installed = shared_venv.is_some() || build.installs_the_project();
        if is_installed
            && environment::is_uv_run(&command)
            && !command.iter().any(|it| it == "--no-sync")
        {
            command.insert(2, "--no-sync".into());
        }
        // The sides share a Python environment, and have no copy of it in their trees. Any other path
        // into the checkout becomes relative, so that each side runs its own program.
        let words = command.iter().map(|word| {
            let path = self.folder.join(word);
            match (
                absolute_venv_program(&path),
                Path::new(word).strip_prefix(&self.root),
            ) {
                (Some(program), _) => program,
                (None, Ok(inside)) if !path.join("conda-meta").is_dir() => {
                    format!("{to_root}{}", inside.display())
                }
                _ => word.clone(),
            }
        });
        let secrets = CommandSecrets::of(&self.command);
        let run = secrets.replace_in(&template::escape(&text::shell_words(words)));
        let mut lines = vec![format!("run = {}", toml_string(&run))];
        let variables = secrets.variable_names();
        lines.extend(variables.map(|it| format!("vars.{it} = \"\"  # give it with --set {it}=…")));
        if let Some(subfolder) = subfolder.to_str().filter(|subfolder| !subfolder.is_empty()) {
            lines.push(format!("run_dir = {}", toml_string(subfolder)));
        }
        lines.extend(shared_venv.map(|it| {
            let path = toml_string(&template::escape(&it.to_string_lossy()));
            format!(
                "env.UV_PROJECT_ENVIRONMENT = {path}  # your packages, with each side's own code"
            )
        }));
        lines.extend(self.other_lines.iter().cloned());
        let comment = "not in git, so every side gets your copy";
        lines.extend(list_line("inputs", &self.inputs, comment));
        lines.extend(build.recipe_lines(&self.root));
        lines
    }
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
