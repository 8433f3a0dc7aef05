//! Implements `bench try`, which helps the user to debug a recipe (`bench.toml`). It launches the
//! program once, or reads saved output, and prints the lines that the recipe matches, each with the
//! value read from it. It uses the same readers as `bench compare`.

use super::set_aside::SetAsideFile;
use anyhow::{Result, anyhow};
use bench_core::folders;
use bench_core::model::units::{DisplayScale, plain_number};
use bench_core::model::{
    LaunchAdvice, LaunchError, LaunchPurpose, LaunchTimeouts, NotRunKind, Plan, TimerSource,
    UserText, Vars,
};
use bench_core::refuse;
use bench_core::text::{self, QUOTE_PREFIX};
use bench_host::build::{ChosenRecipe, nearest_recipe_file};
use bench_host::source::checkout_root;
use bench_read::output::{LaunchEvaluator, LaunchResult};
use bench_read::output::{LineSplitter, OutputHandler, ProcessEnd};
use bench_read::readers::{
    MatchedReading, MetricTable, ReaderSetup, Redactor, WindowMode, Workload,
};
use bench_read::recipe::template::TemplateFiller;
use bench_read::recipe::{FILE_NAME, MetricRule, Recipe, ValueFinder, call};
use bench_runner::bundle::call_harness::{self, SampleSaving};
use bench_runner::bundle::python::SidePhase;
use bench_runner::bundle::withheld;
use bench_runner::console;
use bench_runner::interrupt::Interrupt;
use bench_runner::launch::probe::{PausePoint, ProbeConfig};
use bench_runner::launch::process::ProcessCommand;
use bench_runner::launch::{self, LaunchHooks, LaunchStart};
use regex::Regex;
use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_LINES_SHOWN: usize = 200;
const NEAREST_LINES_SHOWN: usize = 3;
const MAX_SAVED_OUTPUT_BYTES: usize = 256 << 20;
const MAX_CALIBRATION_TIME: Duration = Duration::from_secs(20);

/// A request to show what a recipe reads from a program's output (`bench try`).
pub struct TryRecipeRequest {
    pub working_folder: PathBuf,
    /// The name of a built-in recipe, or the path of a recipe file.
    pub recipe: Option<String>,
    /// A file of saved output to read instead of launching the program.
    pub output_file_to_read: Option<PathBuf>,
    /// How long to watch a program that runs until stopped.
    pub window: Option<Duration>,
    pub vars: Vars,
}

pub async fn try_recipe(request: &TryRecipeRequest, interrupt: &Interrupt) -> Result<()> {
    let chosen = choose_recipe(request)?;
    let (workload, recipe) = (&chosen.workload, &chosen.workload.recipe);
    if recipe.times_kernels() && request.output_file_to_read.is_some() {
        refuse!("saved output holds no kernel's time; leave the file out, to launch the program");
    }
    let root = project_root(&chosen, &request.working_folder);
    let vars = workload.resolve_vars(&request.vars)?;
    let redactor = Redactor::new(recipe, &vars);
    let match_counts = vec![Cell::new(0); recipe.metrics.len()];
    let print_match = |it: MatchedReading| {
        print_matched_line(&it, &match_counts[it.rule_index], recipe, &redactor)
    };
    let setup = ReaderSetup {
        recipe,
        vars: &vars,
        folder: &root,
        purpose: LaunchPurpose::Prime,
        allow_missing: &[],
        on_reading: Some(&print_match),
    };
    let mut misses = NearMisses::new(recipe, &match_counts, &redactor);
    let outcome = match request.output_file_to_read.clone() {
        Some(path) => {
            let output = interrupt
                .run_blocking_or_abandon(move || text::read(&path, MAX_SAVED_OUTPUT_BYTES))
                .await?;
            read_saved_output(&output, workload, setup, &mut misses)
        }
        None => launch_once(workload, setup, request.window, &mut misses, interrupt).await,
    };
    misses.show();
    if let Some(signal) = interrupt.raised() {
        return Err(signal.into());
    }
    let lacks_timestamps = request.output_file_to_read.is_some() && recipe.builtin_reader.is_none();
    let outcome = outcome.and_then(|launch_result| {
        Ok((
            result_lines(&launch_result, &redactor, lacks_timestamps)?,
            launch_result.output_to_compare,
        ))
    });
    let (results, check_matches) =
        outcome.map_err(|error| anyhow!("the program {}", without_advice_to_try(error)))?;
    results
        .iter()
        .for_each(|result| console::print_line(result));
    for line in check_matches
        .answers
        .iter()
        .flat_map(|answer| &answer.lines)
        .take(MAX_LINES_SHOWN)
    {
        print_inert(&format!("to agree on: {}", line.trim()));
    }
    Ok(())
}

