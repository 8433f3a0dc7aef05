//! `cargo run --release --example calibrate [TRIALS]`: how often the real schedule is wrong, under each kind of noise.

mod simulation;

fn main() -> std::process::ExitCode {
    let trials = std::env::args()
        .nth(1)
        .map_or(10_000, |trials| trials.parse().expect("a number of trials"));
    println!(
        "| Noise | Identical, called different | Interval holds the truth | 1% found | Gate fails at its threshold | Median time |"
    );
    println!("|---|---|---|---|---|---|");
    let mut all_met = true;
    for (name, noise) in simulation::NOISES {
        let shares = simulation::calibrate(noise, trials);
        let simulation::Calibration {
            false_alarms,
            coverage,
            found,
            gate_at_threshold,
            median_seconds,
        } = shares;
        println!(
            "| {name} | {false_alarms:.1}% | {coverage:.1}% | {found:.1}% | {gate_at_threshold:.1}% | {median_seconds:.0} s |"
        );
        all_met &= shares.meets_the_targets(0.0);
    }
    u8::from(!all_met).into()
}
