//! Unpacks a chunked array into rows, in little memory.
//!
//! The chunks that share their rows are a *band*. h5py makes bands a fixed share of the array, with each sample spread
//! over hundreds of chunks. So a band's chunks are inflated to a temporary file, and rows are gathered from that a
//! block at a time. What is unusual (other filters, chunks that were never written) is left to the parser.

use std::io::Read;
use std::ops::Range;

use flate2::read::ZlibDecoder;
use hdf5_pure::Dataset;
use sextant_graph::{Result, limits, shape};

use super::Array;
use super::file::{Chunk, File, damaged};
use crate::sets::arrays::byte_len;
use crate::sets::bytes::{BLOCK_BYTES, Bytes, Spill};

const DEFLATE: u16 = 1;
const SHUFFLE: u16 = 2;

/// A little more than deflate can pack.
const MAX_RATIO: u64 = 1100;

struct Unpacker<'a> {
    file: &'a File,
    dataset: &'a Dataset,
    array: &'a Array,
    chunk: Vec<usize>,
    filters: Vec<u16>,
    rows: Spill,
    /// How many rows are written.
    done: usize,
}

pub(super) fn unpack(file: &File, dataset: &Dataset, array: &Array) -> Result<Bytes> {
    let chunk = dataset.chunk_shape().map_err(damaged)?;
    let (is_chunked, rank) = (chunk.is_some(), array.shape.len());
    let chunk: Vec<usize> = chunk.map_or(vec![1; rank], |chunk| chunk.iter().map(|&it| it as usize).collect());
    let allowance = file.bytes.len().saturating_mul(MAX_RATIO);
    let is_absurd = |shape: &[usize]| byte_len(shape, array.element.bytes) > allowance;
    if chunk.len() != rank || shape::checked_len(&chunk)? == 0 || is_absurd(&chunk) || is_absurd(&array.shape) {
        return Err(damaged(format_args!("it is too small for an array of {}", shape::text(&array.shape))));
    }
    let filters = dataset.filters();
    let is_usual = is_chunked && filters.iter().all(|filter| [DEFLATE, SHUFFLE].contains(filter));
    let mut unpacker = Unpacker { file, dataset, array, chunk, filters, rows: Spill::default(), done: 0 };
    if is_usual {
        let mut band: Vec<Chunk> = Vec::new();
        file.each_chunk(dataset, rank, &mut |chunk| {
            if band.last().is_some_and(|last| last.corner >= chunk.corner) || !unpacker.is_in_grid(&chunk) {
                return Err(damaged("the index of chunks makes no sense"));
            }
            if band.first().is_some_and(|first| first.corner[0] != chunk.corner[0]) {
                unpacker.band(&std::mem::take(&mut band))?;
            }
            band.push(chunk);
            Ok(())
        })?;
        unpacker.band(&band)?;
    }
    unpacker.parse_until(array.shape[0])?;
    unpacker.rows.finish()
}

