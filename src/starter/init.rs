//! `bench init`: runs a command once, and writes a recipe that is known to read that output.

use super::guess::{Guess, Guesser, with_its_rows};
use crate::console::{self, LiveLine};
use crate::interrupt::Interrupt;
use crate::process::{self, End, Watcher};
use crate::reading::Extractor;
use crate::recipe::{FILE_NAME, Recipe, template};
use crate::{folders, refuse, text};
use anyhow::{Result, bail};
use indexmap::IndexMap;
use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

/// A program that keeps reporting for this long is taken to run until stopped.
const KEEPS_REPORTING: Duration = Duration::from_secs(20);
const REPORTS: usize = 4;
const MAX_GUESSES: usize = 200;
const LONGEST_LINE: usize = 500;

struct Listener {
    guesser: Guesser,
    /// By pattern, with how often it fitted.
    guesses: IndexMap<String, (Guess, usize)>,
    last_lines: VecDeque<String>,
    live: LiveLine,
    timeout: Duration,
}

impl Watcher for Listener {
    fn line(&mut self, _at: Duration, line: &str) {
        let shown = text::shorten(&text::without_secrets(line), LONGEST_LINE);
        self.live.set(&shown);
        self.last_lines.push_back(shown);
        self.last_lines.drain(..self.last_lines.len().saturating_sub(8));
        for guess in if line.len() <= LONGEST_LINE { self.guesser.line(line) } else { Vec::new() } {
            if self.guesses.len() < MAX_GUESSES || self.guesses.contains_key(&guess.pattern) {
                self.guesses.entry(guess.pattern.clone()).or_insert((guess, 0)).1 += 1;
            }
        }
    }

    fn wants_stop(&mut self, now: Duration) -> bool {
        now > self.timeout
            || (now > KEEPS_REPORTING
                && self.guesses.values().any(|(guess, count)| guess.is_speed && *count >= REPORTS))
    }
}

pub async fn init(words: &[String], timeout: Duration, force: bool, interrupt: &Interrupt) -> Result<()> {
    if Path::new(FILE_NAME).exists() && !force {
        refuse!("{FILE_NAME} exists; see what it reads with `bench try`, or replace it with --force");
    }
    let folder = std::env::current_dir()?;
    tracing::info!(
        "running {} once; if it never ends, it is stopped after a few reports, or by Ctrl-C",
        text::shell_words(words)
    );
    let command = process::Command { words: words.to_vec(), folder: folder.clone(), ..process::Command::default() };
    let (guesser, guesses, last_lines, live) = Default::default();
    let mut listener = Listener { guesser, guesses, last_lines, live, timeout };
    let (end, _) = process::supervise(&command, &mut listener, interrupt).await?;

    let mut guesses: Vec<(Guess, usize)> = listener.guesses.into_values().filter(|(guess, _)| reads(guess)).collect();
    let was_stopped = !matches!(end, End::Exited(_));
    // Later lines first, as a conclusion comes last; then speeds over times, and summaries over details.
    guesses = guesses.chunk_by(|one, next| one.0.line == next.0.line).rev().flatten().cloned().collect();
    guesses.sort_by_key(|(guess, count)| (was_stopped && *count == 1, !guess.is_speed, !guess.is_summary));
    let printed: String = listener.last_lines.iter().map(|line| format!("\n  | {line}")).collect();
    let ending = match (end, guesses.first()) {
        (End::Exited(status), _) if status.success() => None,
        (End::Exited(status), Some(_)) if status.code().is_some() => {
            tracing::warn!("it {}; if that is not its normal end, remove exit_codes", process::describe(status));
            Some(format!("exit_codes = [{}]  # what it exited with", status.code().unwrap_or_default()))
        }
        (End::Exited(status), _) => {
            bail!("the command {}, so no recipe was written{printed}", process::describe(status))
        }
        (End::Interrupted(signal), None) => return Err(signal.into()),
        (_, None) => bail!(
            "the command printed no speed and did not end; raise --timeout, or see docs/recipes.md for `terminal` and counters{printed}"
        ),
        (_, Some((guess, 1))) => Some(format!("ends = {{ after = '{}' }}  # it waits after its result", guess.pattern)),
        (_, Some(_)) => Some("ends = \"window\"  # it runs until stopped".to_owned()),
    };
    let recipe = [head(words, &folder), ending.into_iter().collect(), metrics(&guesses)].concat().join("\n") + "\n";
    Recipe::parse(&recipe, FILE_NAME)?;
    folders::replace_file(Path::new(FILE_NAME), recipe.as_bytes())?;
    console::print(&recipe);
    tracing::info!("wrote {FILE_NAME}. Check it with `bench try`; then `bench compare main my-branch`");
    Ok(())
}

