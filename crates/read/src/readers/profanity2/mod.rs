//! Supports profanity2, a GPU program that searches for vanity Ethereum addresses. It has a reader
//! of its own so that bench can time it independently of the speed that it prints, and verify the
//! addresses that it finds.

mod derive;
mod matches;
mod options;
mod reader;

use super::reader::{Reader, ReaderKind, ReaderSetup, TunedSettings};
use anyhow::Result;
use bench_core::model::ProgramDescription;
use bench_core::model::{ResultLineStyle, UserText, Vars};
use bench_core::text;
use options::{AddressMask, Profanity2MeasuringMode, Profanity2Options};
use std::time::Duration;

/// The kind of reader for profanity2, a GPU program that searches for vanity Ethereum addresses.
pub struct Profanity2ReaderKind;

/// The rate of matching addresses to aim for at a precision of ±1%. At this rate, the count's
/// random noise averages out in about as many launches as a run makes anyway.
const MATCHES_PER_SECOND_FOR_ONE_PERCENT: f64 = 5000.0;
/// The number of matches that a measurement window should hold. Counting this many takes far longer
/// than starting a launch, so little time goes to start-up.
const MATCHES_PER_WINDOW: f64 = 40_000.0;
const MAX_WINDOW: Duration = Duration::from_secs(10);

fn validated_options(vars: &Vars) -> Profanity2Options {
    Profanity2Options::from_vars(vars)
        .expect("the variables were validated when they were completed")
}

impl ReaderKind for Profanity2ReaderKind {
    fn name(&self) -> &'static str {
        "profanity2"
    }

    fn complete_vars(&self, vars: &mut Vars) -> Result<()> {
        let options = Profanity2Options::from_vars(vars)?;
        vars.set("mask", &options.mask.text);
        vars.set("public-key", &options.key.hex());
        vars.set("mode-args", &text::shell_words(options.mode_arguments()));
        Ok(())
    }

    fn describe(&self, vars: &Vars) -> Option<ProgramDescription> {
        let options = validated_options(vars);
        let arguments =
            text::shell_words(options.mode_arguments().iter().chain(&options.extra_args));
        Some(ProgramDescription {
            arguments: UserText::new(&arguments).to_string(),
            header_lines: vec![("key", options.key.provenance())],
        })
    }

    fn default_precision_pct(&self, vars: &Vars) -> Option<f64> {
        (validated_options(vars).mode == Profanity2MeasuringMode::Exact).then_some(1.0)
    }

    fn reader<'r>(&self, setup: ReaderSetup<'r>) -> Box<dyn Reader + 'r> {
        Box::new(reader::Profanity2Reader::new(
            setup,
            validated_options(setup.vars),
        ))
    }

    fn tune(&self, vars: &Vars, given: &Vars, speed: f64, precision_pct: f64) -> TunedSettings {
        let options = validated_options(vars);
        let mut tuned = TunedSettings::default();
        if options.mode != Profanity2MeasuringMode::Exact {
            return tuned;
        }
        let mut mask = options.mask;
        if !given.contains("mask") {
            mask = AddressMask::for_match_rate(
                MATCHES_PER_SECOND_FOR_ONE_PERCENT / precision_pct.powi(2),
                speed,
            );
            tuned.vars.set("mask", &mask.text);
        }
        let seconds = MATCHES_PER_WINDOW * mask.keys_per_match() / speed;
        tuned.min_window = Duration::from_secs_f64(seconds.min(MAX_WINDOW.as_secs_f64()));
        tuned
    }

    fn may_batch_stdout(&self) -> bool {
        true
    }

    fn timer_advice(&self) -> Option<&'static str> {
        Some("--mode exact or --mode rounds")
    }

    fn result_line_style(&self) -> ResultLineStyle {
        ResultLineStyle::HashRates
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::readers::Workload;
    use crate::recipe::builtin;

    #[test]
    fn the_adaptive_schedule_picks_a_mask_from_the_speed() {
        let workload = Workload::parse(builtin::named("profanity2").unwrap(), "").unwrap();
        let mask = |given: &[(&str, &str)], speed: f64| {
            let given = Vars::from_user_input(given.iter().copied());
            let tuned = Profanity2ReaderKind.tune(
                &workload.resolve_vars(&given).unwrap(),
                &given,
                speed,
                1.0,
            );
            tuned.vars.get("mask").map(UserText::to_string)
        };
        assert_eq!(mask(&[("mode", "exact")], 1.2e9).unwrap(), "dead");
        assert_eq!(mask(&[("mode", "exact")], 13e9).unwrap(), "deadb");
        assert_eq!(mask(&[("mode", "exact"), ("mask", "beef")], 13e9), None);
    }
}
