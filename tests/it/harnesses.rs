//! Tests of the built-in readers for benchmark harnesses, such as Google Benchmark and criterion.
//! Most run `bench init` and then `bench compare` on recorded output of the real tools. The rest
//! cover the ways in which one harness's output could be misread.

use crate::support::*;

fn recorded(file: &str) -> String {
    std::fs::read_to_string(data_file("harnesses").join(file)).unwrap()
}

fn shell_printing(output: &str) -> String {
    format!("cat <<'END'\n{output}\nEND")
}

/// Runs `bench init` on a program that prints `output`, and commits the result.
fn run_init(output: &str, options: &str) -> (TestProject, FinishedCommand) {
    let project = TestProject::new();
    project.write("repo/prog", script(&shell_printing(output)));
    let ran = project.run(&format!("init {options} -- ./prog"));
    project.commit("main", &[]);
    (project, ran)
}

/// Asserts that a comparison reads these metrics, to within 0.1%. `rows` is a list of
/// `NAME = VALUE` separated by `;`, with values in base units. If it ends in `..`, other metrics
/// may be read too.
#[track_caller]
fn assert_reads(project: &TestProject, rows: &str) -> FinishedCommand {
    let ran = project.run("compare main main --repeats 1").exits(0);
    let read = ran.field_by_metric("a_value");
    let wanted: Vec<_> = rows
        .split(';')
        .filter_map(|row| row.trim().rsplit_once(" = "))
        .collect();
    for (name, value) in &wanted {
        let value: f64 = value.parse().unwrap();
        let is_right = read
            .get(*name)
            .is_some_and(|it| (it.parse::<f64>().unwrap() - value).abs() <= 1e-3 * value);
        assert!(is_right, "{name} is not {value} in {read:?}");
    }
    assert!(
        rows.ends_with("..") || read.len() == wanted.len(),
        "{read:?}"
    );
    ran
}

#[track_caller]
fn assert_init_reads(output: &str, format: &str, rows: &str) -> FinishedCommand {
    let (project, ran) = run_init(output, "");
    ran.exits(0).says(&format!("format = \"{format}\""));
    assert_reads(&project, rows)
}

/// Creates a project whose sides print `a` and `b`, and whose recipe has one metric with these
/// keys.
fn project_with_metric(keys: &str, a: &str, b: &str) -> TestProject {
    TestProject::with_recipe(
        &format!("run = './prog'\n[[metric]]\n{keys}"),
        &shell_printing(a),
        &shell_printing(b),
    )
}

