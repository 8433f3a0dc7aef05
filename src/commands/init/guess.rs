//! Makes metrics of the likeliest figures, and keeps only those that read the output back rightly.

use super::draft::Metric;
use super::kind::kind_of;
use super::listen::shows_progress;
use super::patterns;
use super::rank::{self, Candidate, DOUBTFUL};
use super::spot::{Spot, UnitPlace};
use super::transcript::Transcript;
use crate::readers::{Role, are_settings, passing};
use crate::regex;
use regex::Regex;
use std::collections::{HashMap, HashSet};

const CANDIDATES_TRIED: usize = 12;
const RIVALS_SHOWN: usize = 3;
const FIGURES_A_LINE: usize = 6;
/// A figure that scores within this of the best might be the one that was meant.
const CLOSE: i32 = 1;
const FAR_APART: f64 = 1.25;

#[derive(Default)]
pub struct Guess {
    /// Empty if no figure looks like a result.
    pub metrics: Vec<Metric>,
    /// What else it might be. Empty if we are sure.
    pub rivals: Vec<Metric>,
    /// How often the first was printed.
    pub reports: usize,
    /// The least and the most of them, if they are pooled although they lie far apart.
    pub wide_range: Option<(f64, f64)>,
}

pub fn guess(transcript: &Transcript) -> Guess {
    let all = rank::candidates(&transcript.lines, transcript.was_stopped);
    let mut guess = Guess::default();
    let mut best: Option<&Candidate> = None;
    let mut lines_read = HashSet::new();
    let mut tried = 0;
    for candidate in &all {
        if lines_read.contains(&candidate.last().line_index) {
            continue;
        }
        tried += 1;
        if tried > CANDIDATES_TRIED || guess.rivals.len() == RIVALS_SHOWN {
            break;
        }
        let Some((metric, spots)) = metric_for(candidate, &all, transcript) else {
            continue;
        };
        lines_read.extend(spots.iter().map(|spot| spot.line_index));
        match best {
            None if candidate.score >= DOUBTFUL => {
                best = Some(candidate);
                guess.reports = candidate.spots.len();
                guess.wide_range = wide_range(candidate, &metric, transcript);
                guess.metrics.push(metric);
                guess.metrics.extend(beside(candidate, &all, transcript));
            }
            Some(best) if candidate.score + CLOSE < best.score => break,
            _ => guess.rivals.push(metric),
        }
    }
    guess
}

fn wide_range(best: &Candidate, metric: &Metric, transcript: &Transcript) -> Option<(f64, f64)> {
    let values = || best.spots.iter().map(|spot| spot.number.value);
    let (least, most) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
    let is_pooled = metric.reduce.is_none() && transcript.reads(metric)?.len() == 1;
    (is_pooled && !transcript.was_stopped && most > FAR_APART * least).then_some((least, most))
}

/// Its line's other speeds of that kind, such as a compressor's speed of decompression.
fn beside(best: &Candidate, all: &[Candidate], transcript: &Transcript) -> Vec<Metric> {
    let spot = best.last();
    let is_beside = |other: &&Candidate| {
        let it = other.last();
        it.kind == spot.kind
            && best.spots.iter().any(|own| own.line_index == it.line_index)
            && it.ordinal != spot.ordinal
            && other.score >= best.score
    };
    // `22.9GiB/s (24.6GB/s)` says one thing twice, and what follows is detail.
    let is_another = |other: &&Candidate| !other.last().before().ends_with("\0 (");
    let is_wanted = spot.kind.is_speed && !matches!(spot.place, UnitPlace::InHeading(_));
    let others = all
        .iter()
        .filter(is_beside)
        .take_while(is_another)
        .take(if is_wanted { FIGURES_A_LINE - 1 } else { 0 });
    let numbered = |other: &Candidate| {
        let (metric, _) = metric_for(other, all, transcript)?;
        Some(Metric {
            name: Some(format!(
                "{}-{}",
                metric.name.as_deref()?,
                other.last().ordinal + 1
            )),
            ..metric
        })
    };
    others.filter_map(numbered).collect()
}

