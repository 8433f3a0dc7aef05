//! Parses the text or JSON output of hyperfine, which times shell commands. The default column is
//! the median in JSON, but the mean in text, which has no median.

use super::scanner::{Harness, HarnessScanner};
use super::sheet::{HarnessValue, ResultSheet};
use bench_core::model::NotRunKind;
use bench_core::regex;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

pub const HARNESS: Harness = Harness {
    duplicate_name_advice: "name them with --command-name",
    ..Harness::new::<HyperfineScanner>("hyperfine", r"^Benchmark #?1: ")
};

const FAILED: &str = "a command exited with an error";

/// Parses the text or JSON output of hyperfine, a tool that times commands.
#[derive(Default)]
struct HyperfineScanner {
    /// The command whose timings are being read.
    command: Option<String>,
    /// The command of each row so far, with its parameters as text.
    commands_and_parameters: Vec<(String, String)>,
}

impl HarnessScanner for HyperfineScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        if let Some(heading) = regex!(r"^Benchmark #?\d+: (.*)").captures(line) {
            self.command = Some(heading[1].to_owned());
        }
        let Some(command) = &self.command else {
            return;
        };
        let time = regex!(
            r"^ +Time \((?:mean ± σ|abs ≡)\): +(\S+ \S+).*\[User: (\S+ \S+), System: (\S+ \S+)\]"
        );
        let range = regex!(r"^ +Range \(min … max\): +(\S+ \S+) … +(\S+ \S+)");
        if let Some(time) = time.captures(line) {
            self.commands_and_parameters
                .push((command.clone(), String::new()));
            let mut row = sheet.new_row(command, "mean");
            for (column, value) in ["mean", "user", "system"]
                .into_iter()
                .zip(time.extract::<3>().1)
            {
                row.put(column, HarnessValue::Printed(value, ""));
            }
        } else if let Some(range) = range.captures(line) {
            let mut row = sheet.continue_row(command, "mean");
            row.put("min", HarnessValue::Printed(&range[1], ""));
            row.put("max", HarnessValue::Printed(&range[2], ""));
        } else if line.contains("Ignoring non-zero exit code") {
            // This warning comes on standard error, so its position among the other lines does not
            // show which command failed.
            sheet.fail(format!(
                "says that {FAILED}; mend it, or add --export-json and `file` to leave out its row"
            ));
        }
    }

    fn scan_document(&mut self, json: &str, sheet: &mut ResultSheet) -> serde_json::Result<()> {
        let document: HyperfineDocument = serde_json::from_str(json)?;
        // Some versions write all the results so far after each command.
        *sheet = sheet.empty_copy();
        self.commands_and_parameters.clear();
        for result in document.results {
            sheet.set_current_line(&result.command);
            if result.exit_codes.iter().any(|code| *code != Some(0)) {
                sheet.mark_not_run(&result.command, NotRunKind::Failed, FAILED);
            }
            let mut row = sheet.new_row(&result.command, "median");
            let others = [
                ("mean", result.mean),
                ("min", result.min),
                ("max", result.max),
                ("user", result.user),
                ("system", result.system),
            ];
            for (column, seconds) in [("median", Some(result.median))].into_iter().chain(others) {
                if let Some(seconds) = seconds {
                    row.put(column, HarnessValue::Exact(seconds, "s"));
                }
            }
            self.commands_and_parameters
                .push((result.command, format!("{:?}", result.parameters)));
        }
        Ok(())
    }

    /// Gives each row an alias, so that rows are paired by their parameters even if the sides'
    /// commands differ. That is safe only if there is one command for each set of parameters.
    fn flush(&mut self, sheet: &mut ResultSheet) {
        let distinct: BTreeSet<_> = self
            .commands_and_parameters
            .iter()
            .map(|(_, parameters)| parameters)
            .collect();
        if distinct.len() == self.commands_and_parameters.len() {
            for (command, parameters) in &self.commands_and_parameters {
                sheet
                    .continue_row(command, "")
                    .set_alias(format!("hyperfine {parameters}"));
            }
        }
    }
}

/// The top level of hyperfine's JSON output.
#[derive(Deserialize)]
struct HyperfineDocument {
    results: Vec<HyperfineResult>,
}

/// The timings of one command, in seconds, in hyperfine's JSON output.
#[derive(Deserialize)]
struct HyperfineResult {
    command: String,
    median: f64,
    mean: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    user: Option<f64>,
    system: Option<f64>,
    /// The exit code of each execution, or `None` if a signal ended it.
    #[serde(default)]
    exit_codes: Vec<Option<i32>>,
    #[serde(default)]
    parameters: BTreeMap<String, String>,
}