const NVBENCH: &str = "copy Device=0 N=2^20 = 6.827e-6; copy Device=0 N=2^26 = 181.284e-6; spin Device=0 T=F32 Kind=short = 149.116e-6; spin Device=0 T=F32 Kind=long = 1.22e-3";
/// Each file of recorded harness output, with the metrics that `assert_reads` expects from it.
#[rustfmt::skip]
const RECORDED: &[(&str, &str)] = &[
    ("google-benchmark.txt", "sum/64 = 24.1e-9; sum/4096 = 1409e-9; fill<float,512> = 96e-9; kernel/manual_time = 2.1e-3"),
    ("google-benchmark.old.txt", "sum/64 = 23.4e-9; sum/4096 = 1410e-9; fill<float,512> = 44e-9; kernel/manual_time = 2.08e-3"),
    ("google-benchmark.tabular.txt", "sum/64 = 33.9e-9; sum/4096 = 1679e-9; fill<float,512> = 108e-9; kernel/manual_time = 2.1e-3"),
    ("google-benchmark.json", "sum/64 = 23.97e-9; sum/4096 = 1443.8e-9; fill<float,512> = 87.52e-9; kernel/manual_time = 2.087e-3"),
    ("google-benchmark.repeated.txt", "sum/64 = 23.3e-9; sum/4096 = 1410e-9; kernel/manual_time = 2.08e-3"),
    ("google-benchmark.repeated.json", "sum/64 = 23.27e-9; sum/4096 = 1409.8e-9; kernel/manual_time = 2.084e-3"),
    ("google-benchmark.aggregates.txt", "sum/64 = 23.1e-9; sum/4096 = 1403e-9; kernel/manual_time = 2.09e-3"),
    ("nvbench.txt", NVBENCH),
    ("nvbench.json", NVBENCH),
    ("criterion.txt", "short = 10.505e-9; a name that is longer than 23 letters = 1.4989e-6; sum/64 = 491.71e-9; sum/65536 = 479.37e-6"),
    ("criterion.estimates.json", "criterion = 10.505e-9"),
    ("divan.txt", "short = 15.54e-9; nested/sum/8 = 81.3e-9; nested/sum/4096 = 27.42e-6; zero/u32 = 13.54e-9; zero/u64 = 14.54e-9"),
    ("libtest.txt", "long_sum = 1407.31e-9; nested::short = 1.76e-9"),
    ("libtest.json", "long_sum = 1411.94e-9; nested::short = 1.7866e-9"),
    ("go.txt", "example.org/toy/a/BenchmarkSum/n=8 = 19.2e-9; example.org/toy/a/BenchmarkMake = 36.19e-9; example.org/toy/b/BenchmarkMake = 2172e-9; example.org/toy/b/BenchmarkChatty = 32.2e-9; allocs/example.org/toy/a/BenchmarkSum/n=8 = 0; bytes/example.org/toy/b/BenchmarkMake = 4096; .."),
    ("go.verbose.txt", "example.org/toy/a/BenchmarkSum/n=4096 = 10096e-9; example.org/toy/a/BenchmarkMake = 44.49e-9; example.org/toy/b/BenchmarkMake = 1667e-9; .."),
    ("go.json", "example.org/toy/a/BenchmarkSum/n=8 = 19.27e-9; example.org/toy/b/BenchmarkChatty = 32.93e-9; .."),
    ("pytest-benchmark.txt", "test_sum[10] = 170.55e-9; test_sum[10000] = 151561e-9; test_sleep = 12.1168e-3"),
    ("pytest-benchmark.namesakes.txt", "test_sum[10] = 172.8e-9; test_sum[10000] = 154596e-9; test_sleep = 1059.5e-9; slow/test_sleep = 12.1141e-3"),
    ("pytest-benchmark.json", "test_more.py::test_sleep = 1.536e-6; test_sums.py::test_sum[10] = 236.66e-9; test_sums.py::test_sum[10000] = 225.15e-6; test_sums.py::test_sleep = 12.13e-3"),
    ("triton.txt", "spin/4194304/Triton = 1002.94e9; spin/67108864/Torch eager = 2933.25e9; spin time/4096/1024/Triton = 35.146e-6; spin time/4096/4096/Torch eager = 49.618e-6; .."),
    ("triton.csv", "4194304/Triton = 983.74e9; 4194304/Torch eager = 1995.87e9; 67108864/Triton = 1230.08e9; 67108864/Torch eager = 2933.02e9"),
    ("llama-bench.txt", "pp64 threads=1 = 40972.23; tg16 @ d32 threads=2 = 10472.95; .."),
    ("llama-bench.json", "pp64 n_threads=1 = 28343.7; tg16 @ d32 n_threads=2 = 10425.6; .."),
    ("llama-bench.jsonl", "pp64 n_threads=1 = 43829.5; tg16 @ d32 n_threads=2 = 17683; .."),
    ("llama-bench.csv", "pp64 n_threads=1 = 29094.8; tg16 @ d32 n_threads=2 = 16749.9; .."),
    ("hashcat.txt", "0 (MD5) = 250e6"),
    ("hashcat.machine.txt", "0 = 304164827"),
    ("hyperfine.txt", "sleep 0.01 = 11.2e-3; sleep 0.1 = 101.6e-3"),
    ("hyperfine.json", "sleep 0.01 = 11.233e-3; sleep 0.1 = 101.79e-3"),

    ("hyperfine.failed.json", "sleep 0.01 = 11.037e-3"),
];

