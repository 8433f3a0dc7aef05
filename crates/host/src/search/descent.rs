//! Narrows a change down to a few suspected commits, by repeatedly measuring the middle commit.
//! These quick comparisons only steer the search. The reported values come from measuring the
//! suspects again afterwards, which is called a survey.

use super::map::{Gap, Map};
use super::profiles::Profiles;
use super::searcher::{Lab, Searcher, Stop};
use bench_core::model::{Completion, Course, Question, Search, SearchKind};
use std::collections::BTreeSet;

/// The share of the remaining time that one halving step of a bisection may take.
pub const FOR_A_HALF: f64 = 0.25;
/// If a middle commit differs from both ends by this many standard errors, each half of the range
/// holds a change.
const SURPRISING: f64 = 2.5;
/// The most middle commits that are added to a survey because both of their halves held a change.
const MOST_SURPRISES: usize = 12;
/// The most suspected commits, each with its neighbours, that are confirmed in one survey.
const MOST_SUSPECTS: usize = 3;

/// A change smaller than this many margins may be a gradual slope, which halving would lose in the
/// noise. If the first middle commit splits such a change about evenly, the range's quarters are
/// measured at once instead.
const FAINT_SLOPE: f64 = 8.0;
/// A middle commit splits a change evenly if its share of the change is within this distance of
/// 0.5.
const NEARLY_HALF: f64 = 0.25;

/// A change must be at least this many margins to be obvious, meaning that single rounds can follow
/// it.
const PLAIN_MARGINS: f64 = 3.0;
/// An obvious change must also be at least this many standard deviations of one round's result.
const PLAIN_SCATTERS: f64 = 5.0;

/// A change that seems to lie between the commits at positions `from` and `to`. The change and its
/// standard error are log ratios.
#[derive(Clone, Copy)]
struct Lead {
    from: usize,
    to: usize,
    change: f64,
    error: f64,
}

/// A significant change that was seen in the half of a range that the bisection did not follow.
struct Surprise {
    /// The position of the commit at which the range was split.
    middle: usize,
    lead: Lead,
}

/// The outcome of narrowing one change down by halving.
struct Descent {
    /// The positions of the commits to measure next, to confirm the outcome.
    points: BTreeSet<usize>,
    /// The size of the change, as a log ratio, if it was narrowed down to one suspect. Otherwise 0.
    step: f64,
    /// The changes seen in halves that were not followed, the most recent first.
    surprises: Vec<Surprise>,
}

/// Returns the margin, the smallest change that matters, as a log ratio.
fn margin(map: &Map) -> f64 {
    (map.margin_pct / 100.0).ln_1p()
}

