//! Writes a file's content as a loose git object, without compressing it. bench's own object
//! folders are deleted within minutes, and compression would take many times as long as the copy.
//! git2 has no way to turn it off.

use git2::Oid;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

/// The start of a zlib stream that uses no compression.
const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];
const MAX_BLOCK_BYTES: usize = u16::MAX as usize;

/// Writes one blob as a zlib stream of stored blocks. The bytes depend only on the content, and not
/// on the pieces in which it arrives.
pub struct LooseBlobWriter {
    file: File,
    /// The content that has not filled a block yet.
    block: Vec<u8>,
    /// The bytes for the next write to the file.
    encoded: Vec<u8>,
    adler32: libz_sys::uLong,
}

impl LooseBlobWriter {
    /// Starts the blob `id`, of `size` bytes, in the object folder `objects`. Returns `None` if it
    /// is there already.
    pub fn create(objects: &Path, id: Oid, size: u64) -> io::Result<Option<LooseBlobWriter>> {
        let name = id.to_string();
        let folder = objects.join(&name[..2]);
        std::fs::create_dir_all(&folder)?;
        match File::create_new(folder.join(&name[2..])) {
            Ok(file) => Ok(Some(LooseBlobWriter {
                file,
                block: format!("blob {size}\0").into_bytes(),
                encoded: ZLIB_HEADER.to_vec(),
                adler32: 1,
            })),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Completes the object, after all of its content has been written.
    pub fn finish(mut self) -> io::Result<()> {
        self.encode_block(true);
        self.encoded.extend((self.adler32 as u32).to_be_bytes());
        self.flush()
    }

    fn encode_block(&mut self, is_last: bool) {
        let length = self.block.len() as u16;
        // SAFETY: the pointer and the length describe `block`, which zlib only reads.
        self.adler32 =
            unsafe { libz_sys::adler32(self.adler32, self.block.as_ptr(), length.into()) };
        self.encoded.push(is_last.into());
        self.encoded.extend(length.to_le_bytes());
        self.encoded.extend((!length).to_le_bytes());
        self.encoded.append(&mut self.block);
    }
}

impl Write for LooseBlobWriter {
    fn write(&mut self, content: &[u8]) -> io::Result<usize> {
        if self.block.len() == MAX_BLOCK_BYTES {
            self.encode_block(false);
            self.flush()?;
        }
        let taken = content.len().min(MAX_BLOCK_BYTES - self.block.len());
        self.block.extend_from_slice(&content[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all(&self.encoded)?;
        self.encoded.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blob_reads_back_and_its_bytes_do_not_depend_on_the_pieces() {
        // The third size fills one block exactly, with the object's header.
        for size in [0, 1, MAX_BLOCK_BYTES - 11, 200_000] {
            let content = Vec::from_iter((0..size).map(|index| (index % 251) as u8));
            let id = Oid::hash_object(git2::ObjectType::Blob, &content).unwrap();
            let [small_pieces, one_piece] = [1000, usize::MAX].map(|piece| {
                let folder = tempfile::tempdir().unwrap();
                let repository = git2::Repository::init_bare(folder.path()).unwrap();
                let objects = folder.path().join("objects");
                let writer = LooseBlobWriter::create(&objects, id, size as u64);
                let mut writer = writer.unwrap().unwrap();
                for chunk in content.chunks(piece) {
                    writer.write_all(chunk).unwrap();
                }
                writer.finish().unwrap();
                assert_eq!(repository.find_blob(id).unwrap().content(), content);
                let name = id.to_string();
                std::fs::read(objects.join(&name[..2]).join(&name[2..])).unwrap()
            });
            assert_eq!(small_pieces, one_piece);
        }
    }
}
