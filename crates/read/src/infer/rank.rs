//! Ranks the speeds and times in a program's output by how likely each is to be its main result.
//! `bench init` uses the ranking to choose what to measure. The scores are heuristics based on the
//! nearby words: "total" counts in favour, for example, and "warm-up" or "error" against.

use super::loose_text::{BLANK, stems};
use super::quantity::QuantityKind;
use super::scan::{FoundReading, SpeedAndTimeScanner, UnitPosition};
use bench_core::regex;
use indexmap::IndexMap;

/// All occurrences of one speed or time in a program's output, recognised by having the same label.
/// The score says how likely it is to be the program's main result.
pub struct SameLabelReadings {
    pub readings: Vec<FoundReading>,
    pub main_result_score: i32,
    pub is_total_or_average: bool,
    /// Whether this is a test runner's last line, whose time includes starting up.
    pub ends_a_test_run: bool,
}

/// A speed or time that scores below this is more likely to be a setting or a detail than the
/// program's result.
pub const MIN_RESULT_SCORE: i32 = 0;

/// Returns the key that identifies repeats of the same reading across lines: the words before it,
/// its kind of unit, and its position among the line's readings of that kind.
pub fn grouping_key(reading: &FoundReading) -> (String, QuantityKind, usize) {
    (
        stems(reading.text_before()),
        reading.kind.clone(),
        reading.same_kind_index_in_line,
    )
}

/// Finds the speeds and times in `lines`, groups the repeats of each, and sorts the groups so that
/// the most likely result comes first.
pub fn ranked_groups(lines: &[String], was_stopped: bool) -> Vec<SameLabelReadings> {
    let mut scanner = SpeedAndTimeScanner::default();
    let mut by_wording: IndexMap<_, Vec<FoundReading>> = IndexMap::new();
    let mut is_in_a_warning = false;
    for (index, line) in lines.iter().enumerate() {
        // The points that are listed below a warning belong to it.
        let continues_a_warning = is_in_a_warning && line.trim_start().starts_with("* ");
        is_in_a_warning = continues_a_warning || regex!(r"(?i)^\W*warning\b").is_match(line);
        if continues_a_warning {
            continue;
        }
        for reading in scanner.scan_line(index, line) {
            by_wording
                .entry(grouping_key(&reading))
                .or_default()
                .push(reading);
        }
    }
    by_wording.retain(|_, readings| readings.iter().any(|reading| reading.number.value > 0.0));
    let repeated = by_wording.values().filter(|readings| readings.len() > 1);
    let last_repeat_line = repeated
        .flat_map(|readings| readings.last())
        .map(|reading| reading.line_index)
        .max();
    let all_readings = by_wording.values().flatten();
    let configured_durations = Vec::from_iter(
        all_readings
            .filter(|it| is_configured_duration(it))
            .map(|it| it.number.value),
    );
    let mut groups: Vec<SameLabelReadings> = by_wording
        .into_values()
        .map(|readings| {
            SameLabelReadings::new(
                readings,
                last_repeat_line,
                &configured_durations,
                was_stopped,
            )
        })
        .collect();
    // Break ties in favour of later lines, as programs print their conclusion last. Within a line,
    // prefer the first value, or in a table the last column.
    groups.sort_by_key(|it| {
        let reading = it.last();
        let position_in_line = if matches!(reading.unit_position, UnitPosition::InHeading(_)) {
            -(reading.value_range.start as i64)
        } else {
            reading.value_range.start as i64
        };
        (
            -it.main_result_score,
            std::cmp::Reverse(reading.line_index),
            position_in_line,
        )
    });
    groups
}

/// Returns whether the reading announces how long the program was told to run, as in
/// `running for 10s` or `a 1 second run`.
fn is_configured_duration(reading: &FoundReading) -> bool {
    let number = reading.number;
    let is_round = number.resolution >= 1.0 && (number.value <= 10.0 || number.value % 10.0 == 0.0);
    let is_announced = regex!(r"(?i)\b(for|running|every|duration|run)[\W_]*$")
        .is_match(reading.text_before())
        || regex!(r"(?i)^\W*(run|test)\b")
            .is_match(&reading.masked_line[reading.value_range.end..]);
    reading.kind.base_unit == "s" && is_round && is_announced
}

