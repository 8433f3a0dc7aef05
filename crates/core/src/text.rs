//! Helpers for reading and showing text. Output from other programs may contain secrets or terminal
//! control codes, so it is sanitised here before it is shown or stored. The module also formats
//! durations, shell commands and digests.

use crate::model::secret;
use sha2::{Digest, Sha256};
use std::collections::VecDeque;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

/// Returns a `&'static Regex` for a fixed pattern, which is compiled on first use.
#[macro_export]
macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<::regex::Regex> =
            std::sync::LazyLock::new(|| ::regex::Regex::new($pattern).expect("valid"));
        &*REGEX
    }};
}

/// The prefix of each line of a program's output that is quoted below a message.
pub const QUOTE_PREFIX: &str = "  | ";

/// Decodes text as UTF-8, or as UTF-16 if it starts with a UTF-16 byte order mark. Invalid bytes
/// are replaced.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// Reads a user's file, or standard input for `-`, refusing more than `limit` bytes.
pub fn read(path: &Path, limit: usize) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let source: std::io::Result<Box<dyn Read>> = match path.to_str() {
        Some("-") => Ok(Box::new(std::io::stdin())),
        _ => std::fs::File::open(path).map(|file| Box::new(file) as _),
    };
    if let Err(error) =
        source.and_then(|source| source.take(limit as u64 + 1).read_to_end(&mut bytes))
    {
        crate::refuse!("cannot read {}: {error}", path.display());
    }
    if bytes.len() > limit {
        crate::refuse!(
            "{} is larger than the limit of {} KiB; is it the right file?",
            path.display(),
            limit / 1024
        );
    }
    Ok(decode(&bytes))
}

/// Escapes control characters and bidirectional overrides, so that the text stays on one line and
/// cannot control a terminal or forge another line.
pub fn printable(text: &str) -> String {
    let needs_escaping =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => shown.push(' '),
            c if needs_escaping(c) => shown.extend(c.escape_debug()),
            c => shown.push(c),
        }
    }
    // The runners of GitHub and Azure obey a command in this form anywhere in a line.
    match shown.contains("##") {
        true => shown.replace("##[", r"##\[").replace("##vso[", r"##vso\["),
        false => shown,
    }
}

/// Makes a line for people printable, and escapes what a program that reads bench's output would
/// take for a result line or for a command to GitHub Actions. The line may hold a program's text.
pub fn inert_line(line: &str) -> String {
    let mut line = printable(line);
    if let Some(rest) = line.trim_start().strip_prefix("::") {
        line.insert(line.len() - rest.len() - 2, '\\');
    }
    if !line.contains("BENCH_") {
        return line;
    }
    let mark =
        regex!(r"^(\s*)BENCH_|BENCH_(RESULT|RECORD|STEP|KERNEL|FAILED|BISECT|HISTORY|PACKAGE)\b");
    mark.replace_all(&line, r"${1}BENCH\_${2}").into_owned()
}

/// Cuts the text after this many characters, and marks any cut with an ellipsis.
pub fn shorten(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Makes a line from another program safe to show or store: redacts secrets, escapes control
/// characters and limits the length.
pub fn sanitise_line(line: &str) -> String {
    shorten(&printable(&secret::redact(line.trim_end())), 400)
}

/// A ring buffer of the last lines of a program's output, to be quoted if the program fails.
#[derive(Debug, Clone)]
pub struct LastLines {
    lines: VecDeque<String>,
    limit: usize,
}

impl LastLines {
    pub fn keeping(limit: usize) -> LastLines {
        LastLines {
            lines: VecDeque::with_capacity(limit),
            limit,
        }
    }

    /// Adds a line. It reuses the oldest line's allocation, because every line of a launch passes
    /// through here.
    pub fn push(&mut self, line: &str) {
        let mut kept = String::new();
        if self.lines.len() == self.limit {
            kept = self.lines.pop_front().unwrap_or_default();
        }
        line.clone_into(&mut kept);
        self.lines.push_back(kept);
    }

    /// Returns the lines as they were printed, without redacting secrets.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(String::as_str)
    }

    /// Returns the lines sanitised and prefixed, ready to append to an error message.
    pub fn quoted(&self) -> String {
        quoted_lines(self.lines().map(sanitise_line))
    }
}

/// Formats lines of a program's output for appending to a message, each escaped and after
/// `QUOTE_PREFIX`. The caller must already have redacted them.
pub fn quoted_lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |line: &str| format!("\n{QUOTE_PREFIX}{}", inert_line(line));
    lines.into_iter().map(|line| quote(line.as_ref())).collect()
}

/// Puts a word in single quotes, so that a shell takes all of it as text.
pub fn single_quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Returns the end of a shortened list, such as " and 3 more", or nothing if `count` is 0.
pub fn and_more(count: usize) -> String {
    match count {
        0 => String::new(),
        _ => format!(" and {count} more"),
    }
}

/// Joins arguments into a shell command line, quoting those that need it.
pub fn shell_words<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,/:@%".contains(c);
    let quoted = words.into_iter().map(|word| match word.as_ref() {
        word if !word.is_empty() && word.chars().all(plain) => word.to_owned(),
        word => single_quoted(word),
    });
    quoted.collect::<Vec<_>>().join(" ")
}

/// Formats a duration in seconds, minutes or hours, whichever suits its length.
pub fn duration(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();
    match seconds {
        ..10.0 => format!("{}s", (seconds * 100.0).round() / 100.0),
        ..=180.0 => format!("{seconds:.0}s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// Formats a number of seconds as a duration. The number may come from a saved record, so an
/// invalid one is shown as 0 instead of causing a panic.
pub fn seconds(seconds: f64) -> String {
    duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// Returns the SHA-256 digest in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Whether a script may use the path without quoting it.
pub fn is_plain_path(path: &Path) -> bool {
    let mut bytes = path.as_os_str().as_encoded_bytes().iter();
    bytes.all(|c| c.is_ascii_alphanumeric() || b"/._-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_lines_are_quoted_and_without_secrets() {
        let mut last = LastLines::keeping(2);
        for line in ["one", "two", "TOKEN=abc"] {
            last.push(line);
        }
        assert_eq!(last.quoted(), "\n  | two\n  | TOKEN=[hidden]");
    }

    #[test]
    fn shell_words_split_back_to_themselves() {
        let words = ["a b", "it's", "$(x)", "", "--k=v"];
        assert_eq!(shlex::split(&shell_words(words)).unwrap(), words);
    }

    #[test]
    fn no_line_passes_for_a_result_or_a_command() {
        for (line, shown) in [
            ("  ::error::a", r"  \::error::a"),
            ("a ##[error]b", r"a ##\[error]b"),
            ("BENCH_DONE", r"BENCH\_DONE"),
            ("a BENCH_RESULT b=1", r"a BENCH\_RESULT b=1"),
            ("set BENCH_KERNELS=1 in a::b", "set BENCH_KERNELS=1 in a::b"),
        ] {
            assert_eq!([inert_line(line), inert_line(shown)], [shown; 2]);
        }
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(printable("a\x1b[2J\nb"), r"a\u{1b}[2J\nb");
    }
}
