//! Tests the loop of editing, measuring, and keeping or reverting: `--require-faster`, labels, and the
//! patches by which an attempt comes back.

use crate::support::*;
use serde_json::Value;

fn program(speed: &str) -> String {
    script(&format!("echo 'speed: {speed} H/s'"))
}

fn project() -> TestProject {
    let project = TestProject::new();
    project.commit(
        "main",
        &[
            ("bench.toml", RECIPE),
            ("prog", &program("100.00")),
            ("old", "x"),
        ],
    );
    project
}

fn attempt(project: &TestProject, label: &str, speed: &str) -> FinishedCommand {
    project.write("repo/prog", program(speed));
    let ran = project.run(&format!("compare --require-faster 1 --label '{label}'"));
    project.git("reset -q --hard");
    project.git("clean -fdq");
    ran
}

fn listed(project: &TestProject, filters: &str) -> Vec<Value> {
    serde_json::from_str(
        &project
            .run(&format!("list --json {filters}"))
            .exits(0)
            .stdout,
    )
    .unwrap()
}

#[test]
fn only_a_shown_gain_passes_and_it_takes_few_rounds() {
    let project = project();
    attempt(&project, "gain", "110.00")
        .exits(0)
        .says("gate: passed: faster by more than 1%")
        .says("on so few rounds, the gate cannot exclude")
        .never_says("not slower");
    attempt(&project, "small", "100.50").exits(3).says(
        "gate: FAILED: not faster by more than 1%, though a gain of up to 0.52% is not excluded",
    );
    attempt(&project, "loss", "90.00")
        .exits(3)
        .says("FAILED: not faster by more than 1%");
    attempt(&project, "coarse", "101")
        .exits(4)
        .says("undecided: it may or may not be faster");
    project
        .run("report attempt/gain --require-faster 20")
        .exits(3);
    project
        .run("report attempt/small --require-faster 0.1")
        .exits(0);
    project
        .run("report attempt/small --format markdown")
        .says("not faster by more than 1%");
}

#[test]
fn attempts_are_listed_for_this_project_and_can_be_filtered() {
    let project = project();
    for (label, speed) in [
        ("1 unroll", "110.00"),
        ("2 tile", "90.00"),
        ("3 tile", "120.00"),
    ] {
        attempt(&project, label, speed);
    }
    let labels = |filters| {
        Vec::from_iter(
            listed(&project, filters)
                .iter()
                .map(|it| it["label"].clone()),
        )
    };
    assert_eq!(labels("--since 1h"), ["1 unroll", "2 tile", "3 tile"]);
    assert_eq!(labels("--label tile --verdict faster"), ["3 tile"]);
    let loss = &listed(&project, "--verdict slower")[0];
    assert_eq!(loss["exit_code"], 3);
    assert_eq!(
        loss["results"][0]["gain_pct"].as_f64().unwrap().round(),
        -10.0
    );
    project.run("list").says("2 tile: HEAD");

    project.git("init -q ../other");
    let elsewhere = |arguments| {
        project
            .bench(arguments)
            .current_dir(project.path("other"))
            .output()
    };
    FinishedCommand::from(elsewhere("list").unwrap())
        .never_says("tile")
        .says("3 older or other");
    FinishedCommand::from(elsewhere("list --all").unwrap()).says("2 tile");
}

#[test]
fn a_reverted_attempt_comes_back_whole_and_is_measured_afresh() {
    let project = project();
    let files: [(&str, &[u8]); 3] = [
        ("new file.c", b"// caf\xe9, private words\r\n"),
        ("table.bin", b"\0\x01\xff"),
        ("empty", b""),
    ];
    files
        .iter()
        .for_each(|(name, content)| project.write(&format!("repo/{name}"), content));
    std::fs::remove_file(project.path("repo/old")).unwrap();
    attempt(&project, "17", "110.00").exits(0);
    project.commit("main", &[("later", "")]);
    let measured = listed(&project, "")[0]["sides"].clone();

    project
        .run("compare attempt/17 --require-faster 1")
        .exits(0);
    let again = listed(&project, "")[1]["sides"].clone();
    assert_eq!(
        [0, 1].map(|it| &again[it]["commit"]),
        [0, 1].map(|it| &measured[it]["commit"])
    );
    for format in ["json", "html", "markdown"] {
        (project.run(&format!("report attempt/17 --format {format}"))).never_says("private words");
    }
    project.run("report attempt/17 -o ../17.patch").exits(0);
    project.git("apply ../17.patch");
    for (name, content) in files {
        assert_eq!(
            std::fs::read(project.path(&format!("repo/{name}"))).unwrap(),
            content
        );
    }
    assert!(project.read("repo/prog").contains("110.00") && !project.path("repo/old").exists());
    project.run("compare attempt/17 .").exits(0);
}

#[test]
fn what_has_no_patch_is_told_so() {
    let project = project();
    project.commit("new", &[("prog", &program("110.00"))]);
    project.compare("--label committed").exits(0);
    project
        .run("report last --format patch")
        .refuses("only for uncommitted changes");
    project
        .run("compare attempt/committed")
        .exits(0)
        .says("faster");
    project
        .run("report attempt/none")
        .refuses("no record of this project has the label");
    project
        .run("compare attempt/none")
        .fails("`bench list` shows the saved attempts");
    project
        .compare("--format patch")
        .refuses("comes from a saved record");
    project.write("repo/data", vec![7; 2 << 20]);
    attempt(&project, "large", "120.00");
    project
        .run("report last --format patch")
        .says("left out for its size: \"data\"")
        .says("+echo");
}

#[test]
fn a_file_with_a_secret_stays_out_of_the_patch() {
    let project = project();
    project.write("repo/.env", "PLAIN=hunter1\n");
    project.write("repo/login.sh", "export DB_PASSWORD='hunter2'\n");
    project.write("repo/hub.py", format!("use('hf_{}')", "hunter3".repeat(5)));
    project.write(
        "repo/model.py",
        "run(pad_token=words.eos_token)\nMAX_TOKENS=16\n",
    );
    attempt(&project, "secrets", "120.00");
    project
        .run("report last --format patch")
        .says("left out since it may hold a secret: \"login.sh\"")
        .says("+MAX_TOKENS=16")
        .never_says("hunter");
}

#[test]
fn an_attempt_is_measured_again_only_with_the_files_that_its_patch_leaves_out() {
    let project = project();
    let edit = format!("{}\nDB_PASSWORD='hunter2'\n", program("120.00"));
    project.write("repo/prog", edit);
    project.run("compare --label secret").exits(0);
    project
        .run("compare attempt/secret")
        .exits(0)
        .says("delta_pct=+20.0");
    project.git("checkout -q prog");
    project
        .run("compare attempt/secret")
        .fails("its patch leaves out prog");
}

#[test]
fn an_edit_in_a_submodule_is_in_the_patch() {
    let project = project();
    project.git("init -q ../library");
    project.write("library/code", "old\n");
    project.git("-C ../library add code");
    project.git("-C ../library commit -qm one");
    project.git("-c protocol.file.allow=always submodule add -q ../library library");
    project.commit("main", &[]);
    project.write("repo/library/code", "new\n");
    attempt(&project, "deep", "110.00").exits(0);
    project.git("-C library checkout -q code");
    project.run("report last -o ../deep.patch").exits(0);
    project.git("apply ../deep.patch");
    assert_eq!(project.read("repo/library/code"), "new\n");
    project
        .run("compare attempt/deep")
        .fails("--format patch | git apply");
}
