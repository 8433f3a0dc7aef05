//! Splits a program's output into timestamped lines, with colour codes removed. A carriage return
//! or backspace also ends a line, since programs use them to redraw a status line. Memory use is
//! bounded whatever the program prints.

use std::time::Duration;

/// A line longer than this is dropped whole, because a truncated line could end in the middle of a
/// number.
pub const MAX_LINE_BYTES: usize = 1 << 20;
/// The text that is delivered in place of a line that was too long to keep.
pub const OVERLONG_PLACEHOLDER: &str = "[a line of over 1 MiB, not read]";
const CLEAR_LINE: &[u8] = b"\x1b[2K";

/// Splits a stream of bytes into lines, each with the time at which it arrived.
#[derive(Debug, Default)]
pub struct LineSplitter {
    /// The bytes of the unfinished line.
    pending: Vec<u8>,
    /// When the unfinished line's last byte arrived. This is used as its time, because a status
    /// line is often terminated only when the next one starts.
    last_byte_at: Duration,
    /// Whether the unfinished line has exceeded `MAX_LINE_BYTES`.
    overlong: bool,
    /// Whether text that is overwritten after a carriage return or a backspace is dropped.
    skips_redrawn: bool,
    /// Whether the unfinished line ended in a carriage return, so that more text will overwrite it.
    is_about_to_be_redrawn: bool,
}

impl LineSplitter {
    pub fn new(skips_redrawn: bool) -> LineSplitter {
        LineSplitter {
            skips_redrawn,
            ..LineSplitter::default()
        }
    }

    /// Adds `bytes`, which arrived at time `at`, and calls `on_line` for each line that they
    /// complete.
    pub fn feed(&mut self, at: Duration, bytes: &[u8], on_line: &mut impl FnMut(Duration, &str)) {
        let mut start = 0;
        for end in memchr::memchr3_iter(b'\n', b'\r', b'\x08', bytes) {
            if self.skips_redrawn && bytes[end] == b'\r' {
                self.append_pending(at, &bytes[start..end]);
                self.is_about_to_be_redrawn = true;
            } else if self.skips_redrawn && bytes[end] == b'\x08' {
                self.append_pending(at, &bytes[start..end]);
                // Only the first byte of a character is outside this range.
                while let Some(0x80..0xc0) = self.pending.pop() {}
            } else if self.pending.is_empty() && !self.overlong {
                emit(at, &bytes[start..end], on_line);
            } else {
                self.append_pending(at, &bytes[start..end]);
                self.flush(on_line);
            }
            start = end + 1;
        }
        self.append_pending(at, &bytes[start..]);
    }

    /// Sets the unfinished line's timestamp to zero. Call this when the launch's clock restarts.
    pub fn reset_clock(&mut self) {
        self.last_byte_at = Duration::ZERO;
    }

    /// Delivers the unfinished line as if it were complete.
    pub fn flush(&mut self, on_line: &mut impl FnMut(Duration, &str)) {
        if self.overlong {
            on_line(self.last_byte_at, OVERLONG_PLACEHOLDER);
        } else {
            emit(self.last_byte_at, &self.pending, on_line);
        }
        self.pending.clear();
        self.overlong = false;
    }

    /// Returns the unfinished line if it is short and has not grown since `quiet_since`, as with a
    /// prompt.
    pub fn prompt(&self, quiet_since: Duration) -> Option<String> {
        let mut prompt = None;
        if self.last_byte_at <= quiet_since && self.pending.len() < 1024 {
            emit(self.last_byte_at, &self.pending, &mut |_, line| {
                prompt = Some(line.to_owned())
            });
        }
        prompt
    }

    fn append_pending(&mut self, at: Duration, bytes: &[u8]) {
        // The escape code that clears a line belongs to the next line, so it must not change this
        // line's time.
        if bytes.is_empty() || (bytes == CLEAR_LINE && !self.pending.is_empty()) {
            return;
        }
        if std::mem::take(&mut self.is_about_to_be_redrawn) {
            self.pending.clear();
            self.overlong = false;
        }
        self.last_byte_at = at;
        self.overlong |= self.pending.len() + bytes.len() > MAX_LINE_BYTES;
        if !self.overlong {
            self.pending.extend_from_slice(bytes);
        }
    }
}

/// Decodes a line, strips its escape codes, and passes it to `on_line` unless it is empty.
fn emit(at: Duration, bytes: &[u8], on_line: &mut impl FnMut(Duration, &str)) {
    if bytes.is_empty() || bytes == CLEAR_LINE {
        return;
    }
    let text = String::from_utf8_lossy(bytes);
    let line = if has_control_codes(bytes) {
        anstream::adapter::strip_str(&text).to_string().into()
    } else {
        text
    };
    if !line.is_empty() {
        on_line(at, &line);
    }
}

/// Returns whether any byte is a control code other than a tab. Every line passes through here, so
/// the bytes are tested in blocks, each of which compiles to a few vector instructions.
fn has_control_codes(bytes: &[u8]) -> bool {
    let is_control = |byte: &u8| *byte < b' ' && *byte != b'\t';
    let in_block = |block: &[u8; 16]| block.iter().fold(false, |found, it| found | is_control(it));
    match bytes.last_chunk() {
        // The last block overlaps the others, and so covers the bytes that they leave over.
        Some(last) => in_block(last) || bytes.as_chunks().0.iter().any(in_block),
        None => bytes.iter().any(is_control),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redrawn_lines_can_be_skipped_however_the_output_is_cut() {
        let output = "\r10%\r50%\rone\r\nt…?\x08\x08wo\n90%\rthree\r".as_bytes();
        for size in 1..output.len() {
            let (mut splitter, mut lines) = (LineSplitter::new(true), Vec::new());
            let mut keep = |_, line: &str| lines.push(line.to_owned());
            for piece in output.chunks(size) {
                splitter.feed(Duration::ZERO, piece, &mut keep);
            }
            splitter.flush(&mut keep);
            assert_eq!(lines, ["one", "two", "three"]);
        }
    }

    #[test]
    fn a_control_code_is_found_at_any_position_of_any_line() {
        for length in 1..50 {
            assert!(!has_control_codes(&vec![b'\t'; length]));
            for position in 0..length {
                let mut line = vec![b'x'; length];
                line[position] = 0x1b;
                assert!(has_control_codes(&line), "{position} of {length}");
            }
        }
    }
}
