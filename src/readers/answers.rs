//! What one launch printed for one `agree` pattern, and whether another's is the same.

use crate::recipe::Tolerance;
use crate::regex;
use indexmap::IndexMap;
use std::hash::{DefaultHasher, Hash, Hasher};

const QUOTABLE: usize = 10_000;

#[derive(Debug, Clone, Default)]
pub struct Agreed {
    tolerance: Option<Tolerance>,
    /// By a hash of each distinct capture. Under a tolerance, of its text between the numbers.
    distinct: IndexMap<u64, Answer>,
    /// The lines of the first answers.
    pub lines: Vec<String>,
    pub count: u64,
    numbers: usize,
}

#[derive(Debug, Clone)]
struct Answer {
    first: Place,
    /// Of all the captures with this text, in order.
    numbers: Vec<(f64, Place)>,
}

#[derive(Debug, Clone, Copy)]
struct Place {
    /// How many captures came before it.
    number: u64,
    line: usize,
}

impl Agreed {
    pub fn within(tolerance: Option<Tolerance>) -> Agreed {
        Agreed {
            tolerance,
            ..Agreed::default()
        }
    }

    /// How many things it holds.
    pub fn size(&self) -> usize {
        self.distinct.len().max(self.numbers)
    }

    pub fn push(&mut self, capture: &str, line: impl FnOnce() -> String) {
        let number = regex!(
            r"(?i)[-+]?(?:(?:\b[0-9]+\.?[0-9]*|\B\.[0-9]+)(?:e[-+]?[0-9]+)?|\b(?:nan|inf(?:inity)?)\b)"
        );
        let mut hasher = DefaultHasher::new();
        let mut numbers: Vec<f64> = Vec::new();
        if self.tolerance.is_some() {
            // Columns are padded to fit signs and digits.
            number
                .split(capture)
                .flat_map(str::split_whitespace)
                .for_each(|text| text.hash(&mut hasher));
            numbers.extend(
                number
                    .find_iter(capture)
                    .map(|it| it.as_str().parse().unwrap_or(f64::NAN)),
            );
        } else {
            capture.hash(&mut hasher);
        }
        let place = Place {
            number: self.count,
            line: self.lines.len(),
        };
        let entry = self.distinct.entry(hasher.finish());
        let is_news = matches!(entry, indexmap::map::Entry::Vacant(_)) || !numbers.is_empty();
        self.numbers += numbers.len();
        let answer = entry.or_insert(Answer {
            first: place,
            numbers: Vec::new(),
        });
        answer
            .numbers
            .extend(numbers.into_iter().map(|number| (number, place)));
        if is_news && self.lines.len() < QUOTABLE {
            self.lines.push(line());
        }
        self.count += 1;
    }

    fn line(&self, place: Option<Place>) -> String {
        let place = place.unwrap_or(self.distinct[0].first);
        let line = self.lines.get(place.line).cloned();
        line.unwrap_or_else(|| format!("[its answer number {}]", place.number + 1))
    }

    /// Its line that differs, and the `reference`'s. Rows may come in any order, and a program that
    /// `was_stopped` may have got less far.
    pub fn disagreement(&self, reference: &Agreed, was_stopped: bool) -> Option<[String; 2]> {
        let places = match [
            self.unmatched(reference, was_stopped),
            reference.unmatched(self, was_stopped),
        ] {
            [None, None] => self.too_far_from(reference, was_stopped)?,
            places => places,
        };
        Some([self.line(places[0]), reference.line(places[1])])
    }

    /// The first that `other` never printed.
    fn unmatched(&self, other: &Agreed, was_stopped: bool) -> Option<Place> {
        let is_constant = other.distinct.len() == 1 && other.count > 1;
        let (_, answer) = self.distinct.iter().find(|(text, answer)| {
            let is_beyond_its_reach =
                was_stopped && answer.first.number >= other.count && !is_constant;
            !other.distinct.contains_key(*text) && !is_beyond_its_reach
        })?;
        Some(answer.first)
    }

    fn too_far_from(&self, reference: &Agreed, was_stopped: bool) -> Option<[Option<Place>; 2]> {
        let tolerance = self.tolerance?;
        self.distinct.iter().find_map(|(text, answer)| {
            let (own, theirs) = (&answer.numbers, &reference.distinct.get(text)?.numbers);
            let far = own
                .iter()
                .zip(theirs)
                .position(|(own, theirs)| !tolerance.allows(own.0, theirs.0));
            let is_short = own.len() != theirs.len() && !was_stopped;
            let index = far.or(is_short.then_some(own.len().min(theirs.len())))?;
            Some([own, theirs].map(|numbers| Some(numbers.get(index).or(numbers.last())?.1)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(own: &str, reference: &str) -> bool {
        let [own, reference] = [own, reference].map(|captures| {
            let mut agreed = Agreed::within(Some(Tolerance {
                relative: 1e-3,
                absolute: 1e-6,
            }));
            captures
                .split(';')
                .for_each(|capture| agreed.push(capture, || capture.to_owned()));
            agreed
        });
        own.disagreement(&reference, false).is_none()
    }

    #[test]
    fn numbers_may_differ_within_the_tolerance_and_nothing_else_may() {
        for (own, reference) in [
            ("1000.9", "1e3"),
            ("[-5e-7,  2.]", "[0.0, 2]"),
            ("b 2;a 1", "a 1;b 2"),
            ("inf", "inf"),
        ] {
            assert!(agree(own, reference), "{own}");
        }
        for (own, reference) in [
            ("1001.1", "1000"),
            ("-1", "1"),
            ("2e-6", "0"),
            ("nan", "nan"),
            ("1", "inf"),
            ("1 2", "1"),
            ("1;2", "2;1"),
            ("a 1", "b 1"),
            ("x10001 1", "x10002 1"),
            ("none", "1"),
        ] {
            assert!(!agree(own, reference), "{own}");
        }
    }
}
