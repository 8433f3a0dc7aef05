//! Edits a C project and the machine around it at random, and checks after each edit that bench,
//! which reuses builds and objects, measures what a plain build from nothing prints. `TEST_SEED`
//! chooses another sequence of edits.
#![cfg(target_os = "linux")]

use crate::machine_fixture::*;

const MAKEFILE: &str = "CFLAGS = -Ifirst -Isecond -I@/first -I@/second\ninclude flags.mk\n\
    main: main.o kernel.o tree.o outside.o\n\t$(CC) $^ -o main\n";
const SOURCES: [(&str, &str); 2] = [
    (
        "tree",
        "#include <tree.h>\nint tree(void) { return TREE + <N>; }",
    ),
    (
        "outside",
        "#include <outside.h>\nint outside(void) { return OUTSIDE + <N>; }",
    ),
];
const KERNEL: &str = "int tree(void), outside(void);
    int kernel(void) { return tree() + outside() + FLAG + VARIABLE + COMPILER; }";

/// One way to change what the project's program prints.
#[derive(Debug, Clone, Copy)]
enum Edit {
    Source,
    TreeHeader,
    OutsideHeader,
    OutsideHeaderKeepingSizeAndTime,
    /// Adds or removes a header that is found before the one in the tree.
    ShadowInTree,
    /// Adds or removes a header that is found before the one outside.
    ShadowOutside,
    Flag,
    Variable,
    Compiler,
}

const EDITS: [Edit; 9] = [
    Edit::Source,
    Edit::TreeHeader,
    Edit::OutsideHeader,
    Edit::OutsideHeaderKeepingSizeAndTime,
    Edit::ShadowInTree,
    Edit::ShadowOutside,
    Edit::Flag,
    Edit::Variable,
    Edit::Compiler,
];

/// The project, and the state of the generator that picks its edits.
struct EditedProject {
    machine: UserMachine,
    variables: String,
    random: u64,
}

impl EditedProject {
    fn new(seed: u64) -> EditedProject {
        let machine = UserMachine::new("", "make -s", "./main");
        let files = [
            ("Makefile", MAKEFILE),
            ("main.c", C_MAIN),
            ("kernel.c", KERNEL),
            ("first/README", ""),
        ];
        machine.commit("main", &files);
        machine.write("first/README", "");
        let mut project = EditedProject {
            machine,
            variables: String::new(),
            random: seed,
        };
        (0..SOURCES.len()).for_each(|index| project.write_source(index, 0));
        use Edit::*;
        for edit in [TreeHeader, OutsideHeader, Flag, Variable, Compiler] {
            project.apply(edit);
        }
        project
    }

    fn below(&mut self, limit: usize) -> usize {
        self.random = (self.random.wrapping_mul(6364136223846793005)).wrapping_add(1);
        (self.random >> 33) as usize % limit
    }

    fn write_source(&self, index: usize, n: usize) {
        let (name, text) = SOURCES[index];
        let text = text.replace("<N>", &n.to_string());
        self.machine.write(&format!("repo/{name}.c"), &text);
    }

    /// Makes the edit, and then a commit, which is empty if the edit lies outside the tree.
    fn apply(&mut self, edit: Edit) {
        let (n, source) = (100 + self.below(900), self.below(SOURCES.len()));
        let machine = &self.machine;
        let define = |file: &str, name: &str| machine.write(file, &format!("#define {name} {n}\n"));
        let toggle = |file: &str, name: &str| {
            if std::fs::remove_file(machine.project.path(file)).is_err() {
                define(file, name);
            }
        };
        let is_shadowed = machine.project.path("first/outside.h").exists();
        let outside = ["second/outside.h", "first/outside.h"][usize::from(is_shadowed)];
        match edit {
            Edit::Source => self.write_source(source, n),
            Edit::TreeHeader => define("repo/second/tree.h", "TREE"),
            Edit::OutsideHeader => define(outside, "OUTSIDE"),
            Edit::OutsideHeaderKeepingSizeAndTime => {
                machine.shell(&format!("touch -r @/{outside} @/time"));
                define(outside, "OUTSIDE");
                machine.shell(&format!("touch -r @/time @/{outside}"));
            }
            Edit::ShadowInTree => toggle("repo/first/tree.h", "TREE"),
            Edit::ShadowOutside => toggle("first/outside.h", "OUTSIDE"),
            Edit::Flag => machine.write("repo/flags.mk", &format!("CFLAGS += -DFLAG={n}\n")),
            Edit::Variable => self.variables = format!("PATH=@/bin:$PATH CPPFLAGS=-DVARIABLE={n}"),
            Edit::Compiler => machine.write(
                "bin/cc",
                &format!("#!/bin/sh\nexec /usr/bin/cc -DCOMPILER={n} \"$@\"\n"),
            ),
        }
        self.machine.commit("main", &[]);
    }

    /// Builds `revision` from nothing, without bench, and returns its speed.
    fn fresh_speed(&self, revision: &str) -> String {
        let printed = self.machine.shell(&format!(
            "rm -rf @/fresh; mkdir @/fresh; git archive {revision} | tar -x -C @/fresh
            cd @/fresh; {} make -s; ./main",
            self.variables
        ));
        printed.split(' ').nth(1).unwrap().to_owned()
    }
}

#[test]
fn a_build_that_reuses_behaves_as_a_fresh_one() {
    let seed = std::env::var("TEST_SEED").map_or(1, |it| it.parse().unwrap());
    let mut project = EditedProject::new(seed);
    let mut edits = Vec::from(EDITS);
    edits.extend([Edit::ShadowInTree, Edit::ShadowOutside, Edit::Source]);
    // The first comparison only fills the store, so every edit above meets stored builds.
    let mut edit = Edit::Source;
    let (mut reused_objects, mut reused_builds) = (0, 0);
    loop {
        println!("seed {seed}: {edit:?}");
        project.apply(edit);
        let [a, b] = ["HEAD~", "HEAD"].map(|it| project.fresh_speed(it));
        let ran = (project.machine)
            .run("compare HEAD~ HEAD --repeats 1", &project.variables)
            .gives(&format!("a_value={a} b_value={b}"));
        reused_objects += ran.stderr.matches("stored builds had").count();
        reused_builds += ran.stderr.matches("already built").count();
        if edits.is_empty() {
            break;
        }
        edit = edits.swap_remove(project.below(edits.len()));
    }
    assert!(reused_objects > 0 && reused_builds > 0);
}
