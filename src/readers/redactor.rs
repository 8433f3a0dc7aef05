//! Makes what a measured program printed fit to be shown or stored.

use super::fault::Fault;
use crate::model::secret::{self, HIDDEN};
use crate::model::{RowNotRun, Secret, Vars};
use crate::recipe::{Pattern, Recipe};
use crate::text;
use std::sync::LazyLock;

const LONGEST: usize = 300;
/// A shorter value, such as `none`, is no key, and would be found inside ordinary names.
const SHORTEST_IN_A_NAME: usize = 6;

/// A program gets our environment, and with it what `--env` has set.
static INHERITED: LazyLock<Vec<Secret>> = LazyLock::new(|| {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let secrets = variables.filter(|(name, value)| {
        value.len() >= SHORTEST_IN_A_NAME && secret::suggests_a_secret(name)
    });
    secrets.map(|(_, value)| Secret::new(value)).collect()
});

#[derive(Clone)]
pub struct Redactor<'r> {
    patterns: &'r [Pattern],
    /// What we gave the program, which it may print back.
    given: Vec<Secret>,
}

impl<'r> Redactor<'r> {
    pub fn new(recipe: &'r Recipe, values: &Vars) -> Redactor<'r> {
        Redactor {
            patterns: &recipe.checks.redact,
            given: [values.secrets(), INHERITED.clone()].concat(),
        }
    }

    /// Hides only what is known to be secret, so a name that merely looks like one stays whole.
    fn hide_known(&self, text: &str, shortest: usize) -> String {
        let mut text = text.to_owned();
        for pattern in self.patterns {
            text = pattern.replace_all(&text, HIDDEN).into_owned();
        }
        for secret in self
            .given
            .iter()
            .filter(|secret| secret.expose().len() >= shortest)
        {
            text = secret.hide_in(&text);
        }
        text
    }

    pub fn name(&self, name: &str) -> String {
        let name = self.hide_known(name, SHORTEST_IN_A_NAME);
        text::shorten(
            &text::printable(secret::hide_passwords(&name).trim_end()),
            LONGEST,
        )
    }

    pub fn line(&self, line: &str) -> String {
        self.name(&secret::redact(&self.hide_known(line, 1)))
    }

    pub fn row(&self, row: &RowNotRun) -> RowNotRun {
        RowNotRun {
            name: self.name(&row.name),
            how: row.how,
            reason: self.line(&row.reason),
        }
    }

    pub fn fault(&self, fault: Fault) -> Fault {
        let lines = fault.message.lines();
        let message: Vec<String> = lines
            .map(|line| self.name(&secret::redact_sure(line)))
            .collect();
        Fault {
            kind: fault.kind,
            message: message.join("\n"),
            quoted: fault.quoted.iter().map(|line| self.line(line)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_only_what_is_known_to_be_secret() {
        let toml = "run = 'x'\nredact = ['pk_\\w+']\n[[metric]]\nkind = 'wall'";
        let recipe = crate::recipe::parse(toml, "", &Default::default()).unwrap();
        let redactor = Redactor::new(
            &recipe,
            &Vars::typed([
                ("token", "hunter2"),
                ("token_count", "16"),
                ("hf-token", "none"),
            ]),
        );
        assert_eq!(
            redactor.name("decode/token_count=16"),
            "decode/token_count=16"
        );
        assert_eq!(redactor.name("nonempty"), "nonempty");
        assert_eq!(
            redactor.name("https://me:pw@db/x"),
            "https://me:[hidden]@db/x"
        );
        assert_eq!(redactor.name("pk_1 hunter2"), "[hidden] [hidden]");
        assert_eq!(
            redactor.line("pk_1 hunter2 API_KEY=x"),
            "[hidden] [hidden] API_KEY=[hidden]"
        );
    }
}
