//! Tests how bench runs `git` to fetch: which of the user's settings and logins apply, where their
//! tokens may go, and what a candidate's submodules may reach. All servers are on loopback.

use crate::git_server::{ENCODED_LOGIN, GitServer};
use crate::support::*;
use nix::sys::signal::Signal;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;

const HELPER: &str = "'!f() { echo username=me; echo password=sekrit; }; f'";

fn two_speeds() -> TestProject {
    TestProject::with_two_programs("", "echo 'speed: 100 H/s'", "echo 'speed: 200 H/s'")
}

fn compare_at(project: &TestProject, url: &str) -> FinishedCommand {
    project.compare(&format!("--repeats 1 --repo '{url}'"))
}

/// Makes the folder `clone`, which has only the branch `main` and must fetch `new` from `origin`.
fn clone_with_origin(project: &TestProject, origin: &str) {
    project.git("clone -q --no-local --single-branch -b main . ../clone");
    project.git(&format!("-C ../clone remote set-url origin '{origin}'"));
}

/// Adds a commit to `new` with a submodule at `url`. The submodule's commit is that of `main`.
fn add_submodule(project: &TestProject, url: &str) {
    let main = project.git("rev-parse main");
    project.write(
        "repo/.gitmodules",
        format!("[submodule \"lib\"]\npath = lib\nurl = {url}\n"),
    );
    project.git("add .gitmodules");
    project.git(&format!("update-index --add --cacheinfo 160000,{main},lib"));
    project.git("commit -q -m submodule");
}

/// Returns a `PATH` that starts with the project's folder `bin`.
fn path_with_bin(project: &TestProject) -> String {
    format!(
        "{}:{}",
        project.path("bin").display(),
        std::env::var("PATH").unwrap()
    )
}

fn mirror_folder(project: &TestProject) -> std::path::PathBuf {
    let mut mirrors = std::fs::read_dir(project.path("home/.cache/bench/mirrors")).unwrap();
    mirrors.next().unwrap().unwrap().path()
}

#[test]
fn a_login_comes_from_netrc_unless_the_url_has_one() {
    let project = two_speeds();
    let address = GitServer::start(&project).address;
    project.write("home/.netrc", "machine 127.0.0.1 login me password sekrit");
    compare_at(&project, &format!("http://{address}/r")).gives("b_value=200");
    project.write("home/.netrc", "machine 127.0.0.1 login me password old");
    compare_at(&project, &format!("http://{address}/r"))
        .fails("needs a login")
        .says("git says");
    compare_at(&project, &format!("http://me:sekrit@{address}/r")).gives("b_value=200");
}

#[test]
fn a_login_in_the_url_is_tried_before_the_helpers_and_never_stored() {
    let project = two_speeds();
    let server = GitServer::start(&project);
    let address = &server.address;
    project.git("config --global credential.helper store");
    compare_at(&project, &format!("http://me:sekrit@{address}/r")).gives("b_value=200");
    assert_eq!(project.read("home/.git-credentials"), "");
    // A token may stand alone, in the user's place. It is sent with an empty password.
    compare_at(&project, &format!("http://lone-token@{address}/r"))
        .fails("needs a login")
        .never_says("lone-token");
    assert!(server.take_headers().contains("Basic bG9uZS10b2tlbjo="));
    project.write(
        "home/.git-credentials",
        format!("http://you:other@{address}\nhttp://me:sekrit@{address}\n"),
    );
    // The helper moves a login that worked to the top, so the second fetch finds it first.
    for login in ["me", "me:expired"] {
        compare_at(&project, &format!("http://{login}@{address}/r")).gives("b_value=200");
    }
}

#[test]
fn a_login_in_the_url_answers_a_digest_challenge() {
    let project = two_speeds();
    let address = GitServer::start(&project).address;
    compare_at(&project, &format!("http://me:sekrit@{address}/digest")).gives("b_value=200");
    compare_at(&project, &format!("http://me:mistaken@{address}/digest"))
        .fails("the login in its URL was refused")
        .never_says("mistaken");
}

#[test]
fn a_password_with_a_slash_is_refused_and_never_shown() {
    compare_at(&two_speeds(), "http://me:sek/rit@127.0.0.1:9/r")
        .fails("write that as %2F")
        .never_says("sek/rit");
}

#[test]
fn a_git_bundle_and_a_path_without_its_git_suffix_are_repositories() {
    let project = two_speeds();
    project.git("bundle create ../all.bundle --all");
    project.git("clone -q --bare . ../bare.git");
    for path in ["../all.bundle", "../bare"] {
        compare_at(&project, path).gives("b_value=200");
    }
}

