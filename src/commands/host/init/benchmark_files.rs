//! Finds the files that hold a command's benchmark and none of the code that it measures, so that
//! `bench init` can have every side run the baseline's. A file that may hold both is left out, since
//! a real change in it would then go unmeasured.

use bench_core::{regex, text};
use bench_host::source::is_tracked;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

const MAX_FILE_BYTES: usize = 1 << 20;
/// A script of at most this many lines that reads a clock is a benchmark, whatever its name.
const MAX_UNNAMED_LINES: usize = 80;
/// Sources are looked for this deep in the checkout, and among this many files.
const MAX_DEPTH: usize = 5;
const MAX_FILES: usize = 50_000;

/// The source files of a checkout, by their paths from its root.
struct ProjectSources<'a> {
    root: &'a Path,
    files: Vec<PathBuf>,
}

/// Returns the benchmark's own files for `command`, which the user ran in `folder`. The paths are
/// relative to the checkout's `root`.
pub fn find(command: &[String], folder: &Path, root: &Path) -> Vec<String> {
    let sources = ProjectSources::in_checkout(root);
    let is_cargo_bench = command
        .windows(2)
        .any(|it| it[0].ends_with("cargo") && it[1] == "bench");
    let mut candidates = BTreeSet::new();
    for word in command {
        candidates.extend(sources.named_by(word.split("::").next().unwrap_or(word), folder));
    }
    if is_cargo_bench {
        let all = sources
            .files
            .iter()
            .filter(|it| it.parent().is_some_and(|it| it.ends_with("benches")));
        let is_chosen = |file: &&PathBuf| {
            command
                .windows(2)
                .any(|it| it[0] == "--bench" && file.file_stem() == Some(it[1].as_ref()))
        };
        let runs_all = !command.iter().any(|it| it == "--bench");
        candidates.extend(all.filter(|it| runs_all || is_chosen(it)));
    }
    let own = candidates
        .into_iter()
        .filter(|file| sources.is_only_a_benchmark(file));
    let own = Vec::from_iter(own.cloned());
    let data = BTreeSet::from_iter(own.iter().flat_map(|file| data_folders_beside(file, root)));
    let paths = own.iter().chain(&data).filter_map(|path| path.to_str());
    paths.map(String::from).collect()
}

/// Returns the tracked folders of inputs in the benchmark's own folder, such as `benchmarks/cases`.
fn data_folders_beside(file: &Path, root: &Path) -> Vec<PathBuf> {
    let Some(folder) = file.parent().filter(|it| is_named_as_a_benchmark(it)) else {
        return Vec::new();
    };
    let names = "cases corpus data fixtures inputs samples testdata".split(' ');
    let holds_tracked_files = |path: &PathBuf| {
        let entries = WalkDir::new(root.join(path)).into_iter().flatten();
        let files = entries.filter(|it| it.file_type().is_file());
        files.take(100).any(|it| is_tracked(it.path()))
    };
    let folders = names.map(|name| folder.join(name));
    folders.filter(holds_tracked_files).collect()
}

fn is_named_as_a_benchmark(path: &Path) -> bool {
    regex!(r"(?i)bench|(?:^|[/_-])(?:perf|speed|timing|time|measure|profile)(?:[/_.-]|$)")
        .is_match(&path.to_string_lossy())
}

