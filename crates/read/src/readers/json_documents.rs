//! Finds JSON documents in a program's output. A document may span many lines and have log lines
//! mixed into it, so a JSON parser cannot be given the output directly.

use bench_core::regex;
use std::borrow::Cow;

/// The size limit for a JSON document or result file. It is large because pytest-benchmark writes
/// out the time of every round.
pub const MAX_DOCUMENT_BYTES: usize = 512 << 20;

/// Assembles complete JSON documents from a stream of lines, skipping lines that are not JSON.
#[derive(Default)]
pub struct JsonDocumentFinder {
    /// The text of the unfinished document, or an empty string between documents.
    document: String,
    /// The number of brackets and braces that are still open.
    depth: usize,
    /// The parser's error for the first line that began like a JSON object, but was none.
    first_error: Option<serde_json::Error>,
}

impl JsonDocumentFinder {
    /// Adds a line of output. Returns the document that this line completes, if any.
    pub fn push_line(&mut self, line: &str) -> Result<Option<String>, String> {
        let line = line.trim();
        let may_be_json = if self.is_inside_document() {
            may_continue_document(line)
        } else {
            line.starts_with(['{', '['])
        };
        if !may_be_json {
            return Ok(None);
        }
        let line = replace_non_finite_with_null(line);
        if !self.is_inside_document()
            && let Some(error) = syntax_error(&line).filter(|it| !it.is_eof())
        {
            // A log line such as `[info] hello` is no broken document.
            if line.trim_start_matches('[').starts_with("{\"") {
                self.first_error.get_or_insert(error);
            }
            return Ok(None);
        }
        self.document.extend([&line, "\n"]);
        if self.document.len() > MAX_DOCUMENT_BYTES {
            return Err(format!(
                "a JSON document is larger than the limit of {} MiB",
                MAX_DOCUMENT_BYTES >> 20
            ));
        }
        self.depth = self.depth.saturating_add_signed(depth_change(&line));
        Ok((self.depth == 0).then(|| std::mem::take(&mut self.document)))
    }

    pub fn is_inside_document(&self) -> bool {
        !self.document.is_empty()
    }

    /// Returns the parser's error if a document was given up at its first line, or never ended.
    pub fn into_error(self) -> Option<serde_json::Error> {
        let unfinished = self
            .is_inside_document()
            .then(|| syntax_error(&self.document));
        self.first_error.or(unfinished.flatten())
    }
}

/// Words a parser's error so that it completes the sentence "The program …".
pub fn broken_json_cause(error: &serde_json::Error) -> String {
    format!("gave broken JSON ({error}); is it cut short, or is other output mixed into it?")
}

fn syntax_error(json: &str) -> Option<serde_json::Error> {
    serde_json::from_str::<serde::de::IgnoredAny>(json).err()
}

/// Whether `line` could be the next line of an unfinished JSON document. Lines from standard error
/// can arrive in the middle of one, and must be skipped.
fn may_continue_document(line: &str) -> bool {
    let values =
        regex!(r"(?i-u)^(?:[\[\], ]|[-+.e0-9]|true|false|null|nan|inf|infinity)*(?:$|[\x22{}])");
    line.starts_with(['"', '{', '}', ':']) || values.is_match(line)
}

/// Replaces unquoted `NaN`, `-nan` and `inf` with `null`. C++ and Python print those words, but
/// they are not valid JSON.
fn replace_non_finite_with_null(line: &str) -> Cow<'_, str> {
    if !regex!(r"(?i-u)(?:^|[:,\[ ])-?(?:nan|inf)").is_match(line) {
        return Cow::Borrowed(line);
    }
    let string_or_word =
        regex!(r#""(?:[^"\\]|\\.)*"|(?i)-?\b(?:nan(?:\(\w*\))?|infinity\b|inf\b)"#);
    string_or_word.replace_all(line, |it: &regex::Captures| {
        if it[0].starts_with('"') {
            it[0].to_owned()
        } else {
            "null".to_owned()
        }
    })
}

fn depth_change(line: &str) -> isize {
    let mut change = 0;
    let mut in_string = false;
    let mut bytes = line.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'\\', true) => _ = bytes.next(),
            (b'"', _) => in_string = !in_string,
            (b'{' | b'[', false) => change += 1,
            (b'}' | b']', false) => change -= 1,
            _ => {}
        }
    }
    change
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_document_is_assembled_despite_non_finite_numbers_and_log_lines() {
        let output = "[info] a\n{\"nan\": -nan, \"b\": \"x: inf\",\n[warn] b\nloading\n\"c\": [\nNaN,\n1e-3, -Infinity\n]}\n";
        let mut documents = super::JsonDocumentFinder::default();
        let found: Vec<String> = output
            .lines()
            .filter_map(|line| documents.push_line(line).unwrap())
            .collect();
        assert_eq!(
            found,
            ["{\"nan\": null, \"b\": \"x: inf\",\n\"c\": [\nnull,\n1e-3, null\n]}\n"]
        );
    }
}
