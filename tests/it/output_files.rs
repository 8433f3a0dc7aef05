//! Tests the recipe's `outputs` on files that are compared byte for byte, which needs no Python.

use crate::support::*;

const SPEED: &str = "echo 'speed: 100.00 H/s'";

fn compare(keys: &str, a: &str, b: &str) -> FinishedCommand {
    let [a, b] = [a, b].map(|it| format!("{it}; {SPEED}"));
    TestProject::with_two_programs(keys, &a, &b).compare("--repeats 3")
}

#[test]
fn a_file_must_be_the_same_for_each_seed() {
    let keys = "outputs = ['out.txt']\nenv = { SEED = '{seed}' }";
    let right = "test ! -e out.txt || exit; echo \"result $SEED\" > out.txt";
    compare(keys, right, right).exits(0);
    compare(keys, right, "echo \"resolt $SEED\" > out.txt")
        .fails("with A in out.txt: it differs in 1 of its")
        .says("does not agree at seed")
        .says("as at [3]");
    compare(keys, right, "echo x > out.txt").fails("it has the length 2 in place of");
    compare(keys, right, "true").fails("wrote no ordinary file `out.txt`");
}

#[test]
fn a_baseline_that_varies_is_blamed_in_place_of_the_candidate() {
    let random = "head -c 64 /dev/urandom > out.bin";
    compare("outputs = ['out.bin']", random, random)
        .fails("does not agree with its own first launch in out.bin")
        .never_says("with A in");
}

#[test]
fn a_damaged_array_is_named_at_the_first_launch() {
    compare("outputs = ['out.npy']", "echo x > out.npy", "true")
        .fails("wrote a `out.npy` that cannot be read: it does not start as a .npy file does");
}

#[test]
fn a_recipe_that_cannot_work_is_refused() {
    for (keys, cause) in [
        ("outputs = ['../out.npy']", "inside the tree"),
        (
            "outputs = [{ file = 'out.txt', relative = 0.1 }]",
            "byte for byte",
        ),
        (
            "outputs = [{ file = 'out.npy', relative = 1.0 }]",
            "a share below 1",
        ),
        (
            "outputs = [{ file = 'out.npy', rtol = 0.1 }]",
            "an output is",
        ),
        (
            "outputs = ['out.npy']\nends = 'window'",
            "may not have finished",
        ),
        ("call = 'speed.py:case'", "bench chooses the command"),
        ("call = 'speed:case'", "names a Python file"),
        ("warm_l2 = true", "applies only to a `call`"),
    ] {
        compare(keys, "true", "true").refuses(cause);
    }
}
