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
}

#[derive(Debug, Clone)]
pub enum MetricKind {
    /// Figures that the program prints.
    Reading(Source, Reduce),
    /// A growing count, which we time.
    Counter(Source),
    /// How long the launch takes.
    Wall,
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
            (None, _) => "value",
        }
    }

    pub fn source(&self) -> Option<&Source> {
        match &self.kind {
            MetricKind::Reading(source, _) | MetricKind::Counter(source) => Some(source),
            MetricKind::Wall => None,
        }
    }

    pub fn result_file(&self) -> Option<&str> {
        match &self.source()?.input {
            Input::File(file) => Some(file),
            Input::Output => None,
        }
    }

    pub fn reads_the_output(&self) -> bool {
        self.source()
            .is_some_and(|source| source.input == Input::Output)
    }

    pub fn is_counter(&self) -> bool {
        matches!(self.kind, MetricKind::Counter(_))
    }
}

pub fn compile(
    written: &WrittenMetric,
    ends: &Ends,
    decimal: Decimal,
) -> Result<MetricRule, Problem> {
    let is_stopped = matches!(ends, Ends::Window);
    let kind = match written.kind {
        WrittenKind::Wall => wall(written, is_stopped)?,
        WrittenKind::Reading => {
            MetricKind::Reading(source(written, decimal, is_stopped)?, written.reduce)
        }
        WrittenKind::Counter => {
            let source = source(written, decimal, true)?;
            ensure!(
                written.reduce == Reduce::Median,
                ["reduce"],
                "a counter gives one rate per launch; remove `reduce`"
            );
            MetricKind::Counter(source)
        }
    };
    Ok(MetricRule {
        name: written.name.clone(),
        better: written.better,
        kind,
    })
}

fn wall(written: &WrittenMetric, is_stopped: bool) -> Result<MetricKind, Problem> {
    let reads = written.pattern.is_some()
        || written.json.is_some()
        || written.file.is_some()
        || written.unit.is_some();
    ensure!(
        !reads,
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
                "a metric needs either `pattern` or `json`, or kind = \"wall\"",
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
    let unit = written.unit.as_deref().map(Unit::parse).transpose();
    let unit = unit.map_err(|message| Problem::new(message).under(["unit"]))?;
    ensure!(
        written.file.is_none() || !is_timed,
        ["file"],
        "a file is read after the launch, so it suits neither a counter nor ends = \"window\""
    );
    Ok(Source {
        input: written.file.clone().map_or(Input::Output, Input::File),
        finder,
        section: written.section.clone(),
        from: written.from.clone(),
        until: written.until.clone(),
        unit,
        decimal,
    })
}
