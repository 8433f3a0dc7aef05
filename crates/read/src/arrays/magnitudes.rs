//! Measures how large the numbers of an array are, which sets its default tolerance.

use super::element::NumberFormat;
use super::file::ArrayFile;
use anyhow::Result;

/// The largest value may be a mask, such as -1e9, from this size on. It is then not typical.
const MIN_MASK: f64 = 1e4;
/// A `float32` that has been widened ends in this many zero bits.
const BITS_BEYOND_F32: u32 = 29;
/// A short constant, such as 0.5, ends in at least this many.
const BITS_BEYOND_A_CONSTANT: u32 = 40;

/// The sizes of an array's finite numbers.
#[derive(Debug, Clone)]
pub struct Magnitudes {
    /// Their root mean square.
    pub typical: f64,
    pub largest: f64,
    /// For a table, the root mean square of each column. It is empty for any other array.
    pub by_column: Vec<f64>,
    /// The format that they were computed in. Python widens a single `float32`, as in `loss.item()`.
    pub format: NumberFormat,
}

impl Magnitudes {
    pub fn of(file: &mut ArrayFile, name: &str) -> Result<Magnitudes> {
        let header = file.arrays[name].clone();
        let (mut chunks, mut numbers) = (file.chunks(name)?, Vec::new());
        let (mut largest, mut ties, mut count, mut bits) = (0.0, 0.0, 0.0, 0);
        // The squares are in units of the largest, so that they cannot overflow.
        let (mut other_squares, mut unit) = (0.0, 1.0);
        let (mut column_squares, mut position) = (vec![0.0; header.table_columns()], 0);
        while let Some(chunk) = chunks.next_chunk()? {
            header.element.decode(chunk, &mut numbers);
            for number in numbers.iter().take_while(|_| header.table_columns() > 0) {
                column_squares[header.column_of(position)] += if number.is_finite() {
                    number.powi(2)
                } else {
                    0.0
                };
                position += 1;
            }
            for size in numbers
                .iter()
                .map(|it| it.abs())
                .filter(|it| it.is_finite())
            {
                (count, bits) = (count + 1.0, bits | size.to_bits());
                if size > largest {
                    other_squares = (other_squares + ties) * (largest / size).powi(2);
                    (largest, ties, unit) = (size, 1.0, 1.0 / size.max(f64::MIN_POSITIVE));
                } else if size == largest {
                    ties += 1.0;
                } else {
                    other_squares += (size * unit).powi(2);
                }
            }
        }
        let mean_square = match largest >= MIN_MASK && ties > 1.0 && other_squares > 0.0 {
            true => other_squares / (count - ties),
            false => (other_squares + ties) / f64::max(count, 1.0),
        };
        let rows = position as f64 / column_squares.len() as f64;
        let was_widened = header.shape.is_empty()
            && header.element.format == NumberFormat::F64
            && largest.fract() != 0.0
            && (BITS_BEYOND_F32..BITS_BEYOND_A_CONSTANT).contains(&bits.trailing_zeros());
        Ok(Magnitudes {
            typical: largest * mean_square.sqrt(),
            largest,
            by_column: column_squares.iter().map(|it| (it / rows).sqrt()).collect(),
            format: if was_widened {
                NumberFormat::F32
            } else {
                header.element.format
            },
        })
    }
}

/// Whether the array has a finite number other than zero. It reads no further than the first.
pub fn has_a_number_but_zero(file: &mut ArrayFile, name: &str) -> Result<bool> {
    let element = file.arrays[name].element.clone();
    let (mut chunks, mut numbers) = (file.chunks(name)?, Vec::new());
    while let Some(chunk) = chunks.next_chunk()? {
        element.decode(chunk, &mut numbers);
        if numbers.iter().any(|it| it.is_finite() && *it != 0.0) {
            return Ok(true);
        }
    }
    Ok(false)
}
