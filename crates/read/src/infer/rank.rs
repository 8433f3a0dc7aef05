//! Ranks the speeds and times in a program's output by how likely each is to be its main result.
//! `bench init` uses the ranking to choose what to measure. The scores are heuristics based on the
//! nearby words: "total" counts in favour, for example, and "warm-up" or "error" against.

use super::kind::Kind;
use super::spelling::stems;
use super::spot::{Spot, Spotter, UnitPlace};
use bench_core::regex;
use indexmap::IndexMap;

/// All occurrences of one speed or time in a program's output, recognised by having the same label.
/// The score says how likely it is to be the program's main result.
pub struct Candidate {
    pub spots: Vec<Spot>,
    pub score: i32,
    pub is_summary: bool,
}

/// A speed or time that scores below this is more likely to be a setting or a detail than the
/// program's result.
pub const DOUBTFUL: i32 = 0;

/// Returns the key that identifies repeats of the same reading across lines: the words before it,
/// its kind of unit, and its position among the line's readings of that kind.
pub fn wording(reading: &Spot) -> (String, Kind, usize) {
    (
        stems(reading.before()),
        reading.kind.clone(),
        reading.ordinal,
    )
}

/// Finds the speeds and times in `lines`, groups the repeats of each, and sorts the groups so that
/// the most likely result comes first.
pub fn candidates(lines: &[String], was_stopped: bool) -> Vec<Candidate> {
    let mut spotter = Spotter::default();
    let mut by_wording: IndexMap<_, Vec<Spot>> = IndexMap::new();
    for (index, line) in lines.iter().enumerate() {
        for reading in spotter.line(index, line) {
            by_wording
                .entry(wording(&reading))
                .or_default()
                .push(reading);
        }
    }
    by_wording.retain(|_, readings| readings.iter().any(|reading| reading.number.value > 0.0));
    let repeated = by_wording.values().filter(|readings| readings.len() > 1);
    let last_report = repeated
        .flat_map(|readings| readings.last())
        .map(|reading| reading.line_index)
        .max();
    let all = by_wording.values().flatten();
    let configured_durations =
        Vec::from_iter(all.filter(|it| is_a_set_time(it)).map(|it| it.number.value));
    let mut groups: Vec<Candidate> = by_wording
        .into_values()
        .map(|readings| Candidate::new(readings, last_report, &configured_durations, was_stopped))
        .collect();
    // Break ties in favour of later lines, as programs print their conclusion last. Within a line,
    // prefer the first value, or in a table the last column.
    groups.sort_by_key(|it| {
        let reading = it.last();
        let place = if matches!(reading.place, UnitPlace::InHeading(_)) {
            -(reading.value.start as i64)
        } else {
            reading.value.start as i64
        };
        (-it.score, std::cmp::Reverse(reading.line_index), place)
    });
    groups
}

/// Returns whether the reading announces how long the program was told to run, as in
/// `running for 10s` or `a 1 second run`.
fn is_a_set_time(reading: &Spot) -> bool {
    let number = reading.number;
    let is_round = number.step >= 1.0 && (number.value <= 10.0 || number.value % 10.0 == 0.0);
    let is_announced = regex!(r"(?i)\b(for|running|every|duration|run)[\W_]*$")
        .is_match(reading.before())
        || regex!(r"(?i)^\W*(run|test)\b").is_match(&reading.words[reading.value.end..]);
    reading.kind.base == "s" && is_round && is_announced
}

impl Candidate {
    fn new(
        readings: Vec<Spot>,
        last_report: Option<usize>,
        configured_durations: &[f64],
        was_stopped: bool,
    ) -> Candidate {
        let reading = &readings[readings.len() - 1];
        let title = if let UnitPlace::InHeading(column) = &reading.place {
            column.title.as_str()
        } else {
            ""
        };
        let nearest = reading
            .phrases()
            .pop()
            .map_or("", |phrase| &reading.before()[phrase]);
        let (label, nearest_label) = (
            reading.before().replace('_', " "),
            format!("{nearest} {title}").replace('_', " "),
        );
        let is_total = regex!(r"(?i)\b(tot|total|overall|combined|aggregate|final|summary|all)\b")
            .is_match(&label);
        let is_typical = regex!(r"(?i)\b(avr|avg|average|mean|median)\b").is_match(&label);
        let concludes =
            regex!(r"(?i)\b(finished|completed?|done|results?|benchmark|throughput)\b|\bscore\W*$")
                .is_match(&label);
        let is_about_errors = regex!(r"(?i)\b(err|fail|drop|reject|invalid|stale|timeout|warn)")
            .is_match(&nearest_label)
            || label.to_lowercase().contains("warning");
        let is_a_detail = regex!(
            r"(?ix)\b(max|min|maximum|minimum|peak|slowest|fastest|worst|std|stdd?ev|dev|jitter|p9\d|percentile|eta|left|remaining|uptime
            |load(ed|ing)?|init\w*|set\x20?up|start\w*|ready|compil\w+|build|warm\w*|dataset|bitrate|transfer|limit|target|interval
            |theoretical|expected|network|sys|system|user)\b"
        );
        let is_a_detail = is_a_detail.is_match(&nearest_label) || reading.kind.base == "bit/s";
        // A program that runs for a configured duration reports about that duration however fast it
        // is, so such a time is no result.
        let matches_configured_duration = |reading: &Spot| {
            let is_near = |set: &f64| (1.0..1.05).contains(&(reading.number.value / set));
            reading.kind.base == "s" && configured_durations.iter().any(is_near)
        };
        let is_a_setting = readings.iter().all(matches_configured_duration);
        let follows_the_reports =
            readings.len() == 1 && last_report.is_some_and(|last| last < reading.line_index);
        let points = [
            (reading.kind.is_speed, 6),
            (is_total, 4),
            (!is_total && (is_typical || concludes), 3),
            (follows_the_reports && !was_stopped, 2),
            (
                was_stopped && readings.len() == 1 && last_report.is_some(),
                -12,
            ),
            (is_a_detail, -5),
            (is_a_setting, -5),
            (is_about_errors, -20),
        ];
        let score = points
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, points)| points)
            .sum();
        Candidate {
            score,
            is_summary: is_total || is_typical,
            spots: readings,
        }
    }

    pub fn last(&self) -> &Spot {
        &self.spots[self.spots.len() - 1]
    }

    /// Returns whether this group is a summary of `row`, as `average of gzip` is of `gzip`.
    pub fn sums_up(&self, row: &Candidate) -> bool {
        let words = stems(row.last().before());
        self.is_summary && !words.is_empty() && stems(self.last().before()).contains(&words)
    }

    /// Returns whether the two groups' lines differ only in their leading words, as the rows of one
    /// list do.
    pub fn is_laid_out_as(&self, other: &Candidate) -> bool {
        let layout = |reading: &Spot| match &reading.place {
            UnitPlace::InHeading(column) => column.section.clone(),
            UnitPlace::InLabel(unit) => stems(&reading.words[unit.start..]),
            _ => stems(&reading.words[reading.value.start..]),
        };
        let (one, other) = (self.last(), other.last());
        (&one.kind, one.ordinal) == (&other.kind, other.ordinal) && layout(one) == layout(other)
    }
}
