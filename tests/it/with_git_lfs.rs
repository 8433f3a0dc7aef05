//! Tests of repositories that use the real git-lfs. A side gets the content that is on this machine,
//! and git in its build sees a clean tree.

use crate::checkouts::ASKS_GIT;
use crate::support::*;
use crate::working_tree::modification_times;
use std::path::Path;

const ATTRIBUTES: &str = "*.bin filter=lfs diff=lfs merge=lfs -text\n";

/// Creates a project that uses git-lfs. Its speed is the number in `file`, which is 100 on `main`
/// and 50 on `new`. A third branch is checked out, so that neither number is in the checkout.
fn lfs_project(keys: &str, file: &str) -> TestProject {
    let project = TestProject::new();
    project.git("lfs install --skip-repo");
    let recipe = format!("{keys}\n{RECIPE}");
    let program = script(&format!(
        "echo speed: $(grep -x '[0-9]*' {file} || echo 1) H/s"
    ));
    let attributes = Path::new(file).with_file_name(".gitattributes");
    project.commit(
        "main",
        &[
            ("bench.toml", &recipe),
            ("prog", &program),
            (attributes.to_str().unwrap(), ATTRIBUTES),
            (file, "100"),
        ],
    );
    project.commit("new", &[(file, "50")]);
    project.commit("other", &[(file, "77")]);
    project
}

fn rename(project: &TestProject, from: &str, to: &str) {
    std::fs::rename(project.path(from), project.path(to)).unwrap();
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_content_comes_from_any_local_store_and_leaves_the_tree_clean() {
    let project = lfs_project(ASKS_GIT, "deep/er/n.bin");
    project.git("worktree add -q --detach ../worktree");
    let url = format!("'file://{}'", project.path("repo").display());
    for repo in [".", "../worktree", &url] {
        project
            .compare(&format!("--repeats 1 --force --repo {repo}"))
            .gives("a_value=100 b_value=50")
            .never_says("LFS");
    }
    rename(&project, "repo/.git/lfs", "repo/.git/elsewhere");
    project.git("config lfs.storage elsewhere");
    project
        .compare("--repeats 1 --force")
        .gives("a_value=100 b_value=50");
}

#[test]
#[ignore = "needs git-lfs"]
fn a_side_is_made_again_once_its_missing_content_arrives_even_in_a_submodule() {
    let library = lfs_project("", "n.bin");
    library.git("checkout -q main");
    let project = lfs_project("", "n.bin");
    project.git(&format!(
        "-c protocol.file.allow=always submodule add -q {} lib",
        library.quoted_path("repo")
    ));
    project.commit("other", &[]);
    std::fs::remove_dir_all(library.path("repo/.git/lfs")).unwrap();
    for (file, store, content) in [
        ("n.bin", "repo/.git/lfs", "77"),
        ("lib/n.bin", "repo/.git/modules/lib/lfs", "100"),
    ] {
        let prepare = || {
            project
                .run("prepare other other --workdir ../bundle")
                .exits(0)
        };
        let exported = || project.read(&format!("bundle/a/tree/{file}"));
        rename(&project, store, "away");
        // The checkout's file has the right size, but not the right content.
        project.write(&format!("repo/{file}"), "9".repeat(content.len()));
        prepare().says("are Git LFS pointers");
        assert!(exported().starts_with("version "));
        rename(&project, "away", store);
        prepare().never_says("LFS");
        assert_eq!(exported(), content);
    }
}

#[test]
#[ignore = "needs git-lfs"]
fn a_pointer_without_the_attribute_is_left_alone_and_damaged_content_is_refused() {
    let project = lfs_project("", "n.bin");
    let pointer = project.git("show main:n.bin") + "\n";
    project.commit("new", &[("fixture.txt", &pointer)]);
    project.run("prepare new new --workdir ../bundle").exits(0);
    assert_eq!(project.read("bundle/a/tree/fixture.txt"), pointer);

    let digest = &pointer.split_once("sha256:").unwrap().1[..64];
    let stored = format!(
        "repo/.git/lfs/objects/{}/{}/{digest}",
        &digest[..2],
        &digest[2..4]
    );
    std::fs::remove_file(project.path(&stored)).unwrap();
    project.write(&stored, "999");
    project.compare("--repeats 1").fails("n.bin is damaged");
}

#[test]
#[ignore = "needs git-lfs"]
fn an_overlay_is_filled_in_and_an_input_cannot_hide_an_lfs_change() {
    lfs_project("overlay = ['n.bin']", "n.bin")
        .compare("--repeats 1")
        .gives("a_value=100 b_value=100");
    lfs_project("inputs = ['n.bin']", "n.bin")
        .compare("--repeats 1")
        .refuses("would hide n.bin");
}

#[test]
#[ignore = "needs git-lfs"]
fn the_working_tree_has_its_lfs_files_as_they_are_on_disk() {
    let project = lfs_project(ASKS_GIT, "n.bin");
    project.write("repo/n.bin", "77");
    project.run("compare").refuses("nothing has changed");
    project.write("repo/n.bin", "88");
    std::fs::remove_dir_all(project.path("repo/.git/hooks")).unwrap();
    let before = modification_times(&project);
    project
        .run("compare --repeats 1")
        .gives("a_value=77 b_value=88");
    assert_eq!(modification_times(&project), before);
    project.write("repo/n.bin", "77");
    std::fs::remove_dir_all(project.path("repo/.git/lfs")).unwrap();
    project
        .run("compare . . --repeats 1 --force")
        .gives("b_value=77");
}
