//! Generates regular expressions that might extract a given reading from a program's output,
//! simplest first, for `bench init` to try in turn. The patterns match only a line's words
//! literally, because its numbers and timestamps will differ in the next launch.

use super::loose_text::{BLANK, loose_pattern};
use super::scan::{FoundReading, UnitPosition};
use bench_core::regex;
use std::ops::Range;

const VALUE: &str = r"(?P<value>[\d.,]*\d(?:[eE][-+]?\d+)?)";
const MAX_LABEL_WORDS: usize = 3;

/// Returns the byte range of the last few words of `phrase`, which is a range in `text`.
fn last_words(text: &str, phrase: &Range<usize>) -> Range<usize> {
    let starts: Vec<usize> = regex!(r"\pL[\w/']*")
        .find_iter(&text[phrase.clone()])
        .map(|word| word.start())
        .collect();
    let first_kept = starts.len().saturating_sub(MAX_LABEL_WORDS);
    let offset = starts.get(first_kept).copied().unwrap_or(0);
    phrase.start + offset..phrase.end
}

/// Returns a pattern that captures the reading's value, and its unit if that follows the value.
fn value_pattern(reading: &FoundReading) -> String {
    match &reading.unit_position {
        UnitPosition::AfterValue(unit_pattern) => format!(r"{VALUE}\s*(?P<unit>{unit_pattern})"),
        UnitPosition::AfterSeries(unit_pattern) => {
            format!(r"{VALUE}(?: \S+){{2,}}? (?P<unit>{unit_pattern})")
        }
        UnitPosition::InLabel(_) | UnitPosition::InHeading(_) => VALUE.to_owned(),
    }
}

/// Returns a pattern for the text from byte offset `start` up to the reading's value. It captures
/// the unit if that is part of this text.
fn label_pattern(reading: &FoundReading, start: usize) -> String {
    let before = reading.text_before();
    let UnitPosition::InLabel(unit) = &reading.unit_position else {
        return loose_pattern(&before[start..]);
    };
    let (before_unit, spelling) = (
        &before[start.min(unit.start)..unit.start],
        &before[unit.clone()],
    );
    let unit_pattern = match spelling {
        _ if fixed_unit(reading).is_some() => loose_pattern(spelling),
        _ if before_unit.ends_with(['(', '[', '_']) && !spelling.contains(' ') => {
            r"(?P<unit>[\pL/]+)".to_owned()
        }
        _ => format!("(?P<unit>[kKMGT]?{spelling})"),
    };
    format!(
        "{}{unit_pattern}{}",
        loose_pattern(before_unit),
        loose_pattern(&before[unit.end..])
    )
}

/// Returns the unit to state in the recipe when the label spells it with underscores, as in
/// `tokens_per_second`, which cannot be parsed as a unit. The pattern matches that spelling
/// literally, so the program cannot change its unit unnoticed.
pub fn fixed_unit(reading: &FoundReading) -> Option<String> {
    let UnitPosition::InLabel(unit) = &reading.unit_position else {
        return None;
    };
    let spelling = &reading.masked_line[unit.clone()];
    spelling.contains('_').then(|| spelling.replace('_', " "))
}

/// Returns patterns that skip ahead in a line to the reading. If the unit follows the value, the
/// first pattern skips no other value with such a unit, the second skips one, and so on.
fn skipping_patterns(reading: &FoundReading) -> Vec<String> {
    let (UnitPosition::AfterValue(unit_pattern) | UnitPosition::AfterSeries(unit_pattern)) =
        &reading.unit_position
    else {
        let label_start = reading
            .phrases()
            .pop()
            .map_or(0, |phrase| last_words(reading.text_before(), &phrase).start);
        return vec![format!(
            r".*?\b{}{VALUE}",
            label_pattern(reading, label_start)
        )];
    };
    let skipped = |count: usize| {
        if count == 0 {
            String::new()
        } else {
            format!(r"(?:.*?\d\s*{unit_pattern}){{{count}}}")
        }
    };
    (0..reading.same_kind_index_in_line + 3)
        .map(|count| format!(r"{}.*?\b{}", skipped(count), value_pattern(reading)))
        .collect()
}

