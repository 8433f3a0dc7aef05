//! Stands in for a compiler during a build: takes the object from a stored build if that made it of the
//! very same text, and else compiles it and keeps it.

use super::invocation::{Invocation, Key};
use super::renaming::Renaming;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

/// As our first argument.
pub const VERB: &str = "--as-a-compiler";
/// The entry that is being built, then its kin.
pub const ENTRIES: &str = "SIDE_ENTRIES";
/// In a side's folder.
pub const FOLDER: &str = "compilers";
/// In an entry: a folder for each key, with the outputs by number.
const OBJECTS: &str = "objects";
const NOT_FOUND: u8 = 127;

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
    if kin
        .iter()
        .all(|other| take(&invocation, &key, [other, own]).is_none())
    {
        let status = match command.status() {
            Ok(status) => status,
            Err(error) => return Some(Err(error)),
        };
        if !status.success() {
            return Some(Ok(
                status.code().or(status.signal().map(|it| 128 + it))? as u8
            ));
        }
    }
    // A parallel make may have been writing a header.
    if !key
        .files_read
        .iter()
        .any(|it| has_changed_since(it, started))
    {
        let _ = keep(&invocation, &key, own);
    }
    Some(Ok(0))
}

fn has_changed_since(file: &Path, time: SystemTime) -> bool {
    file.metadata().is_ok_and(|it| {
        it.is_file()
            && SystemTime::UNIX_EPOCH + Duration::new(it.ctime() as u64, it.ctime_nsec() as u32)
                >= time
    })
}

fn take(invocation: &Invocation, key: &Key, [other, own]: [&Path; 2]) -> Option<()> {
    let stored = Some(other.join(OBJECTS).join(&key.digest)).filter(|it| it.is_dir())?;
    let renaming = Renaming::between(other, own)?;
    for (number, output) in invocation.outputs.iter().enumerate() {
        let bytes =
            renaming.apply_to_an_object(std::fs::read(stored.join(number.to_string())).ok()?)?;
        crate::folders::remove_file(output).ok()?;
        std::fs::write(output, bytes).ok()?;
    }
    Some(())
}

fn keep(invocation: &Invocation, key: &Key, entry: &Path) -> std::io::Result<()> {
    let objects = entry.join(OBJECTS);
    std::fs::create_dir_all(&objects)?;
    let folder = tempfile::tempdir_in(&objects)?;
    for (number, output) in invocation.outputs.iter().enumerate() {
        std::fs::copy(output, folder.path().join(number.to_string()))?;
    }
    std::fs::rename(folder.path(), objects.join(&key.digest))
}
