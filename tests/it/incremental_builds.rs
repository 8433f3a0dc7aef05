//! Tests of incremental builds, in which the build of one commit reuses object files and crates
//! from a stored build of another. Reuse saves time, but a stale object would measure the wrong
//! code. Most of these tests are therefore about what must not be reused.

use crate::support::*;

const MAIN: &str = r#"#include <stdio.h>
int one(void), two(void);
int main(void) { printf("speed: %d H/s\n", one() + two()); }"#;
const MAKEFILE: &str = "CFLAGS = -O2 -g -MMD -Ifirst -Isecond\n-include flags.mk\n\
    prog: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) $^ -o $@\n";
const CMAKE: &str = "cmake_minimum_required(VERSION 3.17)\nproject(p C)\nfile(GLOB all *.c)\nadd_executable(prog ${all})\n\
    target_include_directories(prog PRIVATE first second)\ninclude(flags.cmake OPTIONAL)\n";
/// C source whose `two()` reads the file `number`, from the folder of the path in the macro
/// `PLACE`.
const READING: &str = r#"#include <stdio.h>
#include <string.h>
int two(void) { char p[999]; int n; strcpy(p, PLACE); strcpy(strrchr(p, '/'), "/number"); fscanf(fopen(p, "r"), "%d", &n); return n; }"#;

fn package(name: &str, rest: &str) -> String {
    format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n{rest}")
}

/// A test project for incremental builds, whose methods report which C files or crates each
/// comparison had to compile.
struct RebuildProject(TestProject);

impl RebuildProject {
    /// Creates a C project that prints a speed of 11. A `cc` wrapper, first on the PATH, logs the
    /// name of each file that is compiled.
    fn c_project(build_file: (&str, &str), recipe: &str) -> RebuildProject {
        let project = TestProject::without_spaces();
        let log = project.quoted_path("log");
        let logging_compiler = format!(
            "case \" $* \" in *' -c '*) for w; do case $w in *.c) echo \"${{w##*/}}\" >>{log};; esac; done;; esac\nexec /usr/bin/cc \"$@\""
        );
        project.write("bin/cc", script(&logging_compiler));
        let files = [
            ("bench.toml", recipe),
            build_file,
            ("main.c", MAIN),
            ("one.c", "int one(void) { return 1; }"),
            (
                "two.c",
                "#include <n.h>\n#ifndef MORE\n#define MORE 0\n#endif\nint two(void) { return N + MORE; }",
            ),
            ("second/n.h", "#define N 10"),
        ];
        project.commit("main", &files);
        RebuildProject(project)
    }

    /// Commits the files, compares the new commit with its parent, and asserts the new speed.
    /// Returns the names of the files and crates that were compiled, sorted.
    #[track_caller]
    fn commit_and_compare(&self, files: &[(&str, &str)], options: &str, speed: u32) -> String {
        let project = &self.0;
        project.commit("main", files);
        self.compare(&format!("HEAD~ HEAD {options}"), speed)
    }

    /// Runs a comparison and asserts B's speed. Returns the names of the files and crates that were
    /// compiled, sorted.
    #[track_caller]
    fn compare(&self, arguments: &str, speed: u32) -> String {
        let project = &self.0;
        project.write("log", "");
        let path = format!(
            "{}:{}",
            project.path("bin").display(),
            std::env::var("PATH").unwrap()
        );
        let real = |name: &str, default: &str| {
            std::env::var(name).unwrap_or_else(|_| {
                std::env::home_dir()
                    .unwrap()
                    .join(default)
                    .display()
                    .to_string()
            })
        };
        let variables = [
            ("PATH", &*path),
            ("RUSTUP_HOME", &real("RUSTUP_HOME", ".rustup")),
        ];
        let ran = project
            .run_with_env(&format!("compare -v {arguments} --repeats 1"), &variables)
            .gives(&format!("b_value={speed}"));
        let log = project.read("log");
        let crates = ran
            .stderr
            .lines()
            .filter_map(|it| it.trim().strip_prefix("Compiling ")?.split(' ').next());
        let mut compiled = Vec::from_iter(
            log.lines()
                .filter(|it| !it.starts_with("CMake") && !it.starts_with("test"))
                .chain(crates),
        );
        compiled.sort();
        compiled.join(" ")
    }

