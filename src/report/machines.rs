//! Several machines' results, a row each. They are never pooled: a change may help one GPU and hurt another.

use super::headline_results;
use super::table::Table;
use crate::record::{Comparison, Record, Status};
use crate::stats::Verdict;
use indexmap::IndexMap;

/// `2 x RTX 3060`
pub fn hardware(record: &Record) -> String {
    let gpus = &record.machine.gpus;
    match gpus.first() {
        None => record.machine.cpu.clone(),
        Some(first) if gpus.len() > 1 && gpus.iter().all(|gpu| gpu == first) => format!("{} x {first}", gpus.len()),
        Some(_) => gpus.join(", "),
    }
}

/// A distinct name for each record's machine.
pub fn names(records: &[Record]) -> Vec<String> {
    let mut seen: IndexMap<String, usize> = IndexMap::new();
    let name = |record: &Record| {
        let own = [record.machine.name.clone(), hardware(record)]
            .into_iter()
            .find(|name| !name.is_empty())
            .unwrap_or("machine".into());
        let count = *seen.entry(own.clone()).and_modify(|count| *count += 1).or_insert(1);
        if count > 1 { format!("{own}#{count}") } else { own }
    };
    records.iter().map(name).collect()
}

pub struct Group {
    pub title: String,
    pub table: Table,
    pub warning: Option<String>,
}

/// One group for each pair of sides, mode and metric. Empty for a single record.
pub fn groups(records: &[Record]) -> Vec<Group> {
    let names = names(records);
    let mut by_question: IndexMap<String, Vec<(usize, &Comparison)>> = IndexMap::new();
    for (index, record) in
        records.iter().enumerate().filter(|(_, record)| records.len() > 1 && record.status == Status::Complete)
    {
        for result in headline_results(record) {
            let (a, b, metric) =
                (record.sides[0].name(), record.sides[result.side].name(), &record.metrics[result.metric].name);
            let mode = if record.mode() == "default" { String::new() } else { format!(", {} mode", record.mode()) };
            by_question.entry(format!("{b} against {a}: {metric}{mode}")).or_default().push((index, result));
        }
    }
    let group = |(title, members): (String, Vec<(usize, &Comparison)>)| {
        let mut table = Table::headed(["machine", "verdict", "change", "95% interval", "A", "candidate", "hardware"]);
        for &(index, result) in &members {
            let (record, scale) = (&records[index], records[index].scale(result));
            let figures = [
                result.shown_delta(),
                result.shown_interval(),
                scale.show(result.a.median),
                scale.show(result.b.median),
            ];
            table.rows.push(
                [names[index].clone(), result.verdict.word().into()]
                    .into_iter()
                    .chain(figures)
                    .chain([hardware(record)])
                    .collect(),
            );
        }
        let on = |verdict| {
            members
                .iter()
                .filter(|it| it.1.verdict == verdict)
                .map(|it| names[it.0].as_str())
                .collect::<Vec<_>>()
                .join(", ")
        };
        let (helps, hurts) = (on(Verdict::Faster), on(Verdict::Slower));
        let warning = (!helps.is_empty() && !hurts.is_empty())
            .then(|| format!("the machines disagree: this change helps {helps} and hurts {hurts}"));
        Group { title, table, warning }
    };
    by_question.into_iter().map(group).collect()
}
