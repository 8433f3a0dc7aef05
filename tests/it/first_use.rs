//! Tests a new user's first minutes: that `bench init` writes a recipe which works in a clean copy, and
//! that the answer is short and plain.

use crate::support::*;

fn shell(project: &TestProject, commands: &str) -> FinishedCommand {
    let mut shell = project.command("sh", "-ec");
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_bench"))
        .parent()
        .unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    shell
        .arg(commands)
        .env("PATH", path)
        .output()
        .unwrap()
        .into()
}

fn committed(files: &[(&str, &str)]) -> TestProject {
    let project = TestProject::new();
    project.commit("main", files);
    project
}

const PROGRAM: &str = "#include <stdio.h>\nint main(void) { puts(\"speed: 100.0 H/s\"); }\n";

#[test]
fn the_tutorial_works_as_it_is_written() {
    let blocks = include_str!("../../docs/tutorial.md")
        .split("```sh\n")
        .skip(1);
    let commands = String::from_iter(blocks.map(|it| it.split("```").next().unwrap()));
    shell(&TestProject::new(), &commands)
        .exits(0)
        .says("and it works in a clean copy")
        .says("× faster than A.")
        .says("BENCH_BISECT outcome=found");
}

#[test]
fn init_builds_only_the_target_of_make_that_the_command_runs() {
    let makefile = "all: broken quick\nbroken:\n\tfalse\n%: %.c\n\tcc $< -o $@\n";
    let project = committed(&[
        ("tools/Makefile", makefile),
        ("tools/quick.c", PROGRAM),
        (".gitignore", "quick"),
    ]);
    shell(&project, "make -C tools quick; bench init -- tools/quick")
        .exits(0)
        .says("build_dir = \"tools\"\nbuild = \"make quick\"")
        .says("it works in a clean copy");
}

#[test]
#[ignore = "needs CMake"]
fn with_cmake_init_keeps_the_users_options_and_builds_one_target() {
    let lists = "cmake_minimum_required(VERSION 3.10)\nproject(p C)\noption(TIMED \"\" OFF)\noption(OTHER \"\" ON)\n\
        add_executable(broken broken.c)\nif(TIMED)\nadd_executable(quick quick.c)\nendif()\n";
    let project = committed(&[
        ("CMakeLists.txt", lists),
        ("quick.c", PROGRAM),
        ("broken.c", "?"),
    ]);
    shell(
        &project,
        "cmake -B out -DTIMED=ON; cmake --build out --target quick; bench init -- out/quick",
    )
    .exits(0)
    .says("-DTIMED=ON && cmake --build ./out --target quick")
    .never_says("-DOTHER");
}

#[test]
fn init_builds_only_the_program_of_cargo_that_the_command_runs() {
    let project = committed(&[
        ("Cargo.toml", "[package]\nname = 'p'\nedition = '2021'\n"),
        (
            "src/bin/quick.rs",
            "fn main() { println!(\"speed: 5.0 H/s\") }",
        ),
        ("src/bin/broken.rs", "?"),
        (".gitignore", "target"),
    ]);
    let rustup = bench_runner::bundle::environment::rustup_home();
    let commands = format!(
        "export RUSTUP_HOME='{}'; cargo build --release --bin quick; bench init -- target/release/quick",
        rustup.display()
    );
    shell(&project, &commands)
        .exits(0)
        .says("build = \"cargo build --release --bin quick\"");
}

#[test]
#[cfg(target_os = "linux")]
fn init_brings_in_data_that_the_program_opens_unless_the_build_makes_it() {
    let project = committed(&[
        ("prog", &script("cat table data/model")),
        ("Makefile", "table:\n\techo >table\n"),
        (".gitignore", "table\ndata"),
    ]);
    project.write("repo/data/model", "speed: 5.0 H/s\n");
    project.write("repo/data/unused", "");
    shell(&project, "make; bench init -- ./prog")
        .exits(0)
        .says("inputs = [\"data/model\"]");
}

#[test]
fn init_builds_and_runs_inside_the_commands_conda_environment() {
    let project = committed(&[
        (
            "Makefile",
            "quick:\n\tcc quick.c -o quick && test -d \"$$CONDA_PREFIX\"\n",
        ),
        ("quick.c", PROGRAM),
        (".gitignore", "quick"),
    ]);
    project.write("envs/dev/conda-meta/history", "");
    // As with the real tool, a name is found only from the user's own home.
    let by_name = format!(
        "[ \"$NAMES\" = \"$HOME\" ] && CONDA_PREFIX={}",
        project.quoted_path("envs/dev")
    );
    let tool = format!(
        "set -e; if [ $2 = -n ]; then {by_name} || exit 1; else CONDA_PREFIX=$3; fi\n\
        export CONDA_PREFIX; shift 3; exec \"$@\""
    );
    project.write("tools/mamba", script(&tool));
    let commands = "export NAMES=$HOME PATH=$PWD/../tools:$PATH\n\
        mamba run -n dev make; bench init -- mamba run -n dev ./quick";
    shell(&project, commands)
        .exits(0)
        .says("sh -ec 'make quick'")
        .says("it works in a clean copy");
}

