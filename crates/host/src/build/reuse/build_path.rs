//! Deals with the one thing in which two builds of the same source differ: the path of their store
//! entry. Text, such as a dependency file for make, gets the new path. Compiled code is never
//! changed, so code that holds the old path is not reused.

use bench_runner::bundle::relocation::MIN_FRAGMENT_BYTES;
use elf::ElfBytes;
use elf::endian::AnyEndian;
use memchr::memmem;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The path of a store entry, which is known by its folder's name.
pub struct BuildPath {
    name: Vec<u8>,
}

/// Whether an object file's code or data may lead to the place where it was built.
#[derive(Debug, PartialEq, Eq)]
pub enum PathInCode {
    Absent,
    Present,
    /// The file is no plain ELF object. Link-time optimisation, for one, compresses the code.
    Unknown,
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for at in Vec::from_iter(memmem::find_iter(&bytes, old)) {
        bytes[at..at + old.len()].copy_from_slice(new);
    }
    bytes
}

impl BuildPath {
    pub fn of(entry: &Path) -> BuildPath {
        BuildPath {
            name: entry.file_name().unwrap_or_default().as_bytes().to_vec(),
        }
    }

    fn mask(&self) -> Vec<u8> {
        vec![0; self.name.len()]
    }

    /// Returns `text` with a mask in place of the entry's name.
    pub fn masked(&self, text: &[u8]) -> Vec<u8> {
        replaced(text, &self.name, &self.mask())
    }

    /// Returns `text` with this entry's name in place of any entry's mask.
    pub fn unmasked(&self, text: &[u8]) -> Vec<u8> {
        replaced(text, &self.mask(), &self.name)
    }

    /// Whether `bytes` hold the entry's name, even in wide characters or split by an optimiser.
    pub fn occurs_in(&self, bytes: &[u8]) -> bool {
        let narrow = Vec::from_iter(bytes.iter().copied().filter(|byte| *byte != 0));
        let mut fragments = self.name.windows(MIN_FRAGMENT_BYTES);
        fragments.any(|fragment| memmem::find(&narrow, fragment).is_some())
    }

    /// Looks for the entry's name in the parts of an object file that a program loads. In its debug
    /// information, the name cannot change what the program does.
    pub fn in_code_of(&self, object: &[u8]) -> PathInCode {
        let search = || {
            let elf = ElfBytes::<AnyEndian>::minimal_parse(object).ok()?;
            let (Some(sections), Some(names)) = elf.section_headers_with_strtab().ok()? else {
                return None;
            };
            let mut loaded = Vec::new();
            for section in sections {
                let name = names.get(section.sh_name as usize).ok()?;
                if name.starts_with(".gnu.lto_") || name.starts_with(".llvm.lto") {
                    return None;
                }
                if section.sh_flags & u64::from(elf::abi::SHF_ALLOC) != 0 {
                    loaded.extend(elf.section_data(&section).ok()?.0);
                }
            }
            Some(self.occurs_in(&loaded))
        };
        match search() {
            Some(true) => PathInCode::Present,
            Some(false) => PathInCode::Absent,
            None => PathInCode::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_in_code_but_not_in_debug_information() {
        let scratch = tempfile::tempdir().unwrap();
        let entry = scratch.path().join("0123456789abcdef0123456789abcdef");
        std::fs::create_dir(&entry).unwrap();
        let in_code = |source: &str, flags: &str| {
            std::fs::write(entry.join("s.c"), source).unwrap();
            let mut compiler = std::process::Command::new("cc");
            compiler
                .args(["-c", flags])
                .arg(entry.join("s.c"))
                .current_dir(&entry);
            assert!(compiler.status().unwrap().success());
            BuildPath::of(&entry).in_code_of(&std::fs::read(entry.join("s.o")).unwrap())
        };
        let copying = "void use(char *); void f(void) { char p[999] = __FILE__; use(p); }";
        assert_eq!(in_code("int n;", "-g"), PathInCode::Absent);
        assert_eq!(in_code(copying, "-O2"), PathInCode::Present);
        assert_eq!(
            in_code(r#"const void *p = L"" __FILE__;"#, "-O2"),
            PathInCode::Present
        );
        assert_eq!(in_code(copying, "-flto"), PathInCode::Unknown);
    }
}
