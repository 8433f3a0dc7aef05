//! Parses one call of a C, C++ or CUDA compiler, as far as is needed to know which files it should
//! write. What it reads, and whether it writes any others, is learnt by watching it.

use super::build_path::BuildPath;
use super::unit;
use bench_core::regex;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// The options of nvcc that name a file of further options.
const OPTIONS_FILE_FLAGS: [&str; 2] = ["--options-file", "-optf"];

/// A compiler command line that compiles one source file to one object file.
pub struct CompilerInvocation {
    compiler: PathBuf,
    /// The arguments, followed by those in any files of options.
    arguments: Vec<String>,
    /// The files of options, whose text counts as part of the call.
    pub option_files: Vec<PathBuf>,
    /// The files that the call writes: the object file, and the dependency file for make if one is
    /// asked for.
    pub outputs: Vec<PathBuf>,
}

impl CompilerInvocation {
    /// Returns `None` unless the call compiles exactly one source file to an object file.
    pub fn parse(compiler: &str, arguments: &[String]) -> Option<CompilerInvocation> {
        let name = Path::new(compiler).file_name()?.to_str()?;
        if !regex!(r"(^|-)(g?cc|[gc]\+\+|clang(\+\+)?|nvcc)(-[\d.]+)?$").is_match(name) {
            return None;
        }
        let (mut sources, mut option_files) = (Vec::new(), Vec::new());
        let (mut compiles, mut wants_dep_file, mut object, mut dep_file) =
            (false, false, None, None);
        let mut remaining = arguments.iter().map(String::as_str);
        while let Some(argument) = remaining.next() {
            match argument {
                "-c" | "--compile" | "-dc" | "--device-c" => compiles = true,
                "-MD" | "-MMD" => wants_dep_file = true,
                "-MF" => dep_file = Some(remaining.next()?),
                "-o" => object = Some(remaining.next()?),
                "-MT" | "-MQ" | "-include" | "-imacros" => _ = remaining.next()?,
                // These write no object file, or read from a pipe, which cannot be watched.
                "-E" | "-S" | "-M" | "-MM" | "-" => return None,
                _ if OPTIONS_FILE_FLAGS.contains(&argument) => {
                    option_files.push(remaining.next()?.into())
                }
                _ if argument.starts_with('@') => option_files.push(argument[1..].into()),
                _ if argument.starts_with("-MF") => dep_file = Some(&argument[3..]),
                _ if regex!(r"^-(o|-output|Wp,)").is_match(argument) => return None,
                _ if regex!(r"^[^-].*\.(c|C|cc|cpp|cxx|c\+\+|cu)$").is_match(argument) => {
                    sources.push(argument)
                }
                _ => {}
            }
        }
        let mut arguments = arguments.to_vec();
        for file in &option_files {
            arguments.extend(shlex::split(
                &std::fs::read_to_string::<&PathBuf>(file).ok()?,
            )?);
        }
        let names_a_device = arguments
            .iter()
            .any(|it| regex!(r"(^|[=,@])/(dev|proc)/").is_match(it));
        let ([source], true, false) = (&sources[..], compiles, names_a_device) else {
            return None;
        };
        let default_object = Path::new(Path::new(source).file_name()?).with_extension("o");
        let object = object.map_or(default_object, PathBuf::from);
        let dep_file =
            wants_dep_file.then(|| dep_file.map_or(object.with_extension("d"), PathBuf::from));
        let compiler = if compiler.contains('/') {
            std::path::absolute(compiler).ok()?
        } else {
            bench_core::folders::find_in_path(compiler)?
        };
        Some(CompilerInvocation {
            compiler,
            arguments,
            option_files,
            outputs: [object].into_iter().chain(dep_file).collect(),
        })
    }

    /// Returns a digest of the call: the compiler's path, its arguments, its working folder and its
    /// environment.
    pub fn digest(&self, build_path: &BuildPath) -> Option<String> {
        let places = [self.compiler.clone(), std::env::current_dir().ok()?];
        let places = places.map(|it| build_path.masked(&it.into_os_string().into_vec()));
        let previous = [""]
            .into_iter()
            .chain(self.arguments.iter().map(String::as_str));
        let arguments = previous.zip(&self.arguments).map(|(previous, argument)| {
            // A path in a macro is meant to be used, in whatever form, so it must match exactly.
            match previous == "-D" || argument.starts_with("-D") {
                true => argument.as_bytes().to_vec(),
                false => build_path.masked(argument.as_bytes()),
            }
        });
        let environment = Vec::from_iter(std::env::vars_os());
        Some(unit::call_digest(
            places.into_iter().chain(arguments),
            &environment,
            build_path,
        ))
    }

    /// Whether the compiler is told the build's path, so that it can end up in `__FILE__`.
    pub fn is_given(&self, build_path: &BuildPath) -> bool {
        let folders = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"].map(std::env::var);
        let mut texts = self.arguments.iter().chain(folders.iter().flatten());
        texts.any(|it| build_path.occurs_in(it.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outputs(compiler: &str, arguments: &str) -> Option<String> {
        let outputs =
            CompilerInvocation::parse(compiler, &shlex::split(arguments).unwrap())?.outputs;
        Some(bench_core::text::shell_words(
            outputs.iter().map(|it| it.to_str().unwrap()),
        ))
    }

    #[test]
    fn only_the_compilation_of_one_file_is_understood() {
        let gcc = |arguments: &str| outputs("/usr/bin/g++-12", arguments);
        assert_eq!(gcc("-O2 -c src/a.cpp -Iconfig -Dprofile").unwrap(), "a.o");
        assert_eq!(
            gcc("-MMD -include b.c -c a.c -o x/y.o").unwrap(),
            "x/y.o x/y.d"
        );
        assert_eq!(gcc("-MD -MT t -MF r -o o -c a.cc").unwrap(), "o r");
        assert_eq!(
            outputs("/cuda/nvcc", "-arch=sm_90 -dc k.cu").unwrap(),
            "k.o"
        );
        for other in [
            "",
            "-c b.c",
            "-c @absent",
            "-c -S",
            "-c -oa",
            "-c -o /dev/null",
            "-c -include /dev/stdin",
        ] {
            assert_eq!(gcc(&format!("a.c {other}")), None, "{other}");
        }
    }
}
