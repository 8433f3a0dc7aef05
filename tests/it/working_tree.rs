//! Tests of `.` as a side, which measures the working tree with its uncommitted changes. bench must
//! take a snapshot of the files as they are on disk, and must not modify the user's checkout.

use crate::support::*;

/// Creates a project whose speed is the sum of the numbers in all its `.n` files, so that the speed
/// shows which files a side contains. The committed files add up to 15.
fn summing_project() -> TestProject {
    let project = TestProject::new();
    let program = script(
        "find -L . -name '*.n' | xargs awk '{ all += $1 } END { print \"speed:\", all, \"H/s\" }'",
    );
    let files = [
        ("bench.toml", RECIPE),
        ("prog", &program),
        (".gitignore", "ignored*"),
        ("a.n", "1"),
        ("d/b.n", "2"),
        ("d.n", "4"),
        ("gone.n", "8"),
    ];
    project.commit("main", &files);
    project
}

pub fn modification_times(
    project: &TestProject,
) -> Vec<(std::path::PathBuf, std::time::SystemTime)> {
    let entries = walkdir::WalkDir::new(project.path("repo"))
        .sort_by_file_name()
        .into_iter()
        .flatten();
    entries
        .map(|it| {
            (
                it.path().to_owned(),
                it.metadata().unwrap().modified().unwrap(),
            )
        })
        .collect()
}

#[test]
fn every_kind_of_change_is_taken_and_nothing_is_touched() {
    let project = summing_project();
    project
        .run("compare")
        .exits(2)
        .says("nothing has changed since HEAD");
    project
        .run("compare main . --repeats 1")
        .gives("b_value=15")
        .says("nothing in the working tree has changed");

    for (file, number) in [("a.n", "100"), ("staged.n", "1000"), ("d/b.n", "20")] {
        project.write(&format!("repo/{file}"), number);
    }
    project.git("add a.n staged.n");
    project.git("update-index --assume-unchanged d/b.n");
    for (file, number) in [
        ("a.n", "300"),
        ("new/deep/c.n", "10000"),
        ("ignored.n", "500000"),
    ] {
        project.write(&format!("repo/{file}"), number);
    }
    std::fs::remove_file(project.path("repo/gone.n")).unwrap();
    std::os::unix::fs::symlink("d.n", project.path("repo/link.n")).unwrap();
    let before = modification_times(&project);
    let ran = project
        .run("compare --repeats 1")
        .gives("a_value=15 b_value=11328")
        .never_says("take no part");
    assert_eq!(modification_times(&project), before);

    let snapshot = ran.field_by_metric("b");
    assert_eq!(
        project
            .run("compare HEAD . --repeats 1")
            .says("already built")
            .field_by_metric("b"),
        snapshot
    );
    project.write("repo/a.n", "301");
    assert_ne!(
        project
            .run("compare --repeats 1")
            .gives("b_value=11329")
            .field_by_metric("b"),
        snapshot
    );
    assert_eq!(std::fs::read_dir(project.path("tmp")).unwrap().count(), 0);
}

#[test]
fn edits_during_a_run_do_not_reach_it() {
    let project = summing_project();
    project.write("repo/a.n", "100");
    // A's build waits for the edit, so B is exported and built after it.
    let build = format!(
        "touch {}; until test -e {}; do sleep 0.02; done; git describe --always",
        project.quoted_path("building"),
        project.quoted_path("edited")
    );
    let child = spawn(
        project
            .bench("compare --repeats 1")
            .env("BENCH_BUILD", build),
    );
    wait_until(|| project.path("building").exists());
    project.write("repo/a.n", "900");
    project.write("edited", "");
    FinishedCommand::from(child.wait_with_output().unwrap()).gives("b_value=114");
    assert_eq!(project.read("repo/a.n"), "900");
}

#[test]
fn the_recipe_is_the_users_uncommitted_one_which_a_gate_must_name() {
    let project = summing_project();
    project.write(
        "repo/bench.toml",
        RECIPE.replace("./prog", "echo speed: 1 H/s"),
    );
    project
        .run("compare --repeats 1")
        .gives("b_value=1")
        .says("with your uncommitted changes");
    let gate = "compare --repeats 2 --fail-if-slower 3";
    project.run(gate).refuses("--recipe");
    project
        .run(&format!("{gate} --recipe bench.toml"))
        .says("b_value=1 ");
    project.run("compare . main --repeats 1").gives("b_value=1");

    project.git("rm -qf bench.toml");
    project.commit("main", &[]);
    project.write("repo/bench.toml", format!("inputs = ['data']\n{RECIPE}"));
    project.write("repo/data/set.n", "100");
    project.run("compare").exits(2).says("nothing has changed");
    project.write("repo/a.n", "2");
    project
        .run("compare --repeats 1")
        .gives("a_value=115 b_value=116");
}

#[test]
fn a_submodules_changes_and_a_conflict_are_taken_as_they_are_on_disk() {
    let (project, library) = (summing_project(), TestProject::new());
    library.commit("main", &[("lib.n", "100")]);
    project.git(&format!(
        "-c protocol.file.allow=always submodule add -q {} lib",
        library.quoted_path("repo")
    ));
    project.commit("main", &[]);
    project.run("compare").exits(2).says("nothing has changed");
    project.write("repo/lib/lib.n", "200");
    project.write("repo/lib/more.n", "1000");
    project
        .run("compare --repeats 1")
        .gives("a_value=115 b_value=1215");

    std::fs::remove_file(project.path("repo/lib/.git")).unwrap();
    project.run("compare").refuses("git rm --cached");

    let project = summing_project();
    project.commit("other", &[("a.n", "2")]);
    project.commit("main", &[("a.n", "3")]);
    assert!(
        !project
            .command("git", "merge other")
            .output()
            .unwrap()
            .status
            .success()
    );
    project.write("repo/a.n", "50");
    project
        .run("compare --repeats 1")
        .gives("a_value=17 b_value=64");
}

