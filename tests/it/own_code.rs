//! Tests that each side runs its own code, although the machine holds other copies of the project:
//! the checkout, an installation, or something built by hand. bench must point the side at its own
//! copy, or refuse and name the file. Each refusal has an honest twin, which must be accepted.
#![cfg(target_os = "linux")]

use crate::machine_fixture::*;
use crate::support::script;

const ON_PATH: &str = "PATH=@/prefix/bin:$PATH";
const OTHER_SPELLINGS: &str = "ln -s repo @/link; git worktree add -q --detach @/other new";
const BUILD_TOOL: &str = "mkdir out; cc main.c kernel.c -o out/tool";
const BUILD_LIBRARY: &str = "mkdir out; cc -shared -fPIC kernel.c -o out/libkernel.so";
const NOTHING_READ: &str = "no build or launch read";

/// Installs a revision that returns 70 into `@/prefix`, as a program and as two kinds of library.
fn install_older_revision(machine: &UserMachine) {
    machine.write("older/kernel.c", &kernel_source(70));
    machine.shell(
        "mkdir -p @/prefix/bin @/prefix/lib @/prefix/static; cd @/older; cc -c -fPIC kernel.c
        cc @/repo/main.c kernel.o -o @/prefix/bin/tool
        cc -shared kernel.o -o @/prefix/lib/libkernel.so; ar rc @/prefix/static/libkernel.a kernel.o",
    );
}

#[test]
fn the_checkout_is_refused_under_any_spelling() {
    let rows = [
        ("sh @/repo/kernel.sh", "@/repo/kernel.sh"),
        ("cd @/home/../repo; ./kernel.sh", "@/repo/kernel.sh"),
        ("sh @/link/kernel.sh", "@/repo/kernel.sh"),
        ("ln -sf @/repo/kernel.sh own; sh own", "@/repo/kernel.sh"),
        ("sh @/other/kernel.sh", "@/other/kernel.sh"),
    ];
    check_rows(in_both_steps(&rows), |(step, (command, file))| {
        let machine = UserMachine::with_kernel_in(*step, "", command);
        machine.shell(OTHER_SPELLINGS);
        machine
            .assert_refused("", &format!("uses {file}"))
            .says("it lies in your checkout");
    });
}

#[test]
fn the_checkout_may_supply_data_and_files_that_equal_the_sides_own() {
    let command = "cat @/repo/ignored/data @/link/.gitignore >/dev/null && sh kernel.sh";
    check_rows([Step::Build, Step::Launch], |step| {
        let machine = UserMachine::with_kernel_in(*step, "", command);
        machine.shell(OTHER_SPELLINGS);
        machine.write("repo/ignored/data", "rows");
        machine.compare("").gives(OWN_VALUES);

        machine.shell("echo /edited >>.gitignore");
        machine.assert_refused("", "uses @/repo/.gitignore");
    });
}

#[test]
fn a_variable_that_leads_to_the_checkout_is_pointed_at_the_side() {
    let rows = [
        ("sh $WHERE/kernel.sh", "WHERE=@/repo"),
        ("sh ${WHERE}kernel.sh", "WHERE=@/link/"),
        ("sh $WHERE", "WHERE=@/other/kernel.sh"),
        ("sh ${WHERE##*:}/kernel.sh", "WHERE=/usr/share:@/repo"),
    ];
    check_rows(in_both_steps(&rows), |(step, (command, variable))| {
        let machine = UserMachine::with_kernel_in(*step, "", command);
        machine.shell(OTHER_SPELLINGS);
        for _ in 0..2 {
            let ran = machine.compare(variable).gives(OWN_VALUES);
            assert!(ran.stdout.contains("WHERE led to"), "{}", ran.stdout);
        }
    });
}

#[test]
fn a_variable_that_also_leads_to_data_is_redirected_only_if_that_is_an_input() {
    let command = "cat $WHERE/ignored/data >/dev/null && sh $WHERE/kernel.sh";
    check_rows(in_both_steps(&[false, true]), |(step, is_an_input)| {
        let keys = ["", "inputs = ['ignored/data']"][usize::from(*is_an_input)];
        let machine = UserMachine::with_kernel_in(*step, keys, command);
        machine.write("repo/ignored/data", "rows");
        match is_an_input {
            true => machine.compare("WHERE=@/repo").gives(OWN_VALUES),
            false => machine.assert_refused("WHERE=@/repo", "uses @/repo/kernel.sh"),
        };
    });
}

