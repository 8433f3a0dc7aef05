//! Detects readings that have the same name but come from different benchmarks, such as `encode`
//! and `decode` lines matched by one pattern. Their median would describe neither.
//!
//! The lines of a single benchmark also vary, in timestamps, counts and hashes. So only words and
//! round numbers count as differences, and not if most readings share the same ones.

use bench_core::model::units::{self, Unit};
use bench_core::{regex, text};
use std::collections::HashMap;
use std::rc::Rc;

/// How many of a row's readings are examined. The first few are enough to reveal a collision.
const MAX_READINGS: usize = 64;
/// How many lines above a reading are kept as possible headings.
const HEADING_LINES: usize = 4;
const MAX_LINE_LENGTH: usize = 300;
/// A different heading or number marks a different benchmark only if the largest and smallest
/// readings differ by more than this factor.
const MIN_VALUE_RATIO: f64 = 1.1;

/// Readings that fall into two groups this far apart are not repeats of one benchmark.
const MIN_GAP_BETWEEN_ROWS: f64 = 20.0;

/// The last few lines of output that held no reading. They may be a heading that says which
/// benchmark the next readings belong to.
#[derive(Default)]
pub struct PossibleBenchmarkHeading {
    /// The lines, the most recent first.
    lines: Rc<Vec<String>>,
    /// Whether a reading has followed these lines, so that the next such line starts a new heading.
    is_followed_by_reading: bool,
}

impl PossibleBenchmarkHeading {
    pub fn push(&mut self, line: &str) {
        if line.len() > MAX_LINE_LENGTH || line.trim().is_empty() {
            return;
        }
        if std::mem::take(&mut self.is_followed_by_reading) {
            self.lines = Rc::default();
        }
        let lines = Rc::make_mut(&mut self.lines);
        if lines.len() < HEADING_LINES {
            lines.push(String::new());
        }
        lines.rotate_right(1);
        line.clone_into(&mut lines[0]);
    }
}

/// A reading with the text around it, kept to check whether readings with the same name come from
/// different benchmarks.
#[derive(Debug)]
struct LabelledReading {
    value: f64,
    /// The text that accompanies the number, normally what precedes it on its line.
    label: String,
    line: String,
    /// The lines without readings that came before it, the nearest first.
    heading: Rc<Vec<String>>,
}

/// Collects the first readings that were printed under one name, and checks from the text around
/// them whether they really come from different benchmarks.
#[derive(Debug, Default)]
pub struct NameCollisionDetector(Vec<LabelledReading>);

impl NameCollisionDetector {
    pub fn is_full(&self) -> bool {
        self.0.len() == MAX_READINGS
    }

    pub fn push(
        &mut self,
        value: f64,
        label: &str,
        line: &str,
        heading: &mut PossibleBenchmarkHeading,
    ) {
        heading.is_followed_by_reading = true;
        self.0.push(LabelledReading {
            value,
            label: text::shorten(label, 2 * MAX_LINE_LENGTH),
            line: text::shorten(line, MAX_LINE_LENGTH),
            heading: heading.lines.clone(),
        });
    }

    /// Returns output lines that show two different benchmarks under this name, if there are any.
    /// If the program `runs_until_stopped`, each of the two must appear repeatedly.
    pub fn find_collision(&self, unit: &str, runs_until_stopped: bool) -> Option<Vec<String>> {
        if self.0.len() < 2 {
            return None;
        }
        let labels: Vec<LabelTokens> = self
            .0
            .iter()
            .map(|it| LabelTokens::parse(&it.label))
            .collect();
        let lines = |pair: [usize; 2]| pair.map(|index| self.0[index].line.clone()).to_vec();
        if let Some(pair) =
            first_differing_pair(labels.iter().map(|it| &it.words), runs_until_stopped)
        {
            return Some(lines(pair));
        }
        let are_times = units::is_duration(unit);
        let by_number = (0..labels[0].numbers.len()).find_map(|position| {
            let settings: Vec<u64> = labels
                .iter()
                .map(|it| *it.numbers.get(position)?)
                .collect::<Option<_>>()?;
            let are_settings = labels[0].roles[position].are_settings(&settings);
            let pair = first_differing_pair(settings.iter(), runs_until_stopped)
                .filter(|_| are_settings)?;
            // A harness runs as many iterations as fit in a fixed time. So if number × time is
            // about constant, the number is an iteration count and not a setting.
            let [one, other] = pair.map(|index| settings[index] as f64 * self.0[index].value);
            let is_iterations = are_times
                && labels[0].roles[position] != NumberRole::Setting
                && (one / other).ln().abs() < std::f64::consts::LN_2;
            (!is_iterations && self.values_differ()).then_some(pair)
        });
        by_number
            .map(lines)
            .or_else(|| self.collision_by_heading(runs_until_stopped))
            .or_else(|| {
                self.collision_by_size()
                    .filter(|_| !runs_until_stopped)
                    .map(lines)
            })
    }

