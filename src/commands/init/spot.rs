//! Finds the speeds and times in a program's output.

use super::kind::{Kind, kind_of};
use super::spelling::BLANK;
use super::table::{Column, Heading};
use crate::model::units::{Decimal, Number};
use crate::readers::passing;
use crate::regex;
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

const LONGEST_LINE: usize = 500;
const NUMBERS_A_LINE: usize = 30;

/// The ways to spell a unit. Each holds all its prefixes, since a program picks them by size.
const SHAPES: [&str; 5] = [
    r"(?:\pL+ ){0,2}per \pL+",
    r"(?:(?:[kKMGT]|\pL+illion|thousand) )?\pL*/\pL+",
    r"\pL+ \pL+/\pL+",
    r"(?:[pnµμum]?s|[num]?secs?|\pL*seconds?|min(?:ute)?s?)\b",
    r"\pL+(?i:ps)\b",
];
/// `93782.65k`, whose unit stands in a legend such as `in 1000s of bytes per second`.
const MULTIPLIER: &str = r"[kMG]\b";

/// One figure in a line.
#[derive(Debug, Clone)]
pub struct Spot {
    pub line_index: usize,
    pub value: Range<usize>,
    pub number: Number,
    pub kind: Kind,
    pub place: UnitPlace,
    /// The line with its numbers, their units and all passing text blanked. Offsets are the same.
    pub words: String,
    /// How many of its kind come before it in the line.
    pub ordinal: usize,
}

