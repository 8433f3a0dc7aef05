//! The integration tests, most of which run the `bench` binary on throwaway repositories. They form
//! one test binary so that they are linked only once. The tests in `with_*` modules need external
//! tools, which `scripts/test` sets up.
#![cfg(feature = "host")]

mod fake_engine;
#[path = "../../scripts/simulation/mod.rs"]
mod simulation;
mod stand_in;
mod support;
mod vast_mock;

mod action;
mod answers;
mod away;
mod bisecting;
mod builds;
mod built_in;
mod bundles;
mod checkouts;
mod commands;
mod deaths;
mod doctor;
mod formats;
mod gaps;
mod gpu;
mod harnesses;
mod housekeeping;
mod kernels;
mod launches;
mod logs;
mod method;
mod numbers;
mod options;
mod profanity2;
mod rebuilds;
mod recipes;
mod recordings;
mod records;
mod renting;
mod revisions;
mod schedule;
mod snapshots;
mod staging;
mod starter;
mod suites;
mod verdicts;
mod with_actionlint;
mod with_browser;
mod with_docker;
mod with_harnesses;
mod with_kubernetes;
mod with_pocl;
mod with_python;
mod with_slurm;
mod with_sshd;
mod with_vastai;
mod working_tree;
