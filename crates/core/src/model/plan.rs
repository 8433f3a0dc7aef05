//! The plan of a run: the user's options applied to a bundle of built sides, with defaults filled
//! in. It does not change once measuring starts, and is saved with the results so that they can be
//! interpreted later.

use super::ids::{PerCell, PerSide, SideId};
use super::launch::Round;
use super::spec::{RunSpec, SideOrder};
use super::vars::{VariableAxis, Vars};

const DEFAULT_PRECISION_PCT: f64 = 0.5;

/// What a run will measure and how: the program, the sides, the cells and the resolved options.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub id: String,
    pub bench_version: String,
    /// The start time, in RFC 3339 format.
    pub started: String,
    /// The command that repeats the run.
    pub command: String,
    pub program: MeasuredProgram,
    pub sides: PerSide<Side>,
    pub cells: PerCell<Cell>,
    pub spec: RunSpec,
    /// The wanted half-width of the confidence interval, from the spec or by default.
    pub precision_pct: f64,
    /// The largest change that still counts as "same", from the spec or by default.
    pub margin_pct: f64,
    /// The spec's variables, with the defaults filled in.
    pub vars: Vars,
    /// Whether the result lines carry the `part`, `machines` and `gaps` fields. It is false for
    /// records saved by older releases, whose lines must not change.
    pub result_lines_carry_counts: bool,
    /// The order of launches. It is `None` for the oldest records and for imported logs, which do
    /// not state it. Their sides are taken to have alternated.
    pub ordering: Option<OrderAndSeed>,
    /// Whether launches are started together, and each is paused at its first GPU call until its
    /// turn. It comes from the spec, or else from the recipe.
    pub is_staged: bool,
    /// The candidates whose built files and commands are identical to the baseline's.
    pub identical_to_baseline: Vec<SideId>,
    /// The compiler flag that aligns functions, if the program is compiled for the CPU. Reports
    /// suggest it as a test for the effects of code layout.
    pub function_alignment_flag: Option<String>,
}

/// The order in which a run launches its sides, and the random seed that reproduces it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OrderAndSeed {
    pub order: SideOrder,
    /// The seed for shuffling the sides, and the cells of a sweep.
    pub seed: u32,
}

impl OrderAndSeed {
    /// Takes the order from the spec, or else from the recipe. The fixed schedule always
    /// alternates.
    pub fn new(spec: &RunSpec, recipe_order: Option<SideOrder>) -> OrderAndSeed {
        if spec.schedule.is_fixed() {
            return OrderAndSeed {
                order: SideOrder::Alternate,
                seed: 0,
            };
        }
        OrderAndSeed {
            order: spec.order.or(recipe_order).unwrap_or_default(),
            seed: fastrand::u32(..),
        }
    }
}

/// Describes the program that is measured, and the recipe that runs it.
#[derive(Debug, Clone, Default)]
pub struct MeasuredProgram {
    pub name: String,
    pub repository: String,
    pub recipe_origin: String,
    /// The recipe as it was written, with secrets redacted.
    pub recipe: serde_json::Value,
    /// The name of the reader that is specific to this program, if there is one.
    pub reader: Option<String>,
    pub result_line_style: ResultLineStyle,
    /// What to suggest when the sides' timers cannot be compared.
    pub timer_advice: Option<String>,
}

/// Which fields a `BENCH_RESULT` line uses for the two sides' medians.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ResultLineStyle {
    /// The line has `a_value` and `b_value`, with `metric` and `unit`.
    #[default]
    Values,
    /// The line has `a_hs` and `b_hs`, in hashes per second.
    HashRates,
}

/// One of the things that a run compares: a revision, or a variant of one with other variables,
/// packages or another command.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Side {
    /// The revision as the user named it. It is empty for a folder outside git.
    pub revision: String,
    pub commit: String,
    /// The variables that make this side a variant.
    pub variant: Vars,
    /// All that sets this side apart, if the sides differ in their packages or commands. Secrets are
    /// redacted.
    pub label: Option<String>,
    /// The build command, with secrets redacted.
    pub build: Option<String>,
    /// The files among the recipe's `timer_files` whose content differs from the baseline's.
    pub changed_timers: Vec<String>,
    /// The key of the recipe's `[side.KEY]` table that names this side's commit in other words.
    pub recipe_table: Option<String>,
}

/// One combination of settings at which the sides are compared.
#[derive(Debug, Clone, PartialEq)]
pub enum Cell {
    /// The single cell of a run that is not a sweep.
    Only,
    Swept(Vars),
    /// The final cell of a sweep, in which each side is measured again with its best settings.
    Best,
}

