//! Halves a change down to the commits that are worth a survey. Its figures only steer.

use super::map::{Gap, Map};
use super::profiles::Profiles;
use super::searcher::{Lab, Searcher, Stop};
use crate::model::{Completion, Course, Question, Search, SearchKind};
use std::collections::BTreeSet;

/// Of the time that is left.
pub const FOR_A_HALF: f64 = 0.25;
/// A middle that is so many standard errors from both ends shows that each half holds something.
const SURPRISING: f64 = 2.5;
/// A survey has room for so many of those, beside so many suspects with their neighbours.
const MOST_SURPRISES: usize = 12;
const MOST_SUSPECTS: usize = 3;

/// Under so many margins, halving would lose a slope in the noise. A first middle that is about halfway
/// then leads straight to a survey of the quarters.
const FAINT_SLOPE: f64 = 8.0;
const NEARLY_HALF: f64 = 0.25;

/// A change of so many margins, and so many times a round's scatter, is followed by single rounds.
const PLAIN_MARGINS: f64 = 3.0;
const PLAIN_SCATTERS: f64 = 5.0;

/// A change that seems to lie between two commits, in logarithms.
#[derive(Clone, Copy)]
struct Lead {
    from: usize,
    to: usize,
    change: f64,
    error: f64,
}

/// What was in the half that a descent did not take.
struct Surprise {
    middle: usize,
    lead: Lead,
}

struct Descent {
    points: BTreeSet<usize>,
    /// The size of the change that was brought down to one suspect, or 0.
    step: f64,
    /// The latest first.
    surprises: Vec<Surprise>,
}

fn margin(map: &Map) -> f64 {
    (map.margin_pct / 100.0).ln_1p()
}

impl<L: Lab> Searcher<'_, L> {
    /// Returns the commits to survey. A survey costs more than a plain change takes to follow, so
    /// such a change beside a step shares the step's.
    pub(super) async fn descend(
        &mut self,
        map: &mut Map,
        gap: &Gap,
        place: impl Fn(&mut Search) -> &mut Course,
    ) -> Result<BTreeSet<usize>, Stop> {
        let plain = (PLAIN_MARGINS * margin(map)).max(PLAIN_SCATTERS * gap.link.variance.sqrt());
        let mut leads = vec![Lead {
            from: gap.from,
            to: gap.to,
            change: gap.link.change(),
            error: gap.link.leeway() / SURPRISING,
        }];
        let (mut points, mut middles) = (BTreeSet::new(), Vec::new());
        let mut suspects = leads.len();
        while let Some(lead) = leads.pop() {
            let descent = self.halve(map, gap, lead, &place).await?;
            points.extend(descent.points);
            for Surprise { middle, lead } in descent.surprises {
                // On a slope, the halves that were left hold more than the commit that was reached.
                if suspects < MOST_SUSPECTS && (plain..descent.step).contains(&lead.change.abs()) {
                    suspects += 1;
                    leads.push(lead);
                } else {
                    middles.push(middle);
                }
            }
        }
        points.extend(middles.into_iter().take(MOST_SURPRISES));
        Ok(points)
    }

    /// Each middle meets the start of what is left, in shared rounds.
    async fn halve(
        &mut self,
        map: &mut Map,
        gap: &Gap,
        mut lead: Lead,
        place: impl Fn(&mut Search) -> &mut Course,
    ) -> Result<Descent, Stop> {
        let (margin, variance) = (margin(map), gap.link.variance);
        let is_whole = |lead: Lead| [lead.from, lead.to] == [gap.from, gap.to];
        let is_the_largest = is_whole(lead);
        let mut surprises = Vec::new();
        while let Some(middle) = map.line.between(lead.from, lead.to) {
            let Some((early, late)) = self.split(map, lead, middle, variance).await? else {
                continue;
            };
            let is_even = (early.change / lead.change - 0.5).abs() < NEARLY_HALF;
            if is_even && is_whole(lead) && lead.change.abs() < FAINT_SLOPE * margin {
                let quarters = [early, late].map(|it| map.line.between(it.from, it.to));
                let halves = [lead.from, middle, lead.to];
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
                lead = taken;
            } else {
                (lead.from, lead.to) = (taken.from, taken.to);
            }
            if is_the_largest {
                map.likely = Some([lead.from, lead.to]);
            }
            *place(&mut self.search) = Profiles::of(map).course(SearchKind::Bisection);
            if lead.change.abs() <= margin && map.line.between(lead.from, lead.to).is_some() {
                return Ok(Descent {
                    points: [lead.from, lead.to].into(),
                    step: 0.0,
                    surprises,
                });
            }
        }
        Ok(Descent {
            points: map.line.with_neighbours(lead.from, lead.to),
            step: lead.change.abs(),
            surprises,
        })
    }

    /// What lies before `middle`, and what after it. `None` if that commit is broken.
    async fn split(
        &mut self,
        map: &mut Map,
        lead: Lead,
        middle: usize,
        variance: f64,
    ) -> Result<Option<(Lead, Lead)>, Stop> {
        let (from, to, change) = (lead.from, lead.to, lead.change);
        tracing::info!(
            "{:+.1}% lies within {} commits, which takes about {} more to try; now {}",
            crate::stats::percent(change),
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
        let link = half.link(&map.line, from, middle);
        let Some(link) = link.filter(|_| half.measurements.completion == Completion::Finished)
        else {
            return Err(Stop::CutShort);
        };
        let rounds = half.measurements.measured().count() / 2;
        let early = Lead {
            from,
            to: middle,
            change: link.change(),
            error: (variance / rounds as f64).sqrt(),
        };
        let late = Lead {
            from: middle,
            to,
            change: change - early.change,
            error: early.error.hypot(lead.error),
        };
        Ok(Some((early, late)))
    }
}
