//! Tests of `bench init`, which writes a recipe by guessing from a program's output, and of
//! `bench try`, which shows what a recipe reads. The sample outputs imitate the layouts of real
//! programs.

use crate::support::*;

/// Creates a project whose program is this shell code, and has `bench init` write its recipe.
fn project_after_init(program: &str, options: &str) -> TestProject {
    let project = TestProject::new();
    project.write("repo/prog", script(program));
    project
        .run(&format!(
            "init {options} -- {} 'a {{b}}'",
            project.quoted_path("repo/prog")
        ))
        .exits(0);
    assert!(project.read("repo/bench.toml").lines().count() <= 20);
    project
}

#[test]
fn init_writes_a_recipe_that_reads_the_speed() {
    let layouts = [
        (
            "threads: 4\nhashed 500 blocks in 2.5s = 1,200.5 kH/s",
            "1.200 MH/s",
        ),
        (
            "Speed:\n    events per second:  3264.51\n    total time: 1.0002s",
            "3.265 kevent/s",
        ),
        (
            "Total operations: 4347883 (4342707.14 per second)",
            "4342707.1 /s",
        ),
        (
            "     Speed Usage Rating\n     KiB/s     %   MIPS\n18:   3542    97   3156\nTot:          90   2911",
            "2.911 GIPS",
        ),
        ("it's 11.40M H/s", "11.40 MH/s"),
        ("finished in 12.5ms", "12.50 ms (lower is better)"),
        ("nothing to see in 3 files", "wall: "),
        ("Elapsed: 1m 23.4s", "wall: "),
        (
            "Requests: 5000 req/s\nErrors: 3 errors/s",
            "requests: 5.000 kreq/s",
        ),
        (
            "for 1s on 16\nin 1000s of bytes per second\nsha256   93782.65k",
            "sha256: 93.78 M",
        ),
        (
            "encode  1.5 ms\nround trip  2.5 ms",
            "time/encode: 1.500 ms",
        ),
        (
            "size time(ms) GB/s\n1024 0.5 2.0\n4096 0.7 6.0",
            "speed/4096: 6.000 GB/s",
        ),
        (
            "2 loops, best of 5: 400 msec per loop",
            "best: 400.0 ms/loop",
        ),
    ];
    for (output, expected) in layouts {
        let project = project_after_init(&format!("cat <<'END'\n{output}\nEND"), "");
        project
            .run("try")
            .exits(0)
            .says(expected)
            .says("./prog 'a {b}'");
        project.commit("main", &[]);
        project.run("compare main main --repeats 1").exits(0);
    }
}

#[test]
fn init_ignores_repeated_values_and_configured_durations() {
    let copies = ["fast", "slow", "odd"].map(|way| {
        let line = |run| format!("{run}\tWay: {way}\tTook: 0.0012\tRate: 9.5 MiB/s\n");
        ["0", "1", "AVG"].map(line).concat()
    });
    let layouts = [
        (copies.concat(), 3, "speed/AVG Way: slow Took: 9.961 MB/s"),
        ("READ: bw=2GiB/s (2.1GB/s), 2GiB/s-2GiB/s".into(), 1, "2.147 GB/s"),
        ("in: 5.5 MB/s\nin: 5.5 MB/s, 9.5 MB/s\nin: 5.5 MB/s".into(), 2, "9.500 MB/s"),
        (
            "x: [4711] a 1 second run\nx: [4711] job  real time  bogo ops/s\nx: [4711]         (secs)\n\
             x: [4711] cpu       1.00     1358.81\nx: [4711] completed in 1.01s".into(),
            1,
            "1.359 kop/s",
        ),
        ("level 1: 40 MB/s\nlevel 2: 39 MB/s\nlevel 3: 38 MB/s".into(), 3, "speed/level 3: 38.00 MB/s"),
        ("frame= 100 fps= 50\nframe= 250 fps= 55".into(), 1, "frame/s"),
        ("speed 10s/60s/15m 45.5 n/a n/a H/s max 46.0 H/s".into(), 1, "45.50 H/s"),
        ("info depth 1 score cp 3 nps 900\ninfo depth 2 score cp 3 nps 950\nNodes/second : 1000".into(), 1, "1.000 knode/s"),
        ("3 loops: 9.33 usec per loop\nUserWarning: the best time (9.5 usec)".into(), 1, "9.330 µs/loop"),
    ];
    for (output, rows, expected) in layouts {
        let project = project_after_init(&format!("cat <<'END'\n{output}\nEND"), "");
        project.write(
            "repo/prog",
            script(&format!(
                "cat <<'END'\n{}\nEND",
                output.replace("4711", "815")
            )),
        );
        let tried = project.run("try").exits(0).says(expected);
        assert_eq!(
            tried.both_streams().matches(" is better)").count(),
            rows,
            "{output}"
        );
    }
}