impl Unpacker<'_> {
    fn row_bytes(&self) -> usize {
        shape::len(&self.array.shape[1..]) * self.array.element.bytes
    }

    fn is_in_grid(&self, chunk: &Chunk) -> bool {
        let fits = |((&at, &step), &extent): ((&u64, &usize), &usize)| at % step as u64 == 0 && at < extent as u64;
        chunk.corner.len() == self.chunk.len() && chunk.corner.iter().zip(&self.chunk).zip(&self.array.shape).all(fits)
    }

    /// Has the parser read the rows up to `end`: whole bands where they are small, since it unpacks whole chunks.
    fn parse_until(&mut self, end: usize) -> Result<()> {
        let most = (8 * BLOCK_BYTES / self.row_bytes()).max(1);
        let step = if self.chunk[0] <= most { most - most % self.chunk[0] } else { most };
        while self.done < end {
            let count = step.min(end - self.done);
            let rows = self.dataset.read_raw_rows(self.done as u64, count as u64).map_err(damaged)?;
            if rows.len() != count * self.row_bytes() {
                return Err(damaged("the array is shorter than its shape says"));
            }
            self.rows.write(&rows)?;
            self.done += count;
        }
        Ok(())
    }

    /// Writes a band's rows, unless it lacks a chunk.
    fn band(&mut self, band: &[Chunk]) -> Result<()> {
        let (sample, inner) = (&self.array.shape[1..], &self.chunk[1..]);
        if band.len() != sample.iter().zip(inner).map(|(extent, step)| extent.div_ceil(*step)).product::<usize>() {
            return Ok(());
        }
        let (is_whole, first) = (sample == inner, band[0].corner[0] as usize);
        self.parse_until(first)?;
        let count = self.chunk[0].min(self.array.shape[0] - first);
        self.done += count;
        if is_whole {
            return self.rows.write(&self.inflate(&band[0])?[..count * self.row_bytes()]);
        }
        let mut inflated = Spill::default();
        band.iter().try_for_each(|chunk| inflated.write(&self.inflate(chunk)?))?;
        let (inflated, step) = (inflated.finish()?, (BLOCK_BYTES / self.row_bytes()).max(1));
        (0..count).step_by(step).try_for_each(|row| self.gather(band, &inflated, row..count.min(row + step)))
    }

    /// Writes some rows of a band, from its chunks one after another in `inflated`.
    fn gather(&mut self, band: &[Chunk], inflated: &Bytes, rows: Range<usize>) -> Result<()> {
        let (sample, inner, item) = (&self.array.shape[1..], &self.chunk[1..], self.array.element.bytes);
        let (piece, strides, inner_strides) = (shape::len(inner) * item, shape::strides(sample), shape::strides(inner));
        let (mut block, last) = (limits::filled(rows.len() * self.row_bytes(), 0)?, inner.len() - 1);
        for (nth, chunk) in band.iter().enumerate() {
            let position = (nth as u64 * self.chunk[0] as u64 + rows.start as u64) * piece as u64;
            let pieces = inflated.read_vec(position, rows.len() * piece)?;
            let len = inner[last].min(sample[last] - chunk.corner[last + 1] as usize) * item;
            // Each line along the last axis, unless it lies beyond the array's edge.
            for from in (0..shape::len(inner)).step_by(inner[last]) {
                let place = |axis: usize| {
                    let at = chunk.corner[axis + 1] as usize + from / inner_strides[axis] % inner[axis];
                    (at < sample[axis]).then(|| at * strides[axis])
                };
                let Some(to) = (0..=last).map(place).sum::<Option<usize>>() else { continue };
                for (row, piece) in block.chunks_exact_mut(self.row_bytes()).zip(pieces.chunks_exact(piece)) {
                    row[to * item..][..len].copy_from_slice(&piece[from * item..][..len]);
                }
            }
        }
        self.rows.write(&block)
    }

    fn inflate(&self, chunk: &Chunk) -> Result<Vec<u8>> {
        let (item, count) = (self.array.element.bytes, shape::len(&self.chunk));
        let len = count.checked_mul(item).ok_or_else(|| damaged("a chunk is too large"))?;
        let mut bytes = self.file.bytes.read_vec(chunk.address, chunk.len.try_into().map_err(damaged)?)?;
        for (_, &filter) in self.filters.iter().enumerate().take(32).rev().filter(|it| chunk.skipped >> it.0 & 1 == 0) {
            let mut plain = limits::reserved(len.saturating_add(1))?;
            if filter == DEFLATE {
                // Reading past the end compares the checksum.
                ZlibDecoder::new(&bytes[..]).take(len as u64 + 1).read_to_end(&mut plain).map_err(damaged)?;
            } else if bytes.len() == len {
                (0..count).for_each(|value| plain.extend(bytes[value..].iter().step_by(count)));
            }
            bytes = plain;
        }
        if bytes.len() == len { Ok(bytes) } else { Err(damaged("a chunk has the wrong size")) }
    }
}