#[test]
fn an_origin_with_two_urls_is_named_by_the_one_that_is_fetched() {
    let project = two_speeds();
    let address = GitServer::start(&project).address;
    clone_with_origin(&project, &format!("http://me:sekrit@{address}/first"));
    project.git("-C ../clone remote set-url --add origin /absent/second");
    compare_at(&project, "../clone")
        .gives("b_value=200")
        .says("/first")
        .never_says("/second");
}

#[test]
fn a_proxy_is_used() {
    let project = two_speeds();
    let proxy = format!("http://{}", GitServer::start(&project).address);
    let url = format!("http://me:sekrit@127.0.0.1:{}/r", free_port());
    compare_at(&project, &url).fails("cannot be reached");
    project
        .run_with_env(
            &format!("compare main new --repeats 1 --repo {url}"),
            &[("http_proxy", &proxy)],
        )
        .gives("b_value=200");
    clone_with_origin(&project, &url);
    for key in ["http.proxy", "remote.origin.proxy"] {
        project.git(&format!("-C ../clone config {key} {proxy}"));
        compare_at(&project, "../clone").gives("b_value=200");
        project.git(&format!("-C ../clone config --unset {key}"));
    }
}

#[test]
fn the_checkouts_own_settings_apply_to_its_origin() {
    let project = two_speeds();
    let server = GitServer::start(&project);
    clone_with_origin(&project, "short:r");
    let configure = |setting: &str| project.git(&format!("-C ../clone config {setting}"));
    configure(&format!("url.http://{}/.insteadOf short:", server.address));
    // git applies only one rule, so this one must have no effect.
    configure(&format!(
        "--global url./absent/.insteadOf http://{}/r",
        server.address
    ));
    compare_at(&project, "../clone").fails("needs a login");
    configure(&format!("credential.helper {HELPER}"));
    compare_at(&project, "../clone").gives("b_value=200");
    configure("--unset credential.helper");

    let header = format!("Authorization: Basic {ENCODED_LOGIN}");
    project.write(
        "home/token",
        format!(
            "[http \"http://{}/\"]\nextraheader = {header}",
            server.address
        ),
    );
    configure("--global http.extraHeader 'Team: blue'");
    configure("--global includeIf.gitdir:clone/.path token");
    server.take_headers();
    compare_at(&project, "../clone").gives("b_value=200");
    let headers = server.take_headers();
    for once_per_request in [&header, "Team: blue"] {
        assert_eq!(
            headers.matches(once_per_request).count(),
            headers.matches("Host:").count()
        );
    }

    project.git(&format!(
        "-C ../clone remote set-url origin box:{}",
        project.quoted_path("repo")
    ));
    project.write(
        "clone/my-ssh",
        script("for last; do :; done; exec sh -c \"$last\""),
    );
    configure("core.sshCommand ./my-ssh");
    compare_at(&project, "../clone").gives("b_value=200");
}

#[test]
fn no_token_is_in_the_arguments_of_git_or_its_helpers_or_in_the_cache() {
    let project = two_speeds();
    let address = GitServer::start(&project).address;
    clone_with_origin(&project, "short:r");
    project.git(&format!(
        "-C ../clone config url.http://me:sekrit@{address}/.insteadOf short:"
    ));
    project.git("-C ../clone config http.extraHeader 'Key: sekrit-too'");
    // git's trace lists every command that it starts, with its arguments.
    let trace = project.path("trace").display().to_string();
    project
        .run_with_env(
            "compare main new --repeats 1 --repo ../clone",
            &[("GIT_TRACE", &trace)],
        )
        .gives("b_value=200")
        .never_says("sekrit");
    assert!(project.read("trace").contains("remote-http"));
    let search = format!("-r -e sekrit -e {ENCODED_LOGIN} ../trace ../home");
    FinishedCommand::from(project.command("grep", &search).output().unwrap()).exits(1);
}

#[test]
fn a_header_follows_a_redirect_only_within_its_host() {
    let project = two_speeds();
    let (own, other) = (GitServer::start(&project), GitServer::start(&project));
    let redirect_to = |server: &GitServer| {
        compare_at(
            &project,
            &format!("http://{}/to/{}/r", own.address, server.address),
        )
    };
    for key in [
        "http.extraHeader".to_owned(),
        format!("http.http://{}/.extraHeader", own.address),
    ] {
        project.git(&format!(
            "config --global {key} 'Authorization: Basic {ENCODED_LOGIN}'"
        ));
        project.git(&format!("config --global --add {key} 'Key: sekrit'"));
        redirect_to(&own).gives("b_value=200");
        redirect_to(&other).fails("needs a login");
        let headers = other.take_headers();
        assert!(
            headers.contains("Host:") && !headers.contains("sekrit"),
            "{headers}"
        );
        project.git(&format!("config --global --unset-all {key}"));
    }
}

