//! Fits the sentences of a plain-text report to its width.

use bench_core::text::QUOTE_PREFIX;

/// The width that plain text is made to fit.
pub const TEXT_WIDTH: usize = 100;

/// Breaks a long sentence into lines that fit, and indents all but the first. A program's quoted
/// output and a table's row stay whole.
pub fn wrapped(line: &str) -> Vec<String> {
    if line.starts_with(QUOTE_PREFIX) || (line.trim().contains("  ") && !line.contains(". ")) {
        return vec![line.to_owned()];
    }
    let options = textwrap::Options::new(TEXT_WIDTH)
        .subsequent_indent("    ")
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    let lines = textwrap::wrap(line, options).into_iter();
    lines.map(String::from).collect()
}
