//! Checks that every side writes the same `outputs` as the baseline for the same input. Before a
//! candidate is blamed, the baseline is launched again, to show how far its own launches are apart.

use bench_core::model::{LaunchError, SideId};
use bench_core::text;
use bench_read::arrays::{OutputComparer, OutputMismatch};
use bench_read::recipe::{Recipe, call};
use std::path::PathBuf;
use std::sync::Arc;
use tempfile::TempDir;

/// The baseline repeats one input at most this often, and only while each launch gives other numbers.
const MAX_REPEATS: usize = 3;
/// In a timed call's samples, this follows the name of an argument.
const CHANGED_IN_PLACE: &str = ", changed in place";

/// The output files of one launch, as `LaunchResult` holds them.
pub type LaunchOutputs = Arc<TempDir>;

/// What follows from the outputs so far.
pub enum OutputsReview {
    /// These sides are wrong. The others agree, or still wait for the reference.
    Wrong(Vec<(SideId, LaunchError)>),
    /// This side must be launched again with the same seed, and its outputs added.
    RepeatReference(SideId),
}

/// Compares the outputs of the launches that run with one cell's settings.
pub struct OutputChecker {
    /// Each file's name in the recipe, with what compares its versions.
    files: Vec<(String, OutputComparer)>,
    /// The seed of the input that the stored outputs are for, if the program takes one.
    seed: Option<u32>,
    reference: Option<(SideId, LaunchOutputs)>,
    unreviewed: Vec<(SideId, LaunchOutputs)>,
    repeats_left: usize,
}

fn path(outputs: &LaunchOutputs, number: usize) -> PathBuf {
    outputs.path().join(number.to_string())
}

impl OutputChecker {
    pub fn new(recipe: &Recipe) -> OutputChecker {
        let rules = recipe.checks.outputs.iter();
        OutputChecker {
            files: Vec::from_iter(
                rules.map(|it| (it.file.clone(), OutputComparer::new(it.clone()))),
            ),
            seed: None,
            reference: None,
            unreviewed: Vec::new(),
            repeats_left: MAX_REPEATS,
        }
    }

    /// Adds the outputs of a launch of `side`. `reference_side` is the side that the others are held to.
    /// An error is that side's.
    pub fn add(
        &mut self,
        [side, reference_side]: [SideId; 2],
        seed: Option<u32>,
        outputs: LaunchOutputs,
    ) -> Result<(), LaunchError> {
        let has_other_reference = self
            .reference
            .as_ref()
            .is_some_and(|it| it.0 != reference_side);
        if seed != self.seed || has_other_reference {
            (self.seed, self.reference, self.repeats_left) = (seed, None, MAX_REPEATS);
            self.unreviewed.clear();
        }
        if side != reference_side {
            self.unreviewed.push((side, outputs));
            return Ok(());
        }
        let (at_seed, mut has_scatter) = (self.at_seed(), false);
        for (number, (file, comparer)) in self.files.iter_mut().enumerate() {
            let (own, place) = (path(&outputs, number), place(file));
            let outcome = match &self.reference {
                None => (comparer.learn_from(&own))
                    .map_err(|cause| format!("cannot be the reference {place}: {cause:#}")),
                Some((_, first)) => (comparer.learn_scatter([&path(first, number), &own]))
                    .map(|differs| has_scatter |= differs)
                    .map_err(|cause| {
                        format!(
                            "does not agree{at_seed} with its own first launch {place}: {cause:#}. \
                             Its result must depend on its input alone, so seed all random numbers"
                        )
                    }),
            };
            outcome.map_err(LaunchError::wrong_output)?;
        }
        match self.reference {
            None => self.reference = Some((side, outputs)),
            Some(_) if has_scatter => self.repeats_left = self.repeats_left.saturating_sub(1),
            Some(_) => self.repeats_left = 0,
        }
        Ok(())
    }

    fn at_seed(&self) -> String {
        (self.seed).map_or_else(String::new, |seed| format!(" at seed {seed}"))
    }

    pub fn review(&mut self) -> OutputsReview {
        let Some((reference_side, reference)) = &self.reference else {
            return OutputsReview::Wrong(Vec::new());
        };
        let mut wrong = Vec::new();
        for (side, outputs) in &self.unreviewed {
            let mut files = self.files.iter().enumerate();
            let found = files.find_map(|(number, (file, comparer))| {
                let mismatch =
                    comparer.mismatch([&path(reference, number), &path(outputs, number)]);
                Some((file, mismatch.transpose()?))
            });
            let Some((file, mismatch)) = found else {
                continue;
            };
            let cause = match mismatch {
                Ok(OutputMismatch::Values { .. }) if self.repeats_left > 0 => {
                    return OutputsReview::RepeatReference(*reference_side);
                }
                Ok(mismatch) => in_words(&mismatch, file, *reference_side),
                Err(error) => format!("{error:#}"),
            };
            let (at_seed, place) = (self.at_seed(), place(file));
            let cause = format!("does not agree{at_seed} with {reference_side} {place}: {cause}");
            wrong.push((*side, LaunchError::wrong_output(cause)));
        }
        self.unreviewed.clear();
        OutputsReview::Wrong(wrong)
    }
}

fn place(file: &str) -> String {
    match file {
        call::SAMPLES_FILE => "in a timed call".to_owned(),
        _ => format!("in {file}"),
    }
}

fn in_words(mismatch: &OutputMismatch, file: &str, reference_side: SideId) -> String {
    let is_a_call = file == call::SAMPLES_FILE;
    match mismatch {
        OutputMismatch::Unpaired { name, is_extra } if is_a_call => {
            let Some((argument, _)) = name.split_once(CHANGED_IN_PLACE) else {
                return mismatch.to_string();
            };
            let argument = text::sanitise_line(argument);
            match is_extra {
                true => format!("it overwrites `{argument}`, and {reference_side} does not"),
                false => format!("{reference_side} changes `{argument}` in place, and it does not"),
            }
        }
        OutputMismatch::Values {
            may_be_rounding: true,
            ..
        } => match is_a_call {
            true => format!("{mismatch}. If that is close enough, set the recipe's `tolerance`"),
            false => format!(
                "{mismatch}. If that is close enough, give this output a `relative` and an `absolute` tolerance"
            ),
        },
        _ => mismatch.to_string(),
    }
}
