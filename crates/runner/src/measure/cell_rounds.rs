//! Runs the rounds of one cell, each of which launches every side once. It brings together the
//! cell's active sides, warm-up, launch order, staging and stopping rule. The caller asks for one
//! round at a time, so that the cells of a sweep can be interleaved.

use super::active_sides::ActiveSides;
use super::batches::StagingBatches;
use super::forked_rounds;
use super::launcher::{Launcher, StartMethod};
use super::narrowing;
use super::order::SideOrderGenerator;
use super::retuning::{self, FreshCacheTrial};
use super::session::{MeasurementSession, RunInterrupted};
use super::stopping::{
    self, CellProgress, MIN_ROUNDS, MetricsNeedingMoreLaunches, StopDecision, StoppingRule,
};
use super::traced;
use super::traced::DEFAULT_TRACED_ROUNDS;
use super::warmup::WarmupPlan;
use bench_core::model::{
    CellEnding, CellId, LaunchPurpose, MeasurementUpdate, MetricId, ProvisionalResult, Round,
    SideId, Vars,
};
use bench_core::stats;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

const NOTICEABLE_TIME: Duration = Duration::from_secs(2);

/// The measurement of one cell in progress. It runs the cell's rounds one at a time, and decides
/// when there are enough.
pub struct CellRounds<'a> {
    active_sides: ActiveSides<'a>,
    warmup_plan: WarmupPlan,
    side_orders: SideOrderGenerator,
    batches: StagingBatches,
    stopping_rule: Box<dyn StoppingRule>,
    rounds: usize,
    /// The sides that further rounds leave out.
    finished_sides: BTreeSet<SideId>,
    /// How the launches of the current rounds have started.
    start_method: StartMethod,
    /// How much of the cell's time is kept for measuring a difference again on fresh caches.
    retuning_reserve: Cell<Duration>,
    /// The time that the cell had used before the first of its current rounds.
    spent_before_rounds: Duration,
}

/// What came of running one round of a cell.
pub enum RoundOutcome {
    /// The round ran, and gave these values of the first metric for the sides.
    FirstMetricValues(Vec<(SideId, f64)>),
    /// The warm-up was lengthened, or launches now start in another way, so all the cell's rounds
    /// so far are discarded.
    AllRoundsDiscarded,
}

