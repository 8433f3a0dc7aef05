//! `bench try`: each line that a recipe takes from one launch, and the value that it reads there.

use crate::bundle::command_in;
use crate::bundle::plan::{Chosen, nearby_file};
use crate::interrupt::Interrupt;
use crate::process::{self, End, Lines, Watcher};
use crate::reading::{Extractor, Limits, Observer, Timing, redacted};
use crate::recipe::{Better, FILE_NAME, Kind, Metric, Recipe, Vars};
use crate::units::{Scale, plain};
use crate::{console, refuse, text};
use anyhow::{Result, bail};
use std::path::Path;
use std::time::Duration;

const SHOWN: usize = 200;
const NEAREST: usize = 3;
const MAX_SAVED_OUTPUT: usize = 256 << 20;
const LONGEST_PROBE: Duration = Duration::from_secs(20);

struct Tracer<'r> {
    recipe: &'r Recipe,
    observer: Observer<'r>,
    metrics: Vec<Traced<'r>>,
}

struct Traced<'r> {
    metric: &'r Metric,
    extractor: Extractor<'r>,
    taken: usize,
    /// The pattern's plain words, and the lines most like them.
    words: String,
    nearest: Vec<(f64, String)>,
}

pub async fn try_recipe(
    recipe: Option<&str>,
    saved: Option<&Path>,
    seconds: Option<Duration>,
    vars: &Vars,
    interrupt: &Interrupt,
) -> Result<()> {
    let chosen = match (recipe, nearby_file()) {
        (Some(name), _) => Chosen::named(name)?,
        (None, Some(path)) => Chosen::from_file(&path)?,
        (None, None) => {
            refuse!("there is no {FILE_NAME} here or above; write one with `bench init -- COMMAND`, or pass --recipe")
        }
    };
    let (recipe, root) = (&chosen.recipe, super::tree_root(&std::env::current_dir()?));
    let root =
        chosen.folder.clone().filter(|folder| !root.join(".git").exists() && root.starts_with(folder)).unwrap_or(root);
    let values = recipe.completed_values([vars])?;
    let (tracer, end, elapsed) = match saved {
        Some(path) => {
            let output = interrupt
                .or_blocking({
                    let path = path.to_owned();
                    move || text::read(&path, MAX_SAVED_OUTPUT)
                })
                .await?;
            let (mut tracer, mut lines, mut at) =
                (Tracer::new(recipe, &values, &root, Timing::Whole), Lines::default(), Duration::ZERO);
            // Saved output has no times; these only keep the lines in order.
            lines.feed(at, format!("{output}\n").as_bytes(), &mut |_, line| {
                at += Duration::from_secs(1);
                tracer.line(at, line);
            });
            (tracer, End::Stopped, at)
        }
        None => {
            let command = command_in(&root, recipe, &recipe.run, &values)?;
            tracing::info!(
                "launching {} in {}, as it is built now",
                text::shell_words(&command.words),
                command.folder.display()
            );
            let window = seconds.map(|length| Timing::Window { warmup: Duration::ZERO, length });
            let timing = if recipe.runs_until_stopped() {
                window.unwrap_or(Timing::Probe { limit: LONGEST_PROBE })
            } else {
                Timing::Whole
            };
            let mut tracer = Tracer::new(recipe, &values, &command.folder, timing);
            let (end, elapsed) = process::supervise(&command, &mut tracer, interrupt).await?;
            (tracer, end, elapsed)
        }
    };
    tracer.conclude(end, elapsed, saved.is_some())
}

