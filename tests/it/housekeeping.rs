//! Tests of how saved records and cached builds are listed and removed. They cover `bench list`,
//! `bench report last`, `bench clean` and the cache's size limit. None of these may delete a
//! record, or a build that is in use.

use crate::support::*;
use nix::sys::signal::Signal;

const FAST: &str = "echo 'speed: 110.0 H/s'";
const SLOW: &str = "echo 'speed: 100.0 H/s'";

#[test]
fn records_are_listed_and_the_newest_is_last() {
    let project = TestProject::with_two_programs("", SLOW, FAST);
    project.run("list").exits(0).says("no saved records");
    project.run("report last").refuses("no saved records");
    project.compare("--repeats 2").exits(0);
    project.run("compare new main --repeats 2").exits(0);
    project.write("home/.local/share/bench/records/torn.json", "{");
    let listed = project.run("list").exits(0).says("torn.json").stdout;
    assert!(listed.find("faster +10.0%").unwrap() < listed.find("slower -9.1%").unwrap());
    std::fs::remove_file(project.path("home/.local/share/bench/records/torn.json")).unwrap();
    project.run("report last").gives("delta_pct=-9.1");
    project.write("repo/last", "");
    project.run("report last").refuses("cannot report last");
}

#[test]
fn cleaning_spares_records_and_what_is_in_use() {
    let project = TestProject::with_two_programs("build = 'true'", SLOW, FAST);
    project.git("clone -q --bare . ../origin");
    let remote = format!(
        "--repeats 1 --repo 'file://{}'",
        project.path("origin").display()
    );
    project.compare(&remote).exits(0);
    project.run("clean").exits(0).says("would remove");
    project.compare(&remote).never_says("building");

    project.commit(
        "waits",
        &[(
            "prog",
            &script(&format!("touch {}; sleep 600", project.quoted_path("runs"))),
        )],
    );
    let running = spawn(&mut project.bench("compare waits main"));
    wait_until(|| project.path("runs").exists());
    project.run("clean --yes").exits(0);
    signal_and_wait(running, Signal::SIGINT);
    project
        .run("prepare main waits")
        .exits(0)
        .never_says("building");
    project
        .compare(&remote)
        .gives("delta_pct=+10.0")
        .says("B, new")
        .says("building");
    project.run("clean --yes").exits(0);
    project
        .run("clean")
        .says(": 0 B")
        .never_says("would remove");
    assert_eq!(project.run("list --all").stdout.lines().count(), 5);
}

#[test]
fn the_cache_stays_within_its_limit_and_clean_keeps_a_record_in_a_bundle() {
    let project =
        TestProject::with_two_programs("build = 'head -c 1000000 /dev/urandom >big'", SLOW, FAST);
    for edit in 0..6 {
        project.write("repo/edit", edit.to_string());
        project
            .run_with_env("compare --repeats 1", &[("BENCH_CACHE_LIMIT", "5M")])
            .exits(0);
    }
    project.run("clean").says("bench: 5.");
    let bundle = project.run("prepare main new").last_line().to_owned();
    project
        .run(&format!(
            "run --root '{bundle}' --repeats 1 --json '{bundle}/r.json'"
        ))
        .exits(0);
    project.run("clean --yes").exits(0);
    project
        .run(&format!("report '{bundle}/r.json'"))
        .gives("delta_pct=+10.0");
}

#[test]
fn a_full_cache_evicts_the_least_recently_used_build() {
    let project =
        TestProject::with_two_programs("build = 'head -c 1000000 /dev/urandom >big'", SLOW, FAST);
    let prepared = project
        .run("prepare main main")
        .exits(0)
        .last_line()
        .to_owned();
    for branch in ["one", "two", "three"] {
        project.commit(branch, &[("name", branch)]);
        project
            .run_with_env(
                &format!("compare main {branch} --repeats 1"),
                &[("BENCH_CACHE_LIMIT", "5M")],
            )
            .exits(0);
    }
    project
        .run("prepare main three")
        .exits(0)
        .never_says("building");
    project.run("prepare main one").exits(0).says("building");
    project
        .run(&format!("run --root '{prepared}' --repeats 1"))
        .exits(0);
    project
        .run_with_env("compare main new", &[("BENCH_CACHE_LIMIT", "lots")])
        .refuses("such as 500M");
}
