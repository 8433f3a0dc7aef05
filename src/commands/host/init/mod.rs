//! Implements `bench init`, which writes a first recipe (`bench.toml`) for the user. It runs their
//! benchmark command once, and looks in the output for a known harness's results or else for likely
//! speeds and times. The recipe is tested on that output before it is written.

mod benchmark_files;
mod command_secrets;
mod draft;
mod gpu_use;
mod recorder;

use super::try_recipe;
use anyhow::{Result, anyhow, bail};
use bench_core::model::{BetterDirection, UserText, Vars};
use bench_core::text::LastLines;
use bench_core::{folders, refuse, text};
use bench_read::infer::draft_metric::DraftMetric;
use bench_read::infer::guess::{self, MetricGuess};
use bench_read::infer::harnesses;
use bench_read::infer::transcript::CommandTranscript;
use bench_read::output::ProcessEnd;
use bench_read::output::describe_exit;
use bench_read::readers::{Redactor, Workload};
use bench_read::recipe::FILE_NAME;
use bench_runner::console;
use bench_runner::interrupt::Interrupt;
use bench_runner::launch::process;
use command_secrets::CommandSecrets;
use recorder::{MAX_OUTPUT_BYTES, OutputRecorder};
use std::path::PathBuf;
use std::time::Duration;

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
    let command = process::ProcessCommand {
        argv: request.command.clone(),
        folder: folder.clone(),
        ..Default::default()
    };
    let mut recorder = OutputRecorder::new(request.timeout);
    let result_files = harnesses::PossibleResultFiles::named_in(&request.command, folder);
    let (probe, command) = gpu_use::with_probe(command);
    let (end, elapsed) = process::supervise(&command, None, &mut recorder, interrupt).await?;
    let secrets = CommandSecrets::of(&request.command);
    secrets.hide_in(&mut recorder.lines);
    check_command_outcome(end, &recorder, request)?;
    let transcript = CommandTranscript {
        lines: std::mem::take(&mut recorder.lines),
        folder: folder.clone(),
        elapsed,
        was_stopped: !matches!(end, ProcessEnd::Exited(_)),
    };
    drop(recorder);

    let mut guess = MetricGuess::default();
    if !transcript.was_stopped {
        guess.metrics = harnesses::metrics(&transcript, &result_files);
    }
    if guess.metrics.is_empty() {
        guess = guess::guess(&transcript);
    }
    if let Some(first) = guess.metrics.first_mut() {
        first.better = request.better.or(first.better);
    }
    let mut lines = draft::top_level_lines(&request.command, &secrets, folder);
    lines.push(gpu_use::recipe_line(probe).await);
    lines.extend(ending_setting(end, &guess, &transcript, request)?);
    lines.extend(draft::metric_lines(&guess.metrics, &guess.alternatives));
    let recipe = lines.join("\n") + "\n";
    let results = read_back(&recipe, &transcript)?;
    folders::replace_file(&path, recipe.as_bytes())?;
    console::print(&recipe);
    tracing::info!("from this run, it reads:\n{results}");
    warn_if_uncertain(&guess);
    for name in secrets.variable_names() {
        tracing::warn!(
            "a secret in the command was left out of the recipe; give it with --set {name}=…"
        );
    }
    tracing::info!(
        "wrote {FILE_NAME}. Check it with `bench try`; then edit, and run `bench compare`"
    );
    Ok(())
}

fn quote_last_lines(lines: &[String]) -> String {
    let mut last = LastLines::keeping(8);
    lines.iter().for_each(|line| last.push(line));
    last.quoted()
}

/// Fails if the command's output cannot be used: the command failed, printed too much, or was a
/// benchmark harness that was stopped before it finished.
fn check_command_outcome(
    end: ProcessEnd,
    recorder: &OutputRecorder,
    request: &InitRequest,
) -> Result<()> {
    match end {
        ProcessEnd::Exited(status)
            if !status.success() && status.code() != Some(request.exit_code) =>
        {
            let advice = status
                .code()
                .map(|code| format!("; if that is its normal end, pass --exit-code {code}"));
            bail!(
                "the command {}, so no recipe was written{}{}",
                describe_exit(status),
                advice.unwrap_or_default(),
                quote_last_lines(&recorder.lines)
            )
        }
        ProcessEnd::Exited(_) if recorder.is_full() => {
            bail!(
                "the command printed more than the limit of {} MiB; make it quieter, or write {FILE_NAME} by hand",
                MAX_OUTPUT_BYTES >> 20
            )
        }
        ProcessEnd::Interrupted(signal) if recorder.is_a_harness => Err(signal.into()),
        ProcessEnd::Stopped if recorder.is_a_harness => bail!(
            "the benchmarks did not end within {}; raise --timeout, or run fewer, as each launch will take that long",
            text::duration(request.timeout)
        ),
        _ => Ok(()),
    }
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
             raise --timeout, or see docs/recipes.md for `terminal` and counters{}",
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

/// Applies the new recipe to the recorded output, and lists the results that it reads.
fn read_back(recipe: &str, transcript: &CommandTranscript) -> Result<String> {
    let workload = Workload::parse(recipe, FILE_NAME)?;
    let redactor = Redactor::new(&workload.recipe, &Vars::default());
    let results = transcript
        .replay_through(&workload)
        .and_then(|launch_result| try_recipe::result_lines(&launch_result, &redactor, false));
    let results = results.map_err(|error| {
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
    Ok(shown.join("\n"))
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
    let alternatives = text::quoted_lines(examples);
    let others = format!(
        "These are the other candidates, which stand in {FILE_NAME} as comments:{alternatives}"
    );
    match (guess.metrics.is_empty(), guess.alternatives.is_empty()) {
        (false, true) => {}
        (false, false) => {
            tracing::warn!("not sure that this is the figure that you want. {others}")
        }
        (true, false) => tracing::warn!(
            "not sure of any figure, so the whole launch is timed, start-up included. {others}"
        ),
        (true, true) => tracing::warn!(
            "found no speed or time that can be read, so the whole launch is timed, start-up included. \
             To read a figure, give the metric a `pattern`"
        ),
    }
}
