//! Parses a unit into a factor and a base unit such as `H/s` or `s/seed`, and classifies base
//! units.
//!
//! An unknown word is its own base unit, so two sides that print it with different prefixes are
//! refused. That is safer than guessing, which might take the M of `Messages/s` for mega.

/// A parsed unit of measurement. For example, `GH/s` has the factor 1e9 and the base `H/s`.
#[derive(Debug, Clone, PartialEq)]
pub struct Unit {
    pub factor: f64,
    /// The unit without its prefix. It is empty for a bare number or a bare multiplier.
    pub base: String,
    /// Whether the text is certainly a unit, and not just the next word on the line.
    pub recognised: bool,
}

const PREFIXES: [(&str, f64); 12] = [
    ("Ki", 1024.0),
    ("ki", 1024.0),
    ("Mi", 1_048_576.0),
    ("Gi", 1_073_741_824.0),
    ("Ti", 1_099_511_627_776.0),
    ("Pi", 1_125_899_906_842_624.0),
    ("k", 1e3),
    ("K", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
];

const MULTIPLIER_WORDS: [(&str, f64); 8] = [
    ("thousand", 1e3),
    ("million", 1e6),
    ("billion", 1e9),
    ("trillion", 1e12),
    ("kilo", 1e3),
    ("mega", 1e6),
    ("giga", 1e9),
    ("tera", 1e12),
];

/// The nouns that are recognised as units of counting, in the singular or the plural.
const COUNTED_NOUNS: &str = "addr address batch block call cell cycle elem element eval event \
                             frame guess image img item key message msg node nonce op packet \
                             pixel point query ray record req request row sample seed sol step \
                             tok token tri txn update vertex";

/// Limits the depth of recursion, since the parser calls itself for each word of a unit.
const MAX_UNIT_BYTES: usize = 500;

impl Unit {
    pub fn parse(text: &str) -> Result<Unit, String> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || ",;.:()[]|\"'\0".contains(c));
        if text.len() > MAX_UNIT_BYTES {
            return Err(format!(
                "`{text:.40}…` is too long for a unit; capture only the unit"
            ));
        }
        let spelled = format!(" {text}").replace(" per ", "/");
        let (numerator, denominator) = match spelled.split_once('/') {
            Some((numerator, denominator)) => (
                Unit::parse_term(numerator.trim())?,
                Some(Unit::parse_term(denominator.trim())?),
            ),
            None => (Unit::parse_term(text)?, None),
        };
        Ok(match denominator {
            None => numerator,
            // FLOPs/s and FLOPS are one unit.
            Some(denominator) if is_rate(&numerator.base) && denominator.base == "s" => Unit {
                factor: numerator.factor / denominator.factor,
                ..numerator
            },
            Some(denominator) => Unit {
                factor: numerator.factor / denominator.factor,
                base: format!(
                    "{}/{}",
                    if numerator.base.is_empty() {
                        "1"
                    } else {
                        &numerator.base
                    },
                    denominator.base
                ),
                recognised: numerator.base == "s" || denominator.base == "s",
            },
        })
    }

    /// Parses the numerator or the denominator of a unit: an optional multiplier, then a word.
    fn parse_term(text: &str) -> Result<Unit, String> {
        let Some((first, rest)) = text.split_once(char::is_whitespace) else {
            return Unit::parse_word(text);
        };
        if ["B", "b", "m"].contains(&first) {
            return Err(format!(
                "`{first}` in `{text}` could be a multiplier or a unit; capture only the unit"
            ));
        }
        let (first, rest) = (
            Unit::parse_word(first)?,
            Unit::parse_term(rest.trim_start())?,
        );
        Ok(match first.base.as_str() {
            "" => Unit {
                factor: first.factor * rest.factor,
                ..rest
            },
            _ => Unit {
                factor: 1.0,
                base: text.to_owned(),
                recognised: false,
            },
        })
    }

    fn parse_word(word: &str) -> Result<Unit, String> {
        let known = |factor, base: &str| {
            Ok(Unit {
                factor,
                base: base.to_owned(),
                recognised: true,
            })
        };
        let lower = word.to_lowercase();
        if word.is_empty() || word == "1" {
            return Ok(Unit {
                factor: 1.0,
                base: String::new(),
                recognised: false,
            });
        }
        if word.contains(|c: char| c.is_ascii_digit())
            && !word.starts_with(|c: char| c.is_ascii_uppercase())
        {
            return Err(format!(
                "`{word}` after the number holds another number; make the pattern take just one"
            ));
        }
        if word != "Ms"
            && let Some(seconds) = seconds_in(&lower)
        {
            return known(seconds, "s");
        }
        if let Some(base) = base_of(word) {
            return known(1.0, base);
        }
        let by_symbol = PREFIXES
            .iter()
            .filter_map(|(prefix, factor)| Some((*factor, word.strip_prefix(prefix)?)));
        let by_name = MULTIPLIER_WORDS.iter().filter_map(|(name, factor)| {
            word.get(..name.len())
                .filter(|start| start.eq_ignore_ascii_case(name))?;
            Some((*factor, &word[name.len()..]))
        });
        for (multiplier, rest) in by_symbol.chain(by_name) {
            if rest.is_empty() {
                return known(multiplier, "");
            }
            if let Some(base) = base_of(rest) {
                return known(multiplier, base);
            }
        }
        let after_m = word.strip_prefix('m');
        if after_m.is_some_and(|rest| rest.is_empty() || base_of(rest).is_some()) {
            return Err(format!(
                "the m of `{word}` could mean milli, mega or minutes; leave the unit out of the \
                 pattern's captures and give a fixed `unit`"
            ));
        }
        Ok(Unit {
            factor: 1.0,
            base: word.to_owned(),
            recognised: false,
        })
    }
}

