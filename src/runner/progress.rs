//! Progress: a live line on a terminal, and plain lines in a log.

use crate::console::{self, LiveLine};
use crate::measure::Event;
use crate::record::{self, Change, Ending, Launch, Record, letter};
use crate::text;
use crate::units::Scale;
use std::time::{Duration, Instant};

/// After so many launches a log gets a line only now and then.
const ALWAYS_LOGGED: usize = 60;
const LOG_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Progress {
    live: LiveLine,
    round: usize,
    standing: String,
    logged: Option<Instant>,
    cell: Option<usize>,
}

impl Progress {
    pub fn show(&mut self, record: &Record, event: &Event) {
        match event {
            Event::Launching { cell, side, round } => {
                if self.cell.replace(*cell) != Some(*cell) && record.is_sweep() {
                    self.standing.clear();
                    tracing::info!("cell {}/{}: {}", cell + 1, record.cells.len(), record.cells[*cell].name());
                }
                self.round = round.unwrap_or_default();
                match round {
                    Some(_) => self.live.set(&format!("{}{}", self.turn(record, *side), self.standing)),
                    None => self.note(&format!("revision {}: a first launch, to fill its caches", letter(*side))),
                }
            }
            Event::Standing(standing) => {
                let (candidate, half) = (letter(standing.side), standing.interval.precision_pct());
                let left = text::duration(Duration::from_secs(standing.time_left.as_secs()));
                self.standing =
                    format!("; {candidate} vs A so far {:+.2}% ±{half:.2}, about {left} left", standing.delta_pct);
            }
            Event::Forecast(least, likely) => {
                tracing::info!(
                    "the other cells should take about {}, and at least {}",
                    text::duration(*likely),
                    text::duration(*least)
                );
            }
            Event::Changed(Change::Launch(launch)) => self.finished(record, launch),
            Event::Changed(Change::Cell(_, cell))
                if cell.ending == Ending::Unfinished && record.settings.repeats.is_none() =>
            {
                if let Some((warmup, window)) = cell.warmup_s.zip(cell.window_s) {
                    let tuned = if cell.tuned.is_empty() {
                        String::new()
                    } else {
                        format!(", with {}", record::assignments(&cell.tuned))
                    };
                    tracing::info!(
                        "each launch: {} dropped, {} measured{tuned}",
                        text::seconds(warmup),
                        text::seconds(window)
                    );
                }
            }
            Event::Changed(Change::Failure(failure)) => tracing::error!("{}", failure.message),
            Event::Changed(_) => {}
        }
    }

    fn note(&self, line: &str) {
        if console::is_live() { self.live.set(line) } else { tracing::info!("{line}") }
    }

    fn turn(&self, record: &Record, side: usize) -> String {
        let of = record.settings.repeats.map(|repeats| format!("/{repeats}")).unwrap_or_default();
        format!("run {}{of}, revision {}", self.round, letter(side))
    }

    fn finished(&mut self, record: &Record, launch: &Launch) {
        let is_due =
            record.launches.len() <= ALWAYS_LOGGED || self.logged.is_none_or(|logged| logged.elapsed() >= LOG_EVERY);
        let is_wanted = record.settings.repeats.is_some() || !console::is_live();
        if let Some(sample) = launch.samples.first().filter(|_| is_due && is_wanted) {
            let value = Scale::fitting(sample.value, &record.metrics[sample.metric].unit).show(sample.value);
            tracing::info!("{}: {value}{}", self.turn(record, launch.side), self.standing);
            self.logged = Some(Instant::now());
        }
    }
}
