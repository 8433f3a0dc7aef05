//! Examines the code of the traced kernels once the rounds are over. For `--explain`, it also launches
//! each side once more to read the hardware counters. A failure of that leaves the rest as it is.

use super::ProcessLauncher;
use crate::kernel_code::{CountedKernel, CounterReader, Explainer, LoadedCode};
use crate::launch::gpu::telemetry::GpuTelemetry;
use crate::measure::LaunchRequest;
use anyhow::{Result, bail};
use bench_core::model::{
    CellId, CodeFindings, KernelExplanation, LaunchPurpose, Measurements, SideId, Vars,
};
use bench_core::text;
use bench_read::readers::WindowMode;
use bench_read::recipe::EndCondition;
use std::collections::BTreeMap;

/// What it takes to repeat a side's latest traced launch.
pub struct TracedSettings {
    cell: CellId,
    seed: u32,
    cell_vars: Vars,
}

impl TracedSettings {
    pub fn of(request: &LaunchRequest) -> TracedSettings {
        TracedSettings {
            cell: request.cell,
            seed: request.seed,
            cell_vars: request.cell_vars.clone(),
        }
    }
}

impl ProcessLauncher<'_> {
    /// Returns digests of the code of the kernels that were traced, and what `--explain` asks for.
    pub async fn examine_code(&mut self, measurements: &Measurements) -> Option<CodeFindings> {
        let folders = self.commands.code_folders.as_ref()?;
        let loaded = folders.read(measurements);
        let mut findings = loaded.digests();
        if !self.plan.spec.explain {
            return Some(findings);
        }
        let explainer = Explainer {
            measurements: &Measurements {
                code: Some(findings.clone()),
                ..measurements.clone()
            },
            folders,
            loaded: &loaded,
            bundle_root: self.root(),
            capability: (self.executor.telemetry.as_ref()).and_then(GpuTelemetry::capability),
        };
        let explained = (self.interrupt).run_or_cancel(async { Ok(explainer.explain().await) });
        findings.explanations = explained.await.ok();
        if let Some(explanations) = findings.explanations.as_mut().filter(|it| !it.is_empty()) {
            let outcome = self.add_counters(explanations, measurements, &loaded).await;
            let problem = outcome.err().map(|it| text::sanitise_line(&it.to_string()));
            findings.counters_problem = problem;
        }
        Some(findings)
    }

    async fn add_counters(
        &mut self,
        explanations: &mut [KernelExplanation],
        measurements: &Measurements,
        loaded: &LoadedCode,
    ) -> Result<()> {
        let reader = CounterReader::new()?;
        let mut by_side: BTreeMap<SideId, (Vec<_>, Vec<_>)> = BTreeMap::new();
        for it in explanations {
            let sides = [SideId::A, it.side].into_iter().zip(it.kernels);
            for ((side, id), facts) in sides.zip(&mut it.facts) {
                let shape = &measurements.kernels[id].shape;
                let wanted = loaded
                    .symbol(side, id)
                    .map(|symbol| CountedKernel { symbol, shape });
                (by_side.entry(side).or_default()).extend(wanted.map(|it| (it, facts)));
            }
        }
        for (side, (kernels, facts)) in by_side {
            let Some(settings) = self.traced_settings.remove(&side) else {
                continue;
            };
            tracing::info!("revision {side}: reading the hardware counters with ncu");
            // Like a `verify` command, this launch gets no probe and gives no reading.
            let mut launch = self.commands.resolve_run_command(LaunchRequest {
                cell: settings.cell,
                side,
                seed: settings.seed,
                cell_vars: &settings.cell_vars,
                window_mode: WindowMode::WholeLaunch,
                purpose: LaunchPurpose::Verify,
                row_filter: &[],
                wants_gpu_work: false,
            })?;
            let ends = &self.commands.bundle.workload.recipe.run.ends;
            let must_be_stopped = !matches!(ends, EndCondition::Exit);
            reader.attach_to(&mut launch.command, &kernels, must_be_stopped);
            let outcome = self.run_with_retries(&launch).await;
            let found = reader.collect(&kernels)?;
            if found.iter().all(Option::is_none) {
                match outcome.err().and_then(|mut it| it.quoted.pop()) {
                    Some(last_line) => bail!("under ncu, {side} failed with `{last_line}`"),
                    None => bail!("ncu counted no call of {side}'s changed kernels"),
                }
            }
            for (facts, counters) in facts.into_iter().zip(found) {
                facts.counters = counters;
            }
        }
        Ok(())
    }
}
