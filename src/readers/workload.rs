//! The list of readers, and a recipe joined to the one that it names.

use super::harness::{self, HARNESSES};
use super::patterns::Patterns;
use super::profanity2::Profanity2;
use super::reader::ReaderKind;
use crate::model::Vars;
use crate::recipe::{self, MetricKind, Recipe};
use anyhow::Result;

/// The readers that a recipe's `workload` key may name.
const READERS: &[&dyn ReaderKind] = &[&Profanity2];

/// Without a name, the recipe's patterns do all the reading.
pub fn kind_named(name: Option<&str>) -> &'static dyn ReaderKind {
    let known = READERS.iter().find(|kind| Some(kind.name()) == name);
    known.copied().unwrap_or(&Patterns)
}

#[derive(Clone)]
pub struct Workload {
    pub recipe: Recipe,
    pub kind: &'static dyn ReaderKind,
}

impl Workload {
    /// Errors name `origin` and the line.
    pub fn parse(toml: &str, origin: &str) -> Result<Workload> {
        let known = recipe::Known {
            readers: READERS.iter().map(|kind| kind.name()).collect(),
            formats: HARNESSES.iter().map(|harness| harness.name).collect(),
        };
        let recipe = recipe::parse(toml, origin, &known)?;
        Ok(Workload {
            kind: kind_named(recipe.reader.as_deref()),
            recipe,
        })
    }

    /// The variable that makes its harness run only `rows`.
    pub fn filter_for(&self, rows: &[String]) -> Option<(&'static str, String)> {
        let MetricKind::Harness(source) = &self.recipe.metrics[0].kind else {
            return None;
        };
        let filter = harness::named(&source.format).filter?;
        (!rows.is_empty()).then(|| filter(rows))
    }

    /// Every variable's value, checked and completed.
    pub fn values(&self, given: &Vars) -> Result<Vars> {
        let mut values = self.recipe.vars.values(given)?;
        self.kind.complete(&mut values)?;
        Ok(values)
    }
}