impl<'a> ProjectSources<'a> {
    fn in_checkout(root: &'a Path) -> ProjectSources<'a> {
        let is_the_projects = |entry: &walkdir::DirEntry| {
            let is_generated = ["pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG"]
                .iter()
                .any(|mark| entry.file_type().is_dir() && entry.path().join(mark).exists());
            entry.depth() == 0
                || !(entry.file_name().as_encoded_bytes().starts_with(b".") || is_generated)
        };
        let entries = WalkDir::new(root)
            .max_depth(MAX_DEPTH)
            .sort_by_file_name()
            .into_iter();
        let paths = entries
            .filter_entry(is_the_projects)
            .flatten()
            .take(MAX_FILES)
            .filter(|it| it.file_type().is_file());
        let is_source = regex!(r"\.(?:py|sh|jl|c|cc|cpp|cxx|h|hh|hpp|cu|cuh|rs)$");
        let files = paths.filter_map(|it| Some(it.path().strip_prefix(root).ok()?.to_owned()));
        ProjectSources {
            root,
            files: files
                .filter(|it| is_source.is_match(&it.to_string_lossy()))
                .collect(),
        }
    }

    /// Returns the sources that a word of the command stands for: a script, a Python module, a folder
    /// of benchmarks, or the one source that has a built program's name.
    fn named_by(&self, word: &str, folder: &Path) -> Vec<&PathBuf> {
        let as_module = folder.join(word.replace('.', "/") + ".py");
        let Some(on_disk) = [folder.join(word), as_module]
            .iter()
            .find_map(|it| it.canonicalize().ok())
        else {
            return Vec::new();
        };
        let Ok(path) = on_disk.strip_prefix(self.root) else {
            return Vec::new();
        };
        let under = Vec::from_iter(self.files.iter().filter(|it| it.starts_with(path)));
        if !under.is_empty() {
            return if on_disk.is_file() || is_named_as_a_benchmark(path) {
                under
            } else {
                Vec::new()
            };
        }
        let is_its_source = |it: &&PathBuf| {
            it.file_stem() == path.file_name()
                && regex!(r"\.(?:c|cc|cpp|cxx|cu|rs)$").is_match(&it.to_string_lossy())
        };
        let namesakes = Vec::from_iter(self.files.iter().filter(is_its_source));
        if namesakes.len() == 1 {
            namesakes
        } else {
            Vec::new()
        }
    }

    fn is_only_a_benchmark(&self, file: &Path) -> bool {
        let Ok(code) = text::read(&self.root.join(file), MAX_FILE_BYTES) else {
            return false;
        };
        let reads_a_clock =
            regex!(r"perf_counter|time\.time\(|timeit|do_bench|elapsed_time|date \+%s")
                .is_match(&code);
        let is_a_small_timer = reads_a_clock && code.lines().count() <= MAX_UNNAMED_LINES;
        let defines_measured_code = regex!(r"__global__|__kernel|@(?:\w+\.)*(?:n?jit|kernel|compile)\b|\(nn\.Module\)|\.nn\.Module\)").is_match(&code);
        (is_named_as_a_benchmark(file) || is_a_small_timer)
            && !defines_measured_code
            && self.uses_other_code(file, &code)
    }

    /// Whether `code` imports, includes or runs a part of the project other than a mere helper.
    fn uses_other_code(&self, file: &Path, code: &str) -> bool {
        // Cargo links a benchmark with the package's library.
        if file.extension().is_some_and(|it| it == "rs") {
            let package = file.ancestors().nth(2).unwrap_or(Path::new(""));
            return self.files.contains(&package.join("src/lib.rs"))
                && !file.starts_with(package.join("src"));
        }
        let imports = regex!(r"(?m)^\s*(?:from|import)\s+([\w., ]+)").captures_iter(code);
        let modules = imports
            .flat_map(|it| it.extract::<1>().1[0].split(" import ").take(1))
            .flat_map(|list| list.split(','))
            .filter_map(|it| regex!(r"\w+").find(it))
            .map(|it| (it.as_str(), true));
        let paths = regex!(r#"#\s*include\s*["<]([^">]+)|([\w/.-]+\.(?:sh|py|jl))\b"#)
            .captures_iter(code)
            .map(|it| (it.extract::<1>().1[0], false));
        let is_a_helper = regex!(r"(?i)util|common|helper|tim(?:e|ing)|bench|conftest|config|test");
        modules.chain(paths).any(|(name, is_a_module)| {
            let is_meant = |other: &&PathBuf| match is_a_module {
                true => is_in_module(other, name, file),
                false => other.file_name() == Path::new(name).file_name(),
            };
            let mut meant = self.files.iter().filter(is_meant);
            !is_a_helper.is_match(name) && meant.any(|other| other != file)
        })
    }
}

/// Whether `path` is the Python module `name`, or in that package, as `importer` would find it.
fn is_in_module(path: &Path, name: &str, importer: &Path) -> bool {
    let usual_places = ["", "src", "python"].map(Path::new);
    let mut places = usual_places.into_iter().chain(importer.parent());
    places.any(|it| path.starts_with(it.join(name)) || path == it.join(name).with_extension("py"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_that_measures_other_files_is_a_benchmark_of_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for (path, content) in [
            ("src/ops/__init__.py", ""),
            ("utils.py", ""),
            ("include/sort.h", ""),
            ("src/lib.rs", ""),
            ("benchmarks/add.py", "import torch\nfrom ops import add"),
            ("step.py", "import time, ops as o\ntime.perf_counter()"),
            ("perf/sorting.cpp", "#include \"sort.h\""),
            ("build/sorting", ""),
            ("benches/parse.rs", ""),
            ("benches/other.rs", ""),
            ("train.py", "import ops"),
            ("bench_alone.py", "import torch\nimport utils"),
            (
                "bench_kernel.py",
                "import ops\n@triton.jit\ndef add(): pass",
            ),
            ("bench.cu", "#include \"sort.h\"\n__global__ void add() {}"),
            ("bench", ""),
        ] {
            std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            std::fs::write(root.join(path), content).unwrap();
        }
        for (command, expected) in [
            ("python3 benchmarks/add.py --size 8", "benchmarks/add.py"),
            ("python3 -m benchmarks.add", "benchmarks/add.py"),
            ("pytest benchmarks/add.py::test_add", "benchmarks/add.py"),
            ("pytest benchmarks", "benchmarks/add.py"),
            ("python3 ./step.py", "step.py"),
            ("build/sorting", "perf/sorting.cpp"),
            ("cargo bench --bench parse", "benches/parse.rs"),
            ("python3 train.py", ""),
            ("python3 bench_alone.py", ""),
            ("python3 bench_kernel.py", ""),
            ("./bench", ""),
            ("pytest .", ""),
        ] {
            let words = Vec::from_iter(command.split(' ').map(String::from));
            assert_eq!(find(&words, &root, &root).join(" "), expected, "{command}");
        }
    }
}
