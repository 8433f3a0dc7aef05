//! Guesses the metrics of a new recipe when `bench init` recognises no benchmark harness. It takes
//! the highest-ranked speeds and times in the output for which a metric can be found.

use super::draft_metric::DraftMetric;
use super::metric_search::find_metric;
use super::quantity::quantity_kind;
use super::rank::{self, MIN_RESULT_SCORE, SameLabelReadings};
use super::scan::{FoundReading, UnitPosition};
use super::transcript::CommandTranscript;
use crate::readers::volatile_text;
use bench_core::regex;
use std::collections::HashSet;

const MAX_GROUPS_TRIED: usize = 12;
const MAX_ALTERNATIVES: usize = 3;
const MAX_METRICS_PER_LINE: usize = 6;
/// A reading whose score is within this many points of the best is offered as an alternative, as it
/// might be the one that the user wants.
const CLOSE_SCORE_GAP: i32 = 1;
/// If the largest of a metric's readings exceeds the smallest by more than this factor, the user is
/// warned that they may measure different things.
const WIDE_RANGE_RATIO: f64 = 1.25;

/// The metrics that `bench init` proposes for a program's output, with the reasons to doubt them.
#[derive(Default)]
pub struct MetricGuess {
    /// The chosen metrics. This is empty if nothing in the output looks like a result.
    pub metrics: Vec<DraftMetric>,
    /// Other metrics that the user might want instead. This is empty if the choice is clear.
    pub alternatives: Vec<DraftMetric>,
    /// The number of times that the program printed a value for the first metric.
    pub reading_count: usize,
    /// The smallest and largest values of the first metric, if they are far apart but would still
    /// be combined into one result.
    pub min_max_if_far_apart: Option<(f64, f64)>,
    /// Whether one of the alternatives is as likely to be the result as the choice, if there is one.
    pub is_unsure: bool,
}

pub fn guess(transcript: &CommandTranscript) -> MetricGuess {
    let groups = rank::ranked_groups(&transcript.lines, transcript.was_stopped);
    let mut guess = MetricGuess::default();
    let mut best: Option<&SameLabelReadings> = None;
    let mut lines_read = HashSet::new();
    let (mut tried, mut lines_of_the_choice) = (0, 0);
    for group in &groups {
        if lines_read.contains(&group.last().line_index) {
            continue;
        }
        tried += 1;
        if tried > MAX_GROUPS_TRIED || guess.alternatives.len() == MAX_ALTERNATIVES {
            break;
        }
        let Some((metric, readings)) = find_metric(group, &groups, transcript) else {
            continue;
        };
        lines_read.extend(readings.iter().map(|reading| reading.line_index));
        match best {
            None if group.main_result_score >= MIN_RESULT_SCORE => {
                (best, lines_of_the_choice) = (Some(group), lines_read.len());
                guess.reading_count = group.readings.len();
                guess.min_max_if_far_apart = wide_range(group, &metric, transcript);
                let reduce = metric.reduce;
                let others = other_speeds_on_line(group, &groups, transcript).into_iter();
                guess.metrics.push(metric);
                (guess.metrics).extend(others.map(|it| DraftMetric { reduce, ..it }));
            }
            Some(best) if group.main_result_score + CLOSE_SCORE_GAP < best.main_result_score => {
                let is_a_latency =
                    regex!(r"(?i)\b(latency|rtt)\b").is_match(&group.last().masked_line);
                if is_a_latency && group.main_result_score >= MIN_RESULT_SCORE {
                    guess.alternatives.push(metric);
                }
            }
            _ => {
                guess.is_unsure |=
                    best.is_none_or(|it| it.main_result_score == group.main_result_score);
                guess.alternatives.push(metric);
            }
        }
    }
    whole_table(
        transcript,
        best.map(SameLabelReadings::last),
        lines_of_the_choice,
    )
    .unwrap_or(guess)
}

