//! Implements `bench try`, which helps the user to debug a recipe (`bench.toml`). It launches the
//! program once, or reads saved output, and prints each line that the recipe matches with the value
//! read from it. It uses the same readers as `bench compare`, so both see the same values.

use super::set_aside::SetAsideFile;
use anyhow::{Result, anyhow};
use bench_core::model::units::{DisplayScale, plain_number};
use bench_core::model::{
    LaunchAdvice, LaunchPurpose, LaunchTimeouts, NotRunKind, Plan, TimerSource, UserText, Vars,
};
use bench_core::refuse;
use bench_core::text::{self, QUOTE_PREFIX};
use bench_host::build::{ChosenRecipe, nearest_recipe_file};
use bench_host::source::checkout_root;
use bench_read::output::{LaunchEvaluator, LaunchResult};
use bench_read::output::{LineSplitter, OutputHandler, ProcessEnd};
use bench_read::readers::{
    LaunchError, MatchedReading, MetricTable, ReaderSetup, Redactor, WindowMode, Workload,
};
use bench_read::recipe::template::TemplateFiller;
use bench_read::recipe::{FILE_NAME, MetricRule, Recipe, ValueFinder};
use bench_runner::console;
use bench_runner::interrupt::Interrupt;
use bench_runner::launch::probe::{PausePoint, ProbeConfig};
use bench_runner::launch::{self, LaunchHooks, LaunchStart};
use regex::Regex;
use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_LINES_SHOWN: usize = 200;
const NEAREST_LINES_SHOWN: usize = 3;
const MAX_SAVED_OUTPUT: usize = 256 << 20;
const MAX_CALIBRATION_TIME: Duration = Duration::from_secs(20);

/// A request to show what a recipe reads from a program's output (`bench try`).
pub struct TryRequest {
    pub working_folder: PathBuf,
    /// The name of a built-in recipe, or the path of a recipe file.
    pub recipe: Option<String>,
    /// A file of saved output to read instead of launching the program.
    pub saved_output: Option<PathBuf>,
    /// How long to watch a program that runs until stopped.
    pub window: Option<Duration>,
    pub vars: Vars,
}

pub async fn try_recipe(request: &TryRequest, interrupt: &Interrupt) -> Result<()> {
    let chosen = choose_recipe(request)?;
    let (workload, recipe) = (&chosen.workload, &chosen.workload.recipe);
    if recipe.times_kernels() && request.saved_output.is_some() {
        refuse!("saved output holds no kernel's time; leave the file out, to launch the program");
    }
    let root = tree_root(&chosen, &request.working_folder);
    let values = workload.resolve_vars(&request.vars)?;
    let redactor = Redactor::new(recipe, &values);
    let taken = vec![Cell::new(0); recipe.metrics.len()];
    let tracer =
        |it: MatchedReading| print_matched_line(&it, &taken[it.rule_index], recipe, &redactor);
    let setup = ReaderSetup {
        recipe,
        vars: &values,
        folder: &root,
        purpose: LaunchPurpose::Prime,
        allow_missing: &[],
        on_reading: Some(&tracer),
    };
    let mut misses = NearMisses::new(recipe, &taken, &redactor);
    let outcome = match request.saved_output.clone() {
        Some(path) => {
            let output = interrupt
                .run_blocking_or_abandon(move || text::read(&path, MAX_SAVED_OUTPUT))
                .await?;
            read_saved(&output, workload, setup, &mut misses)
        }
        None => launch_once(workload, setup, request.window, &mut misses, interrupt).await,
    };
    misses.show();
    if let Some(signal) = interrupt.raised() {
        return Err(signal.into());
    }
    let has_no_times = request.saved_output.is_some() && recipe.reader.is_none();
    let observed = outcome.and_then(|observed| {
        Ok((
            result_lines(&observed, &redactor, has_no_times)?,
            observed.check_matches,
        ))
    });
    let (results, seen) =
        observed.map_err(|error| anyhow!("the program {}", without_advice_to_try(error)))?;
    results
        .iter()
        .for_each(|result| console::print_line(result));
    if recipe.checks.device.is_some() && seen.devices.is_empty() {
        tracing::warn!("the recipe's `device` matched no line, so it checks nothing");
    }
    for line in seen
        .answers
        .iter()
        .flat_map(|agreed| &agreed.lines)
        .take(MAX_LINES_SHOWN)
    {
        console::print_line(&format!("to agree on: {}", line.trim()));
    }
    Ok(())
}

