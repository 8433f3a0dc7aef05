//! Starts several launches ahead of their turns, where that saves time and they cannot get in each
//! other's way. The `StagingPolicy` chooses how many, and where they are paused.

use super::ProcessLauncher;
use super::import_follower::ImportFollower;
use crate::bundle::build_site::BuildSiteLocks;
use crate::launch::probe::PausePoint;
use crate::measure::LaunchRequest;
use crate::watch::FileStamp;
use bench_core::exit::Interrupted;
use bench_core::model::{LaunchError, LaunchPurpose};

impl ProcessLauncher<'_> {
    /// Starts the first of the `requests` together, if that is worth it.
    pub(super) async fn start_ahead(
        &mut self,
        requests: &[LaunchRequest<'_>],
    ) -> Result<(), Interrupted> {
        let cell = requests[0].cell;
        self.starter.discard_waiting(cell);
        let is_cold = |it: &LaunchRequest| {
            let settings = self.commands.settings(*it);
            self.cache_warmth.is_cold(it.side, &settings)
        };
        let mut requests = requests.to_vec();
        // The parent's link leads to one side at a time, so only plain launches can start together.
        if let Some(imports) = self.forking.parent().map(|it| it.greeting.import_time()) {
            requests.retain(|it| it.purpose == LaunchPurpose::Prime && is_cold(it));
            if !self.starter.policy.may_inject_probe_by_default()
                || !(self.forking.compile_cost()).favours_side_by_side(requests.len(), imports)
            {
                return Ok(());
            }
        }
        let Some((size, pause_point)) = self.starter.policy.choose_batch(&requests, is_cold) else {
            return Ok(());
        };
        // An error from starting together is ignored. If it is real, it will recur and be reported
        // when that launch starts alone.
        let are_kept = self.start_together(&requests[..size], pause_point).await;
        if !are_kept.unwrap_or(false) {
            self.starter.discard_waiting(cell);
            if let Some(signal) = self.interrupt.raised() {
                return Err(signal);
            }
            self.starter.policy.give_up(pause_point);
        }
        Ok(())
    }

    /// Starts the requested launches together, and waits until they are paused. Returns false if
    /// that failed. It starts none if they would get in each other's way.
    async fn start_together(
        &mut self,
        requests: &[LaunchRequest<'_>],
        pause_point: PausePoint,
    ) -> Result<bool, LaunchError> {
        // The locks are held until every launch is paused. Each launch locks its build site again
        // when its turn comes.
        let sides = requests.iter().map(|request| request.side);
        let sites = BuildSiteLocks::acquire(self.root(), sides, self.interrupt).await?;
        let are_priming = requests[0].purpose == LaunchPurpose::Prime;
        if (sites.sides_sharing_a_site()).any(|side| self.first_launches.may_use_build_site(side)) {
            if !are_priming {
                self.starter
                    .start_each_alone("the sides share a build, and find their files by its path");
            }
            return Ok(true);
        }
        self.move_code_before(requests[0].purpose);
        let mut launches = Vec::new();
        for &request in requests {
            let settings = self.commands.settings(request);
            self.cache_warmth.record_start(request.side, &settings)?;
            sites.link(request.side)?;
            let mut launch = self.commands.resolve_run_command(request)?;
            launch.watch = self.first_launches.watch_for(request);
            if launch.watch.is_some() {
                self.forking
                    .offer_to_learn(request.side, &mut launch.command);
            }
            launches.push(launch);
        }
        self.has_primed_together |= are_priming;
        // Launches of one side may overwrite each other's files if they differ in their settings.
        let may_differ = self.plan.is_sweep() || self.commands.bundle.workload.recipe.run.uses_seed;
        let scratch = if may_differ && !are_priming {
            self.first_launches.scratch_files.own_stamps()
        } else {
            Vec::new()
        };
        let follower = self.forking.follower();
        let start = self
            .starter
            .start_ahead(&launches, pause_point, self.interrupt);
        let are_kept = ImportFollower::during(follower.as_deref(), start).await;
        if let Some((file, _)) = scratch
            .iter()
            .find(|(file, stamp)| FileStamp::of_link(file) != Some(*stamp))
        {
            self.starter
                .start_each_alone(&format!("a side's launches all write {}", file.display()));
        }
        are_kept
    }
}
