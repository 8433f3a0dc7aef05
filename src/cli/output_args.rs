//! The options that choose the format and destination of results, which every command that reports
//! results shares. The arguments of `bench report` are here too, as it needs little else.

use super::run_args::AllowMissingArgs;
use super::values;
use crate::commands::OutputOptions;
use bench_report::ReportFormat;
use clap::Args;
use std::path::PathBuf;

// The options that say how results are rendered and where they are written.
#[derive(Args, Clone)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// How to render the results [default: text, or as --output ends]
    #[arg(long, env = "BENCH_FORMAT", value_parser = values::format())]
    format: Option<ReportFormat>,
    /// Also write the report to this file
    #[arg(short, long, env = "BENCH_OUTPUT", value_name = "FILE")]
    output: Option<PathBuf>,
    /// Save the record here, as well as in the data folder
    #[arg(long, env = "BENCH_JSON", value_name = "FILE")]
    json: Option<PathBuf>,
}

// The arguments of `bench report`.
#[derive(Args)]
pub struct ReportArgs {
    /// Records, journals or logs; - is standard input, and `last` this project's newest record
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Exit 3 if a candidate is shown to be over PCT slower, and 4 if that is undecided
    #[arg(long, env = "BENCH_FAIL_IF_SLOWER", value_name = "PCT", value_parser = values::percent)]
    pub fail_if_slower: Option<f64>,
    #[command(flatten)]
    pub allowed_missing: AllowMissingArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

impl From<OutputArgs> for OutputOptions {
    fn from(args: OutputArgs) -> OutputOptions {
        OutputOptions {
            host_reads_log: false,
            format: args.format,
            report_file: args.output,
            record_file: args.json,
        }
    }
}
