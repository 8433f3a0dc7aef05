//! Checks that a command can be called as a library function, with plain values. This keeps the
//! commands independent of argument parsing and of the working directory.

use crate::support::*;
use bench_core::model::Verdict;
use revbench::commands::{GateOverrides, OutputOptions, report};

#[test]
fn a_report_needs_no_command_line() {
    let project = TestProject::new();
    let files = [
        data_file("format-1/record.json"),
        data_file("format-1/run.log"),
    ];
    let report::SavedResults::Records(records) = report::read_all(&files).unwrap() else {
        panic!("these are a comparison's files");
    };
    assert_eq!(records.len(), 1);
    assert_eq!(
        crate::simulation::first_comparison(&records[0]).verdict,
        Verdict::Faster
    );

    let output = OutputOptions {
        report_file: Some(project.path("out.md")),
        ..OutputOptions::default()
    };
    assert_eq!(
        report::report(
            &files,
            &GateOverrides {
                fail_if_slower_pct: Some(1.0),
                ..GateOverrides::default()
            },
            output
        )
        .unwrap(),
        0
    );
    assert!(project.read("out.md").starts_with("### miner: faster"));
}