#[test]
fn every_row_of_a_real_harness_is_read_with_the_recipe_that_init_writes() {
    for (file, rows) in RECORDED {
        assert_init_reads(&recorded(file), file.split('.').next().unwrap(), rows);
    }
}

#[test]
fn init_asks_for_json_when_hyperfines_text_reports_a_failure() {
    let project = TestProject::new();
    project.write("repo/out", recorded("hyperfine.failed.txt"));
    project.run("init -- cat out").fails("add --export-json");
}

#[test]
fn the_suffix_that_go_adds_to_names_must_be_the_same_on_all_sides() {
    let prints = |size| format!("echo 'BenchmarkA/size-{size} 1000 1000 ns/op'");
    TestProject::with_recipe(
        "run = './prog'\n[[metric]]\nformat = 'go'",
        &prints(1024),
        &prints(16),
    )
    .compare("--repeats 1")
    .fails("ending=-16 against");
}

#[test]
fn a_recipe_chooses_rows_and_a_column() {
    for (file, keys, rows) in [
        (
            "google-benchmark.txt",
            "column = 'bytes_per_second'\nskip_rows = '4096'",
            "sum/64 = 11.1367e9",
        ),
        (
            "google-benchmark.old.txt",
            "column = 'bytes_per_second'\nrows = '/64$'",
            "sum/64 = 10.9804e9",
        ),
        (
            "google-benchmark.tabular.txt",
            "column = 'items_per_second'",
            "sum/64 = 1.89364e9; sum/4096 = 2.44127e9",
        ),
        (
            "google-benchmark.txt",
            "column = 'cpu_time'\nrows = 'kernel'",
            "kernel/manual_time = 26e-6",
        ),
        (
            "nvbench.txt",
            "column = 'GlobalMem BW'",
            "copy Device=0 N=2^20 = 1.229e12; copy Device=0 N=2^26 = 2.961e12",
        ),
        (
            "nvbench.json",
            "column = 'Batch GPU'\nrows = '2.20'",
            "copy Device=0 N=2^20 = 4.901e-6",
        ),
        (
            "criterion.txt",
            "column = 'thrpt'",
            "sum/64 = 1041.27e6; sum/65536 = 1093.71e6",
        ),
        (
            "divan.txt",
            "column = 'items'",
            "nested/sum/8 = 98.39e6; nested/sum/4096 = 149.3e6",
        ),
        ("libtest.txt", "column = 'MB/s'", "long_sum = 23289e6"),
        (
            "go.txt",
            "column = 'hits/op'\nbetter = 'higher'",
            "example.org/toy/a/BenchmarkMake = 3.5",
        ),
        (
            "pytest-benchmark.txt",
            "column = 'ops'\nskip_rows = '10000'",
            "test_sum[10] = 5393499.5; test_sleep = 82.5045",
        ),
    ] {
        let format = file.split('.').next().unwrap();
        assert_reads(
            &project_with_metric(&format!("format = '{format}'\n{keys}"), &recorded(file), ""),
            rows,
        );
    }
    project_with_metric(
        "format = 'divan'\ncolumn = 'p99'",
        &recorded("divan.txt"),
        "",
    )
    .run("compare main main")
    .fails("no column `p99`; it has `fastest`");
    project_with_metric("format = 'gbench'", "", "")
        .compare("")
        .refuses("google-benchmark");
}

