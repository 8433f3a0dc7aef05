//! The rotation of the sides in one cell: verify, fill the caches, then A B A B until it is time to stop.

use super::evidence::Evidence;
use super::intake::Likeness;
use super::{Event, Interrupted, Launcher, Request, Session, milliseconds};
use crate::reading::{Fault, FaultKind, Observed, Pace, Timing};
use crate::recipe::Vars;
use crate::record::{Change, Ending, Failure, Launch, Sample, letter};
use crate::stats::MIN_ROUNDS;
use std::time::Duration;

/// A longer rise may be the card warming up once, which later launches need not wait for.
const WARMUP_WORTH_A_SECOND_LOOK: Duration = Duration::from_secs(2);
/// So many rounds bound the record, however quick the program is.
const MAX_ROUNDS: usize = 20_000;

pub(super) struct Rotation {
    pub cell: usize,
    /// The sides still in it, each with its variables.
    pub sides: Vec<(usize, Vars)>,
    pub deadline: Duration,
    /// Absent where the sides run with different settings, and so need not agree.
    pub likeness: Option<Likeness>,
}

impl Rotation {
    fn members(&self) -> Vec<(usize, Vars)> {
        self.sides.clone()
    }
}

impl<L: Launcher> Session<'_, L> {
    pub(super) async fn rotate(&mut self, mut rotation: Rotation) -> Result<(), Interrupted> {
        self.change_cell(rotation.cell, |cell| cell.ending = Ending::Unfinished);
        for (side, vars) in rotation.members() {
            if !self.is_worthwhile(&rotation) {
                break;
            }
            if let Err(fault) = self.launcher.verify(side, &vars).await {
                self.withdraw(&mut rotation, side, fault)?;
            }
        }
        let timing = self.prepare(&mut rotation).await?;
        let ending = self.rounds(&mut rotation, timing).await?;
        self.warn_of_uneven_remarks(&rotation);
        self.change_cell(rotation.cell, |cell| cell.ending = ending);
        Ok(())
    }

    /// In a sweep, a side that alone supports a cell is still measured there: it may be its best.
    fn is_worthwhile(&self, rotation: &Rotation) -> bool {
        let alone_is_enough = self.record.is_sweep() && self.record.cells[rotation.cell].winners.is_empty();
        let has_baseline = rotation.sides.first().is_some_and(|(side, _)| *side == 0);
        match alone_is_enough {
            true => !rotation.sides.is_empty() && self.can_give_a_result() && !self.record.has_failed(0, rotation.cell),
            false => has_baseline && rotation.sides.len() > 1,
        }
    }

    /// Finds how to time a launch. On the adaptive schedule that takes a first launch of each side.
    async fn prepare(&mut self, rotation: &mut Rotation) -> Result<Timing, Interrupted> {
        let (mut warmup, mut length) = self.schedule.fixed_timing();
        let mut tuned = Vars::new();
        if self.record.settings.repeats.is_none() {
            let (mut pace, mut speed) = (Pace::default(), f64::INFINITY);
            for (side, vars) in rotation.members() {
                let Some(observed) = self.prime(rotation, side, &vars).await? else { continue };
                let own = observed.pace.unwrap_or_default();
                (pace.warmup, pace.window) = (pace.warmup.max(own.warmup), pace.window.max(own.window));
                speed = observed.figures.readings.first().map_or(speed, |reading| speed.min(reading.sample.value));
            }
            (warmup, length) = (pace.warmup, pace.window);
            if let Some((_, vars)) = rotation.sides.first().filter(|_| speed.is_finite()) {
                let tuning = self.launcher.tune(vars, speed, self.record.settings.precision_pct);
                let time_left = rotation.deadline.saturating_sub(self.launcher.now());
                length =
                    length.max(tuning.shortest_window.min(time_left / (2 * MIN_ROUNDS * rotation.sides.len()) as u32));
                tuned = tuning.vars;
            }
            rotation.sides.iter_mut().for_each(|(_, vars)| vars.extend(tuned.clone()));
        }
        if !self.recipe.runs_until_stopped() || !self.is_worthwhile(rotation) {
            return Ok(Timing::Whole);
        }
        let (warmup, length) = (self.schedule.warmup.unwrap_or(warmup), self.schedule.seconds.unwrap_or(length));
        self.change_cell(rotation.cell, |cell| {
            (cell.warmup_s, cell.window_s, cell.tuned) =
                (Some(milliseconds(warmup)), Some(milliseconds(length)), tuned);
        });
        Ok(Timing::Window { warmup, length })
    }

    async fn prime(
        &mut self,
        rotation: &mut Rotation,
        side: usize,
        vars: &Vars,
    ) -> Result<Option<Observed>, Interrupted> {
        let mut observed = None;
        for _ in 0..2 {
            if !self.is_worthwhile(rotation) {
                return Ok(None);
            }
            let time_left = rotation.deadline.saturating_sub(self.launcher.now());
            let timing = match (self.recipe.runs_until_stopped(), self.schedule.warmup, self.schedule.seconds) {
                (false, ..) => Timing::Whole,
                (true, Some(warmup), Some(length)) => Timing::Window { warmup, length },
                (true, ..) => Timing::Probe { limit: time_left / (2 * rotation.sides.len() + 1) as u32 },
            };
            self.tell(Event::Launching { cell: rotation.cell, side, round: None });
            observed =
                self.attempt(rotation, Request { side, vars, timing, priming: true }).await?.map(|taken| taken.0);
            let pace = observed.as_ref().and_then(|observed| observed.pace);
            if pace.is_none_or(|pace| pace.warmup <= WARMUP_WORTH_A_SECOND_LOOK) || self.schedule.warmup.is_some() {
                break;
            }
        }
        Ok(observed)
    }

    async fn rounds(&mut self, rotation: &mut Rotation, timing: Timing) -> Result<Ending, Interrupted> {
        let (cell, began) = (rotation.cell, self.launcher.now());
        let mut evidence = Evidence::new(self.record.sides.len());
        for round in 1.. {
            for (side, vars) in rotation.members() {
                if !self.is_worthwhile(rotation) {
                    return Ok(Ending::Unfinished);
                }
                self.tell(Event::Launching { cell, side, round: Some(round) });
                let start = self.launcher.now();
                let request = Request { side, vars: &vars, timing, priming: false };
                let Some((observed, samples)) = self.attempt(rotation, request).await? else { continue };
                evidence.push(&self.record, side, &samples);
                self.change(Change::Launch(Launch {
                    cell,
                    side,
                    start_s: milliseconds(start),
                    seconds: milliseconds(self.launcher.now() - start),
                    startup_s: milliseconds(observed.startup),
                    samples,
                    skipped: observed.figures.skipped,
                    matches: observed.figures.matches,
                    gpu: observed.gpu,
                }));
            }
            if let Some(repeats) = self.record.settings.repeats {
                if round == repeats {
                    break;
                }
                continue;
            }
            let now = self.launcher.now();
            let (round_time, time_left) = ((now - began) / round as u32, rotation.deadline.saturating_sub(now));
            let candidates: Vec<usize> =
                rotation.sides.iter().map(|(side, _)| *side).filter(|side| *side > 0).collect();
            if let Some(standing) = evidence.standing(&self.record, &candidates, round_time, time_left) {
                self.tell(Event::Standing(standing));
            }
            let ending = evidence.ending(&self.record, &candidates, self.schedule.precision_given);
            match ending.filter(|_| round >= MIN_ROUNDS) {
                Some(ending) => return Ok(ending),
                None if (round >= 2 && round_time > time_left) || round == MAX_ROUNDS => return Ok(Ending::OutOfTime),
                None => {}
            }
        }
        Ok(Ending::Done)
    }

    /// One launch. `None` when it went wrong, and its side has left the rotation.
    async fn attempt(
        &mut self,
        rotation: &mut Rotation,
        request: Request<'_>,
    ) -> Result<Option<(Observed, Vec<Sample>)>, Interrupted> {
        let outcome = self.launcher.launch(request).await;
        match outcome.and_then(|observed| Ok((self.take_in(rotation, request.side, &observed)?, observed))) {
            Ok((samples, observed)) => Ok(Some((observed, samples))),
            Err(fault) => self.withdraw(rotation, request.side, fault).map(|()| None),
        }
    }

    fn withdraw(&mut self, rotation: &mut Rotation, side: usize, fault: Fault) -> Result<(), Interrupted> {
        rotation.sides.retain(|(member, _)| *member != side);
        let (cell, in_sweep) = (rotation.cell, self.record.is_sweep());
        let worked_before =
            || self.record.launches.iter().rev().take_while(|it| it.cell == cell).any(|it| it.side == side);
        match fault.kind {
            FaultKind::Interrupted => return Err(Interrupted),
            FaultKind::Unsupported if in_sweep && self.record.cells[cell].winners.is_empty() && !worked_before() => {
                self.change_cell(cell, |cell| cell.unsupported.push(side));
            }
            kind => {
                let place = if in_sweep { format!(" at {}", self.record.cells[cell].name()) } else { String::new() };
                let message =
                    format!("{}, {}{place}: {}", letter(side), self.record.sides[side].title(), fault.message);
                let cell = Some(cell).filter(|_| in_sweep && kind != FaultKind::Wrong);
                self.change(Change::Failure(Failure { side, cell, message }));
            }
        }
        Ok(())
    }
}
