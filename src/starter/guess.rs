//! Finds the numbers with units in a program's output, and a pattern for each.

use crate::units::{self, Number, Unit};
use regex::Regex;
use std::sync::LazyLock;

const VALUE: &str = r"(?P<value>[\d.,]*\d(?:[eE][-+]?\d+)?)";
static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b\d+(?:[.,]\d+)*(?:[eE][-+]?\d+)?").expect("valid"));
static TROUBLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\b(error|fail|drop|reject|invalid|stale|timeout)").expect("valid"));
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
    pub line_number: usize,
    /// The pattern of the words that start the line, and of the rest. Rows of a table differ only in the first.
    pub row: Option<(String, String)>,
}

/// Reads line after line, since a table's units stand in an earlier one.
#[derive(Default)]
pub struct Guesser {
    /// Each column's unit, with where it ends.
    columns: Vec<(usize, String)>,
    line_number: usize,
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
        self.line_number += 1;
        if TROUBLE.is_match(line.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default()) {
            return Vec::new();
        }
        let line_number = self.line_number;
        let guess = |name: String, pattern: String, unit: Option<String>, is_speed| Guess {
            name,
            pattern,
            unit,
            is_speed,
            is_summary: SUMMARY.is_match(line),
            line: line.trim().to_owned(),
            line_number,
            row: None,
        };
        let mut guesses = Vec::new();
        for number in NUMBER.find_iter(line).take(20) {
            let (before, after) = (&line[..number.start()], &line[number.end()..]);
            let start = format!("^{}{VALUE}", loosely(&format!(" {before}")));
            if let Some((shape, is_speed, rest)) = unit_after(number.as_str(), after) {
                let reading = format!(r"{VALUE}\s*(?P<unit>{shape})");
                let (label, between) = before.split_at(NUMBER.find(before).map_or(before.len(), |first| first.start()));
                // Among other numbers, the words that follow them change too: `1 loop`, `2 loops`.
                let is_word = |word: &&str| word.len() > 3 && !Unit::parse(word).is_ok_and(|unit| unit.recognised);
                let anchor = between
                    .rsplit(|c: char| !c.is_alphabetic())
                    .find(is_word)
                    .filter(|_| label.trim().is_empty() && rest.trim().is_empty());
                guesses.push(match anchor {
                    Some(word) => guess(name_in(word), format!(r"{word}.*\s{reading}\s*$"), None, is_speed),
                    None => {
                        let words = label.trim_end_matches([' ', '\t', ':', '=', '|']).trim_start();
                        let row = (!words.is_empty())
                            .then(|| (loosely(words), format!(r"[\s:=|]*{}{reading}", loosely(between))));
                        Guess {
                            row,
                            ..guess(
                                name_in(label),
                                format!("^{}{reading}", loosely(&format!(" {before}"))),
                                None,
                                is_speed,
                            )
                        }
                    }
                });
            } else if let Some((unit, is_speed)) = unit_in_label(before) {
                guesses.push(guess(name_in(before), start, Some(unit), is_speed));
            }
        }
        let words: Vec<(usize, &str)> = line
            .split_whitespace()
            .map(|word| (word.as_ptr() as usize - line.as_ptr() as usize + word.len(), word))
            .collect();
        let unit_of = |heading: &str| {
            heading.rsplit(['(', '[']).next().unwrap_or(heading).trim_end_matches([')', ']']).to_owned()
        };
        if !NUMBER.is_match(line) && words.iter().any(|(_, word)| is_speed(&unit_of(word)).is_some()) {
            self.columns = words.iter().map(|(end, word)| (*end, unit_of(word))).collect();
        } else if guesses.is_empty()
            && words.len() == self.columns.len()
            && words.iter().skip(1).all(|(_, word)| Number::spans(word))
        {
            for (index, (_, unit)) in self.columns.iter().enumerate().skip(1).rev() {
                let (before, after) = (index - 1, words.len() - 1 - index);
                let pattern =
                    format!(r"^\s*(?P<name>\S+)(?:\s+[\d.,]+){{{before}}}\s+{VALUE}(?:\s+[\d.,]+){{{after}}}\s*$");
                guesses.extend(is_speed(unit).map(|is_speed| {
                    guess(if is_speed { "speed" } else { "time" }.into(), pattern, Some(unit.clone()), is_speed)
                }));
            }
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

/// A pattern for the unit that follows a number, whether it is a speed, and the rest of the line.
fn unit_after<'a>(number: &str, rest: &'a str) -> Option<(&'static str, bool, &'a str)> {
    const WORD: &str = r"[\pL/]+";
    static SHAPES: LazyLock<[(&str, Regex); 4]> = LazyLock::new(|| {
        [r"(?:\pL+ ){0,2}per \pL+", WORD, r"(?:[kKMGT]|\pL+illion|thousand)? ?[\pL/]+", r"\pL+ \pL+/\pL+"]
            .map(|shape| (shape, Regex::new(&format!("^ *(?:{shape})")).expect("valid")))
    });
    let fits = |(shape, regex): &(&'static str, Regex)| {
        let unit = regex.find(rest)?;
        Some((*shape, is_speed(unit.as_str())?, &rest[unit.end()..]))
    };
    // `93782.65k`, whose unit stands in a legend such as `in 1000s of bytes per second`.
    let bare = || {
        rest.strip_prefix(['k', 'M', 'G']).filter(|rest| number.contains('.') && !rest.starts_with(char::is_alphabetic))
    };
    SHAPES.iter().find_map(fits).filter(|_| !rest.starts_with("s of ")).or_else(|| Some((WORD, true, bare()?)))
}

/// The best guess, widened to the rows next to it that have its shape.
pub fn with_its_rows(best: &Guess, all: &[&Guess]) -> Guess {
    let Some((_, shape)) = best.row.as_ref().filter(|_| !best.is_summary) else { return best.clone() };
    let label_at = |line_number: usize| {
        let alike = all.iter().filter(|it| it.line_number == line_number && it.is_speed == best.is_speed);
        alike.filter_map(|it| it.row.as_ref()).find(|row| row.1 == *shape).map(|row| row.0.as_str())
    };
    let mut labels: Vec<&str> = (0..=best.line_number).rev().map_while(label_at).collect();
    labels.reverse();
    if labels.len() < 2 {
        return best.clone();
    }
    let name = if best.is_speed { "speed" } else { "time" }.to_owned();
    Guess { name, pattern: format!(r"^\s*(?P<name>{}){shape}", labels.join("|")), ..best.clone() }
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
