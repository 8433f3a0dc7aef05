//! A bisection or a history: the comparisons that it made, and what they show.

use super::aim::Question;
use super::link::{Doubt, Link};
use super::metric::Better;
use super::record::Record;
use serde::{Deserialize, Serialize};

/// A branch's commits take the place of its merge where they explain this much of it.
const EXPLAINED: f64 = 0.75;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Search {
    pub kind: SearchKind,
    pub id: String,
    pub bench_version: String,
    pub started: String,
    pub command: String,
    pub program: String,
    pub ends: [Commit; 2],
    /// From the first end, which does not count.
    pub commits: usize,
    pub margin_pct: f64,
    /// Known after the first comparison.
    pub followed: Option<Followed>,
    pub course: Course,
    pub broken: Vec<Broken>,
    /// In words, since they are about comparisons that no report shows.
    pub warnings: Vec<String>,
    /// As in a comparison's plan.
    pub alignment_flag: Option<String>,
    pub is_finished: bool,
    /// Stored beside the rest, each record in its own format.
    #[serde(skip)]
    pub trials: Vec<Trial>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SearchKind {
    #[default]
    Bisection,
    History,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    /// As git would take it, such as `main~3`.
    pub name: String,
    pub subject: String,
    pub is_merge: bool,
    /// The recipe's timer files that it changed.
    pub changed_timers: Vec<String>,
}

/// The row whose changes are sought.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Followed {
    pub name: String,
    pub unit: String,
    pub better: Better,
    /// Where we chose it: how many rows there were, and the others that changed, the most first.
    pub chosen_among: Option<(usize, Vec<String>)>,
}

/// A commit that does not build, does not run, or lacks the row.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Broken {
    pub commit: Commit,
    pub cause: String,
}

/// The speed along a line of commits.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Course {
    pub waypoints: Vec<Waypoint>,
    /// Each begins where the last one ended.
    pub stretches: Vec<Stretch>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Waypoint {
    pub commit: Commit,
    pub position: usize,
    pub value: f64,
    /// These two are absent on the first.
    pub since_the_first: Option<Link>,
    pub since_the_last: Option<Link>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stretch {
    pub from: Commit,
    pub to: Commit,
    pub commits: usize,
    pub link: Link,
    pub profile: Profile,
    /// Where an unfinished search had narrowed it to, without confirming that.
    pub likely: Option<[Commit; 2]>,
    /// The branch that a guilty merge brought in.
    pub branch: Option<Course>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    Level,
    /// Its one commit made the change.
    Step,
    /// Its inner commits could not be measured, or in a history were not.
    Range,
    Gradual,
    Undecided(Doubt),
}

/// One comparison that a search asked for.
#[derive(Debug, Clone)]
pub struct Trial {
    /// Of its sides.
    pub ids: Vec<String>,
    /// Absent for an ordinary comparison, which names the kernels.
    pub question: Option<Question>,
    pub attempt: Attempt,
}

#[derive(Debug, Clone)]
pub enum Attempt {
    Measured(Box<Record>),
    /// Which of the sides, and why.
    NotBuilt(usize, String),
}

impl Commit {
    pub fn short(&self) -> &str {
        self.id.get(..7).unwrap_or(&self.id)
    }
}

impl Trial {
    pub fn record(&self) -> Option<&Record> {
        match &self.attempt {
            Attempt::Measured(record) => Some(record),
            Attempt::NotBuilt(..) => None,
        }
    }
}

impl Stretch {
    pub fn is_a_change(&self) -> bool {
        matches!(
            self.profile,
            Profile::Step | Profile::Range | Profile::Gradual
        )
    }

    /// The changes within a merge's branch, if they account for it.
    pub fn within_the_merge(&self) -> Option<Vec<&Stretch>> {
        let stretches = self.branch.as_ref()?.stretches.iter();
        let changes = Vec::from_iter(stretches.filter(|it| it.is_a_change()));
        let share = changes.iter().map(|it| it.link.change()).sum::<f64>() / self.link.change();
        (EXPLAINED..1.0 / EXPLAINED)
            .contains(&share)
            .then_some(changes)
    }
}

impl Search {
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.trials.iter().filter_map(Trial::record)
    }

    /// Whether measuring for longer could tell more.
    pub fn wants_more_time(&self) -> bool {
        let wants = |course: &Course| {
            let mut stretches = course.stretches.iter();
            stretches.any(|it| it.profile == Profile::Undecided(Doubt::Time))
        };
        let mut branches = self.course.stretches.iter().flat_map(|it| &it.branch);
        wants(&self.course) || branches.any(wants)
    }
}