impl<L: Lab> Searcher<'_, L> {
    /// Narrows down the change in `gap`, and returns the positions of the commits to measure next
    /// for confirmation. Other obvious changes that turn up are narrowed down too, because that
    /// costs less than confirming each in a survey of its own.
    pub(super) async fn descend(
        &mut self,
        map: &mut Map,
        gap: &Gap,
        result_slot: impl Fn(&mut Search) -> &mut Course,
    ) -> Result<BTreeSet<usize>, Stop> {
        let obvious_size =
            (PLAIN_MARGINS * margin(map)).max(PLAIN_SCATTERS * gap.link.variance.sqrt());
        let mut pending = vec![Lead {
            from: gap.from,
            to: gap.to,
            change: gap.link.change(),
            error: gap.link.leeway() / SURPRISING,
        }];
        let (mut positions, mut middles) = (BTreeSet::new(), Vec::new());
        let mut suspects = pending.len();
        while let Some(suspected) = pending.pop() {
            let narrowed = self.halve(map, gap, suspected, &result_slot).await?;
            positions.extend(narrowed.points);
            for Surprise {
                middle,
                lead: suspected,
            } in narrowed.surprises
            {
                // Only changes smaller than the step that was found are followed. Larger ones
                // suggest a slope, where each skipped half holds more than the one commit reached.
                if suspects < MOST_SUSPECTS
                    && (obvious_size..narrowed.step).contains(&suspected.change.abs())
                {
                    suspects += 1;
                    pending.push(suspected);
                } else {
                    middles.push(middle);
                }
            }
        }
        positions.extend(middles.into_iter().take(MOST_SURPRISES));
        Ok(positions)
    }

    /// Halves the range of `suspected` until it cannot be narrowed, or the change is too faint to
    /// follow. Each middle commit is compared with the start of the remaining range, in shared
    /// rounds.
    async fn halve(
        &mut self,
        map: &mut Map,
        gap: &Gap,
        mut suspected: Lead,
        result_slot: impl Fn(&mut Search) -> &mut Course,
    ) -> Result<Descent, Stop> {
        let (margin, variance) = (margin(map), gap.link.variance);
        let is_whole = |suspected: Lead| [suspected.from, suspected.to] == [gap.from, gap.to];
        let is_the_largest = is_whole(suspected);
        let mut surprises = Vec::new();
        while let Some(middle) = map.line.between(suspected.from, suspected.to) {
            let Some((early, late)) = self.split(map, suspected, middle, variance).await? else {
                continue;
            };
            let is_even = (early.change / suspected.change - 0.5).abs() < NEARLY_HALF;
            if is_even && is_whole(suspected) && suspected.change.abs() < FAINT_SLOPE * margin {
                let quarters = [early, late].map(|it| map.line.between(it.from, it.to));
                let halves = [suspected.from, middle, suspected.to];
                return Ok(Descent {
                    points: quarters.into_iter().flatten().chain(halves).collect(),
                    step: 0.0,
                    surprises,
                });
            }
            let (taken, rest) = if early.change.abs() > late.change.abs() {
                (early, late)
            } else {
                (late, early)
            };
            if rest.change.abs() > (SURPRISING * rest.error).max(margin / 2.0) {
                surprises.insert(0, Surprise { middle, lead: rest });
                suspected = taken;
            } else {
                (suspected.from, suspected.to) = (taken.from, taken.to);
            }
            if is_the_largest {
                map.likely = Some([suspected.from, suspected.to]);
            }
            *result_slot(&mut self.search) = Profiles::of(map).course(SearchKind::Bisection);
            if suspected.change.abs() <= margin
                && map.line.between(suspected.from, suspected.to).is_some()
            {
                return Ok(Descent {
                    points: [suspected.from, suspected.to].into(),
                    step: 0.0,
                    surprises,
                });
            }
        }
        Ok(Descent {
            points: map.line.with_neighbours(suspected.from, suspected.to),
            step: suspected.change.abs(),
            surprises,
        })
    }

    /// Measures the commit at `middle`, and returns the parts of the change before and after it.
    /// Returns `None` if that commit is broken.
    async fn split(
        &mut self,
        map: &mut Map,
        suspected: Lead,
        middle: usize,
        variance: f64,
    ) -> Result<Option<(Lead, Lead)>, Stop> {
        let (from, to, change) = (suspected.from, suspected.to, suspected.change);
        tracing::info!(
            "{:+.1}% lies within {} commits, which takes about {} more to try; now {}",
            bench_core::stats::percent(change),
            to - from,
            (to - from).next_power_of_two().ilog2(),
            map.line.commits[middle].short()
        );
        let (pair, question) = ([from, middle].into(), Question::Half { change, variance });
        let Some(half) = self
            .measure(&mut map.line, &pair, question, FOR_A_HALF)
            .await?
        else {
            return Ok(None);
        };
        let delta = half.link(&map.line, from, middle);
        let Some(delta) = delta.filter(|_| half.measurements.completion == Completion::Finished)
        else {
            return Err(Stop::CutShort);
        };
        let rounds = half.measurements.measured().count() / 2;
        let early = Lead {
            from,
            to: middle,
            change: delta.change(),
            error: (variance / rounds as f64).sqrt(),
        };
        let late = Lead {
            from: middle,
            to,
            change: change - early.change,
            error: early.error.hypot(suspected.error),
        };
        Ok(Some((early, late)))
    }
}
