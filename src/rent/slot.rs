//! Fills one slot of the plan: rents an offer, and replaces a machine that fails to start.

use super::ledger::{Entry, Ledger};
use super::offers::{Offer, Slot, disk_gb, margin_s};
use super::vast::{Kind, Transport};
use super::{Desk, Job, instance};
use crate::fleet::{Failed, Outcome, Progress};
use crate::record::Record;
use crate::runner::container::DEADLINE;
use serde_json::{Map, Value, json};
use std::cell::RefCell;
use std::collections::HashSet;

const MAX_OFFERS: usize = 12;
const MAX_MACHINES: usize = 4;
const MAX_CREATES: usize = 6;
/// A finished instance waits this long for `--resume` before it destroys itself, if the budget allows.
const GRACE_S: f64 = 600.0;
/// Covers compiling kernels, and the last round.
const RUN_SLACK_S: f64 = 60.0;

pub struct Market<'a, T> {
    pub desk: &'a Desk<'a, T>,
    pub job: &'a Job,
    pub ledger: &'a Ledger,
    /// Machines that are planned, in use, or have failed.
    pub taken: RefCell<HashSet<u64>>,
    pub machines: usize,
    /// Why nothing more can be rented.
    pub closed: RefCell<Option<String>>,
}

impl<T: Transport> Market<'_, T> {
    pub async fn fill(&self, slot: &Slot) -> Outcome {
        let mut progress = Progress::new(&slot.name);
        let (mut dollars_left, mut rented, mut last) = (slot.allowance, 0, String::new());
        let mut offers = slot.offers.iter().enumerate();
        for _ in 0..MAX_OFFERS {
            let is_affordable = |offer: &Offer| offer.expected_cost(self.job, self.machines) <= dollars_left;
            let next = offers.find(|(index, offer)| {
                *index == 0 || (is_affordable(offer) && self.taken.borrow_mut().insert(offer.machine_id))
            });
            let Some((_, offer)) = next else { break };
            let index = self.ledger.add(Entry { machine: slot.name.clone(), offer: offer.clone(), ..Entry::default() });
            let result = self.try_offer(index, dollars_left, &mut progress).await;
            let entry = self.ledger.entry(index);
            match result {
                // While an instance may still be billing, its money is not free for another.
                Err(failed)
                    if failed.is_the_machines_fault && entry.instance.is_some() == entry.destroyed.is_some() =>
                {
                    tracing::warn!("{}: machine {}: {}", slot.name, offer.machine_id, failed.message);
                    last = failed.message;
                }
                result => return Outcome { machine: slot.name.clone(), result },
            }
            dollars_left -= entry.dollars(self.desk.vast.now());
            rented += usize::from(entry.instance.is_some());
            if rented == MAX_MACHINES {
                break;
            }
        }
        let message =
            format!("no machine started, and no other offer is left to try within --max-cost. The last one: {last}");
        Outcome { machine: slot.name.clone(), result: Err(Failed::new(message)) }
    }

    async fn try_offer(&self, index: usize, dollars: f64, progress: &mut Progress) -> Result<Record, Failed> {
        progress.set(&format!("renting machine {}", self.ledger.entry(index).offer.machine_id));
        self.create(index, dollars).await?;
        instance::see_through(self.desk, self.ledger, index, progress).await
    }

    /// After an answer that was lost, only the same offer is asked for again: it is good for one instance.
    async fn create(&self, index: usize, dollars: f64) -> Result<(), Failed> {
        let (vast, ledger) = (self.desk.vast, self.ledger);
        let mut last = String::new();
        for _ in 0..MAX_CREATES {
            let turn = self
                .desk
                .interrupt
                .or(async { Ok(vast.turn_to_create().await) })
                .await
                .map_err(|error| Failed::new(error.to_string()))?;
            if let Some(reason) = self.closed.borrow().clone() {
                return Err(Failed::new(reason));
            }
            let (was_in_doubt, mut body) = (ledger.entry(index).in_doubt, Value::Null);
            ledger
                .commit(index, |entry| body = self.order(entry, dollars))
                .map_err(|error| Failed::new(format!("{error:#}")))?;
            let trouble = match vast.create(turn, ledger.entry(index).offer.id, body).await {
                Ok(id) => {
                    ledger.note(index, |entry| (entry.instance, entry.in_doubt) = (Some(id), was_in_doubt));
                    return Ok(());
                }
                Err(trouble) => trouble,
            };
            let in_doubt = was_in_doubt || trouble.kind == Kind::Unsure;
            ledger.note(index, |entry| entry.in_doubt = in_doubt);
            if in_doubt
                && instance::find(self.desk, ledger, index).await.map_err(|trouble| Failed::new(trouble.message))?
            {
                return Ok(());
            }
            last = self
                .job
                .image_login
                .iter()
                .flat_map(|login| login.split(' ').nth(3))
                .fold(trouble.message, |it, token| it.replace(token, "[hidden]"));
            match trouble.kind {
                Kind::Unsure | Kind::TooFrequent => {}
                Kind::Final | Kind::BadKey => return Err(Failed::new(self.closed.borrow_mut().insert(last).clone())),
                _ => break,
            }
        }
        Err(Failed::by_the_machine(last))
    }

    /// Sets the entry's times from the money that it may use, and returns the request that creates it.
    fn order(&self, entry: &mut Entry, dollars: f64) -> Value {
        let (job, now, margin) = (self.job, self.desk.vast.now(), margin_s(self.machines));
        if !entry.in_doubt {
            entry.first_asked = now;
        }
        (entry.last_asked, entry.in_doubt) = (now, true);
        let (expected_run, longest_run) = (job.expected_run.as_secs_f64(), job.longest_run.as_secs_f64());
        let affordable = entry.offer.seconds_for(dollars);
        // Half of what is spare stays for a replacement.
        let spare = (affordable - margin - expected_run - entry.offer.start_s).max(0.0);
        let start = (entry.offer.start_s + spare / 2.0).min(job.start_timeout.as_secs_f64());
        let life = (start + longest_run + RUN_SLACK_S).min(affordable - margin);
        (entry.start_by, entry.finish_by) = (entry.first_asked + start, entry.first_asked + life);
        let deadline = entry.first_asked + (life + margin + GRACE_S).min(affordable - 10.0);

        let mut environment: Map<String, Value> =
            job.environment.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect();
        environment.insert(DEADLINE.into(), format!("{deadline:.0}").into());
        if job.is_adaptive {
            environment.insert(
                crate::runner::container::FINISH_BY.into(),
                format!("{:.0}", entry.finish_by - RUN_SLACK_S / 2.0).into(),
            );
        }
        json!({
            "client_id": "me", "image": job.image, "image_login": job.image_login, "disk": disk_gb(job), "label": entry.label,
            "env": environment, "runtype": "args", "args": job.arguments, "price": null, "cancel_unavail": true,
        })
    }
}
