//! Shows the progress of a run while it measures. A terminal gets one line that is updated in
//! place. A log gets ordinary lines, which are rate-limited so that a long run does not flood it.

use crate::console::{self, LiveLine};
use bench_core::model::units::Scale;
use bench_core::model::{
    CellId, CellState, Change, Ending, Event, Launch, MAX_SIDES, Measurements, Plan, Purpose,
    Round, Schedule, SideId, Standing,
};
use bench_core::text;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// The number of launches that each get a log line. After these, at most one launch is logged per
/// `LOG_INTERVAL`.
const ALWAYS_LOGGED: usize = 60;
const LOG_EVERY: Duration = Duration::from_secs(2);

/// Turns the events of a running benchmark into progress messages.
#[derive(Default)]
pub struct Progress {
    live: LiveLine,
    /// The current estimate and the time left, as text to append to each progress line.
    standing: String,
    measured: usize,
    /// When a finished launch was last logged.
    logged: Option<Instant>,
    /// The cells in which at least one launch has started.
    cells: BTreeSet<CellId>,
    /// Whether a sweep's cells are taking turns round by round, in which case each progress line
    /// names its cell.
    is_racing: bool,
    /// The number of cells that were left when a sweep's round was last logged, and when that was.
    race_logged: Option<(usize, Instant)>,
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
                self.launching(measurements, cell, side, round, purpose);
            }
            Event::Standing(standing) => self.standing = so_far(standing, measurements),
            Event::Forecast(time) => {
                tracing::info!("the other cells should take about {}", text::duration(time))
            }
            Event::Race {
                rounds,
                cells_left,
                round_time,
            } => self.race(rounds, cells_left, round_time),
            Event::Changed(Change::Restart(_)) => {
                self.standing.clear();
                tracing::info!(
                    "later launches need a longer warm-up than the first, so the rounds start again"
                )
            }
            Event::Changed(Change::Launch(launch)) => self.finished(measurements, launch),
            Event::Changed(Change::Cell(_, state)) if !plan.spec.schedule.is_fixed() => {
                announce_window(state)
            }
            Event::Changed(Change::Failure(failure)) => tracing::error!("{}", failure.message),
            Event::Changed(_) => {}
        }
    }

    /// Logs the start of a sweep's next round, if the number of cells left has changed or
    /// `LOG_INTERVAL` has passed.
    fn race(&mut self, rounds: usize, cells_left: usize, round_time: Duration) {
        self.is_racing = true;
        let is_due = self
            .race_logged
            .is_none_or(|(cells, logged)| cells != cells_left || logged.elapsed() >= LOG_EVERY);
        if is_due {
            let (round, time) = (rounds + 1, text::duration(round_time));
            tracing::info!(
                "round {round}: {cells_left} in the race, which should take about {time}"
            );
            self.race_logged = Some((cells_left, Instant::now()));
        }
    }

    fn turn(&self, plan: &Plan, cell: CellId, round: Round, side: SideId) -> String {
        match plan.spec.schedule {
            Schedule::Fixed { repeats } => format!("run {round}/{repeats}, revision {side}"),
            _ if self.is_racing => format!(
                "run {round}, revision {side} at {}",
                plan.cells[cell].name()
            ),
            Schedule::Adaptive { .. } => format!("run {round}, revision {side}"),
        }
    }

    /// Logs a sweep's cell when its first launch starts.
    fn enter(&mut self, plan: &Plan, cell: CellId) {
        if self.cells.insert(cell) && plan.is_sweep() {
            self.is_racing = false;
            self.standing.clear();
            tracing::info!(
                "cell {}/{}: {}",
                cell.0 + 1,
                plan.cells.len(),
                plan.cells[cell].name()
            );
        }
    }

    fn launching(
        &self,
        measurements: &Measurements,
        cell: CellId,
        side: SideId,
        round: Round,
        purpose: Purpose,
    ) {
        let plan = &measurements.plan;
        if purpose == Purpose::Measure {
            self.live.set(&format!(
                "{}{}",
                self.turn(plan, cell, round, side),
                self.standing
            ));
        } else if purpose == Purpose::Trace {
            self.live
                .set_or_log(&format!("traced run {round}, revision {side}"));
        } else if (measurements.measured()).any(|it| (it.cell, it.side) == (cell, side)) {
            self.live.set_or_log(&format!(
                "revision {side}: an unmeasured launch, to watch its warm-up again"
            ));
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
            let value = match launch.samples.len() {
                rows if measurements.is_a_suite() => format!("{rows} rows"),
                _ => Scale::fitting(sample.value, &measurements.metrics[sample.metric].unit)
                    .show(sample.value),
            };
            tracing::info!(
                "{}: {value}{}",
                self.turn(plan, launch.cell, launch.round, launch.side),
                self.standing
            );
            self.logged = Some(Instant::now());
        }
    }
}

/// Formats the current estimate and the time left, for the end of a progress line. The estimate is
/// omitted for a suite, which one metric cannot represent, and after a recent value of 0, which
/// makes a percentage meaningless.
fn so_far(standing: Standing, measurements: &Measurements) -> String {
    let left = text::duration(Duration::from_secs(standing.time_left.as_secs()));
    let has_a_zero = || {
        measurements
            .launches
            .iter()
            .rev()
            .take(MAX_SIDES)
            .flat_map(|it| &it.samples)
            .any(|it| it.value == 0.0)
    };
    if measurements.is_a_suite() || has_a_zero() {
        return format!("; about {left} left");
    }
    format!(
        "; {} vs A so far {:+.2}% ±{:.2}, about {left} left",
        standing.side,
        standing.delta_pct,
        standing.interval.precision_pct()
    )
}

/// Logs the warm-up and the measured window that were chosen for a cell's launches.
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
