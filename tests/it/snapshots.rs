//! Snapshot tests of what users and their scripts see: reports, a container's log, generated
//! Dockerfiles and the help. They make any change to that text show up in review.
//! `INSTA_UPDATE=always cargo test snapshots` rewrites the snapshot files.

use crate::fake_engine::FakeDockerEngine;
use crate::support::*;
use regex::Regex;

/// The saved results of format 1 from which the reports are rendered.
const STORED: [&str; 10] = [
    "record.json",
    "journal.json",
    "run.log",
    "sweep.json",
    "four-sides.json",
    "failed.json",
    "adaptive.json",
    "changed-timer.json",
    "exact.json",
    "result-lines.log",
];

fn replaced(text: &str, rules: &[(&str, &str)]) -> String {
    let mut text = text.to_owned();
    for (pattern, replacement) in rules {
        text = Regex::new(pattern)
            .unwrap()
            .replace_all(&text, *replacement)
            .into_owned();
    }
    text
}

/// Removes a page's style sheet and normalises markup that browsers treat alike, so that a snapshot
/// changes only when the content does.
fn normalised_html(page: &str) -> String {
    replaced(
        page,
        &[
            (r"(?s)<style>.*</style>", "<style></style>"),
            (r"(?i)<!doctype", "<!doctype"),
            (r"<(\w+)([^<>]*)/>", "<$1$2></$1>"),
            ("&#x27;", "'"),
            (r">\n+", ">"),
            (r"(</(?:p|h\d|li|tr|text|dd|pre|div|section)>)", "$1\n"),
        ],
    )
}

#[test]
fn every_format_of_every_released_file() {
    let project = TestProject::new();
    let mut reports: Vec<Vec<&str>> = STORED.iter().map(|file| vec![*file]).collect();
    reports.push(vec![
        "record.json",
        "four-sides.json",
        "failed.json",
        "journal.json",
    ]);
    for format in [
        "text",
        "markdown",
        "html",
        "json",
        "csv",
        "bencher",
        "github-action",
        "gobench",
    ] {
        let mut all = String::new();
        for files in &reports {
            let mut report = project.bench(&format!("report --format {format}"));
            let ran = FinishedCommand::from(
                report
                    .args(files)
                    .current_dir(data_file("format-1"))
                    .output()
                    .unwrap(),
            );
            let shown = match format {
                "html" => normalised_html(&ran.stdout),
                // A record that is rebuilt from result lines has an id derived from them. Mask it.
                "json" => replaced(&ran.stdout, &[(r#""id":"\w{64}""#, r#""id":"[id]""#)]),
                _ => ran.stdout,
            };
            all += &format!("##### {}: exit {}\n{shown}\n", files.join(" "), ran.code);
        }
        insta::assert_snapshot!(format!("report-{format}"), all);
    }
}

#[test]
fn a_containers_log() {
    let project = TestProject::new();
    project.write(
        "bundle/bundle.json",
        std::fs::read(data_file("format-1/bundle.json")).unwrap(),
    );
    project.write("bundle/a/tree/prog", script("echo 'speed: 100.0 MH/s'"));
    let mut all = String::new();
    for (b, options) in [
        ("echo 'speed: 104.3 MH/s'", "--repeats 2"),
        (
            "echo 'speed: 90.00 MH/s'",
            "--fail-if-slower 2 --order alternate",
        ),
        (
            "test -e primed && echo oh no && exit 3; touch primed; echo 'speed: 1 H/s'",
            "--repeats 2",
        ),
        ("", "--mode exact"),
    ] {
        project.write("bundle/b/tree/prog", script(b));
        let ran = project.run_with_env(options, &[("BENCH_IN_IMAGE", "1")]);
        all += &format!(
            "##### {options}: exit {}\n{}----- stderr\n{}\n",
            ran.code, ran.stdout, ran.stderr
        );
    }
    let changing = [
        (
            r"(?:BENCH_RECORD [0-9a-f]{8} \d+/\d+ \S+ \.\n)+",
            "BENCH_RECORD …\n",
        ),
        (r"record saved: .*", "record saved: …"),
        (r"about \S+ left", "about … left"),
    ];
    insta::assert_snapshot!("container-log", replaced(&all, &changing));
}

#[test]
fn generated_dockerfiles() {
    let engine = FakeDockerEngine::start();
    let variables = [
        ("DOCKER_HOST", engine.address.as_str()),
        ("DOCKER_BUILDKIT", "0"),
    ];
    let mut all = String::new();
    let pair = "main new --repo .";
    for (keys, arguments) in [
        ("", pair),
        (
            "build = 'make'\ngpu = 'opencl'\nimage.run_packages = ['libgomp1']",
            pair,
        ),
        (
            "build = 'cmake -B b'\ngpu = 'cuda'\ninputs = ['bench.toml']\nimage.files = ['b/*']",
            pair,
        ),
        (
            "build = 'cargo build'\nbuild_dir = 'sub dir'\ngpu = 'vulkan'",
            pair,
        ),
        (
            "build = 'cargo build'\nimage = { base = 'mine:1', build_base = 'mine:2' }",
            pair,
        ),
        (
            "build = 'make'\nvars.k = '1'",
            "--vary k=1,2 --repo . --base-image local:1",
        ),
        ("inputs = ['bench.toml']", "--bundle ../made"),
    ] {
        let project = TestProject::with_two_programs(keys, "echo a", "echo b");
        if arguments.contains("--bundle") {
            project.run("prepare main new --workdir ../made").exits(0);
        }
        project
            .run_with_env(&format!("build {arguments}"), &variables)
            .exits(0);
        let context = engine.contexts.try_recv().unwrap();
        let names: Vec<&str> = context.keys().map(String::as_str).collect();
        all += &format!("##### {keys:?} {arguments}\nfiles: {}\n", names.join(" "));
        for name in ["Dockerfile", "a/build", "a/keep"] {
            all.extend(
                context
                    .get(name)
                    .map(|text| format!("----- {name}\n{text}")),
            );
        }
    }
    insta::assert_snapshot!(
        "dockerfiles",
        replaced(&all, &[(r"bench-runner:\w+", "bench-runner:…")])
    );
}

#[test]
fn help() {
    let project = TestProject::new();
    let mut all = String::new();
    for command in
        " demo compare prepare build publish rent init try run bisect history report list clean doctor comment completions schema".split(' ')
    {
        let mut help = project.bench(&format!("{command} --help"));
        let ran = FinishedCommand::from(help.env_remove("BENCH_ROOT").output().unwrap()).exits(0);
        all += &format!("##### bench {command} --help\n{}\n", ran.stdout);
    }
    insta::assert_snapshot!("help", all);
}
