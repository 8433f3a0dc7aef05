//! Validates a recipe's `[[metric]]` table and compiles it into a `MetricRule`. The table accepts
//! many keys, but each kind of metric can use only some. The compiled types hold just the keys that
//! apply.

use super::error::{RecipeError, ensure};
use super::pattern::RecipeRegex;
use super::raw::{EndCondition, RawMetric, RawMetricKind, Reduction};
use bench_core::model::BetterDirection;
use bench_core::model::units::{DecimalMark, Unit};

/// A validated `[[metric]]` table of a recipe: what to measure, and where to find its values. One
/// rule can give several named rows, such as one for each benchmark in a harness.
#[derive(Debug, Clone)]
pub struct MetricRule {
    pub name: Option<String>,
    pub better: Option<BetterDirection>,
    pub kind: MetricKind,
    /// How to combine a launch's readings into one value. Setting it also declares that readings
    /// with the same name are repeats of one row, even if their lines look different.
    pub reduce: Option<Reduction>,
    /// If set, only the rows whose names match are measured.
    rows: Option<RecipeRegex>,
    /// The rows whose names match are left out.
    skip_rows: Option<RecipeRegex>,
}

/// How a metric gets its values.
#[derive(Debug, Clone)]
pub enum MetricKind {
    /// Measurements that the program prints, such as a speed or a time.
    Reading(ValueSource),
    /// Exact counts that the program prints. Unlike for other readings, 0 is a valid value.
    ExactCount(ValueSource),
    /// Results printed by a benchmark framework for which bench has a built-in reader.
    Harness(HarnessSource),
    /// A growing count that the program prints, which bench times to get a rate.
    CounterRate(ValueSource),
    /// The wall-clock duration of the launch.
    Wall,
    /// The GPU time of one call of each kernel whose name matches, or of every kernel if there is
    /// no pattern.
    Kernel(Option<RecipeRegex>),
}

/// Says how to read a metric from the output of a benchmark framework, such as Google Benchmark.
#[derive(Debug, Clone)]
pub struct HarnessSource {
    /// The name of the framework's reader, such as `google-benchmark`.
    pub format: String,
    pub input: MetricInput,
    /// The result column to read instead of the framework's default one.
    pub column: Option<String>,
    /// The unit to assume for values that the framework prints without one.
    pub unit: Option<Unit>,
    /// Whether later rounds may tell the framework to run only the benchmarks that are still
    /// undecided.
    pub may_filter_rows: bool,
}

/// Says where a metric's numbers are in a program's output or result file, and how to parse them.
#[derive(Debug, Clone)]
pub struct ValueSource {
    pub input: MetricInput,
    pub finder: ValueFinder,
    /// Matches a heading line whose `name` or `unit` capture applies to the readings below it.
    pub section_heading: Option<RecipeRegex>,
    /// If set, reading starts at a line that matches.
    pub from: Option<RecipeRegex>,
    /// If set, reading pauses at a line that matches.
    pub until: Option<RecipeRegex>,
    /// The unit to assume for numbers that are printed without one.
    pub unit: Option<Unit>,
    pub decimal: DecimalMark,
}

/// The text that a metric's values are read from.
#[derive(Debug, Clone, PartialEq)]
pub enum MetricInput {
    /// The program's standard output and standard error.
    Output,
    /// A file that the program writes, which is read after the launch has ended.
    File(String),
}

/// How a metric's numbers are located in the text: by a regular expression or by a JSON path.
#[derive(Debug, Clone)]
pub enum ValueFinder {
    /// A regular expression that captures the number in a group called `value`.
    Pattern(RecipeRegex),
    Json {
        /// The dotted path to the number, such as `results.*.speed`.
        path: String,
        /// The JSON field that gives a name to each element that the path's `*` matches.
        name_field: Option<String>,
    },
}

impl MetricRule {
    /// Returns the metric's name, or a default based on its kind if the recipe gives none.
    pub fn title(&self) -> &str {
        match (&self.name, &self.kind) {
            (Some(name), _) => name,
            (None, MetricKind::Wall) => "wall",
            (None, MetricKind::Kernel(pattern)) => {
                pattern.as_ref().map_or("kernel", |it| it.as_str())
            }
            (None, MetricKind::Harness(source)) => &source.format,
            (None, _) => "value",
        }
    }

