//! Tests of `bench bisect`. Most use a repository in which each commit prints a speed that the test
//! chose, so the right answer is known.

use crate::fake_cuda::{BY_KERNEL, SPEED, cuda_project};
use crate::support::*;
use nix::sys::signal::Signal;

/// A test repository with a chain of commits, each of which prints a given speed. Every build is
/// logged in the file `log`. A commit with the speed `x` fails to build, one with `0` fails to run,
/// and one whose speed ends in `t` also changes the file `timer`.
pub struct LinearHistory {
    pub project: TestProject,
    /// The commits' short ids, oldest first.
    ids: Vec<String>,
}

impl LinearHistory {
    /// Makes one commit for each of the space-separated speeds.
    pub fn new(speeds: &str) -> LinearHistory {
        LinearHistory::with_recipe_keys("", speeds)
    }

    fn with_recipe_keys(keys: &str, speeds: &str) -> LinearHistory {
        let project = TestProject::new();
        let (log, hold) = (project.quoted_path("log"), project.quoted_path("hold"));
        let build = format!("git rev-parse HEAD >>{log}; ! grep -q x speed");
        // If the file `hold` exists after four builds, the program writes to it and hangs, so that
        // a test can interrupt the search midway. It then reads what other commits' builds wrote,
        // which the recipe has to allow.
        let program = format!(
            "[ ! -e {hold} ] || [ $(wc -l <{log}) -lt 4 ] || {{ echo >{hold}; sleep 60; }}\n\
            read s <speed; [ $s != 0 ] && echo \"speed: $s.000 H/s\""
        );
        project.write(
            "repo/bench.toml",
            format!("{keys}\nshared = [{log}]\nbuild = \"{build}\"\n{RECIPE}"),
        );
        project.write("repo/prog", script(&program));
        let commit = |speed: &str| {
            if speed.ends_with('t') {
                project.write("repo/timer", speed);
            }
            project.commit(
                "main",
                &[("speed", &format!("{}\n", speed.trim_end_matches('t')))],
            )[..7]
                .to_owned()
        };
        let ids = speeds.split(' ').map(commit).collect();
        LinearHistory { project, ids }
    }

    /// Runs this `bench` subcommand over the whole chain of commits.
    pub fn search(&self, command: &str) -> FinishedCommand {
        self.project.run(&format!("{command} {} main", self.ids[0]))
    }

    /// Condenses the `BENCH_BISECT` lines for comparison in a test. Intervals and metric names are
    /// dropped, and each commit id is replaced by the commit's position in the chain.
    #[track_caller]
    fn summarise(&self, ran: FinishedCommand) -> String {
        let ran = ran.exits(0);
        let lines = ran
            .stdout
            .lines()
            .filter_map(|it| it.strip_prefix("BENCH_BISECT outcome="));
        let brief = |line: &str| {
            let kept = line
                .split(' ')
                .filter(|it| !it.starts_with("ci_") && !it.starts_with("metric="));
            Vec::from_iter(kept).join(" ")
        };
        let summary = Vec::from_iter(lines.map(brief)).join("; ");
        self.ids
            .iter()
            .enumerate()
            .fold(summary, |summary, (position, id)| {
                summary.replace(id, &position.to_string())
            })
    }

    #[track_caller]
    fn bisect_summary(&self) -> String {
        self.summarise(self.search("bisect"))
    }

    fn build_count(&self) -> usize {
        self.project.read("log").lines().count()
    }
}

/// Expands `(count, speed)` pairs into a space-separated list of speeds.
fn repeated_speeds(parts: &[(usize, &str)]) -> String {
    Vec::from_iter(parts.iter().flat_map(|(count, speed)| vec![*speed; *count])).join(" ")
}

#[test]
fn a_halving_step_does_not_prime_its_baseline_again() {
    for before in [1, 15] {
        let speeds = repeated_speeds(&[(before, "100"), (16 - before, "80")]);
        let ran = LinearHistory::new(&speeds).search("bisect -v");
        let ran = ran.says("outcome=found");
        let first_launches = |side| {
            let line = format!("revision {side}: a first launch");
            ran.stderr.matches(&line).count()
        };
        // The ends and the survey watch every side.
        assert_eq!(first_launches("A"), 2, "{speeds}");
        assert!(first_launches("B") > 3);
    }
}

