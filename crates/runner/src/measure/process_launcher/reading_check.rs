//! Checks that launches which start in a quicker way, by being forked or staged, give the readings of
//! a plain one. They do not if the program times its own start-up.

use bench_core::model::{BetterDirection, SideId};
use bench_core::stats::{self, RunningMoments};
use bench_core::text;
use bench_read::output::LaunchResult;
use std::cmp::Reverse;
use std::collections::HashMap;

/// Readings this near, on the log scale, agree however steady the launches are.
const MIN_TOLERANCE: f64 = 0.03;
/// A plain reading may lie this many standard deviations from the forked ones.
const DEVIATIONS: f64 = 3.0;
/// But scatter adds at most this to the tolerance, or it would excuse any bias in a noisy program.
const MAX_ALLOWANCE_FOR_SCATTER: f64 = 0.07;
/// One row in this many may disagree by chance, but not by more than `MAX_STRAY`.
const ROWS_PER_STRAY: usize = 5;
const MAX_STRAY: f64 = 0.25;
/// This many forked launches show their scatter well enough to ask for a plain one.
const ENOUGH_FORKED: usize = 5;
/// A plain launch lies beyond the scatter of five forked ones one time in 25, and giving up forking costs
/// far more than another one.
const EXTRA_PLAIN: usize = 2;
/// Plain launches that disagree with each other say little, so a side then gets up to this many.
const EXTRA_PLAIN_IF_NOISY: usize = 4;

/// One launch's values by the metric's name, on a log scale on which higher is better.
#[derive(Default)]
pub struct LogReadings(HashMap<String, f64>);

impl LogReadings {
    pub fn of(result: &LaunchResult) -> LogReadings {
        let scores = result.values.samples.iter().map(|it| {
            let better = it.better.unwrap_or(BetterDirection::default_for(&it.unit));
            let score = better.sign() * stats::log_allowing_zero(it.sample.value);
            (it.name.clone(), score)
        });
        LogReadings(scores.collect())
    }

    /// Returns how much worse than the `other`'s these readings are, in the median row.
    pub fn loss_against(&self, other: &LogReadings) -> f64 {
        let rows = self.0.iter();
        stats::median(rows.filter_map(|(name, score)| Some(other.0.get(name)? - score)))
    }

    /// Whether these readings are within `tolerance` of the `other`'s, in the rows that both have.
    pub fn are_near(&self, other: &LogReadings, tolerance: f64) -> bool {
        self.agree(|name| Some((*other.0.get(name)?, tolerance)))
    }

    /// `expected` gives a row's expected value and tolerance, if it knows them.
    fn agree(&self, expected: impl Fn(&str) -> Option<(f64, f64)>) -> bool {
        let gap = |(name, value): (&String, &f64)| {
            expected(name).map(|(centre, tolerance)| ((value - centre).abs(), tolerance))
        };
        let gaps = Vec::from_iter(self.0.iter().filter_map(gap));
        let strays = Vec::from_iter(gaps.iter().filter(|(gap, tolerance)| gap > tolerance));
        !gaps.is_empty()
            && strays.len() <= gaps.len() / ROWS_PER_STRAY
            && (strays.iter()).all(|(gap, tolerance)| *gap <= MAX_STRAY.max(2.0 * tolerance))
    }
}

/// What one side's readings so far say about forking.
#[derive(Debug, PartialEq, Eq)]
pub enum ReadingsVerdict {
    Agree,
    NeedMoreRounds,
    NeedAPlainLaunch,
    Differ,
}

fn values_of(launches: &[LogReadings], name: &str) -> impl Iterator<Item = f64> {
    launches
        .iter()
        .filter_map(move |it| it.0.get(name).copied())
}

/// What may act otherwise in a side's forked launches, so that another side's plain launch cannot vouch
/// for them.
#[derive(Clone, Copy)]
pub enum ForkHazard {
    Collector,
    Threads,
}