#[test]
fn uv_is_told_to_run_every_side_in_the_checkouts_environment() {
    let project = committed(&[("pyproject.toml", ""), (".gitignore", ".venv")]);
    project.write("repo/.venv/pyvenv.cfg", "");
    project.write(
        "tools/uv",
        script("echo speed: 5.0 H/s; echo $2 $UV_PROJECT_ENVIRONMENT >\"${0%/*}/seen\""),
    );
    shell(
        &project,
        "PATH=$PWD/../tools:$PATH; bench init -- uv run speed.py",
    )
    .exits(0);
    let expected = format!("--no-sync {}\n", project.path("repo/.venv").display());
    assert_eq!(project.read("tools/seen"), expected);
}

#[test]
fn progress_that_is_overwritten_is_not_read_as_rows() {
    let row = |name, speed| {
        format!("printf ' 1-{name} : 64 -> 1.0 it/s\\r 7#{name} : 64 -> {speed} it/s\\n'\n")
    };
    let program = |speed| script(&(row("foo", speed) + &row("bar", "200.0")));
    let project = committed(&[("prog", &program("100.0"))]);
    project.run("init -- ./prog").says("skip_redrawn = true");
    project.write("repo/prog", program("150.0"));
    let changes = project.run("compare").field_by_metric("delta_pct");
    assert_eq!(
        Vec::from_iter(changes.iter().map(|(name, it)| format!("{name} {it}"))),
        ["speed/7#bar +0.0", "speed/7#foo +50.0"]
    );
}

#[test]
fn a_label_is_joined_to_a_figure_that_follows_backspaces() {
    let rows = r"printf '%s | wait\b\b\b\b%s s | ok\n' pack 0.25 send 0.50";
    let project = committed(&[("prog", &script(rows))]);
    (project.run("init -- ./prog"))
        .says("time/pack: 250.0 ms")
        .says("time/send: 500.0 ms");
}

#[test]
fn init_fails_if_the_recipe_needs_what_a_clean_copy_lacks() {
    let project = committed(&[("prog", &script("sh made.sh")), (".gitignore", "made.sh")]);
    project.write("repo/made.sh", "echo speed: 5.0 H/s\n");
    let ran = project.run("init -- ./prog").exits(1);
    ran.says("does not yet work in a clean copy")
        .says("made.sh: No such file");
    project.run("init --force --skip-proof -- ./prog").exits(0);
}

#[test]
fn init_does_not_prove_a_recipe_with_a_program_that_was_built_by_hand() {
    let source = "#include <stdio.h>\nint main() { puts(\"speed: 5.0 H/s\"); }";
    for (makefile, exit_code) in [("all:\n", 1), ("speed: speed.c\n", 0)] {
        let project = committed(&[("speed.c", source), ("Makefile", makefile)]);
        let mut cc = project.command("cc", "speed.c -o speed");
        assert!(cc.status().unwrap().success());
        let ran = project.run("init -- ./speed").exits(exit_code);
        assert_eq!(ran.stderr.contains("does not yet work"), exit_code == 1);
    }
}

#[test]
fn an_uncommitted_script_is_brought_in_only_until_the_baseline_has_it() {
    let project = committed(&[("speed", "100")]);
    project.commit("new", &[("speed", "200")]);
    project.write("repo/go.sh", "echo speed: $(cat speed).0 H/s");
    project
        .run("init -- sh go.sh")
        .says("uncommitted = [\"go.sh\"]");
    project.compare("--repeats 2").gives("delta_pct=+100.0");
    project.commit("new", &[]);
    project.write("repo/go.sh", "echo speed: 300.0 H/s");
    project.run("compare --repeats 2").gives("delta_pct=+50.0");
}

#[test]
fn a_submodule_that_was_never_initialised_is_skipped() {
    let project = committed(&[("prog", &script("echo speed: 5.0 H/s"))]);
    project.write(
        "repo/.gitmodules",
        "[submodule \"x\"]\npath = x\nurl = ../gone.git\n",
    );
    let commit = "1".repeat(40);
    let add = format!(
        "mkdir x; git update-index --add --cacheinfo 160000,{commit},x; git add .gitmodules; git commit -qm x"
    );
    shell(
        &project,
        &format!("{add}; bench init -- ./prog; bench compare HEAD~ HEAD --repeats 2"),
    )
    .exits(0)
    .says("skip_submodules = [\"x\"]");
}

