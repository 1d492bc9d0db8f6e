//! TIFF files with a palette, which the decoder refuses. Their indices are decoded as grey, and looked up here.

use sextant_graph::{Result, limits};

use crate::Image;

const PHOTOMETRIC_TAG: usize = 262;
const COLOUR_MAP_TAG: usize = 320;
const PHOTOMETRIC_PALETTE: usize = 3;

/// The colour of each 8-bit index.
pub(crate) struct Palette(Vec<[u8; 3]>);

impl Palette {
    pub(crate) fn apply(&self, indices: &Image) -> Result<Image> {
        let mut bytes = limits::reserved(3 * indices.bytes.len() / indices.channels)?;
        bytes.extend(indices.bytes.iter().step_by(indices.channels).flat_map(|&index| self.0[usize::from(index)]));
        Ok(Image { size: indices.size, channels: 3, bytes, orientation: indices.orientation })
    }
}

/// If the file is a TIFF with a palette of 256 colours, a copy that claims to be grey, and the palette.
pub(crate) fn as_grey(file: &[u8]) -> Result<Option<(Vec<u8>, Palette)>> {
    let Some((photometric, palette)) = find_palette(file) else { return Ok(None) };
    let mut copy = limits::collected(file.iter().copied())?;
    // Of the value's two bytes, in either order, the one that held 3 now holds 1: "black is zero".
    copy[photometric..][..2].iter_mut().for_each(|byte| *byte &= 1);
    Ok(Some((copy, palette)))
}

/// The position of the first image's photometric value, and its palette.
fn find_palette(file: &[u8]) -> Option<(usize, Palette)> {
    let big_endian = match file.get(..4)? {
        b"MM\0*" => true,
        b"II*\0" => false,
        _ => return None,
    };
    let number = |start: usize, len: usize| {
        let (bytes, shift_in) = (file.get(start..)?.get(..len)?, |sum: usize, &byte: &u8| sum << 8 | usize::from(byte));
        Some(if big_endian { bytes.iter().fold(0, shift_in) } else { bytes.iter().rfold(0, shift_in) })
    };
    // A directory is a count, then entries of a tag (2 bytes), a type (2), a count (4) and a value or its offset (4).
    let directory = number(4, 4)?;
    let entries = (0..number(directory, 2)?).map(|index| directory + 2 + 12 * index);
    let entry = |tag: usize| entries.clone().find(|&entry| number(entry, 2) == Some(tag));
    let (photometric, map) = (entry(PHOTOMETRIC_TAG)? + 8, entry(COLOUR_MAP_TAG)?);
    if number(photometric, 2)? != PHOTOMETRIC_PALETTE || number(map + 4, 4)? != 3 * 256 {
        return None;
    }
    // All the reds, then the greens, then the blues, in 16 bits.
    let start = number(map + 8, 4)?;
    let level = |index: usize| Some((number(start.checked_add(2 * index)?, 2)? >> 8) as u8);
    let colours = (0..256).map(|index| Some([level(index)?, level(256 + index)?, level(512 + index)?]));
    Some((photometric, Palette(colours.collect::<Option<_>>()?)))
}
