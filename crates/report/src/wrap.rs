//! Fits the sentences of a plain-text report to its width.

use bench_core::text::QUOTE_PREFIX;

/// The width that plain text is made to fit.
pub const TEXT_WIDTH: usize = 100;

/// Breaks a long sentence into lines that fit, and begins all but the first with `indent`. A program's
/// quoted output stays whole.
pub fn wrapped(line: &str, indent: &str) -> Vec<String> {
    if line.starts_with(QUOTE_PREFIX) {
        return vec![line.to_owned()];
    }
    let options = textwrap::Options::new(TEXT_WIDTH)
        .subsequent_indent(indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    let lines = textwrap::wrap(line, options).into_iter();
    lines.map(String::from).collect()
}

/// The lines of a report. Those that are pushed or extended are sentences, and are wrapped.
#[derive(Default)]
pub struct FittedLines {
    pub lines: Vec<String>,
    /// Whether each warning stays on one line, for scripts that search for it.
    pub keeps_warnings_whole: bool,
}

impl FittedLines {
    pub fn push(&mut self, sentence: String) {
        match self.keeps_warnings_whole && sentence.starts_with("warning:") {
            true => self.lines.push(sentence),
            false => self.lines.extend(wrapped(&sentence, "    ")),
        }
    }

    pub fn extend(&mut self, sentences: impl IntoIterator<Item = String>) {
        sentences.into_iter().for_each(|it| self.push(it));
    }

    /// Adds lines that are laid out already, such as a table's.
    pub fn add_as_they_are(&mut self, lines: impl IntoIterator<Item = String>) {
        self.lines.extend(lines);
    }
}
