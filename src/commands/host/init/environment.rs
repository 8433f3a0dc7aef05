//! Recognises a command that runs inside a conda or pixi environment, such as `conda run -n dev
//! python speed.py`. Each side's build must then run inside that environment too. For `uv run`, it finds
//! the environment that the sides can share.

use bench_core::{folders, regex, text};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The folder in a side's tree for a virtual environment over conda's, which all sides share.
const OWN_VENV: &str = ".side-venv";
const OPTIONS_WITH_A_VALUE: [&str; 11] = [
    "-n",
    "--name",
    "-p",
    "--prefix",
    "-r",
    "--root-prefix",
    "--cwd",
    "-e",
    "--environment",
    "--manifest-path",
    "--color",
];

/// The tool through which the user's command enters its environment.
pub struct EnvironmentLauncher {
    /// The words that come before the command itself.
    words: Vec<String>,
    tool: EnvironmentTool,
    pub inner_command: Vec<String>,
}

enum EnvironmentTool {
    /// conda, mamba or micromamba, with the environment's folder. All sides use that one.
    Conda(PathBuf),
    /// pixi, with its cache of packages. Each side installs the environment that its commit pins.
    Pixi(String),
}

fn output_of(words: &[String], more: &[&str], folder: &Path) -> Option<String> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).args(more).current_dir(folder);
    let output = command.stdin(Stdio::null()).output().ok()?;
    (output.status.success()).then(|| text::decode(&output.stdout).trim().to_owned())
}

impl EnvironmentLauncher {
    pub fn of(command: &[String], folder: &Path) -> Option<EnvironmentLauncher> {
        let name = Path::new(command.first()?).file_name()?.to_str()?;
        if !["conda", "mamba", "micromamba", "pixi"].contains(&name) || command.get(1)? != "run" {
            return None;
        }
        let mut count = 2;
        while command.get(count)?.starts_with('-') {
            count += 1 + usize::from(OPTIONS_WITH_A_VALUE.contains(&command[count].as_str()));
        }
        let mut words = command[..count].to_vec();
        let tool = if name == "pixi" {
            let info = output_of(&words[..1], &["info", "--json"], folder)?;
            let info: serde_json::Value = serde_json::from_str(&info).ok()?;
            EnvironmentTool::Pixi(info["cache_dir"].as_str()?.to_owned())
        } else {
            // conda looks a name up under the home folder, and each side has a home of its own.
            let prefix = output_of(&words, &["printenv", "CONDA_PREFIX"], folder)?;
            let prefix = prefix.lines().last()?.to_owned();
            words.truncate(2);
            words.extend((name == "conda").then(|| "--no-capture-output".to_owned()));
            words.extend(["-p".to_owned(), prefix.clone()]);
            EnvironmentTool::Conda(prefix.into())
        };
        let inner_command = command[count..].to_vec();
        Some(EnvironmentLauncher {
            words,
            tool,
            inner_command,
        })
    }

    /// Returns the command for the recipe. If the project `is_installed` by each side's build, its
    /// Python is that side's. `to_root` leads from the command's folder to the tree's root.
    pub fn run_command(&self, is_installed: bool, to_root: &str) -> Vec<String> {
        let mut inner = self.inner_command.clone();
        if let (EnvironmentTool::Conda(prefix), true) = (&self.tool, is_installed) {
            let python = format!("{to_root}{OWN_VENV}/bin/python");
            let script = prefix.join("bin").join(&inner[0]);
            let is_a_script = |it: String| regex!(r"^#!.*python").is_match(&it);
            if regex!(r"^python[\d.]*$").is_match(&inner[0]) {
                inner[0] = python;
            } else if text::read(&script, 1 << 20).is_ok_and(is_a_script) {
                inner.splice(..1, [python, script.display().to_string()]);
            }
        }
        [self.words.clone(), inner].concat()
    }

    /// Returns the command that runs `build`, if there is one, inside the environment of a side.
    pub fn build_command(&self, build: Option<&str>, root: &Path) -> Option<String> {
        let inside = |script: &str| {
            let shell = ["sh", "-ec", script].map(String::from);
            text::shell_words([&self.words[..], &shell].concat())
        };
        let build = build.filter(|it| !it.is_empty());
        let pip_install = build.and_then(|it| it.trim_start_matches("uv ").strip_prefix("pip "));
        match (&self.tool, pip_install) {
            (EnvironmentTool::Conda(_), Some(install)) => Some(inside(&format!(
                "python -m venv --system-site-packages {OWN_VENV}; {OWN_VENV}/bin/pip {install}"
            ))),
            (EnvironmentTool::Conda(_), None) => build.map(inside),
            (EnvironmentTool::Pixi(cache), _) => {
                let build = build.filter(|_| pip_install.is_none() || !installs_itself(root));
                // Running any command makes pixi install the environment.
                let cache = text::shell_words([cache]);
                Some(format!(
                    "PIXI_CACHE_DIR={cache} {}",
                    inside(build.unwrap_or(":"))
                ))
            }
        }
    }
}

/// Whether the pixi project at `root` lists itself among its packages.
fn installs_itself(root: &Path) -> bool {
    ["pixi.toml", "pyproject.toml"].iter().any(|file| {
        let manifest = text::read(&root.join(file), 1 << 20).unwrap_or_default();
        regex!(r#"\bpath *= *["']\./?["']"#).is_match(&manifest)
    })
}

pub fn is_uv_run(command: &[String]) -> bool {
    matches!(command, [uv, run, ..] if Path::new(uv).ends_with("uv") && run == "run")
}

/// Returns the `uv sync` that installs what the `uv run` in `command` would, the project included.
pub fn uv_sync(command: &[String]) -> String {
    let with_a_value =
        regex!(r"^(?:--(?:(?:no-|only-)?group|(?:no-)?extra|package|python)|-p)(=|$)");
    let switch =
        regex!(r"^--(?:all-\w+|(?:no-|only-)?dev|no-default-groups|frozen|locked|offline)$");
    let mut sync = vec![command[0].as_str(), "sync"];
    let mut words = command[2..].iter().map(String::as_str);
    while let Some(word) = words.next().filter(|it| it.starts_with('-')) {
        if let Some(found) = with_a_value.captures(word) {
            sync.push(word);
            sync.extend(found[1].is_empty().then(|| words.next()).flatten());
        } else if switch.is_match(word) {
            sync.push(word);
        } else if word == "--with" {
            words.next();
        }
    }
    text::shell_words(sync)
}

/// Returns the checkout's virtual environment if `command` is `uv run`. Without it, uv would download and
/// install all the project's packages again for each side, and after each edit.
pub fn of_uv(command: &[String], folder: &Path, root: &Path) -> Option<PathBuf> {
    let mut folders = folder.ancestors().take_while(|it| it.starts_with(root));
    let project = folders.find(|it| it.join("pyproject.toml").is_file())?;
    let venv = project.join(folders::env_path("UV_PROJECT_ENVIRONMENT").unwrap_or(".venv".into()));
    (is_uv_run(command) && venv.join("pyvenv.cfg").is_file()).then_some(venv)
}

#[cfg(test)]
mod tests {
    #[test]
    fn uv_sync_gets_the_options_that_choose_packages_and_none_of_the_programs() {
        let command = "uv run -q --with rich --group speed --extra=gpu --frozen pytest --group x";
        let command = Vec::from_iter(command.split(' ').map(String::from));
        let sync = super::uv_sync(&command).replace('\'', "");
        assert_eq!(sync, "uv sync --group speed --extra=gpu --frozen");
    }
}