/// Returns the general reader of tables, if a pattern reads nothing, or only a part of a table: that is,
/// the `chosen` reading and others, `line_count` in all. A table of speeds also beats a time outside it.
fn whole_table(
    transcript: &CommandTranscript,
    chosen: Option<&FoundReading>,
    line_count: usize,
) -> Option<MetricGuess> {
    let metric = DraftMetric {
        format: Some(crate::readers::harness::table::HARNESS.name),
        ..DraftMetric::default()
    };
    let rows = transcript.replay_with(&metric)?.ok()?.values.samples;
    let is_better = !transcript.was_stopped
        && rows.len() > line_count.max(1)
        && rows.iter().all(|it| !volatile_text().is_match(&it.name))
        && chosen.is_none_or(|chosen| {
            rows.iter()
                .any(|it| it.line == transcript.lines[chosen.line_index])
                || (!chosen.kind.is_speed
                    && rows
                        .iter()
                        .all(|it| quantity_kind(&it.unit).is_some_and(|it| it.is_speed)))
        });
    is_better.then(|| MetricGuess {
        metrics: vec![metric],
        ..MetricGuess::default()
    })
}

/// Returns the smallest and largest of the readings, if they are far apart and `metric` would
/// combine them into one result.
fn wide_range(
    best: &SameLabelReadings,
    metric: &DraftMetric,
    transcript: &CommandTranscript,
) -> Option<(f64, f64)> {
    let values = || best.readings.iter().map(|reading| reading.number.value);
    let (min, max) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
    let is_pooled = metric.reduce.is_none() && transcript.rows_read_by(metric)?.len() == 1;
    (is_pooled && !transcript.was_stopped && max > WIDE_RANGE_RATIO * min).then_some((min, max))
}

/// Returns metrics for the other speeds of the same kind on `best`'s line, such as a decompression
/// speed next to a compression speed.
fn other_speeds_on_line(
    best: &SameLabelReadings,
    groups: &[SameLabelReadings],
    transcript: &CommandTranscript,
) -> Vec<DraftMetric> {
    let reading = best.last();
    if !reading.kind.is_speed || matches!(reading.unit_position, UnitPosition::InHeading(_)) {
        return Vec::new();
    }
    let is_on_same_line = |other: &&SameLabelReadings| {
        let other_reading = other.last();
        other_reading.kind == reading.kind
            && best
                .readings
                .iter()
                .any(|best_reading| best_reading.line_index == other_reading.line_index)
            && other_reading.same_kind_index_in_line != reading.same_kind_index_in_line
            && other.main_result_score >= best.main_result_score
    };
    // Stop at a value in brackets, as in `22.9GiB/s (24.6GB/s)`. It repeats the previous value in
    // another unit, and anything after it is detail.
    let is_not_bracketed =
        |other: &&SameLabelReadings| !other.last().text_before().ends_with("\0 (");
    let others = groups
        .iter()
        .filter(is_on_same_line)
        .take_while(is_not_bracketed)
        .take(MAX_METRICS_PER_LINE - 1);
    let numbered_metric = |other: &SameLabelReadings| {
        let (metric, _) = find_metric(other, groups, transcript)?;
        Some(DraftMetric {
            name: Some(format!(
                "{}-{}",
                metric.name.as_deref()?,
                other.last().same_kind_index_in_line + 1
            )),
            ..metric
        })
    };
    others.filter_map(numbered_metric).collect()
}

