//! Tests of how measured values become a verdict on the fixed schedule. The launches are made up or
//! recorded, and go straight to the analysis. Drift, outliers, coarse readings and faulty timers
//! must not produce a confident wrong verdict.

use crate::simulation::{empty_measurements, first_comparison};
use bench_core::analysis::assess;
use bench_core::model::{
    BetterDirection, GpuReadings, Interval, Launch, Metric, Record, RunCompletion, RunSpec, Sample,
    Schedule, SideId, TimerSource, Verdict,
};
use bench_core::{stats, store};
use bench_report::ReportFormat;

/// Assesses a made-up run on the fixed schedule, in which A's launches give the values `a` and B's
/// give `b`, alternately. `edit` may change each launch first.
pub fn fixed_schedule_record(a: &[f64], b: &[f64], edit: impl Fn(&mut Launch)) -> Record {
    let mut measurements = empty_measurements(
        2,
        RunSpec {
            schedule: Schedule::Fixed { repeats: a.len() },
            ..RunSpec::default()
        },
    );
    measurements.completion = RunCompletion::Finished;
    measurements.metrics.push(Metric {
        name: "speed".into(),
        unit: "H/s".into(),
        better: BetterDirection::Higher,
        timer_source: TimerSource::Program,
        primary: true,
    });
    for (side, value) in a
        .iter()
        .zip(b)
        .flat_map(|(a, b)| [(SideId::A, *a), (SideId::B, *b)])
    {
        let mut launch = Launch {
            side,
            seconds: 10.0,
            samples: vec![Sample {
                value,
                ..Sample::default()
            }],
            ..Launch::default()
        };
        edit(&mut launch);
        measurements.launches.push(launch);
    }
    assess(measurements)
}

#[test]
fn records_of_format_1_are_judged_as_they_were_when_saved() {
    for name in [
        "record",
        "sweep",
        "four-sides",
        "failed",
        "adaptive",
        "changed-timer",
        "exact",
    ] {
        let stored =
            std::fs::read_to_string(crate::support::data_file(&format!("format-1/{name}.json")))
                .unwrap();
        let released = store::from_json(&stored).unwrap();
        assert_eq!(store::to_json(&released), stored.trim_end(), "{name}");
        let judgements = |record: &Record| -> Vec<_> {
            let results = record.assessment.compared().map(|(_, it)| it);
            let bounds = |it: Interval| format!("{:.9} {:.9}", it.low_pct, it.high_pct);
            results
                .map(|it| (it.verdict, it.delta_pct, it.interval.map(bounds)))
                .collect()
        };
        let afresh = assess(released.measurements.clone());
        assert_eq!(judgements(&afresh), judgements(&released), "{name}");
    }
}

fn verdict_and_report(a: &[f64], b: &[f64], edit: impl Fn(&mut Launch)) -> (Verdict, String) {
    let record = fixed_schedule_record(a, b, edit);
    let result = first_comparison(&record);
    assert!(result.interval.unwrap().contains(result.delta_pct));
    (
        result.verdict,
        ReportFormat::TEXT.render(std::slice::from_ref(&record)),
    )
}

#[test]
fn steady_drift_is_no_difference() {
    let (verdict, text) = verdict_and_report(
        &[100.0, 96.0, 92.0, 88.0, 84.0, 80.0],
        &[98.0, 94.0, 90.0, 86.0, 82.0, 78.0],
        |_| {},
    );
    assert!(
        verdict != Verdict::Slower && text.contains("drifted by -2"),
        "{text}"
    );
    assert_ne!(
        verdict_and_report(&[100.0, 96.0], &[98.0, 94.0], |_| {}).0,
        Verdict::Slower
    );
}

#[test]
fn an_outlier_is_flagged_and_kept() {
    let (verdict, text) = verdict_and_report(
        &[100.0, 101.0, 99.0, 100.0],
        &[100.0, 60.0, 101.0, 99.0],
        |_| {},
    );
    assert!(
        verdict == Verdict::Inconclusive
            && text.contains("kept: run 2")
            && text.contains("60.00 H/s"),
        "{text}"
    );
}

