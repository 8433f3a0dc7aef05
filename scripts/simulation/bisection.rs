//! Calibration scenarios for `bench bisect`. They run the real search and measuring schedule on
//! simulated commit histories with known speed changes, and count how often the right commit is
//! found and how many builds and launches that takes.

use super::launches::{empty_measurements_with_seed, run_with_readings};
use super::noise::{NoiseModel, seeded_rng, standard_normal};
use super::statistic::{CalibrationFn, CalibrationStatistic, CalibrationTarget};
use bench_core::model::{
    ChangePattern, Commit, CommitFailure, RunSpec, Schedule, Search, SearchComparisonOutcome,
    UndecidedReason,
};
use bench_host::search::{BisectFollowUps, DEFAULT_MAX_TIME, SearchLab, SearchTask, Searcher};
use futures_util::FutureExt;
use std::collections::BTreeSet;
use std::time::Duration;

/// The parameters of a simulated commit history with known speed changes, used to test bisection.
#[derive(Debug, Clone, Copy)]
pub struct SimulatedHistory {
    pub commits: usize,
    /// The sudden changes in speed, as fractions (0.03 is 3%). Each is placed at a different,
    /// randomly chosen commit.
    pub steps: &'static [f64],
    /// A gradual change in speed, as a fraction, spread evenly over all the commits.
    pub slope: f64,
    pub noise: NoiseModel,
    /// The fraction of commits that fail to build.
    pub broken_fraction: f64,
    /// The relative standard deviation of a random speed offset that each build has, as code layout
    /// causes in real programs.
    pub layout_noise: f64,
}

/// Returns a history whose speed changes only in the given sudden `steps`, with normal noise of
/// relative standard deviation `noise`.
pub const fn stepped_history(
    commits: usize,
    steps: &'static [f64],
    noise: f64,
) -> SimulatedHistory {
    SimulatedHistory {
        commits,
        steps,
        slope: 0.0,
        noise: NoiseModel::Normal(noise),
        broken_fraction: 0.0,
        layout_noise: 0.0,
    }
}

const BASIC_HISTORY: SimulatedHistory = stepped_history(128, &[0.03], 0.01);

/// The histories to bisect: each one's name, its parameters, and the percentage of bisections
/// that must give the right answer. That percentage is `None` where layout noise hides the step,
/// since bench should then stay undecided. The limit on naming a wrong commit applies to them all.
pub const HISTORIES: &[(&str, SimulatedHistory, Option<f64>)] = &[
    (
        "16 commits, a 10% step, 0.2% noise",
        stepped_history(16, &[0.1], 0.002),
        Some(95.0),
    ),
    (
        "1,000, 3%, 0.5%",
        stepped_history(1000, &[0.03], 0.005),
        Some(95.0),
    ),
    (
        "1,000, 3%, 2%",
        stepped_history(1000, &[0.03], 0.02),
        Some(80.0),
    ),
    ("128, 3%, 1%", BASIC_HISTORY, Some(95.0)),
    (
        "The same, and 15% do not build",
        SimulatedHistory {
            broken_fraction: 0.15,
            ..BASIC_HISTORY
        },
        Some(95.0),
    ),
    (
        "128, steps of 3% and 2%, 1%",
        stepped_history(128, &[0.03, 0.02], 0.01),
        Some(90.0),
    ),
    (
        "128, steps of 20%, 3% and −5%, 1%",
        stepped_history(128, &[0.2, 0.03, -0.05], 0.01),
        Some(90.0),
    ),
    (
        "18, steps of 18.7% and 4.5%, 0.2%",
        stepped_history(18, &[0.187, 0.045], 0.002),
        Some(95.0),
    ),
    (
        "128, a 5% slope, 1%",
        SimulatedHistory {
            slope: 0.05,
            steps: &[],
            ..BASIC_HISTORY
        },
        Some(90.0),
    ),
    (
        "16, a 40% slope, 0.5%",
        SimulatedHistory {
            slope: 0.4,
            ..stepped_history(16, &[], 0.005)
        },
        Some(90.0),
    ),
    (
        "128, no change, 1%",
        stepped_history(128, &[], 0.01),
        Some(95.0),
    ),
    (
        "128, 3%, on a warming card",
        SimulatedHistory {
            noise: NoiseModel::Warming,
            ..BASIC_HISTORY
        },
        Some(95.0),
    ),
    (
        "128, 3%, with 1 launch in 10 slower by 10 to 30%",
        SimulatedHistory {
            noise: NoiseModel::SlowOutliers,
            ..BASIC_HISTORY
        },
        Some(88.0),
    ),
    (
        "128, 3%, 1%, and 1% of layout noise in each build",
        SimulatedHistory {
            layout_noise: 0.01,
            ..BASIC_HISTORY
        },
        None,
    ),
    (
        "The same at 0.2% noise",
        SimulatedHistory {
            layout_noise: 0.01,
            ..stepped_history(128, &[0.03], 0.002)
        },
        None,
    ),
    (
        "The same with a 30% step",
        SimulatedHistory {
            layout_noise: 0.01,
            ..stepped_history(128, &[0.3], 0.002)
        },
        Some(85.0),
    ),
    (
        "12, no step, 0.2% noise, 3% of layout noise",
        SimulatedHistory {
            layout_noise: 0.03,
            ..stepped_history(12, &[], 0.002)
        },
        None,
    ),
    (
        "26, steps of 26% and 7.6%, 0.1%",
        stepped_history(26, &[0.26, 0.076], 0.001),
        Some(95.0),
    ),
    (
        "16, a 70% step, 4%",
        stepped_history(16, &[0.7], 0.04),
        Some(95.0),
    ),
    (
        "16, steps of 70% and 6%, 1.5%",
        stepped_history(16, &[0.7, 0.06], 0.015),
        Some(90.0),
    ),
];

