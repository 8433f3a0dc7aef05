//! Finds the speeds and times in a program's output, as the first step of `bench init`'s guessing.
//! A number counts if it has a unit of speed or time, whether after it, in its label, or in the
//! heading of its table column.

use super::loose_text::BLANK;
use super::quantity::{QuantityKind, quantity_kind};
use super::table::{TableColumn, TableHeading};
use crate::readers::volatile_text;
use bench_core::model::units::{DecimalMark, PrintedNumber};
use bench_core::regex;
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

const MAX_LINE_LENGTH: usize = 500;
const MAX_NUMBERS_PER_LINE: usize = 30;

/// Regular expressions for the ways to write a unit of speed or time. Each matches all of a unit's
/// prefixes (such as `k` and `M`), since programs choose the prefix by the size of the value.
const UNIT_PATTERNS: [&str; 5] = [
    r"(?:\pL+ +){0,2}per \pL+",
    r"(?:(?:[kKMGT]|\pL+illion|thousand) )?\pL*/\pL+",
    r"\pL+ \pL+/\pL+",
    r"(?:[pnµμum]?s|[num]?secs?|\pL*seconds?|min(?:ute)?s?)\b",
    r"\pL+(?i:ps)\b",
];
/// Matches a bare multiplier, as in `93782.65k`. The unit is then given in a legend elsewhere, such
/// as `in 1000s of bytes per second`.
pub(super) const MULTIPLIER: &str = r"[kMG]\b";

/// A speed or time that `bench init` found in a program's output, with its position and context.
#[derive(Debug, Clone)]
pub struct FoundReading {
    pub line_index: usize,
    /// The byte range of the number in its line.
    pub value_range: Range<usize>,
    pub number: PrintedNumber,
    pub kind: QuantityKind,
    pub unit_position: UnitPosition,
    /// The line with its numbers, their units and other changeable text (such as timestamps)
    /// replaced by `BLANK`. Byte offsets are the same as in the original line.
    pub masked_line: String,
    /// The number of readings with the same kind of unit that come before this one in its line.
    pub same_kind_index_in_line: usize,
}

