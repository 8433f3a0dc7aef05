//! Tests of the recipe's `agree` check, which requires all sides to print the same answer, and of
//! the seeds and tolerances that go with it. One further test covers the note about a change in
//! peak memory.

use crate::support::*;

/// Creates a project with this `agree` check, whose sides print `sum=` followed by the shell
/// expressions `a` and `b`. In those, `$1` is the round's seed.
fn project_with_answers(agree: &str, a: &str, b: &str) -> TestProject {
    let recipe = format!(
        "agree = [{agree}]\n{}",
        RECIPE.replace("./prog", "./prog {seed}")
    );
    let side = |answer| format!("echo \"sum={answer}\"; echo 'speed: 1.000 H/s'");
    TestProject::with_recipe(&recipe, &side(a), &side(b))
}

#[test]
fn each_round_has_one_fresh_seed_for_all_sides() {
    let project = TestProject::new();
    let recipe = format!("agree = ['sum=(.*)']\nenv.SEED = '{{seed}}'\n{RECIPE}");
    let program = format!(
        "echo $SEED >>{}; echo sum=$SEED; echo 'speed: 1 H/s'",
        project.quoted_path("seeds")
    );
    project.commit(
        "main",
        &[("bench.toml", &recipe), ("prog", &script(&program))],
    );
    (0..2).for_each(|_| _ = project.run("compare main main --repeats 3").exits(0));
    let seeds = project.read("seeds");
    let mut seeds = Vec::from_iter(seeds.lines().map(|seed| seed.parse::<i32>().unwrap()));
    assert!(seeds.chunks(2).all(|round| round[0] == round[1]));
    seeds.sort();
    seeds.dedup();
    // Each run has three rounds, and one more seed for its priming launches.
    assert_eq!(seeds.len(), 2 * (3 + 1));

    project.commit(
        "main",
        &[("bench.toml", &format!("vars.seed = '7'\n{recipe}"))],
    );
    project.run("compare main main --repeats 1").exits(0);
    assert!(project.read("seeds").ends_with("\n7\n7\n"));
}

#[test]
fn a_side_that_repeats_its_first_answer_is_blamed_whatever_the_launch_order() {
    let repeats_first_answer = "$([ -e first ] || echo $1 >first; cat first)";
    for _ in 0..6 {
        project_with_answers("'sum=(.*)'", "$1", repeats_first_answer)
            .compare("")
            .fails("B, new")
            .says("does not agree at seed")
            .never_says("failed: A");
    }
}

#[test]
fn a_tolerance_allows_rounding_errors_but_not_wrong_answers() {
    let within = "{ pattern = 'sum=(.*)', relative = 1e-3, absolute = 1e-6 }";
    project_with_answers(within, "$1.5 0", "$1.25 1e-7")
        .compare("--repeats 2")
        .exits(0);
    for wrong in ["${1}0.5 0", "$1.5 nan", "$1.5"] {
        project_with_answers(within, "$1.5 0", wrong)
            .compare("--repeats 2")
            .fails("does not agree");
    }
    project_with_answers("{ pattern = 'x', relative = 5 }", "", "")
        .compare("")
        .says("a share below 1");
    project_with_answers("{ pattern = 'x', rtol = 0.1 }", "", "")
        .compare("")
        .says("expected one of `pattern`, `relative`");
}

#[test]
fn a_clear_change_in_memory_is_noted() {
    let side = |megabytes| {
        format!("dd if=/dev/zero of=/dev/null bs={megabytes}M count=1 2>&1; echo 'speed: 1 H/s'")
    };
    let project = TestProject::with_two_programs("", &side(1), &side(300));
    project
        .compare("--repeats 4 --json ../r.json")
        .exits(0)
        .says("note: peak memory: A ");
    assert!(project.read("r.json").contains("\"cpu_s\":0."));
    project
        .run("compare main main --repeats 4")
        .exits(0)
        .never_says("peak memory");
}