/// Also the figures that it reads.
fn metric_for<'c>(
    candidate: &'c Candidate,
    all: &'c [Candidate],
    transcript: &Transcript,
) -> Option<(Metric, Vec<&'c Spot>)> {
    let own: Vec<&Spot> = candidate.spots.iter().collect();
    let is_a_row = |other: &&Candidate| {
        other.is_laid_out_as(candidate)
            && (other.score >= DOUBTFUL || other.spots.len() == own.len())
    };
    let mut rows: Vec<&Candidate> = all.iter().filter(is_a_row).collect();
    let has_a_summary = |row: &&Candidate| rows.iter().any(|other| other.sums_up(row));
    if rows.iter().filter(|row| !row.is_summary).all(has_a_summary) {
        rows.retain(|row| row.is_summary);
    }
    // A list may have a row that is called `mean`.
    let summaries = rows.iter().filter(|row| row.is_summary).count();
    let sums_up = candidate.is_summary && summaries <= 2;
    let is_a_list = !sums_up && (rows.len() > 1 || differ_in_a_setting(&own, transcript));
    let rows: Vec<&Spot> = rows.iter().flat_map(|row| &row.spots).collect();
    if is_a_list && let Some(metric) = as_rows(candidate.last(), &rows, transcript) {
        return Some((metric, rows));
    }
    let metric = as_one_row(candidate.last(), &own, transcript)
        .or_else(|| as_rows(candidate.last(), &own, transcript))?;
    Some((metric, own))
}

/// Such as `size 1024` and `size 2048`, but not `run 1` and `run 2`.
fn differ_in_a_setting(spots: &[&Spot], transcript: &Transcript) -> bool {
    let first_number = |spot: &&Spot| {
        let label =
            passing().replace_all(&transcript.lines[spot.line_index][..spot.value.start], " ");
        let number = regex!(r"[0-9][0-9.]*").find(&label)?;
        let role = Role::after(&label[..number.start()]);
        Some((role, number.as_str().parse::<u64>().ok()?))
    };
    let Some((roles, numbers)) = spots
        .iter()
        .map(first_number)
        .collect::<Option<(Vec<_>, Vec<_>)>>()
    else {
        return false;
    };
    !transcript.was_stopped && numbers.len() > 1 && roles[0].are_settings(&numbers)
}

fn bare(spot: &Spot, pattern: String, transcript: &Transcript) -> Metric {
    Metric {
        name: Some(if spot.kind.is_speed { "speed" } else { "time" }.to_owned()),
        pattern: Some(pattern),
        section: if let UnitPlace::InHeading(column) = &spot.place {
            Some(column.section.clone())
        } else {
            None
        },
        unit: patterns::fixed_unit(spot),
        example: Some(transcript.lines[spot.line_index].clone()),
        ..Metric::default()
    }
}

fn as_one_row(spot: &Spot, spots: &[&Spot], transcript: &Transcript) -> Option<Metric> {
    let pattern = patterns::for_one_row(spot)
        .into_iter()
        .find(|it| names_read(it, spots, transcript).is_some())?;
    let metric = bare(spot, pattern, transcript);
    let metric = Metric {
        name: name_of(spot).or(metric.name.clone()),
        ..metric
    };
    if transcript.reads(&metric).is_some() {
        return Some(Metric {
            reduce: ends_in_its_result(spots, transcript).then_some("last"),
            ..metric
        });
    }
    let headings = transcript.lines[..spot.line_index]
        .iter()
        .rev()
        .filter(|line| !line.trim().is_empty())
        .take(4);
    let mut under_headings = headings
        .flat_map(|heading| patterns::for_headings(heading))
        .map(|section| Metric {
            section: Some(section),
            ..metric.clone()
        });
    under_headings.find(|metric| {
        transcript
            .reads(metric)
            .is_some_and(|names| names.len() > 1 && names.iter().all(|name| is_lasting(name)))
    })
}

