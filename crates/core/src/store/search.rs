//! Reads and writes the JSON file of a search, which is a bisection or a history. The file holds
//! the search's conclusions and the record of each comparison, so that the search can be reported
//! again or resumed.

use super::typed::{StoredTypedValue, prefer_typed};
use super::{decode, encode};
use crate::model::{
    BrokenCommit, Commit, CommitFailure, Search, SearchComparison, SearchComparisonOutcome,
    SearchQuestion, SearchWarning,
};
use crate::words;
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
    search: StoredSearchResult<S>,
    #[serde(rename = "trials")]
    comparisons: Vec<StoredSearchComparison>,
}

/// What a bisection or a history has found, as it is saved. The lists that are stored both as
/// sentences and as typed values are separate fields, and `rest` holds everything else.
#[derive(Serialize, Deserialize)]
struct StoredSearchResult<S> {
    #[serde(flatten)]
    rest: S,
    broken: Vec<StoredBrokenCommit>,
    warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    typed_warnings: Vec<StoredTypedValue<SearchWarning>>,
}

/// A commit that a bisection or a history could not measure, as it is saved.
#[derive(Serialize, Deserialize)]
struct StoredBrokenCommit {
    commit: Commit,
    cause: String,
    #[serde(default, skip_serializing_if = "StoredTypedValue::is_absent")]
    typed_cause: StoredTypedValue<CommitFailure>,
}

/// One of the comparisons that a bisection or a history made, as it is saved.
#[derive(Serialize, Deserialize)]
struct StoredSearchComparison {
    /// The ids of the commits that were compared.
    ids: Vec<String>,
    question: Option<SearchQuestion>,
    #[serde(flatten)]
    outcome: StoredSearchComparisonOutcome,
}

/// The saved outcome of one comparison in a bisection or a history.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredSearchComparisonOutcome {
    /// The commits were measured. This is the comparison's record, in its own versioned format.
    Record(Value),
    /// The commit at index `side` failed to build.
    NotBuilt {
        side: usize,
        cause: String,
        #[serde(default, skip_serializing_if = "StoredTypedValue::is_absent")]
        typed_cause: StoredTypedValue<CommitFailure>,
    },
}

pub fn to_json(search: &Search) -> String {
    let stored = |comparison: &SearchComparison| StoredSearchComparison {
        ids: comparison.commit_ids.clone(),
        question: comparison.question,
        outcome: match &comparison.outcome {
            SearchComparisonOutcome::Measured(record) => StoredSearchComparisonOutcome::Record(
                serde_json::from_str(&encode::to_json(record))
                    .expect("a serialised record is valid JSON"),
            ),
            SearchComparisonOutcome::SideNotBuilt(side, failure) => {
                StoredSearchComparisonOutcome::NotBuilt {
                    side: *side,
                    cause: words::commit_failure(failure),
                    typed_cause: StoredTypedValue::of(failure),
                }
            }
        },
    };
    let broken = |broken: &BrokenCommit| StoredBrokenCommit {
        commit: broken.commit.clone(),
        cause: words::commit_failure_summary(&broken.failure),
        typed_cause: StoredTypedValue::of(&broken.failure),
    };
    let file = StoredSearch {
        search_format: FORMAT,
        search: StoredSearchResult {
            rest: search,
            broken: search.broken.iter().map(broken).collect(),
            warnings: search.warnings.iter().map(words::search::warning).collect(),
            typed_warnings: StoredTypedValue::list(&search.warnings),
        },
        comparisons: search.comparisons.iter().map(stored).collect(),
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
        "this search has format {search_format}, and this bench reads up to {FORMAT}; upgrade \
         bench to open it"
    );
    let file: StoredSearch<Search> = serde_json::from_str(text).context("the search is damaged")?;
    let comparison = |stored: StoredSearchComparison| {
        let outcome = match stored.outcome {
            StoredSearchComparisonOutcome::Record(record) => {
                SearchComparisonOutcome::Measured(decode::from_json(&record.to_string())?.into())
            }
            StoredSearchComparisonOutcome::NotBuilt {
                side,
                cause,
                typed_cause,
            } => {
                ensure!(side < stored.ids.len(), "the search is damaged");
                SearchComparisonOutcome::SideNotBuilt(side, commit_failure(typed_cause, cause))
            }
        };
        Ok(SearchComparison {
            commit_ids: stored.ids,
            question: stored.question,
            outcome,
        })
    };
    let broken = |stored: StoredBrokenCommit| BrokenCommit {
        commit: stored.commit,
        failure: commit_failure(stored.typed_cause, stored.cause),
    };
    let result = file.search;
    Ok(Search {
        comparisons: file
            .comparisons
            .into_iter()
            .map(comparison)
            .collect::<Result<_>>()?,
        broken: result.broken.into_iter().map(broken).collect(),
        warnings: prefer_typed(
            result.typed_warnings,
            result.warnings,
            SearchWarning::Sentence,
        ),
        ..result.rest
    })
}

fn commit_failure(typed: StoredTypedValue<CommitFailure>, sentence: String) -> CommitFailure {
    typed.0.unwrap_or(CommitFailure::Sentence(sentence))
}
