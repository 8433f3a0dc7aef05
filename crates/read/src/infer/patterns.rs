//! Generates regular expressions that might extract a given reading from a program's output,
//! simplest first, for `bench init` to try in turn. The patterns match only a line's words
//! literally, because its numbers and timestamps will differ in the next run.

use super::spelling::{BLANK, loosely};
use super::spot::{Spot, UnitPlace};
use bench_core::regex;
use std::ops::Range;

const VALUE: &str = r"(?P<value>[\d.,]*\d(?:[eE][-+]?\d+)?)";
const WORDS_KEPT: usize = 3;

fn last_words(text: &str, phrase: &Range<usize>) -> Range<usize> {
    let starts: Vec<usize> = regex!(r"\pL[\w/']*")
        .find_iter(&text[phrase.clone()])
        .map(|word| word.start())
        .collect();
    phrase.start
        + starts
            .get(starts.len().saturating_sub(WORDS_KEPT))
            .unwrap_or(&0)..phrase.end
}

/// Returns a pattern that captures the reading's value, and its unit if that follows the value.
fn figure(reading: &Spot) -> String {
    match &reading.place {
        UnitPlace::After(shape) => format!(r"{VALUE}\s*(?P<unit>{shape})"),
        UnitPlace::AfterARun(shape) => format!(r"{VALUE}(?: \S+){{2,}}? (?P<unit>{shape})"),
        UnitPlace::InLabel(_) | UnitPlace::InHeading(_) => VALUE.to_owned(),
    }
}

/// Returns a pattern for the text from byte offset `start` up to the reading's value. It captures
/// the unit if that is part of this text.
fn label(reading: &Spot, start: usize) -> String {
    let before = reading.before();
    let UnitPlace::InLabel(unit) = &reading.place else {
        return loosely(&before[start..]);
    };
    let (ahead, spelling) = (
        &before[start.min(unit.start)..unit.start],
        &before[unit.clone()],
    );
    let unit_pattern = match spelling {
        _ if fixed_unit(reading).is_some() => loosely(spelling),
        _ if ahead.ends_with(['(', '[', '_']) && !spelling.contains(' ') => {
            r"(?P<unit>[\pL/]+)".to_owned()
        }
        _ => format!("(?P<unit>[kKMGT]?{spelling})"),
    };
    format!(
        "{}{unit_pattern}{}",
        loosely(ahead),
        loosely(&before[unit.end..])
    )
}

/// Returns the unit to state in the recipe when the label spells it with underscores, as in
/// `tokens_per_second`, which cannot be parsed as a unit. The pattern matches that spelling
/// literally, so the program cannot change its unit unnoticed.
pub fn fixed_unit(reading: &Spot) -> Option<String> {
    let UnitPlace::InLabel(unit) = &reading.place else {
        return None;
    };
    let spelling = &reading.words[unit.clone()];
    spelling.contains('_').then(|| spelling.replace('_', " "))
}

/// Returns patterns that skip ahead in a line to the reading. If the unit follows the value, the
/// first pattern skips no other value with such a unit, the second skips one, and so on.
fn further_on(reading: &Spot) -> Vec<String> {
    let (UnitPlace::After(shape) | UnitPlace::AfterARun(shape)) = &reading.place else {
        let last = reading
            .phrases()
            .pop()
            .map_or(0, |phrase| last_words(reading.before(), &phrase).start);
        return vec![format!(r".*?\b{}{VALUE}", label(reading, last))];
    };
    let skipped = |count: usize| {
        if count == 0 {
            String::new()
        } else {
            format!(r"(?:.*?\d\s*{shape}){{{count}}}")
        }
    };
    (0..reading.ordinal + 3)
        .map(|count| format!(r"{}.*?\b{}", skipped(count), figure(reading)))
        .collect()
}

/// Returns possible patterns for a single result, which match lines worded like this reading's.
pub fn for_one_row(reading: &Spot) -> Vec<String> {
    let (before, phrases) = (reading.before(), reading.phrases());
    if let UnitPlace::InHeading(column) = &reading.place {
        let label =
            before.trim_matches(|c: char| c.is_whitespace() || [BLANK, '|', ','].contains(&c));
        let label = if label.is_empty() {
            r"\d\S*".to_owned()
        } else {
            loosely(label)
        };
        return vec![column.pattern(&label, column.numbers_before)];
    }
    let mut patterns = Vec::new();
    if let Some(last) = phrases
        .last()
        .filter(|last| !before[last.end..].contains(BLANK))
    {
        let words = last_words(before, last);
        let from = |start| format!("{}{}", label(reading, start), figure(reading));
        // Skip a label as short as `in` if the line has other words, since it identifies too
        // little.
        if words.len() > 2 || phrases.len() == 1 {
            patterns.push(format!(r"\b{}", from(words.start)));
        }
        patterns.push(format!(r"^\PL*{}", from(last.start)));
    }
    let anchors = phrases
        .iter()
        .map(|phrase| last_words(before, phrase))
        .filter(|words| words.len() > 2);
    for anchor in anchors.map(|words| loosely(&before[words])) {
        patterns.extend(
            further_on(reading)
                .iter()
                .map(|rest| format!(r"\b{anchor}{rest}")),
        );
    }

    if let Some(after) = regex!(r"\pL{3,}").find(&reading.words[reading.value.end..]) {
        patterns.extend(
            further_on(reading)
                .iter()
                .map(|rest| format!(r"^{rest}.*\b{}", after.as_str())),
        );
    }
    patterns.extend(further_on(reading).iter().map(|rest| format!("^{rest}")));

    patterns
}

/// Returns possible patterns for a list of results, whose lines are laid out like this reading's.
/// Each pattern captures the line's name. `labels` are the words that those lines start with.
pub fn for_rows(reading: &Spot, labels: &[&str]) -> Vec<String> {
    if let UnitPlace::InHeading(column) = &reading.place {
        return (0..=column.numbers_before)
            .rev()
            .map(|numbers| column.pattern(r"(?P<name>[^\s|].*?)", numbers))
            .collect();
    }
    let listed = Vec::from_iter(labels.iter().map(|label| loosely(label))).join("|");
    let names = [
        r"(?P<name>\w.*?)\s*(?::\s|\||\s\s|\t)".to_owned(),
        r"(?P<name>\D*\d\w*)".to_owned(),
        r"(?P<name>\w.*?)\s*:".to_owned(),
        format!(r"(?P<name>{listed})"),
    ];
    let mut patterns = Vec::new();
    // The second prefix also skips digits, such as a timestamp at the start of the line.
    for start in [r"^\W*", r"^\PL*"] {
        let next_to_it = format!(r"{start}(?P<name>\w.*?)[\s:=|]+{}", figure(reading));
        for name in &names {
            patterns.extend(
                further_on(reading)
                    .iter()
                    .map(|rest| format!("{start}{name}{rest}")),
            );
        }
        if !matches!(reading.place, UnitPlace::InLabel(_)) && reading.ordinal == 0 {
            patterns.insert(
                if start == r"^\W*" { 0 } else { patterns.len() },
                next_to_it,
            );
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
