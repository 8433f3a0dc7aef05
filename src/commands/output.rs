//! Sends results to the terminal, to the files that the user named, and to GitHub's job summary. It
//! also checks those files in advance, so that a long run neither fails at the last step nor
//! overwrites one of its own inputs.

use super::own_outputs;
use anyhow::Result;
use bench_core::model::{MAX_SIDES, Record, Search, SideId};
use bench_core::store::{manifest, records};
use bench_core::{folders, refuse};
use bench_report as report;
use bench_report::ReportFormat;
use bench_runner::bundle::{INPUTS, side_folder};
use bench_runner::console;
use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

/// The format in which a command renders its results, and where it writes them.
#[derive(Debug, Clone, Default)]
pub struct OutputOptions {
    /// The report's format. If it is `None`, the format follows the extension of `report_file`, and
    /// otherwise is text.
    pub format: Option<ReportFormat>,
    /// Whether a working tree's patch is wanted in place of a report. Only `bench report` has one.
    pub wants_patch: bool,
    /// The file to write the report to (`--output`). The text report is then printed as well.
    pub report_file: Option<PathBuf>,
    /// The file to save the JSON record to (`--json`), besides bench's data folder.
    pub record_file: Option<PathBuf>,
    /// Whether another bench process is reading this one's log remotely. Each launch is then logged
    /// as it finishes, so that the other process can save it.
    pub host_reads_log: bool,
}

