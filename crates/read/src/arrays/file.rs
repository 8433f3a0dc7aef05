//! Opens a file of arrays, checks its headers against its length, and streams each array's bytes.
//! Nothing is ever unpickled.

use super::element::ElementType;
use anyhow::{Context, Result, bail, ensure};
use bench_core::{regex, text};
use indexmap::IndexMap;
use npyz::{DType, NpyHeader, Order};
use safetensors::tensor::Metadata;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use zip::ZipArchive;

const MAX_NPY_HEADER_BYTES: usize = 4 << 10;
const MAX_SAFETENSORS_HEADER_BYTES: u64 = 8 << 20;
const MAX_ARRAYS: usize = 50_000;
const MAX_DATA_BYTES: u64 = 256 << 30;
const MAX_ELEMENT_BYTES: usize = 1 << 20;
/// A plain header has a dictionary, a shape and perhaps a unit of time. Deep nesting stalls the parser.
const MAX_BRACKETS: usize = 3;
const MIN_TABLE_ROWS: u64 = 32;
const MAX_TABLE_COLUMNS: u64 = 64;
const CHUNK_BYTES: usize = 256 << 10;

/// What a file says about one of its arrays.
#[derive(Debug, Clone)]
pub struct ArrayHeader {
    pub element: ElementType,
    pub shape: Vec<u64>,
    /// Whether the first index varies fastest, as in Fortran.
    pub is_column_major: bool,
    pub bytes: u64,
    /// Where its data starts in the file, or in its member of an archive.
    offset: u64,
    member: usize,
}

enum ArraySource {
    Plain(File),
    Archive(ZipArchive<File>),
}

/// An open file with its arrays by name. The only array of a file has an empty name.
pub struct ArrayFile {
    source: ArraySource,
    pub arrays: IndexMap<String, ArrayHeader>,
}

/// Fails if the file at `path` is malformed or cut short. The extension of `name` gives its format.
pub fn check_is_whole(path: &Path, name: &str) -> Result<()> {
    ArrayFile::open(path, name).map(drop)
}

pub fn holds_arrays(name: &str) -> bool {
    regex!(r"(?i)\.(?:np[yz]|safetensors)$").is_match(name)
}

impl ArrayFile {
    pub fn open(path: &Path, name: &str) -> Result<ArrayFile> {
        ensure!(path.is_file(), "it is no ordinary file");
        let mut file = File::open(path)?;
        let length = file.metadata()?.len();
        let extension = Path::new(name).extension().unwrap_or_default();
        let only = |header| IndexMap::from([(String::new(), header)]);
        let (arrays, source) = match extension.to_ascii_lowercase().to_str() {
            Some("npy") => (
                only(npy_header(&mut file, length)?),
                ArraySource::Plain(file),
            ),
            Some("safetensors") => (
                safetensors_headers(&mut file, length)?,
                ArraySource::Plain(file),
            ),
            Some("npz") => {
                let mut archive = ZipArchive::new(file).context(
                    "it is no zip archive, or it is cut short; write it with numpy.savez",
                )?;
                (npz_headers(&mut archive)?, ArraySource::Archive(archive))
            }
            _ => {
                let header = ArrayHeader {
                    element: ElementType::bytes(),
                    shape: vec![length],
                    is_column_major: false,
                    bytes: length,
                    offset: 0,
                    member: 0,
                };
                (only(header), ArraySource::Plain(file))
            }
        };
        let bytes = (arrays.values()).fold(0, |sum, it| it.bytes.saturating_add(sum));
        ensure!(
            bytes <= MAX_DATA_BYTES && arrays.len() <= MAX_ARRAYS,
            "it is beyond the limit of {} GiB in {MAX_ARRAYS} arrays; write a smaller result",
            MAX_DATA_BYTES >> 30
        );
        Ok(ArrayFile { source, arrays })
    }

    /// Starts to read the array `name`, which the file must have.
    pub fn chunks(&mut self, name: &str) -> Result<ArrayChunks<'_>> {
        let header = &self.arrays[name];
        let reader: Box<dyn Read> = match &mut self.source {
            ArraySource::Plain(file) => {
                file.seek(SeekFrom::Start(header.offset))?;
                Box::new(file)
            }
            ArraySource::Archive(archive) => {
                let mut member = archive.by_index(header.member)?;
                member.read_exact(&mut vec![0; header.offset as usize])?;
                Box::new(member)
            }
        };
        Ok(ArrayChunks::new(reader, header))
    }
}

/// Reads one array in pieces that hold whole elements.
pub struct ArrayChunks<'f> {
    reader: Box<dyn Read + 'f>,
    buffer: Vec<u8>,
    bytes_left: u64,
}

