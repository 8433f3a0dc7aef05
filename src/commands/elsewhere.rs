//! `bench run --image`, and the report of any run on other machines.

use super::gate_request::GateRequest;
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
    Ok(interrupt.exit_code_or(present(results, output, &GateRequest::of(&order.spec))?))
}

/// One machine's failure does not lose the others' results.
pub fn present(results: Vec<MachineResult>, output: &Output, gate: &GateRequest) -> Result<u8> {
    let other_machines = results.len().saturating_sub(1);
    let mut records = Vec::new();
    let mut codes = Vec::new();
    for result in results {
        match result.record {
            Ok(mut record) => {
                gate.apply(&mut record);
                let threshold_pct = record.plan().spec.fail_if_slower_pct;
                codes.push(match record.status() {
                    Status::Partial => exit::NO_RESULT,
                    Status::Complete | Status::Failed => gate::exit_code(&record, threshold_pct),
                });
                record.measurements.machine.other_machines = other_machines;
                records.push(record);
            }
            Err(failed) => {
                tracing::error!("{}: {}", result.machine, failed.message);
                codes.push(failed.exit_code);
                if let Some(mut partial) = failed.partial {
                    partial.measurements.machine.other_machines = other_machines;
                    records.push(*partial);
                }
            }
        }
    }
    if !records.is_empty() {
        output.save_and_present(&records)?;
    } else if gate.fail_if_slower_pct.is_some() {
        codes.push(exit::NO_RESULT);
    }
    Ok(exit::worst(codes))
}
