//! What a killed command left. Only instances that one of our ledgers names are touched.

use super::ledger::Ledger;
use super::vast::Transport;
use super::{Desk, Report, instance};
use crate::fleet::{Failed, Outcome, Progress};
use crate::record::Record;
use futures_util::future::join_all;

/// Collects the results, then destroys.
pub async fn resume<T: Transport>(desk: &Desk<'_, T>) -> Report {
    recover(desk, true).await
}

pub async fn cleanup<T: Transport>(desk: &Desk<'_, T>) -> Report {
    recover(desk, false).await
}

async fn recover<T: Transport>(desk: &Desk<'_, T>, collect: bool) -> Report {
    let (mut report, mut ledgers) = (Report::default(), Vec::new());
    for ledger in Ledger::abandoned(&desk.data) {
        match ledger {
            Ok(ledger) if is_within_reach(desk, &ledger, &mut report).await => ledgers.push(ledger),
            Ok(_) => {}
            Err(error) => report.left_running.push(format!("{error:#}")),
        }
    }
    let one = async |ledger: &Ledger| {
        let entries = (0..ledger.len()).filter(|_| collect).map(|index| outcome(desk, ledger, index));
        let outcomes = join_all(entries).await;
        let left = instance::settle(desk, ledger).await;
        if left.is_empty() {
            tracing::info!("no instance of {} is left", ledger.state.borrow().image);
        }
        (outcomes, left, ledger.dollars(desk.vast.now()))
    };
    for (outcomes, left, dollars) in join_all(ledgers.iter().map(one)).await {
        report.outcomes.extend(outcomes.into_iter().flatten());
        report.left_running.extend(left);
        report.dollars += dollars;
    }
    if ledgers.is_empty() && report.left_running.is_empty() {
        tracing::info!("no earlier command left anything behind");
    }
    report
}

/// To another account, our instances look as if they were gone.
async fn is_within_reach<T: Transport>(desk: &Desk<'_, T>, ledger: &Ledger, report: &mut Report) -> bool {
    let (address, account) = (ledger.state.borrow().address.clone(), ledger.state.borrow().account.clone());
    if address == desk.vast.address && account != desk.vast.account() {
        let rows = desk.vast.instances(tokio::time::Instant::now()).await.unwrap_or_default();
        if rows.iter().any(|row| (0..ledger.len()).any(|index| row.label == Some(ledger.entry(index).label))) {
            ledger.state.borrow_mut().account = desk.vast.account();
        }
    }
    let is_ours = address == desk.vast.address && ledger.state.borrow().account == desk.vast.account();
    if !is_ours {
        let path = ledger.path.display();
        report.left_running.push(format!(
            "{path} was rented at {address} with another key or address; run again with that, or delete the file"
        ));
    }
    is_ours
}

async fn outcome<T: Transport>(desk: &Desk<'_, T>, ledger: &Ledger, index: usize) -> Option<Outcome> {
    let entry = ledger.entry(index);
    let saved = entry.record.as_ref().and_then(|path| Record::from_json(&std::fs::read_to_string(path).ok()?).ok());
    let result = match saved {
        Some(record) => Ok(record),
        None if entry.destroyed.is_some() || (entry.instance.is_none() && !entry.in_doubt) => {
            let was_replaced = (index + 1..ledger.len()).any(|later| ledger.entry(later).machine == entry.machine);
            (!was_replaced).then(|| Err(Failed::new("it had given no result when the earlier command ended")))?
        }
        None if entry.instance.is_some() || instance::find(desk, ledger, index).await.is_ok_and(|found| found) => {
            instance::see_through(desk, ledger, index, &mut Progress::new(&entry.machine)).await
        }
        None => Err(Failed::new("no instance was found for it")),
    };
    Some(Outcome { machine: entry.machine, result })
}
