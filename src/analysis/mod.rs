//! From a record's launches to its results.

mod conclusion;
mod hardware;
mod trust;

use crate::record::{self, Comparison, Launch, Record, Sample, Status, Summary, letter};
use crate::stats::{self, Estimate, Pairs, Point, Verdict};

/// Drift below this is in every run, and not worth a line.
const NOTABLE_DRIFT_PCT: f64 = 1.0;

/// One candidate against A, on one metric in one cell.
struct Case<'a> {
    record: &'a Record,
    cell: usize,
    metric: usize,
    side: usize,
    /// The launches of A and of the candidate, with their places in the cell's order.
    samples: Vec<(usize, &'a Launch, &'a Sample)>,
    /// How long one launch of every side takes.
    round_s: f64,
}

pub fn point(position: usize, sample: &Sample) -> Point {
    let counting_variance = sample.events.map_or(0.0, |events| 1.0 / events.max(1) as f64);
    Point { position, log_value: sample.value.ln(), step: sample.step, counting_variance }
}

/// Fills in `results`, and the warnings that concern the whole run.
pub fn conclude(record: &mut Record) {
    let mut results = Vec::new();
    for (cell, launches) in record.launches_by_cell().iter().enumerate() {
        if record.has_failed(0, cell) {
            continue;
        }
        let mut by_side = vec![Vec::new(); record.sides.len()];
        for (position, launch) in launches.iter().enumerate() {
            by_side[launch.side].push((position, *launch));
        }
        let round_s = launches.iter().map(|launch| launch.seconds).sum::<f64>() / by_side[0].len().max(1) as f64;
        for side in (1..record.sides.len()).filter(|side| !record.has_failed(*side, cell)) {
            let mut both = [by_side[0].as_slice(), &by_side[side]].concat();
            both.sort_by_key(|(position, _)| *position);
            for metric in 0..record.metrics.len() {
                let samples =
                    both.iter().filter_map(|&(position, launch)| Some((position, launch, launch.sample(metric)?)));
                results.extend(Case { record, cell, metric, side, samples: samples.collect(), round_s }.compare());
            }
        }
    }
    results.sort_by_key(|result| (result.cell, result.metric, result.side));
    record.results = results;
    let warnings = hardware::warnings(record).into_iter().chain(skipped_readings(record)).collect::<Vec<_>>();
    record.warnings.extend(warnings);
}

fn never_varies(result: &Comparison) -> Option<String> {
    let (a, b) = (result.a, result.b);
    (a.launches > 2 && a.median == b.median && a.spread_pct.max(b.spread_pct) == 0.0)
        .then(|| "every launch gave the very same figure; check with `bench try` that it is a measurement".to_owned())
}

fn skipped_readings(record: &Record) -> impl Iterator<Item = String> {
    (0..record.sides.len()).filter_map(|side| {
        let skipped: u64 =
            record.launches.iter().filter(|launch| launch.side == side).map(|launch| launch.skipped).sum();
        (skipped > 0)
            .then(|| format!("skipped {skipped} of {}'s readings that were 0, inf or not a number", letter(side)))
    })
}

