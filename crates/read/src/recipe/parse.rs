//! Parses the text of a recipe into a validated `Recipe`. Recipes are written by hand, so each
//! error quotes the offending line and, where possible, suggests a fix.

use super::compile::{NamesAllowedInRecipe, compile};
use super::validated::Recipe;
use bench_core::model::secret;
use bench_core::{refusal, refuse, text};
use toml::de::{DeTable, DeValue};

pub const FILE_NAME: &str = "bench.toml";
pub const MAX_BYTES: usize = 256 * 1024;

/// Parses and validates a recipe. `origin` says where the text came from, for error messages.
pub fn parse(toml: &str, origin: &str, known: &NamesAllowedInRecipe) -> anyhow::Result<Recipe> {
    if toml.len() > MAX_BYTES {
        refuse!(
            "{origin} is larger than the limit of {} KiB for a recipe",
            MAX_BYTES / 1024
        );
    }
    // TOML leaves it to the reader which line ending a multi-line string gets, and `sh` needs this one.
    let toml = &toml.replace("\r\n", "\n");
    let refusal_at = |offset: usize, message: &str| {
        let line_number = toml
            .bytes()
            .take(offset)
            .filter(|byte| *byte == b'\n')
            .count()
            + 1;
        let line = secret::redact(toml.lines().nth(line_number - 1).unwrap_or_default());
        let (message, line) = (secret::redact(message), text::shorten(&line, 200));
        refusal!("{origin}, line {line_number}: {message}\n  {line_number} | {line}")
    };
    let raw = toml::from_str(toml).map_err(|error: toml::de::Error| {
        let offset = error.span().map_or(0, |span| span.start);
        refusal_at(offset, &with_advice(error.message().trim()))
    })?;
    compile(raw, known)
        .map_err(|problem| refusal_at(offset_of(toml, &problem.key_path), &problem.message))
}

/// Adds a hint to the TOML parser's message for a common mistake: a misspelt or misplaced key, or a
/// backslash in a double-quoted string.
fn with_advice(message: &str) -> String {
    if message.starts_with("unknown") {
        let mut quoted = message.split('`').skip(1).step_by(2);
        let unknown = quoted.next().unwrap_or_default();
        let is_similar =
            |known: &&str| strsim::damerau_levenshtein(unknown, known) <= 1 + unknown.len() / 5;
        return match quoted.find(is_similar) {
            Some(suggestion) => format!("unknown `{unknown}`; did you mean `{suggestion}`?"),
            None => format!("{message}\n(a key belongs to the last [table] above it)"),
        };
    }
    if message.starts_with("missing field") {
        return format!(
            "{message}\n(add it above the first [table]; a key belongs to the last [table] above it)"
        );
    }
    if message.contains("escape") && !message.starts_with("regex") {
        return format!(
            "{message}\n(write a pattern in 'single quotes', where a backslash is itself)"
        );
    }
    message.to_owned()
}

/// Returns the byte offset of the value at this key path. If the path does not exist in full, it
/// returns the offset of the deepest part that does.
fn offset_of(toml: &str, keys: &[String]) -> usize {
    let Ok(table) = DeTable::parse(toml) else {
        return 0;
    };
    let root = DeValue::Table(table.into_inner());
    let mut value = &root;
    let mut offset = 0;
    for key in keys {
        let inner = match key.parse::<usize>() {
            Ok(index) if value.is_array() => value.get(index),
            _ => value.get(key.as_str()),
        };
        let Some(inner) = inner else { break };
        value = inner.get_ref();
        offset = inner.span().start;
    }
    offset
}

#[cfg(test)]
mod tests {
    #[test]
    fn errors_name_the_file_the_line_and_the_fix() {
        let cases = [
            ("run = 'x'\nverfy = 'y'", "line 2", "did you mean `verify`"),
            (
                "run = 'x | y'\n[[metric]]\nkind = 'wall'",
                "line 1",
                "sh -c",
            ),
            (
                "run = 'x {n}'\n[[metric]]\nkind = 'wall'",
                "line 1",
                "[vars]",
            ),
            (
                "run = 'x'\n\n[[metric]]\npattern = '(\\d+)'",
                "line 4",
                "(?P<value>",
            ),
            (
                "run = 'x'\n[[metric]]\npattern = \"\\d\"",
                "line 3",
                "single quotes",
            ),
            (
                "run = 'x'\n[[metric]]\npattern = '(?P<value>'",
                "line 3",
                "unclosed group",
            ),
            (
                "run = 'x'\noverlay = ['../up']",
                "line 2",
                "inside the tree",
            ),
            ("run = 'x'", "line 1", "bench init"),
            (
                "run = 'x'\nworkload = 'y'\n[[metric]]\nkind = 'wall'",
                "line 2",
                "remove this line",
            ),
            ("run = 'TOKEN=abc x | y'", "line 1", "TOKEN=[hidden] x"),
        ];
        for (text, line, fix) in cases {
            let message = super::parse(text, "my.toml", &Default::default())
                .unwrap_err()
                .to_string();
            assert!(
                message.starts_with(&format!("my.toml, {line}")) && message.contains(fix),
                "{message}"
            );
        }
    }
}
