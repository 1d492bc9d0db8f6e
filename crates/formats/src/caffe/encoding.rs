//! Binary messages of protocol buffers, put together so that weights are read only as they are written.

use std::io::{BufWriter, Write};
use std::path::Path;

use sextant_graph::{Error, ErrorKind, Result, Weight, shape};

use crate::whole::write_values;
use crate::write_whole;

enum Piece {
    Bytes(Vec<u8>),
    Values(Weight),
}

/// A message. Each method appends the field with this number.
#[derive(Default)]
pub struct Encoding {
    pieces: Vec<Piece>,
    len: u64,
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

impl Encoding {
    /// A `BlobProto`.
    pub fn blob(weight: &Weight) -> Self {
        let (mut blob, extents) = (Self::default(), weight.shape());
        let values = Self { pieces: vec![Piece::Values(weight.clone())], len: 4 * shape::len(extents) as u64 };
        blob.message(5, values);
        // As Caffe does; OpenCV cannot read an empty `shape`.
        if extents.is_empty() {
            return blob;
        }
        let mut stated = Self::default();
        stated.bytes(1, extents.iter().flat_map(|&extent| varint(extent as u64)).collect::<Vec<_>>());
        blob.message(7, stated);
        blob
    }

    fn raw(&mut self, bytes: Vec<u8>) {
        self.len += bytes.len() as u64;
        self.pieces.push(Piece::Bytes(bytes));
    }

    pub fn number(&mut self, field: u64, value: u64) {
        self.raw([varint(field << 3), varint(value)].concat());
    }

    pub fn bytes(&mut self, field: u64, bytes: impl Into<Vec<u8>>) {
        let mut inner = Self::default();
        inner.raw(bytes.into());
        self.message(field, inner);
    }

    pub fn message(&mut self, field: u64, inner: Self) {
        self.raw([varint(field << 3 | 2), varint(inner.len)].concat());
        self.len += inner.len;
        self.pieces.extend(inner.pieces);
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        if self.len > i32::MAX as u64 {
            let message = format!("it would have {} MiB, and Caffe's files end at 2 GiB", self.len >> 20);
            return Err(Error::new(ErrorKind::Limit, message).in_file(path).with_help("write a .sextant file"));
        }
        write_whole(path, |file| {
            let mut file = BufWriter::new(file);
            self.pieces.iter().try_for_each(|piece| match piece {
                Piece::Bytes(bytes) => file.write_all(bytes),
                Piece::Values(weight) => write_values(weight, |bytes| file.write_all(bytes)),
            })?;
            file.flush()
        })
    }
}
