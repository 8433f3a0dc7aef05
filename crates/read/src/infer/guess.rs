//! Guesses the metrics of a new recipe when `bench init` recognises no benchmark harness. It takes
//! the highest-ranked speeds and times in the output and tries generated patterns on each. A
//! pattern is accepted only if it extracts exactly the intended values from the recorded output.

use super::draft_metric::DraftMetric;
use super::patterns;
use super::quantity::quantity_kind;
use super::rank::{self, MIN_RESULT_SCORE, SameLabelReadings};
use super::scan::{FoundReading, MULTIPLIER, UnitPosition};
use super::transcript::CommandTranscript;
use crate::readers::{NumberRole, look_like_settings, volatile_text};
use bench_core::model::BetterDirection;
use bench_core::regex;
use regex::Regex;
use std::collections::{HashMap, HashSet};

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
                break;
            }
            _ => {
                guess.is_unsure |=
                    best.is_none_or(|it| it.main_result_score == group.main_result_score);
                guess.alternatives.push(metric);
            }
        }
    }
    let chosen_line = best.map(|it| &transcript.lines[it.last().line_index]);
    whole_table(transcript, chosen_line, lines_of_the_choice).unwrap_or(guess)
}

/// Returns the general reader of tables, if a pattern reads nothing, or only a part of a table: that is,
/// `chosen_line` and others, `line_count` in all.
fn whole_table(
    transcript: &CommandTranscript,
    chosen_line: Option<&String>,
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
        && chosen_line.is_none_or(|line| rows.iter().any(|it| it.line == *line));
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

/// Finds a metric that extracts `group` from the output, along with similar lines if they form a
/// list. Returns the metric and all the readings that it extracts.
fn find_metric<'g>(
    group: &'g SameLabelReadings,
    groups: &'g [SameLabelReadings],
    transcript: &CommandTranscript,
) -> Option<(DraftMetric, Vec<&'g FoundReading>)> {
    let group_readings: Vec<&FoundReading> = group.readings.iter().collect();
    let is_a_row = |other: &&SameLabelReadings| {
        other.has_same_layout_as(group)
            && (other.main_result_score >= MIN_RESULT_SCORE
                || other.readings.len() == group_readings.len())
    };
    let mut rows: Vec<&SameLabelReadings> = groups.iter().filter(is_a_row).collect();
    let has_a_summary = |row: &&SameLabelReadings| rows.iter().any(|other| other.summarises(row));
    if rows
        .iter()
        .filter(|row| !row.is_total_or_average)
        .all(has_a_summary)
    {
        rows.retain(|row| row.is_total_or_average);
    }
    // One or two lines with words such as `mean` or `total` are summaries. More than that are
    // probably ordinary rows of a list that happen to have such names.
    let summaries = rows.iter().filter(|row| row.is_total_or_average).count();
    let is_real_summary = group.is_total_or_average && summaries <= 2;
    let is_a_list =
        !is_real_summary && (rows.len() > 1 || differ_in_a_setting(&group_readings, transcript));
    let rows: Vec<&FoundReading> = rows.iter().flat_map(|row| &row.readings).collect();
    if is_a_list && let Some(metric) = multi_row_metric(group.last(), &rows, transcript) {
        return Some((metric, rows));
    }
    let metric = single_row_metric(group.last(), &group_readings, transcript)
        .or_else(|| multi_row_metric(group.last(), &group_readings, transcript))?;
    Some((metric, group_readings))
}

/// Returns whether the readings' lines differ in a parameter, as `size 1024` and `size 2048` do,
/// rather than in a counter, as `run 1` and `run 2` do.
fn differ_in_a_setting(readings: &[&FoundReading], transcript: &CommandTranscript) -> bool {
    let first_number = |reading: &&FoundReading| {
        let label = volatile_text().replace_all(
            &transcript.lines[reading.line_index][..reading.value_range.start],
            " ",
        );
        let number = regex!(r"[0-9][0-9.]*").find(&label)?;
        let role = NumberRole::after(&label[..number.start()]);
        Some((role, number.as_str().parse::<u64>().ok()?))
    };
    let Some((roles, numbers)) = readings
        .iter()
        .map(first_number)
        .collect::<Option<(Vec<_>, Vec<_>)>>()
    else {
        return false;
    };
    !transcript.was_stopped && numbers.len() > 1 && roles[0].are_settings(&numbers)
}