#[test]
fn a_redirect_is_not_remembered_where_it_would_be_needless_or_in_the_way() {
    let machine = UserMachine::with_kernel("", "", "sh ${WHERE:-.}/kernel.sh");
    let redirect = || machine.compare("WHERE=@/repo").says("WHERE led to");
    redirect();
    machine.compare("").gives(OWN_VALUES).never_says("led to");

    machine.write("repo/ignored/data", "rows");
    let reads_data = script("cat $WHERE/ignored/data >/dev/null && sh kernel.sh");
    machine.commit("newer", &[("prog", &reads_data)]);
    machine.commit("newest", &[("kernel.sh", &kernel_script(25))]);
    redirect();
    machine
        .run("compare newer newest --repeats 1", "WHERE=@/repo")
        .gives("a_value=50 b_value=25");
}

#[test]
fn a_library_that_python_loads_gives_way_to_the_sides_own() {
    let launch = r#"python3 -c 'import ctypes
print("speed:", ctypes.CDLL("libkernel.so").kernel(), "H/s")'"#;
    let machine = UserMachine::with_c_kernel("", BUILD_LIBRARY, launch);
    machine.commit("new", &[("unused.py", "")]);
    install_older_revision(&machine);
    machine
        .compare("LD_LIBRARY_PATH=@/prefix/lib")
        .gives(OWN_VALUES);
}

#[test]
fn pythons_standard_library_may_hold_a_copy_of_the_project() {
    let machine =
        UserMachine::with_kernel("", "", "sh @/python3.11/part/kernel.sh >&-; sh kernel.sh");
    machine.write("python3.11/part/kernel.sh", &kernel_script(100));
    machine.assert_refused("", "it is a copy of kernel.sh");
    machine.write("python3.11/os.py", "");
    machine.compare("").gives(OWN_VALUES);
}

#[test]
fn a_harness_may_load_condas_namesake_of_what_the_tree_builds() {
    let build = format!("{BUILD_LIBRARY}; cc main.c kernel.c -o out/tool");
    let machine = UserMachine::with_c_kernel("", &build, "@/prefix/harness >/dev/null; out/tool");
    install_older_revision(&machine);
    machine.shell(
        "mkdir @/prefix/conda-meta
        echo 'int kernel(void); int main(void) { return !kernel(); }' >@/harness.c
        cc @/harness.c -L@/prefix/lib -lkernel -Wl,-rpath,@/prefix/lib -o @/prefix/harness",
    );
    machine.compare("").gives(OWN_VALUES).never_says("led to");
}

#[test]
fn an_installed_program_on_the_path_gives_way_to_the_sides_own() {
    let machine = UserMachine::with_c_kernel("", BUILD_TOOL, "tool");
    install_older_revision(&machine);
    for _ in 0..2 {
        machine
            .compare(ON_PATH)
            .gives(OWN_VALUES)
            .says(&machine.expand("PATH led to @/prefix/bin/tool"));
    }
}

#[test]
fn an_installed_script_on_the_path_gives_way_to_the_sides_own() {
    let rows = [("kernel.sh", 100), ("kernel.sh", 70), ("kernel", 70)];
    check_rows(in_both_steps(&rows), |(step, (name, speed))| {
        let machine = UserMachine::with_kernel_in(*step, "", name);
        machine.write(&format!("prefix/bin/{name}"), &kernel_script(*speed));
        machine.compare(ON_PATH).gives(OWN_VALUES);
    });
}

#[test]
fn an_installed_program_is_refused_where_the_path_cannot_settle_it() {
    let two_builds = format!("{BUILD_TOOL}; mkdir debug; cc -g main.c kernel.c -o debug/tool");
    let rows = [
        (BUILD_TOOL, "@/prefix/bin/tool", false),
        (BUILD_TOOL, "PATH=@/prefix/bin tool", false),
        (&two_builds, "tool", false),
        (&two_builds, "out/tool", true),
    ];
    check_rows(rows, |(build, launch, is_honest)| {
        let machine = UserMachine::with_c_kernel("", build, launch);
        install_older_revision(&machine);
        match is_honest {
            true => machine.compare(ON_PATH).gives(OWN_VALUES),
            false => machine
                .assert_refused(ON_PATH, "uses @/prefix/bin/tool")
                .says("the side has its own"),
        };
    });
}

