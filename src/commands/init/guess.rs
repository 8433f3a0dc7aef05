//! Finds the numbers with units in a program's output, and a pattern for each.

use crate::model::units::{self, Number, Unit};
use regex::Regex;
use std::sync::LazyLock;

const VALUE: &str = r"(?P<value>[\d.,]*\d(?:[eE][-+]?\d+)?)";
static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b\d+(?:[.,]\d+)*(?:[eE][-+]?\d+)?").expect("valid"));
static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\S+").expect("valid"));
static TROUBLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(error|fail|drop|reject|invalid|stale|timeout)").expect("valid")
});
static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(tot|total|avr|avg|average|mean|overall|combined)\b").expect("valid")
});

#[derive(Debug, Clone, Default)]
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
    static CHANGING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\s+|\b\d+(?:[.,]\d+)*(?: ?[a-zA-Zµ/]+\b)?|[^\s\d]\w*").expect("valid")
    });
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
            if word.is_empty() {
                r"[\d.,]+".to_owned()
            } else {
                format!(r"[\d.,]+\s*{word}")
            }
        }
        other => regex::escape(other)
            .replace(r"\-", "-")
            .replace('\'', r"\x27"),
    };
    CHANGING.find_iter(text).map(piece).collect()
}

fn name_in(label: &str) -> String {
    let words: Vec<&str> = label
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| word.starts_with(char::is_alphabetic))
        .take(3)
        .collect();
    if words.is_empty() {
        "speed".to_owned()
    } else {
        words.join("-").to_lowercase()
    }
}

/// A word of a line, with where it ends.
type Word<'a> = (usize, &'a str);

impl Guess {
    /// The line that it comes from is filled in afterwards.
    fn new(name: String, pattern: String, unit: Option<String>, is_speed: bool) -> Guess {
        Guess {
            name,
            pattern,
            unit,
            is_speed,
            ..Guess::default()
        }
    }
}

impl Guesser {
    pub fn line(&mut self, line: &str) -> Vec<Guess> {
        self.line_number += 1;
        if TROUBLE.is_match(
            line.split(|c: char| c.is_ascii_digit())
                .next()
                .unwrap_or_default(),
        ) {
            return Vec::new();
        }
        let mut guesses: Vec<Guess> = NUMBER
            .find_iter(line)
            .take(20)
            .filter_map(|it| with_a_unit(line, it))
            .collect();
        if guesses.is_empty() {
            guesses = self.in_a_table(line);
        }
        for guess in &mut guesses {
            guess.is_summary = SUMMARY.is_match(line);
            guess.line = line.trim().to_owned();
            guess.line_number = self.line_number;
        }
        guesses
    }

    fn in_a_table(&mut self, line: &str) -> Vec<Guess> {
        let words: Vec<Word> = WORD
            .find_iter(line)
            .map(|word| (word.end(), word.as_str()))
            .collect();
        if !NUMBER.is_match(line)
            && words
                .iter()
                .any(|(_, word)| is_speed(unit_in_heading(word)).is_some())
        {
            self.columns = words
                .iter()
                .map(|(end, word)| (*end, unit_in_heading(word).to_owned()))
                .collect();
            Vec::new()
        } else if words.len() == self.columns.len()
            && words.iter().skip(1).all(|(_, word)| Number::spans(word))
        {
            self.in_a_full_row()
        } else if words
            .first()
            .is_some_and(|(_, label)| label.starts_with(char::is_alphabetic))
        {
            self.in_a_labelled_row(&words)
        } else {
            Vec::new()
        }
    }

    /// A name and then a number for each column. The last column is usually the conclusion.
    fn in_a_full_row(&self) -> Vec<Guess> {
        let mut guesses = Vec::new();
        for (index, (_, unit)) in self.columns.iter().enumerate().skip(1).rev() {
            let Some(is_speed) = is_speed(unit) else {
                continue;
            };
            let (before, after) = (index - 1, self.columns.len() - 1 - index);
            let pattern = format!(
                r"^\s*(?P<name>\S+)(?:\s+[\d.,]+){{{before}}}\s+{VALUE}(?:\s+[\d.,]+){{{after}}}\s*$"
            );
            guesses.push(Guess::new(
                plain_name(is_speed),
                pattern,
                Some(unit.clone()),
                is_speed,
            ));
        }
        guesses
    }

    /// A label, and numbers that end where their headings do.
    fn in_a_labelled_row(&self, words: &[Word]) -> Vec<Guess> {
        let (_, label) = words[0];
        let mut guesses = Vec::new();
        for (index, (end, word)) in words.iter().enumerate().skip(1).rev() {
            if Number::spans(word)
                && let Some((_, unit)) = self
                    .columns
                    .iter()
                    .find(|(column, _)| column.abs_diff(*end) <= 1)
                && let Some(is_speed) = is_speed(unit)
            {
                let pattern = format!(
                    r"^\s*{}(?:\s+\S+){{{}}}\s+{VALUE}",
                    loosely(label),
                    index - 1
                );
                guesses.push(Guess::new(
                    name_in(label),
                    pattern,
                    Some(unit.clone()),
                    is_speed,
                ));
            }
        }
        guesses
    }
}