impl<'a> CellRounds<'a> {
    /// Readies a cell for its rounds. It verifies the sides and chooses the warm-up, for which
    /// priming launches may be made that also fill the sides' caches.
    pub async fn prepare(
        session: &mut MeasurementSession<'a, impl Launcher>,
        cell: CellId,
        sides: Vec<(SideId, Vars)>,
        time_left: Duration,
    ) -> Result<CellRounds<'a>, RunInterrupted> {
        session.change_cell(cell, |state| state.ending = CellEnding::Unfinished);
        let mut active_sides = ActiveSides::new(session, cell, sides);
        active_sides.verify(session).await?;
        let time_left = time_left.saturating_sub(active_sides.spent);
        Ok(CellRounds {
            warmup_plan: WarmupPlan::calibrate(session, &mut active_sides, time_left).await?,
            side_orders: SideOrderGenerator::new(session.plan(), cell),
            batches: StagingBatches::default(),
            stopping_rule: stopping::rule_for(session.plan()),
            rounds: 0,
            finished_sides: BTreeSet::new(),
            start_method: session.start_method(),
            retuning_reserve: Cell::default(),
            spent_before_rounds: active_sides.spent,
            active_sides,
        })
    }

    pub fn cell(&self) -> CellId {
        self.active_sides.cell
    }

    pub fn sides(&self) -> Vec<SideId> {
        self.active_sides.sides()
    }

    pub fn is_worth_measuring<L>(&self, session: &MeasurementSession<L>) -> bool {
        self.active_sides.is_worth_measuring(session)
    }

    pub fn spent(&self) -> Duration {
        self.active_sides.spent
    }

    /// Returns the average time of a round. Before the first round, it returns the time spent on
    /// preparing the cell.
    pub fn round_time(&self) -> Duration {
        let in_rounds =
            self.active_sides.spent - self.spent_before_rounds - self.batches.prepaid_time();
        in_rounds
            .checked_div(self.rounds as u32)
            .unwrap_or(self.spent_before_rounds)
    }

    pub async fn run_round(
        &mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
        time_left: Duration,
    ) -> Result<RoundOutcome, RunInterrupted> {
        self.active_sides.remove_failed_sides(session);
        self.update_row_filter(session, time_left);
        let progress = self.progress(session, time_left);
        if let Some(finished) = self.stopping_rule.finished_sides(&progress) {
            self.finished_sides = finished;
        }
        let is_adaptive = !session.plan().spec.schedule.is_fixed();
        if is_adaptive && self.rounds == 1 && self.round_time() > time_left.max(NOTICEABLE_TIME) {
            tracing::info!("an interval needs two rounds, so the run goes on beyond --max-time");
        }
        self.rounds += 1;
        let began = session.launcher.now();
        let mut order = self.side_orders.next_round();
        order.retain(|side| !self.finished_sides.contains(side));
        let mut values = Vec::new();
        for (turn, &side) in order.iter().enumerate() {
            self.batches
                .stage_if_needed(
                    session,
                    &mut self.active_sides,
                    &order[turn..],
                    self.rounds..=self.stopping_rule.last_round_to_stage(self.rounds),
                )
                .await?;
            let launch = self.active_sides.launch(
                session,
                side,
                Round(self.rounds),
                self.warmup_plan.window_mode,
            );
            let Some(result) = launch.await? else {
                continue;
            };
            self.warmup_plan.check_launch(side, &result);
            let measurements = session.measurements();
            let position = measurements.launches.len() - 1;
            self.stopping_rule.add_launch(measurements, position);
            let sample = measurements.launches[position].sample(MetricId::FIRST);
            values.extend(sample.map(|sample| (side, sample.value)));
        }
        let machine = session.measurements().machine.clone();
        if let Some(machine) = session.launcher.undo_harmful_pinning(&machine) {
            session.change(MeasurementUpdate::Machine(machine));
            return Ok(self.discard_rounds(session));
        }
        if self.rounds == stats::min_rounds(session.plan().order()) {
            self.active_sides.check_work(session);
        }
        // Starting again needs time for this round, a calibration, and the minimum number of rounds
        // at a longer warm-up.
        let can_start_again = time_left > self.round_time() * (2 + 2 * MIN_ROUNDS) as u32;
        if can_start_again
            && self
                .warmup_plan
                .recalibrate_if_needed(session, &mut self.active_sides, time_left)
                .await?
        {
            return Ok(self.start_again(session));
        }
        // A review's plain launches may use up the time, so that the last review is due after all.
        for is_after_a_review in [false, true] {
            if session.start_method() != StartMethod::Forked || !self.is_worth_measuring(session) {
                break;
            }
            // This allows for the time that passes until the cell is asked whether it goes on.
            let spent = session.launcher.now() - began + self.round_time() / 2;
            let decision = self.decide(session, time_left.saturating_sub(spent));
            let is_final = decision != StopDecision::KeepMeasuring;
            if is_after_a_review && !is_final {
                break;
            }
            let rounds = (self.rounds, is_final);
            let window_mode = self.warmup_plan.window_mode;
            let before = self.active_sides.spent;
            forked_rounds::review(session, &mut self.active_sides, window_mode, rounds).await?;
            self.spent_before_rounds += self.active_sides.spent - before;
            if is_final {
                break;
            }
        }
        if session.start_method() != self.start_method {
            return Ok(self.discard_rounds(session));
        }
        Ok(RoundOutcome::FirstMetricValues(values))
    }

    fn discard_rounds(&mut self, session: &mut MeasurementSession<impl Launcher>) -> RoundOutcome {
        tracing::info!("the launches now start in another way, so the rounds start again");
        session.change(MeasurementUpdate::Restart(self.cell()));
        self.active_sides.forget_launch_times();
        self.start_again(session)
    }

    fn start_again(&mut self, session: &MeasurementSession<impl Launcher>) -> RoundOutcome {
        self.side_orders.restart();
        self.batches = StagingBatches::default();
        self.stopping_rule = stopping::rule_for(session.plan());
        self.rounds = 0;
        self.finished_sides.clear();
        self.start_method = session.start_method();
        self.spent_before_rounds = self.active_sides.spent;
        RoundOutcome::AllRoundsDiscarded
    }

    /// Chooses which of a suite's rows the next round runs.
    fn update_row_filter<L>(&mut self, session: &MeasurementSession<L>, time_left: Duration) {
        if !narrowing::is_possible(session, self.cell()) {
            self.active_sides.row_filter.clear();
            return;
        }
        let progress = self.progress(session, time_left);
        self.active_sides.row_filter = match self.stopping_rule.needed_metrics(&progress) {
            MetricsNeedingMoreLaunches::All => Vec::new(),
            MetricsNeedingMoreLaunches::TrackedBySearch(metric) => {
                narrowing::rows_to_run(session, &[metric].into())
            }
            MetricsNeedingMoreLaunches::Undecided(undecided) => {
                let rows = narrowing::rows_to_run(session, &undecided);
                if self.active_sides.row_filter.is_empty() && !rows.is_empty() {
                    tracing::info!(
                        "from now on only the undecided rows run: {} of {}",
                        undecided.len(),
                        session.selectors().len()
                    );
                }
                rows
            }
        };
    }

    fn progress<'s, L>(
        &self,
        session: &'s MeasurementSession<L>,
        time_left: Duration,
    ) -> CellProgress<'s> {
        let mut candidates = self.sides();
        candidates.retain(|side| side.is_candidate());
        CellProgress {
            measurements: session.measurements(),
            candidates,
            rounds: self.rounds,
            may_stop_early: self.may_stop_early(session),
            mean_round_time: self.round_time(),
            next_round_time: self.batches.next_round_time(self.round_time()),
            spent: self.active_sides.spent,
            time_left,
        }
    }

    /// Whether the rounds so far are balanced, and show that the sides do the same work. Two are too
    /// few unless more would take a noticeable time.
    fn may_stop_early<L>(&self, session: &MeasurementSession<L>) -> bool {
        let is_slow = self.round_time() * self.rounds as u32 >= NOTICEABLE_TIME;
        // These rounds are then the only ones that `--explain` has for its many intervals.
        let fewest = match session.plan().spec.explain && session.recipe.times_kernels() {
            true => DEFAULT_TRACED_ROUNDS,
            false => MIN_ROUNDS,
        };
        (fewest..stats::min_rounds(session.plan().order())).contains(&self.rounds)
            && (self.rounds > MIN_ROUNDS || is_slow)
            && self.side_orders.is_balanced()
            && !self.warmup_plan.levels.has_a_side_swapped_levels()
            && !session.plan().cells[self.cell()].is_swept()
            && self.active_sides.is_work_plainly_equal(session)
    }

    /// Returns the interim result for the progress display, if the stopping rule has one.
    pub fn interim_result<L>(
        &self,
        session: &MeasurementSession<L>,
        time_left: Duration,
    ) -> Option<ProvisionalResult> {
        self.stopping_rule
            .interim_result(&self.progress(session, time_left))
    }

    /// Returns whether the cell gets another round. The stopping rule decides, unless a failed side
    /// has made more rounds useless.
    pub fn decide<L>(&self, session: &MeasurementSession<L>, time_left: Duration) -> StopDecision {
        if !self.is_worth_measuring(session)
            || stopping::should_abandon(session.measurements(), self.rounds)
        {
            return StopDecision::Stop(CellEnding::Unfinished);
        }
        if self.is_stopped_by_checks(session) {
            return StopDecision::Stop(CellEnding::Done);
        }
        let progress = self.progress(session, time_left);
        let decision = self.stopping_rule.decide(&progress);
        match decision {
            StopDecision::KeepMeasuring if self.is_out_of_time(session, progress) => {
                StopDecision::Stop(CellEnding::OutOfTime)
            }
            decision => decision,
        }
    }

    /// Returns whether the checks have left no candidate that more rounds could give a verdict. A
    /// sweep and a search still need precise values to steer by.
    fn is_stopped_by_checks<L>(&self, session: &MeasurementSession<L>) -> bool {
        let plan = session.plan();
        self.rounds >= stats::min_rounds(plan.order())
            && !plan.spec.schedule.is_fixed()
            && plan.spec.search_goal.is_none()
            && !plan.cells[self.cell()].is_swept()
            && self.active_sides.undoubted_pairs(session).is_empty()
    }

    /// Once only the reserve is left, the cell ends if it has a difference to measure again. Otherwise
    /// the reserve goes to more rounds. This is decided once, since every look may err.
    fn is_out_of_time<L>(
        &self,
        session: &MeasurementSession<L>,
        mut progress: CellProgress,
    ) -> bool {
        let (whole, reserve) = (progress.time_left, self.retuning_reserve.get());
        progress.time_left = whole.saturating_sub(reserve);
        if !self.stopping_rule.is_out_of_time(&progress) {
            return false;
        }
        let needs_reserve =
            |sides| retuning::may_differ_by_luck(session.measurements(), self.cell(), sides);
        if reserve.is_zero()
            || self
                .active_sides
                .undoubted_pairs(session)
                .into_iter()
                .any(needs_reserve)
        {
            return true;
        }
        self.retuning_reserve.take();
        progress.time_left = whole;
        self.stopping_rule.is_out_of_time(&progress)
    }

    /// Keeps time for measuring a difference again on fresh caches, but no more than `limit`.
    pub fn reserve_retuning_time(
        &self,
        session: &MeasurementSession<impl Launcher>,
        limit: Duration,
    ) {
        let kept = retuning::applies_to(session.measurements(), self.cell())
            .then(|| session.launcher.kept_file());
        let time = kept.flatten().map_or(Duration::ZERO, |kept| {
            (kept.time_to_make + self.round_time()) * (retuning::SETS_TO_CONFIRM + 1) as u32
        });
        self.retuning_reserve.set(time.min(limit));
    }

    /// Measures a difference again on fresh caches, if they may hold an autotuner's picks. Call
    /// this after the cell has finished.
    pub async fn retune(
        &mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
        deadline: Duration,
    ) -> Result<(), RunInterrupted> {
        if !retuning::applies_to(session.measurements(), self.cell()) {
            return Ok(());
        }
        let trial = FreshCacheTrial {
            round_time: self.round_time(),
            active_sides: &mut self.active_sides,
            window_mode: self.warmup_plan.window_mode,
            deadline,
        };
        trial.run(session).await
    }

    /// Runs the extra rounds that time each kernel or function. Call this after the cell has finished.
    pub async fn run_extra_rounds(
        &mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
        purpose: LaunchPurpose,
    ) -> Result<(), RunInterrupted> {
        let window_mode = self.warmup_plan.window_mode;
        traced::run_rounds(session, &mut self.active_sides, purpose, window_mode).await
    }

    pub fn finish(&self, session: &mut MeasurementSession<impl Launcher>, ending: CellEnding) {
        session.launcher.unstage(self.cell());
        self.active_sides.check_work(session);
        session.change_cell(self.cell(), |state| state.ending = ending);
    }
}
