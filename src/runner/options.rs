//! A run's options, checked against a recipe before anything is built or launched.

use crate::bundle::Manifest;
use crate::measure::{self, DEFAULT_MAX_TIME, Schedule};
use crate::reading::Limits;
use crate::recipe::{Recipe, Vars};
use crate::record::{Record, Settings};
use crate::{refuse, text};
use anyhow::Result;

const DEFAULT_PRECISION_PCT: f64 = 0.5;

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub vars: Vars,
    pub sweep: Vec<(String, Vec<String>)>,
    /// Present on the fixed schedule.
    pub repeats: Option<usize>,
    pub schedule: Schedule,
    pub precision_pct: Option<f64>,
    pub margin_pct: Option<f64>,
    pub fail_if_slower_pct: Option<f64>,
    pub pin: Option<bool>,
    pub skip_gpu_check: bool,
    pub limits: Limits,
    /// These options as typed, for the command that repeats the run.
    pub words: Vec<String>,
}

impl Options {
    /// The variables that the user chose for one launch: the bundle's, the run's, the side's, then the cell's.
    pub fn given(&self, manifest: &Manifest, side: usize, cell: &Vars) -> Vars {
        [&manifest.vars, &self.vars, &manifest.sides[side].variant, cell].into_iter().flat_map(Vars::clone).collect()
    }

    /// Those, over the recipe's own.
    pub fn values(&self, manifest: &Manifest, recipe: &Recipe, side: usize, cell: &Vars) -> Result<Vars> {
        recipe.completed_values([&self.given(manifest, side, cell)])
    }

    /// The record as it stands before the first launch.
    pub fn plan(&self, manifest: &Manifest, recipe: &Recipe) -> Result<Record> {
        let cells = measure::grid(&self.sweep)?;
        self.check_variables(manifest, recipe)?;
        for cell in &cells {
            (0..manifest.sides.len()).try_for_each(|side| self.values(manifest, recipe, side, &cell.vars).map(drop))?;
        }
        let mut vars = recipe.completed_values([&manifest.vars, &self.vars])?;
        let usual_precision = recipe.workload().and_then(|workload| workload.default_precision_pct(&vars));
        let precision_pct = self.precision_pct.or(usual_precision).unwrap_or(DEFAULT_PRECISION_PCT);
        for (name, value) in &mut vars {
            *value = if text::names_a_secret(name) { "[hidden]".to_owned() } else { text::without_secrets(value) };
        }
        let settings = Settings {
            repeats: self.repeats,
            precision_pct,
            margin_pct: self.margin_pct.unwrap_or(2.0 * precision_pct),
            max_time_s: self
                .repeats
                .is_none()
                .then(|| self.schedule.max_time.unwrap_or(DEFAULT_MAX_TIME).as_secs_f64()),
            fail_if_slower_pct: self.fail_if_slower_pct,
            vars,
        };
        let words =
            ["bench", "compare"].into_iter().chain(manifest.arguments.iter().chain(&self.words).map(String::as_str));
        let command = text::shell_words(words.map(text::without_secrets));
        let mut sides = manifest.sides.clone();
        sides.iter_mut().for_each(|side| side.build = side.build.as_deref().map(text::without_secrets));
        Ok(Record { command, sides, settings, cells, warnings: manifest.warnings.clone(), ..Record::new() })
    }

    fn check_variables(&self, manifest: &Manifest, recipe: &Recipe) -> Result<()> {
        let built_with = recipe.values([&manifest.vars])?;
        let varied = &manifest.sides[0].variant;
        for (name, value) in &self.vars {
            if varied.contains_key(name) {
                refuse!("`{name}` is what the sides differ in (--vary), so it cannot also be set");
            }
            if manifest.build_vars.contains(name) && built_with.get(name) != Some(value) {
                refuse!("the build uses `{name}`, so it cannot change now; build again with --set {name}=…");
            }
        }
        for (index, (name, _)) in self.sweep.iter().enumerate() {
            if manifest.build_vars.contains(name) {
                refuse!("the build uses `{name}`, so it cannot be swept; use --vary {name}=…, which builds each value");
            }
            if varied.contains_key(name)
                || self.vars.contains_key(name)
                || self.sweep[..index].iter().any(|axis| axis.0 == *name)
            {
                refuse!("`{name}` is given twice among --sweep, --vary and --set; keep one");
            }
        }
        Ok(())
    }
}
