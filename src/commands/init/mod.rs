//! `bench init`: runs a command once, and writes a recipe that is known to read that output.

mod draft;
mod guess;
mod harnesses;
mod kind;
mod listen;
mod patterns;
mod rank;
mod spelling;
mod spot;
mod table;
mod transcript;

use super::trial;
use crate::interrupt::Interrupt;
use crate::launch::process::{self, End};
use crate::model::{Better, UserText, Vars};
use crate::readers::{Redactor, Workload};
use crate::recipe::FILE_NAME;
use crate::text::LastLines;
use crate::{console, folders, refuse, text};
use anyhow::{Result, anyhow, bail};
use draft::Metric;
use guess::Guess;
use listen::{Listener, MAX_OUTPUT};
use std::path::PathBuf;
use std::time::Duration;
use transcript::Transcript;

const FIGURES_SHOWN: usize = 20;

pub struct InitRequest {
    pub working_folder: PathBuf,
    pub command: Vec<String>,
    pub timeout: Duration,
    /// Replaces a recipe that is there.
    pub force: bool,
    /// For a harness's figures that do not say.
    pub better: Option<Better>,
    /// What the command exits with when all is well.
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
    let command = process::Command {
        words: request.command.clone(),
        folder: folder.clone(),
        ..Default::default()
    };
    let mut listener = Listener::new(request.timeout);
    let named = harnesses::NamedFiles::by(&request.command, folder);
    let (end, elapsed) = process::supervise(&command, &mut listener, interrupt).await?;
    check_the_end(end, &listener, request)?;
    let transcript = Transcript {
        lines: std::mem::take(&mut listener.lines),
        folder: folder.clone(),
        elapsed,
        was_stopped: !matches!(end, End::Exited(_)),
    };
    drop(listener);

    let mut guess = Guess::default();
    if !transcript.was_stopped {
        guess.metrics = harnesses::metrics(&transcript, &named);
    }
    if guess.metrics.is_empty() {
        guess = guess::guess(&transcript);
    }
    if let Some(first) = guess.metrics.first_mut() {
        first.better = request.better;
    }
    let mut lines = draft::head(&request.command, folder);
    lines.extend(ending(end, &guess, &transcript, request)?);
    lines.extend(draft::metrics(&guess.metrics, &guess.rivals));
    let recipe = lines.join("\n") + "\n";
    let found = read_back(&recipe, &transcript)?;
    folders::replace_file(&path, recipe.as_bytes())?;
    console::print(&recipe);
    tracing::info!("from this run, it reads:\n{found}");
    admit_doubts(&guess);
    tracing::info!(
        "wrote {FILE_NAME}. Check it with `bench try`; then edit, and run `bench compare`"
    );
    Ok(())
}

fn last_output(lines: &[String]) -> String {
    let mut last = LastLines::keeping(8);
    lines.iter().for_each(|line| last.push(line));
    last.quoted()
}

fn check_the_end(end: End, listener: &Listener, request: &InitRequest) -> Result<()> {
    match end {
        End::Exited(status) if !status.success() && status.code() != Some(request.exit_code) => {
            let advice = status
                .code()
                .map(|code| format!("; if that is its normal end, pass --exit-code {code}"));
            bail!(
                "the command {}, so no recipe was written{}{}",
                process::describe(status),
                advice.unwrap_or_default(),
                last_output(&listener.lines)
            )
        }
        End::Exited(_) if listener.is_full() => {
            bail!(
                "the command printed more than the limit of {} MiB; make it quieter, or write {FILE_NAME} by hand",
                MAX_OUTPUT >> 20
            )
        }
        End::Interrupted(signal) if listener.is_a_harness => Err(signal.into()),
        End::Stopped if listener.is_a_harness => bail!(
            "the benchmarks did not end within {}; raise --timeout, or run fewer, as each launch will take that long",
            text::duration(request.timeout)
        ),
        _ => Ok(()),
    }
}

/// The recipe's line on how the program ends, if it needs one.
fn ending(
    end: End,
    guess: &Guess,
    transcript: &Transcript,
    request: &InitRequest,
) -> Result<Option<String>> {
    let pattern = guess
        .metrics
        .first()
        .and_then(|metric| metric.pattern.as_ref());
    let line = match (end, pattern) {
        (End::Exited(_), _) if request.exit_code == 0 => return Ok(None),
        (End::Exited(_), _) => format!("exit_codes = [0, {}]", request.exit_code),
        (End::Interrupted(signal), None) => return Err(signal.into()),
        (End::Stopped, None) => bail!(
            "the command printed no speed and did not end; \
             raise --timeout, or see docs/recipes.md for `terminal` and counters{}",
            last_output(&transcript.lines)
        ),
        (_, Some(pattern)) if guess.reports == 1 && !pattern.contains("<name>") => {
            format!("ends = {{ after = '{pattern}' }}  # it waits after its result")
        }
        (_, Some(_)) if guess.reports == 1 => bail!(
            "the command was stopped while it still printed new rows; raise --timeout, or run fewer{}",
            last_output(&transcript.lines)
        ),
        (_, Some(_)) => "ends = \"window\"  # it runs until stopped".to_owned(),
    };
    Ok(Some(line))
}

/// What the recipe reads from the run.
fn read_back(recipe: &str, transcript: &Transcript) -> Result<String> {
    let workload = Workload::parse(recipe, FILE_NAME)?;
    let redactor = Redactor::new(&workload.recipe, &Vars::default());
    let figures = transcript
        .read_by(&workload)
        .and_then(|observed| trial::figures(&observed, &redactor, false));
    let figures = figures.map_err(|fault| {
        anyhow!(
            "no recipe was written, since the command {}",
            trial::without_advice_to_try(&fault)
        )
    })?;
    let mut shown: Vec<String> = figures
        .iter()
        .take(FIGURES_SHOWN)
        .map(|figure| format!("  {figure}"))
        .collect();
    if figures.len() > shown.len() {
        shown.push(format!("  and {} more", figures.len() - shown.len()));
    }
    Ok(shown.join("\n"))
}

fn admit_doubts(guess: &Guess) {
    if let Some((least, most)) = guess.wide_range {
        tracing::warn!(
            "not sure that its {} readings, from {least} to {most}, are of one thing; their median is taken. \
             If they are of different cases, run one case, or capture its `name` in the pattern",
            guess.reports
        );
    }
    let examples = guess.rivals.iter().filter_map(Metric::quoted_example);
    let candidates: String = examples
        .map(|line| format!("\n{}{line}", text::QUOTE))
        .collect();
    let others = format!(
        "These are the other candidates, which stand in {FILE_NAME} as comments:{candidates}"
    );
    match (guess.metrics.is_empty(), guess.rivals.is_empty()) {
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
