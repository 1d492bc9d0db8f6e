//! Samples that are picture files, whose paths a folder or a list gave.

use std::path::{Path, PathBuf};

use sextant_graph::Result;

use super::bytes::Window;
use super::catalog::{Catalog, Labels};
use super::{Contents, Field, Kind, Place, Slot, Store};
use crate::Image;

pub(super) struct Pictures {
    /// Its payloads are paths within `base`.
    pub(super) catalog: Catalog,
    pub(super) labels: Labels,
    pub(super) base: PathBuf,
    /// The file whose lines the entries name.
    pub(super) list: Option<PathBuf>,
}

impl Pictures {
    pub(super) fn contents(self, kind: Kind, classes: Option<Vec<String>>) -> Contents {
        Contents { kind, fields: Field::of_first_readable(&self), store: Box::new(self), classes }
    }

    fn path(&self, index: usize, slot: &mut Slot) -> Result<PathBuf> {
        let entry = self.catalog.entry(index, &mut slot.record.entry)?;
        Ok(self.base.join(from_bytes(self.catalog.payload(entry, &mut slot.record.payload)?)))
    }
}

impl Store for Pictures {
    fn len(&self, _field: usize) -> usize {
        self.catalog.len()
    }

    fn read(&self, index: usize, field: usize, slot: &mut Slot) -> Result<()> {
        if field > 0 {
            return self.labels.read(self.catalog.entry(index, &mut slot.record.entry)?.label, slot);
        }
        slot.begin(&[]);
        slot.image = Some(Image::open(&self.path(index, slot)?)?);
        Ok(())
    }

    fn place(&self, index: usize, _field: usize) -> Place {
        let path = self.path(index, &mut Slot::default()).ok();
        let line = self.catalog.entry(index, &mut Window::default()).ok().map(|entry| entry.origin as usize);
        match &self.list {
            Some(list) => Place::new(list, line, path.map(|path| path.display().to_string())),
            None => Place::new(path.as_ref().unwrap_or(&self.base), None, None),
        }
    }
}

/// The path whose `as_encoded_bytes` these are.
#[cfg(unix)]
fn from_bytes(bytes: &[u8]) -> &Path {
    Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes))
}

/// The path whose `as_encoded_bytes` these are. One that is not Unicode is reported when it is opened.
#[cfg(not(unix))]
fn from_bytes(bytes: &[u8]) -> &Path {
    Path::new(bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
}
