//! The options of `bench bisect` and `bench history`. Both commands reuse the options of
//! `bench compare`, with different help where the meaning differs, and both produce a
//! `SearchRequest`.

use super::build_args::CompareArgs;
use crate::commands::OutputOptions;
use crate::commands::host::releases::ReleaseRange;
use crate::commands::host::search::{SearchMethod, SearchRequest};
use anyhow::Result;
use bench_core::model::GEOMETRIC_MEAN;
use bench_host::search::{DEFAULT_POINTS, MAX_POINTS};
use bench_host::source::RepoPreference;
use clap::{Arg, Args};
use std::time::SystemTime;

// The arguments of `bench bisect`.
#[derive(Args)]
pub struct BisectArgs {
    /// Where a merge made a change, go on among the commits that it brought in
    #[arg(long)]
    into_merges: bool,
    /// Search this Python package's releases in place of commits; OLD and NEW are then versions
    #[arg(long, value_name = "NAME", conflicts_with = "into_merges")]
    package: Option<String>,
    #[command(flatten)]
    search: SearchArgs,
}

// The arguments of `bench history`.
#[derive(Args)]
pub struct HistoryArgs {
    /// How many commits to measure, evenly spaced
    #[arg(long, value_name = "N", default_value_t = DEFAULT_POINTS as u64, value_parser = clap::value_parser!(u64).range(2..=MAX_POINTS as u64))]
    points: u64,
    /// Start at this date or age, such as 2026-03-01 or 6months, in place of OLD
    #[arg(long, value_name = "TIME", value_parser = crate::cli::values::past_time)]
    since: Option<SystemTime>,
    #[command(flatten)]
    search: SearchArgs,
}

// The arguments that `bench bisect` and `bench history` share.
#[derive(Args)]
#[command(mut_args = adapt_option_for_search)]
struct SearchArgs {
    /// The row to follow, or a part of its name [default: the one that changed most]
    #[arg(long, env = "BENCH_METRIC", value_name = "NAME")]
    metric: Option<String>,
    /// Follow the geometric mean of a suite's rows, in place of one row
    #[arg(long, conflicts_with = "metric")]
    geomean: bool,
    #[command(flatten)]
    compare: CompareArgs,
}

/// Adapts the help of a `bench compare` option for `bench bisect` and `bench history`. Options that
/// do not apply are hidden but still parsed, so that they can be rejected with advice.
fn adapt_option_for_search(option: Arg) -> Arg {
    match option.get_id().as_str() {
        "revisions" => option.help("OLD, and NEW unless that is HEAD: branches, tags, commit ids or pr/N"),
        "max_time" => option.help("Stop after measuring for this long in all; builds do not count [default: 1h]"),
        "packages" => option.help("Python packages, or an index, for every side"),
        "commands" => option.help("What every side runs; with no recipe, the launch is timed"),
        "margin" => option.help("Changes inside ±PCT are not sought [default: twice the precision]"),
        "schedule" => option.help("adaptive, the default, stops each comparison once it has its answer; --repeats implies fixed"),
        "kernels" => option.help("In a bisection, add a table of the GPU's kernels for each change"),
        "explain" => option.help("As --kernels, and say what changed, and where"),
        "vary" | "sweep" | "profile" | "fail_if_slower" | "require_faster" | "label" | "allow_missing" => option.hide(true),
        _ => option,
    }
}

impl BisectArgs {
    pub fn request(mut self) -> Result<(SearchRequest, OutputOptions)> {
        let versions = &mut self.search.compare.revisions.revisions;
        let releases = (self.package)
            .map(|it| ReleaseRange::new(&it, std::mem::take(versions)))
            .transpose()?;
        let method = SearchMethod::Bisect {
            enters_merges: self.into_merges,
        };
        let (request, output) = self.search.request(method, None)?;
        Ok((
            SearchRequest {
                releases,
                ..request
            },
            output,
        ))
    }
}

impl HistoryArgs {
    pub fn request(self) -> Result<(SearchRequest, OutputOptions)> {
        self.search.request(
            SearchMethod::History {
                points: self.points as usize,
            },
            self.since,
        )
    }
}

impl SearchArgs {
    fn request(
        self,
        method: SearchMethod,
        since: Option<SystemTime>,
    ) -> Result<(SearchRequest, OutputOptions)> {
        let CompareArgs {
            workdir,
            revisions,
            mut run,
            places,
            output,
        } = self.compare;
        if run.repeats.is_none() {
            run.schedule.get_or_insert("adaptive".into());
        }
        let spec = run.spec()?;
        let mut build = revisions.request(spec.vars.clone(), RepoPreference::Checkout)?;
        if since.is_some() {
            if build.revisions.len() > 1 || build.revisions.iter().any(|it| it.contains("..")) {
                bench_core::refuse!("--since chooses the older end; give only the newer revision");
            }
            build.revisions.resize(1, "HEAD".into());
        } else if let [range] = &build.revisions[..] {
            if range.contains("...") {
                bench_core::refuse!("a search has two ends; write OLD..NEW, with two dots");
            }
            let (old, new) = range.split_once("..").unwrap_or((range, ""));
            build.revisions = vec![
                old.to_owned(),
                if new.is_empty() { "HEAD" } else { new }.to_owned(),
            ];
        }
        Ok((
            SearchRequest {
                method,
                build,
                workdir,
                spec,
                since,
                releases: None,
                metric: self.metric.or(self.geomean.then(|| GEOMETRIC_MEAN.into())),
                remote: places.into_remote_options()?,
            },
            output.into(),
        ))
    }
}
