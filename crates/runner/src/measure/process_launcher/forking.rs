//! Decides whether a run's launches are forked from a preloaded Python, and gives that up on any doubt.
//!
//! A parent is learnt from a side's plain first launch, or is left from an earlier run. Each side then
//! gets a forked launch that is watched, and that shows whether the preloaded modules are what this
//! side would have loaded. Those that are not are left out of a new parent. Last, the readings of the
//! measured launches are held to a plain launch's, once for each parent. A side whose readings may depend
//! on Python's garbage collector, or on threads, is held to a plain launch of its own.

use super::compile_cost::CompileCost;
use super::import_follower::{self, AMPLE_IMPORT_TIME, ImportFollower, ParentSettings};
use super::reading_check::{self, ForkHazard, LogReadings, ReadingCheck, ReadingsVerdict};
use crate::bundle::{Bundle, side_folder};
use crate::interrupt::Interrupt;
use crate::launch::fork::{self, ForkReport, ParentKey, PreloadedParent};
use crate::launch::process::ProcessCommand;
use crate::measure::LaunchRequest;
use crate::packages;
use crate::watch::{self, Watch};
use bench_core::model::{CellId, Finding, LaunchError, LaunchPurpose, Plan, SideId};
use bench_core::{stats, text};
use bench_read::output::LaunchResult;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

/// A run starts at most this many parents, since each costs a plain launch.
const MAX_PARENTS: usize = 3;
/// A program that runs until it is stopped is measured for about this long, unlike in its first launch.
const USUAL_WINDOW: Duration = Duration::from_secs(1);
/// The launches of one parent share Python's hash seed and the addresses of its objects. Where Python
/// itself is what is timed, that can favour a side by this share, however many launches there are.
const SEED_EFFECT_ON_PYTHON: f64 = 0.175;
/// The same for a figure that is mostly the GPU's, or a wait.
const SEED_EFFECT_OTHERWISE: f64 = 0.02;
/// A launch that keeps this much of a CPU busy, for this many seconds, may be timing Python itself.
const MIN_CPU_BOUND_SHARE: f64 = 0.25;
const MIN_CPU_BOUND_S: f64 = 0.02;

/// What one run leaves for the next in the same process, such as the next step of a bisection.
#[derive(Default)]
struct ForkingMemory {
    parent: Option<PreloadedParent>,
    /// The modules that a side would not have loaded as a parent did.
    excluded: BTreeSet<String>,
    /// Why this program's launches cannot be forked at all.
    obstacle: Option<String>,
    compile_cost: CompileCost,
}

thread_local! {
    /// This is never dropped, since the parent decides for itself whether it outlives bench.
    static MEMORY: ManuallyDrop<RefCell<ForkingMemory>> = ManuallyDrop::default();
}

/// What follows from a forked launch.
#[derive(PartialEq, Eq)]
pub enum ForkReview {
    Stands,
    Repeat,
    /// It must be repeated, and what it wrote must not be used.
    UndoAndRepeat,
}

/// The forking of one run's launches.
pub struct Forking<'a> {
    bundle: &'a Bundle,
    plan: &'a Plan,
    key: ParentKey,
    memory: ForkingMemory,
    is_on: bool,
    /// Whether first launches use the shared bytecode. It must not change between a launch's start and
    /// its turn.
    pub shares_bytecode: bool,
    /// Why this run stopped forking, if it did.
    cause: Option<String>,
    /// What follows the launch of this side that the next parent is learnt from.
    follower: Option<(SideId, Rc<ImportFollower>)>,
    parents_started: usize,
    /// The sides that the parent has been learnt from or checked for, since the last review.
    tried: BTreeSet<SideId>,
    /// The sides whose latest first launch was not forked from the present parent.
    unchecked: BTreeSet<SideId>,
    /// Whether measured launches rely on the parent, so that it cannot be replaced any more.
    is_settled: bool,
    readings: HashMap<(CellId, SideId), ReadingCheck>,
    /// The launch that is to be a plain one, for its readings.
    wanted_plain: Option<(CellId, SideId)>,
    plain_loaded_probe: bool,
    /// The longest launch so far.
    pub usual_time: Duration,
    /// For each forked launch that was measured, whether Python itself may have set its pace.
    cpu_bound: Vec<bool>,
}

