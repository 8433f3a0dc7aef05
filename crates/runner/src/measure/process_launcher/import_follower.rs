//! Follows the imports of a plain first launch, and starts a parent on its heels once they prove slow.
//! The parent's imports then take hardly any time of their own, and nothing has to be stored between
//! runs.

use crate::interrupt::Interrupt;
use crate::launch::fork::{ImportLog, ParentKey, PreloadedParent, StartingParent};
use crate::launch::process::ProcessCommand;
use anyhow::{Result, bail};
use bench_core::text;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Forking is worth it from this much time in imports, if that is also a good share of the launch.
const MIN_IMPORT_TIME: Duration = Duration::from_millis(250);
const MIN_SHARE_OF_LAUNCH: f64 = 0.2;
/// From this much it is always worth it. A first launch may be long only because it compiles.
pub const AMPLE_IMPORT_TIME: Duration = Duration::from_secs(2);
/// The parent may take this long, and twice the plain launch's imports, after that launch has ended.
const EXTRA_TIME_FOR_PARENT: Duration = Duration::from_secs(10);

/// Whether launches of this length gain enough by skipping imports that take `import_time`.
pub fn is_worth_forking(import_time: Duration, launch: Duration) -> bool {
    let needed = launch.mul_f64(MIN_SHARE_OF_LAUNCH);
    import_time >= needed.clamp(MIN_IMPORT_TIME, AMPLE_IMPORT_TIME)
}

/// What a parent is started with, besides the Python that it follows.
pub struct ParentSettings {
    pub key: ParentKey,
    pub side_folder: PathBuf,
    pub command: ProcessCommand,
    pub excluded: BTreeSet<String>,
    pub keep_warm: Option<Duration>,
}

/// Follows one launch.
pub struct ImportFollower {
    log: RefCell<ImportLog>,
    settings: ParentSettings,
    starting: RefCell<Option<Result<StartingParent>>>,
}

impl ImportFollower {
    pub fn new(settings: ParentSettings) -> Option<ImportFollower> {
        Some(ImportFollower {
            log: ImportLog::new().ok()?.into(),
            settings,
            starting: RefCell::default(),
        })
    }

    pub fn attach_to(&self, command: &mut ProcessCommand) {
        self.log.borrow().attach_to(command);
    }

    /// Does `work`, in which the launch runs, and follows the launch meanwhile if there is one.
    pub async fn during<T>(follower: Option<&ImportFollower>, work: impl Future<Output = T>) -> T {
        let Some(follower) = follower else {
            return work.await;
        };
        tokio::pin!(work);
        while follower.starting.borrow().is_none() {
            match tokio::time::timeout(POLL_INTERVAL, &mut work).await {
                Ok(outcome) => return outcome,
                Err(_) => _ = follower.follow_slowest_python(),
            }
        }
        work.await
    }

    /// Makes sure that a parent follows the Python whose imports are slowest, if they are slow at
    /// all. Returns their time.
    fn follow_slowest_python(&self) -> Option<Duration> {
        let mut log = self.log.borrow_mut();
        let python = log.slowest_python()?;
        let (process, time) = (python.process.clone(), python.import_time());
        let mut starting = self.starting.borrow_mut();
        if time >= MIN_IMPORT_TIME && !matches!(&*starting, Some(Ok(it)) if it.process == process) {
            let settings = &self.settings;
            *starting = None;
            *starting = Some(StartingParent::new(
                &settings.key,
                (&log, &process),
                (&settings.side_folder, &settings.command),
                &settings.excluded,
                settings.keep_warm,
            ));
        }
        Some(time)
    }

    /// Returns the parent once it is ready, or `None` if a `launch` this long is not worth forking.
    /// Call this when the launch has ended.
    pub async fn finish(
        &self,
        launch: Duration,
        interrupt: &Interrupt,
    ) -> Result<Option<PreloadedParent>> {
        let import_time = self.follow_slowest_python().unwrap_or_default();
        let starting = self.starting.take();
        let Some(starting) = starting.filter(|_| is_worth_forking(import_time, launch)) else {
            return self.refuse_slow_hooks(launch).map(|()| None);
        };
        self.log.borrow_mut().complete()?;
        let timeout = EXTRA_TIME_FOR_PARENT + 2 * import_time;
        starting?.ready(timeout, interrupt).await.map(Some)
    }

    /// Fails if forking would be worth it, but for an import hook.
    fn refuse_slow_hooks(&self, launch: Duration) -> Result<()> {
        let mut log = self.log.borrow_mut();
        let mut hooks = (log.slowest_python().into_iter()).flat_map(|it| &it.hooked_imports);
        let Some((hook, _)) = hooks.find(|it| is_worth_forking(*it.1, launch)) else {
            return Ok(());
        };
        if hook == "AssertionRewritingHook" {
            bail!(
                "pytest rewrites its slow modules; narrow `python_files`, or pass --assert=plain"
            );
        }
        bail!(
            "the import hook `{}` loads its slow modules",
            text::printable(hook)
        )
    }
}
