//! Reads and writes the JSON file of a search, which is a bisection or a history. The file holds
//! the search's conclusions and the record of each comparison, so that the search can be reported
//! again or resumed.

use super::{decode, encode};
use crate::model::{Attempt, Question, Search, Trial};
use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The JSON key that identifies a saved search, whatever the file is called.
const KEY: &str = "\"search_format\"";
const FORMAT: u32 = 1;

/// The JSON file of a bisection or a history. `S` is `&Search` for writing, and `Search` for
/// reading.
#[derive(Serialize, Deserialize)]
struct File<S> {
    search_format: u32,
    search: S,
    trials: Vec<StoredTrial>,
}

/// One of the comparisons that a bisection or a history made, as it is saved.
#[derive(Serialize, Deserialize)]
struct StoredTrial {
    /// The ids of the commits that were compared.
    ids: Vec<String>,
    question: Option<Question>,
    #[serde(flatten)]
    attempt: StoredAttempt,
}

/// The saved outcome of one comparison in a bisection or a history.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredAttempt {
    /// The commits were measured. This is the comparison's record, in its own versioned format.
    Record(Value),
    /// The commit at index `side` failed to build.
    NotBuilt { side: usize, cause: String },
}

pub fn to_json(search: &Search) -> String {
    let stored = |trial: &Trial| StoredTrial {
        ids: trial.ids.clone(),
        question: trial.question,
        attempt: match &trial.attempt {
            Attempt::Measured(record) => StoredAttempt::Record(
                serde_json::from_str(&encode::to_json(record))
                    .expect("a serialised record is valid JSON"),
            ),
            Attempt::NotBuilt(side, cause) => StoredAttempt::NotBuilt {
                side: *side,
                cause: cause.clone(),
            },
        },
    };
    let file = File {
        search_format: FORMAT,
        search,
        trials: search.trials.iter().map(stored).collect(),
    };
    serde_json::to_string(&file).expect("a search is plain data") + "\n"
}

/// Parses a saved bisection or history. Returns `None` if the text is some other kind of file.
pub fn from_json(text: &str) -> Option<Result<Search>> {
    (text.trim_start().starts_with('{') && text.contains(KEY)).then(|| read(text))
}

fn read(text: &str) -> Result<Search> {
    /// The part of a saved file that is read first, to check its format version.
    #[derive(Deserialize)]
    struct Versioned {
        search_format: u32,
        #[serde(rename = "search")]
        _search: IgnoredAny,
    }
    let Versioned { search_format, .. } =
        serde_json::from_str(text).context("not a whole bisection or history")?;
    ensure!(
        search_format <= FORMAT,
        "this search has format {search_format}, and this bench reads up to {FORMAT}; upgrade bench to open it"
    );
    let file: File<Search> = serde_json::from_str(text).context("the search is damaged")?;
    let trial = |stored: StoredTrial| {
        let attempt = match stored.attempt {
            StoredAttempt::Record(record) => {
                Attempt::Measured(decode::from_json(&record.to_string())?.into())
            }
            StoredAttempt::NotBuilt { side, cause } => {
                ensure!(side < stored.ids.len(), "the search is damaged");
                Attempt::NotBuilt(side, cause)
            }
        };
        Ok(Trial {
            ids: stored.ids,
            question: stored.question,
            attempt,
        })
    };
    Ok(Search {
        trials: file.trials.into_iter().map(trial).collect::<Result<_>>()?,
        ..file.search
    })
}