    /// Edits sources, headers and flags in turn, and asserts what each edit recompiles. `flags` is
    /// the name and content of a file that adds `-DMORE=100`.
    fn assert_only_changed_c_is_compiled(&self, flags: (&str, &str)) {
        assert_eq!(
            self.commit_and_compare(&[("one.c", "int one(void) { return 2; }")], "", 12),
            "main.c one.c one.c two.c"
        );
        assert_eq!(
            self.commit_and_compare(&[("second/n.h", "#define N 20")], "", 22),
            "two.c"
        );
        // Every compilation looked for this folder, but only one looks for a header in it.
        assert_eq!(
            self.commit_and_compare(&[("first/README", "")], "", 22),
            "main.c one.c two.c"
        );
        assert_eq!(
            self.commit_and_compare(&[("first/n.h", "#define N 30")], "", 32),
            "two.c"
        );
        self.0.git("rm -q first/n.h");
        assert_eq!(self.commit_and_compare(&[], "", 22), "");
        assert_eq!(
            self.commit_and_compare(&[flags], "", 122),
            "main.c one.c two.c"
        );

        self.0.write("repo/second/n.h", "#define N 40");
        let header = std::fs::File::open(self.0.path("repo/second/n.h")).unwrap();
        header.set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!(self.compare("", 142), "two.c");
        assert_eq!(
            self.compare("--force", 142),
            "main.c main.c one.c one.c two.c two.c"
        );
    }
}

#[test]
fn make_compiles_only_what_has_changed() {
    RebuildProject::c_project(("Makefile", MAKEFILE), RECIPE)
        .assert_only_changed_c_is_compiled(("flags.mk", "CFLAGS += -DMORE=100"));
}

#[test]
#[ignore = "needs CMake"]
fn with_cmake_only_what_has_changed_is_compiled() {
    let builds = RebuildProject::c_project(
        ("CMakeLists.txt", CMAKE),
        &RECIPE.replace("./prog", "build/prog"),
    );
    builds.assert_only_changed_c_is_compiled((
        "flags.cmake",
        "target_compile_definitions(prog PRIVATE MORE=100)",
    ));
}

#[test]
fn a_path_in_an_object_leads_to_its_own_side() {
    let absolute = "%.o: %.c\n\t$(CC) $(CFLAGS) -c $(CURDIR)/$< -o $@\n";
    for flags in [
        "-DPLACE=__FILE__",
        "-DPLACE=__FILE__ -flto",
        "-DPLACE=__FILE__ -Os",
        "-DPLACE='__builtin_FILE()' -flto",
        "-DPLACE='\"$(CURDIR)/\"'",
    ] {
        let builds = RebuildProject::c_project(
            (
                "Makefile",
                &format!("{MAKEFILE}{absolute}CFLAGS += {flags}\n"),
            ),
            RECIPE,
        );
        builds
            .0
            .commit("main", &[("two.c", READING), ("number", "100")]);
        let compiled = builds.commit_and_compare(&[("number", "200")], "", 201);
        // A path in a macro may be used in any form, and one in compressed code cannot be seen.
        let may_hold_the_path = flags.contains("CURDIR") || flags.contains("-flto");
        assert_eq!(
            compiled.matches("main.c").count(),
            1 + usize::from(may_hold_the_path),
            "{flags}: {compiled}"
        );
    }
}

#[test]
fn an_embedded_path_of_any_length_is_noticed() {
    // The optimiser splits a string copy into chunks, the last of which may overlap the others. The
    // split depends on the string's length.
    for name in ["f", "ff", "ffff", "ffffffffff"] {
        let rule = format!(
            "{MAKEFILE}CFLAGS += -DPLACE=__FILE__\n%.o: %.c\n\t$(CC) $(CFLAGS) -c $(CURDIR)/$< -o $@\n"
        );
        let builds = RebuildProject::c_project(("Makefile", &rule), RECIPE);
        builds.0.commit(
            "main",
            &[
                ("two.c", ""),
                (&format!("{name}.c"), READING),
                ("number", "100"),
            ],
        );
        builds.commit_and_compare(&[("number", "200")], "", 201);
    }
}