impl<'a> Case<'a> {
    fn metric(&self) -> &'a record::Metric {
        &self.record.metrics[self.metric]
    }

    fn of_side(&self, side: usize) -> impl Iterator<Item = &(usize, &'a Launch, &'a Sample)> {
        self.samples.iter().filter(move |(_, launch, _)| launch.side == side)
    }

    fn values(&self, side: usize) -> Vec<f64> {
        self.of_side(side).map(|(_, _, sample)| sample.value).collect()
    }

    /// The candidate against A in whatever `figure` takes from a sample.
    fn estimate(&self, figure: impl Fn(&Sample) -> Option<f64>) -> Option<Estimate> {
        let mut pairs = Pairs::default();
        for &(position, launch, sample) in &self.samples {
            let Some(value) = figure(sample) else { continue };
            let point = point(position, &Sample { value, ..*sample });
            if launch.side == 0 { pairs.push_baseline(point) } else { pairs.push_candidate(point) }
        }
        pairs.estimate()
    }

    fn compare(&self) -> Option<Comparison> {
        let settings = &self.record.settings;
        let estimate = self.estimate(|sample| Some(sample.value))?;
        let [a, b] = [0, self.side].map(|side| {
            let values = self.values(side);
            Summary { spread_pct: stats::spread_pct(&values), launches: values.len(), median: stats::median(values) }
        });
        let delta_pct = match settings.repeats {
            Some(_) => (b.median / a.median - 1.0) * 100.0,
            None => stats::percent(estimate.log_ratio),
        };
        let interval = self.record.confidence().interval(&estimate).map(|interval| interval.widened_to(delta_pct));
        let verdict = Verdict::of(interval, self.metric().better, settings.margin_pct);
        let (cell, metric, side) = (self.cell, self.metric, self.side);
        let decimals = crate::report::percent::decimals_for(interval, settings.repeats.is_none());
        let (conclusion, notes, warnings) = Default::default();
        let mut result = Comparison {
            cell,
            metric,
            side,
            a,
            b,
            delta_pct,
            interval,
            decimals,
            verdict,
            conclusion,
            notes,
            warnings,
        };

        result.warnings.extend(self.odd_launches().chain(self.drift()).chain(never_varies(&result)));
        result.notes.extend(conclusion::precision_reached(self, &result));
        result.notes.extend(hardware::work_per_joule(self));
        result.notes.extend(trust::match_checks(self));
        let unsettled = trust::unsettled(self, &mut result);
        result.warnings.extend(self.within_spread(&result));
        let untimed = trust::timer(self, &mut result);
        result.conclusion = match untimed.or(unsettled) {
            Some(reason) => {
                result.verdict = Verdict::Unreliable;
                reason
            }
            // A person chose when to stop, perhaps for what the interval showed.
            None if self.record.status == Status::Partial => {
                result.verdict = Verdict::Inconclusive;
                "The run was cut short, so these figures are provisional.".to_owned()
            }
            None => conclusion::sentence(self, &result, &estimate),
        };
        Some(result)
    }

    fn odd_launches(&self) -> impl Iterator<Item = String> {
        [0, self.side].into_iter().filter_map(|side| {
            let values = self.values(side);
            let (odd, middle) = (stats::odd_ones(&values), stats::median(values.iter().copied()));
            let describe =
                |index: &usize| format!("run {} ({:+.1}%)", index + 1, (values[*index] / middle - 1.0) * 100.0);
            let listed = odd.iter().take(3).map(describe).collect::<Vec<_>>().join(", ");
            let more = if odd.len() > 3 { format!(" and {} more", odd.len() - 3) } else { String::new() };
            (!odd.is_empty()).then(|| format!("odd against {}'s median, and kept: {listed}{more}", letter(side)))
        })
    }

    fn drift(&self) -> Option<String> {
        let points =
            |side| self.of_side(side).map(|(position, _, sample)| (*position as f64, sample.value.ln())).collect();
        let drift_pct = stats::percent(stats::drift(&[points(0), points(self.side)])?);
        (drift_pct.abs() >= NOTABLE_DRIFT_PCT)
            .then(|| format!("both sides drifted by {drift_pct:+.1}% over the run; the interval allows for it"))
    }

    /// The spread grows with the number of launches, so on the adaptive schedule it only explains a lack of verdict.
    fn within_spread(&self, result: &Comparison) -> Option<String> {
        let spread = result.a.spread_pct.max(result.b.spread_pct);
        let applies = self.record.settings.repeats.is_some() || result.verdict == Verdict::Inconclusive;
        let advice = match result.verdict {
            Verdict::Inconclusive => "so it may be noise",
            _ => "so go by the interval, not by single runs",
        };
        (applies && result.a.launches > 1 && result.delta_pct.abs() <= spread).then(|| {
            format!("the difference is no larger than the spread between one side's runs ({spread:.1}%), {advice}")
        })
    }
}
