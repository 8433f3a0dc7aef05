//! One `[[metric]]`, compiled: each kind holds only the keys that it can have.

use super::pattern::Pattern;
use super::problem::{Problem, ensure};
use super::written::{Ends, Reduce, WrittenKind, WrittenMetric};
use crate::model::Better;
use crate::model::units::{Decimal, Unit};

#[derive(Debug, Clone)]
pub struct MetricRule {
    pub name: Option<String>,
    pub better: Option<Better>,
    pub kind: MetricKind,
    /// To give one is to say that readings of one name are repeats of one row.
    pub reduce: Option<Reduce>,
    rows: Option<Pattern>,
    skip_rows: Option<Pattern>,
}

#[derive(Debug, Clone)]
pub enum MetricKind {
    /// Figures that the program prints.
    Reading(Source),
    /// Likewise, but exact, and 0 is a true value.
    Count(Source),
    /// Rows in the layout of a harness that we know.
    Harness(HarnessSource),
    /// A growing count, which we time.
    Counter(Source),
    /// How long the launch takes.
    Wall,
    /// The GPU's time for one call of each kernel that matches.
    Kernel(Option<Pattern>),
}

#[derive(Debug, Clone)]
pub struct HarnessSource {
    pub format: String,
    pub input: Input,
    /// In place of the harness's usual one.
    pub column: Option<String>,
    /// For figures that it prints without one.
    pub unit: Option<Unit>,
    /// Later rounds may run only the undecided rows.
    pub narrows: bool,
}

/// Where a metric's numbers stand.
#[derive(Debug, Clone)]
pub struct Source {
    pub input: Input,
    pub finder: Finder,
    /// A heading that gives its `name` or `unit` to the readings below it.
    pub section: Option<Pattern>,
    /// Reading starts at this line, and pauses at `until`.
    pub from: Option<Pattern>,
    pub until: Option<Pattern>,
    pub unit: Option<Unit>,
    pub decimal: Decimal,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Input {
    Output,
    /// Read after the launch.
    File(String),
}

#[derive(Debug, Clone)]
pub enum Finder {
    /// Captures `value`.
    Pattern(Pattern),
    Json {
        /// Such as `results.*.speed`.
        path: String,
        /// The field that names each element that `*` stands for.
        name_field: Option<String>,
    },
}

impl MetricRule {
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

    /// `row` is empty where the metric has only one.
    pub fn name_of_row(&self, row: &str) -> String {
        match (&self.name, row) {
            (_, "") => self.title().to_owned(),
            (None, row) => row.to_owned(),
            (Some(name), row) => format!("{name}/{row}"),
        }
    }

    pub fn takes_row(&self, row: &str) -> bool {
        self.rows.as_ref().is_none_or(|rows| rows.is_match(row))
            && !self
                .skip_rows
                .as_ref()
                .is_some_and(|rows| rows.is_match(row))
    }

    /// Copies are taken only by name.
    pub fn takes_kernel(&self, name: &str) -> bool {
        match &self.kind {
            MetricKind::Kernel(Some(pattern)) => pattern.is_match(name),
            MetricKind::Kernel(None) => !name.starts_with('('),
            _ => false,
        }
    }

    pub fn chooses_rows(&self) -> bool {
        self.rows.is_some() || self.skip_rows.is_some()
    }

    fn input(&self) -> Option<&Input> {
        match &self.kind {
            MetricKind::Harness(source) => Some(&source.input),
            _ => Some(&self.source()?.input),
        }
    }

    pub fn source(&self) -> Option<&Source> {
        match &self.kind {
            MetricKind::Reading(source)
            | MetricKind::Count(source)
            | MetricKind::Counter(source) => Some(source),
            MetricKind::Harness(_) | MetricKind::Wall | MetricKind::Kernel(_) => None,
        }
    }

    pub fn result_file(&self) -> Option<&str> {
        match self.input()? {
            Input::File(file) => Some(file),
            Input::Output => None,
        }
    }

    pub fn reads_the_output(&self) -> bool {
        self.input() == Some(&Input::Output)
    }