impl<'a> Forking<'a> {
    pub fn new(bundle: &'a Bundle, plan: &'a Plan) -> Forking<'a> {
        let (recipe, manifest) = (&bundle.workload.recipe, &bundle.manifest);
        let key = ParentKey::new(&manifest.repository, &manifest.recipe);
        let mut memory = MEMORY.with(|it| it.take());
        let is_on = recipe.run.may_fork
            && !plan.spec.no_fork
            && !plan.spec.schedule.is_fixed()
            && !recipe.measures_wall_time()
            && watch::obstacle().is_none()
            && memory.obstacle.is_none();
        memory.parent.take_if(|it| it.key != key);
        (memory.excluded).extend(packages::module_names_that_differ(bundle));
        if is_on && memory.parent.is_none() {
            memory.parent = PreloadedParent::kept_for(&key, plan.spec.keep_warm);
        }
        Forking {
            bundle,
            plan,
            key,
            cause: memory.obstacle.clone(),
            memory,
            shares_bytecode: is_on,
            is_on,
            follower: None,
            parents_started: 0,
            tried: BTreeSet::new(),
            unchecked: BTreeSet::new(),
            is_settled: false,
            readings: HashMap::new(),
            wanted_plain: None,
            plain_loaded_probe: false,
            usual_time: Duration::ZERO,
            cpu_bound: Vec::new(),
        }
    }

    pub fn side_folder(&self, side: SideId) -> PathBuf {
        self.bundle.root.join(side_folder(side))
    }

    /// Returns the parent, if the run's launches are being forked.
    pub fn parent(&self) -> Option<&PreloadedParent> {
        self.memory.parent.as_ref().filter(|_| self.is_on)
    }

    pub fn forks(&self, request: &LaunchRequest) -> bool {
        self.parent().is_some()
            && request.purpose != LaunchPurpose::Verify
            && self.wanted_plain != Some((request.cell, request.side))
    }

    pub fn compile_cost(&mut self) -> &mut CompileCost {
        &mut self.memory.compile_cost
    }

    /// Has a watched first launch log its imports, if a parent is still to be learnt from one. Any such
    /// launch may use the shared bytecode.
    pub fn offer_to_learn(&mut self, side: SideId, command: &mut ProcessCommand) {
        let may_start = self.is_on && !self.is_settled && self.memory.parent.is_none();
        if may_start && self.follower.is_none() {
            let follower = ImportFollower::new(ParentSettings {
                key: self.key.clone(),
                side_folder: self.side_folder(side),
                command: command.clone(),
                excluded: self.memory.excluded.clone(),
                keep_warm: self.plan.spec.keep_warm,
            });
            self.follower = follower.map(|it| (side, Rc::new(it)));
        }
        match self.follower.as_ref().filter(|it| it.0 == side) {
            Some((_, follower)) => follower.attach_to(command),
            None if self.shares_bytecode => fork::share_bytecode_with(command),
            None => {}
        }
    }

    pub fn follower(&self) -> Option<Rc<ImportFollower>> {
        Some(self.follower.as_ref()?.1.clone())
    }

    /// Notes a plain priming launch, and its `result` unless it failed. If it logged its imports, this
    /// waits for their parent.
    pub async fn after_plain(
        &mut self,
        request: &LaunchRequest<'_>,
        result: Option<&LaunchResult>,
        interrupt: &Interrupt,
    ) {
        let follower = self.follower.take_if(|it| it.0 == request.side);
        let is_for_readings = self.wanted_plain.take().is_some();
        let Some(result) = result.filter(|_| self.is_on) else {
            return;
        };
        self.unchecked
            .extend((!self.is_settled).then_some(request.side));
        let (check, readings) = (self.readings_of(request), LogReadings::of(result));
        match is_for_readings {
            true => check.extra_plain.push(readings),
            false => check.first_plain = Some(readings),
        }
        let before_pause = result.paused_for.and(result.time_to_gpu_driver);
        let mut launch_time = result.duration + before_pause.unwrap_or_default();
        self.usual_time = self.usual_time.max(launch_time);
        if self.bundle.workload.recipe.runs_until_stopped() {
            launch_time -= result
                .duration
                .saturating_sub(result.time_to_first_reading + USUAL_WINDOW);
        }
        let Some((_, follower)) = follower else {
            return;
        };
        self.plain_loaded_probe = result.gpu_api.is_some();
        let is_worth_it = |it: &PreloadedParent| {
            import_follower::is_worth_forking(2 * it.greeting.import_time(), launch_time)
        };
        match follower.finish(launch_time, interrupt).await {
            Ok(None) => self.is_on = false,
            Ok(Some(parent)) if is_worth_it(&parent) => {
                tracing::info!("from now on, launches are forked with their imports made");
                self.memory.parent = Some(parent);
                self.parents_started += 1;
                self.tried = BTreeSet::from([request.side]);
            }
            Ok(Some(_)) => {
                let fallback = "its slow modules start a driver or a thread, or load the project";
                let cause = self.cause.take().unwrap_or(fallback.to_owned());
                self.stop_for_good(cause);
            }
            Err(_) if interrupt.raised().is_some() => self.is_on = false,
            Err(error) => self.stop_for_good(error.to_string()),
        }
    }

    fn readings_of(&mut self, request: &LaunchRequest) -> &mut ReadingCheck {
        let key = (request.cell, request.side);
        self.readings.entry(key).or_default()
    }

    /// Judges a forked launch by its `outcome`, the parent's `report`, and its `watch` if it had one.
    pub fn after_forked(
        &mut self,
        request: &LaunchRequest,
        outcome: Result<&LaunchResult, &LaunchError>,
        report: anyhow::Result<ForkReport>,
        watch: Option<&Watch>,
    ) -> ForkReview {
        let side = request.side;
        let report = match report {
            Ok(report) => report,
            Err(error) => {
                self.memory.parent = None;
                self.stop(error.to_string());
                return ForkReview::Repeat;
            }
        };
        if let Some(refusal) = &report.refusal {
            // A parent from before may only be out of date. Otherwise the sides differ in this.
            match self.tried.is_empty() && watch.is_some() {
                true => self.replace_parent(format!("{side} {refusal}")),
                false => self.stop(format!("{side} {refusal}")),
            }
            return ForkReview::Repeat;
        }
        if let Some(file) = watch.and_then(|it| self.foreign_file(side, it)) {
            self.stop_for_good(format!(
                "a preloaded module leads {side} to {}",
                file.display()
            ));
            return ForkReview::UndoAndRepeat;
        }
        let result = match outcome {
            Ok(result) => result,
            Err(error) => {
                let error = error.cause.lines().next().unwrap_or_default();
                // This is not logged, since a plain launch may yet fail in the same way.
                (self.is_on, self.cause) =
                    (false, Some(format!("a forked launch of {side} {error}")));
                return ForkReview::Repeat;
            }
        };
        if let Some((module, doubt)) = report.doubts.first() {
            self.replace_parent(format!("`{module}` cannot be preloaded: {side} {doubt}"));
            self.memory
                .excluded
                .extend(report.doubts.into_iter().map(|it| it.0));
            return ForkReview::UndoAndRepeat;
        }
        if report.was_unprepared {
            return ForkReview::Repeat;
        }
        if !report.teardown.is_empty() {
            let effect = text::printable(&report.teardown);
            tracing::info!("launches make Python's whole exit, because {side}'s teardown {effect}");
        }
        self.usual_time = self.usual_time.max(result.duration);
        if watch.is_some() {
            if self.plain_loaded_probe && result.gpu_api.is_none() && self.unchecked.contains(&side)
            {
                self.stop_for_good("the program starts its GPU's driver as it imports".to_owned());
                return ForkReview::Repeat;
            }
            self.tried.insert(side);
            self.unchecked.remove(&side);
            self.readings_of(request).first_forked = LogReadings::of(result);
        } else if request.purpose == LaunchPurpose::Measure {
            self.note_measured(request, result, report);
        }
        ForkReview::Stands
    }

    fn note_measured(
        &mut self,
        request: &LaunchRequest,
        result: &LaunchResult,
        report: ForkReport,
    ) {
        let is_long = result.usage.cpu_s.is_some_and(|it| it >= MIN_CPU_BOUND_S);
        (self.cpu_bound).push(is_long && result.busy_cpus >= MIN_CPU_BOUND_SHARE);
        let check = self.readings_of(request);
        check.program = report.program;
        check.has_passed |= report.is_confirmed;
        if report.depends_on_the_collector {
            check.hazard = Some(ForkHazard::Collector);
        } else if report.has_used_threads {
            check.hazard.get_or_insert(ForkHazard::Threads);
        }
        check.measured.push(LogReadings::of(result));
    }

    /// Returns a file of the parent or of another side that a launch of `side` has used. A module
    /// leads there if it resolved the parent's link as it loaded.
    fn foreign_file(&self, side: SideId, watch: &Watch) -> Option<PathBuf> {
        let others = self.plan.sides.keys().filter(|it| *it != side);
        let others = Vec::from_iter(others.map(|it| self.side_folder(it)));
        let parent = self.parent()?;
        watch.find_opened(|path| parent.holds(path) || others.iter().any(|it| path.starts_with(it)))
    }

    /// Ends the parent, so that the next first launch teaches a new one, if there is time for that.
    fn replace_parent(&mut self, cause: String) {
        if self.is_settled || self.parents_started == MAX_PARENTS {
            return self.stop(cause);
        }
        tracing::info!("{cause}; the modules are loaded afresh");
        self.unchecked.extend(std::mem::take(&mut self.tried));
        (self.memory.parent, self.cause) = (None, Some(cause));
    }

    /// Has the rest of this run's launches start as usual.
    pub fn stop(&mut self, cause: String) {
        tracing::info!("launches are not forked, because {cause}");
        (self.is_on, self.cause) = (false, Some(cause));
    }

    fn stop_for_good(&mut self, cause: String) {
        (self.memory.parent, self.memory.obstacle) = (None, Some(cause.clone()));
        self.stop(cause);
        if self.plan.spec.keep_warm.is_some() {
            tracing::info!("so no Python is kept warm");
        }
    }

    /// Returns whether the first launches must be made again, since some were not forked from the
    /// parent that will serve the measured ones. If they `are_accepted` and need not, it is settled.
    pub fn review_first_launches(&mut self, are_accepted: bool) -> bool {
        let is_any_unchecked = !std::mem::take(&mut self.unchecked).is_empty();
        let must_repeat = self.parent().is_some() && is_any_unchecked;
        self.is_settled |= are_accepted && !must_repeat;
        self.follower = None;
        self.tried.clear();
        must_repeat
    }

    /// Holds the forked readings of `sides` in `cell` to plain ones, as far as that is still due.
    /// Returns the side whose next launch will be a plain one, if this needs another.
    pub fn review_readings(
        &mut self,
        cell: CellId,
        sides: &[SideId],
        is_final: bool,
        uses_a_gpu: bool,
    ) -> Option<SideId> {
        let is_confirmed = self.parent()?.greeting.is_confirmed;
        // A plain launch has another seed and layout, and so may differ by a good part of their effect.
        let tolerance = self.shared_seed_effect(uses_a_gpu) / 2.0;
        let checks = (sides.iter()).filter_map(|it| Some((*it, self.readings.get(&(cell, *it))?)));
        let deciding = reading_check::deciding_side(checks.filter(|_| !is_confirmed), tolerance);
        let deciding = deciding.map(|it| it.0);
        for &side in sides {
            let check = self.readings.entry((cell, side)).or_default();
            let needs_own_check = match check.hazard {
                // A survey will check any commit that such a step leads to.
                _ if self.plan.spec.is_a_halving_step() => false,
                Some(ForkHazard::Collector) => true,
                // A GPU's driver always has threads, and starts them in each launch.
                Some(ForkHazard::Threads) => !uses_a_gpu,
                None => false,
            };
            if deciding != Some(side) && (!needs_own_check || check.has_passed) {
                continue;
            }
            match check.verdict(is_final, tolerance) {
                ReadingsVerdict::Agree => {
                    check.has_passed = true;
                    self.memory.parent.as_mut()?.confirm(&check.program);
                }
                ReadingsVerdict::NeedMoreRounds => {}
                ReadingsVerdict::NeedAPlainLaunch => {
                    tracing::info!(
                        "revision {side}: a plain launch, to check the forked ones against, since {}",
                        check.reason_for_a_plain_launch()
                    );
                    self.wanted_plain = Some((cell, side));
                    return Some(side);
                }
                ReadingsVerdict::Differ => {
                    let cause = format!("{side}'s {}", check.describe_difference());
                    self.stop_for_good(cause);
                    return None;
                }
            }
        }
        None
    }

    /// Returns the largest change, as a share, that may only be due to what forked launches share.
    pub fn shared_seed_effect(&self, uses_a_gpu: bool) -> f64 {
        let cpu_bound = stats::median(self.cpu_bound.iter().map(|it| f64::from(*it)));
        match self.bundle.workload.recipe.times_kernels() {
            true => 0.0,
            false if cpu_bound > 0.0 && !uses_a_gpu => SEED_EFFECT_ON_PYTHON,
            false => SEED_EFFECT_OTHERWISE,
        }
    }

    /// Returns the report's note on forking. A Python that `has_missed_the_hook` logs no imports, so it
    /// gets a note whenever its launch is slow.
    pub fn finding(&self, has_missed_the_hook: bool) -> Option<Finding> {
        let unseen = (has_missed_the_hook && self.usual_time >= AMPLE_IMPORT_TIME).then(|| {
            "its Python starts without bench's import hook; drop -I, -E and -S, and if you set \
             PYTHONPATH, write `python` or `python -m NAME`, with no path"
                .to_owned()
        });
        match self.parent() {
            Some(parent) => (!self.cpu_bound.is_empty()).then_some(Finding::Forked {
                modules: parent.greeting.modules,
            }),
            None => (self.cause.clone().or(unseen)).map(|cause| Finding::NotForked { cause }),
        }
    }

    /// Forgets why forking stopped, since the launch that failed then has failed as a plain one too.
    pub fn forget_cause(&mut self) {
        (self.is_on, self.cause) = (self.memory.parent.is_some(), None);
    }
}

impl Drop for Forking<'_> {
    fn drop(&mut self) {
        MEMORY.with(|it| it.replace(std::mem::take(&mut self.memory)));
    }
}
