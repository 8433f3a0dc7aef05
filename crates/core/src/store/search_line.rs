//! Formats the `BENCH_BISECT` and `BENCH_HISTORY` lines, which give the result of a bisection or a
//! history as `name=value` fields for scripts. The reports for people take their outcome words from
//! here too, so that both agree.

use super::result_line::push_field;
use crate::model::units::plain_number;
use crate::model::{
    ChangePattern, Commit, CommitDelta, CommitSpan, MeasuredCommit, PackageShare, Search,
    SearchKind, UndecidedReason, Verdict,
};
use crate::words::FormattedChange;

/// Returns the search's `BENCH_BISECT` or `BENCH_HISTORY` lines, or none if it did not finish.
pub fn lines(search: &Search) -> Vec<String> {
    match search.kind {
        _ if !search.is_finished => Vec::new(),
        SearchKind::Bisection => bisection_lines(search),
        SearchKind::History => search
            .timeline
            .measured_commits
            .iter()
            .map(|it| history_line(search, it))
            .collect(),
    }
}

/// Returns whether a change between two commits is a speed-up or a slowdown, going by its sign
/// alone.
pub fn verdict(search: &Search, delta: &CommitDelta) -> Verdict {
    let sign = search
        .tracked_metric
        .as_ref()
        .map_or(1.0, |it| it.better.sign());
    if delta.delta_pct * sign > 0.0 {
        Verdict::Faster
    } else {
        Verdict::Slower
    }
}

/// Returns the commit spans that a search reports as its result: those that changed or are
/// undecided. A span that is undecided only because its timing code or its work changed is left
/// out if it shows no sign of a change. If that leaves nothing, one span is returned anyway,
/// preferably an undecided one.
pub fn reported_spans(search: &Search) -> Vec<&CommitSpan> {
    let all = || search.timeline.spans.iter();
    let mut notable = Vec::from_iter(all().filter(|it| match it.pattern {
        ChangePattern::Undecided(
            UndecidedReason::TimerChanged(_) | UndecidedReason::Doubted(_),
        ) => it.delta.excludes_zero(),
        ChangePattern::Unchanged => false,
        _ => true,
    }));
    if notable.is_empty() {
        notable.extend(all().max_by_key(|it| it.pattern != ChangePattern::Unchanged));
    }
    notable
}

/// Returns the word for a commit span in the `outcome=` field of a `BENCH_BISECT` line.
pub fn outcome_word(span: &CommitSpan) -> &'static str {
    match span.pattern {
        ChangePattern::Unchanged => "none",
        ChangePattern::Step => "found",
        ChangePattern::Range => "range",
        ChangePattern::Gradual => "gradual",
        ChangePattern::Undecided(_) => "undecided",
    }
}

fn bisection_lines(search: &Search) -> Vec<String> {
    let lines = |span: &CommitSpan| match span.changes_in_merged_branch() {
        Some(changes) => changes
            .iter()
            .map(|it| bisect_line(search, it, Some(span)))
            .collect(),
        None => vec![bisect_line(search, span, None)],
    };
    let spans = reported_spans(search);
    let of_packages = spans.iter().flat_map(|it| package_lines(it));
    let lines = Vec::from_iter(of_packages.chain(spans.iter().copied().flat_map(lines)));
    if lines.is_empty() {
        vec!["BENCH_BISECT outcome=undecided reason=time".to_owned()]
    } else {
        lines
    }
}

/// Returns a `BENCH_PACKAGE` line for each share of the change that the release `span.to` made.
fn package_lines(span: &CommitSpan) -> Vec<String> {
    let line = |share: PackageShare| {
        let packages = share
            .packages
            .iter()
            .filter_map(Commit::package_and_version);
        let (names, versions): (Vec<_>, Vec<_>) = packages.unzip();
        let mut line = "BENCH_PACKAGE".to_owned();
        push_field(&mut line, "name", &names.join(","));
        push_field(&mut line, "version", &versions.join(","));
        push_field(&mut line, "outcome", outcome_word(share.span));
        push_field(
            &mut line,
            "share_pct",
            &(share.share_pct.round() + 0.0).to_string(),
        );
        push_delta_fields(&mut line, &share.span.delta);
        push_field(&mut line, "release", id_in_a_line(&span.to));
        line
    };
    span.package_shares().into_iter().map(line).collect()
}

