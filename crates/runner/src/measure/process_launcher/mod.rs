//! Implements `Launcher` with real processes, started from a bundle's built sides. A launch passes
//! through the `CommandResolver`, the `LaunchStarter` and the `LaunchExecutor`, and the
//! `RetryPolicy` then says whether to repeat it. This module connects them, and makes the checks
//! that surround a launch. `attempts` runs one launch, in whichever way it is to start, and
//! `concurrent_start` starts several ahead of their turns.

mod attempts;
mod code_examination;
mod code_pages;
mod commands;
mod compile_cost;
mod concurrent_start;
mod executor;
mod first_launches;
mod forking;
mod gpu_turns;
mod hooks;
mod import_follower;
mod installed_packages;
mod kept_caches;
mod machine_defaults;
mod output_store;
mod profiled_launches;
mod reading_check;
mod retry;
mod scratch_files;
mod staged_launches;
mod staging_policy;
mod starter;
mod unused_changes;

use super::launcher::{
    FirstLaunchReview, KeptFile, LaunchRequest, Launcher, StartMethod, VerifyOutcome,
};
use crate::bundle::settling::SettlingCheck;
use crate::bundle::{Bundle, CacheWarmth};
use crate::interrupt::Interrupt;
use crate::kernel_code::CodeFolders;
use crate::launch::fork::ForkReport;
use crate::launch::gpu::telemetry::GpuTelemetry;
use crate::launch::process::ProcessCommand;
use bench_core::exit::Interrupted;
use bench_core::model::{
    CellId, Evidence, Finding, LaunchAdvice, LaunchError, LaunchPurpose, Machine, PerSide, Plan,
    SideId, Software, Vars,
};
use bench_read::output::LaunchResult;
use bench_read::readers::TunedSettings;
use code_examination::TracedSettings;
use commands::{CommandResolver, ResolvedLaunch};
use executor::LaunchExecutor;
use first_launches::{FirstLaunchOutcome, FirstLaunchWatcher};
use forking::Forking;
use kept_caches::KeptCaches;
use machine_defaults::MachineDefaults;
use output_store::OutputStore;
use profiled_launches::Profiling;
use staging_policy::StagingPolicy;
use starter::LaunchStarter;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

/// The `Launcher` that runs a bundle's programs as real processes on this machine.
pub struct ProcessLauncher<'a> {
    commands: CommandResolver<'a>,
    starter: LaunchStarter<'a>,
    executor: LaunchExecutor<'a>,
    first_launches: FirstLaunchWatcher<'a>,
    forking: Forking<'a>,
    /// What the parent has said about the latest forked launch, until that is judged.
    fork_report: Option<anyhow::Result<ForkReport>>,
    machine_defaults: MachineDefaults,
    profiling: Profiling,
    output_store: Option<OutputStore>,
    traced_settings: HashMap<SideId, TracedSettings>,
    /// The most CPU time or wall time that a measured launch has taken.
    longest_busy_seconds: f64,
    /// Whether what a side's `verify` command did was forgotten with a spoilt first launch.
    has_discarded_a_watch: bool,
    is_next_launch_cold: bool,
    /// The sides that have not been launched since their autotuners' picks were removed.
    sides_without_picks: HashSet<SideId>,
    /// Set once measuring has begun, with a check for each side whose caches may have settled.
    settling: Option<Vec<SettlingCheck>>,
    plan: &'a Plan,
    /// Whether launches of the current cell's priming have run at the same time.
    has_primed_together: bool,
    cache_warmth: CacheWarmth<'a>,
    kept_caches: KeptCaches<'a>,
    /// The `verify` commands that have passed, which need not run again.
    verified: HashSet<(SideId, ProcessCommand)>,
    /// When measuring began, moved later by the time of the attempts that a suspension spoilt.
    clock_start: Instant,
    interrupt: &'a Interrupt,
}

impl<'a> ProcessLauncher<'a> {
    pub fn new(
        bundle: &'a Bundle,
        plan: &'a Plan,
        cpus: Vec<usize>,
        telemetry: Option<GpuTelemetry>,
        interrupt: &'a Interrupt,
    ) -> Self {
        let workload = &bundle.workload;
        let first_launches = FirstLaunchWatcher::new(bundle, plan);
        ProcessLauncher {
            starter: LaunchStarter::new(StagingPolicy::new(&workload.recipe, plan, cpus.len())),
            commands: CommandResolver {
                bundle,
                plan,
                cpus,
                redirects: first_launches.saved_redirects(),
                code_folders: (plan.spec.kernels)
                    .then(|| CodeFolders::new().ok())
                    .flatten(),
            },
            executor: LaunchExecutor::new(workload, &plan.spec, telemetry),
            first_launches,
            forking: Forking::new(bundle, plan),
            fork_report: None,
            machine_defaults: MachineDefaults::default(),
            profiling: Profiling::default(),
            output_store: None,
            traced_settings: HashMap::new(),
            longest_busy_seconds: 0.0,
            has_discarded_a_watch: false,
            is_next_launch_cold: false,
            sides_without_picks: HashSet::new(),
            settling: None,
            plan,
            has_primed_together: false,
            cache_warmth: CacheWarmth::of(&bundle.root),
            kept_caches: KeptCaches::in_bundle(bundle),
            verified: HashSet::new(),
            clock_start: Instant::now(),
            interrupt,
        }
    }

