//! Implements `bench init`, which writes a first recipe (`bench.toml`) for the user. It runs their
//! benchmark command once, and looks in the output for a known harness's results or else for likely
//! speeds and times. The recipe is tested on that output, and then proved in a clean copy of the tree.

mod benchmark_files;
mod builds;
mod checkout;
mod choice;
mod command_secrets;
mod draft;
mod environment;
mod gpu_use;
mod proof;
mod recorded_run;
mod recorder;

use super::try_recipe;
use anyhow::{Result, anyhow, bail};
use bench_core::model::{BetterDirection, UserText, Vars};
use bench_core::{folders, refuse, text};
use bench_host::source::checkout_root;
use bench_read::infer::draft_metric::DraftMetric;
use bench_read::infer::guess::{self, MetricGuess};
use bench_read::infer::harnesses;
use bench_read::infer::rank;
use bench_read::infer::transcript::CommandTranscript;
use bench_read::output::LaunchResult;
use bench_read::output::ProcessEnd;
use bench_read::readers::{Redactor, Workload};
use bench_read::recipe::FILE_NAME;
use bench_runner::console;
use bench_runner::interrupt::Interrupt;
use bench_runner::watch::{NoRules, Watch};
use builds::DraftBuild;
use command_secrets::CommandSecrets;
use draft::DraftLaunch;
use proof::FailedProofLaunch;
use recorded_run::{RecordedRun, is_misread_with_progress, quote_last_lines, record};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

const MAX_RESULTS_SHOWN: usize = 20;

/// A request to run a benchmark command once and write a `bench.toml` for it (`bench init`).
pub struct InitRequest {
    pub working_folder: PathBuf,
    pub command: Vec<String>,
    pub timeout: Duration,
    /// Whether to overwrite an existing `bench.toml`.
    pub force: bool,
    /// Whether higher or lower values are better, for a harness's results whose unit does not say.
    pub better: Option<BetterDirection>,
    /// The exit code with which the command reports success.
    pub exit_code: i32,
    /// The number of the figure to measure, among those that `init` would ask about.
    pub pick: Option<usize>,
    /// Whether to write the recipe without proving it in a clean copy of the tree.
    pub skips_proof: bool,
}

/// A recipe that is complete but for its build.
struct RecipeDraft {
    launch: DraftLaunch,
    guess: MetricGuess,
}

impl RecipeDraft {
    fn text(&self, build: &DraftBuild, run: &RecordedRun, request: &InitRequest) -> Result<String> {
        let mut lines = self.launch.lines(build);
        lines.push(run.gpu_line.clone());
        lines.extend(ending_setting(
            run.end,
            &self.guess,
            &run.transcript,
            request,
        )?);
        lines.extend(draft::metric_lines(
            &self.guess.metrics,
            &self.guess.alternatives,
        ));
        Ok(lines.join("\n") + "\n")
    }
}

