//! Implements `bench demo`. It creates a temporary git repository with two revisions of a small
//! program and compares them with the ordinary `compare` code, so that a new user can see a real
//! report without a GPU or any set-up.

use super::compare::compare;
use crate::commands::output::OutputOptions;
use anyhow::Result;
use bench_core::model::{Record, RunSpec, Schedule, UserText};
use bench_host::build::BuildRequest;
use bench_runner::interrupt::Interrupt;
use git2::{Repository, Signature, Time};
use std::path::Path;
use std::time::Duration;

const RECIPE: &str = include_str!("../../../bench/demo/bench.toml");
const PROGRAM: &str = include_str!("../../../bench/demo/primes.awk");

pub async fn demo(spec: RunSpec, output: &OutputOptions, interrupt: &Interrupt) -> Result<Record> {
    let folder = tempfile::Builder::new().prefix("bench-demo-").tempdir()?;
    let repository = folder.path().join("primes");
    make_repository(&repository)?;
    let short_run_defaults = RunSpec {
        schedule: Schedule::Adaptive {
            precision_pct: Some(10.0),
            max_time: Some(Duration::from_secs(18)),
        },
        window: Some(Duration::from_millis(400)),
        warmup: Some(Duration::from_millis(50)),
        ..RunSpec::default()
    };
    let request = BuildRequest {
        // Work outside the user's project, or bench would note that their own `bench.toml` is being
        // ignored.
        working_folder: folder.path().to_owned(),
        revisions: vec!["main".into(), "odd-divisors".into()],
        repo: Some(UserText::public(repository.display().to_string())),
        ..BuildRequest::default()
    };
    compare(
        request,
        Some(&folder.path().join("bundle")),
        &spec.with_defaults_from(short_run_defaults),
        output,
        interrupt,
    )
    .await
}

fn make_repository(path: &Path) -> Result<()> {
    let repository = Repository::init_bare(path)?;
    let author = Signature::new("bench", "bench@localhost", &Time::new(0, 0))?;
    let faster_program = PROGRAM.replace("divisor += 1", "divisor += 2");
    let mut parent = None;
    for (branch, program) in [("main", PROGRAM), ("odd-divisors", &faster_program)] {
        let mut files = repository.treebuilder(None)?;
        for (name, content) in [("bench.toml", RECIPE), ("primes.awk", program)] {
            files.insert(name, repository.blob(content.as_bytes())?, 0o100644)?;
        }
        let tree = repository.find_tree(files.write()?)?;
        let reference = format!("refs/heads/{branch}");
        let commit = repository.commit(
            Some(&reference),
            &author,
            &author,
            branch,
            &tree,
            &Vec::from_iter(&parent),
        )?;
        parent = Some(repository.find_commit(commit)?);
    }
    Ok(())
}
