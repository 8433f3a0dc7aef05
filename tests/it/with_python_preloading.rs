//! Tests which modules a parent preloads, and which it leaves to each launch.
#![cfg(target_os = "linux")]

use crate::slow_imports::*;

#[test]
#[ignore = "needs Python"]
fn a_module_that_only_pythons_compiler_imports_does_not_cost_the_parent() {
    let project = twice_as_fast("python3 -B main.py", "", "import names");
    // Compiling this name imports `unicodedata`, which a launch that finds bytecode would not do.
    project.commit("main", &[("names.py", "λ = 1")]);
    project.commit("new", &[("names.py", "x = 1")]);
    run(&project, "compare main new").says(FORKED);
    assert_eq!(imports(&project), 2);
}

/// Asserts that a candidate which only doubles `helper.FACTOR` is twice as fast, and that `slow` is
/// preloaded all the same.
#[track_caller]
fn assert_is_seen(helper: &str, a: &str, b: &str, files_of_b: &[(&str, &str)]) {
    let [a, b] = [a, b].map(|it| format!("import os, slow\n{it}\n{}", speed("100 * slow.FACTOR")));
    let project = slow_project("python3 main.py", "", &a, &b);
    project.write("lib/helper.py", format!("import os, slow, sys\n{helper}"));
    project.commit("new", files_of_b);
    run(&project, "compare main new")
        .gives("delta_pct=+100.0 verdict=faster")
        .says(FORKED);
}

#[test]
#[ignore = "needs Python"]
fn a_module_whose_loading_depends_on_what_a_side_does_first_is_not_preloaded() {
    let import = "import helper";
    assert_is_seen("slow.FACTOR = 0.5", import, "", &[]);
    let by_variable = "slow.FACTOR = int(os.environ.get('FAST', 1))";
    assert_is_seen(
        by_variable,
        import,
        "os.environ['FAST'] = '2'\nimport helper",
        &[],
    );
    let [a, b] = [1, 2].map(|it| {
        format!("slow.SETTING = slow.FACTOR = {it}\nimport helper\nslow.FACTOR = helper.COPY")
    });
    assert_is_seen("COPY = slow.FACTOR", &a, &b, &[]);
}

#[test]
#[ignore = "needs Python"]
fn a_module_that_a_side_alters_through_a_lazy_package_is_noticed() {
    for name in ["lazy.settings", "lazy.settings.inner"] {
        let [a, b] = [String::new(), format!("{name}.FACTOR = 2")].map(|it| {
            format!(
                "import slow, lazy\n{it}\nimport user, helper\n{}",
                speed("100 * helper.COPY")
            )
        });
        let project = slow_project("python3 main.py", "", &a, &b);
        let package = "import importlib\ndef __getattr__(name): return importlib.import_module('lazy.' + name)";
        project.write("lib/lazy/__init__.py", package);
        project.write(
            "lib/lazy/settings/__init__.py",
            "from . import inner\nFACTOR = 1",
        );
        project.write("lib/lazy/settings/inner.py", "FACTOR = 1");
        project.write("lib/user.py", "import lazy.settings");
        project.write(
            "lib/helper.py",
            format!("import {name}\nCOPY = {name}.FACTOR"),
        );
        run(&project, "compare main new")
            .gives("delta_pct=+100.0")
            .says(FORKED);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_module_whose_loading_depends_on_a_sides_files_is_not_preloaded() {
    let import = "import helper";
    assert_is_seen(
        "slow.FACTOR += os.path.exists('fastrc')",
        import,
        import,
        &[("fastrc", "")],
    );
    assert_is_seen(
        "",
        import,
        import,
        &[("helper.py", "import slow\nslow.FACTOR = 2")],
    );
    let optional = "try: import turbo; slow.FACTOR = 2\nexcept ImportError: pass";
    assert_is_seen(optional, import, import, &[("turbo.py", "")]);
}

#[test]
#[ignore = "needs Python"]
fn a_module_that_cannot_be_forked_is_left_out_and_what_it_needs_is_not() {
    for (helper, usage) in [
        ("import mine", "helper.mine.VALUE"),
        (
            "DEVICE, OWNER = open('/dev/full'), os.getpid()",
            "(helper.OWNER == os.getpid()) * mine.VALUE",
        ),
        (
            "import threading, time\nTHREAD = threading.Thread(target=time.sleep, args=[99], daemon=True)\nTHREAD.start()",
            "helper.THREAD.is_alive() * mine.VALUE",
        ),
    ] {
        let program = format!("import helper, mine, os\n{}", speed(usage));
        let project = slow_project("python3 main.py", "", &program, &program);
        project.write("lib/helper.py", format!("import os, slow\n{helper}"));
        project.commit("main", &[("mine.py", "VALUE = 100")]);
        project.commit("fast", &[("mine.py", "VALUE = 200")]);
        run(&project, "compare main fast")
            .gives("delta_pct=+100.0")
            .says(FORKED);
        assert_eq!(imports(&project), 3, "{helper}");
    }
}

#[test]
#[ignore = "needs Python"]
fn an_import_that_moves_into_one_sides_timer_is_paid_for() {
    let timed = |before: &str, inside: &str| {
        let result = speed("100 if time.perf_counter() - start < 0.4 else 10");
        format!(
            "import slow, time, lazy\ndef use(): lazy.late\n{before}\nstart = time.perf_counter()\n{inside}\n{result}"
        )
    };
    for first_use in ["import lazy.late", "use()"] {
        let project = slow_project(
            "python3 main.py",
            "",
            &timed(first_use, first_use),
            &timed("", first_use),
        );
        let package = "import importlib\ndef __getattr__(name): return importlib.import_module('lazy.' + name)";
        project.write("lib/lazy/__init__.py", package);
        project.write("lib/lazy/late.py", "import time\ntime.sleep(0.5)");
        run(&project, "compare main new")
            .gives("a_value=100 b_value=10")
            .says(FORKED);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_clock_can_be_passed_on_by_its_name_or_pickled() {
    let before = "import pickle, time\nclock = time.perf_counter\n\
        assert getattr(__import__(clock.__module__), clock.__name__) is clock\n\
        assert pickle.loads(pickle.dumps(clock)) is clock";
    let project = twice_as_fast("python3 main.py", "", before);
    run(&project, "compare main new").says(FORKED);
}
