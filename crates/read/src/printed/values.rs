//! Finds the values in a line of output, each with the words that label it. The words around a value
//! are all that tell a checksum from a process id, or a problem's size from a tile's.

use bench_core::model::units::{DecimalMark, PrintedNumber};
use bench_core::regex;
use std::ops::Range;

/// Words that stand between a value and the word that names it, as in `size of the grid is 8`.
const FILLER_WORDS: [&str; 11] = [
    "a", "an", "the", "of", "is", "was", "are", "for", "with", "all", "tensor",
];
/// How many words before a value count as its label.
const LABEL_WORDS: usize = 2;

/// What a printed value looks like.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ValueForm {
    Integer(f64),
    Decimal(PrintedNumber),
    /// Sizes joined by `x`, of which this is the largest.
    Dimensions(f64),
    /// Letters and digits that may be a hash or an id.
    Code,
    NotFinite,
}

/// One value in a line of output.
#[derive(Debug, Clone)]
pub struct PrintedValue<'l> {
    pub text: &'l str,
    pub range: Range<usize>,
    pub form: ValueForm,
    /// The words before it, the nearest last. A word may be a name such as `BLOCK_SIZE`.
    pub label: Vec<&'l str>,
    /// Whether `:` or `=` stands between the label and the value.
    pub is_assigned: bool,
    /// The word after it, unless that is the next value's label.
    pub unit: &'l str,
}

impl PrintedValue<'_> {
    pub fn number(&self) -> Option<f64> {
        match self.form {
            ValueForm::Integer(number) => Some(number),
            ValueForm::Decimal(number) => Some(number.value),
            ValueForm::Dimensions(_) | ValueForm::Code | ValueForm::NotFinite => None,
        }
    }

    /// Returns the number, or the product of the dimensions.
    pub fn magnitude(&self) -> Option<f64> {
        match self.form {
            ValueForm::Dimensions(_) => Some(dimensions(self.text).product()),
            _ => self.number(),
        }
    }

    /// Returns the parts of all words of the label, in lower case.
    pub fn label_parts(&self) -> Vec<String> {
        self.label.iter().flat_map(|word| parts(word)).collect()
    }
}

/// Splits a name such as `maxAbs_error` into its parts, in lower case.
pub fn parts(word: &str) -> Vec<String> {
    let found = regex!(r"(?-u)[A-Z]?[a-z][a-z0-9]*|[A-Z0-9]+[a-z]?[a-z0-9]*").find_iter(word);
    found.map(|it| it.as_str().to_ascii_lowercase()).collect()
}

fn dimensions(text: &str) -> impl Iterator<Item = f64> {
    text.split(['x', '×']).flat_map(|it| it.trim().parse())
}

/// Returns the form of `token` and the length of the value in it, which a unit may follow.
fn form_of(token: &str) -> Option<(ValueForm, usize)> {
    if regex!(r"(?i-u)^[-+]?(?:nan|inf(?:inity)?)$").is_match(token) {
        return Some((ValueForm::NotFinite, token.len()));
    }
    let is_dimensions = regex!(r"^[1-9][0-9]*(?: ?[x×] ?[0-9]+)+$").is_match(token);
    if is_dimensions {
        let largest = dimensions(token).fold(0.0, f64::max);
        return Some((ValueForm::Dimensions(largest), token.len()));
    }
    let number = regex!(r"^([-+]?[0-9,]*\.?[0-9]+(?:[eE][-+]?[0-9]{1,3})?)[a-zA-Zµμ/%]*$");
    if let Some(text) = number.captures(token).map(|it| it.extract::<1>().1[0]) {
        let (number, _) = PrintedNumber::parse(text, DecimalMark::Point).ok()??;
        let form = match text.contains(['.', 'e', 'E']) {
            true => ValueForm::Decimal(number),
            false => ValueForm::Integer(number.value),
        };
        return Some((form, text.len()));
    }
    let is_code = regex!(r"(?i-u)^(?:0x[0-9a-f]+|[0-9a-f]{6,}|[0-9a-z+/]{22,})$").is_match(token);
    is_code.then_some((ValueForm::Code, token.len()))
}

/// Returns the values in `line`. Dates, times of day and addresses are not among them.
pub fn values(line: &str) -> Vec<PrintedValue<'_>> {
    let token = regex!(
        r#"(?x)
        [0-9]{4}-[0-9]{2}-[0-9]{2}\S* | [0-9]+:[0-9]{2}(?::[0-9]{2})?(?:[.,][0-9]+)? | [a-z]+://\S+
        | [-+]?[0-9]{1,3}(?:,[0-9]{3})+(?:\.[0-9]+)?(?-u:\b)
        | [1-9][0-9]*(?:\x20[x×]\x20[0-9]+)+(?-u:\b)
        | [^\s=:,;|()\[\]{}"'<>]+ | [=:,;|()\[\]{}]"#
    );
    let tokens = Vec::from_iter(token.find_iter(line));
    let text_at = |index: usize| tokens.get(index).map_or("", |it| it.as_str());
    let is_an_assignment = |index| ["=", ":"].contains(&text_at(index));
    let mut found: Vec<PrintedValue> = Vec::new();
    let (mut label, mut is_assigned) = (Vec::new(), false);
    // Whether `label` has served a value, and so gives way to the next word.
    let mut is_used = false;
    let mut depth = 0_usize;
    for (index, token) in tokens.iter().enumerate() {
        let text = token.as_str().trim_end_matches(['.', '!']);
        match (text, form_of(text).filter(|_| text_at(index + 1) != "=")) {
            ("=" | ":", _) => is_assigned = !label.is_empty() && !is_used,
            ("(" | "[" | "{", _) => {
                depth += 1;
                if is_used {
                    label.clear();
                }
            }
            (")" | "]" | "}", _) => depth = depth.saturating_sub(1),
            (",", _) if depth > 0 && is_used => {}
            ("," | ";" | "|", _) => (label, is_assigned) = (Vec::new(), false),
            (_, Some((form, length))) => {
                if is_used && !is_assigned && depth == 0 {
                    label.clear();
                }
                let next = text_at(index + 1).trim_end_matches(['.', '!']);
                let is_a_unit = next.starts_with(|c: char| c.is_alphabetic() || c == '%')
                    && !is_an_assignment(index + 2)
                    && form_of(next).is_none();
                found.push(PrintedValue {
                    text: &text[..length],
                    range: token.start()..token.start() + length,
                    form,
                    label: label[label.len().saturating_sub(LABEL_WORDS)..].to_vec(),
                    is_assigned: is_assigned && !label.is_empty(),
                    unit: match &text[length..] {
                        "" if is_a_unit => next,
                        attached => attached,
                    },
                });
                is_used = true;
            }
            (word, None) => {
                if std::mem::take(&mut is_used) {
                    label.clear();
                }
                is_assigned = false;
                let follows_a_value = found.last().is_some_and(|it| {
                    it.unit.as_ptr() == word.as_ptr() && form_of(text_at(index + 1)).is_none()
                });
                let is_a_setting = index > 0 && text_at(index - 1) == "=" && word != "tensor";
                let is_filler = FILLER_WORDS.contains(&word) && !is_an_assignment(index + 1);
                if is_a_setting {
                    label.clear();
                } else if !follows_a_value && !is_filler && word.contains(char::is_alphabetic) {
                    label.push(word);
                }
            }
        }
    }
    found
}
