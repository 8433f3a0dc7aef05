//! Tests of bundles, the movable folders of built sides that `bench prepare` and `--workdir`
//! create. Each side must run its own code with its own caches. A reused folder must never pass off
//! an old build as a new one.

use crate::support::*;

const MAKEFILE: &str = "prog: speed\n\tprintf '#!/bin/sh\\necho speed: %s H/s\\n' $$(cat speed) > prog\n\tchmod +x prog\n";

/// Creates a Makefile project whose branches `main`, `new` and `third` print 100, 200 and 300.
fn make_project() -> TestProject {
    let project = TestProject::new();
    project.commit(
        "main",
        &[
            ("bench.toml", RECIPE),
            ("Makefile", MAKEFILE),
            ("speed", "100"),
        ],
    );
    project.commit("new", &[("speed", "200")]);
    project.commit("third", &[("speed", "300")]);
    project
}

#[test]
fn a_bundle_can_be_moved() {
    let project = make_project();
    let ran = project
        .run("prepare main new --workdir ../made")
        .exits(0)
        .says("build: make");
    assert_eq!(ran.last_line(), project.path("made").to_str().unwrap());
    std::fs::rename(project.path("made"), project.path("else where")).unwrap();
    std::fs::remove_dir_all(project.path("repo/.git")).unwrap();
    project
        .run("run --root '../else where' --repeats 2")
        .gives("a_value=100 b_value=200");
    project.run("run").refuses("bench prepare");
}

#[test]
fn a_workdir_is_rebuilt_for_whatever_changed() {
    let project = make_project();
    let compare =
        |words: &str| project.run(&format!("compare {words} --workdir ../work --repeats 1"));
    compare("main new").gives("b_value=200");
    compare("main new")
        .gives("b_value=200")
        .never_says("building");
    compare("main new --force")
        .exits(0)
        .never_says("already built");
    compare("third main").gives("a_value=300 b_value=100");
    compare("third main --build 'echo 5 > speed; make'").gives("a_value=5 b_value=5");
    project.write(
        "other.toml",
        format!("build = 'echo 6 > speed; make'\n{RECIPE}"),
    );
    compare("third main --recipe ../other.toml").gives("a_value=6");
}

#[test]
fn a_reused_workdir_keeps_no_path_or_cache_of_an_earlier_side() {
    let project = make_project();
    let build = r##"--repeats 1 --build 'printf "#!/bin/sh\necho speed: \$(cat \"$PWD/speed\") H/s" > prog; chmod +x prog'"##;
    project
        .run(&format!("compare main main --workdir ../work {build}"))
        .gives("b_value=100");
    project
        .run(&format!("compare new main --workdir ../work {build}"))
        .gives("a_value=200 b_value=100");

    let recipe = format!("vars.k = '1'\n{}", RECIPE.replace("./prog", "./prog {k}"));
    let project = TestProject::with_recipe(
        &recipe,
        "",
        "test -e kernel || echo \"speed: $1 H/s\" > kernel; cat kernel",
    );
    for k in [200, 50] {
        project
            .run(&format!(
                "compare --vary k=100,{k} --workdir ../work --repeats 1"
            ))
            .gives(&format!("b_value={k}"));
    }
}

#[test]
fn an_interrupted_or_failed_build_leaves_nothing_to_run() {
    let project = make_project();
    let waits = format!(
        "--workdir ../bundle --build \"make; test -e {0} || {{ touch {0}; sleep 600; }}\"",
        project.quoted_path("once")
    );
    project.run("prepare main new --workdir ../bundle").exits(0);
    let child = spawn(&mut project.bench(&format!("prepare main new {waits}")));
    wait_until(|| project.path("once").exists());
    signal_and_wait(child, nix::sys::signal::SIGINT).exits(130);
    project.run("run").refuses("holds no bundle");
    project
        .run(&format!("prepare main new {waits}"))
        .exits(0)
        .never_says("already built");
    project
        .compare("--build 'echo x.c:1: error: oh no; false; true'")
        .fails("A, main")
        .says("| x.c:1: error: oh no");
}

#[test]
fn a_workdir_with_the_users_files_is_refused() {
    let project = make_project();
    project.write("mine/a/thesis", "precious");
    project.compare("--workdir ../mine").refuses("did not make");
    assert_eq!(project.read("mine/a/thesis"), "precious");
}

#[test]
fn no_cache_is_shared_between_the_sides() {
    for folder in [
        "$HOME",
        "$XDG_CACHE_HOME",
        "$CUDA_CACHE_PATH",
        "$POCL_CACHE_DIR",
        "$TMPDIR",
        "${CARGO_TARGET_DIR:-.}",
    ] {
        let caching = |speed: u32| {
            format!(
                "k=\"{folder}/kernel\"; test -e \"$k\" || echo 'speed: {speed} H/s' > \"$k\"; cat \"$k\""
            )
        };
        let project = TestProject::with_two_programs("", &caching(1), &caching(2));
        let shared = project.path("home").display().to_string();
        let exported = ["CARGO_TARGET_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"]
            .map(|name| (name, shared.as_str()));
        project
            .run_with_env("compare main new --repeats 2", &exported)
            .gives("a_value=1 b_value=2");
    }
}

#[test]
fn api_keys_reach_neither_the_program_nor_the_record() {
    let program = "env | grep -e sekrit; echo 'speed: 1 H/s'";
    let project =
        TestProject::with_two_programs("forbid = ['sekrit']\nvars.hf-token = ''", program, program);
    let keys = [
        ("CONTAINER_API_KEY", "sekrit"),
        ("VAST_API_KEY", "sekrit"),
        ("BENCH_PULL_TOKEN", "sekrit"),
    ];
    let options =
        "--repeats 1 --json ../r.json --set hf-token=hunter2 --build 'TOKEN=hunter2 true'";
    project
        .run_with_env(&format!("compare main new {options}"), &keys)
        .exits(0)
        .never_says("hunter2");
    assert!(
        project.read("r.json").contains("hf-token") && !project.read("r.json").contains("hunter2")
    );
}

#[test]
fn a_bundle_of_format_1_runs_and_a_newer_one_asks_for_an_upgrade() {
    let project = TestProject::new();
    let manifest = std::fs::read_to_string(data_file("format-1/bundle.json")).unwrap();
    project.write("bundle/bundle.json", &manifest);
    project.write("bundle/a/tree/prog", script("echo 'speed: 1.000 H/s'"));
    project.write("bundle/b/tree/prog", script("echo 'speed: 2.000 H/s'"));
    project
        .run("run --repeats 2")
        .gives("delta_pct=+100.0 verdict=faster");
    project.write(
        "bundle/bundle.json",
        manifest.replace("\"format\": 1", "\"format\": 99"),
    );
    project.run("run").refuses("upgrade");
}
