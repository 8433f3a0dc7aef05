//! Tests that nothing crosses from one side to another through a file outside them, and that no
//! side writes to what the user owns. Logs, state files and downloads must still be allowed.
#![cfg(target_os = "linux")]

use crate::fake_cuda::cuda_project;
use crate::machine_fixture::*;
use crate::support::*;

/// Returns shell code that runs the kernel from a cache in `folder`, and fills that if it is empty.
/// What it caches is no copy of any file.
fn caching_in(folder: &str) -> String {
    format!(
        "mkdir -p {folder}; [ -e {folder}/built ] || sh kernel.sh >{folder}/built
        cat {folder}/built"
    )
}

#[test]
fn a_cache_at_a_fixed_path_is_refused_every_time() {
    let renaming =
        "[ -e @/cache ] || { mkdir @/next; sh kernel.sh >@/next/built; mv @/next @/cache; }
        cat @/cache/built";
    // Touching a file is not writing it anew.
    let touching = format!("{}; touch @/cache/built", caching_in("@/cache"));
    let rows = [&*caching_in("@/cache"), renaming, &touching];
    check_rows(in_both_steps(&rows), |(step, command)| {
        let machine = UserMachine::with_kernel_in(*step, "", command);
        for _ in 0..2 {
            machine
                .assert_refused("", "uses @/cache/built")
                .says("wrote it");
        }
        // Neither of these sides has written the cache.
        machine.commit("newer", &[("README", "")]);
        machine
            .run("compare new newer --repeats 1", "")
            .fails("of another revision wrote it");
    });
}

#[test]
fn a_cache_that_keeps_the_sides_apart_is_accepted() {
    let rows = [
        "$HOME/c",
        "$TMPDIR/c",
        "c",
        "@/cache/$(cksum <kernel.sh | tr -d ' ')",
    ];
    check_rows(rows, |folder| {
        let machine = UserMachine::with_kernel("", "", &caching_in(folder));
        for _ in 0..2 {
            machine.compare("").gives(OWN_VALUES).never_says("led to");
        }
    });
}

#[test]
fn a_cold_cache_that_a_variable_names_is_given_to_each_side() {
    check_rows([Step::Build, Step::Launch], |step| {
        let machine = UserMachine::with_kernel_in(*step, "", &caching_in("$KERNEL_STORE/v1"));
        for _ in 0..2 {
            machine
                .compare("KERNEL_STORE=@/cache")
                .gives(OWN_VALUES)
                .says("KERNEL_STORE led to");
        }
    });
}

#[test]
fn a_cache_that_was_warmed_by_hand_is_redirected_or_refused() {
    let compiling = "cc main.c kernel.c -o";
    let rows = [
        (compiling, "$KERNEL_STORE", true),
        (compiling, "@/cache", false),
        ("cp kernel.sh", "$KERNEL_STORE", true),
        ("cp kernel.sh", "@/cache", false),
    ];
    check_rows(rows, |(fill, folder, is_named)| {
        let launch =
            format!("mkdir -p {folder}; [ -e {folder}/k ] || {fill} {folder}/k; {folder}/k");
        let machine = match *fill == compiling {
            true => UserMachine::with_c_kernel("", "", &launch),
            false => UserMachine::with_kernel("", "", &launch),
        };
        machine.shell("KERNEL_STORE=@/cache ./prog");
        let before = machine.shell("cksum @/cache/*");
        match is_named {
            true => machine.compare("KERNEL_STORE=@/cache").gives(OWN_VALUES),
            false => machine.assert_refused("", "uses @/cache/k"),
        };
        assert_eq!(machine.shell("cksum @/cache/*"), before);
    });
}

#[test]
fn a_compiler_cache_that_dates_what_it_serves_is_given_to_each_side() {
    let build = "mkdir -p $STORE; [ -e $STORE/main.o ] || cc -c main.c -o $STORE/main.o
        cp $STORE/main.o .; python3 -c 'import os; os.utime(os.environ[\"STORE\"] + \"/main.o\")'
        cc main.o kernel.c -o main";
    check_rows(
        ["true", "mkdir @/store; cc -c main.c -o @/store/main.o"],
        |by_hand| {
            let machine = UserMachine::with_c_kernel("", build, "./main");
            machine.shell(by_hand);
            machine
                .compare("STORE=@/store")
                .gives(OWN_VALUES)
                .says("STORE led to");
        },
    );
}

