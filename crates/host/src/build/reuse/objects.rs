//! Acts as a caching compiler wrapper during a build. If a related stored build made the same call,
//! and every file that its compiler read is the same here, its object file is reused. Otherwise the
//! real compiler runs, as a unit of the watched build, and what it read is recorded afterwards.

use super::build_path::{BuildPath, PathInCode};
use super::invocation::CompilerInvocation;
use super::unit::{INCIDENTAL_VARIABLES, ReusedOutput, UnitFootprint, lists_temporary_folder};
use crate::build::recorded_file::{FileRecorder, RecordedFile};
use anyhow::Result;
use bench_core::folders;
use bench_runner::watch::{Access, FileStamp, Footprint, WatchedProgram};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};

/// The first argument with which the wrapper scripts call bench, to make it act as a compiler
/// wrapper.
pub const COMPILER_WRAPPER_FLAG: &str = "--as-a-compiler";
/// The environment variable that lists store entries for the compiler wrapper, in the format of
/// `PATH`: the entry being built, and then the related builds.
pub const ENTRIES_VARIABLE: &str = "SIDE_ENTRIES";
/// The environment variable that gives a compiler's call its digest, which names its unit.
const UNIT_VARIABLE: &str = "SIDE_UNIT";
/// The name of the folder, inside a side's folder, that holds the compiler wrapper scripts.
pub const WRAPPERS_FOLDER: &str = "compilers";
/// The name of the folder in a store entry that caches object files. It has a subfolder for each
/// call's digest, which holds the files that are named next.
const OBJECTS_FOLDER: &str = "objects";
/// The object file, and the dependency file if there is one.
const OUTPUT_FILES: [&str; 2] = ["object", "rule"];
/// What the compiler printed.
const STREAM_FILES: [&str; 2] = ["stdout", "stderr"];
/// The paths of the call's files of options, each followed by NUL.
const OPTION_FILES: &str = "options";
/// What the compiler read. It is written when the build has ended, and nothing is reused without it.
const INPUTS_FILE: &str = "inputs.json";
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
    let (entry, related) = entries.split_first()?;
    let invocation = CompilerInvocation::parse(&command_line[0], &command_line[1..])?;
    let digest = invocation.digest(&BuildPath::of(entry))?;
    let call = CachedCall {
        invocation,
        digest,
        entry,
    };
    let mut recorder = FileRecorder::new(entry);
    if let Some(printed) = related
        .iter()
        .find_map(|other| call.restore(other, &mut recorder))
    {
        forward_output(&printed);
        return Some(Ok(0));
    }
    for name in INCIDENTAL_VARIABLES {
        command.env_remove(name);
    }
    let output = match command
        .env(UNIT_VARIABLE, &call.digest)
        .stdin(Stdio::inherit())
        .output()
    {
        Ok(output) => output,
        Err(error) => return Some(Err(error)),
    };
    let (status, printed) = (output.status, [output.stdout, output.stderr]);
    forward_output(&printed);
    if status.success() {
        let _ = call.store(&printed);
    }
    Some(Ok(
        status.code().or(status.signal().map(|it| 128 + it))? as u8
    ))
}

/// Writes the compiler's output to this process's streams. Cached output is replayed too, because a
/// configure script may check whether there was a warning.
fn forward_output(printed: &CompilerOutput) {
    let _ = std::io::stdout()
        .write_all(&printed[0])
        .and(std::io::stderr().write_all(&printed[1]));
}

/// One call of a compiler in the build of a store entry.
struct CachedCall<'a> {
    invocation: CompilerInvocation,
    digest: String,
    entry: &'a Path,
}

