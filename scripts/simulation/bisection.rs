//! Calibration scenarios for `bench bisect`. They run the real search and measuring schedule on
//! simulated commit histories with known speed changes, and count how often the right commit is
//! found and how many builds and launches that takes.

use super::figure::{Calibrate, Figure, Target};
use super::launches::{planned_with_seed, run_planned};
use super::noise::{Noise, normal, seeded};
use bench_core::model::{Aim, Attempt, Commit, Doubt, Profile, RunSpec, Schedule, Search};
use bench_host::search::{Afterwards, Lab, Searcher, USUAL_TIME};
use futures_util::FutureExt;
use std::collections::BTreeSet;
use std::time::Duration;

/// The parameters of a simulated commit history with known speed changes, used to test bisection.
#[derive(Debug, Clone, Copy)]
pub struct History {
    pub commits: usize,
    /// The sudden changes in speed, as fractions (0.03 is 3%). Each is placed at a different,
    /// randomly chosen commit.
    pub steps: &'static [f64],
    /// A gradual change in speed, as a fraction, spread evenly over all the commits.
    pub slope: f64,
    pub noise: Noise,
    /// The fraction of commits that fail to build.
    pub broken: f64,
    /// The relative standard deviation of a random speed offset that each build has, as code layout
    /// causes in real programs.
    pub layout: f64,
}

pub const fn one_step(commits: usize, step: &'static [f64], noise: f64) -> History {
    History {
        commits,
        steps: step,
        slope: 0.0,
        noise: Noise::Normal(noise),
        broken: 0.0,
        layout: 0.0,
    }
}

const PLAIN: History = one_step(128, &[0.03], 0.01);

/// The histories to bisect: each one's name, its parameters, and the target for how often the
/// bisection must give the right answer.
pub const HISTORIES: &[(&str, History, Target)] = &[
    (
        "16 commits, a 10% step, 0.2% noise",
        one_step(16, &[0.1], 0.002),
        Target::AtLeast(95.0),
    ),
    (
        "1,000, 3%, 0.5%",
        one_step(1000, &[0.03], 0.005),
        Target::AtLeast(95.0),
    ),
    (
        "1,000, 3%, 2%",
        one_step(1000, &[0.03], 0.02),
        Target::Unbounded,
    ),
    ("128, 3%, 1%", PLAIN, Target::AtLeast(95.0)),
    (
        "The same, and 15% do not build",
        History {
            broken: 0.15,
            ..PLAIN
        },
        Target::AtLeast(95.0),
    ),
    (
        "128, steps of 3% and 2%, 1%",
        one_step(128, &[0.03, 0.02], 0.01),
        Target::AtLeast(90.0),
    ),
    (
        "128, steps of 20%, 3% and −5%, 1%",
        one_step(128, &[0.2, 0.03, -0.05], 0.01),
        Target::AtLeast(90.0),
    ),
    (
        "18, steps of 18.7% and 4.5%, 0.2%",
        one_step(18, &[0.187, 0.045], 0.002),
        Target::AtLeast(95.0),
    ),
    (
        "128, a 5% slope, 1%",
        History {
            slope: 0.05,
            steps: &[],
            ..PLAIN
        },
        Target::AtLeast(90.0),
    ),
    (
        "16, a 40% slope, 0.5%",
        History {
            slope: 0.4,
            ..one_step(16, &[], 0.005)
        },
        Target::AtLeast(90.0),
    ),
    (
        "128, no change, 1%",
        one_step(128, &[], 0.01),
        Target::AtLeast(95.0),
    ),
    (
        "128, 3%, on a warming card",
        History {
            noise: Noise::Warming,
            ..PLAIN
        },
        Target::AtLeast(95.0),
    ),
    (
        "128, 3%, with 1 launch in 10 slower by 10 to 30%",
        History {
            noise: Noise::OddLaunches,
            ..PLAIN
        },
        Target::Unbounded,
    ),
    (
        "128, 3%, 1%, and 1% of layout noise in each build",
        History {
            layout: 0.01,
            ..PLAIN
        },
        Target::Unbounded,
    ),
    (
        "The same at 0.2% noise",
        History {
            layout: 0.01,
            ..one_step(128, &[0.03], 0.002)
        },
        Target::Unbounded,
    ),
    (
        "The same with a 30% step",
        History {
            layout: 0.01,
            ..one_step(128, &[0.3], 0.002)
        },
        Target::Unbounded,
    ),
];

pub const OF_EACH_HISTORY: [&str; 5] = [
    "A wrong commit",
    "The right answer",
    "Undecided",
    "Builds",
    "Launches",
];

/// A fake `SearchLab` for bisection. It simulates comparisons from each commit's known speed, and
/// tracks which commits would have been built.
struct MadeUp<N> {
    /// The true speed of each commit, or `None` if the commit does not build.
    speeds: Vec<Option<f64>>,
    noise: N,
    random: fastrand::Rng,
    built: BTreeSet<usize>,
}

fn position(commit: &Commit) -> usize {
    commit.id.parse().expect("a number")
}

