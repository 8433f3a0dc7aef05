//! Tests that a forked launch leaves out the teardown at its exit only if that has no effect.
#![cfg(target_os = "linux")]

use crate::fake_cuda::{BY_KERNEL, cuda_project};
use crate::slow_imports::*;
use crate::support::*;

/// A library with a destructor. That writes to `counter`, which the watch does not see, since the file was
/// opened before the fork. On request it also prints, or appends to another file.
const LIBRARY: &str = r#"#include <stdio.h>
#include <string.h>
#include <unistd.h>
int counter;
static char *text, *path;
void print_at_end(char *line) { text = strdup(line); }
void append_at_end(char *file) { path = strdup(file); }
__attribute__((destructor)) static void end(void) {
    write(counter, "x", 1);
    if (text) puts(text);
    if (path) fputs("x", fopen(path, "a"));
}"#;

/// The end of the module `slow`. `exits` gets a mark from each launch that runs the library's destructor.
const HELPERS: &str = "import ctypes\nROOT = os.path.dirname(os.path.dirname(__file__))\n\
    EFFECTS, registry = ROOT + '/effects', {}\nc = ctypes.CDLL(ROOT + '/lib/library.so')\n\
    ctypes.c_int.in_dll(c, 'counter').value = os.open(ROOT + '/exits', os.O_WRONLY | os.O_APPEND | os.O_CREAT)\n\
    def mark(open=open, path=EFFECTS):\n with open(path, 'a') as file: file.write('x')\n\
    class Marks:\n is_on = False\n def __del__(self, mark=mark): self.is_on and mark()\nown = Marks()";

const START_OF_B: &str = "import slow\nopen(slow.ROOT + '/launches', 'a').write('x')\n";

/// Whether this launch of B comes after its trial.
const IS_LATE: &str = "len(open(slow.ROOT + '/launches').read()) > 2";

struct Outcome {
    project: TestProject,
    ran: FinishedCommand,
    launches_of_b: usize,
    effects: usize,
    whole_exits: usize,
}

/// Compares two sides, of which B also runs `more_of_b`.
fn compare(keys: &str, more_of_b: &str, options: &str) -> Outcome {
    let b = format!("{START_OF_B}{}{more_of_b}", speed("200"));
    let a = format!("import slow\n{}", speed("100"));
    let project = slow_project("python3 main.py", HELPERS, &a, &b);
    let recipe = RECIPE.replace("'./prog'", "'python3 main.py'");
    compare_in(project, &format!("{keys}\n{recipe}"), options)
}

/// The same by kernel time, which B halves.
fn compare_kernels(more_of_b: &str) -> Outcome {
    let launch = "exec python3 main.py";
    let project = cuda_project(BY_KERNEL, launch, &format!("{launch} # new"));
    project.write("lib/slow.py", format!("{SLOW}{HELPERS}"));
    let kernel = |nanoseconds| format!("import os; os.system('cuda init k:{nanoseconds}:50')\n");
    let a = format!("import slow\n{}", kernel(2000));
    let b = format!("{START_OF_B}{}{more_of_b}", kernel(1000));
    project.commit("main", &[("main.py", &a)]);
    project.commit("new", &[("main.py", &b)]);
    compare_in(project, BY_KERNEL, "")
}

fn compare_in(project: TestProject, recipe: &str, options: &str) -> Outcome {
    project.write("lib/library.c", LIBRARY);
    let mut cc = project.command(
        "cc",
        "-w -shared -fPIC -o ../lib/library.so ../lib/library.c",
    );
    FinishedCommand::from(cc.output().unwrap()).exits(0);
    project.write("other.toml", recipe);
    project.write("effects", "");
    Outcome {
        ran: run(
            &project,
            &format!("compare main new --recipe ../other.toml {options}"),
        ),
        launches_of_b: project.read("launches").len(),
        effects: project.read("effects").len(),
        whole_exits: project.read("exits").len(),
        project,
    }
}

#[test]
#[ignore = "needs Python"]
fn after_each_sides_trial_a_launch_ends_once_its_exit_handlers_have_run() {
    for more_of_b in [
        "slow.mark()",
        "slow.mark(); raise SystemExit",
        "import atexit; atexit.register(slow.mark)",
        "slow.mark(); exec(compile('class C:\\n def __del__(_): pass', 'c.pyx', 'exec'), vars(slow))",
        "import threading; threading.Timer(0.05, slow.mark).start()",
        "slow.mark(); exec('import gc, sys; gc.callbacks.append(lambda *_: sys.path.copy())', vars(slow))",
    ] {
        let outcome = compare("", more_of_b, "");
        outcome.ran.gives("delta_pct=+100.0").says(FORKED);
        assert_eq!(outcome.effects, outcome.launches_of_b, "{more_of_b}");
        // These are the plain launch and the two trials.
        assert_eq!(outcome.whole_exits, 3, "{more_of_b}");
    }
}

