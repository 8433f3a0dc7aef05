//! Reads and writes the JSON file of a search, which is a bisection or a history. The file holds
//! the search's conclusions and the record of each comparison, so that the search can be reported
//! again or resumed.

use super::{decode, encode};
use crate::model::{Search, SearchComparison, SearchComparisonOutcome, SearchQuestion};
use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The JSON key that identifies a saved search, whatever the file is called.
const FORMAT_KEY: &str = "\"search_format\"";
const FORMAT: u32 = 1;

/// The JSON file of a bisection or a history. `S` is `&Search` for writing, and `Search` for
/// reading.
#[derive(Serialize, Deserialize)]
struct StoredSearch<S> {
    search_format: u32,
    search: S,
    trials: Vec<StoredSearchComparison>,
}

/// One of the comparisons that a bisection or a history made, as it is saved.
#[derive(Serialize, Deserialize)]
struct StoredSearchComparison {
    /// The ids of the commits that were compared.
    ids: Vec<String>,
    question: Option<SearchQuestion>,
    #[serde(flatten)]
    attempt: StoredSearchComparisonOutcome,
}

/// The saved outcome of one comparison in a bisection or a history.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredSearchComparisonOutcome {
    /// The commits were measured. This is the comparison's record, in its own versioned format.
    Record(Value),
    /// The commit at index `side` failed to build.
    NotBuilt { side: usize, cause: String },
}

pub fn to_json(search: &Search) -> String {
    let stored = |trial: &SearchComparison| StoredSearchComparison {
        ids: trial.commit_ids.clone(),
        question: trial.question,
        attempt: match &trial.outcome {
            SearchComparisonOutcome::Measured(record) => StoredSearchComparisonOutcome::Record(
                serde_json::from_str(&encode::to_json(record))
                    .expect("a serialised record is valid JSON"),
            ),
            SearchComparisonOutcome::NotBuilt(side, cause) => {
                StoredSearchComparisonOutcome::NotBuilt {
                    side: *side,
                    cause: cause.clone(),
                }
            }
        },
    };
    let file = StoredSearch {
        search_format: FORMAT,
        search,
        trials: search.comparisons.iter().map(stored).collect(),
    };
    serde_json::to_string(&file).expect("a search is plain data") + "\n"
}

/// Parses a saved bisection or history. Returns `None` if the text is some other kind of file.
pub fn from_json(text: &str) -> Option<Result<Search>> {
    (text.trim_start().starts_with('{') && text.contains(FORMAT_KEY)).then(|| read(text))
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
    let file: StoredSearch<Search> = serde_json::from_str(text).context("the search is damaged")?;
    let trial = |stored: StoredSearchComparison| {
        let outcome = match stored.attempt {
            StoredSearchComparisonOutcome::Record(record) => {
                SearchComparisonOutcome::Measured(decode::from_json(&record.to_string())?.into())
            }
            StoredSearchComparisonOutcome::NotBuilt { side, cause } => {
                ensure!(side < stored.ids.len(), "the search is damaged");
                SearchComparisonOutcome::NotBuilt(side, cause)
            }
        };
        Ok(SearchComparison {
            commit_ids: stored.ids,
            question: stored.question,
            outcome,
        })
    };
    Ok(Search {
        comparisons: file.trials.into_iter().map(trial).collect::<Result<_>>()?,
        ..file.search
    })
}
