//! A folder of small records that processes share.
//!
//! A file is named by its key. It holds a SHA-256 of that key and the record, then the record. Files appear by rename
//! and are verified when read, so processes need no lock.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

const MAX_TOTAL_BYTES: u64 = 512 << 20;
const MAX_FILE_BYTES: u64 = 32 << 20;
/// The least that a file takes on a disk.
const BLOCK_BYTES: u64 = 4096;
/// Listing the folder is slow, so it is trimmed at the first write and then once in this many bytes.
const TRIM_INTERVAL_BYTES: u64 = 16 << 20;
/// The age at which a file that is used is marked as new, and at which an unfinished one has surely been abandoned.
const STALE: Duration = Duration::from_secs(3600);
const UNFINISHED: &str = "partial";

/// The SHA-256 of all that a record depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key([u8; 32]);

impl Key {
    /// The key of `subject` in this `context`.
    pub fn new(context: &[u8], subject: &[u8]) -> Self {
        let hash = Sha256::new().chain_update((context.len() as u64).to_le_bytes()).chain_update(context);
        Self(hash.chain_update(subject).finalize().into())
    }

    /// The key of `subject` in the context of this one.
    pub fn and(&self, subject: &[u8]) -> Self {
        Self::new(&self.0, subject)
    }
}

/// Records by key, the least recently used of which go once the folder is too large.
#[derive(Debug)]
pub struct Store {
    folder: Option<PathBuf>,
    written_bytes: AtomicU64,
}

impl Store {
    /// A store in `folder`, which is made at the first write. With `None`, it keeps nothing.
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, written_bytes: AtomicU64::new(0) }
    }

    /// The file of the record of this `kind`, which is its extension.
    pub fn path(&self, key: &Key, kind: &str) -> Option<PathBuf> {
        let digits = key.0.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        let name: String = digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect();
        Some(self.folder.as_ref()?.join(name + "." + kind))
    }

    /// The record, if its file is whole and belongs to `key`.
    pub fn get(&self, key: &Key, kind: &str) -> Option<Vec<u8>> {
        let file = self.path(key, kind)?;
        let metadata =
            file.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES)?;
        let contents = fs::read(&file).ok()?;
        let (checksum, record) = contents.split_first_chunk()?;
        if Key(*checksum) != Key::new(&key.0, record) {
            return None;
        }
        if metadata.modified().is_ok_and(is_stale) {
            // This only steers `trim`, so it may fail.
            let _ = File::options().write(true).open(file).and_then(|file| file.set_modified(SystemTime::now()));
        }
        Some(record.to_vec())
    }

    /// Replaces the record. A folder that is read-only or full keeps what it had.
    pub fn put(&self, key: &Key, kind: &str, record: &[u8]) {
        if let Some((folder, file)) = self.folder.as_ref().zip(self.path(key, kind))
            && let Err(error) = self.write(folder, &file, &[&Key::new(&key.0, record).0, record].concat())
        {
            tracing::debug!("cannot cache a {kind} in {}: {error}", folder.display());
        }
    }

    fn write(&self, folder: &Path, file: &Path, contents: &[u8]) -> io::Result<()> {
        let size = (contents.len() as u64).max(BLOCK_BYTES);
        if size > MAX_FILE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        fs::create_dir_all(folder)?;
        let before = self.written_bytes.fetch_add(size, Ordering::Relaxed);
        if before == 0 || before / TRIM_INTERVAL_BYTES != (before + size) / TRIM_INTERVAL_BYTES {
            trim(folder)?;
        }
        // `before` differs between threads. Should two writers still meet, `create_new` turns one of them away.
        let unfinished = file.with_extension(format!("{}-{before}.{UNFINISHED}", std::process::id()));
        let written = File::create_new(&unfinished)?.write_all(contents);
        written.and_then(|()| fs::rename(&unfinished, file)).inspect_err(|_| drop(fs::remove_file(&unfinished)))
    }
}

fn is_stale(modified: SystemTime) -> bool {
    modified.elapsed().is_ok_and(|age| age > STALE)
}

/// Removes abandoned files, and the least recently used beyond the bound. Files of other names are left alone.
fn trim(folder: &Path) -> io::Result<()> {
    let mut records = Vec::new();
    for entry in fs::read_dir(folder)?.flatten() {
        let name = entry.file_name().into_string().unwrap_or_default();
        let Some((key, _)) = name.split_once('.') else { continue };
        if key.len() != 2 * size_of::<Key>() || !key.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            continue;
        }
        // Another process may be trimming too, so any file may be gone already.
        let Ok((modified, size)) = entry.metadata().and_then(|file| Ok((file.modified()?, file.len()))) else {
            continue;
        };
        if !name.ends_with(UNFINISHED) {
            records.push((modified, size.max(BLOCK_BYTES), entry.path()));
        } else if is_stale(modified) {
            let _ = fs::remove_file(entry.path());
        }
    }
    records.sort_unstable();
    let mut total = TRIM_INTERVAL_BYTES;
    for (_, size, file) in records.into_iter().rev() {
        total = total.saturating_add(size);
        if total > MAX_TOTAL_BYTES {
            let _ = fs::remove_file(file);
        }
    }
    Ok(())
}
