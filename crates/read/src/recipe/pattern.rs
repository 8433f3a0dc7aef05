//! Defines the type of the regular expressions in a recipe. Each is compiled while the TOML is
//! deserialised, so that a syntax error is reported with its line in the file.

use regex::Regex;
use serde::{Deserialize, Serialize};

/// A compiled regular expression from a recipe. It is serialised as its source text.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct RecipeRegex(Regex);

impl RecipeRegex {
    /// Returns the index of the capture group with this name.
    pub fn group_index(&self, name: &str) -> Option<usize> {
        self.0.capture_names().position(|group| group == Some(name))
    }

    /// Matches the line, and returns its capture groups trimmed and joined by spaces. If the
    /// expression has no groups, it returns the whole match.
    pub fn captured_text(&self, line: &str) -> Option<String> {
        // Most lines do not match, and testing for a match is cheaper than capturing.
        if !self.0.is_match(line) {
            return None;
        }
        let captures = self.0.captures(line)?;
        let groups = captures
            .iter()
            .skip(usize::from(captures.len() > 1))
            .flatten();
        Some(
            groups
                .map(|group| group.as_str().trim())
                .collect::<Vec<_>>()
                .join(" "),
        )
    }
}

impl std::ops::Deref for RecipeRegex {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.0
    }
}

impl TryFrom<String> for RecipeRegex {
    type Error = regex::Error;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        Regex::new(&source).map(RecipeRegex)
    }
}

impl From<RecipeRegex> for String {
    fn from(pattern: RecipeRegex) -> String {
        pattern.0.as_str().to_owned()
    }
}
