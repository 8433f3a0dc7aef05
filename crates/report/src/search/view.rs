//! Builds the content of a report on a bisection or a history: its headline, sections and remarks.
//! The text, Markdown and HTML formats only lay this content out, so that all of them say the same.

use crate::kernels::KernelTableView;
use crate::table::ReportTable;
use crate::view::RecordView;
use bench_core::model::units::DisplayScale;
use bench_core::model::{ChangePattern, CommitDelta, CommitSpan, CommitTimeline, Record, Search};
use bench_core::store::search_line;
use bench_core::text;
use bench_core::words::{self, FormattedChange};

/// The most characters of a commit's subject line that a table shows.
const MAX_SUBJECT_WIDTH: usize = 50;

/// One section of a report on a bisection or a history, such as the main branch's commits or a
/// table of GPU kernels.
pub struct SearchReportSection {
    pub title: Option<String>,
    /// The section's conclusions. Each is a label, such as `found` or `note`, and a sentence.
    pub sentences: Vec<(&'static str, String)>,
    pub table: Option<ReportTable>,
}

/// Says what a search has found, as in `cf822a1 made it faster, by 19%.`
pub fn headline(search: &Search) -> String {
    let summarise = |span: &CommitSpan| {
        let direction = search_line::verdict(search, &span.delta);
        let change = FormattedChange::of_commit_delta(&span.delta).in_words(direction);
        let (from, to) = (span.from.short(), span.to.short());
        match span.pattern {
            ChangePattern::Unchanged | ChangePattern::Undecided(_) => None,
            ChangePattern::Gradual => {
                Some(format!("From {from} to {to} it gradually got {change}."))
            }
            ChangePattern::Step => Some(format!("{to} made it {change}.{}", main_share(span))),
            ChangePattern::Range => Some(format!("Between {from} and {to} it got {change}.")),
        }
    };
    let spans = search_line::reported_spans(search);
    let innermost = spans
        .iter()
        .flat_map(|it| it.changes_in_merged_branch().unwrap_or(vec![it]));
    let innermost = Vec::from_iter(innermost);
    let is_undecided = |it: &&CommitSpan| matches!(it.pattern, ChangePattern::Undecided(_));
    let is_any_undecided = innermost.is_empty() || innermost.iter().any(is_undecided);
    let found = Vec::from_iter(innermost.into_iter().filter_map(summarise)).join(" ");
    match (found.is_empty(), is_any_undecided) {
        _ if !search.is_finished => "The search is unfinished.".to_owned(),
        (true, true) => format!("The search could not name a {}.", search.noun()),
        (true, false) => "The speed has not changed.".to_owned(),
        (false, true) => format!("{found} Other {}s are undecided.", search.noun()),
        (false, false) => found,
    }
}

/// Says which of the packages that a release moved carries most of its change, if one is known to.
fn main_share(span: &CommitSpan) -> String {
    let shares = span.package_shares();
    let main = shares.first().filter(|it| it.span.is_a_change());
    main.map_or(String::new(), |it| {
        let packages = match it.packages {
            [only] if only.id == span.to.id => "its own code".to_owned(),
            _ => words::search::packages_of(it),
        };
        match it.share_pct {
            99.5.. => format!(" All of that comes from {packages}."),
            pct => format!(" {pct:.0}% of that comes from {packages}."),
        }
    })
}

/// Describes what was searched: the program, the range of commits and the metric.
pub fn subtitle(search: &Search) -> String {
    let [old, new] = search.ends.each_ref().map(|it| match it.packages {
        Some(_) => it.id.clone(),
        None => format!("{} ({})", it.name, it.short()),
    });
    let metric = search
        .tracked_metric
        .as_ref()
        .map(|it| format!("; {}, where {} is better", it.name, it.better));
    format!(
        "{}: {} from {old} to {new}{}",
        search.program,
        words::search::commits(search, search.commits),
        metric.unwrap_or_default()
    )
}

pub fn status_note(search: &Search) -> Option<&'static str> {
    (!search.is_finished)
        .then_some("Partial: the search was cut short, and this is what is known so far.")
}

/// Returns the sections of a search's report. The first covers the first-parent history. It is
/// followed by one for each merged branch that was searched, and one for each comparison of GPU
/// kernels.
pub fn sections(search: &Search) -> Vec<SearchReportSection> {
    let mut sections = vec![commits_section(search, &search.timeline, None)];
    for span in &search.timeline.spans {
        if !span.package_steps.is_empty() {
            sections.extend(packages_section(search, span));
            continue;
        }
        let title = format!("Inside the merge {}", span.to.short());
        sections.extend(
            span.branch
                .iter()
                .map(|it| commits_section(search, it, Some(title.clone()))),
        );
    }
    let kernel_comparisons = search.comparisons.iter().filter(|it| it.question.is_none());
    sections.extend(kernel_comparisons.filter_map(|it| kernels_section(it.record()?)));
    sections
}

