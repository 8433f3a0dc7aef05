//! Tests of sides that differ in their Python packages: by `--with`, by what their commits pin, and as the
//! releases of `bench bisect --package`. They use the real pip and uv.

use crate::package_index::*;
use crate::private_index::serve_with_login;
use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::net::TcpListener;

const TWO_VERSIONS: &str = "compare --with lib==1.0 --with lib==2.0 --repeats 2";

/// Defines a test for each installer.
macro_rules! with_each_installer {
    ($($test:ident),*) => {
        mod pip {
            $(#[test]
            #[ignore = "needs Python"]
            fn $test() {
                super::$test(super::Installer::Pip)
            })*
        }
        mod with_uv {
            $(#[test]
            #[ignore = "needs uv"]
            fn $test() {
                super::$test(super::Installer::Uv)
            })*
        }
    };
}

with_each_installer!(
    two_versions_are_compared_outside_git_and_only_what_differs_is_installed,
    files_wheels_and_indexes_make_sides,
    a_private_index_gets_its_login_and_nothing_else_does,
    a_failed_installation_names_its_cause_and_harms_nothing,
    a_bisection_names_the_release_and_the_dependency_that_it_pulls_in
);

fn two_versions_are_compared_outside_git_and_only_what_differs_is_installed(installer: Installer) {
    let it = IndexedProject::new(installer).outside_git(PRINTS_SPEED);
    publish(&it.project, "index", "big 2.0", "");
    let before = it.users_environment();
    it.run(&format!("{TWO_VERSIONS} --json ../record.json"))
        .gives("a_value=100 b_value=200 a=lib==1.0 b=lib==2.0")
        .says("differ in lib (1.0 in A, 2.0 in B)\n")
        .says("installing");
    let record: Value = serde_json::from_str(&it.project.read("record.json")).unwrap();
    let software = &record["software"][1];
    assert_eq!(software["installed"], json!({ "lib": "2.0" }));
    assert_eq!(software["packages"]["big"], "1.0");
    assert!(
        software["interpreters"][0]
            .as_str()
            .unwrap()
            .starts_with("python 3.")
    );
    assert_eq!(
        record["command"],
        "bench compare --with lib==1.0 --with lib==2.0 --repeats 2"
    );
    for format in ["markdown", "html"] {
        it.run(&format!("report ../record.json --format {format}"))
            .says("1.0 in A, 2.0 in B");
    }
    it.run(TWO_VERSIONS)
        .gives("b_value=200")
        .never_says("installing");
    it.run(&format!("{TWO_VERSIONS} --force"))
        .gives("b_value=200")
        .says("installing");
    it.run("clean --yes").says("environments  4");
    it.run(TWO_VERSIONS).gives("b_value=200").says("installing");
    assert_eq!(it.users_environment(), before);
}

fn files_wheels_and_indexes_make_sides(installer: Installer) {
    let it = IndexedProject::new(installer).outside_git(PRINTS_SPEED);
    it.shell("pip install -q lib==1.0");
    let before = it.users_environment();
    let rebuilt = publish(&it.project, "dist", "lib 1.0", "SPEED = 150");
    publish(&it.project, "nightly", "lib 3.0.dev1", "SPEED = 300");
    it.project.write(
        "pins/all of.txt",
        "\u{feff}# ours\r\n-e .[cuda]\r\nlib>1\r\n-c lib.txt\r\n",
    );
    publish(&it.project, "index", "lib 2.5", "SPEED = 250");
    it.project
        .write("pins/lib.txt", "lib == 2.0 \\\n ; python_version > '3'\n");
    let nightly = format!(
        "--pre lib -i file://{}",
        it.project.path("nightly").display()
    );
    let ran = it
        .run(&format!("compare --with '' --with {rebuilt} --with '../pins/all of.txt' --with '{nightly}' --repeats 2"))
        .exits(0)
        .says("lib (1.0 #")
        .says("2.0 in C, 3.0.dev1 in D)");
    let values = ran.fields_by("BENCH_RESULT ", "b_value", "a_value");
    assert_eq!(Vec::from_iter(values.keys()), ["150", "200", "300"]);
    assert_eq!(it.users_environment(), before);

    // A package's own program is found first, and runs on the side's version.
    for (version, speed) in [(1, 10), (2, 20)] {
        let code = format!("def main(): print('speed: {speed}.0 H/s')");
        publish(&it.project, "index", &format!("tool {version}.0"), &code);
    }
    it.run("compare --with tool==1.0 --with tool==2.0 --command tool --repeats 2")
        .gives("a_value=10 b_value=20");
}

