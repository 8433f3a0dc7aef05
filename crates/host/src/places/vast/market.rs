//! Rents and runs all the machines of a quote concurrently. A machine that fails is replaced by the
//! next affordable offer, within its share of the budget. Every instance is destroyed at the end.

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
use bench_vast::api::Transport;
use futures_util::future::join_all;
use std::cell::RefCell;
use std::collections::HashSet;

const MAX_OFFERS: usize = 12;
const MAX_MACHINES: usize = 4;

/// Runs `job` on a rented machine for each slot of `quote`, and then destroys all the instances.
pub async fn rent<T: Transport>(
    context: &Renter<'_, T>,
    job: &RentalJob,
    quote: Quote,
) -> Result<RentalReport> {
    let ledger = Ledger::create(context, &job.image, &job.facts.labels.commits)?;
    let taken = RefCell::new(
        quote
            .slots
            .iter()
            .map(|slot| slot.offers[0].machine_id)
            .collect(),
    );
    let filler = Market {
        renter: context,
        job,
        ledger: &ledger,
        taken,
        closed: RefCell::default(),
    };
    let results = join_all(quote.slots.iter().map(|slot| filler.fill(slot))).await;
    let left_running = settle(context.vast, &ledger).await;
    Ok(RentalReport {
        results,
        dollars: ledger.dollars(context.vast.now()),
        left_running,
    })
}

/// Rents a working machine for each slot of a quote, and replaces machines that fail. It holds the
/// state that the slots share.
struct Market<'a, T> {
    renter: &'a Renter<'a, T>,
    job: &'a RentalJob,
    ledger: &'a Ledger,
    /// The ids of the machines that are planned, in use or have failed. No slot may choose one of
    /// them as a replacement.
    taken: RefCell<HashSet<u64>>,
    /// The reason why nothing more can be rented, such as a lack of credit, once there is one.
    closed: RefCell<Option<String>>,
}

impl<T: Transport> Market<'_, T> {
    /// Tries the slot's offers in turn, until one gives a result or a failure that is not the
    /// machine's fault, or until the offers or the budget run out.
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
            // Do not rent a replacement while the failed instance may still be spending the slot's
            // budget.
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

    /// Reserves the offer's machine if its expected cost is within `dollars` and no slot has taken
    /// it. Returns whether it did.
    fn take(&self, offer: &Offer, dollars: f64) -> bool {
        offer.expected_cost(self.job) <= dollars && self.taken.borrow_mut().insert(offer.machine_id)
    }
}