pub const HISTORY_COLUMNS: [&str; 5] = [
    "A wrong commit",
    "The right answer",
    "Undecided",
    "Builds",
    "Launches",
];

/// A fake `SearchLab` for bisection. It simulates comparisons from each commit's known speed, and
/// tracks which commits would have been built.
struct SimulatedLab<N> {
    /// The true speed of each commit, or `None` if the commit does not build.
    speeds: Vec<Option<f64>>,
    noise: N,
    random: fastrand::Rng,
    built: BTreeSet<usize>,
}

/// Returns a simulated commit's index in its history, which also serves as its id.
fn position(commit: &Commit) -> usize {
    commit.id.parse().expect("a number")
}

impl<N: FnMut() -> f64> SearchLab for SimulatedLab<N> {
    async fn compare(
        &mut self,
        commits: &[Commit],
        task: SearchTask,
        max_time: Duration,
    ) -> anyhow::Result<SearchComparisonOutcome> {
        let mut speeds = Vec::new();
        for (side, commit) in commits.iter().enumerate() {
            self.built.insert(position(commit));
            match self.speeds[position(commit)] {
                Some(speed) => speeds.push(speed),
                None => {
                    return Ok(SearchComparisonOutcome::SideNotBuilt(
                        side,
                        CommitFailure::NotBuilt {
                            cause: "does not build".into(),
                            quoted: Vec::new(),
                        },
                    ));
                }
            }
        }
        let schedule = Schedule::Adaptive {
            precision_pct: None,
            max_time: Some(max_time),
        };
        let spec = task.applied_to(RunSpec {
            schedule,
            ..RunSpec::default()
        });
        let planned = empty_measurements_with_seed(commits.len(), spec, self.random.u64(..));
        let record = run_with_readings(
            planned,
            |request| Ok(vec![speeds[request.side.0] * (self.noise)()]),
            |_, _| {},
        );
        Ok(SearchComparisonOutcome::Measured(record.into()))
    }

    async fn merged_branch(&mut self, _: &Commit, _: &Commit) -> anyhow::Result<Vec<Commit>> {
        unreachable!("these histories have no merge")
    }
}

/// The outcome of bisecting one simulated history, with the true answer to check it against.
pub struct SimulatedBisection {
    pub search: Search,
    pub builds: usize,
    /// The positions of the commits that really changed the speed.
    pub true_culprits: BTreeSet<usize>,
}

/// Bisects commits with the given true speeds, where `None` is a commit that does not build.
/// Returns the search and the number of commits built.
pub fn bisect_speeds(
    speeds: Vec<Option<f64>>,
    noise: NoiseModel,
    seed: u64,
    max_time: Duration,
) -> (Search, usize) {
    let commit = |position: usize| Commit {
        id: format!("{position:07}"),
        ..Commit::default()
    };
    let commits = (0..speeds.len()).map(commit).collect();
    let mut lab = SimulatedLab {
        speeds,
        noise: noise.stream(seed),
        random: seeded_rng(!seed),
        built: BTreeSet::new(),
    };
    let search = Search {
        margin_pct: 1.0,
        ..Search::default()
    };
    let mut searcher = Searcher::new(search, &mut lab, None, max_time);
    let _ = searcher
        .bisect(commits, BisectFollowUps::default())
        .now_or_never()
        .expect("nothing here waits");
    (searcher.search, lab.built.len())
}