#[derive(Debug, Clone)]
pub enum UnitPlace {
    After(&'static str),
    /// After further figures that share it: `12.5 12.4 n/a H/s`.
    AfterARun(&'static str),
    InLabel(Range<usize>),
    InHeading(Column),
}

/// Reads line after line, since a table's units stand in an earlier one.
#[derive(Default)]
pub struct Spotter {
    heading: Option<Heading>,
    heading_line: usize,
}

impl Spotter {
    pub fn line(&mut self, line_index: usize, line: &str) -> Vec<Spot> {
        if line.len() > LONGEST_LINE {
            return Vec::new();
        }
        let mut words = line.to_owned();
        let paths_and_ratios = regex!(r"(?:^|\s)[.~]?/\S+/\S*|\bx\d+\.\d+|\b\d+\w/\d+\w[\w/]*");
        let process_ids = regex!(r"\[\d{3,}\]");
        for pattern in [passing(), paths_and_ratios, process_ids] {
            pattern
                .find_iter(line)
                .for_each(|it| blank(&mut words, it.range()));
        }
        let numbers = regex!(r"\b[0-9]+(?:[.,][0-9]+)*(?:[eE][-+]?[0-9]+)?").find_iter(&words);
        let numbers: Vec<Range<usize>> =
            numbers.take(NUMBERS_A_LINE).map(|it| it.range()).collect();
        if numbers.is_empty() {
            // A heading's second line does not undo the speeds of its first.
            let keeps_its_speeds = self.heading_line + 1 == line_index
                && self.heading.as_ref().is_some_and(Heading::has_a_speed);
            if let Some(heading) = Heading::of(&words)
                && (heading.has_a_speed() || !keeps_its_speeds)
            {
                (self.heading, self.heading_line) = (Some(heading), line_index);
            }
            return Vec::new();
        }
        let mut found = Vec::new();
        let mut read_to = 0;
        for value in numbers {
            if value.start >= read_to
                && let Some((kind, place, end)) = with_a_unit(line, &value, read_to)
            {
                blank(&mut words, value.start..end);
                read_to = end;
                found.push((value, kind, place));
            } else {
                let size = regex!(r"^ ?(?:[kKMGT]i?B?|B|%)(?:\W|$)").find(&line[value.end..]);
                let unit = size.map_or("", |it| {
                    it.as_str().trim_end_matches(|c: char| !c.is_alphabetic())
                });
                blank(&mut words, value.start..value.end + unit.len());
            }
        }
        if found.is_empty()
            && let Some(heading) = &self.heading
        {
            let columns = heading.figures_in(line).into_iter();
            found.extend(
                columns.map(|(value, kind, column)| (value, kind, UnitPlace::InHeading(column))),
            );
        }
        let mut spots: Vec<Spot> = Vec::new();
        for (value, kind, place) in found {
            // A time in parts, such as `1m 23.4s`, is left to our own clock.
            let is_a_part = regex!(r"(?:^|[^/0-9])[0-9]+ ?(?:h|m|mins?|minutes?)[,:]? ?$")
                .is_match(&line[..value.start]);
            if let Ok(Some((number, _))) = Number::parse(&line[value.clone()], Decimal::Point)
                && !is_a_part
            {
                let ordinal = spots.iter().filter(|earlier| earlier.kind == kind).count();
                spots.push(Spot {
                    line_index,
                    value,
                    number,
                    kind,
                    place,
                    words: words.clone(),
                    ordinal,
                });
            }
        }
        spots
    }
}

fn blank(text: &mut String, range: Range<usize>) {
    let blanks = BLANK.to_string().repeat(range.len());
    text.replace_range(range, &blanks);
}

/// Also where the figure ends. The text before `read_to` belongs to earlier figures.
fn with_a_unit(
    line: &str,
    value: &Range<usize>,
    read_to: usize,
) -> Option<(Kind, UnitPlace, usize)> {
    let (digits, rest) = (&line[value.clone()], &line[value.end..]);
    if let Some((kind, shape, length)) = unit_at(rest) {
        return Some((kind, UnitPlace::After(shape), value.end + length));
    }
    if let Some((kind, unit)) = unit_in_label(&line[read_to..value.start]) {
        return Some((
            kind,
            UnitPlace::InLabel(read_to + unit.start..read_to + unit.end),
            value.end,
        ));
    }
    if !digits.contains('.') {
        return None;
    }
    if regex!(r"^[kMG](?:\s|$)").is_match(rest) {
        let kind = Kind {
            is_speed: true,
            base: String::new(),
        };
        return Some((kind, UnitPlace::After(MULTIPLIER), value.end + 1));
    }
    let run = regex!(r"^(?: (?:[0-9]+\.[0-9]+|n/a)){2,}")
        .find(rest)?
        .len();
    let (kind, shape, length) = unit_at(&rest[run..]).filter(|(kind, ..)| kind.is_speed)?;
    Some((kind, UnitPlace::AfterARun(shape), value.end + run + length))
}

fn unit_at(rest: &str) -> Option<(Kind, &'static str, usize)> {
    static AT_THE_START: LazyLock<[Regex; 5]> = LazyLock::new(|| {
        SHAPES.map(|shape| Regex::new(&format!("^ *(?:{shape})")).expect("valid"))
    });
    SHAPES
        .into_iter()
        .zip(&*AT_THE_START)
        .find_map(|(shape, pattern)| {
            let unit = pattern.find(rest)?;
            let after = &rest[unit.end()..];
            // In `nodes 500 nps 9000`, it is the next number's label.
            let is_a_label = regex!(r"^ *[:=] *[0-9]").is_match(after)
                && rest.starts_with(' ')
                && kind_of(unit.as_str())?.is_speed
                || (shape == SHAPES[4] && regex!(r"^ [0-9]+(?: |$)").is_match(after));
            let kind =
                kind_of(unit.as_str()).filter(|_| !is_a_label && !rest.starts_with("s of "))?;
            Some((kind, shape, unit.end()))
        })
}

/// `events per second:`, `latency (ms):`, `time_ms=` and `nps`.
fn unit_in_label(label: &str) -> Option<(Kind, Range<usize>)> {
    let ending = regex!(r"(?i)((?:\pL+[ _])?per[ _]\pL+|[\pL/]+)([)\]\x22]*[\s.]*[:=]?)\s*$")
        .captures(label)?;
    let (unit, mark) = (ending.get(1)?, &ending[2]);
    let kind = kind_of(unit.as_str())?;
    let is_set_off = label[..unit.start()].ends_with(['(', '[', '_']);
    // `min:` is a minimum far more often than minutes.
    let is_doubtful =
        ["min", "s", "second"].contains(&&*unit.as_str().to_lowercase()) && !is_set_off;
    (!is_doubtful && (kind.is_speed || !mark.trim().is_empty())).then_some((kind, unit.range()))
}

impl Spot {
    pub fn before(&self) -> &str {
        &self.words[..self.value.start]
    }

    /// The runs of words before it, each without a noun that a count leads: `1 loop`, `2 loops`.
    pub fn phrases(&self) -> Vec<Range<usize>> {
        let before = self.before();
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
