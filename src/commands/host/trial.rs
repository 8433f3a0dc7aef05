//! Implements `bench try`, which helps the user to debug a recipe (`bench.toml`). It launches the
//! program once, or reads saved output, and prints each line that the recipe matches with the value
//! read from it. It uses the same readers as `bench compare`, so both see the same values.

use super::set_aside::SetAside;
use anyhow::{Result, anyhow};
use bench_core::model::units::{Scale, plain};
use bench_core::model::{Clock, NotRun, Plan, Purpose, Timeouts, UserText, Vars};
use bench_core::refuse;
use bench_core::text::{self, QUOTE};
use bench_host::build::{Chosen, nearby_file};
use bench_host::source::checkout_root;
use bench_read::output::{End, Lines, Watcher};
use bench_read::output::{Observed, Observer};
use bench_read::readers::{Fault, MetricTable, Redactor, Setup, Taken, Timing, Workload};
use bench_read::recipe::template::Filler;
use bench_read::recipe::{FILE_NAME, Finder, MetricRule, Recipe};
use bench_runner::console;
use bench_runner::interrupt::Interrupt;
use bench_runner::launch::probe::{Errand, Hold};
use bench_runner::launch::{self, Beginning, Onlooker};
use regex::Regex;
use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Duration;

const SHOWN: usize = 200;
const NEAREST: usize = 3;
const MAX_SAVED_OUTPUT: usize = 256 << 20;
const LONGEST_PROBE: Duration = Duration::from_secs(20);

/// A request to show what a recipe reads from a program's output (`bench try`).
pub struct TrialRequest {
    pub working_folder: PathBuf,
    /// The name of a built-in recipe, or the path of a recipe file.
    pub recipe: Option<String>,
    /// A file of saved output to read instead of launching the program.
    pub saved: Option<PathBuf>,
    /// How long to watch a program that runs until stopped.
    pub window: Option<Duration>,
    pub vars: Vars,
}

pub async fn try_recipe(request: &TrialRequest, interrupt: &Interrupt) -> Result<()> {
    let chosen = choose(request)?;
    let (workload, recipe) = (&chosen.workload, &chosen.workload.recipe);
    if recipe.times_kernels() && request.saved.is_some() {
        refuse!("saved output holds no kernel's time; leave the file out, to launch the program");
    }
    let root = tree_root(&chosen, &request.working_folder);
    let values = workload.values(&request.vars)?;
    let redactor = Redactor::new(recipe, &values);
    let taken = vec![Cell::new(0); recipe.metrics.len()];
    let tracer = |it: Taken| show_taken(&it, &taken[it.rule], recipe, &redactor);
    let setup = Setup {
        recipe,
        values: &values,
        folder: &root,
        purpose: Purpose::Prime,
        allow_missing: &[],
        tracer: Some(&tracer),
    };
    let mut misses = Misses::new(recipe, &taken, &redactor);
    let outcome = match request.saved.clone() {
        Some(path) => {
            let output = interrupt
                .or_blocking(move || text::read(&path, MAX_SAVED_OUTPUT))
                .await?;
            read_saved(&output, workload, setup, &mut misses)
        }
        None => launch_once(workload, setup, request.window, &mut misses, interrupt).await,
    };
    misses.show();
    if let Some(signal) = interrupt.raised() {
        return Err(signal.into());
    }
    let has_no_times = request.saved.is_some() && recipe.reader.is_none();
    let observed = outcome
        .and_then(|observed| Ok((figures(&observed, &redactor, has_no_times)?, observed.seen)));
    let (results, seen) =
        observed.map_err(|error| anyhow!("the program {}", without_advice_to_try(&error)))?;
    results
        .iter()
        .for_each(|result| console::print_line(result));
    if recipe.checks.device.is_some() && seen.devices.is_empty() {
        tracing::warn!("the recipe's `device` matched no line, so it checks nothing");
    }
    for line in seen
        .agreed
        .iter()
        .flat_map(|agreed| &agreed.lines)
        .take(SHOWN)
    {
        console::print_line(&format!("to agree on: {}", line.trim()));
    }
    Ok(())
}

