//! The state and result of a search, which is a bisection or a history over a range of commits. It
//! holds both the comparisons made and the conclusions drawn, so that a saved search can be
//! reported or resumed.

use super::commit_delta::{CommitDelta, UndecidedReason};
use super::finding::Finding;
use super::launch_error::LaunchError;
use super::metric::BetterDirection;
use super::record::Record;
use super::search_goal::SearchQuestion;
use super::software::Software;
use serde::{Deserialize, Serialize};

/// A merge's change is attributed to the commits of its branch if they explain at least this share
/// of it.
const MIN_EXPLAINED_SHARE: f64 = 0.75;

/// A bisection or a history over a range of commits: the comparisons made so far, and what they
/// show.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Search {
    pub kind: SearchKind,
    pub id: String,
    pub bench_version: String,
    pub started: String,
    pub command: String,
    pub program: String,
    /// The oldest and the newest commit of the range.
    pub ends: [Commit; 2],
    /// The number of commits in the range, not counting the oldest.
    pub commits: usize,
    pub margin_pct: f64,
    /// The metric that the search tracks. It is `None` until the first comparison has been made.
    #[serde(rename = "followed")]
    pub tracked_metric: Option<TrackedMetric>,
    /// What the search has found out about the speed along the range.
    #[serde(rename = "course")]
    pub timeline: CommitTimeline,
    /// The commits that could not be measured. The `store` module saves them separately, each with
    /// the sentence that describes its failure.
    #[serde(skip)]
    pub broken: Vec<BrokenCommit>,
    /// The search's warnings. They include those of its comparisons, because a search's report does
    /// not show the comparisons themselves. The `store` module saves them separately, each with its
    /// sentence.
    #[serde(skip)]
    pub warnings: Vec<SearchWarning>,
    /// A compiler flag that aligns functions, which reports suggest as a test for the effects of
    /// code layout. It is `None` unless the build makes native CPU code and does not align it
    /// already.
    pub alignment_flag: Option<String>,
    pub is_finished: bool,
    /// The comparisons made. They are serialised separately, because each record has its own
    /// versioned format.
    #[serde(skip)]
    pub comparisons: Vec<SearchComparison>,
}

/// Whether a search looks for the commits that changed the speed (a bisection), or charts the speed
/// along a range (a history).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SearchKind {
    #[default]
    Bisection,
    History,
}

/// A git commit in the range of a bisection or a history, or a release of a package in its place.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    /// The id that git gives it, or for a release a requirement such as `numpy==2.0.0`.
    pub id: String,
    /// A name that git accepts for the commit, such as `main~3`.
    pub name: String,
    pub subject: String,
    pub is_merge: bool,
    /// The files among the recipe's `timer_files` that this commit changed.
    pub changed_timers: Vec<String>,
    /// For a release, what to install, as `--with` takes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packages: Option<String>,
}

/// The metric whose changes a bisection or a history looks for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TrackedMetric {
    pub name: String,
    pub unit: String,
    pub better: BetterDirection,
    /// Set if bench chose the metric itself: the number of metrics to choose from, and the names of
    /// the others that changed, largest change first.
    pub chosen_among: Option<(usize, Vec<String>)>,
}

/// A commit that could not be measured, because it does not build, does not run, or lacks the
/// tracked metric.
#[derive(Debug, Clone)]
pub struct BrokenCommit {
    pub commit: Commit,
    pub failure: CommitFailure,
}

/// Why a bisection or a history could not measure a commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum CommitFailure {
    /// The build failed. `quoted` holds the last lines of its output.
    NotBuilt {
        cause: String,
        quoted: Vec<String>,
    },
    LaunchFailed {
        error: LaunchError,
    },
    /// The program ran, but did not report the metric that the search tracks.
    LacksMetric {
        name: String,
    },
    /// A failure that is known only by its message, as in a search that was saved without typed
    /// values.
    #[serde(skip)]
    Sentence(String),
}