pub async fn init(request: &InitRequest, interrupt: &Interrupt) -> Result<()> {
    let folder = &request.working_folder;
    let path = folder.join(FILE_NAME);
    if path.exists() && !request.force {
        refuse!(
            "{FILE_NAME} exists; see what it reads with `bench try`, or replace it with --force"
        );
    }
    tracing::info!(
        "running {} once; if it never ends, it is stopped after a few reports, or by Ctrl-C",
        UserText::new(&text::shell_words(&request.command))
    );
    let (began, secrets) = (SystemTime::now(), CommandSecrets::of(&request.command));
    let result_files = harnesses::PossibleResultFiles::named_in(&request.command, folder);
    let mut run = record(request, None, interrupt).await?;
    let root = checkout_root(folder).unwrap_or(folder.clone());
    let mut launch = DraftLaunch::of(&request.command, folder, &root, began);
    if is_misread_with_progress(&run) {
        run.transcript.lines = std::mem::take(&mut run.lasting_lines);
        let line = "skip_redrawn = true  # it shows its progress in lines that it overwrites";
        launch.other_lines.push(line.into());
    }
    let mut draft = RecipeDraft {
        launch,
        guess: choose_metrics(request, &run.transcript, &result_files, interrupt).await?,
    };
    if draft.guess.metrics.is_empty()
        && request.pick.is_none()
        && !run.transcript.was_stopped
        && let Some((line, pattern)) = choice::count_of_work(&run.transcript)
    {
        let second = record(request, None, interrupt).await?.transcript;
        (draft.launch.other_lines).push(choice::same_work_line(line, &pattern, &second)?);
    }
    let builds = draft.launch.likely_builds();
    let first_reading = read_back(&draft.text(&builds[0], &run, request)?, &run.transcript)?.0;

    let has_secrets = secrets.variable_names().next().is_some();
    let can_prove = !request.skips_proof && !has_secrets && checkout::has_a_commit(folder);
    let (mut build, mut failure) = (&builds[0], None);
    for candidate in builds.iter().filter(|_| can_prove) {
        match prove(&mut draft, candidate, &run, (request, began), interrupt).await {
            Ok(proved) => {
                (build, failure) = (candidate, None);
                if request.pick.is_none() && values(&proved) == values(&first_reading) {
                    rule_out_a_constant(&mut draft.guess, &run, request, interrupt).await?;
                }
                break;
            }
            Err(error) => match interrupt.raised() {
                Some(signal) => return Err(signal.into()),
                None => {
                    let cause = error.to_string();
                    tracing::info!("that failed: {}", cause.lines().next().unwrap_or_default());
                    failure = failure.or(Some(error));
                }
            },
        }
    }
    let recipe = draft.text(build, &run, request)?;
    let results = read_back(&recipe, &run.transcript)?.1;
    folders::replace_file(&path, recipe.as_bytes())?;
    console::print(&recipe);
    tracing::info!("from this run, it reads:\n{results}");
    warn_if_uncertain(&draft.guess);
    for name in secrets.variable_names() {
        tracing::warn!(
            "a secret in the command was left out of the recipe; give it with --set {name}=…"
        );
    }
    match (failure, can_prove) {
        (Some(error), _) => bail!(
            "{FILE_NAME} was written, but it does not yet work in a clean copy of the tree, which lacks \
             ignored files and untracked binaries. Correct its `build`, or list files that git lacks under `inputs`. There, {error:#}"
        ),
        (None, true) => tracing::info!(
            "wrote {FILE_NAME}, and it works in a clean copy. Now edit your code, and run `bench compare`"
        ),
        (None, false) if checkout_root(folder).is_none() => tracing::info!(
            "wrote {FILE_NAME}. bench can open no git checkout here, so give `bench compare` its sides with --with, --command or --vary"
        ),
        (None, false) => tracing::info!(
            "wrote {FILE_NAME}, without trying it in a clean copy. Now edit your code, and run `bench compare`"
        ),
    }
    Ok(())
}

/// Proves the draft with `build`. If its launch fails, the draft gains any data that the user's command
/// reads and that the clean copy lacks, and is tried once more.
async fn prove(
    draft: &mut RecipeDraft,
    build: &DraftBuild,
    run: &RecordedRun,
    (request, began): (&InitRequest, SystemTime),
    interrupt: &Interrupt,
) -> Result<LaunchResult> {
    let (folder, description) = (&request.working_folder, build.description());
    tracing::info!("trying the recipe in a clean copy of the tree, {description}");
    let outcome = proof::prove(&draft.text(build, run, request)?, folder, interrupt).await;
    let failed = outcome
        .as_ref()
        .err()
        .filter(|_| interrupt.raised().is_none());
    let failed = failed.and_then(|it| it.downcast_ref::<FailedProofLaunch>());
    let (Some(failed), Some(watch)) = (failed, Watch::new(NoRules)) else {
        return outcome;
    };
    tracing::info!("it failed there, so your command runs again, to see which files it reads");
    if record(request, Some(&watch), interrupt).await.is_err() {
        return outcome;
    }
    let missing = checkout::missing_inputs(&watch.finish(), folder, &failed.built_tree, began);
    if missing.is_empty() {
        return outcome;
    }
    draft.launch.inputs.extend(missing);
    proof::prove(&draft.text(build, run, request)?, folder, interrupt).await
}

async fn choose_metrics(
    request: &InitRequest,
    transcript: &CommandTranscript,
    result_files: &harnesses::PossibleResultFiles,
    interrupt: &Interrupt,
) -> Result<MetricGuess> {
    let mut guess = MetricGuess::default();
    if !transcript.was_stopped {
        guess.metrics = harnesses::metrics(transcript, result_files);
    }
    if guess.metrics.is_empty() {
        guess = guess::guess(transcript);
    }
    if guess.is_unsure || request.pick.is_some() {
        choice::settle(&mut guess, request.pick, interrupt).await?;
    }
    if let Some(first) = guess.metrics.first_mut() {
        first.better = request.better.or(first.better);
    }
    Ok(guess)
}

fn values(result: &LaunchResult) -> Vec<f64> {
    result
        .values
        .samples
        .iter()
        .map(|it| it.sample.value)
        .collect()
}

