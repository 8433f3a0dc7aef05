//! Holds one output file to the baseline's version of it. The default tolerance follows the type of
//! the baseline's arrays, the size of their numbers, and how far its own launches are apart.

use super::element::NumberFormat;
use super::file::{ArrayChunks, ArrayFile, ArrayHeader};
use super::magnitudes::{Magnitudes, has_a_number_but_zero};
use crate::recipe::{OutputRule, Tolerance};
use anyhow::{Result, bail, ensure};
use bench_core::text;
use std::collections::HashMap;
use std::path::Path;

/// The tolerance is at least this many times the distance between two launches of the baseline.
const SCATTER_FACTOR: f64 = 4.0;
/// An array of up to this many bytes may be near zero by chance, so earlier inputs set its scale too.
const MAX_SMALL_BYTES: u64 = 256;
/// An array that the sides store in different orders is reordered in memory, up to this size.
const MAX_REORDERED_BYTES: u64 = 32 << 20;
const MAX_NAME_LENGTH: usize = 100;

/// An error below this share of the numbers' size may be a mere loss of precision.
const MAX_ROUNDING_ERROR: f64 = 0.05;

/// The first way in which a file differs from the baseline's.
#[derive(Debug, PartialEq, Eq)]
pub enum OutputMismatch {
    /// Only one of the files has the array of this name.
    Unpaired { name: String, is_extra: bool },
    /// An array has another shape or type, as this clause says.
    Form(String),
    Values {
        clause: String,
        may_be_rounding: bool,
    },
}

impl std::fmt::Display for OutputMismatch {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            OutputMismatch::Unpaired { name, is_extra } => {
                write!(
                    f,
                    "{} is {}",
                    described(name),
                    if *is_extra { "extra" } else { "missing" }
                )
            }
            OutputMismatch::Form(clause) | OutputMismatch::Values { clause, .. } => {
                f.write_str(clause)
            }
        }
    }
}

/// How far one array is from the baseline's.
#[derive(Default)]
struct ArrayDistance {
    beyond_tolerance: u64,
    /// The worst number's error, as a multiple of what the tolerance allows.
    excess: f64,
    worst_position: u64,
    /// The baseline's number at that position, and the other's.
    worst_numbers: [f64; 2],
    allowed: f64,
}

/// Compares the versions of one output file, and learns from the baseline's.
pub struct OutputComparer {
    rule: OutputRule,
    /// For each small array, the largest typical size that the baseline has given it.
    scales: HashMap<String, f64>,
    /// For each array, the factor by which the baseline's own scatter widens its default tolerance.
    widenings: HashMap<String, f64>,
    has_checked_for_zeros: bool,
}

fn described(name: &str) -> String {
    match name {
        "" => "it".to_owned(),
        _ => format!(
            "`{}`",
            text::shorten(&text::printable(name), MAX_NAME_LENGTH)
        ),
    }
}

fn number(value: f64) -> String {
    match value.fract() == 0.0 && value.abs() < 1e15 {
        true => value.to_string(),
        false => format!("{value:.8e}"),
    }
}

fn zeros_would_pass(tolerance: Tolerance, sizes: &Magnitudes) -> bool {
    sizes.largest > 0.0 && tolerance.allows(0.0, sizes.largest)
}

impl OutputComparer {
    pub fn new(rule: OutputRule) -> OutputComparer {
        OutputComparer {
            rule,
            scales: HashMap::new(),
            widenings: HashMap::new(),
            has_checked_for_zeros: false,
        }
    }

    fn open(&self, path: &Path) -> Result<ArrayFile> {
        ArrayFile::open(path, &self.rule.file)
    }

    fn tolerance(&self, name: &str, sizes: &Magnitudes) -> Option<Tolerance> {
        self.rule.tolerance.or_else(|| {
            let relative =
                sizes.format.default_tolerance()? * self.widenings.get(name).unwrap_or(&1.0);
            let absolute = relative * sizes.typical.max(*self.scales.get(name).unwrap_or(&0.0));
            Some(Tolerance { relative, absolute })
        })
    }

    /// Learns from the baseline's file for a new input. Fails if a side that computes nothing would pass.
    pub fn learn_from(&mut self, baseline: &Path) -> Result<()> {
        let mut file = self.open(baseline)?;
        let is_first =
            !file.arrays.is_empty() && !std::mem::replace(&mut self.has_checked_for_zeros, true);
        let (mut bytes, mut has_a_number) = (0, false);
        for (name, header) in file.arrays.clone() {
            let is_small = header.bytes <= MAX_SMALL_BYTES;
            // One array that is not all zeros is enough, unless the user has chosen the tolerance.
            let is_needed = is_first && (!has_a_number || self.rule.tolerance.is_some());
            if !is_small && !is_needed {
                continue;
            }
            bytes += header.bytes;
            if !is_small && self.rule.tolerance.is_none() {
                has_a_number = has_a_number_but_zero(&mut file, &name)?;
                continue;
            }
            let sizes = Magnitudes::of(&mut file, &name)?;
            has_a_number |= sizes.largest > 0.0;
            let is_a_number = sizes.format != NumberFormat::Opaque;
            ensure!(
                !(is_first
                    && is_a_number
                    && self
                        .rule
                        .tolerance
                        .is_some_and(|it| zeros_would_pass(it, &sizes))),
                "zeros would pass for {}, whose largest number is {}; lower `absolute`",
                described(&name),
                number(sizes.largest)
            );
            if is_small {
                let scale = self.scales.entry(name).or_default();
                *scale = scale.max(sizes.typical);
            }
        }
        ensure!(
            !is_first || has_a_number || (1..=MAX_SMALL_BYTES).contains(&bytes),
            "it holds no finite number but zero, so a side that computes nothing would pass; give the \
             program other input"
        );
        Ok(())
    }

