//! One call of a compiler, and a digest of all that decides its object.

use super::renaming;
use crate::{regex, text};
use memchr::memmem;
use sha2::{Digest, Sha256};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const TAKING_A_VALUE: [&str; 8] = [
    "-include",
    "-imacros",
    "--pre-include",
    "-I",
    "-D",
    "-U",
    "-isystem",
    "-x",
];

/// Compiles one source file to one object.
pub struct Invocation<'a> {
    compiler: PathBuf,
    is_nvcc: bool,
    arguments: &'a [String],
    /// Without those that say what to write.
    reading: Vec<&'a str>,
    /// The object, and the rule for make if one is asked for.
    pub outputs: Vec<PathBuf>,
}

pub struct Key {
    pub digest: String,
    pub files_read: BTreeSet<PathBuf>,
}

/// These read or write files that we would not see, or make no object.
fn is_opaque(word: &str) -> bool {
    regex!(r"^-(I|D|U|isystem)").find(word).is_none()
        && regex!(
            r"(?x) ^@ | ^-$ | ^-(E|S|M|MM|MJ.*|P|v|B.*|\#\#\#)$ | ^-(W[ap],|X(clang|assembler|preprocessor|arch)|-?specs)
            | ^-.*(profile|coverage|plugin|module|save-temps|keep(-dir)?$|split-dwarf|dump|stack-usage|callgraph
                 |time-trace|optimization-record|opt-info|syntax-only|directives-only|preprocessed|pch|offload|config|dryrun|prefix-map)"
        )
        .is_match(word)
}