fn a_private_index_gets_its_login_and_nothing_else_does(installer: Installer) {
    let program = format!("import os\nassert 'sek' + 'rit' not in str(os.environ)\n{PRINTS_SPEED}");
    let it = IndexedProject::new(installer).outside_git(&program);
    let address = serve_with_login(&it.project, "private");
    publish(&it.project, "private", "lib 3.0", "SPEED = 300");
    let wheel = publish(&it.project, "dist", "lib 1.0", "SPEED = 100");
    let compare = |with: &str, variables: &[(&str, &str)]| {
        let sides = format!("--with {wheel} --with '{with}'");
        let mut bench = it.bench(&format!("compare -v --force --repeats 2 {sides}"));
        let output = bench.envs(variables.iter().copied()).output().unwrap();
        FinishedCommand::from(output).never_says("sekrit")
    };
    let (open, with_login) = (
        format!("http://{address}"),
        format!("http://me:sekrit@{address}"),
    );
    compare(&format!("lib==3.0 -i {with_login}"), &[]).gives("b_value=300");
    let extra = format!("lib==3.0 --extra-index-url {with_login}");
    compare(&extra, &[]).gives("b_value=300");
    let links = format!("lib==3.0 --no-index -f {with_login}/lib/ -f ../dist");
    compare(&links, &[]).gives("b_value=300");
    compare("lib==3.0", &[("PIP_INDEX_URL", &with_login)]).gives("b_value=300");
    let file = format!("-i http://me:${{INDEX_TOKEN}}@{address}\nlib==3.0\n");
    it.project.write("private.txt", file);
    compare("../private.txt", &[("INDEX_TOKEN", "sekrit")]).gives("b_value=300");
    compare("../private.txt", &[("INDEX_TOKEN", "expired")]).fails("the index's login");
    compare("lib==3.0", &[("PIP_INDEX_URL", &open)]).fails("the index's login");
    assert_eq!(it.shell("grep -rl sekrit ../home || true"), "");
    it.project.write(
        "home/.netrc",
        "machine 127.0.0.1 login me password sekrit\n",
    );
    compare("lib==3.0", &[("PIP_INDEX_URL", &open)]).gives("b_value=300");
    it.run(&format!(
        "prepare --with {wheel} --with 'lib==3.0 -i {with_login}' --workdir ../bundle"
    ))
    .exits(0);
    let modes = it.shell("grep -rl sekrit ../bundle | xargs stat -c %a");
    assert_eq!(modes.trim(), "600");
}