#[test]
fn a_cached_compilation_repeats_its_warnings() {
    let probing = format!(
        "{MAKEFILE}CFLAGS += -DMORE=$(if $(shell cc -fno-rtti -c one.c -o probe 2>&1),100,200)\n"
    );
    RebuildProject::c_project(("Makefile", &probing), RECIPE).commit_and_compare(
        &[("README", "")],
        "",
        111,
    );
}

#[test]
fn an_object_that_uses_incbin_is_not_reused() {
    let builds = RebuildProject::c_project(("Makefile", MAKEFILE), RECIPE);
    let embedding = r#"__asm__(".data\nbyte: .incbin \"byte\"\n.text"); extern char byte; int two(void) { return byte; }"#;
    builds
        .0
        .commit("main", &[("two.c", embedding), ("byte", "A")]);
    assert_eq!(
        builds.commit_and_compare(&[("byte", "B")], "", 67),
        "main.c one.c two.c two.c"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_edit_that_the_preprocessor_alone_does_not_show_is_compiled() {
    // Up to version 13, `gcc -E` does not define the macros of the pragma's target.
    let source = |n: u32| {
        format!(
            "#pragma GCC target(\"popcnt\")\n#if defined __POPCNT__ || defined __clang__\n\
            int two(void) {{ return {n}; }}\n#endif\n"
        )
    };
    let builds = RebuildProject::c_project(("Makefile", MAKEFILE), RECIPE);
    builds.0.commit("main", &[("two.c", &source(20))]);
    assert_eq!(
        builds.commit_and_compare(&[("two.c", &source(30))], "", 31),
        "main.c one.c two.c two.c"
    );
}

#[test]
fn an_object_is_compiled_again_when_its_precompiled_header_changes() {
    // The compiler takes `first/n.h.gch` for `n.h`, and never opens the header that it came from.
    let makefile = format!(
        "{MAKEFILE}two.o: first/n.h.gch\n\
        first/n.h.gch:\n\t$(CC) -O2 -g -x c-header source.h -o $@\n"
    );
    let builds = RebuildProject::c_project(("Makefile", &makefile), RECIPE);
    let files = [("first/README", ""), ("source.h", "#define N 20")];
    builds.0.commit("main", &files);
    assert_eq!(
        builds.commit_and_compare(&[("source.h", "#define N 30")], "", 31),
        "main.c one.c two.c two.c"
    );
}

#[test]
fn a_compiler_that_writes_an_extra_file_runs_every_time() {
    let makefile = format!("{MAKEFILE}\ttest -e one.su\none.o: CFLAGS += -fstack-usage\n");
    let builds = RebuildProject::c_project(("Makefile", &makefile), RECIPE);
    assert_eq!(
        builds.commit_and_compare(&[("README", "")], "", 11),
        "main.c one.c one.c two.c"
    );
}

#[test]
fn a_build_that_asks_where_its_compiler_is_gets_the_real_one() {
    let asking = format!(
        "{MAKEFILE}ifneq ($(notdir $(patsubst %/,%,$(dir $(shell which cc)))),bin)\n$(error misled)\nendif\n"
    );
    RebuildProject::c_project(("Makefile", &asking), RECIPE).commit_and_compare(&[], "", 11);
}

#[test]
fn cargo_compiles_only_what_has_changed() {
    let (project, downloaded) = (TestProject::without_spaces(), TestProject::without_spaces());
    let generating = r#"fn main() { std::fs::write(std::env::var("OUT_DIR").unwrap() + "/n.rs", "1").unwrap() }"#;
    let generated = r#"pub fn n() -> u32 { include!(concat!(env!("OUT_DIR"), "/n.rs")) + if cfg!(feature = "more") { 5 } else { 0 } }"#;
    let far = package("far", "[features]\nmore = []");
    downloaded.commit(
        "main",
        &[
            ("Cargo.toml", &far),
            ("build.rs", generating),
            ("src/lib.rs", generated),
        ],
    );
    let root = format!(
        "{}[dependencies]\nnear.path = 'near'\nplaced.path = 'placed'\nfar = {{ git = 'file://{}' }}\n",
        package("prog", ""),
        downloaded.path("repo").display()
    );
    let main = |more: u32| {
        format!(
            r#"fn main() {{ println!("speed: {{}} H/s", far::n() + near::n() + placed::n() + {more}) }}"#
        )
    };
    let placed = r#"pub fn n() -> u32 { std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/n.rs")).unwrap().parse().unwrap() }"#;
    let files = [
        (
            "bench.toml",
            &*RECIPE.replace("./prog", "target/release/prog"),
        ),
        ("Cargo.toml", &root),
        ("src/main.rs", &main(0)),
        ("near/Cargo.toml", &package("near", "")),
        ("near/src/lib.rs", "mod inner; pub use inner::n;"),
        ("near/src/inner.rs", "pub fn n() -> u32 { 10 }"),
        ("placed/Cargo.toml", &package("placed", "")),
        ("placed/src/lib.rs", placed),
        ("placed/n.rs", "100"),
    ];
    project.commit("main", &files);
    let builds = RebuildProject(project);
    assert_eq!(
        builds.commit_and_compare(&[("src/main.rs", &main(1000))], "", 1111),
        "far near placed placed prog prog"
    );
    assert_eq!(
        builds.commit_and_compare(&[("placed/n.rs", "200")], "", 1211),
        "placed prog"
    );
    assert_eq!(
        builds.commit_and_compare(
            &[("near/src/inner.rs", "pub fn n() -> u32 { 20 }")],
            "",
            1221
        ),
        "near placed prog"
    );

    // This file is untracked, so bench gives it a time older than every stored object's. It must be
    // compiled all the same.
    builds.0.git("rm -q --cached near/src/inner.rs");
    builds
        .0
        .write("repo/near/src/inner.rs", "pub fn n() -> u32 { 30 }");
    assert_eq!(builds.compare("", 1231), "near placed prog");

    let featured = root.replace("far = {", "far = { features = ['more'],");
    assert_eq!(
        builds.commit_and_compare(&[("Cargo.toml", &featured)], "", 1236),
        "far placed prog"
    );
    assert_eq!(
        builds.commit_and_compare(&[(".cargo/config.toml", "")], "", 1236),
        "far near placed prog"
    );
    assert_eq!(
        builds
            .commit_and_compare(&[], "--force", 1236)
            .matches("far")
            .count(),
        2
    );

    for (build, expected) in [
        ("make", 1),
        ("N=$(git rev-parse HEAD) cargo build --release", 2),
    ] {
        builds.0.commit(
            "main",
            &[
                ("Makefile", "all:\n\tcargo build --release\n"),
                ("src/main.rs", &main(1000)),
            ],
        );
        let compiled = builds.commit_and_compare(
            &[("src/main.rs", &main(2000))],
            &format!("--build '{build}'"),
            2236,
        );
        assert_eq!(
            ["far", "near"].map(|it| compiled.matches(it).count()),
            [expected; 2]
        );
    }

    builds.0.git("rm -q near/src/inner.rs");
    builds.0.commit("main", &[]);
    let rustup = std::env::var("RUSTUP_HOME")
        .unwrap_or_else(|_| format!("{}/.rustup", std::env::var("HOME").unwrap()));
    builds
        .0
        .run_with_env("compare HEAD~ HEAD", &[("RUSTUP_HOME", &rustup)])
        .fails("file not found for module `inner`");
}

#[test]
fn a_crate_whose_macro_reads_a_file_unknown_to_cargo_is_not_reused() {
    let reading = r#"#[proc_macro] pub fn n(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
        std::fs::read_to_string("src/n.rs").unwrap().parse().unwrap() }"#;
    let project = TestProject::without_spaces();
    let files = [
        (
            "bench.toml",
            &*RECIPE.replace("./prog", "target/release/prog"),
        ),
        (
            "Cargo.toml",
            &package("prog", "[dependencies]\nnear.path = 'near'"),
        ),
        (
            "src/main.rs",
            r#"fn main() { println!("speed: {} H/s", near::n() + include!("n.rs")) }"#,
        ),
        ("src/n.rs", "1"),
        (
            "near/Cargo.toml",
            &package("near", "[dependencies]\nreading.path = '../reading'"),
        ),
        (
            "near/src/lib.rs",
            "pub fn n() -> u32 { 100 * reading::n!() }",
        ),
        (
            "reading/Cargo.toml",
            &package("reading", "[lib]\nproc-macro = true"),
        ),
        ("reading/src/lib.rs", reading),
    ];
    project.commit("main", &files);
    RebuildProject(project).commit_and_compare(&[("src/n.rs", "2")], "", 202);
}

#[test]
fn a_downloaded_crate_is_built_again_when_its_script_reads_a_changed_file_of_the_tree() {
    // The script finds the tree from its output folder, and does not tell Cargo what it reads.
    let reading = r#"fn main() {
        let out = std::env::var("OUT_DIR").unwrap();
        let n = std::fs::read_to_string(out.split("target/").next().unwrap().to_owned() + "n");
        println!("cargo:rerun-if-changed=build.rs\ncargo:rustc-env=N={}", n.unwrap()) }"#;
    let (project, downloaded) = (TestProject::without_spaces(), TestProject::without_spaces());
    let files = [
        ("Cargo.toml", &*package("far", "")),
        ("build.rs", reading),
        ("src/lib.rs", r#"pub const N: &str = env!("N");"#),
    ];
    downloaded.commit("main", &files);
    let far = downloaded.path("repo");
    let dependency = format!("[dependencies]\nfar.git = 'file://{}'", far.display());
    let files = [
        (
            "bench.toml",
            &*RECIPE.replace("./prog", "target/release/prog"),
        ),
        ("Cargo.toml", &package("prog", &dependency)),
        (
            "src/main.rs",
            r#"fn main() { println!("speed: {} H/s", far::N) }"#,
        ),
        ("n", "1"),
    ];
    project.commit("main", &files);
    let builds = RebuildProject(project);
    assert_eq!(
        builds.commit_and_compare(&[("n", "2")], "", 2),
        "far far prog prog"
    );
    let compiled = builds.commit_and_compare(&[("README", "")], "", 2);
    assert!(!compiled.contains("far"), "{compiled}");
}

#[test]
fn a_crate_that_links_a_static_library_built_outside_cargo_is_not_reused() {
    let linking = r#"#[link(name = "two", kind = "static")] extern "C" { fn two() -> i32; }
        pub fn n() -> i32 { unsafe { two() } }"#;
    let makefile = "all: two.o\n\tar rcs libtwo.a two.o\n\tRUSTFLAGS=-L. cargo build --release\n";
    let project = TestProject::without_spaces();
    let files = [
        (
            "bench.toml",
            &*RECIPE.replace("./prog", "target/release/prog"),
        ),
        ("Makefile", makefile),
        (
            "Cargo.toml",
            &package("prog", "[dependencies]\nnear.path = 'near'"),
        ),
        (
            "src/main.rs",
            r#"fn main() { println!("speed: {} H/s", near::n()) }"#,
        ),
        ("near/Cargo.toml", &package("near", "")),
        ("near/src/lib.rs", linking),
        ("two.c", "int two(void) { return 1; }"),
    ];
    project.commit("main", &files);
    RebuildProject(project).commit_and_compare(&[("two.c", "int two(void) { return 2; }")], "", 2);
}

#[test]
#[ignore = "needs g++"]
fn an_object_that_depends_on_source_columns_is_not_reused() {
    let apart = |spaces: usize| {
        let column = "std::source_location::current().column()";
        let gap = " ".repeat(100 + spaces - column.len());
        format!(
            "#include <source_location>\nextern \"C\" int two() {{ return -{column}{gap}+{column} - 1; }}"
        )
    };
    let makefile = "CXXFLAGS = -std=c++20\nprog: main.o one.o column.o\n\t$(CXX) $^ -o $@\n";
    let builds = RebuildProject::c_project(("Makefile", makefile), RECIPE);
    builds.0.commit("main", &[("column.cpp", &apart(0))]);
    builds.commit_and_compare(&[("column.cpp", &apart(5))], "", 106);
}