impl<'a> Invocation<'a> {
    /// `None` for any other call, and for one that we do not fully understand.
    pub fn parse(compiler: &str, arguments: &'a [String]) -> Option<Invocation<'a>> {
        let name = Path::new(compiler).file_name()?.to_str()?;
        regex!(r"(^|-)(g?cc|[gc]\+\+|clang(\+\+)?|nvcc)(-[\d.]+)?$").find(name)?;
        let (mut reading, mut sources) = (Vec::new(), Vec::new());
        let (mut compiles, mut wants_a_rule, mut object, mut rule) = (false, false, None, None);
        let mut words = arguments.iter().map(String::as_str);
        while let Some(word) = words.next() {
            match word {
                "-c" | "--compile" => compiles = true,
                "-dc" | "--device-c" => {
                    compiles = true;
                    reading.push("-rdc=true");
                }
                "-MD" | "-MMD" => wants_a_rule = true,
                "-MP" => {}
                "-MT" | "-MQ" => _ = words.next()?,
                "-MF" => rule = Some(words.next()?),
                "-o" => object = Some(words.next()?),
                _ if word.starts_with("-MF") => rule = Some(&word[3..]),
                _ if word.starts_with("-MT") || word.starts_with("-MQ") => {}
                "--options-file" | "-optf" => reading.extend([word, words.next()?]),
                _ if regex!(r"^-(o|M|-output|-generate-(nonsystem-)?dep)").is_match(word)
                    || is_opaque(word) =>
                {
                    return None;
                }
                _ if TAKING_A_VALUE.contains(&word) => {
                    let value = words.next()?;
                    (word != "-x" || ["c", "c++", "cu"].contains(&value)).then_some(())?;
                    reading.extend([word, value]);
                }
                _ => {
                    if regex!(r"^[^-].*\.(c|C|cc|cpp|cxx|c\+\+|cu)$").is_match(word) {
                        sources.push(word);
                    }
                    reading.push(word);
                }
            }
        }
        let ([source], true) = (&sources[..], compiles) else {
            return None;
        };
        // Clang compiles CUDA in several passes, and shows only one.
        let is_nvcc = name == "nvcc";
        (is_nvcc || !source.ends_with(".cu")).then_some(())?;
        let usual = Path::new(Path::new(source).file_name()?).with_extension("o");
        let object = object.map_or(usual, PathBuf::from);
        (!object.starts_with("/dev") && object != Path::new("-")).then_some(())?;
        let rule = wants_a_rule.then(|| rule.map_or(object.with_extension("d"), PathBuf::from));

        let compiler = match compiler.contains('/') {
            true => std::path::absolute(compiler).ok()?,
            false => crate::folders::on_the_path(compiler)?,
        };
        Some(Invocation {
            compiler,
            is_nvcc,
            arguments,
            reading,
            outputs: [object].into_iter().chain(rule).collect(),
        })
    }

    /// It is the same in every entry of the store whose object differs by the entry's name alone.
    pub fn key(&self, entry: &Path) -> Option<Key> {
        let mut hash = Hash {
            state: Sha256::new(),
            name: renaming::name_of(entry),
        };
        let program = self
            .compiler
            .canonicalize()
            .ok()
            .filter(|it| !it.starts_with(entry))?;
        let metadata = program.metadata().ok()?;
        hash.exactly(format!(
            "{program:?} {} {}",
            metadata.len(),
            metadata.mtime()
        ));
        hash.wherever_built(self.compiler.as_os_str().as_bytes());
        hash.wherever_built(std::env::current_dir().ok()?.as_os_str().as_bytes());
        let matters = regex!(
            r"^(C?PATH|\w*INCLUDE\w*|\w*_PATH|(GCC|NVCC|CCC|CLANG|CUDA|PTXAS|MACOSX)\w*|SOURCE_DATE_EPOCH|SDKROOT)$"
        );
        let variables =
            std::env::vars_os().filter(|(name, _)| matters.is_match(&name.to_string_lossy()));
        for variable in BTreeSet::from_iter(variables) {
            hash.wherever_built(format!("{variable:?}").as_bytes());
        }
        let words = self.with_option_files()?;
        let mut words_left = words.iter();
        while let Some(word) = words_left.next() {
            // A path in a macro becomes code, in whatever form.
            match &word[..] {
                "-D" => hash.exactly(format!("-D{}", words_left.next()?)),
                _ if word.contains("-D") || word.contains("-define-macro") => hash.exactly(word),
                _ => hash.wherever_built(word.as_bytes()),
            }
        }
        let is_for_the_linker = words
            .iter()
            .any(|it| regex!(r"-flto|-emit-llvm|-fembed-bitcode").is_match(it));
        let mut files_read = match self.is_nvcc {
            true if is_for_the_linker => return None,
            true => self.hash_the_files(&mut hash, entry)?,
            false => self.hash_the_text(&mut hash, is_for_the_linker)?,
        };
        // Such as a sanitiser's list of what to leave out.
        let options = self
            .reading
            .iter()
            .filter(|it| it.starts_with('-') && !it.starts_with("-D"));
        for file in options
            .flat_map(|it| it.split(['=', ',']).skip(1))
            .filter(|it| Path::new(it).is_file())
        {
            hash.exactly(std::fs::read(file).ok()?);
            files_read.insert(file.into());
        }
        Some(Key {
            digest: hex::encode(hash.state.finalize()),
            files_read,
        })
    }

    fn with_option_files(&self) -> Option<Vec<String>> {
        let mut words = self.arguments.to_vec();
        for pair in self
            .arguments
            .windows(2)
            .filter(|it| ["--options-file", "-optf"].contains(&&*it[0]))
        {
            words.extend(shlex::split(&std::fs::read_to_string(&pair[1]).ok()?)?);
        }
        let passed_on = words
            .iter()
            .filter(|it| !it.starts_with("-D"))
            .flat_map(|it| it.split([',', '=', ' ']));
        (!self.is_nvcc || !passed_on.clone().any(|it| is_opaque(it) && it != "-v")).then_some(())?;
        Some(words)
    }

    fn ask(&self, option: &str) -> Option<Vec<u8>> {
        let mut command = Command::new(&self.compiler);
        let output = command
            .args(&self.reading)
            .arg(option)
            .stdin(Stdio::null())
            .output()
            .ok()?;
        output.status.success().then_some(output.stdout)
    }

    /// As the preprocessor leaves it. An object that is for the linker to finish hides its strings.
    fn hash_the_text(&self, hash: &mut Hash, hides_strings: bool) -> Option<BTreeSet<PathBuf>> {
        let text = self.ask("-E")?;
        (!reads_unseen_files(&text)).then_some(())?;
        // These give a file's path, or a column, only once it is compiled.
        let places = [
            "__builtin_FILE",
            "__builtin_COLUMN",
            "__builtin_source_location",
        ];
        let knows_its_place = places
            .iter()
            .any(|it| memmem::find(&text, it.as_bytes()).is_some());
        let mut files = BTreeSet::new();
        for line in text.split(|it| *it == b'\n') {
            let mut pieces = line.split(|it| *it == b'"');
            if line.starts_with(b"# ")
                && let Some(file) = pieces.nth(1)
            {
                if files.insert(file) && knows_its_place {
                    hash.exactly(std::fs::read(OsStr::from_bytes(file)).unwrap_or_default());
                }
                if hides_strings && knows_its_place {
                    hash.exactly(line)
                } else {
                    hash.wherever_built(line)
                }
            } else if hides_strings || memmem::find(line, hash.name).is_none() {
                hash.exactly(line);
            } else {
                // Only `__FILE__`, as in every assertion, may differ.
                for piece in pieces {
                    if files.contains(piece) {
                        hash.wherever_built(piece)
                    } else {
                        hash.exactly(piece)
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

    /// nvcc preprocesses once for the host and once for each GPU, and lists what all of them read.
    fn hash_the_files(&self, hash: &mut Hash, entry: &Path) -> Option<BTreeSet<PathBuf>> {
        let rule = text::decode(&self.ask("-M")?).replace("\\\n", " ");
        let files = BTreeSet::from_iter(
            shlex::split(rule.split_once(" : ")?.1)?
                .into_iter()
                .map(PathBuf::from),
        );
        for file in &files {
            let content = std::fs::read(file).ok()?;
            let is_ours = std::path::absolute(file).ok()?.starts_with(entry);
            let asks_what_exists = memmem::find(&content, b"__has_include").is_some();
            (!is_ours || !(asks_what_exists || reads_unseen_files(&content))).then_some(())?;
            hash.wherever_built(file.as_os_str().as_bytes());
            hash.exactly(content);
        }
        Some(files)
    }
}

/// The assembler does so.
fn reads_unseen_files(code: &[u8]) -> bool {
    [&b"incbin"[..], b".include ", b".include\\", b"#embed"]
        .iter()
        .any(|it| memmem::find(code, it).is_some())
}

struct Hash<'a> {
    state: Sha256,
    /// Of the entry.
    name: &'a [u8],
}

impl Hash<'_> {
    fn exactly(&mut self, bytes: impl AsRef<[u8]>) {
        self.state.update(bytes.as_ref().len().to_le_bytes());
        self.state.update(bytes);
    }

    fn wherever_built(&mut self, bytes: &[u8]) {
        let mut bytes = bytes.to_vec();
        renaming::replace(&mut bytes, self.name, &vec![0; self.name.len()]);
        self.exactly(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outputs(arguments: &str) -> Option<String> {
        let words = shlex::split(arguments).unwrap();
        let outputs = Invocation::parse("/usr/bin/g++-12", &words)?.outputs;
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
