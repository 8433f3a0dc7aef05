//! Models of the noise in benchmark results, for simulated runs. Some are synthetic, and some are
//! resampled from launches recorded on real GPUs. The noise depends only on the sequence of
//! launches, never on which side is launched, so it is not a real difference between the sides.

use super::launches::LAUNCH_DURATION;
use std::sync::LazyLock;

/// A model of how a simulated program's measured speed varies from one launch to the next.
#[derive(Debug, Clone, Copy)]
pub enum NoiseModel {
    /// Noise resampled from real launches that were pinned to a few CPUs.
    RecordedCpuPinned,
    /// Noise resampled from real launches that could use any CPU.
    RecordedCpuUnpinned,
    /// Independent normal noise with this relative standard deviation.
    Normal(f64),
    /// Independent noise from Student's t distribution with 3 degrees of freedom.
    HeavyTailed,
    /// The speed falls by 0.3% with every launch.
    Drifting,
    /// The speed starts 8% high and settles over about a minute, as on a GPU that heats up.
    Warming,
    /// The speed takes a random step of about 0.3% with every launch.
    RandomWalk,
    /// One launch in 20 is 2% to 8% slower.
    Dipping,
    /// Each launch runs at one of two speeds, 1.5% apart, chosen at random.
    TwoLevel,
    /// Every other launch is 0.5% slower.
    EveryOtherLaunch,
    /// A background job costs 2% for half of the time, with a period of about two launches.
    PeriodicJob,
    /// The speed has two levels, 1.5% apart, and switches between them on 9 launches in 10.
    Flipping,
    /// One launch in 10 is 10% to 30% slower.
    SlowOutliers,
}

pub const NOISE_MODELS: [(&str, NoiseModel); 15] = [
    ("Recorded, pinned", NoiseModel::RecordedCpuPinned),
    ("Recorded, unpinned", NoiseModel::RecordedCpuUnpinned),
    ("Normal, 0.2%", NoiseModel::Normal(0.002)),
    ("Normal, 0.5%", NoiseModel::Normal(0.005)),
    ("Normal, 1%", NoiseModel::Normal(0.01)),
    (
        "Heavy-tailed: 0.5% × t with 3 degrees",
        NoiseModel::HeavyTailed,
    ),
    ("Drifting: 0.3% a launch, 0.1% noise", NoiseModel::Drifting),
    (
        "Warming: 8% over about a minute, 0.2% noise",
        NoiseModel::Warming,
    ),
    (
        "Random walk: 0.3% steps, 0.2% noise",
        NoiseModel::RandomWalk,
    ),
    (
        "Dipping: 1 launch in 20 by 2 to 8%, 0.2% noise",
        NoiseModel::Dipping,
    ),
    ("Two levels 1.5% apart, 0.2% noise", NoiseModel::TwoLevel),
    (
        "One slot of each pair 0.5% slower, 0.2% noise",
        NoiseModel::EveryOtherLaunch,
    ),
    (
        "A job that takes 2% for half of every two launches, 0.2% noise",
        NoiseModel::PeriodicJob,
    ),
    (
        "Two levels 1.5% apart that swap 9 times in 10, 0.2% noise",
        NoiseModel::Flipping,
    ),
    (
        "1 launch in 10 slower by 10 to 30%, 0.2% noise",
        NoiseModel::SlowOutliers,
    ),
];

/// Returns the noise in the named series of recorded launches: the logarithm of each launch's
/// speed, minus the mean logarithm for the same side in the same series.
fn residuals(series: &[&str]) -> Vec<f64> {
    let rows: Vec<Vec<&str>> = include_str!("../../tests/data/launches.csv")
        .lines()
        .map(|row| row.split(',').collect())
        .collect();
    let residuals_of_side = |series: &str, side: &str| {
        let logs: Vec<f64> = rows
            .iter()
            .filter(|row| row[0] == series && row[2] == side)
            .map(|row| row[8].parse::<f64>().unwrap().ln())
            .collect();
        let mean = logs.iter().sum::<f64>() / logs.len() as f64;
        logs.into_iter().map(move |log| log - mean)
    };
    series
        .iter()
        .flat_map(|series| residuals_of_side(series, "A").chain(residuals_of_side(series, "B")))
        .collect()
}

/// Creates a random number generator. The seed is scrambled first, so that consecutive seeds give
/// unrelated sequences.
pub fn seeded_rng(seed: u64) -> fastrand::Rng {
    fastrand::Rng::with_seed(seed.wrapping_mul(0xd134_2543_de82_ef95) ^ 0x5bd1_e995).fork()
}

pub fn standard_normal(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

impl NoiseModel {
    /// Returns a function that yields, for each successive launch, the factor by which noise
    /// multiplies its speed.
    pub fn stream(self, seed: u64) -> impl FnMut() -> f64 {
        static PINNED: LazyLock<Vec<f64>> = LazyLock::new(|| residuals(&["ab-pinned"]));
        static UNPINNED: LazyLock<Vec<f64>> = LazyLock::new(|| residuals(&["ab", "aa"]));
        let mut random = seeded_rng(seed);
        let mut launch = 0.0;
        let mut walk = 0.0;
        let (mut phase, mut is_high) = (2.0 * random.f64(), random.bool());
        move || {
            launch += 1.0;
            let z = standard_normal(&mut random);
            f64::exp(match self {
                NoiseModel::RecordedCpuPinned => PINNED[random.usize(..PINNED.len())],
                NoiseModel::RecordedCpuUnpinned => UNPINNED[random.usize(..UNPINNED.len())],
                NoiseModel::Normal(deviation) => deviation * z,
                NoiseModel::HeavyTailed => {
                    0.005 * z
                        / ((0..3)
                            .map(|_| standard_normal(&mut random).powi(2))
                            .sum::<f64>()
                            / 3.0)
                            .sqrt()
                }
                NoiseModel::Drifting => -0.003 * launch + 0.001 * z,
                NoiseModel::Warming => {
                    0.08 * (-launch * LAUNCH_DURATION.as_secs_f64() / 30.0).exp() + 0.002 * z
                }
                NoiseModel::RandomWalk => {
                    walk += 0.003 * standard_normal(&mut random);
                    walk + 0.002 * z
                }
                NoiseModel::Dipping => {
                    0.002 * z
                        - if random.f64() < 0.05 {
                            0.02 + 0.06 * random.f64()
                        } else {
                            0.0
                        }
                }
                NoiseModel::TwoLevel => 0.002 * z + if random.bool() { 0.015 } else { 0.0 },
                NoiseModel::EveryOtherLaunch => 0.002 * z - 0.005 * (launch % 2.0),
                NoiseModel::PeriodicJob => {
                    // Time is counted in launches. The background job is busy for one in every two,
                    // and the measured window lasts 0.3 of a launch.
                    phase += 1.0 + 0.02 * standard_normal(&mut random);
                    let busy_until = |at: f64| (at / 2.0).floor() + at.rem_euclid(2.0).min(1.0);
                    0.002 * z - 0.02 * (busy_until(phase + 0.3) - busy_until(phase)) / 0.3
                }
                NoiseModel::Flipping => {
                    is_high ^= random.f64() < 0.9;
                    0.002 * z + if is_high { 0.015 } else { 0.0 }
                }
                NoiseModel::SlowOutliers if random.f64() < 0.1 => {
                    0.002 * z + (0.7 + 0.2 * random.f64()).ln()
                }
                NoiseModel::SlowOutliers => 0.002 * z,
            })
        }
    }
}
