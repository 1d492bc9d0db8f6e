//! Caffe's `Datum`, a protocol buffer that holds one sample.

use sextant_graph::{Error, Result};

use crate::sets::malformed;

#[derive(Default)]
pub(super) struct Datum<'b> {
    /// Channels, height and width.
    pub(super) shape: [usize; 3],
    pub(super) data: &'b [u8],
    pub(super) label: i32,
    /// Whether `data` is a picture file.
    pub(super) encoded: bool,
}

impl<'b> Datum<'b> {
    /// Its `float_data` is appended to `floats`.
    pub(super) fn parse(mut rest: &'b [u8], floats: &mut Vec<f32>) -> Result<Self> {
        let mut datum = Self::default();
        while !rest.is_empty() {
            datum.take_field(&mut rest, floats).ok_or_else(not_a_datum)?;
        }
        if datum.data.is_empty() && floats.is_empty() { Err(not_a_datum()) } else { Ok(datum) }
    }

    fn take_field(&mut self, rest: &mut &'b [u8], floats: &mut Vec<f32>) -> Option<()> {
        let tag = take_varint(rest)?;
        let len = match tag & 7 {
            0 => {
                match (tag >> 3, take_varint(rest)?) {
                    (field @ 1..=3, extent) => self.shape[field as usize - 1] = extent.try_into().ok()?,
                    (5, label) => self.label = label as i32,
                    (7, encoded) => self.encoded = encoded != 0,
                    _ => {}
                }
                return Some(());
            }
            1 => 8,
            2 => take_varint(rest)?.try_into().ok()?,
            5 => 4,
            _ => return None,
        };
        match (tag >> 3, rest.split_off(..len)?) {
            (4, bytes) => self.data = bytes,
            (6, bytes) => floats.extend(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes)),
            // As in the `AnnotatedDatum` of SSD, whose first field is a message.
            (0..=7, _) => return None,
            _ => {}
        }
        Some(())
    }
}

fn take_varint(rest: &mut &[u8]) -> Option<u64> {
    let last = rest.iter().take(10).position(|&byte| byte < 0x80)?;
    Some(rest.split_off(..=last)?.iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f)))
}

fn not_a_datum() -> Error {
    malformed("the value is damaged, or is not a Caffe Datum")
}
