//! A package index in a folder, filled with wheels that the tests make. No installer leaves the machine.

use crate::support::*;
use std::process::Command;

/// Writes a wheel with one module, and lists it in the index.
const MAKE_WHEEL: &str = r#"
import base64, hashlib, os, sys, zipfile
index, name, version, code, attributes, *requires = sys.argv[1:]
record = f"{name}-{version}.dist-info"
files = {
    f"{name}/__init__.py": code,
    f"{record}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    + "".join(f"Requires-Dist: {it}\n" for it in requires),
    f"{record}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
}
if "def main" in code:
    files[f"{record}/entry_points.txt"] = f"[console_scripts]\n{name} = {name}:main\n"
digest = lambda it: base64.urlsafe_b64encode(hashlib.sha256(it.encode()).digest()).decode().strip("=")
listed = "".join(f"{path},sha256={digest(it)},{len(it)}\n" for path, it in files.items())
files[f"{record}/RECORD"] = f"{listed}{record}/RECORD,,\n"
wheel = f"{name}-{version}-py3-none-any.whl"
os.makedirs(f"{index}/{name}", exist_ok=True)
with zipfile.ZipFile(f"{index}/{name}/{wheel}", "w", zipfile.ZIP_DEFLATED) as archive:
    for path, content in files.items():
        archive.writestr(path, content)
with open(f"{index}/{name}/index.html", "a") as page:
    page.write(f'<!DOCTYPE html><a href="{wheel}" {attributes}>{wheel}</a>\n')
"#;

/// A program that prints the speed which the package `lib` states.
pub const PRINTS_SPEED: &str = "import lib\nprint('speed:', float(lib.SPEED), 'H/s')\n";

pub fn python_recipe() -> String {
    RECIPE.replace("./prog", "python3 run.py")
}

/// Adds a release to the index in the project's folder `index`, and returns its wheel's quoted path.
/// `release` is its name and its version, followed by its requirements.
pub fn publish(project: &TestProject, index: &str, release: &str, code: &str) -> String {
    publish_with(project, index, release, code, "")
}

/// Does the same, with these `attributes` on the wheel's link.
pub fn publish_with(
    project: &TestProject,
    index: &str,
    release: &str,
    code: &str,
    attributes: &str,
) -> String {
    let words = Vec::from_iter(release.split(' '));
    let (name, version) = (words[0], words[1]);
    let mut python = project.command("python3", "");
    python.args(["-c", MAKE_WHEEL]).arg(project.path(index));
    python
        .args([name, version, code, attributes])
        .args(&words[2..]);
    FinishedCommand::from(python.output().unwrap()).exits(0);
    let wheel = project.path(&format!("{index}/{name}/{name}-{version}-py3-none-any.whl"));
    format!("\"'{}'\"", wheel.display())
}

/// Returns the options that give A a wheel of `lib` with a speed of 100, and B one with 110.
pub fn with_two_wheels(project: &TestProject) -> String {
    let [a, b] = [("1.0", 100), ("2.0", 110)].map(|(version, speed)| {
        publish(
            project,
            "index",
            &format!("lib {version}"),
            &format!("SPEED = {speed}"),
        )
    });
    format!("--with {a} --with {b}")
}

/// Which installer bench finds.
#[derive(Clone, Copy)]
pub enum Installer {
    Pip,
    Uv,
}

/// A project whose user has a venv of their own, and whose only index is in its folder `index`.
pub struct IndexedProject {
    pub project: TestProject,
    installer: Installer,
}

impl IndexedProject {
    /// The index has `lib` 1.0 and 2.0, whose speeds are 100 and 200. Both need `big`, which the user has.
    pub fn new(installer: Installer) -> IndexedProject {
        let project = TestProject::without_spaces();
        publish(&project, "index", "big 1.0", "");
        publish(&project, "index", "lib 1.0 big", "import big\nSPEED = 100");
        publish(&project, "index", "lib 2.0 big", "import big\nSPEED = 200");
        let indexed = IndexedProject { project, installer };
        indexed.shell("python3 -m venv ../venv && ../venv/bin/pip install -q --no-compile big");
        indexed
    }

    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut folders = vec![self.project.path("venv/bin")];
        if let Installer::Uv = self.installer {
            folders.push(
                std::env::var_os("TEST_UV_FOLDER")
                    .expect("scripts/test sets it")
                    .into(),
            );
        }
        let others = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
        folders.extend(others.into_iter().filter(|it| !it.join("uv").exists()));
        let mut command = self.project.command(program, arguments);
        command.env("PATH", std::env::join_paths(folders).unwrap());
        command.env(
            "PIP_INDEX_URL",
            format!("file://{}", self.project.path("index").display()),
        );
        command
            .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
            .env("UV_HTTP_RETRIES", "0");
        command
    }

    pub fn shell(&self, script: &str) -> String {
        let output = self.command("sh", "-ec").arg(script).output().unwrap();
        FinishedCommand::from(output).exits(0).stdout
    }

    pub fn bench(&self, arguments: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_bench"), arguments)
    }

    pub fn run(&self, arguments: &str) -> FinishedCommand {
        self.bench(arguments).output().unwrap().into()
    }

    /// Makes the project's folder a plain one, with a recipe that runs `program`.
    pub fn outside_git(self, program: &str) -> IndexedProject {
        std::fs::remove_dir_all(self.project.path("repo/.git")).unwrap();
        self.project.write("repo/bench.toml", python_recipe());
        self.project.write("repo/run.py", program);
        self
    }

    /// Returns a digest of all files in the user's environment.
    pub fn users_environment(&self) -> String {
        self.shell("cd ../venv; find . -type f ! -name '*.pyc' | sort | xargs cat | cksum")
    }
}