fn id_in_a_line(commit: &Commit) -> &str {
    commit
        .package_and_version()
        .map_or(commit.short(), |it| it.1)
}

fn push_delta_fields(line: &mut String, delta: &CommitDelta) {
    let change = FormattedChange::of_commit_delta(delta);
    push_field(line, "delta_pct", &change.signed(delta.delta_pct));
    if let Some(interval) = delta.interval {
        push_field(line, "ci_low_pct", &change.signed(interval.low_pct));
        push_field(line, "ci_high_pct", &change.signed(interval.high_pct));
    }
}

/// Formats the `BENCH_BISECT` line for one commit span. If the span lies on a merged branch,
/// `merge` is the span that ends in the merge commit.
fn bisect_line(search: &Search, span: &CommitSpan, merge: Option<&CommitSpan>) -> String {
    let mut line = format!("BENCH_BISECT outcome={}", outcome_word(span));
    if span.pattern == ChangePattern::Step {
        let name = span.to.packages.as_ref().map_or("commit", |_| "version");
        push_field(&mut line, name, id_in_a_line(&span.to));
    } else {
        push_field(&mut line, "from", id_in_a_line(&span.from));
        push_field(&mut line, "to", id_in_a_line(&span.to));
    }
    push_delta_fields(&mut line, &span.delta);
    let mut field = |name: &str, value: &str| push_field(&mut line, name, value);
    match &span.pattern {
        ChangePattern::Unchanged => {}
        ChangePattern::Undecided(UndecidedReason::TooImprecise) => field("reason", "time"),
        ChangePattern::Undecided(UndecidedReason::ErraticNeighbours) => {
            field("reason", "neighbours")
        }
        ChangePattern::Undecided(
            UndecidedReason::TimerChanged(_) | UndecidedReason::ClockDisagrees(_),
        ) => field("reason", "timer"),
        ChangePattern::Undecided(UndecidedReason::Unsettled | UndecidedReason::HiddenStalls(_)) => {
            field("reason", "unreliable")
        }
        ChangePattern::Undecided(UndecidedReason::Doubted(evidence)) => {
            field("reason", "unreliable");
            field("checks", &evidence.check().to_string());
        }
        _ => field("verdict", &verdict(search, &span.delta).to_string()),
    }
    if let Some((package, _)) = span.to.package_and_version() {
        field("package", package);
    }
    if let Some(merge) = merge {
        field("merge", merge.to.short());
    }
    if let Some(metric) = &search.tracked_metric {
        field("metric", &metric.name);
    }
    line
}

/// Returns the label for the step from the previous measured commit to this one: `faster`,
/// `slower`, `gradual` or `undecided`. The label comes from the commit span that contains the
/// step. It is `None` for the first commit, and where that span shows no change.
pub fn step_label(
    search: &Search,
    spans: &[CommitSpan],
    measured: &MeasuredCommit,
) -> Option<String> {
    let mut end = 0;
    let span = spans.iter().find(|it| {
        end = it.commits.saturating_add(end);
        end >= measured.position
    })?;
    let delta = measured.since_previous.as_ref()?;
    Some(match span.pattern {
        ChangePattern::Unchanged => return None,
        ChangePattern::Step | ChangePattern::Range => verdict(search, delta).to_string(),
        ChangePattern::Gradual | ChangePattern::Undecided(_) => outcome_word(span).to_owned(),
    })
}

fn history_line(search: &Search, measured: &MeasuredCommit) -> String {
    let mut line = "BENCH_HISTORY".to_owned();
    push_field(&mut line, "commit", measured.commit.short());
    push_field(&mut line, "position", &measured.position.to_string());
    push_field(&mut line, "value", &plain_number(measured.value));
    if let Some(delta) = &measured.since_first {
        push_delta_fields(&mut line, delta);
    }
    if let Some(label) = step_label(search, &search.timeline.spans, measured) {
        push_field(&mut line, "step", &label);
    }
    if let Some(metric) = &search.tracked_metric {
        push_field(&mut line, "metric", &metric.name);
        push_field(&mut line, "unit", &metric.unit);
    }
    line
}
