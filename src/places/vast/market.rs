//! Fills each slot of a quote: rents an offer, and replaces a machine that fails to start.

use super::api::Transport;
use super::destroy::settle;
use super::instance::Instance;
use super::job::RentalJob;
use super::ledger::{Entry, Ledger};
use super::offers::{Offer, Quote, Slot};
use super::purchase::Purchase;
use super::renter::{RentalReport, Renter};
use crate::places::follow::MachineResult;
use crate::places::place::Failed;
use crate::places::progress::RemoteProgress;
use anyhow::Result;
use futures_util::future::join_all;
use std::cell::RefCell;
use std::collections::HashSet;

const MAX_OFFERS: usize = 12;
const MAX_MACHINES: usize = 4;

pub async fn rent<T: Transport>(
    renter: &Renter<'_, T>,
    job: &RentalJob,
    quote: Quote,
) -> Result<RentalReport> {
    let ledger = Ledger::create(renter, &job.image, &job.facts.labels.commits)?;
    let taken = RefCell::new(
        quote
            .slots
            .iter()
            .map(|slot| slot.offers[0].machine_id)
            .collect(),
    );
    let market = Market {
        renter,
        job,
        ledger: &ledger,
        taken,
        closed: RefCell::default(),
    };
    let results = join_all(quote.slots.iter().map(|slot| market.fill(slot))).await;
    let left_running = settle(renter.vast, &ledger).await;
    Ok(RentalReport {
        results,
        dollars: ledger.dollars(renter.vast.now()),
        left_running,
    })
}

struct Market<'a, T> {
    renter: &'a Renter<'a, T>,
    job: &'a RentalJob,
    ledger: &'a Ledger,
    /// Machines that are planned, in use, or have failed.
    taken: RefCell<HashSet<u64>>,
    /// Why nothing more can be rented.
    closed: RefCell<Option<String>>,
}

impl<T: Transport> Market<'_, T> {
    async fn fill(&self, slot: &Slot) -> MachineResult {
        let mut progress = RemoteProgress::status_of(&slot.name);
        let mut dollars_left = slot.allowance;
        let mut rented = 0;
        let mut last_failure = String::new();
        let mut offers = slot.offers.iter();
        let mut next = offers.next();
        for _ in 0..MAX_OFFERS {
            let Some(offer) = next else { break };
            progress.set(&format!("renting machine {}", offer.machine_id));
            let index = self.ledger.add(Entry {
                machine: slot.name.clone(),
                offer: offer.clone(),
                ..Entry::default()
            });
            let purchase = Purchase {
                job: self.job,
                dollars: dollars_left,
                closed: &self.closed,
            };
            let result = Instance::new(self.renter, self.ledger, index, Some(purchase))
                .see_through(&mut progress)
                .await;

            let entry = self.ledger.entry(index);
            // While an instance may still be billing, its money is not free for another.
            let may_be_billing = entry.instance.is_some() && entry.destroyed.is_none();
            match result.record {
                Err(failed) if failed.is_the_machines_fault && !may_be_billing => {
                    last_failure = failed.message
                }
                _ => return result,
            }
            tracing::warn!(
                "{}: machine {}: {last_failure}",
                slot.name,
                offer.machine_id
            );
            dollars_left -= entry.dollars(self.renter.vast.now());
            rented += usize::from(entry.instance.is_some());
            if rented == MAX_MACHINES {
                break;
            }
            next = offers.find(|offer| self.take(offer, dollars_left));
        }
        let failed = Failed::new(format!(
            "no machine started, and no other offer is left to try within --max-cost. The last one: {last_failure}"
        ));
        MachineResult {
            machine: slot.name.clone(),
            record: Err(failed),
        }
    }

    /// Takes the offer's machine if it is affordable, and no other slot has it.
    fn take(&self, offer: &Offer, dollars: f64) -> bool {
        offer.expected_cost(self.job) <= dollars && self.taken.borrow_mut().insert(offer.machine_id)
    }
}
