//! Tests the Python import hook on its own, in a side that is laid out by hand. Nothing watches
//! these Pythons, so the hook alone must lead each to the side's code.

use crate::support::*;

const HOOK: &str = include_str!("../../crates/runner/python/sitecustomize.py");
const MAKE_VENV: &str = include_str!("../../crates/runner/python/make_venv.py");
const PROJECT: &str = "[project]\nname = 'speedy'\nversion = '1'\n";
/// Defines what the tests' shell lines use. `$site` is the user's site folder, and `side PHASE
/// COMMAND` runs a command as bench would.
const PRELUDE: &str = r#"
cd ..; top=$(pwd -P); PATH=$top/venv/bin:$PATH; site=$(echo "$top"/venv/lib/*/site-packages)
tree=$top/bundle/a/tree
export PIP_NO_INDEX=1 PIP_DISABLE_PIP_VERSION_CHECK=1
side() (
    cd "$tree"; export SIDE_PHASE=$1 SIDE_CHECKOUT=$top/repo PATH=$top/bundle/a/venv/bin:$PATH; shift
    PYTHONPATH=$top/bundle/a/python${PYTHONPATH:+:$PYTHONPATH} "$@"
)
"#;
/// Imports the module that its argument names, and prints its `WHERE`. It also prints the files
/// that were opened and the number of folders of the side's tree that were listed.
const IMPORT: &str = r#"import os, sys
tree, listed = os.getcwd(), []
def audit(event, arguments):
    if event == "open":
        print("opened", arguments[0])
    if event in ["os.listdir", "os.scandir"] and str(arguments[0]).startswith(tree):
        listed.append(arguments[0])
sys.addaudithook(audit)
__import__(sys.argv[1])
print("from", sys.modules[sys.argv[1]].WHERE)
print("BENCH_RESULT listed=%d" % len(listed))
"#;
/// A finder like those of editable installs. It maps the name `@NAME@` to the file `@FILE@`.
const FINDER: &str = r#"import sys, importlib.util
class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "@NAME@":
            return importlib.util.spec_from_file_location(name, "@FILE@")
sys.meta_path.append(Finder())
"#;

/// Creates a repository with `files`, a second worktree, a clone, a user's venv and one side. Each
/// module's `WHERE` is `side` in the side's tree, and `elsewhere` in the other copies.
fn side_with(files: &[&str]) -> TestProject {
    let project = TestProject::without_spaces();
    for file in files {
        for (root, place) in [("repo", "elsewhere"), ("bundle/a/tree", "side")] {
            let module = format!("WHERE = '{place}'");
            let is_module = file.ends_with(".py");
            project.write(
                &format!("{root}/{file}"),
                if is_module { &module } else { PROJECT },
            );
        }
    }
    project.commit("main", &[]);
    project.git("worktree add -q --detach ../worktree");
    project.git("clone -q . ../clone");
    project.write("make_venv.py", MAKE_VENV);
    project.write("tools/import.py", IMPORT);
    shell(
        &project,
        "python3 -m venv --without-pip venv; echo 'WHERE = \"user\"' >$(echo venv/lib/*/site-packages)/heavy.py",
    )
    .exits(0);
    // A build starts when the hook is written, so the user's venv must be older.
    project.write("bundle/a/python/sitecustomize.py", HOOK);
    project
}

fn shell(project: &TestProject, line: &str) -> FinishedCommand {
    let mut shell = project.command("sh", "-ec");
    shell.arg(format!("{PRELUDE}{line}"));
    shell.output().unwrap().into()
}

/// Runs the shell line `first`, and then imports `module` in the side.
fn import(project: &TestProject, first: &str, phase: &str, module: &str) -> FinishedCommand {
    shell(
        project,
        &format!("{first}\nside {phase} python $top/tools/import.py {module}"),
    )
}

fn imports_the_side(project: &TestProject, first: &str, module: &str) {
    let output = import(project, first, "run", module).says("from side");
    let is_other_code = |line: &&str| {
        ["/repo/", "/worktree/", "/clone/"]
            .iter()
            .any(|copy| line.contains(copy))
            && [".py", ".so"].iter().any(|suffix| line.contains(suffix))
    };
    assert_eq!(output.stdout.lines().find(is_other_code), None);
}

