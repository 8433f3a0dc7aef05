//! Tests that an autotuner's luck is not taken for a change, and that a program whose cache only
//! holds compiled code pays nothing for that.

use crate::support::*;

/// Returns a program that makes `cache` once, with the next of `picks`, and prints `factor` times
/// that. Each time that it makes the cache, it adds a line to the file `$LOG`.
fn caching_program(cache: &str, picks: &str, factor: u32) -> String {
    format!(
        r#"if ! test -e "$HOME/{cache}"; then
  echo made >> "$LOG"; set -- {picks}; shift $(($(wc -l < "$LOG") % $#)); echo $1 > "$HOME/{cache}"
fi
echo speed: $(($(cat "$HOME/{cache}") * {factor})).0 H/s"#
    )
}

/// Compares two such programs, and returns the result and how often a cache was made.
fn compare(cache: &str, picks: &str, factor: u32, options: &str) -> (FinishedCommand, usize) {
    let project = TestProject::new();
    let log = format!("LOG={}", project.quoted_path("log"));
    let recipe = format!(
        "build = 'true'\nshared = [{:?}]\n{RECIPE}",
        project.path("log")
    );
    for (branch, factor) in [("main", 1), ("new", factor)] {
        let program = format!(
            "{log} # {branch}\n{}",
            caching_program(cache, picks, factor)
        );
        project.commit(
            branch,
            &[("bench.toml", &recipe), ("prog", &script(&program))],
        );
    }
    let ran = project.compare(options);
    (ran, project.read("log").lines().count())
}

#[test]
fn a_difference_in_picks_alone_gets_no_verdict() {
    let (ran, _) = compare("autotune.json", "1000 1100 1000 1100 1100", 1, "");
    ran.gives("verdict=inconclusive").says("varied with them");
}

#[test]
fn a_real_change_is_confirmed_on_fresh_picks() {
    let (ran, made) = compare("autotune.json", "1000", 2, "");
    ran.gives("verdict=faster").says("it held each time");
    assert_eq!(made, 8);
}

#[test]
fn the_fixed_schedule_makes_no_more_launches_and_gives_no_verdict_on_luck() {
    let (ran, made) = compare("autotune.json", "1000 1100", 1, "--repeats 4");
    ran.gives("verdict=unreliable checks=tuning");
    assert_eq!(made, 2);
}

#[test]
fn a_cache_of_compiled_kernels_is_made_once() {
    let (ran, made) = compare(".cache/cuda/index", "1000", 2, "");
    ran.gives("verdict=faster").never_says("autotuner");
    assert_eq!(made, 2);
}
