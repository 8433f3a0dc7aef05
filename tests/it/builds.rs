//! Tests of the store that caches builds between runs. Each commit should be built only once, and
//! built again whenever an input to its build changes. A side must always run its own code, even if
//! the build embedded an absolute path and has since been moved.

use crate::support::*;
use nix::sys::signal::Signal;

/// Creates a project with the branches `a`, `b` and `c`, whose file `speed` holds 100, 200 and 300.
fn three_branches(recipe: &str, files: &[(&str, &str)]) -> TestProject {
    let project = TestProject::new();
    project.commit(
        "a",
        &[&[("bench.toml", recipe), ("speed", "100")], files].concat(),
    );
    project.commit("b", &[("speed", "200")]);
    project.commit("c", &[("speed", "300")]);
    project
}

/// Creates a project with the branches `a`, `b` and `c`. Its build appends the branch's speed to
/// the file that `$BUILDS` names, and then runs the shell code `more`.
fn project_logging_builds(more: &str) -> TestProject {
    let build = format!("cat speed >> \"$BUILDS\"; echo >> \"$BUILDS\"; {more}\ncp speed built");
    let program = script("echo \"speed: $(cat built) H/s\"");
    three_branches(
        &format!("build = '''{build}'''\n{RECIPE}"),
        &[("prog", &program)],
    )
}

fn bench(project: &TestProject, arguments: &str) -> std::process::Command {
    let mut command = project.bench(arguments);
    command.env("BUILDS", project.path("builds"));
    command
}

fn compare(project: &TestProject, arguments: &str) -> FinishedCommand {
    bench(project, &format!("compare --repeats 1 {arguments}"))
        .output()
        .unwrap()
        .into()
}

