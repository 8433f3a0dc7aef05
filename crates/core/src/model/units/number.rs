//! Parses the numbers that programs print, with signs, thousands separators and exponents. It also
//! records how finely each was printed, because rounding limits the precision that a comparison can
//! reach.

use serde::{Deserialize, Serialize};

/// The character that separates a number's whole part from its fraction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DecimalMark {
    #[default]
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// A number parsed from a program's output, with the resolution at which it was printed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PrintedNumber {
    pub value: f64,
    /// One unit of the last printed digit, such as 0.01 for `1.25`.
    pub resolution: f64,
}

/// Words that programs print in place of a number.
const PLACEHOLDERS: [&str; 10] = [
    "infinity", "inf", "nan", "n/a", "na", "none", "null", "?", "∞", "-",
];
/// Thousands separators, apart from the point and the comma.
const GROUP_MARKS: [char; 7] = ['\'', '’', '_', ' ', '\u{a0}', '\u{202f}', '\u{2009}'];

impl PrintedNumber {
    /// Parses the number at the start of `text`, and returns it with the rest of the text. Returns
    /// `Ok(None)` for a placeholder such as `nan`.
    pub fn parse(
        text: &str,
        decimal: DecimalMark,
    ) -> Result<Option<(PrintedNumber, &str)>, String> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
        let unsigned = text.strip_prefix(['+', '-', '−']).unwrap_or(text);
        let length = digits_length(unsigned);
        if length == 0 {
            if is_placeholder(text) || is_placeholder(unsigned) {
                return Ok(None);
            }
            return Err(format!("`{text}` is not a number"));
        }
        let (digits, rest) = unsigned.split_at(length);
        if rest.starts_with(':') && rest[1..].starts_with(|c: char| c.is_ascii_digit()) {
            return Err(format!(
                "`{text}` is a clock time; measure a number of seconds, or use kind = \"wall\""
            ));
        }
        let (exponent, rest) = split_exponent(rest);
        let (magnitude, decimals) =
            read_digits(digits, exponent, decimal).ok_or_else(|| match decimal {
                DecimalMark::Point => {
                    format!(
                        "`{digits}` is ambiguous; if its comma is a decimal mark, put decimal = \
                         \",\" in the recipe"
                    )
                }
                DecimalMark::Comma => {
                    format!("`{digits}` does not fit the recipe's decimal = \",\"")
                }
            })?;
        let value = if text.starts_with(['-', '−']) {
            -magnitude
        } else {
            magnitude
        };
        Ok(Some((
            PrintedNumber {
                value,
                resolution: 10f64.powi(exponent.saturating_sub(decimals)),
            },
            rest,
        )))
    }

    pub fn times(self, factor: f64) -> PrintedNumber {
        PrintedNumber {
            value: self.value * factor,
            resolution: self.resolution * factor,
        }
    }

    /// Whether all of `text` is one number, with either decimal mark.
    pub fn is_exactly_one_number(text: &str) -> bool {
        let whole = |decimal| matches!(PrintedNumber::parse(text, decimal), Ok(Some((_, ""))));
        whole(DecimalMark::Point) || whole(DecimalMark::Comma)
    }
}

fn is_placeholder(text: &str) -> bool {
    text.is_empty()
        || PLACEHOLDERS.iter().any(|word| {
            let starts = text
                .get(..word.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(word));
            let alphabetic = word.ends_with(char::is_alphabetic);
            starts && !(alphabetic && text[word.len()..].starts_with(char::is_alphabetic))
        })
}

/// Returns the length in bytes of the leading digits, including any separators between them.
fn digits_length(text: &str) -> usize {
    let mut length = 0;
    for (at, c) in text.char_indices() {
        let next = at + c.len_utf8();
        let is_separator = c == '.' || c == ',' || (at > 0 && GROUP_MARKS.contains(&c));
        if c.is_ascii_digit() {
            length = next;
        } else if !(is_separator && text[next..].starts_with(|c: char| c.is_ascii_digit())) {
            break;
        }
    }
    length
}

fn split_exponent(text: &str) -> (i32, &str) {
    let Some(signed) = text.strip_prefix(['e', 'E']) else {
        return (0, text);
    };
    let digits = signed.strip_prefix(['+', '-']).unwrap_or(signed);
    let rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
    match signed[..signed.len() - rest.len()].parse() {
        Ok(exponent) => (exponent, rest),
        Err(_) => (0, text),
    }
}

/// Returns the value of the digits and their number of decimal places. Returns `None` unless any
/// thousands separators divide the digits into groups of three.
fn read_digits(digits: &str, exponent: i32, decimal: DecimalMark) -> Option<(f64, i32)> {
    let mark = if decimal == DecimalMark::Point {
        '.'
    } else {
        ','
    };
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
    let all_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    if !all_digits(fraction) {
        return None;
    }
    let value = match whole.chars().find(|c| !c.is_ascii_digit()) {
        None if exponent == 0 && mark == '.' => digits.parse(),
        None => format!("0{whole}.{fraction}e{exponent}").parse(),
        Some(separator) => {
            let mut groups = whole.split(separator);
            let first = groups.next()?;
            let is_valid_first_group = (1..=3).contains(&first.len()) && !first.starts_with('0');
            if !is_valid_first_group || !groups.all(|group| group.len() == 3 && all_digits(group)) {
                return None;
            }
            format!("{}.{fraction}e{exponent}", whole.replace(separator, "")).parse()
        }
    };
    Some((value.ok()?, fraction.len() as i32))
}
