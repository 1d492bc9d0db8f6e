//! Writing a file so that nobody ever sees half of it.
//!
//! The bytes go to a draft in the same folder, which its writer keeps locked. So a draft that can be locked was left
//! by a writer that was killed.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use sextant_graph::{Error, Result, Weight, shape};
use tempfile::NamedTempFile;

const DRAFT_PREFIX: &str = ".sextant-draft-";

/// Where files cannot be locked, a draft counts as abandoned once it is unchanged for this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// Has `write` fill a new file, which replaces `path` only once it is complete and on the disk. Whoever has the old
/// file open goes on reading that one. An [`Error`] inside the error of `write` is returned as it is.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    replace(path, write).map_err(|cause| cause.downcast().unwrap_or_else(|cause| Error::io("write", path, cause)))
}

/// Gives `write` the values as little-endian `f32`, a piece at a time.
pub(crate) fn write_values(weight: &Weight, mut write: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    const PIECE: usize = 1 << 16;
    let (read, len) = (weight.reader().map_err(io::Error::other)?, shape::len(weight.shape()));
    let mut words = vec![0u32; PIECE.min(len)];
    for start in (0..len).step_by(PIECE) {
        let piece = &mut words[..PIECE.min(len - start)];
        read(start, bytemuck::cast_slice_mut(piece)).map_err(io::Error::other)?;
        piece.iter_mut().for_each(|word| *word = word.to_le());
        write(bytemuck::cast_slice(piece))?;
    }
    Ok(())
}

fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    // A device or a pipe has to be written to: replacing it would destroy it.
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return write(&mut File::create(path)?);
    }
    // A link keeps pointing at the file.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().unwrap_or(&target);
    sweep(folder);
    let mut draft = new_draft(folder)?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions())?;
    }
    write(draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    // Unlike `persist`, this also replaces an open file on Windows.
    fs::rename(draft.path(), &target)?;
    draft.disable_cleanup(true);
    // This makes the new name survive a power cut, on the systems that can open and sync a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

fn new_draft(folder: &Path) -> io::Result<NamedTempFile> {
    loop {
        let draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(folder, |path| File::create_new(path))?;
        // Another writer's sweep may have taken it before it was locked.
        if draft.as_file().lock().is_err() || draft.path().try_exists()? {
            return Ok(draft);
        }
    }
}

/// Removes abandoned drafts. Each folder is listed once, so that writing many files takes linear time.
fn sweep(folder: &Path) {
    static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if !SWEPT.lock().unwrap_or_else(PoisonError::into_inner).insert(folder.to_owned()) {
        return;
    }
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX) {
            // One that cannot be removed costs only its room.
            let _ = remove_if_abandoned(&entry);
        }
    }
}

fn remove_if_abandoned(entry: &DirEntry) -> io::Result<()> {
    if !entry.file_type()?.is_file() {
        return Ok(());
    }
    let draft = File::open(entry.path())?;
    let is_abandoned = match draft.try_lock_shared() {
        Ok(()) => true,
        Err(TryLockError::WouldBlock) => false,
        Err(TryLockError::Error(_)) => draft.metadata()?.modified()?.elapsed().is_ok_and(|age| age > LONGEST_PAUSE),
    };
    if is_abandoned { fs::remove_file(entry.path()) } else { Ok(()) }
}
