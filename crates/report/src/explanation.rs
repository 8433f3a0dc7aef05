//! Puts what `--explain` has found into words: a summary that leads the report, and the details of each
//! explained kernel. It states only what was measured, and leaves the causes to the reader.

use crate::kernels::KernelTableView;
use crate::table::ReportTable;
use crate::view::RecordView;
use bench_core::model::units::DisplayScale;
use bench_core::model::{
    CodeChange, CodeFacts, HardwareCounters, KernelExplanation, KernelRow, KernelSummary,
    KernelVerdict, Occupancy, RecordStatus,
};
use bench_core::regex;
use bench_core::words::FormattedChange;
use std::collections::BTreeSet;

/// A change gets a sentence in the summary if it has this share of all changes in the GPU's time.
const MIN_SUMMARY_SHARE: f64 = 0.1;
/// The summary names a count that has changed by about this share.
const MIN_COUNTER_CHANGE: f64 = 0.1;
/// A kernel of the start-up is only mentioned if it has this share of the GPU's time.
const MIN_START_UP_SHARE_PCT: f64 = 1.0;
const MAX_SENTENCES: usize = 3;
const MAX_NAMES: usize = 3;
const MAX_KINDS_SHOWN: usize = 6;

/// How one kernel's machine code differs, ready to be laid out.
pub struct KernelDetails<'a> {
    pub title: String,
    pub facts: ReportTable,
    pub source_lines: Option<ReportTable>,
    pub diff: &'a [String],
}

fn explanation_of<'a>(view: &'a RecordView, row: &KernelRow) -> Option<&'a KernelExplanation> {
    (view.measurements.code.as_ref()?).explanation(row.side, row.b?.kernel)
}

fn was_asked_for(view: &RecordView) -> bool {
    let code = view.measurements.code.as_ref();
    code.is_some_and(|it| it.explanations.is_some())
        && view.record.status() == RecordStatus::Complete
}

/// Returns the sentences that lead the report of a run with `--explain` or `--profile`.
pub fn summary(view: &RecordView) -> Vec<String> {
    let mut parts = [summary_of_kernels(view), crate::functions::summary(view)];
    let mut rows = view.record.assessment.kernels.iter();
    if !rows.any(|it| it.exceeds_margin(view.plan.margin_pct)) {
        parts.reverse();
    }
    parts.concat()
}

fn summary_of_kernels(view: &RecordView) -> Vec<String> {
    let Some(table) = KernelTableView::of(view).filter(|_| was_asked_for(view)) else {
        return Vec::new();
    };
    let by_side = (view.record.assessment.kernels).chunk_by(|one, next| one.side == next.side);
    by_side
        .flat_map(|rows| summary_of_side(view, &table, rows))
        .collect()
}

