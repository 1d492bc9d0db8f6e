//! IDX, the format of MNIST: two zero bytes, a type, a rank, then big-endian extents and values.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sextant_graph::{Error, Result};

use super::arrays::{self, Column, Rows};
use super::bytes::Bytes;
use super::element::{Element, Number};
use super::{Contents, Kind, malformed};

pub(super) const WHERE_LABELS_ARE: &str =
    "put the labels beside the images, under the same name with `labels` for `images` (and `idx1` for `idx3`)";

/// The type and the rank, if the file starts as an IDX file does.
pub(super) fn signature(head: &[u8]) -> Option<(Element, usize)> {
    let &[0, 0, code, rank @ 1..=32, ..] = head else { return None };
    let (number, bytes) = match code {
        0x08 => (Number::Unsigned, 1),
        0x09 => (Number::Signed, 1),
        0x0b => (Number::Signed, 2),
        0x0c => (Number::Signed, 4),
        0x0d => (Number::Float, 4),
        0x0e => (Number::Float, 8),
        _ => return None,
    };
    Some((Element::new(number, bytes, true)?, rank.into()))
}

pub(super) fn open(path: &Path, bytes: Bytes) -> Result<Contents> {
    let mut data = column("data", path, bytes)?;
    match data.field.shape.len() {
        0 if path.file_name().is_some_and(|name| name.to_string_lossy().contains("label")) => {
            return Err(Error::invalid("this IDX file holds labels").with_help("give the file of images beside it"));
        }
        2 => data.field.shape.insert(0, 1),
        _ => {}
    }
    let Some(beside) = labels_beside(path) else { return Ok(arrays::contents(Kind::Idx, vec![data])) };
    let labels = Bytes::open(&beside).and_then(|bytes| column("label", &beside, bytes));
    let labels = labels.map_err(|error| error.in_file(&beside))?;
    if labels.len != data.len {
        let message = format!("there are {} images, but {} has {} labels", data.len, beside.display(), labels.len);
        return Err(Error::shape(message));
    }
    Ok(arrays::contents(Kind::Idx, vec![data, labels]))
}

fn column(name: &str, path: &Path, bytes: Bytes) -> Result<Column> {
    let (element, rank) = signature(&bytes.head()?).ok_or_else(|| malformed("this is not an IDX file"))?;
    let extents = bytes.read_vec(4, 4 * rank)?;
    let shape: Vec<_> = extents.as_chunks().0.iter().map(|&extent| u32::from_be_bytes(extent) as usize).collect();
    let (bytes, whole) = (Arc::new(bytes), shape.clone());
    let open = move || Rows::stored(bytes.clone(), 4 + 4 * rank as u64, element, &whole);
    open()?;
    Column::new(name, &shape, Some(path.to_owned()), open)
}

/// The file whose name has `labels` for `images`, with any rank after `idx`, and gzipped or not.
fn labels_beside(images: &Path) -> Option<PathBuf> {
    let plain = |name: &str| {
        let name = name.to_lowercase().trim_end_matches(".gz").replace(['.', '_'], "-");
        (1..=4).fold(name, |name, rank| name.replace(&format!("idx{rank}"), "idx"))
    };
    let name = plain(images.file_name()?.to_str()?);
    let words = [("images", "labels"), ("image", "label"), ("data", "labels"), ("data", "label")];
    let wanted: Vec<_> = (words.iter())
        .filter_map(|(word, other)| name.rsplit_once(word).map(|(before, after)| format!("{before}{other}{after}")))
        .collect();
    let folder = images.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let names = folder.read_dir().ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let fitting = names.filter(|name| wanted.contains(&plain(name))).map(|name| images.with_file_name(name));
    fitting.filter(|path| path.is_file()).min()
}