/// Returns possible patterns for a single result, which match lines worded like this reading's.
pub fn for_one_row(reading: &FoundReading) -> Vec<String> {
    let (before, phrases) = (reading.text_before(), reading.phrases());
    if let UnitPosition::InHeading(column) = &reading.unit_position {
        let label =
            before.trim_matches(|c: char| c.is_whitespace() || [BLANK, '|', ','].contains(&c));
        let label = if label.is_empty() {
            r"\d\S*".to_owned()
        } else {
            loose_pattern(label)
        };
        return vec![column.pattern(&label, column.numbers_before)];
    }
    let mut patterns = Vec::new();
    if let Some(last) = phrases
        .last()
        .filter(|last| !before[last.end..].contains(BLANK))
    {
        let label_range = last_words(before, last);
        let pattern_from = |start| {
            format!(
                "{}{}",
                label_pattern(reading, start),
                value_pattern(reading)
            )
        };
        // Skip a label as short as `in` if the line has other words, since it identifies too
        // little.
        if label_range.len() > 2 || phrases.len() == 1 {
            patterns.push(format!(r"\b{}", pattern_from(label_range.start)));
        }
        patterns.push(format!(r"^\PL*{}", pattern_from(last.start)));
    }
    let anchors = phrases
        .iter()
        .map(|phrase| last_words(before, phrase))
        .filter(|label_range| label_range.len() > 2);
    for anchor in anchors.map(|label_range| loose_pattern(&before[label_range])) {
        patterns.extend(
            skipping_patterns(reading)
                .iter()
                .map(|rest| format!(r"\b{anchor}{rest}")),
        );
    }

    if let Some(after) = regex!(r"\pL{3,}").find(&reading.masked_line[reading.value_range.end..]) {
        patterns.extend(
            skipping_patterns(reading)
                .iter()
                .map(|rest| format!(r"^{rest}.*\b{}", after.as_str())),
        );
    }
    patterns.extend(
        skipping_patterns(reading)
            .iter()
            .map(|rest| format!("^{rest}")),
    );

    patterns
}

/// Returns possible patterns for a list of results, whose lines are laid out like this reading's.
/// Each pattern captures the line's name. `labels` are the words that those lines start with.
pub fn for_rows(reading: &FoundReading, labels: &[&str]) -> Vec<String> {
    if let UnitPosition::InHeading(column) = &reading.unit_position {
        return (0..=column.numbers_before)
            .rev()
            .map(|numbers| column.pattern(r"(?P<name>[^\s|].*?)", numbers))
            .collect();
    }
    let listed = Vec::from_iter(labels.iter().map(|label| loose_pattern(label))).join("|");
    let name_patterns = [
        r"(?P<name>\w.*?)\s*(?::\s|\||\s\s|\t)".to_owned(),
        r"(?P<name>\D*\d\w*)".to_owned(),
        r"(?P<name>\w.*?)\s*:".to_owned(),
        format!(r"(?P<name>{listed})"),
    ];
    let mut patterns = Vec::new();
    // The second prefix also skips digits, such as a timestamp at the start of the line.
    for prefix in [r"^\W*", r"^\PL*"] {
        let name_then_value = format!(r"{prefix}(?P<name>\w.*?)[\s:=|]+{}", value_pattern(reading));
        for name in &name_patterns {
            patterns.extend(
                skipping_patterns(reading)
                    .iter()
                    .map(|rest| format!("{prefix}{name}{rest}")),
            );
        }
        if !matches!(reading.unit_position, UnitPosition::InLabel(_))
            && reading.same_kind_index_in_line == 0
        {
            // After a colon, a further number is more likely a size than a part of the name.
            let after_colon = reading
                .text_before()
                .split_once(" : ")
                .unwrap_or_default()
                .1;
            let is_first = prefix == r"^\W*" && !after_colon.contains(BLANK);
            patterns.insert(if is_first { 0 } else { patterns.len() }, name_then_value);
        }
    }
    patterns
}