fn basic_metric(
    reading: &FoundReading,
    pattern: String,
    transcript: &CommandTranscript,
) -> DraftMetric {
    DraftMetric {
        name: Some(
            if reading.kind.is_speed {
                "speed"
            } else {
                "time"
            }
            .to_owned(),
        ),
        pattern: Some(pattern),
        section: if let UnitPosition::InHeading(column) = &reading.unit_position {
            Some(column.heading_pattern.clone())
        } else {
            None
        },
        unit: patterns::fixed_unit(reading),
        // A bare multiplier counts only below a legend that makes it a speed.
        better: matches!(reading.unit_position, UnitPosition::AfterValue(MULTIPLIER))
            .then_some(BetterDirection::Higher),
        example: Some(transcript.lines[reading.line_index].clone()),
        ..DraftMetric::default()
    }
}

/// Finds a metric whose pattern extracts `readings` as repeats of one result. Failing that, it
/// tries to tell them apart by the section headings above them.
fn single_row_metric(
    reading: &FoundReading,
    readings: &[&FoundReading],
    transcript: &CommandTranscript,
) -> Option<DraftMetric> {
    let pattern = patterns::for_one_row(reading)
        .into_iter()
        .find(|it| captured_names(it, readings, transcript).is_some())?;
    let metric = basic_metric(reading, pattern, transcript);
    let metric = DraftMetric {
        name: name_from_label(reading).or(metric.name.clone()),
        ..metric
    };
    if transcript.rows_read_by(&metric).is_some() {
        return Some(DraftMetric {
            reduce: is_cumulative(readings, transcript).then_some("last"),
            ..metric
        });
    }
    under_headings(&metric, reading, transcript)
}

/// Returns `metric` with the section headings above its readings, if they tell its rows apart.
fn under_headings(
    metric: &DraftMetric,
    reading: &FoundReading,
    transcript: &CommandTranscript,
) -> Option<DraftMetric> {
    let headings = transcript.lines[..reading.line_index]
        .iter()
        .rev()
        .filter(|line| !line.trim().is_empty())
        .take(4);
    let mut under_headings = headings
        .flat_map(|heading| patterns::for_headings(heading))
        .map(|section| DraftMetric {
            section: Some(section),
            ..metric.clone()
        });
    under_headings.find(|metric| {
        transcript
            .rows_read_by(metric)
            .is_some_and(|names| names.len() > 1 && names.iter().all(|name| is_stable_name(name)))
    })
}

/// Finds a metric whose pattern extracts `readings` as several results, each named by its line.
/// Where two results have one name, it is a metric that fails and says so, since reading a single
/// row instead would drop the others.
fn multi_row_metric(
    reading: &FoundReading,
    readings: &[&FoundReading],
    transcript: &CommandTranscript,
) -> Option<DraftMetric> {
    let labels = readings
        .iter()
        .filter_map(|reading| Some(&reading.text_before()[reading.phrases().first()?.clone()]));
    let mut labels = Vec::from_iter(indexmap::IndexSet::<&str>::from_iter(labels));
    labels.sort_by_key(|label| std::cmp::Reverse(label.len()));
    let mut fitting: Vec<(usize, String)> = Vec::new();
    for pattern in patterns::for_rows(reading, &labels) {
        if let Some(names) = captured_names(&pattern, readings, transcript)
            .filter(|names| names.iter().all(|name| is_stable_name(name)))
        {
            fitting.push((HashSet::<&str>::from_iter(names).len(), pattern));
        }
    }
    // Prefer the pattern that yields the most distinct names, as it merges the fewest results.
    fitting.sort_by_key(|(name_count, _)| std::cmp::Reverse(*name_count));
    let metrics = fitting
        .into_iter()
        .filter(|(name_count, _)| *name_count > 1)
        .map(|(_, pattern)| basic_metric(reading, pattern, transcript));
    let metrics = Vec::from_iter(metrics);
    let readable = metrics
        .iter()
        .find(|it| transcript.rows_read_by(it).is_some());
    readable.cloned().or_else(|| {
        let pooling = metrics.into_iter().find(|it| transcript.pools_rows(it))?;
        under_headings(&pooling, reading, transcript).or(Some(pooling))
    })
}

/// Returns whether the next launch is likely to print the same name, which it will not if the name
/// contains a timestamp, a measured value or the like.
fn is_stable_name(name: &str) -> bool {
    let mut numbers = regex!(r"\b[0-9]+(?:[.,][0-9]+)*").find_iter(name);
    let is_measured = regex!(r"[0-9] ?(?:%|[nµum]?s\b|\pL*/s)").is_match(name);
    !volatile_text().is_match(name)
        && !is_measured
        && numbers.all(|it| {
            it.as_str()
                .parse()
                .is_ok_and(|number| look_like_settings(&[number]))
        })
}

