//! Settles what a new recipe measures where one run of the command leaves that open. It asks the user
//! at a terminal, and elsewhere refuses to guess.

use crate::commands::host::consent;
use anyhow::Result;
use bench_core::model::secret;
use bench_core::{refuse, regex, text};
use bench_read::infer::draft_metric::DraftMetric;
use bench_read::infer::guess::{self, MetricGuess};
use bench_read::infer::transcript::CommandTranscript;
use bench_runner::interrupt::Interrupt;

/// Makes `guess` measure the candidate with the number `pick`, or the one that the user names. The
/// last candidate is wall time.
pub async fn settle(
    guess: &mut MetricGuess,
    pick: Option<usize>,
    interrupt: &Interrupt,
) -> Result<()> {
    let chosen = Some(std::mem::take(&mut guess.metrics)).filter(|it| !it.is_empty());
    let others = std::mem::take(&mut guess.alternatives)
        .into_iter()
        .map(|it| vec![it]);
    let mut candidates = Vec::from_iter(chosen.into_iter().chain(others).chain([Vec::new()]));
    let line = |(index, metrics): (usize, &Vec<DraftMetric>)| {
        let shown = metrics
            .first()
            .map_or("the time of the whole launch".into(), |it| {
                it.quoted_example()
                    .or(it.format.map(String::from))
                    .unwrap_or_default()
            });
        format!("\n  {}: {}", index + 1, text::inert_line(&shown))
    };
    let list = String::from_iter(candidates.iter().enumerate().map(line));
    let pick = match pick {
        None if consent::has_a_terminal() => {
            let prompt = format!("Which of these is the result?{list}\nIts number: ");
            consent::read_answer(prompt, interrupt).await?.parse().ok()
        }
        pick => pick,
    };
    let Some(pick) = pick.filter(|it| (1..=candidates.len()).contains(it)) else {
        refuse!(
            "it is not clear which of these is the result, so no recipe was written; \
             run `bench init --pick NUMBER` with the same command:{list}"
        );
    };
    if pick > 1 {
        guess.min_max_if_far_apart = None;
    }
    guess.metrics = candidates.remove(pick - 1);
    guess.alternatives = candidates.into_iter().flatten().collect();
    Ok(())
}

/// Returns the result among the lines of `first` that a `second` run has not repeated exactly. Call
/// this if the chosen figure has stayed the same, as a setting would.
pub fn varying_result(
    first: &CommandTranscript,
    second: &CommandTranscript,
) -> Option<DraftMetric> {
    let repeated = std::collections::HashSet::<&String>::from_iter(&second.lines);
    let varying = CommandTranscript {
        lines: Vec::from_iter(
            first
                .lines
                .iter()
                .filter(|it| !repeated.contains(it))
                .cloned(),
        ),
        folder: first.folder.clone(),
        ..*first
    };
    let metric = guess::guess(&varying).metrics.into_iter().next();
    metric.filter(|it| first.rows_read_by(it).is_some())
}

/// Returns the last line that says how much the program did, as `solved 8000 puzzles` does, and a
/// pattern that captures its count.
pub fn count_of_work(transcript: &CommandTranscript) -> Option<(&String, String)> {
    let counts = regex!(r"^([\pL :]*?)\b[0-9][0-9,]+ ([a-z]+s)\b([\pL ]*)[.!]?$");
    transcript.lines.iter().rev().find_map(|line| {
        let found = counts
            .captures(line)
            .filter(|it| !it[2].ends_with("bytes"))?;
        let pattern = format!(r"^{}([0-9,]+) {}", &found[1], &found[2]);
        (secret::redact(line) == *line).then_some((line, pattern))
    })
}

/// Returns the recipe's line that lets wall time count only while the sides do the same amount of work.
/// It refuses a program that does another amount in a `second` run.
pub fn same_work_line(line: &String, pattern: &str, second: &CommandTranscript) -> Result<String> {
    if !second.lines.contains(line) {
        refuse!(
            "the command does a different amount of work each time, so its wall time is not its speed, and \
             no recipe was written. Have it print a rate, such as `4000 items/s`, or pass --pick 1 to time it \
             all the same. It printed:{}",
            text::quoted_lines([text::sanitise_line(line)])
        );
    }
    Ok(format!(
        "agree = ['{pattern}']  # wall time says nothing unless the sides do as much"
    ))
}
