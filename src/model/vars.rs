//! The values of a recipe's variables.

use super::secret::{self, Secret, UserText};
use indexmap::IndexMap;
use serde::Serialize;
use std::fmt;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Vars(IndexMap<String, UserText>);

impl Vars {
    /// The keys among the values, which a program may print back.
    pub fn secrets(&self) -> Vec<Secret> {
        let mut secrets = Vec::new();
        for (name, value) in self.iter() {
            let Some(typed) = value.secret() else {
                continue;
            };
            if secret::surely_holds_a_secret(&format!("{name}={}", typed.expose())) {
                secrets.push(typed.clone());
            }
            secrets.extend(secret::found_in(typed.expose()));
        }
        secrets
    }
    /// Values as a user typed them.
    pub fn typed<N: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (N, V)>) -> Vars {
        let mut vars = Vars::default();
        for (name, value) in pairs {
            vars.set(name.as_ref(), value.as_ref());
        }
        vars
    }

    pub fn set(&mut self, name: &str, typed: &str) {
        self.insert(name, UserText::of_variable(name, typed));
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

    /// These values, with `top`'s in place of those of the same name.
    pub fn with(mut self, top: &Vars) -> Vars {
        self.0.extend(top.0.clone());
        self
    }

    /// With their secrets, for the machine that will launch the program.
    pub fn exposed(&self) -> IndexMap<String, String> {
        self.iter()
            .map(|(name, value)| (name.to_owned(), value.expose().to_owned()))
            .collect()
    }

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

/// `batch=1M,width=32`
impl fmt::Display for Vars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<String> = self
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        pairs.join(",").fmt(f)
    }
}

/// A variable that takes several values: one for each side, or for each cell of a sweep.
#[derive(Debug, Clone, PartialEq)]
pub struct Axis {
    pub name: String,
    pub values: Vec<UserText>,
}

impl Axis {
    /// These values name sides and cells, so they are shown whole, or under labels that differ.
    pub fn new<V: AsRef<str>>(name: &str, typed: impl IntoIterator<Item = V>) -> Axis {
        let mut values = Vec::new();
        for (index, value) in typed.into_iter().enumerate() {
            let value = value.as_ref();
            values.push(
                if secret::surely_holds_a_secret(&format!("{name}={value}")) {
                    UserText::shown_as(value, format!("[hidden-{}]", index + 1))
                } else {
                    UserText::open(value)
                },
            );
        }
        Axis {
            name: name.to_owned(),
            values,
        }
    }

    /// `name=v1,v2`
    pub fn assignment(&self) -> UserText {
        UserText::join(&self.values, ",").map(|values| format!("{}={values}", self.name))
    }

    pub fn count_combinations(axes: &[Axis]) -> usize {
        axes.iter()
            .fold(1, |count, axis| count.saturating_mul(axis.values.len()))
    }

    /// The last axis changes fastest. No axes give one empty combination.
    pub fn combinations(axes: &[Axis]) -> Vec<Vars> {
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

    fn names(axes: &[Axis]) -> Vec<String> {
        Axis::combinations(axes)
            .iter()
            .map(Vars::to_string)
            .collect()
    }

    #[test]
    fn the_last_axis_changes_fastest() {
        let axes = [Axis::new("a", ["1", "2"]), Axis::new("b", ["x", "y"])];
        assert_eq!(names(&axes), ["a=1,b=x", "a=1,b=y", "a=2,b=x", "a=2,b=y"]);
    }

    #[test]
    fn cells_keep_distinct_names_whatever_their_values_look_like() {
        let counts = Axis::new("token_count", ["16", "512"]);
        assert_eq!(names(&[counts]), ["token_count=16", "token_count=512"]);
        let keys = Axis::new("token", ["hf_a", "hf_b"]);
        assert_eq!(keys.assignment().expose(), "token=hf_a,hf_b");
        assert_eq!(names(&[keys]), ["token=[hidden-1]", "token=[hidden-2]"]);
    }
}
