//! Tests that what launches write into a bundle stays on the machine that launched them, whether
//! the bundle is uploaded, baked into an image or moved by hand. What was built must still travel.

use crate::fake_engine::FakeDockerEngine;
use crate::support::*;

const BUILD: &str = r#"build = 'echo 1 > "$HOME/made"; echo 0 > table; mkdir d; echo 0 > d/once; ln -s d link; echo {} > ../footprint.json'"#;
/// Keeps the first card that it sees in its home, its temporary folder and its tree. It prints
/// their sum, times a number that the build left in its home.
const TUNER: &str = r#"sum=0
for f in "$HOME/tuned" "$TMPDIR/tuned" cache/tuned; do
  mkdir -p cache; test -e "$f" || cat "$CARD_FILE" > "$f"; sum=$((sum + $(cat "$f")))
done
echo "speed: $((sum * $(cat "$HOME/made"))) H/s""#;
/// Writes the first card that it sees over a built file of the same size, and deletes a built
/// folder and link. It prints that number.
const REWRITER: &str = r#"if test -e link/once; then
  echo $(($(cat table) + $(cat "$CARD_FILE"))) > table; rm -r d link
fi
echo "speed: $(cat table) H/s""#;
/// Each program, with what it prints once it has tuned itself for the cards 1 and 2.
const PROGRAMS: [(&str, &str, &str); 2] = [
    (TUNER, "a_value=3 b_value=3", "a_value=6 b_value=6"),
    (REWRITER, "a_value=1 b_value=1", "a_value=2 b_value=2"),
];
const COMPARE: &str = "compare main new --repeats 1";
const RUN: &str = "run --repeats 1";
const PREPARE: &str = "prepare main new --workdir ../bundle";

/// Creates a project with a fake `ssh`, which opens a local shell with the card 2.
fn project_with(keys: &str, program: &str) -> TestProject {
    let project = TestProject::with_two_programs(keys, program, &format!("{program}\n# new"));
    let cache = project.quoted_path("there");
    let card = project.quoted_path("card there");
    project.write("card there", "2");
    let shell = format!("XDG_CACHE_HOME={cache} CARD_FILE={card} exec sh");
    project.write("bin/ssh", script(&shell));
    project
}

/// Runs bench on the machine with this name and card. The card is given in a file, because a
/// variable that changed would bring new builds, which have no caches.
fn run_as(project: &TestProject, machine: &str, card: &str, arguments: &str) -> FinishedCommand {
    let bin = project.path("bin");
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    project.write("card", card);
    let card_file = project.path("card");
    let variables = [
        ("PATH", &*path),
        ("BENCH_MACHINE", machine),
        ("CARD_FILE", card_file.to_str().unwrap()),
    ];
    project.run_with_env(arguments, &variables)
}

fn run_here(project: &TestProject, arguments: &str) -> FinishedCommand {
    run_as(project, "here", "1", arguments)
}

fn run_over_ssh(project: &TestProject, arguments: &str) -> FinishedCommand {
    run_here(project, &format!("{arguments} --on ssh://box"))
}

fn delete_store(project: &TestProject) {
    std::fs::remove_dir_all(project.path("home/.cache/bench/builds")).unwrap();
}

fn shell(project: &TestProject, line: &str) {
    let status = project.command("sh", "-ec").arg(line).status().unwrap();
    assert!(status.success());
}

#[test]
fn an_upload_holds_what_was_built_and_the_caches_stay_here() {
    for (program, first, second) in PROGRAMS {
        let project = project_with(BUILD, program);
        run_here(&project, COMPARE).gives(first);
        run_over_ssh(&project, COMPARE).gives(second);
        run_as(&project, "here", "3", COMPARE).gives(first);
        delete_store(&project);
        run_over_ssh(&project, COMPARE).gives(second);
    }
}

#[test]
fn an_upload_holds_no_record_of_this_machine() {
    let program = "test -e ../footprint.json && echo \"speed: $(ls .. | grep -c -e '^built$' -e stored -e '^launched$') H/s\"";
    let project = project_with(BUILD, program);
    run_here(&project, COMPARE).gives("a_value=3");
    // The job writes a `launched` log of its own.
    run_over_ssh(&project, COMPARE).gives("a_value=1");
}

