//! Has comparisons made: within the time, round broken commits, and none twice.

use super::line::Line;
use super::map::Survey;
use crate::model::{
    Aim, Attempt, Broken, Commit, Comparison, Completion, Followed, MetricId, Question, Record,
    Row, Search, SideId, Trial,
};
use crate::{refusal, text, words};
use std::collections::BTreeSet;
use std::mem::discriminant;
use std::time::Duration;

/// For all of a search's measuring. Builds take none of it.
pub const USUAL_TIME: Duration = Duration::from_secs(3600);
/// For a commit that has worked before.
const RETRIES: usize = 2;
const ROWS_LISTED: usize = 20;

/// The seam between a search and whatever builds and measures.
#[allow(async_fn_in_trait)] // Everything runs on one thread.
pub trait Lab {
    /// Without an aim, an ordinary comparison with a table of kernels.
    async fn compare(
        &mut self,
        commits: &[Commit],
        aim: Option<Aim>,
        time: Duration,
    ) -> anyhow::Result<Attempt>;

    /// The line from where the branch that `merge` brought in left the one that `parent` is on.
    async fn branch(&mut self, parent: &Commit, merge: &Commit) -> anyhow::Result<Vec<Commit>>;

    /// After each new comparison.
    fn keep(&mut self, _search: &Search) {}
}

#[derive(Debug)]
pub enum Stop {
    CutShort,
    OutOfTime,
    Failed(anyhow::Error),
}

pub struct Searcher<'a, L> {
    pub search: Search,
    pub(super) lab: &'a mut L,
    /// As the user named it, until the first comparison has shown the rows.
    metric: Option<String>,
    /// Of a search that did not finish. Asked for again in the same order, they lead to where it was.
    earlier: Vec<Trial>,
    time_left: Duration,
}

impl<'a, L: Lab> Searcher<'a, L> {
    pub fn new(search: Search, lab: &'a mut L, metric: Option<String>, time: Duration) -> Self {
        Searcher {
            search,
            lab,
            metric,
            earlier: Vec::new(),
            time_left: time,
        }
    }

    /// Returns how many of them need not be made again.
    pub fn go_on_from(&mut self, mut earlier: Vec<Trial>) -> usize {
        let has_its_answer = |record: &Record| {
            let measurements = &record.measurements;
            measurements.completion == Completion::Finished && !measurements.ran_out_of_time()
        };
        earlier.retain(|trial| trial.record().is_none_or(has_its_answer));
        self.earlier = earlier;
        self.earlier.len()
    }

    /// It may take this `share` of the time that is left.
    pub(super) async fn trial(
        &mut self,
        commits: &[Commit],
        question: Option<Question>,
        share: f64,
    ) -> Result<Attempt, Stop> {
        let ids = Vec::from_iter(commits.iter().map(|it| it.id.clone()));
        let kind = |question: &Option<Question>| question.as_ref().map(discriminant);
        let is_it = |it: &Trial| it.ids == ids && kind(&it.question) == kind(&question);
        if let Some(place) = self.earlier.iter().position(is_it) {
            let trial = self.earlier.remove(place);
            self.search.trials.push(trial.clone());
            return Ok(trial.attempt);
        }
        if self.time_left.is_zero() {
            return Err(Stop::OutOfTime);
        }
        let aim = question.map(|question| Aim {
            metric: self.metric.clone(),
            question,
        });
        let time = self.time_left.mul_f64(share);
        let attempt = self
            .lab
            .compare(commits, aim, time)
            .await
            .map_err(Stop::Failed)?;
        if let Attempt::Measured(record) = &attempt {
            let spent = Duration::from_secs_f64(record.measurements.seconds);
            self.time_left = self.time_left.saturating_sub(spent);
        }
        self.search.trials.push(Trial {
            ids,
            question,
            attempt: attempt.clone(),
        });
        self.lab.keep(&self.search);
        Ok(attempt)
    }

    /// `None` if one of the commits has proved to be broken. A survey that was cut short comes back too.
    pub(super) async fn measure(
        &mut self,
        line: &mut Line,
        points: &BTreeSet<usize>,
        question: Question,
        share: f64,
    ) -> Result<Option<Survey>, Stop> {
        let points = Vec::from_iter(points.iter().copied());
        let commits = Vec::from_iter(points.iter().map(|it| line.commits[*it].clone()));
        let mut retries = 0;
        loop {
            let faults = match self.trial(&commits, Some(question), share).await? {
                Attempt::NotBuilt(side, cause) => vec![(side, cause)],
                Attempt::Measured(record) => match self.read(&record)? {
                    Ok(metric) => {
                        line.working.extend(&points);
                        let measurements = record.measurements;
                        return Ok(Some(Survey {
                            points,
                            measurements,
                            metric,
                        }));
                    }
                    Err(faults) => faults,
                },
            };
            let mut has_found_one = false;
            for (side, cause) in faults {
                let (position, commit) = (points[side], commits[side].clone());
                let has_worked = line.working.contains(&position);
                if has_worked && retries < RETRIES {
                    tracing::warn!(
                        "{} worked before, so this comparison starts again",
                        commit.short()
                    );
                } else if has_worked {
                    let error = anyhow::anyhow!(
                        "{} keeps failing, although it worked before: {cause}",
                        commit.short()
                    );
                    return Err(Stop::Failed(error));
                } else if position == 0 || position == line.last() {
                    let error = anyhow::anyhow!(
                        "both ends must work; choose another in place of {}: {cause}",
                        commit.name
                    );
                    return Err(Stop::Failed(error));
                } else {
                    tracing::info!("stepping round {}", commit.short());
                    let cause = cause.lines().next().unwrap_or_default().to_owned();
                    self.search.broken.push(Broken { commit, cause });
                    has_found_one = line.broken.insert(position);
                }
            }
            if has_found_one {
                return Ok(None);
            }
            retries += 1;
        }
    }