fn head(words: &[String], folder: &Path) -> Vec<String> {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    // An absolute path would run the working copy's program for every side.
    let root = super::tree_root(folder);
    let inside = folder.strip_prefix(&root).unwrap_or(Path::new(""));
    let to_root =
        if inside.as_os_str().is_empty() { "./".to_owned() } else { "../".repeat(inside.components().count()) };
    let relative = |word: &String| {
        Path::new(word).strip_prefix(&root).map_or(word.clone(), |path| format!("{to_root}{}", path.display()))
    };
    let mut lines =
        vec![format!("run = {}", quoted(&template::literal(&text::shell_words(words.iter().map(relative)))))];
    if let Some(inside) = inside.to_str().filter(|inside| !inside.is_empty()) {
        lines.push(format!("run_dir = {}", quoted(inside)));
        let builds_here = ["Makefile", "Cargo.toml", "CMakeLists.txt"].iter().any(|file| folder.join(file).exists());
        lines.extend(builds_here.then(|| format!("build_dir = {}", quoted(inside))));
    }
    lines.push("# build = \"make\"  # a Makefile, Cargo.toml or CMakeLists.txt is built without this".to_owned());
    lines.push("# gpu = \"cuda\"    # or \"opencl\", \"vulkan\", \"metal\"; then also pin = true".to_owned());
    lines
}

fn metric(guess: &Guess) -> Vec<String> {
    let mut lines =
        vec!["[[metric]]".to_owned(), format!("name = \"{}\"", guess.name), format!("pattern = '{}'", guess.pattern)];
    lines.extend(guess.unit.as_ref().map(|unit| format!("unit = \"{unit}\"")));
    lines.extend((!guess.is_speed).then(|| "better = \"lower\"".to_owned()));
    lines
}

fn metrics(guesses: &[(Guess, usize)]) -> Vec<String> {
    let shown = |guess: &Guess| text::printable(&text::shorten(&text::without_secrets(&guess.line), 100));
    let Some((best, _)) = guesses.first() else {
        return [
            "",
            "# No speed or time was recognised, so its wall time is measured.",
            "[[metric]]",
            "kind = \"wall\"",
        ]
        .map(String::from)
        .to_vec();
    };
    let mut lines = [
        vec![String::new(), format!("# Reads: {}", shown(best))],
        metric(&with_its_rows(best, &guesses.iter().map(|it| &it.0).collect::<Vec<_>>())),
    ]
    .concat();
    if let Some((other, _)) = guesses.iter().find(|(other, _)| other.is_speed != best.is_speed) {
        lines.extend(metric(other).iter().filter(|line| !line.starts_with("better")).map(|line| format!("# {line}")));
    }
    lines
}

/// Whether the guess, as a recipe, reads a usable number from its own line.
fn reads(guess: &Guess) -> bool {
    let Ok(recipe) = Recipe::parse(&format!("run = 'program'\n{}", metric(guess).join("\n")), "") else { return false };
    let mut usable = false;
    let outcome = Extractor::new(&recipe.metrics[0], recipe.decimal).read(&guess.line, |found| {
        usable = found.number.is_some_and(|number| number.value > 0.0);
        Ok(())
    });
    outcome.is_ok() && usable
}
