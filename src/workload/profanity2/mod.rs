//! profanity2, the search for vanity Ethereum addresses.

mod matches;
mod options;
mod reader;

use super::{Tuning, Workload};
use crate::reading::Reader;
use crate::recipe::{Recipe, Vars};
use crate::text;
use anyhow::Result;
use options::{Key, Mask, Mode, Options};
use std::time::Duration;

pub struct Profanity2;

/// At this rate and ±1%, counting noise costs about as many launches as the minimum.
const MATCHES_PER_SECOND_FOR_ONE_PERCENT: f64 = 5000.0;
/// So many matches in a window cost far more to count than a launch costs to start.
const MATCHES_PER_WINDOW: f64 = 40_000.0;
const LONGEST_WINDOW: Duration = Duration::from_secs(10);

fn checked(values: &Vars) -> Options {
    Options::read(values).expect("complete() accepted these")
}

impl Workload for Profanity2 {
    fn complete(&self, values: &mut Vars) -> Result<()> {
        let options = Options::read(values)?;
        values.insert("mask".into(), options.mask.text.clone());
        values.insert("public-key".into(), options.key.hex());
        values.insert("mode-args".into(), text::shell_words(options.mode_arguments()));
        Ok(())
    }

    fn describe(&self, values: &Vars) -> (String, Vec<(&'static str, String)>) {
        let options = checked(values);
        let arguments = text::shell_words(options.mode_arguments().iter().chain(&options.extra));
        (arguments, vec![("key", Key::provenance(&options.key))])
    }

    fn default_precision_pct(&self, values: &Vars) -> Option<f64> {
        (checked(values).mode == Mode::Exact).then_some(1.0)
    }

    fn reader<'r>(&self, recipe: &'r Recipe, values: &Vars, counting: bool) -> Box<dyn Reader + 'r> {
        Box::new(reader::StatusReader::new(recipe, checked(values), counting))
    }

    fn tune(&self, values: &Vars, given: &Vars, speed: f64, precision_pct: f64) -> Tuning {
        let options = checked(values);
        let mut tuning = Tuning::default();
        if options.mode != Mode::Exact {
            return tuning;
        }
        let mut mask = options.mask;
        if !given.contains_key("mask") {
            mask = Mask::giving(MATCHES_PER_SECOND_FOR_ONE_PERCENT / precision_pct.powi(2), speed);
            tuning.vars.insert("mask".into(), mask.text.clone());
        }
        let seconds = MATCHES_PER_WINDOW * mask.keys_per_match() / speed;
        tuning.shortest_window = Duration::from_secs_f64(seconds.min(LONGEST_WINDOW.as_secs_f64()));
        tuning
    }

    fn timer_advice(&self) -> &'static str {
        "--mode exact or --mode rounds"
    }
}