fn plain_name(is_speed: bool) -> String {
    if is_speed { "speed" } else { "time" }.to_owned()
}

/// `ms` in `time(ms)`.
fn unit_in_heading(heading: &str) -> &str {
    heading
        .rsplit(['(', '['])
        .next()
        .unwrap_or(heading)
        .trim_end_matches([')', ']'])
}

/// For a number whose unit follows it, or stands in its label.
fn with_a_unit(line: &str, number: regex::Match) -> Option<Guess> {
    let (before, after) = (&line[..number.start()], &line[number.end()..]);
    let start = format!("^{}", loosely(&format!(" {before}")));
    let Some((shape, is_speed, rest)) = unit_after(number.as_str(), after) else {
        let (unit, is_speed) = unit_in_label(before)?;
        return Some(Guess::new(
            name_in(before),
            format!("{start}{VALUE}"),
            Some(unit),
            is_speed,
        ));
    };
    let reading = format!(r"{VALUE}\s*(?P<unit>{shape})");
    let (label, between) = before.split_at(
        NUMBER
            .find(before)
            .map_or(before.len(), |first| first.start()),
    );
    // Among other numbers, the words that follow them change too: `1 loop`, `2 loops`.
    let is_word =
        |word: &&str| word.len() > 3 && !Unit::parse(word).is_ok_and(|unit| unit.recognised);
    if label.trim().is_empty()
        && rest.trim().is_empty()
        && let Some(anchor) = between.rsplit(|c: char| !c.is_alphabetic()).find(is_word)
    {
        return Some(Guess::new(
            name_in(anchor),
            format!(r"{anchor}.*\s{reading}\s*$"),
            None,
            is_speed,
        ));
    }
    let mut guess = Guess::new(name_in(label), format!("{start}{reading}"), None, is_speed);
    let words = label
        .trim_end_matches([' ', '\t', ':', '=', '|'])
        .trim_start();
    if !words.is_empty() {
        guess.row = Some((
            loosely(words),
            format!(r"[\s:=|]*{}{reading}", loosely(between)),
        ));
    }
    Some(guess)
}

/// A pattern for the unit that follows a number, whether it is a speed, and the rest of the line.
fn unit_after<'a>(number: &str, rest: &'a str) -> Option<(&'static str, bool, &'a str)> {
    const LETTERS: &str = r"[\pL/]+";
    static SHAPES: LazyLock<[(&str, Regex); 4]> = LazyLock::new(|| {
        [
            r"(?:\pL+ ){0,2}per \pL+",
            LETTERS,
            r"(?:[kKMGT]|\pL+illion|thousand)? ?[\pL/]+",
            r"\pL+ \pL+/\pL+",
        ]
        .map(|shape| {
            (
                shape,
                Regex::new(&format!("^ *(?:{shape})")).expect("valid"),
            )
        })
    });
    let fits = |(shape, regex): &(&'static str, Regex)| {
        let unit = regex.find(rest)?;
        Some((*shape, is_speed(unit.as_str())?, &rest[unit.end()..]))
    };
    // `93782.65k`, whose unit stands in a legend such as `in 1000s of bytes per second`.
    let bare = || {
        rest.strip_prefix(['k', 'M', 'G'])
            .filter(|rest| number.contains('.') && !rest.starts_with(char::is_alphabetic))
    };
    if rest.starts_with("s of ") {
        return None;
    }
    SHAPES
        .iter()
        .find_map(fits)
        .or_else(|| Some((LETTERS, true, bare()?)))
}

/// The best guess, widened to the rows next to it that have its shape.
pub fn with_its_rows(best: &Guess, all: &[&Guess]) -> Guess {
    let Guess {
        row: Some((_, shape)),
        is_summary: false,
        ..
    } = best
    else {
        return best.clone();
    };
    let label_at = |line_number: usize| {
        let alike = all
            .iter()
            .filter(|it| it.line_number == line_number && it.is_speed == best.is_speed);
        alike
            .filter_map(|it| it.row.as_ref())
            .find(|row| row.1 == *shape)
            .map(|row| row.0.as_str())
    };
    let mut labels: Vec<&str> = (0..=best.line_number).rev().map_while(label_at).collect();
    labels.reverse();
    if labels.len() < 2 {
        return best.clone();
    }
    let name = plain_name(best.is_speed);
    Guess {
        name,
        pattern: format!(r"^\s*(?P<name>{}){shape}", labels.join("|")),
        ..best.clone()
    }
}

/// `events per second:` and `latency (ms):`.
fn unit_in_label(label: &str) -> Option<(String, bool)> {
    static ENDING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)((?:\pL+[ _])?per[ _]\pL+|[\pL/]+)[)\]\x22]*\s*[:=]\s*$").expect("valid")
    });
    let unit = ENDING.captures(label)?[1].replace('_', " ");
    // `min:` is a minimum far more often than minutes.
    if ["min", "s"].contains(&unit.as_str()) {
        return None;
    }
    let is_speed = is_speed(&unit)?;
    Some((
        unit.replace(" per ", "/").replace("/second", "/s"),
        is_speed,
    ))
}