#[test]
fn a_single_change_is_found_in_few_builds_and_the_search_is_saved() {
    let history = LinearHistory::new(&repeated_speeds(&[(21, "100"), (11, "80")]));
    let ran = history
        .search("bisect --kernels")
        .says("\"on main\" made it slower");
    assert!(
        ran.stdout.contains("warning: ") && ran.stdout.contains("kernel"),
        "{}",
        ran.stdout
    );
    let again = history.project.run("report last").exits(0);
    assert_eq!(again.last_line(), ran.last_line());
    assert_eq!(
        history.summarise(ran),
        "found commit=21 delta_pct=-20.0 verdict=slower"
    );
    assert!(history.build_count() <= 8, "{}", history.build_count());
    history
        .project
        .run("list")
        .says(&format!("{} made it slower, by 20%.", history.ids[21]));
}

#[test]
fn each_kind_of_history_has_its_outcome() {
    let slope = Vec::from_iter((0..24).map(|it| (1000 + 4 * it).to_string())).join(" ");
    for (speeds, expected) in [
        ("100 100 100 100", "none from=0 to=3 delta_pct=+0.0"),
        ("100 110", "found commit=1 delta_pct=+10.0 verdict=faster"),
        (
            "100 100 200 200 200 200 206 206",
            "found commit=2 delta_pct=+100.0 verdict=faster; found commit=6 delta_pct=+3.0 verdict=faster",
        ),
        (
            "100 100 100 x 0 90 90",
            "range from=2 to=5 delta_pct=-10.0 verdict=slower",
        ),
        (
            "100 100 0 x 100 100 90 90",
            "found commit=6 delta_pct=-10.0 verdict=slower",
        ),
        (&slope, "gradual from=0 to=23 delta_pct=+9.2 verdict=faster"),
    ] {
        assert_eq!(
            LinearHistory::new(speeds).bisect_summary(),
            expected,
            "{speeds}"
        );
    }
}

#[test]
fn the_neighbours_of_a_suspect_are_measured_if_it_is_compiled_for_the_cpu() {
    let project = TestProject::new();
    let recipe = format!("build = 'cp /bin/true tool'\n{RECIPE}");
    let commit = |speed: u32| {
        let program = script(&format!("echo speed: {speed}.000 H/s"));
        project.commit("main", &[("bench.toml", &recipe), ("prog", &program)])[..7].to_owned()
    };
    // Halving ends on the fifth commit, and passes over the sixth, which undoes its change.
    let ids = [100, 100, 100, 100, 80, 100, 80, 80, 80].map(commit);
    let ran = project.run("bisect main~8").exits(0);
    ran.says(&format!("commit={} delta_pct=+25.0", ids[5]));
}

#[test]
fn a_commit_that_changes_the_timer_is_undecided() {
    let history =
        LinearHistory::with_recipe_keys("timer_files = ['timer']", "100 100 200t 200 200 220 220");
    assert_eq!(
        history.bisect_summary(),
        "undecided from=1 to=2 delta_pct=+100.0 reason=timer; found commit=5 delta_pct=+10.0 verdict=faster"
    );
}

#[test]
fn into_merges_finds_the_commit_inside_a_merged_branch() {
    let mut history = LinearHistory::new("100 100");
    let project = &history.project;
    for speed in ["100\n", "50\n", "50\n"] {
        history
            .ids
            .push(project.commit("topic", &[("speed", speed)])[..7].to_owned());
    }
    project.commit("main", &[("other", "")]);
    project.git("merge -q --no-ff topic -m '<b>$(x)|'");
    history.ids.push(project.git("rev-parse --short=7 HEAD"));
    assert_eq!(
        history.summarise(history.search("bisect").says("--into-merges")),
        "found commit=5 delta_pct=-50.0 verdict=slower"
    );
    assert_eq!(
        history.summarise(
            history
                .search("bisect --into-merges")
                .never_says("does not account")
        ),
        "found commit=3 delta_pct=-50.0 verdict=slower merge=5"
    );
    for format in ["html", "markdown"] {
        project
            .run(&format!("report last --format {format}"))
            .exits(0)
            .says("$(x)")
            .never_says("<b>$");
    }
}

#[test]
fn an_interrupted_search_resumes_without_building_again() {
    for how in [Signal::SIGINT, Signal::SIGKILL] {
        let history = LinearHistory::new(&repeated_speeds(&[(11, "100"), (5, "120")]));
        history.project.write("hold", "");
        let child = spawn(&mut history.project.bench(&format!("bisect {}", history.ids[0])));
        wait_until(|| history.project.read("hold") == "\n");
        let ended = signal_and_wait(child, how).never_says("BENCH_BISECT");
        if how == Signal::SIGINT {
            ended.exits(130).says("Partial").says("+20.0%");
        }
        std::fs::remove_file(history.project.path("hold")).unwrap();
        let ran = history
            .project
            .run(&format!("bisect {}", history.ids[0]))
            .says("going on from");
        assert_eq!(
            history.summarise(ran),
            "found commit=11 delta_pct=+20.0 verdict=faster"
        );
        let log = history.project.read("log");
        assert_eq!(
            std::collections::BTreeSet::from_iter(log.lines()).len(),
            history.build_count()
        );
    }
}

