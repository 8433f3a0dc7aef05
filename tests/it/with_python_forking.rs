//! Tests that a Python program's launches are forked from a preloaded parent, and that this never
//! changes what is measured.
#![cfg(target_os = "linux")]

use crate::fake_cuda::{BY_KERNEL, cuda_project};
use crate::slow_imports::*;
use crate::support::*;

#[test]
#[ignore = "needs Python"]
fn every_way_to_start_python_is_forked_and_runs_as_it_would() {
    let describe = "import sys\nwith open(os.path.dirname(slow.__file__) + '/../seen', 'a') as log:\n \
        print(sys.argv, sys.path, __name__, globals().get('__file__'), os.getcwd(), sys.flags, \
        sys.stdout.line_buffering, sys.stdout.seekable(), sys.stderr.seekable(), \
        sorted(globals()), os.listdir('/proc/self/fd'), \
        sorted(it for it in os.environ.items() if it[0] not in ('SIDE_FORKING', '_') \
        and 'PROBE' not in it[0] + it[1].upper() and 'BENCH' not in it[0] and 'proc/' not in it[1]), file=log)";
    for command in [
        "python3 main.py 'a b' -c",
        "python3 -Bum main x",
        "python3 -c 'import main' x",
        "sh -c 'python3 -c pass; X=1 python3 ./main.py; echo done'",
    ] {
        let project = twice_as_fast(command, "", describe);
        let ran = run(&project, "compare main new");
        ran.gives("delta_pct=+100.0 verdict=faster").says(FORKED);
        assert_eq!(imports(&project), 2, "{command}");
        let seen = project.read("seen");
        let last_of_a = seen.lines().rfind(|it| it.contains("/a/tree"));
        assert_eq!(seen.lines().next(), last_of_a);
        wait_until(|| parents(&project).is_empty());
    }
}

#[test]
#[ignore = "needs Python"]
fn the_python_with_the_slowest_imports_is_forked_unless_it_is_a_worker() {
    let [a, b] = ["100", "200"].map(|it| {
        "import multiprocessing, os, slow\nif __name__ == '__main__':\n \
        worker = multiprocessing.get_context('spawn').Process(); worker.start(); worker.join()\n \
        log = os.path.dirname(slow.__file__) + '/../forked'\n \
        print(slow.ID != os.getpid(), file=open(log, 'w'), flush=True)\n "
            .to_owned()
            + &speed(it)
    });
    let slower_in_a_worker = "import sys\nID = os.getpid()\ntime.sleep(0.3 * ('--multiprocessing-fork' in sys.orig_argv))";
    let by_a_runner =
        "python3 -c 'import subprocess; subprocess.run([\\\"python3\\\", \\\"main.py\\\"])'";
    for command in ["python3 main.py", by_a_runner] {
        let project = slow_project(command, slower_in_a_worker, &a, &b);
        let ran = run(&project, "compare main new");
        ran.gives("delta_pct=+100.0").says(FORKED);
        assert_eq!(project.read("forked"), "True\n", "{command}");
    }
}

#[test]
#[ignore = "needs Python"]
fn each_launch_has_its_sides_folders_and_its_own_random_numbers() {
    let noted = "import random, tempfile\nCACHE = os.path.expanduser('~/.slow')\nos.makedirs(CACHE, exist_ok=True)\n\
        FOLDER, TEMPORARY = os.getcwd(), tempfile.gettempdir()\nos.environ['SLOW_CACHE'] = CACHE";
    let program = |value| {
        format!(
            "import slow, os, random\nfor folder in [slow.CACHE, slow.TEMPORARY]:\n \
            if not os.path.exists(folder + '/built'): open(folder + '/built', 'w').write('{value}')\n \
            assert open(folder + '/built').read() == '{value}'\n\
            assert os.path.samefile(slow.FOLDER, '.') and os.environ['SLOW_CACHE'] == os.environ['HOME'] + '/.slow'\n\
            print(random.random(), file=open(os.path.dirname(slow.__file__) + '/../drawn', 'a'))\n{}",
            speed("open(slow.CACHE + '/built').read()")
        )
    };
    let project = slow_project("python3 main.py", noted, &program(100), &program(200));
    run(&project, "compare main new")
        .gives("delta_pct=+100.0")
        .says(FORKED);
    let drawn = project.read("drawn");
    assert_eq!(
        std::collections::HashSet::<_>::from_iter(drawn.lines()).len(),
        drawn.lines().count()
    );
}