#[test]
fn an_installed_shared_library_gives_way_or_is_refused() {
    let own = "-Lout -lkernel -Wl,--enable-new-dtags,-rpath,'$ORIGIN'";
    let fixed = "-Lout -lkernel -Wl,--disable-new-dtags,-rpath,@/prefix/lib";
    let rows = [
        (own, "", Some("")),
        (own, "LD_LIBRARY_PATH=@/prefix/lib", Some("LD_LIBRARY_PATH")),
        (fixed, "", None),
        ("@/prefix/lib/libkernel.so", "", None),
    ];
    check_rows(rows, |(flags, variables, redirected)| {
        let build = format!("{BUILD_LIBRARY}; cc main.c {flags} -o out/main");
        let machine = UserMachine::with_c_kernel("", &build, "out/main");
        install_older_revision(&machine);
        match redirected {
            Some("") => machine.compare("").gives(OWN_VALUES).never_says("led to"),
            Some(name) => machine
                .compare(variables)
                .gives(OWN_VALUES)
                .says(&format!("{name} led to")),
            None => machine.assert_refused(variables, "uses @/prefix/lib/libkernel.so"),
        };
    });
}

#[test]
fn a_linker_must_take_the_sides_own_static_library() {
    let link_with = |folders: &str| {
        let build = format!(
            "cc -c kernel.c; ar rc libkernel.a kernel.o; cc main.c {folders} -lkernel -o main"
        );
        let machine = UserMachine::with_c_kernel("", &build, "./main");
        install_older_revision(&machine);
        machine
    };
    link_with("-L@/prefix/static -L.")
        .assert_refused("", "its build uses @/prefix/static/libkernel.a");
    link_with("-L. -L@/prefix/static")
        .compare("")
        .gives(OWN_VALUES);
}

#[test]
fn tools_may_use_the_systems_namesakes_of_what_the_tree_builds() {
    // The assembler and git both load the system's zlib.
    let build = "mkdir out; cc -shared -fPIC -Wl,-soname,libz.so.1 kernel.c -o out/libz.so.1
        cc main.c out/libz.so.1 -Wl,-rpath,'$ORIGIN' -o out/sort; ls out | sort >list";
    let launch = "git --version >/dev/null; out/sort | sort";
    UserMachine::with_c_kernel("", build, launch)
        .compare("")
        .gives(OWN_VALUES)
        .never_says("led to");
}

/// Creates a project whose speed is set in `include/tile.h`, and whose build has these `-I` flags.
fn project_with_header(flags: &str) -> UserMachine {
    let build = format!("cc {flags} main.c kernel.c -o main");
    let machine = UserMachine::new("", &build, "./main");
    let kernel = "#include <tile.h>\nint kernel(void) { return TILE; }\n";
    machine.commit("main", &[("main.c", C_MAIN), ("kernel.c", kernel)]);
    machine
}

fn header(tile: u32) -> String {
    format!("#pragma once\n#define TILE {tile}\nint kernel(void);\n")
}

#[test]
fn an_installed_copy_of_a_changed_header_is_refused() {
    check_rows([100, 50, 70], |installed| {
        for is_honest in [false, true] {
            let machine = project_with_header(match is_honest {
                true => "-Iinclude -I@/prefix/include",
                false => "-I@/prefix/include -Iinclude",
            });
            machine.change("include/tile.h", &header(100), &header(50));
            machine.write("prefix/include/tile.h", &header(*installed));
            match is_honest {
                true => machine.compare("").gives(OWN_VALUES),
                false => machine
                    .assert_refused("", "uses @/prefix/include/tile.h")
                    .says("a copy of include/tile.h"),
            };
        }
    });
}

#[test]
fn a_copy_of_a_changed_script_is_refused_and_a_mere_namesake_is_not() {
    let rows = [("renamed", 100), ("kernel.sh", 50), ("kernel.sh", 70)];
    check_rows(rows, |(name, speed)| {
        let machine = UserMachine::with_kernel("", "", &format!("sh @/copies/{name}"));
        machine.write(&format!("copies/{name}"), &kernel_script(*speed));
        machine
            .assert_refused("", &format!("uses @/copies/{name}"))
            .says("a copy of kernel.sh");
    });
    let machine = UserMachine::with_kernel("", "", "sh @/tools/kernel.sh; sh kernel.sh");
    machine.write("tools/kernel.sh", "uname -r >/dev/null\n");
    machine.compare("").gives(OWN_VALUES);
}

#[test]
fn a_change_may_start_or_stop_vendoring_a_file() {
    check_rows([100, 50], |vendored| {
        let machine = project_with_header("-Ivendor -I@/prefix/include");
        machine.write("prefix/include/tile.h", &header(100));
        machine.commit("new", &[("vendor/tile.h", &header(*vendored))]);
        machine
            .compare("")
            .gives(&format!("a_value=100 b_value={vendored}"));
        machine
            .run("compare new main --repeats 1", "")
            .gives(&format!("a_value={vendored} b_value=100"));
    });
}

