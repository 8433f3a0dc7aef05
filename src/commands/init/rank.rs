//! Puts a program's figures in the order in which a person would pick them.

use super::kind::Kind;
use super::spelling::stems;
use super::spot::{Spot, Spotter, UnitPlace};
use crate::regex;
use indexmap::IndexMap;

/// The readings that are worded alike.
pub struct Candidate {
    pub spots: Vec<Spot>,
    pub score: i32,
    pub is_summary: bool,
}

/// Below this, a figure is likelier a setting or a detail than a result.
pub const DOUBTFUL: i32 = 0;

/// What tells one figure from the others, in every line that reports it.
pub fn wording(spot: &Spot) -> (String, Kind, usize) {
    (stems(spot.before()), spot.kind.clone(), spot.ordinal)
}

/// The best first.
pub fn candidates(lines: &[String], was_stopped: bool) -> Vec<Candidate> {
    let mut spotter = Spotter::default();
    let mut by_wording: IndexMap<_, Vec<Spot>> = IndexMap::new();
    for (index, line) in lines.iter().enumerate() {
        for spot in spotter.line(index, line) {
            by_wording.entry(wording(&spot)).or_default().push(spot);
        }
    }
    by_wording.retain(|_, spots| spots.iter().any(|spot| spot.number.value > 0.0));
    let repeated = by_wording.values().filter(|spots| spots.len() > 1);
    let last_report = repeated
        .flat_map(|spots| spots.last())
        .map(|spot| spot.line_index)
        .max();
    let all = by_wording.values().flatten();
    let set_times = Vec::from_iter(all.filter(|it| is_a_set_time(it)).map(|it| it.number.value));
    let mut candidates: Vec<Candidate> = by_wording
        .into_values()
        .map(|spots| Candidate::new(spots, last_report, &set_times, was_stopped))
        .collect();
    // A conclusion comes last, and so does a table's.
    candidates.sort_by_key(|it| {
        let spot = it.last();
        let place = if matches!(spot.place, UnitPlace::InHeading(_)) {
            -(spot.value.start as i64)
        } else {
            spot.value.start as i64
        };
        (-it.score, std::cmp::Reverse(spot.line_index), place)
    });
    candidates
}

/// `running for 10s`, or `a 1 second run`.
fn is_a_set_time(spot: &Spot) -> bool {
    let number = spot.number;
    let is_round = number.step >= 1.0 && (number.value <= 10.0 || number.value % 10.0 == 0.0);
    let is_announced = regex!(r"(?i)\b(for|running|every|duration|run)[\W_]*$")
        .is_match(spot.before())
        || regex!(r"(?i)^\W*(run|test)\b").is_match(&spot.words[spot.value.end..]);
    spot.kind.base == "s" && is_round && is_announced
}

impl Candidate {
    fn new(
        spots: Vec<Spot>,
        last_report: Option<usize>,
        set_times: &[f64],
        was_stopped: bool,
    ) -> Candidate {
        let spot = &spots[spots.len() - 1];
        let title = if let UnitPlace::InHeading(column) = &spot.place {
            column.title.as_str()
        } else {
            ""
        };
        let nearest = spot
            .phrases()
            .pop()
            .map_or("", |phrase| &spot.before()[phrase]);
        let (label, own_label) = (
            spot.before().replace('_', " "),
            format!("{nearest} {title}").replace('_', " "),
        );
        let is_total = regex!(r"(?i)\b(tot|total|overall|combined|aggregate|final|summary|all)\b")
            .is_match(&label);
        let is_typical = regex!(r"(?i)\b(avr|avg|average|mean|median)\b").is_match(&label);
        let concludes =
            regex!(r"(?i)\b(finished|completed?|done|results?|benchmark|throughput)\b|\bscore\W*$")
                .is_match(&label);
        let is_trouble = regex!(r"(?i)\b(err|fail|drop|reject|invalid|stale|timeout|warn)")
            .is_match(&own_label)
            || label.to_lowercase().contains("warning");
        let is_a_detail = regex!(
            r"(?ix)\b(max|min|maximum|minimum|peak|slowest|fastest|worst|std|stdd?ev|dev|jitter|p9\d|percentile|eta|left|remaining|uptime
            |load(ed|ing)?|init\w*|set\x20?up|start\w*|ready|compil\w+|build|warm\w*|dataset|bitrate|transfer|limit|target|interval
            |theoretical|expected|network|sys|system|user)\b"
        );
        let is_a_detail = is_a_detail.is_match(&own_label) || spot.kind.base == "bit/s";
        // A run of a set length reports that length, however fast it is.
        let is_as_set = |spot: &Spot| {
            let is_near = |set: &f64| (1.0..1.05).contains(&(spot.number.value / set));
            spot.kind.base == "s" && set_times.iter().any(is_near)
        };
        let is_a_setting = spots.iter().all(is_as_set);
        let follows_the_reports =
            spots.len() == 1 && last_report.is_some_and(|last| last < spot.line_index);
        let points = [
            (spot.kind.is_speed, 6),
            (is_total, 4),
            (!is_total && (is_typical || concludes), 3),
            (follows_the_reports && !was_stopped, 2),
            (
                was_stopped && spots.len() == 1 && last_report.is_some(),
                -12,
            ),
            (is_a_detail, -5),
            (is_a_setting, -5),
            (is_trouble, -20),
        ];
        let score = points
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, points)| points)
            .sum();
        Candidate {
            score,
            is_summary: is_total || is_typical,
            spots,
        }
    }

    pub fn last(&self) -> &Spot {
        &self.spots[self.spots.len() - 1]
    }

    /// As `average of gzip` does `gzip`.
    pub fn sums_up(&self, row: &Candidate) -> bool {
        let words = stems(row.last().before());
        self.is_summary && !words.is_empty() && stems(self.last().before()).contains(&words)
    }

    /// Whether the two differ only in the words that start their lines, as rows of one list do.
    pub fn is_laid_out_as(&self, other: &Candidate) -> bool {
        let layout = |spot: &Spot| match &spot.place {
            UnitPlace::InHeading(column) => column.section.clone(),
            UnitPlace::InLabel(unit) => stems(&spot.words[unit.start..]),
            _ => stems(&spot.words[spot.value.start..]),
        };
        let (one, other) = (self.last(), other.last());
        (&one.kind, one.ordinal) == (&other.kind, other.ordinal) && layout(one) == layout(other)
    }
}
