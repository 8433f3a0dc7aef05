//! Compares bench with hyperfine: in the false alarms that they give for two copies of the same program,
//! and in the time that they take for two commands that differ by 5%.

use crate::support::{FinishedCommand, TestProject};
use crate::{measure_cost, prepared_project};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Starts two threads whose CPU use rises and falls in a 40 s cycle, until `stop` is set.
fn drifting_load(stop: Arc<AtomicBool>) {
    for stop in [stop.clone(), stop] {
        std::thread::spawn(move || {
            let began = Instant::now();
            while !stop.load(Ordering::Relaxed) {
                let angle = began.elapsed().as_secs_f64() / 40.0 * std::f64::consts::TAU;
                let busy_fraction = 0.5 - 0.5 * angle.cos();
                let slice_start = Instant::now();
                while slice_start.elapsed().as_secs_f64() < 0.01 * busy_fraction {}
                std::thread::sleep(Duration::from_secs_f64(0.01 * (1.0 - busy_fraction)));
            }
        });
    }
}

pub fn hyperfine() {
    const TRIALS: usize = 20;
    let project = prepared_project(
        "run = './prog'\n[[metric]]\nkind = 'wall'",
        "exec awk 'BEGIN { for (i = 0; i < 500000; i++) sum += i % 7 }'",
    );
    for loaded in [false, true] {
        let stop = Arc::new(AtomicBool::new(!loaded));
        drifting_load(stop.clone());
        let (mut bench_total, mut hyperfine_total) = (0.0, 0.0);
        let (mut bench_alarms, mut deviation_alarms, mut t_test_alarms) = (0, 0, 0);
        for _ in 0..TRIALS {
            let started = Instant::now();
            let outcome = project.run("run --precision 2 --max-time 6").exits(0);
            bench_total += started.elapsed().as_secs_f64();
            bench_alarms += usize::from(
                outcome.last_line().contains("verdict=faster")
                    || outcome.last_line().contains("verdict=slower"),
            );
            hyperfine_total += measure_cost(&mut project.command(
                "hyperfine",
                "-N --export-json ../times.json ../bundle/a/tree/prog ../bundle/b/tree/prog",
            ))
            .seconds;
            let times: serde_json::Value =
                serde_json::from_str(&project.read("times.json")).unwrap();
            let [(mean_a, deviation_a, runs_a), (mean_b, deviation_b, runs_b)] =
                [0, 1].map(|side| &times["results"][side]).map(|it| {
                    (
                        it["mean"].as_f64().unwrap(),
                        it["stddev"].as_f64().unwrap(),
                        it["times"].as_array().unwrap().len() as f64,
                    )
                });
            let difference = (mean_a - mean_b).abs();
            let variance = deviation_a.powi(2) / runs_a + deviation_b.powi(2) / runs_b;
            deviation_alarms += usize::from(difference > deviation_a.hypot(deviation_b));
            t_test_alarms += usize::from(difference > 2.0 * variance.sqrt());
        }
        stop.store(true, Ordering::Relaxed);
        let bench_seconds = bench_total / TRIALS as f64;
        let hyperfine_seconds = hyperfine_total / TRIALS as f64;
        let load = if loaded { "a drifting load" } else { "no load" };
        println!(
            "identical code, {load}, {TRIALS} trials: bench {bench_seconds:.1} s, different in {}; hyperfine {hyperfine_seconds:.1} s, beyond its ± in {}, by a t test on its runs in {}",
            bench_alarms, deviation_alarms, t_test_alarms
        );
    }
}

/// Times both tools, with their defaults, on commands of which the second does 5% more.
pub fn two_commands() {
    const TRIALS: usize = 10;
    let project = TestProject::new();
    let counting = |count| format!("awk 'BEGIN {{ for (i = 0; i < {count}; i++) sum += i % 7 }}'");
    for (kind, commands) in [
        (
            "sleep of 20 ms",
            ["sleep 0.02".to_owned(), "sleep 0.021".to_owned()],
        ),
        (
            "sleep of 300 ms",
            ["sleep 0.3".to_owned(), "sleep 0.315".to_owned()],
        ),
        ("an awk loop", [counting(500_000), counting(525_000)]),
    ] {
        let (mut found, mut seconds) = (0, [Vec::new(), Vec::new()]);
        for _ in 0..TRIALS {
            let mut bench = project.bench("compare");
            bench.args(commands.iter().flat_map(|it| ["--command", it]));
            let started = Instant::now();
            let ran = FinishedCommand::from(bench.output().unwrap()).exits(0);
            seconds[0].push(started.elapsed().as_secs_f64());
            found += usize::from(ran.last_line().contains("verdict=slower"));
            seconds[1].push(measure_cost(project.command("hyperfine", "").args(&commands)).seconds);
        }
        let [bench, hyperfine] = seconds.map(bench_core::stats::median);
        println!(
            "5% more of {kind}: bench found it in {found} of {TRIALS} trials, in {bench:.1} s; hyperfine took {hyperfine:.1} s. That is {:.2} times its time (target: 1)",
            bench / hyperfine
        );
    }
}
