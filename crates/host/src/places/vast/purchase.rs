//! Creates the vast.ai instance for one ledger entry. It derives the instance's deadlines from its
//! budget, and takes care that a lost response does not lead to an untracked instance.

use super::destroy::find;
use super::job::RentalJob;
use super::ledger::{Entry, Ledger};
use super::offers::{disk_gb, margin_s};
use super::renter::Renter;
use crate::places::place::Failed;
use bench_runner::remote::protocol::{DEADLINE, FINISH_BY};
use bench_vast::api::{ErrorKind, Transport};
use serde_json::{Map, Value, json};
use std::cell::RefCell;

const MAX_CREATES: usize = 6;
/// The number of seconds for which a finished instance waits for `--resume` before it destroys
/// itself, if the budget allows.
const GRACE_S: f64 = 600.0;
/// The number of seconds added to a run's longest duration, to cover compiling kernels and the last
/// round.
const RUN_SLACK_S: f64 = 60.0;

/// The job and the budget with which to create one vast.ai instance.
pub struct Purchase<'a> {
    pub job: &'a RentalJob,
    /// The most that this instance may cost, in dollars.
    pub dollars: f64,
    /// The reason why nothing more can be rented, once there is one. All of a command's purchases
    /// share it.
    pub closed: &'a RefCell<Option<String>>,
}

impl Purchase<'_> {
    /// Creates the instance for the ledger entry at `index`. After a lost response it searches for
    /// the instance, and then retries only the same offer, because an offer can yield just one
    /// instance.
    pub async fn make<T: Transport>(
        &self,
        context: &Renter<'_, T>,
        ledger: &Ledger,
        index: usize,
    ) -> Result<(), Failed> {
        let vast = context.vast;
        let mut last_error = String::new();
        for _ in 0..MAX_CREATES {
            let permit = context
                .interrupt
                .or(async { Ok(vast.turn_to_create().await) })
                .await?;
            if let Some(reason) = self.closed.borrow().clone() {
                return Err(Failed::new(reason));
            }
            let was_in_doubt = ledger.entry(index).in_doubt;
            ledger.commit(index, |entry| self.set_times(entry, vast.now()))?;
            let entry = ledger.entry(index);
            let error = match vast
                .create(permit, entry.offer.id, self.request(&entry))
                .await
            {
                Ok(id) => {
                    ledger.note(index, |entry| {
                        entry.instance = Some(id);
                        entry.in_doubt = was_in_doubt;
                    });
                    return Ok(());
                }
                Err(error) => error,
            };
            let in_doubt = was_in_doubt || error.kind == ErrorKind::Unsure;
            ledger.note(index, |entry| {
                entry.in_doubt = in_doubt;
                // vast.ai may still be processing the request, so the wait for the instance to be
                // listed starts now.
                entry.last_asked = vast.now();
            });
            if in_doubt
                && find(vast, ledger, index)
                    .await
                    .map_err(|error| Failed::new(error.message))?
            {
                return Ok(());
            }
            last_error = match &self.job.login {
                Some((login, _)) => login.token.hide_in(&error.message),
                None => error.message,
            };
            match error.kind {
                ErrorKind::Unsure | ErrorKind::TooFrequent => {}
                ErrorKind::Final | ErrorKind::BadKey => {
                    self.closed.replace(Some(last_error.clone()));
                    return Err(Failed::new(last_error));
                }
                ErrorKind::OfferGone | ErrorKind::InstanceGone | ErrorKind::Declined => break,
            }
        }
        Err(Failed::by_the_machine(last_error))
    }

    /// Notes in `entry` that a create request is about to be sent, and sets its deadlines from the
    /// budget. The entry stays in doubt until vast.ai has answered.
    fn set_times(&self, entry: &mut Entry, now: f64) {
        if !entry.in_doubt {
            entry.first_asked = now;
        }
        entry.last_asked = now;
        entry.in_doubt = true;
        let run_time = self.job.run_time;
        let usable = entry.offer.seconds_for(self.dollars) - margin_s(self.job.machines());
        // Allow half of the spare time for a slow start, and keep the other half for a replacement.
        let spare = (usable - run_time.expected.as_secs_f64() - entry.offer.start_s).max(0.0);
        let start = (entry.offer.start_s + spare / 2.0).min(self.job.start_timeout.as_secs_f64());
        let life = (start + run_time.longest.as_secs_f64() + RUN_SLACK_S).min(usable);
        entry.start_by = entry.first_asked + start;
        entry.finish_by = entry.first_asked + life;
    }

    fn request(&self, entry: &Entry) -> Value {
        let job = self.job;
        let invocation = job.invocation();
        let mut environment = Map::new();
        let mut set = |name: &str, value: &str| environment.insert(name.to_owned(), value.into());
        for (name, value) in invocation.exposed_variables() {
            set(name, value);
        }
        if let Some(url) = &job.service_url {
            set("VAST_URL", url);
        }
        let budget_ends = entry.first_asked + entry.offer.seconds_for(self.dollars) - 10.0;
        let deadline = (entry.finish_by + margin_s(job.machines()) + GRACE_S).min(budget_ends);
        set(DEADLINE, &format!("{deadline:.0}"));
        if !job.spec.schedule.is_fixed() {
            set(
                FINISH_BY,
                &format!("{:.0}", entry.finish_by - RUN_SLACK_S / 2.0),
            );
        }
        let login = job.login.as_ref();
        json!({
            "client_id": "me",
            "image": job.image,
            "image_login": login.map(|(login, host)| format!("-u {} -p {} {host}", login.user, login.token.expose())),
            "disk": disk_gb(job),
            "label": entry.label,
            "env": environment,
            "runtype": "args",
            "args": invocation.exposed_arguments(),
            "price": null,
            "cancel_unavail": true,
        })
    }
}