    fn root(&self) -> &'a Path {
        &self.commands.bundle.root
    }

    fn pin_as(&mut self, machine: &Machine) {
        self.commands.cpus.clone_from(&machine.pinned_cpus);
        self.starter.policy.pinned_cpu_count = machine.pinned_cpus.len();
    }

    /// Kernel times do not depend on where the host's code lies.
    fn move_code_before(&mut self, purpose: LaunchPurpose) {
        let recipe = &self.commands.bundle.workload.recipe;
        if purpose == LaunchPurpose::Measure && !recipe.times_kernels() {
            self.first_launches.code_pages.before_a_launch();
        }
    }

    /// Has first launches fill the shared bytecode for later runs, even if this one forks nothing.
    pub fn share_bytecode(&mut self) {
        self.forking.shares_bytecode = true;
    }

    /// Notes which sides the measured launches have left as they were. Only the first call counts.
    pub fn note_settled_sides(&mut self) {
        for check in self.settling.replace(Vec::new()).into_iter().flatten() {
            check.finish(&self.commands.bundle.workload.recipe);
        }
    }

    /// Returns the notes on how the sides were started and kept apart, for the run's record.
    pub fn findings(&self) -> Vec<Finding> {
        let is_staged = self.start_method(self.plan) == StartMethod::Staged && !self.plan.is_staged;
        let on_starting = [
            (self.forking).finding(self.first_launches.has_missed_the_hook),
            is_staged.then_some(Finding::StagedByDefault),
            self.machine_defaults.finding(),
        ];
        [
            on_starting.into_iter().flatten().collect(),
            self.commands.redirects.findings(),
            self.first_launches.findings(),
        ]
        .concat()
    }

    /// Returns what each side has used besides the project's code, unless nothing is known.
    pub fn software(&self) -> Option<PerSide<Software>> {
        let software = self.first_launches.installed_packages.software();
        software
            .iter()
            .any(|it| *it != Software::default())
            .then_some(software)
    }

    /// Runs a launch, watching it if it is the side's first. Returns `None` if it failed for a
    /// reason that a newly resolved command will not have.
    async fn run_watched(
        &mut self,
        launch: &mut ResolvedLaunch<'_>,
    ) -> Option<Result<LaunchResult, LaunchError>> {
        launch.watch = self.first_launches.watch_for(launch.request);
        let scratch = self
            .first_launches
            .scratch_files
            .shared_stamps(launch.request);
        let outcome = self.run_until_it_stands(launch).await;
        let (error, redirects) = (outcome.as_ref().err(), &mut self.commands.redirects);
        match self.first_launches.after_launch(launch, error, redirects) {
            Ok(true) => None,
            Ok(false) => {
                Some(outcome.and_then(|it| scratch_files::check_rewritten(&scratch).map(|()| it)))
            }
            Err(error) => Some(Err(error)),
        }
    }
}