    /// Returns the lines of the first two readings if they differ. This is for a name that is
    /// repeated where the others are not.
    pub fn differing_repeats(&self) -> Option<Vec<String>> {
        let lines = self.0.iter().take(2).map(|it| it.line.clone());
        self.values_differ().then(|| lines.collect())
    }

    /// Looks for two readings between which all are split into groups that lie far apart, and of
    /// which neither is a mere warm-up or stall.
    fn collision_by_size(&self) -> Option<[usize; 2]> {
        let mut by_size = Vec::from_iter(0..self.0.len());
        by_size.sort_by(|one, other| self.0[*one].value.total_cmp(&self.0[*other].value));
        (1..by_size.len()).find_map(|split| {
            let (below, above) = by_size.split_at(split);
            let pair = [below[split - 1], above[0]];
            let [low, high] = pair.map(|index| self.0[index].value);
            let fewer = if below.len() < above.len() {
                below
            } else {
                above
            };
            let is_a_warmup =
                2 * fewer.len() < by_size.len() && fewer.iter().all(|it| *it < fewer.len());
            let is_a_row = 3 * fewer.len() >= by_size.len() && !is_a_warmup;
            (is_a_row && low > 0.0 && high > MIN_GAP_BETWEEN_ROWS * low).then_some(pair)
        })
    }

    /// Looks for readings whose headings are worded alike but differ in a word or setting. Returns
    /// the heading and the line of two such readings.
    fn collision_by_heading(&self, runs_until_stopped: bool) -> Option<Vec<String>> {
        (0..HEADING_LINES)
            .filter(|_| self.values_differ())
            .find_map(|depth| {
                let headings: Vec<&String> = self
                    .0
                    .iter()
                    .map(|it| it.heading.get(depth))
                    .collect::<Option<_>>()?;
                let shown = |index: usize| [headings[index].clone(), self.0[index].line.clone()];
                if let Some(pair) = differing_titles(&headings, runs_until_stopped) {
                    return Some(pair.map(shown).concat());
                }
                let words: Vec<_> = headings
                    .iter()
                    .map(|heading| LabelTokens::parse(heading).words_and_settings())
                    .collect();
                let [one, other] = first_differing_pair(words.iter(), runs_until_stopped)?;
                let differences = words[one]
                    .iter()
                    .zip(&words[other])
                    .filter(|(a, b)| a != b)
                    .count();
                let are_similar = words[one].len() == words[other].len()
                    && differences <= 2.min(words[one].len().div_ceil(2));
                are_similar.then(|| [shown(one), shown(other)].concat())
            })
    }

    fn values_differ(&self) -> bool {
        let values = || self.0.iter().map(|it| it.value);
        values().fold(0.0, f64::max) > MIN_VALUE_RATIO * values().fold(f64::INFINITY, f64::min)
    }
}

/// Finds two headings such as `Expression: a+5`, where all have one label and a short title that
/// differs in more than its numbers.
fn differing_titles(headings: &[&String], must_recur: bool) -> Option<[usize; 2]> {
    let parts = |heading: &&String| {
        let (_, [label, title]) = regex!(r"^\W*(\pL+): +(\S{1,40})\s*$")
            .captures(heading)?
            .extract();
        let title = regex!(r"(?-u)\w*[0-9]\w*").replace_all(title, "0");
        Some((label.to_owned(), title.into_owned()))
    };
    let parts: Vec<_> = headings.iter().map(parts).collect::<Option<_>>()?;
    let has_one_label = parts.iter().all(|it| it.0 == parts[0].0);
    first_differing_pair(parts.iter(), must_recur).filter(|_| has_one_label)
}

/// Returns the indices of the first two different keys, or `None` if most keys are the same. With
/// `must_recur`, only keys that appear at least three times count.
fn first_differing_pair<T: Eq + std::hash::Hash>(
    keys: impl Iterator<Item = T>,
    must_recur: bool,
) -> Option<[usize; 2]> {
    let mut seen: HashMap<T, (usize, usize)> = HashMap::new();
    let mut total = 0;
    for (index, key) in keys.enumerate() {
        seen.entry(key).or_insert((index, 0)).1 += 1;
        total += 1;
    }
    // When rows alternate and the list is cut short, one may have a slight majority by chance.
    let slack = if must_recur || total == MAX_READINGS {
        2
    } else {
        0
    };
    if seen.values().any(|(_, count)| 2 * count > total + slack) {
        return None;
    }
    let mut firsts: Vec<usize> = seen
        .values()
        .filter(|(_, count)| !must_recur || *count > 2)
        .map(|(first, _)| *first)
        .collect();
    firsts.sort_unstable();
    firsts.first_chunk().copied()
}

