//! Tells what a build or launch downloaded from what it made from its side's code. Sides may share
//! the first and not the second. It follows the data from each program that talked to a server,
//! through pipes and files, to the programs that wrote it.

use super::{likeness, zones};
use crate::watch::{Access, AccessKind, Footprint, StartedProgram};
use std::collections::HashSet;
use std::path::Path;

/// Follows a footprint's accesses in their order, and says which writes are of downloaded data.
pub struct DownloadTracker<'a> {
    started: &'a [StartedProgram],
    is_a_launch: bool,
    /// The programs that have talked to a server.
    connected: HashSet<&'a Path>,
    /// The programs that were passed data by one of those.
    fed: HashSet<&'a Path>,
    /// The pipes and files to which any of those wrote its standard output.
    outputs: HashSet<&'a Path>,
    have_read_the_side: HashSet<&'a Path>,
}

impl<'a> DownloadTracker<'a> {
    pub fn new(footprint: &'a Footprint, is_a_launch: bool) -> DownloadTracker<'a> {
        let mut tracker = DownloadTracker {
            started: &footprint.started,
            is_a_launch,
            connected: HashSet::new(),
            fed: HashSet::new(),
            outputs: HashSet::new(),
            have_read_the_side: HashSet::new(),
        };
        // The end of a pipeline opens its file before the start has connected.
        let connections = footprint
            .accesses
            .iter()
            .filter(|it| it.kind == AccessKind::Connect);
        for program in HashSet::<&Path>::from_iter(connections.map(|it| &*it.program)) {
            tracker.follow_output_of(program);
        }
        tracker
    }

    fn follow_output_of(&mut self, source: &'a Path) {
        let mut sources = vec![source];
        while let Some(program) = sources.pop() {
            let runs = self.started.iter().filter(|it| *it.program == *program);
            self.outputs
                .extend(runs.clone().filter_map(|it| it.output.as_deref()));
            // A tool such as git leaves the talking to a helper that it starts.
            let parents = runs
                .filter(|_| program == source)
                .filter_map(|it| it.parent.as_deref());
            self.fed.extend(parents);
            for next in self.started {
                let is_downstream = next
                    .input
                    .as_deref()
                    .is_some_and(|it| self.outputs.contains(it));
                if is_downstream && self.fed.insert(&next.program) {
                    sources.push(&next.program);
                }
            }
        }
    }

    pub fn on_connect(&mut self, access: &'a Access) {
        self.connected.insert(&access.program);
    }

    /// Notes that a program read a file, which `is_download` or else may be one of the side's own.
    pub fn on_read(&mut self, access: &'a Access, is_download: bool, is_own: bool) {
        if is_download {
            self.fed.insert(&access.program);
        } else if is_own && !access.real.iter().any(|it| it == ".git") {
            self.have_read_the_side.insert(&access.program);
        }
    }

    pub fn is_download(&self, write: &Access) -> bool {
        let program = &*write.program;
        let is_connected = self.connected.contains(program);
        if !self.have_read_the_side.contains(program) {
            return is_connected
                || self.fed.contains(program)
                || self.is_redirected_download(write);
        }
        // One Python process may both fetch a model and compile kernels.
        let may_be_compiled =
            || likeness::is_compiled(&write.real) && !zones::is_in_a_marked_cache(&write.real);
        (is_connected && !(self.is_a_launch && may_be_compiled()))
            || self.is_redirected_download(write)
    }

    /// Whether a shell opened the file for the standard output of a download, as in `curl URL >FILE`.
    fn is_redirected_download(&self, write: &Access) -> bool {
        let is_of_a_download = |run: &StartedProgram| {
            let has_read_the_side = self.have_read_the_side.contains(&*run.program);
            run.output.as_deref() == Some(&*write.real) && !has_read_the_side
        };
        self.outputs.contains(&*write.real) && self.started.iter().any(is_of_a_download)
    }
}