fn summary_of_side(view: &RecordView, table: &KernelTableView, rows: &[KernelRow]) -> Vec<String> {
    let side = rows[0].side;
    let timeline = (view.record.assessment.timelines.iter()).find(|it| it.side == side);
    let has_fixed_counts = timeline.is_some_and(|it| it.for_each_call_of.is_none());
    // A loop that runs for a set time turns more often on the faster side. The heaviest kernel that
    // both sides run tells how much more often.
    let heaviest = KernelRow::heaviest_shared(rows).filter(|_| !has_fixed_counts);
    let turns = heaviest.map_or(1.0, |(a, b)| b.calls / a.calls);
    let total = |it: Option<KernelSummary>| it.map_or(0.0, |it| it.seconds * it.calls);
    let effect = |row: &KernelRow| total(row.b) / turns - total(row.a);

    let margin_pct = view.plan.margin_pct;
    let calls = |row: &KernelRow| {
        let [a, b] = [row.a?, row.b?].map(|it| it.calls.round());
        (has_fixed_counts && 100.0 * (b / a - 1.0).abs() > margin_pct).then_some([a, b])
    };
    let steady = rows.iter().filter(|it| !it.is_start_up);
    let (paired, alone): (Vec<_>, Vec<_>) = steady.partition(|it| it.a.and(it.b).is_some());
    let replaced: f64 = alone.iter().map(|it| effect(it)).sum();
    let all = paired.iter().map(|it| effect(it).abs()).sum::<f64>() + replaced.abs();
    let share = |effect: f64| effect.abs() / all.max(f64::MIN_POSITIVE);

    let mut sentences = Vec::from_iter(paired.iter().filter_map(|row| {
        let share = share(effect(row));
        let sentence = on_one_kernel(view, table, row, calls(row), share)?;
        Some((share, sentence))
    }));
    let largest = sentences.iter().fold(0.0, |most, it| it.0.max(most));
    sentences.retain(|(share, _)| *share >= MIN_SUMMARY_SHARE.min(largest));
    // Kernels that replace each other are worth a sentence even if their times cancel out.
    let is_heavy = |it: &&KernelRow| it.share_pct() >= 100.0 * MIN_SUMMARY_SHARE;
    if share(replaced) >= MIN_SUMMARY_SHARE || alone.iter().any(is_heavy) {
        let share = share(replaced);
        sentences.push((share, on_replaced_kernels(table, &alone, share)));
    }
    sentences.sort_by(|one, other| other.0.total_cmp(&one.0));
    let mut sentences = Vec::from_iter(sentences.into_iter().take(MAX_SENTENCES).map(|it| it.1));
    let start_up = rows
        .iter()
        .filter(|it| it.share_pct() >= MIN_START_UP_SHARE_PCT)
        .find(|it| it.is_start_up && it.exceeds_margin(margin_pct));
    match start_up {
        _ if !sentences.is_empty() => {}
        Some(row) => sentences.push(format!(
            "In {side}, only kernels of the start-up are shown to differ: `{}` is {}.",
            table.short_name(row),
            row.verdict
        )),
        None => sentences.push(format!(
            "No kernel's time is shown to differ by over {margin_pct}% in {side}."
        )),
    }
    match timeline.and_then(|it| crate::timeline::on_waiting(view, it)) {
        Some((0.5.., sentence)) => sentences.insert(0, sentence),
        Some((MIN_SUMMARY_SHARE.., sentence)) => sentences.push(sentence),
        _ => sentences.extend(timeline.and_then(crate::timeline::on_fixed_counts)),
    }
    let mut kernels = rows.iter().filter(|it| !table.is_a_copy(it));
    if kernels.all(|it| it.code == Some(CodeChange::Same)) {
        sentences.push(format!("No kernel's code has changed in {side}."));
    }
    sentences
}

fn share_in_words(share: f64) -> String {
    format!("{:.0}% of all changes in kernels and copies", 100.0 * share)
}

/// Returns `None` if neither the kernel's time for one call nor the number of its `calls` has changed.
fn on_one_kernel(
    view: &RecordView,
    table: &KernelTableView,
    row: &KernelRow,
    calls: Option<[f64; 2]>,
    share: f64,
) -> Option<String> {
    let change = FormattedChange::of_kernel(row.delta_pct.unwrap_or_default(), row.interval);
    let (name, verdict, share) = (table.short_name(row), row.verdict, share_in_words(share));
    let on_time = (row.exceeds_margin(view.plan.margin_pct)).then(|| match change.is_a_ratio() {
        true => format!("{} a call", change.in_words(verdict)),
        false => format!("{verdict} by {} a call", change.size()),
    });
    let on_calls = calls.map(|[a, b]| format!("called {b} times in place of {a}"));
    let changes = Vec::from_iter(on_time.into_iter().chain(on_calls));
    if changes.is_empty() {
        return None;
    }
    let mut sentence = format!("`{name}` is {}, which is {share}.", listed(changes));
    match (explanation_of(view, row), row.code) {
        (Some(explanation), _) => {
            let [a, b] = &explanation.facts;
            let mut facts = vec![format!(
                "its instructions went from {} to {}",
                a.instructions, b.instructions
            )];
            match a.spills().zip(b.spills()).filter(|(a, b)| a != b) {
                Some((a, 0)) => facts.push(format!("its {a} spills to local memory are gone")),
                Some((0, b)) => facts.insert(0, format!("it now has {b} spills to local memory")),
                Some((a, b)) => {
                    facts.push(format!("its spills to local memory went from {a} to {b}"))
                }
                None => {}
            }
            let occupancy = a.occupancy.zip(b.occupancy).filter(|(a, b)| a.pct != b.pct);
            facts.extend(
                occupancy.map(|(a, b)| format!("its occupancy went from {}% to {}%", a.pct, b.pct)),
            );
            sentence += &format!(" Its code has changed: {}.", listed(facts));
            if let Some(line) = explanation.lines.first() {
                sentence += &format!(
                    " The line that changed most is {}:{}.",
                    line.file, line.number
                );
            }
            if let Some((a, b)) = a.counters.zip(b.counters) {
                sentence += &on_counters([a, b]);
            }
        }
        (None, Some(CodeChange::Changed)) => sentence += " Its code has changed.",
        (None, Some(CodeChange::Same)) => sentence += " Its code is the same.",
        _ => {}
    }
    let [a, b] = [row.a?, row.b?].map(|it| &table.kernel(it).shape);
    if a != b {
        sentence += &format!(" Its shape went from {a} to {b}.");
    }
    Some(sentence)
}

