//! Decides from a value's label what it means: an answer, an amount of work, or something in which
//! two honest revisions may differ, such as a time, a version or a kernel's setting.

use super::values::{PrintedValue, ValueForm, parts};
use bench_core::model::units::{self, Unit};
use bench_core::regex;

/// Unlabelled dimensions below this are taken for a tile's.
const MIN_PROBLEM_DIMENSION: f64 = 512.0;
/// A number under an unknown label must have this many significant digits to count as computed.
const MIN_COMPUTED_DIGITS: usize = 4;

/// What a printed value says about the work that a launch did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meaning {
    Checksum,
    Answer,
    /// The quality of a model, which rounding moves more than other answers.
    Loss,
    /// The distance from a reference, of which only the order of magnitude matters.
    Deviation,
    /// A count of what was found, or a value that looks computed but has no known label.
    Tally,
    /// The size of the problem.
    Size,
    /// A number of items, which is either the problem's size or what a set time allowed.
    Amount,
    /// A number of iterations or a batch's size, which matters only if a time follows it.
    Repeats,
    /// A size that may be the problem's or a setting, such as a vector's or a grid's. It matters only
    /// if a time follows it closely.
    SizeOrSetting,
    GeneratedTokens,
}

/// Measurements, which are expected to differ.
const TIMING_WORDS: &str = "time elapsed duration latency took wall runtime eta ms us ns sec second \
    usec msec cycle tick speed speedup rate throughput bandwidth bw perf performance flop gflop \
    tflop mflop gb mhz fps qps nps ops per efficiency utilization util mfu score cost";
/// How a kernel or a program is tuned.
const TUNING_WORDS: &str = "tile tiling block warp wave grid thread lane stage unroll vector vec \
    simd chunk split cluster mma group workgroup local global worker stream core cpus sm autotune \
    autotuning bm bn bk tm tn wg pool queue";
/// What names a build or a launch, and what a program uses up.
const OTHER_WORDS: &str = "version ver rev revision commit git build built pid tid id uuid port \
    date timestamp address addr ptr pointer seed nonce memory mem rss vram heap stack alloc \
    allocated allocation buffer workspace scratch cache cached hit miss register reg smem shared \
    spill occupancy binary source ptx cubin module kernel launch launche call instruction \
    comparison swap probe collision visited searched expanded converged temperature temp power \
    clock capacity table bucket peak line progress warmup lr variant tolerance tol threshold flag \
    mask";

/// Those of the words above that also name what a program works on.
const TWO_FACED_WORDS: &str = "vector vec grid stream core cluster queue table buffer global line \
    heap stack mask time";

/// What a size in bytes must be of to be the problem's. Any other may be a buffer's.
const PROBLEM_WORDS: &str = "input data dataset problem array matrix tensor sample file total \
    message payload output compressed";

const WORDS_BY_MEANING: [(Meaning, &str); 8] = [
    (
        Meaning::Checksum,
        "checksum chksum cksum hash digest crc crc32 crc64 md5 sha sha1 sha256 xor fingerprint \
         signature",
    ),
    (
        Meaning::Deviation,
        "error err diff difference residual mse rmse mae rms deviation",
    ),
    (Meaning::Loss, "loss perplexity ppl accuracy acc"),
    (
        Meaning::Answer,
        "result answer sum output norm solution energy integral determinant",
    ),
    (
        Meaning::Repeats,
        "iteration iter niter rep repeat repetition loop step epoch round trial batch bs",
    ),
    (
        Meaning::Size,
        "size shape dim dimension length len seqlen numel width height resolution problem matrix \
         layer col column",
    ),
    (
        Meaning::Amount,
        "element elem item row sample point particle bodie vertice edge node record request prompt \
         token image key lookup",
    ),
    (Meaning::Tally, "count found total matche prime"),
];

fn is_among(part: &str, words: &str) -> bool {
    let singular = part.strip_suffix('s').filter(|it| it.len() > 1);
    let mut words = words.split_ascii_whitespace();
    words.any(|word| word == part || Some(word) == singular)
}

fn any_among(parts: &[String], words: &str) -> bool {
    parts.iter().any(|part| is_among(part, words))
}

fn is_neutral(parts: &[String]) -> bool {
    let lists = [TIMING_WORDS, TUNING_WORDS, OTHER_WORDS];
    lists.iter().any(|words| any_among(parts, words))
}

fn base_unit(word: &str) -> Option<String> {
    Some(Unit::parse(word).ok().filter(|it| it.recognised)?.base)
}

