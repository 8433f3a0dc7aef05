//! Examines the text on either side of what a recipe's pattern captured. A pattern that captures
//! only part of a number or unit would give a plausible but wrong value, so such captures are
//! detected here. It also finds units that are printed next to the capture.

use bench_core::model::NotRunKind;
use bench_core::model::units::{self, PrintedNumber, Unit};
use regex::Regex;
use serde_json::Value;
use std::ops::Range;
use std::sync::LazyLock;

/// One reading as it was found in a program's output, before its number and unit are parsed.
pub struct RawReading<'a> {
    /// The name of its row, or an empty string if there is none.
    pub name: &'a str,
    pub value: &'a str,
    pub unit: &'a str,
    pub label: ReadingLabel<'a>,
    /// If the output marks this row as failed or skipped, which of the two, and the reason.
    pub not_run: Option<(NotRunKind, &'a str)>,
}

/// The output that surrounds a reading. It is used to notice when readings with the same name
/// belong to different benchmarks.
#[derive(Debug, Clone, Copy)]
pub enum ReadingLabel<'a> {
    /// The text before the number, or the whole line if the number comes first.
    SurroundingText(&'a str),
    /// The JSON value that contains the number.
    EnclosingJson(&'a Value),
}

impl ReadingLabel<'_> {
    /// Returns the label as text. For JSON, that is the string and whole-number fields, which are
    /// the ones likely to identify a benchmark.
    pub fn text(self) -> String {
        match self {
            ReadingLabel::SurroundingText(text) => text.to_owned(),
            ReadingLabel::EnclosingJson(element) => {
                let fields = |object| Value::as_object(object).into_iter().flatten();
                let nested = ["params", "parameters"]
                    .into_iter()
                    .filter_map(|key| element.get(key));
                let all_fields = fields(element).chain(nested.flat_map(fields));
                let identifying =
                    all_fields.filter(|(_, value)| value.is_string() || value.is_u64());
                identifying
                    .map(|(key, value)| format!("{key}: {value}; "))
                    .collect()
            }
        }
    }
}

/// Whether the captured `value` is only part of a longer number, as when `[\d.]+` takes `447.30`
/// from `1,447.30`. `whole_match` is the range that the whole pattern matched.
/// `pattern_has_separators` says whether the pattern's text has a comma, apostrophe or underscore.
pub fn is_part_of_longer_number(
    line: &str,
    value: Range<usize>,
    whole_match: Range<usize>,
    pattern_has_separators: impl Fn() -> bool,
) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let is_separator = |c: char| {
        matches!(
            c,
            '.' | ',' | '\'' | '’' | '_' | '\u{a0}' | '\u{202f}' | '\u{2009}'
        )
    };
    let (before, captured, after) = (
        &line[..value.start],
        &line[value.clone()],
        &line[value.end..],
    );
    // A comma between CSV fields is not a thousands separator. A pattern shows that it is a field
    // boundary by matching it literally.
    let is_inside_number = |mark: char, is_in_match: bool| {
        is_separator(mark) && (mark == '.' || !is_in_match || !pattern_has_separators())
    };
    let mut backwards = before.chars().rev();
    let cut_before = match (backwards.next(), backwards.next()) {
        _ if !captured.starts_with(|c| is_digit(c) || is_separator(c)) => false,
        (Some(digit), _) if is_digit(digit) => true,
        (Some(mark), Some(digit))
            if is_digit(digit) && is_inside_number(mark, whole_match.start < value.start) =>
        {
            let last_group = before[..before.len() - mark.len_utf8()]
                .trim_end_matches(is_digit)
                .len();
            let all_groups = before.trim_end_matches(|c| is_digit(c) || c == mark).len();
            [last_group, all_groups].iter().any(|start| {
                PrintedNumber::is_exactly_one_number(
                    line[*start..value.end].trim_start_matches(mark),
                )
            })
        }
        (Some('.'), earlier) => !earlier.is_some_and(|c| c == '.' || c.is_alphanumeric()),
        (Some('+' | '-'), Some('e' | 'E')) => backwards.next().is_some_and(is_digit),
        (Some('e' | 'E'), Some(digit)) => is_digit(digit),
        _ => false,
    };
    let mut forwards = after.chars();
    let cut_after = match (forwards.next(), forwards.next()) {
        _ if !captured.ends_with(is_digit) => false,
        (Some(digit), _) if is_digit(digit) => true,
        (Some(mark), Some(digit))
            if is_digit(digit) && is_inside_number(mark, value.end < whole_match.end) =>
        {
            let rest = after[mark.len_utf8()..].trim_start_matches(is_digit);
            PrintedNumber::is_exactly_one_number(&line[value.start..line.len() - rest.len()])
        }
        (Some('e' | 'E'), Some('+' | '-')) => forwards.next().is_some_and(is_digit),
        (Some('e' | 'E'), Some(digit)) => is_digit(digit),
        _ => false,
    };
    cut_before || cut_after
}

