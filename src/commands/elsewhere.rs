//! `bench run --image`, and the report of any run on other machines.

use super::output::Output;
use crate::analysis::gate;
use crate::exit;
use crate::interrupt::Interrupt;
use crate::model::Status;
use crate::places::{self, MachineResult, Order};
use anyhow::Result;

pub async fn run_image(
    addresses: &[String],
    order: &Order,
    output: &Output,
    interrupt: &Interrupt,
) -> Result<u8> {
    output.check()?;
    let results = places::run_on_all(addresses, order, output.aside(), interrupt).await;
    Ok(interrupt.exit_code_or(present(results, output, order.spec.fail_if_slower_pct)?))
}

/// One machine's failure does not lose the others' results.
pub fn present(
    results: Vec<MachineResult>,
    output: &Output,
    fail_if_slower_pct: Option<f64>,
) -> Result<u8> {
    let are_several = results.len() > 1;
    let mut records = Vec::new();
    let mut codes = Vec::new();
    for result in results {
        match result.record {
            Ok(mut record) => {
                let threshold_pct = fail_if_slower_pct.or(record.plan().spec.fail_if_slower_pct);
                codes.push(match record.status() {
                    Status::Partial => exit::NO_RESULT,
                    Status::Complete | Status::Failed => gate::exit_code(&record, threshold_pct),
                });
                record.measurements.machine.is_one_of_several = are_several;
                records.push(record);
            }
            Err(failed) => {
                tracing::error!("{}: {}", result.machine, failed.message);
                codes.push(failed.exit_code);
            }
        }
    }
    if !records.is_empty() {
        output.save_and_present(&records)?;
    } else if fail_if_slower_pct.is_some() {
        codes.push(exit::NO_RESULT);
    }
    Ok(exit::worst(codes))
}