/// Returns the name that `pattern` captures for each of `readings`. Returns `None` unless the
/// pattern extracts exactly those values and matches no other line.
fn captured_names<'t>(
    pattern: &str,
    readings: &[&FoundReading],
    transcript: &'t CommandTranscript,
) -> Option<Vec<&'t str>> {
    let pattern = Regex::new(pattern).ok()?;
    let wanted: HashMap<usize, &FoundReading> = readings
        .iter()
        .map(|reading| (reading.line_index, *reading))
        .collect();
    let mut names = Vec::new();
    for (index, line) in transcript.lines.iter().enumerate() {
        if let Some(reading) = wanted.get(&index) {
            let found = pattern.captures(line).filter(|it| {
                it.name("value")
                    .is_some_and(|it| it.range() == reading.value_range)
            })?;
            let name = found.name("name");
            if name.is_some_and(|name| regex!(r"^[.,][0-9]").is_match(&line[name.end()..])) {
                return None;
            }
            names.push(name.map_or("", |name| name.as_str()));
        } else if pattern.is_match(line) {
            return None;
        }
    }
    Some(names)
}

/// Returns whether each reading covers all the work so far, so that the last one is the result.
/// That is assumed if the values never fall, or if they are printed with a progress indicator.
fn is_cumulative(readings: &[&FoundReading], transcript: &CommandTranscript) -> bool {
    let never_fall = readings
        .windows(2)
        .all(|pair| pair[0].number.value <= pair[1].number.value);
    let shows_progress = readings
        .iter()
        .all(|reading| shows_progress(&transcript.lines[reading.line_index]));
    !transcript.was_stopped
        && readings.len() > 1
        && ((never_fall && readings.len() > 3) || shows_progress)
}

fn name_from_label(reading: &FoundReading) -> Option<String> {
    let phrases = reading.phrases();
    let label = if matches!(reading.unit_position, UnitPosition::InLabel(_)) {
        phrases.last()
    } else {
        phrases.first()
    }?;
    let words = regex!(r"\pL[\pL\pN]*")
        .find_iter(&reading.text_before()[label.clone()])
        .map(|word| word.as_str());
    let is_a_time_unit = |word: &str| !reading.kind.is_speed && quantity_kind(word).is_some();
    let words: Vec<&str> = words
        .filter(|word| !["in", "of", "at"].contains(word) && !is_a_time_unit(word))
        .take(3)
        .collect();
    (!words.is_empty()).then(|| words.join("-").to_lowercase())
}

/// Returns whether the line looks like a progress report, such as a percentage, an ETA or `[3/10]`.
pub fn shows_progress(line: &str) -> bool {
    regex!(
        r"(?i)%\||\beta\b|^\W*[0-9.]+ ?%|% (?:done|complete)|\bprogress\b|[\[(] *[0-9]+/[0-9]+[\])]"
    )
    .is_match(line)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    fn transcript(output: &str) -> CommandTranscript {
        CommandTranscript {
            lines: output.lines().map(String::from).collect(),
            folder: Default::default(),
            elapsed: Duration::from_secs(1),
            was_stopped: false,
        }
    }

    #[test]
    fn a_pattern_must_read_the_wanted_values_and_no_other_line() {
        let transcript = transcript("read: 1 MB/s, 2 MB/s\nreread: 3 MB/s");
        let groups = rank::ranked_groups(&transcript.lines[..1], false);
        let is_accepted =
            |pattern| captured_names(pattern, &[groups[0].last()], &transcript).is_some();
        let patterns = [
            r"^read: (?P<value>\d)",
            r"read: (?P<value>\d)",
            r", (?P<value>\d)",
        ];
        assert_eq!(patterns.map(is_accepted), [true, false, false]);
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
        let rows = |output| {
            let transcript = transcript(output);
            let guess = guess(&transcript);
            assert!(!guess.is_unsure);
            transcript.rows_read_by(&guess.metrics[0]).unwrap()
        };
        let tests = "timer (resolution: 1.0ns)\n│ pack │ 4.5µs │ 1.7% │ 0.20s │\n\
                     │ send │ 6.5µs │ 1.9% │ 0.20s │\n=== 2 passed, 3 deselected in 1.49s ===";
        assert_eq!(rows(tests), ["time/pack", "time/send"]);
        let remarks = "pack | 0.25 s | baseline\nsend | 0.50 s | 50.0%\nwait | 1.00 s | 25.0%";
        assert_eq!(rows(remarks), ["time/pack", "time/send", "time/wait"]);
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
        assert_eq!(counts("setup: 2.5 s"), (0, 1));
    }

    #[test]
    fn a_name_that_would_differ_in_the_next_launch_is_not_stable() {
        let names = ["sha256 4096", "12:00:01 copy", "copy 3.5 ms", "copy 87%"];
        assert_eq!(names.map(is_stable_name), [true, false, false, false]);
    }
}
