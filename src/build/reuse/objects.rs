//! Stands in for a compiler during a build: takes the object from a stored build if that made it of the
//! very same text, and else compiles it and keeps it.

use super::invocation::{Invocation, Key};
use super::kin::Kin;
use super::renaming::Renaming;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

/// As our first argument.
pub const VERB: &str = "--as-a-compiler";
/// The entry that is being built, then its kin.
pub const ENTRIES: &str = "SIDE_ENTRIES";
/// In a side's folder.
pub const FOLDER: &str = "compilers";
/// In an entry: a folder for each key, with the outputs by number.
const OBJECTS: &str = "objects";
const STREAMS: [&str; 2] = ["stdout", "stderr"];
const NOT_FOUND: u8 = 127;

type Printed = [Vec<u8>; 2];

/// Returns the exit code.
pub fn compile_once(words: &[OsString]) -> u8 {
    let Some((compiler, arguments)) = words.split_first() else {
        return NOT_FOUND;
    };
    let mut command = Command::new(compiler);
    command.args(arguments);
    let error = match through_the_store(words, &mut command) {
        Some(Ok(code)) => return code,
        Some(Err(error)) => error,
        None => command.exec(),
    };
    eprintln!("cannot start {}: {error}", compiler.display());
    NOT_FOUND
}

/// `None` if the store has no part in this call.
fn through_the_store(words: &[OsString], command: &mut Command) -> Option<std::io::Result<u8>> {
    let words: Vec<String> = words
        .iter()
        .map(|it| it.to_str().map(String::from))
        .collect::<Option<_>>()?;
    let entries = Vec::from_iter(std::env::split_paths(&std::env::var_os(ENTRIES)?));
    let (own, kin) = entries.split_first()?;
    let invocation = Invocation::parse(&words[0], &words[1..])?;
    let started = SystemTime::now();
    let key = invocation.key(own)?;
    let printed = match kin
        .iter()
        .find_map(|other| take(&invocation, &key, [other, own]))
    {
        Some(printed) => pass_on(printed),
        None => {
            let output = match command.stdin(Stdio::inherit()).output() {
                Ok(output) => output,
                Err(error) => return Some(Err(error)),
            };
            let (printed, status) = (pass_on([output.stdout, output.stderr]), output.status);
            if !status.success() {
                return Some(Ok(
                    status.code().or(status.signal().map(|it| 128 + it))? as u8
                ));
            }
            printed
        }
    };
    // A parallel make may have been writing a header.
    if !key
        .files_read
        .iter()
        .any(|it| has_changed_since(it, started))
    {
        let _ = keep(&invocation, &key, printed, own);
    }
    Some(Ok(0))
}

/// A configure script may go by whether there was a warning.
fn pass_on(printed: Printed) -> Printed {
    let _ = std::io::stdout()
        .write_all(&printed[0])
        .and(std::io::stderr().write_all(&printed[1]));
    printed
}

/// How many of the objects in `entry` were taken from its kin.
pub fn count_taken(entry: &Path, kin: &Kin) -> usize {
    let keys = std::fs::read_dir(entry.join(OBJECTS))
        .into_iter()
        .flatten()
        .flatten();
    keys.filter(|key| {
        kin.entries
            .iter()
            .any(|it| it.join(OBJECTS).join(key.file_name()).exists())
    })
    .count()
}

fn has_changed_since(file: &Path, time: SystemTime) -> bool {
    file.metadata().is_ok_and(|it| {
        it.is_file()
            && SystemTime::UNIX_EPOCH + Duration::new(it.ctime() as u64, it.ctime_nsec() as u32)
                >= time
    })
}

fn take(invocation: &Invocation, key: &Key, [other, own]: [&Path; 2]) -> Option<Printed> {
    let stored = Some(other.join(OBJECTS).join(&key.digest)).filter(|it| it.is_dir())?;
    let renaming = Renaming::between(other, own)?;
    for (number, output) in invocation.outputs.iter().enumerate() {
        let bytes =
            renaming.apply_to_an_object(std::fs::read(stored.join(number.to_string())).ok()?)?;
        crate::folders::remove_file(output).ok()?;
        std::fs::write(output, bytes).ok()?;
    }
    let [out, err] = STREAMS.map(|it| renaming.apply(std::fs::read(stored.join(it)).ok()?));
    Some([out?, err?])
}

fn keep(invocation: &Invocation, key: &Key, printed: Printed, entry: &Path) -> std::io::Result<()> {
    let objects = entry.join(OBJECTS);
    std::fs::create_dir_all(&objects)?;
    let folder = tempfile::tempdir_in(&objects)?;
    for (number, output) in invocation.outputs.iter().enumerate() {
        std::fs::copy(output, folder.path().join(number.to_string()))?;
    }
    for (name, bytes) in STREAMS.into_iter().zip(printed) {
        std::fs::write(folder.path().join(name), bytes)?;
    }
    std::fs::rename(folder.path(), objects.join(&key.digest))
}
