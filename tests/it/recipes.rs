//! Tests of the keys of `bench.toml`, each run through the `bench` binary. They also cover
//! comparisons with several candidates, metrics or swept settings.

use crate::support::*;
use bench_read::readers::Workload;

const ONE: &str = "echo 'speed: 100.0 H/s'";
const TWO: &str = "echo 'speed: 200.0 H/s'";

#[test]
fn a_command_that_starts_with_a_variable_is_told_to_use_env() {
    let recipe = "run = 'THREADS=1 ./prog'\n[[metric]]\nkind = 'wall'\n";
    let project = TestProject::with_recipe(recipe, ONE, TWO);
    (project.compare("").exits(1)).says("put `env` before its variables");
}

#[test]
fn a_recipe_with_crlf_a_bom_or_utf16_gives_the_same_result() {
    let project = TestProject::with_two_programs("", ONE, TWO);
    let text = format!("build = '''\ntrue\ntrue\n'''\n{RECIPE}").replace('\n', "\r\n");
    let utf16: Vec<u8> = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [
        text.clone().into_bytes(),
        format!("\u{feff}{text}").into_bytes(),
        utf16,
    ] {
        project.write("my recipe.toml", bytes);
        project
            .compare("--recipe '../my recipe.toml' --repeats 2")
            .gives("delta_pct=+100.0");
    }
}

#[test]
fn a_side_that_fails_a_check_gets_no_result() {
    let says = |line: &str| format!("echo '{line}'; {ONE}");
    let compare = |keys: &str, b: &str| {
        TestProject::with_two_programs(keys, &says("PASS sum=1"), &says(b)).compare("--repeats 2")
    };
    compare("require = ['PASS']", "FAIL")
        .fails("B, new")
        .says("| FAIL");
    compare("forbid = ['mismatch']", "a mismatch here").fails("| a mismatch here");
    compare("agree = ['sum=(\\d)']", "PASS sum=2")
        .fails("| PASS sum=2")
        .says("| PASS sum=1");
    compare(
        "require = ['PASS']\nforbid = ['FAIL']\nagree = ['sum=(\\d)']",
        "PASS, sum=1",
    )
    .exits(0);
    let self_test = "verify = 'sh -c \"./prog | grep PASS || { echo it broke; false; }\"'";
    compare(self_test, "FAIL")
        .fails("verify command exited with code 1")
        .says("| it broke")
        .never_says("run 1");
}

#[test]
fn a_stopped_program_may_print_fewer_answers_but_not_different_ones() {
    let counting = |pause: &str, sum: &str| {
        format!("n=0; while :; do n=$((n + 1)); echo sum={sum}; {ONE}; sleep {pause}; done")
    };
    let compare = |a: &str, b: &str| {
        TestProject::with_two_programs("ends = 'window'\nagree = ['sum=(.+)']", a, b).compare(SHORT)
    };
    compare(&counting("0.05", "$n"), &counting("0.01", "$n")).exits(0);
    compare(
        &counting("0.05", "good"),
        &format!("echo sum=good; {}", counting("0.01", "bad")),
    )
    .fails("| sum=bad");
}

#[test]
fn no_headline_hides_a_slower_metric_or_cell() {
    let recipe = format!(
        "vars.n = '1'\n{}[[metric]]\nname = 'decode'\npattern = 'took (?P<value>.+)'",
        RECIPE.replace("./prog", "./prog {n}")
    );
    let project = TestProject::with_recipe(
        &recipe,
        &format!("{ONE}; echo took 1.000s"),
        &format!("{ONE}; echo took $1.000s"),
    );
    let alert = "decode: B vs A at n=2 is +100.0%, slower; gate FAILED";
    project
        .compare("--sweep n=2,1 --fail-if-slower 5 --json ../r.json")
        .exits(3)
        .says(alert);
    project
        .run("report ../r.json --format markdown")
        .says("; the gate failed\n")
        .says(alert);
    project.run("report ../r.json --format html").says(alert);
}

#[test]
fn a_failed_candidate_leaves_the_others_their_results() {
    let project = TestProject::with_two_programs("", ONE, TWO);
    project.commit("broken", &[("prog", &script("exit 3"))]);
    let slow = project.commit("slow", &[("prog", &script("echo 'speed: 50.00 H/s'"))]);
    let ran = project
        .run("compare main new broken slow --fail-if-slower 5")
        .exits(1)
        .says("C, broken");
    project.write("pasted", &ran.stdout);
    project
        .run("report ../pasted --fail-if-slower 99")
        .exits(1)
        .says("C, broken");
    let lines = ran.result_lines();
    assert!(
        lines.len() == 2
            && lines[0].ends_with(&format!("b={}", &slow[..7]))
            && lines[1].contains("delta_pct=+100.0"),
        "{lines:?}"
    );
}

