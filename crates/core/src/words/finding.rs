//! Words each `Finding` (a typed warning or note) as a sentence. Keeping the sentences in one place
//! makes every report format and the saved record say the same thing.

use super::check;
use crate::model::units::DisplayScale;
use crate::model::{
    Finding, NotRunKind, OutlierLaunch, Record, ResourceKind, RowNotRun, SideId, ThrottleCount,
    Verdict,
};
use crate::text::{and_more, printable};
use std::collections::BTreeSet;

/// Returns the findings about the run as a whole that are worth showing. A check may find much the
/// same in each cell of a sweep, so only its first doubt about two sides is among them.
fn distinct_findings(record: &Record) -> impl Iterator<Item = &Finding> {
    let mut doubted = BTreeSet::new();
    record.run_findings().filter(move |it| match it {
        Finding::Doubt(doubt) => doubted.insert((doubt.check, doubt.sides)),
        _ => true,
    })
}

/// Words the warnings that concern the run as a whole.
pub fn run_warnings(record: &Record) -> Vec<String> {
    distinct_findings(record)
        .filter(|it| !it.is_a_note())
        .map(finding)
        .collect()
}

/// Words the notes that concern the run as a whole. That only some changed files were unused is
/// worth saying only where no difference was found.
pub fn run_notes(record: &Record) -> Vec<String> {
    let differs = |side: SideId| {
        let rows = record.assessment.rows.iter().filter(|row| row.side == side);
        let mut verdicts = rows.filter_map(|row| Some(row.comparison()?.verdict));
        verdicts.any(|it| matches!(it, Verdict::Faster | Verdict::Slower))
    };
    let is_shown = |note: &&Finding| match note {
        Finding::ChangesUnused {
            side,
            files,
            more,
            changed,
        } => files.len() + more == *changed || !differs(*side),
        _ => note.is_a_note(),
    };
    let software = record.measurements.software.iter_enumerated();
    let software = Vec::from_iter(software.map(|(side, it)| (format!("in {side}"), it)));
    let differences = super::software::differences(&software)
        .map(|it| format!("besides any code, the sides differ in {it}"));
    let notes = distinct_findings(record).filter(is_shown).map(finding);
    differences.into_iter().chain(notes).collect()
}