/// The readings of one side, in plain and in forked launches.
#[derive(Default)]
pub struct ReadingCheck {
    /// A first launch was watched, and may have been compiling.
    pub first_plain: Option<LogReadings>,
    pub first_forked: LogReadings,
    /// The plain launches that were made for this check. They take the place of the first one.
    pub extra_plain: Vec<LogReadings>,
    pub measured: Vec<LogReadings>,
    /// What the parent knows this side's code and settings by.
    pub program: String,
    /// Whether this side's own readings have agreed, in this run or an earlier one of the parent.
    pub has_passed: bool,
    pub hazard: Option<ForkHazard>,
}

impl ReadingCheck {
    fn plain_launches(&self) -> usize {
        self.extra_plain.len() + usize::from(self.first_plain.is_some())
    }

    fn median_of_extra_plain(&self) -> LogReadings {
        let names = self.extra_plain.iter().flat_map(|it| it.0.keys());
        let median = |name| stats::median(values_of(&self.extra_plain, name));
        LogReadings(names.map(|it| (it.clone(), median(it))).collect())
    }

    /// Returns the row in which the measured launches differ most from the extra plain ones, and how much
    /// better they are there.
    fn largest_gain(&self) -> Option<(f64, String)> {
        let plain = self.median_of_extra_plain().0.into_iter();
        let gains = plain.filter_map(|(name, it)| Some((self.range_of(&name, 0.0)?.0 - it, name)));
        gains.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs()))
    }

    /// Whether the extra plain launches scatter by at least half of their distance from the measured ones.
    fn may_differ_by_noise(&self) -> bool {
        self.largest_gain().is_some_and(|(gain, name)| {
            let plain = RunningMoments::from_iter(values_of(&self.extra_plain, &name));
            2.0 * plain.variance().sqrt() >= gain.abs()
        })
    }

    /// Returns where the measured launches put a row, and how far from there a launch may lie.
    fn range_of(&self, name: &str, tolerance: f64) -> Option<(f64, f64)> {
        let moments = RunningMoments::from_iter(values_of(&self.measured, name));
        (moments.count > 0).then(|| {
            let deviation = (moments.variance() * (1.0 + 1.0 / moments.count as f64)).sqrt();
            let reach = tolerance.max(DEVIATIONS * deviation);
            (
                moments.mean,
                reach.min(tolerance + MAX_ALLOWANCE_FOR_SCATTER),
            )
        })
    }

    /// Whether the plain launches read as the forked ones do. Readings within `tolerance` always agree.
    fn agrees(&self, tolerance: f64) -> bool {
        let tolerance = tolerance.max(MIN_TOLERANCE);
        let near_measured = |name: &str| self.range_of(name, tolerance);
        let Some(first) = (self.first_plain.as_ref()).filter(|_| self.extra_plain.is_empty())
        else {
            return self.median_of_extra_plain().agree(near_measured);
        };
        // Watching and tracing may slow both of the first launches alike, but cannot speed them up.
        let near_first_forked = |name: &str| {
            let (mean, reach) = near_measured(name)?;
            Some((self.first_forked.0.get(name)?.min(mean), reach))
        };
        first.agree(near_measured) || first.agree(near_first_forked)
    }

    /// Says how the measured launches differ from the extra plain ones, in the row where they do most.
    pub fn describe_difference(&self) -> String {
        let Some((gain, name)) = self.largest_gain() else {
            return "rows were not those of a plain launch".to_owned();
        };
        let (name, factor) = (text::printable(&name), gain.abs().exp());
        let direction = if gain > 0.0 { "better" } else { "worse" };
        let hint = match self.hazard {
            _ if self.may_differ_by_noise() => ", which may be only the machine's noise",
            Some(ForkHazard::Collector) if gain > 0.0 => {
                "; does it time an import, or a pass of Python's garbage collector?"
            }
            Some(ForkHazard::Collector) => {
                ", perhaps because Python's garbage collector acts otherwise"
            }
            _ if gain > 0.0 => "; does it time its imports?",
            Some(ForkHazard::Threads) => ", perhaps because a library's threads act otherwise",
            None => "",
        };
        format!("`{name}` was {factor:.2} times {direction} than in a plain launch{hint}")
    }

    /// Says why this side needs another plain launch.
    pub fn reason_for_a_plain_launch(&self) -> &'static str {
        match self.hazard {
            _ if self.plain_launches() > 0 => "they do not agree yet",
            Some(ForkHazard::Collector) => "its garbage collector may act otherwise",
            Some(ForkHazard::Threads) => "its threads may act otherwise",
            None => "it has had none",
        }
    }

    /// `is_final` means that no more rounds will come.
    pub fn verdict(&self, is_final: bool, tolerance: f64) -> ReadingsVerdict {
        let extra_plain = match self.may_differ_by_noise() {
            true => EXTRA_PLAIN_IF_NOISY,
            false => EXTRA_PLAIN,
        };
        if self.agrees(tolerance) {
            ReadingsVerdict::Agree
        } else if !is_final && self.measured.len() < ENOUGH_FORKED {
            ReadingsVerdict::NeedMoreRounds
        } else if self.extra_plain.len() < extra_plain {
            ReadingsVerdict::NeedAPlainLaunch
        } else {
            ReadingsVerdict::Differ
        }
    }
}

