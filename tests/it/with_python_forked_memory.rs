//! Tests that the memory and the garbage collector that a launch gets from its parent do not change its readings.
#![cfg(target_os = "linux")]

use crate::slow_imports::*;
use crate::support::*;

/// The end of the module `slow`. It has 36 MB of objects, 128 MiB that no launch writes to, and 512 MiB
/// that are only reserved.
const LARGE: &str = "import gc, mmap, resource\nID, KEPT = os.getpid(), [[] for _ in range(500_000)]\n\
    TABLE, RESERVED = bytearray(b'x') * (1 << 27), mmap.mmap(-1, 1 << 29, flags=mmap.MAP_PRIVATE)\n\
    def faults_in(work):\n before = resource.getrusage(0).ru_minflt\n work()\n \
    return resource.getrusage(0).ru_minflt - before\n\
    def mebibytes(kind): return int(open('/proc/self/smaps_rollup').read().split(kind)[1].split()[0]) >> 10";

/// Returns a project whose sides read 100 and 200, less the number of thousands of page faults in `work`.
fn project_that_counts_faults(work: &str, after: &str) -> TestProject {
    let [a, b] = [100, 200].map(|it| {
        let result = speed(&format!("{it} - slow.faults_in(lambda: {work}) // 1000"));
        format!("import gc, os, slow, sys\nnumber = slow.launch_number()\n{result}{after}")
    });
    slow_project("python3 -u main.py", LARGE, &a, &b)
}

#[track_caller]
fn assert_no_measured_launch_copies(project: &TestProject) {
    run(project, "compare main new")
        .gives("a_value=100 b_value=200 a_spread_pct=0.0 b_spread_pct=0.0")
        .says(FORKED);
}

#[test]
#[ignore = "needs Python"]
fn only_what_the_program_writes_to_is_copied_in_advance() {
    let check = "assert slow.ID == os.getpid() or slow.mebibytes('Private_Dirty:') < 100";
    assert_no_measured_launch_copies(&project_that_counts_faults("gc.collect()", check));
}

#[test]
#[ignore = "needs Python"]
fn a_measured_launch_that_writes_to_other_pages_is_repeated() {
    let to_new_pages =
        "[slow.TABLE.__setitem__((number % 16 << 23) + (it << 12), 0) for it in range(2048)]";
    for work in ["number > 4 and gc.collect()", to_new_pages] {
        assert_no_measured_launch_copies(&project_that_counts_faults(work, ""));
    }
}

#[test]
#[ignore = "needs Python"]
fn all_that_is_in_use_is_copied_if_a_launch_cannot_say_what_it_wrote_to() {
    let leaves_a_child = "if not os.fork(): os.closerange(0, 3); slow.time.sleep(99)";
    for end in ["os._exit(0)", leaves_a_child] {
        let after = format!("assert slow.mebibytes('Rss:') < 400\n{end}");
        assert_no_measured_launch_copies(&project_that_counts_faults("gc.collect()", &after));
    }
}

#[test]
#[ignore = "needs Python"]
fn each_launch_has_another_layout_of_the_heap() {
    let module =
        "import ctypes\nmalloc = ctypes.CDLL(None).malloc\nmalloc.restype = ctypes.c_void_p";
    let note = "blocks = [slow.malloc(1 << 10 + it % 7) for it in range(70)]\n\
        print(blocks, file=open(os.path.dirname(slow.__file__) + '/../layouts', 'a'), flush=True)";
    let project = twice_as_fast("python3 main.py", module, note);
    for _ in 0..4 {
        run(&project, "compare main new --keep-warm 1m").says(FORKED);
    }
    run(&project, "clean").exits(0);
    let layouts = project.read("layouts");
    let distinct = std::collections::HashSet::<_>::from_iter(layouts.lines());
    // Now and then a launch allocates next to nothing in advance.
    assert!(distinct.len() + 2 >= layouts.lines().count(), "{layouts}");
}