fn a_failed_installation_names_its_cause_and_harms_nothing(installer: Installer) {
    let it = IndexedProject::new(installer).outside_git(PRINTS_SPEED);
    let before = it.users_environment();
    it.run("compare --with lib==9 --with lib==1.0")
        .fails("A, lib==9: its packages cannot be installed: the index has no such version");
    publish(&it.project, "index", "old 1.0 lib<2", "");
    it.run("compare --with 'old lib==2.0' --with lib==1.0")
        .fails("the requirements conflict");

    let at_port = |port: u16| {
        let mut bench = it.bench(TWO_VERSIONS);
        bench.env(
            "PIP_INDEX_URL",
            format!("http://me:hunter22@127.0.0.1:{port}"),
        );
        bench
    };
    FinishedCommand::from(at_port(free_port()).output().unwrap())
        .fails("the package index cannot be reached")
        .never_says("hunter22");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let running = spawn(&mut at_port(silent.local_addr().unwrap().port()));
    let _connection = silent.accept().unwrap();
    signal_and_wait(running, Signal::SIGINT).exits(130);

    // The module is small in its wheel, and larger than the limit once it is unpacked.
    publish(
        &it.project,
        "index",
        "lib 3.0",
        &format!("SPEED = 300{}", " ".repeat(120_000)),
    );
    let larger = "compare --with lib==3.0 --with lib==1.0 --repeats 2";
    let mut limited = it.command(
        "sh",
        "-c 'trap \"\" XFSZ; ulimit -f 200; exec \"$0\" \"$@\"'",
    );
    limited
        .arg(env!("CARGO_BIN_EXE_bench"))
        .args(larger.split(' '));
    FinishedCommand::from(limited.output().unwrap()).fails("the disk is full");

    assert_eq!(
        it.shell("find ../home/.cache/bench/environments -name packages"),
        ""
    );
    assert_eq!(it.users_environment(), before);
    it.run(larger).gives("a_value=300 b_value=100");
}

fn a_bisection_names_the_release_and_the_dependency_that_it_pulls_in(installer: Installer) {
    let it = IndexedProject::new(installer).outside_git(&PRINTS_SPEED.replace("lib", "app"));
    let project = &it.project;
    publish(project, "index", "dep 1.0", "FACTOR = 1");
    publish(project, "index", "dep 2.0", "FACTOR = 0.5");
    let code = |speed| format!("import dep\nSPEED = {speed} * dep.FACTOR");
    for version in ["0.9", "1.0", "1.1", "1.2", "1.9"] {
        publish(
            project,
            "index",
            &format!("app {version} dep<2"),
            &code(100),
        );
    }
    publish(project, "index", "app 1.3 missing", &code(100));
    publish(project, "index", "app 1.4 dep<2", "raise ImportError");
    publish_with(
        project,
        "index",
        "app 1.9.1 dep<2",
        &code(10),
        "data-yanked=''",
    );
    for version in ["1.10", "1.11"] {
        publish(
            project,
            "index",
            &format!("app {version} dep>=2"),
            &code(90),
        );
    }
    let ran = it
        .run("bisect --package app 1.0 1.11 --json ../search.json")
        .exits(0)
        .says("app==1.10 made it slower, by 55%. 87% of that comes from dep==2.0.")
        .says("7 releases from app==1.0 to app==1.11")
        .says("stepped round app==1.3: its packages cannot be installed")
        .says("stepped round app==1.4")
        .never_says("1.9.1");
    let line = ran.last_line();
    assert!(
        line.starts_with("BENCH_BISECT outcome=found version=1.10 "),
        "{line}"
    );
    let shares = ran.fields_by("BENCH_PACKAGE ", "name", "share_pct");
    assert_eq!(json!(shares), json!({ "app": "13", "dep": "87" }));
    assert_eq!(it.run("report ../search.json").last_line(), line);
    assert!(
        project
            .read("search.json")
            .contains("bench bisect --package app 1.0 1.11")
    );
}

#[test]
#[ignore = "needs Python"]
fn packages_that_take_no_part_give_no_verdict() {
    let it = IndexedProject::new(Installer::Pip).outside_git(PRINTS_SPEED);
    it.shell("pip install -q lib==1.0");
    for options in [
        "--with '' --with lib==1.0",
        "--with lib==1.0 --with lib==2.0 --command 'python3 -E run.py'",
    ] {
        it.run(&format!("compare {options} --repeats 3"))
            .gives("verdict=unreliable checks=dependencies")
            .says("`dependencies`");
    }
}