fn as_rows(spot: &Spot, spots: &[&Spot], transcript: &Transcript) -> Option<Metric> {
    let labels = spots
        .iter()
        .filter_map(|spot| Some(&spot.before()[spot.phrases().first()?.clone()]));
    let mut labels = Vec::from_iter(indexmap::IndexSet::<&str>::from_iter(labels));
    labels.sort_by_key(|label| std::cmp::Reverse(label.len()));
    let mut fitting: Vec<(usize, String)> = Vec::new();
    for pattern in patterns::for_rows(spot, &labels) {
        if let Some(names) = names_read(&pattern, spots, transcript)
            .filter(|names| names.iter().all(|name| is_lasting(name)))
        {
            fitting.push((HashSet::<&str>::from_iter(names).len(), pattern));
        }
    }
    // The more rows it tells apart, the fewer it pools.
    fitting.sort_by_key(|(rows, _)| std::cmp::Reverse(*rows));
    let mut metrics = fitting
        .into_iter()
        .filter(|(rows, _)| *rows > 1)
        .map(|(_, pattern)| bare(spot, pattern, transcript));
    metrics.find(|metric| transcript.reads(metric).is_some())
}

/// Whether the next run will print the same name.
fn is_lasting(name: &str) -> bool {
    let mut numbers = regex!(r"\b[0-9]+(?:[.,][0-9]+)*").find_iter(name);
    let is_measured = regex!(r"[0-9] ?(?:%|[nµum]?s\b|\pL*/s)").is_match(name);
    !passing().is_match(name)
        && !is_measured
        && numbers.all(|it| {
            it.as_str()
                .parse()
                .is_ok_and(|number| are_settings(&[number]))
        })
}

/// The name of each of `spots`, if the pattern reads all of them and nothing else.
fn names_read<'t>(
    pattern: &str,
    spots: &[&Spot],
    transcript: &'t Transcript,
) -> Option<Vec<&'t str>> {
    let pattern = Regex::new(pattern).ok()?;
    let wanted: HashMap<usize, &Spot> = spots.iter().map(|spot| (spot.line_index, *spot)).collect();
    let mut names = Vec::new();
    for (index, line) in transcript.lines.iter().enumerate() {
        if let Some(spot) = wanted.get(&index) {
            let found = pattern
                .captures(line)
                .filter(|it| it.name("value").is_some_and(|it| it.range() == spot.value))?;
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

/// Figures that only grow, or that come with the share of the work done, are about all the work so far.
fn ends_in_its_result(spots: &[&Spot], transcript: &Transcript) -> bool {
    let only_grow = spots
        .windows(2)
        .all(|two| two[0].number.value <= two[1].number.value);
    let shows_progress = spots
        .iter()
        .all(|spot| shows_progress(&transcript.lines[spot.line_index]));
    !transcript.was_stopped && spots.len() > 1 && ((only_grow && spots.len() > 3) || shows_progress)
}

fn name_of(spot: &Spot) -> Option<String> {
    let phrases = spot.phrases();
    let label = if matches!(spot.place, UnitPlace::InLabel(_)) {
        phrases.last()
    } else {
        phrases.first()
    }?;
    let words = regex!(r"\pL[\pL\pN]*")
        .find_iter(&spot.before()[label.clone()])
        .map(|word| word.as_str());
    let is_a_time_unit = |word: &str| !spot.kind.is_speed && kind_of(word).is_some();
    let words: Vec<&str> = words
        .filter(|word| !["in", "of", "at"].contains(word) && !is_a_time_unit(word))
        .take(3)
        .collect();
    (!words.is_empty()).then(|| words.join("-").to_lowercase())
}
