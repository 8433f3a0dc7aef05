//! Bytes to lines without colour codes, in bounded memory.

use std::borrow::Cow;
use std::time::Duration;

/// A longer line is dropped whole: a piece of it could end inside a number.
pub const MAX_LINE: usize = 1 << 20;
/// Stands in for it.
pub const OVERLONG: &str = "[a line of over 1 MiB, not read]";
const CLEAR_LINE: &[u8] = b"\x1b[2K";

#[derive(Debug, Default)]
pub struct Lines {
    pending: Vec<u8>,
    /// When the pending line's last byte came. Status lines often end only when the next one starts.
    pending_at: Duration,
    overlong: bool,
}

impl Lines {
    pub fn feed(&mut self, at: Duration, bytes: &[u8], take: &mut impl FnMut(Duration, &str)) {
        let mut start = 0;
        for end in memchr::memchr3_iter(b'\n', b'\r', b'\x08', bytes) {
            if self.pending.is_empty() && !self.overlong {
                emit(at, &bytes[start..end], take);
            } else {
                self.hold(at, &bytes[start..end]);
                self.flush(take);
            }
            start = end + 1;
        }
        self.hold(at, &bytes[start..]);
    }

    pub fn start_afresh(&mut self) {
        self.pending_at = Duration::ZERO;
    }

    /// Takes what is pending as a whole line.
    pub fn flush(&mut self, take: &mut impl FnMut(Duration, &str)) {
        if self.overlong {
            take(self.pending_at, OVERLONG);
        } else {
            emit(self.pending_at, &self.pending, take);
        }
        self.pending.clear();
        self.overlong = false;
    }

    /// An unfinished line that nothing was added to since `quiet_since`, such as a prompt.
    pub fn prompt(&self, quiet_since: Duration) -> Option<String> {
        let mut prompt = None;
        if self.pending_at <= quiet_since && self.pending.len() < 1024 {
            emit(self.pending_at, &self.pending, &mut |_, line| {
                prompt = Some(line.to_owned())
            });
        }
        prompt
    }

    fn hold(&mut self, at: Duration, bytes: &[u8]) {
        // A code that clears the line belongs to the next one.
        if bytes.is_empty() || (bytes == CLEAR_LINE && !self.pending.is_empty()) {
            return;
        }
        self.pending_at = at;
        self.overlong |= self.pending.len() + bytes.len() > MAX_LINE;
        if !self.overlong {
            self.pending.extend_from_slice(bytes);
        }
    }
}

fn emit(at: Duration, bytes: &[u8], take: &mut impl FnMut(Duration, &str)) {
    if bytes.is_empty() || bytes == CLEAR_LINE {
        return;
    }
    // No early exit, so that the scan is vectorised.
    let has_codes = bytes.iter().fold(false, |found, byte| {
        found | (*byte < b' ' && *byte != b'\t')
    });
    // The strict check is far quicker, and nearly always passes.
    let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    let line = if has_codes {
        anstream::adapter::strip_str(&text).to_string().into()
    } else {
        text
    };
    if !line.is_empty() {
        take(at, &line);
    }
}
