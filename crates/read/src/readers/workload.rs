//! Lists the program-specific readers, and pairs a parsed recipe with the reader that it selects.
//! The recipe parser does not depend on the readers, so their names are passed to it from here.

use super::generic::GenericReaderKind;
use super::harness::{self, HARNESSES};
use super::profanity2::Profanity2ReaderKind;
use super::reader::ReaderKind;
use crate::recipe::template::TemplateFiller;
use crate::recipe::{self, MetricKind, Recipe};
use anyhow::Result;
use bench_core::model::{BundleManifest, CellId, Plan, ProgramDescription, SideId, UserText, Vars};
use bench_core::text;

/// The readers that a recipe's `workload` key may name.
const READERS: &[&dyn ReaderKind] = &[&Profanity2ReaderKind];

/// Returns the program-specific reader kind with this name. Otherwise it returns the default one,
/// which relies on the recipe's metrics alone.
fn reader_kind_named(name: Option<&str>) -> &'static dyn ReaderKind {
    let known = READERS.iter().find(|kind| Some(kind.name()) == name);
    known.copied().unwrap_or(&GenericReaderKind)
}

/// A parsed recipe, together with the kind of reader that parses its program's output.
#[derive(Clone)]
pub struct Workload {
    pub recipe: Recipe,
    pub reader_kind: &'static dyn ReaderKind,
}

impl Workload {
    /// Parses the text of a recipe. Errors name `origin`, such as the file's path, and the line.
    pub fn parse(toml: &str, origin: &str) -> Result<Workload> {
        let known = recipe::NamesAllowedInRecipe {
            readers: READERS.iter().map(|kind| kind.name()).collect(),
            harness_formats: HARNESSES.iter().map(|harness| harness.name).collect(),
        };
        let recipe = recipe::parse(toml, origin, &known)?;
        Ok(Workload {
            reader_kind: reader_kind_named(recipe.builtin_reader.as_deref()),
            recipe,
        })
    }

    /// Returns the environment variable, as name and value, that makes the first metric's benchmark
    /// harness run only `rows`. Returns `None` if there is no such filter, or `rows` is empty.
    pub fn row_filter_variable(&self, rows: &[String]) -> Option<(&'static str, String)> {
        let MetricKind::Harness(source) = &self.recipe.metrics[0].kind else {
            return None;
        };
        let filter = harness::named(&source.format).row_filter?;
        (!rows.is_empty()).then(|| filter(rows))
    }

    /// Returns the validated value of every recipe variable: those `given`, the defaults, and those
    /// that the reader derives from them.
    pub fn resolve_vars(&self, given: &Vars) -> Result<Vars> {
        let mut vars = self.recipe.vars.resolve(given)?;
        self.reader_kind.complete_vars(&mut vars)?;
        Ok(vars)
    }

    /// Describes the arguments and settings of the baseline's first launch, with secrets hidden.
    pub fn describe(&self, plan: &Plan, manifest: &BundleManifest) -> Result<ProgramDescription> {
        let given = manifest.user_vars(
            &plan.spec.vars,
            SideId::A,
            &plan.cells[CellId::FIRST].vars(),
        );
        let resolved_vars = self.resolve_vars(&given)?;
        let mut description = self
            .reader_kind
            .describe(&resolved_vars)
            .unwrap_or_else(|| {
                let template = self.recipe.run_command(SideId::A, &plan.sides[SideId::A]);
                let command = text::shell_words(
                    TemplateFiller::hiding_secrets(&self.recipe.vars, &resolved_vars)
                        .fill_command(template),
                );
                let command = match &self.recipe.run.call {
                    Some(call) => format!("{call} {resolved_vars}").trim_end().to_owned(),
                    None => command,
                };
                ProgramDescription {
                    arguments: UserText::new(&command).to_string(),
                    header_lines: Vec::new(),
                }
            });
        if !plan.spec.schedule.is_fixed() {
            for (name, _) in self
                .reader_kind
                .tune(&resolved_vars, &given, 1.0, 1.0)
                .vars
                .iter()
            {
                description.arguments += &format!(" (its {name} is then chosen from the speed)");
            }
        }
        Ok(description)
    }
}
