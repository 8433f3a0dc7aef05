//! Tests with the kinds of git checkout that users really have: shallow and partial clones,
//! worktrees, and local copies of refs that have since moved. They also check that no candidate can
//! alter an overlay, and that no output overwrites a file of git's.

use crate::support::*;

/// A build that fails unless git works in its tree, and finds it clean.
pub const ASKS_GIT: &str = "build = '''git diff-index --quiet HEAD; git diff --quiet; git log -1; \
    test -z \"$(git status --porcelain)\"; git archive HEAD >/dev/null; \
    test $(git describe --always --dirty) = $(git rev-parse --short HEAD)'''";

fn program_printing(speed: u32) -> String {
    script(&format!("echo 'speed: {speed} H/s'"))
}

/// Creates a project whose `main` prints 100 and whose `new` prints 200, and clones it into the
/// folder `clone` with these `git clone` flags.
fn project_with_clone(flags: &str) -> TestProject {
    let project = TestProject::without_spaces();
    project.commit(
        "main",
        &[("bench.toml", RECIPE), ("prog", &program_printing(100))],
    );
    project.commit("new", &[("prog", &program_printing(200))]);
    project.git("config uploadpack.allowFilter true");
    project.git(&format!(
        "clone -q {flags} file://{} ../clone",
        project.path("repo").display()
    ));
    project
}

fn compare_in_clone(project: &TestProject, revisions: &str) -> FinishedCommand {
    project.run(&format!("compare {revisions} --repeats 1 --repo ../clone"))
}

#[test]
fn a_build_can_ask_git_for_its_version_but_sees_no_credentials_or_branches() {
    let build = "git diff-index --quiet HEAD; git describe --tags --dirty > version; git rev-list --count HEAD > count; \
                 ! grep -r SEKRET .git; test -z \"$(git remote; git branch --list main new)\"";
    let program = "test ! -e .git; echo \"speed: $(cut -d- -f1 version)$(cat count) H/s\"";
    let project =
        TestProject::with_two_programs(&format!("build = '''{build}'''"), program, program);
    project.git("config http.extraheader 'Authorization: SEKRET'");
    project.git("tag -a -m first 1 main");
    project
        .compare("--repeats 1")
        .gives("a_value=11 b_value=12");
    project.git("tag 2 new");
    project
        .compare("--repeats 1")
        .gives("a_value=11 b_value=22")
        .says("already built");
    project.git("worktree add -q ../worktree main");
    project
        .compare("--repeats 1 --repo ../worktree")
        .gives("a_value=11 b_value=22");
}

#[test]
fn git_in_a_build_has_its_own_copy_of_a_large_file_whether_loose_or_packed() {
    let build = ASKS_GIT.replace(
        "git log -1;",
        "git show HEAD:large | cmp - large; test ! -e .git/objects/info/alternates; \
         test -z \"$(find .git -type f -links +1)\"; git ls-files -v | grep -x 'h large';",
    );
    let program = "echo speed: $(wc -c <large) H/s";
    let project = TestProject::with_two_programs(&build, program, program);
    project.commit("new", &[("large", &"0123456789".repeat(300_000))]);
    for _ in 0..2 {
        project
            .run("compare new new --repeats 1 --force")
            .gives("a_value=3000000");
        project.git("gc -q");
    }
}

#[test]
fn a_partial_or_shallow_clone_gets_the_rest_from_its_origin() {
    for flags in [
        "--filter=blob:none",
        "--filter=tree:0",
        "--depth 1",
        "--single-branch",
    ] {
        for revisions in ["main new", "HEAD~1 HEAD", "origin/main HEAD"] {
            compare_in_clone(&project_with_clone(flags), revisions)
                .gives("a_value=100 b_value=200");
        }
    }
}

#[test]
fn a_shallow_clone_builds_with_the_history_that_it_has() {
    let project = project_with_clone("--depth 1");
    compare_in_clone(
        &project,
        "HEAD HEAD --build 'test $(git rev-list --count HEAD) = 1'",
    )
    .gives("a_value=200");
}

#[test]
fn a_clones_stale_copy_of_a_rewritten_or_deleted_ref_is_not_used() {
    let project = project_with_clone("-b main");
    project.git("update-ref refs/pull/7/head new");
    project.git("-C ../clone fetch -q origin refs/pull/7/head:refs/pull/7/head");
    project.git("reset -q --hard main");
    project.commit("new", &[("prog", &program_printing(300))]);
    project.git("update-ref refs/pull/7/head new");
    for spelling in [
        "new",
        "origin/new",
        "refs/remotes/origin/new",
        "pr/7",
        "refs/pull/7/head",
    ] {
        compare_in_clone(&project, &format!("main {spelling}")).gives("b_value=300");
    }
    project.git("branch -m new newer");
    compare_in_clone(&project, "main origin/new").fails("is gone from the origin");
    std::fs::rename(project.path("repo/.git"), project.path("away")).unwrap();
    compare_in_clone(&project, "main origin/new")
        .gives("b_value=200")
        .says("unchecked");
}