/// Returns the length in seconds of a unit of time.
fn seconds_in(word: &str) -> Option<f64> {
    Some(match word {
        "ps" => 1e-12,
        "ns" | "nsec" | "nanosecond" | "nanoseconds" => 1e-9,
        "us" | "µs" | "μs" | "usec" | "usecs" | "microsecond" | "microseconds" => 1e-6,
        "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => 1e-3,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "min" | "mins" | "minute" | "minutes" => 60.0,
        "hr" | "hrs" | "hour" | "hours" => 3600.0,
        _ => return None,
    })
}

/// Returns the standard spelling of a known unit that has no prefix.
fn base_of(word: &str) -> Option<&'static str> {
    let base = match (word, word.to_lowercase().as_str()) {
        ("B", _) | (_, "byte" | "bytes") => "B",
        ("b", _) | (_, "bit" | "bits") => "bit",
        ("Bps" | "BPS", _) => "B/s",
        (_, "bps") => "bit/s",
        (_, "h" | "hash" | "hashes") => "H",
        (_, "hz") => "Hz",
        (_, "flop") => "FLOP",
        (_, "flops") => "FLOP/s",
        (_, "fps") => "frame/s",
        (_, "ips") => "IPS",
        (_, "iops") => "IOPS",
        (_, "it" | "iter" | "iters" | "iteration" | "iterations") => "it",
        (_, "queries") => "query",
        (_, lower) => COUNTED_NOUNS.split_whitespace().find(|noun| {
            lower
                .strip_prefix(noun)
                .is_some_and(|plural| ["", "s", "es"].contains(&plural))
        })?,
    };
    Some(base)
}

/// Inverts a unit that is a ratio, for example from `s/it` to `it/s`.
pub fn reciprocal(base: &str) -> Option<String> {
    base.split_once('/')
        .map(|(numerator, denominator)| format!("{denominator}/{numerator}"))
}

pub fn is_duration(base: &str) -> bool {
    base == "s" || base.starts_with("s/")
}

pub fn is_allocation(base: &str) -> bool {
    !is_rate(base) && (base.starts_with("alloc") || ["B/op", "B/it", "B/call"].contains(&base))
}

pub fn is_rate(base: &str) -> bool {
    base.ends_with("/s")
}

/// Whether the unit measures cycles, instructions or energy, either in total or per piece of work.
pub fn is_a_cost(base: &str) -> bool {
    let (numerator, denominator) = base.split_once('/').unwrap_or((base, ""));
    // In instructions per cycle, the instructions are the work done and not the cost.
    let is_work_done = is_cost_word(denominator) && numerator.to_lowercase().starts_with("ins");
    is_cost_word(numerator) && denominator != "s" && !is_work_done
}

/// Whether the unit measures work per second, or per another cost such as a cycle or a joule.
pub fn is_work_per_cost(base: &str) -> bool {
    let is_for_a_cost = base
        .split_once('/')
        .is_some_and(|(_, denominator)| is_cost_word(denominator));
    is_rate(base) || is_for_a_cost || base == "Hz" || abbreviates_a_rate(base)
}

/// Whether the unit is an abbreviation of a rate, such as `qps` or `IOPS`.
pub fn abbreviates_a_rate(base: &str) -> bool {
    crate::regex!(r"^[kKMG]?(?i:[nqrt]ps)$|^I(OP|P)S$|^[GT]OPS$").is_match(base)
}

/// Whether the word names a cost other than time: cycles, instructions or energy.
fn is_cost_word(word: &str) -> bool {
    let lower = word.to_lowercase();
    let nouns = [
        "cycle",
        "clock",
        "clk",
        "tick",
        "instruction",
        "insn",
        "joule",
    ];
    nouns.contains(&lower.trim_end_matches('s'))
        || ["J", "kJ", "mJ", "uJ", "µJ", "nJ", "pJ"].contains(&word)
}