/// Whether the captured value is only one part of a time such as `1m 23.4s`.
pub fn is_part_of_compound_time(line: &str, value: Range<usize>) -> bool {
    static COMPOUND_TIME: LazyLock<Regex> = LazyLock::new(|| {
        let (large, small) = (
            "d|days?|h|hrs?|hours?|m|mins?|minutes?",
            "h|m|mins?|minutes?|s|secs?|seconds?",
        );
        Regex::new(&format!(
            r"[0-9] ?(?:{large})[,:]? ?[0-9][0-9.]* ?(?:{small})(?-u:\b)"
        ))
        .expect("the pattern is a valid regex")
    });
    // A line may hold thousands of values, so only this many bytes around each are searched.
    const SEARCH_RADIUS: usize = 64;
    let is_boundary = |at: &usize| line.is_char_boundary(*at);
    let from = (value.start.saturating_sub(SEARCH_RADIUS)..)
        .find(is_boundary)
        .unwrap_or(0);
    let to = (value.end + SEARCH_RADIUS..line.len())
        .find(is_boundary)
        .unwrap_or(line.len());
    let near = &line[from..to];
    COMPOUND_TIME
        .find_iter(near)
        .any(|time| from + time.start() < value.end && value.start < from + time.end())
}

/// Returns the captured unit, extended to the next word if it is only a multiplier such as
/// `million`. Fails if the capture leaves out a prefix before it or an ending such as `/s`.
pub fn whole_unit(
    line: &str,
    value_end: usize,
    unit: Range<usize>,
    match_end: usize,
) -> Result<&str, String> {
    let lost_prefix = unit.start > value_end && line[..unit.start].ends_with(char::is_alphabetic);
    let lost_end = unit.end == match_end
        && line[unit.end..].starts_with(|c: char| c.is_alphabetic() || c == '/');
    if lost_prefix || lost_end {
        return Err(format!(
            "the pattern takes only `{}` of a longer unit; capture it with \\S+",
            &line[unit]
        ));
    }
    if unit.end == match_end && is_multiplier(&line[unit.clone()]) {
        let longer = leading_unit(&line[unit.start..]);
        if !longer.is_empty() {
            return Ok(longer);
        }
    }
    Ok(&line[unit])
}

/// Returns the unit that directly follows a value at the end of a pattern's match, or an empty
/// string. Ignoring that unit would make `990 MH/s` look greater than `1.0 GH/s`.
pub fn unit_after<'a>(value: &str, rest: &'a str) -> &'a str {
    let suffix = value
        .rsplit(|c: char| c.is_ascii_digit())
        .next()
        .unwrap_or_default();
    if suffix.is_empty() || is_multiplier(suffix) {
        leading_unit(rest)
    } else {
        ""
    }
}

/// Finds a unit in brackets before or after a value, such as `s` in `time (s): 1.5` or `1.5 [s]`.
/// It must have the same base as the `declared` unit, or the reciprocal one.
pub fn unit_in_brackets<'a>(before: &'a str, after: &'a str, declared: &Unit) -> Option<&'a str> {
    let bracket_after = after.trim_start().strip_prefix(['(', '[']);
    let bracket_before = before
        .trim_end_matches([' ', '\t', ':', '='])
        .strip_suffix([')', ']']);
    let spellings = [
        bracket_after.and_then(|rest| Some(rest.split_once([')', ']'])?.0)),
        bracket_before.and_then(|rest| Some(rest.rsplit_once(['(', '['])?.1)),
    ];
    spellings.into_iter().flatten().find(|spelling| {
        Unit::parse(spelling).is_ok_and(|unit| {
            unit.recognised
                && !unit.base.is_empty()
                && (unit.base == declared.base
                    || units::reciprocal(&unit.base).as_ref() == Some(&declared.base))
        })
    })
}

/// Whether `text` only scales a number, as `k` or `million` does, without naming a unit.
fn is_multiplier(text: &str) -> bool {
    !text.contains('/')
        && Unit::parse(text).is_ok_and(|unit| unit.base.is_empty() && unit.factor != 1.0)
}

/// Returns the unit of one or two words that `rest` starts with, or an empty string.
fn leading_unit(rest: &str) -> &str {
    let word_end = |from: usize| {
        let word = rest[from..].trim_start_matches(' ');
        rest.len()
            - word
                .trim_start_matches(|c: char| c.is_alphabetic() || c == '/')
                .len()
    };
    let first = word_end(0);
    let is_unit = |end: usize| {
        !rest[end..].starts_with([':', '='])
            && Unit::parse(&rest[..end]).map_or(true, |unit| unit.recognised)
    };
    let two_words = is_multiplier(&rest[..first]).then(|| word_end(first));
    two_words
        .into_iter()
        .chain([first])
        .find(|end| is_unit(*end))
        .map_or("", |end| rest[..end].trim())
}