#[test]
fn jmh_tables_and_json_are_read() {
    let table = "# JMH version: 1.37
Benchmark                 (n)   Mode  Cnt     Score    Error   Units
Sums.sum                    8  thrpt    5   120.500 ±  3.100  ops/us
Sums.sum                    8   avgt    5     2,500 ±  0,100   us/op
Sums.sum:gc.alloc.rate      8   avgt    5    11.000 ±  1.000  MB/sec
Sums.make                 N/A     ss          7.250            ms/op";
    assert_init_reads(
        table,
        "jmh",
        "Sums.sum n=8 thrpt = 120.5e6; Sums.sum n=8 avgt = 2.5e-6; Sums.make ss = 7.25e-3",
    );
    let json = r#"[{"benchmark":"p.Sums.sum","mode":"avgt","params":{"n":"8"},"primaryMetric":{"score":3.5,"scoreError":"NaN","scoreUnit":"ns/op"}}]"#;
    assert_init_reads(json, "jmh", "p.Sums.sum n=8 avgt = 3.5e-9");
}

#[test]
fn jmh_rows_get_their_full_names_and_no_count_is_taken_for_a_score() {
    let output = |rows: &str| {
        let announce = |name| {
            format!("# Benchmark mode: Average time, time/op\n# Benchmark: org.example.{name}\n")
        };
        let announced = ["alpha.Sums.sum", "beta.Sums.sum", "beta.Sums.bad"]
            .map(announce)
            .concat();
        format!(
            "{announced}<failure>\njava.lang.Error\nBenchmark  Mode  Cnt  Score  Error  Units\n{rows}"
        )
    };
    for [alpha, beta] in [["o.e.a", "o.e.b"], ["alpha", "beta"]] {
        let rows = format!(
            "{alpha}.Sums.sum  avgt  3  1.250 ?  0.010  ms/op\n{beta}.Sums.sum:gc.count  avgt  3  ? 10??  counts\n{beta}.Sums.sum  avgt  3  2.500  ms/op"
        );
        assert_init_reads(
            &output(&rows),
            "jmh",
            "org.example.alpha.Sums.sum avgt = 1.25e-3; org.example.beta.Sums.sum avgt = 2.5e-3",
        )
        .says("org.example.beta.Sums.bad avgt");
    }
    let (_, ran) = run_init(&output("o.e.a.Sums.sum  avgt  3  ? 10??  ms/op"), "");
    ran.fails("-rf json");
}

/// Runs `bench try` on a file with this content, for a metric with these keys.
fn try_file(keys: &str, content: &str) -> FinishedCommand {
    let project = project_with_metric(&format!("{keys}\nfile = 'out'"), "cp ../../in out", "");
    project.write(
        "repo/prog",
        script(&format!("cp {} out", project.quoted_path("in"))),
    );
    project.write("in", content);
    project.run("try")
}

#[test]
fn csv_may_be_quoted_and_no_table_ends_at_a_blank_or_foreign_line() {
    let heading = "size,\"Triton, fused (GB/s)\",Torch (GB/s)\n1024.000000,983.5,1995.5";
    try_file(
        "format = 'triton'",
        &format!("{heading}\n\n,,\n2048.000000,\"1230.5\",2933.5\n"),
    )
    .exits(0)
    .says("2048/Triton, fused: 1.230 TB/s");
    try_file("format = 'triton'", &format!("{heading}\n2048.000000,12"))
        .fails("2 fields under 3 headings");
    let table = "add:\n     size  Torch (GB/s)\n0  1024.0    983.500000\n\nUserWarning: slow\n1 more\n1  2048.0    123.500000\n";
    try_file("format = 'triton'", table)
        .exits(0)
        .says("add/2048/Torch: 123.5 GB/s");

    let heading = "build_commit,cpu_info,n_prompt,n_gen,avg_ts";
    let rows = "\"a1\",\"Xeon, \"\",\"\"Gold\",\"512\",\"0\",\"41.5\"\n\na1,\"Xeon, \"\",\"\"Gold\",0,128,7.5";
    try_file("format = 'llama-bench'", &format!("{heading}\n{rows}"))
        .exits(0)
        .says("pp512: 41.50")
        .says("tg128: 7.500");
}

