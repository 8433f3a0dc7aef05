//! Supports profanity2, a GPU program that searches for vanity Ethereum addresses. It has a reader
//! of its own so that bench can time it independently of the speed that it prints, and verify the
//! addresses that it finds.

mod derive;
mod matches;
mod options;
mod reader;

use super::reader::{Reader, ReaderKind, Setup, Tuning};
use anyhow::Result;
use bench_core::model::Description;
use bench_core::model::{LineFields, UserText, Vars};
use bench_core::text;
use options::{Mask, Mode, Options};
use std::time::Duration;

/// The kind of reader for profanity2, a GPU program that searches for vanity Ethereum addresses.
pub struct Profanity2;

/// The rate of matching addresses to aim for at a precision of ±1%. At this rate, the random noise
/// in the count needs about as many launches as a run makes anyway.
const MATCHES_PER_SECOND_FOR_ONE_PERCENT: f64 = 5000.0;
/// The number of matches that a measurement window should hold. Counting this many takes far longer
/// than starting a launch, so little time goes to start-up.
const MATCHES_PER_WINDOW: f64 = 40_000.0;
const LONGEST_WINDOW: Duration = Duration::from_secs(10);

fn checked(vars: &Vars) -> Options {
    Options::read(vars).expect("the variables were validated when they were completed")
}

impl ReaderKind for Profanity2 {
    fn name(&self) -> &'static str {
        "profanity2"
    }

    fn complete(&self, vars: &mut Vars) -> Result<()> {
        let options = Options::read(vars)?;
        vars.set("mask", &options.mask.text);
        vars.set("public-key", &options.key.hex());
        vars.set("mode-args", &text::shell_words(options.mode_arguments()));
        Ok(())
    }

    fn describe(&self, vars: &Vars) -> Option<Description> {
        let options = checked(vars);
        let arguments = text::shell_words(options.mode_arguments().iter().chain(&options.extra));
        Some(Description {
            arguments: UserText::new(&arguments).to_string(),
            lines: vec![("key", options.key.provenance())],
        })
    }

    fn usual_precision_pct(&self, vars: &Vars) -> Option<f64> {
        (checked(vars).mode == Mode::Exact).then_some(1.0)
    }

    fn reader<'r>(&self, setup: Setup<'r>) -> Box<dyn Reader + 'r> {
        Box::new(reader::StatusReader::new(setup, checked(setup.values)))
    }

    fn tune(&self, vars: &Vars, given: &Vars, speed: f64, precision_pct: f64) -> Tuning {
        let options = checked(vars);
        let mut tuning = Tuning::default();
        if options.mode != Mode::Exact {
            return tuning;
        }
        let mut mask = options.mask;
        if !given.contains("mask") {
            mask = Mask::giving(
                MATCHES_PER_SECOND_FOR_ONE_PERCENT / precision_pct.powi(2),
                speed,
            );
            tuning.vars.set("mask", &mask.text);
        }
        let seconds = MATCHES_PER_WINDOW * mask.keys_per_match() / speed;
        tuning.shortest_window = Duration::from_secs_f64(seconds.min(LONGEST_WINDOW.as_secs_f64()));
        tuning
    }

    fn may_batch_stdout(&self) -> bool {
        true
    }

    fn timer_advice(&self) -> Option<&'static str> {
        Some("--mode exact or --mode rounds")
    }

    fn line_fields(&self) -> LineFields {
        LineFields::HashRates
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
            let given = Vars::typed(given.iter().copied());
            let tuning = Profanity2.tune(&workload.values(&given).unwrap(), &given, speed, 1.0);
            tuning.vars.get("mask").map(UserText::to_string)
        };
        assert_eq!(mask(&[("mode", "exact")], 1.2e9).unwrap(), "dead");
        assert_eq!(mask(&[("mode", "exact")], 13e9).unwrap(), "deadb");
        assert_eq!(mask(&[("mode", "exact"), ("mask", "beef")], 13e9), None);
    }
}