/// Returns a shell line that installs `FINDER` in the site folder `site`.
fn install_finder(project: &TestProject, site: &str, name: &str, file: &str) -> String {
    project.write("finder", FINDER.replace("@NAME@", name));
    format!(
        "sed \"s|@FILE@|{file}|\" finder >{site}/_editable_finder.py; rm -rf {site}/__pycache__
         echo 'import _editable_finder' >{site}/speedy.pth"
    )
}

#[test]
#[ignore = "needs Python's venv"]
fn every_way_into_another_copy_leads_to_the_same_place_in_the_side() {
    let project = side_with(&[
        "pyproject.toml",
        "bindings/speedy/__init__.py",
        "bindings/space/inner.py",
    ]);
    project.git("worktree add -q --detach .worktrees/nested");
    shell(&project, "ln -s repo link").exits(0);
    for copy in [
        "repo",
        "link",
        "worktree",
        "repo/.worktrees/nested",
        "clone",
    ] {
        let folder = format!("$top/{copy}/bindings");
        let pth = format!("echo {folder} >$site/speedy.pth");
        imports_the_side(&project, &pth, "speedy");
        imports_the_side(&project, &pth, "space.inner");
        let variable = format!("rm $site/speedy.pth; export PYTHONPATH={folder}");
        imports_the_side(&project, &variable, "speedy");
        for name in ["speedy", "renamed"] {
            let file = format!("{folder}/speedy/__init__.py");
            let finder = install_finder(&project, "$site", name, &file);
            imports_the_side(&project, &finder, name);
        }
    }
}

#[test]
#[ignore = "needs Python's venv"]
fn a_clone_is_told_from_an_unrelated_repository_by_its_remote() {
    let project = side_with(&["code/speedy.py"]);
    let variable = "export PYTHONPATH=$top/clone/code";
    imports_the_side(&project, variable, "speedy");
    project.git("-C ../clone remote set-url origin https://example.invalid/other");
    import(&project, variable, "run", "speedy").says("from elsewhere");
    project.git("remote add upstream git@example.invalid:other.git");
    imports_the_side(&project, variable, "speedy");
}

#[test]
#[ignore = "needs Python's venv"]
fn a_module_that_the_side_added_or_moved_is_found() {
    let project = side_with(&["pyproject.toml", "code/old.py", "moved.py"]);
    project.write("bundle/a/tree/code/added.py", "WHERE = 'side'");
    let pth = "echo $top/worktree/code >$site/speedy.pth";
    imports_the_side(&project, pth, "added");
    let moved =
        "mkdir $tree/src; mv $tree/moved.py $tree/src; echo $top/worktree >$site/speedy.pth";
    imports_the_side(&project, moved, "moved");
}

#[test]
#[ignore = "needs Python's venv"]
fn compiled_parts_in_another_worktree_are_never_silently_left_out() {
    let project = side_with(&["pyproject.toml", "code/speedy/__init__.py"]);
    project.write("worktree/code/speedy/_fast.so", "");
    let pth = "echo $top/worktree/code >$site/speedy.pth";
    import(&project, pth, "run", "speedy")
        .exits(1)
        .says("has compiled parts");
    project.write("bundle/a/tree/code/speedy/_fast.so", "");
    imports_the_side(&project, pth, "speedy");
}

#[test]
#[ignore = "needs Python's venv"]
fn an_editable_install_that_would_compile_the_checkout_is_not_asked() {
    let project = side_with(&["pyproject.toml", "src/speedy/__init__.py"]);
    let finder = "import os, sys\nclass Finder:\n    def find_spec(self, name, *rest):\n        \
                  assert not name.startswith('speedy')\nit = Finder()\nsys.meta_path.insert(0, it)\n\
                  it._top_level_modules, it._build_path = {'speedy'}, os.environ['SIDE_CHECKOUT'] + '/build'\n";
    project.write("finder", finder);
    let install = "cp finder $site/loader.py; echo 'import loader' >$site/speedy.pth";
    imports_the_side(&project, install, "speedy");
}

#[test]
#[ignore = "needs Python's venv"]
fn the_users_python_takes_the_sides_editable_install_over_its_own() {
    let project = side_with(&["pyproject.toml", "speedy.py"]);
    project.write("bundle/a/tree/built/speedy.py", "WHERE = 'build'");
    let users = install_finder(&project, "$site", "speedy", "$top/repo/speedy.py");
    let sides = install_finder(&project, "$own", "speedy", "$tree/built/speedy.py");
    let line = format!(
        "python make_venv.py bundle/a/venv; own=$(echo bundle/a/venv/lib/*/site-packages)
         {users}; {sides}; side run $top/venv/bin/python $top/tools/import.py speedy"
    );
    shell(&project, &line).says("from build");
}