impl<N: FnMut() -> f64> Lab for MadeUp<N> {
    async fn compare(
        &mut self,
        commits: &[Commit],
        aim: Option<Aim>,
        time: Duration,
    ) -> anyhow::Result<Attempt> {
        let mut speeds = Vec::new();
        for (side, commit) in commits.iter().enumerate() {
            self.built.insert(position(commit));
            match self.speeds[position(commit)] {
                Some(speed) => speeds.push(speed),
                None => return Ok(Attempt::NotBuilt(side, "does not build".into())),
            }
        }
        let schedule = Schedule::Adaptive {
            precision_pct: None,
            max_time: Some(time),
        };
        let spec = RunSpec {
            aim,
            schedule,
            ..RunSpec::default()
        };
        let planned = planned_with_seed(commits.len(), spec, self.random.u64(..));
        let record = run_planned(
            planned,
            |request| Ok(vec![speeds[request.side.0] * (self.noise)()]),
            |_, _| {},
        );
        Ok(Attempt::Measured(record.into()))
    }

    async fn branch(&mut self, _: &Commit, _: &Commit) -> anyhow::Result<Vec<Commit>> {
        unreachable!("these histories have no merge")
    }
}

/// The outcome of bisecting one simulated history, with the true answer to check it against.
pub struct Bisected {
    pub search: Search,
    pub builds: usize,
    /// The positions of the commits that really changed the speed.
    pub culprits: BTreeSet<usize>,
}

/// Bisects commits with the given true speeds, where `None` is a commit that does not build.
/// Returns the search and the number of commits built.
pub fn bisect_speeds(
    speeds: Vec<Option<f64>>,
    noise: Noise,
    seed: u64,
    time: Duration,
) -> (Search, usize) {
    let commit = |position: usize| Commit {
        id: format!("{position:07}"),
        ..Commit::default()
    };
    let commits = (0..speeds.len()).map(commit).collect();
    let mut lab = MadeUp {
        speeds,
        noise: noise.stream(seed),
        random: seeded(!seed),
        built: BTreeSet::new(),
    };
    let search = Search {
        margin_pct: 1.0,
        ..Search::default()
    };
    let mut searcher = Searcher::new(search, &mut lab, None, time);
    let _ = searcher
        .bisect(commits, Afterwards::default())
        .now_or_never()
        .expect("nothing here waits");
    (searcher.search, lab.built.len())
}

impl History {
    pub fn bisected(&self, seed: u64) -> Bisected {
        let mut random = seeded(seed ^ 0xb15ec7);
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
            let builds = at == 0 || at == last || random.f64() >= self.broken;
            builds.then(|| level * (self.layout * normal(&mut random)).exp())
        };
        let speeds = (0..self.commits).map(speed).collect();
        let (search, builds) = bisect_speeds(speeds, self.noise, seed, USUAL_TIME);
        Bisected {
            search,
            builds,
            culprits: step_positions.into_iter().collect(),
        }
    }

    /// Bisects `trials` random histories with these parameters. Returns one statistic for each of
    /// `HISTORY_COLUMNS`, in that order; `right` is the target for finding the right answer.
    pub fn figures(&self, right: Target, trials: u64) -> [Figure; 5] {
        let outcome = |seed| {
            let it = self.bisected(seed);
            let stretches = &it.search.course.stretches;
            let holds = |stretch: &&bench_core::model::Stretch| {
                it.culprits
                    .range(position(&stretch.from) + 1..=position(&stretch.to))
                    .count()
            };
            let named = Vec::from_iter(
                stretches
                    .iter()
                    .filter(|it| matches!(it.profile, Profile::Step | Profile::Range)),
            );
            let is_wrong = named.iter().any(|stretch| holds(stretch) == 0);
            let is_gradual = stretches.iter().any(|it| it.profile == Profile::Gradual);
            let is_undecided = stretches
                .iter()
                .any(|it| matches!(it.profile, Profile::Undecided(Doubt::Time | Doubt::Scatter)));
            let is_right = !is_wrong
                && named.iter().map(holds).sum::<usize>() == it.culprits.len()
                && is_gradual == (self.slope != 0.0)
                && (!is_undecided || self.layout > 0.0);
            let launches: usize = it
                .search
                .records()
                .map(|it| it.measurements.launches.len())
                .sum();
            ([is_wrong, is_right, is_undecided], [it.builds, launches])
        };
        let outcomes = Vec::from_iter((0..trials).map(outcome));
        let share =
            |target, index: usize| Figure::share(target, outcomes.iter().map(|it| it.0[index]));
        let median =
            |max, index: usize| Figure::median(max, outcomes.iter().map(|it| it.1[index] as f64));
        let is_one_step = self.steps.len() == 1 && self.broken + self.layout == 0.0;
        let max_builds = if is_one_step {
            (self.commits as f64).log2().ceil() + 3.0
        } else {
            f64::INFINITY
        };
        [
            share(Target::AtMost(2.0), 0),
            share(right, 1),
            share(Target::Unbounded, 2),
            median(max_builds, 0),
            median(f64::INFINITY, 1),
        ]
    }
}

pub const INTERVALS: &[(&str, Calibrate)] = &[(
    "A 3% step at 1% noise: its interval holds the truth",
    |trials| {
        let holds = |seed| {
            let search = PLAIN.bisected(seed).search;
            let step = search
                .course
                .stretches
                .into_iter()
                .find(|it| it.profile == Profile::Step)?;
            Some(step.link.interval?.contains(3.0))
        };
        Figure::share(Target::AtLeast(94.0), (0..trials / 10).filter_map(holds))
    },
)];
