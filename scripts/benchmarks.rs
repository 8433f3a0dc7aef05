//! Measures the time and memory that bench itself uses, to check that its overhead stays small. It
//! works only on Linux. Run `scripts/benchmarks [NAME…]` with any of `runner`, `modes`, `reading`,
//! `harnesses`, `probe`, `scaling`, `reports`, `rebuild`, `export`, `watching`, `forking`,
//! `forking-bias`, `explaining`, `outputs`, `attempts`, `image`, `places`, `hyperfine` and `commands`,
//! or with no name to run them all.

mod costs;
#[allow(dead_code)]
#[path = "../tests/it/fake_cuda.rs"]
mod fake_cuda;
#[allow(unused)]
#[path = "../tests/it/package_index.rs"]
mod package_index;
#[allow(unused)]
#[path = "../tests/it/place_fixture.rs"]
mod place_fixture;
mod simulation;
#[allow(dead_code)]
#[path = "../tests/it/support.rs"]
mod support;
#[allow(unused)]
#[path = "../tests/it/with_kubernetes.rs"]
mod with_kubernetes;
#[allow(unused)]
#[path = "../tests/it/with_slurm.rs"]
mod with_slurm;
#[allow(unused)]
#[path = "../tests/it/with_sshd.rs"]
mod with_sshd;

use bench_core::model::{GpuReadings, Record, RunSpec, Schedule};
use bench_core::store;
use bench_report::{FORMATS, ReportFormat};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use support::{RECIPE, TestProject};

const BENCHMARKS: [(&str, fn()); 19] = [
    ("runner", runner),
    ("modes", modes),
    ("reading", reading),
    ("harnesses", harnesses),
    ("probe", probe),
    ("scaling", scaling),
    ("reports", reports),
    ("rebuild", costs::building::rebuild),
    ("export", costs::building::export),
    ("watching", costs::watching::watching),
    ("forking", costs::forking::forking),
    ("forking-bias", costs::forking::forking_bias),
    ("explaining", costs::explaining::explaining),
    ("outputs", costs::attempts::large_outputs),
    ("attempts", costs::attempts::empty_attempts),
    ("image", costs::building::image),
    ("places", costs::places::places),
    ("hyperfine", costs::hyperfine::hyperfine),
    ("commands", costs::hyperfine::two_commands),
];

fn main() {
    let words: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    // The benchmarks start this program again with `print`, `replay` or `sweep`, as the child
    // process that they measure or read from.
    match words.first().map(String::as_str) {
        Some("print") => loop {
            eprint!("\x1b[2K\rspeed: 1.294 GH/s - GPU0: 1.294 GH/s\r");
            std::thread::sleep(Duration::from_micros(6500));
        },
        Some("replay") => replay(&words[1]),
        Some("sweep") => _ = simulate_and_render(10, words[1].parse().unwrap(), 50, 6),
        _ => BENCHMARKS
            .iter()
            .filter(|(name, _)| words.is_empty() || words.iter().any(|word| word == *name))
            .for_each(|(_, benchmark)| benchmark()),
    }
}

/// The wall time, CPU time and peak memory that one process used.
struct ProcessCost {
    seconds: f64,
    /// The CPU time of the process itself, excluding its children.
    cpu_seconds: f64,
    peak_memory_mb: f64,
}

impl ProcessCost {
    fn cpu_and_memory_summary(&self) -> String {
        let share = 100.0 * self.cpu_seconds / self.seconds;
        format!("{share:.2}% of a core, {:.1} MB", self.peak_memory_mb)
    }
}