/// Returns two values in one scale, such as `1.390 G` and `1.020 G`.
fn scaled(values: [f64; 2], unit: &str) -> [String; 2] {
    let scale = DisplayScale::fitting(values[0].max(values[1]), unit);
    values.map(|it| scale.show(it))
}

fn on_counters(counters: [HardwareCounters; 2]) -> String {
    let mut facts = vec![match counters.map(|it| it.bandwidth_pct.round()) {
        [a, b] if a == b => format!("its share of peak bandwidth stayed at {a}%"),
        [a, b] => format!("its share of peak bandwidth went from {a}% to {b}%"),
    }];
    for (name, values, unit) in [
        ("its memory traffic", counters.map(|it| it.bytes), "B"),
        (
            "the instructions that it executes",
            counters.map(|it| it.instructions),
            "",
        ),
    ] {
        if (values[1] / values[0]).ln().abs() >= MIN_COUNTER_CHANGE {
            let [a, b] = scaled(values, unit);
            facts.push(format!("{name} went from {a} to {b}"));
        }
    }
    format!(" By the GPU's counters, {}.", listed(facts))
}

fn on_replaced_kernels(table: &KernelTableView, rows: &[&KernelRow], share: f64) -> String {
    let names = |verdict| {
        let rows = Vec::from_iter(rows.iter().filter(|it| it.verdict == verdict));
        let names = rows
            .iter()
            .take(MAX_NAMES)
            .map(|it| format!("`{}`", table.short_name(it)));
        let more = (rows.len() > MAX_NAMES).then(|| format!("{} more", rows.len() - MAX_NAMES));
        Some(listed(names.chain(more).collect())).filter(|it| !it.is_empty())
    };
    let what = match [KernelVerdict::Removed, KernelVerdict::Added].map(names) {
        [Some(old), Some(new)] => format!("runs {new} in place of {old}"),
        [Some(old), None] => format!("no longer runs {old}"),
        [None, new] => format!("also runs {}", new.unwrap_or_default()),
    };
    format!(
        "{} {what}, which is {}.",
        rows[0].side,
        share_in_words(share)
    )
}

fn listed(mut items: Vec<String>) -> String {
    let last = items.pop().unwrap_or_default();
    match items.len() {
        0 => last,
        _ => format!("{} and {last}", items.join(", ")),
    }
}

/// Returns the details of each kernel that was explained.
pub fn details<'a>(view: &'a RecordView, table: &KernelTableView) -> Vec<KernelDetails<'a>> {
    let of_row = |row: &KernelRow| {
        let explanation = explanation_of(view, row)?;
        let mut source_lines = ReportTable::with_header(["line", "instructions", "source"]);
        for line in &explanation.lines {
            let [a, b] = line.instructions;
            let place = format!("{}:{}", line.file, line.number);
            source_lines.push([place, format!("{a} → {b}"), line.text.clone()]);
        }
        Some(KernelDetails {
            title: format!("The machine code of {}", table.short_name(row)),
            facts: facts_table(&explanation.facts, table, row),
            source_lines: Some(source_lines).filter(|it| !it.rows.is_empty()),
            diff: &explanation.diff,
        })
    };
    view.record
        .assessment
        .kernels
        .iter()
        .filter_map(of_row)
        .collect()
}

