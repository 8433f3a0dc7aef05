//! The types of an array's elements: how to decode them, and how far rounding moves them.

use half::{bf16, f16};
use npyz::{Endianness, TypeChar, TypeStr};
use safetensors::Dtype;

/// How the bits of one number are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NumberFormat {
    Signed,
    Unsigned,
    F8E4M3,
    F8E5M2,
    F16,
    Bf16,
    F32,
    F64,
    /// Bytes that bench cannot read as a number, and that must be equal.
    Opaque,
}

/// The type of an array's elements. A complex element consists of two numbers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ElementType {
    pub name: String,
    pub format: NumberFormat,
    pub number_bytes: usize,
    pub is_complex: bool,
    is_big_endian: bool,
}

impl NumberFormat {
    /// Returns the default tolerance, as a share of an element's size plus its array's typical size.
    /// It lets sums be reordered, but not be computed in the next narrower type.
    pub fn default_tolerance(self) -> Option<f64> {
        let exponent = match self {
            NumberFormat::Signed | NumberFormat::Unsigned | NumberFormat::Opaque => return None,
            NumberFormat::F8E5M2 => -2,
            NumberFormat::F8E4M3 => -3,
            NumberFormat::Bf16 => -5,
            NumberFormat::F16 => -8,
            NumberFormat::F32 => -14,
            NumberFormat::F64 => -32,
        };
        Some(2_f64.powi(exponent))
    }

    /// Returns the share of a whole table's typical size below which a column may be mere rounding. It
    /// makes the default tolerance of such a column 32 units in the last place of the others.
    pub fn least_column_share(self) -> f64 {
        match self {
            NumberFormat::F64 => 2_f64.powi(-15),
            NumberFormat::F32 => 2_f64.powi(-4),
            _ => 1.0,
        }
    }
}

impl ElementType {
    fn new(name: impl Into<String>, format: NumberFormat, number_bytes: usize) -> ElementType {
        ElementType {
            name: name.into(),
            format,
            number_bytes,
            is_complex: false,
            is_big_endian: false,
        }
    }

    pub fn bytes() -> ElementType {
        ElementType::new("bytes", NumberFormat::Opaque, 1)
    }

    pub fn of_numpy(numpy: &TypeStr) -> ElementType {
        let is_complex = numpy.type_char() == TypeChar::Complex;
        let size = numpy.size_field() as usize;
        let bytes = if is_complex { size / 2 } else { size };
        let (kind, format) = match (numpy.type_char(), bytes) {
            (TypeChar::Bool, 1) => return ElementType::new("bool", NumberFormat::Unsigned, 1),
            (TypeChar::Int, 1 | 2 | 4 | 8) => ("int", NumberFormat::Signed),
            (TypeChar::Uint, 1 | 2 | 4 | 8) => ("uint", NumberFormat::Unsigned),
            (TypeChar::Float, 2) => ("float", NumberFormat::F16),
            (TypeChar::Float, 4) => ("float", NumberFormat::F32),
            (TypeChar::Float, 8) => ("float", NumberFormat::F64),
            (TypeChar::Complex, 4) => ("complex", NumberFormat::F32),
            (TypeChar::Complex, 8) => ("complex", NumberFormat::F64),
            _ => {
                let bytes = numpy.num_bytes().unwrap_or(1).max(1);
                return ElementType::new(numpy.to_string(), NumberFormat::Opaque, bytes);
            }
        };
        let is_big_endian = numpy.endianness() == Endianness::Big && bytes > 1;
        let prefix = if is_big_endian { "big-endian " } else { "" };
        ElementType {
            is_complex,
            is_big_endian,
            ..ElementType::new(format!("{prefix}{kind}{}", 8 * size), format, bytes)
        }
    }

    pub fn of_safetensors(dtype: Dtype) -> ElementType {
        let format = match dtype {
            Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => NumberFormat::Signed,
            Dtype::BOOL | Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => {
                NumberFormat::Unsigned
            }
            Dtype::F8_E4M3 => NumberFormat::F8E4M3,
            Dtype::F8_E5M2 => NumberFormat::F8E5M2,
            Dtype::F16 => NumberFormat::F16,
            Dtype::BF16 => NumberFormat::Bf16,
            Dtype::F32 | Dtype::C64 => NumberFormat::F32,
            Dtype::F64 => NumberFormat::F64,
            _ => NumberFormat::Opaque,
        };
        let is_complex = dtype == Dtype::C64;
        let bytes = dtype.bitsize().div_ceil(8) / (1 + usize::from(is_complex));
        ElementType {
            is_complex,
            ..ElementType::new(dtype.to_string(), format, bytes)
        }
    }

    /// Replaces `numbers` with those in `bytes`. An opaque element counts as 1 unless it is all zeros.
    pub fn decode(&self, bytes: &[u8], numbers: &mut Vec<f64>) {
        numbers.clear();
        let unused_bits = 64_usize.saturating_sub(8 * self.number_bytes);
        match self.format {
            NumberFormat::Signed => self.decode_with(bytes, numbers, |bits| {
                ((bits << unused_bits) as i64 >> unused_bits) as f64
            }),
            NumberFormat::Unsigned => self.decode_with(bytes, numbers, |bits| bits as f64),
            NumberFormat::F8E4M3 => self.decode_with(bytes, numbers, |bits| match bits & 0x7f {
                0x7f => f64::NAN,
                size => 256.0 * f16::from_bits(((bits & 0x80) << 8 | size << 7) as u16).to_f64(),
            }),
            NumberFormat::F8E5M2 => self.decode_with(bytes, numbers, |bits| {
                f16::from_bits((bits << 8) as u16).to_f64()
            }),
            NumberFormat::F16 => {
                self.decode_with(bytes, numbers, |bits| f16::from_bits(bits as u16).to_f64())
            }
            NumberFormat::Bf16 => self.decode_with(bytes, numbers, |bits| {
                bf16::from_bits(bits as u16).to_f32().into()
            }),
            NumberFormat::F32 => {
                self.decode_with(bytes, numbers, |bits| f32::from_bits(bits as u32).into())
            }
            NumberFormat::F64 => self.decode_with(bytes, numbers, f64::from_bits),
            NumberFormat::Opaque => numbers.extend(
                (bytes.chunks(self.number_bytes)).map(|it| f64::from(it.iter().any(|it| *it != 0))),
            ),
        }
    }

    fn decode_with(&self, bytes: &[u8], numbers: &mut Vec<f64>, number: impl Fn(u64) -> f64) {
        fn bits<const SIZE: usize>(bytes: &[u8], is_big_endian: bool) -> impl Iterator<Item = u64> {
            bytes.as_chunks::<SIZE>().0.iter().map(move |it| {
                let mut padded = [0; 8];
                padded[..SIZE].copy_from_slice(it);
                match is_big_endian {
                    true => u64::from_be_bytes(padded) >> (64 - 8 * SIZE),
                    false => u64::from_le_bytes(padded),
                }
            })
        }
        match self.number_bytes {
            1 => numbers.extend(bits::<1>(bytes, self.is_big_endian).map(number)),
            2 => numbers.extend(bits::<2>(bytes, self.is_big_endian).map(number)),
            4 => numbers.extend(bits::<4>(bytes, self.is_big_endian).map(number)),
            _ => numbers.extend(bits::<8>(bytes, self.is_big_endian).map(number)),
        }
    }
}