#[test]
fn a_cache_that_goes_by_times_is_refused_although_both_first_launches_write_it() {
    let launch = "[ -e source ] || { sleep 0.05; cp kernel.sh source; }
        [ -e @/built ] && [ ! source -nt @/built ] || sh source >@/built; cat @/built";
    let machine = UserMachine::with_kernel("", "", launch);
    machine
        .assert_refused("", "uses @/built")
        .says("this launch took it as it was");
    machine.assert_refused("", "uses @/built");
}

#[test]
fn logs_locks_and_files_that_every_launch_writes_are_accepted() {
    let rows = [
        "date >>@/log; sh kernel.sh",
        "flock @/lock sh kernel.sh",
        "n=$(cat @/count); echo $((n + 1)) >@/count; sh kernel.sh",
        "n=$(cat @/count); echo $((n + 1)) >@/next; mv @/next @/count; sh kernel.sh",
        "sh kernel.sh >@/scratch; cat @/scratch",
        "cp kernel.sh @/scratch; sh @/scratch; rm @/scratch",
    ];
    check_rows(in_both_steps(&rows), |(step, command)| {
        let machine = UserMachine::with_kernel_in(*step, "", command);
        machine.write("count", "0");
        for _ in 0..2 {
            machine.compare("").gives(OWN_VALUES);
        }
    });
}

#[test]
fn data_that_one_side_downloads_serves_both() {
    let rows = [
        "curl -sf $(cat @/address) -o @/data",
        "curl -sf $(cat @/address) -o $TMPDIR/part && mv $TMPDIR/part @/data",
        "curl -sf $(cat @/address) >@/data",
        "curl -sf $(cat @/address) | gzip | gzip -d | tee @/data >/dev/null",
    ];
    check_rows(in_both_steps(&rows), |(step, download)| {
        let command =
            format!("[ -e @/data ] || {{ {download}; }}; grep -q rows @/data && sh kernel.sh");
        let machine = UserMachine::with_kernel_in(*step, "", &command);
        machine.write("served", "rows");
        machine.start_server();
        for _ in 0..2 {
            machine.compare("").gives(OWN_VALUES);
        }
    });
}

#[test]
fn a_download_does_not_excuse_a_cache() {
    let piping =
        "mkdir -p @/cache; [ -e @/cache/built ] || sh kernel.sh | tee @/cache/built >/dev/null
        cat @/cache/built";
    check_rows([&*caching_in("@/cache"), piping], |caching| {
        let machine =
            UserMachine::with_kernel("", "", &format!("curl -sf $(cat @/address); {caching}"));
        machine.start_server();
        machine.assert_refused("", "uses @/cache/built");
    });
}

#[test]
fn a_folder_that_may_be_a_warm_cache_is_left_only_if_the_program_can_do_without_it() {
    let machine = UserMachine::with_kernel("", "", &caching_in("$STORE"));
    machine.write("store/built", "speed: 70 H/s\n");
    machine.compare("STORE=@/store").gives(OWN_VALUES);

    let machine = UserMachine::with_kernel("", "", "mkdir -p $STORE; cat $STORE/data");
    machine.write("store/data", "speed: 70 H/s\n");
    let ran = machine
        .compare("STORE=@/store")
        .gives("a_value=70 b_value=70");
    assert!(!ran.stdout.contains("STORE"), "{}", ran.stdout);
}

#[test]
fn a_cache_of_text_at_a_fixed_path_is_refused_if_no_changed_source_is_read() {
    let machine = UserMachine::with_kernel("", "", &caching_in("@/cache"));
    machine.shell("./prog");
    machine
        .assert_refused("", "uses @/cache/built")
        .says("filled before this run");
    machine.commit("newer", &[("README.md", "")]);
    machine
        .run("compare new newer --repeats 1", "")
        .gives("a_value=50 b_value=50");
}