#[test]
fn each_metric_has_its_own_verdict_and_the_primary_comes_last() {
    let recipe = format!(
        "{RECIPE}[[metric]]\nname = 'latency'\npattern = 'took (?P<value>\\S+)'\nbetter = 'lower'"
    );
    let project = TestProject::with_recipe(
        &recipe,
        &format!("{ONE}; echo took 900us >&2"),
        &format!("{TWO}; echo took 1.200ms >&2"),
    );
    let ran = project
        .compare("--repeats 4")
        .gives("metric=speed verdict=faster");
    assert!(
        ran.result_lines()[0].contains("a_value=0.0009 b_value=0.0012 delta_pct=+33.3")
            && ran.result_lines()[0].contains("verdict=slower")
    );
}

#[test]
fn rows_and_cells_keep_names_that_only_look_like_secrets() {
    let recipe = "run = './prog'\nvars.token_count = '1'\n[[metric]]\npattern = '^(?P<name>\\S+) (?P<value>.+)'";
    let rows = |second: u32| {
        format!("echo decode/token_count=16 100.00 ns; echo decode/token_count=512 {second}.00 ns")
    };
    TestProject::with_recipe(recipe, &rows(100), &rows(300))
        .compare("--repeats 4 --fail-if-slower 2 --sweep token_count=7,8")
        .exits(3)
        .says("delta_pct=+200.0 metric=decode/token_count=512")
        .says("cell 2/3: token_count=8")
        .never_says("hidden");
}

#[test]
fn a_reciprocal_unit_is_converted_and_an_incompatible_one_fails() {
    let compare = |a: &str, b: &str| {
        TestProject::with_two_programs(
            "",
            &format!("echo 'speed: {a}'"),
            &format!("echo 'speed: {b}'"),
        )
        .compare("--repeats 2")
    };
    compare("1.250 it/s", "1.250 s/it").gives("b_value=0.8 unit=it/s verdict=slower");
    compare("1.250 s/it", "1.250 it/s").gives("b_value=0.8 unit=s/it verdict=faster");
    compare("5 MH/s", "5 MB/s").fails("| speed: 5 MB/s");
    compare("500 H/s", "500 H/s")
        .gives("a_value=500")
        .says("median 500.0 H/s");
}

#[test]
fn wall_time_counters_and_result_files_are_measured() {
    let wall = TestProject::with_recipe(
        "run = './prog'\n[[metric]]\nkind = 'wall'",
        "sleep 1",
        "true",
    );
    assert!(
        wall.compare("--repeats 2")
            .gives("metric=wall unit=s")
            .numeric_field("delta_pct")
            < -30.0
    );

    let counts = |step: u32| {
        format!(
            "n=0; while :; do n=$((n + {step})); printf '\\rChecked: %s (1 addr/s)' $n >&2; sleep 0.02; done"
        )
    };
    let project = TestProject::with_recipe("", &counts(100), &counts(10_000));
    let ran = project
        .compare(&format!(
            "{SHORT} --recipe erg-vanity-search --set program=./prog --skip-gpu-check"
        ))
        .gives("unit=addr/s");
    assert!(ran.numeric_field("delta_pct") > 1000.0);

    let recipe = "run = './prog'\n[[metric]]\njson = 'speed'\nunit = 'H/s'\nfile = 'out.json'";
    let writes = "echo '{\"speed\": 5}' > out.json";
    TestProject::with_recipe(recipe, writes, &writes.replace('5', "10"))
        .compare("--repeats 2")
        .gives("b_value=10");
    TestProject::with_recipe(
        recipe,
        writes,
        &format!("test -e once || {writes}; touch once"),
    )
    .compare("--repeats 2")
    .fails("no result file");
}

#[test]
fn a_recipe_can_declare_an_end_marker_exit_codes_or_a_terminal() {
    let waits = format!("{ONE}; printf 'Press Ctrl-C'; sleep 600");
    TestProject::with_two_programs("ends = { after = 'Press' }", &waits, &waits)
        .compare("--repeats 1")
        .gives("b_value=100");
    TestProject::with_two_programs("exit_codes = [0, 3]", ONE, &format!("{TWO}; exit 3"))
        .compare("--repeats 1")
        .gives("b_value=200");
    let only_on_a_terminal = format!("test -t 1 && {ONE}");
    TestProject::with_two_programs("terminal = true", &only_on_a_terminal, &only_on_a_terminal)
        .compare("--repeats 1")
        .gives("b_value=100");
}

#[test]
fn subfolders_overlays_inputs_and_a_sides_own_command_work() {
    let project = TestProject::new();
    project.commit(
        "main",
        &[("sub/Makefile", "prog:\n\tcp ../harness/run prog\n")],
    );
    project.commit("new", &[("note", "")]);
    project.write(
        "recipe/harness/run",
        script("echo \"speed: $(cat data/big)$1 H/s\""),
    );
    project.write("recipe/data/big", "7");
    let keys = "build_dir = 'sub'\noverlay = ['harness/run']\ninputs = ['data']\nside.new.run = 'sub/prog 0'";
    project.write(
        "recipe/bench.toml",
        format!("{keys}\n{}", RECIPE.replace("./prog", "sub/prog")),
    );
    let options = "--recipe ../recipe/bench.toml --repeats 1";
    project.compare(options).gives("a_value=7 b_value=70");
    project.write("recipe/data/big", "88");
    project.compare(options).gives("a_value=88 b_value=880");
}

