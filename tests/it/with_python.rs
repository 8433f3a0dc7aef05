//! Tests that each side of a Python project imports its own source tree, however the user has
//! installed the project. Otherwise both sides could silently run the same installed copy. The
//! tests use a real venv and pip.

use crate::support::*;

const PROJECT: &str = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n\
                       [project]\nname = 'speedy-thing'\nversion = '1'\nscripts.speedy = 'speedy:main'\n";
/// A minimal Python build backend, so that pip can install the project without a package index.
const BACKEND: &str = r#"import glob, os, zipfile
def wheel(folder, files):
    info = "speedy_thing-1.dist-info/"
    files[info + "METADATA"] = "Metadata-Version: 2.1\nName: speedy-thing\nVersion: 1\n"
    files[info + "WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[info + "entry_points.txt"] = "[console_scripts]\nspeedy = speedy:main\n"
    files[info + "RECORD"] = "".join(name + ",,\n" for name in [*files, info + "RECORD"])
    with zipfile.ZipFile(folder + "/speedy_thing-1-py3-none-any.whl", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return "speedy_thing-1-py3-none-any.whl"
def build_wheel(folder, *_, **__):
    files = {path[4:]: open(path).read() for path in glob.glob("src/speedy/*.py")}
    return wheel(folder, {**files, **({"speedy/_fast.so": ""} if os.path.exists("compiled") else {})})
def build_editable(folder, *_, **__):
    return wheel(folder, {"speedy.pth": os.path.abspath("src")})
"#;
const PACKAGE: &str =
    "import heavy\nfrom speedy.value import SPEED\ndef main(): print('speed:', SPEED, 'H/s')\n";

/// Creates a Python project that prints 100 on `main`, 200 on `new`, and 999 in the working tree.
/// Also creates a venv at the path `venv`, which holds the project's dependency `heavy`.
fn python_project(venv: &str, venv_flags: &str) -> TestProject {
    let project = TestProject::without_spaces();
    let files = [
        ("pyproject.toml", PROJECT),
        ("backend.py", BACKEND),
        (".gitignore", ".venv\nbench.toml\n__pycache__\n"),
        ("src/speedy/__init__.py", PACKAGE),
        ("src/speedy/value.py", "SPEED = 100"),
        ("benchmarks/run.py", "import speedy\nspeedy.main()\n"),
        (
            "benchmarks/spawn.py",
            "import speedy, subprocess, sys\nsubprocess.run([sys.executable, 'benchmarks/run.py'], env={})\n",
        ),
    ];
    project.commit("main", &files);
    project.commit("new", &[("src/speedy/value.py", "SPEED = 200")]);
    project.write("repo/src/speedy/value.py", "SPEED = 999");
    let make = format!(
        "-c 'python3 -m venv {venv_flags} ../{venv} && touch $(echo ../{venv}/lib/*/site-packages)/heavy.py'"
    );
    FinishedCommand::from(project.command("sh", &make).output().unwrap()).exits(0);
    project
}

/// Runs a shell line with the venv active, and `bench` on the path.
fn run_in_venv(project: &TestProject, venv: &str, line: &str) -> FinishedCommand {
    let bench = std::path::Path::new(env!("CARGO_BIN_EXE_bench"))
        .parent()
        .unwrap();
    let line = format!(
        ". ../{venv}/bin/activate; PATH=$PATH:{}; {line}",
        bench.display()
    );
    let mut shell = project.command("sh", "-ec");
    shell.arg(line).envs([
        ("PIP_NO_INDEX", "1"),
        ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ]);
    shell.output().unwrap().into()
}

fn compare(project: &TestProject, venv: &str, keys: &str, run: &str) -> FinishedCommand {
    project.write(
        "repo/bench.toml",
        format!("{keys}\n{}", RECIPE.replace("./prog", run)),
    );
    run_in_venv(project, venv, "bench compare main new --repeats 1")
}

#[test]
#[ignore = "needs Python's venv"]
fn each_side_imports_its_own_tree_however_the_project_is_installed() {
    for (venv, venv_flags, install) in [
        ("venv", "", "-e ."),
        ("repo/.venv", "", "."),
        ("venv", "--system-site-packages", "--user ."),
    ] {
        let project = python_project(venv, venv_flags);
        run_in_venv(
            &project,
            venv,
            &format!("pip install -q {install}; python benchmarks/run.py"),
        )
        .says("999");
        compare(&project, venv, "", "python benchmarks/run.py").gives("a_value=100 b_value=200");
        let wrapped = "env PYTHONPATH=. python benchmarks/run.py";
        compare(&project, venv, "", wrapped).gives("a_value=100 b_value=200");
        let venv_python = project.path(venv).join("bin/python");
        let without_the_hook = [
            "python -I benchmarks/run.py".to_owned(),
            format!(
                "env PYTHONPATH=. {} benchmarks/run.py",
                venv_python.display()
            ),
            "python benchmarks/spawn.py".to_owned(),
        ];
        // Skip these for a `--user` install: with -I or an empty environment, Python does not look
        // in the user's site folder, so it would not find the installed copy.
        for run in &without_the_hook[..if venv_flags.is_empty() { 3 } else { 0 }] {
            compare(&project, venv, "", run).fails("which is not this side's code");
        }
        if venv_flags.is_empty() {
            compare(&project, venv, "", "speedy").gives("a_value=100 b_value=200");
        }
    }
}

#[test]
#[ignore = "needs Python's venv"]
fn a_build_installs_for_its_side_alone() {
    let project = python_project("venv", "");
    run_in_venv(&project, "venv", "pip install -q -e .").exits(0);
    let installed = || {
        run_in_venv(
            &project,
            "venv",
            "find ../venv ../home/.local/lib -type f ! -name '*.pyc' | sort | xargs cksum",
        )
        .stdout
    };
    let before = installed();
    for build in ["pip install -e .", "python -m pip install --user ."] {
        compare(&project, "venv", &format!("build = '{build}'"), "speedy")
            .gives("a_value=100 b_value=200");
    }
    let shared = format!(
        "build = '{}/bin/pip install .'",
        project.path("venv").display()
    );
    compare(&project, "venv", &shared, "speedy").fails("which both sides share");
    compare(
        &project,
        "venv",
        "build = 'uv pip install --system .'",
        "speedy",
    )
    .refuses("both sides share");
    assert_eq!(installed(), before);
    let sly = format!(
        "build = ': pip; cd {}/lib/*/site-packages; touch sly.pth'",
        project.path("venv").display()
    );
    compare(&project, "venv", &sly, "speedy").fails("sly.pth, in your environment");
    assert_eq!(installed(), before);
}

#[test]
#[ignore = "needs Python's venv"]
fn a_project_in_a_subfolder_is_imported_from_the_sides_tree_too() {
    let project = python_project("venv", "");
    run_in_venv(&project, "venv", "pip install -q .; git checkout -q .").exits(0);
    for branch in ["main", "new"] {
        project.git(&format!("checkout -q {branch}"));
        run_in_venv(
            &project,
            "venv",
            "mkdir -p libs/deep; git mv src pyproject.toml libs/deep",
        )
        .exits(0);
        project.commit(branch, &[]);
    }
    compare(&project, "venv", "", "speedy").gives("a_value=100 b_value=200");
}

#[test]
#[ignore = "needs Python's venv"]
fn compiled_parts_that_a_side_lacks_are_refused_until_it_builds_them() {
    let project = python_project("venv", "");
    project.write("repo/compiled", "");
    run_in_venv(&project, "venv", "pip install -q .").exits(0);
    compare(&project, "venv", "", "speedy").fails("set the recipe's build");
    compare(
        &project,
        "venv",
        "build = 'touch compiled; pip install .'",
        "speedy",
    )
    .gives("a_value=100 b_value=200");
}

#[test]
#[ignore = "needs Python's venv"]
fn init_writes_a_recipe_that_is_right_for_the_project() {
    let project = python_project("repo/.venv", "");
    project.commit("new", &[("Makefile", "lint:\n\tfalse\n")]);
    run_in_venv(&project, "repo/.venv", "pip install -q -e .").exits(0);
    project
        .run("init -- .venv/bin/python benchmarks/run.py")
        .exits(0);
    project
        .compare("--repeats 1")
        .gives("a_value=100 b_value=999");
}

#[test]
#[ignore = "needs Python's venv"]
fn an_installed_copy_is_recognised_by_its_modules_if_the_project_has_no_name() {
    let project = python_project("venv", "");
    run_in_venv(
        &project,
        "venv",
        "cp -r . ../other; pip install -q ../other; git checkout -q .",
    )
    .exits(0);
    for branch in ["main", "new"] {
        let fixture = [
            ("pyproject.toml", ""),
            ("tests/data/pyproject.toml", "name = 'heavy'"),
            ("tests/data/heavy.py", "raise SystemExit"),
        ];
        project.commit(branch, &fixture);
    }
    compare(&project, "venv", "", "python benchmarks/run.py").gives("a_value=100 b_value=200");
    compare(&project, "venv", "", "python -I benchmarks/run.py").fails("not this side's code");
}

#[test]
#[ignore = "needs Python's venv"]
fn an_installed_command_or_a_wrappers_venv_never_stands_in_for_a_side() {
    let project = python_project("venv", "");
    run_in_venv(&project, "venv", "pip install -q .; git checkout -q .").exits(0);
    let wrapper = format!(
        "sh -c \". {}/bin/activate; PYTHONPATH=. python benchmarks/run.py\"",
        project.path("venv").display()
    );
    project.write("repo/bench.toml", RECIPE.replace("./prog", &wrapper));
    project.compare("--repeats 1").fails("not this side's code");

    project.commit(
        "new",
        &[(
            "pyproject.toml",
            &PROJECT.replace("speedy:main", "speedy:other"),
        )],
    );
    compare(&project, "venv", "", "speedy").fails("bin/speedy, which is not this side's code");
}
