//! Parsers for options' values.

use crate::recipe::Gpu;
use crate::refuse;
use crate::report::Format;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::time::Duration;

const LONGEST_TIME: Duration = Duration::from_secs(30 * 24 * 3600);
const MOST_REPEATS: usize = 100_000;

/// Seconds, or a time such as `10m`.
pub fn time(text: &str) -> Result<Duration, String> {
    let as_seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time =
        as_seconds.or(humantime::parse_duration(text).ok()).ok_or("give seconds, or a time such as 90s or 10m")?;
    if time > LONGEST_TIME { Err("the limit is 30 days".into()) } else { Ok(time) }
}

pub fn positive_time(text: &str) -> Result<Duration, String> {
    time(text).and_then(|time| if time.is_zero() { Err("it must be above 0".into()) } else { Ok(time) })
}

pub fn count(text: &str) -> Result<usize, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|count| (1..=MOST_REPEATS).contains(count))
        .ok_or(format!("give a whole number from 1 to {MOST_REPEATS}"))
}

pub fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_start_matches('±').trim_end_matches('%').parse().ok();
    number.filter(|number| (0.0..=1e6).contains(number)).ok_or("give a percentage, 0 or more, such as 0.5".into())
}

pub fn positive_percent(text: &str) -> Result<f64, String> {
    percent(text).and_then(|number| if number > 0.0 { Ok(number) } else { Err("it must be above 0".into()) })
}

pub fn format() -> impl TypedValueParser<Value = Format> {
    let by_name =
        |name: String| Format::NAMED.iter().find(|known| known.0 == name).map(|known| known.1).unwrap_or_default();
    PossibleValuesParser::new(Format::NAMED.map(|(name, _)| name)).map(by_name)
}

pub fn gpu(text: &str) -> Result<Gpu, String> {
    Gpu::ALL.into_iter().find(|gpu| gpu.key() == text).ok_or("not a kind of GPU".into())
}

pub fn assignment(flag: &str, text: &str) -> anyhow::Result<(String, String)> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => refuse!("{flag} `{text}` must be NAME=VALUE"),
    }
}

/// Each `NAME=V1,V2` as a name with its values.
pub fn axes(flag: &str, texts: &[String]) -> anyhow::Result<Vec<(String, Vec<String>)>> {
    let mut axes: Vec<(String, Vec<String>)> = Vec::new();
    for text in texts {
        let (name, list) = assignment(flag, text)?;
        let values: Vec<String> = list.split(',').map(|value| value.trim().to_owned()).collect();
        if values.iter().any(String::is_empty) || axes.iter().any(|axis| axis.0 == name) {
            refuse!("{flag} `{text}` must be NAME=V1,V2,… with no empty value, once for each name");
        }
        axes.push((name, values));
    }
    Ok(axes)
}

/// The words of a variable that stands for a flag which may be repeated.
pub fn listed_in(variable: &str) -> anyhow::Result<Vec<String>> {
    shlex::split(&crate::folders::variable(variable).unwrap_or_default())
        .ok_or_else(|| crate::refusal!("{variable} has a quote that is never closed"))
}