#[test]
#[ignore = "needs Python"]
fn whatever_a_teardown_does_is_done_in_every_launch() {
    for more_of_b in [
        "cycle = slow.Marks(); cycle.is_on, cycle.me = True, cycle",
        "slow.registry[0] = open(slow.EFFECTS, 'a'); slow.registry[0].write('x')",
        "slow.own.is_on = True",
        "import subprocess as s; cat = s.Popen('cat', stdin=-1, stdout=open(slow.EFFECTS, 'a'))\n\
         cat.stdin.write(b'x')",
        "slow.c.append_at_end(slow.EFFECTS.encode())",
        "slow.Marks.held = slow.Marks(); slow.Marks.held.is_on = True",
        "def steps(mark=slow.mark):\n try: yield\n finally: mark()\n\
         slow.Marks.held = steps(); next(slow.Marks.held)",
    ] {
        for (outcome, result) in [
            (compare("", more_of_b, ""), "delta_pct=+100.0"),
            (compare_kernels(more_of_b), "delta_pct=-50.0"),
        ] {
            outcome.ran.gives(result).says(FORKED);
            assert_eq!(outcome.effects, outcome.launches_of_b, "{more_of_b}");
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn only_for_kernel_times_is_the_second_sides_trial_a_light_one() {
    let marks_if_light = "import gc\nif gc.get_freeze_count() > 2000: slow.mark()";
    let outcome = compare_kernels(marks_if_light);
    outcome.ran.gives("delta_pct=-50.0").says(FORKED);
    assert_eq!((outcome.effects, outcome.whole_exits), (1, 3));
    assert_eq!(compare("", marks_if_light, "").effects, 0);
}

#[test]
#[ignore = "needs Python"]
fn an_error_that_is_printed_in_the_teardown_is_never_missed() {
    let only_later = format!("if {IS_LATE}: slow.c.print_at_end(b'ERROR')");
    let by_a_finaliser = "import os\nclass Check:\n is_late = os.path.getsize(slow.ROOT + '/launches') > 2\n \
        def __del__(self): self.is_late and print('ERROR')\ncheck = Check(); check.me = check";
    let by_a_copy = "import os; out = open(os.dup(1), 'w')\n\
        out.write('ERROR' * (os.path.getsize(slow.ROOT + '/launches') > 2))";
    let always = "slow.c.print_at_end(b'ERROR')";
    for more_of_b in [always, &only_later, by_a_finaliser, by_a_copy] {
        let outcome = compare("forbid = ['ERROR']", more_of_b, "");
        outcome.ran.exits(1).says("what the recipe forbids");
    }
    let outcome = compare("warn_if_uneven = ['ERROR']", &only_later, "");
    outcome.ran.gives("verdict=unreliable");
    let outcome = compare(r"agree = ['speed: \d+\.(\d)']", "", "");
    outcome.ran.gives("delta_pct=+100.0").says(FORKED);
    assert!(outcome.whole_exits > 2 * outcome.launches_of_b);
}

#[test]
#[ignore = "needs Python"]
fn a_line_that_is_printed_in_the_teardown_comes_in_every_launch() {
    let ends = "import os; out = open(os.dup(1), 'w'); out.write('speed: 200 H/s')";
    for more_of_b in ["slow.c.print_at_end(b'speed: 200 H/s')", ends] {
        // B's own line says 200.0, so only the teardown's can match.
        let keys = "require = ['speed: (100.0|200) H']";
        let outcome = compare(keys, more_of_b, "");
        outcome.ran.gives("delta_pct=+100.0").says(FORKED);
    }
}

#[test]
#[ignore = "needs Python"]
fn the_projects_finaliser_runs_although_the_trial_had_no_such_object() {
    let more_of_b = format!(
        "import os\nclass Check:\n def __del__(self, end=os._exit): end(3)\nif {IS_LATE}: check = Check()"
    );
    let outcome = compare("", &more_of_b, "");
    let ran = outcome.ran.exits(1).says("exited with code 3");
    ran.says("B's teardown may run code in main.py");
}

#[test]
#[ignore = "needs Python"]
fn a_kept_parent_shortens_exits_again_once_no_side_needs_its_teardown() {
    let project = compare("", "slow.own.is_on = True", "--keep-warm 1m").project;
    project.commit(
        "new",
        &[("main.py", &format!("import slow\n{}", speed("200")))],
    );
    project.write("exits", "");
    let ran = run(&project, "compare main new --recipe ../other.toml");
    project.run("clean").exits(0);
    ran.says("kept warm").gives("delta_pct=+100.0");
    assert_eq!(project.read("exits"), "x", "the new side's trial");
}

#[test]
#[ignore = "needs Python"]
fn a_bisection_tries_the_exit_only_of_the_commits_that_it_reports() {
    let project = compare("", "", "").project;
    for number in 0..15 {
        project.commit("new", &[("notes", &number.to_string())]);
    }
    project.write("exits", "");
    run(&project, "bisect main new").says("outcome=found");
    // These are the plain launch, and the trials of the ends, the step and the commit after it.
    assert_eq!(project.read("exits").len(), 5);
}

#[test]
#[ignore = "needs Python"]
fn a_parent_that_is_replaced_during_a_bisection_still_runs_the_finalisers() {
    let project = compare("", "", "").project;
    project.write("lib/helper.py", "");
    for number in 0..9 {
        let program = format!(
            "import slow{}\nopen(slow.ROOT + '/launches', 'a').write('x')\n\
             own = slow.Marks(); own.is_on = True\n{}# {number}",
            if number == 4 { "" } else { ", helper" },
            speed(if number < 7 { "100" } else { "200" })
        );
        project.commit("new", &[("main.py", &program)]);
    }
    project.write("launches", "");
    let ran = run(&project, "bisect new~8 new");
    ran.says("loaded afresh").says("outcome=found");
    assert_eq!(project.read("effects"), project.read("launches"));
}