impl Launcher for ProcessLauncher<'_> {
    fn now(&self) -> Duration {
        self.clock_start.elapsed()
    }

    async fn launch(&mut self, request: LaunchRequest<'_>) -> Result<LaunchResult, LaunchError> {
        if request.purpose == LaunchPurpose::Profile {
            return self.run_profiled(request).await;
        }
        if self.commands.is_in_the_kernel_table(request) {
            (self.traced_settings).insert(request.side, TracedSettings::of(&request));
        }
        let settings = self.commands.settings(request);
        self.is_next_launch_cold = request.purpose == LaunchPurpose::Prime
            && self.cache_warmth.is_cold(request.side, &settings);
        self.cache_warmth.record_start(request.side, &settings)?;
        if request.purpose == LaunchPurpose::Measure {
            self.kept_caches.note_measured_launch();
            let recipe = &self.commands.bundle.workload.recipe;
            let begin = |side| SettlingCheck::begin(self.forking.side_folder(side), recipe);
            (self.settling)
                .get_or_insert_with(|| self.plan.sides.keys().filter_map(begin).collect());
        }
        let mut outcome = loop {
            let mut launch = self.commands.resolve_run_command(request)?;
            if let Some(outcome) = self.run_watched(&mut launch).await {
                break outcome;
            }
        };
        if let Err(error) = &mut outcome
            && !request.row_filter.is_empty()
        {
            error.advice.push(LaunchAdvice::RunAllRows);
        }
        if !retry::is_interrupted(&outcome) {
            self.cache_warmth.record_end(request.side, &settings)?;
        }
        outcome
    }

    fn needs_first_launches(&self, cell: CellId) -> bool {
        let sides = self.plan.sides.keys();
        self.first_launches.is_due(cell) || !self.cache_warmth.is_equally_warm(sides)
    }

    fn is_warm(&self, request: LaunchRequest<'_>) -> bool {
        let settings = self.commands.settings(request);
        !self.cache_warmth.is_cold(request.side, &settings)
    }

    fn evidence_from_files(&self, sides: [SideId; 2]) -> Vec<Evidence> {
        self.first_launches.evidence(sides)
    }

    fn kept_file(&self) -> Option<KeptFile> {
        self.kept_caches.most_likely_picks()
    }

    fn remove_kept_files(&mut self) -> Result<(), anyhow::Error> {
        self.note_settled_sides();
        self.sides_without_picks.extend(self.plan.sides.keys());
        self.kept_caches.remove_picks()
    }

    fn review_first_launches(&mut self, cell: CellId) -> FirstLaunchReview {
        let has_primed_together = std::mem::take(&mut self.has_primed_together);
        if !self.first_launches.is_due(cell) {
            return FirstLaunchReview::Done(Vec::new());
        }
        let outcome =
            self.first_launches
                .review(cell, has_primed_together, &mut self.commands.redirects);
        let is_redirected = matches!(outcome, FirstLaunchOutcome::Redirected);
        let mut must_repeat = std::mem::take(&mut self.has_discarded_a_watch);
        must_repeat |= self.forking.review_first_launches(!is_redirected);
        match outcome {
            FirstLaunchOutcome::Redirected => return FirstLaunchReview::Repeat,
            FirstLaunchOutcome::Refused(refused) => {
                if must_repeat && self.forking.parent().is_some() {
                    self.forking
                        .stop("a side was refused before all were checked".to_owned());
                }
                return FirstLaunchReview::Done(refused);
            }
            FirstLaunchOutcome::Accepted { shared_file: None } => {}
            FirstLaunchOutcome::Accepted {
                shared_file: Some(file),
            } => {
                let reason = format!("the sides all write {}", file.display());
                self.starter.start_each_alone(&reason);
                if has_primed_together {
                    tracing::info!("{reason}, so their first launches are made again, in turn");
                }
                // Side by side, every launch finds a cache empty and fills it. Only launches that
                // follow each other show whether one takes what another wrote.
                must_repeat |= has_primed_together;
            }
        }
        if !must_repeat {
            return FirstLaunchReview::Done(Vec::new());
        }
        self.first_launches.reopen(cell);
        FirstLaunchReview::Repeat
    }

    async fn adapt_machine(&mut self, machine: &Machine) -> Option<Machine> {
        let (run, telemetry) = (
            (self.commands.bundle, self.plan),
            &mut self.executor.telemetry,
        );
        let machine = self
            .machine_defaults
            .choose(run, machine.clone(), telemetry, self.interrupt)
            .await?;
        self.executor.uses_a_gpu = true;
        self.pin_as(&machine);
        Some(machine)
    }

    fn undo_harmful_pinning(&mut self, machine: &Machine) -> Option<Machine> {
        let machine = self.machine_defaults.undo_harmful_pinning(machine)?;
        self.starter.discard_all_waiting();
        self.pin_as(&machine);
        Some(machine)
    }

    fn start_method(&self, _plan: &Plan) -> StartMethod {
        if self.forking.parent().is_some() {
            StartMethod::Forked
        } else if self.starter.policy.pauses(LaunchPurpose::Measure) {
            StartMethod::Staged
        } else {
            StartMethod::Plain
        }
    }

    fn review_forked_readings(
        &mut self,
        cell: CellId,
        sides: &[SideId],
        is_final: bool,
    ) -> Option<SideId> {
        self.forking
            .review_readings(cell, sides, is_final, self.executor.uses_a_gpu)
    }

    fn shared_seed_effect(&self) -> f64 {
        self.forking.shared_seed_effect(self.executor.uses_a_gpu)
    }

    fn stop_forking(&mut self, cause: String) {
        self.forking.stop(cause);
    }

    fn staging_capacity(&self) -> usize {
        self.starter.policy.capacity()
    }

    async fn stage(&mut self, requests: &[LaunchRequest<'_>]) -> Result<(), Interrupted> {
        self.start_ahead(requests).await
    }

    fn unstage(&mut self, cell: CellId) {
        self.starter.discard_waiting(cell);
    }

    async fn verify(&mut self, request: LaunchRequest<'_>) -> Result<VerifyOutcome, LaunchError> {
        loop {
            let Some(mut launch) = self.commands.resolve_verify_command(request)? else {
                return Ok(VerifyOutcome::NotNeeded);
            };
            let key = (request.side, launch.command.clone());
            if self.verified.contains(&key) {
                return Ok(VerifyOutcome::NotNeeded);
            }
            tracing::info!("revision {}: verifying", request.side);
            if let Some(outcome) = self.run_watched(&mut launch).await {
                outcome?;
                self.verified.insert(key);
                return Ok(VerifyOutcome::Passed);
            }
        }
    }

    fn tune(&self, vars: &Vars, speed: f64, precision_pct: f64) -> TunedSettings {
        self.commands.tune(vars, speed, precision_pct)
    }
}