/// A warning about a bisection or a history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum SearchWarning {
    /// A warning from one of the search's comparisons. `commits` holds the short commit id of each
    /// of that comparison's sides.
    FromComparison {
        finding: Finding,
        commits: Vec<String>,
    },
    /// The branch that the commit `merge` merged gave no result.
    BranchNotSearched { merge: String, cause: String },
    /// The packages that `release` moved could not be measured one at a time.
    PackagesNotSeparated { release: String, cause: String },
    /// A warning that is known only by its sentence, as in a search that was saved without typed
    /// values.
    #[serde(skip)]
    Sentence(String),
}

/// How a metric develops along a line of commits: the commits that were measured, and the spans
/// into which the line is divided.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CommitTimeline {
    #[serde(rename = "waypoints")]
    pub measured_commits: Vec<MeasuredCommit>,
    /// Consecutive spans, each of which begins where the previous one ends.
    #[serde(rename = "stretches")]
    pub spans: Vec<CommitSpan>,
}

/// A commit that a search measured, with its value and its change from earlier commits.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MeasuredCommit {
    pub commit: Commit,
    /// The commit's index in the line of commits.
    pub position: usize,
    pub value: f64,
    /// The change since the first measured commit, or `None` for that commit itself.
    #[serde(rename = "since_the_first")]
    pub since_first: Option<CommitDelta>,
    /// The change since the previous measured commit, or `None` for the first.
    #[serde(rename = "since_the_last")]
    pub since_previous: Option<CommitDelta>,
}

/// A range of consecutive commits in a search's result, with the change measured across it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CommitSpan {
    pub from: Commit,
    pub to: Commit,
    /// The number of commits after `from`, up to and including `to`.
    pub commits: usize,
    /// The change from `from` to `to`.
    #[serde(rename = "link")]
    pub delta: CommitDelta,
    /// How the change is distributed over the commits.
    #[serde(rename = "profile")]
    pub pattern: ChangePattern,
    /// The unconfirmed range to which an unfinished search had narrowed the change.
    #[serde(rename = "likely")]
    pub likely_range: Option<[Commit; 2]>,
    /// The search's result inside the merged branch, if a merge commit made the change, or among the
    /// `package_steps`, if a release did.
    pub branch: Option<CommitTimeline>,
    /// The way from the release `from` to `to`, if that moved other packages too. Each step after the
    /// first moves one package.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub package_steps: Vec<Commit>,
}

/// The part of a release's change that is due to some of the packages that it moved.
pub struct PackageShare<'a> {
    /// The packages, each at its new version. There are several if they were not told apart.
    pub packages: &'a [Commit],
    pub span: &'a CommitSpan,
    pub share_pct: f64,
}

/// How a metric changes across a span of commits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangePattern {
    /// No change beyond the margin was found.
    #[serde(rename = "level")]
    Unchanged,
    /// The span is a single commit, which made the change.
    Step,
    /// The change is somewhere in the span. The commits inside could not be measured or, in a
    /// history, were not.
    Range,
    /// The change is spread over many commits.
    Gradual,
    Undecided(UndecidedReason),
}

/// One comparison of commits that a bisection or a history asked for, with its outcome.
#[derive(Debug, Clone)]
pub struct SearchComparison {
    /// The commit id of each side.
    pub commit_ids: Vec<String>,
    /// What the comparison had to find out. It is `None` for an ordinary comparison, which a search
    /// makes to find the kernels that changed.
    pub question: Option<SearchQuestion>,
    pub outcome: SearchComparisonOutcome,
}

/// The outcome of one of a search's comparisons: a record, or a build failure.
#[derive(Debug, Clone)]
pub enum SearchComparisonOutcome {
    Measured(Box<Record>),
    /// The side with this index failed to build, for this reason.
    SideNotBuilt(usize, CommitFailure),
}

impl Commit {
    /// Returns the release that `requirement` names, which is installed as `packages` says.
    pub fn release(requirement: String, packages: String) -> Commit {
        Commit {
            id: requirement.clone(),
            name: requirement,
            packages: Some(packages),
            ..Commit::default()
        }
    }