fn facts_table(facts: &[CodeFacts; 2], table: &KernelTableView, row: &KernelRow) -> ReportTable {
    let mut rows = ReportTable::with_header(["", "A", "candidate"]);
    let mut add = |name: &str, values: [Option<String>; 2]| {
        if let [Some(a), Some(b)] = values {
            rows.push([name.to_owned(), a, b]);
        }
    };
    let numbers = |values: [Option<u64>; 2]| values.map(|it| Some(it?.to_string()));
    let each = |count: &dyn Fn(&CodeFacts) -> Option<u64>| facts.each_ref().map(count);
    add("instructions", numbers(each(&|it| Some(it.instructions))));
    add(
        "spills (local loads and stores)",
        numbers(each(&CodeFacts::spills)),
    );
    for (name, kinds) in [
        ("tensor-core instructions", regex!(r"^\w*MMA\b")),
        ("64-bit floating point", regex!(r"^D(?:ADD|MUL|FMA|SETP)$")),
        (
            "32-bit floating point",
            regex!(r"^(?:F(?:ADD|MUL|FMA|SETP?|MNMX|SEL)(?:2|3|32I)?|MUFU)$"),
        ),
        (
            "16-bit floating point",
            regex!(r"^H(?:ADD|MUL|FMA|SETP?|MNMX)2(?:_32I)?$"),
        ),
    ] {
        let counts = each(&|it| it.count(|kind| kinds.is_match(kind)));
        add(
            name,
            numbers(counts.map(|it| it.filter(|_| counts != [Some(0); 2]))),
        );
    }
    let of_kind =
        |kind: &str| each(&|it| it.count(|other| other == kind)).map(Option::unwrap_or_default);
    let mut kinds = Vec::from_iter(BTreeSet::from_iter(
        facts.iter().flat_map(|it| it.by_kind.keys()),
    ));
    kinds.retain(|it| *it != "NOP" && of_kind(it)[0] != of_kind(it)[1]);
    kinds.sort_by_key(|it| std::cmp::Reverse(of_kind(it)[0].abs_diff(of_kind(it)[1])));
    for kind in kinds.into_iter().take(MAX_KINDS_SHOWN) {
        add(kind, numbers(of_kind(kind).map(Some)));
    }
    let resources = [row.a, row.b].map(|it| table.kernel(it?).resources);
    add(
        "registers",
        numbers(resources.map(|it| Some(it?.registers))),
    );
    add(
        "shared memory, in bytes",
        numbers(resources.map(|it| Some(it?.shared_bytes))),
    );
    let in_words = |it: Occupancy| match it.pct < 100.0 {
        true => format!("{}%, limited by {}", it.pct, it.limit),
        false => "100%".to_owned(),
    };
    add(
        "occupancy",
        facts.each_ref().map(|it| it.occupancy.map(in_words)),
    );
    if let [Some(a), Some(b)] = facts.each_ref().map(|it| it.counters) {
        let shares = |values: [f64; 2]| values.map(|it| format!("{it:.0}%"));
        for (name, values) in [
            (
                "instructions executed",
                scaled([a.instructions, b.instructions], ""),
            ),
            ("memory traffic", scaled([a.bytes, b.bytes], "B")),
            (
                "share of peak bandwidth",
                shares([a.bandwidth_pct, b.bandwidth_pct]),
            ),
            (
                "share of peak compute",
                shares([a.compute_pct, b.compute_pct]),
            ),
        ] {
            add(name, values.map(Some));
        }
    }
    rows
}

/// Says what would let `--explain` tell more.
pub fn advice(view: &RecordView) -> Vec<String> {
    let Some(code) = &view.measurements.code else {
        return Vec::new();
    };
    let on_code = code.explanations.as_deref().and_then(advice_on_code);
    let on_counters = (code.counters_problem.iter())
        .map(|problem| format!("the hardware counters are missing, because {problem}"));
    on_code
        .map(String::from)
        .into_iter()
        .chain(on_counters)
        .collect()
}

fn advice_on_code(explanations: &[KernelExplanation]) -> Option<&'static str> {
    if explanations.iter().any(|it| it.facts[0].by_kind.is_empty()) {
        Some(
            "to see the kinds of instructions and their lines, put the CUDA toolkit's nvdisasm on PATH",
        )
    } else if explanations
        .iter()
        .any(|it| it.lines.is_empty() && it.facts[0].instructions != it.facts[1].instructions)
    {
        Some("to see which lines of source the instructions come from, compile with -lineinfo")
    } else {
        None
    }
}