#[test]
fn a_submodule_on_another_host_gets_only_the_credentials_for_that_host() {
    let project = two_speeds();
    let (own, other) = (GitServer::start(&project), GitServer::start(&project));
    clone_with_origin(&project, &format!("http://{}/r", own.address));
    let header = format!("'Authorization: Basic {ENCODED_LOGIN}'");
    project.git(&format!("-C ../clone config http.extraHeader {header}"));
    project.git(&format!("-C ../clone config credential.helper {HELPER}"));
    project.git("config --global http.extraHeader 'Key: sekrit'");
    project.write(
        "askpass",
        script("case $1 in User*) echo me;; *) echo sekrit;; esac"),
    );
    project.git(&format!(
        "config --global core.askPass {}",
        project.quoted_path("askpass")
    ));
    add_submodule(&project, "../lib");
    compare_at(&project, "../clone").gives("b_value=200");

    // This rule is for another port, but the submodule's address begins with the same text.
    let start = &other.address[..other.address.len() - 1];
    project.git(&format!(
        "config --global url.http://me:sekrit@{start}.insteadOf http://{start}"
    ));
    add_submodule(&project, &format!("http://{}/lib", other.address));
    compare_at(&project, "../clone").fails("needs a login");
    let headers = other.take_headers();
    assert!(
        headers.contains("Host:") && !headers.contains("sekrit"),
        "{headers}"
    );
    project.git(&format!(
        "config --global credential.http://{}.helper {HELPER}",
        other.address
    ));
    compare_at(&project, "../clone").gives("b_value=200");
}

#[test]
fn a_submodule_runs_no_program_and_reaches_no_local_path() {
    let project = two_speeds();
    let url = format!("http://me:sekrit@{}/r", GitServer::start(&project).address);
    let root = project.path("").display().to_string();
    project.git("config --global protocol.allow always");
    project.git("clone -q --bare . ../a:b.git");
    project.git("clone -q --bare . ../copies/lib");
    project.git(&format!(
        "config --global 'url.{root}copies/.insteadOf' copy:"
    ));
    for (address, cause) in [
        ("ext::touch ran", "may not name a program"),
        ("--upload-pack=touch ran:x", "blocked"),
        (&format!("file://{root}repo"), "is a local path"),
        (&format!("{root}a:b"), "'file' not allowed"),
        ("copy:../repo", "'file' not allowed"),
    ] {
        add_submodule(&project, address);
        compare_at(&project, &url).fails(cause);
        assert!(!project.path("repo/ran").exists());
    }
    add_submodule(&project, "copy:lib");
    compare_at(&project, &url).gives("b_value=200");
}

#[test]
fn an_address_or_revision_that_looks_like_an_option_stays_text() {
    let project = two_speeds();
    project
        .compare("'--repo=--upload-pack=touch ran;:x'")
        .fails("cannot fetch");
    let url = format!("file://{}", project.path("repo").display());
    project
        .run(&format!("compare --repo '{url}' -- main --upload-pack=x/y"))
        .fails("there is no revision");
    assert!(!project.path("repo/ran").exists());
}

#[test]
fn a_fetch_only_fills_the_mirror_whatever_the_settings_and_variables() {
    let project = two_speeds();
    clone_with_origin(
        &project,
        &format!("file://{}", project.path("repo").display()),
    );
    project.git("config uploadpack.allowFilter true");
    project.write(
        "home/hooks/reference-transaction",
        script(&format!("touch {}", project.quoted_path("clone/ran"))),
    );
    project.write(
        "home/.gitconfig",
        "[core]\nhooksPath = ~/hooks\n[init]\ndefaultRefFormat = reftable\n[gc]\nautoPackLimit = 1\n\
         [remote \"origin\"]\npartialCloneFilter = blob:none\n[fetch]\nrecurseSubmodules = true\n",
    );
    let files = || {
        let list = "-c 'find ../clone -type f -exec cksum {} + | sort'";
        project.command("sh", list).output().unwrap().stdout
    };
    let (before, mut bench) = (
        files(),
        project.bench("compare main new --repeats 1 --repo ../clone"),
    );
    for (name, path) in [
        ("GIT_DIR", "clone/.git"),
        ("GIT_COMMON_DIR", "clone/.git"),
        ("GIT_INDEX_FILE", "clone/.git/index"),
        ("GIT_OBJECT_DIRECTORY", "clone/.git/objects"),
        ("GIT_QUARANTINE_PATH", "clone/.git/objects"),
        ("GIT_TRACE", "trace"),
    ] {
        bench.env(name, project.path(path));
    }
    FinishedCommand::from(bench.output().unwrap()).gives("b_value=200");
    assert!(files() == before);
    let trace = project.read("trace");
    assert!(
        trace.contains("index-pack") && !trace.contains("maintenance"),
        "{trace}"
    );
}