    /// Learns from two of the baseline's files for one input, and returns whether they differ at all.
    /// Fails if no useful tolerance covers that.
    pub fn learn_scatter(&mut self, files: [&Path; 2]) -> Result<bool> {
        let mut files = [self.open(files[0])?, self.open(files[1])?];
        if let Some(difference) = layout_difference(&files) {
            bail!("{difference}");
        }
        let mut has_scatter = false;
        for (name, header) in files[0].arrays.clone() {
            let Some((distance, sizes)) = self.distance(&mut files, &name)? else {
                continue;
            };
            has_scatter = true;
            let may_widen =
                self.rule.tolerance.is_none() && sizes.format.default_tolerance().is_some();
            if may_widen {
                let widening = self.widenings.entry(name.clone()).or_insert(1.0);
                *widening *= f64::max(1.0, SCATTER_FACTOR * distance.excess);
            }
            let is_covered = match self.tolerance(&name, &sizes).filter(|_| may_widen) {
                Some(widened) => widened.relative < 1.0 && !zeros_would_pass(widened, &sizes),
                None => distance.beyond_tolerance == 0,
            };
            ensure!(is_covered, "{}", distance.in_words(&name, &header));
        }
        Ok(has_scatter)
    }

    /// Compares the baseline's file, which comes first, with a candidate's.
    pub fn mismatch(&self, files: [&Path; 2]) -> Result<Option<OutputMismatch>> {
        let mut files = [self.open(files[0])?, self.open(files[1])?];
        if let Some(difference) = layout_difference(&files) {
            return Ok(Some(difference));
        }
        for (name, header) in files[0].arrays.clone() {
            if self.is_relatively_near(&mut files, &name)? {
                continue;
            }
            let distance = self.distance(&mut files, &name)?;
            if let Some((distance, sizes)) = distance.filter(|it| it.0.beyond_tolerance > 0) {
                let [a, b] = distance.worst_numbers;
                return Ok(Some(OutputMismatch::Values {
                    clause: distance.in_words(&name, &header),
                    may_be_rounding: sizes.format.default_tolerance().is_some()
                        && (a - b).abs() < MAX_ROUNDING_ERROR * (a.abs() + sizes.typical),
                }));
            }
        }
        Ok(None)
    }

    /// Whether the relative tolerance alone covers every number. This takes one quick pass over a large
    /// array, where `distance` takes two slow ones.
    fn is_relatively_near(&self, files: &mut [ArrayFile; 2], name: &str) -> Result<bool> {
        let element = files[0].arrays[name].element.clone();
        let Some(default) = element.format.default_tolerance() else {
            return Ok(false);
        };
        let relative = self.rule.tolerance.map_or(default, |it| it.relative);
        let [mut of_a, mut of_b] = [Vec::new(), Vec::new()];
        for_each_pair_of_chunks(files, name, |[a, b]| {
            a == b || {
                element.decode(a, &mut of_a);
                element.decode(b, &mut of_b);
                let is_near =
                    |(a, b): (&f64, &f64)| a.is_finite() & ((a - b).abs() <= relative * a.abs());
                // Unlike `all`, this has no branch, and so is vectorised.
                of_a.iter()
                    .zip(&of_b)
                    .fold(true, |all, pair| all & is_near(pair))
            }
        })
    }