impl SameLabelReadings {
    /// Scores a group of readings. `last_repeat_line` is the index of the last line that has a
    /// repeated reading, such as a periodic status report.
    fn new(
        readings: Vec<FoundReading>,
        last_repeat_line: Option<usize>,
        configured_durations: &[f64],
        was_stopped: bool,
    ) -> SameLabelReadings {
        let reading = &readings[readings.len() - 1];
        let title = if let UnitPosition::InHeading(column) = &reading.unit_position {
            column.title.as_str()
        } else {
            ""
        };
        let nearest = reading
            .phrases()
            .pop()
            .map_or("", |phrase| &reading.text_before()[phrase]);
        let (label, nearest_label) = (
            reading.text_before().replace('_', " "),
            format!("{nearest} {title}").replace('_', " "),
        );
        let is_total = regex!(r"(?i)\b(tot|total|overall|combined|aggregate|final|summary|all)\b")
            .is_match(&label);
        let is_average = regex!(r"(?i)\b(avr|avg|average|mean|median)\b").is_match(&label);
        let is_conclusion =
            regex!(r"(?i)\b(finished|completed?|done|results?|benchmark|throughput)\b|\bscore\W*$")
                .is_match(&label);
        let is_about_errors = regex!(r"(?i)\b(err|fail|drop|reject|invalid|stale|timeout|warn)")
            .is_match(&nearest_label)
            || label.to_lowercase().contains("warning");
        let detail_words = regex!(
            r"(?ix)\b(max|min|maximum|minimum|peak|slowest|fastest|worst|std|stdd?ev|dev|jitter|p9\d|percentile|eta|left|remaining|uptime
            |load(ed|ing)?|init\w*|set\x20?up|start\w*|ready|compil\w+|build|warm\w*|dataset|bitrate|transfer|limit|target|interval
            |network|sys|system|user)\b"
        );
        let is_a_rating =
            regex!(r"(?i)\b(theoretical|nominal|rated|expected|resolution|granularity|will)\b")
                .is_match(&nearest_label);
        let ends_a_test_run = regex!(r"\b(passed|skipped|deselected)\b.* in\W*$").is_match(&label);
        let is_a_detail = detail_words.is_match(&nearest_label)
            || reading.kind.base_unit == "bit/s"
            || ends_a_test_run;
        // A program that runs for a configured duration reports about that duration however fast it
        // is, so such a time is not a result.
        let matches_configured_duration = |reading: &FoundReading| {
            let is_near =
                |configured: &f64| (1.0..1.05).contains(&(reading.number.value / configured));
            reading.kind.base_unit == "s" && configured_durations.iter().any(is_near)
        };
        let is_a_setting = readings.iter().all(matches_configured_duration);
        let follows_the_repeats =
            readings.len() == 1 && last_repeat_line.is_some_and(|last| last < reading.line_index);
        let points = [
            (reading.kind.is_speed, 6),
            (is_total, 4),
            (!is_total && (is_average || is_conclusion), 3),
            (follows_the_repeats && !was_stopped, 2),
            (
                was_stopped && readings.len() == 1 && last_repeat_line.is_some(),
                -12,
            ),
            (is_a_detail, -5),
            (is_a_setting, -5),
            (is_a_rating, -12),
            (is_about_errors, -20),
        ];
        let main_result_score = points
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, points)| points)
            .sum();
        SameLabelReadings {
            main_result_score,
            is_total_or_average: is_total || is_average,
            ends_a_test_run,
            readings,
        }
    }

    pub fn last(&self) -> &FoundReading {
        &self.readings[self.readings.len() - 1]
    }

    /// Returns whether this group is a summary of `row`, as `average of gzip` is of `gzip`.
    pub fn summarises(&self, row: &SameLabelReadings) -> bool {
        let words = stems(row.last().text_before());
        self.is_total_or_average
            && !words.is_empty()
            && stems(self.last().text_before()).contains(&words)
    }

    /// Returns whether the two groups' lines differ only in their leading words, as the rows of one
    /// list do, or are rows of a table with as many bars.
    pub fn has_same_layout_as(&self, other: &SameLabelReadings) -> bool {
        let layout = |reading: &FoundReading| match &reading.unit_position {
            UnitPosition::InHeading(column) => column.heading_pattern.clone(),
            UnitPosition::InLabel(unit) => stems(&reading.masked_line[unit.start..]),
            _ => stems(&reading.masked_line[reading.value_range.start..]),
        };
        let bars = |reading: &FoundReading| reading.masked_line.matches(['|', '│']).count();
        let (one, other) = (self.last(), other.last());
        // These are the words between a line's first number and its value, as in `get 50 ops in 2 s`.
        let wording = |it: &FoundReading| Some(stems(it.text_before().split_once(BLANK)?.1));
        let are_worded_alike =
            wording(one).is_some_and(|it| it.contains(' ')) && wording(one) == wording(other);
        let is_a_table_row = matches!(one.unit_position, UnitPosition::AfterValue(_))
            && matches!(other.unit_position, UnitPosition::AfterValue(_))
            && [one, other].iter().all(|it| {
                regex!(r"^[^|│]*\w\s*[|│]\s*$")
                    .is_match(it.text_before().trim_start_matches(['|', '│']))
            })
            && bars(one) > 1;
        // A column of speeds is one list, whatever each of them counts.
        let are_aligned_speeds = one.value_range.end == other.value_range.end
            && [one, other]
                .iter()
                .all(|it| it.kind.is_speed && it.text_before().contains("  "));
        (one.kind == other.kind || are_aligned_speeds)
            && one.same_kind_index_in_line == other.same_kind_index_in_line
            && bars(one) == bars(other)
            && (is_a_table_row || are_worded_alike || layout(one) == layout(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranked(output: &str, was_stopped: bool) -> Vec<SameLabelReadings> {
        ranked_groups(
            &Vec::from_iter(output.lines().map(String::from)),
            was_stopped,
        )
    }

    /// Returns the last value of each group of readings, the most likely result first.
    fn order(output: &str, was_stopped: bool) -> Vec<f64> {
        let groups = ranked(output, was_stopped);
        groups.iter().map(|it| it.last().number.value).collect()
    }

    #[test]
    fn totals_come_before_averages_speeds_times_details_and_errors() {
        // The lines are printed best first, since a tie would go to the later one.
        let output = "total: 1 H/s\nmean: 2 H/s\nhashing: 3 H/s\npeak: 4 H/s\n\
                  took: 5 s\nloading: 6 s\nerrors: 7 H/s";
        assert_eq!(order(output, false), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
        let is_a_result = ranked(output, false)
            .into_iter()
            .map(|it| it.main_result_score >= MIN_RESULT_SCORE);
        assert_eq!(
            Vec::from_iter(is_a_result),
            [true, true, true, true, true, false, false]
        );
    }

    #[test]
    fn a_tie_goes_to_the_later_line_its_first_value_or_a_tables_last_column() {
        assert_eq!(
            order("old: 1 H/s\nnew: 2 H/s, 3 H/s", false),
            [2.0, 3.0, 1.0]
        );
        assert_eq!(order("name  MB/s  GB/s\ncopy  4.5  5.5", false), [5.5, 4.5]);
    }

    #[test]
    fn repeats_form_one_group_and_a_reading_that_is_always_zero_forms_none() {
        let groups = ranked(
            "1 step: 5 H/s\nidle: 0 H/s\n2 Steps: 6 kH/s\nidle: 0 H/s",
            false,
        );
        assert_eq!(
            Vec::from_iter(groups.iter().map(|it| it.readings.len())),
            [2]
        );
    }

    #[test]
    fn a_closing_line_wins_only_if_the_program_ended_by_itself() {
        let output = "now: 1 H/s\nnow: 2 H/s\nsession: 3 H/s";
        assert_eq!(order(output, false), [3.0, 2.0]);
        assert_eq!(order(output, true), [2.0, 3.0]);
    }

    #[test]
    fn a_time_just_over_the_configured_duration_is_not_a_result() {
        let is_a_result = |took| {
            let groups = ranked(&format!("running for 10s\ntook {took}s"), false);
            groups[0].main_result_score >= MIN_RESULT_SCORE
        };
        assert_eq!([9.7, 10.2, 11.5].map(is_a_result), [true, false, true]);
    }
}