impl OutputOptions {
    /// Checks that the output files can be written, so that a bad path fails before the measuring
    /// rather than after it.
    pub fn check(&self) -> Result<()> {
        if self.wants_patch {
            refuse!(
                "a patch comes from a saved record; run `bench report last --format patch` afterwards"
            );
        }
        for (flag, path) in [
            ("--json", &self.record_file),
            ("--output", &self.report_file),
        ] {
            let Some(path) = path else { continue };
            if path == Path::new("-") || (path.exists() && !path.is_file()) {
                refuse!(
                    "{flag} {} must be an ordinary file; to print, use --format",
                    path.display()
                );
            }
            if path.components().any(|part| part.as_os_str() == ".git") && path.exists() {
                refuse!(
                    "{flag} would overwrite {}, which is git's; choose another name",
                    path.display()
                );
            }
            if path.ends_with(bench_read::recipe::FILE_NAME) && path.exists() {
                refuse!(
                    "{flag} would overwrite the recipe {}; choose another name",
                    path.display()
                );
            }
            #[cfg(feature = "host")]
            if bench_host::source::is_tracked(path) {
                refuse!(
                    "{flag} would overwrite {}, which git tracks; choose another name",
                    path.display()
                );
            }
            let folder = std::path::absolute(path)?
                .parent()
                .map(Path::to_owned)
                .unwrap_or_default();
            if let Err(error) =
                std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder))
            {
                refuse!("{flag} {} cannot be written: {error}", path.display());
            }
        }
        if let Some(path) = &self.report_file
            && self.chosen_format() != ReportFormat::JSON
            && records::holds_a_result(path)
        {
            refuse!(
                "--output would overwrite the record {}; choose another name",
                path.display()
            );
        }
        if let (Some(json), Some(file)) = (&self.record_file, &self.report_file)
            && folders::is_same_file(json, file)
        {
            refuse!("--json and --output name the same file; keep them apart");
        }
        Ok(())
    }

    /// Fails if an output file is one of `inputs`.
    pub fn refuse_overwriting(
        &self,
        inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<()> {
        for input in inputs {
            for (flag, path) in [
                ("--json", &self.record_file),
                ("--output", &self.report_file),
            ] {
                if let Some(path) = path
                    && folders::is_same_file(path, input.as_ref())
                {
                    refuse!(
                        "{flag} would overwrite {}, which is being read; choose another name",
                        path.display()
                    );
                }
            }
        }
        Ok(())
    }

    /// Fails if an output file is one of `sources`, which are the untracked files of a working tree
    /// that is compared. What bench itself wrote there earlier may be replaced.
    pub fn refuse_overwriting_untracked(&self, sources: &[PathBuf]) -> Result<()> {
        let outputs = [&self.record_file, &self.report_file].into_iter().flatten();
        for path in outputs.filter(|path| path.is_file() && !own_outputs::includes(path)) {
            if sources.iter().any(|it| folders::is_same_file(path, it)) {
                refuse!(
                    "{} is a file of the working tree that is compared, and would be overwritten; \
                     choose another name, or delete it first",
                    path.display()
                );
            }
        }
        Ok(())
    }

    /// Fails if an output file is part of the bundle (the folder of built revisions) at `root`.
    pub fn refuse_overwriting_bundle(&self, root: &Path) -> Result<()> {
        self.refuse_overwriting([root.join(manifest::FILE_NAME)])?;
        let sides = (0..MAX_SIDES).map(|side| side_folder(SideId(side)));
        let parts = sides
            .chain([INPUTS.to_owned()])
            .filter_map(|name| root.join(name).canonicalize().ok());
        for part in parts {
            let outputs = [&self.record_file, &self.report_file].into_iter().flatten();
            self.refuse_overwriting(outputs.filter(|path| {
                path.canonicalize()
                    .is_ok_and(|real| real.starts_with(&part))
            }))?;
        }
        Ok(())
    }

    /// Returns the function that prints text other than the report, such as the run's header. It
    /// prints to stderr when stdout carries a non-text format that a program may parse.
    pub fn info_printer(&self) -> fn(&str) {
        if self.report_file.is_some()
            || self
                .format
                .is_none_or(|format| format == ReportFormat::TEXT)
        {
            return console::print;
        }
        console::print_to_stderr
    }

    fn chosen_format(&self) -> ReportFormat {
        let extension = self
            .report_file
            .as_deref()
            .and_then(Path::extension)
            .and_then(|extension| extension.to_str());
        let by_extension = match extension {
            Some("md") => Some(ReportFormat::MARKDOWN),
            _ => extension.and_then(ReportFormat::named),
        };
        self.format.or(by_extension).unwrap_or(ReportFormat::TEXT)
    }

    /// Prints or writes a patch as it is, since source files need not be UTF-8.
    pub fn present_patch(&self, patch: &[u8]) -> Result<()> {
        match &self.report_file {
            Some(path) => folders::replace_file(path, patch),
            None => Ok(std::io::stdout().write_all(patch)?),
        }
    }

    /// Renders the records, and prints the report or writes it to the output file.
    pub fn present(&self, records: &[Record]) -> Result<()> {
        let is_finished = records.iter().any(records::has_a_result);
        let written = self.show(is_finished, |format| format.render(records));
        if self.report_file.is_some() || self.chosen_format() == ReportFormat::TEXT {
            repeat_long_summaries(records);
        }
        written
    }

    /// Prints the report, or writes it to the output file and prints the text form. The text is
    /// printed even if the file cannot be written.
    fn show(&self, is_finished: bool, render: impl Fn(ReportFormat) -> String) -> Result<()> {
        append_to_job_summary(|| render(ReportFormat::MARKDOWN));
        let rendered = render(self.chosen_format());
        let Some(path) = &self.report_file else {
            console::print(&rendered);
            return Ok(());
        };
        let mut written = Ok(());
        match !is_finished && records::holds_a_result(path) {
            true => records::warn_of_kept_result(path),
            false => written = own_outputs::write(path, &rendered),
        }
        console::print(&render(ReportFormat::TEXT));
        written
    }

    /// Checks that the output files can be written, and that the format can show a bisection or a
    /// history.
    pub fn check_for_search(&self) -> Result<()> {
        let format = self.chosen_format();
        if report::search::renderer(format).is_none() {
            refuse!(
                "--format {} is for comparisons; use text, markdown, html, json or csv",
                format.name
            );
        }
        self.check()
    }

    pub fn present_search(&self, search: &Search) -> Result<()> {
        self.show(search.is_finished, |format| {
            let renderer = report::search::renderer(format);
            renderer.expect("`check_for_search` accepted the format")(search)
        })
    }

    /// Saves the records to the `--json` file, if there is one, and shows the report. This is for
    /// records measured by another process; a local run saves its own record.
    pub fn save_and_present(&self, records: &[Record]) -> Result<()> {
        let saved = self
            .record_file
            .as_deref()
            .map_or(Ok(()), |path| save(records, path));
        self.present(records).and(saved)
    }
}

/// On a terminal, prints the summary of each long report again, as the first copy has probably
/// scrolled out of view.
fn repeat_long_summaries(records: &[Record]) {
    if std::io::stdout().is_terminal() {
        console::print_to_stderr(&report::repeated_summary(records));
    }
}

fn save(records: &[Record], path: &Path) -> Result<()> {
    if !records.iter().any(records::has_a_result) && records::holds_a_result(path) {
        records::warn_of_kept_result(path);
        return Ok(());
    }
    folders::replace_file(path, ReportFormat::JSON.render(records).as_bytes())?;
    tracing::info!("record saved: {}", path.display());
    Ok(())
}

fn append_to_job_summary(markdown: impl Fn() -> String) {
    let Some(path) = folders::env_path("GITHUB_STEP_SUMMARY") else {
        return;
    };
    let file = File::options().create(true).append(true).open(path);
    if let Err(error) = file.and_then(|mut file| writeln!(file, "{}", markdown())) {
        tracing::warn!("cannot write the job summary: {error}");
    }
}