/// Formats the error without its suggestion to run `bench try`, which would not help a user of
/// `bench try` or `bench init`.
pub fn without_advice_to_try(mut error: LaunchError) -> String {
    error.advice.retain(|it| *it != LaunchAdvice::TryRecipe);
    error.to_string()
}

fn choose_recipe(request: &TryRequest) -> Result<ChosenRecipe> {
    match (
        &request.recipe,
        nearest_recipe_file(&request.working_folder),
    ) {
        (Some(name), _) => ChosenRecipe::named(name, &request.working_folder),
        (None, Some(path)) => ChosenRecipe::from_file(&path),
        (None, None) => refuse!(
            "there is no {FILE_NAME} here or above; write one with `bench init -- COMMAND`, or pass --recipe"
        ),
    }
}

/// Returns the project's root folder. This is the root of the git checkout or, outside a checkout,
/// the recipe's folder if that contains the working folder. Otherwise it is the working folder.
fn tree_root(chosen: &ChosenRecipe, working_folder: &Path) -> PathBuf {
    let recipe_folder = chosen
        .folder
        .clone()
        .filter(|folder| working_folder.starts_with(folder));
    checkout_root(working_folder)
        .or(recipe_folder)
        .unwrap_or(working_folder.to_owned())
}

fn read_saved(
    output: &str,
    workload: &Workload,
    setup: ReaderSetup,
    misses: &mut NearMisses,
) -> Result<LaunchResult, LaunchError> {
    let mut observer = LaunchEvaluator::new(
        workload.reader_kind,
        setup,
        WindowMode::WholeLaunch,
        LaunchTimeouts::default(),
    );
    // Saved output has no timestamps. These made-up ones only keep the lines in order.
    let mut at = Duration::ZERO;
    LineSplitter::default().feed(at, format!("{output}\n").as_bytes(), &mut |_, line| {
        at += Duration::from_secs(1);
        observer.on_line(at, line);
        misses.on_line(line);
    });
    observer.finish(ProcessEnd::Stopped, at.max(Duration::from_secs(1)))
}

async fn launch_once(
    workload: &Workload,
    setup: ReaderSetup<'_>,
    window: Option<Duration>,
    misses: &mut NearMisses<'_>,
    interrupt: &Interrupt,
) -> Result<LaunchResult, LaunchError> {
    let recipe = &workload.recipe;
    let seed = fastrand::u32(Plan::SEEDS);
    let command = launch::resolve_command(
        setup.folder,
        workload,
        &recipe.run.command,
        setup.vars,
        seed,
    )?;
    let words = TemplateFiller::hiding_secrets(&recipe.vars, setup.vars)
        .with_seed(seed)
        .command(&recipe.run.command);
    let shown = text::shell_words(words.iter().map(|word| UserText::new(word).to_string()));
    tracing::info!(
        "launching {} in {}, as it is built now",
        shown,
        command.folder.display()
    );
    let timing = match window {
        _ if !recipe.runs_until_stopped() => WindowMode::WholeLaunch,
        Some(length) => WindowMode::Fixed {
            warmup: Duration::ZERO,
            length,
        },
        None => WindowMode::Calibration {
            limit: MAX_CALIBRATION_TIME,
        },
    };
    let observer = LaunchEvaluator::new(
        workload.reader_kind,
        ReaderSetup {
            folder: &command.folder,
            ..setup
        },
        timing,
        LaunchTimeouts::default(),
    );
    let probe_config = ProbeConfig {
        api: recipe.run.gpu,
        traces_kernels: true,
        pause_point: PausePoint::Never,
    };
    let beginning = LaunchStart::Now(recipe.times_kernels().then_some(probe_config));
    let files = observer.result_files().into_iter();
    let _set_aside: Vec<_> = files
        .map(|file| SetAsideFile::if_exists(command.folder.join(file)))
        .collect::<Result<_>>()?;
    launch::execute(&command, beginning, observer, misses, interrupt).await
}

fn print_matched_line(
    taken: &MatchedReading,
    count: &Cell<usize>,
    recipe: &Recipe,
    redactor: &Redactor,
) {
    count.set(count.get() + 1);
    if count.get() > MAX_LINES_SHOWN {
        return;
    }
    let value = match taken.reading.number {
        Some(number) => format!("{} {}", plain_number(number.value), taken.reading.unit),
        None => "not a number; skipped".to_owned(),
    };
    let name = format!(
        "{} {}",
        recipe.metrics[taken.rule_index].title(),
        taken.reading.row
    );
    let read = redactor.redact_name(&format!("-> {} = {value}", name.trim_end()));
    console::print_line(&format!(
        "{QUOTE_PREFIX}{}\n    {read}",
        redactor.redact_line(taken.line)
    ));
}