#[test]
fn broken_json_gives_the_parsers_error() {
    for keys in [
        "format = 'hyperfine'",
        "format = 'jmh'",
        "json = 'results.*.mean'\nunit = 's'",
    ] {
        for (json, error) in [
            (
                "{\n\"results\": [\n{\"mean\": 1",
                "EOF while parsing an object at line 4",
            ),
            ("{\"results\": [{\"mean\": 1,}]}", "at line 1 column 25"),
            ("{\n\"results\": [{\"mean\" 1}]\n}", "at line 2 column 21"),
        ] {
            let is_another_layout = keys.contains("jmh") && !json.starts_with("{\"");
            let ran = try_file(keys, json).fails("JSON");
            assert!(
                is_another_layout || ran.stderr.contains(error),
                "{keys}: {}",
                ran.stderr
            );
        }
    }
    try_file("format = 'hyperfine'", "{\"results\": 5}").fails("invalid type: integer `5`");
}

#[test]
fn criterions_second_throughput_has_a_column_of_its_own() {
    let output = "sum  time:   [1.0 µs 2.0 µs 3.0 µs]\n     thrpt:  [4.0 Melem/s 5.0 Melem/s 6.0 Melem/s]\n     thrpt:  [7.0 MB/s 8.0 MB/s 9.0 MB/s]";
    for (column, row) in [("thrpt", "sum = 5e6"), ("thrpt_bytes", "sum = 8e6")] {
        let keys = format!("format = 'criterion'\ncolumn = '{column}'");
        assert_reads(&project_with_metric(&keys, output, output), row);
    }
}

#[test]
fn init_advises_llama_bench_to_name_its_gpus() {
    let table = "| model | backend | test | t/s |\n| --- | --- | ---: | ---: |\n| m | CUDA | pp512 | 41.50 ± 0.10 |";
    run_init(table, "").1.exits(0).says("add `-o jsonl`");
}

fn vllm_serving_output(failed: u32, completed: u32) -> String {
    format!(
        "============ Serving Benchmark Result ============
Successful requests:                     {completed}
Failed requests:                         {failed}
Request throughput (req/s):              4.00
Output token throughput (tok/s):         512.25
Peak output token throughput (tok/s):    700.00
Mean TTFT (ms):                          90.00
Median TTFT (ms):                        35.50"
    )
}

#[test]
fn vllm_is_read_and_all_sides_must_complete_the_same_requests() {
    for (output, rows) in [
        (
            vllm_serving_output(0, 40).as_str(),
            "output_throughput = 512.25; ttft = 0.0355",
        ),
        (
            "Throughput: 6.00 requests/s, 3100.50 total tokens/s, 700.00 output tokens/s",
            "tokens_per_second = 3100.5",
        ),
        (
            r#"{"avg_latency":1.25,"latencies":[1.0,1.5],"percentiles":{"50":1.25}}"#,
            "avg_latency = 1.25",
        ),
    ] {
        assert_init_reads(output, "vllm", rows);
    }
    for (b, cause) in [
        (vllm_serving_output(3, 37), "3 failed requests"),
        (vllm_serving_output(0, 20), "completed=20"),
    ] {
        project_with_metric("format = 'vllm'", &vllm_serving_output(0, 40), &b)
            .compare("--repeats 1")
            .fails(cause);
    }
}

#[test]
fn triton_without_a_label_asks_which_way_is_better() {
    let output = recorded("triton.bare.txt");
    run_init(&output, "").1.fails("--better");
    assert_reads(
        &run_init(&output, "--better higher").0,
        "spin/4194304/Triton = 986.26; spin/67108864/Torch eager = 2920.64; ..",
    );
}

