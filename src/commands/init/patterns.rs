//! The patterns that might read a figure, the plainest first. They hold words, and no other text of
//! the line, since numbers and times of day differ in the next run.

use super::spelling::{BLANK, loosely};
use super::spot::{Spot, UnitPlace};
use crate::regex;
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

/// The figure with its unit. One in a label starts at the label's last words.
fn figure(spot: &Spot) -> String {
    match &spot.place {
        UnitPlace::After(shape) => format!(r"{VALUE}\s*(?P<unit>{shape})"),
        UnitPlace::AfterARun(shape) => format!(r"{VALUE}(?: \S+){{2,}}? (?P<unit>{shape})"),
        UnitPlace::InLabel(_) | UnitPlace::InHeading(_) => VALUE.to_owned(),
    }
}

/// From `start` up to the figure.
fn label(spot: &Spot, start: usize) -> String {
    let before = spot.before();
    let UnitPlace::InLabel(unit) = &spot.place else {
        return loosely(&before[start..]);
    };
    let (ahead, spelling) = (
        &before[start.min(unit.start)..unit.start],
        &before[unit.clone()],
    );
    let unit_pattern = match spelling {
        _ if fixed_unit(spot).is_some() => loosely(spelling),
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

/// `tokens_per_second` is no unit's spelling. The pattern spells it out, so it cannot change unseen.
pub fn fixed_unit(spot: &Spot) -> Option<String> {
    let UnitPlace::InLabel(unit) = &spot.place else {
        return None;
    };
    let spelling = &spot.words[unit.clone()];
    spelling.contains('_').then(|| spelling.replace('_', " "))
}

/// Each passes over one more figure with such a unit.
fn further_on(spot: &Spot) -> Vec<String> {
    let (UnitPlace::After(shape) | UnitPlace::AfterARun(shape)) = &spot.place else {
        let last = spot
            .phrases()
            .pop()
            .map_or(0, |phrase| last_words(spot.before(), &phrase).start);
        return vec![format!(r".*?\b{}{VALUE}", label(spot, last))];
    };
    let passed = |count: usize| {
        if count == 0 {
            String::new()
        } else {
            format!(r"(?:.*?\d\s*{shape}){{{count}}}")
        }
    };
    (0..spot.ordinal + 3)
        .map(|count| format!(r"{}.*?\b{}", passed(count), figure(spot)))
        .collect()
}

/// For the lines that are worded as this one is.
pub fn for_one_row(spot: &Spot) -> Vec<String> {
    let (before, phrases) = (spot.before(), spot.phrases());
    if let UnitPlace::InHeading(column) = &spot.place {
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
        let from = |start| format!("{}{}", label(spot, start), figure(spot));
        // `in` alone says too little, where there are other words.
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
            further_on(spot)
                .iter()
                .map(|rest| format!(r"\b{anchor}{rest}")),
        );
    }

    if let Some(after) = regex!(r"\pL{3,}").find(&spot.words[spot.value.end..]) {
        patterns.extend(
            further_on(spot)
                .iter()
                .map(|rest| format!(r"^{rest}.*\b{}", after.as_str())),
        );
    }
    patterns.extend(further_on(spot).iter().map(|rest| format!("^{rest}")));

    patterns
}

/// For lines that are laid out as this one is, each with its own name. `labels` are how they start.
pub fn for_rows(spot: &Spot, labels: &[&str]) -> Vec<String> {
    if let UnitPlace::InHeading(column) = &spot.place {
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
    // The second passes over a time of day.
    for start in [r"^\W*", r"^\PL*"] {
        let next_to_it = format!(r"{start}(?P<name>\w.*?)[\s:=|]+{}", figure(spot));
        for name in &names {
            patterns.extend(
                further_on(spot)
                    .iter()
                    .map(|rest| format!("{start}{name}{rest}")),
            );
        }
        if !matches!(spot.place, UnitPlace::InLabel(_)) && spot.ordinal == 0 {
            patterns.insert(
                if start == r"^\W*" { 0 } else { patterns.len() },
                next_to_it,
            );
        }
    }
    patterns
}

/// For headings, such as this one, that name the figures below them.
pub fn for_headings(heading: &str) -> Vec<String> {
    let first_word = regex!(r"\pL+")
        .find(heading)
        .map_or("", |word| word.as_str());
    vec![
        format!(r"^\PL*{first_word}\b[\s:=]*(?P<name>\w.*?)\s*(?:\.\.\.|[(\[]|[\s:=*#-]*$)"),
        r"^\W*(?P<name>\pL[\w /.+-]*?)\W*$".to_owned(),
    ]
}