    pub fn short(&self) -> &str {
        let cut = self.id.get(..7).filter(|_| self.packages.is_none());
        cut.unwrap_or(&self.id)
    }

    /// Returns the package and the version, if this is a release.
    pub fn package_and_version(&self) -> Option<(&str, &str)> {
        self.packages.as_ref().and(self.id.split_once("=="))
    }
}

impl SearchComparison {
    pub fn record(&self) -> Option<&Record> {
        match &self.outcome {
            SearchComparisonOutcome::Measured(record) => Some(record),
            SearchComparisonOutcome::SideNotBuilt(..) => None,
        }
    }
}

impl CommitSpan {
    pub fn is_a_change(&self) -> bool {
        matches!(
            self.pattern,
            ChangePattern::Step | ChangePattern::Range | ChangePattern::Gradual
        )
    }

    /// Returns the spans of the merged branch that hold a change, if together they account for the
    /// merge's change.
    pub fn changes_in_merged_branch(&self) -> Option<Vec<&CommitSpan>> {
        let branch = self
            .branch
            .as_ref()
            .filter(|_| self.package_steps.is_empty());
        let spans = branch?.spans.iter();
        let changes = Vec::from_iter(spans.filter(|it| it.is_a_change()));
        let share =
            changes.iter().map(|it| it.delta.log_ratio()).sum::<f64>() / self.delta.log_ratio();
        (MIN_EXPLAINED_SHARE..1.0 / MIN_EXPLAINED_SHARE)
            .contains(&share)
            .then_some(changes)
    }

    /// Divides a release's change among the packages that it moved, the largest share first.
    pub fn package_shares(&self) -> Vec<PackageShare<'_>> {
        let spans = self.branch.as_ref().map_or(&[][..], |it| &it.spans);
        let total: f64 = spans.iter().map(|it| it.delta.log_ratio()).sum();
        let mut rest = self.package_steps.get(1..).unwrap_or_default();
        let share = |span| {
            let span: &CommitSpan = span;
            Some(PackageShare {
                packages: rest.split_off(..span.commits)?,
                span,
                share_pct: 100.0 * span.delta.log_ratio() / total,
            })
        };
        let mut shares = Vec::from_iter(spans.iter().map_while(share));
        // Shares of a change that was not seen again would be noise divided by noise.
        shares.retain(|_| total / self.delta.log_ratio() > 0.5);
        shares.sort_by(|one, other| other.share_pct.total_cmp(&one.share_pct));
        shares
    }
}

impl Search {
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.comparisons.iter().filter_map(SearchComparison::record)
    }

    /// Returns the word for what is searched: `commit` or `release`.
    pub fn noun(&self) -> &'static str {
        match self.ends[0].packages {
            Some(_) => "release",
            None => "commit",
        }
    }

    /// Returns the software that both ends of `span` used in one survey, if that is known.
    pub fn software_across(&self, span: &CommitSpan) -> Option<[&Software; 2]> {
        let all = self.comparisons.iter();
        let mut surveys = all.filter(|it| it.question == Some(SearchQuestion::ConsecutiveChanges));
        surveys.find_map(|comparison| {
            let measurements = &comparison.record()?.measurements;
            let of = |end: &Commit| {
                let side = comparison.commit_ids.iter().position(|it| *it == end.id)?;
                (measurements.software.raw.get(side)).filter(|_| measurements.failures.is_empty())
            };
            Some([of(&span.from)?, of(&span.to)?])
        })
    }

    /// Whether any span is undecided for lack of time.
    pub fn wants_more_time(&self) -> bool {
        let lacks_time = |timeline: &CommitTimeline| {
            let mut spans = timeline.spans.iter();
            spans.any(|it| it.pattern == ChangePattern::Undecided(UndecidedReason::TooImprecise))
        };
        let mut branches = self.timeline.spans.iter().flat_map(|it| &it.branch);
        lacks_time(&self.timeline) || branches.any(lacks_time)
    }

    /// Whether the time limit has stopped any of its comparisons.
    pub fn ran_out_of_time(&self) -> bool {
        self.records().any(|it| it.measurements.ran_out_of_time())
    }
}
