//! Tests of the report for a suite, a benchmark with many metrics. Even with 500 rows it must lead
//! with a summary and the largest changes, and its Markdown must fit in a GitHub comment.

use crate::report_formats::rendered;
use crate::simulation::suites::SimulatedSuite;
use bench_core::model::{Record, RunSpec, Schedule};

/// Simulates a comparison of 500 metrics. `row300` is 30% slower, `row40` is 20% slower, `row7` is
/// 50% faster, and the rest are unchanged.
pub fn large_suite_record() -> Record {
    let change_pct = |row| match row {
        300 => -30.0,
        40 => -20.0,
        7 => 50.0,
        _ => 0.0,
    };
    SimulatedSuite::new(2, 500, change_pct).run(RunSpec {
        schedule: Schedule::Fixed { repeats: 12 },
        ..RunSpec::default()
    })
}

/// Returns the first three distinct row names that a report mentions.
fn first_rows(report: &str) -> Vec<&str> {
    let rows = bench_core::regex!(r"row\d+")
        .find_iter(report)
        .map(|it| it.as_str());
    indexmap::IndexSet::<&str>::from_iter(rows)
        .into_iter()
        .take(3)
        .collect()
}

#[test]
fn the_report_opens_with_the_counts_the_mean_and_the_largest_changes() {
    let record = [large_suite_record()];
    let (text, markdown) = (rendered("text", &record), rendered("markdown", &record));
    for report in [&text, &markdown] {
        let at = |words: &str| {
            report
                .find(words)
                .unwrap_or_else(|| panic!("no {words} in {report}"))
        };
        assert!(
            at("Of 500 benchmarks, 2 are slower by 20% to 30%, 1 is faster by 50%")
                < at("geometric mean of 500 rows")
        );
        assert!(at("geometric mean") < at("row40"));
        assert_eq!(first_rows(report), ["row300", "row40", "row7"]);
    }
    let (results, for_people): (Vec<&str>, Vec<&str>) = text
        .lines()
        .partition(|line| line.starts_with("BENCH_RESULT"));
    assert_eq!(
        first_rows(&results.join("\n")),
        ["row499", "row498", "row497"]
    );
    assert_eq!(results.len(), 500);
    assert!(for_people.len() < 50, "{text}");
}

#[test]
fn markdown_fits_a_comment_however_long_the_names() {
    let mut record = large_suite_record();
    for metric in &mut record.measurements.metrics.raw {
        metric.name += &"<float, 128>".repeat(20);
    }
    let markdown = rendered("markdown", &[record.clone(), record]);
    assert!(markdown.chars().count() < 60_000, "{}", markdown.len());
    assert!(markdown.contains("row300"));
}
