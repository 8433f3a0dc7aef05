//! Tests that the revision which the user names is the one that is measured. They cover branches,
//! tags and pull requests in local and remote repositories, and logins to private ones.

use crate::git_server::{GitServer, serve_git};
use crate::support::*;

fn program_printing(speed: u32) -> String {
    script(&format!("echo 'speed: {speed}.000 H/s'"))
}

fn two_speeds() -> TestProject {
    TestProject::with_two_programs("", "echo 'speed: 100.000 H/s'", "echo 'speed: 200.000 H/s'")
}

/// Creates a commit that prints `speed` and is reachable only from `reference`. Returns its id.
fn pull_request(project: &TestProject, reference: &str, speed: u32) -> String {
    let commit = project.commit("scratch", &[("prog", &program_printing(speed))]);
    project.git("checkout -q main");
    project.git(&format!("update-ref {reference} {commit}"));
    project.git("branch -D scratch");
    commit
}

/// Returns options that make bench fetch the project's repository by URL, as it would a remote one.
fn remote_repo_options(project: &TestProject) -> String {
    format!(
        "--repo 'file://{}' --repeats 1",
        project.path("repo").display()
    )
}

#[test]
fn every_kind_of_revision_resolves_locally_and_remotely() {
    let project = two_speeds();
    project.git("tag -a v1 -m v1 new");
    let hidden = pull_request(&project, "refs/pull/57/head", 300);
    pull_request(&project, "refs/merge-requests/8/head", 400);
    for options in ["--repeats 1".to_owned(), remote_repo_options(&project)] {
        for (revision, speed) in [
            (&hidden[..7], 300),
            ("new", 200),
            ("v1", 200),
            ("new~1", 100),
            ("@", 100),
            ("pr/57", 300),
            (&hidden, 300),
            ("pr/8", 400),
        ] {
            project
                .run(&format!("compare main {revision} {options}"))
                .gives(&format!("a_value=100 b_value={speed}"));
        }
        project
            .run(&format!("compare main pr/999 {options}"))
            .fails("no revision `pr/999`");
    }
}

#[test]
fn a_moved_or_deleted_head_is_never_taken_from_the_cache() {
    let project = two_speeds();
    let compare = |revision: &str| {
        project.run(&format!(
            "compare main {revision} {}",
            remote_repo_options(&project)
        ))
    };
    pull_request(&project, "refs/pull/1/head", 300);
    compare("pr/1").gives("b_value=300");
    compare("new").gives("b_value=200");
    project.git(&format!(
        "branch -f new {}",
        pull_request(&project, "refs/pull/1/head", 500)
    ));
    compare("pr/1")
        .gives("b_value=500")
        .says("A, main")
        .says("already built");
    compare("new").gives("b_value=500");
    project.git("update-ref -d refs/pull/1/head");
    project.git("branch -D new");
    compare("pr/1").fails("no revision");
    compare("new").fails("no revision");
}

#[test]
fn a_checkout_gets_pull_requests_from_its_origin_and_is_left_as_it_is() {
    let (origin, project) = (two_speeds(), TestProject::new());
    pull_request(&origin, "refs/pull/5/head", 300);
    project.git(&format!("remote add origin {}", origin.quoted_path("repo")));
    project.git("pull -q origin main");
    project.write("repo/prog", program_printing(999));
    let snapshot = || {
        project
            .command("sh", "-c 'find . -type f | sort | xargs cksum'")
            .output()
            .unwrap()
            .stdout
    };
    let before = snapshot();
    project
        .run("compare main pr/5 --repeats 1")
        .gives("a_value=100 b_value=300")
        .says("uncommitted changes take no part");
    assert_eq!(snapshot(), before);
}

#[test]
fn a_branch_named_like_another_commit_is_ambiguous() {
    let project = two_speeds();
    let (a, b) = (project.git("rev-parse main"), project.git("rev-parse new"));
    project.git(&format!("branch {} new", &a[..7]));
    project
        .run(&format!("compare {} new", &a[..7]))
        .refuses("ambiguous")
        .says(&a)
        .says(&b);
}

#[test]
fn notes_say_how_the_sides_are_related() {
    let project = two_speeds();
    let base = project.git("rev-parse --short=7 main");
    project.commit("main", &[("one", "")]);
    project.commit("main", &[("two", "")]);
    project
        .compare("--repeats 1")
        .exits(0)
        .says("B lacks 2 commits")
        .says(&format!("merge base, {base}"));
    project
        .run("compare main main --repeats 1")
        .exits(0)
        .says("noise check");
}

#[test]
fn submodules_links_and_modes_are_exported() {
    let (library, project) = (TestProject::new(), TestProject::new());
    library.commit("main", &[("real", &program_printing(42))]);
    project.git(&format!(
        "-c protocol.file.allow=always submodule add -q {} lib",
        library.quoted_path("repo")
    ));
    std::os::unix::fs::symlink("lib/real", project.path("repo/prog")).unwrap();
    project.commit(
        "main",
        &[
            ("bench.toml", RECIPE),
            (
                "big.bin",
                "version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
            ),
        ],
    );
    for options in ["--repeats 1".to_owned(), remote_repo_options(&project)] {
        project
            .run(&format!("compare main main {options}"))
            .gives("a_value=42")
            .says("big.bin, are Git LFS pointers");
    }
}

#[test]
fn a_token_in_the_url_reaches_no_output() {
    let url = format!("http://me:sekrit@127.0.0.1:{}/r.git", free_port());
    TestProject::new()
        .run(&format!("compare a b --repo {url}"))
        .fails("cannot fetch http://127.0.0.1")
        .never_says("sekrit");
    TestProject::new()
        .run_with_env("compare --help", &[("BENCH_REPO", &url)])
        .exits(0)
        .never_says("sekrit");
}

