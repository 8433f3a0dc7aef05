//! Parses one call of a C, C++ or CUDA compiler, and computes the key under which its object file
//! is cached. The key covers everything that affects the object. A call that is not fully
//! understood gets no key, and so is always compiled.

use super::path_rewriter;
use bench_core::{regex, text};
use memchr::memmem;
use sha2::{Digest, Sha256};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const OPTIONS_WITH_VALUE: [&str; 8] = [
    "-include",
    "-imacros",
    "--pre-include",
    "-I",
    "-D",
    "-U",
    "-isystem",
    "-x",
];

/// A parsed compiler command line that compiles one source file to one object file.
pub struct CompilerInvocation<'a> {
    compiler: PathBuf,
    is_nvcc: bool,
    arguments: &'a [String],
    /// The arguments without those that choose the outputs, for running only the preprocessor.
    preprocessor_arguments: Vec<&'a str>,
    /// The files that the call writes: the object file, and the dependency file for make if one is
    /// asked for.
    pub outputs: Vec<PathBuf>,
}

/// The digest under which a compiled object file is cached, and the files that were read to compute
/// it.
pub struct ObjectCacheKey {
    pub digest: String,
    pub files_read: BTreeSet<PathBuf>,
}

/// Whether a compiler argument prevents caching, because it reads or writes files that bench would
/// not see, or means that no object file is made.
fn is_uncacheable_option(argument: &str) -> bool {
    !regex!(r"^-(I|D|U|isystem)").is_match(argument)
        && regex!(
            r"(?x) ^@ | ^-$ | ^-(E|S|M|MM|MJ.*|P|v|B.*|\#\#\#)$ | ^-(W[ap],|X(clang|assembler|preprocessor|arch)|-?specs)
            | ^-.*(profile|coverage|plugin|module|save-temps|keep(-dir)?$|split-dwarf|dump|stack-usage|callgraph
                 |time-trace|optimization-record|opt-info|syntax-only|directives-only|preprocessed|pch|offload|config|dryrun|prefix-map)"
        )
        .is_match(argument)
}

