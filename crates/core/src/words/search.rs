//! Words the result of a bisection or a history. All report formats share these sentences, which
//! say what changed where, and what to run next to learn more.

use super::failure::commit_failure_summary;
use super::finding::finding;
use super::percent::FormattedChange;
use crate::model::{
    ChangePattern, Commit, CommitSpan, PackageShare, Search, SearchKind, SearchWarning, SideId,
    UndecidedReason,
};

const MAX_OTHER_ROWS_NAMED: usize = 5;

/// Counts the commits or the releases of `search`, as in `3 commits`.
pub fn commits(search: &Search, count: usize) -> String {
    format!(
        "{count} {}{}",
        search.noun(),
        if count == 1 { "" } else { "s" }
    )
}

fn id_and_subject(commit: &Commit) -> String {
    match commit.packages {
        Some(_) => commit.id.clone(),
        None => format!("{} \"{}\"", commit.short(), commit.subject),
    }
}

/// Names the packages that have a share of a release's change.
pub fn packages_of(share: &PackageShare) -> String {
    Vec::from_iter(share.packages.iter().map(Commit::short)).join(" and ")
}

/// Says what a share of a release's change comes to.
pub fn describe_share(search: &Search, share: &PackageShare) -> String {
    let (names, pct) = (packages_of(share), share.share_pct.round() + 0.0);
    let change = FormattedChange::of_commit_delta(&share.span.delta).with_interval();
    match &share.span.pattern {
        ChangePattern::Undecided(why) => format!("{names}: {change}. {}", reason(search, why)),
        ChangePattern::Range => format!(
            "{names}: {change}, which is {pct}% of the change. They do not run without each other."
        ),
        _ => format!("{names}: {change}, which is {pct}% of the change."),
    }
}

/// Describes the change across a span of commits. `direction` is `faster` or `slower`.
pub fn describe_span(search: &Search, span: &CommitSpan, direction: &str) -> String {
    let (from, to) = (span.from.short(), span.to.short());
    let change = FormattedChange::of_commit_delta(&span.delta).with_interval();
    let range = format!(
        "the {} after {from}, up to {to}",
        commits(search, span.commits)
    );
    let noun = search.noun();
    match &span.pattern {
        ChangePattern::Step => format!(
            "{} made it {direction}: {change}.",
            id_and_subject(&span.to)
        ),
        ChangePattern::Range if search.kind == SearchKind::History => {
            format!(
                "It got {direction} within {range}: {change}. `bench bisect {from} {to}` \
                 narrows that down."
            )
        }
        ChangePattern::Range => format!(
            "It got {direction} after {} and by {}: {change}. The {noun}s between them could \
             not be measured.",
            id_and_subject(&span.from),
            id_and_subject(&span.to)
        ),
        ChangePattern::Gradual => format!(
            "It got {direction} little by little over {range}: {change}. No single {noun} \
             explains that."
        ),
        ChangePattern::Unchanged if search.kind == SearchKind::History => {
            format!(
                "No step beyond the margin of ±{}% was seen; the ends differ by {change}.",
                search.margin_pct
            )
        }
        ChangePattern::Unchanged => format!(
            "The ends differ by {change}, and the margin is ±{}%. A finer --precision looks for \
             smaller changes, and `bench history` for changes that cancel out.",
            search.margin_pct
        ),
        ChangePattern::Undecided(undecided_reason) => {
            let location = if span.commits == 1 {
                format!("At {}", id_and_subject(&span.to))
            } else {
                format!("Over {range},")
            };
            format!(
                "{location} the figures change by {change}. {}{}",
                reason(search, undecided_reason),
                likely_range_sentence(span)
            )
        }
    }
}

fn reason(search: &Search, undecided_reason: &UndecidedReason) -> String {
    match undecided_reason {
        UndecidedReason::TooImprecise if !search.is_finished => {
            "The search did not get further.".into()
        }
        UndecidedReason::TooImprecise if search.ran_out_of_time() => {
            "There was too little time to tell more.".into()
        }
        UndecidedReason::TooImprecise => {
            "There was too little time, or the program prints too few digits, to tell more.".into()
        }
        UndecidedReason::ErraticNeighbours => format!(
            "Neighbouring commits disagree, up and down. Real steps side by side cannot be told \
             from builds whose layout gives each a speed of its own, so none is named; the table \
             has each one's change.{}",
            search
                .alignment_flag
                .as_ref()
                .map(|flag| format!(" Try building with {flag}."))
                .unwrap_or_default()
        ),
        UndecidedReason::TimerChanged(files) => format!(
            "The timer changed there ({}), and no clock of ours confirms them, so that is no \
             known change of speed.",
            files.join(", ")
        ),
        UndecidedReason::ClockDisagrees(pct) => format!(
            "Our own clock says {pct:+.1}%, so the program's timer is not to be believed there."
        ),
        UndecidedReason::Doubted(evidence) => format!(
            "That is no known change of speed, by the check `{}`: {}. {}.",
            evidence.check(),
            super::check::evidence(evidence, ["the earlier commit", "the later one"]),
            super::check::advice(evidence)
        ),
        UndecidedReason::Unsettled => {
            "A speed had not settled; use a longer --warmup, or a longer run of the program.".into()
        }
        UndecidedReason::HiddenStalls(pct) => format!(
            "They hide stalls: by the readings' mean over time it is {pct:+.1}%. To count \
             stalls, use a counter, wall time or reduce = \"mean\"."
        ),
    }
}

