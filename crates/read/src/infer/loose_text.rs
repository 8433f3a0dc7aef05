//! Holds the text helpers with which `bench init` generalises from one line of a program's output.
//! They ignore details such as spacing, case and plurals, so that the corresponding line of another
//! launch matches too.

use bench_core::regex;

/// The character that masks text which may differ between launches, such as numbers and timestamps.
pub const BLANK: char = '\0';

/// Converts `text` to a regular expression that tolerates different spacing and different lengths
/// of dot leaders. Masked text (`BLANK`) matches any non-space characters.
pub fn loose_pattern(text: &str) -> String {
    let escaped = regex::escape(text)
        .replace(r"\-", "-")
        .replace(r"\#", "#")
        .replace('\'', r"\x27");
    let escaped = regex!(r"(?:\\\.){2,}").replace_all(&escaped, r"\.*");
    regex!(r"\x00+")
        .replace_all(&regex!(r"\s+").replace_all(&escaped, r"\s*"), r"\S+")
        .into_owned()
}

/// Returns the words of `text` in lower case and without a trailing lower-case `s`, so that
/// singular and plural forms compare equal.
pub fn stems(text: &str) -> String {
    let words = regex!(r"\pL\w*")
        .find_iter(text)
        .map(|word| word.as_str().trim_end_matches('s'));
    Vec::from_iter(words).join(" ").to_lowercase()
}
