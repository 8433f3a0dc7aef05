//! Turns the mangled symbols of GPU kernels into readable names. Kernels are paired between
//! revisions by name, so parts that change from build to build are removed.

use bench_core::{regex, text};
use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

const MAX_NAME_LENGTH: usize = 160;

/// Returns the parameter list of a mangled name, such as `(float*, int)`. It is empty for a name
/// that is not mangled.
pub fn parameters(name: &str) -> String {
    let (signature, bare_name) = (demangled(name, true), demangled(name, false));
    shortened(signature.strip_prefix(&bare_name).unwrap_or(&signature))
}

/// Demangles a C++ kernel name; other names are kept. Leave out the parameters when matching
/// kernels between revisions, since a change may add one.
pub fn demangled(name: &str, with_parameters: bool) -> String {
    let demangle = || {
        let symbol =
            Symbol::new_with_options(name, &ParseOptions::default().recursion_limit(512)).ok()?;
        let options = DemangleOptions::new().no_return_type().recursion_limit(512);
        symbol
            .demangle_with_options(&if with_parameters {
                options
            } else {
                options.no_params()
            })
            .ok()
    };
    // Only names with the mangling prefix are demangled, or a kernel called `f` would become the
    // type `float`.
    let plain = name.starts_with("_Z").then(demangle).flatten();
    // nvcc puts file-private symbols in a namespace whose name changes with the file.
    let private_namespace = regex!(r"(?:\(anonymous namespace\)|_INTERNAL_\w+|_GLOBAL__N_\w+)::");
    private_namespace
        .replace_all(plain.as_deref().unwrap_or(name), "")
        .into_owned()
}

/// Shortens a long name and appends a hash of the whole, because the names of template instances
/// may differ only near their end.
pub fn shortened(name: &str) -> String {
    match text::shorten(name, MAX_NAME_LENGTH) {
        short if short == name => short,
        short => format!("{short}#{:.6}", text::digest(name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_demangled_and_stay_distinct() {
        assert_eq!(demangled("_Z5scaleIfLi4EEvPT_i", false), "scale<float, 4>");
        assert_eq!(parameters("_Z5scaleIfLi4EEvPT_i"), "(float*, int)");
        assert_eq!(
            demangled("_ZN12_GLOBAL__N_14fillEPj", true),
            "fill(unsigned int*)"
        );
        assert_eq!(
            ["f", "_Zz"].map(|name| demangled(name, false)),
            ["f", "_Zz"]
        );
        let long = |end| shortened(&format!("{}{end}", "x".repeat(500)));
        assert!(long(1) != long(2) && long(1).len() < 200);
    }
}
