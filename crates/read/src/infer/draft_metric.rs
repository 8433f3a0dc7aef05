//! Defines the draft of a `[[metric]]` table for a new recipe. Each guess of `bench init` takes
//! this form, so that it can be tried on the program's output before it is written to the recipe.

use bench_core::model::BetterDirection;
use bench_core::text;

/// Quotes `text` as a TOML string.
pub fn toml_string(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A `[[metric]]` table that `bench init` may write into a new recipe. Each field but `example` is
/// the recipe key of the same name.
#[derive(Debug, Clone, Default)]
pub struct DraftMetric {
    pub name: Option<String>,
    pub format: Option<&'static str>,
    pub column: Option<&'static str>,
    pub file: Option<String>,
    pub section: Option<String>,
    pub pattern: Option<String>,
    pub unit: Option<String>,
    pub better: Option<BetterDirection>,
    pub reduce: Option<&'static str>,
    /// A line of the program's output that this metric matches. It is quoted in a comment.
    pub example: Option<String>,
}

impl DraftMetric {
    pub fn quoted_example(&self) -> Option<String> {
        Some(text::shorten(
            &text::sanitise_line(self.example.as_ref()?.trim()),
            100,
        ))
    }

    pub fn toml_lines(&self) -> Vec<String> {
        let strings = [
            ("name", self.name.as_deref()),
            ("format", self.format),
            ("column", self.column),
            ("file", self.file.as_deref()),
            ("unit", self.unit.as_deref()),
            ("reduce", self.reduce),
        ];
        let patterns = [("section", &self.section), ("pattern", &self.pattern)];
        let mut lines = vec!["[[metric]]".to_owned()];
        lines.extend(
            strings
                .into_iter()
                .filter_map(|(key, text)| Some(format!("{key} = {}", toml_string(text?)))),
        );
        lines.extend(self.better.map(|better| format!("better = \"{better}\"")));
        lines.extend(
            patterns
                .into_iter()
                .filter_map(|(key, pattern)| Some(format!("{key} = '{}'", pattern.as_ref()?))),
        );
        lines
    }
}
