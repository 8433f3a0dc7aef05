//! Creates the vast.ai instance for one ledger entry. It derives the instance's deadlines from its
//! budget, and takes care that a lost response does not lead to an untracked instance.

use super::context::RentalContext;
use super::destroy::find_by_label;
use super::job::RentalJob;
use super::ledger::{LedgerEntry, RentalLedger};
use super::offers::{destroy_margin_s, disk_gb};
use crate::places::invocation::runner_arguments;
use crate::places::place::RemoteRunError;
use bench_runner::remote::protocol::{DEADLINE_VARIABLE, FINISH_BY_VARIABLE};
use bench_vast::api::{VastErrorKind, VastTransport};
use serde_json::{Map, Value, json};
use std::cell::RefCell;

const MAX_CREATE_ATTEMPTS: usize = 6;
/// The number of seconds for which a finished instance waits for `--resume` before it destroys
/// itself, if the budget allows.
const RESUME_GRACE_S: f64 = 600.0;
/// The number of seconds added to a run's longest duration, to cover compiling kernels and the last
/// round.
const RUN_SLACK_S: f64 = 60.0;

/// The job and the budget with which to create one vast.ai instance.
pub struct InstancePurchase<'a> {
    pub job: &'a RentalJob,
    /// The most that this instance may cost, in dollars.
    pub budget: f64,
    /// The reason why nothing more can be rented, once there is one. All of a command's purchases
    /// share it.
    pub stop_reason: &'a RefCell<Option<String>>,
}

impl InstancePurchase<'_> {
    /// Creates the instance for the ledger entry at `index`. After a lost response it searches for
    /// the instance, and then retries only the same offer, because an offer can yield just one
    /// instance.
    pub async fn create_instance<T: VastTransport>(
        &self,
        context: &RentalContext<'_, T>,
        ledger: &RentalLedger,
        index: usize,
    ) -> Result<(), RemoteRunError> {
        let vast = context.vast;
        let mut last_error = String::new();
        for _ in 0..MAX_CREATE_ATTEMPTS {
            let permit = context
                .interrupt
                .run_or_cancel(async { Ok(vast.acquire_create_permit().await) })
                .await?;
            if let Some(reason) = self.stop_reason.borrow().clone() {
                return Err(RemoteRunError::new(reason));
            }
            let had_unanswered_request = ledger.entry(index).has_unanswered_request;
            ledger.update(index, |entry| self.record_attempt(entry, vast.now()))?;
            let entry = ledger.entry(index);
            let error = match vast
                .create(permit, entry.offer.id, self.request_body(&entry))
                .await
            {
                Ok(id) => {
                    ledger.update_or_warn(index, |entry| {
                        entry.instance = Some(id);
                        entry.has_unanswered_request = had_unanswered_request;
                    });
                    return Ok(());
                }
                Err(error) => error,
            };
            let has_unanswered_request =
                had_unanswered_request || error.kind == VastErrorKind::OutcomeUnknown;
            ledger.update_or_warn(index, |entry| {
                entry.has_unanswered_request = has_unanswered_request;
                // vast.ai may still be processing the request, so the wait for the instance to be
                // listed starts now.
                entry.last_asked = vast.now();
            });
            if has_unanswered_request
                && find_by_label(vast, ledger, index)
                    .await
                    .map_err(|error| RemoteRunError::new(error.message))?
            {
                return Ok(());
            }
            last_error = match &self.job.pull_login_and_host {
                Some((login, _)) => login.token.hide_in(&error.message),
                None => error.message,
            };
            match error.kind {
                VastErrorKind::OutcomeUnknown | VastErrorKind::RateLimited => {}
                VastErrorKind::AccountLimit | VastErrorKind::BadKey => {
                    self.stop_reason.replace(Some(last_error.clone()));
                    return Err(RemoteRunError::new(last_error));
                }
                VastErrorKind::OfferGone
                | VastErrorKind::InstanceGone
                | VastErrorKind::Declined => break,
            }
        }
        Err(RemoteRunError::machine_fault(last_error))
    }

    /// Notes in `entry` that a create request is about to be sent, and sets its deadlines from the
    /// budget. The request is marked as unanswered until vast.ai responds.
    fn record_attempt(&self, entry: &mut LedgerEntry, now: f64) {
        if !entry.has_unanswered_request {
            entry.first_asked = now;
        }
        entry.last_asked = now;
        entry.has_unanswered_request = true;
        let run_time = self.job.run_time;
        let affordable_s =
            entry.offer.seconds_for(self.budget) - destroy_margin_s(self.job.machine_count());
        // Allow half of the spare time for a slow start, and keep the other half for a replacement.
        let spare_s =
            (affordable_s - run_time.expected.as_secs_f64() - entry.offer.start_s).max(0.0);
        let start_allowance_s =
            (entry.offer.start_s + spare_s / 2.0).min(self.job.start_timeout.as_secs_f64());
        let lifetime_s =
            (start_allowance_s + run_time.longest.as_secs_f64() + RUN_SLACK_S).min(affordable_s);
        entry.start_by = entry.first_asked + start_allowance_s;
        entry.finish_by = entry.first_asked + lifetime_s;
    }

    fn request_body(&self, entry: &LedgerEntry) -> Value {
        let job = self.job;
        let mut environment = Map::new();
        let mut set = |name: &str, value: &str| environment.insert(name.to_owned(), value.into());
        if let Some(url) = &job.vast_api_url {
            set("VAST_URL", url);
        }
        let budget_ends = entry.first_asked + entry.offer.seconds_for(self.budget) - 10.0;
        let deadline = (entry.finish_by + destroy_margin_s(job.machine_count()) + RESUME_GRACE_S)
            .min(budget_ends);
        set(DEADLINE_VARIABLE, &format!("{deadline:.0}"));
        if !job.spec.schedule.is_fixed() {
            set(
                FINISH_BY_VARIABLE,
                &format!("{:.0}", entry.finish_by - RUN_SLACK_S / 2.0),
            );
        }
        let image_login = job
            .pull_login_and_host
            .as_ref()
            .map(|(login, host)| format!("-u {} -p {} {host}", login.user, login.token.expose()));
        json!({
            "client_id": "me",
            "image": job.image,
            "image_login": image_login,
            "disk": disk_gb(job),
            "label": entry.label,
            "env": environment,
            "runtype": "args",
            "args": runner_arguments(&job.spec),
            "price": null,
            "cancel_unavail": true,
        })
    }
}