/// Formats the error without its suggestion to run `bench try`, which would not help a user of
/// `bench try` or `bench init`.
pub fn without_advice_to_try(mut error: LaunchError) -> String {
    error.advice.retain(|it| *it != LaunchAdvice::TryRecipe);
    error.to_string()
}

fn choose_recipe(request: &TryRecipeRequest) -> Result<ChosenRecipe> {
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
fn project_root(chosen: &ChosenRecipe, working_folder: &Path) -> PathBuf {
    let recipe_folder = chosen
        .folder
        .clone()
        .filter(|folder| working_folder.starts_with(folder));
    checkout_root(working_folder)
        .or(recipe_folder)
        .unwrap_or(working_folder.to_owned())
}

fn read_saved_output(
    output: &str,
    workload: &Workload,
    setup: ReaderSetup,
    misses: &mut NearMisses,
) -> Result<LaunchResult, LaunchError> {
    let mut evaluator = LaunchEvaluator::new(
        workload.reader_kind,
        setup,
        WindowMode::WholeLaunch,
        LaunchTimeouts::default(),
    );
    // Saved output has no timestamps. These made-up ones only keep the lines in order.
    let mut at = Duration::ZERO;
    LineSplitter::default().feed(at, format!("{output}\n").as_bytes(), &mut |_, line| {
        at += Duration::from_secs(1);
        evaluator.on_line(at, line);
        misses.on_line(line);
    });
    evaluator.finish(ProcessEnd::Stopped, at.max(Duration::from_secs(1)))
}

/// Puts the package that times a `call` where `command` finds it, for as long as the folder is kept.
fn provide_harness(command: &mut ProcessCommand) -> Result<tempfile::TempDir> {
    let folder = folders::private_scratch("bench-try-")?;
    call_harness::write_to(folder.path())?;
    let others = command.variable("PYTHONPATH").unwrap_or_default();
    let others = std::env::split_paths(&others).filter(|it| !it.as_os_str().is_empty());
    let path = std::env::join_paths([folder.path().to_owned()].into_iter().chain(others))?;
    command.environment.push(("PYTHONPATH".into(), Some(path)));
    command.argv.push(SampleSaving::Never.to_string());
    Ok(folder)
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
    let mut command = launch::resolve_command(
        setup.folder,
        workload,
        &recipe.run.command,
        setup.vars,
        seed,
    )?;
    let is_a_call = recipe.run.call.is_some();
    let _harness = is_a_call
        .then(|| provide_harness(&mut command))
        .transpose()?;
    let words = TemplateFiller::hiding_secrets(&recipe.vars, setup.vars)
        .with_seed(seed)
        .fill_command(&recipe.run.command);
    let shown_command = text::shell_words(words.iter().map(|word| UserText::new(word).to_string()));
    tracing::info!(
        "launching {} in {}, as it is built now",
        shown_command,
        command.folder.display()
    );
    let window_mode = match window {
        _ if !recipe.runs_until_stopped() => WindowMode::WholeLaunch,
        Some(length) => WindowMode::Fixed {
            warmup: Duration::ZERO,
            length,
        },
        None => WindowMode::Calibration {
            limit: MAX_CALIBRATION_TIME,
        },
    };
    let evaluator = LaunchEvaluator::new(
        workload.reader_kind,
        ReaderSetup {
            folder: &command.folder,
            ..setup
        },
        window_mode,
        LaunchTimeouts::default(),
    );
    let probe_config = ProbeConfig {
        api: recipe.run.gpu,
        traces_kernels: true,
        pause_point: PausePoint::Never,
    };
    let start = LaunchStart::Now(recipe.times_kernels().then_some(probe_config), None);
    let files = evaluator.result_files().into_iter();
    let _set_aside: Vec<_> = files
        .map(|file| SetAsideFile::if_exists(command.folder.join(file)))
        .collect::<Result<_>>()?;
    let outcome = launch::execute(&command, start, evaluator, misses, interrupt).await;
    if is_a_call {
        bench_core::folders::remove_file(&command.folder.join(call::SAMPLES_FILE))?;
    }
    outcome.map_err(|error| LaunchError {
        withheld: withheld::names(recipe, SidePhase::Run),
        ..error
    })
}

/// Prints a line that a metric matched, and the value read from it. `match_count` counts that
/// metric's lines, of which only the first `MAX_LINES_SHOWN` are printed.
fn print_matched_line(
    matched: &MatchedReading,
    match_count: &Cell<usize>,
    recipe: &Recipe,
    redactor: &Redactor,
) {
    match_count.set(match_count.get() + 1);
    if match_count.get() > MAX_LINES_SHOWN {
        return;
    }
    let value = match matched.reading.number {
        Some(number) => format!("{} {}", plain_number(number.value), matched.reading.unit),
        None => "not a number; skipped".to_owned(),
    };
    let name = format!(
        "{} {}",
        recipe.metrics[matched.rule_index].title(),
        matched.reading.row_name
    );
    let reading = redactor.redact_name(&format!("-> {} = {value}", name.trim_end()));
    print_inert(&format!(
        "{QUOTE_PREFIX}{}",
        redactor.redact_line(matched.line)
    ));
    print_inert(&format!("    {reading}"));
}

/// Prints a line that holds the program's own text.
fn print_inert(line: &str) {
    console::print_line(&text::inert_line(line));
}

/// Formats one line for each result of a launch, starting with any benchmarks that failed or were
/// skipped. `lacks_timestamps` means that the output was saved earlier, so values that depend on
/// bench's own clock cannot be shown.
pub fn result_lines(
    launch_result: &LaunchResult,
    redactor: &Redactor,
    lacks_timestamps: bool,
) -> Result<Vec<String>, LaunchError> {
    let mut table = MetricTable::default();
    let not_run = launch_result.values.not_run.iter().map(|row| {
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
    for named_sample in &launch_result.values.samples {
        let sample = table.register_sample(named_sample, redactor)?;
        let metric = &table.all()[sample.metric];
        let result = if lacks_timestamps && metric.timer_source == TimerSource::Bench {
            "timed by bench, so only a launch gives it".to_owned()
        } else {
            DisplayScale::fitting(sample.value, &metric.unit).show(sample.value)
        };
        lines.push(format!(
            "{}: {result} ({} is better)",
            metric.name, metric.better
        ));
    }
    Ok(lines.iter().map(|line| text::inert_line(line)).collect())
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
    fn new(
        recipe: &'a Recipe,
        match_counts: &'a [Cell<usize>],
        redactor: &'a Redactor,
    ) -> NearMisses<'a> {
        let regex_syntax =
            Regex::new(r"\(\?P?<\w+>|\\\w|\[[^\]]*\]|[^\w ]").expect("a valid pattern");
        let mut metrics = Vec::new();
        for (rule, match_count) in recipe.metrics.iter().zip(match_counts) {
            let pattern_text = match rule.source().map(|source| &source.finder) {
                Some(ValueFinder::Pattern(pattern)) if rule.reads_output() => pattern.as_str(),
                Some(ValueFinder::Json { path, .. }) if rule.reads_output() => path,
                _ => continue,
            };
            metrics.push(MetricNearMisses {
                rule,
                match_count,
                pattern_words: regex_syntax.replace_all(pattern_text, "").to_lowercase(),
                nearest: Vec::new(),
            });
        }
        NearMisses { metrics, redactor }
    }

    /// Prints the nearest lines for each metric that matched nothing, and the number of lines left
    /// unprinted for each metric that matched very many.
    fn show(&self) {
        for metric in &self.metrics {
            let title = text::printable(metric.rule.title());
            let match_count = metric.match_count.get();
            if match_count > MAX_LINES_SHOWN {
                console::print_line(&format!(
                    "`{title}`: and {} more lines",
                    match_count - MAX_LINES_SHOWN
                ));
            } else if match_count == 0 {
                console::print_line(&format!("`{title}` matched nothing. The nearest lines:"));
                metric
                    .nearest
                    .iter()
                    .for_each(|(_, line)| print_inert(&format!("{QUOTE_PREFIX}{line}")));
            }
        }
    }
}

impl LaunchHooks for NearMisses<'_> {
    fn on_line(&mut self, line: &str) {
        for metric in self
            .metrics
            .iter_mut()
            .filter(|metric| metric.match_count.get() == 0)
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
                strsim::sorensen_dice(&metric.pattern_words, &letters.to_lowercase()) + digit_bonus;
            let rank = metric
                .nearest
                .partition_point(|(other, _)| *other >= similarity);
            if rank < NEAREST_LINES_SHOWN {
                metric
                    .nearest
                    .insert(rank, (similarity, self.redactor.redact_line(line)));
                metric.nearest.truncate(NEAREST_LINES_SHOWN);
            }
        }
    }
}
