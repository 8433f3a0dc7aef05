//! What a recipe cannot say about a particular program.

mod profanity2;

use crate::reading::Reader;
use crate::recipe::{Recipe, Vars};
use anyhow::Result;
use std::path::Path;
use std::time::Duration;

pub trait Workload {
    /// Checks and normalises the variables, and fills in those that follow from the others.
    fn complete(&self, values: &mut Vars) -> Result<()>;

    /// The arguments worth showing, and the header's further lines as label and text.
    fn describe(&self, values: &Vars) -> (String, Vec<(&'static str, String)>);

    fn default_precision_pct(&self, values: &Vars) -> Option<f64>;

    /// `counting` is false in a launch that only fills caches, where too few results are no fault.
    fn reader<'r>(&self, recipe: &'r Recipe, values: &Vars, counting: bool) -> Box<dyn Reader + 'r>;

    /// Settings that suit the `speed` of the first launches. `given` are the variables that the user chose.
    fn tune(&self, values: &Vars, given: &Vars, speed: f64, precision_pct: f64) -> Tuning;

    /// What to use when the program's own timer is in doubt.
    fn timer_advice(&self) -> &'static str;
}

#[derive(Debug, Clone, Default)]
pub struct Tuning {
    pub vars: Vars,
    pub shortest_window: Duration,
}

pub fn named(name: &str) -> Option<&'static dyn Workload> {
    (name == "profanity2").then_some(&profanity2::Profanity2)
}

impl Recipe {
    pub fn workload(&self) -> Option<&'static dyn Workload> {
        named(self.workload.as_deref()?)
    }

    /// [`Recipe::values`], checked and completed by the workload.
    pub fn completed_values<'a>(&self, layers: impl IntoIterator<Item = &'a Vars>) -> Result<Vars> {
        let mut values = self.values(layers)?;
        self.workload().map_or(Ok(()), |workload| workload.complete(&mut values))?;
        Ok(values)
    }

    pub fn reader(&self, values: &Vars, folder: &Path, counting: bool) -> Box<dyn Reader + '_> {
        match self.workload() {
            Some(workload) => workload.reader(self, values, counting),
            None => Box::new(crate::reading::MetricReader::new(self, folder)),
        }
    }
}