fn packages_section(search: &Search, span: &CommitSpan) -> Option<SearchReportSection> {
    let shares = Some(span.package_shares()).filter(|it| !it.is_empty())?;
    let sentence = |it| ("share", words::search::describe_share(search, it));
    Some(SearchReportSection {
        title: Some(format!("The packages that {} moves", span.to.short())),
        sentences: shares.iter().map(sentence).collect(),
        table: None,
    })
}

fn commits_section(
    search: &Search,
    timeline: &CommitTimeline,
    title: Option<String>,
) -> SearchReportSection {
    let is_reported =
        |it: &&CommitSpan| it.pattern != ChangePattern::Unchanged || timeline.spans.len() == 1;
    let sentence = |it: &CommitSpan| {
        let direction = search_line::verdict(search, &it.delta).to_string();
        (
            search_line::outcome_word(it),
            words::search::describe_span(search, it, &direction),
        )
    };
    SearchReportSection {
        title,
        sentences: timeline
            .spans
            .iter()
            .filter(is_reported)
            .map(sentence)
            .collect(),
        table: (!timeline.measured_commits.is_empty()).then(|| table(search, timeline)),
    }
}

fn table(search: &Search, timeline: &CommitTimeline) -> ReportTable {
    let first = &timeline.measured_commits[0];
    let (name, unit) = search
        .tracked_metric
        .as_ref()
        .map_or(("", ""), |it| (&it.name, &it.unit));
    let scale = DisplayScale::fitting(first.value, unit);
    let against = format!("against {}", first.commit.short());
    let mut table = ReportTable::with_header([
        "#",
        search.noun(),
        name,
        &against,
        "against the row above",
        "step",
        first.commit.packages.as_ref().map_or("subject", |_| ""),
    ]);
    let change = |delta: &Option<CommitDelta>| {
        delta
            .as_ref()
            .map(|it| FormattedChange::of_commit_delta(it).with_interval())
            .unwrap_or_default()
    };
    for measured in &timeline.measured_commits {
        table.push([
            measured.position.to_string(),
            measured.commit.short().to_owned(),
            scale.show(measured.value),
            change(&measured.since_first),
            change(&measured.since_previous),
            search_line::step_label(search, &timeline.spans, measured).unwrap_or_default(),
            text::shorten(&measured.commit.subject, MAX_SUBJECT_WIDTH),
        ]);
    }
    table
}

fn kernels_section(record: &Record) -> Option<SearchReportSection> {
    let views = RecordView::all(std::slice::from_ref(record));
    let kernels = KernelTableView::of(&views[0])?;
    let sides = Vec::from_iter(
        record
            .plan()
            .sides
            .iter_enumerated()
            .map(|(id, it)| format!("{id} is {}", it.name())),
    );
    let summary = crate::explanation::summary(&views[0]).into_iter();
    let notes = kernels.hidden_summary().into_iter().chain(kernels.notes());
    Some(SearchReportSection {
        title: Some(format!("{} ({})", kernels.title(), sides.join(", "))),
        sentences: summary
            .map(|it| ("summary", it))
            .chain(notes.map(|it| ("note", it)))
            .collect(),
        table: Some(kernels.table(&kernels.shown)),
    })
}

pub fn remarks(search: &Search) -> Vec<String> {
    let notes = words::search::notes(search)
        .into_iter()
        .map(|it| format!("note: {it}"));
    notes
        .chain(
            search
                .warnings
                .iter()
                .map(|it| format!("warning: {}", words::search::warning(it))),
        )
        .collect()
}

/// Summarises how much a search measured, as in `120 launches of 9 commits in 4 min on H200`.
pub fn measuring_summary(search: &Search) -> String {
    let records = || search.records();
    let hardware = records()
        .last()
        .map(|it| RecordView::all(std::slice::from_ref(it))[0].hardware());
    let commits = std::collections::BTreeSet::from_iter(
        search.comparisons.iter().flat_map(|it| &it.commit_ids),
    );
    let launches: usize = records().map(|it| it.measurements.launches.len()).sum();
    let seconds = text::seconds(records().map(|it| it.measurements.seconds).sum());
    let hardware = hardware
        .filter(|it| !it.is_empty())
        .map(|it| format!(" on {it}"))
        .unwrap_or_default();
    format!(
        "{launches} launches of {} in {seconds}{hardware}",
        words::search::commits(search, commits.len())
    )
}

/// Returns a change between two commits as `[low, estimate, high]`, in percent. Without a
/// confidence interval all three are the estimate, and without a change all are 0.
pub fn bounds(delta: Option<&CommitDelta>) -> [f64; 3] {
    let delta_pct = delta.map_or(0.0, |it| it.delta_pct);
    match delta.and_then(|it| it.interval) {
        Some(interval) => [interval.low_pct, delta_pct, interval.high_pct],
        None => [delta_pct; 3],
    }
}

/// Returns the lowest and highest change against the first commit that a chart must show, in
/// percent. The range includes every confidence interval, and 0.
pub fn extent(timeline: &CommitTimeline) -> [f64; 2] {
    let all = || {
        timeline
            .measured_commits
            .iter()
            .flat_map(|it| bounds(it.since_first.as_ref()))
    };
    [all().fold(0.0, f64::min), all().fold(0.0, f64::max)]
}
