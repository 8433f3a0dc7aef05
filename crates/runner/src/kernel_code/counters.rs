//! Reads the GPU's hardware counters for chosen kernels, by running a side under NVIDIA's `ncu`.

use super::toolkit;
use crate::cleanup::{self, CleanupItem, CleanupRegistration};
use crate::launch::process::ProcessCommand;
use anyhow::{Context, Result, bail};
use bench_core::model::{HardwareCounters, KernelShape};
use bench_core::{folders, regex, text};
use std::collections::HashMap;
use std::path::PathBuf;
use tempfile::TempDir;

const BANDWIDTH: &str = "dram__throughput.avg.pct_of_peak_sustained_elapsed";
const BYTES: &str = "dram__bytes.sum";
const COMPUTE: &str = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
const INSTRUCTIONS: &str = "smsp__inst_executed.sum";
/// A program that never ends is stopped after this many calls for each wanted kernel.
const CALLS_BEFORE_STOPPING: usize = 4;
const MAX_LOG_BYTES: usize = 16 << 20;

/// A kernel whose counters are wanted.
pub struct CountedKernel<'a> {
    pub symbol: &'a str,
    pub shape: &'a KernelShape,
}

/// Runs launches under `ncu`, one at a time.
pub struct CounterReader {
    tool: PathBuf,
    folder: TempDir,
    _cleanup_guard: CleanupRegistration,
}

impl CounterReader {
    pub fn new() -> Result<CounterReader> {
        let tool = toolkit::find("ncu", "").into_iter().next();
        let folder = folders::private_scratch("bench-ncu-")?;
        Ok(CounterReader {
            tool: tool.context("there is no ncu; install Nsight Compute, and put it on PATH")?,
            _cleanup_guard: cleanup::register(CleanupItem::Folder(folder.path().to_owned())),
            folder,
        })
    }

    fn log(&self) -> PathBuf {
        self.folder.path().join("log")
    }

    /// Makes `ncu` start `command`, and count the first call of each shape of `kernels`.
    pub fn attach_to(
        &self,
        command: &mut ProcessCommand,
        kernels: &[CountedKernel],
        must_be_stopped: bool,
    ) {
        let symbols = Vec::from_iter(kernels.iter().map(|it| regex::escape(it.symbol)));
        let calls = match must_be_stopped {
            true => format!(
                "--kill yes --launch-count {}",
                CALLS_BEFORE_STOPPING * kernels.len()
            ),
            false => "--filter-mode per-launch-config --launch-count 1".to_owned(),
        };
        let options = format!(
            "--clock-control none --target-processes all {calls} --csv --page raw --print-units base \
             --kernel-name-base mangled --print-kernel-base mangled \
             --metrics {BANDWIDTH},{BYTES},{COMPUTE},{INSTRUCTIONS}"
        );
        let mut words = vec![self.tool.to_string_lossy().into_owned()];
        words.extend(options.split(' ').map(String::from));
        words.extend([
            "--kernel-name".to_owned(),
            format!("regex:^({})$", symbols.join("|")),
            "--log-file".to_owned(),
            self.log().to_string_lossy().into_owned(),
        ]);
        // ncu writes into its home, and the side's would keep those files among its caches.
        let home = command.variable("HOME").unwrap_or_default();
        let restore_home = [
            "/bin/sh",
            "-c",
            "HOME=$0 exec \"$@\"",
            &home.to_string_lossy(),
        ];
        words.extend(restore_home.map(String::from));
        command.argv.splice(..0, words);
        (command.environment).push(("HOME".into(), Some(self.folder.path().into())));
    }

    /// Returns the counters of `kernels` from the launch that has just ended.
    pub fn collect(&self, kernels: &[CountedKernel]) -> Result<Vec<Option<HardwareCounters>>> {
        let log = text::read(&self.log(), MAX_LOG_BYTES).unwrap_or_default();
        folders::remove_file(&self.log())?;
        parse(&log, kernels)
    }
}

fn parse(log: &str, kernels: &[CountedKernel]) -> Result<Vec<Option<HardwareCounters>>> {
    let table = Vec::from_iter(log.lines().filter(|it| it.starts_with('"'))).join("\n");
    let mut reader = csv::Reader::from_reader(table.as_bytes());
    let rows: Vec<HashMap<String, String>> = reader.deserialize().flatten().collect();
    let counters_of = |kernel: &CountedKernel| {
        let KernelShape::Grid { blocks, threads } = kernel.shape else {
            return None;
        };
        let [blocks, threads] = [blocks, threads].map(|[x, y, z]| format!("({x}, {y}, {z})"));
        let wanted = [
            ("Kernel Name", kernel.symbol),
            ("Grid Size", &blocks),
            ("Block Size", &threads),
        ];
        let row = rows.iter().find(|row| {
            (wanted.iter()).all(|(column, value)| row.get(*column).is_some_and(|it| it == value))
        })?;
        let number = |name: &str| {
            let number = row.get(name)?.replace(',', "").parse::<f64>().ok();
            number.filter(|it| it.is_finite())
        };
        Some(HardwareCounters {
            bandwidth_pct: number(BANDWIDTH)?,
            bytes: number(BYTES)?,
            compute_pct: number(COMPUTE)?,
            instructions: number(INSTRUCTIONS)?,
        })
    };
    let found = Vec::from_iter(kernels.iter().map(counters_of));
    if found.iter().any(Option::is_some) {
        return Ok(found);
    }
    if log.contains("ERR_NVGPUCTRPERM") {
        bail!(
            "this machine denies them (ERR_NVGPUCTRPERM); run as root, or give a container \
             `--cap-add SYS_ADMIN`"
        );
    }
    match regex!(r"(?m)^==ERROR== (.*)").captures(log) {
        Some(error) => bail!("ncu says: {}", &error[1]),
        None => Ok(found),
    }
}