#[test]
fn a_file_that_spares_a_side_its_own_source_is_refused_whoever_else_writes_it() {
    let appending = "grep -qs speed @/cache || sh kernel.sh >>@/cache; echo hit >>@/cache
        grep speed @/cache";
    let connected = r#"python3 -c 'import os, socket, urllib.parse
server = urllib.parse.urlparse(open("@/address").read())
socket.create_connection((server.hostname, server.port))
if not os.path.exists("@/cache"):
    speed = open("kernel.sh").read().split("=")[1].split()[0]
    open("@/cache", "w").write(f"speed: {speed} H/s")
print(open("@/cache").read())'"#;
    check_rows([appending, connected], |launch| {
        let machine = UserMachine::with_kernel("", "", launch);
        machine.start_server();
        for _ in 0..3 {
            machine.assert_refused("", "uses @/cache");
        }
    });
}

#[test]
fn a_gpus_code_is_no_download_although_its_writer_talked_to_a_server() {
    let launch = r#"python3 -c 'import os, socket, urllib.parse
server = urllib.parse.urlparse(open("@/address").read())
socket.create_connection((server.hostname, server.port))
speed = open("kernel.sh").read().split("=")[1].split()[0]
if not os.path.exists("@/cache"):
    open("@/cache", "w").write(f"//\n// Generated by NVIDIA\nspeed: {speed} H/s")
print(open("@/cache").read())'"#;
    let machine = UserMachine::with_kernel("", "", launch);
    machine.start_server();
    machine.assert_refused("", "uses @/cache");
}

#[test]
fn a_build_may_ask_git_to_describe_the_checkout() {
    let command = "git -C @/repo describe --always --dirty && echo >>@/done";
    let (machine, ran) = compare_among_users_files(Step::Build, command);
    ran.gives(OWN_VALUES);
    assert_eq!(machine.take_line_count("done"), 2);
}

#[test]
fn a_program_that_was_installed_under_another_name_is_refused() {
    let machine = UserMachine::with_c_kernel("", "cc main.c kernel.c -o tool", "@/renamed");
    machine.shell("cc main.c kernel.c -o @/renamed");
    machine.assert_refused("", "uses @/renamed");
}

#[test]
fn builds_must_not_leave_their_program_at_one_path() {
    let building_in = |folder: &str| {
        let build = format!("mkdir -p {folder}; cc main.c kernel.c -o {folder}/tool");
        UserMachine::with_c_kernel("", &build, &format!("{folder}/tool"))
    };
    let machine = building_in("@/out");
    for _ in 0..2 {
        machine.assert_refused("", "uses @/out/tool");
    }
    building_in("$HOME/out").compare("").gives(OWN_VALUES);
}

/// Creates a project with an input, a folder on `PATH` and a venv, which runs `command` before its
/// kernel and carries on if that fails. Returns the comparison, after asserting that it has left
/// all the user's files as they were.
#[track_caller]
fn compare_among_users_files(step: Step, command: &str) -> (UserMachine, FinishedCommand) {
    let command = format!("({command}) >/dev/null || true; sh kernel.sh");
    let machine = UserMachine::with_kernel_in(step, "inputs = ['ignored/data']", &command);
    machine.write("repo/ignored/data", "rows\n");
    machine.write("bin/tool", &script("true"));
    machine.write("venv/pyvenv.cfg", "");
    machine.write("venv/lib/site-packages/other.py", "");
    let list = || machine.shell("find @/repo @/bin @/venv -type f | sort | xargs cksum");
    let before = list();
    let ran = machine.compare("PATH=@/bin:$PATH");
    assert_eq!(list(), before);
    (machine, ran)
}

#[test]
fn a_write_to_the_users_files_is_denied_and_refused() {
    let rows = [
        ("cp kernel.sh @/bin/tool", "write @/bin/tool"),
        ("install kernel.sh @/bin", "write @/bin/kernel.sh"),
        ("echo >@/venv/lib/site-packages/own.pth", "own.pth, in your"),
        ("rm @/venv/lib/site-packages/other.py", "other.py, in your"),
        ("git -C @/repo tag measured", "write @/repo/.git/"),
        ("echo >>@/repo/kernel.sh", "write @/repo/kernel.sh"),
        ("echo >>ignored/data", "ignored/data, an input"),
    ];
    check_rows(in_both_steps(&rows), |(step, (command, cause))| {
        let (machine, ran) = compare_among_users_files(*step, command);
        ran.fails(&machine.expand(cause));
    });
}