/// What a number in a line of output means, judging by the word before it.
#[derive(Clone, Copy, PartialEq)]
pub enum NumberRole {
    /// The number identifies a configuration or a device, as in `level 3` or `GPU1`.
    Setting,
    /// The number counts progress, as in `frame 100`.
    Progress,
    Unknown,
}

impl NumberRole {
    /// Returns the role of a number that directly follows `text`.
    pub fn after(text: &str) -> NumberRole {
        let settings = regex!(
            r"(?ix)(?:^|\PL)(?:level|gpu|dev(?:ice)?|card|cpu|core|node|rank|worker|stream|channel|layer|thread|job
            |size|n|m|k|len(?:gth)?|width|dim|order|mode|case|kernel|variant|preset|quality)s?[\s=:\#_-]*$"
        );
        let progress = regex!(
            r"(?i)(?:^|\PL)(?:frame|step|iter(?:ation)?|epoch|run|round|pass|trial|info depth)[\s=:#_-]*$"
        );
        match (settings.is_match(text), progress.is_match(text)) {
            (true, _) => NumberRole::Setting,
            (_, true) => NumberRole::Progress,
            _ => NumberRole::Unknown,
        }
    }

    /// Whether `numbers`, which have this role on successive lines, identify different benchmarks.
    pub fn are_settings(self, numbers: &[u64]) -> bool {
        match self {
            NumberRole::Setting => numbers.iter().all(|it| is_round(*it)),
            NumberRole::Progress => false,
            NumberRole::Unknown => look_like_settings(numbers),
        }
    }
}

/// Whether `numbers`, taken from successive lines of output, look like chosen settings (such as
/// sizes) rather than a running count.
pub fn look_like_settings(numbers: &[u64]) -> bool {
    numbers.iter().all(|it| is_round(*it)) && (numbers.len() < 2 || !is_running_count(numbers))
}

/// Whether `number` looks like one that a person would choose, as for a size or a thread count.
fn is_round(number: u64) -> bool {
    let digits = number.to_string();
    number <= 16
        || number.is_multiple_of(32)
        || (number.is_multiple_of(10) && digits.trim_end_matches('0').len() <= 2)
}

/// Whether `numbers`, of which there must be at least two, rise in small or equal steps.
fn is_running_count(numbers: &[u64]) -> bool {
    let step = |pair: &[u64]| pair[1].wrapping_sub(pair[0]);
    let first_step = step(numbers);
    // A count of elapsed seconds may skip or repeat a number, so any step up to 2 is accepted. But
    // 1, 2, 4 is more likely a series of sizes.
    let has_small_steps =
        numbers.windows(2).all(|pair| step(pair) <= 2) && !numbers.ends_with(&[1, 2, 4]);
    has_small_steps
        || (numbers.len() > 2 && numbers.windows(2).all(|pair| step(pair) == first_step))
}

/// The text around a reading, split into words and numbers, with timestamps, hashes and other
/// volatile text removed.
struct LabelTokens {
    words: Vec<String>,
    /// The numbers in order. An entry is `None` for a fraction, or for a measurement such as a
    /// time.
    numbers: Vec<Option<u64>>,
    /// The role of each entry of `numbers`.
    roles: Vec<NumberRole>,
}

impl LabelTokens {
    fn words_and_settings(mut self) -> Vec<String> {
        let settings = self
            .numbers
            .iter()
            .zip(self.roles)
            .filter(|(_, role)| *role == NumberRole::Setting);
        let settings = settings.filter_map(|(number, _)| number.filter(|it| is_round(*it)));
        self.words.extend(settings.map(|number| number.to_string()));
        self.words
    }

