//! Launches that start together, and that the probe holds until their turn at the GPU.

use crate::interrupt::Interrupt;
use crate::launch::probe::{Errand, Hold};
use crate::launch::process::Command;
use crate::launch::{Progress, Started};
use crate::model::CellId;
use crate::readers::Fault;
use crate::recipe::Recipe;
use crate::text;
use std::time::{Duration, Instant};

const LOOK_EVERY: Duration = Duration::from_millis(20);
/// One that does nothing for so long, while another is held, probably waits for that one's lock.
const STUCK_AFTER: Duration = Duration::from_secs(3);
const NOTE_EVERY: Duration = Duration::from_secs(60);

pub struct Entrant {
    pub cell: CellId,
    pub command: Command,
    pub errand: Errand,
}

#[derive(Default)]
pub struct Stage(Vec<(Entrant, Started)>);

pub struct Rules<'a> {
    pub recipe: &'a Recipe,
    /// The others start only once the probe is seen to be in the first.
    pub is_wary: bool,
    pub timeout: Duration,
    pub interrupt: &'a Interrupt,
}

impl Stage {
    fn place_of(&self, cell: CellId, command: &Command, traces: bool) -> Option<usize> {
        self.0
            .iter()
            .position(|(it, _)| (it.cell, &it.command, it.errand.traces) == (cell, command, traces))
    }

    /// Whether such a launch waits here, and has been free to set the GPU up beside others.
    pub fn has_company(&self, cell: CellId, command: &Command, traces: bool) -> bool {
        self.place_of(cell, command, traces)
            .is_some_and(|place| self.0[place].0.errand.hold == Hold::AtTheFirstWork)
    }

    pub fn take(&mut self, cell: CellId, command: &Command, traces: bool) -> Option<Started> {
        Some(self.0.remove(self.place_of(cell, command, traces)?).1)
    }

    pub fn clear(&mut self, cell: CellId) {
        self.0.retain(|(entrant, _)| entrant.cell != cell);
    }

    /// Returns once nothing is starting any more, with whether the launches are kept. They are if all
    /// are held, or if the only one that had started is not, since to follow it shows why.
    pub async fn fill(&mut self, entrants: Vec<Entrant>, rules: &Rules<'_>) -> Result<bool, Fault> {
        let (began, count) = (Instant::now(), entrants.len());
        let mut entrants = entrants.into_iter();
        let mut started: Vec<(Entrant, Started)> = Vec::new();
        let (mut may_all_start, mut is_whole) = (!rules.is_wary, true);
        let mut last_effort = (0, began);
        let mut next_note = NOTE_EVERY;
        loop {
            while is_whole
                && (may_all_start || started.is_empty())
                && let Some(entrant) = entrants.next()
            {
                let launch = Started::new(&entrant.command, Some(entrant.errand))?;
                started.push((entrant, launch));
                if started.len() == 2 {
                    tracing::info!("starting {count} launches side by side");
                }
            }
            rules
                .interrupt
                .sleep(LOOK_EVERY)
                .await
                .map_err(|_| Fault::interrupted())?;
            let (mut starting, mut held) = (0, 0);
            let is_alone = entrants.len() + 1 == count;
            // The others may go on to their hold, since a compiler that is killed can leave a lock behind.
            started.retain_mut(|(_, launch)| {
                let progress = launch.progress(rules.recipe);
                may_all_start |= [Progress::Entered, Progress::Held].contains(&progress);
                match progress {
                    Progress::Starting | Progress::Entered => starting += 1,
                    Progress::Held => held += 1,
                    Progress::Astray => is_whole = false,
                }
                progress != Progress::Astray || is_alone
            });
            if starting == 0 && (!is_whole || entrants.len() == 0) {
                let are_kept = is_whole || is_alone;
                self.0.extend(started.into_iter().filter(|_| are_kept));
                return Ok(are_kept);
            }
            if held == 0 {
                last_effort = (u64::MAX, Instant::now());
            } else if last_effort.1.elapsed() > STUCK_AFTER {
                let effort = started.iter().map(|(_, launch)| launch.effort()).sum();
                if effort == last_effort.0 {
                    return Ok(false);
                }
                last_effort = (effort, Instant::now());
            }
            if began.elapsed() > rules.timeout {
                let waited = text::duration(rules.timeout);
                return Err(Fault::failed(format!(
                    "did not reach the GPU within {waited} (--startup-timeout)"
                )));
            }
            if began.elapsed() > next_note {
                tracing::info!(
                    "waiting for {starting} to reach the GPU ({} so far)",
                    text::duration(next_note)
                );
                next_note += NOTE_EVERY;
            }
        }
    }
}