impl CachedCall<'_> {
    /// Writes the call's output files from the cache of the entry `other`, and returns what the
    /// compiler printed then. Returns `None` if they are not there, or were made from other files.
    fn restore(&self, other: &Path, recorder: &mut FileRecorder) -> Option<CompilerOutput> {
        let stored = other.join(OBJECTS_FOLDER).join(&self.digest);
        // Links are made first, because another process may build `other` again meanwhile.
        let folder = self
            .new_folder()
            .ok()
            .filter(|_| stored.join(INPUTS_FILE).exists())?;
        let identity = FileStamp::of(&stored)?;
        for file in fs::read_dir(&stored).ok()?.flatten() {
            let copy = folder.path().join(file.file_name());
            fs::hard_link(file.path(), &copy)
                .or_else(|_| fs::copy(file.path(), &copy).map(drop))
                .ok()?;
        }
        let inputs = read_inputs(folder.path())?;
        let is_intact = FileStamp::of(&stored) == Some(identity);
        if !is_intact || !inputs.iter().all(|file| recorder.is_unchanged(file)) {
            return None;
        }
        let (build_path, read) = (BuildPath::of(self.entry), |name| {
            fs::read(folder.path().join(name)).ok()
        });
        for (index, output) in self.invocation.outputs.iter().enumerate() {
            let bytes = read(OUTPUT_FILES[index])?;
            folders::remove_file(output).ok()?;
            fs::write(
                output,
                if index == 0 {
                    bytes
                } else {
                    build_path.unmasked(&bytes)
                },
            )
            .ok()?;
        }
        let [out, err] = STREAM_FILES.map(|name| Some(build_path.unmasked(&read(name)?)));
        let _ = self.keep(&folder);
        Some([out?, err?])
    }

    /// Saves the call's output, unless the object is of use only where it was built.
    fn store(&self, printed: &CompilerOutput) -> std::io::Result<()> {
        let (build_path, outputs) = (BuildPath::of(self.entry), &self.invocation.outputs);
        let object = fs::read(&outputs[0])?;
        match build_path.in_code_of(&object) {
            PathInCode::Present => return Ok(()),
            PathInCode::Unknown if self.invocation.is_given(&build_path) => return Ok(()),
            PathInCode::Absent | PathInCode::Unknown => {}
        }
        let folder = self.new_folder()?;
        let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes);
        write(OUTPUT_FILES[0], &object)?;
        if let Some(rule) = outputs.get(1) {
            write(OUTPUT_FILES[1], &build_path.masked(&fs::read(rule)?))?;
        }
        for (name, bytes) in STREAM_FILES.into_iter().zip(printed) {
            write(name, &build_path.masked(bytes))?;
        }
        let mut option_files = Vec::new();
        for file in &self.invocation.option_files {
            option_files
                .extend([std::path::absolute(file)?.as_os_str().as_bytes(), b"\0"].concat());
        }
        write(OPTION_FILES, &option_files)?;
        self.keep(&folder)
    }

    fn new_folder(&self) -> std::io::Result<tempfile::TempDir> {
        let objects = self.entry.join(OBJECTS_FOLDER);
        fs::create_dir_all(&objects)?;
        tempfile::tempdir_in(objects)
    }

    fn keep(&self, folder: &tempfile::TempDir) -> std::io::Result<()> {
        fs::rename(
            folder.path(),
            self.entry.join(OBJECTS_FOLDER).join(&self.digest),
        )
    }
}

fn read_inputs(folder: &Path) -> Option<Vec<RecordedFile>> {
    serde_json::from_slice(&fs::read(folder.join(INPUTS_FILE)).ok()?).ok()
}

/// Names the unit of a compiler that the wrapper has started.
pub fn object_unit_of(program: &WatchedProgram) -> Option<String> {
    let (_, digest) = program
        .environment
        .iter()
        .find(|(name, _)| name == UNIT_VARIABLE)?;
    digest.to_str().map(String::from)
}

/// Records what the compiler read for each object that the build in `entry` compiled, and drops the
/// objects for which that is not known. Returns those that it reused.
pub fn finish_objects(
    entry: &Path,
    footprint: &Footprint,
    recorder: &mut FileRecorder,
) -> Result<ReusedOutput> {
    let mut reused = ReusedOutput::default();
    for call in fs::read_dir(entry.join(OBJECTS_FOLDER))
        .into_iter()
        .flatten()
        .flatten()
    {
        let folder = call.path();
        if let Some(inputs) = read_inputs(&folder) {
            reused.count += 1;
            reused.inputs.extend(inputs);
            continue;
        }
        let option_files = fs::read(folder.join(OPTION_FILES)).unwrap_or_default();
        let is_an_option_file = |access: &Access| {
            option_files
                .split(|it| *it == 0)
                .any(|it| access.path == OsStr::from_bytes(it))
        };
        let output_count = OUTPUT_FILES
            .iter()
            .filter(|it| folder.join(it).exists())
            .count();
        let unit = UnitFootprint::of(footprint, &call.file_name().to_string_lossy());
        // A compiler that wrote anything more, such as a profile's notes, must run every time.
        let unit = unit.filter(|unit| unit.outputs(entry).len() == output_count);
        let is_left_out = |it: &Access| is_an_option_file(it) || lists_temporary_folder(it, entry);
        match unit.and_then(|unit| unit.inputs(recorder, is_left_out)) {
            Some(inputs) => fs::write(folder.join(INPUTS_FILE), serde_json::to_vec(&inputs)?)?,
            None => folders::remove(&folder)?,
        }
    }
    Ok(reused)
}
