//! The options that choose the format and destination of results, which every command that reports
//! results shares. The arguments of `bench report` and `bench list` are here too.

use super::run_args::AllowMissingArgs;
use super::values;
use crate::commands::OutputOptions;
use crate::commands::list::ListRequest;
use bench_core::model::Verdict;
use bench_report::ReportFormat;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::path::PathBuf;
use std::time::Duration;

// The options that say how results are rendered and where they are written.
#[derive(Args, Clone)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// How to render the results [default: text, or as --output ends]
    #[arg(long, env = "BENCH_FORMAT", value_parser = values::format())]
    format: Option<String>,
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
    /// Records, journals or logs; - is standard input, `last` this project's newest record, and attempt/LABEL the newest of that label
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Exit 3 if a candidate is shown to be over PCT slower, and 4 if that is undecided
    #[arg(long, env = "BENCH_FAIL_IF_SLOWER", value_name = "PCT", value_parser = values::percent)]
    pub fail_if_slower: Option<f64>,
    /// Exit 0 only if a candidate is shown to be over PCT faster, 3 if it is shown not to be, and else 4
    #[arg(long, env = "BENCH_REQUIRE_FASTER", value_name = "PCT", value_parser = values::percent)]
    pub require_faster: Option<f64>,
    #[command(flatten)]
    pub allowed_missing: AllowMissingArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

// The arguments of `bench list`.
#[derive(Args)]
pub struct ListArgs {
    /// Those of all projects, and not only the newest 20
    #[arg(long)]
    all: bool,
    /// Print a JSON array, of any length, in place of the table
    #[arg(long)]
    json: bool,
    /// Only those whose label matches this regular expression
    #[arg(long, value_name = "PATTERN")]
    label: Option<regex::Regex>,
    /// Only those with this verdict in a result
    #[arg(long, value_parser = PossibleValuesParser::new(Verdict::NAMES).try_map(|it| it.parse::<Verdict>()))]
    verdict: Option<Verdict>,
    /// Only those that started within this time, such as 2h
    #[arg(long, value_name = "TIME", value_parser = values::positive_time)]
    since: Option<Duration>,
}

impl From<ListArgs> for ListRequest {
    fn from(args: ListArgs) -> ListRequest {
        ListRequest {
            includes_all: args.all,
            is_json: args.json,
            label: args.label,
            verdict: args.verdict,
            max_age: args.since,
        }
    }
}

impl From<OutputArgs> for OutputOptions {
    fn from(args: OutputArgs) -> OutputOptions {
        let extension = args.output.as_ref().and_then(|it| it.extension()?.to_str());
        OutputOptions {
            host_reads_log: false,
            format: args.format.as_deref().and_then(ReportFormat::named),
            wants_patch: args.format.as_deref().or(extension) == Some(values::PATCH_FORMAT),
            report_file: args.output,
            record_file: args.json,
        }
    }
}
