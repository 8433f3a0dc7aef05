//! Keeps keys, tokens and passwords out of logs, reports and saved files. `Secret` and `UserText`
//! give up their real text only through `expose`, so a search for that word finds every use. The
//! functions here redact secrets from other text by pattern.

use regex::Regex;
use secrecy::{ExposeSecret, SecretString};
use serde::{Serialize, Serializer};
use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

pub const HIDDEN: &str = "[hidden]";
/// A pattern for the names of variables and options that usually hold a secret.
const SECRET_WORD: &str =
    r"(?i:[\w-]*(?:token|secret|password|passwd|credentials?|(?:api|access|private)[_-]?key))";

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
        if suggests_a_secret(name) {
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

/// Compiles a pattern with ASCII-only character classes. The names to match are ASCII, and Unicode
/// classes would cost megabytes.
fn regex(pattern: &str) -> Regex {
    let pattern = pattern.replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]");
    Regex::new(&pattern.replace(r"\b", r"(?-u:\b)")).expect("valid")
}

/// Whether a variable's name suggests a secret, as `hf-token` does. The test is broad and also
/// matches `TOKEN_FILE`, because hiding a value needlessly costs little.
pub fn suggests_a_secret(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| regex(&format!(r"^{SECRET_WORD}(?:_\w+)?$")));
    NAME.is_match(name)
}

/// Whether a `name=value` assignment certainly contains a secret. The test is strict, because such
/// values may name rows and sides: `token_count=16` and `token=5` do not match.
pub fn surely_holds_a_secret(assignment: &str) -> bool {
    static SURE: LazyLock<Regex> = LazyLock::new(|| {
        regex(&format!(
            r"{SECRET_WORD}=(?:\d*[^\d\s]|\d{{9}})|(?i:https?)://[^/\s]*@"
        ))
    });
    let has_a_digit = |secret: &Secret| secret.expose().contains(|c: char| c.is_ascii_digit());
    let value = assignment
        .split_once('=')
        .map_or(assignment, |(_, value)| value);
    SURE.is_match(assignment)
        || hide_passwords(assignment) != assignment
        || (value.contains(' ') && find_secrets(value).iter().any(has_a_digit))
}

/// Matches a secret by the text that introduces it, such as `TOKEN=` or `Bearer`. The first group
/// is that prefix, and the second is the secret.
static SECRET_WITH_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    let before = format!(
        r"{SECRET_WORD}(?:_\w+)?= | --{SECRET_WORD}\x20+
        | (?i: authorization:\x20*(?:(?:bearer|basic|token)\x20+)? | \bbearer\x20+ | \b[\w]+-(?:token|api-key):\x20* )
        | \x20(?:-u|--user)\x20+[A-Za-z][\w.@-]*:"
    );
    regex(&format!(
        r#"(?x) ({before}) ("[^"]*" | '[^']*' | [^\s&'"`]+)"#
    ))
});

/// A cheap test that lets most text skip the secret patterns, which take milliseconds to compile.
fn may_contain_a_secret(text: &str) -> bool {
    let lower = text.to_lowercase();
    let signs = [
        "token",
        "secret",
        "passw",
        "credential",
        "authoriz",
        "bearer",
        " -u",
        "--user",
    ];
    let has_any = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
    has_any(&signs) || (lower.contains("key") && has_any(&["api", "access", "private"]))
}

/// Returns the secrets in a command or its arguments. Numbers, paths and references to variables
/// are not taken for secrets.
pub fn find_secrets(text: &str) -> Vec<Secret> {
    if !may_contain_a_secret(text) {
        return Vec::new();
    }
    let values = SECRET_WITH_PREFIX
        .captures_iter(text)
        .map(|found| found.extract::<2>().1[1]);
    let values = values.map(|value| value.trim_matches(['"', '\'']));
    let is_a_secret = |value: &&str| {
        value.len() >= 3
            && value.parse::<f64>().is_err()
            && !value.starts_with(['$', '{', '/', '.', '-', '~'])
    };
    values.filter(is_a_secret).map(Secret::new).collect()
}

/// Removes logins from URLs, and hides the values of `TOKEN=…`, `--token …`, `Authorization: …` and
/// the like. Use it only on text that another program wrote or will read. It hides too much for a
/// row's name.
pub fn redact(text: &str) -> Cow<'_, str> {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)(https?://)[^/\s]*@"));
    let mut text = Cow::Borrowed(text);
    if text.contains('@') {
        text = hide_passwords(&LOGIN.replace_all(&text, "$1"))
            .into_owned()
            .into();
    }
    if may_contain_a_secret(&text) {
        let hide = |found: &regex::Captures| {
            let (whole, [before, value]) = found.extract();
            // These are not secrets: `--max-token 16`, `--no-token --fast`.
            let is_a_setting =
                before.ends_with(' ') && (value.starts_with('-') || value.parse::<u32>().is_ok());
            if is_a_setting {
                whole.to_owned()
            } else {
                format!("{before}{HIDDEN}")
            }
        };
        text = SECRET_WITH_PREFIX
            .replace_all(&text, hide)
            .into_owned()
            .into();
    }
    text
}

/// Redacts only the words that certainly contain a secret. It suits bench's own messages, which may
/// name a row such as `token_count=16`.
pub fn redact_certain_secrets(text: &str) -> String {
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

/// Hides the passwords in URLs. This is safe even in a row's name, because rows never differ only
/// by a password.
pub fn hide_passwords(text: &str) -> Cow<'_, str> {
    // The second form is a password with an unescaped `/`. What follows the colon there cannot be a
    // port, or a variable that stands for one.
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"(://[^/\s:@]*:)[^/\s]*@|(://[\w.%+-]+:)(?:/|\d*[^\d/\s?\#${@])[^\s@]*@")
    });
    if !text.contains("://") {
        return text.into();
    }
    PASSWORD.replace_all(text, "${1}${2}[hidden]@")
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
    fn secrets_are_found_in_headers_logins_and_options() {
        let command = "curl -H \"Authorization: Bearer SEKRET1\" -u me:SEKRET2 \
                       ftp://me:SEKRET3@h/x; login --token SEKRET4 --api-key='SEKRET 5' \
                       --max-token 16 --password $P";
        assert!(!redact(command).contains("SEKRET"), "{}", redact(command));
        assert_eq!(redact("run --max-token 16"), "run --max-token 16");
        assert!(
            surely_holds_a_secret("args=--token hf_a1")
                && !surely_holds_a_secret("args=--token eos")
        );
        let found =
            find_secrets("login --token SEKRET4 --api-key='SEKRET 5' --max-token 16 --password $P");
        assert_eq!(
            Vec::from_iter(found.iter().map(Secret::expose)),
            ["SEKRET4", "SEKRET 5"]
        );
    }

    #[test]
    fn a_password_may_hold_a_slash_but_a_port_is_not_one() {
        for password in ["ab/c+d=", "/abc", "12x/y/z"] {
            let url = format!("https://me:{password}@host/r.git");
            assert_eq!(redact(&url), "https://me:[hidden]@host/r.git");
        }
        for host in ["host:8080", "host:$PORT", "host:{port}", "[::1]:80", "host"] {
            let url = format!("http://{host}/package@1");
            assert_eq!(redact(&url), url);
        }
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
