//! Compiled kernels on disk.
//!
//! A file is named by the SHA-256 of the driver's fingerprint and the source. It holds a SHA-256 of that key and the
//! binary, then the binary. Files appear by rename and are verified when read, so processes need no lock.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use sextant_graph::{ErrorKind, Result};
use sha2::{Digest, Sha256};

use crate::{Driver, Geometry, Handle};

const MAX_TOTAL_BYTES: u64 = 512 << 20;
const MAX_FILE_BYTES: u64 = 32 << 20;
/// Listing the folder is slow, so it is trimmed at the first write and then once in this many bytes.
const TRIM_INTERVAL_BYTES: u64 = 16 << 20;
/// The age at which a file that is used is marked as new, and at which an unfinished one has surely been abandoned.
const STALE: Duration = Duration::from_secs(3600);
const FINISHED: &str = "kernel";
const UNFINISHED: &str = "partial";

type Hash = [u8; 32];

/// Keeps compiled kernels between runs. A folder that is read-only, full or corrupt costs time only.
#[derive(Debug)]
pub struct KernelCache {
    folder: Option<PathBuf>,
    written_bytes: AtomicU64,
}

impl KernelCache {
    /// A cache in `folder`, which is made at the first write. With `None`, every kernel is compiled.
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, written_bytes: AtomicU64::new(0) }
    }

    /// The kernel called `entry` in `source`, and whether it had to be compiled.
    pub fn load(&self, driver: &dyn Driver, source: &str, entry: &str, geometry: Geometry) -> Result<(Handle, bool)> {
        let key = hash(driver.properties().fingerprint.as_bytes(), source.as_bytes());
        let name = key.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let file = self.folder.as_ref().map(|folder| folder.join(name).with_extension(FINISHED));
        if let Some(binary) = file.as_ref().and_then(|file| read(file, &key)) {
            match driver.load(&binary, entry, geometry) {
                Ok(kernel) => return Ok((kernel, false)),
                // Compiling again would change neither.
                Err(error) if matches!(error.kind(), ErrorKind::Limit | ErrorKind::Memory) => return Err(error),
                Err(error) => tracing::debug!("a cached kernel was refused: {error}"),
            }
        }
        let binary = driver.compile(source)?;
        if let Some((folder, file)) = self.folder.as_ref().zip(file)
            && let Err(error) = self.store(folder, &file, &key, &binary)
        {
            tracing::debug!("cannot cache a kernel in {}: {error}", folder.display());
        }
        Ok((driver.load(&binary, entry, geometry)?, true))
    }

    fn store(&self, folder: &Path, file: &Path, key: &Hash, binary: &[u8]) -> io::Result<()> {
        let contents = [&hash(key, binary), binary].concat();
        let size = contents.len() as u64;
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
        let written = File::create_new(&unfinished)?.write_all(&contents);
        written.and_then(|()| fs::rename(&unfinished, file)).inspect_err(|_| drop(fs::remove_file(&unfinished)))
    }
}

fn hash(first: &[u8], second: &[u8]) -> Hash {
    Sha256::new()
        .chain_update((first.len() as u64).to_le_bytes())
        .chain_update(first)
        .chain_update(second)
        .finalize()
        .into()
}

fn is_stale(modified: SystemTime) -> bool {
    modified.elapsed().is_ok_and(|age| age > STALE)
}

/// The binary in `file`, if it is whole and belongs to `key`.
fn read(file: &Path, key: &Hash) -> Option<Vec<u8>> {
    let metadata = file.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES)?;
    let contents = fs::read(file).ok()?;
    let (checksum, binary) = contents.split_first_chunk()?;
    if *checksum != hash(key, binary) {
        return None;
    }
    if metadata.modified().is_ok_and(is_stale) {
        // This only steers `trim`, so it may fail.
        let _ = File::options().write(true).open(file).and_then(|file| file.set_modified(SystemTime::now()));
    }
    Some(binary.to_vec())
}

/// Removes abandoned files, and the least recently used beyond the bound. Files of other names are left alone.
fn trim(folder: &Path) -> io::Result<()> {
    let mut kernels = Vec::new();
    for entry in fs::read_dir(folder)?.flatten() {
        let name = entry.file_name().into_string().unwrap_or_default();
        let Some((key, _)) = name.split_once('.') else { continue };
        if key.len() != 2 * size_of::<Hash>() || !key.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            continue;
        }
        // Another process may be trimming too, so any file may be gone already.
        let Ok((modified, size)) = entry.metadata().and_then(|file| Ok((file.modified()?, file.len()))) else {
            continue;
        };
        if name.ends_with(FINISHED) {
            kernels.push((modified, size, entry.path()));
        } else if name.ends_with(UNFINISHED) && is_stale(modified) {
            let _ = fs::remove_file(entry.path());
        }
    }
    kernels.sort_unstable();
    let mut total = TRIM_INTERVAL_BYTES;
    for (_, size, file) in kernels.into_iter().rev() {
        total = total.saturating_add(size);
        if total > MAX_TOTAL_BYTES {
            let _ = fs::remove_file(file);
        }
    }
    Ok(())
}