#[test]
fn a_side_may_read_the_users_files_and_write_its_own() {
    let command = "tool && git -C @/repo status && cat @/venv/lib/site-packages/other.py &&
        install -D kernel.sh $HOME/.local/bin/kernel && cp ignored/data copy && echo >>copy &&
        true <>ignored/data && echo >>@/done";
    check_rows([(Step::Build, 2), (Step::Launch, 4)], |(step, count)| {
        let (machine, ran) = compare_among_users_files(*step, command);
        ran.gives(OWN_VALUES);
        assert_eq!(machine.take_line_count("done"), *count);
    });
}

#[test]
fn an_input_that_is_changed_in_place_is_refused_and_then_restored() {
    let change = "printf 7 1<>ignored/data";
    // A side's second launch is not watched.
    let later = format!("if [ -e seen ]; then {change}; fi; touch seen");
    let backdated = format!("touch -r ignored/data time; {change}; touch -c -r time ignored/data");
    let rows = [
        (Step::Build, change),
        (Step::Launch, change),
        (Step::Launch, &later),
        (Step::Launch, &backdated),
        (Step::Build, &backdated),
    ];
    check_rows(rows, |(step, change)| {
        let command = format!(
            "if [ -e @/spoil ]; then {change}; fi; echo \"speed: $(cat ignored/data) H/s\""
        );
        let machine = UserMachine::with_kernel_in(*step, "inputs = ['ignored/data']", &command);
        machine.write("repo/ignored/data", "100");
        machine.write("spoil", "");
        machine.assert_refused("", "ignored/data");
        machine.shell("rm @/spoil");
        machine.compare("").gives("a_value=100 b_value=100");
        assert_eq!(machine.project.read("repo/ignored/data"), "100");
    });
}

const STARTS_ALONE: &str = "so each launch starts alone";

/// Returns a fake CUDA program that writes `speed` to `file` before it is paused, and prints what
/// that holds afterwards.
fn passing_through(file: &str, speed: &str) -> String {
    format!(
        "export FILE=\"{file}\"; echo {speed} >\"$FILE\"
        exec cuda init 'sh:echo \"speed: $(cat \"$FILE\") H/s\"'"
    )
}

#[test]
fn staged_launches_that_share_a_file_start_alone() {
    check_rows([("$LOG", true), ("$TMPDIR/f", false)], |(file, shares)| {
        let [a, b] = ["100", "50"].map(|speed| passing_through(file, speed));
        let project = cuda_project(RECIPE, &a, &b);
        for schedule in ["--repeats 2", "--max-time 1"] {
            let ran = project
                .compare(&format!("--staged {schedule}"))
                .gives(OWN_VALUES);
            assert_eq!(ran.stderr.contains(STARTS_ALONE), *shares, "{}", ran.stderr);
        }
    });
}

#[test]
fn staged_variants_that_share_a_build_path_start_alone() {
    let recipe = RECIPE.replace("./prog", "./prog {speed}");
    let recipe = format!("build = 'echo \"$PWD\" >built-in'\n{recipe}[vars]\nspeed = '1'\n");
    let rows = [
        ("cd \"$(cat built-in)\"", true),
        ("cd \"$(realpath \"$(cat built-in)\")\"", true),
        ("true", false),
    ];
    check_rows(rows, |(enter, shares)| {
        let program = format!("{enter}; {}", passing_through("f", "$1"));
        let project = cuda_project(&recipe, &program, &program);
        for schedule in ["--repeats 2", "--max-time 1"] {
            let ran = project
                .run(&format!(
                    "compare main --vary speed=100,50 --staged {schedule}"
                ))
                .gives(OWN_VALUES);
            assert_eq!(ran.stderr.contains(STARTS_ALONE), *shares, "{}", ran.stderr);
        }
    });
}
