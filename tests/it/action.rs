//! Tests of the GitHub Action's steps: installing bench, comparing, and commenting on a pull
//! request. They run the Action's shell script against a mock of GitHub's API on loopback.

use crate::support::*;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

const TOKEN: &str = "ghs_sekrit123";
const COMMIT: &str = "abcdef0123456789";

fn run_action_step(
    project: &TestProject,
    name: &str,
    variables: &[(&str, &str)],
) -> FinishedCommand {
    let bench_folder = std::path::Path::new(env!("CARGO_BIN_EXE_bench"))
        .parent()
        .unwrap()
        .display();
    let mut script = project.command(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/action"), name);
    script
        .env(
            "PATH",
            format!("{bench_folder}:{}", std::env::var("PATH").unwrap()),
        )
        .env("RUNNER_TEMP", project.path("tmp"));
    script
        .env("GITHUB_PATH", project.path("path"))
        .env("GITHUB_EVENT_PATH", project.path("event.json"));
    let defaults = [
        ("GITHUB_SERVER_URL", "http://127.0.0.1:9"),
        ("GITHUB_EVENT_NAME", "pull_request"),
        ("BASE", "HEAD^1"),
        ("FAIL_IF_SLOWER", "3"),
        ("LABEL", "bench"),
    ];
    script
        .envs(defaults)
        .envs(variables.iter().copied())
        .output()
        .unwrap()
        .into()
}

/// Starts a mock of GitHub's API with one pull request: number 7, from a fork's branch `fix`.
/// Returns the mock's address and a live copy of the pull request's comments.
fn start_mock_github(mut comments: Vec<Value>) -> (String, Arc<Mutex<Vec<Value>>>) {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let address = format!("http://{}", server.server_addr());
    let shared = Arc::new(Mutex::new(comments.clone()));
    let seen = shared.clone();
    let mut answered = std::collections::HashSet::new();
    std::thread::spawn(move || {
        for mut request in server.incoming_requests() {
            let sent: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
            let url = reqwest::Url::parse(&format!("http://github{}", request.url())).unwrap();
            let query = |name: &str| {
                url.query_pairs()
                    .find(|it| it.0 == name)
                    .map(|it| it.1.into_owned())
            };
            let is_allowed = request
                .headers()
                .iter()
                .any(|it| it.value == format!("Bearer {TOKEN}").as_str());
            let answer = match (
                request.method().as_str(),
                url.path().trim_start_matches("/repos/us/app"),
            ) {
                _ if !is_allowed => None,
                ("GET", "/pulls") if query("head").unwrap() == "fork:fix" => {
                    Some(json!([{ "number": 7, "head": { "sha": COMMIT } }]))
                }
                ("GET", "/issues/7/comments") => {
                    let [size, page] =
                        ["per_page", "page"].map(|it| query(it).unwrap().parse::<usize>().unwrap());
                    Some(json!(
                        comments.chunks(size).nth(page - 1).unwrap_or_default()
                    ))
                }
                ("POST", "/issues/7/comments") => {
                    comments.push(json!({ "id": comments.len(), "user": { "login": "github-actions[bot]" }, "body": sent["body"] }));
                    Some(json!({}))
                }
                ("PATCH", path) => {
                    comments[path
                        .strip_prefix("/issues/comments/")
                        .unwrap()
                        .parse::<usize>()
                        .unwrap()]["body"] = sent["body"].clone();
                    Some(json!({}))
                }
                _ => None,
            };
            seen.lock().unwrap().clone_from(&comments);
            // The first request of each kind takes effect, but its answer is lost.
            let status = match answer {
                None => 403,
                Some(_)
                    if answered.insert((request.method().to_string(), url.path().to_owned())) =>
                {
                    [502, 429][answered.len() % 2]
                }
                Some(_) => 200,
            };
            let body =
                answer.unwrap_or(json!({ "message": "Resource not accessible by integration" }));
            let mut response = tiny_http::Response::from_string(body.to_string());
            if status > 403 {
                response.add_header("Retry-After: 0".parse::<tiny_http::Header>().unwrap());
            }
            request.respond(response.with_status_code(status)).unwrap();
        }
    });
    (address, shared)
}

#[test]
fn a_regression_fails_the_job_and_the_pull_request_gets_one_comment_that_is_updated() {
    let project = TestProject::with_two_programs(
        "vars.note = ''\nenv.NOTE = '{note}'",
        "echo 'speed: 100.0 H/s'",
        "echo 'speed: 90.0 H/s'",
    );
    let compare =
        |base, args| run_action_step(&project, "compare", &[("BASE", base), ("ARGS", args)]);
    compare("HEAD^1", "--set 'note=$(touch ../ran) *'").exits(3);
    assert!(!project.path("ran").exists());

    let imitation =
        |id| json!({ "id": id, "user": { "login": "stranger" }, "body": "<!-- bench: bench -->" });
    let (address, comments) = start_mock_github((0..150).map(imitation).collect());
    let comment = |commit: &str, token: &str| {
        let run = json!({ "head_sha": commit, "head_branch": "fix", "head_repository": { "owner": { "login": "fork" } } });
        project.write("event.json", json!({ "workflow_run": run }).to_string());
        let variables = [
            ("GITHUB_API_URL", &*address),
            ("GITHUB_REPOSITORY", "us/app"),
            ("GITHUB_TOKEN", token),
        ];
        run_action_step(&project, "comment", &variables).never_says(token)
    };
    let bench_comment = || {
        let comments = comments.lock().unwrap();
        assert_eq!((comments.len(), &comments[0]), (151, &imitation(0)));
        comments[150]["body"].as_str().unwrap().to_owned()
    };
    comment(COMMIT, TOKEN).exits(0);
    assert!(bench_comment().contains("-10.0"), "{}", bench_comment());

    compare("HEAD", "").exits(0);
    comment("an older commit", TOKEN)
        .exits(0)
        .says("nothing to say");
    assert!(bench_comment().contains("-10.0"));
    comment(COMMIT, "ghs_wrong456").fails("pull-requests: write");
    comment(COMMIT, TOKEN).exits(0);
    assert!(!bench_comment().contains("-10.0"));

    let record = "tmp/bench-result/record.json";
    project.write(
        record,
        project
            .read(record)
            .replace("\"HEAD\"", "\"<img src=x> @everyone [a](https://b)\""),
    );
    comment(COMMIT, TOKEN).exits(0);
    assert!(
        bench_comment().contains("everyone")
            && ["<img", "@everyone", "[a](", "https://b"]
                .iter()
                .all(|it| !bench_comment().contains(it)),
        "{}",
        bench_comment()
    );
    project.write(record, "no record");
    comment(COMMIT, TOKEN).exits(0);
    assert!(bench_comment().contains("No result"));
}

#[test]
#[ignore = "needs root"]
fn as_root_in_a_container_job_another_users_checkout_is_compared() {
    let project =
        TestProject::with_two_programs("", "echo speed: 100.0 H/s", "echo speed: 50.0 H/s");
    FinishedCommand::from(project.command("chown", "-R 1001 .").output().unwrap()).exits(0);
    project.compare("").refuses("safe.directory");
    let workspace = project.path("repo");
    let variables = [
        ("GITHUB_WORKSPACE", workspace.to_str().unwrap()),
        ("ARGS", ""),
    ];
    run_action_step(&project, "compare", &variables).exits(3);
    project.compare("").refuses("safe.directory");
}

#[test]
fn events_that_would_give_a_forks_code_a_write_token_are_refused() {
    let project = TestProject::new();
    run_action_step(
        &project,
        "compare",
        &[("GITHUB_EVENT_NAME", "pull_request_target")],
    )
    .refuses("use pull_request");
    project.write("event.json", r#"{"pull_request": {"number": 7}}"#);
    run_action_step(&project, "comment", &[]).refuses("no workflow_run event");
}

#[test]
fn a_release_is_installed_only_if_it_matches_its_checksum() {
    let (project, name) = (
        TestProject::new(),
        format!("bench-{}-unknown-linux-gnu", std::env::consts::ARCH),
    );
    project.write(&format!("repo/{name}/bin/bench"), script("echo it runs"));
    let pack = format!("tar -czf {name}.tar.gz {name}; sha256sum {name}.tar.gz >SHA256SUMS");
    FinishedCommand::from(project.command("sh", "-ec").arg(pack).output().unwrap()).exits(0);
    let from = reqwest::Url::from_file_path(project.path("repo")).unwrap();
    let install = || run_action_step(&project, "install", &[("FROM", from.as_str())]);
    install().exits(0);
    FinishedCommand::from(
        project
            .command(&format!("{}/bench", project.read("path").trim()), "")
            .output()
            .unwrap(),
    )
    .says("it runs");
    project.write(&format!("repo/{name}.tar.gz"), "damaged");
    install().refuses("does not match its checksum");
}