#[test]
#[ignore = "needs Python's venv"]
fn a_large_tree_is_searched_once_and_only_for_an_import_from_outside() {
    let project = side_with(&["pyproject.toml"]);
    let grow = "mkdir $tree/data; (cd $tree/data; seq 1000 | xargs mkdir)";
    shell(&project, grow).exits(0);
    for phase in ["build", "run"] {
        shell(&project, &format!("side {phase} python -c 'import json'")).exits(0);
        let listed = || import(&project, "", phase, "heavy").numeric_field("listed");
        assert!(listed() > 1000.0);
        assert!(listed() < 110.0);
    }
}

#[test]
#[ignore = "needs Python's venv"]
fn a_project_that_the_build_generates_is_noticed() {
    let project = side_with(&["pyproject.toml"]);
    let grow = "mkdir $tree/data; (cd $tree/data; seq 1000 | xargs mkdir)";
    import(&project, grow, "build", "heavy").says("from user");
    let generate = |folder: &str, name: &str| {
        project.write(
            &format!("bundle/a/tree/{folder}/pyproject.toml"),
            PROJECT.replace("speedy", name),
        );
        project.write(
            &format!("bundle/a/tree/{folder}/{name}.py"),
            "WHERE = 'side'",
        );
        format!(
            "cp $site/heavy.py $site/{name}.py; record=$site/{name}-1.dist-info; mkdir $record
             echo {name}.py,, >$record/RECORD"
        )
    };
    import(&project, &generate("out", "near"), "build", "near").says("from side");
    let deep = generate("data/999/a/b", "deep");
    imports_the_side(&project, &deep, "deep");
    let from_the_checkout = "mkdir -p repo/data/999/a/b
        echo \"{\\\"url\\\": \\\"file://$top/repo/data/999/a/b\\\"}\" >$site/deep-1.dist-info/direct_url.json";
    import(&project, from_the_checkout, "build", "deep").says("from side");
}

#[test]
#[ignore = "needs Python's venv"]
fn pips_isolated_build_sees_none_of_the_users_packages() {
    let project = side_with(&["pyproject.toml"]);
    project.write(
        "bundle/a/tree/pyproject.toml",
        "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n",
    );
    project.write(
        "bundle/a/tree/backend.py",
        "import importlib.util\nraise SystemExit('heavy is %s' % importlib.util.find_spec('heavy'))",
    );
    let line = "python -m ensurepip >/dev/null; python make_venv.py $top/bundle/a/venv
                side build pip install .";
    shell(&project, line).says("heavy is None");
}

#[test]
#[ignore = "needs Python's venv"]
fn a_venv_that_the_build_makes_has_only_its_own_packages() {
    let project = side_with(&["pyproject.toml", "speedy.py"]);
    let make = "python make_venv.py $top/bundle/a/venv; touch -t 200001010000 bundle/a/*/*.cfg bundle/a/python/*.py
                cp $site/heavy.py bundle/a/venv/lib/*/site-packages
                side build python -m venv --without-pip $top/own
                cp $site/heavy.py $(echo own/lib/*/site-packages)/speedy.py
                mkdir $(echo own/lib/*/site-packages)/speedy-1.dist-info
                echo speedy.py,, >$(echo own/lib/*/site-packages/speedy-1.dist-info)/RECORD";
    shell(&project, make).exits(0);
    let import = "side build $top/own/bin/python $top/tools/import.py";
    shell(&project, &format!("{import} speedy")).says("from user");
    shell(&project, &format!("{import} heavy")).says("No module named 'heavy'");
}

#[test]
#[ignore = "needs Python's venv"]
fn the_users_sitecustomize_still_runs() {
    let project = side_with(&["pyproject.toml"]);
    project.write("custom/sitecustomize.py", "print('customised')");
    import(&project, "export PYTHONPATH=$top/custom", "run", "heavy").says("customised");
}

#[test]
#[ignore = "needs Python's venv"]
fn the_sides_pth_files_can_import_the_users_packages_and_still_come_first() {
    let project = side_with(&["code/shadow.py"]);
    let install = "python make_venv.py $top/bundle/a/venv; cp $site/heavy.py $site/shadow.py
        printf 'import heavy\\n%s\\n' $tree/code >$(echo bundle/a/venv/lib/*/site-packages)/_own.pth";
    imports_the_side(&project, install, "shadow");
}