fn is_a_timing_unit(word: &str) -> bool {
    let is_timing = |base: String| units::is_duration(&base) || units::is_work_per_cost(&base);
    word == "x" || base_unit(word).is_some_and(is_timing)
}

fn has_a_timing_unit(value: &PrintedValue) -> bool {
    let mut label = value.label.iter();
    is_a_timing_unit(value.unit) || label.any(|word| word != &"x" && is_a_timing_unit(word))
}

/// Whether the value is a time or a speed.
pub fn is_a_timing(value: &PrintedValue) -> bool {
    has_a_timing_unit(value) || any_among(&value.label_parts(), TIMING_WORDS)
}

fn meaning_of_word(word: &str) -> Option<Meaning> {
    let parts = parts(word);
    if parts
        .iter()
        .any(|it| regex!("^crc|crc$|checksum").is_match(it))
    {
        return Some(Meaning::Checksum);
    }
    let mut known = WORDS_BY_MEANING.iter();
    let (meaning, _) = known.find(|(_, words)| any_among(&parts, words))?;
    Some(*meaning)
}

fn is_a_size_letter(word: &str) -> bool {
    word.len() == 1 && "mnkbtchwdl".contains(&word.to_ascii_lowercase())
}

/// Whether a recipe's variable of this name sets the problem, and not how it is solved.
pub fn names_the_problem(variable: &str) -> bool {
    let parts = parts(variable);
    let is_a_size = matches!(
        meaning_of_word(variable),
        Some(Meaning::Size | Meaning::Amount | Meaning::Repeats)
    );
    is_a_size_letter(variable)
        || any_among(&parts, "seed input data dataset model")
        || (is_a_size && !is_neutral(&parts))
}

/// Whether a line lists a kernel's settings, judged by the heading before its `first` value, as in
/// `tile: m=64 n=64`.
pub fn lists_settings(first: &PrintedValue) -> bool {
    matches!(first.label[..], [heading, _] if any_among(&parts_of_name(heading), TUNING_WORDS))
}

/// Whether a word with only one sense labels the value as a kernel's setting.
pub fn is_plainly_a_setting(value: &PrintedValue) -> bool {
    let mut words = value.label_parts().into_iter().chain(parts(value.unit));
    words.any(|it| is_among(&it, TUNING_WORDS) && !is_among(&it, TWO_FACED_WORDS))
}

/// Whether the value starts a line as tools like `sha256sum` print one: a digest, two spaces and a
/// file's name. A commit's id is followed by one space.
fn is_a_digest(value: &PrintedValue, line: &str) -> bool {
    value.range.start == 0
        && regex!(r"^(?:[0-9a-f]{32}\b|[0-9a-f]{64}\b|(?:[0-9a-f]{8}){1,16}(?:  | \*)\S+$)")
            .is_match(line)
        && (line.split(' ').next()).is_some_and(|it| it.contains(char::is_alphabetic))
}

/// Returns the parts of a word that stands before another. Of a name such as `CoreMark` or `ThreadBlock`,
/// only the last part says what it is.
fn parts_of_name(word: &str) -> Vec<String> {
    let mut parts = parts(word);
    match regex!("^(?:[A-Z][a-z]+){2,}$").is_match(word) {
        true => parts.split_off(parts.len() - 1),
        false => parts,
    }
}

/// Returns the parts of the value's label that say what it is.
fn telling_parts(value: &PrintedValue) -> Vec<String> {
    let mut label = match value.label[..] {
        [name, word] if meaning_of_word(word).is_some_and(|it| it != Meaning::Tally) => {
            [parts_of_name(name), parts(word)].concat()
        }
        _ => value.label_parts(),
    };
    // A kernel's name may stand before any label, as in `kernel checksum`, but not its own hash.
    if !any_among(&label, "hash size") && !any_among(&parts(value.unit), "hash size") {
        let last = label.pop();
        label.retain(|part| part != "kernel");
        label.extend(last);
    }
    label
}

/// Whether the value is a size, and only a word with two senses suggests that it is not the problem's.
fn is_a_size_or_setting(value: &PrintedValue, label: &[String]) -> bool {
    let mut others = label.to_vec();
    others.retain(|part| !is_among(part, TWO_FACED_WORDS));
    // `time steps` is a count, but `step time` is not.
    let meaning = label.last().and_then(|part| meaning_of_word(part));
    let is_a_size = match value.form {
        ValueForm::Dimensions(_) => true,
        ValueForm::Integer(_) | ValueForm::Decimal(_) => {
            matches!(
                meaning,
                Some(Meaning::Size | Meaning::Amount | Meaning::Repeats)
            )
        }
        ValueForm::Code | ValueForm::NotFinite => false,
    };
    is_a_size && others.len() < label.len() && !is_neutral(&others) && !has_a_timing_unit(value)
}