    /// Returns the full name of one of this metric's rows, such as `bandwidth/gemm`. `row` is empty
    /// if the metric has only one row.
    pub fn row_name(&self, row: &str) -> String {
        match (&self.name, row) {
            (_, "") => self.title().to_owned(),
            (None, row) => row.to_owned(),
            (Some(name), row) => format!("{name}/{row}"),
        }
    }

    pub fn includes_row(&self, row: &str) -> bool {
        self.rows.as_ref().is_none_or(|rows| rows.is_match(row))
            && !self
                .skip_rows
                .as_ref()
                .is_some_and(|rows| rows.is_match(row))
    }

    /// Returns whether this metric times the GPU kernel with this name. Memory copies, whose names
    /// start with `(`, are included only if an explicit pattern matches them.
    pub fn includes_kernel(&self, name: &str) -> bool {
        match &self.kind {
            MetricKind::Kernel(Some(pattern)) => pattern.is_match(name),
            MetricKind::Kernel(None) => !name.starts_with('('),
            _ => false,
        }
    }

    pub fn filters_rows(&self) -> bool {
        self.rows.is_some() || self.skip_rows.is_some()
    }

    fn input(&self) -> Option<&MetricInput> {
        match &self.kind {
            MetricKind::Harness(source) => Some(&source.input),
            _ => Some(&self.source()?.input),
        }
    }

    pub fn source(&self) -> Option<&ValueSource> {
        match &self.kind {
            MetricKind::Reading(source)
            | MetricKind::ExactCount(source)
            | MetricKind::CounterRate(source) => Some(source),
            MetricKind::Harness(_) | MetricKind::Wall | MetricKind::Kernel(_) => None,
        }
    }

    pub fn result_file(&self) -> Option<&str> {
        match self.input()? {
            MetricInput::File(file) => Some(file),
            MetricInput::Output => None,
        }
    }

    pub fn reads_output(&self) -> bool {
        self.input() == Some(&MetricInput::Output)
    }

    pub fn is_counter(&self) -> bool {
        matches!(self.kind, MetricKind::CounterRate(_))
    }
}

/// Validates one `[[metric]]` table. `formats` lists the harness names that its `format` key may
/// hold.
pub fn compile(
    raw: &RawMetric,
    ends: &EndCondition,
    decimal: DecimalMark,
    formats: &[&str],
) -> Result<MetricRule, RecipeError> {
    let runs_until_stopped = matches!(ends, EndCondition::Window);
    let kind = match (&raw.format, raw.kind) {
        (Some(format), _) => MetricKind::Harness(compile_harness_source(
            raw,
            format,
            formats,
            runs_until_stopped,
        )?),
        (None, RawMetricKind::Kernel) => compile_kernel_kind(raw)?,
        (None, RawMetricKind::Wall) => compile_wall_kind(raw, runs_until_stopped)?,
        (None, RawMetricKind::Reading) => {
            MetricKind::Reading(compile_value_source(raw, decimal, runs_until_stopped)?)
        }
        (None, RawMetricKind::Count) => {
            MetricKind::ExactCount(compile_value_source(raw, decimal, runs_until_stopped)?)
        }
        (None, RawMetricKind::Counter) => {
            let source = compile_value_source(raw, decimal, true)?;
            ensure!(
                raw.reduce.is_none_or(|reduce| reduce == Reduction::Median),
                ["reduce"],
                "a counter gives one rate per launch; remove `reduce`"
            );
            MetricKind::CounterRate(source)
        }
    };
    for (key, is_given) in [
        ("column", raw.column.is_some()),
        ("narrow", raw.narrow.is_some()),
    ] {
        ensure!(
            !is_given || raw.format.is_some(),
            [key],
            "`{key}` is for a harness; add `format`, or remove it"
        );
    }
    ensure!(
        raw.kernel.is_none() || raw.kind == RawMetricKind::Kernel,
        ["kernel"],
        "`kernel` chooses among kernels; add kind = \"kernel\", or remove it"
    );
    Ok(MetricRule {
        name: raw.name.clone(),
        better: raw.better,
        kind,
        reduce: raw.reduce,
        rows: raw.rows.clone(),
        skip_rows: raw.skip_rows.clone(),
    })
}

