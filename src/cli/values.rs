//! Parsers for the values of command-line options: durations, counts, percentages, switches and
//! `NAME=VALUE` pairs. They are shared so that all options of one kind accept the same syntax and
//! give the same error messages.

use bench_core::model::{UserText, VariableAxis, Vars};
use bench_core::{folders, refusal, refuse};
use bench_report::FORMATS;
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use std::time::Duration;

const MAX_DURATION: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_COUNT: usize = 100_000;

/// Parses a number of seconds, or a duration with units such as `10m`.
pub fn time(text: &str) -> Result<Duration, String> {
    let as_seconds = text
        .trim()
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = as_seconds
        .or(humantime::parse_duration(text).ok())
        .ok_or("give seconds, or a time such as 90s or 10m")?;
    if time > MAX_DURATION {
        Err("the limit is 30 days".into())
    } else {
        Ok(time)
    }
}

pub fn positive_time(text: &str) -> Result<Duration, String> {
    time(text).and_then(|time| {
        if time.is_zero() {
            Err("it must be above 0".into())
        } else {
            Ok(time)
        }
    })
}

pub fn count(text: &str) -> Result<usize, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|count| (1..=MAX_COUNT).contains(count))
        .ok_or(format!("give a whole number from 1 to {MAX_COUNT}"))
}

pub fn percent(text: &str) -> Result<f64, String> {
    let number = text
        .trim()
        .trim_start_matches('±')
        .trim_end_matches('%')
        .parse()
        .ok();
    number
        .filter(|number| (0.0..=1e6).contains(number))
        .ok_or("give a percentage, 0 or more, such as 0.5".into())
}

pub fn positive_percent(text: &str) -> Result<f64, String> {
    percent(text).and_then(|number| {
        if number > 0.0 {
            Ok(number)
        } else {
            Err("it must be above 0".into())
        }
    })
}

/// Parses the value of a switch's environment variable, with clap's words for on and off.
pub fn switch(text: &str) -> Result<bool, String> {
    BoolishValueParser::new()
        .parse_ref(&clap::Command::default(), None, text.as_ref())
        .map_err(|_| "give 1, true, yes or on; or 0, false, no or off".into())
}

/// Reads an environment variable that is on or off. Returns `None` if it is not set.
pub fn switch_in_env_var(variable: &str) -> anyhow::Result<Option<bool>> {
    let parse = |text: String| {
        switch(&text)
            .map_err(|advice| refusal!("{variable} is `{}`; {advice}", UserText::new(&text)))
    };
    folders::env_var(variable).map(parse).transpose()
}

/// The value of `--format`, and the extension of `--output`, that asks for a working tree's changes.
pub const PATCH_FORMAT: &str = "patch";

pub fn format() -> PossibleValuesParser {
    PossibleValuesParser::new(FORMATS.iter().map(|it| it.name).chain([PATCH_FORMAT]))
}

/// Accepts one short line, and hides any secret in it.
pub fn label(label: &str) -> Result<String, String> {
    let is_plain = (1..=200).contains(&label.chars().count()) && !label.contains(char::is_control);
    match is_plain {
        true => Ok(UserText::new(label).to_string()),
        false => Err("give one line of up to 200 characters".to_owned()),
    }
}

fn assignment<'a>(flag: &str, text: &'a str) -> anyhow::Result<(&'a str, &'a str)> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name, value)),
        _ => refuse!("{flag} `{}` must be NAME=VALUE", UserText::new(text)),
    }
}

/// Parses `NAME=VALUE` pairs. `flag` names the option or environment variable in error messages.
pub fn assignments(flag: &str, texts: &[String]) -> anyhow::Result<Vars> {
    let pairs: anyhow::Result<Vec<_>> = texts.iter().map(|text| assignment(flag, text)).collect();
    Ok(Vars::from_user_input(pairs?))
}

/// Parses the `NAME=V1,V2` values that were `typed` for a repeatable flag. If none were typed, they
/// are read from the environment variable called `variable`.
pub fn axes(flag: &str, typed: &[String], variable: &str) -> anyhow::Result<Vec<VariableAxis>> {
    let texts = if typed.is_empty() {
        words_in_env_var(variable)?
    } else {
        typed.to_vec()
    };
    let mut axes: Vec<VariableAxis> = Vec::new();
    for text in &texts {
        let (name, list) = assignment(flag, text)?;
        let axis = VariableAxis::new(name, list.split(',').map(str::trim));
        let has_an_empty_value = axis.values.iter().any(|value| value.expose().is_empty());
        if has_an_empty_value || axes.iter().any(|earlier| earlier.name == name) {
            refuse!(
                "{flag} `{}` must be NAME=V1,V2,… with no empty value, once for each name",
                axis.assignment()
            );
        }
        axes.push(axis);
    }
    Ok(axes)
}

/// Splits an environment variable into words as a shell would. This lets one variable supply
/// several values for a repeatable flag.
pub fn words_in_env_var(variable: &str) -> anyhow::Result<Vec<String>> {
    shlex::split(&folders::env_var(variable).unwrap_or_default())
        .ok_or_else(|| refusal!("{variable} has a quote that is never closed"))
}

/// Parses a past moment: a date such as `2026-03-01`, in UTC, or an age such as `90d` or `3 months ago`.
#[cfg(feature = "host")]
pub fn past_time(text: &str) -> Result<std::time::SystemTime, String> {
    let age = humantime::parse_duration(text.trim_end_matches("ago")).ok();
    (humantime::parse_rfc3339_weak(&format!("{text} 00:00:00")).ok())
        .or_else(|| std::time::SystemTime::now().checked_sub(age?))
        .ok_or_else(|| "give a date such as 2026-03-01, or an age such as 90d or 6months".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_percentages_are_taken_as_people_type_them() {
        assert_eq!(time(" 1.5"), Ok(Duration::from_millis(1500)));
        assert_eq!(time("1m 30s"), Ok(Duration::from_secs(90)));
        assert_eq!(percent("±0.5%"), Ok(0.5));
        assert!(time("31days").is_err() && time("-1").is_err() && percent("nan").is_err());
    }
}