/// Returns what a value of `line` means, with the word under which it is compared. Returns `None`
/// if the sides may differ in it. Without `guesses`, a value needs a known label.
pub fn meaning_of(value: &PrintedValue, line: &str, guesses: bool) -> Option<(Meaning, String)> {
    if is_a_digest(value, line) {
        return Some((Meaning::Checksum, String::new()));
    }
    let (label, unit) = (value.label_parts(), parts(value.unit));
    let nearest = value.label.last().copied().unwrap_or_default();
    let is_about = |words| any_among(&label, words) || any_among(&unit, words);
    let telling = telling_parts(value);
    if is_a_size_or_setting(value, &telling) {
        return Some((Meaning::SizeOrSetting, telling.join(" ") + value.unit));
    }
    let is_measured = has_a_timing_unit(value) || any_among(&telling, TIMING_WORDS);
    if is_measured || is_neutral(&telling) || (!value.is_assigned && is_neutral(&unit)) {
        return None;
    }
    if is_about("token") && is_about("generated output completion new") {
        let is_a_count = matches!(value.form, ValueForm::Integer(_));
        return is_a_count.then(|| (Meaning::GeneratedTokens, String::new()));
    }
    let named_by = |word: &str| Some((meaning_of_word(word)?, word.to_lowercase()));
    let by_letter = || {
        let is_a_size = value.is_assigned && is_a_size_letter(nearest);
        is_a_size.then(|| (Meaning::Size, nearest.to_lowercase()))
    };
    let by_unit = || named_by(value.unit).filter(|_| !value.is_assigned);
    let is_a_batch = any_among(&label, "batch");
    let named =
        (value.label.iter().rev().find_map(|word| named_by(word))).map(|(meaning, word)| {
            (
                if is_a_batch {
                    Meaning::Repeats
                } else {
                    meaning
                },
                word,
            )
        });
    let named = by_letter().or_else(by_unit).or(named);
    let is_in_bytes = base_unit(value.unit).is_some_and(|base| base == "B");
    match (named, value.form) {
        (_, ValueForm::NotFinite) => None,
        (named, ValueForm::Integer(_) | ValueForm::Decimal(_)) if is_in_bytes => {
            let is_a_bare_size = label.len() == 1 && named.is_some_and(|it| it.0 == Meaning::Size);
            (is_a_bare_size || any_among(&label, PROBLEM_WORDS))
                .then(|| (Meaning::Size, label.join(" ") + value.unit))
        }
        _ if is_in_bytes => None,
        (Some(named @ (Meaning::Loss, _)), ValueForm::Decimal(_)) => Some(named),
        _ if value.unit == "%" => None,
        (Some((Meaning::Checksum, word)), ValueForm::Decimal(_)) if value.text.contains('.') => {
            Some((Meaning::Answer, word))
        }
        (Some(named @ (Meaning::Checksum, _)), _) => Some(named),
        (Some((Meaning::Answer, word)), ValueForm::Code) => Some((Meaning::Checksum, word)),
        (_, ValueForm::Code) => {
            // An address has 12 digits, and a flag or a mask is mostly zeros.
            let is_computed = regex!("^0x(?:[[:xdigit:]]{4,8}|[[:xdigit:]]{15,16})$")
                .is_match(value.text)
                && value.text[2..].trim_matches('0').len() >= MIN_COMPUTED_DIGITS;
            (guesses && value.is_assigned && is_computed)
                .then(|| (Meaning::Tally, nearest.to_lowercase()))
        }
        (named, ValueForm::Dimensions(largest)) => {
            let is_a_size = named.is_some_and(|it| it.0 == Meaning::Size);
            (is_a_size || largest >= MIN_PROBLEM_DIMENSION).then(|| (Meaning::Size, "x".into()))
        }
        (Some(named @ (Meaning::Answer | Meaning::Deviation | Meaning::Loss, _)), _)
        | (Some(named), ValueForm::Integer(_)) => Some(named),
        _ => (guesses && looks_computed(value)).then(|| (Meaning::Tally, nearest.to_lowercase())),
    }
}

/// Whether the number is unlike one that a person would choose for a setting.
fn looks_computed(value: &PrintedValue) -> bool {
    let mantissa = value.text.split(['e', 'E']).next().unwrap_or_default();
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    let is_a_multiple = matches!(value.form, ValueForm::Integer(it) if it % 32.0 == 0.0);
    digits.trim_matches('0').len() >= MIN_COMPUTED_DIGITS && !is_a_multiple
}