#[test]
fn variants_are_built_once_unless_the_build_uses_them() {
    let project = TestProject::new();
    project.commit(
        "main",
        &[
            (
                "bench.toml",
                &format!("vars.k = '1'\n{}", RECIPE.replace("./prog", "./prog {k}")),
            ),
            ("prog", &script("echo \"speed: $1 H/s\"")),
        ],
    );
    let builds = |build: &str| {
        project.write("builds", "");
        let ran = project.run(&format!(
            "compare --vary k=10,20,40 --repeats 1 --build \"{build} >> {}\"",
            project.quoted_path("builds")
        ));
        assert_eq!(
            ran.gives("a=10 b=20 delta_pct=+100.0").result_lines().len(),
            2
        );
        project.read("builds")
    };
    assert_eq!(builds("echo x"), "x\n");
    assert_eq!(builds("echo {k}"), "10\n20\n40\n");
    project
        .run("compare main main --build 'echo {k}' --sweep k=1,2")
        .refuses("--vary");
}

#[test]
fn a_sweep_prints_its_grid_and_measures_the_winners_afresh() {
    let program = |speed: &str| {
        format!("test $2 = 128 && echo 'too wide' && exit; echo \"speed: $(({speed})).0 H/s\"")
    };
    let recipe = format!(
        "unsupported = ['too wide']\nvars = {{ batch = {{ size = '1' }}, width = '1' }}\n{}",
        RECIPE.replace("./prog", "./prog {batch} {width}")
    );
    let project = TestProject::with_recipe(&recipe, &program("$1 + $2"), &program("2 * $1 - $2"));
    let ran = project
        .compare("--sweep batch=1K,4K --sweep width=32,64,128")
        .gives("cell=best a_value=4160 b_value=8160");
    assert_eq!(ran.result_lines().len(), 5);
    assert!(
        ran.stdout.lines().any(|line| line.split_whitespace().eq([
            "batch=1K,width=128",
            "-",
            "-",
            "-"
        ])),
        "{}",
        ran.stdout
    );
    ran.says("best for A: batch=4K,width=64")
        .says("best for B: batch=4K,width=32")
        .says("expected time")
        .says("cell=batch=1K,width=32");
}

#[test]
fn every_recipe_in_the_docs_and_examples_is_valid() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let text = |path: &str| std::fs::read_to_string(root.join(path)).unwrap();
    let docs = [
        "README.md",
        "docs/cookbook.md",
        "docs/harnesses.md",
        "docs/recipes.md",
    ]
    .map(text)
    .concat();
    let mut recipes: Vec<String> = docs
        .split("```toml\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap().to_owned())
        .collect();
    assert!(recipes.len() >= 5);
    recipes
        .extend(["cuda", "opencl"].map(|kind| text(&format!("bench/examples/{kind}/bench.toml"))));
    recipes
        .iter()
        .for_each(|recipe| _ = Workload::parse(recipe, recipe).unwrap());
}

#[test]
fn a_unit_of_very_many_words_is_refused() {
    assert!(bench_core::model::units::parse(&format!("1 {}H/s", "k ".repeat(200_000))).is_none());
}

#[test]
fn lower_is_better_for_a_cost_and_no_direction_is_guessed() {
    let compare = |unit: &str, better: &str| {
        let [a, b] = [100, 200].map(|it| format!("echo 'speed: {it}.0 {unit}'"));
        TestProject::with_recipe(&format!("{RECIPE}{better}"), &a, &b)
            .run("compare main new --repeats 2 --fail-if-slower 3")
    };
    compare("cycles/byte", "").exits(3);
    compare("MB", "").fails("does not say whether more or less is better");
    compare("MB", "better = 'lower'").exits(3);
    compare("s/frame", "better = 'higher'").gives("verdict=faster");
}

#[test]
fn a_side_section_is_matched_by_its_commit() {
    let project = TestProject::with_two_programs(
        "side.main.run = './prog 50'",
        "echo speed: ${1:-100}.0 H/s",
        TWO,
    );
    project
        .run("compare main new --repeats 1 --format markdown")
        .exits(0)
        .says("bench compare main ");
    project
        .run("compare new~ new --repeats 1")
        .gives("a_value=50 b_value=200");
    project.git("branch -m main trunk");
    project
        .run("compare trunk new --repeats 1")
        .refuses("[side.\"main\"] names no commit");
}

#[test]
fn a_timer_file_is_found_however_its_path_is_spelt() {
    for pattern in ["src/t.c", "./src/t.c", "src", "src/", "**/*.c", "*.c"] {
        let project =
            TestProject::with_two_programs(&format!("timer_files = ['{pattern}']"), ONE, TWO);
        project.commit("new", &[("src/t.c", "")]);
        let ran = project.run("compare main new --repeats 2");
        match pattern {
            "*.c" => ran.refuses("`*.c` in timer_files matches no file"),
            _ => ran.gives("timer=differs").never_says("matches no file"),
        };
    }
}
