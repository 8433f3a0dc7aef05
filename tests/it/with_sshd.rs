//! Repositories and hosts behind a real sshd on loopback.

use crate::away::*;
use crate::support::*;
use nix::sys::signal::Signal;

/// It lets in the key in `user`, and gives it a cache folder of its own.
fn sshd(project: &Project, port: u16) -> Server {
    for key in ["host", "user"] {
        Ran::from(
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
    Server::on(
        port,
        project
            .command("sh", "-c")
            .arg("exec $(command -v sshd) -D -e -f ../sshd.conf"),
    )
}

/// `box` and `box1` to `box8` are aliases of it, and `dead` of a closed port.
pub fn host() -> (Away, Server) {
    let (mut away, port) = (Away::new("--on ssh://box"), free_port());
    let (project, real) = (&away.project, away.shell("command -v ssh"));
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
            project.word("ssh.id"),
            real.trim()
        )),
    );
    let server = sshd(project, port);
    away.variables.push((
        "PATH",
        format!(
            "{}:{}",
            project.path("bin").display(),
            std::env::var("PATH").unwrap()
        ),
    ));
    let far = project.path("far").display().to_string();
    away.leftovers = format!("ls {far}/bench/received/jobs || true; pgrep -af '^{far}' || true");
    (away, server)
}

#[test]
#[ignore = "needs sshd"]
fn a_private_repository_opens_to_the_ssh_agent() {
    let (project, port) = (
        Project::pair("", "echo 'speed: 1 H/s'", "echo 'speed: 2 H/s'"),
        free_port(),
    );
    let _sshd = sshd(&project, port);
    let _agent = Server(spawn(&mut project.command("ssh-agent", "-D -a ../agent")));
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
        project.run_with(
            &format!("compare main new --repeats 1 --repo '{url}'"),
            &[("SSH_AUTH_SOCK", "../agent")],
        )
    };
    compare().fails("cannot fetch");
    Ran::from(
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
    let (away, _sshd) = host();
    away.compare("--repeats 1")
        .gives("b_value=110")
        .says("sending the runner")
        .says("sending what it lacks");
    away.compare("--repeats 1")
        .gives("b_value=110")
        .never_says("sending");
    away.gives_the_known_result("compare main new");
    away.run("compare new main --fail-if-slower 1 --repeats 3")
        .exits(3);
    away.compare("--env API_TOKEN=hunter22 --set 'check=echo $API_TOKEN; false'")
        .fails("[hidden]")
        .never_says("hunter22");
    away.compare("--repeats 1 --gpus 1 --env 'MINE=a b' --set 'check=[ \"$MINE$CUDA_VISIBLE_DEVICES\" = \"a b1\" ]'").gives("b_value=110");
    let remote = format!("--repo box:{}", away.project.path("repo").display());
    away.compare(&format!("--repeats 1 {remote}"))
        .gives("b_value=110")
        .says("fetching");
    away.project
        .run("prepare main new --workdir ../bundle")
        .exits(0);
    away.run("run --repeats 1").gives("b_value=110");
    away.bisects_in_one_job();
}

#[test]
#[ignore = "needs sshd"]
fn hosts_run_side_by_side_and_one_that_fails_costs_no_other() {
    let (away, _sshd) = host();
    // Each launch waits until all three have begun.
    let meeting = away.project.path("meeting").display().to_string();
    let check = format!(
        "mkdir -p {meeting}/$PPID; until [ $(ls {meeting} | wc -l) -eq 3 ]; do sleep 0.1; done"
    );
    let ran = away.compare(&format!("--repeats 2 --json ../all.json --launch-timeout 90 --set 'check={check}' --on ssh://box1 --on ssh://dead --on ssh://box"));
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
    away.project
        .run("report ../all.json --fail-if-slower 50")
        .exits(4)
        .says("dead was to measure this too");
    away.is_left_clean();
}

#[test]
#[ignore = "needs sshd"]
fn a_run_that_is_cut_off_is_partial_and_leaves_nothing() {
    let (away, _sshd) = host();
    away.ends_with_us("compare main new");
    let running = away.under_way("compare main new");
    away.shell("kill -9 $(cat ../ssh.id)");
    assert_partial(running.wait().exits(1)).says("the connection was lost");
    away.is_left_clean();
    assert_partial(away.compare(&format!("{LONG} --time-limit 10")).exits(1))
        .says("--time-limit gives it longer");

    let running = away.under_way("compare main new");
    away.run("clean --yes").exits(0).says("is in use");
    away.project
        .compare("--repeats 1")
        .gives("b_value=110")
        .never_says("waiting for it");
    let name = away
        .shell("ls ../far/bench/received/jobs")
        .trim()
        .to_owned();
    running.signal(Signal::SIGINT);
    away.shell(&format!(
        "mkdir -p ../far/bench/received/jobs/{name}/bundle"
    ));
    away.run("clean")
        .exits(0)
        .says(&format!("{name} was left behind"));
    away.run("clean --yes").exits(0).says("was removed");
    assert!(!away.project.path("far/bench/received").exists());
}

#[test]
#[ignore = "needs sshd"]
fn a_bundle_keeps_its_paths_and_names_what_a_host_lacks() {
    let (away, _sshd) = host();
    let (project, library) = (
        &away.project,
        away.project.path("libhere.so").display().to_string(),
    );
    let source = r#"#include <stdio.h>
        int here(void); int main(void) { int n; fscanf(fopen(DATA, "r"), "%d", &n); printf("speed: %d H/s\n", n + here()); }"#;
    away.shell(&format!(
        "echo 'int here(void) {{ return 0; }}' | cc -shared -fPIC -xc - -o {library}"
    ));
    project.write("repo/prog.c", source);
    project.git("add prog.c");
    project.commit("main", &[]);
    project.git("rebase -q main new");
    let build =
        format!("--repeats 1 --build 'cc prog.c -o prog -DDATA=\\\"$PWD/speed\\\" {library}'");
    away.compare(&build).gives("a_value=100 b_value=110");
    std::fs::remove_file(library).unwrap();
    away.compare(&build)
        .fails("libhere.so")
        .says("built on another machine");
    project.write("foreign", "#!/not/found\n");
    away.compare(&format!("{build} --runner ../foreign"))
        .fails("does not start there");
}

#[test]
#[ignore = "needs sshd"]
fn kernels_are_timed_on_a_host() {
    let (away, _sshd) = host();
    let side = |time: u32| format!("cuda init heavy:{time}000:5 {}", crate::stand_in::SPEED);
    let project = crate::stand_in::cuda_project(RECIPE, &side(100), &side(150));
    let ran = away
        .run(&format!(
            "compare main new --kernels --repo {}",
            project.word("repo")
        ))
        .exits(0);
    crate::stand_in::assert_verdicts(&ran, &[("heavy", "slower")]);
}