#[test]
fn init_does_not_guess_where_it_is_unsure() {
    let project = committed(&[(
        "prog",
        &script("echo a 2 second run; echo completed in 2.01s"),
    )]);
    project
        .run("init -- ./prog")
        .exits(2)
        .says("3: the time of the whole launch");
    assert!(!project.path("repo/bench.toml").exists());
    project
        .run("init --pick 3 -- ./prog")
        .exits(0)
        .says("kind = \"wall\"");

    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut keyboard = std::fs::File::from(terminal.master);
    std::io::Write::write_all(&mut keyboard, b"3\n").unwrap();
    let mut bench = project.bench("init --force -- ./prog");
    bench
        .stdin(terminal.slave.try_clone().unwrap())
        .stderr(terminal.slave);
    FinishedCommand::from(bench.output().unwrap())
        .exits(0)
        .says("kind = \"wall\"");
}

#[test]
fn init_does_not_measure_a_constant_alone() {
    let recipe = |label: &str| {
        let program = format!("echo '{label}: 3352 GB/s'; echo kernel time: 1.$$ ms");
        let project = committed(&[("prog", &script(&program))]);
        project
            .run("init -- ./prog")
            .exits(0)
            .says("name = \"kernel-time\"")
    };
    recipe("Bandwidth (theoretical)").never_says("name = \"bandwidth");
    recipe("Bus").says("is measured too");
}

#[test]
fn wall_time_counts_only_for_the_same_amount_of_work() {
    let project = committed(&[("prog", &script("echo solved 1$$ puzzles"))]);
    project
        .run("init -- ./prog")
        .exits(2)
        .says("a different amount of work each time");
    project.commit("main", &[("prog", &script("echo solved 800 puzzles"))]);
    project.run("init -- ./prog").exits(0);
    project.write("repo/prog", script("echo solved 400 puzzles"));
    project
        .run("compare --repeats 2")
        .exits(1)
        .says("solved 400 puzzles");
}

#[test]
fn a_comparison_is_short_and_narrow_however_much_its_builds_print() {
    let recipe = format!("build = 'seq 1000 1500; [ ! -e broken ]'\n{RECIPE}");
    let project = committed(&[
        ("bench.toml", &recipe),
        ("prog", &script("echo speed: 10.00 H/s")),
    ]);
    project.commit("new", &[("prog", &script("echo speed: 340.0 H/s"))]);
    let ran = project
        .compare("")
        .says("\nB is 34× faster than A.\n")
        .says("B vs A: 34.0×");
    assert!(ran.both_streams().lines().count() <= 45);
    let mut block = ran.stdout.lines().skip_while(|it| !it.starts_with("==="));
    assert!(block.all(|it| it.chars().count() <= 100 || it.starts_with("BENCH_")));
    project
        .compare("--force --verbose")
        .says("  1250\n")
        .says("run 2, revision B");

    project.commit("new", &[("broken", "")]);
    let failed = project.compare("").exits(1).never_says("1250");
    assert_eq!(failed.stderr.matches("| 1500").count(), 1);
    let mut lines = failed.stderr.lines();
    let file = lines
        .find_map(|it| it.split_once("whole output is in "))
        .unwrap()
        .1;
    assert_eq!(std::fs::read_to_string(file).unwrap().lines().count(), 501);
}

#[test]
fn a_crashed_programs_own_error_comes_first() {
    let program = script("echo \"ModuleNotFoundError: No module named 'x'\"; exit 1");
    let project = committed(&[
        ("bench.toml", crate::fake_cuda::BY_KERNEL),
        ("prog", &program),
    ]);
    let ran = project.run("compare main main").exits(1);
    ran.says("exited with code 1: ModuleNotFoundError")
        .never_says("probe");
}

#[test]
fn one_machines_records_of_several_commits_are_a_trend() {
    let project = committed(&[
        ("bench.toml", RECIPE),
        ("prog", &script("echo speed: 100.0 H/s")),
    ]);
    for night in [1, 2] {
        project.commit(
            "new",
            &[("prog", &script(&format!("echo speed: 1{night}0.0 H/s")))],
        );
        project
            .compare(&format!("--repeats 2 --json ../{night}.json"))
            .exits(0);
    }
    let ran = project.run("report ../1.json ../2.json").says("date (UTC)");
    ran.never_says("machine: ").never_says("machines=");
}

#[test]
fn the_short_help_fits_a_screen() {
    let project = TestProject::new();
    assert!(
        project
            .run("compare -h")
            .never_says("--pod-image")
            .stdout
            .lines()
            .count()
            <= 40
    );
    project.run("compare --help").says("--pod-image");
}
