//! Stores a path in JSON as a string, or as a list of bytes if it is not UTF-8. Use it with
//! `#[serde(with = "any_path")]`, since serde's own form of a path fails on such names.

use serde::{Deserialize, Deserializer, Serializer};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// A path as it is stored.
#[derive(Deserialize)]
#[serde(untagged)]
enum StoredPath {
    Text(PathBuf),
    Bytes(Vec<u8>),
}

pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    match path.to_str() {
        Some(text) => serializer.serialize_str(text),
        None => serializer.serialize_bytes(path.as_os_str().as_bytes()),
    }
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
    Ok(match StoredPath::deserialize(deserializer)? {
        StoredPath::Text(path) => path,
        StoredPath::Bytes(bytes) => OsString::from_vec(bytes).into(),
    })
}
