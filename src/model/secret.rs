//! Keys and tokens, and users' text that may hold one.

use regex::Regex;
use secrecy::{ExposeSecret, SecretString};
use serde::{Serialize, Serializer};
use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

pub const HIDDEN: &str = "[hidden]";
const SECRET_WORD: &str =
    r"(?i:[\w-]*(?:token|secret|password|passwd|credentials?|(?:api|access|private)[_-]?key))";

/// Has no `Display` and no `Serialize`, so only [`Secret::expose`] lets it out.
///
/// ```compile_fail
/// println!("{}", revbench::model::Secret::new("key"));
/// ```
///
/// ```compile_fail
/// serde_json::to_string(&revbench::model::Secret::new("key"));
/// ```
#[derive(Clone)]
pub struct Secret(SecretString);

impl Secret {
    pub fn new(value: impl Into<String>) -> Secret {
        Secret(value.into().into())
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// For a service's answer, which may quote what we sent.
    pub fn hide_in(&self, text: &str) -> String {
        if self.expose().is_empty() {
            return text.to_owned();
        }
        text.replace(self.expose(), HIDDEN)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

/// A value, command or address that a user gave, judged once as it comes in.
/// It prints and serialises without its secret; [`UserText::expose`] gives it as it was typed.
#[derive(Debug, Clone, Default)]
pub struct UserText {
    shown: String,
    typed: Option<Secret>,
}

impl UserText {
    /// Text that is known to hold no secret.
    pub fn open(text: impl Into<String>) -> UserText {
        UserText {
            shown: text.into(),
            typed: None,
        }
    }

    pub fn shown_as(typed: &str, shown: impl Into<String>) -> UserText {
        let shown = shown.into();
        let typed = (shown != typed).then(|| Secret::new(typed));
        UserText { shown, typed }
    }

    /// Text for another program: a command, an argument or an address.
    pub fn new(typed: &str) -> UserText {
        UserText::shown_as(typed, redact(typed))
    }

    pub fn of_variable(name: &str, typed: &str) -> UserText {
        if suggests_a_secret(name) {
            return UserText::shown_as(typed, HIDDEN);
        }
        UserText::new(typed)
    }

    pub fn shown(&self) -> &str {
        &self.shown
    }

    pub fn expose(&self) -> &str {
        self.typed.as_ref().map_or(&self.shown, Secret::expose)
    }

    pub fn secret(&self) -> Option<&Secret> {
        self.typed.as_ref()
    }

    /// Applies one change to both forms.
    pub fn map(&self, change: impl Fn(&str) -> String) -> UserText {
        UserText::shown_as(&change(self.expose()), change(self.shown()))
    }

    pub fn join<'a>(parts: impl IntoIterator<Item = &'a UserText>, separator: &str) -> UserText {
        let (typed, shown): (Vec<&str>, Vec<&str>) = parts
            .into_iter()
            .map(|part| (part.expose(), part.shown()))
            .unzip();
        UserText::shown_as(&typed.join(separator), shown.join(separator))
    }
}

impl PartialEq for UserText {
    fn eq(&self, other: &UserText) -> bool {
        self.expose() == other.expose()
    }
}

impl fmt::Display for UserText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.fmt(f)
    }
}

impl Serialize for UserText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.shown)
    }
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("valid")
}

/// `hf-token`, and also `TOKEN_FILE`: hiding a setting needlessly costs little.
pub fn suggests_a_secret(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| regex(&format!(r"^{SECRET_WORD}(?:_\w+)?$")));
    NAME.is_match(name)
}

/// A stricter test, for a value that names a row or a side: `token_count=16` and `token=5` hold none.
pub fn surely_holds_a_secret(assignment: &str) -> bool {
    static SURE: LazyLock<Regex> = LazyLock::new(|| {
        regex(&format!(
            r"{SECRET_WORD}=(?:\d*[^\d\s]|\d{{9}})|(?i:https?)://[^/\s]*@"
        ))
    });
    SURE.is_match(assignment)
}

/// Drops logins from URLs, and the values of `TOKEN=…` and its like.
/// Only for text that another program wrote or will read, and never for a row's name.
pub fn redact(text: &str) -> Cow<'_, str> {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)(https?://)[^/\s]*@"));
    static ASSIGNED: LazyLock<Regex> = LazyLock::new(|| {
        regex(&format!(
            r#"({SECRET_WORD}(?:_\w+)?=)("[^"]*"|'[^']*'|[^\s&'"`]+)"#
        ))
    });
    let mut text = Cow::Borrowed(text);
    // Most text needs neither pattern, and compiling them takes milliseconds.
    if text.contains('@') {
        text = LOGIN.replace_all(&text, "$1").into_owned().into();
    }
    if text.contains('=') {
        text = ASSIGNED
            .replace_all(&text, "${1}[hidden]")
            .into_owned()
            .into();
    }
    text
}

/// For our own sentences, which may name a row such as `token_count=16`.
pub fn redact_sure(text: &str) -> String {
    let words = text.split_inclusive(char::is_whitespace);
    let redacted = words.map(|word| {
        if word.contains(['=', '@']) && surely_holds_a_secret(word) {
            redact(word)
        } else {
            word.into()
        }
    });
    redacted.collect()
}

/// The one thing that even a row's name loses, since no password tells two rows apart.
pub fn hide_passwords(text: &str) -> Cow<'_, str> {
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| regex(r"(://[^/\s:@]*:)[^/\s]*@"));
    if !text.contains("://") {
        return text.into();
    }
    PASSWORD.replace_all(text, "${1}[hidden]@")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_dropped_and_the_rest_kept() {
        assert_eq!(
            redact("at https://me:p@ss@host/r.git"),
            "at https://host/r.git"
        );
        assert_eq!(
            redact("HF_TOKEN='a b' make X=1"),
            "HF_TOKEN=[hidden] make X=1"
        );
        assert_eq!(
            redact("max_tokens=5 public-key=ab"),
            "max_tokens=5 public-key=ab"
        );
    }

    #[test]
    fn only_exposing_gives_the_secret() {
        let text = UserText::of_variable("hf-token", "hunter2").map(|value| format!("<{value}>"));
        let json = serde_json::to_string(&text).unwrap();
        let printed = format!("{text} {text:?} {json} {:#?}", Secret::new("hunter2"));
        assert!(!printed.contains("hunter2"), "{printed}");
        assert_eq!((text.shown(), text.expose()), ("<[hidden]>", "<hunter2>"));
    }
}