    fn parse(label: &str) -> LabelTokens {
        let label = volatile_text().replace_all(label, " ");
        let mut tokens = LabelTokens {
            words: Vec::new(),
            numbers: Vec::new(),
            roles: Vec::new(),
        };
        for token in
            regex!(r"([0-9]+(?:[.,][0-9]+)*)( ?[\pL%][\pL/]*)?|\pL\w*").captures_iter(&label)
        {
            let Some(number) = token.get(1) else {
                // In `run3` the digit is a separate number, whereas `sha256` is a single name.
                match regex!(r"^(\pL+)_?([0-9]{1,2})$")
                    .captures(&token[0])
                    .filter(|it| !is_bit_width(&it[2]))
                {
                    Some(numbered) => {
                        tokens.words.push(numbered[1].to_owned());
                        tokens.numbers.push(numbered[2].parse().ok());
                        tokens.roles.push(NumberRole::after(&numbered[1]));
                    }
                    None => tokens.words.push(token[0].to_owned()),
                }
                continue;
            };
            let after = token.get(2).map_or("", |word| word.as_str().trim());
            let is_measured = after == "%"
                || Unit::parse(after)
                    .is_ok_and(|unit| units::is_duration(&unit.base) || units::is_rate(&unit.base));
            tokens
                .numbers
                .push(number.as_str().parse().ok().filter(|_| !is_measured));
            tokens
                .roles
                .push(NumberRole::after(&label[..number.start()]));
            // Units and plural endings are dropped, because they change with the number.
            if after.len() > 3 && !Unit::parse(after).is_ok_and(|unit| unit.recognised) {
                tokens.words.push(after.trim_end_matches('s').to_owned());
            }
        }
        tokens
    }
}

fn is_bit_width(digits: &str) -> bool {
    ["32", "64"].contains(&digits)
}

/// Returns a pattern for text that changes from line to line without identifying a benchmark:
/// dates, times of day, hashes, progress bars and temporary files.
pub fn volatile_text() -> &'static regex::Regex {
    regex!(
        r"(?x)
        \b[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}(?:T[0-9:.,]+Z?)? | \b[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?:[.,][0-9]+)?(?:Z|\x20?[AP]M\b)?
        | \b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b
        | \b0x[[:xdigit:]]+ | \b[0-9a-f]{8}-[0-9a-f-]{27}\b | \b[[:alnum:]]{25,}\b
        | \b(?:[0-9]+[a-f][0-9a-f]{5,}|[a-f]+[0-9][0-9a-f]{5,}|[0-9a-f]{5,}(?:[0-9][a-f]|[a-f][0-9])[0-9a-f]*)\b
        | %\|[^|]*\| | /tmp/\S+"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether `output` has a collision. Its lines are separated by `;`, and a reading is written
    /// as `label = value`.
    fn collides(output: &str, runs_until_stopped: bool) -> bool {
        let (mut heading, mut detector) = (
            PossibleBenchmarkHeading::default(),
            NameCollisionDetector::default(),
        );
        for line in output.split(';') {
            match line.rsplit_once(" = ") {
                Some((label, value)) => {
                    detector.push(value.parse().unwrap(), label, line, &mut heading)
                }
                None => heading.push(line),
            }
        }
        detector.find_collision("s", runs_until_stopped).is_some()
    }

    #[test]
    fn different_rows_collide() {
        for output in [
            "encode = 5;decode = 5",
            "sha256 = 5;sha512 = 6",
            "gemm f32 = 5;gemm f64 = 5",
            "matmul 1024 = 1;matmul 2048 = 8",
            "threads=1 = 1;threads=2 = 2;threads=4 = 4",
            "pkg: a/cache;cpu: x;B = 1;B = 1;ok;pkg: a/csrf;cpu: x;B = 5;B = 5",
            "GPU0 = 1;GPU1 = 2;GPU0 = 1;GPU1 = 2",
            "GPU0 = 1;GPU1 = 9;GPU2 = 9.5",
            "level 1: = 9;level 2: = 5;level 3: = 1",
            "N=1000;x = 1;N=2000;x = 9",
            "scan = 310;scan = 0.04",
            "scan = 310;scan = 0.04;scan = 312;scan = 0.04",
        ] {
            assert!(collides(output, false), "{output}");
        }
        assert!(collides(
            "total = 2;gpu = 1;total = 2;gpu = 1;total = 2;gpu = 1;total = 2",
            true
        ));
    }

    #[test]
    fn repeats_of_one_row_do_not_collide() {
        for output in [
            "iter 1 = 50;iter 2 = 5;iter 3 = 5",
            "run1 = 50;run2 = 5",
            "run = 900;run = 5;run = 5",
            "run = 5;run = 5;run = 900;run = 5",
            "frame= 100 = 50;frame= 250 = 5",
            "step 100 = 9;step 200 = 5;step 300 = 5",
            "checked 10234 keys = 9;checked 20511 keys = 5",
            "warm-up = 9;run = 5;run = 5",
            "Mon 23:59:59 1 loop = 9;Tue 00:00:01 2 loops = 5",
            "best 00a3f91c = 9;best 9bc01d77 = 5",
            "B 1000000 = 10;B 500000 = 20",
            "starting up now;epoch 1;x = 9;epoch 2;x = 5",
            " 10%|#  | 900 ms = 9; 20%|## | 1.2 s = 5",
        ] {
            assert!(!collides(output, false), "{output}");
        }
        assert!(!collides(
            "trying apple = 1;trying pear = 2;trying plum = 3",
            true
        ));
    }
}
