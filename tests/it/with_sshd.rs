//! Tests of fetching repositories over ssh, and of running on a host with `--on ssh://`. Each test
//! starts a real sshd on loopback, with its own keys.

use crate::place_fixture::*;
use crate::support::*;
use nix::sys::signal::Signal;

/// Starts an sshd that accepts the key in the project's file `user`. Its sessions use the project's
/// folder `far` as their cache folder, as if they were on another machine.
fn start_sshd(project: &TestProject, port: u16) -> ChildGuard {
    for key in ["host", "user"] {
        FinishedCommand::from(
            project
                .command("ssh-keygen", &format!("-q -t ecdsa -N '' -f ../{key}"))
                .output()
                .unwrap(),
        )
        .exits(0);
    }
    project.write(
        "home/.ssh/known_hosts",
        format!("[127.0.0.1]:{port} {}", project.read("host.pub")),
    );
    let [host, user, far] = ["host", "user.pub", "far"].map(|it| project.path(it));
    let config = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {host:?}\nAuthorizedKeysFile {user:?}\nStrictModes no\nPidFile none\nUsePAM yes\n\
        MaxStartups 30\nSetEnv \"XDG_CACHE_HOME={}\"\n",
        far.display()
    );
    project.write("sshd.conf", config);
    ChildGuard::listening_on(
        port,
        project
            .command("sh", "-c")
            .arg("exec $(command -v sshd) -D -e -f ../sshd.conf"),
    )
}

/// Starts an sshd, and returns a fixture that runs on it. The host name `dead` leads to a closed
/// port, and every other name, such as `box`, leads to this sshd.
pub fn ssh_host() -> (PlaceFixture, ChildGuard) {
    let (mut place, port) = (PlaceFixture::new("--on ssh://box"), free_port());
    let (project, real) = (&place.project, place.shell("command -v ssh"));
    let [key, known, config] =
        ["user", "home/.ssh/known_hosts", "ssh.conf"].map(|it| project.path(it));
    let aliases = format!(
        "Host dead\nPort 9\nHost *\nHostName 127.0.0.1\nPort {port}\nIdentityFile {key:?}\nUserKnownHostsFile {known:?}\nBatchMode yes\n"
    );
    project.write("ssh.conf", aliases);
    project.write(
        "bin/ssh",
        script(&format!(
            "echo $$ >{}; exec {} -F {config:?} \"$@\"",
            project.quoted_path("ssh.id"),
            real.trim()
        )),
    );
    let server = start_sshd(project, port);
    place.env_vars.push((
        "PATH",
        format!(
            "{}:{}",
            project.path("bin").display(),
            std::env::var("PATH").unwrap()
        ),
    ));
    let far = project.path("far").display().to_string();
    place.list_leftovers_command =
        format!("ls {far}/bench/received/jobs || true; pgrep -af '^{far}' || true");
    (place, server)
}

#[test]
#[ignore = "needs sshd"]
fn a_private_repository_is_fetched_with_the_ssh_agents_key() {
    let (project, port) = (
        TestProject::with_two_programs("", "echo 'speed: 1 H/s'", "echo 'speed: 2 H/s'"),
        free_port(),
    );
    let _sshd = start_sshd(&project, port);
    let _agent = ChildGuard(spawn(&mut project.command("ssh-agent", "-D -a ../agent")));
    wait_until(|| project.path("agent").exists());

    let user = nix::unistd::User::from_uid(nix::unistd::getuid())
        .unwrap()
        .unwrap()
        .name;
    let url = format!(
        "ssh://{user}@127.0.0.1:{port}{}",
        project.path("repo").display()
    );
    let compare = || {
        project.run_with_env(
            &format!("compare main new --repeats 1 --repo '{url}'"),
            &[("SSH_AUTH_SOCK", "../agent")],
        )
    };
    compare().fails("cannot fetch");
    FinishedCommand::from(
        project
            .command("env", "SSH_AUTH_SOCK=../agent ssh-add -q ../user")
            .output()
            .unwrap(),
    )
    .exits(0);
    compare().gives("b_value=2");
}

#[test]
#[ignore = "needs sshd"]
fn a_host_gives_the_known_result_and_is_sent_only_what_it_lacks() {
    let (place, _sshd) = ssh_host();
    place
        .compare("--repeats 1")
        .gives("b_value=110")
        .says("sending the runner")
        .says("sending what it lacks");
    let again = place
        .compare("--repeats 1")
        .gives("b_value=110")
        .never_says("sending");
    assert_eq!(again.stderr.matches("record saved").count(), 1);
    place.assert_known_result("compare main new");
    place
        .run("compare new main --fail-if-slower 1 --repeats 3")
        .exits(3);
    place
        .compare("--env API_TOKEN=hunter22 --set 'check=echo $API_TOKEN; false'")
        .fails("[hidden]")
        .never_says("hunter22");
    place.compare("--repeats 1 --gpus 1 --env 'MINE=a b' --set 'check=[ \"$MINE$CUDA_VISIBLE_DEVICES\" = \"a b1\" ]'").gives("b_value=110");
    let remote = format!("--repo box:{}", place.project.path("repo").display());
    place
        .compare(&format!("--repeats 1 {remote}"))
        .gives("b_value=110")
        .says("fetching");
    place
        .project
        .run("prepare main new --workdir ../bundle")
        .exits(0);
    place.run("run --repeats 1").gives("b_value=110");
    place.assert_bisects_in_one_job();
}