    /// The row to follow, or else each side that did not give it, with the cause.
    fn read(&mut self, record: &Record) -> Result<Result<MetricId, Vec<(usize, String)>>, Stop> {
        let measurements = &record.measurements;
        let is_cut_short = measurements.completion == Completion::CutShort;
        if !measurements.failures.is_empty() && !is_cut_short {
            let cause = |side: SideId, message: &str| {
                let title = format!("{side}, {}: ", measurements.plan.sides[side].title());
                (side.0, message.trim_start_matches(&title).to_owned())
            };
            return Ok(Err(measurements
                .failures
                .iter()
                .map(|it| cause(it.side, &it.message))
                .collect()));
        }
        let metric = match self.follow(record) {
            _ if is_cut_short && record.assessment.compared().next().is_none() => {
                return Err(Stop::CutShort);
            }
            metric => metric.map_err(Stop::Failed)?,
        };
        let has_it = |side: SideId| {
            measurements
                .measured()
                .any(|it| it.side == side && it.sample(metric).is_some())
        };
        // The comparison stops at the first round that lacks it.
        let name = &measurements.metrics[metric].name;
        let lacking = measurements
            .plan
            .sides
            .keys()
            .filter(|side| !is_cut_short && !has_it(*side));
        let faults = Vec::from_iter(lacking.map(|side| (side.0, format!("gives no `{name}`"))));
        self.note_warnings(record);
        Ok(if faults.is_empty() {
            Ok(metric)
        } else {
            Err(faults)
        })
    }

    pub(super) fn note_warnings(&mut self, record: &Record) {
        let sides = record.plan().sides.iter_enumerated();
        let sides =
            Vec::from_iter(sides.map(|(id, side)| format!("{id} is {}", side.short_commit())));
        for warning in words::run_warnings(record) {
            if !self
                .search
                .warnings
                .iter()
                .any(|it| it.starts_with(&warning))
            {
                self.search
                    .warnings
                    .push(format!("{warning} ({})", sides.join(", ")));
            }
        }
    }

    fn follow(&mut self, record: &Record) -> anyhow::Result<MetricId> {
        let metrics = &record.measurements.metrics;
        let aim = Aim {
            metric: self.metric.clone(),
            question: Question::Links,
        };
        let (id, chosen_among) =
            match (aim.metric_among(metrics), &self.metric, &ranked(record)[..]) {
                (Some(id), ..) => (id, None),
                (None, None, all @ [(first, _), rest @ ..]) => {
                    let changed = rest.iter().filter(|(_, has_changed)| *has_changed);
                    let names = changed.map(|(id, _)| metrics[*id].name.clone()).collect();
                    (*first, Some((all.len(), names)))
                }
                (None, None, []) => {
                    anyhow::bail!("the ends have no row in common; choose closer ones")
                }
                (None, Some(name), _) => {
                    let names = Vec::from_iter(
                        metrics
                            .iter()
                            .take(ROWS_LISTED)
                            .map(|it| text::printable(&it.name)),
                    );
                    let more = if metrics.len() > ROWS_LISTED {
                        ", and more that `bench try` shows"
                    } else {
                        ""
                    };
                    return Err(refusal!(
                        "--metric `{name}` names no single row; they are: {}{more}",
                        names.join(", ")
                    ));
                }
            };
        let metric = &metrics[id];
        if self.search.followed.is_none() {
            if chosen_among.is_some() {
                tracing::info!("following `{}`; --metric picks another row", metric.name);
            }
            self.metric = Some(metric.name.clone());
            self.search.alignment_flag = record.plan().alignment_flag.map(String::from);
            self.search.followed = Some(Followed {
                name: metric.name.clone(),
                unit: metric.unit.clone(),
                better: metric.better,
                chosen_among,
            });
        }
        Ok(id)
    }
}

/// The primary rows, each with whether it has changed. Those that have come first, by the size of
/// that, and then the others by what they may hide.
fn ranked(record: &Record) -> Vec<(MetricId, bool)> {
    let weight = |(row, it): (&Row, &Comparison)| {
        let has_changed = it.interval.is_some_and(|it| !it.contains(0.0))
            && it.delta_pct.abs() > record.plan().margin_pct;
        let size = match it.interval {
            Some(interval) if !has_changed => interval.high_pct.max(-interval.low_pct),
            _ => (it.delta_pct / 100.0).ln_1p().abs(),
        };
        (row.metric, has_changed, size)
    };
    let primary = record
        .assessment
        .compared()
        .filter(|(row, _)| record.measurements.metrics[row.metric].primary);
    let mut rows = Vec::from_iter(primary.map(weight));
    rows.sort_by(|one, other| other.1.cmp(&one.1).then(other.2.total_cmp(&one.2)));
    let mut seen = BTreeSet::new();
    rows.into_iter()
        .filter(|row| seen.insert(row.0))
        .map(|row| (row.0, row.1))
        .collect()
}