pub fn finding(finding: &Finding) -> String {
    match finding {
        Finding::RecipeIgnored { path } => {
            format!("{path} was passed over; to use it, pass --recipe {path}")
        }
        Finding::RecipeEdited { path } => {
            format!("{path} is used as it is on disk, with your uncommitted changes")
        }
        Finding::UncommittedChanges => {
            "the checkout's uncommitted changes take no part; `.` names the working tree".into()
        }
        Finding::OverlayEditIgnored { path } => format!(
            "your edit of {path} takes no part, since every side gets A's overlay; to use it, \
             pass --overlay {path}"
        ),
        Finding::NothingChanged => "nothing in the working tree has changed since HEAD".into(),
        Finding::NoSuchSide { key } => {
            format!("the recipe's [side.{key:?}] takes no part, since no side is named just so")
        }
        Finding::NoTimerFile { pattern } => format!(
            "`{pattern}` in timer_files matches no file of any side, so a change there would go \
             unseen; `**/` stands for any folder"
        ),
        Finding::SameCommit { side } => {
            format!("A and {side} are the same commit, so this is a noise check")
        }
        Finding::BehindBaseline {
            side,
            commits,
            merge_base,
        } => format!(
            "{side} lacks {commits} {} that A has; to see its own change alone, compare it \
             against their merge base, {merge_base:.7}",
            if *commits == 1 { "commit" } else { "commits" }
        ),
        Finding::LfsPointers {
            side,
            count,
            example,
        } => format!(
            "{count} of {side}'s files, such as {example}, are Git LFS pointers and lack their \
             content; if the program needs them, run `git lfs fetch` for that revision in a clone"
        ),

        Finding::AnotherBenchOnTheGpu => {
            "another bench is measuring on this machine's GPU, so both results may be noisy".into()
        }
        Finding::GpuSliced { how } => format!(
            "this node shares its GPUs among pods ({how}), so others may have used ours \
             meanwhile; pick a node that does not, as with --node-selector \
             nvidia.com/gpu.sharing-strategy=none"
        ),
        Finding::MachineResultMissing { name } => {
            format!("{name} was to measure this too, and gave no whole result")
        }
        Finding::UnevenCaches => "an earlier run launched only some of this bundle's sides, so \
                                  their caches may differ; prepare it again, or use the adaptive \
                                  schedule"
            .into(),
        Finding::Redirected { variable, path } => {
            format!("{variable} led to {path}, so each side was given its own in place of that")
        }
        Finding::NotWatched { cause } => format!(
            "bench could not watch which files the sides use ({cause}), so it has not checked that \
             each ran only its own code"
        ),
        Finding::ChangesUnused {
            side,
            files,
            more,
            changed,
        } => {
            let names = joined(files.iter().map(|it| printable(it)), ", ") + &and_more(*more);
            if files.len() + more == *changed {
                format!("no build or launch read any file in which A and {side} differ: {names}")
            } else {
                format!(
                    "of the {changed} files in which A and {side} differ, no build or launch read {names}"
                )
            }
        }
        Finding::BenchmarkEditIgnored { side, files } => format!(
            "{side}'s changes to {} take no part, since every side runs A's benchmark; to let each \
             run its own, pass --accept benchmark",
            joined(files.iter().map(|it| printable(it)), ", ")
        ),
        Finding::Doubt(doubt) => check::doubt(doubt),
        Finding::Retuned(retuning) => check::retuning(retuning),
        Finding::NotRetuned { file } => format!(
            "each side made {} once, and read it in later launches; the result holds for those \
             copies",
            printable(file)
        ),
        Finding::Forked { .. } => {
            "the launches were forked from a Python that had made their slow \
                                   imports; --no-fork starts each afresh"
                .to_owned()
        }
        Finding::NotForked { cause } => format!(
            "each launch made its own imports and was not forked, because {}",
            printable(cause)
        ),
        Finding::StagedByDefault => "the launches started together, and each waited for its turn \
                                     at the GPU; --no-staged starts each in its turn"
            .to_owned(),
        Finding::GpuWorkUnknown { cause } => format!(
            "the program's timer and problem size were not checked against its GPU work, since a \
             first launch {cause}"
        ),
        Finding::LineFromSomeSides { sides, line } => format!(
            "only {} printed `{}`, which may make the comparison unfair",
            joined(sides.iter().map(SideId::to_string), " and "),
            line.trim()
        ),
        Finding::GpuShared { launches } => {
            format!("the GPU was shared with another process during {launches} launches")
        }
        Finding::GpuThrottled {
            reason,
            is_uneven,
            sides,
        } => throttled(reason, *is_uneven, sides),
        Finding::SkippedReadings { side, count } => {
            format!("skipped {count} of {side}'s readings that were 0, inf or not a number")
        }
        Finding::DriftBetweenCells { side, pct } => format!(
            "{side}'s best cell read {pct:+.1}% when measured afresh, which is more than its \
             lead, so drift may have chosen it; the adaptive schedule measures the cells in \
             turns"
        ),
        Finding::RowsNotRun {
            side,
            how,
            rows,
            more,
        } => rows_not_run(*side, *how, rows, *more),
        Finding::NotTraced { side, cause } => {
            format!("{side}'s kernels were not timed, since its traced launch {cause}")
        }
        Finding::KernelTraceTruncated { side } => format!(
            "a process of {side} ended abruptly, as by _exit or a signal, so its last calls of \
             kernels may be missing"
        ),
        Finding::ResourceUseChanged {
            side,
            resource,
            a,
            b,
        } => resource_use(*side, *resource, *a, *b),
        Finding::TruncatedJournal => "the journal's last line was cut short".into(),
        Finding::DamagedRecord { cause } => format!("{cause}; this is the readable result"),
        Finding::ResultsLost => "the log lacks some of the run's results, so no gate passes on \
                                 it; report the saved record"
            .into(),
        Finding::UnknownMatchCount => "the log lacks its header, so the interval cannot allow \
                                       for the number of matches"
            .into(),

        Finding::OutlierLaunches {
            side,
            launches,
            more,
            are_kept,
        } => outlier_launches(*side, launches, *more, *are_kept),
        Finding::CarryOver { side, pct } => format!(
            "a launch after {side} reads {pct:+.1}% against one after A, as from heat; the \
             result is without that, which {side} may also do to itself in long use"
        ),
        Finding::UnevenStalls { delta_pct } => format!(
            "the readings dip unevenly: by their mean over time the change is {delta_pct:+.1}%, \
             which the interval covers too"
        ),
        Finding::Drift { pct } => {
            format!("both sides drifted by {pct:+.1}% over the run; the interval allows for it")
        }
        Finding::ZeroBaseline => "A's count is 0, so each one more is given as 100%".into(),
        Finding::NeverVaries => "every launch gave the very same figure; check with `bench try` \
                                 that it is a measurement"
            .into(),
        Finding::WithinSpread {
            spread_pct,
            may_be_noise,
        } => format!(
            "the difference is no larger than the spread between one side's runs \
             ({spread_pct:.1}%), so {}",
            if *may_be_noise {
                "it may be noise"
            } else {
                "go by the interval, not by single runs"
            }
        ),
        Finding::OutOfTime {
            reached_pct,
            wanted_pct,
        } => precision_missed(*reached_pct, *wanted_pct, "time ran out (--max-time)"),
        Finding::OutOfDigits {
            reached_pct,
            wanted_pct,
        } => precision_missed(
            *reached_pct,
            *wanted_pct,
            "the program prints too few digits for more",
        ),
        Finding::WorkPerJoule { side, work, a, b } => work_per_joule(*side, work, *a, *b),
        Finding::Unsettled { side, trend } => unsettled(*side, *trend),
        Finding::ByBenchClock {
            delta_pct,
            interval: None,
        } => format!("by our own clock: {delta_pct:+.1}%"),
        Finding::ByBenchClock {
            delta_pct,
            interval: Some(interval),
        } => format!(
            "by our own clock: {delta_pct:+.1}% ({:+.1}% to {:+.1}%)",
            interval.low_pct, interval.high_pct
        ),
        Finding::TimerDiffers {
            side,
            files,
            is_confirmed,
            advice,
        } => timer_differs(*side, files, *is_confirmed, advice.as_deref()),
        Finding::TimerAdvice { advice } => format!("to settle it, use {advice}"),
        Finding::MatchesChecked {
            printed,
            checked_against_key,
            only_counted,
        } => format!(
            "matches: {printed} printed, checked for mask and duplicates; {checked_against_key} \
             checked against the key; {only_counted} more ({:.0}% of all) only counted",
            100.0 * *only_counted as f64 / (*printed as f64 + *only_counted as f64)
        ),
        Finding::FewMatches { matches } => format!(
            "A's figure rests on only {matches} matches; each digit less in --mask gives 16 \
             times as many"
        ),

        Finding::Sentence(sentence) => sentence.clone(),
    }
}

