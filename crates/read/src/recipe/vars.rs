//! Defines the variables that a recipe declares in its `[vars]` table. It checks the values that
//! users give them, and converts each value into the arguments that the program receives.

use anyhow::Result;
use bench_core::model::Vars;
use bench_core::refuse;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// A recipe's `[vars]` table: the definition of each variable, by name.
#[derive(Debug, Clone)]
pub struct VarDefinitions(pub IndexMap<String, VarDefinition>);

/// The definition of one recipe variable, which gives its type and its default value.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a variable is \"text\", a list of words, { one_of = [\"a\", \"b\"] } or { size = \"64M\" }"
)]
pub enum VarDefinition {
    /// Text that is passed as a single argument.
    Word(String),
    Integer(i64),
    /// A list of any number of arguments.
    Words(Vec<String>),
    /// A whole number that may be typed with K, M or G, in powers of 1024.
    Size {
        size: String,
    },
    /// One of a fixed set of words, of which the first is the default. Any other value is refused,
    /// which protects against programs that silently treat an unknown word as a known one.
    Choice {
        one_of: Vec<String>,
    },
}

impl VarDefinition {
    fn default_value(&self) -> String {
        match self {
            VarDefinition::Word(text) | VarDefinition::Size { size: text } => text.clone(),
            VarDefinition::Integer(number) => number.to_string(),
            VarDefinition::Choice { one_of } => one_of.first().cloned().unwrap_or_default(),
            VarDefinition::Words(words) => bench_core::text::shell_words(words),
        }
    }

    /// Converts a value of this variable into program arguments. An error is the end of a sentence
    /// about the value, such as "is not one of a, b".
    pub fn to_arguments(&self, value: &str) -> Result<Vec<String>, String> {
        match self {
            VarDefinition::Choice { one_of } if !one_of.iter().any(|word| word == value) => {
                Err(format!("is not one of {}", one_of.join(", ")))
            }
            VarDefinition::Word(_) | VarDefinition::Integer(_) | VarDefinition::Choice { .. } => {
                Ok(vec![value.to_owned()])
            }
            VarDefinition::Words(_) => {
                shlex::split(value).ok_or("has a quote that is never closed".into())
            }
            VarDefinition::Size { .. } => parse_size(value)
                .map(|size| vec![size.to_string()])
                .ok_or("is not a size such as 4096 or 4M".into()),
        }
    }
}

/// Parses a size such as `4096` or `4M`. The suffixes K, M and G are powers of 1024.
pub fn parse_size(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let power = ["", "K", "M", "G"]
        .iter()
        .position(|suffix| text[digits.len()..].eq_ignore_ascii_case(suffix))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

impl VarDefinitions {
    /// Returns the value of every variable: the one in `given`, or else the recipe's default. It
    /// fails if `given` has an unknown variable or an invalid value.
    pub fn resolve(&self, given: &Vars) -> Result<Vars> {
        for (name, value) in given.iter() {
            let Some(var) = self.0.get(name) else {
                let known = self
                    .0
                    .keys()
                    .map(String::as_str)
                    .collect::<Vec<_>>()
                    .join(", ");
                let known = if known.is_empty() { "none" } else { &known };
                refuse!(
                    "the recipe has no variable `{name}` (it has: {known}); \
                     drop the option, add it under [vars], or use {{{name}}} in --command or --build"
                );
            };
            if let Err(problem) = var.to_arguments(value.expose()) {
                refuse!("`{value}`, given for `{name}`, {problem}");
            }
        }
        let defaults =
            Vars::from_user_input(self.0.iter().map(|(name, var)| (name, var.default_value())));
        Ok(defaults.with(given))
    }
}