#[test]
#[ignore = "needs Python"]
fn launches_that_may_lock_no_memory_are_not_forked() {
    let project = twice_as_fast("python3 main.py", "", "");
    let mut bench = bench_with_slow(&project, "compare main new");
    let forbid_locking = || {
        const CAP_IPC_LOCK: u64 = 14;
        let nothing = nix::libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: Both are plain system calls. The second fails only for a user who lacks the capability.
        unsafe {
            nix::libc::setrlimit(nix::libc::RLIMIT_MEMLOCK, &nothing);
            nix::libc::prctl(nix::libc::PR_CAPBSET_DROP, CAP_IPC_LOCK);
        }
        Ok(())
    };
    // SAFETY: The closure allocates nothing and takes no lock.
    unsafe { std::os::unix::process::CommandExt::pre_exec(&mut bench, forbid_locking) };
    FinishedCommand::from(bench.output().unwrap())
        .gives("delta_pct=+100.0")
        .says("raise `ulimit -l`")
        .never_says(FORKED);
}

/// Returns a project whose sides first run these statements. B reads 200, but 50 if it is forked and
/// `differs_when_forked`.
fn project_that_collects([a, b]: [&str; 2], differs_when_forked: u8) -> TestProject {
    let of_b = format!("200 - 150 * {differs_when_forked} * (slow.ID != os.getpid())");
    let [a, b] = [(a, "100"), (b, &of_b)]
        .map(|(work, value)| format!("import atexit, gc, os, slow\n{work}\n{}", speed(value)));
    slow_project("python3 -u main.py", "ID = os.getpid()", &a, &b)
}

/// These reach a full collection, and only young ones.
const MANY_OBJECTS: &str = "kept = [[] for _ in range(500_000)]";
const FEW_OBJECTS: &str = "kept = [[] for _ in range(20_000)]";

#[test]
#[ignore = "needs Python"]
fn a_candidate_that_meets_the_collector_otherwise_when_forked_is_measured_plain() {
    let after_a_request = format!("gc.collect()\n{MANY_OBJECTS}");
    let ends_abruptly = format!("{MANY_OBJECTS}\natexit.register(os._exit, 0)");
    for work in [
        [MANY_OBJECTS; 2],
        [&after_a_request; 2].map(String::as_str),
        ["", &ends_abruptly],
        ["", "gc.freeze(); gc.unfreeze()"],
        ["", FEW_OBJECTS],
        [FEW_OBJECTS, ""],
    ] {
        run(&project_that_collects(work, 1), "compare main new")
            .gives("a_value=100 b_value=200 verdict=faster")
            .says("B's `speed` was 4.00 times worse than in a plain launch, perhaps because Python's garbage")
            .never_says(FORKED);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_bisection_makes_no_plain_launch_while_it_only_steers() {
    let project = project_that_collects([MANY_OBJECTS; 2], 0);
    for number in 0..4 {
        project.commit("new", &[("notes", &number.to_string())]);
    }
    let ran = run(&project, "bisect main new").says("outcome=found");
    let (_, later) = ran.stderr.split_once("seems to lie within").unwrap();
    let (halving, survey) = later.split_once("checking that on fresh").unwrap();
    let check = "a plain launch, to check the forked ones against, since its garbage collector";
    assert!(
        !halving.contains(check) && survey.contains(check),
        "{}",
        ran.stderr
    );
}

#[test]
#[ignore = "needs Python"]
fn sides_that_allocate_alike_and_collect_only_on_request_share_one_plain_launch() {
    let on_request =
        "assert gc.isenabled(); gc.collect(); assert gc.collect() == gc.collect(0) == 0";
    for (work, plain_launches) in [
        ([on_request; 2], 1),
        ([FEW_OBJECTS; 2], 1),
        ([MANY_OBJECTS; 2], 2),
    ] {
        let project = project_that_collects(work, 0);
        run(&project, "compare main new")
            .gives("delta_pct=+100.0")
            .says(FORKED);
        assert_eq!(imports(&project), plain_launches + 1, "{work:?}");
    }
}
