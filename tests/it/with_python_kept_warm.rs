//! Tests `--keep-warm`, which leaves the preloaded Python alive for the next command.
#![cfg(target_os = "linux")]

use crate::slow_imports::*;
use crate::support::*;
use std::os::unix::fs::PermissionsExt;

const COMPARE: &str = "compare main new --keep-warm 1m";

#[test]
#[ignore = "needs Python"]
fn the_next_command_skips_the_imports_until_a_package_or_the_environment_changes() {
    let project = twice_as_fast("python3 main.py", "", "");
    let imports_of = |arguments| {
        run(&project, arguments)
            .gives("verdict=faster")
            .says(FORKED);
        assert_eq!(parents(&project).len(), 1);
        imports(&project)
    };
    assert_eq!(imports_of(COMPARE), 2);
    project.write("repo/main.py", format!("import slow\n{}", speed("400")));
    assert_eq!(imports_of("compare"), 0);
    assert_eq!(imports_of(COMPARE), 0);
    project.write("lib/slow.py", project.read("lib/slow.py") + "# upgraded");
    assert_eq!(imports_of(COMPARE), 2);
    project.write("lib/installed.py", "");
    assert_eq!(imports_of(COMPARE), 2);
    run(&project, &format!("{COMPARE} --env OMP_NUM_THREADS=1"))
        .gives("verdict=faster")
        .says("the variable OMP_NUM_THREADS has changed")
        .says(FORKED);
    assert_eq!((imports(&project), parents(&project).len()), (2, 1));

    let entries = std::fs::read_dir(project.path("tmp")).unwrap().flatten();
    let folders = Vec::from_iter(entries.filter(|it| it.path().join("side").exists()));
    assert_eq!(
        Vec::from_iter(
            folders
                .iter()
                .map(|it| it.metadata().unwrap().permissions().mode() & 0o777)
        ),
        [0o700]
    );
    project.run("clean").says("are now stopped: 1");
    wait_until(|| parents(&project).is_empty());
    assert!(!folders[0].path().exists());
}

#[test]
#[ignore = "needs Python"]
fn it_ends_by_itself() {
    let project = twice_as_fast("python3 main.py", "", "");
    run(&project, "compare main new --keep-warm 3s").says(FORKED);
    assert_eq!(parents(&project).len(), 1);
    wait_until(|| parents(&project).is_empty());
}

#[test]
#[ignore = "needs Python"]
fn an_edit_that_changes_how_a_module_loads_replaces_it() {
    let by_variable = "FACTOR = int(os.environ.get('FAST', 1))";
    let program = format!("import slow\n{}", speed("100 * slow.FACTOR"));
    let project = slow_project(
        "python3 main.py",
        by_variable,
        &program,
        &program.replace("100", "200"),
    );
    run(&project, COMPARE).says(FORKED);
    let edited = format!(
        "import os\nos.environ['FAST'] = '3'\n{}",
        project.read("repo/main.py")
    );
    project.write("repo/main.py", edited);
    run(&project, "compare").gives("a_value=200 b_value=600");
    project.run("clean").exits(0);
}

#[test]
#[ignore = "needs Python"]
fn an_edit_of_a_file_that_a_module_has_read_replaces_it() {
    let by_file = "FACTOR = int(open(os.path.dirname(__file__) + '/../settings').read())";
    let [a, b] = ["100", "200 * slow.FACTOR"].map(|it| format!("import slow\n{}", speed(it)));
    let project = slow_project("python3 main.py", by_file, &a, &b);
    for (factor, value) in [("1", "b_value=200"), ("3", "b_value=600")] {
        project.write("settings", factor);
        run(&project, COMPARE).gives(value).says(FORKED);
    }
    project.run("clean").exits(0);
}

#[test]
#[ignore = "needs Python"]
fn an_edit_of_a_module_that_keeps_its_size_and_date_replaces_it() {
    let [a, b] = ["100", "200 * slow.FACTOR"].map(|it| format!("import slow\n{}", speed(it)));
    let project = slow_project("python3 -B main.py", "FACTOR = 2", &a, &b);
    run(&project, COMPARE).gives("b_value=400").says(FORKED);
    let path = project.path("lib/slow.py");
    let date = path.metadata().unwrap().modified().unwrap();
    let edited = project.read("lib/slow.py").replace("= 2", "= 3");
    std::fs::write(&path, edited).unwrap();
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    file.set_modified(date).unwrap();
    let ran = run(&project, COMPARE);
    project.run("clean").exits(0);
    ran.gives("b_value=600");
}