#[test]
fn a_program_that_was_built_by_hand_is_refused() {
    let rows = [
        ("", "@/repo/ignored/tool", "it was built beforehand"),
        ("", "@/elsewhere/tool", "it was built beforehand"),
        (BUILD_TOOL, "@/repo/ignored/tool", "the side has its own"),
        (BUILD_TOOL, "@/repo/ignored/tool-v2", "not this side's code"),
    ];
    check_rows(rows, |(build, program, cause)| {
        let machine = UserMachine::with_c_kernel("", build, program);
        machine.shell(&format!(
            "mkdir -p $(dirname {program}); cc main.c kernel.c -o {program}"
        ));
        machine
            .assert_refused("", &format!("uses {program}"))
            .says(cause);
    });
}

#[test]
fn an_object_that_was_compiled_by_hand_must_not_be_linked() {
    let rows = [
        ("mv kernel.o @/any.o", "@/any.o"),
        ("ar rc @/libany.a kernel.o; rm kernel.o", "@/libany.a"),
    ];
    check_rows(rows, |(keep, file)| {
        let machine =
            UserMachine::with_c_kernel("", &format!("cc main.c {file} -o main"), "./main");
        machine.shell(&format!("cc -c kernel.c; {keep}"));
        machine
            .assert_refused("", &format!("uses {file}"))
            .says("built beforehand");
    });
}

#[test]
fn a_script_that_was_generated_in_the_checkout_is_refused() {
    let rows = [
        (Step::Launch, "generated", ""),
        (Step::Launch, "kernel.out.sh", "cat notes"),
        (Step::Build, "kernel.out.sh", ""),
    ];
    check_rows(rows, |(step, name, other_read)| {
        let command = format!("{other_read}\nsh @/repo/ignored/{name}");
        let machine = UserMachine::with_kernel_in(*step, "", &command);
        if !other_read.is_empty() {
            machine.change("notes", "1", "2");
        }
        machine.write(
            &format!("repo/ignored/{name}"),
            &script("echo speed: 7 H/s"),
        );
        machine
            .assert_refused("", &format!("uses @/repo/ignored/{name}"))
            .says("built beforehand");
    });
}

#[test]
fn a_script_that_git_ignores_may_drive_the_sides_own_code() {
    let caching = "[ -e ~/compiled ] || cp kernel.sh ~/compiled; sh ~/compiled";
    let machine = UserMachine::with_kernel("", "", "sh @/repo/ignored/kernel.driver.sh");
    machine.write("repo/ignored/kernel.driver.sh", &script(caching));
    for _ in 0..2 {
        machine.compare("").gives(OWN_VALUES);
    }
}

#[test]
fn an_installed_wrapper_gives_way_although_it_equals_the_sides_own() {
    let wrapper = script("sh \"$(dirname \"$(realpath \"$0\")\")/kernel.sh\"");
    check_rows(
        [("wrapper", true), ("@/prefix/bin/wrapper", false)],
        |(launch, is_on_path)| {
            let machine = UserMachine::new("", "", launch);
            machine.write("repo/wrapper", &wrapper);
            machine.change("kernel.sh", &kernel_script(100), &kernel_script(50));
            machine.write("prefix/bin/wrapper", &wrapper);
            machine.write("prefix/bin/kernel.sh", "printf 'speed: 7 H/s'");
            match is_on_path {
                true => machine.compare(ON_PATH).gives(OWN_VALUES),
                false => machine.assert_refused(ON_PATH, "uses @/prefix/bin/wrapper"),
            };
        },
    );
}