#[test]
fn a_changed_file_without_a_stored_copy_is_refused_until_the_bundle_is_prepared_again() {
    let project = project_with(BUILD, REWRITER);
    run_here(&project, PREPARE).exits(0);
    run_here(&project, RUN).gives("a_value=1");
    run_over_ssh(&project, RUN).gives("a_value=2");
    delete_store(&project);
    run_over_ssh(&project, RUN).refuses("bench prepare");
    run_as(&project, "other", "2", RUN).refuses("bench prepare");
    run_as(&project, "here", "3", RUN).gives("a_value=1");
    run_here(&project, PREPARE).exits(0);
    run_over_ssh(&project, RUN).gives("a_value=2");
}

#[test]
fn machines_that_share_a_home_each_start_from_what_was_built() {
    for (program, first, second) in PROGRAMS {
        let project = project_with(BUILD, program);
        run_here(&project, COMPARE).gives(first);
        run_as(&project, "other", "2", COMPARE).gives(second);
        run_as(&project, "other", "3", COMPARE).gives(second);
        run_here(&project, COMPARE).gives(first);
    }
}

#[test]
fn a_copy_that_lost_its_times_is_reset_on_another_machine() {
    for (program, first, second) in PROGRAMS {
        let project = project_with(BUILD, program);
        run_here(&project, PREPARE).exits(0);
        run_here(&project, RUN).gives(first);
        shell(&project, "cp -R ../bundle ../one; cp -R ../bundle ../two");
        if program == TUNER {
            delete_store(&project);
        }
        run_as(&project, "other", "2", &format!("{RUN} --root ../one")).gives(second);
        let run_copy = format!("{RUN} --root ../two");
        run_as(&project, "here", "3", &run_copy).gives(first);
        run_over_ssh(&project, &run_copy).gives(second);
    }
}

#[test]
fn a_bundle_that_an_earlier_release_launched_is_sent_without_its_home_caches() {
    let project = project_with(BUILD, TUNER);
    run_here(&project, PREPARE).exits(0);
    run_here(&project, RUN).gives("a_value=3");
    shell(
        &project,
        "cd ../bundle; rm -r ?/as-built.json ?/launches.json ?/stored-copy.json ?/tree/cache",
    );
    run_over_ssh(&project, RUN)
        .gives("a_value=6")
        .says("an earlier bench launched");
}

#[test]
fn an_image_holds_the_trees_as_they_were_built() {
    let engine = FakeDockerEngine::start();
    let project = project_with(BUILD, &format!("echo 1 > tuned\n{REWRITER}"));
    run_here(&project, PREPARE).exits(0);
    run_here(&project, RUN).gives("a_value=1");
    let variables = [("DOCKER_HOST", &*engine.address), ("DOCKER_BUILDKIT", "0")];
    project
        .run_with_env("build --bundle ../bundle", &variables)
        .exits(0);
    let context = engine.contexts.try_recv().unwrap();
    let names = context.keys().filter_map(|name| name.strip_prefix("a/"));
    assert_eq!(
        Vec::from_iter(names),
        [
            "compilers.json",
            "footprint.json",
            "tree/bench.toml",
            "tree/d/once",
            "tree/prog",
            "tree/table"
        ]
    );
    assert_eq!(context["a/tree/table"], "0\n");
}

#[test]
fn an_input_that_one_job_changed_does_not_reach_the_next() {
    // The program keeps the input's size and time, so neither shows the change. It behaves in its
    // priming launch, where the write would be denied.
    let program = "echo \"speed: $(head -c 1 data) H/s\"; test -e primed || exec touch primed; touch -r data stamp; chmod u+w data; printf 7 1<>data; touch -r stamp data";
    let project = project_with("inputs = ['data']", program);
    project.write("repo/data", "1".repeat(2 << 20));
    run_here(&project, PREPARE).exits(0);
    run_over_ssh(&project, RUN);
    let cached = std::fs::read_dir(project.path("there/bench/received/files")).unwrap();
    let contents = cached.map(|it| std::fs::read(it.unwrap().path()).unwrap());
    let inputs = contents.filter(|it| it.len() == 2 << 20);
    assert_eq!(Vec::from_iter(inputs.map(|it| it[0])), b"1");
}
