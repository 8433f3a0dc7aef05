//! Reads large content piece by piece, so that it need not fit in memory and a signal can stop the
//! reading at once.

use anyhow::Result;
use bench_runner::interrupt::Interrupt;
use std::io::Read;

const CHUNK_BYTES: u64 = 256 << 10;

/// Passes the content of `reader`, which should be `size` bytes long, to `take` in pieces. Returns
/// whether it had that size.
pub fn for_each_chunk(
    mut reader: impl Read,
    size: u64,
    interrupt: &Interrupt,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<bool> {
    let mut buffer = vec![0; size.clamp(1, CHUNK_BYTES) as usize];
    let mut total = 0;
    loop {
        if let Some(signal) = interrupt.raised() {
            return Err(signal.into());
        }
        let length = reader.read(&mut buffer)?;
        if length == 0 {
            return Ok(total == size);
        }
        total += length as u64;
        take(&buffer[..length])?;
    }
}