/// Adds a figure that varies from run to run, if the guessed one does not and so may be a setting.
async fn rule_out_a_constant(
    guess: &mut MetricGuess,
    run: &RecordedRun,
    request: &InitRequest,
    interrupt: &Interrupt,
) -> Result<()> {
    let is_guessed = guess.metrics.first().is_some_and(|it| it.pattern.is_some());
    let has_a_rival = rank::ranked_groups(&run.transcript.lines, false).len() > 1;
    if !is_guessed || !has_a_rival || run.transcript.was_stopped {
        return Ok(());
    }
    let second = record(request, None, interrupt).await?.transcript;
    let is_another = |it: &DraftMetric| guess.metrics.iter().all(|own| own.pattern != it.pattern);
    if let Some(varying) = choice::varying_result(&run.transcript, &second).filter(is_another) {
        tracing::info!(
            "the likeliest figure is the same in every run, so this one is measured too"
        );
        guess
            .alternatives
            .retain(|it| it.pattern != varying.pattern);
        let is_taken = guess.metrics.iter().any(|it| it.name == varying.name);
        let name = varying.name.as_ref().map(|it| {
            if is_taken {
                format!("other-{it}")
            } else {
                it.clone()
            }
        });
        guess.metrics.push(DraftMetric { name, ..varying });
    }
    Ok(())
}

/// Returns the recipe's `ends` or `exit_codes` line, which says how the program finishes. A program
/// that simply exits with 0 needs neither.
fn ending_setting(
    end: ProcessEnd,
    guess: &MetricGuess,
    transcript: &CommandTranscript,
    request: &InitRequest,
) -> Result<Option<String>> {
    let pattern = guess
        .metrics
        .first()
        .and_then(|metric| metric.pattern.as_ref());
    let line = match (end, pattern) {
        (ProcessEnd::Exited(_), _) if request.exit_code == 0 => return Ok(None),
        (ProcessEnd::Exited(_), _) => format!("exit_codes = [0, {}]", request.exit_code),
        (ProcessEnd::Interrupted(signal), None) => return Err(signal.into()),
        (ProcessEnd::Stopped, None) => bail!(
            "the command printed no speed and did not end; \
             raise --timeout, or write {FILE_NAME} yourself, with terminal = true if it buffers its output{}",
            quote_last_lines(&transcript.lines)
        ),
        (_, Some(pattern)) if guess.reading_count == 1 && !pattern.contains("<name>") => {
            format!("ends = {{ after = '{pattern}' }}  # it waits after its result")
        }
        (_, Some(_)) if guess.reading_count == 1 => bail!(
            "the command was stopped while it still printed new rows; raise --timeout, or run fewer{}",
            quote_last_lines(&transcript.lines)
        ),
        (_, Some(_)) => "ends = \"window\"  # it runs until stopped".to_owned(),
    };
    Ok(Some(line))
}

/// Applies the new recipe to the recorded output, and returns what it reads, also as a list.
fn read_back(recipe: &str, transcript: &CommandTranscript) -> Result<(LaunchResult, String)> {
    let workload = Workload::parse(recipe, FILE_NAME)?;
    let redactor = Redactor::new(&workload.recipe, &Vars::default());
    let results = transcript
        .replay_through(&workload)
        .and_then(|read| Ok((try_recipe::result_lines(&read, &redactor, false)?, read)));
    let (results, read) = results.map_err(|error| {
        anyhow!(
            "no recipe was written, since the command {}",
            try_recipe::without_advice_to_try(error)
        )
    })?;
    let mut shown: Vec<String> = results
        .iter()
        .take(MAX_RESULTS_SHOWN)
        .map(|result| format!("  {result}"))
        .collect();
    if results.len() > shown.len() {
        shown.push(format!("  and {} more", results.len() - shown.len()));
    }
    Ok((read, shown.join("\n")))
}

fn warn_if_uncertain(guess: &MetricGuess) {
    if let Some((min, max)) = guess.min_max_if_far_apart {
        tracing::warn!(
            "not sure that its {} readings, from {min} to {max}, are of one thing; their median is taken. \
             If they are of different cases, run one case, or capture its `name` in the pattern",
            guess.reading_count
        );
    }
    let examples = guess
        .alternatives
        .iter()
        .filter_map(DraftMetric::quoted_example);
    match (guess.metrics.is_empty(), guess.alternatives.is_empty()) {
        (false, true) => {}
        (_, false) => tracing::info!(
            "these other figures stand in {FILE_NAME} as comments:{}",
            text::quoted_lines(examples)
        ),
        (true, true) => tracing::warn!(
            "found no speed or time that can be read, so the whole launch is timed, start-up included. \
             To read a figure, give the metric a `pattern`"
        ),
    }
}
