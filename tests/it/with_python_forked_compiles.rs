//! Tests which compiling a run with forked launches is spared, and that none of it is being timed.
#![cfg(target_os = "linux")]

use crate::fake_cuda::cuda_project;
use crate::slow_imports::*;
use crate::support::*;

#[test]
#[ignore = "needs Python"]
fn without_bytecode_files_only_modules_that_may_be_timed_are_compiled_in_each_launch() {
    let before = "import sys, time\nlog = open(os.path.dirname(slow.__file__) + '/../compiled', 'a', 1)\n\
        sys.addaudithook(lambda event, it: event == 'compile' and print(it[1], file=log))\n\
        import early\ntime.perf_counter()\nimport timed";
    let program = format!("import slow, os\n{before}\n{}", speed("early.SPEED"));
    let project = slow_project("python3 -B main.py", "", &program, &program);
    for (branch, value) in [("old", 100), ("newer", 200)] {
        let early = format!("SPEED = {value}");
        project.commit(branch, &[("early.py", &early), ("timed.py", "")]);
    }
    run(&project, "compare old newer")
        .gives("delta_pct=+100.0")
        .says(FORKED);
    let compiled = project.read("compiled");
    let counts = ["early", "timed"].map(|it| compiled.matches(&format!("a/tree/{it}.py")).count());
    // The first two launches are the plain one and the watched one.
    assert_eq!(counts, [2, 6]);
}

#[test]
#[ignore = "needs Python"]
fn without_bytecode_files_an_installed_module_is_compiled_again_only_when_it_changes() {
    let notes_compiles = "import sys\nlog = open(os.path.dirname(__file__) + '/../compiled', 'a', 1)\n\
        sys.addaudithook(lambda event, it: event == 'compile' and print(it[1], file=log))\nimport inner";
    let [a, b] =
        [100, 200].map(|it| format!("import slow\n{}", speed(&format!("{it} * slow.inner.N"))));
    let project = slow_project("python3 -B main.py", notes_compiles, &a, &b);
    let is_compiled = |source: &str, options: &str, result: &str| {
        project.write("lib/inner.py", source);
        project.write("compiled", "");
        run(&project, &format!("compare main new {options}")).gives(result);
        project.read("compiled").contains("lib/inner.py")
    };
    assert!(is_compiled("N = 1", "", "a_value=100"));
    assert!(!is_compiled("N = 1", "", "a_value=100"));
    assert!(is_compiled("N = 1", "--no-fork --repeats 2", "a_value=100"));
    assert!(is_compiled("N = 3", "", "a_value=300"));
    project.run("clean --yes").exits(0);
    assert!(is_compiled("N = 3", "", "a_value=300"));
    project.run("clean --yes").exits(0);
    run(&project, "init --force -- python3 -B main.py").exits(0);
    assert!(!is_compiled("N = 3", "--recipe bench.toml", "a_value=300"));
    assert!(!project.path("lib/__pycache__").exists());
}

#[test]
#[ignore = "needs Python"]
fn torch_compile_gets_no_workers_once_a_side_is_warm() {
    let before = "import torch\nprint(os.environ.get('TORCHINDUCTOR_COMPILE_THREADS'), \
        file=open(os.path.dirname(slow.__file__) + '/../threads', 'a'))";
    let project = twice_as_fast("python3 main.py", "", before);
    project.write("lib/torch.py", "");
    run(&project, "compare main new").says(FORKED);
    let threads = project.read("threads");
    assert_eq!(
        Vec::from_iter(threads.lines().take(5)),
        ["None", "1", "None", "1", "1"]
    );
}

#[test]
#[ignore = "needs Python"]
fn sides_that_compile_for_long_still_do_so_side_by_side_once_there_is_a_parent() {
    for (compile_seconds, starts_together) in [(2, true), (0, false)] {
        let launch = "exec python3 main.py";
        let recipe = format!("gpu = 'cuda'\n{RECIPE}");
        let project = cuda_project(&recipe, launch, &format!("{launch} # new"));
        project.write("lib/slow.py", SLOW);
        let program = |value: &str| {
            format!(
                "import slow, os\nos.system('cuda init; [ -e cache ] || sleep {compile_seconds}; touch cache; cuda init k:1')\n{}",
                speed(value)
            )
        };
        project.commit("main", &[("main.py", &program("100"))]);
        for (number, value) in ["100", "100", "200", "200"].into_iter().enumerate() {
            let program = format!("{}# {number}", program(value));
            project.commit("main", &[("main.py", &program)]);
        }
        let guilty = project.git("rev-parse --short=7 main~1");
        let ran = run(&project, "bisect main~4 main --skip-gpu-check");
        let ran = ran.says(&format!("outcome=found commit={}", guilty.trim()));
        let after_the_parent = ran.stderr.split_once("launches are forked").unwrap().1;
        let has_started_together = after_the_parent.contains("launches side by side");
        assert_eq!(has_started_together, starts_together, "{}", ran.stderr);
    }
}