fn compile_harness_source(
    raw: &RawMetric,
    format: &str,
    formats: &[&str],
    runs_until_stopped: bool,
) -> Result<HarnessSource, RecipeError> {
    ensure!(
        formats.contains(&format),
        ["format"],
        "unknown format `{format}`; use one of {}",
        formats.join(", ")
    );
    let conflicting_keys = [
        ("pattern", raw.pattern.is_some()),
        ("json", raw.json.is_some()),
        ("json_name", raw.json_name.is_some()),
        ("section", raw.section.is_some()),
        ("from", raw.from.is_some()),
        ("until", raw.until.is_some()),
        ("kind", raw.kind != RawMetricKind::Reading),
    ];
    for (key, is_given) in conflicting_keys {
        ensure!(
            !is_given,
            [key],
            "`format` finds the figures itself; remove `{key}`, and choose with `rows` or `column`"
        );
    }
    ensure!(
        !runs_until_stopped,
        ["format"],
        "a harness is read when it has ended; remove ends = \"window\""
    );
    Ok(HarnessSource {
        format: format.to_owned(),
        input: metric_input(raw),
        column: raw.column.clone(),
        may_filter_rows: raw.narrow.unwrap_or(true),
        unit: parse_unit(raw)?,
    })
}

fn metric_input(raw: &RawMetric) -> MetricInput {
    raw.file
        .clone()
        .map_or(MetricInput::Output, MetricInput::File)
}

fn parse_unit(raw: &RawMetric) -> Result<Option<Unit>, RecipeError> {
    let unit = raw.unit.as_deref().map(Unit::parse).transpose();
    unit.map_err(|message| RecipeError::new(message).under_keys(["unit"]))
}

/// Returns whether the table sets any key that applies only to values that the program reports.
fn has_reading_keys(raw: &RawMetric) -> bool {
    raw.pattern.is_some() || raw.json.is_some() || raw.file.is_some() || raw.unit.is_some()
}

fn compile_kernel_kind(raw: &RawMetric) -> Result<MetricKind, RecipeError> {
    ensure!(
        !has_reading_keys(raw)
            && raw.reduce.is_none()
            && raw.better != Some(BetterDirection::Higher),
        ["kind"],
        "kind = \"kernel\" is a time that bench takes itself; remove its pattern, json, file, unit, \
         reduce and better, and choose with `kernel`"
    );
    Ok(MetricKind::Kernel(raw.kernel.clone()))
}

fn compile_wall_kind(raw: &RawMetric, runs_until_stopped: bool) -> Result<MetricKind, RecipeError> {
    ensure!(
        !has_reading_keys(raw),
        ["kind"],
        "kind = \"wall\" reads nothing; remove its pattern, json, file and unit"
    );
    ensure!(
        !runs_until_stopped,
        ["kind"],
        "the wall time of a program that we stop says nothing; remove ends = \"window\""
    );
    Ok(MetricKind::Wall)
}

/// Validates the keys that locate a metric's numbers. `needs_arrival_times` says that the time at
/// which each number is printed matters, which rules out reading them from a file.
fn compile_value_source(
    raw: &RawMetric,
    decimal: DecimalMark,
    needs_arrival_times: bool,
) -> Result<ValueSource, RecipeError> {
    let (finder, decimal) = match (&raw.pattern, &raw.json) {
        (Some(pattern), None) => {
            ensure!(
                pattern.group_index("value").is_some(),
                ["pattern"],
                "the pattern must capture the number as (?P<value>\\S+)"
            );
            (ValueFinder::Pattern(pattern.clone()), decimal)
        }
        (None, Some(path)) => {
            let name_field = raw.json_name.clone();
            (
                ValueFinder::Json {
                    path: path.clone(),
                    name_field,
                },
                DecimalMark::Point,
            )
        }
        _ => {
            return Err(RecipeError::new(
                "a metric needs either `pattern` or `json`, or `format`, or kind = \"wall\"",
            ));
        }
    };
    for (key, pattern) in [("pattern", &raw.pattern), ("section", &raw.section)] {
        for name in pattern
            .iter()
            .flat_map(|pattern| pattern.capture_names().flatten())
        {
            let is_known = ["value", "unit", "name"].contains(&name);
            ensure!(
                is_known,
                [key],
                "unknown capture `{name}`; use value, unit or name"
            );
        }
    }

    ensure!(
        raw.file.is_none() || !needs_arrival_times,
        ["file"],
        "a file is read after the launch, so it suits neither a counter nor ends = \"window\""
    );
    Ok(ValueSource {
        input: metric_input(raw),
        finder,
        section_heading: raw.section.clone(),
        from: raw.from.clone(),
        until: raw.until.clone(),
        unit: parse_unit(raw)?,
        decimal,
    })
}
