//! What a killed command left. Only instances that one of our ledgers names are touched.

use super::api::{Transport, Vast};
use super::destroy::{find, settle};
use super::instance::Instance;
use super::ledger::Ledger;
use super::renter::{RentalReport, Renter};
use crate::places::follow::MachineResult;
use crate::places::place::Failed;
use crate::places::progress::RemoteProgress;
use crate::store::records;
use futures_util::future::join_all;

#[derive(Clone, Copy, PartialEq)]
enum Aim {
    CollectThenDestroy,
    Destroy,
}

pub async fn resume<T: Transport>(renter: &Renter<'_, T>) -> RentalReport {
    recover(renter, Aim::CollectThenDestroy).await
}

pub async fn cleanup<T: Transport>(renter: &Renter<'_, T>) -> RentalReport {
    recover(renter, Aim::Destroy).await
}

async fn recover<T: Transport>(renter: &Renter<'_, T>, aim: Aim) -> RentalReport {
    let mut report = RentalReport::default();
    let mut ledgers = Vec::new();
    for ledger in Ledger::abandoned(&renter.data) {
        match ledger {
            Ok(ledger) if is_within_reach(renter.vast, &ledger).await => ledgers.push(ledger),
            Ok(ledger) => report.left_running.push(format!(
                "{} was rented at {} with another key or address; run again with that, or delete the file",
                ledger.path.display(),
                ledger.state.borrow().address
            )),
            Err(error) => report.left_running.push(format!("{error:#}")),
        }
    }
    if ledgers.is_empty() && report.left_running.is_empty() {
        tracing::info!("no earlier command left anything behind");
    }
    for part in join_all(
        ledgers
            .iter()
            .map(|ledger| recover_ledger(renter, ledger, aim)),
    )
    .await
    {
        report.results.extend(part.results);
        report.left_running.extend(part.left_running);
        report.dollars += part.dollars;
    }
    report
}

async fn recover_ledger<T: Transport>(
    renter: &Renter<'_, T>,
    ledger: &Ledger,
    aim: Aim,
) -> RentalReport {
    let mut results = Vec::new();
    if aim == Aim::CollectThenDestroy {
        let collected =
            join_all((0..ledger.len()).map(|index| collect(renter, ledger, index))).await;
        results.extend(collected.into_iter().flatten());
    }
    let left_running = settle(renter.vast, ledger).await;
    if left_running.is_empty() {
        tracing::info!("no instance of {} is left", ledger.state.borrow().image);
    }
    RentalReport {
        results,
        left_running,
        dollars: ledger.dollars(renter.vast.now()),
    }
}

/// To another account, our instances look as if they were gone.
async fn is_within_reach<T: Transport>(vast: &Vast<T>, ledger: &Ledger) -> bool {
    if ledger.state.borrow().address != vast.address {
        return false;
    }
    if ledger.state.borrow().account == vast.account() {
        return true;
    }
    // Another key that sees one of the instances belongs to the same account.
    let listed = vast
        .instances(tokio::time::Instant::now())
        .await
        .unwrap_or_default();
    let mut state = ledger.state.borrow_mut();
    let sees_one = state.entries.iter().any(|entry| {
        listed
            .iter()
            .any(|it| it.label.as_ref() == Some(&entry.label))
    });
    if sees_one {
        state.account = vast.account();
    }
    sees_one
}

/// `None` for a machine that another replaced.
async fn collect<T: Transport>(
    renter: &Renter<'_, T>,
    ledger: &Ledger,
    index: usize,
) -> Option<MachineResult> {
    let entry = ledger.entry(index);
    let result = |record| {
        Some(MachineResult {
            machine: entry.machine.clone(),
            record,
        })
    };
    if let Some(record) = entry.record.as_deref().and_then(records::open) {
        return result(Ok(record));
    }
    if entry.destroyed.is_some() || (entry.instance.is_none() && !entry.in_doubt) {
        if (index + 1..ledger.len()).any(|later| ledger.entry(later).machine == entry.machine) {
            return None;
        }
        return result(Err(Failed::new(
            "it had given no result when the earlier command ended",
        )));
    }
    if entry.instance.is_none() && !find(renter.vast, ledger, index).await.unwrap_or(false) {
        return result(Err(Failed::new("no instance was found for it")));
    }
    let mut progress = RemoteProgress::status_of(&entry.machine);
    Some(
        Instance::new(renter, ledger, index, None)
            .see_through(&mut progress)
            .await,
    )
}
