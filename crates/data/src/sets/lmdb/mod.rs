//! LMDB databases of Caffe's `Datum`s: raw bytes, floats, or picture files.

mod datum;
mod pages;

use std::path::{Path, PathBuf};

use sextant_graph::{Result, shape};

use super::bytes::{Bytes, Window};
use super::catalog::Catalog;
use super::{Contents, Field, Kind, Place, Slot, Store, malformed};
use crate::Image;
use datum::Datum;
use pages::KEY_BITS;
pub(super) use pages::is_lmdb;

/// A label lies behind its picture, so in a larger database only some are looked at before training.
const VISITED_BYTES: u64 = 1 << 30;

struct Database {
    path: PathBuf,
    /// Its payloads are the database's own file.
    catalog: Catalog,
    visit_step: usize,
}

pub(super) fn open(path: &Path, file: Bytes) -> Result<Contents> {
    let (entries, bytes) = pages::index(&file)?;
    let (catalog, visit_step) = (Catalog { entries, payloads: file }, bytes.div_ceil(VISITED_BYTES).max(1) as usize);
    let store = Database { path: path.to_owned(), catalog, visit_step };
    Ok(Contents { kind: Kind::Lmdb, fields: Field::of_first_readable(&store), store: Box::new(store), classes: None })
}

impl Store for Database {
    fn len(&self, _field: usize) -> usize {
        self.catalog.len()
    }

    fn visit_step(&self) -> usize {
        self.visit_step
    }

    fn read(&self, index: usize, field: usize, slot: &mut Slot) -> Result<()> {
        slot.begin(&[]);
        let entry = self.catalog.entry(index, &mut slot.record.entry)?;
        let datum = Datum::parse(self.catalog.payload(entry, &mut slot.record.payload)?, &mut slot.values)?;
        if field > 0 {
            slot.values.clear();
            slot.values.push(datum.label as f32);
        } else if datum.encoded {
            slot.image = Some(Image::decode(datum.data)?);
        } else {
            if !datum.data.is_empty() {
                slot.values.clear();
                slot.values.extend(datum.data.iter().map(|&byte| f32::from(byte)));
            }
            if shape::checked_len(&datum.shape).ok() != Some(slot.values.len()) {
                let (shape, len) = (shape::text(&datum.shape), slot.values.len());
                return Err(malformed(format!("the Datum says that it is {shape}, but holds {len} values")));
            }
            slot.shape.extend(datum.shape);
        }
        Ok(())
    }

    fn place(&self, index: usize, _field: usize) -> Place {
        let key = self.catalog.entry(index, &mut Window::default()).and_then(|entry| {
            self.catalog.payloads.read_vec(entry.origin >> KEY_BITS, (entry.origin % (1 << KEY_BITS)) as usize)
        });
        let name = key.map_or_else(|_| format!("sample {index}"), |key| format!("key `{}`", key.escape_ascii()));
        Place::new(&self.path, None, Some(name))
    }
}