#[test]
#[ignore = "needs Python"]
fn a_side_that_loads_another_version_than_it_was_given_passes_no_gate() {
    let it = IndexedProject::new(Installer::Pip).outside_git(PRINTS_SPEED);
    publish(&it.project, "index", "lib 3.0", "SPEED = 200");
    it.shell(
        "pip install -q lib==1.0; python3 -m venv ../other; ../other/bin/pip install -q big lib==3.0",
    );
    let other = it.project.path("other/bin/python");
    it.project
        .write("repo/go.sh", format!("exec {} run.py", other.display()));
    it.run("compare --with lib==2.0 --with lib==1.0 --command 'sh go.sh' --fail-if-slower 5 --repeats 3")
        .exits(4)
        .says("B was to run on lib 1.0, but loaded 3.0");
}

#[test]
#[ignore = "needs uv"]
fn uv_run_gets_its_packages_over_the_projects_environment() {
    let it = IndexedProject::new(Installer::Uv).outside_git(PRINTS_SPEED);
    publish(&it.project, "index", "lib 3.0", "SPEED = 300");
    let index = it.project.path("index");
    it.project.write(
        "repo/pyproject.toml",
        format!(
            "[project]\nname = 'mine'\nversion = '1'\ndependencies = ['lib==3.0']\n\
             [[tool.uv.index]]\nurl = 'file://{}'\ndefault = true",
            index.display()
        ),
    );
    it.shell("pip install -q lib==1.0; uv sync -q --python ../venv/bin/python");
    it.run("compare --with lib==1.0 --with lib==3.0 --command 'uv run python run.py' --repeats 2")
        .gives("a_value=100 b_value=300")
        .says("lib (1.0 in A, 3.0 in B)");
}

#[test]
#[ignore = "needs Python"]
fn commits_are_measured_with_what_they_pin() {
    let it = IndexedProject::new(Installer::Pip);
    it.shell("pip install -q lib==1.0");
    let lock = "[[package]]\nname = 'lib'\nversion = '@'\nsource = { registry = 'x' }\n\
        [[package]]\nname = 'for-windows'\nversion = '@'\nsource = { registry = 'x' }";
    let recipe = python_recipe();
    it.project
        .commit("main", &[("bench.toml", &recipe), ("run.py", PRINTS_SPEED)]);
    for (file, content) in [
        (
            "requirements.txt",
            "--index-url http://127.0.0.1:9\nlib==@ --hash=sha256:00\nmissing==1",
        ),
        (
            "pyproject.toml",
            "[project]\nname = 'mine'\ndependencies = ['lib == @']",
        ),
        ("uv.lock", lock),
    ] {
        it.project.git("checkout -q main");
        for version in ["1.0", "1.0", "2.0", "2.0"] {
            it.project.commit(
                file.split('.').next().unwrap(),
                &[(file, &content.replace('@', version))],
            );
        }
        it.run("compare HEAD~3 HEAD --repeats 3")
            .gives("a_value=100 b_value=200 verdict=faster")
            .says("lib (1.0 in A, 2.0 in B)")
            .never_says("no build or launch read");
    }
    let new = it.project.git("rev-parse --short=7 HEAD~1");
    it.run("bisect HEAD~3 HEAD")
        .says(&format!("{new} moves lib (1.0 before, 2.0 after)"))
        .says(&format!("commit={new}"));
    it.run("compare HEAD~3 HEAD --with lib==2.0 --repeats 3")
        .gives("a_value=200 b_value=200")
        .never_says("checks=");

    it.project
        .commit("unreleased", &[("uv.lock", &lock.replace('@', "3.0"))]);
    it.run("compare HEAD~1 HEAD --repeats 3")
        .says("it runs without the versions that it pins")
        .gives("verdict=unreliable checks=dependencies");
}

