//! Finds the numbers with units in a program's output, and a pattern for each.

use crate::units::{self, Number, Unit};
use regex::Regex;
use std::sync::LazyLock;

const VALUE: &str = r"(?P<value>[\d.,]*\d(?:[eE][-+]?\d+)?)";
static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b\d+(?:[.,]\d+)*(?:[eE][-+]?\d+)?").expect("valid"));
static SUMMARY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\b(tot|total|avr|avg|average|mean|overall|combined)\b").expect("valid"));

#[derive(Debug, Clone)]
pub struct Guess {
    pub name: String,
    pub pattern: String,
    /// Where the pattern does not capture it.
    pub unit: Option<String>,
    pub is_speed: bool,
    pub is_summary: bool,
    pub line: String,
}

/// Reads line after line, since a table's units stand in an earlier one.
#[derive(Default)]
pub struct Guesser {
    /// Each column's unit, with where it ends.
    columns: Vec<(usize, String)>,
}

/// Whether it is a speed or a time; `None` for any other unit.
fn is_speed(unit: &str) -> Option<bool> {
    let unit = Unit::parse(unit).ok().filter(|unit| unit.recognised)?;
    let is_speed = units::is_rate(&unit.base) || ["IPS", "IOPS"].contains(&unit.base.as_str());
    (is_speed || units::is_duration(&unit.base)).then_some(is_speed)
}

/// `text` as a pattern in which numbers and spacing may change.
fn loosely(text: &str) -> String {
    static CHANGING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\s+|\b\d+(?:[.,]\d+)*(?: ?[a-zA-Zµ/]+\b)?|[^\s\d]\w*").expect("valid"));
    let piece = |piece: regex::Match| match piece.as_str() {
        space if space.trim().is_empty() => r"\s*".to_owned(),
        number if number.starts_with(|c: char| c.is_ascii_digit()) => {
            // A unit changes with the size of its number.
            let word = number.trim_start_matches(|c: char| !c.is_alphabetic());
            let word = if Unit::parse(word).is_ok_and(|unit| unit.recognised) {
                r"\S+".to_owned()
            } else {
                regex::escape(word)
            };
            if word.is_empty() { r"[\d.,]+".to_owned() } else { format!(r"[\d.,]+\s*{word}") }
        }
        other => regex::escape(other).replace(r"\-", "-").replace('\'', r"\x27"),
    };
    CHANGING.find_iter(text).map(piece).collect()
}

fn name_in(label: &str) -> String {
    let words: Vec<&str> = label
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| word.starts_with(char::is_alphabetic))
        .take(3)
        .collect();
    if words.is_empty() { "speed".to_owned() } else { words.join("-").to_lowercase() }
}

impl Guesser {
    pub fn line(&mut self, line: &str) -> Vec<Guess> {
        let guess = |name: String, pattern: String, unit: Option<String>, is_speed| Guess {
            name,
            pattern,
            unit,
            is_speed,
            is_summary: SUMMARY.is_match(line),
            line: line.trim().to_owned(),
        };
        let mut guesses = Vec::new();
        for number in NUMBER.find_iter(line).take(20) {
            let (before, after) = (&line[..number.start()], &line[number.end()..]);
            let start = format!("^{}{VALUE}", loosely(&format!(" {before}")));
            if let Some((unit, is_speed)) = unit_after(after) {
                guesses.push(guess(name_in(before), format!(r"{start}\s*(?P<unit>{unit})"), None, is_speed));
            } else if let Some((unit, is_speed)) = unit_in_label(before) {
                guesses.push(guess(name_in(before), start, Some(unit), is_speed));
            }
        }
        let words: Vec<(usize, &str)> = line
            .split_whitespace()
            .map(|word| (word.as_ptr() as usize - line.as_ptr() as usize + word.len(), word))
            .collect();
        if !NUMBER.is_match(line) && words.iter().filter(|(_, word)| is_speed(word).is_some()).count() >= 2 {
            self.columns = words.iter().map(|(end, word)| (*end, word.to_string())).collect();
        } else if guesses.is_empty() && words.first().is_some_and(|(_, label)| label.starts_with(char::is_alphabetic)) {
            // A table's last column is usually its conclusion.
            for (index, (end, _)) in words.iter().enumerate().skip(1).rev().filter(|(_, (_, word))| Number::spans(word))
            {
                let Some((_, unit)) = self.columns.iter().find(|(column, _)| column.abs_diff(*end) <= 1) else {
                    continue;
                };
                let pattern = format!(r"^\s*{}(?:\s+\S+){{{}}}\s+{VALUE}", loosely(words[0].1), index - 1);
                guesses.extend(
                    is_speed(unit).map(|is_speed| guess(name_in(words[0].1), pattern, Some(unit.clone()), is_speed)),
                );
            }
        }
        guesses
    }
}

/// A pattern for the unit that follows a number.
fn unit_after(rest: &str) -> Option<(&'static str, bool)> {
    const WORD: &str = r"[\pL/]+";
    static SHAPES: LazyLock<[(&str, Regex); 4]> = LazyLock::new(|| {
        [r"(?:\pL+ ){0,2}per \pL+", r"(?:[kKMGT]|\pL+illion|thousand)? ?[\pL/]+", WORD, r"\pL+ \pL+/\pL+"]
            .map(|shape| (shape, Regex::new(&format!("^ *(?:{shape})")).expect("valid")))
    });
    let fits = |index: usize| Some((SHAPES[index].0, is_speed(SHAPES[index].1.find(rest)?.as_str())?));
    [0, 2, 1, 3].into_iter().find_map(fits)
}

/// `events per second:` and `latency (ms):`.
fn unit_in_label(label: &str) -> Option<(String, bool)> {
    static ENDING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)((?:\pL+[ _])?per[ _]\pL+|[\pL/]+)[)\]\x22]*\s*[:=]\s*$").expect("valid"));
    let unit = ENDING.captures(label)?[1].replace('_', " ");
    // `min:` is a minimum far more often than minutes.
    is_speed(&unit)
        .filter(|_| !["min", "s"].contains(&unit.as_str()))
        .map(|is_speed| (unit.replace(" per ", "/").replace("/second", "/s"), is_speed))
}
