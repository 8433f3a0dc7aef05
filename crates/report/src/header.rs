//! Renders the header that is printed before the first launch. It states what is about to be
//! measured and how, so that the user can spot a mistake early and a log explains itself.

use bench_core::model::ProgramDescription;
use bench_core::model::{
    BundleManifest, DEFAULT_MAX_TIME, Plan, Schedule, Search, SideId, SideOrder,
};
use bench_core::{stats, text, words};
use std::time::Duration;

/// Renders the header of a comparison. `runs_until_stopped` says that the program does not exit by
/// itself, so that bench ends each launch.
pub fn render(
    plan: &Plan,
    manifest: &BundleManifest,
    description: &ProgramDescription,
    runs_until_stopped: bool,
) -> String {
    let mut builds: Vec<&str> = plan
        .sides
        .iter()
        .map(|side| side.build.as_deref().unwrap_or("none"))
        .collect();
    builds.dedup();

    let mut header = format!("{} benchmark\n", text::inert_line(&manifest.name));
    let mut line = |label: &str, text: &str| header += &labelled(label, text);
    if let Some(label) = &plan.spec.label {
        line("label", label);
    }
    line(source_label(plan), &manifest.repository);
    line("recipe", &manifest.recipe_origin);
    line("build", &builds.join(" | "));
    for (id, side) in plan.sides.iter_enumerated() {
        line(&id.to_string(), &side.title());
    }
    line("workload", &description.arguments);
    line("window", &describe_schedule(plan, runs_until_stopped));
    line("order", &describe_order(plan));
    if plan.is_staged {
        line(
            "start",
            "staged: many at once, each held until its turn at the GPU",
        );
    }
    for (label, text) in &description.header_lines {
        line(label, text);
    }
    if plan.is_sweep() {
        line("sweep", &describe_sweep(plan, runs_until_stopped));
    }
    for note in &manifest.notes {
        line("note", &words::finding(note));
    }
    header + "\n"
}

/// Renders the header of a bisection or a history. `max_time` is its limit on measuring time.
pub fn render_search(
    search: &Search,
    plan: &Plan,
    manifest: &BundleManifest,
    description: &ProgramDescription,
    max_time: Duration,
) -> String {
    let [old, new] = [SideId::A, SideId::B].map(|side| &plan.sides[side]);
    let limit = match plan.spec.schedule {
        Schedule::Fixed { repeats } => format!(
            "{repeats} launches of each {} in a comparison",
            search.noun()
        ),
        Schedule::Adaptive { .. } => format!("{} of measuring at most", text::duration(max_time)),
    };
    let lines = [
        (source_label(plan), manifest.repository.clone()),
        ("recipe", manifest.recipe_origin.clone()),
        ("build", old.build.clone().unwrap_or("none".into())),
        ("old", old.title()),
        (
            "new",
            format!(
                "{}, {} later",
                new.title(),
                words::search::commits(search, search.commits)
            ),
        ),
        ("workload", description.arguments.clone()),
        (
            "sought",
            format!("changes beyond ±{}%, with {limit}", plan.margin_pct),
        ),
    ];
    let notes = manifest
        .notes
        .iter()
        .map(|note| ("note", words::finding(note)));
    let lines: String = lines
        .into_iter()
        .chain(notes)
        .map(|(label, text)| labelled(label, &text))
        .collect();
    format!(
        "{} {}\n{lines}\n",
        text::inert_line(&manifest.name),
        search.kind
    )
}

fn source_label(plan: &Plan) -> &'static str {
    if plan.sides[SideId::A].revision.is_empty() {
        "folder"
    } else {
        "repo"
    }
}

fn labelled(label: &str, text: &str) -> String {
    let line = format!("  {:<9} {}", format!("{label}:"), text::inert_line(text));
    // The other lines hold facts that scripts may read.
    let lines = match label {
        "note" => crate::wrap::wrapped(&line, &" ".repeat(12)),
        _ => vec![line],
    };
    lines.iter().map(|it| text::inert_line(it) + "\n").collect()
}

/// Describes how long the run will measure: a fixed number of launches, or the goal and time limit
/// of the adaptive schedule.
fn describe_schedule(plan: &Plan, runs_until_stopped: bool) -> String {
    let spec = &plan.spec;
    match spec.schedule {
        Schedule::Fixed { repeats } if runs_until_stopped => format!(
            "{repeats} x {}s per revision, first {}s of each run dropped",
            spec.fixed_window().as_secs_f64(),
            spec.fixed_warmup().as_secs_f64()
        ),
        Schedule::Fixed { repeats } => format!("{repeats} whole launches per revision"),
        Schedule::Adaptive { max_time, .. } => {
            let goal = match spec.gate() {
                Some(gate) => match gate.min_gain_pct {
                    Some(gain) => format!("it is known whether a candidate is over {gain}% faster"),
                    None => format!(
                        "it is known whether a candidate is over {}% slower",
                        gate.max_loss_pct
                    ),
                },
                None if spec.schedule.precision_pct().is_some() => {
                    format!("±{}%", plan.precision_pct)
                }
                None => format!("±{}% or a tenth of the difference", plan.precision_pct),
            };
            format!(
                "adaptive, until {goal}, for at most {}",
                text::duration(max_time.unwrap_or(DEFAULT_MAX_TIME))
            )
        }
    }
}

fn describe_order(plan: &Plan) -> String {
    let round = plan
        .sides
        .keys()
        .map(|side| side.to_string())
        .collect::<Vec<_>>()
        .join(" ");
    match plan.spec.schedule {
        Schedule::Fixed {
            repeats: repeats @ ..=8,
        } => vec![round; repeats].join(" "),
        _ if plan.order() == SideOrder::Shuffled => format!("{round}, shuffled in each round"),
        _ => format!("{round} {round} …"),
    }
}

/// Describes a sweep's number of cells, and estimates its launches and duration.
fn describe_sweep(plan: &Plan, runs_until_stopped: bool) -> String {
    let spec = &plan.spec;
    let launches = |rounds: usize| plan.cells.len() * plan.sides.len() * rounds;
    let time = match spec.schedule {
        Schedule::Fixed { repeats } if runs_until_stopped => {
            let each = (spec.fixed_warmup() + spec.fixed_window()).as_secs_f64();
            format!(
                "{} launches, about {}",
                launches(repeats),
                text::seconds(each * launches(repeats) as f64)
            )
        }
        Schedule::Fixed { repeats } => format!("{} launches", launches(repeats)),
        Schedule::Adaptive { max_time, .. } => format!(
            "{}{} launches or more, at most {} in all",
            if max_time.is_some() { "about " } else { "" },
            launches(
                1 + if plan.may_drop_cells() {
                    stats::MIN_ROUNDS_TO_DROP
                } else {
                    stats::min_rounds(plan.order())
                }
            ),
            text::duration(spec.adaptive_time_limit())
        ),
    };
    format!(
        "{} cells, then each side's best afresh; expected time: {time}",
        plan.cells.len() - 1
    )
}
