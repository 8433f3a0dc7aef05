//! What the recipe demands of the output besides numbers.

use super::{Fault, redacted};
use crate::recipe::Recipe;
use indexmap::{IndexMap, IndexSet};

const MAX_DISTINCT: usize = 10_000;

/// What must be alike on all sides.
#[derive(Debug, Clone, Default)]
pub struct Seen {
    pub devices: IndexSet<String>,
    /// One for each `agree` pattern.
    pub agreed: Vec<Agreed>,
    /// The `warn_if_uneven` patterns that appeared, each with a line.
    pub remarks: IndexMap<usize, String>,
}

#[derive(Debug, Clone, Default)]
pub struct Agreed {
    /// The distinct captures, each with how many came before it, and its line.
    pub values: IndexMap<String, (u64, String)>,
    pub count: u64,
}

pub struct Checks<'r> {
    recipe: &'r Recipe,
    required: Vec<bool>,
    seen: Seen,
}

impl<'r> Checks<'r> {
    pub fn new(recipe: &'r Recipe) -> Checks<'r> {
        let seen = Seen { agreed: vec![Agreed::default(); recipe.agree.len()], ..Seen::default() };
        Checks { recipe, required: vec![false; recipe.require.len()], seen }
    }

    pub fn line(&mut self, line: &str) -> Result<(), Fault> {
        let recipe = self.recipe;
        if recipe.unsupported.iter().any(|pattern| pattern.is_match(line)) {
            return Err(Fault::unsupported("does not support these settings").quoting(line));
        }
        if let Some(pattern) = recipe.forbid.iter().find(|pattern| pattern.is_match(line)) {
            return Err(Fault::wrong(format!("printed what the recipe forbids (`{}`)", pattern.as_str())).quoting(line));
        }
        for (pattern, found) in recipe.require.iter().zip(&mut self.required) {
            *found = *found || pattern.is_match(line);
        }
        for (pattern, agreed) in recipe.agree.iter().zip(&mut self.seen.agreed) {
            if let Some(value) = pattern.captured(line).filter(|_| agreed.values.len() < MAX_DISTINCT) {
                agreed.values.entry(value).or_insert_with(|| (agreed.count, redacted(recipe, line)));
                agreed.count += 1;
            }
        }
        for (index, _) in recipe.warn_if_uneven.iter().enumerate().filter(|(_, pattern)| pattern.is_match(line)) {
            self.seen.remarks.entry(index).or_insert_with(|| redacted(recipe, line));
        }
        if let Some(device) = recipe.device.as_ref().and_then(|pattern| pattern.captured(line)) {
            if crate::gpu::is_software(&device) {
                return Err(Fault::failed("runs on a software renderer, not on a GPU; check the driver").quoting(line));
            }
            if self.seen.devices.len() < MAX_DISTINCT {
                self.seen.devices.insert(redacted(recipe, &device));
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Seen, Fault> {
        if let Some(missing) = self.required.iter().position(|found| !found) {
            return Err(Fault::wrong(format!(
                "never printed what the recipe requires (`{}`)",
                self.recipe.require[missing].as_str()
            )));
        }
        if let Some(missing) = self.seen.agreed.iter().position(|agreed| agreed.count == 0) {
            return Err(Fault::wrong(format!(
                "never printed what the sides must agree on (`{}`)",
                self.recipe.agree[missing].as_str()
            )));
        }
        Ok(self.seen)
    }
}