impl<'a> CompilerInvocation<'a> {
    /// Parses a compiler call. Returns `None` unless it compiles exactly one source file to an
    /// object file, with arguments that are all understood.
    pub fn parse(compiler: &str, arguments: &'a [String]) -> Option<CompilerInvocation<'a>> {
        let name = Path::new(compiler).file_name()?.to_str()?;
        if !regex!(r"(^|-)(g?cc|[gc]\+\+|clang(\+\+)?|nvcc)(-[\d.]+)?$").is_match(name) {
            return None;
        }
        let (mut preprocessor_arguments, mut sources) = (Vec::new(), Vec::new());
        let (mut compiles, mut wants_dep_file, mut object, mut dep_file) =
            (false, false, None, None);
        let mut remaining = arguments.iter().map(String::as_str);
        while let Some(argument) = remaining.next() {
            match argument {
                "-c" | "--compile" => compiles = true,
                "-dc" | "--device-c" => {
                    compiles = true;
                    preprocessor_arguments.push("-rdc=true");
                }
                "-MD" | "-MMD" => wants_dep_file = true,
                "-MP" => {}
                "-MT" | "-MQ" => _ = remaining.next()?,
                "-MF" => dep_file = Some(remaining.next()?),
                "-o" => object = Some(remaining.next()?),
                _ if argument.starts_with("-MF") => dep_file = Some(&argument[3..]),
                _ if argument.starts_with("-MT") || argument.starts_with("-MQ") => {}
                "--options-file" | "-optf" => {
                    preprocessor_arguments.extend([argument, remaining.next()?])
                }
                _ if regex!(r"^-(o|M|-output|-generate-(nonsystem-)?dep)").is_match(argument)
                    || is_uncacheable_option(argument) =>
                {
                    return None;
                }
                _ if OPTIONS_WITH_VALUE.contains(&argument) => {
                    let value = remaining.next()?;
                    if argument == "-x" && !["c", "c++", "cu"].contains(&value) {
                        return None;
                    }
                    preprocessor_arguments.extend([argument, value]);
                }
                _ => {
                    if regex!(r"^[^-].*\.(c|C|cc|cpp|cxx|c\+\+|cu)$").is_match(argument) {
                        sources.push(argument);
                    }
                    preprocessor_arguments.push(argument);
                }
            }
        }
        if !compiles {
            return None;
        }
        let [source] = &sources[..] else {
            return None;
        };
        // CUDA source is cached only if nvcc compiles it. Clang compiles CUDA in several passes,
        // and its preprocessor shows only one of them.
        let is_nvcc = name == "nvcc";
        if source.ends_with(".cu") && !is_nvcc {
            return None;
        }
        let default_object = Path::new(Path::new(source).file_name()?).with_extension("o");
        let object = object.map_or(default_object, PathBuf::from);
        if object.starts_with("/dev") || object == Path::new("-") {
            return None;
        }
        let dep_file =
            wants_dep_file.then(|| dep_file.map_or(object.with_extension("d"), PathBuf::from));

        let compiler = if compiler.contains('/') {
            std::path::absolute(compiler).ok()?
        } else {
            bench_core::folders::find_in_path(compiler)?
        };
        Some(CompilerInvocation {
            compiler,
            is_nvcc,
            arguments,
            preprocessor_arguments,
            outputs: [object].into_iter().chain(dep_file).collect(),
        })
    }

    /// Computes the cache key of this call in the store entry `entry`, or `None` if it cannot be
    /// cached. Entries get the same key if their object files would differ only in the entry's
    /// name.
    pub fn key(&self, entry: &Path) -> Option<ObjectCacheKey> {
        let mut hasher = ObjectKeyHasher {
            state: Sha256::new(),
            store_entry_name: path_rewriter::entry_name(entry),
        };
        let program = self
            .compiler
            .canonicalize()
            .ok()
            .filter(|it| !it.starts_with(entry))?;
        let metadata = program.metadata().ok()?;
        hasher.add(format!(
            "{program:?} {} {}",
            metadata.len(),
            metadata.mtime()
        ));
        hasher.add_without_entry_name(self.compiler.as_os_str().as_bytes());
        hasher.add_without_entry_name(std::env::current_dir().ok()?.as_os_str().as_bytes());
        let relevant_variables = regex!(
            r"^(C?PATH|\w*INCLUDE\w*|\w*_PATH|(GCC|NVCC|CCC|CLANG|CUDA|PTXAS|MACOSX)\w*|SOURCE_DATE_EPOCH|SDKROOT)$"
        );
        let variables = std::env::vars_os()
            .filter(|(name, _)| relevant_variables.is_match(&name.to_string_lossy()));
        for variable in BTreeSet::from_iter(variables) {
            hasher.add_without_entry_name(format!("{variable:?}").as_bytes());
        }
        let arguments = self.expanded_arguments()?;
        let mut remaining = arguments.iter();
        while let Some(argument) = remaining.next() {
            // A macro's value is hashed exactly, because a path in it may end up in the code in a
            // form that cannot be rewritten.
            match &argument[..] {
                "-D" => hasher.add(format!("-D{}", remaining.next()?)),
                _ if argument.contains("-D") || argument.contains("-define-macro") => {
                    hasher.add(argument)
                }
                _ => hasher.add_without_entry_name(argument.as_bytes()),
            }
        }
        let uses_lto = arguments
            .iter()
            .any(|it| regex!(r"-flto|-emit-llvm|-fembed-bitcode").is_match(it));
        if self.is_nvcc && uses_lto {
            return None;
        }
        let mut files_read = if self.is_nvcc {
            self.hash_nvcc_dependencies(&mut hasher, entry)?
        } else {
            self.hash_preprocessed_source(&mut hasher, uses_lto)?
        };
        // Hash the files that options name, such as a sanitiser's ignore list.
        let options = self
            .preprocessor_arguments
            .iter()
            .filter(|it| it.starts_with('-') && !it.starts_with("-D"));
        for file in options
            .flat_map(|it| it.split(['=', ',']).skip(1))
            .filter(|it| Path::new(it).is_file())
        {
            hasher.add(std::fs::read(file).ok()?);
            files_read.insert(file.into());
        }
        Some(ObjectCacheKey {
            digest: hex::encode(hasher.state.finalize()),
            files_read,
        })
    }

    /// Returns the arguments, followed by the contents of any nvcc options files. Returns `None` if
    /// nvcc would pass on an option that prevents caching.
    fn expanded_arguments(&self) -> Option<Vec<String>> {
        let mut arguments = self.arguments.to_vec();
        for pair in self
            .arguments
            .windows(2)
            .filter(|it| ["--options-file", "-optf"].contains(&&*it[0]))
        {
            arguments.extend(shlex::split(&std::fs::read_to_string(&pair[1]).ok()?)?);
        }
        let mut passed_on = arguments
            .iter()
            .filter(|it| !it.starts_with("-D"))
            .flat_map(|it| it.split([',', '=', ' ']));
        if self.is_nvcc && passed_on.any(|it| is_uncacheable_option(it) && it != "-v") {
            return None;
        }
        Some(arguments)
    }

    /// Runs the compiler on the same input with `option`, such as `-E`, and returns its standard
    /// output if it succeeds.
    fn run_with_option(&self, option: &str) -> Option<Vec<u8>> {
        let mut command = Command::new(&self.compiler);
        let output = command
            .args(&self.preprocessor_arguments)
            .arg(option)
            .stdin(Stdio::null())
            .output()
            .ok()?;
        output.status.success().then_some(output.stdout)
    }

    /// Hashes the preprocessed source, and returns the files that it came from. With link-time
    /// optimisation (`uses_lto`), objects store strings in a form that cannot be rewritten, so
    /// paths in the code must match exactly.
    fn hash_preprocessed_source(
        &self,
        hasher: &mut ObjectKeyHasher,
        uses_lto: bool,
    ) -> Option<BTreeSet<PathBuf>> {
        let preprocessed = self.run_with_option("-E")?;
        if may_embed_files(&preprocessed) {
            return None;
        }
        // These builtins give a file's path or a column at compile time, so the preprocessed text
        // does not show their values.
        let location_builtins = [
            "__builtin_FILE",
            "__builtin_COLUMN",
            "__builtin_source_location",
        ];
        let uses_location_builtin = location_builtins
            .iter()
            .any(|it| memmem::find(&preprocessed, it.as_bytes()).is_some());
        let mut files = BTreeSet::new();
        for line in preprocessed.split(|it| *it == b'\n') {
            let mut pieces = line.split(|it| *it == b'"');
            if line.starts_with(b"# ")
                && let Some(file) = pieces.nth(1)
            {
                if files.insert(file) && uses_location_builtin {
                    hasher.add(std::fs::read(OsStr::from_bytes(file)).unwrap_or_default());
                }
                if uses_lto && uses_location_builtin {
                    hasher.add(line)
                } else {
                    hasher.add_without_entry_name(line)
                }
            } else if uses_lto || memmem::find(line, hasher.store_entry_name).is_none() {
                hasher.add(line);
            } else {
                // The entry's name may differ only in `__FILE__` strings, which every assertion
                // has.
                for piece in pieces {
                    if files.contains(piece) {
                        hasher.add_without_entry_name(piece)
                    } else {
                        hasher.add(piece)
                    }
                }
            }
        }
        (!files.is_empty()).then(|| {
            files
                .into_iter()
                .map(|it| OsStr::from_bytes(it).into())
                .collect()
        })
    }

    /// Hashes every file that `nvcc -M` lists, and returns their paths. nvcc preprocesses once for
    /// the host and once for each GPU architecture, and only that list covers all the passes.
    fn hash_nvcc_dependencies(
        &self,
        hasher: &mut ObjectKeyHasher,
        entry: &Path,
    ) -> Option<BTreeSet<PathBuf>> {
        let rule = text::decode(&self.run_with_option("-M")?).replace("\\\n", " ");
        let files = BTreeSet::from_iter(
            shlex::split(rule.split_once(" : ")?.1)?
                .into_iter()
                .map(PathBuf::from),
        );
        for file in &files {
            let content = std::fs::read(file).ok()?;
            let is_in_entry = std::path::absolute(file).ok()?.starts_with(entry);
            let uses_has_include = memmem::find(&content, b"__has_include").is_some();
            if is_in_entry && (uses_has_include || may_embed_files(&content)) {
                return None;
            }
            hasher.add_without_entry_name(file.as_os_str().as_bytes());
            hasher.add(content);
        }
        Some(files)
    }
}

/// Whether `code` may pull in a file that the preprocessor does not report, as the assembler's
/// `.incbin` does.
fn may_embed_files(code: &[u8]) -> bool {
    [&b"incbin"[..], b".include ", b".include\\", b"#embed"]
        .iter()
        .any(|it| memmem::find(code, it).is_some())
}

/// Computes the cache key of an object file. It can mask the store entry's name in paths, so that
/// the key does not depend on where the build runs.
struct ObjectKeyHasher<'a> {
    state: Sha256,
    /// The folder name of the store entry that is being built.
    store_entry_name: &'a [u8],
}