#[test]
#[ignore = "needs sshd"]
fn hosts_run_concurrently_and_one_that_fails_affects_no_other() {
    let (place, _sshd) = ssh_host();
    // Each launch waits until all three reachable hosts have begun, which proves that they overlap.
    let meeting = place.project.path("meeting").display().to_string();
    let check = format!(
        "mkdir -p {meeting}/$PPID; until [ $(ls {meeting} | wc -l) -eq 3 ]; do sleep 0.1; done"
    );
    let ran = place.compare(&format!("--repeats 2 --json ../all.json --launch-timeout 90 --set 'check={check}' --on ssh://box1 --on ssh://dead --on ssh://box"));
    let ran = ran
        .exits(1)
        .says("dead: ssh gave no shell")
        .says("Connection refused");
    assert_eq!(
        Vec::from_iter(
            ran.fields_by("BENCH_RESULT ", "machine", "b_value")
                .into_keys()
        ),
        ["box", "box#2", "box1"]
    );
    place
        .project
        .run("report ../all.json --fail-if-slower 50")
        .exits(4)
        .says("dead was to measure this too");
    place.assert_left_clean();
}

#[test]
#[ignore = "needs sshd"]
fn an_interrupted_run_gives_a_partial_result_and_leaves_nothing() {
    let (place, _sshd) = ssh_host();
    place.assert_job_ends_with_bench("compare main new");
    let running = place.start_long_run("compare main new");
    place.shell("kill -9 $(cat ../ssh.id)");
    assert_partial(running.wait().exits(1)).says("the connection was lost");
    place.assert_left_clean();
    assert_partial(place.compare(&format!("{LONG} --time-limit 10")).exits(1))
        .says("--time-limit gives it longer");

    let running = place.start_long_run("compare main new");
    place.run("clean --yes").exits(0).says("is in use");
    place
        .project
        .compare("--repeats 1")
        .gives("b_value=110")
        .never_says("waiting for it");
    let name = place
        .shell("ls ../far/bench/received/jobs")
        .trim()
        .to_owned();
    running.signal_and_wait(Signal::SIGINT);
    place.shell(&format!(
        "mkdir -p ../far/bench/received/jobs/{name}/bundle"
    ));
    place
        .run("clean")
        .exits(0)
        .says(&format!("{name} was left behind"));
    place.run("clean --yes").exits(0).says("was removed");
    assert!(!place.project.path("far/bench/received").exists());
}

#[test]
#[ignore = "needs sshd"]
fn a_bundle_keeps_its_paths_and_names_what_a_host_lacks() {
    let (place, _sshd) = ssh_host();
    let (project, library) = (
        &place.project,
        place.project.path("libhere.so").display().to_string(),
    );
    let source = r#"#include <stdio.h>
        int here(void); int main(void) { int n; fscanf(fopen(DATA, "r"), "%d", &n); printf("speed: %d H/s\n", n + here()); }"#;
    place.shell(&format!(
        "echo 'int here(void) {{ return 0; }}' | cc -shared -fPIC -xc - -o {library}"
    ));
    project.write("repo/prog.c", source);
    project.git("add prog.c");
    project.commit("main", &[]);
    project.git("rebase -q main new");
    // The bundle is prepared beforehand, since a comparison would build again without the library.
    let build = format!("--build 'cc prog.c -o prog -DDATA=\\\"$PWD/speed\\\" {library}'");
    project
        .run(&format!("prepare main new --workdir ../bundle {build}"))
        .exits(0);
    place
        .run("run --repeats 1")
        .gives("a_value=100 b_value=110");
    std::fs::remove_file(library).unwrap();
    place
        .run("run --repeats 1")
        .fails("libhere.so")
        .says("built on another machine");
    project.write("foreign", "#!/not/found\n");
    place
        .run("run --repeats 1 --runner ../foreign")
        .fails("does not start there");
}

#[test]
#[ignore = "needs sshd"]
fn kernels_are_timed_and_explained_on_a_host() {
    let (place, _sshd) = ssh_host();
    let side = |time: u32| format!("cuda init heavy:{time}000:5 {}", crate::fake_cuda::SPEED);
    let project = crate::fake_cuda::cuda_project(RECIPE, &side(100), &side(150));
    let ran = place
        .run(&format!(
            "compare main new --explain --repo {}",
            project.quoted_path("repo")
        ))
        .exits(0);
    crate::fake_cuda::assert_kernel_verdicts(&ran, &[("heavy", "slower")]);
    ran.says("`heavy` is slower by 50% a call")
        .says("running kernels");
}

#[test]
#[ignore = "needs sshd"]
fn a_call_is_timed_checked_and_gated_on_a_host() {
    let (place, _sshd) = ssh_host();
    let case = "import kernel\ndef case(seed): return kernel.f, (seed,)";
    let slow = "import time\ndef f(x): return time.sleep(0.01) or x";
    place
        .project
        .commit("main", &[("speed.py", case), ("kernel.py", slow)]);
    let attempt = |result: &str| {
        (place.project).write("repo/kernel.py", format!("def f(x): return {result}"));
        place.run("compare --call speed.py:case --require-faster 1 --label far")
    };
    attempt("x + 1").fails("does not agree at seed");
    attempt("x").exits(0).says("gate: passed");
    (place.project.run("report attempt/far --format patch")).says("+def f(x): return x");
}

#[test]
#[ignore = "needs sshd"]
fn a_host_installs_each_sides_packages_itself() {
    let (place, _sshd) = ssh_host();
    place.assert_installs_packages();
    assert!(place.project.path("far/bench/environments").exists());
    assert!(
        !place
            .project
            .path("home/.cache/bench/environments")
            .exists()
    );
}
