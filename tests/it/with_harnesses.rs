//! End-to-end tests with the real Google Benchmark, pytest-benchmark, Catch2 and pyperf, from
//! `bench init` to the `--fail-if-slower` gate. They cover what recorded output cannot, such as rerunning only the
//! benchmarks that are still undecided.

use crate::support::*;

/// A Google Benchmark suite whose benchmarks report made-up times, so that this machine's noise has
/// no effect. The `gemm` benchmarks are noisy on purpose, and `FACTOR` scales `steady/2`.
const SUITE: &str = r#"#include <benchmark/benchmark.h>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
static void add(std::string name, double seconds) {
    benchmark::RegisterBenchmark(name.c_str(), [=](benchmark::State& state) {
        for (auto _ : state) state.SetIterationTime(seconds);
        if (FILE* log = std::getenv("ROWS_RUN") ? std::fopen(std::getenv("ROWS_RUN"), "a") : nullptr) {
            std::fprintf(log, "%s\n", name.c_str());
            std::fclose(log);
        }
    })->UseManualTime()->Iterations(1);
}
int main(int count, char** words) {
    benchmark::Initialize(&count, words);
    std::random_device random;
    for (int row = 0; row < 4; row++) add("steady/" + std::to_string(row), 1e-3 * (row == 2 ? FACTOR : 1));
    for (int row = 0; row < 4; row++) add("gemm<half, 2> (a+b)*[" + std::to_string(row) + "]|$", 1e-3 * (1 + random() % 1000 * 6e-5));
    benchmark::RunSpecifiedBenchmarks();
}
"#;

#[test]
#[ignore = "needs Google Benchmark"]
fn google_benchmark_names_the_slower_row_and_runs_only_the_undecided() {
    let project = TestProject::new();
    let makefile = |factor: f64| {
        format!("suite:\n\tc++ -DFACTOR={factor} suite.cc -o suite -lbenchmark -lpthread\n")
    };
    project.commit(
        "main",
        &[
            ("suite.cc", SUITE),
            ("Makefile", &makefile(1.0)),
            (".gitignore", "suite\n"),
        ],
    );
    FinishedCommand::from(project.command("make", "").output().unwrap()).exits(0);
    project
        .run("init -- ./suite")
        .exits(0)
        .says("google-benchmark");
    project.commit("main", &[]);
    project.commit("new", &[("Makefile", &makefile(1.3))]);
    let log = project.path("rows");
    let ran = project
        .run_with_env(
            "compare main new --json ../record.json",
            &[("ROWS_RUN", log.to_str().unwrap())],
        )
        .exits(0);
    let verdicts = ran.field_by_metric("verdict");
    assert_eq!(
        (
            verdicts.len(),
            &*verdicts["steady/2/iterations:1/manual_time"]
        ),
        (8, "slower")
    );
    assert_eq!(verdicts["steady/1/iterations:1/manual_time"], "same");
    let launches = |row: &str| project.read("rows").matches(row).count();
    assert!(
        launches("[0]") > 2 * launches("steady/1"),
        "{}",
        project.read("rows")
    );
    project
        .run("report ../record.json --fail-if-slower 10")
        .exits(3);
}

#[test]
#[ignore = "needs pytest-benchmark"]
fn pytest_benchmark_names_the_slower_test_from_its_table_and_its_file() {
    let tests = "import time, pauses\n\
        def test_changed(benchmark): benchmark(time.sleep, pauses.CHANGED)\n\
        def test_kept(benchmark): benchmark(time.sleep, 0.002)\n";
    for (option, prefix) in [("", ""), ("--benchmark-json=out.json", "test_it.py::")] {
        let project = TestProject::new();
        project.commit(
            "main",
            &[
                ("test_it.py", tests),
                ("pauses.py", "CHANGED = 0.0005"),
                (".gitignore", "*.json\n__pycache__\n"),
            ],
        );
        let python = std::env::var("TEST_PYTEST_PYTHON").expect("scripts/test sets it");
        project
            .run(&format!("init -- '{python}' -m pytest -p no:cacheprovider --benchmark-max-time=0.02 {option}"))
            .exits(0);
        project.commit("main", &[]);
        // This sleep is long enough to make pytest-benchmark's table change its time unit.
        project.commit("new", &[("pauses.py", "CHANGED = 0.05")]);
        let ran = project.compare("--repeats 4 --fail-if-slower 100").exits(3);
        assert_eq!(
            ran.field_by_metric("verdict")[&format!("{prefix}test_changed")],
            "slower"
        );
        assert_eq!(ran.field_by_metric("verdict").len(), 2);
    }
}

#[test]
#[ignore = "needs Catch2"]
fn catch2_is_read_with_long_names_and_without_analysis() {
    let long = "a name that is so long that Catch2 has to wrap it onto another line";
    let suite = format!(
        r#"#define CATCH_CONFIG_MAIN
#define CATCH_CONFIG_ENABLE_BENCHMARKING
#include <catch2/catch.hpp>
#include <unistd.h>
TEST_CASE("one") {{ BENCHMARK("nap") {{ return usleep(2000); }}; BENCHMARK("{long}") {{ return usleep(2000); }}; }}
TEST_CASE("two") {{ BENCHMARK("nap") {{ return usleep(2000); }}; }}"#
    );
    let project = TestProject::new();
    project.write("repo/suite.cc", suite);
    assert!(
        project
            .command("c++", "suite.cc -o suite")
            .status()
            .unwrap()
            .success()
    );
    for options in ["--benchmark-resamples 100", "--benchmark-no-analysis"] {
        let ran = project.run(&format!(
            "init --force -- ./suite --benchmark-samples 5 {options}"
        ));
        let ran = ran.exits(0).says("format = \"catch2\"");
        ran.says("  one/nap: ")
            .says("  two/nap: ")
            .says(&format!("  {long}: "));
    }
}

#[test]
#[ignore = "needs pyperf"]
fn pyperf_is_read_from_its_text_and_from_its_file() {
    let project = TestProject::new();
    let suite = "import pyperf\nrunner = pyperf.Runner(processes=2, values=2, loops=1)\n\
        runner.bench_time_func('quick', lambda loops: 0.002)\nrunner.bench_time_func('slow', lambda loops: 1.5)\n";
    project.write("repo/suite.py", suite);
    let python = std::env::var("TEST_PYTEST_PYTHON").unwrap();
    for options in ["", "-o out.json"] {
        let ran = project.run(&format!("init --force -- '{python}' suite.py {options}"));
        let ran = ran.exits(0).says("format = \"pyperf\"");
        assert_eq!(ran.stdout.contains("file = "), !options.is_empty());
        ran.says("quick: 2.000 ms").says("slow: 1.500 s");
    }
}
