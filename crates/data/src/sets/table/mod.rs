//! CSV: a row for each sample, with its label in one column and numbers in the others. It is parsed once.

pub(crate) mod layout;
pub(crate) mod numbers;
pub(crate) mod rows;

use std::path::{Path, PathBuf};

use sextant_graph::{Error, Location, Result};

use super::bytes::{Bytes, Window};
use super::catalog::{Catalog, Label, Labeller, Labels, Writer};
use super::{Contents, Field, Kind, Options, Place, Slot, Store, malformed};
use layout::{Layout, is_comment};
pub(super) use {
    layout::LABEL_NAMES,
    rows::{Row, Rows},
};

struct Table {
    path: PathBuf,
    /// Its payloads are the numbers of a row, as `f32`.
    catalog: Catalog,
    labels: Labels,
    columns: Vec<String>,
}

pub(super) fn open(path: &Path, bytes: &Bytes, options: &Options) -> Result<Contents> {
    let layout = Layout::find(path, bytes, options.label_column.as_deref())?;
    let (mut writer, mut labeller, mut values) = (Writer::default(), Labeller::default(), Vec::new());
    for row in Rows::new(bytes, layout.delimiter)? {
        let row = row?;
        // Files that were joined repeat their header.
        let is_header = !layout.names.is_empty() && row.cells().take(layout.width).eq(&layout.names);
        if row.line < layout.start || is_header || is_comment(&row) && layout.label != Some(0) {
            continue;
        }
        if row.is_broken {
            return Err(unclosed_quote(path, row.line));
        }
        if let Err(fault) = features(&layout, &row, &mut values) {
            writer.push(row.line, Label::MISSING, Err(&fault))?;
            continue;
        }
        let label = match layout.label.map(|column| row.cell(column)) {
            // `none` and `-` are fair names for a class.
            None | Some("" | "NA" | "N/A" | "#N/A" | "NaN" | "nan" | "?") => Label::MISSING,
            Some(cell) => labeller.add(cell, layout.decimal.value(cell), Some(row.line))?,
        };
        writer.push(row.line, label, Ok(&values))?;
    }
    let labels = labeller.finish(path, options.classes.as_deref())?;
    let mut fields = Field::data_and_label(vec![layout.features.len()]);
    fields.truncate(1 + usize::from(layout.label.is_some()));
    let classes = labels.classes.clone();
    let columns = layout.features.iter().filter_map(|&column| layout.names.get(column).cloned()).collect();
    let store = Box::new(Table { path: path.to_owned(), catalog: writer.finish()?, labels, columns });
    Ok(Contents { kind: Kind::Csv, store, fields, classes })
}

/// It would swallow the rows after it.
pub(crate) fn unclosed_quote(file: &Path, line: usize) -> Error {
    malformed("a quote is not closed on its line").at(Location { file: file.to_owned(), line: Some(line) })
}

fn features(layout: &Layout, row: &Row, values: &mut Vec<u8>) -> Result<(), String> {
    if row.len() < layout.width || row.filled() > layout.width {
        return Err(format!("the row has {} cells, but others have {}", row.filled(), layout.width));
    }
    values.clear();
    for &column in &layout.features {
        let value = layout.decimal.value(row.cell(column)).ok_or_else(|| layout.not_a_number(row, column))?;
        values.extend(value.to_ne_bytes());
    }
    Ok(())
}

impl Store for Table {
    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn len(&self, _field: usize) -> usize {
        self.catalog.len()
    }

    fn read(&self, index: usize, field: usize, slot: &mut Slot) -> Result<()> {
        let entry = self.catalog.entry(index, &mut slot.record.entry)?;
        if field > 0 {
            return self.labels.read(entry.label, slot);
        }
        slot.begin(&[entry.len as usize / size_of::<f32>()]);
        let (stored, _) = self.catalog.payload(entry, &mut slot.record.payload)?.as_chunks();
        slot.values.extend(stored.iter().copied().map(f32::from_ne_bytes));
        Ok(())
    }

    fn place(&self, index: usize, _field: usize) -> Place {
        let entry = self.catalog.entry(index, &mut Window::default());
        Place::new(&self.path, entry.ok().map(|entry| entry.origin as usize), None)
    }
}