/// Returns whether the line looks like a progress report, such as a percentage, an ETA or `[3/10]`.
pub fn shows_progress(line: &str) -> bool {
    regex!(
        r"(?i)%\||\beta\b|^\W*[0-9.]+ ?%|% (?:done|complete)|\bprogress\b|[\[(] *[0-9]+/[0-9]+[\])]"
    )
    .is_match(line)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use std::time::Duration;

    pub fn transcript(output: &str) -> CommandTranscript {
        CommandTranscript {
            lines: output.lines().map(String::from).collect(),
            folder: Default::default(),
            elapsed: Duration::from_secs(1),
            was_stopped: false,
        }
    }

    #[test]
    fn a_setting_makes_rows_and_a_counter_makes_repeats() {
        let rows = |output| {
            let transcript = transcript(output);
            transcript
                .rows_read_by(&guess(&transcript).metrics[0])
                .unwrap()
                .len()
        };
        assert_eq!(rows("size 1024: 5.5 MB/s\nsize 2048: 5.6 MB/s"), 2);
        assert_eq!(rows("run 1: 5.5 MB/s\nrun 2: 5.6 MB/s"), 1);
    }

    #[test]
    fn the_rows_between_bars_are_read_and_nothing_around_them() {
        let tests = "timer (resolution: 1.0ns)\n│ pack │ 4.5µs │ 1.7% │ 0.20s │\n\
                     │ send │ 6.5µs │ 1.9% │ 0.20s │\n=== 2 passed, 3 deselected in 1.49s ===";
        assert_eq!(rows_of(tests), ["time/pack", "time/send"]);
        let remarks = "pack | 0.25 s | baseline\nsend | 0.50 s | 50.0%\nwait | 1.00 s | 25.0%";
        assert_eq!(rows_of(remarks), ["time/pack", "time/send", "time/wait"]);
    }

    #[test]
    fn a_test_runners_last_line_is_no_row() {
        assert_eq!(rows_of("elapsed: 0.08 s\n.\n1 passed in 1.57s").len(), 1);
        assert_eq!(
            rows_of("pack: 0.08 s\nsend: 0.09 s\n.\n1 passed in 1.57s"),
            ["time/pack", "time/send"]
        );
    }

    fn rows_of(output: &str) -> Vec<String> {
        let transcript = transcript(output);
        let guess = guess(&transcript);
        assert!(!guess.is_unsure);
        transcript.rows_read_by(&guess.metrics[0]).unwrap()
    }

    #[test]
    fn a_table_of_speeds_beats_a_time_in_the_text_above_it() {
        let output = "One pass needs about 63 ms.\nStep    Top Rate kB/s  Mean time\n\
                      Pack:       4.5     0.25\nSend:       6.5     0.5";
        assert_eq!(rows_of(output), ["Pack", "Send"]);
    }

    #[test]
    fn a_column_of_speeds_is_one_list_whatever_they_count() {
        let output = "pack  :   607 megabytes  per second\nsign  : 19613 signatures per second";
        assert_eq!(rows_of(output), ["speed/pack", "speed/sign"]);
    }

    #[test]
    fn a_row_with_a_further_figure_still_belongs_to_its_list() {
        let output = "put  50 keys in 0.8 secs, 62 op/sec, 26.5 bytes/op\nget  50 keys in 0.4 secs, 125 op/sec";
        assert_eq!(rows_of(output), ["speed/put", "speed/get"]);
    }

    #[test]
    fn headings_that_name_settings_part_equal_figures_and_counters_do_not() {
        let output = |word, rows: &str| {
            [10, 1]
                .map(|it| format!("With {word} {it} now\n{rows}"))
                .concat()
        };
        let (one, two) = ("pack 5.5 MB/s\n", "pack 5.5 MB/s\nsend 6.5 MB/s\n");
        let count = |word, rows| rows_of(&output(word, rows)).len();
        assert_eq!([count("size", one), count("size", two)], [2, 4]);
        assert_eq!([count("run", one), count("run", two)], [1, 2]);
    }

    #[test]
    fn only_readings_that_cover_the_work_so_far_are_reduced_to_the_last() {
        let reduce = |label: &str, values: [u8; 4]| {
            let output = values.map(|it| format!("{label}: {it}.5 MB/s\n")).concat();
            guess(&transcript(&output)).metrics[0].reduce
        };
        assert_eq!(reduce("speed", [1, 2, 3, 4]), Some("last"));
        assert_eq!(reduce("progress", [3, 2, 3, 2]), Some("last"));
        assert_eq!(reduce("speed", [3, 2, 3, 2]), None);
    }

    #[test]
    fn only_a_reading_with_a_close_score_is_offered_as_an_alternative() {
        let counts = |output| {
            let guess = guess(&transcript(output));
            (guess.metrics.len(), guess.alternatives.len())
        };
        assert_eq!(counts("copied: 5.5 MB/s\nhashed: 2.5 H/s"), (1, 1));
        assert_eq!(counts("copied: 5.5 MB/s\ntook 2.5 s"), (1, 0));
        assert_eq!(counts("copied: 5.5 MB/s\n879 ns RTT"), (1, 1));
        assert_eq!(counts("setup: 2.5 s"), (0, 1));
    }
}