/// Returns the side whose readings decide. A first plain launch that disagrees comes before one that
/// agrees, since forking may affect the code of one side alone. A side that has had an extra one stays.
pub fn deciding_side<'a>(
    checks: impl Iterator<Item = (SideId, &'a ReadingCheck)>,
    tolerance: f64,
) -> Option<(SideId, &'a ReadingCheck)> {
    let measured = checks.filter(|(_, it)| !it.measured.is_empty());
    measured.max_by_key(|(side, it)| (it.plain_launches(), !it.agrees(tolerance), Reverse(*side)))
}

#[cfg(test)]
mod tests {
    use super::ReadingsVerdict::*;
    use super::*;

    fn launch(rows: &[f64]) -> LogReadings {
        let named = rows.iter().enumerate();
        LogReadings(named.map(|(row, it)| (row.to_string(), it.ln())).collect())
    }

    fn check(plain: &[f64], measured: &[f64]) -> ReadingCheck {
        let launches = |values: &[f64]| Vec::from_iter(values.iter().map(|it| launch(&[*it])));
        let mut plain = launches(plain).into_iter();
        ReadingCheck {
            first_plain: plain.next(),
            extra_plain: plain.collect(),
            measured: launches(measured),
            ..ReadingCheck::default()
        }
    }

    fn verdict(plain: &[f64], measured: &[f64], is_final: bool) -> ReadingsVerdict {
        check(plain, measured).verdict(is_final, 0.0)
    }

    #[test]
    fn a_plain_reading_must_lie_within_the_scatter_of_the_forked_ones() {
        let (steady, noisy) = ([100.0; 5], [90.0, 110.0, 100.0, 95.0, 105.0]);
        assert_eq!(verdict(&[102.0], &steady[..1], false), Agree);
        assert_eq!(verdict(&[112.0], &steady[..2], false), NeedMoreRounds);
        assert_eq!(verdict(&[112.0], &steady[..2], true), NeedAPlainLaunch);
        assert_eq!(verdict(&[], &steady, false), NeedAPlainLaunch);
        assert_eq!(verdict(&[112.0, 101.0], &steady, false), Agree);
        assert_eq!(verdict(&[112.0; 2], &steady, false), NeedAPlainLaunch);
        assert_eq!(verdict(&[112.0; 3], &steady, false), Differ);
        assert_eq!(verdict(&[109.0], &noisy, false), Agree);
        assert_eq!(verdict(&[200.0; 3], &noisy, false), Differ);
    }

