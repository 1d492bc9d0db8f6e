//! Finding the images in a folder.

use std::path::{Path, PathBuf};

use sextant_graph::{Error, ErrorKind, Result};

use crate::decode::is_image;

/// The images in a folder and in those below it, in the order of their paths. Hidden entries are passed over, and so
/// are links to folders, which can form a loop. A folder that cannot be read, or has no image, is an error in the list.
pub fn list_images(folder: &Path) -> Vec<Result<PathBuf>> {
    let mut found = Vec::new();
    visit(folder, &mut found);
    if found.is_empty() {
        let error = Error::invalid("the folder holds no JPEG, PNG, BMP, WebP or TIFF image");
        found.push(Err(error.in_file(folder)));
    }
    found
}

fn visit(folder: &Path, found: &mut Vec<Result<PathBuf>>) {
    let mut entries = match folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(entries) => entries,
        Err(cause) => {
            let error = Error::new(ErrorKind::Io, format!("cannot read the folder: {cause}"));
            return found.push(Err(error.in_file(folder).caused_by(cause)));
        }
    };
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_cached_key(|entry| entry.file_name());
    for entry in entries {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            visit(&path, found);
        // A pipe or a device would block whoever opened it; a broken link is kept, to be reported when it is read.
        } else if path.metadata().ok().is_none_or(|about| about.is_file()) && is_image(&path) {
            found.push(Ok(path));
        }
    }
}
