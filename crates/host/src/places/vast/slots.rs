//! Rents and runs all the machines of a quote concurrently. A machine that fails is replaced by the
//! next affordable offer, within its share of the budget. Every instance is destroyed at the end.

use super::context::{RentalContext, RentalReport};
use super::destroy::destroy_all;
use super::instance::VastInstance;
use super::job::RentalJob;
use super::ledger::{LedgerEntry, RentalLedger};
use super::offers::{RentalOffer, RentalQuote, RentalSlot};
use super::purchase::InstancePurchase;
use crate::places::follow::MachineResult;
use crate::places::place::RemoteRunError;
use crate::places::progress::RemoteProgressDisplay;
use anyhow::Result;
use bench_vast::api::VastTransport;
use futures_util::future::join_all;
use std::cell::RefCell;
use std::collections::HashSet;

const MAX_OFFERS_PER_SLOT: usize = 12;
const MAX_MACHINES_PER_SLOT: usize = 4;

/// Runs `job` on a rented machine for each slot of `quote`, and then destroys all the instances.
pub async fn rent<T: VastTransport>(
    context: &RentalContext<'_, T>,
    job: &RentalJob,
    quote: RentalQuote,
) -> Result<RentalReport> {
    let ledger = RentalLedger::create(context, &job.image, &job.image_info.labels.commits)?;
    let reserved_machines = RefCell::new(
        quote
            .slots
            .iter()
            .map(|slot| slot.offers[0].machine_id)
            .collect(),
    );
    let filler = RentalSlotFiller {
        context,
        job,
        ledger: &ledger,
        reserved_machines,
        stop_reason: RefCell::default(),
    };
    let results = join_all(quote.slots.iter().map(|slot| filler.fill(slot))).await;
    let billing_warnings = destroy_all(context.vast, &ledger).await;
    Ok(RentalReport {
        results,
        dollars: ledger.dollars(context.vast.now()),
        billing_warnings,
    })
}

/// Rents a working machine for each slot of a quote, and replaces machines that fail. It holds the
/// state that the slots share.
struct RentalSlotFiller<'a, T> {
    context: &'a RentalContext<'a, T>,
    job: &'a RentalJob,
    ledger: &'a RentalLedger,
    /// The ids of the machines that are planned, in use or have failed. No slot may choose one of
    /// them as a replacement.
    reserved_machines: RefCell<HashSet<u64>>,
    /// The reason why nothing more can be rented, such as a lack of credit, once there is one.
    stop_reason: RefCell<Option<String>>,
}

impl<T: VastTransport> RentalSlotFiller<'_, T> {
    /// Tries the slot's offers in turn, until one gives a result or a failure that is not the
    /// machine's fault, or until the offers or the budget run out.
    async fn fill(&self, slot: &RentalSlot) -> MachineResult {
        let mut progress = RemoteProgressDisplay::status_line(&slot.name);
        let mut dollars_left = slot.budget;
        let mut rented = 0;
        let mut last_failure = String::new();
        let mut offers = slot.offers.iter();
        let mut next = offers.next();
        for _ in 0..MAX_OFFERS_PER_SLOT {
            let Some(offer) = next else { break };
            progress.set_status(&format!("renting machine {}", offer.machine_id));
            let index = self.ledger.add(LedgerEntry {
                machine: slot.name.clone(),
                offer: offer.clone(),
                ..LedgerEntry::default()
            });
            let purchase = InstancePurchase {
                job: self.job,
                budget: dollars_left,
                stop_reason: &self.stop_reason,
            };
            let result = VastInstance::new(self.context, self.ledger, index, Some(purchase))
                .run_and_destroy(&mut progress)
                .await;

            let entry = self.ledger.entry(index);
            // Do not rent a replacement while the failed instance may still be spending the slot's
            // budget.
            let may_be_billing = entry.instance.is_some() && entry.destroyed.is_none();
            match result.record {
                Err(error) if error.is_machine_fault && !may_be_billing => {
                    last_failure = error.message
                }
                _ => return result,
            }
            tracing::warn!(
                "{}: machine {}: {last_failure}",
                slot.name,
                offer.machine_id
            );
            dollars_left -= entry.dollars(self.context.vast.now());
            rented += usize::from(entry.instance.is_some());
            if rented == MAX_MACHINES_PER_SLOT {
                break;
            }
            next = offers.find(|offer| self.try_reserve(offer, dollars_left));
        }
        let error = RemoteRunError::new(format!(
            "no machine started, and no other offer is left to try within --max-cost. The last one: {last_failure}"
        ));
        MachineResult {
            machine: slot.name.clone(),
            record: Err(error),
        }
    }

    /// Reserves the offer's machine if its expected cost is within `dollars` and no slot has taken
    /// it. Returns whether it did.
    fn try_reserve(&self, offer: &RentalOffer, dollars: f64) -> bool {
        offer.expected_cost(self.job) <= dollars
            && self.reserved_machines.borrow_mut().insert(offer.machine_id)
    }
}
