//! Progress: a live line on a terminal, and plain lines in a log.

use crate::console::{self, LiveLine};
use crate::model::units::Scale;
use crate::model::{
    CellId, CellState, Change, Ending, Event, Launch, Measurements, Plan, Purpose, Round, Schedule,
    SideId, Standing,
};
use crate::text;
use std::time::{Duration, Instant};

/// After so many launches a log gets a line only now and then.
const ALWAYS_LOGGED: usize = 60;
const LOG_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Progress {
    live: LiveLine,
    standing: String,
    measured: usize,
    logged: Option<Instant>,
    cell: Option<CellId>,
}

impl Progress {
    pub fn show(&mut self, measurements: &Measurements, event: &Event) {
        let plan = &measurements.plan;
        match *event {
            Event::Launching {
                cell,
                side,
                round,
                purpose,
            } => {
                self.enter(plan, cell);
                self.launching(plan, side, round, purpose);
            }
            Event::Standing(standing) => self.standing = so_far(standing),
            Event::Forecast { at_least, likely } => tracing::info!(
                "the other cells should take about {}, and at least {}",
                text::duration(likely),
                text::duration(at_least)
            ),
            Event::Changed(Change::Launch(launch)) => self.finished(measurements, launch),
            Event::Changed(Change::Cell(_, state)) if !plan.spec.schedule.is_fixed() => {
                announce_window(state)
            }
            Event::Changed(Change::Failure(failure)) => tracing::error!("{}", failure.message),
            Event::Changed(_) => {}
        }
    }

    fn enter(&mut self, plan: &Plan, cell: CellId) {
        if self.cell.replace(cell) != Some(cell) && plan.is_sweep() {
            self.standing.clear();
            tracing::info!(
                "cell {}/{}: {}",
                cell.0 + 1,
                plan.cells.len(),
                plan.cells[cell].name()
            );
        }
    }

    fn launching(&self, plan: &Plan, side: SideId, round: Round, purpose: Purpose) {
        if purpose == Purpose::Measure {
            self.live
                .set(&format!("{}{}", turn(plan, round, side), self.standing));
        } else {
            self.live.set_or_log(&format!(
                "revision {side}: a first launch, to fill its caches"
            ));
        }
    }

    fn finished(&mut self, measurements: &Measurements, launch: &Launch) {
        let Some(sample) = launch.samples.first() else {
            return;
        };
        self.measured += 1;
        let plan = &measurements.plan;
        let is_due = self.measured <= ALWAYS_LOGGED
            || self
                .logged
                .is_none_or(|logged| logged.elapsed() >= LOG_EVERY);
        if is_due && (plan.spec.schedule.is_fixed() || !console::is_live()) {
            let value = Scale::fitting(sample.value, &measurements.metrics[sample.metric].unit)
                .show(sample.value);
            tracing::info!(
                "{}: {value}{}",
                turn(plan, launch.round, launch.side),
                self.standing
            );
            self.logged = Some(Instant::now());
        }
    }
}

fn turn(plan: &Plan, round: Round, side: SideId) -> String {
    match plan.spec.schedule {
        Schedule::Fixed { repeats } => format!("run {round}/{repeats}, revision {side}"),
        Schedule::Adaptive { .. } => format!("run {round}, revision {side}"),
    }
}

fn so_far(standing: Standing) -> String {
    format!(
        "; {} vs A so far {:+.2}% ±{:.2}, about {} left",
        standing.side,
        standing.delta_pct,
        standing.interval.precision_pct(),
        text::duration(Duration::from_secs(standing.time_left.as_secs()))
    )
}

fn announce_window(state: &CellState) {
    if let (Ending::Unfinished, Some(warmup), Some(window)) =
        (state.ending, state.warmup_s, state.window_s)
    {
        let tuned = if state.tuned.is_empty() {
            String::new()
        } else {
            format!(", with {}", state.tuned)
        };
        tracing::info!(
            "each launch: {} dropped, {} measured{tuned}",
            text::seconds(warmup),
            text::seconds(window)
        );
    }
}