fn joined(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}

fn rows_not_run(side: SideId, how: NotRunKind, rows: &[RowNotRun], more: usize) -> String {
    let named = rows.iter().map(|row| match row.reason.as_str() {
        "" => format!("`{}`", row.name),
        reason => format!("`{}` ({reason})", row.name),
    });
    let verb = match how {
        NotRunKind::Skipped => "skipped",
        NotRunKind::Failed => "FAILED in",
    };
    format!("{side} {verb} {}{}", joined(named, ", "), and_more(more))
}

pub fn unsettled(side: SideId, trend: f64) -> String {
    format!(
        "{side}'s speed had not settled: it moved by {:+.0}% inside its launches",
        trend * 100.0
    )
}

fn throttled(reason: &str, is_uneven: bool, sides: &[ThrottleCount]) -> String {
    let counts = sides
        .iter()
        .map(|it| format!("{} of {}'s {}", it.throttled, it.side, it.launches));
    let how = if is_uneven { " unevenly" } else { "" };
    format!(
        "the GPU was throttled{how} ({reason}) in {} launches",
        joined(counts, " and ")
    )
}

fn outlier_launches(
    side: SideId,
    launches: &[OutlierLaunch],
    more: usize,
    are_kept: bool,
) -> String {
    let descriptions = launches
        .iter()
        .map(|it| format!("run {} ({:+.1}%)", it.number, it.from_median_pct));
    let listed = joined(descriptions, ", ") + &and_more(more);
    let treatment = if are_kept { "kept" } else { "left out" };
    format!("odd against {side}'s median, and {treatment}: {listed}")
}

fn precision_missed(reached_pct: f64, wanted_pct: f64, cause: &str) -> String {
    match reached_pct < 100.0 {
        true => format!("reached ±{reached_pct:.2}%, not the precision of ±{wanted_pct}%: {cause}"),
        false => format!("the precision of ±{wanted_pct}% was not reached: {cause}"),
    }
}

fn resource_use(side: SideId, resource: ResourceKind, a: f64, b: f64) -> String {
    let (what, unit, decimals) = match resource {
        ResourceKind::CpuSeconds => ("CPU time of a launch", "s", 2),
        ResourceKind::PeakMemoryMb => ("peak memory", "MB", 0),
        ResourceKind::PeakGpuMemoryMb => ("peak memory on the GPU", "MB", 0),
    };
    let change_pct = (b / a - 1.0) * 100.0;
    format!("{what}: A {a:.decimals$} {unit}, {side} {b:.decimals$} {unit} ({change_pct:+.0}%)")
}

fn work_per_joule(side: SideId, work: &str, a: f64, b: f64) -> String {
    let scale = DisplayScale::fitting(a, &format!("{work}/s"));
    let unit = format!("{}/J", scale.unit.trim_end_matches("/s"));
    let change_pct = (b / a - 1.0) * 100.0;
    let (a, b) = (scale.number(a), scale.number(b));
    format!("work per joule: A {a} {unit}, {side} {b} {unit} ({change_pct:+.1}%)")
}

fn timer_differs(
    side: SideId,
    files: &[String],
    is_confirmed: bool,
    advice: Option<&str>,
) -> String {
    let consequence = if is_confirmed {
        "but our own clock confirms the result"
    } else {
        "so their own figures may not be comparable"
    };
    format!(
        "{} differs between A and {side}, {consequence}; to do without it use {}, or a baseline \
         with the same timer",
        files.join(", "),
        advice.unwrap_or("a metric of kind \"wall\" or \"counter\"")
    )
}