#[test]
fn a_mirror_follows_renames_and_every_spelling_of_a_hidden_ref() {
    let project = project_with_clone("");
    let url = format!("file://{}", project.path("repo").display());
    let compare =
        |name: &str| project.run(&format!("compare main {name} --repeats 1 --repo {url}"));
    for (old, new) in [("new", "fix"), ("fix", "fix/x"), ("fix/x", "fix")] {
        project.git(&format!("branch -m {old} {new}"));
        compare(new).gives("b_value=200");
        compare(old).fails("there is no revision");
    }
    for hidden in ["refs/pull/3/merge", "refs/merge-requests/3/head"] {
        for (branch, speed) in [("fix", "b_value=200"), ("main", "b_value=100")] {
            project.git(&format!("update-ref {hidden} {branch}"));
            compare(hidden).gives(speed);
            compare(&hidden["refs/".len()..]).gives(speed);
        }
        project.git(&format!("update-ref -d {hidden}"));
        compare(hidden).fails("there is no revision");
    }
}

#[test]
fn an_overlay_folder_comes_from_a_and_never_from_a_candidate() {
    let project = TestProject::new();
    let recipe = format!(
        "overlay = ['harness']\n{}",
        RECIPE.replace("./prog", "sh harness/run")
    );
    project.commit("bare", &[("bench.toml", &recipe), ("speed", "100")]);
    project.commit("main", &[("harness/run", "echo speed: $(cat speed) H/s")]);
    project.commit(
        "new",
        &[("harness/run", "echo speed: 900 H/s"), ("speed", "50")],
    );
    project
        .compare("--repeats 1")
        .gives("a_value=100 b_value=50");
    project
        .run("compare bare new")
        .refuses("comes with a candidate");
}

#[test]
fn the_advice_for_a_sha256_repository_works() {
    let project = TestProject::without_spaces();
    std::fs::remove_dir_all(project.path("repo/.git")).unwrap();
    project.git("init -q -b main --object-format=sha256");
    project.commit(
        "main",
        &[("bench.toml", RECIPE), ("prog", &program_printing(100))],
    );
    let refusal = project.run("compare main main").refuses("SHA-256").stderr;
    let advice = refusal
        .split_once("--repo: ")
        .unwrap()
        .1
        .replace("COPY", "../copy");
    FinishedCommand::from(project.command("sh", "-ec").arg(advice).output().unwrap()).exits(0);
    project
        .run("compare main main --repeats 1 --repo ../copy")
        .gives("a_value=100");
}

#[test]
fn no_spelling_of_a_rewritten_ref_gives_its_old_commit() {
    let project = project_with_clone("");
    project.git("update-ref refs/pull/1/head new");
    let in_clone = |arguments: &str| project.git(&format!("-C ../clone {arguments}"));
    in_clone("fetch -q origin pull/1/head:pr/1 pull/1/head:refs/remotes/origin/pr/1");
    in_clone(&format!(
        "remote add -f upstream {}",
        project.quoted_path("repo")
    ));
    project.git("reset -q --hard main");
    project.commit("new", &[("prog", &program_printing(50))]);
    project.git("update-ref refs/pull/1/head new");
    for spelling in ["new@{u}", "@{upstream}^0", "origin/pr/1"] {
        compare_in_clone(&project, &format!("main {spelling}")).gives("b_value=50");
    }
    compare_in_clone(&project, "main upstream/new").fails("git fetch upstream");
    compare_in_clone(&project, "main pr/1").refuses("give heads/pr/1");
    compare_in_clone(&project, "main heads/pr/1").gives("b_value=200");
}

#[test]
fn a_candidate_adds_nothing_to_an_overlay_and_no_input_hides_its_change() {
    let program = "echo speed: $(cat harness/speed 2>/dev/null || cat data/speed) H/s";
    let project = TestProject::new();
    let recipe = format!("overlay = ['harness']\n{RECIPE}");
    let files = [
        ("bench.toml", &*recipe),
        ("prog", &script(program)),
        ("harness/run", ""),
        ("data/speed", "100"),
    ];
    project.commit("main", &files);
    project.commit("new", &[("harness/speed", "999"), ("data/speed", "50")]);
    project
        .compare("--repeats 1")
        .gives("a_value=100 b_value=50");
    project.write("repo/inputs.toml", format!("inputs = ['data']\n{RECIPE}"));
    project
        .compare("--recipe inputs.toml")
        .refuses("would hide data/speed");
}

#[test]
fn a_path_into_the_checkout_or_its_worktrees_leads_to_the_side() {
    let project = project_with_clone("");
    let repo = project.path("repo").display().to_string();
    project.write("repo/untracked", "");
    let run = format!("sh -c \"test -e {repo}/untracked && {repo}/prog\"");
    project.write("absolute.toml", RECIPE.replace("./prog", &run));
    project
        .compare("--repeats 1 --recipe ../absolute.toml")
        .gives("a_value=100 b_value=200");

    project.git("worktree add -q --detach ../worktree");
    project.write("by-name.toml", RECIPE.replace("./prog", "prog"));
    let path = format!("{repo}:{}", std::env::var("PATH").unwrap());
    project
        .run_with_env(
            "compare main new --repeats 1 --repo ../worktree --recipe ../by-name.toml",
            &[("PATH", &path)],
        )
        .gives("a_value=100 b_value=200");
}

#[test]
fn no_output_overwrites_a_file_in_the_git_folder_or_the_bundle() {
    let project = project_with_clone("");
    project
        .compare("--json .git/HEAD")
        .refuses("which is git's");
    project.run("prepare main new --workdir ../bundle").exits(0);
    project
        .run("run --json ../bundle/b/tree/prog")
        .refuses("would overwrite");
    project
        .run("run --repeats 1 --json ../bundle/record.json")
        .gives("b_value=200");
}
