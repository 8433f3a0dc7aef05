//! The integration tests, most of which run the `bench` binary on throwaway repositories. They form
//! one test binary so that they are linked only once. The tests in `with_*` modules need external
//! tools, which `scripts/test` sets up.
#![cfg(feature = "host")]

mod fake_cuda;
mod fake_engine;
mod git_server;
mod machine_fixture;
#[path = "../../scripts/simulation/mod.rs"]
mod simulation;
mod support;
mod vast_mock;

mod action;
mod agreement;
mod bisecting;
mod builds;
mod builtin_recipes;
mod bundles;
mod checkouts;
mod commands;
mod consent;
mod doctor;
mod fetching;
mod gpu_readings;
mod harnesses;
mod housekeeping;
mod incremental_builds;
mod init_and_try;
mod interruptions;
mod kernels;
mod launches;
mod local_caches;
mod measurement_method;
mod missing_results;
mod number_parsing;
mod options;
mod outputs;
mod own_code;
mod pasted_logs;
mod place_fixture;
mod profanity2;
mod profanity2_replay;
mod random_edits;
mod recipes;
mod records;
mod released_files;
mod renting;
mod report_formats;
mod revisions;
mod same_work;
mod schedule;
mod secrets;
mod shared_files;
mod snapshots;
mod staging;
mod stored_builds;
mod suites;
mod tuning;
mod typed_values;
mod unwatched;
mod verdicts;
mod with_actionlint;
mod with_browser;
mod with_docker;
mod with_git_lfs;
mod with_harnesses;
mod with_kubernetes;
mod with_markers;
mod with_nvcc;
mod with_pocl;
mod with_python;
mod with_python_hook;
mod with_slurm;
mod with_sshd;
mod with_vastai;
mod working_tree;