#[test]
fn a_sparse_checkout_keeps_the_files_that_it_leaves_out() {
    let project = summing_project();
    project.git("sparse-checkout set --sparse-index nowhere");
    project.write("repo/a.n", "101");
    project
        .run("compare --repeats 1")
        .gives("a_value=15 b_value=115");
}

#[test]
fn what_the_user_built_before_an_edit_is_built_again() {
    for is_committed in [false, true] {
        let project = summing_project();
        project.commit(
            "main",
            &[
                ("Makefile", "made.n: source\n\tcp source made.n\n"),
                ("source", "100"),
            ],
        );
        project.write("repo/made.n", "100");
        if is_committed {
            project.commit("main", &[]);
        }
        project.write("repo/source", "200");
        project
            .run("compare --repeats 1")
            .gives("a_value=115 b_value=215");
    }
}

#[test]
fn git_decides_what_is_ignored_but_not_how_an_edited_file_is_stored() {
    let project = summing_project();
    project.git("config filter.tenfold.clean \"sed 's/$/0/'\"");
    std::os::unix::fs::symlink(project.path("repo/a.n"), project.path("repo/d/link.n")).unwrap();
    project.commit(
        "main",
        &[
            (".gitattributes", "f.n filter=tenfold"),
            ("f.n", "10"),
            ("x/y.txt", ""),
        ],
    );
    for (file, text) in [
        ("f.n", "20"),
        ("a.n", "2"),
        ("d/.gitignore", "!ignored.n"),
        ("d/ignored.n", "1000"),
    ] {
        project.write(&format!("repo/{file}"), text);
    }
    std::fs::rename(project.path("repo/x"), project.path("repo/z")).unwrap();
    std::os::unix::fs::symlink("z", project.path("repo/x")).unwrap();
    for _ in 0..2 {
        project
            .run("compare --repeats 1 --workdir inside")
            .gives("a_value=116 b_value=1038");
    }
}

#[test]
fn a_converted_file_counts_as_edited_only_if_a_checkout_would_not_write_it() {
    let project = summing_project();
    for setting in [
        "core.autocrlf true",
        "filter.crypt.clean 'tr 0-9 a-j'",
        "filter.crypt.smudge 'tr a-j 0-9'",
        "filter.strip.clean 'sed /local/d'",
    ] {
        project.git(&format!("config {setting}"));
    }
    let attributes = "prog -text\nsecret filter=crypt\nid ident\n*.n filter=strip -text\n";
    let files = [("secret", "123"), ("id", "$Id$"), ("lines", "a\nb\n")];
    project.commit("main", &[(".gitattributes", attributes), ("a.n", "1\n")]);
    project.commit("main", &files);
    for (file, _) in files {
        std::fs::remove_file(project.path("repo").join(file)).unwrap();
    }
    project.git("checkout -q .");
    assert_eq!(project.read("repo/lines"), "a\r\nb\r\n");
    project.run("compare").refuses("nothing has changed");

    let edits = [
        ("a.n", "1\n100 local\n"),
        ("secret", "124"),
        ("id", "$Id: mine $"),
        ("lines", "a\r\nb\n"),
    ];
    for (file, text) in edits {
        project.write(&format!("repo/{file}"), text);
    }
    for _ in ["unstaged", "staged"] {
        project.run("prepare HEAD . --workdir ../bundle").exits(0);
        for (file, text) in edits {
            assert_eq!(project.read(&format!("bundle/b/tree/{file}")), text);
        }
        project.git("add -A");
    }
}

#[test]
fn a_snapshot_writes_nothing_in_the_git_folder_whatever_the_checkout_uses() {
    for set_up in [
        "gc -q",
        "update-index --split-index",
        "sparse-checkout set --sparse-index nowhere",
    ] {
        let project = summing_project();
        project.git("config filter.logged.clean 'tee -a .git/cleaned'");
        project.commit(
            "main",
            &[(".gitattributes", "a.n filter=logged"), ("a.n", "3")],
        );
        project.git(set_up);
        project.write("repo/a.n", "5");
        // The repository already has a blob with this content.
        project.write("repo/copy.n", "8");
        let before = modification_times(&project);
        project
            .run("compare --repeats 1 --build 'git status'")
            .gives("a_value=17 b_value=27");
        assert_eq!(modification_times(&project), before, "{set_up}");
    }
}

#[test]
fn a_bare_repository_or_too_large_a_working_tree_is_refused() {
    let project = summing_project();
    project.git("clone -q --bare . ../bare");
    project
        .run("compare main . --repo ../bare")
        .refuses("has none");
    std::fs::File::create(project.path("repo/weights"))
        .unwrap()
        .set_len(2 << 30)
        .unwrap();
    project.run("compare").refuses("weights").says("`inputs`");
}

#[test]
fn a_new_source_counts_although_cmake_was_run_in_its_folder() {
    let project = TestProject::new();
    let program =
        script("echo speed: $(cat src/speed 2>/dev/null || echo 100) H/s; ! test -e build/junk");
    let tracked = [
        ("src/old.c", ""),
        ("build/.gitkeep", ""),
        ("bench.toml", RECIPE),
        ("prog", &program),
    ];
    project.commit("main", &tracked);
    for file in [
        "src/CMakeCache.txt",
        "src/speed",
        "build/CMakeCache.txt",
        "build/junk",
    ] {
        project.write(&format!("repo/{file}"), "200");
    }
    project.run("compare --repeats 2").gives("b_value=200");
}