    #[test]
    fn neither_wide_scatter_nor_one_lucky_plain_launch_excuses_a_bias() {
        let wild = [70.0, 130.0, 100.0, 85.0, 120.0];
        assert_eq!(verdict(&[125.0], &wild[..2], false), NeedMoreRounds);
        assert_eq!(verdict(&[125.0; 3], &wild, false), Differ);
        let one_is_lucky = [125.0, 130.0, 105.0, 122.0, 127.0];
        assert_eq!(verdict(&one_is_lucky[..3], &wild, false), NeedAPlainLaunch);
        assert_eq!(verdict(&one_is_lucky, &wild, false), Differ);
        assert_eq!(verdict(&[125.0, 115.0, 87.0], &wild, false), Agree);
    }

    #[test]
    fn a_disturbed_plain_launch_is_outvoted_and_lasting_noise_is_named() {
        let steady = [100.0; 5];
        assert_eq!(
            verdict(&[80.0, 60.0, 95.0], &steady, false),
            NeedAPlainLaunch
        );
        assert_eq!(verdict(&[80.0, 60.0, 99.0, 101.0], &steady, false), Agree);
        let noisy = check(&[80.0, 60.0, 95.0, 70.0, 110.0], &steady);
        assert_eq!(noisy.verdict(false, 0.0), Differ);
        assert!(noisy.describe_difference().ends_with("the machine's noise"));
    }

    fn agrees_when_watched([plain, forked]: [f64; 2], measured: [f64; 3]) -> bool {
        let mut check = check(&[plain], &measured);
        check.first_forked = launch(&[forked]);
        check.agrees(0.0)
    }

    #[test]
    fn the_two_watched_launches_may_differ_by_the_scatter_of_the_measured_ones() {
        assert!(agrees_when_watched([80.0, 83.3], [98.0, 100.0, 102.0]));
        assert!(!agrees_when_watched([80.0, 83.3], [100.0; 3]));
    }

    #[test]
    fn watching_does_not_explain_why_the_measured_launches_are_worse() {
        assert!(!agrees_when_watched([125.0; 2], [98.0, 100.0, 102.0]));
    }

    #[test]
    fn a_side_that_disagrees_decides_until_its_extra_launch_agrees() {
        let decides = |a: &[f64], b: &[f64]| {
            let checks = [a, b].map(|it| check(it, &[100.0; 5]));
            let sides = [SideId::A, SideId::B].into_iter().zip(&checks);
            let (side, check) = deciding_side(sides, 0.0).unwrap();
            (side, check.verdict(false, 0.0))
        };
        assert_eq!(decides(&[100.0], &[]), (SideId::A, Agree));
        assert_eq!(decides(&[], &[]), (SideId::A, NeedAPlainLaunch));
        assert_eq!(decides(&[100.0], &[150.0]), (SideId::B, NeedAPlainLaunch));
        assert_eq!(decides(&[100.0], &[150.0; 3]), (SideId::B, Differ));
        // Both first launches were compiling.
        assert_eq!(decides(&[50.0, 100.0], &[50.0]), (SideId::A, Agree));
    }

    #[test]
    fn only_a_forked_reading_that_is_better_is_blamed_on_imports() {
        let describe = |plain| check(&[plain; 3], &[100.0]).describe_difference();
        assert_eq!(
            [50.0, 125.0].map(describe),
            [
                "`0` was 2.00 times better than in a plain launch; does it time its imports?",
                "`0` was 1.25 times worse than in a plain launch"
            ]
        );
    }

    #[test]
    fn one_row_of_a_suite_may_stray_but_not_far() {
        let is_near =
            |first| launch(&[first, 1.0, 1.0, 1.0, 1.0]).are_near(&launch(&[1.0; 5]), 0.03);
        assert_eq!([1.1, 2.0].map(is_near), [true, false]);
    }
}
