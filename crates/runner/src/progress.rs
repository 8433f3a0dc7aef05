//! Shows the progress of a run while it measures. A terminal gets one line that is updated in
//! place. A log gets a line now and then, or one for each launch with `--verbose`.

use crate::console::{self, TerminalStatusLine};
use bench_core::model::units::DisplayScale;
use bench_core::model::{
    CellEnding, CellId, CellState, Launch, LaunchPurpose, MAX_SIDES, MeasurementUpdate,
    Measurements, Plan, ProvisionalResult, Round, RunEvent, Schedule, SideId,
};
use bench_core::{text, words};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// Without `--verbose`, a log gets a line of progress this often.
const QUIET_INTERVAL: Duration = Duration::from_secs(10);
/// With it, this many launches each get a log line. After these, at most one launch is logged per
/// `LOG_INTERVAL`.
const LAUNCHES_ALWAYS_LOGGED: usize = 60;
const LOG_INTERVAL: Duration = Duration::from_secs(2);
/// The fixed schedule usually has few launches, and lists this many even without `--verbose`.
const FIXED_LAUNCHES_LOGGED: usize = 12;

/// Turns the events of a running benchmark into progress messages.
#[derive(Default)]
pub struct RunProgressReporter {
    status_line: TerminalStatusLine,
    /// The current estimate and the time left, as text to append to each progress line.
    estimate_text: String,
    measured_launches: usize,
    /// When progress was last logged.
    last_logged: Option<Instant>,
    /// The cells in which at least one launch has started.
    started_cells: BTreeSet<CellId>,
    /// Whether a sweep's cells are taking turns round by round, in which case each progress line
    /// names its cell.
    interleaves_cells: bool,
    /// The number of cells that were left when a sweep's round was last logged, and when that was.
    last_sweep_round_logged: Option<(usize, Instant)>,
}

impl RunProgressReporter {
    /// Whether a log is due another line of progress. If it is, the caller must write one.
    fn takes_a_line(&mut self) -> bool {
        let interval = match console::is_verbose() {
            true if self.measured_launches <= LAUNCHES_ALWAYS_LOGGED => Duration::ZERO,
            true => LOG_INTERVAL,
            false => QUIET_INTERVAL,
        };
        let is_due = self.last_logged.is_none_or(|it| it.elapsed() >= interval);
        if is_due {
            self.last_logged = Some(Instant::now());
        }
        is_due
    }

    fn show_unmeasured(&mut self, status: &str) {
        if console::can_show_status_lines() || self.takes_a_line() {
            self.status_line.set_or_log(status);
        }
    }

    pub fn show(&mut self, measurements: &Measurements, event: &RunEvent) {
        let plan = &measurements.plan;
        match *event {
            RunEvent::Launching {
                cell,
                side,
                round,
                purpose,
            } => {
                self.announce_cell(plan, cell);
                self.show_launch_start(measurements, cell, side, round, purpose);
            }
            RunEvent::RoundFinished(interim) => {
                self.estimate_text = describe_estimate(interim, measurements)
            }
            RunEvent::SweepTimeLeft(time) => {
                tracing::info!("the other cells should take about {}", text::duration(time))
            }
            RunEvent::SweepProgress {
                rounds,
                cells_left,
                round_time,
            } => self.log_sweep_round(rounds, cells_left, round_time),
            RunEvent::Updated(MeasurementUpdate::Restart(_)) => {
                self.estimate_text.clear();
            }
            RunEvent::Updated(MeasurementUpdate::Launch(launch)) => {
                self.log_finished_launch(measurements, launch)
            }
            RunEvent::Updated(MeasurementUpdate::Cell(_, state))
                if !plan.spec.schedule.is_fixed() =>
            {
                announce_window(state)
            }
            RunEvent::Updated(MeasurementUpdate::Failure(failure)) => {
                tracing::error!("{}", words::side_failure(plan, failure))
            }
            RunEvent::Updated(_) => {}
        }
    }

    /// Logs the start of a sweep's next round, if the number of cells left has changed or
    /// `LOG_INTERVAL` has passed.
    fn log_sweep_round(&mut self, rounds: usize, cells_left: usize, round_time: Duration) {
        self.interleaves_cells = true;
        let is_due = self
            .last_sweep_round_logged
            .is_none_or(|(cells, logged)| cells != cells_left || logged.elapsed() >= LOG_INTERVAL);
        if is_due {
            let (round, time) = (rounds + 1, text::duration(round_time));
            tracing::info!(
                "round {round}: {cells_left} in the race, which should take about {time}"
            );
            self.last_sweep_round_logged = Some((cells_left, Instant::now()));
        }
    }

