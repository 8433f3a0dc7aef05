//! Acts as a caching compiler wrapper during a build, much like ccache. If a related stored build
//! compiled exactly the same input, its object file is reused. Otherwise the real compiler runs,
//! and its output is saved for later builds.

use super::invocation::{CompilerInvocation, ObjectCacheKey};
use super::path_rewriter::StorePathRewriter;
use super::related::RelatedBuilds;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

/// The first argument with which the wrapper scripts call bench, to make it act as a compiler
/// wrapper.
pub const COMPILER_WRAPPER_FLAG: &str = "--as-a-compiler";
/// The environment variable that lists store entries for the compiler wrapper, in the format of
/// `PATH`: the entry being built, and then the related builds.
pub const ENTRIES_VARIABLE: &str = "SIDE_ENTRIES";
/// The name of the folder, inside a side's folder, that holds the compiler wrapper scripts.
pub const WRAPPERS_FOLDER: &str = "compilers";
/// The name of the folder in a store entry that caches object files. It has a subfolder for each
/// cache key, in which the compiler's output files are numbered.
const OBJECTS_FOLDER: &str = "objects";
/// The names of the files, beside a cached object, that hold what the compiler printed.
const STREAM_FILES: [&str; 2] = ["stdout", "stderr"];
const EXIT_NOT_FOUND: u8 = 127;

/// What a compiler printed: its standard output, and then its standard error.
type CompilerOutput = [Vec<u8>; 2];

/// Runs the compiler's `command_line`, or reuses its cached output. Returns the exit code.
pub fn run_compiler_wrapper(command_line: &[OsString]) -> u8 {
    let Some((compiler, arguments)) = command_line.split_first() else {
        return EXIT_NOT_FOUND;
    };
    let mut command = Command::new(compiler);
    command.args(arguments);
    let error = match compile_with_cache(command_line, &mut command) {
        Some(Ok(code)) => return code,
        Some(Err(error)) => error,
        None => command.exec(),
    };
    eprintln!("cannot start {}: {error}", compiler.display());
    EXIT_NOT_FOUND
}

/// Serves a compiler call from the object cache, or runs it and caches the result. Returns the exit
/// code, or `None` if the call cannot be cached and the caller must run it.
fn compile_with_cache(
    command_line: &[OsString],
    command: &mut Command,
) -> Option<std::io::Result<u8>> {
    let command_line: Vec<String> = command_line
        .iter()
        .map(|it| it.to_str().map(String::from))
        .collect::<Option<_>>()?;
    let entries = Vec::from_iter(std::env::split_paths(&std::env::var_os(ENTRIES_VARIABLE)?));
    let (current, related) = entries.split_first()?;
    let invocation = CompilerInvocation::parse(&command_line[0], &command_line[1..])?;
    let started = SystemTime::now();
    let key = invocation.key(current)?;
    let printed = match related
        .iter()
        .find_map(|other| restore_outputs(&invocation, &key, [other, current]))
    {
        Some(printed) => forward_output(printed),
        None => {
            let output = match command.stdin(Stdio::inherit()).output() {
                Ok(output) => output,
                Err(error) => return Some(Err(error)),
            };
            let status = output.status;
            let printed = forward_output([output.stdout, output.stderr]);
            if !status.success() {
                return Some(Ok(
                    status.code().or(status.signal().map(|it| 128 + it))? as u8
                ));
            }
            printed
        }
    };
    // Do not cache the result if an input changed meanwhile. A parallel make may have been writing
    // a header.
    if !key
        .files_read
        .iter()
        .any(|it| has_changed_since(it, started))
    {
        let _ = store_outputs(&invocation, &key, printed, current);
    }
    Some(Ok(0))
}

/// Writes the compiler's output to this process's streams, and returns it. Cached output is
/// replayed too, because a configure script may check whether there was a warning.
fn forward_output(printed: CompilerOutput) -> CompilerOutput {
    let _ = std::io::stdout()
        .write_all(&printed[0])
        .and(std::io::stderr().write_all(&printed[1]));
    printed
}

/// Returns how many of the object files in `entry` were reused from related builds.
pub fn count_reused_objects(entry: &Path, related: &RelatedBuilds) -> usize {
    let keys = std::fs::read_dir(entry.join(OBJECTS_FOLDER))
        .into_iter()
        .flatten()
        .flatten();
    keys.filter(|key| {
        related
            .entries
            .iter()
            .any(|it| it.join(OBJECTS_FOLDER).join(key.file_name()).exists())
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

/// Writes the call's output files from the cache of the entry `other`, and returns what the
/// compiler printed then. Returns `None` if they are not cached there, or their paths cannot be
/// rewritten.
fn restore_outputs(
    invocation: &CompilerInvocation,
    key: &ObjectCacheKey,
    [other, current]: [&Path; 2],
) -> Option<CompilerOutput> {
    let stored = other.join(OBJECTS_FOLDER).join(&key.digest);
    if !stored.is_dir() {
        return None;
    }
    let rewriter = StorePathRewriter::between(other, current)?;
    for (number, output) in invocation.outputs.iter().enumerate() {
        let bytes =
            rewriter.apply_to_an_object(std::fs::read(stored.join(number.to_string())).ok()?)?;
        bench_core::folders::remove_file(output).ok()?;
        std::fs::write(output, bytes).ok()?;
    }
    let [out, err] = STREAM_FILES.map(|it| rewriter.apply(std::fs::read(stored.join(it)).ok()?));
    Some([out?, err?])
}

fn store_outputs(
    invocation: &CompilerInvocation,
    key: &ObjectCacheKey,
    printed: CompilerOutput,
    entry: &Path,
) -> std::io::Result<()> {
    let objects = entry.join(OBJECTS_FOLDER);
    std::fs::create_dir_all(&objects)?;
    let folder = tempfile::tempdir_in(&objects)?;
    for (number, output) in invocation.outputs.iter().enumerate() {
        std::fs::copy(output, folder.path().join(number.to_string()))?;
    }
    for (name, bytes) in STREAM_FILES.into_iter().zip(printed) {
        std::fs::write(folder.path().join(name), bytes)?;
    }
    std::fs::rename(folder.path(), objects.join(&key.digest))
}
