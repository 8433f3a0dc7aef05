//! Where results go, and `bench report`.

use super::values;
use crate::record::Record;
use crate::report::{self, Format, log};
use crate::{console, folders, refuse, text};
use anyhow::{Context, Result};
use clap::Args;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// How to render the results [default: text, or as --output ends]
    #[arg(long, env = "BENCH_FORMAT", value_parser = values::format())]
    format: Option<Format>,
    /// Write the rendering to this file, and print the text form
    #[arg(short, long, env = "BENCH_OUTPUT", value_name = "FILE")]
    output: Option<PathBuf>,
    /// Save the record here [default: in the data folder]
    #[arg(long, env = "BENCH_JSON", value_name = "FILE")]
    pub json: Option<PathBuf>,
}

#[derive(Args)]
pub struct ReportArgs {
    /// Records, journals or logs; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Exit 3 if a candidate is shown to be over PCT slower, and 4 if that is undecided
    #[arg(long, env = "BENCH_FAIL_IF_SLOWER", value_name = "PCT", value_parser = values::percent)]
    fail_if_slower: Option<f64>,
    #[command(flatten)]
    output: OutputArgs,
}

impl OutputArgs {
    /// Finds a file that cannot be written before the measuring, not after.
    pub fn check(&self) -> Result<()> {
        for (flag, path) in [("--json", &self.json), ("--output", &self.output)] {
            let Some(path) = path else { continue };
            let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
            if path == Path::new("-") || (path.exists() && !path.is_file()) {
                refuse!("{flag} {} must be an ordinary file; to print, use --format", path.display());
            } else if let Err(error) = std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder)) {
                refuse!("{flag} {} cannot be written: {error}", path.display());
            }
        }
        if self.json.is_some() && self.json == self.output {
            refuse!("--json and --output name the same file; keep them apart");
        }
        Ok(())
    }

    #[cfg(feature = "host")]
    pub fn with_absolute_paths(self) -> Result<OutputArgs> {
        let absolute = |path: Option<PathBuf>| path.map(std::path::absolute).transpose();
        self.check()?;
        Ok(OutputArgs { output: absolute(self.output)?, json: absolute(self.json)?, ..self })
    }

    /// Where the header goes: not into output that a program will parse.
    pub fn aside(&self) -> fn(&str) {
        match (self.format.unwrap_or_default(), &self.output) {
            (Format::Text, _) | (_, Some(_)) => console::print,
            _ => |text| text.lines().for_each(console::relay),
        }
    }

    pub fn present(&self, records: &[Record]) -> Result<()> {
        let by_name = || match self.output.as_ref()?.extension()?.to_str()? {
            "md" => Some(Format::Markdown),
            ending => Format::NAMED.iter().find(|(name, _)| *name == ending).map(|(_, format)| *format),
        };
        let rendered = self.format.or_else(by_name).unwrap_or_default().render(records);
        let written = self.output.as_ref().map(|path| folders::replace_file(path, rendered.as_bytes()));
        if let Some(summary) = folders::variable_path("GITHUB_STEP_SUMMARY") {
            let markdown = Format::Markdown.render(records);
            let appended = std::fs::File::options()
                .create(true)
                .append(true)
                .open(summary)
                .and_then(|mut it| writeln!(it, "{markdown}"));
            appended.unwrap_or_else(|error| tracing::warn!("cannot write the job summary: {error}"));
        }
        console::print(&if written.is_some() { Format::Text.render(records) } else { rendered });
        written.unwrap_or(Ok(()))
    }

    /// For records that were not measured by this process.
    pub fn save(&self, records: &[Record]) -> Result<()> {
        let Some(path) = &self.json else { return Ok(()) };
        folders::replace_file(path, Format::Json.render(records).as_bytes())
            .inspect(|()| tracing::info!("record saved: {}", path.display()))
    }
}

pub fn report(mut args: ReportArgs) -> Result<u8> {
    // BENCH_JSON may still name the record of the run that is being reported.
    args.output.json.take_if(|path| args.files.contains(path));
    args.output.check()?;
    if let Some(path) = args.output.output.as_ref().filter(|path| args.files.contains(path)) {
        refuse!("--output would overwrite {}, which is being read; choose another name", path.display());
    }
    let mut records: Vec<Record> = Vec::new();
    for file in &args.files {
        let name = if file == Path::new("-") {
            "stdin".into()
        } else {
            file.file_stem().unwrap_or_default().to_string_lossy()
        };
        let found = log::read(&text::read(file, log::MAX_BYTES)?, &name)
            .with_context(|| format!("cannot report {}", file.display()))?;
        for mut record in found {
            record.settings.fail_if_slower_pct = args.fail_if_slower.or(record.settings.fail_if_slower_pct);
            if records.iter().all(|earlier| earlier.id != record.id) {
                records.push(record);
            }
        }
    }
    let saved = args.output.save(&records);
    args.output.present(&records).and(saved)?;
    Ok(report::exit_code(&records, args.fail_if_slower))
}

/// Reports several machines' outcomes. One machine's failure does not lose the others' results.
#[cfg(feature = "host")]
pub fn conclude(outcomes: Vec<crate::fleet::Outcome>, output: &OutputArgs, fail_if_slower: Option<f64>) -> Result<u8> {
    let (mut records, mut codes, several) = (Vec::new(), Vec::new(), outcomes.len() > 1);
    for outcome in outcomes {
        match outcome.result {
            Ok(record) => {
                codes.extend((record.status == crate::record::Status::Partial).then_some(crate::exit::NO_RESULT));
                codes.push(report::exit_code(
                    std::slice::from_ref(&record),
                    fail_if_slower.or(record.settings.fail_if_slower_pct),
                ));
                records.push(Record { one_of_several: several, ..record });
            }
            Err(failed) => {
                tracing::error!("{}: {}", outcome.machine, failed.message);
                codes.push(failed.exit_code);
            }
        }
    }
    if !records.is_empty() {
        let saved = output.save(&records);
        output.present(&records).and(saved)?;
    }
    codes.extend((records.is_empty() && fail_if_slower.is_some()).then_some(crate::exit::NO_RESULT));
    Ok(crate::exit::worst(codes))
}
