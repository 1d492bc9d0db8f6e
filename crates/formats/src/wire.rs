//! The binary format of protocol buffers, read so that large fields are stepped over and never loaded.

use std::ops::Range;
use std::sync::Arc;

use sextant_graph::{Error, Result};

use crate::malformed;
use crate::source::{Source, cut_short};

const WINDOW: u64 = 4096;

/// A field's value. Whatever is not a varint is left in the file.
pub enum Value {
    Varint(u64),
    /// A number of 4 or 8 bytes.
    Fixed(Range<u64>),
    /// A string, a message or a packed list.
    Delimited(Range<u64>),
}

pub struct Wire {
    source: Arc<Source>,
    window: Vec<u8>,
    window_start: u64,
}

impl Wire {
    pub fn new(source: Arc<Source>) -> Self {
        Self { source, window: Vec::new(), window_start: 0 }
    }

    /// Takes the next field from the start of `rest`, which is what remains of a message.
    pub fn field(&mut self, rest: &mut Range<u64>) -> Result<Option<(u64, Value)>> {
        if rest.is_empty() {
            return Ok(None);
        }
        let (start, tag) = (rest.start, self.varint(rest)?);
        let value = match (tag >> 3, tag & 7) {
            (1.., 0) => Value::Varint(self.varint(rest)?),
            (1.., 1) => Value::Fixed(self.take(rest, 8)?),
            (1.., 5) => Value::Fixed(self.take(rest, 4)?),
            (1.., 2) => {
                let len = self.varint(rest)?;
                Value::Delimited(self.take(rest, len)?)
            }
            _ => return Err(damaged(start)),
        };
        Ok(Some((tag >> 3, value)))
    }

    /// Takes a varint from the start of `rest`.
    pub fn varint(&mut self, rest: &mut Range<u64>) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.take(rest, 1).and_then(|range| self.byte(range.start))?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(damaged(rest.start))
    }

    fn take(&self, rest: &mut Range<u64>, len: u64) -> Result<Range<u64>> {
        let (start, end) = (rest.start, rest.start.saturating_add(len));
        if end <= rest.end {
            rest.start = end;
            Ok(start..end)
        } else if rest.end == self.source.len() && len <= i32::MAX as u64 {
            Err(cut_short(format_args!("it has {} bytes, but its contents need at least {end}", rest.end)))
        } else {
            Err(damaged(start))
        }
    }

    /// A byte that lies within the file.
    pub fn byte(&mut self, position: u64) -> Result<u8> {
        if !(self.window_start..self.window_start + self.window.len() as u64).contains(&position) {
            self.window = self.source.read_vec(position, WINDOW.min(self.source.len() - position))?;
            self.window_start = position;
        }
        Ok(self.window[(position - self.window_start) as usize])
    }
}

/// The error for bytes that make no sense where they stand.
pub fn damaged(position: u64) -> Error {
    malformed(format!("the file is damaged near byte {position}, or is not of this kind"))
}
