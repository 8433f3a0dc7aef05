//! Reads the kernels of a cubin, the ELF file that holds a CUDA module's machine code. Each function
//! has a section `.text.NAME` of its own, in which no path appears.

use super::{LoadedKernel, digest};
use bench_core::model::CodeDigest;
use bench_core::regex;
use elf::ElfBytes;
use elf::endian::LittleEndian;
use std::collections::{HashMap, HashSet};
use std::path::Path;

/// The mark of a kernel in its symbol's `st_other`, as opposed to a function that kernels call.
const ENTRY_MARK: u8 = 0x10;
/// The size of an instruction on all GPUs since Volta.
const INSTRUCTION_BYTES: usize = 16;
/// In the section `.nv.info`, the format of an attribute that states its size, and the attribute that
/// gives a function's registers.
const SIZED_FORMAT: u8 = 4;
const REGISTER_COUNT: u8 = 0x2f;

/// What a cubin says about one kernel, without being disassembled.
#[derive(Clone, Copy)]
pub struct CubinEntry {
    pub symbol_index: usize,
    pub instructions: u64,
    pub registers: Option<u64>,
    /// The compute capability that it was compiled for, such as 90.
    pub architecture: u32,
}

/// Returns the number of registers for each symbol's index.
fn register_counts(mut info: &[u8]) -> HashMap<usize, u64> {
    let mut counts = HashMap::new();
    while let Some(([format, attribute, low, high], rest)) = info.split_first_chunk() {
        let size = u16::from_le_bytes([*low, *high]) * u16::from(*format == SIZED_FORMAT);
        let Some((value, rest)) = rest.split_at_checked(size.into()) else {
            break;
        };
        if let (REGISTER_COUNT, [symbol, count]) = (*attribute, value.as_chunks().0) {
            counts.insert(
                u32::from_le_bytes(*symbol) as usize,
                u32::from_le_bytes(*count).into(),
            );
        }
        info = rest;
    }
    counts
}

/// Returns the kernels that are wanted of the cubin `file`, which holds `bytes`.
pub fn kernels(
    file: &Path,
    bytes: &[u8],
    is_wanted: impl Fn(&str) -> bool,
) -> Option<Vec<LoadedKernel>> {
    let cubin = ElfBytes::<LittleEndian>::minimal_parse(bytes).ok()?;
    let (headers, section_names) = cubin.section_headers_with_strtab().ok()?;
    let (headers, section_names) = headers.zip(section_names)?;
    let sections: HashMap<&str, &[u8]> = HashMap::from_iter(headers.iter().filter_map(|header| {
        let name = section_names.get(header.sh_name as usize).ok()?;
        Some((name, cubin.section_data(&header).ok()?.0))
    }));
    let (symbols, names) = cubin.symbol_table().ok()??;
    let entries = symbols.iter().enumerate().filter_map(|(index, symbol)| {
        let is_a_kernel =
            symbol.st_symtype() == elf::abi::STT_FUNC && symbol.st_other & ENTRY_MARK != 0;
        Some((
            index,
            names
                .get(symbol.st_name as usize)
                .ok()
                .filter(|_| is_a_kernel)?,
        ))
    });
    let entries = Vec::from_iter(entries);
    let kernel_names: HashSet<&str> = entries.iter().map(|it| it.1).collect();

    // Bank 0 holds the arguments and bank 4 addresses, which the driver fills in.
    let code_or_constants = regex!(r"^\.(?:text|nv\.constant(?:[1-35-9]|\d\d))(?:\.(.+))?$");
    let mut by_owner: HashMap<Option<&str>, Vec<&[u8]>> = HashMap::new();
    for (name, content) in &sections {
        if let Some(found) = code_or_constants.captures(name) {
            let owner = found.get(1).map(|it| it.as_str());
            let owner = owner.filter(|it| kernel_names.contains(it));
            by_owner.entry(owner).or_default().push(content);
        }
    }
    by_owner.values_mut().for_each(|parts| parts.sort());
    let context = digest(by_owner.get(&None).into_iter().flatten());
    let registers = register_counts(sections.get(".nv.info").unwrap_or(&&[][..]));
    // Version 8 of the format has moved the architecture to the flags' second byte.
    let architecture = cubin.ehdr.e_flags >> (8 * u32::from(cubin.ehdr.abiversion >= 8)) & 0xff;
    let wanted = entries.into_iter().filter(|(_, name)| is_wanted(name));
    let loaded = wanted.filter_map(|(symbol_index, name)| {
        let entry = CubinEntry {
            symbol_index,
            instructions: (sections.get(&*format!(".text.{name}"))?.len() / INSTRUCTION_BYTES)
                as u64,
            registers: registers.get(&symbol_index).copied(),
            architecture,
        };
        Some(LoadedKernel {
            symbol: name.to_owned(),
            digest: CodeDigest {
                own: digest(by_owner.get(&Some(name))?),
                context: Some(context.clone()),
            },
            in_cubin: Some((file.to_owned(), entry)),
        })
    });
    Some(loaded.collect())
}