/// Formats the error without its suggestion to run `bench try`, which would not help a user of
/// `bench try` or `bench init`.
pub fn without_advice_to_try(error: &Fault) -> String {
    error
        .to_string()
        .replace("; `bench try` shows what the recipe reads", "")
}

fn choose(request: &TrialRequest) -> Result<Chosen> {
    match (&request.recipe, nearby_file(&request.working_folder)) {
        (Some(name), _) => Chosen::named(name, &request.working_folder),
        (None, Some(path)) => Chosen::from_file(&path),
        (None, None) => refuse!(
            "there is no {FILE_NAME} here or above; write one with `bench init -- COMMAND`, or pass --recipe"
        ),
    }
}

/// Returns the project's root folder. This is the root of the git checkout or, outside a checkout,
/// the recipe's folder if that contains the working folder. Otherwise it is the working folder.
fn tree_root(chosen: &Chosen, working_folder: &Path) -> PathBuf {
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
    setup: Setup,
    misses: &mut Misses,
) -> Result<Observed, Fault> {
    let mut observer = Observer::new(workload.kind, setup, Timing::Whole, Timeouts::default());
    // Saved output has no timestamps. These made-up ones only keep the lines in order.
    let mut at = Duration::ZERO;
    Lines::default().feed(at, format!("{output}\n").as_bytes(), &mut |_, line| {
        at += Duration::from_secs(1);
        observer.line(at, line);
        misses.line(line);
    });
    observer.finish(End::Stopped, at.max(Duration::from_secs(1)))
}

async fn launch_once(
    workload: &Workload,
    setup: Setup<'_>,
    window: Option<Duration>,
    misses: &mut Misses<'_>,
    interrupt: &Interrupt,
) -> Result<Observed, Fault> {
    let recipe = &workload.recipe;
    let seed = fastrand::u32(Plan::SEEDS);
    let command = launch::command_in(
        setup.folder,
        workload,
        &recipe.run.command,
        setup.values,
        seed,
    )?;
    let words = Filler::showing(&recipe.vars, setup.values)
        .with_seed(seed)
        .command(&recipe.run.command);
    let shown = text::shell_words(words.iter().map(|word| UserText::new(word).to_string()));
    tracing::info!(
        "launching {} in {}, as it is built now",
        shown,
        command.folder.display()
    );
    let timing = match window {
        _ if !recipe.runs_until_stopped() => Timing::Whole,
        Some(length) => Timing::Window {
            warmup: Duration::ZERO,
            length,
        },
        None => Timing::Probe {
            limit: LONGEST_PROBE,
        },
    };
    let observer = Observer::new(
        workload.kind,
        Setup {
            folder: &command.folder,
            ..setup
        },
        timing,
        Timeouts::default(),
    );
    let probe_config = Errand {
        api: recipe.run.gpu,
        traces: true,
        hold: Hold::Never,
    };
    let beginning = Beginning::Now(recipe.times_kernels().then_some(probe_config));
    let files = observer.result_files().into_iter();
    let _set_aside: Vec<_> = files
        .map(|file| SetAside::file(command.folder.join(file)))
        .collect::<Result<_>>()?;
    launch::observe(&command, beginning, observer, misses, interrupt).await
}

fn show_taken(taken: &Taken, count: &Cell<usize>, recipe: &Recipe, redactor: &Redactor) {
    count.set(count.get() + 1);
    if count.get() > SHOWN {
        return;
    }
    let value = match taken.found.number {
        Some(number) => format!("{} {}", plain(number.value), taken.found.unit),
        None => "not a number; skipped".to_owned(),
    };
    let name = format!("{} {}", recipe.metrics[taken.rule].title(), taken.found.row);
    let read = redactor.name(&format!("-> {} = {value}", name.trim_end()));
    console::print_line(&format!("{QUOTE}{}\n    {read}", redactor.line(taken.line)));
}