fn measure_cost(command: &mut Command) -> ProcessCost {
    let started = Instant::now();
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let pid = child.id();
    let mut cost = ProcessCost {
        seconds: 0.0,
        cpu_seconds: 0.0,
        peak_memory_mb: 0.0,
    };
    let read =
        |file: &str| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let status = loop {
        let first_number = |text: &str| text.split_whitespace().next()?.parse::<f64>().ok();
        cost.peak_memory_mb = read("status")
            .split_once("VmHWM:")
            .and_then(|it| first_number(it.1))
            .map_or(cost.peak_memory_mb, |kb| kb / 1000.0);
        cost.cpu_seconds = first_number(&read("schedstat"))
            .map_or(cost.cpu_seconds, |nanoseconds| nanoseconds / 1e9);
        match child.try_wait().unwrap() {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    };
    assert!(status.success(), "{command:?}");
    ProcessCost {
        seconds: started.elapsed().as_secs_f64(),
        ..cost
    }
}

fn prepared_project(recipe: &str, program: &str) -> TestProject {
    let project = TestProject::with_recipe(recipe, program, program);
    project.run("prepare main new --workdir ../bundle").exits(0);
    project
}

/// Measures bench's CPU and memory use while it reads a program that prints 150 lines a second.
fn runner() {
    let project = prepared_project(
        &format!("ends = 'window'\n{RECIPE}"),
        &format!("exec {:?} print", std::env::current_exe().unwrap()),
    );
    for seconds in [2, 20] {
        let cost = measure_cost(
            &mut project.bench(&format!("run --seconds {seconds} --warmup 0 --repeats 1")),
        );
        println!(
            "runner, {seconds} s windows of 150 lines a second: {}",
            cost.cpu_and_memory_summary()
        );
    }
}

/// Prints the recorded program output called `name`, with its original timing.
fn replay(name: &str) {
    let chunks = support::recording(name);
    let started = Instant::now();
    for (at, is_stderr, text) in chunks {
        std::thread::sleep(at.saturating_sub(started.elapsed()));
        if is_stderr {
            eprint!("{text}");
        } else {
            print!("{text}");
        }
    }
}

/// Measures bench's overhead on output recorded from profanity2 (a GPU program) on an H100, in each
/// of its modes. The launches are as short as that program's typically are.
fn modes() {
    for (mode, recording) in [("leading", "leading-9011bcd"), ("exact", "exact-dead")] {
        let project = TestProject::new();
        let replaying = format!(
            "exec {:?} replay {recording}",
            std::env::current_exe().unwrap()
        );
        project.commit(
            "main",
            &[
                ("profanity.cl", ""),
                ("profanity2.x64", &support::script(&replaying)),
            ],
        );
        project
            .run("prepare main main --workdir ../bundle")
            .exits(0);
        let options = "--mask dead --seconds 0.7 --warmup 0.2 --repeats 5 --skip-gpu-check";
        let cost = measure_cost(&mut project.bench(&format!("run --mode {mode} {options}")));
        println!(
            "runner, profanity2's {mode} mode: {}",
            cost.cpu_and_memory_summary()
        );
    }
}

/// Measures how fast bench reads a program's output, compared with grep.
fn reading() {
    let speed_line = "\x1b[2K\rspeed: 1.294 GH/s - GPU0: 1.294 GH/s\r";
    let mixed_lines = format!(
        "{speed_line}{}",
        "  a line of other output, about as long as such lines usually are: 12345\n".repeat(20)
    );
    for (kind, piece) in [
        ("one line in 20 a reading", mixed_lines.as_str()),
        ("every line a reading", speed_line),
    ] {
        let project = prepared_project(RECIPE, "cat \"$OUTPUT\"");
        project.write("output", piece.repeat(100_000_000 / piece.len()));
        let bench_cost = measure_cost(
            project
                .bench("run --repeats 1")
                .env("OUTPUT", project.path("output")),
        );
        // Each side prints the 100 MB twice: in its priming launch and in its measured one.
        let grep = format!("-c 'cat {}| grep -ac speed: | cat'", "../output ".repeat(4));
        let grep_cost = measure_cost(&mut project.command("sh", &grep));
        println!(
            "reading, {kind}: {:.0} MB/s, {:.1} times the time of grep, in {:.1} MB",
            400.0 / bench_cost.seconds,
            bench_cost.seconds / grep_cost.seconds,
            bench_cost.peak_memory_mb
        );
    }
}

/// Compares the cost of a built-in harness reader (the recipe's `format` key) with that of a
/// hand-written `pattern` or `json` key that reads the same results.
fn harnesses() {
    let table = |rows: usize| {
        let row = |index| {
            format!("sum/{index}    24.1 ns    23.0 ns    1181885 items_per_second=2.78419G/s\n")
        };
        "Benchmark    Time    CPU    Iterations UserCounters...\n".to_owned()
            + &(0..rows).map(row).collect::<String>()
    };
    let document = |rows: usize| {
        let row = |index| serde_json::json!({"name": format!("sum/{index}"), "run_type": "iteration", "iterations": 1181885, "real_time": 24.1, "cpu_time": 23.0, "time_unit": "ns"});
        format!(
            "{:#}",
            serde_json::json!({"benchmarks": Vec::from_iter((0..rows).map(row))})
        )
    };
    type MakeOutput<'a> = &'a dyn Fn(usize) -> String;
    let kinds: [(&str, MakeOutput, &str); 2] = [
        (
            "text",
            &table,
            r"pattern = '^(?P<name>sum\S+) +(?P<value>\S+) (?P<unit>\S+)'",
        ),
        (
            "JSON",
            &document,
            "json = 'benchmarks.*.real_time'\njson_name = 'name'\nunit = 'ns'",
        ),
    ];
    for (kind, output, by_hand) in kinds {
        let costs = [
            ("format = 'google-benchmark'", 1000),
            ("format = 'google-benchmark'", 10_000),
            (by_hand, 10_000),
        ];
        let [small, large, by_hand] = costs.map(|(keys, rows)| {
            let project = prepared_project(
                &format!("run = './prog'\n[[metric]]\n{keys}"),
                "cat \"$OUTPUT\"",
            );
            project.write("output", output(rows));
            measure_cost(
                project
                    .bench("run --repeats 10")
                    .env("OUTPUT", project.path("output")),
            )
        });
        println!(
            "20 measured launches of 10,000 rows as {kind}: {:.2} s and {:.0} MB; {:.1} and {:.1} times those of 1,000 rows; {:.2} and {:.2} times those of a recipe by hand",
            large.cpu_seconds,
            large.peak_memory_mb,
            large.cpu_seconds / small.cpu_seconds,
            large.peak_memory_mb / small.peak_memory_mb,
            large.cpu_seconds / by_hand.cpu_seconds,
            large.peak_memory_mb / by_hand.peak_memory_mb
        );
    }
}

/// Measures how memory use grows with the number of GPU calls that the injected probe library
/// traces.
fn probe() {
    let [few, many] = [1_000_000, 30_000_000].map(|calls| {
        let program =
            format!("cuda init k:1000:{calls} 'sh:grep VmHWM /proc/$PPID/status >\"$LOG\"'");
        let project = fake_cuda::cuda_project(fake_cuda::BY_KERNEL, &program, &program);
        project.run("prepare main new --workdir ../bundle").exits(0);
        let bench_cost = measure_cost(&mut project.bench("run --repeats 1"));
        let program_kb: f64 = project
            .read("log")
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse()
            .unwrap();
        // Each side makes its calls twice: in its priming launch and in its measured one.
        (
            4.0 * f64::from(calls) / bench_cost.seconds,
            program_kb / 1000.0,
            bench_cost.peak_memory_mb,
        )
    });
    let (_, few_program_mb, few_runner_mb) = few;
    let (calls_per_second, program_mb, runner_mb) = many;
    println!(
        "probe, 30 million calls at {:.1} million a second: the program {:.1} MB and the runner {:.1} MB; {:.2} and {:.2} times those of a million",
        calls_per_second / 1e6,
        program_mb,
        runner_mb,
        program_mb / few_program_mb,
        runner_mb / few_runner_mb
    );
}

fn simulate_and_render(sides: usize, cells: usize, metrics: usize, repeats: usize) -> Record {
    let sweep = if cells > 1 {
        simulation::sweep_spec(cells)
    } else {
        RunSpec::default()
    };
    let spec = RunSpec {
        schedule: Schedule::Fixed { repeats },
        ..sweep
    };
    let mut noise_factor = simulation::NoiseModel::Normal(0.002).stream(1);
    let record = simulation::run(sides, spec, |_| {
        Ok((0..metrics).map(|_| 1e9 * noise_factor()).collect())
    });
    std::hint::black_box((
        store::to_json(&record),
        ReportFormat::TEXT.render(std::slice::from_ref(&record)),
    ));
    record
}

/// Measures how time and memory grow with the number of cells in a simulated sweep.
fn scaling() {
    let [small, large] = ["10", "100"].map(|cells| {
        measure_cost(Command::new(std::env::current_exe().unwrap()).args(["sweep", cells]))
    });
    println!(
        "10 sides and 50 metrics, 100 cells against 10 (9.2 times the launches): {:.1} times the time ({:.2} s), {:.1} times the memory ({:.0} MB)",
        large.cpu_seconds / small.cpu_seconds,
        large.cpu_seconds,
        large.peak_memory_mb / small.peak_memory_mb,
        large.peak_memory_mb
    );
}

/// Measures the cost of rendering large records in each report format.
fn reports() {
    let project = TestProject::new();
    for launches in [1000, 10_000] {
        let mut record = simulate_and_render(2, 1, 1, launches / 2);
        let gpu = GpuReadings {
            clock_mhz: Some(1980.0),
            temperature_c: Some(54.0),
            power_w: Some(418.7),
            ..Default::default()
        };
        record
            .measurements
            .launches
            .iter_mut()
            .for_each(|launch| launch.gpu = Some(gpu.clone()));
        project.write(&format!("{launches}.json"), store::to_json(&record));
    }
    for format in FORMATS.iter().map(|format| format.name) {
        let [small, large] = [1000, 10_000].map(|launches| {
            measure_cost(
                &mut project.bench(&format!("report ../{launches}.json --format {format}")),
            )
        });
        println!(
            "report of 10,000 launches as {format}: {:.3} s, {:.0} MB; {:.1} times that of 1,000",
            large.seconds,
            large.peak_memory_mb,
            large.seconds / small.seconds
        );
    }
}
