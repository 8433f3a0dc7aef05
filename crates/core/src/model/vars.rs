//! The values of a recipe's variables, and the lists of values that sweeps and variants range over.
//! Each value is a `UserText`, so that printing or saving variables does not reveal a secret.

use super::secret::{self, Secret, UserText};
use indexmap::IndexMap;
use serde::Serialize;
use std::fmt;

/// The values of a recipe's variables by name, in insertion order. They print and serialise with
/// secrets redacted.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Vars(IndexMap<String, UserText>);

impl Vars {
    /// Returns the secrets in the values, so that they can be hidden if a program prints them.
    pub fn secrets(&self) -> Vec<Secret> {
        let mut secrets = Vec::new();
        for (name, value) in self.iter() {
            let Some(original) = value.secret() else {
                continue;
            };
            if secret::names_a_secret(name, original.expose()) {
                secrets.push(original.clone());
            }
            secrets.extend(secret::find_secrets(original.expose()));
        }
        secrets
    }

    /// Creates variables from names and values as the user typed them, and detects their secrets.
    pub fn from_user_input<N: AsRef<str>, V: AsRef<str>>(
        pairs: impl IntoIterator<Item = (N, V)>,
    ) -> Vars {
        let mut vars = Vars::default();
        for (name, value) in pairs {
            vars.set(name.as_ref(), value.as_ref());
        }
        vars
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.insert(name, UserText::of_variable(name, value));
    }

    pub fn insert(&mut self, name: &str, value: UserText) {
        self.0.insert(name.to_owned(), value);
    }

    pub fn get(&self, name: &str) -> Option<&UserText> {
        self.0.get(name)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &UserText)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// Returns these variables merged with `overrides`, whose values take precedence.
    pub fn with(mut self, overrides: &Vars) -> Vars {
        self.0.extend(overrides.0.clone());
        self
    }

    /// Returns the values with their secrets, for the machine that will launch the program.
    pub fn exposed(&self) -> IndexMap<String, String> {
        self.iter()
            .map(|(name, value)| (name.to_owned(), value.expose().to_owned()))
            .collect()
    }

    /// Returns the values with secrets redacted.
    pub fn shown(&self) -> IndexMap<String, String> {
        self.iter()
            .map(|(name, value)| (name.to_owned(), value.to_string()))
            .collect()
    }
}

impl<N: Into<String>> FromIterator<(N, UserText)> for Vars {
    fn from_iter<I: IntoIterator<Item = (N, UserText)>>(pairs: I) -> Vars {
        Vars(
            pairs
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
        )
    }
}

/// Formats the variables as `batch=1M,width=32`.
impl fmt::Display for Vars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<String> = self
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        pairs.join(",").fmt(f)
    }
}

/// A variable with a list of values: one for each side (`--vary`), or for each cell of a sweep
/// (`--sweep`).
#[derive(Debug, Clone, PartialEq)]
pub struct VariableAxis {
    pub name: String,
    pub values: Vec<UserText>,
}

impl VariableAxis {
    /// Creates an axis from values as the user typed them. They will name sides or cells and must
    /// stay distinct, so a value is hidden only if it is certainly a secret, and then gets a
    /// numbered label.
    pub fn new<V: AsRef<str>>(name: &str, originals: impl IntoIterator<Item = V>) -> VariableAxis {
        let mut values = Vec::new();
        for (index, value) in originals.into_iter().enumerate() {
            let value = value.as_ref();
            values.push(if secret::is_secret(name, value) {
                UserText::shown_as(value, format!("[hidden-{}]", index + 1))
            } else {
                UserText::public(value)
            });
        }
        VariableAxis {
            name: name.to_owned(),
            values,
        }
    }

    /// Returns the axis in the form `name=v1,v2`.
    pub fn assignment(&self) -> UserText {
        UserText::join(&self.values, ",").map(|values| format!("{}={values}", self.name))
    }

    pub fn count_combinations(axes: &[VariableAxis]) -> usize {
        axes.iter()
            .fold(1, |count, axis| count.saturating_mul(axis.values.len()))
    }

    /// Returns the Cartesian product of the axes, in which the last axis changes fastest. With no
    /// axes, it is one empty combination.
    pub fn combinations(axes: &[VariableAxis]) -> Vec<Vars> {
        let mut combinations = vec![Vars::default()];
        for axis in axes {
            let mut longer = Vec::new();
            for combination in &combinations {
                for value in &axis.values {
                    let mut vars = combination.clone();
                    vars.insert(&axis.name, value.clone());
                    longer.push(vars);
                }
            }
            combinations = longer;
        }
        combinations
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(axes: &[VariableAxis]) -> Vec<String> {
        VariableAxis::combinations(axes)
            .iter()
            .map(Vars::to_string)
            .collect()
    }

    #[test]
    fn the_last_axis_changes_fastest() {
        let axes = [
            VariableAxis::new("a", ["1", "2"]),
            VariableAxis::new("b", ["x", "y"]),
        ];
        assert_eq!(names(&axes), ["a=1,b=x", "a=1,b=y", "a=2,b=x", "a=2,b=y"]);
    }

    #[test]
    fn cells_keep_distinct_names_whatever_their_values_look_like() {
        let counts = VariableAxis::new("token_count", ["16", "512"]);
        assert_eq!(names(&[counts]), ["token_count=16", "token_count=512"]);
        let keys = VariableAxis::new("token", ["hf_a", "hf_b"]);
        assert_eq!(keys.assignment().expose(), "token=hf_a,hf_b");
        assert_eq!(names(&[keys]), ["token=[hidden-1]", "token=[hidden-2]"]);
    }
}