#[test]
fn head_is_the_remotes_and_a_shallow_remote_can_be_fetched() {
    let project = two_speeds();
    let url = format!("file://{}", project.path("shallow").display());
    project.git("clone -q --bare --no-local --depth 1 --no-single-branch . ../shallow");
    let compare =
        |name: &str| project.run(&format!("compare main {name} --repeats 1 --repo '{url}'"));
    compare("HEAD").gives("b_value=200");
    compare("FETCH_HEAD").fails("there is no revision");
    project.git("-C ../shallow symbolic-ref HEAD refs/heads/main");
    compare("HEAD").gives("b_value=100");
    project.git("-C ../shallow symbolic-ref HEAD refs/heads/unborn");
    compare("HEAD").fails("there is no revision");
    compare("new").gives("b_value=200");
}

#[test]
fn without_git_a_checkout_works_and_a_fetch_says_to_install_it() {
    let project = two_speeds();
    project.git("clone -q . ../clone");
    let without_git = |arguments: &str| {
        project.run_with_env(
            &format!("compare {arguments} --repeats 1"),
            &[("PATH", "/absent")],
        )
    };
    without_git("main new").gives("b_value=200");
    without_git("main new --repo ../clone")
        .gives("b_value=200")
        .says("unchecked");
    without_git("main pr/1 --repo ../clone").fails("install git");
}

#[test]
fn a_signal_ends_git_and_its_helpers_and_leaves_a_usable_mirror() {
    for (signal, is_submodule, has_terminal) in [
        (Signal::SIGINT, false, false),
        (Signal::SIGTERM, false, true),
        (Signal::SIGTERM, true, false),
        (Signal::SIGKILL, true, true),
    ] {
        let project = two_speeds();
        let (url, id) = (
            format!("box:{}", project.path("repo").display()),
            project.quoted_path("id"),
        );
        project.write("bin/ssh", script(&format!("echo $$ >{id}; exec sleep 600")));
        if is_submodule {
            add_submodule(&project, &url);
        }
        let repo = if is_submodule { "." } else { &url };
        let mut bench = project.bench(&format!("compare main new --repeats 1 --repo '{repo}'"));
        bench.env("PATH", path_with_bin(&project));
        let _terminal = has_terminal.then(|| give_terminal(&mut bench));
        let running = spawn(&mut bench);
        wait_until(|| project.read("id").ends_with('\n'));
        let ended = signal_and_wait(running, signal);
        if signal != Signal::SIGKILL {
            ended.exits(128 + signal as i32);
        }
        wait_until(|| !is_alive(&project.read("id")));

        let partial_pack = mirror_folder(&project).join("objects/pack/tmp_pack_1");
        std::fs::write(&partial_pack, "PACK").unwrap();
        project.write(
            "bin/ssh",
            script("for last; do :; done; exec sh -c \"$last\""),
        );
        FinishedCommand::from(bench.output().unwrap()).gives("b_value=200");
        assert!(!partial_pack.exists());
    }
}

/// Makes a new pseudo-terminal the command's standard error, and returns the user's end of it.
fn give_terminal(command: &mut std::process::Command) -> std::fs::File {
    let terminal = nix::pty::openpty(None, None).unwrap();
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(nix::unistd::dup2_stderr(&terminal.slave)?)) };
    terminal.master.into()
}

#[test]
fn at_a_terminal_git_asks_for_the_login() {
    let project = two_speeds();
    let address = GitServer::start(&project).address;
    let mut bench = project.bench(&format!("prepare main new --repo http://me@{address}/r"));
    let mut terminal = give_terminal(&mut bench);
    // git asks on the controlling terminal, which only the leader of a session can set.
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    unsafe {
        bench.pre_exec(|| {
            nix::unistd::setsid()?;
            nix::libc::ioctl(2, nix::libc::TIOCSCTTY as _, 0);
            Ok(())
        })
    };
    let running = spawn(&mut bench);
    drop(bench);
    let mut shown = Vec::new();
    // git fetches once for both revisions, so it asks once.
    while !shown.ends_with(format!("Password for 'http://me@{address}': ").as_bytes()) {
        let mut byte = [0];
        let read = terminal.read_exact(&mut byte);
        assert!(read.is_ok(), "{}", String::from_utf8_lossy(&shown));
        shown.push(byte[0]);
    }
    terminal.write_all(b"sekrit\n").unwrap();
    FinishedCommand::from(running.wait_with_output().unwrap()).exits(0);
}
