//! Benchmarks of bench's incremental builds, both native and in Docker images. They check that
//! little work is repeated when little or nothing has changed.

use crate::measure_cost;
use crate::support::{self, ChildGuard, RECIPE, TestProject};
use std::process::Command;

/// Measures an image rebuild with nothing changed, and how much is compiled and pushed when one
/// revision changes.
pub fn image() {
    let (project, port) = (TestProject::new(), support::free_port());
    let source = |speed: u32| {
        format!(
            "#include <stdio.h>\nint main(void) {{ puts(\"speed: {speed} H/s\"); }} // {}",
            uuid::Uuid::new_v4()
        )
    };
    project.commit(
        "main",
        &[
            ("bench.toml", RECIPE),
            ("Makefile", "prog:\n\tcc -o prog prog.c\n"),
            ("prog.c", &source(1)),
        ],
    );
    project.commit("new", &[("prog.c", &source(2))]);
    project.write(
        "registry.yml",
        format!(
            "version: 0.1\nstorage:\n  filesystem:\n    rootdirectory: ../registry\nhttp:\n  addr: 127.0.0.1:{port}\n"
        ),
    );
    let _registry = ChildGuard::listening_on(
        port,
        &mut project.command("docker-registry", "serve ../registry.yml"),
    );
    let options = format!(
        "main new --repo . --base-image {}",
        std::env::var("TEST_BASE_IMAGE").expect("scripts/benchmarks makes it")
    );
    let [first, again] =
        [(); 2].map(|()| measure_cost(&mut project.bench(&format!("build {options}"))).seconds);
    println!(
        "build with nothing changed: {again:.2} s, {:.0} times sooner than the first",
        first / again
    );
    let publish = || {
        let outcome = project
            .run(&format!("publish {options} --registry 127.0.0.1:{port}"))
            .exits(0);
        let files = walkdir::WalkDir::new(project.path("registry"))
            .into_iter()
            .flatten()
            .filter(|it| it.file_type().is_file());
        (
            outcome,
            files
                .map(|file| file.metadata().unwrap().len())
                .sum::<u64>(),
        )
    };
    let (_, bytes_before) = publish();
    project.commit("new", &[("prog.c", &source(3))]);
    let (outcome, bytes_after) = publish();
    println!(
        "a new B: {} side compiled, {} kB pushed, against {} MB at first",
        outcome.stderr.matches("cc -o").count(),
        (bytes_after - bytes_before) / 1000,
        bytes_before / 1_000_000
    );
    project
        .command(
            "docker",
            &format!("rmi repo-bench:main__new {}", outcome.last_line()),
        )
        .output()
        .unwrap();
}

/// Compares bench's time to a result after a one-line edit with cargo's own rebuild time. The test
/// project uses only crates that bench also depends on, so that it can be built offline.
pub fn rebuild() {
    const MANIFEST: &str = "[package]\nname = 'prog'\nversion = '0.1.0'\nedition = '2024'\n[dependencies]\nregex = '1'\n\
        serde = { version = '1', features = ['derive'] }\nserde_json = '1'\nclap = { version = '4', features = ['derive'] }\n";
    const SOURCE: &str = r#"#[derive(clap::Parser, serde::Serialize)]
        struct Options { #[arg(default_value = "a+")] pattern: String }
        fn main() {
            let options = <Options as clap::Parser>::parse();
            let found = regex::Regex::new(&options.pattern).unwrap().find_iter(&serde_json::to_string(&options).unwrap()).count();
            println!("speed: {} H/s", found + EDIT);
        }"#;
    let project = TestProject::without_spaces();
    let recipe = RECIPE.replace("./prog", "target/release/prog");
    let source = |edit: usize| SOURCE.replace("EDIT", &edit.to_string());
    let seconds_with_toolchain = |mut command: Command| {
        for (name, default) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
            command.env(
                name,
                std::env::var_os(name)
                    .unwrap_or_else(|| std::env::home_dir().unwrap().join(default).into()),
            );
        }
        measure_cost(command.env("CARGO_NET_OFFLINE", "true")).seconds
    };
    let time_cargo = || seconds_with_toolchain(project.command("cargo", "build --release"));
    let time_bench = |revisions: &str| {
        seconds_with_toolchain(project.bench(&format!("compare {revisions} --repeats 1")))
    };
    project.commit(
        "main",
        &[
            ("Cargo.toml", MANIFEST),
            ("bench.toml", &recipe),
            (".gitignore", "target"),
            ("src/main.rs", &source(0)),
        ],
    );
    let cold_seconds = time_cargo();
    project.commit("main", &[]);
    time_bench("main main");
    let edit_and_time = |edit| {
        project.write("repo/src/main.rs", source(edit));
        (time_cargo(), time_bench(""))
    };
    let times = Vec::from_iter((1..=5).map(edit_and_time));
    let median = |of: fn(&(f64, f64)) -> f64| bench_core::stats::median(times.iter().map(of));
    let (cargo_seconds, bench_seconds) = (median(|it| it.0), median(|it| it.1));
    // The limit that bench aims to stay under is 1.5 times cargo's time, plus one second.
    println!(
        "a one-line edit: cargo {cargo_seconds:.2} s ({cold_seconds:.0} s from nothing); bench {bench_seconds:.2} s to its result, which is {:.2} of the limit",
        bench_seconds / (1.5 * cargo_seconds + 1.0)
    );
}

/// Compares the time until the build of a tree with 1 GB of large files starts with the time of a
/// plain export. The build only notes that moment, and then fails.
pub fn export() {
    let project = TestProject::with_two_programs("", "", "");
    let shell = |script: &str| {
        let mut command = project.command("sh", "-ec");
        measure_cost(command.arg(script)).seconds
    };
    project.git("config core.compression 0");
    shell("for n in 0 1 2 3 4 5 6 7 8 9; do head -c 100000000 /dev/urandom >weights$n; done");
    project.commit("new", &[]);
    let plain_seconds = shell("mkdir ../plain; git archive new | tar x -C ../plain");
    let started = std::time::SystemTime::now();
    let build = format!("touch {}; false", project.quoted_path("ready"));
    project
        .run_with_env("prepare new new", &[("BENCH_BUILD", &build)])
        .exits(1);
    let ready = project
        .path("ready")
        .metadata()
        .unwrap()
        .modified()
        .unwrap();
    let seconds = ready.duration_since(started).unwrap().as_secs_f64();
    println!(
        "1 GB of large files: ready to build in {seconds:.1} s, {:.2} times the time of git archive",
        seconds / plain_seconds
    );
}
