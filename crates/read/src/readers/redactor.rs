//! Removes secrets from what a measured program printed, before it is shown or stored. It also
//! makes the text printable and limits its length. Names are redacted more cautiously than other
//! text, because they must still tell rows apart.

use crate::recipe::{Recipe, RecipeRegex};
use bench_core::model::secret::{self, HIDDEN};
use bench_core::model::{LaunchError, RowNotRun, Secret, Vars};
use bench_core::text;

const MAX_TEXT_LENGTH: usize = 300;
const EXCERPT_LENGTH: usize = 160;
/// The cause of a failure may name several paths, and ends in the advice.
const MAX_CAUSE_LENGTH: usize = 1000;
/// The shortest secret that is hidden inside a name. A shorter value, such as `none`, is not a real
/// key, and would match parts of ordinary names.
const MIN_SECRET_LENGTH_IN_NAME: usize = 6;

/// Hides secrets in a measured program's output, and shortens it for display.
#[derive(Clone)]
pub struct Redactor<'r> {
    /// The recipe's `redact` patterns.
    patterns: &'r [RecipeRegex],
    /// The secrets that bench passed to the program, which it might print back.
    secrets: Vec<Secret>,
}

impl<'r> Redactor<'r> {
    pub fn new(recipe: &'r Recipe, vars: &Vars) -> Redactor<'r> {
        Redactor {
            patterns: &recipe.checks.redact,
            secrets: [&vars.secrets(), secret::in_environment()].concat(),
        }
    }

    /// Hides matches of the recipe's `redact` patterns, and known secrets of at least `min_length`
    /// bytes. Text that merely looks like a secret is left alone.
    fn hide_known(&self, text: &str, min_length: usize) -> String {
        let mut text = text.to_owned();
        for pattern in self.patterns {
            text = pattern.replace_all(&text, HIDDEN).into_owned();
        }
        for secret in self
            .secrets
            .iter()
            .filter(|secret| secret.expose().len() >= min_length)
        {
            text = secret.hide_in(&text);
        }
        text
    }

    /// Redacts a row's name, hiding only known secrets and passwords in URLs.
    pub fn redact_name(&self, name: &str) -> String {
        self.redact_cautiously(name, MAX_TEXT_LENGTH)
    }

    fn redact_cautiously(&self, text: &str, max_length: usize) -> String {
        let text = self.hide_known(text, MIN_SECRET_LENGTH_IN_NAME);
        text::shorten(
            &text::printable(secret::hide_passwords(&text).trim_end()),
            max_length,
        )
    }

    /// Redacts a line of output, hiding also whatever looks like a secret, such as `API_KEY=…`.
    pub fn redact_line(&self, line: &str) -> String {
        self.redact_name(&secret::redact(&self.hide_known(line, 1)))
    }

    /// Redacts a line, and keeps of a long one only the part around `value`.
    pub fn redact_around(&self, line: &str, value: &str) -> String {
        let line = secret::redact(&self.hide_known(line, 1)).into_owned();
        let line = Vec::from_iter(secret::hide_passwords(&line).split_whitespace()).join(" ");
        let before_value = line.find(value).map_or("", |start| &line[..start]);
        let excerpt = match before_value.char_indices().nth_back(EXCERPT_LENGTH / 2) {
            Some((start, _)) if line.len() > EXCERPT_LENGTH => format!("…{}", &line[start..]),
            _ => line,
        };
        self.redact_cautiously(&excerpt, EXCERPT_LENGTH)
    }

    pub fn redact_row(&self, row: &RowNotRun) -> RowNotRun {
        RowNotRun {
            name: self.redact_name(&row.name),
            how: row.how,
            reason: self.redact_line(&row.reason),
        }
    }

    pub fn redact_error(&self, error: LaunchError) -> LaunchError {
        // A `redact` pattern is written for one line, and the cause may quote several.
        let lines = error.cause.lines();
        let cause = Vec::from_iter(lines.map(|line| {
            self.redact_cautiously(&secret::redact_certain_secrets(line), MAX_CAUSE_LENGTH)
        }));
        LaunchError {
            cause: cause.join("\n"),
            quoted: error
                .quoted
                .iter()
                .map(|line| self.redact_line(line))
                .collect(),
            ..error
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_secrets_are_hidden_in_a_name() {
        let toml = "run = 'x'\nredact = ['pk_\\w+']\n[[metric]]\nkind = 'wall'";
        let recipe = crate::recipe::parse(toml, "", &Default::default()).unwrap();
        let redactor = Redactor::new(
            &recipe,
            &Vars::from_user_input([
                ("token", "hunter2"),
                ("token_count", "16"),
                ("hf-token", "none"),
            ]),
        );
        assert_eq!(
            redactor.redact_name("decode/token_count=16"),
            "decode/token_count=16"
        );
        assert_eq!(redactor.redact_name("nonempty"), "nonempty");
        assert_eq!(
            redactor.redact_name("https://me:pw@db/x"),
            "https://me:[hidden]@db/x"
        );
        assert_eq!(redactor.redact_name("pk_1 hunter2"), "[hidden] [hidden]");
        assert_eq!(
            redactor.redact_line("pk_1 hunter2 API_KEY=x"),
            "[hidden] [hidden] API_KEY=[hidden]"
        );
    }
}
