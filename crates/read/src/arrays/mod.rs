//! Compares the files that a recipe's `outputs` names. NumPy's and safetensors' files are compared
//! number by number, and any other file byte for byte. All are streamed, whatever their size.

mod compare;
mod element;
mod file;
mod magnitudes;
#[cfg(test)]
mod tests;

pub use compare::{OutputComparer, OutputMismatch};
pub use file::{check_is_whole, holds_arrays};
