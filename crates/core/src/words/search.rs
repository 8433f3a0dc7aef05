//! Words the result of a bisection or a history. All report formats share these sentences, which
//! say what changed where, and what to run next to learn more.

use super::percent::Percents;
use crate::model::{Commit, Doubt, Profile, Search, SearchKind, Stretch};

const OTHER_ROWS_NAMED: usize = 5;

pub fn commits(count: usize) -> String {
    format!("{count} {}", if count == 1 { "commit" } else { "commits" })
}

fn titled(commit: &Commit) -> String {
    format!("{} \"{}\"", commit.short(), commit.subject)
}

/// Describes the change across a span of commits. `direction` is `faster` or `slower`.
pub fn stretch(search: &Search, stretch: &Stretch, direction: &str) -> String {
    let (from, to) = (stretch.from.short(), stretch.to.short());
    let change = Percents::of_a_link(&stretch.link).with_its_interval();
    let span = format!("the {} after {from}, up to {to}", commits(stretch.commits));
    match &stretch.profile {
        Profile::Step => format!("{} made it {direction}: {change}.", titled(&stretch.to)),
        Profile::Range if search.kind == SearchKind::History => {
            format!(
                "It got {direction} within {span}: {change}. `bench bisect {from} {to}` narrows that down."
            )
        }
        Profile::Range => format!(
            "It got {direction} after {} and by {}: {change}. The commits between them could not be measured.",
            titled(&stretch.from),
            titled(&stretch.to)
        ),
        Profile::Gradual => format!(
            "It got {direction} little by little over {span}: {change}. No single commit explains that."
        ),
        Profile::Level if search.kind == SearchKind::History => {
            format!(
                "No step beyond the margin of ±{}% was seen; the ends differ by {change}.",
                search.margin_pct
            )
        }
        Profile::Level => format!(
            "The ends differ by {change}, and the margin is ±{}%. A finer --precision looks for smaller changes, \
             and `bench history` for changes that cancel out.",
            search.margin_pct
        ),
        Profile::Undecided(doubt) => {
            let place = if stretch.commits == 1 {
                format!("At {}", titled(&stretch.to))
            } else {
                format!("Over {span},")
            };
            format!(
                "{place} the figures change by {change}. {}{}",
                reason(search, doubt),
                likely(stretch)
            )
        }
    }
}

fn reason(search: &Search, doubt: &Doubt) -> String {
    match doubt {
        Doubt::Time if !search.is_finished => "The search did not get further.".into(),
        Doubt::Time => {
            "There was too little time, or the program prints too few digits, to tell more.".into()
        }
        Doubt::Scatter => format!(
            "Neighbouring commits disagree, up and down. Real steps side by side cannot be told from builds whose \
             layout gives each a speed of its own, so none is named; the table has each one's change.{}",
            search
                .alignment_flag
                .as_ref()
                .map(|flag| format!(" Try building with {flag}."))
                .unwrap_or_default()
        ),
        Doubt::Timer(files) => format!(
            "The timer changed there ({}), and no clock of ours confirms them, so that is no known change of speed.",
            files.join(", ")
        ),
        Doubt::Clock(pct) => format!(
            "Our own clock says {pct:+.1}%, so the program's timer is not to be believed there."
        ),
        Doubt::Unsettled => {
            "A speed had not settled; use a longer --warmup, or a longer run of the program.".into()
        }
        Doubt::Stalls(pct) => format!(
            "They hide stalls: by the readings' mean over time it is {pct:+.1}%. To count stalls, use a counter, \
             wall time or reduce = \"mean\"."
        ),
    }
}

fn likely(stretch: &Stretch) -> String {
    let narrowed = |[from, to]: &[Commit; 2]| {
        format!(
            " Unconfirmed: most of it seems to come after {} and by {}.",
            from.short(),
            to.short()
        )
    };
    stretch.likely.as_ref().map(narrowed).unwrap_or_default()
}

/// Returns the notes below a search's result: its caveats, the commits that it skipped, and
/// suggested next steps.
pub fn notes(search: &Search) -> Vec<String> {
    let stretches = &search.course.stretches;
    let mut notes = Vec::new();
    if let Some((rows, changed)) = search
        .followed
        .as_ref()
        .and_then(|it| it.chosen_among.as_ref())
    {
        let named = changed[..changed.len().min(OTHER_ROWS_NAMED)].join(", ");
        notes.push(match changed.len() {
            0 => format!("no other of the {rows} rows changed beyond the margin; --metric picks one"),
            count => format!("this row changed most, and {count} more of the {rows} did, led by {named}; --metric picks one"),
        });
    }
    let is_unsearched_merge =
        |it: &&Stretch| it.profile == Profile::Step && it.to.is_merge && it.branch.is_none();
    for Stretch { from, to, .. } in stretches.iter().filter(is_unsearched_merge) {
        let (from, to) = (from.short(), to.short());
        notes.push(format!(
            "{to} is a merge; `bench bisect {from} {to} --into-merges` looks inside it"
        ));
    }
    let is_decided = |it: &Stretch| !matches!(it.profile, Profile::Undecided(_));
    let unexplained = |it: &&Stretch| {
        let inside = it.branch.as_ref().map_or(&[][..], |it| &it.stretches);
        !inside.is_empty() && inside.iter().all(is_decided) && it.within_the_merge().is_none()
    };
    for merge in stretches.iter().filter(unexplained) {
        notes.push(format!(
            "its branch does not account for {}, so the merge is named: it has changes of its own, or the branch's \
             have another effect beside what the main line gained meanwhile",
            merge.to.short()
        ));
    }
    let level = stretches.iter().filter(|it| it.profile == Profile::Level);
    let imprecise = level.filter(|it| it.link.leaves_room(search.margin_pct));
    let bound_pct = imprecise.map(|it| it.link.bound_pct()).reduce(f64::max);
    if let Some(bound_pct) = bound_pct.filter(|it| stretches.len() > 1 && it.is_finite()) {
        let lacked_time = search.kind == SearchKind::History
            && search.records().any(|it| it.measurements.ran_out_of_time());
        let option = if lacked_time {
            "a longer --max-time"
        } else {
            "--precision"
        };
        notes.push(format!(
            "a further change of up to {bound_pct:.1}% is not excluded; {option} looks closer"
        ));
    }
    let may_be_layout = |it: &Stretch| it.profile == Profile::Step && it.link.size() < 2f64.ln();
    if let Some(flag) = search
        .alignment_flag
        .as_ref()
        .filter(|_| stretches.iter().any(may_be_layout))
    {
        notes.push(format!("a commit can move a CPU result by code layout alone; to test for that, build with {flag}"));
    }
    for broken in &search.broken {
        notes.push(format!(
            "stepped round {}: {}",
            titled(&broken.commit),
            broken.cause
        ));
    }
    if search.kind == SearchKind::Bisection && !search.is_finished {
        notes.push("the same command goes on from here".into());
    } else if search.kind == SearchKind::Bisection && search.wants_more_time() {
        notes.push(
            "the same command goes on from here; give it a longer --max-time, since a comparison that ran out of time starts again"
                .into(),
        );
    }
    notes
}
