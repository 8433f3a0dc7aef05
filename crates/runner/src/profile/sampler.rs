//! Runs a program under `perf` or py-spy, and reads the call stacks that the tool has sampled.

use crate::launch::process::ProcessCommand;
use anyhow::{Context, Result, bail, ensure};
use bench_core::{folders, regex, text};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// One call stack, from the outermost function, with its number of samples.
pub type SampledStack = (Vec<String>, u64);

/// A sampling profiler.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Sampler {
    #[strum(to_string = "perf")]
    Perf,
    #[strum(to_string = "py-spy")]
    PySpy,
}

/// The variable that tells bench's import hook where the files for attaching py-spy are.
pub const FOLDER_VARIABLE: &str = "SIDE_PROFILING";
/// The name of perf's output file, or of the folder for py-spy's, in the profiler's folder.
pub const SAMPLES: &str = "samples";
const ATTACH_PY_SPY: &str = include_str!("../../python/attach_py_spy.py");
const PERF_EVENT: [&str; 4] = ["--event", "cpu-clock:u", "--no-buildid-cache", "--quiet"];

impl Sampler {
    pub fn max_samples_per_second(self) -> u32 {
        match self {
            Sampler::Perf => 999,
            Sampler::PySpy => 250,
        }
    }

    /// Returns the tool's path, once it has shown that it may sample. The error names the fix.
    pub async fn find(self, scratch: &Path) -> Result<PathBuf> {
        let path = folders::find_in_path(&self.to_string()).filter(|it| it.is_absolute());
        if self == Sampler::PySpy {
            return path.context("there is no py-spy; install it with `pip install py-spy`");
        }
        let path =
            path.context("there is no perf; install linux-perf, or linux-tools on Ubuntu")?;
        let mut trial = tokio::process::Command::new(&path);
        trial
            .arg("record")
            .args(PERF_EVENT)
            .arg("--output")
            .arg(scratch);
        if !trial.arg("true").output().await?.status.success() {
            bail!(
                "perf may not sample here; run `sysctl kernel.perf_event_paranoid=2`, or give a \
                 container `--cap-add PERFMON`"
            );
        }
        Ok(path)
    }

    /// Makes the tool at `path` sample `command`, and write to `SAMPLES` in `folder`.
    pub fn attach(
        self,
        path: &Path,
        rate: u32,
        folder: &Path,
        command: &mut ProcessCommand,
    ) -> Result<()> {
        let (rate, samples) = (rate.to_string(), folder.join(SAMPLES));
        if self == Sampler::PySpy {
            std::fs::create_dir_all(samples)?;
            std::fs::write(folder.join("attach.py"), ATTACH_PY_SPY)?;
            std::fs::write(folder.join("rate"), rate)?;
            folders::remove(&folder.join("py-spy"))?;
            std::os::unix::fs::symlink(path, folder.join("py-spy"))?;
            (command.environment).push((FOLDER_VARIABLE.into(), Some(folder.into())));
            return Ok(());
        }
        let search_path = command.variable("PATH").unwrap_or_default();
        let [perf, samples, search_path] =
            [path, &samples, search_path.as_ref()].map(Path::to_string_lossy);
        let mut words = vec![&*perf, "record", "--output", &samples, "--freq", &rate];
        words.extend(PERF_EVENT);
        words.extend(["--call-graph", "dwarf,8192", "--"]);
        // perf puts folders of its own first, and so may find another program than the side's.
        words.extend(["/bin/sh", "-c", "PATH=$0 exec \"$@\"", &search_path]);
        command
            .argv
            .splice(..0, words.into_iter().map(String::from));
        Ok(())
    }

    /// Reads the samples in `file`. With a `window`, perf's are only those of that last part of the launch.
    pub async fn read(
        self,
        path: &Path,
        file: &Path,
        window: Option<Duration>,
    ) -> Result<Vec<SampledStack>> {
        if self == Sampler::PySpy {
            let files = file
                .read_dir()?
                .flatten()
                .flat_map(|it| std::fs::read(it.path()));
            let files = Vec::from_iter(files);
            ensure!(!files.is_empty(), PY_SPY_FAILED);
            return Ok(python_stacks(&text::decode(&files.concat())));
        }
        let mut script = tokio::process::Command::new(path);
        script.args([
            "script",
            "--no-inline",
            "--fields",
            "time,ip,sym,dso",
            "--input",
        ]);
        // Otherwise perf may ask a server for symbols.
        let output = script
            .arg(file)
            .env("DEBUGINFOD_URLS", "")
            .kill_on_drop(true)
            .output()
            .await?;
        Ok(native_stacks(&text::decode(&output.stdout), window))
    }
}