impl ObjectKeyHasher<'_> {
    fn add(&mut self, bytes: impl AsRef<[u8]>) {
        self.state.update(bytes.as_ref().len().to_le_bytes());
        self.state.update(bytes);
    }

    fn add_without_entry_name(&mut self, bytes: &[u8]) {
        let mut bytes = bytes.to_vec();
        path_rewriter::replace(
            &mut bytes,
            self.store_entry_name,
            &vec![0; self.store_entry_name.len()],
        );
        self.add(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outputs(arguments: &str) -> Option<String> {
        let words = shlex::split(arguments).unwrap();
        let outputs = CompilerInvocation::parse("/usr/bin/g++-12", &words)?.outputs;
        Some(text::shell_words(
            outputs.iter().map(|it| it.to_str().unwrap()),
        ))
    }

    #[test]
    fn only_a_plain_compilation_is_understood() {
        assert_eq!(
            outputs("-O2 -c src/a.cpp -Iconfig -Dprofile").unwrap(),
            "a.o"
        );
        assert_eq!(
            outputs("-MMD -include b.c -c a.c -o x/y.o").unwrap(),
            "x/y.o x/y.d"
        );
        assert_eq!(outputs("-MD -MT t -MF r -o o -c a.cc").unwrap(), "o r");
        for other in [
            "",
            "-c b.c",
            "-c @more",
            "-c -fprofile-use",
            "-c -S",
            "-c -Wa,-I.",
            "-c -x c++-header",
            "-c -oa",
            "-c -o /dev/null",
        ] {
            assert_eq!(outputs(&format!("a.c {other}")), None, "{other}");
        }
    }
}