#[test]
fn a_row_that_fails_on_one_side_leaves_the_gate_undecided() {
    let output = recorded("google-benchmark.txt");
    let broken = output.replace("sum/4096  ", "sum/4096 ERROR OCCURRED: 'out of memory'\n#");
    let broken = regex::Regex::new("(?m)^#.*").unwrap().replace(&broken, "");
    project_with_metric("format = 'google-benchmark'", &output, &broken)
        .compare("--repeats 3 --fail-if-slower 50")
        .exits(4)
        .says("`sum/4096` (out of memory)");
}

#[test]
fn a_fall_back_to_another_backend_is_refused() {
    let output = recorded("llama-bench.txt");
    project_with_metric(
        "format = 'llama-bench'",
        &output,
        &output.replace("BLAS", "CPU "),
    )
    .compare("--repeats 1")
    .fails("backend=CPU");
}

#[test]
fn hashcat_takes_the_sum_of_the_devices_once() {
    let output = "* Hash-Mode 100 (SHA1)\nSpeed.#1.........:  2000.0 MH/s (9.00ms) @ Accel:8\nSpeed.#2.........:  1000.0 MH/s (9.00ms) @ Accel:8\nSpeed.#*.........:  3000.0 MH/s";
    assert_init_reads(output, "hashcat", "100 (SHA1) = 3e9");
}

#[test]
fn two_rows_of_one_name_are_refused_with_their_lines() {
    let output = recorded("pytest-benchmark.txt").replace("test_sum[10000]", "test_sum[10]   ");
    run_init(&output, "")
        .1
        .fails("--benchmark-name=long")
        .says("142,100.0000");
}

#[test]
fn going_from_no_allocations_to_one_fails_the_gate() {
    let line = |count: u32| format!("BenchmarkSum-8  5000  250.5 ns/op  {count} allocs/op");
    let keys = "format = 'go'\ncolumn = 'allocs/op'";
    let options = "--repeats 3 --fail-if-slower 2";
    project_with_metric(keys, &line(0), &line(0))
        .compare(options)
        .gives("verdict=same");
    let project = project_with_metric(keys, &line(0), &line(1));
    let ran = project.compare(options).exits(3);
    project.write("log", ran.last_line());
    project.run("report ../log --fail-if-slower 2").exits(3);
}

#[test]
fn patterns_and_json_paths_keep_rows_and_units_apart() {
    let pattern = r"pattern = 'took (?P<value>\S+) (?P<unit>\S+)'";
    let named = "encode took 1.00 ms\ndecode took 9.00 ms";
    project_with_metric(pattern, named, named)
        .compare("--repeats 1")
        .fails("| encode took")
        .says("| decode took");

    let headed = "encode\n  took 1.00 ms\ndecode\n  took 9.00 ms";
    assert_reads(
        &project_with_metric(
            &format!("{pattern}\nsection = '^(?P<name>\\w+)$'"),
            headed,
            "",
        ),
        "encode = 1e-3; decode = 9e-3",
    );

    let fixed_unit = "pattern = 'took (?P<value>\\S+)'\nunit = 'ms'";
    project_with_metric(fixed_unit, "took 2.000 ms", "took 1.000 s")
        .compare("--repeats 2")
        .gives("verdict=slower");

    let json = r#"{"rows":[{"case":"a","seconds":2.5,"ratio":NaN},{"case":"b","seconds":4.5,"ratio":-nan}]}"#;
    assert_reads(
        &project_with_metric(
            "json = 'rows.*.seconds'\njson_name = 'case'\nunit = 's'",
            json,
            "",
        ),
        "a = 2.5; b = 4.5",
    );
}

#[test]
fn json_lines_that_are_cut_short_lose_no_row_silently() {
    let project = TestProject::new();
    let whole = r#"{"n_prompt":512,"n_gen":0,"avg_ts":1.0,"avg_ns":1}"#;
    project.write(
        "repo/bench.toml",
        "run = 'x'\n[[metric]]\nformat = 'llama-bench'",
    );
    project.write("out", format!("{whole}\n{}\n", &whole[..40]));
    project.run("try ../out").fails("broken JSON");
}