#[test]
fn a_private_repository_is_fetched_with_a_credential_helper_or_a_token() {
    let project = two_speeds();
    let address = GitServer::start(&project).address;
    project
        .run(&format!("compare main new --repo http://{address}/r"))
        .fails("credential helper");
    project
        .run(&format!(
            "compare main new --repeats 1 --repo http://me:sekrit@{address}/r"
        ))
        .gives("b_value=200")
        .never_says("sekrit");
    assert_eq!(
        project
            .command("grep", "-r sekrit ../home")
            .output()
            .unwrap()
            .status
            .code(),
        Some(1)
    );
    // Imitate a CI checkout, which is shallow and keeps its token in an HTTP header setting.
    let header = "'Authorization: Basic bWU6c2Vrcml0'";
    project.git(&format!(
        "clone -q --depth 1 'file://{}' ../ci",
        project.path("repo").display()
    ));
    project.git(&format!(
        "-C ../ci remote set-url origin http://{address}/r"
    ));
    project.git(&format!(
        "-C ../ci config http.http://{address}/.extraheader {header}"
    ));
    project
        .run("compare main origin/new --repeats 1 --repo ../ci")
        .gives("a_value=100 b_value=200")
        .never_says("unchecked")
        .never_says("bWU6");
    project.git(
        "config --global credential.helper '!f() { echo username=me; echo password=sekrit; }; f'",
    );
    project
        .run(&format!(
            "compare main new --repeats 1 --repo http://{address}/r"
        ))
        .gives("b_value=200");
}

#[test]
fn a_login_follows_a_redirect_only_within_its_host() {
    let project = two_speeds();
    let serve = |elsewhere: String| {
        let (server, repository) = (
            tiny_http::Server::http("127.0.0.1:0").unwrap(),
            project.path("repo"),
        );
        let address = server.server_addr().to_string();
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let target = match request.url().split('/').nth(1) {
                    Some("renamed") => String::new(),
                    Some("moved") => format!("http://{elsewhere}"),
                    _ => {
                        serve_git(request, &repository);
                        continue;
                    }
                };
                let location: tiny_http::Header =
                    format!("Location: {target}/r/info/refs?service=git-upload-pack")
                        .parse()
                        .unwrap();
                request
                    .respond(tiny_http::Response::empty(301).with_header(location))
                    .unwrap();
            }
        });
        address
    };
    let address = serve(serve(String::new()));
    let compare = |path| {
        project.compare(&format!(
            "--repeats 1 --repo http://me:sekrit@{address}/{path}"
        ))
    };
    compare("renamed").gives("b_value=200");
    compare("moved").fails("needs a login");
}

#[test]
#[ignore = "needs Python"]
fn with_python_as_a_tls_server_only_a_trusted_certificate_is_accepted() {
    const TLS_IN_FRONT: &str = "import asyncio, ssl, sys
async def copy(source, sink):
    while data := await source.read(65536): sink.write(data)
    sink.close()
async def serve(source, sink):
    answers, requests = await asyncio.open_connection(*sys.argv[2].split(':'))
    await asyncio.gather(copy(source, requests), copy(answers, sink))
async def main():
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain('../cert', '../key')
    await (await asyncio.start_server(serve, '127.0.0.1', sys.argv[1], ssl=tls)).serve_forever()
asyncio.run(main())";
    let (project, port) = (two_speeds(), free_port());
    let behind = GitServer::start(&project).address;
    let certify = "req -x509 -newkey rsa:2048 -nodes -keyout ../key -out ../cert -subj /CN=t -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    FinishedCommand::from(project.command("openssl", certify).output().unwrap()).exits(0);
    let _server = ChildGuard::listening_on(
        port,
        project
            .command("python3", "-c")
            .args([TLS_IN_FRONT, &port.to_string(), &behind]),
    );
    let compare =
        format!("compare main new --repeats 1 --repo https://me:sekrit@127.0.0.1:{port}/r");
    project
        .run(&compare)
        .fails("certificate")
        .says("http.sslCAInfo");
    for (key, value) in [("http.sslCAInfo", "../cert"), ("http.sslVerify", "false")] {
        project.git(&format!("config --global {key} {value}"));
        project.run(&compare).gives("b_value=200");
        project.git(&format!("config --global --unset {key}"));
    }
    for variable in ["SSL_CERT_FILE", "GIT_SSL_CAINFO"] {
        project
            .run_with_env(&compare, &[(variable, "../cert")])
            .gives("b_value=200");
    }
}

#[test]
fn a_candidate_never_picks_the_recipe() {
    let project = two_speeds();
    project.commit(
        "new",
        &[("bench.toml", &format!("{RECIPE}better = 'lower'"))],
    );
    project
        .compare("--repeats 2")
        .gives("verdict=faster")
        .says("bench.toml was passed over");

    let project = TestProject::new();
    project.commit("main", &[("prog", &program_printing(1))]);
    project.compare("").fails("no revision `new`");
    project.run("compare main main").refuses("bench init");
    project.commit("new", &[("bench.toml", RECIPE)]);
    project.compare("").refuses("--recipe");
    project.compare("--recipe bench.toml --repeats 1").exits(0);
}

#[test]
fn outside_a_checkout_the_repository_must_be_named() {
    let project = TestProject::new();
    FinishedCommand::from(
        project
            .bench("compare a b")
            .current_dir(project.path("home"))
            .output()
            .unwrap(),
    )
    .refuses("--repo");
}