#[test]
#[ignore = "needs Python"]
fn on_any_doubt_the_launches_are_plain_and_the_report_says_why() {
    let resolved = "CACHE = os.path.realpath(os.path.expanduser('~'))";
    let cached = "open(slow.CACHE + '/x', 'w')";
    let times_imports = |value| {
        format!(
            "import time\nstart = time.time()\nimport slow\n{}",
            speed(&format!("{value} * (1 + 9 * (time.time() - start < 0.2))"))
        )
    };
    let by_hook = |value| {
        let hook = "import sys\nfrom importlib.machinery import *\nclass Rewriter(SourceFileLoader): pass\n\
            sys.path_hooks.insert(0, lambda it: FileFinder(it, (Rewriter, ['.py'])))\nsys.path_importer_cache.clear()";
        format!("{hook}\nimport slow\n{}", speed(value))
    };
    let by_wrapper = "sh -c 'test -e changed && export X=1; python3 main.py'";
    let nice = "nice python3 main.py";
    for (project, cause) in [
        (
            twice_as_fast("python3 main.py", resolved, cached),
            "a preloaded module leads A to",
        ),
        (
            twice_as_fast(
                "python3 main.py",
                "ID = os.getpid()",
                "assert slow.ID == os.getpid()",
            ),
            "a forked launch of A exited with code 1",
        ),
        (
            twice_as_fast(by_wrapper, "", ""),
            "B has another X in its environment",
        ),
        (twice_as_fast(nice, "", ""), "other limits or priorities"),
        (
            slow_project("python3 main.py", "", &by_hook("100"), &by_hook("200")),
            "the import hook `Rewriter` loads its slow modules",
        ),
        (
            slow_project(
                "python3 main.py",
                "",
                &times_imports(100),
                &times_imports(200),
            ),
            "`speed` was 10.00 times better than in a plain launch; does it time its imports?",
        ),
    ] {
        let ran = run(&project, "compare main new").gives("a_value=100 b_value=200 verdict=faster");
        assert!(
            ran.stdout.replace("\n    ", " ").contains(cause) && !ran.stdout.contains(FORKED),
            "{}",
            ran.both_streams()
        );
    }
}

#[test]
#[ignore = "needs Python"]
fn a_forked_launch_that_hangs_is_made_again_as_a_plain_one() {
    let hang = "import time\ntime.sleep(999 * (slow.ID != os.getpid()))";
    let project = twice_as_fast("python3 main.py", "ID = os.getpid()", hang);
    run(&project, "compare main new")
        .gives("verdict=faster")
        .says("was not forked");
}

#[test]
#[ignore = "needs Python"]
fn a_side_that_fails_is_reported_as_without_forking() {
    let a = format!("import slow\n{}", speed("100"));
    for (b, cause) in [
        ("raise SystemExit(3)", "exited with code 3"),
        ("import os\nos.abort()", "SIGABRT"),
    ] {
        let project = slow_project("python3 main.py", "", &a, &format!("{a}{b}"));
        let ran = run(&project, "compare main new main").exits(1).says(cause);
        assert!(ran.stdout.contains(FORKED), "{}", ran.both_streams());
    }
}

#[test]
#[ignore = "needs Python"]
fn wall_time_the_fixed_schedule_and_a_refusal_are_never_forked() {
    let project = twice_as_fast("python3 main.py", "", "");
    project.write(
        "wall.toml",
        "run = 'python3 main.py'\n[[metric]]\nkind = 'wall'",
    );
    project.write(
        "plain.toml",
        format!("fork = false\n{}", project.read("repo/bench.toml")),
    );
    for options in [
        "--recipe ../wall.toml --max-time 1",
        "--repeats 2",
        "--no-fork --max-time 1",
        "--recipe ../plain.toml --max-time 1",
    ] {
        run(&project, &format!("compare main new {options}"))
            .exits(0)
            .never_says("forked");
        assert_eq!(imports(&project), 6, "{options}");
    }
}

