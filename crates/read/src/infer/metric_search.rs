//! Finds a metric for one speed or time in a program's output, by trying generated patterns. A pattern
//! is accepted only if it extracts exactly the intended values from the recorded output.

use super::draft_metric::DraftMetric;
use super::guess::shows_progress;
use super::patterns;
use super::quantity::quantity_kind;
use super::rank::{MIN_RESULT_SCORE, SameLabelReadings};
use super::scan::{FoundReading, MULTIPLIER, UnitPosition};
use super::transcript::CommandTranscript;
use crate::readers::{NumberRole, look_like_settings, volatile_text};
use bench_core::model::BetterDirection;
use bench_core::regex;
use regex::Regex;
use std::collections::{HashMap, HashSet};

/// Finds a metric that extracts `group` from the output, along with similar lines if they form a
/// list. Returns the metric and all the readings that it extracts.
pub(super) fn find_metric<'g>(
    group: &'g SameLabelReadings,
    groups: &'g [SameLabelReadings],
    transcript: &CommandTranscript,
) -> Option<(DraftMetric, Vec<&'g FoundReading>)> {
    let group_readings: Vec<&FoundReading> = group.readings.iter().collect();
    let is_a_row = |other: &&SameLabelReadings| {
        other.has_same_layout_as(group)
            && other.ends_a_test_run == group.ends_a_test_run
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
    let labels =
        (group.readings.iter()).map(|it| &transcript.lines[it.line_index][..it.value_range.start]);
    let is_a_list = !is_real_summary && (rows.len() > 1 || differ_in_a_setting(labels, transcript));
    let rows: Vec<&FoundReading> = rows.iter().flat_map(|row| &row.readings).collect();
    if is_a_list && let Some(metric) = multi_row_metric(group.last(), &rows, transcript) {
        return Some((parted_by_settings(metric, group, transcript), rows));
    }
    let metric = single_row_metric(group.last(), &group_readings, transcript)
        .or_else(|| multi_row_metric(group.last(), &group_readings, transcript))?;
    Some((
        parted_by_settings(metric, group, transcript),
        group_readings,
    ))
}

/// Gives `metric` a section if each reading of `group` has a heading with another setting. They are then
/// different benchmarks, even if their figures happen to be alike in this run.
fn parted_by_settings(
    metric: DraftMetric,
    group: &SameLabelReadings,
    transcript: &CommandTranscript,
) -> DraftMetric {
    let with_a_section = || {
        let is_pooled = metric.section.is_none() && group.readings.len() > 1;
        let parted = is_pooled.then(|| under_headings(&metric, group.last(), transcript))??;
        let section = Regex::new(parted.section.as_ref()?).ok()?;
        let headings = Vec::from_iter(transcript.lines.iter().filter(|it| section.is_match(it)));
        let are_settings = headings.len() == group.readings.len()
            && differ_in_a_setting(headings.into_iter().map(String::as_str), transcript);
        are_settings.then_some(DraftMetric {
            reduce: None,
            ..parted
        })
    };
    with_a_section().unwrap_or(metric)
}

/// Returns whether the `labels` differ in a parameter, as `size 1024` and `size 2048` do,
/// rather than in a counter, as `run 1` and `run 2` do.
fn differ_in_a_setting<'t>(
    labels: impl Iterator<Item = &'t str>,
    transcript: &CommandTranscript,
) -> bool {
    let first_number = |label: &str| {
        let label = volatile_text().replace_all(label, " ");
        let number = regex!(r"[0-9][0-9.]*").find(&label)?;
        let role = NumberRole::after(&label[..number.start()]);
        Some((role, number.as_str().parse::<u64>().ok()?))
    };
    let Some((roles, numbers)) = labels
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
    let pattern = Regex::new(metric.pattern.as_ref()?).ok()?;
    let headings = transcript.lines[..reading.line_index]
        .iter()
        .rev()
        .filter(|line| !line.trim().is_empty() && !pattern.is_match(line))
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
    let is_measured = regex!(r"[0-9] ?(?:%|[nµum]?s\b|\pL*/s(?:ec(?:ond)?)?\b)").is_match(name);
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

#[cfg(test)]
mod tests {
    use super::super::guess::tests::transcript;
    use super::super::rank;
    use super::*;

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
    fn a_name_that_would_differ_in_the_next_launch_is_not_stable() {
        let names = ["sha256 4096", "12:00:01 copy", "copy 3.5 ms", "copy 87%"];
        assert_eq!(names.map(is_stable_name), [true, false, false, false]);
    }
}