#[test]
fn bimodal_speeds_are_inconclusive_and_the_report_estimates_the_time_needed() {
    let (verdict, text) = verdict_and_report(
        &[12916.0, 12916.0, 23014.0, 12916.0],
        &[23014.0, 12916.0, 23014.0, 22825.0],
        |_| {},
    );
    assert!(
        verdict == Verdict::Inconclusive && text.contains(" longer)"),
        "{text}"
    );
}

#[test]
fn a_speed_that_has_not_settled_is_unreliable() {
    let falling = stats::trend(&[35.0, 31.0, 25.0, 21.0, 17.0, 13.0]);
    let (verdict, text) = verdict_and_report(&[23.0; 4], &[22.0; 4], |launch| {
        launch.samples[0].trend = if launch.side == SideId::A {
            falling
        } else {
            0.0
        }
    });
    assert!(
        verdict == Verdict::Unreliable && text.contains("A's speed had not settled"),
        "{text}"
    );
}

#[test]
fn few_printed_digits_or_few_counted_events_limit_the_certainty() {
    assert_eq!(
        verdict_and_report(&[100.0; 8], &[100.5; 8], |_| {}).0,
        Verdict::Faster
    );
    assert_eq!(
        verdict_and_report(&[100.0; 8], &[100.5; 8], |launch| launch.samples[0].step =
            0.01)
        .0,
        Verdict::Inconclusive
    );
    assert_eq!(
        verdict_and_report(&[100.0; 2], &[105.0; 2], |launch| launch.samples[0]
            .events = Some(500))
        .0,
        Verdict::Inconclusive
    );
}

#[test]
fn a_wrong_speed_counter_is_caught_without_a_changed_timer_file() {
    let rows: Vec<Vec<&str>> = include_str!("../data/launches.csv")
        .lines()
        .map(|row| row.split(',').collect())
        .collect();
    let of_series = |series: &str| {
        let column = |side: &str, at: usize| {
            rows.iter()
                .filter(|row| row[0] == series && row[2] == side)
                .map(|row| row[at].parse().unwrap())
                .collect::<Vec<f64>>()
        };
        let by_clock =
            std::cell::RefCell::new([column("A", 9).into_iter(), column("B", 9).into_iter()]);
        verdict_and_report(&column("A", 8), &column("B", 8), |launch| {
            launch.samples[0].by_our_clock = by_clock.borrow_mut()[launch.side.0].next()
        })
    };
    let (verdict, text) = of_series("old-timer");
    assert!(
        verdict == Verdict::Unreliable && text.contains("says -") && text.contains("clock says +"),
        "{text}"
    );
    assert_eq!(
        [
            of_series("ab").0,
            of_series("ab-pinned").0,
            of_series("aa").0
        ],
        [Verdict::Faster, Verdict::Faster, Verdict::Same]
    );
}

#[test]
fn a_changed_timer_is_unreliable_if_benchs_clock_cannot_confirm_it() {
    let mut measurements = fixed_schedule_record(&[100.0; 4], &[110.0; 4], |_| {}).measurements;
    measurements.plan.sides[SideId::B]
        .changed_timers
        .push("timer.c".into());
    assert_eq!(
        first_comparison(&assess(measurements)).verdict,
        Verdict::Unreliable
    );
}

#[test]
fn a_power_cap_is_reported_only_if_it_affects_the_sides_unevenly() {
    let capped = |sides: &'static [usize]| {
        let throttled =
            |side| Vec::from_iter(sides.contains(&side).then(|| "power cap".to_owned()));
        verdict_and_report(&[1.0; 4], &[2.0; 4], |launch| {
            launch.gpu = Some(GpuReadings {
                throttle_reasons: throttled(launch.side.0),
                ..Default::default()
            })
        })
        .1
    };
    assert!(capped(&[1]).contains("throttled unevenly") && !capped(&[0, 1]).contains("throttled"));
}