/// Formats one line for each result of a launch, starting with any benchmarks that failed or were
/// skipped. `has_no_times` means that the output was saved earlier, so values that depend on
/// bench's own clock cannot be shown.
pub fn result_lines(
    observed: &LaunchResult,
    redactor: &Redactor,
    has_no_times: bool,
) -> Result<Vec<String>, LaunchError> {
    let mut table = MetricTable::default();
    let not_run = observed.values.not_run.iter().map(|row| {
        let how = if row.how == NotRunKind::Failed {
            "failed"
        } else {
            "skipped"
        };
        let reason = if row.reason.is_empty() {
            String::new()
        } else {
            format!(" ({})", redactor.redact_line(&row.reason))
        };
        format!("{}: {how}{reason}", redactor.redact_name(&row.name))
    });
    let mut lines: Vec<String> = not_run.collect();
    for reading in &observed.values.samples {
        let sample = table.register_sample(reading, redactor)?;
        let metric = &table.all()[sample.metric];
        let result = if has_no_times && metric.clock == TimerSource::Bench {
            "timed by bench, so only a launch gives it".to_owned()
        } else {
            DisplayScale::fitting(sample.value, &metric.unit).show(sample.value)
        };
        lines.push(format!(
            "{}: {result} ({} is better)",
            metric.name, metric.better
        ));
    }
    Ok(lines.iter().map(|line| text::printable(line)).collect())
}

/// Collects the output lines that came closest to matching each metric of a recipe, so that
/// `bench try` can show them for a metric that matched nothing.
struct NearMisses<'a> {
    metrics: Vec<MetricNearMisses<'a>>,
    redactor: &'a Redactor<'a>,
}

/// The output lines that came closest to matching one metric's pattern, with their similarity
/// scores, best first.
struct MetricNearMisses<'a> {
    rule: &'a MetricRule,
    match_count: &'a Cell<usize>,
    /// The literal words of the metric's pattern, in lower case and without regex syntax.
    pattern_words: String,
    nearest: Vec<(f64, String)>,
}

impl<'a> NearMisses<'a> {
    fn new(recipe: &'a Recipe, taken: &'a [Cell<usize>], redactor: &'a Redactor) -> NearMisses<'a> {
        let syntax = Regex::new(r"\(\?P?<\w+>|\\\w|\[[^\]]*\]|[^\w ]").expect("valid");
        let mut metrics = Vec::new();
        for (rule, taken) in recipe.metrics.iter().zip(taken) {
            let sought = match rule.source().map(|source| &source.finder) {
                Some(ValueFinder::Pattern(pattern)) if rule.reads_output() => pattern.as_str(),
                Some(ValueFinder::Json { path, .. }) if rule.reads_output() => path,
                _ => continue,
            };
            metrics.push(MetricNearMisses {
                rule,
                match_count: taken,
                pattern_words: syntax.replace_all(sought, "").to_lowercase(),
                nearest: Vec::new(),
            });
        }
        NearMisses { metrics, redactor }
    }

    fn show(&self) {
        for miss in &self.metrics {
            let title = text::printable(miss.rule.title());
            let taken = miss.match_count.get();
            if taken > MAX_LINES_SHOWN {
                console::print_line(&format!(
                    "`{title}`: and {} more lines",
                    taken - MAX_LINES_SHOWN
                ));
            } else if taken == 0 {
                console::print_line(&format!("`{title}` matched nothing. The nearest lines:"));
                miss.nearest
                    .iter()
                    .for_each(|(_, line)| console::print_line(&format!("{QUOTE_PREFIX}{line}")));
            }
        }
    }
}

impl LaunchHooks for NearMisses<'_> {
    fn on_line(&mut self, line: &str) {
        for miss in self
            .metrics
            .iter_mut()
            .filter(|miss| miss.match_count.get() == 0)
        {
            let letters: String = line
                .chars()
                .filter(|c| c.is_alphabetic())
                .take(200)
                .collect();
            let digit_bonus = if line.contains(|c: char| c.is_ascii_digit()) {
                0.1
            } else {
                0.0
            };
            let similarity =
                strsim::sorensen_dice(&miss.pattern_words, &letters.to_lowercase()) + digit_bonus;
            let rank = miss
                .nearest
                .partition_point(|(other, _)| *other >= similarity);
            if rank < NEAREST_LINES_SHOWN {
                miss.nearest
                    .insert(rank, (similarity, self.redactor.redact_line(line)));
                miss.nearest.truncate(NEAREST_LINES_SHOWN);
            }
        }
    }
}