fn likely_range_sentence(span: &CommitSpan) -> String {
    let narrowed = |[from, to]: &[Commit; 2]| {
        format!(
            " Unconfirmed: most of it seems to come after {} and by {}.",
            from.short(),
            to.short()
        )
    };
    span.likely_range.as_ref().map(narrowed).unwrap_or_default()
}

/// Returns the notes below a search's result: its caveats, the commits that it skipped, and
/// suggested next steps.
pub fn notes(search: &Search) -> Vec<String> {
    let spans = &search.timeline.spans;
    let mut notes = Vec::new();
    if let Some((rows, changed)) = search
        .tracked_metric
        .as_ref()
        .and_then(|it| it.chosen_among.as_ref())
    {
        let named = changed[..changed.len().min(MAX_OTHER_ROWS_NAMED)].join(", ");
        notes.push(match changed.len() {
            0 => {
                format!("no other of the {rows} rows changed beyond the margin; --metric picks one")
            }
            count => format!(
                "this row changed most, and {count} more of the {rows} did, led by {named}; \
                 --metric picks one"
            ),
        });
    }
    for span in spans.iter().filter(|it| it.is_a_change()) {
        let Some([before, after]) = search.software_across(span) else {
            continue;
        };
        let to = span.to.short();
        let moved =
            super::software::differences(&[("before".into(), before), ("after".into(), after)]);
        // That a release moves its own package goes without saying.
        let is_news = span.to.packages.is_none() || !span.package_steps.is_empty();
        notes.extend(
            moved
                .filter(|_| is_news)
                .map(|it| format!("{to} moves {it}")),
        );
    }
    let is_unsearched_merge = |it: &&CommitSpan| {
        it.pattern == ChangePattern::Step && it.to.is_merge && it.branch.is_none()
    };
    for CommitSpan { from, to, .. } in spans.iter().filter(is_unsearched_merge) {
        let (from, to) = (from.short(), to.short());
        notes.push(format!(
            "{to} is a merge; `bench bisect {from} {to} --into-merges` looks inside it"
        ));
    }
    let is_decided = |it: &CommitSpan| !matches!(it.pattern, ChangePattern::Undecided(_));
    let unexplained = |it: &&CommitSpan| {
        let branch_spans = it.branch.as_ref().map_or(&[][..], |it| &it.spans);
        !branch_spans.is_empty()
            && it.package_steps.is_empty()
            && branch_spans.iter().all(is_decided)
            && it.changes_in_merged_branch().is_none()
    };
    for merge in spans.iter().filter(unexplained) {
        notes.push(format!(
            "its branch does not account for {}, so the merge is named: it has changes of its \
             own, or the branch's have another effect beside what the main line gained meanwhile",
            merge.to.short()
        ));
    }
    let unchanged = spans
        .iter()
        .filter(|it| it.pattern == ChangePattern::Unchanged);
    let imprecise = unchanged.filter(|it| it.delta.may_hide_change(search.margin_pct));
    let bound_pct = imprecise
        .map(|it| it.delta.max_change_pct())
        .reduce(f64::max);
    if let Some(bound_pct) = bound_pct.filter(|it| spans.len() > 1 && it.is_finite()) {
        let lacked_time = search.kind == SearchKind::History && search.ran_out_of_time();
        let option = if lacked_time {
            "a longer --max-time"
        } else {
            "--precision"
        };
        notes.push(format!(
            "a further lasting change of up to {bound_pct:.1}% is not excluded; {option} looks closer"
        ));
    }
    let may_be_layout =
        |it: &CommitSpan| it.pattern == ChangePattern::Step && it.delta.abs_log_ratio() < 4f64.ln();
    if let Some(flag) = search
        .alignment_flag
        .as_ref()
        .filter(|_| spans.iter().any(may_be_layout))
    {
        notes.push(format!(
            "a commit can move a CPU result by code layout alone; to test for that, build with \
             {flag}"
        ));
    }
    for broken in &search.broken {
        notes.push(format!(
            "stepped round {}: {}",
            id_and_subject(&broken.commit),
            commit_failure_summary(&broken.failure)
        ));
    }
    if search.kind == SearchKind::Bisection && !search.is_finished {
        notes.push("the same command goes on from here".into());
    } else if search.kind == SearchKind::Bisection && search.wants_more_time() {
        notes.push(
            "the same command goes on from here; give it a longer --max-time, since a \
             comparison that ran out of time starts again"
                .into(),
        );
    }
    notes
}

pub fn warning(warning: &SearchWarning) -> String {
    match warning {
        SearchWarning::FromComparison {
            finding: found,
            commits,
        } => {
            let sides = commits.iter().enumerate();
            let sides = Vec::from_iter(sides.map(|(side, id)| format!("{} is {id}", SideId(side))));
            format!("{} ({})", finding(found), sides.join(", "))
        }
        SearchWarning::BranchNotSearched { merge, cause } => {
            format!("the branch of {merge} could not be searched: {cause}")
        }
        SearchWarning::PackagesNotSeparated { release, cause } => {
            format!("the packages that {release} moves could not be told apart: {cause}")
        }
        SearchWarning::Sentence(sentence) => sentence.clone(),
    }
}