#[test]
#[ignore = "needs Python"]
fn a_small_difference_in_busy_python_is_measured_on_plain_launches() {
    let busy = "import slow, time\nwhile time.process_time() < 0.25: pass\n";
    for (of_b, result) in [
        ("1050", "delta_pct=+5.0 verdict=faster"),
        ("830", "delta_pct=-17.0 verdict=slower"),
    ] {
        let [a, b] = ["1000", of_b]
            .map(|it| format!("{it} + time.time_ns() % 997 / 1e5"))
            .map(|it| format!("{busy}{}", speed(&it)));
        let project = slow_project("python3 main.py", "", &a, &b);
        let ran = run(&project, "compare main new").gives(result);
        ran.says("may come from the hash seed").never_says(FORKED);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_forked_launch_is_watched_with_its_children() {
    let project = twice_as_fast("python3 main.py", "", "");
    let outside = format!(
        "os.system('sh {}')",
        project.quoted_path("repo/kernel.sh").replace('\'', "\"")
    );
    let program = format!(
        "import slow, os\nif os.path.exists('fast'): {outside}\n{}",
        speed("200")
    );
    project.commit("main", &[("kernel.sh", "true"), ("main.py", &program)]);
    project.commit("fast", &[("kernel.sh", ": faster"), ("fast", "")]);
    project.git("checkout -q main");
    run(&project, "compare main fast").fails("kernel.sh");
}

#[test]
#[ignore = "needs Python"]
fn kernels_are_timed_in_forked_launches() {
    let in_a_child = "import slow, os\nos.system('cuda init k:NANOSECONDS:50')";
    // The probe sends these calls only from its exit handler.
    let in_python = "import slow, ctypes\nsteps = [b'cuda', b'init', b'k:NANOSECONDS:5']\n\
        ctypes.CDLL('cuda.so').main(3, (ctypes.c_char_p * 3)(*steps))";
    for program in [in_a_child, in_python] {
        let launch = "exec python3 main.py";
        let project = cuda_project(BY_KERNEL, launch, &format!("{launch} # new"));
        project.write("lib/slow.py", SLOW);
        let mut cc = project.command("cc", "-shared -fPIC -o ../lib/cuda.so");
        cc.arg(data_file("cuda/program.c")).arg("-ldl");
        FinishedCommand::from(cc.output().unwrap()).exits(0);
        for (branch, nanoseconds) in [("main", "2000"), ("new", "1000")] {
            let program = program.replace("NANOSECONDS", nanoseconds);
            project.commit(branch, &[("main.py", &program)]);
        }
        run(&project, "compare main new")
            .gives("delta_pct=-50.0 verdict=faster")
            .says(FORKED);
    }
}

#[test]
#[ignore = "needs Python"]
fn nothing_is_left_running_after_a_launch_or_a_signal() {
    let daemon = "import subprocess\nid = subprocess.Popen(['sleep', '999'], start_new_session=True).pid\n\
        print(id, file=open(os.path.dirname(slow.__file__) + '/../daemons', 'a'), flush=True)";
    let project = twice_as_fast("python3 main.py", "", daemon);
    run(&project, "compare main new").says(FORKED);
    assert!(!project.read("daemons").lines().any(is_alive));

    let endless = format!(
        "import slow, time\nwhile True:\n {} time.sleep(0.02)",
        speed("100")
    );
    project.commit("endless", &[("main.py", &endless)]);
    project.write(
        "window.toml",
        format!(
            "ends = 'window'\n{}",
            project
                .read("repo/bench.toml")
                .replace("python3", "python3 -u")
        ),
    );
    for signal in [
        nix::sys::signal::Signal::SIGINT,
        nix::sys::signal::Signal::SIGKILL,
    ] {
        let arguments = "compare endless endless --recipe ../window.toml --json ../r.json";
        project.write("r.json", "");
        let bench = spawn(&mut bench_with_slow(&project, arguments));
        wait_until(|| {
            project.read("r.json").matches("samples\":[{").count() > 1
                && parents(&project).len() == 2
        });
        signal_and_wait(bench, signal);
        wait_until(|| parents(&project).is_empty());
    }
}

#[test]
#[ignore = "needs Python"]
fn a_bisection_keeps_its_parent() {
    let project = twice_as_fast("python3 main.py", "", "");
    let guilty = project.git("rev-parse --short=7 new");
    for number in 0..4 {
        project.commit("new", &[("notes", &number.to_string())]);
    }
    run(&project, "bisect main new").says(&format!("outcome=found commit={}", guilty.trim()));
    assert_eq!(imports(&project), 2);
}

#[test]
#[ignore = "needs Python"]
fn launches_are_forked_on_another_machine_too() {
    let project = twice_as_fast("python3 main.py", "", "");
    project.write("bin/ssh", script("exec sh"));
    let path = format!(
        "{}:{}",
        project.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    for (command, found) in [("compare", FORKED), ("bisect", "outcome=found")] {
        project.write("imports", "");
        let mut bench = bench_with_slow(&project, &format!("{command} main new --on ssh://box"));
        FinishedCommand::from(bench.env("PATH", &path).output().unwrap())
            .exits(0)
            .says(found);
        assert_eq!(imports(&project), 2, "{command}");
        wait_until(|| parents(&project).is_empty());
    }
}

#[test]
#[ignore = "needs Python"]
fn a_command_that_sets_its_own_search_path_is_forked_too() {
    let project = twice_as_fast("env PYTHONPATH={lib} python3 main.py", "", "");
    let recipe = project.git("show main:bench.toml") + "\n[vars]\nlib = ''\n";
    project.write("recipe.toml", recipe);
    let lib = project.quoted_path("lib");
    let arguments = format!("compare main new --recipe ../recipe.toml --set lib={lib}");
    run(&project, &arguments).says(FORKED);
}

#[test]
#[ignore = "needs Python"]
fn a_console_script_is_forked_under_the_commands_own_search_path() {
    // Neither a script that is sourced nor one whose source is run may get a wrapper.
    for start in ["speedy", r#"python3 \"$(which speedy)\""#] {
        let command = format!("bash -c '. activate; PYTHONPATH=$SLOW_LIB:. {start}'");
        let project = twice_as_fast(&command, "", "");
        let python = "import sys; print(sys.executable)";
        let python = project.command("python3", "-c").arg(python).output();
        let python = String::from_utf8(python.unwrap().stdout).unwrap();
        project.write("bin/speedy", format!("#!{python}import main\n"));
        project.write(
            "bin/activate",
            script(&format!("SLOW_LIB={}", project.quoted_path("lib"))),
        );
        let search_path = format!(
            "{}:{}",
            project.path("bin").display(),
            std::env::var("PATH").unwrap()
        );
        let mut bench = project.bench("compare main new");
        FinishedCommand::from(bench.env("PATH", search_path).output().unwrap())
            .gives("delta_pct=+100.0")
            .says(FORKED);
        assert_eq!(imports(&project), 2, "{start}");
    }
}

#[test]
#[ignore = "needs Python"]
fn a_slow_python_that_starts_without_the_hook_gets_a_note() {
    for (seconds, has_a_note) in [(2, true), (0, false)] {
        let program = format!("import json, time\ntime.sleep({seconds})\n{}", speed("100"));
        let project = slow_project("python3 -I main.py", "", &program, &program);
        let ran = run(&project, "compare main new --max-time 1").exits(0);
        let report = ran.stdout.replace("\n    ", " ");
        let note = "not forked, because its Python starts without bench's import hook";
        assert_eq!(report.contains(note), has_a_note, "{report}");
    }
}

#[test]
fn a_slow_program_that_only_reads_python_files_gets_no_note() {
    let command =
        "sh -c 'sleep 2; cat \\\"${PYTHONPATH#*:}/slow.py\\\" >/dev/null; echo speed: 100 H/s'";
    let project = slow_project(command, "", "", "");
    run(&project, "compare main new --max-time 1")
        .gives("a_value=100")
        .never_says("forked");
}