#[test]
fn init_warns_about_readings_that_differ_widely() {
    TestProject::new()
        .run("init -- printf 'x: 9.5 MB/s\\nx: 2.5 MB/s\\nx: 5.5 MB/s\\n'")
        .exits(0)
        .says("3 readings, from 2.5 to 9.5");
}

#[test]
fn init_detects_how_a_program_ends() {
    assert!(
        project_after_init(&printing_forever("5 H/s"), "--timeout 1")
            .read("repo/bench.toml")
            .contains("ends = \"window\"")
    );
    project_after_init("echo 'speed: 5 H/s'; sleep 600", "--timeout 1")
        .run("try")
        .exits(0)
        .says("5.000 H/s");
    project_after_init("echo 'speed: 5 H/s'; exit 4", "--exit-code 4")
        .run("try")
        .exits(0);
}

#[test]
fn init_overwrites_no_recipe_and_writes_none_for_a_failing_program() {
    let project = project_after_init("true", "");
    project.run("init -- true").refuses("--force");
    project
        .run("init --force -- ./unbuilt")
        .fails("build it first");
    let project = TestProject::new();
    project
        .run("init -- sh -c 'echo usage; exit 2'")
        .fails("| usage");
    assert!(!project.path("repo/bench.toml").exists());
}

#[test]
fn a_printed_unit_in_brackets_overrides_the_recipes_unit() {
    let recipe = "run = './prog'\n[[metric]]\npattern = '(?P<value>[\\d.]+)'\nunit = 'ms'";
    for (a, b) in [
        ("took 900 [ms]", "took 1.8 [s]"),
        ("time (ms): 900", "time (s): 1.8"),
    ] {
        TestProject::with_recipe(recipe, &format!("echo '{a}'"), &format!("echo '{b}'"))
            .compare("--repeats 2")
            .gives("delta_pct=+100.0");
    }
}

#[test]
fn try_reads_as_compare_does() {
    let project = TestProject::with_recipe(&format!("{RECIPE}file = 'out.txt'"), "", "");
    project.write("repo/out.txt", "speed: 42 H/s");
    project.run("try").fails("left no result file");

    let prints = "echo 'speed: 1.00 s/it'";
    let project = TestProject::with_recipe(&format!("{RECIPE}better = 'higher'"), prints, prints);
    project.run("try").fails("seems meant for it/s");
    project.compare("--repeats 1").fails("seems meant for it/s");
}

#[test]
fn try_shows_the_lines_that_matched_or_the_nearest_ones() {
    let project = TestProject::with_two_programs("", "", "");
    project.write("good.txt", "hello\r\nspeed: 1.5 kH/s\r\n");
    project
        .run("try ../good.txt")
        .exits(0)
        .says("| speed: 1.5 kH/s")
        .says("speed = 1500 H/s");
    project.write("bad.txt", "one\ntwo\nthree\nSpeed = 1.5 kH/s\nfour\n");
    project
        .run("try ../bad.txt")
        .fails("The nearest lines:\n  | Speed = 1.5 kH/s");
}

#[test]
fn try_leaves_the_users_result_file_as_it_was() {
    let recipe = format!("{RECIPE}file = 'history'");
    let project = TestProject::with_recipe(&recipe, "", "echo 'speed: 200.0 H/s' >>history");
    project.write("repo/history", "speed: 100.0 H/s\n");
    project
        .run("try")
        .exits(0)
        .says("speed: 200")
        .never_says("100.0");
    project.write("repo/prog", script("exit 1"));
    project.run("try").fails("exited with code 1");
    assert_eq!(project.read("repo/history"), "speed: 100.0 H/s\n");
    assert_eq!(project.git("ls-files --others"), "history");
}
