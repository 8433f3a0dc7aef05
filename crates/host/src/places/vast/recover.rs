//! Implements `bench rent --resume` and `--cleanup`, which deal with the instances that a killed
//! command left behind. Only instances that are named in an abandoned ledger are touched, so the
//! account's other instances are safe.

use super::context::{RentalContext, RentalReport};
use super::destroy::{destroy_all, find_by_label};
use super::instance::VastInstance;
use super::ledger::RentalLedger;
use crate::places::follow::MachineResult;
use crate::places::place::RemoteRunError;
use crate::places::progress::RemoteProgressDisplay;
use bench_core::store::records;
use bench_vast::api::{VastClient, VastTransport};
use futures_util::future::join_all;

/// Whether to collect the results of abandoned vast.ai instances before destroying them.
#[derive(Clone, Copy, PartialEq)]
enum RecoveryMode {
    CollectThenDestroy,
    Destroy,
}

/// Collects the results of the instances that earlier commands left behind, and then destroys them.
pub async fn resume<T: VastTransport>(context: &RentalContext<'_, T>) -> RentalReport {
    recover(context, RecoveryMode::CollectThenDestroy).await
}

/// Destroys the instances that earlier commands left behind, without collecting their results.
pub async fn cleanup<T: VastTransport>(context: &RentalContext<'_, T>) -> RentalReport {
    recover(context, RecoveryMode::Destroy).await
}

async fn recover<T: VastTransport>(
    context: &RentalContext<'_, T>,
    mode: RecoveryMode,
) -> RentalReport {
    let mut report = RentalReport::default();
    let mut ledgers = Vec::new();
    for ledger in RentalLedger::abandoned(&context.data_folder) {
        match ledger {
            Ok(ledger) if is_same_account(context.vast, &ledger).await => ledgers.push(ledger),
            Ok(ledger) => report.billing_warnings.push(format!(
                "{} was rented at {} with another key or address; run again with that, or delete the file",
                ledger.path.display(),
                ledger.state.borrow().address
            )),
            Err(error) => report.billing_warnings.push(format!("{error:#}")),
        }
    }
    if ledgers.is_empty() && report.billing_warnings.is_empty() {
        tracing::info!("no earlier command left anything behind");
    }
    for part in join_all(
        ledgers
            .iter()
            .map(|ledger| recover_ledger(context, ledger, mode)),
    )
    .await
    {
        report.results.extend(part.results);
        report.billing_warnings.extend(part.billing_warnings);
        report.dollars += part.dollars;
    }
    report
}

async fn recover_ledger<T: VastTransport>(
    context: &RentalContext<'_, T>,
    ledger: &RentalLedger,
    mode: RecoveryMode,
) -> RentalReport {
    let mut results = Vec::new();
    if mode == RecoveryMode::CollectThenDestroy {
        let collected =
            join_all((0..ledger.len()).map(|index| collect(context, ledger, index))).await;
        results.extend(collected.into_iter().flatten());
    }
    let billing_warnings = destroy_all(context.vast, ledger).await;
    if billing_warnings.is_empty() {
        tracing::info!("no instance of {} is left", ledger.state.borrow().image);
    }
    RentalReport {
        results,
        billing_warnings,
        dollars: ledger.dollars(context.vast.now()),
    }
}

/// Whether this client uses the service and account with which the ledger was written. From another
/// account, the ledger's instances would wrongly appear to be gone.
async fn is_same_account<T: VastTransport>(vast: &VastClient<T>, ledger: &RentalLedger) -> bool {
    if ledger.state.borrow().address != vast.address {
        return false;
    }
    if ledger.state.borrow().account == vast.account_fingerprint() {
        return true;
    }
    // The key differs, but if it can see one of the instances then it belongs to the same account.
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
        state.account = vast.account_fingerprint();
    }
    sees_one
}

/// Returns the result for one ledger entry, from its saved record or by following its instance.
/// Returns `None` if a later entry replaced this machine.
async fn collect<T: VastTransport>(
    context: &RentalContext<'_, T>,
    ledger: &RentalLedger,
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
    if entry.destroyed.is_some() || (entry.instance.is_none() && !entry.has_unanswered_request) {
        if (index + 1..ledger.len()).any(|later| ledger.entry(later).machine == entry.machine) {
            return None;
        }
        return result(Err(RemoteRunError::new(
            "it had given no result when the earlier command ended",
        )));
    }
    if entry.instance.is_none()
        && !find_by_label(context.vast, ledger, index)
            .await
            .unwrap_or(false)
    {
        return result(Err(RemoteRunError::new("no instance was found for it")));
    }
    let mut progress = RemoteProgressDisplay::status_line(&entry.machine);
    Some(
        VastInstance::new(context, ledger, index, None)
            .run_and_destroy(&mut progress)
            .await,
    )
}