/// Formats one line for each result of a launch, starting with any benchmarks that failed or were
/// skipped. `has_no_times` means that the output was saved earlier, so values that depend on
/// bench's own clock cannot be shown.
pub fn figures(
    observed: &Observed,
    redactor: &Redactor,
    has_no_times: bool,
) -> Result<Vec<String>, Fault> {
    let mut table = MetricTable::default();
    let not_run = observed.figures.not_run.iter().map(|row| {
        let how = if row.how == NotRun::Failed {
            "failed"
        } else {
            "skipped"
        };
        let reason = if row.reason.is_empty() {
            String::new()
        } else {
            format!(" ({})", redactor.line(&row.reason))
        };
        format!("{}: {how}{reason}", redactor.name(&row.name))
    });
    let mut lines: Vec<String> = not_run.collect();
    for reading in &observed.figures.readings {
        let sample = table.sample(reading, redactor)?;
        let metric = &table.all()[sample.metric];
        let result = if has_no_times && metric.clock == Clock::Ours {
            "timed by bench, so only a launch gives it".to_owned()
        } else {
            Scale::fitting(sample.value, &metric.unit).show(sample.value)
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
struct Misses<'a> {
    metrics: Vec<Miss<'a>>,
    redactor: &'a Redactor<'a>,
}

/// The output lines that came closest to matching one metric's pattern, with their similarity
/// scores, best first.
struct Miss<'a> {
    rule: &'a MetricRule,
    taken: &'a Cell<usize>,
    /// The literal words of the metric's pattern, in lower case and without regex syntax.
    words: String,
    nearest: Vec<(f64, String)>,
}

impl<'a> Misses<'a> {
    fn new(recipe: &'a Recipe, taken: &'a [Cell<usize>], redactor: &'a Redactor) -> Misses<'a> {
        let syntax = Regex::new(r"\(\?P?<\w+>|\\\w|\[[^\]]*\]|[^\w ]").expect("valid");
        let mut metrics = Vec::new();
        for (rule, taken) in recipe.metrics.iter().zip(taken) {
            let sought = match rule.source().map(|source| &source.finder) {
                Some(Finder::Pattern(pattern)) if rule.reads_the_output() => pattern.as_str(),
                Some(Finder::Json { path, .. }) if rule.reads_the_output() => path,
                _ => continue,
            };
            metrics.push(Miss {
                rule,
                taken,
                words: syntax.replace_all(sought, "").to_lowercase(),
                nearest: Vec::new(),
            });
        }
        Misses { metrics, redactor }
    }

    fn show(&self) {
        for miss in &self.metrics {
            let title = text::printable(miss.rule.title());
            let taken = miss.taken.get();
            if taken > SHOWN {
                console::print_line(&format!("`{title}`: and {} more lines", taken - SHOWN));
            } else if taken == 0 {
                console::print_line(&format!("`{title}` matched nothing. The nearest lines:"));
                miss.nearest
                    .iter()
                    .for_each(|(_, line)| console::print_line(&format!("{QUOTE}{line}")));
            }
        }
    }
}

impl Onlooker for Misses<'_> {
    fn line(&mut self, line: &str) {
        for miss in self.metrics.iter_mut().filter(|miss| miss.taken.get() == 0) {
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
                strsim::sorensen_dice(&miss.words, &letters.to_lowercase()) + digit_bonus;
            let rank = miss
                .nearest
                .partition_point(|(other, _)| *other >= similarity);
            if rank < NEAREST {
                miss.nearest
                    .insert(rank, (similarity, self.redactor.line(line)));
                miss.nearest.truncate(NEAREST);
            }
        }
    }
}
