//! Tests of the watcher on real programs.

use super::AccessKind::*;
use super::*;
use nix::sys::wait::{WaitStatus, waitpid};

/// Rules for a build that deny writing any file called `kept`, and that take a program's variable
/// `UNIT` as its unit.
struct TestRules;

impl WatchRules for TestRules {
    fn allows(&mut self, access: &Access) -> bool {
        !(access.kind.may_write() && access.real.ends_with("kept"))
    }

    fn is_for_a_build(&self) -> bool {
        true
    }

    fn unit_of(&mut self, program: &WatchedProgram) -> Option<String> {
        let (_, name) = program.environment.iter().find(|it| it.0 == "UNIT")?;
        Some(name.to_str()?.to_owned())
    }
}

/// Runs a shell script in `folder`, asserts that it succeeds, and returns its footprint.
fn watched(folder: &Path, script: &str) -> Footprint {
    let watch = Watch::new(TestRules).unwrap_or_else(|| panic!("{:?}", obstacle()));
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(folder);
    let (id, _threads) = watch.spawn(shell, &[]).unwrap();
    let status = waitpid(nix::unistd::Pid::from_raw(id as i32), None).unwrap();
    assert!(matches!(status, WaitStatus::Exited(_, 0)), "{status:?}");
    watch.finish()
}

fn has(footprint: &Footprint, kind: AccessKind, name: &str, existed: bool) -> bool {
    footprint
        .accesses
        .iter()
        .any(|it| it.kind == kind && it.real.ends_with(name) && it.found.is_some() == existed)
}

#[test]
fn every_kind_of_access_is_seen_under_its_real_path() {
    let folder = tempfile::tempdir().unwrap();
    let script = "mkdir d; echo 1 >d/new; echo 2 >>log; ln -s d link; (cd link; cat new); ls d
        test -e absent || true; mv log moved; cat /proc/self/cwd/moved; rm moved";
    let footprint = watched(folder.path(), &format!("exec >/dev/null; {script}"));
    for (kind, name, existed) in [
        (MakeFolder, "d", false),
        (Replace, "d/new", false),
        (Append, "log", false),
        (Read, "d/new", true),
        (List, "d", true),
        (Look, "absent", false),
        (Replace, "moved", false),
        (Read, "moved", true),
        (Remove, "moved", true),
        (Execute, "cat", true),
    ] {
        assert!(has(&footprint, kind, name, existed), "{kind:?} {name}");
    }
    assert!(!footprint.is_incomplete && !footprint.has_connected());
    assert!(!has(&footprint, Replace, "/dev/null", true));
}

#[test]
fn a_static_program_and_a_scripts_interpreter_are_seen() {
    let folder = tempfile::tempdir().unwrap();
    let source = r#"int open(const char *, int); int main(void) { open("wanted", 0); }"#;
    std::fs::write(folder.path().join("s.c"), source).unwrap();
    watched(
        folder.path(),
        "cc -static s.c -o s; echo \"#!$PWD/s\" >run; chmod +x run",
    );
    let footprint = watched(folder.path(), "./run");
    assert!(has(&footprint, Execute, "s", true) && has(&footprint, Read, "wanted", false));
}

#[test]
fn an_open_that_cannot_create_a_missing_file_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let script = "touch there; for it in there absent; do truncate --no-create -s 1 $it; done";
    let footprint = watched(folder.path(), script);
    assert!(has(&footprint, Update, "there", true) && has(&footprint, Read, "absent", false));
    assert!(!has(&footprint, Update, "absent", false));
}

#[test]
fn a_denied_write_does_not_happen() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("kept"), "mine").unwrap();
    let script = "exec 2>&-; echo x >other; (echo x >kept) || mv other kept || rm kept || true";
    assert_eq!(watched(folder.path(), script).denied.unwrap().kind, Replace);
    assert_eq!(std::fs::read(folder.path().join("kept")).unwrap(), b"mine");
}

#[test]
fn a_unit_covers_its_descendants_whatever_their_environment() {
    let folder = tempfile::tempdir().unwrap();
    let script = "touch in out; UNIT=u sh -c 'env -i /bin/cat in; :'; cat out";
    let footprint = watched(folder.path(), script);
    let has_read = |name| {
        let mut accesses = footprint.units["u"]
            .iter()
            .map(|it| &footprint.accesses[*it]);
        accesses.any(|it| it.kind == Read && it.path.ends_with(name))
    };
    assert_eq!(["in", "out"].map(has_read), [true, false]);
}

#[test]
fn a_child_that_ends_does_not_make_a_shells_lookup_fail() {
    let folder = tempfile::tempdir().unwrap();
    let lookups = "test -e .; ".repeat(40);
    watched(
        folder.path(),
        &format!("for i in $(seq 300); do : & {lookups} done; wait"),
    );
}

#[test]
fn a_connection_to_a_server_is_seen() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let script = format!("bash -c ': </dev/tcp/127.0.0.1/{port}'");
    assert!(watched("/".as_ref(), &script).has_connected());
}
