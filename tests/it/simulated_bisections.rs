//! Runs the real bisection on simulated histories with noise, whose right answers are known.

use crate::simulation::NoiseModel;
use crate::simulation::bisection::{HISTORIES, bisect_speeds, stepped_history};
use bench_core::model::{ChangePattern, Search, SearchComparison, SearchQuestion};
use bench_core::store::search_line;
use std::time::Duration;

#[test]
fn simulated_histories_meet_their_accuracy_targets() {
    for (name, history, right) in HISTORIES {
        for figure in history.statistics(*right, 6) {
            if let Some(is_met) = figure.meets_its_target(3.0) {
                assert!(is_met, "{name}: {figure:?}");
            }
        }
    }
}

#[test]
fn clear_changes_are_confirmed_together_and_none_is_lost() {
    let surveys = |search: &Search| {
        let trials = search.comparisons.iter();
        trials
            .filter(|it| it.question == Some(SearchQuestion::ConsecutiveChanges))
            .count()
    };
    let mut counts = Vec::new();
    for seed in 0..9 {
        counts.push(surveys(
            &stepped_history(40, &[0.2, 0.05], 0.001).bisect(seed).search,
        ));
        let many = stepped_history(60, &[0.6, 0.3, 0.15, 0.08, 0.04], 0.001).bisect(seed);
        let stretches = many.search.timeline.spans.iter();
        let named = stretches.filter(|it| it.pattern == ChangePattern::Step);
        assert_eq!(
            Vec::from_iter(named.map(|it| it.to.id.parse::<usize>().unwrap())),
            Vec::from_iter(many.true_culprits),
            "seed {seed}"
        );
    }
    counts.sort_unstable();
    assert_eq!(
        counts[4], 2,
        "expected one survey of the ends and one of both changes: {counts:?}"
    );
}

#[test]
fn neighbours_are_surveyed_only_where_no_other_gaps_rule_out_scatter() {
    let surveyed = |levels: &[(usize, f64)]| {
        let speeds = levels.iter().flat_map(|&(count, it)| vec![Some(it); count]);
        let (noise, time) = (NoiseModel::Normal(0.001), Duration::from_secs(3600));
        let (search, _) = bisect_speeds(speeds.collect(), noise, 1, time);
        let commits = search.timeline.measured_commits;
        Vec::from_iter(commits.iter().map(|it| it.position))
    };
    assert_eq!(surveyed(&[(10, 100.0), (16, 120.0)]), [0, 9, 10, 25]);
    let two_steps = [(5, 100.0), (20, 126.0), (1, 135.0)];
    assert_eq!(surveyed(&two_steps), [0, 4, 5, 24, 25]);
    // A step at the end leaves only one other gap, and a step of 2% is too small to stand out.
    assert_eq!(surveyed(&[(25, 100.0), (1, 120.0)]), [0, 23, 24, 25]);
    assert_eq!(surveyed(&[(10, 100.0), (16, 102.0)]), [0, 8, 9, 10, 11, 25]);
}

#[test]
fn unchanged_commits_do_not_hold_up_a_large_step_however_noisy_they_are() {
    let launches = |seed| {
        let search = stepped_history(16, &[0.7], 0.04).bisect(seed).search;
        let counts = search.records().map(|it| it.measurements.launches.len());
        counts.sum::<usize>()
    };
    let all: usize = (0..20).map(launches).sum();
    assert!(all < 20 * 170, "{all}");
}

#[test]
fn a_survey_with_little_time_left_does_not_undo_a_step_that_was_confirmed() {
    let speeds = [(4, 100.0), (2, 200.0), (10, 208.0)].map(|(count, it)| vec![Some(it); count]);
    let mut confirmed = 0;
    for seed in 0..100 {
        let time = Duration::from_secs(300 + 4 * seed);
        let (search, _) = bisect_speeds(speeds.concat(), NoiseModel::Normal(0.02), seed, time);
        let has_confirmed = |it: &SearchComparison| {
            let rounds = it.record().unwrap().measurements.measured().count() / it.commit_ids.len();
            let has_the_pair = it
                .commit_ids
                .windows(2)
                .any(|it| it == ["0000003", "0000004"]);
            has_the_pair && rounds >= 8
        };
        if search.comparisons.iter().any(has_confirmed) {
            confirmed += 1;
            let mut spans = search.timeline.spans.iter();
            let is_named =
                spans.any(|it| it.pattern == ChangePattern::Step && it.to.id == "0000004");
            assert!(is_named, "seed {seed}");
        }
    }
    assert!(confirmed > 50, "{confirmed}");
}

#[test]
fn a_change_that_is_not_found_in_time_is_reported_as_undecided() {
    let speeds = [(1, 100.0), (14, 77.0), (9, 82.0)].map(|(count, it)| vec![Some(it); count]);
    let mut half_solved = 0;
    for seed in 0..60 {
        let time = Duration::from_secs(100 + 4 * seed);
        let (mut search, _) = bisect_speeds(speeds.concat(), NoiseModel::Normal(0.01), seed, time);
        search.is_finished = true;
        let lines = search_line::lines(&search).join("\n");
        let found = lines.matches("outcome=found").count();
        let is_undecided = lines.contains("outcome=undecided");
        assert!(found == 2 || is_undecided, "seed {seed}: {lines}");
        assert_eq!(lines.contains("reason=time"), search.wants_more_time());
        half_solved += usize::from(found == 1);
    }
    assert!(half_solved > 0);
}

#[test]
fn a_survey_that_is_too_short_to_confirm_a_suspect_still_points_to_it() {
    let speeds = [(8, 500.0), (4, 100.0)].map(|(count, it)| vec![Some(it); count]);
    let mut unconfirmed = 0;
    for seed in 0..60 {
        let time = Duration::from_secs(50 + 2 * seed);
        let (search, _) = bisect_speeds(speeds.concat(), NoiseModel::Normal(0.05), seed, time);
        if search.comparisons.iter().all(|it| it.commit_ids.len() == 2) {
            continue;
        }
        let spans = || search.timeline.spans.iter();
        let is_named = spans().any(|it| it.commits == 1 && it.to.id == "0000008");
        let is_likely = spans()
            .flat_map(|it| &it.likely_range)
            .any(|it| it[1].id == "0000008");
        assert!(is_named || is_likely, "seed {seed}");
        unconfirmed += usize::from(is_likely);
    }
    assert!(unconfirmed > 5, "{unconfirmed}");
}
