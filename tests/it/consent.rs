//! Tests that an untracked file goes into an image, and an image to ttl.sh, only with consent. The
//! Docker engine and the forge are fakes, so nothing leaves the machine.

use crate::fake_engine::FakeDockerEngine;
use crate::support::*;
use std::io::Write;

/// What the fake engine's push ends in, which shows that bench got that far.
const PUSHED: &str = "pushing ttl.sh/";

fn project() -> TestProject {
    TestProject::with_two_programs("", "echo speed: 1.0 H/s", "echo speed: 2.0 H/s")
}

fn command(
    project: &TestProject,
    engine: &FakeDockerEngine,
    arguments: &str,
) -> std::process::Command {
    let path = format!(
        "{}:{}",
        project.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    let mut bench = project.bench(&format!("{arguments} --repo . --base-image base:1"));
    // Should anything try to reach a real host, it meets a closed port.
    bench.envs([
        ("DOCKER_HOST", &*engine.address),
        ("DOCKER_BUILDKIT", "0"),
        ("PATH", &path),
        ("https_proxy", "http://127.0.0.1:9"),
    ]);
    bench
}

fn run(project: &TestProject, arguments: &str) -> FinishedCommand {
    command(project, &FakeDockerEngine::start(), arguments)
        .output()
        .unwrap()
        .into()
}

#[test]
fn an_untracked_file_must_be_named() {
    let project = project();
    project.write("repo/.env", "KEY=1");
    project.write("repo/kernels/new.cu", "");
    run(&project, "build HEAD .").refuses("track: .env, kernels/new.cu. Name each");
    run(
        &project,
        "publish HEAD . --registry ttl.sh --yes --include kernels",
    )
    .refuses("track: .env. ");
    run(
        &project,
        "build HEAD . --include ./kernels/ --include kernels/../.env",
    )
    .exits(0);
    run(&project, "build main new").exits(0);
    project.run("prepare HEAD . --workdir ../bundle").exits(0);
    run(&project, "build --bundle ../bundle").refuses(".env");

    project.write("repo/.git/info/exclude", ".env");
    project.git("rm -q --cached bench.toml");
    project.git("commit -qm 'without a recipe'");
    run(&project, "build HEAD . --include kernels").exits(0);
}

#[test]
fn at_a_terminal_the_user_is_asked() {
    let project = project();
    project.write("repo/.env", "KEY=1");
    for (answer, code) in [("y\n", 0), ("\n", 2)] {
        let (terminal, engine) = (
            nix::pty::openpty(None, None).unwrap(),
            FakeDockerEngine::start(),
        );
        let mut keyboard = std::fs::File::from(terminal.master);
        keyboard.write_all(answer.as_bytes()).unwrap();
        let mut bench = command(&project, &engine, "build HEAD .");
        bench
            .stdin(terminal.slave.try_clone().unwrap())
            .stderr(terminal.slave);
        assert_eq!(bench.output().unwrap().status.code(), Some(code));
        assert_eq!(engine.contexts.try_recv().is_ok(), code == 0);
    }
}

#[test]
fn a_push_to_ttl_sh_needs_consent_unless_anyone_can_fetch_the_commits() {
    let project = project();
    let publish = |sides: &str| run(&project, &format!("publish {sides} --registry ttl.sh"));
    publish("main new").refuses("pass --yes");
    publish("main new --yes").says(PUSHED);
    publish("--image made:1").refuses("cannot tell whether");

    // This git finds the forge in a folder, where only a git with the user's home sees `private`.
    let (forge, home) = (project.quoted_path("forge"), project.quoted_path("home"));
    let git = bench_core::folders::find_in_path("git").unwrap();
    let fake = format!(
        "case \"$*\" in *github.com/me/private*) [ \"$HOME\" = {home} ] || exit 128;; esac
        exec {git:?} -c url.file://{forge}/.insteadOf=https://github.com/me/ \"$@\""
    );
    project.write("bin/git", script(&fake));
    project.git("clone -q --bare . ../forge/public");
    project.git("clone -q --bare . ../forge/private");
    project.git("remote add origin git@github.com:me/private");
    publish("main new").refuses("pass --yes");
    project.git("remote set-url origin git@github.com:me/public");
    publish("main new").says(PUSHED);
    project.write("data", "mine");
    publish("main new --overlay data=../data").refuses("pass --yes");

    project.git(
        "-c protocol.file.allow=always submodule -q add ../../forge/private lib"
            .replace("../../forge", &project.quoted_path("forge"))
            .as_str(),
    );
    project.git("config -f .gitmodules submodule.lib.url ../private");
    project.commit("with-a-private-part", &[]);
    project.git("push -q ../forge/public with-a-private-part");
    publish("main with-a-private-part").refuses("pass --yes");
    project.commit("new", &[("prog", "not pushed")]);
    publish("main new").refuses("pass --yes");
}
