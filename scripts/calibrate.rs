//! Estimates how often bench's statistics give a wrong answer, by running the real measuring
//! schedule on simulated launches. It prints Markdown tables, and fails if a target is missed.
//!
//! Run it with `cargo run --release --example calibrate [TRIALS [WORD]]`. Given a word, it runs
//! only the scenarios whose names contain it.

mod simulation;

use simulation::bisection::{HISTORIES, HISTORY_COLUMNS};
use simulation::calibration::{self, DISTURBANCE_SCENARIOS, NOISE_COLUMNS};
use simulation::statistic::CalibrationStatistic;

fn main() -> std::process::ExitCode {
    let mut arguments = std::env::args().skip(1);
    let trials = arguments
        .next()
        .map_or(10_000, |trials| trials.parse().expect("a number of trials"));
    let name_filter = arguments.next().unwrap_or_default();
    let mut all_met = true;
    let mut check_and_format =
        |statistic: &CalibrationStatistic| match statistic.meets_its_target(0.0) {
            None => format!("({statistic})"),
            Some(true) => statistic.to_string(),
            Some(false) => {
                all_met = false;
                format!("{statistic} MISSED")
            }
        };
    println!("A value in brackets has no target, and is only reported.\n");
    println!(
        "| Noise | {} |\n|---|---|---|---|---|---|",
        NOISE_COLUMNS.join(" | ")
    );
    for (name, noise) in simulation::NOISE_MODELS
        .iter()
        .filter(|row| row.0.contains(&name_filter))
    {
        let statistics = calibration::statistics_under_noise(*noise, trials)
            .each_ref()
            .map(&mut check_and_format);
        println!("| {name} | {} |", statistics.join(" | "));
    }
    println!(
        "\n| History | {} |\n|---|---|---|---|---|---|",
        HISTORY_COLUMNS.join(" | ")
    );
    for (name, history, min_right_pct) in
        HISTORIES.iter().filter(|row| row.0.contains(&name_filter))
    {
        let statistics = history
            .statistics(*min_right_pct, trials / 10)
            .each_ref()
            .map(&mut check_and_format);
        println!("| {name} | {} |", statistics.join(" | "));
    }
    for (heading, scenarios) in [
        ("Bisection", simulation::bisection::INTERVAL_SCENARIOS),
        ("Disturbance", DISTURBANCE_SCENARIOS),
        ("Forecast", simulation::forecasts::FORECAST_SCENARIOS),
        ("Suite", simulation::suites::SUITE_SCENARIOS),
        ("Table of kernels", simulation::kernels::KERNEL_SCENARIOS),
        ("Autotuning", simulation::tuning::TUNING_SCENARIOS),
        (
            "Required gain",
            simulation::required_gain::REQUIRED_GAIN_SCENARIOS,
        ),
    ] {
        println!("\n| {heading} | Measured | Target |\n|---|---|---|");
        for (name, calibrate) in scenarios.iter().filter(|row| row.0.contains(&name_filter)) {
            let statistic = calibrate(trials);
            let target = statistic
                .target
                .map(|it| it.to_string())
                .unwrap_or_default();
            println!("| {name} | {} | {target} |", check_and_format(&statistic));
        }
    }
    u8::from(!all_met).into()
}
