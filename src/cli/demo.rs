//! `bench demo`: a small repository with two revisions, compared through the ordinary path.

use super::build::{self, CompareArgs, RevisionArgs};
use super::output::OutputArgs;
use super::run_args::RunArgs;
use crate::interrupt::Interrupt;
use anyhow::Result;
use clap::Args;
use git2::{Repository, Signature, Time};
use std::path::Path;
use std::time::Duration;

const RECIPE: &str = include_str!("../../bench/demo/bench.toml");
const PROGRAM: &str = include_str!("../../bench/demo/primes.awk");

#[derive(Args)]
pub struct DemoArgs {
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn demo(DemoArgs { mut run, output }: DemoArgs, interrupt: &Interrupt) -> Result<u8> {
    let folder = tempfile::Builder::new().prefix("bench-demo-").tempdir()?;
    let repository = folder.path().join("primes");
    make_repository(&repository)?;
    if run.options()?.repeats.is_none() {
        run.schedule = Some("adaptive".into());
        run.precision.get_or_insert(10.0);
        run.max_time.get_or_insert(Duration::from_secs(18));
    }
    run.seconds.get_or_insert(Duration::from_millis(400));
    run.warmup.get_or_insert(Duration::from_millis(50));
    let mut revisions = RevisionArgs::default();
    (revisions.revisions, revisions.repo) =
        (vec!["main".into(), "odd-divisors".into()], Some(repository.display().to_string()));
    // Away from the user's own bench.toml, which would be noted as passed over.
    let output = output.with_absolute_paths()?;
    std::env::set_current_dir(folder.path())?;
    build::compare(CompareArgs { workdir: Some(folder.path().join("bundle")), revisions, run, output }, interrupt).await
}

fn make_repository(path: &Path) -> Result<()> {
    let repository = Repository::init_bare(path)?;
    let author = Signature::new("bench", "bench@localhost", &Time::new(0, 0))?;
    let mut parent = None;
    for (branch, program) in
        [("main", PROGRAM.to_owned()), ("odd-divisors", PROGRAM.replace("divisor += 1", "divisor += 2"))]
    {
        let mut tree = repository.treebuilder(None)?;
        for (name, content) in [("bench.toml", RECIPE), ("primes.awk", &program)] {
            tree.insert(name, repository.blob(content.as_bytes())?, 0o100644)?;
        }
        let (reference, tree) = (format!("refs/heads/{branch}"), repository.find_tree(tree.write()?)?);
        let commit = repository.commit(Some(&reference), &author, &author, branch, &tree, &Vec::from_iter(&parent))?;
        parent = Some(repository.find_commit(commit)?);
    }
    Ok(())
}
