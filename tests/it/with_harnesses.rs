//! End-to-end tests with the real Google Benchmark and pytest-benchmark, from `bench init` to the
//! `--fail-if-slower` gate. They cover what recorded output cannot, such as rerunning only the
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
