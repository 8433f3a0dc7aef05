//! Compares bench with hyperfine on two copies of the same program. Any difference that either tool
//! reports is a false alarm, so this counts them, both on an idle machine and under a varying load.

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
                let (share, slice) = (
                    0.5 - 0.5
                        * (began.elapsed().as_secs_f64() / 40.0 * std::f64::consts::TAU).cos(),
                    Instant::now(),
                );
                while slice.elapsed().as_secs_f64() < 0.01 * share {}
                std::thread::sleep(Duration::from_secs_f64(0.01 * (1.0 - share)));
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
        let (mut seconds, mut different) = ([0.0; 2], [0; 3]);
        for _ in 0..TRIALS {
            let started = Instant::now();
            let ran = project.run("run --precision 2 --max-time 6").exits(0);
            seconds[0] += started.elapsed().as_secs_f64();
            different[0] += usize::from(
                ran.last_line().contains("verdict=faster")
                    || ran.last_line().contains("verdict=slower"),
            );
            seconds[1] += measure_cost(&mut project.command(
                "hyperfine",
                "-N --export-json ../times.json ../bundle/a/tree/prog ../bundle/b/tree/prog",
            ))
            .seconds;
            let times: serde_json::Value =
                serde_json::from_str(&project.read("times.json")).unwrap();
            let [a, b] = [0, 1].map(|side| &times["results"][side]).map(|it| {
                (
                    it["mean"].as_f64().unwrap(),
                    it["stddev"].as_f64().unwrap(),
                    it["times"].as_array().unwrap().len() as f64,
                )
            });
            different[1] += usize::from((a.0 - b.0).abs() > a.1.hypot(b.1));
            different[2] += usize::from(
                (a.0 - b.0).abs() > 2.0 * (a.1.powi(2) / a.2 + b.1.powi(2) / b.2).sqrt(),
            );
        }
        stop.store(true, Ordering::Relaxed);
        let ([bench_seconds, hyperfine_seconds], load) = (
            seconds.map(|sum| sum / TRIALS as f64),
            if loaded { "a drifting load" } else { "no load" },
        );
        println!(
            "identical code, {load}, {TRIALS} trials: bench {bench_seconds:.1} s, different in {}; hyperfine {hyperfine_seconds:.1} s, beyond its ± in {}, by a t test on its runs in {}",
            different[0], different[1], different[2]
        );
    }
}