/// Where a number's unit is written in a program's output, relative to the number.
#[derive(Debug, Clone)]
pub enum UnitPosition {
    /// The unit directly follows the value. This holds the pattern that matches the unit.
    AfterValue(&'static str),
    /// The unit follows several values that share it, as in `12.5 12.4 n/a H/s`. This holds the
    /// pattern that matches the unit.
    AfterSeries(&'static str),
    /// The unit is in the label before the value, at this byte range of the line.
    InLabel(Range<usize>),
    /// The unit is in the heading of the value's table column.
    InHeading(TableColumn),
}

/// Finds speeds and times in a program's output, one line at a time. It remembers the latest table
/// heading, which gives the units for the rows below it.
#[derive(Default)]
pub struct SpeedAndTimeScanner {
    heading: Option<TableHeading>,
    /// The index of the line that `heading` came from.
    heading_line: usize,
}

impl SpeedAndTimeScanner {
    pub fn scan_line(&mut self, line_index: usize, line: &str) -> Vec<FoundReading> {
        if line.len() > MAX_LINE_LENGTH {
            return Vec::new();
        }
        let mut masked_line = line.to_owned();
        let paths_and_ratios = regex!(r"(?:^|\s)[.~]?/\S+/\S*|\bx\d+\.\d+|\b\d+\w/\d+\w[\w/]*");
        let process_ids = regex!(r"\[\d{3,}\]");
        for pattern in [volatile_text(), paths_and_ratios, process_ids] {
            pattern
                .find_iter(line)
                .for_each(|it| mask_range(&mut masked_line, it.range()));
        }
        let numbers =
            regex!(r"\b[0-9]+(?:[.,][0-9]+)*(?:[eE][-+]?[0-9]+)?").find_iter(&masked_line);
        let numbers: Vec<Range<usize>> = numbers
            .take(MAX_NUMBERS_PER_LINE)
            .map(|it| it.range())
            .collect();
        if numbers.is_empty() {
            // In a two-line table heading, keep the first line if only that one has units of speed.
            let follows_speed_heading = self.heading_line + 1 == line_index
                && self.heading.as_ref().is_some_and(TableHeading::has_a_speed);
            if let Some(heading) = TableHeading::parse(&masked_line)
                && (heading.has_a_speed() || !follows_speed_heading)
            {
                (self.heading, self.heading_line) = (Some(heading), line_index);
            }
            return Vec::new();
        }
        let mut found = Vec::new();
        let mut consumed_to = 0;
        for value in numbers {
            if value.start >= consumed_to
                && let Some((kind, unit_position, end)) = find_unit(line, &value, consumed_to)
            {
                mask_range(&mut masked_line, value.start..end);
                consumed_to = end;
                found.push((value, kind, unit_position));
            } else {
                let size = regex!(r"^ ?(?:[kKMGT]i?B?|B|%)(?:\W|$)").find(&line[value.end..]);
                let unit = size.map_or("", |it| {
                    it.as_str().trim_end_matches(|c: char| !c.is_alphabetic())
                });
                mask_range(&mut masked_line, value.start..value.end + unit.len());
            }
        }
        if found.is_empty()
            && let Some(heading) = &self.heading
        {
            let columns = heading.values_in(line).into_iter();
            found.extend(
                columns.map(|(value, kind, column)| (value, kind, UnitPosition::InHeading(column))),
            );
        }
        let mut readings: Vec<FoundReading> = Vec::new();
        for (value, kind, unit_position) in found {
            // Ignore the last part of a compound time such as `1m 23.4s`, which would be wrong on
            // its own. bench can measure wall time instead.
            let is_part_of_compound_time =
                regex!(r"(?:^|[^/0-9])[0-9]+ ?(?:h|m|mins?|minutes?)[,:]? ?$")
                    .is_match(&line[..value.start]);
            if let Ok(Some((number, _))) =
                PrintedNumber::parse(&line[value.clone()], DecimalMark::Point)
                && !is_part_of_compound_time
            {
                let same_kind_index_in_line = readings
                    .iter()
                    .filter(|earlier| earlier.kind == kind)
                    .count();
                readings.push(FoundReading {
                    line_index,
                    value_range: value,
                    number,
                    kind,
                    unit_position,
                    masked_line: masked_line.clone(),
                    same_kind_index_in_line,
                });
            }
        }
        readings
    }
}

fn mask_range(text: &mut String, range: Range<usize>) {
    let blanks = BLANK.to_string().repeat(range.len());
    text.replace_range(range, &blanks);
}

/// Finds the unit of the number at `value` in `line`. Returns its kind, its position, and the
/// offset at which the number and any trailing unit end. The text before `consumed_to` belongs to
/// earlier readings and is ignored.
fn find_unit(
    line: &str,
    value: &Range<usize>,
    consumed_to: usize,
) -> Option<(QuantityKind, UnitPosition, usize)> {
    let (digits, rest) = (&line[value.clone()], &line[value.end..]);
    if let Some((kind, unit_pattern, length)) = unit_at_start(rest) {
        return Some((
            kind,
            UnitPosition::AfterValue(unit_pattern),
            value.end + length,
        ));
    }
    if let Some((kind, unit)) = unit_in_label(&line[consumed_to..value.start]) {
        return Some((
            kind,
            UnitPosition::InLabel(consumed_to + unit.start..consumed_to + unit.end),
            value.end,
        ));
    }
    if !digits.contains('.') {
        return None;
    }
    if regex!(r"^[kMG](?:\s|$)").is_match(rest) {
        let kind = QuantityKind {
            is_speed: true,
            base_unit: String::new(),
        };
        return Some((kind, UnitPosition::AfterValue(MULTIPLIER), value.end + 1));
    }
    let series_length = regex!(r"^(?: (?:[0-9]+\.[0-9]+|n/a)){2,}")
        .find(rest)?
        .len();
    let (kind, unit_pattern, length) =
        unit_at_start(&rest[series_length..]).filter(|(kind, ..)| kind.is_speed)?;
    Some((
        kind,
        UnitPosition::AfterSeries(unit_pattern),
        value.end + series_length + length,
    ))
}

/// Finds a unit of speed or time at the start of `rest`. Returns its kind, the pattern that matched
/// it, and the offset at which it ends.
fn unit_at_start(rest: &str) -> Option<(QuantityKind, &'static str, usize)> {
    static AT_THE_START: LazyLock<[Regex; 5]> = LazyLock::new(|| {
        UNIT_PATTERNS
            .map(|unit_pattern| Regex::new(&format!("^ *(?:{unit_pattern})")).expect("valid"))
    });
    UNIT_PATTERNS
        .into_iter()
        .zip(&*AT_THE_START)
        .find_map(|(unit_pattern, anchored)| {
            let unit = anchored.find(rest)?;
            let after = &rest[unit.end()..];
            // What looks like a unit may be the next number's label, like `nps` in
            // `nodes 500 nps 9000`.
            let is_a_label = regex!(r"^ *[:=] *[0-9]").is_match(after)
                && rest.starts_with(' ')
                && quantity_kind(unit.as_str())?.is_speed
                || (unit_pattern == UNIT_PATTERNS[4] && regex!(r"^ [0-9]+(?: |$)").is_match(after));
            let kind = quantity_kind(unit.as_str())
                .filter(|_| !is_a_label && !rest.starts_with("s of "))?;
            Some((kind, unit_pattern, unit.end()))
        })
}

/// Finds a unit at the end of the text before a number, as in `events per second:`,
/// `latency (ms):`, `time_ms=` or `nps`. Returns its kind and its byte range in `label`.
fn unit_in_label(label: &str) -> Option<(QuantityKind, Range<usize>)> {
    let ending = regex!(r"(?i)((?:\pL+[ _])?per[ _]\pL+|[\pL/]+)([)\]\x22]*[\s.]*[:=]?)\s*$")
        .captures(label)?;
    let (unit, punctuation) = (ending.get(1)?, &ending[2]);
    let kind = quantity_kind(unit.as_str())?;
    let follows_delimiter = label[..unit.start()].ends_with(['(', '[', '_']);
    // These words count as units only after a bracket or underscore. For example, `min:` means
    // "minimum" far more often than "minutes".
    let is_ambiguous =
        ["min", "s", "second"].contains(&&*unit.as_str().to_lowercase()) && !follows_delimiter;
    (!is_ambiguous && (kind.is_speed || !punctuation.trim().is_empty()))
        .then_some((kind, unit.range()))
}

impl FoundReading {
    pub fn text_before(&self) -> &str {
        &self.masked_line[..self.value_range.start]
    }

    /// Returns the byte range of each run of words before the value. A noun that follows a count is
    /// left out, since it changes with the count (`1 loop`, `2 loops`).
    pub fn phrases(&self) -> Vec<Range<usize>> {
        let before = self.text_before();
        let phrase = |it: regex::Match| {
            let counted = regex!(r"^\pL+,? +")
                .find(it.as_str())
                .filter(|_| before[..it.start()].ends_with("\0 "));
            let is_a_noun = counted.is_some_and(|word| {
                word.as_str().trim_end_matches([',', ' ']).ends_with('s')
                    || word.as_str().contains(',')
            });
            it.start() + counted.filter(|_| is_a_noun).map_or(0, |word| word.len())..it.end()
        };
        regex!(r"\pL[^\x00]*[\w)]|\pL")
            .find_iter(before)
            .map(phrase)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the speeds and times in `line`, each as its number and its base unit.
    fn found(line: &str) -> Vec<String> {
        let readings = SpeedAndTimeScanner::default()
            .scan_line(0, line)
            .into_iter();
        readings
            .map(|it| format!("{} {}", &line[it.value_range], it.kind.base_unit))
            .collect()
    }

    #[test]
    fn a_unit_may_follow_the_number_or_stand_in_its_label() {
        assert_eq!(
            found("8 threads copied 64 MB in 2.5 ms at 1.5 GB/s"),
            ["2.5 s", "1.5 B/s"]
        );
        assert_eq!(found("size=64 time_ms=2.5"), ["2.5 s"]);
        assert_eq!(found("speed 1.5 2.5 n/a H/s"), ["1.5 H/s"]);
    }

    #[test]
    fn numbers_that_only_look_like_times_are_ignored() {
        for line in [
            "min: 3 max: 9",
            "elapsed 1m 23.4s",
            "wrote /tmp/run/10s",
            "in 1000s of bytes",
        ] {
            assert_eq!(found(line), [""; 0], "{line}");
        }
    }
}