    /// Returns `None` if the array is the same in both files, bit for bit.
    fn distance(
        &self,
        files: &mut [ArrayFile; 2],
        name: &str,
    ) -> Result<Option<(ArrayDistance, Magnitudes)>> {
        if for_each_pair_of_chunks(files, name, |[a, b]| a == b)? {
            return Ok(None);
        }
        let (sizes, element) = (
            Magnitudes::of(&mut files[0], name)?,
            files[0].arrays[name].element.clone(),
        );
        let tolerance =
            (self.tolerance(name, &sizes)).filter(|_| element.format != NumberFormat::Opaque);
        let header = files[0].arrays[name].clone();
        let least_share = sizes.format.least_column_share();
        let columns = sizes
            .by_column
            .iter()
            .filter(|_| self.rule.tolerance.is_none());
        let column_shares =
            Vec::from_iter(columns.map(|it| (it / sizes.typical).max(least_share).min(1.0)));
        let (mut distance, mut position) = (ArrayDistance::default(), 0);
        let [mut of_a, mut of_b] = [Vec::new(), Vec::new()];
        for_each_pair_of_chunks(files, name, |bytes| {
            element.decode(bytes[0], &mut of_a);
            element.decode(bytes[1], &mut of_b);
            let bytes_at =
                |index: usize| bytes.map(|it| it.chunks(element.number_bytes).nth(index));
            for (index, (&a, &b)) in of_a.iter().zip(&of_b).enumerate() {
                let error = (a - b).abs();
                let (allowed, excess, is_beyond) = match tolerance {
                    // Large whole numbers may differ in digits that a double lacks.
                    None if bytes_at(index)[0] == bytes_at(index)[1] => continue,
                    None => (0.0, error.max(1.0), true),
                    Some(_) if a == b || (a.is_nan() && b.is_nan()) => continue,
                    Some(_) if !error.is_finite() => (0.0, f64::INFINITY, true),
                    Some(it) => {
                        let share = match column_shares.is_empty() {
                            true => 1.0,
                            false => column_shares[header.column_of(position + index as u64)],
                        };
                        let allowed = share * it.absolute + it.relative * a.abs();
                        (allowed, error / allowed, error > allowed)
                    }
                };
                distance.beyond_tolerance += u64::from(is_beyond);
                if excess > distance.excess {
                    distance.worst_position = position + index as u64;
                    (distance.excess, distance.worst_numbers, distance.allowed) =
                        (excess, [a, b], allowed);
                }
            }
            position += of_a.len() as u64;
            true
        })?;
        Ok(Some((distance, sizes)))
    }
}

impl ArrayDistance {
    fn in_words(&self, name: &str, header: &ArrayHeader) -> String {
        let (element, count) = (&header.element, self.beyond_tolerance);
        let total = header.bytes.div_ceil(element.number_bytes as u64);
        let indices = header.indices_of(self.worst_position >> u8::from(element.is_complex));
        let name = described(name);
        if element.format == NumberFormat::Opaque {
            let what = if element.number_bytes == 1 {
                "bytes"
            } else {
                "elements"
            };
            return format!("{name} differs in {count} of its {total} {what}, as at {indices:?}");
        }
        let [a, b] = self.worst_numbers.map(number);
        let allowed = match self.allowed > 0.0 {
            true => format!(" ± {:.1e}", self.allowed),
            false => String::new(),
        };
        match header.shape.is_empty() {
            true => format!("{name} is {b} in place of {a}{allowed}"),
            false => format!(
                "{name} differs in {count} of its {total} numbers. The worst, at {indices:?}, is {b} \
                 in place of {a}{allowed}"
            ),
        }
    }
}

fn layout_difference([a, b]: &[ArrayFile; 2]) -> Option<OutputMismatch> {
    let only_in = |one: &ArrayFile, other: &ArrayFile, is_extra| {
        let mut names = one.arrays.keys();
        let name = names.find(|it| !other.arrays.contains_key(*it))?.clone();
        Some(OutputMismatch::Unpaired { name, is_extra })
    };
    let other_form = |(name, a): (&String, &ArrayHeader)| {
        let b = &b.arrays[name];
        let (what, [a, b]) = match a.element == b.element {
            false => ("type", [a, b].map(|it| it.element.name.clone())),
            true if a.element.name == "bytes" => ("length", [a, b].map(|it| it.bytes.to_string())),
            true => ("shape", [a, b].map(|it| format!("{:?}", it.shape))),
        };
        (a != b).then(|| format!("{} has the {what} {b} in place of {a}", described(name)))
    };
    (only_in(a, b, false).or_else(|| only_in(b, a, true))).or_else(|| {
        a.arrays
            .iter()
            .find_map(other_form)
            .map(OutputMismatch::Form)
    })
}

/// Calls `visit` with matching pieces of an array in both files, for as long as it returns true.
fn for_each_pair_of_chunks(
    [a, b]: &mut [ArrayFile; 2],
    name: &str,
    mut visit: impl FnMut([&[u8]; 2]) -> bool,
) -> Result<bool> {
    let [of_a, of_b] = [&a, &b].map(|it| it.arrays[name].clone());
    let (mut a, mut b) = (a.chunks(name)?, b.chunks(name)?);
    if of_a.is_column_major != of_b.is_column_major {
        b = reordered(b, &of_b, &of_a)?;
    }
    while let Some((a, b)) = a.next_chunk()?.zip(b.next_chunk()?) {
        if !visit([a, b]) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn reordered(
    mut chunks: ArrayChunks,
    from: &ArrayHeader,
    to: &ArrayHeader,
) -> Result<ArrayChunks<'static>> {
    ensure!(
        from.bytes <= MAX_REORDERED_BYTES,
        "only one side stores it in Fortran's order; save numpy.ascontiguousarray of it"
    );
    let size = from.element.number_bytes << u8::from(from.element.is_complex);
    let (mut data, mut position) = (vec![0; from.bytes as usize], 0);
    while let Some(chunk) = chunks.next_chunk()? {
        for element in chunk.chunks(size) {
            let start = size * to.position_of(&from.indices_of(position)) as usize;
            data[start..start + size].copy_from_slice(element);
            position += 1;
        }
    }
    Ok(ArrayChunks::new(Box::new(std::io::Cursor::new(data)), to))
}
