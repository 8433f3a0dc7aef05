//! Finds and hides secrets inside commands, addresses and lines of output.

use super::rule::{NAME_HINTS, has_a_digit, in_environment, is_secret, names_a_secret};
use super::{HIDDEN, Secret};
use regex::{Captures, Regex};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

/// Compiles a pattern with ASCII-only character classes. The names to match are ASCII, and Unicode
/// classes would cost megabytes.
fn regex(pattern: &str) -> Regex {
    let pattern = pattern.replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]");
    Regex::new(&pattern.replace(r"\b", r"(?-u:\b)")).expect("valid")
}

/// Returns where `text` has a secret after what introduces it, such as `TOKEN=` or `Bearer`.
fn introduced_secrets(text: &str) -> Vec<Range<usize>> {
    static INTRODUCED: LazyLock<Regex> = LazyLock::new(|| {
        let name = format!(r"[\w-]*(?i-u:{})[\w-]*", NAME_HINTS.join("|"));
        regex(&format!(
            r#"(?x) (?: ({name})(?:=|["']:\x20*) | --({name})\x20+
            | (?i: authorization:\x20*(?:(?:bearer|basic|token)\x20+)? | \bbearer\x20+ | \b[\w]+-(?:token|api-key):\x20* )
            | \x20(?:-u|--user)\x20+[A-Za-z][\w.@-]*: )
            ("[^"]*" | '[^']*' | [^\s&'"`]+)"#
        ))
    });
    // This test spares most text the pattern, which takes milliseconds to compile.
    let lower = text.to_ascii_lowercase();
    let mut hints = NAME_HINTS.iter().chain(&["bearer", " -u", "--user"]);
    if !text.contains(['=', ' ', ':']) || !hints.any(|hint| lower.contains(hint)) {
        return Vec::new();
    }
    let is_a_secret = |found: &Captures| {
        let value = found[3].trim_matches(['"', '\'']);
        match (found.get(1), found.get(2)) {
            (Some(_), _) if value.starts_with(['{', '[']) || value.starts_with("null") => false,
            (Some(name), _) => names_a_secret(name.as_str(), value.trim_end_matches([',', '}'])),
            (_, Some(option)) => !value.starts_with('-') && names_a_secret(option.as_str(), value),
            _ => true,
        }
    };
    let (mut ranges, mut start) = (Vec::new(), 0);
    while let Some(found) = INTRODUCED.captures_at(text, start) {
        let value = found.get(3).expect("it is not optional").range();
        // What is no secret may hold one, as in `path=https://host/?token=…`.
        start = if is_a_secret(&found) {
            value.end
        } else {
            value.start
        };
        ranges.extend((start == value.end).then_some(value));
    }
    ranges
}

/// Returns where `text` has a secret that is known by its shape, as well-known services issue them.
fn shaped_secrets(text: &str) -> Vec<Range<usize>> {
    static SHAPED: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?x) \b(?: (?:gh[pousr]|hf|npm|dckr_pat)_[A-Za-z0-9]{20}[\w-]* | github_pat_\w{20,}
            | (?:glpat|glcbt|gldt|glrt|xox[abprs]|nvapi|pypi-AgE)-?[\w.-]{20,} | sk-[\w-]*[A-Za-z0-9]{20}[\w-]*
            | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35} | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*
            | hooks\.slack\.com/services/[\w/]{20,} )
            | -----BEGIN[A-Z\x20]*PRIVATE\x20KEY-----[A-Za-z0-9+/=\s]*",
        )
    });
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
    if !words.any(|word| word.len() >= 20) && !text.contains("PRIVATE KEY") {
        return Vec::new();
    }
    SHAPED.find_iter(text).map(|it| it.range()).collect()
}

