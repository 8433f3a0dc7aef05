//! Recognises the lines by which a program says that something went wrong, although it goes on and
//! exits normally: a traceback, a failed check, a count of errors, or a `nan`.

use super::meaning;
use super::values::{PrintedValue, ValueForm, parts, values};
use bench_core::regex;

/// How many of a line's words tell it from other lines.
const KEY_WORDS: usize = 12;

/// The kinds of line that show trouble.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TroubleKind {
    /// A traceback, or a message about an error or a failed check.
    Message,
    ErrorCount,
    NotFinite,
    /// A time or a speed that is not finite, as some programs print while they start.
    NotFiniteTiming,
}

/// One sign of trouble in a line of output.
#[derive(Debug, Clone)]
pub struct Trouble {
    /// The kind, and the words by which the same trouble is recognised in another launch.
    pub key: (TroubleKind, String),
    /// The number of errors, if the line gives one, and otherwise 1.
    pub count: f64,
    pub line: String,
}

pub fn counts_errors(value: &PrintedValue) -> bool {
    let is_plural = |part: &String| {
        regex!(r"^(?:errors|failures|mismatches|timeouts|nans|[45]xx)$").is_match(part)
    };
    let is_a_state =
        |part: &String| regex!(r"^(?:failed|wrong|incorrect|mismatched)$").is_match(part);
    let (label, unit) = (value.label_parts(), parts(value.unit));
    let joined = label.join(" ");
    let is_whole = matches!(value.form, ValueForm::Integer(_)) || value.unit == "%";
    // In `test 3 failed`, the number only says which test it was.
    let is_an_index = regex!(r"(?:test|check|case|kernel|row|step|run)$").is_match(&joined);
    let by_label = label.iter().any(is_plural)
        || regex!(r"(?:error|fail|failure|mismatch|nan) (?:count|rate)$|3xx responses$|non 2xx")
            .is_match(&joined)
        || (value.is_assigned && (label.iter().any(is_a_state) || joined == "fail"));
    let by_unit = unit.iter().any(|it| is_plural(it) || is_a_state(it)) && !is_an_index;
    is_whole && (by_label || by_unit)
}

fn is_an_error_message(line: &str) -> bool {
    let is_certain = regex!(
        r#"(?x-u)
        Traceback\ \(most\ recent | panicked\ at | Exception\ in\ thread | Segmentation\ fault
        | terminate\ called | \b[A-Z]\w*(?:Error|Exception)(?::\ |$)
        | (?i:\b(?:status(?:[\ _]?codes?)?|HTTP(?:/[0-9.]+)?))"?[\ :=]+[45][0-9]{2}\b
        | \[[45][0-9]{2}\]\s+[0-9]+\ resp | code:count\][[:ascii:]]*\b[45][0-9]{2}:[0-9]"#
    );
    // A word that is joined to others by `/`, `-`, `.` or `::` is part of a name.
    let is_likely = regex!(
        r#"(?x-u)
        (?:^|[\s\[\](])(?:ERROR|CRITICAL|(?i:(?:cuda|hip|opencl|fatal)\ error))(?:$|[\]!]|:[a-z_][\w.]*:|:?\s+[A-Za-z'"(\[]|\ -?[0-9]+:)
        | (?:^|[\s\]])[Ee]rror(?:\[\w+\])?(?::\s+[A-Za-z'"(\[]|!)
        | (?:^|[\s\[(=:"])(?:FAIL(?:ED|URE)?|(?i:failed|mismatch|incorrect|wrong\ (?:answer|result)s?|NOT\ OK)|WRONG)(?:$|[\s\])!,;"]|[.:](?:$|\s))
        | [:=]\s*"?(?i:fail(?:ure)?|wrong)"?\s*(?:$|[,;!])
        | (?i:(?:not|n't)\ match|\berrors?\ (?:detected|occurred|found))
        | (?i:\b(?:\w*close|\w*correct\w*|\w*valid|verified|pass(?:ed)?|ok|success|match(?:es)?|equal))"?\s*[:=?]\s*(?i:false|no)\b"#
    );
    let is_denied = regex!(
        r#"(?i-u)\bno (?:errors?|mismatch|failure)|(?:error|fail\w*|mismatch)"?\s*[:=]\s*"?(?:none|null|false|no|success|cudaSuccess)\b|(?:warn\w*|info|debug|note)\b[[:ascii:]]*failed to"#
    );
    is_certain.is_match(line) || (is_likely.is_match(line) && !is_denied.is_match(line))
}

/// Whether a `nan` or `inf` is a value, and not a word of a sentence such as `no nan found`.
fn is_a_bad_value(value: &PrintedValue, line: &str) -> bool {
    let (before, after) = (&line[..value.range.start], &line[value.range.end..]);
    !regex!(r"(?i-u)\b(?:no|not|without|or|for|any|has|l)[ -]$").is_match(before)
        && !regex!(r"(?i-u)^(?:\s*[:=]| (?:norm|check|count|test|or|values?: 0)\b)").is_match(after)
}

/// Returns the signs of trouble in `line`.
pub fn find(line: &str) -> Vec<Trouble> {
    // Every line of a launch passes through here, and few get past this test.
    let may_have_any = regex!(
        r"(?i-u)error|critical|exception|traceback|panic|fault|terminate|fail|match|correct|wrong|not ok|false|[:=?] no\b|timeouts|[2345]xx|http|status|\] +[0-9]+ resp|nans?\b|inf\b|infinity"
    );
    if !may_have_any.is_match(line) {
        return Vec::new();
    }
    let mut found = Vec::new();
    let mut add = |kind, key: &str, count| {
        let words = key.split(|c: char| !c.is_ascii_alphabetic());
        let words = Vec::from_iter(words.filter(|it| !it.is_empty()).take(KEY_WORDS));
        found.push(Trouble {
            key: (kind, words.join(" ").to_lowercase()),
            count,
            line: line.to_owned(),
        });
    };
    let mut has_a_count = false;
    for value in values(line) {
        let label = value.label.last().copied().unwrap_or_default();
        if value.form == ValueForm::NotFinite && is_a_bad_value(&value, line) {
            match meaning::is_a_timing(&value) {
                true => add(TroubleKind::NotFiniteTiming, label, 1.0),
                false => add(TroubleKind::NotFinite, label, 1.0),
            }
        } else if counts_errors(&value) {
            has_a_count = true;
            if let Some(count) = value.number().filter(|count| *count > 0.0) {
                add(
                    TroubleKind::ErrorCount,
                    &format!("{label} {}", value.unit),
                    count,
                );
            }
        }
    }
    if !has_a_count && is_an_error_message(line) {
        add(TroubleKind::Message, line, 1.0);
    }
    found
}
