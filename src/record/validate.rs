//! Reading a record that someone else may have edited, so that the renderers can trust its indices.

use super::{FORMAT, MAX_SIDES, Record};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

impl Record {
    pub fn from_json(json: &str) -> Result<Record> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Versioned { format } = serde_json::from_str(json).context("not a whole bench record")?;
        if format > FORMAT {
            bail!("this record has format {format}, and this bench reads up to {FORMAT}; upgrade bench to open it");
        }
        let record: Record = serde_json::from_str(json).context("the record is damaged")?;
        record.validate()?;
        Ok(record)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a record is plain data")
    }

    pub fn validate(&self) -> Result<()> {
        let (sides, cells, metrics) = (self.sides.len(), self.cells.len(), self.metrics.len());
        ensure!((2..=MAX_SIDES).contains(&sides), "the record is damaged: it has {sides} sides");
        for (index, launch) in self.launches.iter().enumerate() {
            let samples = launch.samples.iter().all(|sample| sample.metric < metrics && sample.value > 0.0);
            let placed = launch.side < sides && launch.cell < cells;
            ensure!(placed && samples, "the record is damaged: launch {} does not fit the rest", index + 1);
        }
        let results = self.results.iter().all(|it| it.side < sides && it.cell < cells && it.metric < metrics);
        let failures = self.failures.iter().all(|it| it.side < sides && it.cell.is_none_or(|cell| cell < cells));
        let winners = self.cells.iter().flat_map(|cell| &cell.winners).flatten().all(|cell| *cell < cells);
        ensure!(results && failures && winners, "the record is damaged: it names a side, cell or metric that it lacks");
        Ok(())
    }
}