impl SimulatedHistory {
    pub fn bisect(&self, seed: u64) -> SimulatedBisection {
        let mut random = seeded_rng(seed ^ 0xb15ec7);
        let mut step_positions = random.choose_multiple(1..self.commits, self.steps.len());
        random.shuffle(&mut step_positions);
        let last = self.commits - 1;
        let speed = |at: usize| {
            let steps = step_positions
                .iter()
                .zip(self.steps)
                .filter(|(step_position, _)| **step_position <= at);
            let level = steps.map(|(_, step)| 1.0 + step).product::<f64>()
                * (1.0 + self.slope * at as f64 / last as f64);
            let does_build = at == 0 || at == last || random.f64() >= self.broken_fraction;
            does_build.then(|| level * (self.layout_noise * standard_normal(&mut random)).exp())
        };
        let speeds = (0..self.commits).map(speed).collect();
        let (search, builds) = bisect_speeds(speeds, self.noise, seed, DEFAULT_MAX_TIME);
        SimulatedBisection {
            search,
            builds,
            true_culprits: step_positions.into_iter().collect(),
        }
    }

    /// Bisects `trials` random histories with these parameters. Returns one statistic for each of
    /// `HISTORY_COLUMNS`, in that order; `min_right_pct` is the target for the right answer.
    pub fn statistics(&self, min_right_pct: Option<f64>, trials: u64) -> [CalibrationStatistic; 5] {
        let outcome = |seed| {
            let bisection = self.bisect(seed);
            let spans = &bisection.search.timeline.spans;
            let culprits_in = |span: &&bench_core::model::CommitSpan| {
                bisection
                    .true_culprits
                    .range(position(&span.from) + 1..=position(&span.to))
                    .count()
            };
            let blamed = Vec::from_iter(
                spans
                    .iter()
                    .filter(|it| matches!(it.pattern, ChangePattern::Step | ChangePattern::Range)),
            );
            let is_wrong = blamed.iter().any(|span| culprits_in(span) == 0);
            let is_gradual = spans.iter().any(|it| it.pattern == ChangePattern::Gradual);
            let is_undecided = spans.iter().any(|it| {
                matches!(
                    it.pattern,
                    ChangePattern::Undecided(
                        UndecidedReason::TooImprecise | UndecidedReason::ErraticNeighbours
                    )
                )
            });
            let is_right = !is_wrong
                && blamed.iter().map(culprits_in).sum::<usize>() == bisection.true_culprits.len()
                && is_gradual == (self.slope != 0.0)
                && (!is_undecided || self.layout_noise > 0.0);
            let launches: usize = bisection
                .search
                .records()
                .map(|it| it.measurements.launches.len())
                .sum();
            (
                [is_wrong, is_right, is_undecided],
                [bisection.builds, launches],
            )
        };
        let outcomes = Vec::from_iter((0..trials).map(outcome));
        let percentage = |target: Option<CalibrationTarget>, index: usize| {
            CalibrationStatistic::percentage(target, outcomes.iter().map(|it| it.0[index]))
        };
        let median = |max: Option<f64>, index: usize| {
            CalibrationStatistic::median(max, outcomes.iter().map(|it| it.1[index] as f64))
        };
        let is_one_step = self.steps.len() == 1 && self.broken_fraction + self.layout_noise == 0.0;
        let max_builds = is_one_step.then(|| (self.commits as f64).log2().ceil() + 3.0);
        [
            percentage(Some(CalibrationTarget::AtMost(2.0)), 0),
            percentage(min_right_pct.map(CalibrationTarget::AtLeast), 1),
            percentage(None, 2),
            median(max_builds, 0),
            median(None, 1),
        ]
    }
}

/// Scenarios that check the confidence interval which a bisection gives for the size of a change.
pub const INTERVAL_SCENARIOS: &[(&str, CalibrationFn)] = &[(
    "A 3% step at 1% noise: its interval holds the truth",
    |trials| {
        let contains_truth = |seed| {
            let search = BASIC_HISTORY.bisect(seed).search;
            let step = search
                .timeline
                .spans
                .into_iter()
                .find(|it| it.pattern == ChangePattern::Step)?;
            Some(step.delta.interval?.contains(3.0))
        };
        CalibrationStatistic::percentage(
            CalibrationTarget::AtLeast(94.0),
            (0..trials / 10).filter_map(contains_truth),
        )
    },
)];
