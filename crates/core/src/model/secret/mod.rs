//! Keeps keys, tokens and passwords out of logs, reports and saved files. `Secret` and `UserText`
//! give up their real text only through `expose`, so a search for that word finds every use.

mod in_text;
mod rule;

pub use in_text::{
    file_holds_a_secret, find_secrets, has_url_with_login, hide_passwords, redact,
    redact_certain_secrets,
};
pub use rule::{in_environment, is_secret, names_a_secret};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use serde::{Serialize, Serializer};
use std::borrow::Cow;
use std::fmt;

pub const HIDDEN: &str = "[hidden]";

/// A key, token or password. It implements neither `Display` nor `Serialize`, so its text is
/// available only through `Secret::expose`.
///
/// ```compile_fail
/// println!("{}", bench_core::model::Secret::new("key"));
/// ```
///
/// ```compile_fail
/// serde_json::to_string(&bench_core::model::Secret::new("key"));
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

    pub fn hide_all(secrets: &[Secret], text: &str) -> String {
        secrets
            .iter()
            .fold(text.to_owned(), |text, secret| secret.hide_in(&text))
    }

    /// Replaces this secret with `[hidden]` wherever it occurs, for example in a server's response
    /// that quotes the request.
    pub fn hide_in(&self, text: &str) -> String {
        let spellings = self.spellings();
        spellings.fold(text.to_owned(), |text, it| text.replace(&*it, HIDDEN))
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.spellings().any(|it| text.contains(&*it))
    }

    /// Returns the secret as it is, and as it stands in a JSON string and in a URL.
    fn spellings(&self) -> impl Iterator<Item = Cow<'_, str>> {
        const IN_A_QUERY: &AsciiSet = &NON_ALPHANUMERIC
            .remove(b'-')
            .remove(b'.')
            .remove(b'_')
            .remove(b'~');
        const IN_A_PATH: &AsciiSet = &IN_A_QUERY.remove(b'/');
        let plain = self.expose();
        let escaped = plain
            .bytes()
            .any(|it| !it.is_ascii_alphanumeric() && !b"-._".contains(&it))
            .then(|| {
                let json = serde_json::Value::from(plain).to_string();
                let [in_a_query, in_a_path] =
                    [IN_A_QUERY, IN_A_PATH].map(|set| utf8_percent_encode(plain, set).to_string());
                [
                    json[1..json.len() - 1].to_owned(),
                    in_a_query.replace("%20", "+"),
                    in_a_query,
                    in_a_path,
                ]
            });
        let escaped = escaped.into_iter().flatten().map(Cow::from);
        escaped.chain((!plain.is_empty()).then_some(plain.into()))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

/// A value, command or address from the user, which may contain a secret. It is redacted once, on
/// creation, and prints and serialises in that form. `UserText::expose` returns the original.
#[derive(Debug, Clone, Default)]
pub struct UserText {
    /// The redacted text.
    shown: String,
    /// The original text, if it differs from the redacted one.
    original: Option<Secret>,
}

impl UserText {
    /// Wraps text that is known to contain no secret.
    pub fn public(text: impl Into<String>) -> UserText {
        UserText {
            shown: text.into(),
            original: None,
        }
    }

    /// Wraps `original`, with `shown` as its redacted form.
    pub fn shown_as(original: &str, shown: impl Into<String>) -> UserText {
        let shown = shown.into();
        UserText {
            original: (shown != original).then(|| Secret::new(original)),
            shown,
        }
    }

    /// Wraps a command, an argument or an address, and redacts any secret that a pattern finds in
    /// it.
    pub fn new(original: &str) -> UserText {
        UserText::shown_as(original, redact(original))
    }

    /// Wraps a variable's value, which is hidden entirely if the variable's name suggests a secret.
    pub fn of_variable(name: &str, original: &str) -> UserText {
        if names_a_secret(name, original) {
            return UserText::shown_as(original, HIDDEN);
        }
        UserText::new(original)
    }

    pub fn shown(&self) -> &str {
        &self.shown
    }

    pub fn expose(&self) -> &str {
        self.original.as_ref().map_or(&self.shown, Secret::expose)
    }

    /// Returns the original text, if anything in it was redacted.
    pub fn secret(&self) -> Option<&Secret> {
        self.original.as_ref()
    }

    /// Applies `change` to both the original and the redacted text.
    pub fn map(&self, change: impl Fn(&str) -> String) -> UserText {
        UserText::shown_as(&change(self.expose()), change(self.shown()))
    }

    pub fn join<'a>(parts: impl IntoIterator<Item = &'a UserText>, separator: &str) -> UserText {
        let (originals, shown): (Vec<&str>, Vec<&str>) = parts
            .into_iter()
            .map(|part| (part.expose(), part.shown()))
            .unzip();
        UserText::shown_as(&originals.join(separator), shown.join(separator))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_also_where_it_is_escaped() {
        let text = r#"a"b/c d, a\"b/c d, a%22b%2Fc%20d, a%22b%2Fc+d, a%22b/c%20d"#;
        assert_eq!(
            Secret::new("a\"b/c d").hide_in(text),
            [HIDDEN; 5].join(", ")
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