#[test]
fn too_little_time_is_undecided() {
    let history = LinearHistory::new(&repeated_speeds(&[(11, "100"), (5, "120")]));
    let summary = history.summarise(
        history
            .search("bisect --max-time 0.001s")
            .says("the same command goes on"),
    );
    assert!(
        summary.starts_with("undecided from=0 to=15 delta_pct=+20.0 reason=time"),
        "{summary}"
    );
}

#[test]
fn a_search_that_ran_out_of_time_keeps_its_record_when_another_goes_on_from_it() {
    let history = LinearHistory::new(&repeated_speeds(&[(2, "100"), (2, "120")]));
    let first = history.search("bisect --max-time 0.001s");
    let saved = first.stderr.rsplit_once("record saved: ").unwrap().1;
    let read = || std::fs::read_to_string(saved.lines().next().unwrap()).unwrap();
    let before = read();
    history.search("bisect").says("outcome=found");
    assert!(read() == before);
}

#[test]
fn a_merge_is_blamed_itself_if_its_branch_does_not_explain_the_change() {
    let mut history = LinearHistory::new("100 100");
    let project = &history.project;
    project.commit("topic", &[("idle", "")]);
    project.commit("main", &[("other", "")]);
    project.git("merge -q --no-ff --no-commit topic");
    project.write("repo/speed", "50\n");
    project.git("commit -qam merge");
    history.ids.push(project.git("rev-parse --short=7 HEAD"));
    let ran = history.search("bisect --into-merges");
    assert_eq!(
        history.summarise(ran.says("its branch does not account for")),
        "found commit=2 delta_pct=-50.0 verdict=slower"
    );
}

#[test]
fn a_row_of_a_suite_is_chosen_by_name_or_by_its_change() {
    let project = TestProject::new();
    let recipe = "run = 'cat rows'\n[[metric]]\npattern = '(?P<name>\\w+): (?P<value>\\S+) (?P<unit>\\S+)'\n";
    let commit = |(sum, sort): (u32, u32)| {
        let rows = format!("sum: {sum}.000 ms\nsort: {sort}.000 ms\n");
        project.commit("main", &[("bench.toml", recipe), ("rows", &rows)])[..7].to_owned()
    };
    let ids = [(10, 10), (11, 10), (11, 10), (11, 20)].map(commit);
    project
        .run("bisect main~3")
        .says(&format!("outcome=found commit={}", ids[3]))
        .says("led by sum");
    project
        .run("bisect main~3..main --metric sum")
        .says(&format!("outcome=found commit={}", ids[1]));
    project
        .run("bisect main~3 --metric s")
        .exits(2)
        .says("they are: sum, sort");
}

#[test]
fn kernel_times_are_bisected_and_the_kernel_is_named() {
    let side =
        |microseconds: u32| format!("cuda init heavy:{microseconds}000:5 light:1000:5 {SPEED}");
    let project = cuda_project(BY_KERNEL, &side(100), &side(150));
    let culprit = &project.git("rev-parse --short=7 new");
    project.commit("new", &[]);
    project
        .run("bisect main new --kernels")
        .says(&format!("outcome=found commit={culprit} delta_pct=+50.0"))
        .says("metric=heavy")
        .says("light");
}

#[test]
fn what_cannot_be_searched_is_refused() {
    let history = LinearHistory::new("x 100 100");
    history.project.git("branch aside main~1");
    history.project.commit("aside", &[("other", "")]);
    for (arguments, cause) in [
        ("bisect main main", "same commit"),
        ("bisect main main~1", "older one first"),
        ("bisect aside main", "does not descend"),
        ("bisect main .", "working tree"),
        ("history main~1 main --points 1", "--points"),
        ("bisect main~1 main --fail-if-slower 1", "bench compare"),
    ] {
        history.project.run(arguments).refuses(cause);
    }
    history.search("bisect").fails("both ends must work");
}

#[test]
fn a_search_of_format_1_still_opens() {
    let file = data_file("search-format-1/bisection.json");
    let project = TestProject::new();
    project.write(
        "pasted",
        format!(
            "See:\r\n```json\r\n{}\r\n```",
            std::fs::read_to_string(&file).unwrap()
        ),
    );
    let ran = project
        .run(&format!("report '{}'", file.display()))
        .exits(0);
    assert_eq!(project.run("report ../pasted").stdout, ran.stdout);
    ran.says("outcome=range")
        .says("delta_pct=-10.0")
        .says("outcome=found")
        .says("stepped round");
}
