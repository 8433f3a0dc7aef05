//! Defines the result of reading one launch's output. Its samples are identified by the names that
//! the program printed; `MetricTable` later maps those names to metric ids.

use bench_core::model::{
    BetterDirection, Kernel, KernelTime, LaunchError, NotRunKind, ReaderCounts, RowNotRun, Sample,
    TimerSource,
};
use std::collections::{BTreeSet, HashMap};

/// Everything that a reader extracted from one launch of a measured program.
#[derive(Debug, Clone, Default)]
pub struct LaunchValues {
    pub samples: Vec<NamedSample>,
    /// The speed that the program itself printed. It is set by a reader that may replace the first
    /// sample with a speed that bench measured.
    pub printed_speed: Option<f64>,
    /// The number of unusable readings, such as `0` or `inf`, that were left out.
    pub unusable_readings: u64,
    /// Extra counts that are particular to the program, such as how many results were verified.
    pub reader_counts: Option<Box<ReaderCounts>>,
    /// The benchmarks that were reported as failed or skipped.
    pub not_run: Vec<RowNotRun>,
    /// What a benchmark harness reported about its problem size and devices, each as `key=value`.
    /// Launches that differ in these cannot be compared.
    pub harness_conditions: BTreeSet<String>,
    /// The number of tokens that a serving benchmark says it generated.
    pub generated_tokens: Option<f64>,
    /// The GPU kernels that a traced launch ran, with their times. They have no kernel ids yet.
    pub kernels: Vec<(Kernel, KernelTime)>,
    /// Whether a process ended before the probe had flushed its records, so that its last kernel
    /// calls may be missing.
    pub may_lack_last_calls: bool,
}

impl LaunchValues {
    pub(super) fn require_distinct_names(self) -> Result<LaunchValues, LaunchError> {
        let mut lines = HashMap::new();
        for sample in &self.samples {
            if let Some(earlier) = lines.insert(&sample.name, &sample.line) {
                let message = format!(
                    "has two metrics with a row called `{}`; give each [[metric]] a `name`",
                    sample.name
                );
                return Err(LaunchError::failed(message)
                    .quoting(earlier)
                    .quoting(&sample.line));
            }
        }
        Ok(self)
    }

    /// Groups the rows that were not run into failed and skipped ones, leaving out an empty group.
    /// Each row is passed through `redact`.
    pub fn rows_not_run(
        &self,
        redact: impl Fn(&RowNotRun) -> RowNotRun,
    ) -> Vec<(NotRunKind, Vec<RowNotRun>)> {
        let group = |how| {
            (
                how,
                Vec::from_iter(
                    self.not_run
                        .iter()
                        .filter(|row| row.how == how)
                        .map(&redact),
                ),
            )
        };
        let groups = [NotRunKind::Failed, NotRunKind::Skipped]
            .into_iter()
            .map(group);
        groups.filter(|(_, rows)| !rows.is_empty()).collect()
    }
}

/// One launch's value for one metric (or one row of a metric), with the name, unit and other
/// details that were read with it. It has not been given a metric id yet.
#[derive(Debug, Clone, Default)]
pub struct NamedSample {
    /// The name exactly as it was printed. It is not redacted, because it tells rows apart.
    pub name: String,
    /// Alternative keys. If an earlier launch had a row with another name but one of the same
    /// aliases, the two are treated as the same metric.
    pub aliases: Vec<String>,
    /// The name to put in the benchmark harness's filter in order to run this row.
    pub harness_filter_name: Option<String>,
    pub unit: String,
    /// Whether 0 is a valid value, as it is for a count.
    pub may_be_zero: bool,
    /// Whether higher or lower is better, if the recipe or the reader knows.
    pub better: Option<BetterDirection>,
    pub clock: TimerSource,
    /// Whether the adaptive schedule keeps measuring until this metric reaches its precision.
    pub primary: bool,
    /// Whether the unit changed to its reciprocal during the launch, as from `it/s` to `s/it`.
    pub unit_flipped: bool,
    /// How long this row stopped reporting while the rest of the program's output went on.
    pub stalled_for: Option<std::time::Duration>,
    /// The number of readings that a pattern's value stands for. It is 0 for any other value.
    pub reading_count: u64,
    /// A line of output that the value was read from, for quoting in errors.
    pub line: String,
    pub sample: Sample,
}