/// Returns possible patterns for section headings like `heading`. Each captures the name that a
/// heading gives to the results below it.
pub fn for_headings(heading: &str) -> Vec<String> {
    let first_word = regex!(r"\pL+")
        .find(heading)
        .map_or("", |word| word.as_str());
    vec![
        format!(r"^\PL*{first_word}\b[\s:=]*(?P<name>\w.*?)\s*(?:\.\.\.|[(\[]|[\s:=*#-]*$)"),
        r"^\W*(?P<name>\pL[\w /.+-]*?)\W*$".to_owned(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::infer::scan::SpeedAndTimeScanner;
    use regex::Regex;

    fn last_reading(line: &str) -> FoundReading {
        SpeedAndTimeScanner::default()
            .scan_line(0, line)
            .pop()
            .unwrap()
    }

    /// Returns the name, value and unit that `pattern` captures in `line`, joined by `|`.
    fn captured(pattern: &str, line: &str) -> Option<String> {
        let found = Regex::new(pattern).unwrap().captures(line)?;
        let groups = ["name", "value", "unit"]
            .into_iter()
            .filter_map(|it| found.name(it));
        Some(Vec::from_iter(groups.map(|it| it.as_str())).join("|"))
    }

    #[test]
    fn the_simplest_pattern_survives_other_numbers_spacing_and_unit_prefixes() {
        for (seen, next_launch, expected) in [
            (
                "12:00:01 speed: 5.5 MB/s",
                "23:59:59 speed:   1,200.5 kB/s",
                "1,200.5|kB/s",
            ),
            ("latency (ms): 3.5", "latency (us): 9.1e2", "9.1e2|us"),
            (
                "copy (a+b)..... 2 GB/s",
                "copy (a+b)... 200 MB/s",
                "200|MB/s",
            ),
            ("1 loop, best: 4.5 ms", "20 loops, best: 450 us", "450|us"),
        ] {
            let pattern = &for_one_row(&last_reading(seen))[0];
            assert_eq!(
                captured(pattern, next_launch).as_deref(),
                Some(expected),
                "{pattern}"
            );
            assert_eq!(
                captured(pattern, "other: 1 MB/s in 2 ms"),
                None,
                "{pattern}"
            );
        }
    }

    #[test]
    fn a_value_without_a_label_is_reached_by_skipping_those_before_it() {
        let patterns = for_one_row(&last_reading("gzip 1.5 MB/s, 2.5 MB/s"));
        let mut found = patterns
            .iter()
            .filter_map(|it| captured(it, "gzip 30 kB/s, 40 GB/s"));
        assert!(found.any(|it| it == "40|GB/s"), "{patterns:?}");
    }

    #[test]
    fn a_unit_spelt_with_underscores_is_fixed_and_matched_literally() {
        let reading = last_reading("tokens_per_second=41.5");
        assert_eq!(fixed_unit(&reading).as_deref(), Some("tokens per second"));
        let pattern = &for_one_row(&reading)[0];
        assert_eq!(
            captured(pattern, "tokens_per_second=7").as_deref(),
            Some("7")
        );
        assert_eq!(captured(pattern, "tokens_per_minute=7"), None);
        assert_eq!(fixed_unit(&last_reading("latency (ms): 3.5")), None);
    }

    #[test]
    fn patterns_for_rows_and_headings_capture_names_that_were_not_seen() {
        let row = &for_rows(&last_reading("encode: 1.5 ms"), &["encode"])[0];
        assert_eq!(
            captured(row, " - round trip: 20 us").as_deref(),
            Some("round trip|20|us")
        );
        let heading = &for_headings("== Testing gzip ==")[0];
        assert_eq!(
            captured(heading, "== Testing zstd fast ==").as_deref(),
            Some("zstd fast")
        );
        assert_eq!(captured(heading, "== Results =="), None);
    }
}
