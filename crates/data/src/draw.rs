//! Labelled boxes on an image.

use std::ops::Range;

use font8x8::{BASIC_FONTS, GREEK_FONTS, LATIN_FONTS, UnicodeFonts};
use sextant_graph::Result;

use crate::{Image, Region};

/// Light enough to carry black text.
const COLOURS: [[u8; 3]; 6] =
    [[255, 90, 90], [40, 230, 80], [70, 190, 255], [255, 210, 40], [240, 120, 255], [60, 235, 220]];

/// The side of a glyph, in dots.
const GLYPH: usize = 8;

/// A box to draw.
#[derive(Clone, Debug)]
pub struct Marker {
    /// It may reach beyond the image.
    pub region: Region,
    /// Chooses the colour.
    pub class: usize,
    /// Written above the box, or inside where there is no room above.
    pub text: String,
}

/// A copy of the image, upright if `exif`, with the markers on it. The first marker lies on top.
pub fn draw(image: &Image, exif: bool, markers: &[Marker]) -> Result<Image> {
    let mut canvas = image.oriented(exif)?.to_rgb()?;
    let (width, height) = (canvas.size.width, canvas.size.height);
    // The marks grow with the image, so that they can be read when it is shown whole.
    let dot = 1 + width.min(height) / 400;
    let line = 2 * dot;
    for marker in markers.iter().rev() {
        let colour = COLOURS[marker.class % COLOURS.len()];
        let place = |position: f32, extent: usize| (position.round() as usize).min(extent);
        let (left, right) = (place(marker.region.left, width), place(marker.region.right, width));
        let (top, bottom) = (place(marker.region.top, height), place(marker.region.bottom, height));
        fill(&mut canvas, left..right, top..top + line, colour);
        fill(&mut canvas, left..right, bottom.saturating_sub(line)..bottom, colour);
        fill(&mut canvas, left..left + line, top..bottom, colour);
        fill(&mut canvas, right.saturating_sub(line)..right, top..bottom, colour);

        let letters: Vec<char> = marker.text.chars().take(width / (GLYPH * dot)).collect();
        let (tag_width, tag_height) = ((letters.len() * GLYPH + 2) * dot, (GLYPH + 2) * dot);
        let (x, y) = (left.min(width.saturating_sub(tag_width)), top.checked_sub(tag_height).unwrap_or(top));
        fill(&mut canvas, x..x + tag_width, y..y + tag_height, colour);
        for (index, &letter) in letters.iter().enumerate() {
            for (column, row) in dots(letter) {
                let (x, y) = (x + (1 + index * GLYPH + column) * dot, y + (1 + row) * dot);
                fill(&mut canvas, x..x + dot, y..y + dot, [0; 3]);
            }
        }
    }
    Ok(canvas)
}

/// The column and row of each dot of a letter.
fn dots(letter: char) -> impl Iterator<Item = (usize, usize)> {
    let known = BASIC_FONTS.get(letter).or_else(|| LATIN_FONTS.get(letter)).or_else(|| GREEK_FONTS.get(letter));
    let rows = known.or_else(|| BASIC_FONTS.get('?')).unwrap_or_default();
    (0..GLYPH * GLYPH).map(|dot| (dot % GLYPH, dot / GLYPH)).filter(move |&(column, row)| rows[row] >> column & 1 == 1)
}

fn fill(canvas: &mut Image, columns: Range<usize>, rows: Range<usize>, colour: [u8; 3]) {
    let (pixels, _) = canvas.bytes.as_chunks_mut::<3>();
    for row in pixels.chunks_exact_mut(canvas.size.width).take(rows.end).skip(rows.start) {
        row.iter_mut().take(columns.end).skip(columns.start).for_each(|pixel| *pixel = colour);
    }
}