impl<'f> ArrayChunks<'f> {
    pub fn new(reader: Box<dyn Read + 'f>, header: &ArrayHeader) -> ArrayChunks<'f> {
        let size = CHUNK_BYTES.next_multiple_of(header.element.number_bytes);
        ArrayChunks {
            reader,
            buffer: vec![0; header.bytes.min(size as u64) as usize],
            bytes_left: header.bytes,
        }
    }

    pub fn next_chunk(&mut self) -> Result<Option<&[u8]>> {
        let size = self.bytes_left.min(self.buffer.len() as u64) as usize;
        (self.reader.read_exact(&mut self.buffer[..size])).context("its data is damaged")?;
        self.bytes_left -= size as u64;
        Ok((size > 0).then_some(&self.buffer[..size]))
    }
}

fn check_length(expected: u64, length: u64) -> Result<()> {
    ensure!(
        length >= expected,
        "it is cut short, at {length} of {expected} bytes; the program must close it before it ends"
    );
    ensure!(
        length == expected,
        "it has {} bytes after its last array; write each file anew, and several arrays as .npz",
        length - expected
    );
    Ok(())
}

fn npy_header(reader: &mut impl Read, length: u64) -> Result<ArrayHeader> {
    let mut start = Vec::new();
    (reader.take(MAX_NPY_HEADER_BYTES as u64)).read_to_end(&mut start)?;
    let offset = match start.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ..]) => 10 + u16::from_le_bytes([a, b]) as usize,
        Some(&[_, _, a, b, c, d, ..]) => 12 + u32::from_le_bytes([a, b, c, d]) as usize,
        _ => bail!("it does not start as a .npy file does; write it with numpy.save"),
    };
    let start = (start.get(..offset)).context("its header is cut short, or longer than 4 KiB")?;
    let description = String::from_utf8_lossy(&start[10..]);
    ensure!(
        description.matches(['(', '[', '{']).count() <= MAX_BRACKETS,
        "it has a structured type; save each field as an array of its own"
    );
    let numbers = regex!(r"[0-9]+").find_iter(&description);
    let sizes = numbers.flat_map(|it| it.as_str().parse::<f64>());
    ensure!(
        sizes.map(|it| it.max(1.0)).product::<f64>() <= 4.0 * MAX_DATA_BYTES as f64,
        "its header claims more than the limit of {} GiB",
        MAX_DATA_BYTES >> 30
    );
    let header = NpyHeader::from_reader(start)
        .ok()
        .context("its header is malformed")?;
    let element = match header.dtype() {
        DType::Plain(plain) if !header.uses_pickled_array() => ElementType::of_numpy(&plain),
        _ => bail!("it holds Python objects, which bench never unpickles; save arrays of numbers"),
    };
    ensure!(
        element.number_bytes <= MAX_ELEMENT_BYTES,
        "its elements are beyond the limit of 1 MiB"
    );
    let bytes = header.len() * header.dtype().num_bytes().unwrap_or_default() as u64;
    check_length(offset as u64 + bytes, length)?;
    let long_axes = header.shape().iter().filter(|it| **it > 1).count();
    Ok(ArrayHeader {
        element,
        shape: header.shape().to_vec(),
        is_column_major: header.order() == Order::Fortran && long_axes > 1,
        bytes,
        offset: offset as u64,
        member: 0,
    })
}

fn npz_headers(archive: &mut ZipArchive<File>) -> Result<IndexMap<String, ArrayHeader>> {
    let count = archive.len().min(MAX_ARRAYS + 1);
    let header_of = |member| {
        let mut file = archive.by_index(member)?;
        let (name, length) = (text::decode(file.name_raw()), file.size());
        let header = npy_header(&mut file, length).with_context(|| format!("in `{name}`"))?;
        let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
        Ok((name, ArrayHeader { member, ..header }))
    };
    (0..count).map(header_of).collect()
}

fn safetensors_headers(file: &mut File, length: u64) -> Result<IndexMap<String, ArrayHeader>> {
    let mut size = [0; 8];
    let size = file
        .read_exact(&mut size)
        .map(|()| u64::from_le_bytes(size));
    let size = size.ok().filter(|it| *it <= MAX_SAFETENSORS_HEADER_BYTES);
    let size = size.context("it does not start with a safetensors header of up to 8 MiB")?;
    let metadata: Metadata = serde_json::from_reader(std::io::BufReader::new(file.take(size)))
        .context("its header is malformed or cut short")?;
    check_length(
        (8 + size).saturating_add(metadata.data_len() as u64),
        length,
    )?;
    let mut tensors = Vec::from_iter(metadata.tensors());
    tensors
        .sort_by(|one, other| (one.1.data_offsets, &one.0).cmp(&(other.1.data_offsets, &other.0)));
    let headers = tensors.into_iter().map(|(name, info)| {
        let (start, end) = info.data_offsets;
        let header = ArrayHeader {
            element: ElementType::of_safetensors(info.dtype),
            shape: info.shape.iter().map(|it| *it as u64).collect(),
            is_column_major: false,
            bytes: (end - start) as u64,
            offset: 8 + size + start as u64,
            member: 0,
        };
        (name, header)
    });
    Ok(headers.collect())
}

impl ArrayHeader {
    /// Returns the number of columns if the array is a table, whose columns may be unlike, and else 0.
    pub fn table_columns(&self) -> usize {
        match self.shape[..] {
            [MIN_TABLE_ROWS..=u64::MAX, columns @ 2..=MAX_TABLE_COLUMNS]
                if !self.element.is_complex =>
            {
                columns as usize
            }
            _ => 0,
        }
    }

    /// Returns the column of a table's element at `position` in the data.
    pub fn column_of(&self, position: u64) -> usize {
        match self.is_column_major {
            true => (position / self.shape[0]) as usize,
            false => (position % self.shape[1]) as usize,
        }
    }

    /// Returns the index on each axis of the element at `position` in the data.
    pub fn indices_of(&self, mut position: u64) -> Vec<u64> {
        let mut indices = vec![0; self.shape.len()];
        for axis in self.axes_fastest_first() {
            let size = self.shape[axis].max(1);
            (indices[axis], position) = (position % size, position / size);
        }
        indices
    }

    pub fn position_of(&self, indices: &[u64]) -> u64 {
        let axes = self.axes_fastest_first().rev();
        axes.fold(0, |position, axis| {
            position * self.shape[axis] + indices[axis]
        })
    }

    fn axes_fastest_first(&self) -> impl DoubleEndedIterator<Item = usize> {
        let count = self.shape.len();
        (0..count).map(move |it| {
            if self.is_column_major {
                it
            } else {
                count - 1 - it
            }
        })
    }
}
