//! The usage examples at the end of each command's `--help`. They are kept in one table, and a test
//! checks that every command has examples and that they all parse.

use clap::Command;

pub const TOP_LEVEL_EXAMPLES: &str = "Examples:
  bench demo
  bench init -- ./my-benchmark
  bench compare main pr/57
  bench bisect v1.0 main";

fn examples_for(command: &str) -> &'static [&'static str] {
    match command {
        "demo" => &["", "-o report.html"],
        "compare" => &[
            "",
            "main . --fail-if-slower 2",
            "--call speed.py:case --require-faster 1",
            "--with triton==3.5.1 --with triton==3.6.0 --explain",
            "main pr/57 --kernels --on slurm:gpu --on ssh://box",
        ],
        "bisect" => &[
            "v1.0",
            "v1.0 main --metric sort --into-merges",
            "--package triton 3.2.0 3.6.0",
        ],
        "history" => &["v1.0 main --points 20 -o history.html"],
        "prepare" => &["main pr/57 --workdir bundle"],
        "build" => &["main pr/57", "--bundle bundle --tag mine:1"],
        "publish" => &["main pr/57 --registry ghcr.io/me"],
        "rent" => &[
            "main pr/57 --registry ttl.sh --gpu-model RTX_4090 --max-cost 1",
            "--cleanup",
        ],
        "clean" => &["--yes", "--on k8s:prod"],
        "init" => &["-- build/benchmarks", "-- python bench.py --size 4096"],
        "try" => &["", "saved-output.txt"],
        "doctor" => &[""],
        "comment" => &["record.json --label h100"],
        "run" => &[
            "--root bundle --precision 0.2",
            "--image ghcr.io/me/app-bench:main__pr-57 --on k8s",
        ],
        "report" => &["last -o report.html", "4090.log 3060.log --format markdown"],
        "list" => &["--all", "--json --verdict faster"],
        "completions" => &["bash"],
        "schema" => &[""],
        _ => &[],
    }
}

/// The options that `-h` shows of a command that has many.
const EVERYDAY_OPTIONS: [&str; 14] = [
    "with",
    "command",
    "package",
    "precision",
    "max-time",
    "fail-if-slower",
    "kernels",
    "explain",
    "keep-warm",
    "on",
    "output",
    "metric",
    "points",
    "root",
];
const RENTING_OPTIONS: [&str; 4] = ["registry", "image", "gpu-model", "max-cost"];

/// Appends a subcommand's examples to its help, and keeps its rarer options for `--help`.
pub fn add_to_help(command: Command) -> Command {
    let name = command.get_name();
    let lines: String = examples_for(name)
        .iter()
        .map(|it| format!("\n  bench {name} {it}").trim_end().to_owned())
        .collect();
    let examples = format!("Examples:{lines}");
    if !["compare", "run", "bisect", "history", "rent"].contains(&name) {
        return command.after_help(examples);
    }
    let is_for_renting = name == "rent";
    let is_everyday = |long: &str| {
        EVERYDAY_OPTIONS.contains(&long) || (is_for_renting && RENTING_OPTIONS.contains(&long))
    };
    let hide_unless_everyday = |option: clap::Arg| {
        let is_rare = option.get_long().is_some_and(|it| !is_everyday(it));
        option.hide_short_help(is_rare)
    };
    (command.mut_args(hide_unless_everyday))
        .after_help(format!("{examples}\n\n--help lists all options."))
        .after_long_help(examples)
}

#[cfg(all(test, feature = "host"))]
mod tests {
    use super::super::commands::Cli;
    use clap::{CommandFactory, Parser};

    #[test]
    fn every_command_has_examples_that_it_accepts() {
        for command in Cli::command()
            .get_subcommands()
            .filter(|it| !it.is_hide_set())
        {
            let examples = command.get_after_long_help().or(command.get_after_help());
            let help = examples.unwrap().to_string();
            assert!(help.lines().count() > 1, "{}", command.get_name());
            for line in help.lines().skip(1) {
                assert!(
                    Cli::try_parse_from(shlex::split(line).unwrap()).is_ok(),
                    "{line}"
                );
            }
        }
    }
}
