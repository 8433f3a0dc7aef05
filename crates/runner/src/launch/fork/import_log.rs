//! Holds the log in which a plain launch's Pythons list their imports as they make them. bench reads
//! only how each was started and how long it has spent importing. The log has no name on disk, since
//! it holds the launch's environment.

use crate::launch::process::ProcessCommand;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant};

/// One Python process of a launch, as far as its log has told.
#[derive(Default)]
pub struct LoggedPython {
    pub process: String,
    /// The executable and its options.
    pub(super) interpreter: Vec<OsString>,
    /// Its variables, each as `NAME=VALUE`.
    pub(super) environment: Vec<OsString>,
    /// The process that started it.
    starter: String,
    /// The time of its finished imports, by top-level package.
    finished_imports: BTreeMap<String, Duration>,
    /// The time of the imports that cannot be preloaded, by the class of the hook that has made them.
    pub hooked_imports: BTreeMap<String, Duration>,
    importing_since: Option<Instant>,
}

impl LoggedPython {
    /// Returns the time that it has spent on modules that are not the project's.
    pub fn import_time(&self) -> Duration {
        let unfinished = self.importing_since.map(|it| it.elapsed());
        self.finished_imports.values().sum::<Duration>() + unfinished.unwrap_or_default()
    }

    /// Whether most of its import time goes to packages that its `starter` has imported too.
    fn is_a_worker_of(&self, starter: &LoggedPython) -> bool {
        let imports = self.finished_imports.iter();
        let repeated = imports.filter(|it| starter.finished_imports.contains_key(it.0));
        2 * repeated.map(|it| it.1).sum::<Duration>() > self.import_time()
    }
}

/// Adds the `fields` of a line, which are seconds and a name, under the name's part before any dot.
fn add_time(
    times: &mut BTreeMap<String, Duration>,
    fields: impl Iterator<Item = OsString>,
) -> Option<()> {
    let mut fields = fields.flat_map(OsString::into_string);
    let time = Duration::try_from_secs_f64(fields.next()?.parse().ok()?).ok()?;
    let name = fields.next()?.split('.').next()?.to_owned();
    *times.entry(name).or_default() += time;
    Some(())
}

/// The log of one launch's imports.
pub struct ImportLog {
    file: File,
    unfinished_line: String,
    pythons: BTreeMap<String, LoggedPython>,
}

impl ImportLog {
    pub fn new() -> io::Result<ImportLog> {
        Ok(ImportLog {
            file: tempfile::tempfile()?,
            unfinished_line: String::new(),
            pythons: BTreeMap::new(),
        })
    }

    pub(super) fn path(&self) -> String {
        super::path_for_children(&self.file)
    }

    /// Has the Pythons that `command` starts write to this log.
    pub fn attach_to(&self, command: &mut ProcessCommand) {
        super::instruct(command, &self.path(), "");
    }

    /// Reads what is new, and returns the Python that has spent the longest on imports. Workers do not
    /// count, since a program would run unevenly if only one of them were forked.
    pub fn slowest_python(&mut self) -> Option<&LoggedPython> {
        let _ = self.file.read_to_string(&mut self.unfinished_line);
        let end = self.unfinished_line.rfind('\n').map_or(0, |at| at + 1);
        let lines: String = self.unfinished_line.drain(..end).collect();
        for line in lines.lines() {
            self.read_line(line);
        }
        let described = || (self.pythons.values()).filter(|it| !it.interpreter.is_empty());
        let is_a_worker = |python: &LoggedPython| {
            described().any(|it| it.process == python.starter && python.is_a_worker_of(it))
        };
        (described().filter(|it| !is_a_worker(it))).max_by_key(|it| it.import_time())
    }

    fn read_line(&mut self, line: &str) -> Option<()> {
        let mut words = line.split(' ');
        let (process, kind) = (words.next()?, words.next()?);
        let mut fields = words.flat_map(hex::decode).map(OsString::from_vec);
        let python = self.pythons.entry(process.to_owned()).or_default();
        python.process = process.to_owned();
        match kind {
            "interpreter" => python.interpreter = fields.collect(),
            "environment" => python.environment = fields.collect(),
            "begin" => python.importing_since = Some(Instant::now()),
            "starter" => python.starter = fields.next()?.into_string().ok()?,
            "end" => {
                python.importing_since = None;
                add_time(&mut python.finished_imports, fields)?;
            }
            "hooked" => add_time(&mut python.hooked_imports, fields)?,
            _ => {}
        }
        Some(())
    }

    pub(super) fn python(&self, process: &str) -> &LoggedPython {
        &self.pythons[process]
    }

    /// Tells a parent that follows the log that the launch has ended.
    pub fn complete(&mut self) -> io::Result<()> {
        let mut file = File::options().append(true).open(self.path())?;
        file.write_all(b"\ncomplete\n")
    }
}