/// A summary of how the measured program is configured, for the header of a report.
pub struct ProgramDescription {
    /// The program's main arguments, with secrets hidden.
    pub arguments: String,
    /// Further lines for the header, each as a label and its text.
    pub header_lines: Vec<(&'static str, String)>,
}

impl Plan {
    /// The range of seeds given to programs. Each fits in a positive 32-bit signed integer.
    pub const SEEDS: std::ops::Range<u32> = 1..1 << 31;

    /// Plans a run that starts now, with a new id. `default_precision_pct` is the program's own
    /// default precision, if it has one.
    pub fn new(spec: RunSpec, sides: PerSide<Side>, default_precision_pct: Option<f64>) -> Plan {
        let requested_pct = spec.schedule.precision_pct();
        let precision_pct = requested_pct
            .or(default_precision_pct)
            .unwrap_or(DEFAULT_PRECISION_PCT);
        Plan {
            id: uuid::Uuid::new_v4().simple().to_string(),
            bench_version: env!("CARGO_PKG_VERSION").to_owned(),
            started: humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string(),
            sides,
            cells: Cell::all(&spec.sweep),
            result_lines_carry_counts: true,
            ordering: Some(OrderAndSeed::new(&spec, None)),
            precision_pct,
            margin_pct: spec.margin_pct.unwrap_or(2.0 * precision_pct),
            spec,
            ..Plan::default()
        }
    }

    pub fn candidates(&self) -> impl Iterator<Item = SideId> + use<> {
        (1..self.sides.len()).map(SideId)
    }

    /// Returns the pairs of sides that are compared, the baseline first. A search may compare any
    /// commit with any later one.
    pub fn compared_pairs(&self) -> Vec<[SideId; 2]> {
        let is_a_search = self.spec.search_goal.is_some();
        let pairs_ending_in = |candidate: SideId| {
            let baselines = if is_a_search { candidate.0 } else { 1 };
            (0..baselines).map(move |baseline| [SideId(baseline), candidate])
        };
        self.candidates().flat_map(pairs_ending_in).collect()
    }

    /// Returns the value of `{seed}` for a round. It is from 1 to 2³¹ − 1, which any language's
    /// random generator accepts.
    pub fn seed_of(&self, round: Round) -> u32 {
        let run_hash = crc32fast::hash(self.id.as_bytes());
        fastrand::Rng::with_seed(u64::from(run_hash) << 32 | round.0 as u64).u32(Plan::SEEDS)
    }

    pub fn order(&self) -> SideOrder {
        self.ordering
            .map_or(SideOrder::Alternate, |ordering| ordering.order)
    }

    /// Whether a sweep may stop measuring cells that are clearly behind.
    pub fn may_drop_cells(&self) -> bool {
        let spec = &self.spec;
        !spec.schedule.is_fixed()
            && spec.schedule.precision_pct().is_none()
            && spec.gate().is_none()
    }

    pub fn is_sweep(&self) -> bool {
        self.cells.iter().any(|cell| *cell != Cell::Only)
    }

    /// Returns the value of the variable `mode`, which result lines show, or `default` if it is
    /// unset.
    pub fn mode(&self) -> &str {
        self.vars.get("mode").map_or("default", |mode| mode.shown())
    }
}

impl Side {
    pub fn short_commit(&self) -> &str {
        self.commit.get(..7).unwrap_or(&self.commit)
    }

    /// Returns the side's name in a result line: its label, its variant's values, or else its short
    /// commit id.
    pub fn name(&self) -> String {
        if let Some(label) = &self.label {
            return label.clone();
        }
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

    /// Returns the side's name in a report, such as `pr/57 (aad8e13)` or `kernel=v2 (aad8e13)`.
    pub fn title(&self) -> String {
        let name = match &self.label {
            Some(label) => label.clone(),
            None if self.variant.is_empty() => self.revision.clone(),
            None => self.variant.to_string(),
        };
        if self.commit.is_empty() || self.revision.is_empty() {
            name
        } else {
            format!("{name} ({})", self.short_commit())
        }
    }
}

impl Cell {
    fn all(sweep: &[VariableAxis]) -> PerCell<Cell> {
        if sweep.is_empty() {
            return vec![Cell::Only].into();
        }
        VariableAxis::combinations(sweep)
            .into_iter()
            .map(Cell::Swept)
            .chain([Cell::Best])
            .collect()
    }

    /// Returns the cell's name in reports, which is empty if the run is not a sweep.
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