fn store_entries(project: &TestProject) -> Vec<std::path::PathBuf> {
    let store = std::fs::read_dir(project.path("home/.cache/bench/builds")).unwrap();
    store.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_commit_is_built_once_whatever_it_is_compared_with() {
    let project = project_logging_builds("");
    compare(&project, "a b").gives("a_value=100 b_value=200");
    compare(&project, "a c").gives("a_value=100 b_value=300");
    compare(&project, "c b --workdir ../work").gives("a_value=300 b_value=200");
    project.write(
        "edited.toml",
        project
            .read("repo/bench.toml")
            .replace("'speed: ", "'^speed: +"),
    );
    compare(&project, "a b --recipe ../edited.toml").gives("a_value=100 b_value=200");
    assert_eq!(project.read("builds"), "100\n200\n300\n");
    compare(&project, "a a --force").exits(0);
    assert_eq!(project.read("builds"), "100\n200\n300\n100\n");
}

#[test]
fn a_build_is_repeated_when_an_overlay_or_any_variable_but_the_terminals_changes() {
    let project = three_branches(
        &format!("build = 'echo $MINE${{CFLAGS}} >> speed'\n{RECIPE}"),
        &[],
    );
    project.write("harness", script("echo \"speed: $(cat speed) H/s\""));
    let compare = |variables: &[(&str, &str)]| {
        project.run_with_env(
            "compare a b --repeats 1 --overlay prog=../harness",
            variables,
        )
    };
    compare(&[("MINE", "1")]).gives("a_value=1001");
    compare(&[("MINE", "2")]).gives("a_value=1002");
    compare(&[("MINE", "2"), ("TMUX_PANE", "%1")])
        .gives("a_value=1002")
        .never_says("building");
    compare(&[("MINE", "2"), ("UNRELATED", "1")])
        .exits(0)
        .never_says("already built");
    project.write("harness", script("echo \"speed: $(cat speed)0 H/s\""));
    compare(&[("MINE", "2")]).gives("a_value=10020");
}

#[test]
fn two_processes_share_the_store() {
    let project = project_logging_builds("sleep 1");
    let children = ["a b", "b a", "c a"]
        .map(|pair| spawn(&mut bench(&project, &format!("compare --repeats 1 {pair}"))));
    for (child, expected) in children.into_iter().zip([
        "a_value=100 b_value=200",
        "a_value=200 b_value=100",
        "a_value=300 b_value=100",
    ]) {
        FinishedCommand::from(child.wait_with_output().unwrap()).gives(expected);
    }
    let mut built: Vec<char> = project
        .read("builds")
        .chars()
        .filter(|c| "123".contains(*c))
        .collect();
    built.sort();
    assert_eq!(built, ['1', '2', '3']);
}

#[test]
fn a_build_that_was_killed_is_not_reused() {
    let project = project_logging_builds(
        "test -e half && exit 1; touch half; test -e \"$BUILDS.go\" || exec sleep 600",
    );
    let child = spawn(&mut bench(&project, "prepare a b"));
    wait_until(|| any_entry_contains(&project, "side/tree/half"));
    signal_and_wait(child, Signal::SIGKILL);
    project.write("builds.go", "");
    compare(&project, "a b")
        .gives("a_value=100 b_value=200")
        .never_says("already built");
}

fn any_entry_contains(project: &TestProject, file: &str) -> bool {
    project.path("builds").exists()
        && store_entries(project)
            .iter()
            .any(|entry| entry.join(file).exists())
}

/// Asserts that each side reports its own speed after stored builds are deleted, after the bundle
/// is moved, and when the folder that it was built in is unavailable.
fn assert_sides_run_their_own_code(project: &TestProject) {
    project
        .run("compare a b --repeats 1 --workdir ../work")
        .gives("a_value=100 b_value=200");
    project
        .run("compare b a --repeats 1 --workdir ../work")
        .gives("a_value=200 b_value=100")
        .never_says("building");
    project.run("prepare c b --workdir ../made").exits(0);
    for (index, entry) in store_entries(project).into_iter().enumerate() {
        std::fs::remove_dir_all(entry).unwrap();
        project
            .run("run --root ../made --repeats 1")
            .gives("a_value=300 b_value=200");
        if index == 0 {
            project
                .run("compare a c --repeats 1")
                .gives("a_value=100 b_value=300");
        }
    }
    // A different bundle is put at the old path, so a stale path would give a wrong speed.
    let mut folder = "made".to_owned();
    for next in ["moved".to_owned(), format!("it's {}", "long".repeat(50))] {
        std::fs::rename(project.path(&folder), project.path(&next)).unwrap();
        project
            .run(&format!("prepare a a --workdir ../{folder}"))
            .exits(0);
        std::fs::remove_dir_all(project.path("home/.cache/bench")).unwrap();
        project
            .run(&format!("run --root \"../{next}\" --repeats 1"))
            .gives("a_value=300 b_value=200");
        folder = next;
    }
    // Run once with the original build path unavailable, as on another machine, and then once with
    // it available again.
    let run = format!("run --root \"../{folder}\" --repeats 1");
    std::fs::remove_dir_all(project.path("home/.cache/bench")).unwrap();
    project.write("home/.cache/bench", "");
    project.run(&run).gives("a_value=300 b_value=200");
    std::fs::remove_file(project.path("home/.cache/bench")).unwrap();
    project.run(&run).gives("a_value=300 b_value=200");
}

#[test]
#[cfg(target_os = "linux")]
fn an_rpath_leads_to_the_sides_own_library() {
    let makefile = "prog:\n\tcc -shared -fPIC -DSPEED=$$(cat speed) -o libspeed.so speed.c\n\
                    \tcc -o prog prog.c -L. -lspeed -Wl,-rpath,\"$$PWD\"\n";
    let program = "#include <stdio.h>\nint speed(void);\nint main(void) { printf(\"speed: %d H/s\\n\", speed()); }";
    let files = [
        ("Makefile", makefile),
        ("prog.c", program),
        ("speed.c", "int speed(void) { return SPEED; }"),
    ];
    for project in [TestProject::new(), TestProject::without_spaces()] {
        project.commit(
            "a",
            &[&[("bench.toml", RECIPE), ("speed", "100")], &files[..]].concat(),
        );
        project.commit("b", &[("speed", "200")]);
        project.commit("c", &[("speed", "300")]);
        assert_sides_run_their_own_code(&project);
    }
}

#[test]
#[ignore = "needs Python's venv"]
fn with_python_a_venv_runs_the_sides_own_package() {
    // The build imitates `pip install -e .`, which leaves two absolute paths: that of the venv's
    // Python in a script, and that of the source tree in a `.pth` file.
    let build = r#"python3 -m venv --without-pip venv
        echo "SPEED = $(cat speed)" > mine.py
        echo "$PWD" > "$(echo venv/lib/*/site-packages)/mine.pth"
        printf '#!%s/venv/bin/python\nimport mine\nprint("speed:", mine.SPEED, "H/s")\n' "$PWD" > venv/bin/prog
        chmod +x venv/bin/prog
        venv/bin/prog"#;
    let project = TestProject::without_spaces();
    let recipe = format!(
        "build = '''{build}'''\n{}",
        RECIPE.replace("./prog", "venv/bin/prog")
    );
    project.commit("a", &[("bench.toml", &recipe), ("speed", "100")]);
    project.commit("b", &[("speed", "200")]);
    project.commit("c", &[("speed", "300")]);
    assert_sides_run_their_own_code(&project);
}

#[test]
fn a_path_that_the_optimiser_split_leads_to_the_side_and_never_into_the_store() {
    // The program adds the number of earlier launches that its cache has seen. That must be one,
    // for the side's own priming launch.
    let program = r#"#include <stdio.h>
        int main(void) {
            char speed[512] = DIR "/speed", cache[512] = DIR "/cache";
            int value = 0;
            if (fscanf(fopen(speed, "r"), "%d", &value) != 1) return 1;
            FILE *launches = fopen(cache, "a+");
            while (fgetc(launches) != EOF) value++;
            printf("speed: %d H/s\n", value);
            return fputc('x', launches) == EOF;
        }"#;
    let build = r#"build = 'cc -O2 -DDIR="\"$PWD\"" -o prog prog.c'"#;
    let project = three_branches(&format!("{build}\n{RECIPE}"), &[("prog.c", program)]);
    project
        .run("compare a b --repeats 1")
        .gives("a_value=101 b_value=201");
    project
        .run("compare a a --repeats 1")
        .gives("a_value=101 b_value=101");
    project.run("prepare a c --workdir ../bundle").exits(0);
    std::fs::remove_dir_all(project.path("home/.cache")).unwrap();
    project
        .run("run --root ../bundle --repeats 1")
        .gives("a_value=101 b_value=301");
}

#[test]
fn the_resolved_path_of_an_input_leads_to_the_bundles_copy() {
    let build = r#"build = 'realpath data > where'"#;
    let program = script("echo \"speed: $(cat \"$(cat where)\") H/s\"");
    let project = three_branches(
        &format!("inputs = ['data']\n{build}\n{RECIPE}"),
        &[("prog", &program), (".gitignore", "data")],
    );
    project.write("repo/data", "7");
    project.run("prepare a b --workdir ../bundle").exits(0);
    std::fs::remove_dir_all(project.path("home/.cache")).unwrap();
    project
        .run("run --root ../bundle --repeats 1")
        .gives("a_value=7 b_value=7");
}

#[test]
fn a_stale_build_is_never_compared_with_a_fresh_one() {
    let makefile = "built:\n\tcat \"$$LIBRARY\" > built; sh ./finish.sh $(SCALE)\n";
    let files = [
        ("Makefile", makefile),
        ("finish.sh", "echo $1$DIGIT >> built"),
        ("prog", &script("echo \"speed: $(cat built) H/s\"")),
    ];
    let project = three_branches(RECIPE, &files);
    let compare = |arguments: &str, scale: &str, digit: &str| -> FinishedCommand {
        let mut command = project.bench(&format!("compare --repeats 1 {arguments}"));
        command
            .env("LIBRARY", project.path("library"))
            .env("TMUX_PANE", arguments);
        command
            .envs([("SCALE", scale), ("DIGIT", digit)])
            .output()
            .unwrap()
            .into()
    };
    project.write("library", "1");
    compare("a b", "1", "").gives("a_value=11 b_value=11");
    compare("a c", "2", "").gives("a_value=12 b_value=12");
    compare("a b", "2", "5").gives("a_value=125 b_value=125");
    compare("b a", "2", "5").never_says("building");
    project.write("library", "9");
    compare("a c --force", "2", "5").gives("a_value=925 b_value=925");
    compare("b c", "2", "5")
        .gives("a_value=925 b_value=925")
        .says("already built");
}

#[test]
fn a_workdir_is_used_for_builds_when_the_cache_folder_is_unusable() {
    let project = TestProject::without_spaces();
    let files = [
        ("bench.toml", RECIPE),
        ("Makefile", "prog:\n\tcp $(CURDIR)/source $(CURDIR)/prog\n"),
        ("source", &script("echo 'speed: 5 H/s'")),
    ];
    project.commit("main", &files);
    project.write("file", "");
    for cache in ["my cache", "file/cache"] {
        let mut command =
            project.bench("compare main main --repeats 1 --force --workdir ../bundle");
        let ran: FinishedCommand = command
            .env("XDG_CACHE_HOME", project.path(cache))
            .output()
            .unwrap()
            .into();
        ran.gives("a_value=5");
    }
}

#[test]
fn variants_of_one_build_do_not_share_a_cache_through_an_embedded_path() {
    let build = r##"printf '#!/bin/sh\nk="%s/kernel"; test -e "$k" || echo "speed: $1 H/s" > "$k"; cat "$k"' "$PWD" > prog; chmod +x prog"##;
    let project = three_branches(
        &format!(
            "build = '''{build}'''\nvars.k = '1'\n{}",
            RECIPE.replace("./prog", "./prog {k}")
        ),
        &[],
    );
    project
        .run("compare --vary k=10,20 --repeats 2")
        .gives("a_value=10 b_value=20");
    project
        .run("compare --vary k=30,40 --repeats 2")
        .gives("a_value=30 b_value=40")
        .never_says("building");
}

#[test]
fn each_side_has_its_own_home_and_equally_warm_caches() {
    let program = script(
        "echo x >> \"$HOME/launches\"; echo \"speed: $(cat \"$HOME/launches\" | wc -l) H/s\"",
    );
    let project = three_branches(
        &format!("build = 'echo x > \"$HOME/launches\"'\n{RECIPE}"),
        &[("prog", &program)],
    );
    let compare =
        |pair: &str| project.run(&format!("compare {pair} --repeats 1 --workdir ../bundle"));
    // The build writes one line, and each run adds a priming launch and a measured one.
    compare("a a").gives("a_value=3 b_value=3");
    compare("a b").gives("a_value=3 b_value=3");
    compare("a b").gives("a_value=5 b_value=5");
    compare("a c").gives("a_value=3 b_value=3");
}

#[test]
fn a_run_that_launched_only_a_does_not_bias_the_next_comparison() {
    let project = TestProject::new();
    let program = format!(
        "echo x >> \"$HOME/launches\"; test -e {} || exit 1; echo \"speed: $(cat \"$HOME/launches\" | wc -l) H/s\"",
        project.quoted_path("go")
    );
    project.commit(
        "main",
        &[("bench.toml", RECIPE), ("prog", &script(&program))],
    );
    project
        .run("compare main main --repeats 1 --workdir ../bundle")
        .fails("A, main");
    project.write("go", "");
    // Each side counts its priming launch and its measured one, and A not the one that failed.
    project
        .run("compare main main --repeats 1 --workdir ../bundle")
        .gives("a_value=2 b_value=2")
        .never_says("caches may differ");
}

#[test]
fn a_build_reads_the_inputs_and_cannot_harm_them() {
    let program = script("echo \"speed: $(cat built)$(cat data) H/s\"");
    let recipe =
        format!("inputs = ['data']\nbuild = 'cp data built; echo spoilt >> data.log'\n{RECIPE}");
    let project = three_branches(&recipe, &[("prog", &program), (".gitignore", "data")]);
    for data in ["1", "22"] {
        project.write("repo/data", data);
        project
            .run("compare a b --repeats 1")
            .gives(&format!("b_value={data}{data}"));
    }
    project
        .run("compare a b --repeats 1 --build 'cp data built; echo 9 > data'")
        .fails("inputs/data, an input that all sides share");
    project.run("compare a b --repeats 1").gives("b_value=2222");
    assert_eq!(project.read("repo/data"), "22");
}

#[test]
fn a_build_can_ask_git_for_its_commits_date_and_finds_the_tree_clean() {
    let build = "git show -s --format=%ci HEAD && git diff --quiet HEAD";
    let project = TestProject::with_two_programs(
        &format!("build = '{build}'\nbenchmark = ['deep/old']"),
        "echo speed: 1 H/s",
        "echo speed: 2 H/s",
    );
    project.commit(
        "one",
        &[("deep/old", "kept"), ("deep/gone", &"line\n".repeat(99))],
    );
    project.git("rm -q deep/gone");
    project.commit("two", &[("deep/new", &"line\n".repeat(98))]);
    project.run("prepare one two").exits(0);
}