const PY_SPY_FAILED: &str =
    "py-spy wrote no samples; upgrade it, or give a container `--cap-add SYS_PTRACE`";

/// Reads py-spy's raw format. It keeps the main threads, and leaves out their imports.
fn python_stacks(raw: &str) -> Vec<SampledStack> {
    let stack = |line: &str| {
        let (frames, count) = line.rsplit_once(' ')?;
        let thread =
            regex!(r"^thread \([^)]*\)(: [^;]*)?;(?:.*run_program \(forked_child\.py\);)?")
                .captures(frames)?;
        let is_main = thread.get(1).is_none_or(|it| it.as_str() == ": MainThread");
        let frames = &frames[thread.get_match().end()..];
        let is_start_up = regex!(
            r"<frozen (?:importlib|site)|\((?:<bench>|sitecustomize\.py|forked_child\.py)\)|^(?:<module> \(<string>\);)+main \(parent\.py\)"
        )
        .is_match(frames);
        let frames = frames.split(';').map(String::from).collect();
        (is_main && !is_start_up).then_some((frames, count.parse().ok()?))
    };
    raw.lines().filter_map(stack).collect()
}

/// Reads what `perf script` prints: for each sample its time, and then a line for each frame.
fn native_stacks(script: &str, window: Option<Duration>) -> Vec<SampledStack> {
    let frame = |line: &str| {
        let found = regex!(r"^\s*[0-9a-f]+ (.*) \((?:.*/)?([^/]*)\)$").captures(line)?;
        // Compilers add these endings, which change from build to build.
        let endings = regex!(
            r"(?:::h[0-9a-f]{16}|\.(?:constprop|isra|part|llvm|lto_priv)\.\d+|\.cold|@.*)+$"
        );
        Some(match &found[1] {
            "[unknown]" => format!("[{}]", found[2].trim_matches(['[', ']'])),
            name => endings.replace(name, "").replace(';', ","),
        })
    };
    let samples = Vec::from_iter(script.split("\n\n").filter_map(|sample| {
        let (time, frames) = sample.trim_start().split_once(':')?;
        let frames = Vec::from_iter(frames.lines().rev().filter_map(frame));
        Some((time.parse::<f64>().ok()?, frames)).filter(|it| !it.1.is_empty())
    }));
    let end = samples.iter().map(|it| it.0).fold(0.0, f64::max);
    let start = window.map_or(0.0, |it| end - it.as_secs_f64());
    let in_window = samples.into_iter().filter(|(time, _)| *time >= start);
    in_window.map(|(_, frames)| (frames, 1)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(stacks: Vec<SampledStack>) -> Vec<String> {
        Vec::from_iter(
            stacks
                .into_iter()
                .map(|(frames, count)| format!("{} {count}", frames.join(";"))),
        )
    }

    #[test]
    fn only_the_main_threads_own_work_counts() {
        let raw = "thread (0x7F): MainThread;main (parent.py);run_program (forked_child.py);f (b.py) 12\n\
            thread (0x7E): Thread-1;wait (threading.py) 50\n\
            thread (7);<module> (a.py);_load (<frozen importlib._bootstrap>) 9\n";
        assert_eq!(joined(python_stacks(raw)), ["f (b.py) 12"]);
    }

    #[test]
    fn the_preloaded_parent_is_left_out_and_a_users_file_of_its_name_is_not() {
        let ours = "thread (7);<module> (<string>);<module> (<string>);main (parent.py)";
        let users = "<module> (parent.py);main (parent.py);serve (parent.py) 4";
        let raw = format!(
            "{ours} 1\n{ours};Parent.serve (parent.py);Parent.wait_in_child (parent.py) 2\n\
             {ours};serve (parent.py);become (forked_child.py);seed (random.py) 3\n\
             {ours};run_program (forked_child.py);{users}\n"
        );
        assert_eq!(joined(python_stacks(&raw)), [users]);
    }

    #[test]
    fn native_names_lose_what_differs_between_builds() {
        let script = " 10.0: \n\t  11 start_up (/a/p)\n\n 12.0: \n\t  1f p::f<[u8; 2]>::h0123456789abcdef (/a b/p)\n\
            \t  2f g.isra.0.cold (/a b/p)\n\t  3f [unknown] (/lib/libc.so.6)\n\n";
        let stacks = native_stacks(script, Some(Duration::from_secs(1)));
        assert_eq!(joined(stacks), ["[libc.so.6];g;p::f<[u8, 2]> 1"]);
    }
}
