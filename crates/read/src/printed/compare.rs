//! Sets what two sides print against each other. Values are compared as sets under each label, so
//! a line that was added, removed, moved or reworded is no difference.

use super::meaning::Meaning;
use super::profile::{OutputProfile, QuotedValue, ValueHistory};
use super::trouble::TroubleKind;

/// Reordered arithmetic moves an answer by less than this share.
const ANSWER_TOLERANCE: f64 = 1e-3;
/// It moves a large sum that is printed as a whole number by less than this share.
const WHOLE_ANSWER_TOLERANCE: f64 = 1e-6;
/// Half precision moves a loss by less than this share.
const LOSS_TOLERANCE: f64 = 1e-2;
/// The tolerance for a series of losses, whose errors grow step by step, for a number of unknown
/// meaning, and for the number of generated tokens.
const WIDE_TOLERANCE: f64 = 5e-2;
/// A decimal of unknown meaning that varies by more than this share between launches may be a time.
const MAX_UNLABELLED_SPREAD: f64 = 1e-5;
/// Decimals nearer than this are equal, since a sum that cancels out has no correct digit.
const ABSOLUTE_TOLERANCE: f64 = 1e-5;
/// A deviation from a reference matters from this size, if the other side's is this much smaller.
const MIN_DEVIATION: f64 = 1e-3;
const MIN_DEVIATION_FACTOR: f64 = 30.0;
/// Values that vary between launches differ if they are this many times their spread apart.
const MIN_SPREADS_APART: f64 = 5.0;
/// An error count that both sides print differs if one is always this many times the other.
const MIN_ERROR_COUNT_FACTOR: f64 = 10.0;
/// A count follows a change of speed if their logarithms agree within this share, plus a little.
const FOLLOWING_TOLERANCE: f64 = 0.25;
/// A count of this many digits that never varies was computed, and does not depend on the speed.
const MIN_EXACT_DIGITS: usize = 6;

/// What is known about a comparison besides the sides' output.
#[derive(Debug, Clone, Default)]
pub struct ComparisonContext {
    /// For each metric, how many times as fast as the baseline the candidate is.
    pub speedups: Vec<f64>,
    /// Whether the first metric is a plain time, which fewer iterations would shorten.
    pub is_a_plain_time: bool,
    /// Whether bench stops the launches, so that a faster side prints more.
    pub are_stopped: bool,
    /// Whether two launches a side are enough to call a value unsteady.
    pub includes_suspicions: bool,
}

/// The first difference of each kind between two sides' output. Pairs hold the baseline's first.
#[derive(Debug, Default)]
pub struct OutputDifferences {
    /// A line of trouble that only one side prints, and whether that is the candidate.
    pub trouble: Option<(bool, String)>,
    pub answer: Option<[QuotedValue; 2]>,
    pub size: Option<[QuotedValue; 2]>,
    /// Whether a count grew with the speed, as it does in a loop that runs for a set time.
    pub runs_for_a_set_time: bool,
}

