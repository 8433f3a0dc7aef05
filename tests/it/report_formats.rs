//! Tests of the report formats. Each must have the structure that its consumers expect. Text from
//! users, such as a branch's name, must never be interpreted as markup, a formula or a terminal
//! escape.

use crate::verdicts::fixed_schedule_record;
use bench_core::model::{MetricId, Record, SideId};
use bench_report::FORMATS;
use serde_json::{Value, json};

/// Text that would act as a spreadsheet formula, HTML, Markdown, a terminal escape or shell code if
/// a report did not escape it.
pub const HOSTILE: &str = "=1+1|<script>alert(1)</script>\x1b[2J\n`$(x)`\"[a](b) 5%";

fn ordinary_record() -> Record {
    let mut record = fixed_schedule_record(
        &[100.0, 100.1, 99.9, 100.0],
        &[110.0, 110.1, 110.1, 109.9],
        |_| {},
    );
    record.measurements.plan.program.name = "miner".into();
    record
}

/// Returns a record in which the revision, the command, the unit and various names are `HOSTILE`.
pub fn hostile_record() -> Record {
    let mut measurements = ordinary_record().measurements;
    let metric = &mut measurements.metrics[MetricId::FIRST];
    for text in [
        &mut measurements.plan.sides[SideId::B].revision,
        &mut metric.name,
        &mut metric.unit,
        &mut measurements.plan.program.name,
        &mut measurements.machine.name,
        &mut measurements.plan.command,
    ] {
        *text = HOSTILE.into();
    }
    measurements.machine.gpus = vec![HOSTILE.into()];
    bench_core::analysis::assess(measurements)
}

pub fn rendered(format: &str, records: &[Record]) -> String {
    bench_report::ReportFormat::named(format)
        .unwrap()
        .render(records)
}

#[test]
fn every_format_escapes_user_text() {
    let render = |format: &str| rendered(format, &[hostile_record(), hostile_record()]);
    for format in FORMATS.iter().map(|format| format.name) {
        let outside_fences: String = render(format)
            .replace("<pre>", "```")
            .replace("</pre>", "```")
            .split("```")
            .step_by(2)
            .collect();
        assert!(
            !render(format).contains('\x1b') && !outside_fences.contains("\n`$("),
            "{format}"
        );
    }
    assert!(!render("html").contains("<script"));
    let markdown = render("markdown");
    let prose: String = markdown.split("```").step_by(2).collect();
    assert!(!prose.contains("<script"), "{prose}");
    let rows: Vec<&str> = markdown
        .lines()
        .filter(|line| line.starts_with('|'))
        .take(4)
        .collect();
    assert!(
        rows.iter()
            .all(|row| row.replace("\\|", "").matches('|').count() == 8 && !row.contains("[a](")),
        "{rows:?}"
    );
    let csv = render("csv");
    for row in csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(csv.as_bytes())
        .records()
    {
        assert!(row.unwrap().iter().all(|cell| !cell.starts_with('=')));
    }
    assert_eq!(
        serde_json::from_str::<Value>(&render("json")).unwrap()[0]["sides"][1]["revision"],
        HOSTILE
    );
    let text = render("text");
    assert!(
        text.lines()
            .last()
            .unwrap()
            .split(' ')
            .skip(1)
            .all(|field| field.contains('='))
            && text.contains("%205%25")
    );
    assert!(
        render("gobench")
            .lines()
            .filter(|line| line.starts_with("Benchmark"))
            .all(|line| line.split(' ').count() == 4)
    );
}

#[test]
fn the_bencher_github_action_and_go_formats_have_the_expected_structure() {
    let parsed = |format: &str| {
        serde_json::from_str::<Value>(&rendered(format, &[ordinary_record()])).unwrap()
    };
    let bencher = parsed("bencher");
    assert_eq!(
        bencher["miner/speed/A"],
        json!({ "throughput": { "value": 100.0 } })
    );
    let bounds = ["lower_value", "value", "upper_value"].map(|field| {
        bencher["miner/speed/B"]["throughput"][field]
            .as_f64()
            .unwrap()
    });
    assert!(bounds.is_sorted() && bounds[1] == 110.05);
    let action = parsed("github-action");
    assert_eq!(
        [&action[1]["name"], &action[1]["unit"], &action[1]["value"]],
        [&json!("miner/speed/B"), &json!("H/s"), &json!(110.05)]
    );
    let go = rendered("gobench", &[ordinary_record()]);
    assert!(
        go.contains("Unit H/s better=higher\nBenchmarkMetric/name=speed/side=A 1 100 H/s\nBenchmarkMetric/name=speed/side=B 1 110 H/s\n"),
        "{go}"
    );
}

#[test]
fn csv_has_a_row_per_launch_and_markdown_leads_with_the_verdict() {
    let csv = rendered("csv", &[ordinary_record()]);
    assert_eq!(
        (csv.lines().count(), csv.lines().nth(2).unwrap()),
        (9, "machine,2,,B,rev1,0000001,,0,10,110,,,,")
    );
    assert!(rendered("markdown", &[ordinary_record()]).starts_with("### miner: faster, +10."));
}