impl<'r> Tracer<'r> {
    fn new(recipe: &'r Recipe, values: &Vars, folder: &Path, timing: Timing) -> Tracer<'r> {
        let syntax = regex::Regex::new(r"\(\?P?<\w+>|\\\w|\[[^\]]*\]|[^\w ]").expect("valid");
        let traced = |metric: &'r Metric| {
            let source =
                metric.pattern.as_ref().map(|pattern| pattern.as_str()).or(metric.json.as_deref()).unwrap_or_default();
            let (words, extractor) =
                (syntax.replace_all(source, "").to_lowercase(), Extractor::new(metric, recipe.decimal));
            Traced { metric, extractor, taken: 0, words, nearest: Vec::new() }
        };
        let metrics = recipe
            .metrics
            .iter()
            .filter(|metric| metric.kind != Kind::Wall && metric.file.is_none())
            .map(traced)
            .collect();
        Tracer {
            recipe,
            observer: Observer::new(recipe, Some(recipe.reader(values, folder, false)), timing, Limits::default()),
            metrics,
        }
    }

    fn conclude(self, end: End, elapsed: Duration, is_saved: bool) -> Result<()> {
        for traced in &self.metrics {
            let title = text::printable(traced.metric.title());
            match traced.taken {
                0 => {
                    console::print_line(&format!("`{title}` matched nothing. The nearest lines:"));
                    traced.nearest.iter().for_each(|(_, line)| console::print_line(&format!("  | {line}")));
                }
                taken if taken > SHOWN => console::print_line(&format!("`{title}`: and {} more lines", taken - SHOWN)),
                _ => {}
            }
        }
        let observed = match (end, self.observer.finish(end, elapsed)) {
            (End::Interrupted(signal), _) => return Err(signal.into()),
            (_, Err(fault)) => {
                bail!("the program {}", fault.message.replace("; `bench try` shows what the recipe reads", ""))
            }
            (_, Ok(observed)) => observed,
        };
        for reading in &observed.figures.readings {
            let better = reading.better.unwrap_or(Better::usual_for(&reading.unit)).word();
            let figure = match is_saved && reading.our_clock && self.recipe.workload.is_none() {
                true => "timed by bench, so only a launch gives it".to_owned(),
                false => Scale::fitting(reading.sample.value, &reading.unit).show(reading.sample.value),
            };
            console::print_line(&text::printable(&format!("{}: {figure} ({better} is better)", reading.name)));
        }
        observed
            .seen
            .agreed
            .iter()
            .flat_map(|agreed| agreed.values.values())
            .take(SHOWN)
            .for_each(|(_, line)| console::print_line(&format!("to agree on: {}", line.trim())));
        Ok(())
    }
}

impl Watcher for Tracer<'_> {
    fn line(&mut self, at: Duration, line: &str) {
        self.observer.line(at, line);
        for Traced { metric, extractor, taken, words, nearest } in &mut self.metrics {
            // The observer reports what cannot be read.
            let _ = extractor.read(line, |found| {
                *taken += 1;
                if *taken <= SHOWN {
                    let value = found
                        .number
                        .map_or("not a number; skipped".to_owned(), |it| format!("{} {}", plain(it.value), found.unit));
                    let read = format!("{} {}", metric.title(), found.row);
                    console::print_line(&format!(
                        "  | {}\n    {}",
                        redacted(self.recipe, line),
                        redacted(self.recipe, &format!("-> {} = {value}", read.trim_end()))
                    ));
                }
                Ok(())
            });
            if *taken == 0 {
                let plain: String = line.chars().filter(|c| c.is_alphabetic()).take(200).collect();
                let has_digits = f64::from(u8::from(line.contains(|c: char| c.is_ascii_digit())));
                let likeness = strsim::sorensen_dice(words, &plain.to_lowercase()) + 0.1 * has_digits;
                let place = nearest.partition_point(|(other, _)| *other >= likeness);
                if place < NEAREST {
                    nearest.insert(place, (likeness, redacted(self.recipe, line)));
                    nearest.truncate(NEAREST);
                }
            }
        }
    }

    fn wants_stop(&mut self, now: Duration) -> bool {
        self.observer.wants_stop(now)
    }

    fn accepts_prompt(&self, prompt: &str) -> bool {
        self.observer.accepts_prompt(prompt)
    }

    fn stopping(&mut self) {
        self.observer.stopping();
    }
}