    fn launch_label(&self, plan: &Plan, cell: CellId, round: Round, side: SideId) -> String {
        match plan.spec.schedule {
            Schedule::Fixed { repeats } => format!("run {round}/{repeats}, revision {side}"),
            _ if self.interleaves_cells => format!(
                "run {round}, revision {side} at {}",
                plan.cells[cell].name()
            ),
            Schedule::Adaptive { .. } => format!("run {round}, revision {side}"),
        }
    }

    /// Logs a sweep's cell when its first launch starts.
    fn announce_cell(&mut self, plan: &Plan, cell: CellId) {
        if self.started_cells.insert(cell) && plan.is_sweep() {
            self.interleaves_cells = false;
            self.estimate_text.clear();
            tracing::info!(
                "cell {}/{}: {}",
                cell.0 + 1,
                plan.cells.len(),
                plan.cells[cell].name()
            );
        }
    }

    fn show_launch_start(
        &mut self,
        measurements: &Measurements,
        cell: CellId,
        side: SideId,
        round: Round,
        purpose: LaunchPurpose,
    ) {
        let plan = &measurements.plan;
        if purpose == LaunchPurpose::Measure {
            self.status_line.set(&format!(
                "{}{}",
                self.launch_label(plan, cell, round, side),
                self.estimate_text
            ));
        } else if purpose == LaunchPurpose::Trace {
            self.show_unmeasured(&format!("traced run {round}, revision {side}"));
        } else if purpose == LaunchPurpose::Profile {
            self.show_unmeasured(&format!("profiled run {round}, revision {side}"));
        } else if (measurements.measured()).any(|it| (it.cell, it.side) == (cell, side)) {
            self.show_unmeasured(&format!("revision {side}: an unmeasured launch"));
        } else {
            self.show_unmeasured(&format!(
                "revision {side}: a first launch, which is not measured"
            ));
        }
    }

    fn log_finished_launch(&mut self, measurements: &Measurements, launch: &Launch) {
        let Some(sample) = launch.samples.first() else {
            return;
        };
        self.measured_launches += 1;
        let plan = &measurements.plan;
        let is_listed =
            plan.spec.schedule.is_fixed() && self.measured_launches <= FIXED_LAUNCHES_LOGGED;
        if is_listed || (!console::can_show_status_lines() && self.takes_a_line()) {
            let value = match launch.samples.len() {
                rows if measurements.is_a_suite() => format!("{rows} rows"),
                _ => DisplayScale::fitting(sample.value, &measurements.metrics[sample.metric].unit)
                    .show(sample.value),
            };
            tracing::info!(
                "{}: {value}{}",
                self.launch_label(plan, launch.cell, launch.round, launch.side),
                self.estimate_text
            );
        }
    }
}

/// Formats the current estimate and the time left, for the end of a progress line. The estimate is
/// omitted for a suite, which one metric cannot represent, and after a recent value of 0, which
/// makes a percentage meaningless.
fn describe_estimate(interim: ProvisionalResult, measurements: &Measurements) -> String {
    let time_left = text::duration(Duration::from_secs(interim.time_left.as_secs()));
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
        return format!("; about {time_left} left");
    }
    let row = match measurements.metrics.len() {
        1 => String::new(),
        _ => format!(
            " in `{}`",
            text::shorten(&measurements.metrics[interim.metric].name, 30)
        ),
    };
    // A search gives its commits other letters in each comparison.
    let plan = &measurements.plan;
    let [candidate, baseline] = [interim.side_needing_most_rounds, interim.baseline].map(|side| {
        match plan.spec.search_goal {
            Some(_) => plan.sides[side].name(),
            None => side.to_string(),
        }
    });
    format!(
        "; {candidate} vs {baseline}{row} so far {:+.2}% ±{:.2}, about {time_left} left",
        interim.delta_pct,
        interim.interval.precision_pct()
    )
}

/// Logs the warm-up and the measured window that were chosen for a cell's launches.
fn announce_window(state: &CellState) {
    if let (CellEnding::Unfinished, Some(warmup), Some(window)) =
        (state.ending, state.warmup_s, state.window_s)
    {
        let tuned = if state.tuned_vars.is_empty() {
            String::new()
        } else {
            format!(", with {}", state.tuned_vars)
        };
        tracing::info!(
            "each launch: {} dropped, {} measured{tuned}",
            text::seconds(warmup),
            text::seconds(window)
        );
    }
}