#[test]
#[ignore = "needs Python"]
fn packages_combine_with_revisions_builds_sweeps_and_the_gate() {
    let it = IndexedProject::new(Installer::Pip);
    let recipe = format!(
        "build = 'python3 run.py >built'\nvars.n = '1'\n{}",
        RECIPE.replace("./prog", "./prog {n}")
    );
    let program = script("python3 run.py | cmp - built && cat built");
    it.project.commit(
        "main",
        &[
            ("bench.toml", &recipe),
            ("run.py", PRINTS_SPEED),
            ("prog", &program),
        ],
    );
    it.project.commit(
        "new",
        &[(
            "run.py",
            &PRINTS_SPEED.replace("lib.SPEED", "lib.SPEED * 2"),
        )],
    );
    it.run("compare main new --with lib==1.0 --with lib==2.0 --repeats 2 --sweep n=1,2")
        .gives("a_value=100 b_value=400")
        .says("new, lib==2.0 (");
    it.run("compare main --with lib==2.0 --with lib==1.0 --repeats 3 --fail-if-slower 5")
        .exits(3);
    it.run("compare main --with lib==2.0 --with lib==9")
        .fails("B, lib==9 (");
    it.run("compare main new main --with a --with b")
        .refuses("3 sides by revisions, and 2 by --with");
}

#[test]
#[ignore = "needs Python"]
#[cfg(target_os = "linux")]
fn a_preloaded_parent_never_holds_a_package_in_which_the_sides_differ() {
    let it =
        IndexedProject::new(Installer::Pip).outside_git(&format!("import slow\n{PRINTS_SPEED}"));
    publish(
        &it.project,
        "index",
        "slow 1.0",
        "import time\ntime.sleep(0.7)",
    );
    publish(&it.project, "index", "lib 3.0", "SPEED = 300");
    it.shell("pip install -q slow lib==1.0");
    let warm = |sides| it.run(&format!("compare {sides} --keep-warm 1m"));
    warm("--with lib==1.0 --with 'lib==1.0 big' --accept dependencies")
        .gives("a_value=100 b_value=100");
    warm("--with '' --with lib==2.0")
        .gives("a_value=100 b_value=200")
        .says(crate::slow_imports::FORKED);
    warm("--with lib==3.0 --with ''")
        .gives("a_value=300 b_value=100")
        .says("lib (3.0 in A, 1.0 in B)");
    it.run("clean").exits(0);
}

#[test]
fn what_cannot_name_packages_is_refused() {
    let project = TestProject::new();
    project.write("repo/loop.txt", "-r loop.txt");
    for (given, cause) in [
        ("missing.txt", "cannot read"),
        ("loop.txt", "does it include itself?"),
        ("missing-1-py3-none-any.whl", "is not a file"),
        (".", "make a wheel of it"),
        ("'lib --target /tmp'", "cannot take `--target`"),
        ("'lib -i'", "needs a value"),
        ("==1", "is neither a requirement"),
    ] {
        project
            .run(&format!("compare --command true --with '' --with {given}"))
            .refuses(cause);
    }
    project
        .run("bisect --package lib 2.0 1.10")
        .refuses("give the older version first");
    project
        .run("bisect --package lib 1.0")
        .refuses("needs two versions");
    project
        .run("bisect --package lib==1 1.0 2.0")
        .refuses("only a package's name");
}

#[test]
#[ignore = "needs Python"]
fn a_release_may_win_back_a_part_of_what_its_dependency_loses() {
    let it = IndexedProject::new(Installer::Pip).outside_git(&PRINTS_SPEED.replace("lib", "app"));
    for (release, code) in [
        ("dep 1.0", "FACTOR = 1"),
        ("dep 2.0", "FACTOR = 0.25"),
        ("app 1.0 dep<2", "import dep\nSPEED = 100 * dep.FACTOR"),
        ("app 2.0 dep>=2", "import dep\nSPEED = 200 * dep.FACTOR"),
    ] {
        publish(&it.project, "index", release, code);
    }
    let ran = it.run("bisect --package app 1.0 2.0").exits(0);
    let ran = ran.says("by 50%. All of that comes from dep==2.0.");
    let shares = ran.fields_by("BENCH_PACKAGE ", "name", "share_pct");
    assert_eq!(json!(shares), json!({ "app": "-100", "dep": "200" }));
}