pub fn differences(sides: [&OutputProfile; 2], context: &ComparisonContext) -> OutputDifferences {
    let [a, b] = sides;
    let mut found = OutputDifferences::default();
    // A row that failed on one side is reported as missing, and the other rows stand.
    if a.rows_not_run == b.rows_not_run {
        let in_candidate = trouble_only_in(b, a).map(|line| (true, line));
        found.trouble = in_candidate.or_else(|| trouble_only_in(a, b).map(|line| (false, line)));
    }
    let launches = sides.map(OutputProfile::launches_learnt_from);
    if launches.iter().any(|count| *count < 2) {
        return found;
    }
    for (key @ (meaning, _), of_a) in &a.values {
        let Some(of_b) = b.values.get(key) else {
            continue;
        };
        let comparison = LabelComparison::new(*meaning, [of_a, of_b], launches, context);
        let Some(pair @ [x, y]) = comparison.mismatch() else {
            continue;
        };
        let log_ratio = (y.low / x.low).ln();
        let follows = |speedup: f64| {
            (log_ratio - speedup.ln()).abs() <= FOLLOWING_TOLERANCE * speedup.ln().abs() + 0.01
        };
        // No loop that runs for a set time reaches the same long count in every launch.
        let is_exact = |it: &ValueHistory| {
            let digits = it.first.value.trim_end_matches(['0', ',']);
            it.resolution == 0.0 && it.other.is_none() && digits.len() >= MIN_EXACT_DIGITS
        };
        let is_computed = *meaning != Meaning::Repeats && is_exact(x) && is_exact(y);
        let follows_speed = !is_computed && context.speedups.iter().any(|it| follows(*it));
        let follows_time = context.speedups.iter().any(|it| follows(1.0 / it));
        let slot = match meaning {
            Meaning::Amount | Meaning::Tally | Meaning::Repeats | Meaning::GeneratedTokens
                if follows_speed =>
            {
                found.runs_for_a_set_time = true;
                continue;
            }
            // A decimal that follows the time is another way to state it.
            Meaning::Tally if follows_time && x.resolution > 0.0 => continue,
            Meaning::Amount | Meaning::Tally | Meaning::GeneratedTokens if context.are_stopped => {
                continue;
            }
            Meaning::Repeats => {
                let log_time_ratio = context.speedups.first().map_or(0.0, |it| -it.ln());
                if !context.is_a_plain_time || log_time_ratio / log_ratio < 0.5 {
                    continue;
                }
                &mut found.size
            }
            Meaning::SizeOrSetting => {
                // The work may also grow with the square or the cube of one dimension.
                let follows_a_power = |speedup: &f64| {
                    let mut roots = [1.0, 2.0, 3.0]
                        .into_iter()
                        .map(|it| speedup.powf(-1.0 / it));
                    roots.any(follows)
                };
                if !context.speedups.iter().any(follows_a_power) {
                    continue;
                }
                &mut found.size
            }
            Meaning::Size | Meaning::Amount | Meaning::GeneratedTokens => &mut found.size,
            _ => &mut found.answer,
        };
        slot.get_or_insert_with(|| quotes(pair));
    }
    found
}

/// Returns examples of two values that show how they differ.
fn quotes([a, b]: [&ValueHistory; 2]) -> [QuotedValue; 2] {
    let other = b.other.as_ref().filter(|_| b.first.value == a.first.value);
    [a.first.clone(), other.unwrap_or(&b.first).clone()]
}

/// Returns a line of trouble that `side` prints and `other` does not. A message that was only
/// reworded does not count, so `side` must have more of its kind.
fn trouble_only_in(side: &OutputProfile, other: &OutputProfile) -> Option<String> {
    let count = |profile: &OutputProfile, kind| {
        let keys = profile.troubles.keys();
        keys.filter(|key| key.0 == kind).count()
    };
    let (_, found) = side.troubles.iter().find(|(key @ (kind, _), history)| {
        let is_steady = history.launches == side.launches;
        match other.troubles.get(key) {
            Some(shared) => {
                is_steady && history.mildest.count > MIN_ERROR_COUNT_FACTOR * shared.highest_count
            }
            None if *kind == TroubleKind::NotFiniteTiming && !is_steady => false,
            None => count(side, *kind) > count(other, *kind),
        }
    })?;
    Some(found.mildest.line.clone())
}

/// The values that two sides print under one label.
struct LabelComparison<'p> {
    meaning: Meaning,
    values: [&'p [ValueHistory]; 2],
    launches: [usize; 2],
    includes_suspicions: bool,
}

impl<'p> LabelComparison<'p> {
    fn new(
        meaning: Meaning,
        mut values: [&'p [ValueHistory]; 2],
        launches: [usize; 2],
        context: &ComparisonContext,
    ) -> LabelComparison<'p> {
        if context.are_stopped {
            let common = values[0].len().min(values[1].len());
            values = values.map(|it| &it[..common]);
        }
        LabelComparison {
            meaning,
            values,
            launches,
            includes_suspicions: context.includes_suspicions,
        }
    }

