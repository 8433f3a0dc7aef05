//! Tells the kernels of an OpenCL program apart. NVIDIA's binaries are PTX, which is text and is what
//! gets compiled for the GPU. For other drivers, the source and the build's options stand in for it.

use super::{LoadedKernel, digest};
use bench_core::model::CodeDigest;
use bench_core::regex;
use std::collections::HashMap;

/// A program's text without its comments, cut into its kernels and the rest.
#[derive(Default)]
struct ProgramParts {
    kernels: HashMap<String, String>,
    rest: String,
}

/// Returns the length of `text` up to the brace that closes its first one, unless it is a declaration.
fn length_of_definition(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (at, mark) in text.match_indices(['{', '}', ';']) {
        match (mark, depth) {
            ("{", _) => depth += 1,
            (_, 0) => return None,
            ("}", 1) => return Some(at + 1),
            ("}", _) => depth -= 1,
            _ => {}
        }
    }
    None
}

/// `opening` matches the start of a kernel, and captures its name.
fn split(text: &str, opening: &regex::Regex) -> ProgramParts {
    let comments = regex!(r#"(?s)("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/"#);
    let text = comments.replace_all(text, "$1 ");
    let (mut parts, mut done) = (ProgramParts::default(), 0);
    for found in opening.captures_iter(&text) {
        let start = found.get_match().start();
        if let Some(length) = length_of_definition(&text[start..]).filter(|_| start >= done) {
            parts.rest += &text[done..start];
            done = start + length;
            *parts.kernels.entry(found[1].to_owned()).or_default() += &text[start..done];
        }
    }
    parts.rest += &text[done..];
    parts
}

/// Splits text into tokens, so that spacing does not count. The end of a directive does.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| {
        let end = line.trim_start().starts_with('#').then_some("\n");
        let tokens = regex!(r#""(?:[^"\\]|\\.)*"|\w+|[-+&|<>=]+|\S"#).find_iter(line);
        tokens.map(|it| it.as_str()).chain(end)
    })
}

impl ProgramParts {
    /// `more` is what else the kernels depend on, if that is known.
    fn digest_of(&self, name: &str, more: Option<&[u8]>) -> CodeDigest {
        let own = self.kernels.get(name);
        let mut used = Vec::from_iter(own.into_iter().chain([&self.rest]));
        // A kernel may call others. One that a macro defines is somewhere in the rest.
        let mut next = 0;
        while let Some(&text) = used.get(next) {
            for called in tokens(text).filter_map(|it| self.kernels.get(it)) {
                used.extend((!used.contains(&called)).then_some(called));
            }
            next += 1;
        }
        let others = used.iter().skip(own.iter().len()).flat_map(|it| tokens(it));
        let unnamed = |token: &str| {
            let is_its_own = |rest: &&str| rest.is_empty() || rest.starts_with("_param_");
            token
                .strip_prefix(name)
                .filter(is_its_own)
                .unwrap_or(token)
                .to_owned()
        };
        CodeDigest {
            own: own
                .map(|it| digest(tokens(it).map(unnamed)))
                .unwrap_or_default(),
            context: more.map(|more| digest(others.map(str::as_bytes).chain([more]))),
        }
    }
}

/// Returns the kernels that are wanted of the program in a file that the probe has written.
pub fn kernels(file: &[u8], is_wanted: impl Fn(&str) -> bool) -> Option<Vec<LoadedKernel>> {
    let fields = Vec::from_iter(file.splitn(4, |it| *it == 0));
    let [names, options, source, binary] = fields.try_into().ok()?;
    let [names, source, ptx] = [names, source, binary].map(String::from_utf8_lossy);
    let (parts, more) = if regex!(r"(?m)^\.target sm_").is_match(&ptx) {
        // Labels and stacks are numbered by the function's position in the program.
        let noise = regex!(r"(?m)^\s*\.(?:loc|file)\s.*$|(BB|__local_depot)\d+");
        let entry = regex!(r"(?:\.visible\s+)?\.entry\s+(\w+)");
        (split(&noise.replace_all(&ptx, "$1"), entry), Some(&[][..]))
    } else if source.is_empty() {
        (
            ProgramParts::default(),
            Some(binary).filter(|it| !it.is_empty()),
        )
    } else {
        let parts = split(
            &source,
            regex!(r"\b(?:__)?kernel\b[^{};#]*?\bvoid\s+(\w+)\s*\("),
        );
        let is_whole = !regex!(r"#\s*include\b").is_match(&source);
        (parts, is_whole.then_some(options))
    };
    let wanted = names.split(';').filter(|it| is_wanted(it));
    Some(Vec::from_iter(wanted.map(|name| LoadedKernel {
        symbol: name.to_owned(),
        digest: parts.digest_of(name, more),
        in_cubin: None,
    })))
}

#[cfg(test)]
mod tests {
    use super::*;
    use bench_core::model::CodeChange::{self, *};

    /// Says how the kernel `k` changes if `from` becomes `to` in the probe's `file`.
    fn change(file: &str, from: &str, to: &str) -> CodeChange {
        assert!(file.contains(from));
        let [a, b] = [file, &file.replace(from, to)].map(|file| {
            let found = kernels(file.as_bytes(), |it| it == "k").unwrap();
            found.into_iter().map(|it| it.digest).collect()
        });
        CodeChange::between(&a, &b)
    }

    #[test]
    fn in_source_only_a_kernels_own_text_shows_that_it_has_changed() {
        let file = "k;called;other\0-DN=1\0int helper() { return 2; } // why\n\
            kernel void called() { if (N) { x = 3; } }\nkernel void other() { y = 4; }\n\
            __kernel void k(int a) { helper(); called(); z = 5; }\0";
        for (from, to, expected) in [
            ("why", "{ because", Same),
            ("z = 5", "z=5 /* } */", Same),
            ("y = 4", "y = 0", Same),
            ("z = 5", "z = 6", Changed),
            ("x = 3", "x = 0", Unknown),
            ("return 2", "return 0", Unknown),
            ("N=1", "N=0", Unknown),
        ] {
            assert_eq!(change(file, from, to), expected, "{from}");
        }
        let with_a_header = file.replace("// why", "\n#include \"h\"");
        assert_eq!(change(&with_a_header, "y = 4", "y = 4"), Unknown);
    }

    #[test]
    fn in_ptx_neither_the_source_nor_a_kernels_position_counts() {
        let file = "k\0\0source\0.target sm_90\n.const .b8 table[1] = {7};\n\
            .entry k(.param .u64 k_param_0)\n{\n.loc 1 8 2\nadd %r1, 1;\n$L__BB3_1:\n}\n";
        for (from, to, expected) in [
            ("source", "other", Same),
            ("BB3", "BB4", Same),
            (".loc 1 8", ".loc 1 9", Same),
            ("%r1, 1", "%r1, 2", Changed),
            ("{7}", "{8}", Unknown),
        ] {
            assert_eq!(change(file, from, to), expected, "{from}");
        }
    }
}
