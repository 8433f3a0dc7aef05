//! Other people's text, made safe to show.

use regex::Regex;
use sha2::{Digest, Sha256};
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

const SECRET_NAME: &str =
    r"(?i:[\w-]*(?:token|secret|password|passwd|credentials?|(?:api|access|private)[_-]?key))(?:_\w+)?";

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
    if let Err(error) = source.and_then(|source| source.take(limit as u64 + 1).read_to_end(&mut bytes)) {
        crate::refuse!("cannot read {}: {error}", path.display());
    }
    if bytes.len() > limit {
        crate::refuse!("{} is larger than the limit of {} KiB; is it the right file?", path.display(), limit / 1024);
    }
    Ok(decode(&bytes))
}

/// One line with no control characters, so that it cannot steer a terminal or forge another line.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => shown.push(' '),
            c if steers(c) => shown.extend(c.escape_debug()),
            c => shown.push(c),
        }
    }
    shown
}

pub fn shorten(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

pub fn names_a_secret(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!("^{SECRET_NAME}$")).expect("valid"));
    NAME.is_match(name)
}

/// Drops logins from URLs, and the values of `TOKEN=…` and its like.
pub fn without_secrets(text: &str) -> String {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)(https?://)[^/\s]*@").expect("valid"));
    static ASSIGNED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r#"({SECRET_NAME}=)("[^"]*"|'[^']*'|[^\s&'"]+)"#)).expect("valid"));
    let text = if text.contains('@') { LOGIN.replace_all(text, "$1") } else { text.into() };
    if text.contains('=') { ASSIGNED.replace_all(&text, "${1}[hidden]").into_owned() } else { text.into_owned() }
}

/// Words as a shell would need them typed.
pub fn shell_words<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,/:@%".contains(c);
    let quoted = words.into_iter().map(|word| match word.as_ref() {
        word if !word.is_empty() && word.chars().all(plain) => word.to_owned(),
        word => format!("'{}'", word.replace('\'', r"'\''")),
    });
    quoted.collect::<Vec<_>>().join(" ")
}

pub fn duration(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();
    match seconds {
        ..10.0 => format!("{}s", (seconds * 100.0).round() / 100.0),
        ..=180.0 => format!("{seconds:.0}s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// [`duration`] for a number from a record, which may be out of any range.
pub fn seconds(seconds: f64) -> String {
    duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_dropped_and_the_rest_kept() {
        assert_eq!(without_secrets("at https://me:p@ss@host/r.git"), "at https://host/r.git");
        assert_eq!(without_secrets("HF_TOKEN='a b' make X=1"), "HF_TOKEN=[hidden] make X=1");
        assert_eq!(without_secrets("max_tokens=5 public-key=ab"), "max_tokens=5 public-key=ab");
    }

    #[test]
    fn shell_words_split_back_to_themselves() {
        let words = ["a b", "it's", "$(x)", "", "--k=v"];
        assert_eq!(shlex::split(&shell_words(words)).unwrap(), words);
    }

    #[test]
    fn control_characters_are_shown_not_obeyed() {
        assert_eq!(printable("a\x1b[2J\nb"), r"a\u{1b}[2J\nb");
    }
}