    /// Whether two numbers that were printed like `history` are the same but for rounding.
    fn are_close(&self, one: f64, other: f64, history: &ValueHistory) -> bool {
        let (gap, larger) = ((one - other).abs(), one.abs().max(other.abs()));
        let is_whole = history.resolution == 0.0;
        let relative = match self.meaning {
            Meaning::Deviation => {
                return larger < MIN_DEVIATION.max(2.0 * history.resolution)
                    || larger < MIN_DEVIATION_FACTOR * one.abs().min(other.abs());
            }
            Meaning::GeneratedTokens => WIDE_TOLERANCE,
            Meaning::Answer if is_whole => WHOLE_ANSWER_TOLERANCE,
            _ if is_whole => 0.0,
            Meaning::Loss if self.values[0].len() < 4 => LOSS_TOLERANCE,
            Meaning::Loss | Meaning::Tally => WIDE_TOLERANCE,
            _ => ANSWER_TOLERANCE,
        };
        let absolute = match is_whole {
            true => 0.0,
            false => ABSOLUTE_TOLERANCE.max(1.5 * history.resolution),
        };
        gap <= absolute + relative * larger
    }

    fn is_text(&self, history: &ValueHistory) -> bool {
        self.meaning == Meaning::Checksum || history.low.is_nan()
    }

    /// Whether every launch of side number `side` printed this value alike.
    fn is_steady(&self, history: &ValueHistory, side: usize) -> bool {
        let is_narrow = match self.meaning {
            Meaning::Tally if history.resolution > 0.0 => {
                history.high - history.low <= MAX_UNLABELLED_SPREAD * history.high.abs()
            }
            _ => self.are_close(history.low, history.high, history),
        };
        let is_alike = history.other.is_none() || (!self.is_text(history) && is_narrow);
        is_alike && history.launches == self.launches[side]
    }

    /// Whether a value of the baseline and one of the candidate certainly differ.
    fn differ(&self, a: &ValueHistory, b: &ValueHistory) -> bool {
        let coarser = if a.resolution > b.resolution { a } else { b };
        let has_many_launches = self.includes_suspicions || a.launches.min(b.launches) > 2;
        let gap = (a.low - b.high).max(b.low - a.high);
        let nearest = if a.low > b.high {
            [a.low, b.high]
        } else {
            [a.high, b.low]
        };
        let are_apart = gap > 0.0 && !self.are_close(nearest[0], nearest[1], coarser);
        match (self.is_steady(a, 0), self.is_steady(b, 1), self.meaning) {
            (true, true, _) if self.is_text(a) || self.is_text(b) => {
                normalised(&a.first.value) != normalised(&b.first.value)
            }
            (true, true, _) => are_apart,
            // An answer that has become random is the mark of a race.
            (true, false, Meaning::Checksum | Meaning::Answer) => {
                has_many_launches && b.launches == self.launches[1]
            }
            (_, _, Meaning::Loss | Meaning::Deviation | Meaning::GeneratedTokens) => {
                let spread = (a.high - a.low).max(b.high - b.low);
                let spreads_apart = match self.meaning {
                    Meaning::Loss => MIN_SPREADS_APART,
                    _ => 1.0,
                };
                has_many_launches && are_apart && gap > spreads_apart * spread
            }
            _ => false,
        }
    }

    /// Returns a value of each side that shows that they differ. Where one side prints more values,
    /// each side must have one that the other lacks.
    fn mismatch(&self) -> Option<[&'p ValueHistory; 2]> {
        let [of_a, of_b] = self.values;
        let only_a = (of_a.iter()).position(|a| of_b.iter().all(|b| self.differ(a, b)));
        let only_b = (of_b.iter()).position(|b| of_a.iter().all(|a| self.differ(a, b)));
        match (only_a, only_b) {
            (Some(index), _) | (_, Some(index)) if of_a.len() == of_b.len() => {
                Some([&of_a[index], &of_b[index]])
            }
            (Some(a), Some(b)) => Some([&of_a[a], &of_b[b]]),
            _ => None,
        }
    }
}

/// Returns a hash or dimensions without what only a change of formatting would alter.
fn normalised(text: &str) -> String {
    let text = text.to_ascii_lowercase().replace([' ', ','], "");
    text.trim_start_matches("0x")
        .trim_start_matches('0')
        .to_owned()
}