    pub fn is_counter(&self) -> bool {
        matches!(self.kind, MetricKind::Counter(_))
    }
}

pub fn compile(
    written: &WrittenMetric,
    ends: &Ends,
    decimal: Decimal,
    formats: &[&str],
) -> Result<MetricRule, Problem> {
    let is_stopped = matches!(ends, Ends::Window);
    let kind = match (&written.format, written.kind) {
        (Some(format), _) => MetricKind::Harness(harness(written, format, formats, is_stopped)?),
        (None, WrittenKind::Kernel) => kernel(written)?,
        (None, WrittenKind::Wall) => wall(written, is_stopped)?,
        (None, WrittenKind::Reading) => MetricKind::Reading(source(written, decimal, is_stopped)?),
        (None, WrittenKind::Count) => MetricKind::Count(source(written, decimal, is_stopped)?),
        (None, WrittenKind::Counter) => {
            let source = source(written, decimal, true)?;
            ensure!(
                written.reduce.is_none_or(|reduce| reduce == Reduce::Median),
                ["reduce"],
                "a counter gives one rate per launch; remove `reduce`"
            );
            MetricKind::Counter(source)
        }
    };
    for (key, is_given) in [
        ("column", written.column.is_some()),
        ("narrow", written.narrow.is_some()),
    ] {
        ensure!(
            !is_given || written.format.is_some(),
            [key],
            "`{key}` is for a harness; add `format`, or remove it"
        );
    }
    ensure!(
        written.kernel.is_none() || written.kind == WrittenKind::Kernel,
        ["kernel"],
        "`kernel` chooses among kernels; add kind = \"kernel\", or remove it"
    );
    Ok(MetricRule {
        name: written.name.clone(),
        better: written.better,
        kind,
        reduce: written.reduce,
        rows: written.rows.clone(),
        skip_rows: written.skip_rows.clone(),
    })
}

fn harness(
    written: &WrittenMetric,
    format: &str,
    formats: &[&str],
    is_stopped: bool,
) -> Result<HarnessSource, Problem> {
    ensure!(
        formats.contains(&format),
        ["format"],
        "unknown format `{format}`; use one of {}",
        formats.join(", ")
    );
    let others = [
        ("pattern", written.pattern.is_some()),
        ("json", written.json.is_some()),
        ("json_name", written.json_name.is_some()),
        ("section", written.section.is_some()),
        ("from", written.from.is_some()),
        ("until", written.until.is_some()),
        ("kind", written.kind != WrittenKind::Reading),
    ];
    for (key, is_given) in others {
        ensure!(
            !is_given,
            [key],
            "`format` finds the figures itself; remove `{key}`, and choose with `rows` or `column`"
        );
    }
    ensure!(
        !is_stopped,
        ["format"],
        "a harness is read when it has ended; remove ends = \"window\""
    );
    Ok(HarnessSource {
        format: format.to_owned(),
        input: input(written),
        column: written.column.clone(),
        narrows: written.narrow.unwrap_or(true),
        unit: unit(written)?,
    })
}

fn input(written: &WrittenMetric) -> Input {
    written.file.clone().map_or(Input::Output, Input::File)
}

fn unit(written: &WrittenMetric) -> Result<Option<Unit>, Problem> {
    let unit = written.unit.as_deref().map(Unit::parse).transpose();
    unit.map_err(|message| Problem::new(message).under(["unit"]))
}

fn reads(written: &WrittenMetric) -> bool {
    written.pattern.is_some()
        || written.json.is_some()
        || written.file.is_some()
        || written.unit.is_some()
}

fn kernel(written: &WrittenMetric) -> Result<MetricKind, Problem> {
    ensure!(
        !reads(written) && written.reduce.is_none() && written.better != Some(Better::Higher),
        ["kind"],
        "kind = \"kernel\" is a time that bench takes itself; remove its pattern, json, file, unit, \
         reduce and better, and choose with `kernel`"
    );
    Ok(MetricKind::Kernel(written.kernel.clone()))
}

fn wall(written: &WrittenMetric, is_stopped: bool) -> Result<MetricKind, Problem> {
    ensure!(
        !reads(written),
        ["kind"],
        "kind = \"wall\" reads nothing; remove its pattern, json, file and unit"
    );
    ensure!(
        !is_stopped,
        ["kind"],
        "the wall time of a program that we stop says nothing; remove ends = \"window\""
    );
    Ok(MetricKind::Wall)
}

/// A metric `is_timed` when it matters at what time each number came.
fn source(written: &WrittenMetric, decimal: Decimal, is_timed: bool) -> Result<Source, Problem> {
    let (finder, decimal) = match (&written.pattern, &written.json) {
        (Some(pattern), None) => {
            ensure!(
                pattern.group("value").is_some(),
                ["pattern"],
                "the pattern must capture the number as (?P<value>\\S+)"
            );
            (Finder::Pattern(pattern.clone()), decimal)
        }
        (None, Some(path)) => {
            let name_field = written.json_name.clone();
            (
                Finder::Json {
                    path: path.clone(),
                    name_field,
                },
                Decimal::Point,
            )
        }
        _ => {
            return Err(Problem::new(
                "a metric needs either `pattern` or `json`, or `format`, or kind = \"wall\"",
            ));
        }
    };
    for (key, pattern) in [("pattern", &written.pattern), ("section", &written.section)] {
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
        written.file.is_none() || !is_timed,
        ["file"],
        "a file is read after the launch, so it suits neither a counter nor ends = \"window\""
    );
    Ok(Source {
        input: input(written),
        finder,
        section: written.section.clone(),
        from: written.from.clone(),
        until: written.until.clone(),
        unit: unit(written)?,
        decimal,
    })
}