static HTTP_LOGIN: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)(https?://)([^/\s]*)@"));

/// Whether `text` has an address with a user's name, which may be a token.
pub fn has_url_with_login(text: &str) -> bool {
    let mut authorities = text
        .split("://")
        .skip(1)
        .filter_map(|rest| rest.split(['/', ' ', '\n']).next());
    authorities.any(|it| it.contains('@') && !it.starts_with("git@"))
}

/// Returns the secrets in a command or its arguments. Paths and references to variables are not
/// taken for secrets.
pub fn find_secrets(text: &str) -> Vec<Secret> {
    let ranges = [introduced_secrets(text), shaped_secrets(text)].concat();
    let mut values = Vec::from_iter(
        ranges
            .into_iter()
            .map(|it| text[it].trim_matches(['"', '\''])),
    );
    if text.contains("://") && text.contains('@') {
        static PASSWORD: LazyLock<Regex> = LazyLock::new(|| regex(r"://[^/\s:@]*:([^/\s]*)@"));
        let logins = HTTP_LOGIN
            .captures_iter(text)
            .map(|it| it.extract::<2>().1[1]);
        values.extend(logins.filter(|login| !login.contains(':')));
        values.extend(
            PASSWORD
                .captures_iter(text)
                .map(|it| it.extract::<1>().1[0]),
        );
    }
    let is_a_reference = |it: &str| it.starts_with(['$', '{', '/', '.', '~']);
    values.retain(|it| it.len() >= 3 && !is_a_reference(it));
    values.into_iter().map(Secret::new).collect()
}

/// Whether the text of a file, or of a diff, has a token of a known shape or sets a secret variable as a
/// `.env` file does. The rules for commands would take too much source code for a secret.
pub fn file_holds_a_secret(text: &str) -> bool {
    let setting = crate::regex!(r"(?m)^[-+ ]?(?:export )?([A-Z][A-Z0-9_]*)=([!-~]+)\r?$");
    let mut settings = setting.captures_iter(text).map(|it| it.extract().1);
    !shaped_secrets(text).is_empty()
        || settings.any(|[name, value]| {
            let value = value.trim_matches(['"', '\'']);
            !value.contains(['$', '(', '[']) && super::is_secret(name, value)
        })
}

fn hide<'t>(mut text: Cow<'t, str>, find: fn(&str) -> Vec<Range<usize>>) -> Cow<'t, str> {
    for range in find(&text).into_iter().rev() {
        text.to_mut().replace_range(range, HIDDEN);
    }
    text
}

/// Hides what is a secret wherever it stands: a token of a known shape, or one from bench's
/// environment. A value there that could be an ordinary word is left.
fn hide_recognised(text: &str) -> Cow<'_, str> {
    let mut text = hide(text.into(), shaped_secrets);
    for secret in in_environment() {
        if has_a_digit(secret.expose()) && secret.is_in(&text) {
            text = secret.hide_in(&text).into();
        }
    }
    text
}

/// Removes logins from URLs, and hides the values of `TOKEN=…`, `--token …`, `Authorization: …` and
/// the like. Use it only on text that another program wrote or will read. It hides too much for a
/// row's name.
pub fn redact(text: &str) -> Cow<'_, str> {
    let mut text = hide_recognised(text);
    if text.contains('@') {
        let without_logins = HTTP_LOGIN.replace_all(&text, "$1");
        text = hide_passwords(&without_logins).into_owned().into();
    }
    hide(text, introduced_secrets)
}

/// Redacts only the words that certainly contain a secret. It suits bench's own messages, which may
/// speak of a `--token` option.
pub fn redact_certain_secrets(text: &str) -> String {
    let redact_word = |word: &str| {
        let (name, value) = word.trim_end().split_once('=').unwrap_or(("", word));
        let has_a_login = word.contains('@') && HTTP_LOGIN.is_match(word);
        match has_a_login || is_secret(name, value) || is_secret("", word) {
            true => redact(word).into_owned(),
            false => word.to_owned(),
        }
    };
    let text = hide_recognised(text);
    text.split_inclusive(char::is_whitespace)
        .map(redact_word)
        .collect()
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
    fn a_secret_is_found_by_its_shape_and_inside_another_value() {
        let token = format!("hf_{}", "a1".repeat(17));
        assert_eq!(redact(&format!("login {token} now")), "login [hidden] now");
        assert_eq!(
            redact(r#"{"max_tokens": 5, "token": 7, "api_key": "abc", "n": 1}"#),
            r#"{"max_tokens": 5, "token": 7, "api_key": [hidden], "n": 1}"#
        );
        assert_eq!(redact("h/x?sig=a1b2c3d4e5f6a7"), "h/x?sig=[hidden]");
        assert_eq!(
            redact("path=https://host/r?private_token=abc&ref=main"),
            "path=https://host/r?private_token=[hidden]&ref=main"
        );
    }
}
