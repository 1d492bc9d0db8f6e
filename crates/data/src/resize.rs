//! Resizing in the fixed-point arithmetic of Pillow and of OpenCV, so that the bytes are the same as theirs.
//!
//! Pillow 13 takes the columns first for some stretches, which moves a byte by 1 at most. Only the part that a crop
//! keeps is computed.

use std::ops::Range;

use sextant_graph::preprocessing::Interpolation;
use sextant_graph::{Result, limits};

use crate::{Image, Size};

/// One axis of a resize, and the outputs that are wanted.
pub(crate) struct Axis {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) kept: Range<usize>,
}

pub(crate) fn resize(image: &Image, columns: &Axis, rows: &Axis, interpolation: Interpolation) -> Result<Image> {
    let size = Size { width: columns.kept.len(), height: rows.kept.len() };
    let mut bytes = limits::reserved(size.checked_area("the resized image")? * image.channels)?;
    match interpolation {
        _ if (columns.from, rows.from) == (columns.to, rows.to) => {
            let span = columns.kept.start * image.channels..columns.kept.end * image.channels;
            rows.kept.clone().for_each(|row| bytes.extend_from_slice(&image.row(row)[span.clone()]));
        }
        Interpolation::Bilinear => antialiased(image, columns, rows, Filter::TRIANGLE, &mut bytes)?,
        Interpolation::Bicubic => antialiased(image, columns, rows, Filter::CUBIC, &mut bytes)?,
        Interpolation::BilinearAliased => aliased(image, columns, rows, &mut bytes),
    }
    Ok(Image::new(size, image.channels, bytes))
}

#[derive(Clone, Copy)]
struct Filter {
    reach: f64,
    /// The weight at a distance that is not negative.
    weight: fn(f64) -> f64,
}

impl Filter {
    const TRIANGLE: Self = Self { reach: 1.0, weight: |x| (1.0 - x).max(0.0) };

    /// Keys' cubic with a = -0.5.
    const CUBIC: Self = Self {
        reach: 2.0,
        weight: |x| match x {
            ..1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            ..2.0 => -0.5 * (((x - 5.0) * x + 8.0) * x - 4.0),
            _ => 0.0,
        },
    };
}

/// The fractional bits of an antialiasing weight.
const BITS: u32 = 22;
const HALF: i32 = 1 << (BITS - 1);

/// The run of inputs that make one output.
struct Taps {
    first: usize,
    weights: Vec<i32>,
}

fn taps(axis: &Axis, filter: Filter) -> Vec<Taps> {
    let step = axis.from as f64 / axis.to as f64;
    // When shrinking, the filter widens to cover every input: this is the antialiasing.
    let widening = step.max(1.0);
    let of_output = |output: usize| {
        let (centre, reach) = ((output as f64 + 0.5) * step, filter.reach * widening);
        let inputs = (centre - reach + 0.5) as usize..((centre + reach + 0.5) as usize).min(axis.from);
        let weight = |input: usize| (filter.weight)(((input as f64 - centre + 0.5) * widening.recip()).abs());
        let total: f64 = inputs.clone().map(weight).sum();
        let fixed = |input: usize| (weight(input) / total * f64::from(1 << BITS)).round() as i32;
        Taps { first: inputs.start, weights: inputs.map(fixed).collect() }
    };
    axis.kept.clone().map(of_output).collect()
}

fn to_byte(sum: i32) -> u8 {
    (sum >> BITS).clamp(0, 255) as u8
}

/// Along the rows, rounding to bytes, and then down the columns.
fn antialiased(image: &Image, columns: &Axis, rows: &Axis, filter: Filter, output: &mut Vec<u8>) -> Result<()> {
    let (across, down) = (taps(columns, filter), taps(rows, filter));
    let first_row = down.iter().map(|taps| taps.first).min().unwrap_or(0);
    let end_row = down.iter().map(|taps| taps.first + taps.weights.len()).max().unwrap_or(0);
    let between = Size { width: across.len(), height: end_row - first_row };
    let mut narrowed = limits::reserved(between.checked_area("the image halfway through resizing")? * image.channels)?;
    let filter_row = if image.channels == 1 { filter_row::<1> } else { filter_row::<3> };
    (first_row..end_row).for_each(|row| filter_row(image.row(row), &across, &mut narrowed));

    let mut sums = vec![0; across.len() * image.channels];
    for taps in &down {
        sums.fill(HALF);
        for (weight, row) in taps.weights.iter().zip(narrowed.chunks_exact(sums.len()).skip(taps.first - first_row)) {
            sums.iter_mut().zip(row).for_each(|(sum, &byte)| *sum += weight * i32::from(byte));
        }
        output.extend(sums.iter().copied().map(to_byte));
    }
    Ok(())
}

fn filter_row<const CHANNELS: usize>(row: &[u8], across: &[Taps], output: &mut Vec<u8>) {
    let (pixels, _) = row.as_chunks::<CHANNELS>();
    for taps in across {
        let mut sums = [HALF; CHANNELS];
        for (weight, pixel) in taps.weights.iter().zip(&pixels[taps.first..]) {
            sums.iter_mut().zip(pixel).for_each(|(sum, &byte)| *sum += weight * i32::from(byte));
        }
        output.extend(sums.map(to_byte));
    }
}

/// The two inputs around an output, with weights of 11 fractional bits.
fn neighbours(axis: &Axis, output: usize, whole_at_edges: bool) -> [(usize, i32); 2] {
    let step = (axis.to as f64 / axis.from as f64).recip();
    let mut position = ((output as f64 + 0.5) * step - 0.5) as f32;
    if whole_at_edges {
        position = position.clamp(0.0, (axis.from - 1) as f32);
    }
    let (before, fraction) = (position.floor(), position - position.floor());
    [(before, 1.0 - fraction), (before + 1.0, fraction)]
        .map(|(input, weight)| ((input as usize).min(axis.from - 1), (weight * 2048.0).round_ties_even() as i32))
}

/// The shifts drop the same bits as OpenCV's 16-bit vector code, which beyond the edge splits one row's weight in two
/// but not one column's.
fn aliased(image: &Image, columns: &Axis, rows: &Axis, output: &mut Vec<u8>) {
    let across: Vec<_> = columns.kept.clone().map(|column| neighbours(columns, column, true)).collect();
    for row in rows.kept.clone() {
        let down = neighbours(rows, row, false).map(|(row, weight)| (image.row(row), weight));
        for pair in &across {
            output.extend((0..image.channels).map(|channel| {
                let share = |&(row, weight): &(&[u8], i32)| {
                    let terms = pair.map(|(column, weight)| weight * i32::from(row[column * image.channels + channel]));
                    (((terms[0] + terms[1]) >> 4) * weight) >> 16
                };
                ((down.iter().map(share).sum::<i32>() + 2) >> 2).min(255) as u8
            }));
        }
    }
}
