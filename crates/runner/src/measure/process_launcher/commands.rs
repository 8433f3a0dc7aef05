//! Turns the schedule's request for a launch into the command that carries it out. It fills in the
//! side's and the cell's variables, the pinned CPUs and the harness's filter.

use crate::bundle::call_harness::{self, SampleSaving};
use crate::bundle::python::HOOK_FOLDER;
use crate::bundle::{Bundle, side_folder};
use crate::isolation::Redirects;
use crate::kernel_code::{self, CodeFolders};
use crate::launch::process::ProcessCommand;
use crate::measure::LaunchRequest;
use crate::watch::Watch;
use anyhow::Result;
use bench_core::model::{LaunchPurpose, Plan, Round, SideId, Vars};
use bench_read::readers::TunedSettings;

/// A requested launch, together with the command that carries it out.
#[derive(Clone)]
pub struct ResolvedLaunch<'a> {
    pub request: LaunchRequest<'a>,
    pub command: ProcessCommand,
    /// The values of all the recipe's variables in this launch, defaults included.
    pub vars: Vars,
    /// What collects the launch's footprint, if it is watched.
    pub watch: Option<Watch>,
    /// Whether its Python is forked from the preloaded parent.
    pub is_forked: bool,
}

/// Makes the command for each requested launch of a bundle's sides.
pub struct CommandResolver<'a> {
    pub bundle: &'a Bundle,
    pub plan: &'a Plan,
    /// The CPUs to which programs are pinned. It is empty if they are not pinned.
    pub cpus: Vec<usize>,
    pub redirects: Redirects,
    /// Where traced launches leave their kernels' code, if the run looks at that.
    pub code_folders: Option<CodeFolders>,
}

impl CommandResolver<'_> {
    /// Resolves the command that runs the side's program.
    pub fn resolve_run_command<'r>(
        &self,
        request: LaunchRequest<'r>,
    ) -> Result<ResolvedLaunch<'r>> {
        let mut launch = self.resolve(request, self.bundle.run_command(request.side))?;
        if self.bundle.workload.recipe.run.call.is_some() {
            let side = self.bundle.root.join(side_folder(request.side));
            call_harness::write_to(&side.join(HOOK_FOLDER))?;
            launch
                .command
                .argv
                .push(self.sample_saving(request).to_string());
        }
        Ok(launch)
    }

    /// A priming launch with a round's seed repeats that round's launch of the baseline.
    fn sample_saving(&self, request: LaunchRequest) -> SampleSaving {
        let is_compared = matches!(
            request.purpose,
            LaunchPurpose::Measure | LaunchPurpose::Prime
        ) && request.seed != self.plan.seed_of(Round::BEFORE_THE_FIRST);
        match is_compared {
            false => SampleSaving::Never,
            true if request.seed == self.plan.seed_of(Round(1)) => SampleSaving::Always,
            true => SampleSaving::IfSmall,
        }
    }

    /// Resolves the side's `verify` command, if the recipe has one.
    pub fn resolve_verify_command<'r>(
        &self,
        request: LaunchRequest<'r>,
    ) -> Result<Option<ResolvedLaunch<'r>>> {
        let template = self.bundle.verify_command(request.side);
        template.map(|it| self.resolve(request, it)).transpose()
    }

    /// Returns the variables that the run and the cell set. They are the same for every side, and
    /// tell which of a side's caches a launch fills.
    pub fn settings(&self, request: LaunchRequest) -> Vars {
        self.plan.spec.vars.clone().with(request.cell_vars)
    }

    /// Lets the program's reader choose variables and a minimum window that suit `speed`.
    pub fn tune(&self, cell_vars: &Vars, speed: f64, precision_pct: f64) -> TunedSettings {
        let workload = &self.bundle.workload;
        let user_vars = self.user_vars(SideId::A, cell_vars);
        match workload.resolve_vars(&user_vars) {
            Ok(values) => workload
                .reader_kind
                .tune(&values, &user_vars, speed, precision_pct),
            Err(_) => TunedSettings::default(),
        }
    }

    /// Whether the launch gives times for the table of kernels.
    pub fn is_in_the_kernel_table(&self, request: LaunchRequest) -> bool {
        let recipe = &self.bundle.workload.recipe;
        request.purpose == LaunchPurpose::Trace
            || (request.purpose == LaunchPurpose::Measure && recipe.times_kernels())
    }

    fn user_vars(&self, side: SideId, cell_vars: &Vars) -> Vars {
        let manifest = &self.bundle.manifest;
        manifest.user_vars(&self.plan.spec.vars, side, cell_vars)
    }

    fn resolve<'r>(
        &self,
        request: LaunchRequest<'r>,
        template: &str,
    ) -> Result<ResolvedLaunch<'r>> {
        let workload = &self.bundle.workload;
        let vars = workload.resolve_vars(&self.user_vars(request.side, request.cell_vars))?;
        let mut command = self
            .bundle
            .command(request.side, template, &vars, request.seed)?;
        self.redirects.apply(
            &mut command,
            &self.bundle.root.join(side_folder(request.side)),
        )?;
        command.cpus.clone_from(&self.cpus);
        let is_in_the_table = self.is_in_the_kernel_table(request);
        if let Some(folders) = self.code_folders.as_ref().filter(|_| is_in_the_table) {
            let folder = folders.of(request.side);
            std::fs::create_dir_all(&folder)?;
            (command.environment).push((kernel_code::FOLDER_VARIABLE.into(), Some(folder.into())));
        }
        let filter = workload.row_filter_variable(request.row_filter);
        command
            .environment
            .extend(filter.map(|(name, value)| (name.into(), Some(value.into()))));
        Ok(ResolvedLaunch {
            request,
            command,
            vars,
            watch: None,
            is_forked: false,
        })
    }
}