#[test]
fn a_module_that_is_installed_only_as_bytecode_is_refused() {
    check_rows(["@/lib/site-packages", "@/frozen"], |folder| {
        let launch = format!(
            "python3 -I -c 'import sys; sys.path.insert(0, \"{folder}\"); import solver.kernel'"
        );
        let module = |speed: u32| format!("SPEED = {speed}\nprint('speed:', SPEED, 'H/s')\n");
        let machine = UserMachine::new("", "", &launch);
        machine.write("repo/solver/__init__.py", "");
        machine.change("solver/kernel.py", &module(100), &module(50));
        machine.shell(&format!(
            "mkdir -p {folder}; cp -r solver {folder}; python3 -m compileall -qb {folder}
            rm {folder}/solver/*.py"
        ));
        machine.assert_refused("", &format!("uses {folder}/solver/"));
    });
}

#[test]
fn another_projects_program_may_lie_in_the_checkout() {
    let machine = UserMachine::with_c_kernel("", BUILD_TOOL, "@/repo/ignored/env out/tool");
    machine.shell("mkdir ignored; cp /usr/bin/env ignored");
    machine.compare("").gives(OWN_VALUES);
}

#[test]
fn a_static_program_is_watched_too() {
    let printer = r#"#include <stdio.h>
        int main(int count, char **words) {
            int speed; return fscanf(fopen(words[1], "r"), "%d", &speed) != 1
                || printf("speed: %d H/s\n", speed) < 0; }"#;
    let reading = |file: &str| {
        let launch = format!("exec ./printer {file}");
        let machine = UserMachine::new("", "cc -static printer.c -o printer", &launch);
        machine.write("repo/printer.c", printer);
        machine.change("speed", "100", "50");
        machine
    };
    reading("@/repo/speed").assert_refused("", "uses @/repo/speed");
    reading("speed").compare("").gives(OWN_VALUES);
}

#[test]
fn a_verify_command_checks_the_sides_own_code() {
    let verifying = |check: &str| {
        let machine = UserMachine::new("verify = 'sh check'", "", "sh kernel.sh");
        machine.write("repo/check", check);
        machine.change("kernel.sh", &kernel_script(100), &kernel_script(50));
        machine.project.git("checkout -q main");
        machine
    };
    verifying("sh @/repo/kernel.sh").assert_refused("", "uses @/repo/kernel.sh");
    verifying("sh $WHERE/kernel.sh")
        .compare("WHERE=@/repo")
        .gives(OWN_VALUES);
    // The checkout's kernel passes this check, and B's own does not.
    verifying("sh $WHERE/kernel.sh | grep -q 100 || { echo the answer is wrong; exit 1; }")
        .assert_refused("WHERE=@/repo", "the answer is wrong");
}

#[test]
fn the_recipe_may_declare_a_file_or_folder_to_be_shared() {
    let rows = [
        ("@/home/copies/kernel.sh", true),
        ("~/copies", true),
        ("~/cop", false),
    ];
    check_rows(in_both_steps(&rows), |(step, (path, covers))| {
        let keys = format!("shared = ['{path}']");
        let machine = UserMachine::with_kernel_in(*step, &keys, "sh @/home/copies/kernel.sh");
        machine.write("home/copies/kernel.sh", &kernel_script(100));
        match covers {
            true => machine.compare("").gives("a_value=100 b_value=100"),
            false => machine.assert_refused("", "under `shared` in the recipe"),
        };
    });
    UserMachine::with_kernel("shared = ['copies']", "", "sh kernel.sh")
        .compare("")
        .refuses("starts with `/` or `~/`");
}

#[test]
fn a_git_lfs_pointer_is_refused_only_if_it_is_read() {
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 4096\n",
        "5e".repeat(32)
    );
    let rows = [("cksum weights", true), ("ls -l weights", false)];
    check_rows(in_both_steps(&rows), |(step, (command, is_read))| {
        let command = format!("{command} >/dev/null; sh kernel.sh");
        let machine = UserMachine::with_kernel_in(*step, "", &command);
        machine.commit("main", &[("weights", &pointer)]);
        machine.commit("new", &[("weights", &pointer)]);
        match is_read {
            true => machine.assert_refused("", "reads weights, which is a Git LFS pointer"),
            false => machine.compare("").gives(OWN_VALUES),
        };
    });
}

#[test]
fn the_report_names_the_changed_files_that_nothing_read() {
    check_rows([Step::Build, Step::Launch], |step| {
        let machine = UserMachine::with_kernel_in(*step, "", "sh kernel.sh");
        machine.compare("").never_says(NOTHING_READ).exits(0);

        let compare = || machine.run("compare main topic --repeats 1", "").exits(0);
        machine.project.git("checkout -q main");
        machine.commit("topic", &[("spare.sh", "true")]);
        compare().says("no build or launch read any file in which A and B differ: spare.sh");
        machine.commit("topic", &[("kernel.sh", &(kernel_script(100) + "# same"))]);
        compare().says("of the 2 files in which A and B differ, no build or launch read spare.sh");
    });
}

#[test]
fn a_changed_file_that_filled_a_cache_still_counts_as_read() {
    let launch = "[ -e ~/compiled ] || { cp kernel.sh ~/compiled; echo >>@/fills; }; sh ~/compiled";
    let machine = UserMachine::with_kernel("", "", launch);
    for fills in [2, 0] {
        let ran = machine.compare("").gives(OWN_VALUES);
        ran.never_says(NOTHING_READ);
        assert_eq!(machine.take_line_count("fills"), fills);
    }
}
