//! Samples the host's functions for `--profile`. It chooses a profiler for the program, attaches it
//! to the profiled launches, and keeps a bounded summary of what it has seen.

mod sampler;

use crate::cleanup::{self, CleanupItem, CleanupRegistration};
use crate::launch::process::ProcessCommand;
use anyhow::{Result, ensure};
use bench_core::model::{HostProfile, ProfiledLaunch, SideId};
use bench_core::{folders, text};
pub use sampler::{FOLDER_VARIABLE, Sampler};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use tempfile::TempDir;

/// The rate is lowered to give about this many samples in a launch, but not below the minimum.
const SAMPLES_PER_LAUNCH: f64 = 3000.0;
const MIN_SAMPLES_PER_SECOND: u32 = 9;

// These limits bound what a record holds for `--profile`.
const MAX_FUNCTIONS: usize = 100;
const MAX_STACK_BYTES: usize = 150_000;
const MAX_NAME_LENGTH: usize = 100;
const MAX_DEPTH: usize = 64;

/// The profiling of one run.
pub struct Profiler {
    pub sampler: Sampler,
    tool: PathBuf,
    folder: TempDir,
    _cleanup_guard: CleanupRegistration,
    profile: HostProfile,
}

impl Profiler {
    /// Prepares to sample launches that each give `sampler` about `busy_seconds` to look at.
    pub async fn new(sampler: Sampler, busy_seconds: f64) -> Result<Profiler> {
        let folder = folders::private_scratch("bench-profile-")?;
        let rate = (SAMPLES_PER_LAUNCH / busy_seconds) as u32;
        Ok(Profiler {
            sampler,
            _cleanup_guard: cleanup::register(CleanupItem::Folder(folder.path().to_owned())),
            tool: sampler.find(&folder.path().join("trial")).await?,
            folder,
            profile: HostProfile {
                sampler: sampler.to_string(),
                samples_per_second: rate
                    .clamp(MIN_SAMPLES_PER_SECOND, sampler.max_samples_per_second()),
                ..HostProfile::default()
            },
        })
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join(sampler::SAMPLES)
    }

    pub fn attach_to(&self, command: &mut ProcessCommand) -> Result<()> {
        let rate = self.profile.samples_per_second;
        self.sampler
            .attach(&self.tool, rate, self.folder.path(), command)
    }

    /// Adds the samples of the launch of `side` that has just ended.
    pub async fn collect(&mut self, side: SideId, window: Option<Duration>) -> Result<()> {
        let stacks = self.sampler.read(&self.tool, &self.file(), window).await?;
        folders::remove(&self.file())?;
        ensure!(
            !stacks.is_empty(),
            "a launch of {side} gave no sample; make it run for longer"
        );
        let mut launch = ProfiledLaunch {
            side,
            total: 0,
            by_function: BTreeMap::new(),
        };
        for (frames, count) in stacks {
            let shown = |it: &String| text::shorten(&text::printable(it), MAX_NAME_LENGTH);
            let mut frames = Vec::from_iter(frames.iter().map(shown));
            // A recursive function is drawn once, so that its depth does not split its samples.
            frames.dedup();
            launch.total += count;
            *launch
                .by_function
                .entry(frames[frames.len() - 1].clone())
                .or_default() += count;
            frames.truncate(MAX_DEPTH);
            let counts = self.profile.stacks.entry(frames.join(";")).or_default();
            counts.resize(counts.len().max(side.0 + 1), 0);
            counts[side.0] += count;
        }
        self.profile.launches.push(launch);
        Ok(())
    }

    /// Returns the profile, with only its heaviest functions and stacks.
    pub fn finish(self) -> HostProfile {
        let mut profile = self.profile;
        let mut totals: BTreeMap<String, u64> = BTreeMap::new();
        for (name, count) in profile.launches.iter().flat_map(|it| &it.by_function) {
            *totals.entry(name.clone()).or_default() += count;
        }
        let mut heaviest = Vec::from_iter(totals);
        heaviest.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        heaviest.truncate(MAX_FUNCTIONS);
        for launch in &mut profile.launches {
            (launch.by_function).retain(|name, _| heaviest.iter().any(|it| it.0 == *name));
        }
        let (mut stacks, mut bytes) = (Vec::from_iter(profile.stacks), 0);
        stacks.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.iter().sum::<u64>()));
        let fitting = stacks.into_iter().take_while(|(stack, _)| {
            bytes += stack.len();
            bytes <= MAX_STACK_BYTES
        });
        profile.stacks = fitting.collect();
        profile
    }
}
