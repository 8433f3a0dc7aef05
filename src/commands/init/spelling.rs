//! A line's words, in forms that another run's line will fit too.

use crate::regex;

/// Stands where text was that may change.
pub const BLANK: char = '\0';

/// `text` as a pattern in which spacing may change.
pub fn loosely(text: &str) -> String {
    let escaped = regex::escape(text)
        .replace(r"\-", "-")
        .replace(r"\#", "#")
        .replace('\'', r"\x27");
    let escaped = regex!(r"(?:\\\.){2,}").replace_all(&escaped, r"\.*");
    regex!(r"\x00+")
        .replace_all(&regex!(r"\s+").replace_all(&escaped, r"\s*"), r"\S+")
        .into_owned()
}

/// The words of `text` in lower case, and in the singular.
pub fn stems(text: &str) -> String {
    let words = regex!(r"\pL\w*")
        .find_iter(text)
        .map(|word| word.as_str().trim_end_matches('s'));
    Vec::from_iter(words).join(" ").to_lowercase()
}
