//! Finding the images or the recordings in a folder.

use std::fs::DirEntry;
use std::io;
use std::path::{Path, PathBuf};

use sextant_graph::{Error, ErrorKind, Result};

use crate::decode::is_image;

/// The images in a folder and in those below it, in the order of their paths. Hidden entries are passed over, and so
/// are links to folders, which can form a loop. A folder that cannot be read, or has no image, is an error in the list.
pub fn list_images(folder: &Path) -> Vec<Result<PathBuf>> {
    list_files(folder, is_image, "JPEG, PNG, BMP, WebP or TIFF image")
}

/// The same for the files that `is_wanted` picks, which `kind` names.
pub(crate) fn list_files(folder: &Path, is_wanted: fn(&Path) -> bool, kind: &str) -> Vec<Result<PathBuf>> {
    let mut found = Vec::new();
    visit(folder, is_wanted, &mut found);
    if found.is_empty() {
        let error = Error::invalid(format!("the folder holds no {kind}"));
        found.push(Err(error.in_file(folder)));
    }
    found
}

fn visit(folder: &Path, is_wanted: fn(&Path) -> bool, found: &mut Vec<Result<PathBuf>>) {
    let mut entries = match visible_entries(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(entries) => entries,
        Err(cause) => return found.push(Err(unreadable_folder(folder, cause))),
    };
    entries.sort_by_cached_key(|entry| entry.file_name());
    for entry in entries {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            visit(&path, is_wanted, found);
        } else if is_plain(&path) && is_wanted(&path) {
            found.push(Ok(path));
        }
    }
}

pub(crate) fn visible_entries(folder: &Path) -> io::Result<impl Iterator<Item = io::Result<DirEntry>>> {
    let is_hidden = |entry: &DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    Ok(folder.read_dir()?.filter(move |entry| !entry.as_ref().is_ok_and(is_hidden)))
}

pub(crate) fn unreadable_folder(folder: &Path, cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot read the folder: {cause}")).in_file(folder).caused_by(cause)
}

/// A pipe or a device would block whoever opened it; a broken link is kept, to be reported when it is read.
fn is_plain(path: &Path) -> bool {
    path.metadata().ok().is_none_or(|about| about.is_file())
}

#[cfg(feature = "datasets")]
pub(crate) fn is_sample(path: &Path) -> bool {
    is_plain(path) && is_image(path)
}
