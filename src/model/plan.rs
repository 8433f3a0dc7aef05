//! What a run will measure: a `RunSpec` applied to a bundle. Nothing in it changes afterwards.

use super::ids::{PerCell, PerSide, SideId};
use super::launch::Round;
use super::spec::{Order, RunSpec};
use super::vars::{Axis, Vars};

const DEFAULT_PRECISION_PCT: f64 = 0.5;

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub id: String,
    pub bench_version: String,
    /// RFC 3339.
    pub started: String,
    /// The command that repeats the run.
    pub command: String,
    pub subject: Subject,
    pub sides: PerSide<Side>,
    pub cells: PerCell<Cell>,
    pub spec: RunSpec,
    /// These three are the spec's, with the defaults filled in.
    pub precision_pct: f64,
    pub margin_pct: f64,
    pub vars: Vars,
    /// Whether its result lines say how many there are. Those of a released record stay as they were.
    pub counts_its_lines: bool,
    /// Absent from the first records and the shell tool's logs, whose sides alternated.
    pub turns: Option<Turns>,
    /// Launches start together, and wait their turn at the GPU.
    pub is_staged: bool,
    /// Candidates whose built tree and commands are A's.
    pub twins: Vec<SideId>,
    /// Where the program is compiled for the CPU: the flag that aligns its functions.
    pub alignment_flag: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Turns {
    pub order: Order,
    /// Of the shuffles: of the sides, and of a sweep's cells.
    pub seed: u32,
}

impl Turns {
    /// `usual` is the recipe's order, if it has one.
    pub fn new(spec: &RunSpec, usual: Option<Order>) -> Turns {
        if spec.schedule.is_fixed() {
            return Turns {
                order: Order::Alternate,
                seed: 0,
            };
        }
        Turns {
            order: spec.order.or(usual).unwrap_or_default(),
            seed: fastrand::u32(..),
        }
    }
}

/// The program that is measured.
#[derive(Debug, Clone, Default)]
pub struct Subject {
    pub name: String,
    pub repository: String,
    pub recipe_origin: String,
    /// As it was written, without secrets.
    pub recipe: serde_json::Value,
    /// The reader that knows this program, if any.
    pub reader: Option<String>,
    pub line_fields: LineFields,
    /// What to suggest when the sides' timers cannot be compared.
    pub timer_advice: Option<String>,
}

/// How a result line gives the two medians.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LineFields {
    /// `a_value` and `b_value`, with `metric` and `unit`.
    #[default]
    Values,
    /// `a_hs` and `b_hs`.
    HashRates,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Side {
    /// As the user named it.
    pub revision: String,
    pub commit: String,
    /// The variables that make this side a variant.
    pub variant: Vars,
    /// As it may be shown.
    pub build: Option<String>,
    /// Timer files whose content differs from A's.
    pub changed_timers: Vec<String>,
}

/// One setting at which the sides are compared.
#[derive(Debug, Clone, PartialEq)]
pub enum Cell {
    /// The run is no sweep.
    Only,
    Swept(Vars),
    /// Ends a sweep: each side afresh, in the cell where it was best.
    Best,
}

impl Plan {
    /// Any program can take one for a positive 32-bit integer.
    pub const SEEDS: std::ops::Range<u32> = 1..1 << 31;

    /// `usual_precision_pct` is the program's own default, if it has one.
    pub fn new(spec: RunSpec, sides: PerSide<Side>, usual_precision_pct: Option<f64>) -> Plan {
        let asked = spec.schedule.precision_pct();
        let precision_pct = asked
            .or(usual_precision_pct)
            .unwrap_or(DEFAULT_PRECISION_PCT);
        Plan {
            id: uuid::Uuid::new_v4().simple().to_string(),
            bench_version: env!("CARGO_PKG_VERSION").to_owned(),
            started: humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string(),
            sides,
            cells: Cell::all(&spec.sweep),
            counts_its_lines: true,
            turns: Some(Turns::new(&spec, None)),
            precision_pct,
            margin_pct: spec.margin_pct.unwrap_or(2.0 * precision_pct),
            spec,
            ..Plan::default()
        }
    }

    pub fn candidates(&self) -> impl Iterator<Item = SideId> + use<> {
        (1..self.sides.len()).map(SideId)
    }

    /// For `{seed}`: from 1 to 2³¹ − 1, which suits any language's generator.
    pub fn seed_of(&self, round: Round) -> u32 {
        let run = crc32fast::hash(self.id.as_bytes());
        fastrand::Rng::with_seed(u64::from(run) << 32 | round.0 as u64).u32(Plan::SEEDS)
    }

    pub fn order(&self) -> Order {
        self.turns.map_or(Order::Alternate, |turns| turns.order)
    }

    /// Whether a sweep may give up on cells that are behind.
    pub fn may_drop_cells(&self) -> bool {
        let spec = &self.spec;
        !spec.schedule.is_fixed()
            && spec.schedule.precision_pct().is_none()
            && spec.fail_if_slower_pct.is_none()
    }

    pub fn is_sweep(&self) -> bool {
        self.cells.iter().any(|cell| *cell != Cell::Only)
    }

    pub fn mode(&self) -> &str {
        self.vars.get("mode").map_or("default", |mode| mode.shown())
    }
}

impl Side {
    pub fn short_commit(&self) -> &str {
        self.commit.get(..7).unwrap_or(&self.commit)
    }

    /// What a result line calls it.
    pub fn name(&self) -> String {
        if self.variant.is_empty() {
            return self.short_commit().to_owned();
        }
        let values: Vec<&str> = self
            .variant
            .iter()
            .map(|(_, value)| value.shown())
            .collect();
        values.join(",")
    }

    /// `pr/57 (aad8e13)`, or `kernel=v2 (aad8e13)`.
    pub fn title(&self) -> String {
        let name = if self.variant.is_empty() {
            self.revision.clone()
        } else {
            self.variant.to_string()
        };
        if self.commit.is_empty() {
            name
        } else {
            format!("{name} ({})", self.short_commit())
        }
    }
}

impl Cell {
    fn all(sweep: &[Axis]) -> PerCell<Cell> {
        if sweep.is_empty() {
            return vec![Cell::Only].into();
        }
        Axis::combinations(sweep)
            .into_iter()
            .map(Cell::Swept)
            .chain([Cell::Best])
            .collect()
    }

    /// Empty outside a sweep.
    pub fn name(&self) -> String {
        match self {
            Cell::Only => String::new(),
            Cell::Swept(vars) => vars.to_string(),
            Cell::Best => "best".to_owned(),
        }
    }

    pub fn vars(&self) -> Vars {
        match self {
            Cell::Swept(vars) => vars.clone(),
            Cell::Only | Cell::Best => Vars::default(),
        }
    }

    pub fn var(&self, name: &str) -> Option<&str> {
        match self {
            Cell::Swept(vars) => Some(vars.get(name)?.shown()),
            Cell::Only | Cell::Best => None,
        }
    }

    pub fn is_swept(&self) -> bool {
        matches!(self, Cell::Swept(_))
    }
}
