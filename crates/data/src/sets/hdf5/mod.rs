//! HDF5 files, and Caffe's lists of them. A contiguous array is read in place; any other is unpacked once.

mod chunks;
mod file;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hdf5_pure::{Datatype, DatatypeByteOrder, Group, Layout};
use sextant_graph::{Error, ErrorKind, Location, Result};

use super::arrays::{self, Column, Rows};
use super::bytes::{Bytes, Spill};
use super::element::{Element, Number};
use super::{Contents, Kind, Options, names};
use file::{File, damaged, guarded};

/// The arrays of a longer list are copied into one temporary file, since a process may have few files open.
const MAX_OPEN_FILES: usize = 64;

/// How deep groups are searched for arrays. Links can make them endless.
const MAX_DEPTH: usize = 2;

/// An array in a file.
#[derive(Clone)]
struct Array {
    name: String,
    shape: Vec<usize>,
    element: Element,
}

pub(super) fn open(path: &Path, bytes: Bytes, options: &Options) -> Result<Contents> {
    Ok(arrays::contents(Kind::Hdf5, columns(path, Arc::new(bytes), options)?))
}

/// The files one after another, each given with its line of the list.
pub(super) fn open_list(list: &Path, files: &[(usize, PathBuf)], options: &Options) -> Result<Contents> {
    let (mut joined, mut copy) = (Vec::<Column>::new(), Spill::default());
    let shared_copy = Arc::new(std::sync::OnceLock::new());
    for (line, path) in files {
        let blame = |error: Error| {
            let at = Location { file: list.to_owned(), line: Some(*line) };
            super::Place { location: Some(at), name: Some(path.display().to_string()) }.blame(error)
        };
        let mut more = Bytes::open(path).and_then(|bytes| columns(path, Arc::new(bytes), options)).map_err(blame)?;
        if files.len() > MAX_OPEN_FILES {
            more.iter_mut().try_for_each(|column| column.move_into(&mut copy, &shared_copy)).map_err(blame)?;
        }
        if joined.is_empty() {
            joined = more;
            continue;
        }
        for column in &mut joined {
            let name = &column.field.name;
            let missing = || Error::invalid(format!("the file has no `{name}`, as those before it have"));
            let found = more.iter().position(|other| other.field.name == *name).ok_or_else(missing);
            found.and_then(|found| column.append(more.remove(found))).map_err(blame)?;
        }
    }
    let copy = Arc::new(copy.finish()?);
    shared_copy.get_or_init(|| copy);
    Ok(arrays::contents(Kind::Hdf5, joined))
}

fn columns(path: &Path, bytes: Arc<Bytes>, options: &Options) -> Result<Vec<Column>> {
    let mut found = Vec::new();
    guarded(|| gather(&File::open(&bytes)?.parsed.root(), "", &mut found))?;
    if found.is_empty() {
        return Err(Error::invalid("the HDF5 file holds no array of numbers"));
    }
    found.sort_by(|one, other| one.name.cmp(&other.name));
    names::arrange(&mut found, |array| &array.name, options.test);
    let column = |array: Array| {
        let (bytes, Array { name, shape, .. }) = (bytes.clone(), array.clone());
        Column::new(&name, &shape, Some(path.to_owned()), move || {
            guarded(|| array.rows(&bytes)).map_err(|error| error.prefixed(format_args!("`{}`: ", array.name)))
        })
    };
    found.into_iter().map(column).collect()
}

fn gather(group: &Group, prefix: &str, found: &mut Vec<Array>) -> Result<()> {
    for name in group.datasets().map_err(damaged)? {
        let dataset = group.dataset(&name).map_err(damaged)?;
        let shape = dataset.shape().map_err(damaged)?.into_iter().map(usize::try_from).collect::<Result<Vec<_>, _>>();
        let (name, shape) = (format!("{prefix}{name}"), shape.map_err(damaged)?);
        match element(&dataset.datatype().map_err(damaged)?) {
            Some(element) if !shape.is_empty() => found.push(Array { name, shape, element }),
            None if names::role(&name) < 2 => {
                return Err(Error::new(ErrorKind::Unsupported, format!("`{name}` is not an array of numbers")));
            }
            _ => {}
        }
    }
    if prefix.matches('/').count() < MAX_DEPTH {
        for name in group.groups().map_err(damaged)? {
            gather(&group.group(&name).map_err(damaged)?, &format!("{prefix}{name}/"), found)?;
        }
    }
    Ok(())
}

fn element(datatype: &Datatype) -> Option<Element> {
    let (number, size, order, bits) = match datatype {
        Datatype::FixedPoint { size, byte_order, layout } => {
            (if layout.signed { Number::Signed } else { Number::Unsigned }, size, byte_order, layout.bit_precision)
        }
        Datatype::FloatingPoint { size, byte_order, layout } if matches!(layout.mantissa_size, 10 | 23 | 52) => {
            (Number::Float, size, byte_order, layout.bit_precision)
        }
        // h5py's truth values.
        Datatype::Enumeration { base_type, .. } => return element(base_type),
        _ => return None,
    };
    let is_plain = u64::from(bits) == 8 * u64::from(*size) && !matches!(order, DatatypeByteOrder::Vax);
    Element::new(number, *size as usize, matches!(order, DatatypeByteOrder::BigEndian)).filter(|_| is_plain)
}

impl Array {
    fn rows(&self, bytes: &Arc<Bytes>) -> Result<Rows> {
        let file = File::open(bytes)?;
        let dataset = file.parsed.dataset(&self.name).map_err(damaged)?;
        match dataset.layout().map_err(damaged)? {
            Layout::Contiguous { address: Some(address), size } => {
                if size < arrays::byte_len(&self.shape, self.element.bytes) {
                    return Err(damaged("the array is shorter than its shape says"));
                }
                Rows::stored(bytes.clone(), address, self.element, &self.shape)
            }
            _ => Rows::stored(Arc::new(chunks::unpack(&file, &dataset, self)?), 0, self.element, &self.shape),
        }
    }
}
