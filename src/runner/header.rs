//! What is about to be measured, said before the first launch.

use super::{Options, container};
use crate::bundle::Bundle;
use crate::measure::DEFAULT_MAX_TIME;
use crate::recipe::template::Filler;
use crate::record::{Record, letter, packed};
use crate::stats::MIN_ROUNDS;
use crate::text;
use anyhow::Result;

pub(super) fn render(bundle: &Bundle, options: &Options, record: &Record) -> Result<String> {
    let (manifest, recipe) = (&bundle.manifest, &bundle.recipe);
    let mut lines =
        vec![("repo".to_owned(), manifest.repository.clone()), ("recipe".into(), manifest.recipe_origin.clone())];
    let mut builds: Vec<&str> = record.sides.iter().map(|side| side.build.as_deref().unwrap_or("none")).collect();
    builds.dedup();
    lines.push(("build".into(), builds.join(" | ")));
    lines.extend(record.sides.iter().enumerate().map(|(index, side)| (letter(index).to_string(), side.title())));

    let mut values = options.values(manifest, recipe, 0, &record.cells[0].vars)?;
    values
        .iter_mut()
        .filter(|(name, _)| text::names_a_secret(name))
        .for_each(|(_, value)| *value = "[hidden]".to_owned());
    let plain = || (text::shell_words(Filler { recipe, values: &values }.command(bundle.run_template(0))), Vec::new());
    let (workload, further) = recipe.workload().map_or_else(plain, |workload| workload.describe(&values));
    let given = options.given(manifest, 0, &record.cells[0].vars);
    let tuning = recipe.workload().filter(|_| options.repeats.is_none()).map(|it| it.tune(&values, &given, 1.0, 1.0));
    let tuned: String = tuning
        .iter()
        .flat_map(|it| it.vars.keys())
        .map(|name| format!(" (its {name} is then chosen from the speed)"))
        .collect();
    lines.push(("workload".into(), workload + &tuned));
    lines.push(("window".into(), window(recipe.runs_until_stopped(), options, record)));
    let round = (0..record.sides.len()).map(|side| letter(side).to_string()).collect::<Vec<_>>().join(" ");
    let order = match options.repeats {
        Some(repeats @ ..=8) => vec![round; repeats].join(" "),
        _ => format!("{round} {round} …"),
    };
    lines.push(("order".into(), order));
    lines.extend(further.into_iter().map(|(label, line)| (label.to_owned(), line)));
    if record.is_sweep() {
        lines.push(("sweep".into(), sweep(recipe.runs_until_stopped(), options, record)));
    }
    lines.extend(manifest.notes.iter().map(|note| ("note".to_owned(), note.clone())));

    let shown = |(label, line): &(String, String)| {
        format!("  {:<9} {}\n", format!("{label}:"), text::printable(&text::without_secrets(line)))
    };
    Ok(format!("{} benchmark\n{}\n", text::printable(&manifest.name), lines.iter().map(shown).collect::<String>()))
}

fn window(until_stopped: bool, options: &Options, record: &Record) -> String {
    let (seconds, warmup) = (options.schedule.seconds, options.schedule.warmup);
    if !until_stopped && (seconds.is_some() || warmup.is_some()) {
        tracing::info!(
            "--seconds and --warmup do not apply: this program ends by itself, so the whole launch is the sample"
        );
    }
    let (warmup, seconds) = options.schedule.fixed_timing();
    match options.repeats {
        Some(repeats) if until_stopped => {
            format!(
                "{repeats} x {}s per revision, first {}s of each run dropped",
                seconds.as_secs_f64(),
                warmup.as_secs_f64()
            )
        }
        Some(repeats) => format!("{repeats} whole launches per revision"),
        None => {
            let goal = match options.fail_if_slower_pct {
                Some(threshold) => format!("it is known whether a candidate is over {threshold}% slower"),
                None => format!("±{}%", record.settings.precision_pct),
            };
            format!(
                "adaptive, until {goal}, for at most {}",
                text::seconds(record.settings.max_time_s.unwrap_or_default())
            )
        }
    }
}

fn sweep(until_stopped: bool, options: &Options, record: &Record) -> String {
    let (cells, schedule) = (record.cells.len(), &options.schedule);
    let launches = cells * record.sides.len() * options.repeats.unwrap_or(MIN_ROUNDS + 1);
    let time = match (options.repeats, schedule.max_time) {
        (Some(_), _) if until_stopped => {
            let each = (schedule.fixed_timing().0 + schedule.fixed_timing().1).as_secs_f64();
            format!("{launches} launches, about {}", text::seconds(each * launches as f64))
        }
        (Some(_), _) => format!("{launches} launches"),
        (None, Some(limit)) => format!("about {launches} launches or more, at most {} in all", text::duration(limit)),
        (None, None) => {
            format!("{launches} launches or more, at most {} in all", text::duration(DEFAULT_MAX_TIME * cells as u32))
        }
    };
    format!("{} cells, then each side's best afresh; expected time: {time}", cells - 1)
}

pub(super) fn warn_of_size(record: &Record, options: &Options, metrics: usize) {
    let (cells, sides) = (record.cells.len(), record.sides.len());
    let launches = cells * sides * options.repeats.unwrap_or(2 * MIN_ROUNDS);
    let lines = packed::expected_lines(launches, metrics, cells * (sides - 1) * metrics);
    if container::is_inside() && lines > packed::LINES_THAT_SURVIVE {
        tracing::warn!(
            "the record will take about {lines} lines, too large for a log that keeps only its last 1,000; \
             split the run, or keep the record with --json"
        );
    }
}
