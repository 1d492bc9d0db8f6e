//! The paths through one sample's label.
//!
//! Pair `i` is two states: the blank before entry `i`, and that entry. The last pair has only its blank. The way forward
//! sums the probabilities of the paths into each state, and keeps the share of each sum that came from the state before.
//! The way back hands the certainty of the end down those shares, which gives the probability of each state in each
//! frame. Those add up to 1, so plain floats hold them.

use std::marker::PhantomData;

use super::softmax::{Normaliser, total};
use super::wide::Wide;
use crate::vector::{MAX_LANES, Vector};

/// The rows of scratch memory, each with a float for each pair. Mantissas have their exponents in the next row.
#[derive(Clone, Copy)]
enum Row {
    Blanks = 0,
    Entries = 2,
    /// One frame's logits on the way forward, and the entries' probabilities on the way back.
    Columns = 4,
    /// 1 where an entry repeats the one before, so that no path skips the blank between them.
    Repeats,
    /// On the way back, what each pair hands to the entry of the pair before.
    Handed,
    /// Two for each frame and for the end: the shares of the blanks and of the entries.
    Shares,
}

/// One sample's way through its frames, in memory of its own.
pub struct Lattice<'a, V> {
    label: &'a [f32],
    blank: usize,
    /// In whole vectors.
    pairs: usize,
    scratch: *mut f32,
    keeps_shares: bool,
    vector: PhantomData<V>,
}

/// The floats between rows. Each has a margin before it, for the neighbours of the first and the last pair.
fn stride(pairs: usize) -> usize {
    pairs.next_multiple_of(MAX_LANES) + MAX_LANES
}

/// The floats for a label of up to `longest`, with shares for so many steps.
pub fn scratch(longest: usize, steps: usize) -> usize {
    stride(longest + 1).saturating_mul(steps.saturating_mul(2).saturating_add(Row::Shares as usize + 1))
}

impl<'a, V: Vector> Lattice<'a, V> {
    /// Before the first frame, where every path is in the first blank.
    ///
    /// # Safety
    /// The processor has the instruction set. The lattice has the [`scratch`] for its label and its steps to itself.
    #[inline(always)]
    pub unsafe fn new(label: &'a [f32], blank: usize, scratch: *mut f32, keeps_shares: bool) -> Self {
        let pairs = (label.len() + 1).next_multiple_of(V::LANES);
        let lattice = Self { label, blank, pairs, scratch, keeps_shares, vector: PhantomData };
        for (row, value) in [(Row::Blanks, 1.0), (Row::Entries, 1.0), (Row::Columns, f32::NEG_INFINITY)] {
            lattice.fill(row, 0, value);
        }
        lattice.fill(Row::Blanks, 1, f32::NEG_INFINITY);
        lattice.fill(Row::Entries, 1, f32::NEG_INFINITY);
        lattice.fill(Row::Repeats, 0, 0.0);
        // SAFETY: a row has a float for each pair.
        unsafe {
            *lattice.row(Row::Blanks, 1) = 0.0;
            for pair in 1..label.len() {
                *lattice.row(Row::Repeats, 0).add(pair) = f32::from(label[pair] == label[pair - 1]);
            }
        }
        lattice
    }

    /// The first pair of the row that is `further` rows after this one.
    #[inline(always)]
    fn row(&self, row: Row, further: usize) -> *mut f32 {
        self.scratch.wrapping_add((row as usize + further) * stride(self.pairs) + MAX_LANES)
    }

    /// With its margin.
    #[inline(always)]
    fn fill(&self, row: Row, further: usize, value: f32) {
        // SAFETY: `new` was promised the rows before the shares, and nothing else points into them.
        unsafe { std::slice::from_raw_parts_mut(self.row(row, further).sub(MAX_LANES), stride(self.pairs)).fill(value) }
    }

    #[inline(always)]
    unsafe fn load(&self, row: Row, pair: isize) -> Wide<V> {
        let (mantissa, exponent) = (self.row(row, 0), self.row(row, 1));
        // SAFETY: passed on from the caller.
        unsafe { Wide { mantissa: V::load(mantissa.offset(pair)), exponent: V::load(exponent.offset(pair)) } }
    }

    #[inline(always)]
    unsafe fn store(&self, row: Row, pair: usize, sums: Wide<V>) {
        // SAFETY: passed on from the caller.
        unsafe {
            sums.mantissa.store(self.row(row, 0).add(pair));
            sums.exponent.store(self.row(row, 1).add(pair));
        }
    }

    /// Moves every path on, into the blank with this logit or an entry with its logit in [`Row::Columns`].
    #[inline(always)]
    unsafe fn step(&self, step: usize, blank_logit: f32, normaliser: Normaliser) {
        // SAFETY: the caller vouches for the step; the pair before the first is in the margin.
        unsafe {
            let (top, scale, zero) = (V::splat(normaliser.top), V::splat(normaliser.scale), V::splat(0.0));
            let blank_factor = Wide::exp(V::splat(blank_logit).sub(top));
            // From the last pair, because each reads the one before as it was.
            for vector in (0..self.pairs / V::LANES).rev() {
                let pair = vector * V::LANES;
                let (blank, entry) = (self.load(Row::Blanks, pair as isize), self.load(Row::Entries, pair as isize));
                let (into_blank, blank_share) = blank.add(self.load(Row::Entries, pair as isize - 1));
                let repeats = V::load(self.row(Row::Repeats, 0).add(pair));
                let (into_entry, entry_share) = entry.add(Wide {
                    mantissa: repeats.if_equal(zero, into_blank.mantissa, blank.mantissa),
                    exponent: repeats.if_equal(zero, into_blank.exponent, blank.exponent),
                });
                let factor = Wide::exp(V::load(self.row(Row::Columns, 0).add(pair)).sub(top));
                self.store(Row::Blanks, pair, into_blank.mul(blank_factor, scale));
                self.store(Row::Entries, pair, into_entry.mul(factor, scale));
                if self.keeps_shares {
                    blank_share.store(self.row(Row::Shares, 2 * step).add(pair));
                    entry_share.store(self.row(Row::Shares, 2 * step + 1).add(pair));
                }
            }
        }
    }

    /// Takes in the next frame.
    ///
    /// # Safety
    /// `logits` has the blank and each class of the label, and the frame is one of the steps of the scratch.
    #[inline(always)]
    pub unsafe fn advance(&self, frame: usize, logits: *const f32, normaliser: Normaliser) {
        // SAFETY: passed on from the caller.
        unsafe {
            for (pair, &class) in self.label.iter().enumerate() {
                *self.row(Row::Columns, 0).add(pair) = *logits.add(class.to_int_unchecked::<isize>() as usize);
            }
            self.step(frame, *logits.add(self.blank), normaliser);
        }
    }

    /// The loss. One more step, of a certain blank, brings both ends of the paths into the last blank.
    ///
    /// # Safety
    /// The scratch has one step more than `frames`.
    #[inline(always)]
    pub unsafe fn finish(&self, frames: usize) -> f32 {
        self.fill(Row::Columns, 0, f32::NEG_INFINITY);
        // SAFETY: passed on from the caller.
        let [mantissa, exponent] = unsafe {
            self.step(frames, 0.0, Normaliser { top: 0.0, scale: 1.0 });
            [0, 1].map(|part| f64::from(*self.row(Row::Blanks, part).add(self.label.len())))
        };
        (0.0 - mantissa.ln() - exponent * std::f64::consts::LN_2) as f32
    }

    /// Whether the last frame's logit for the blank or for an entry was NaN or infinity.
    #[inline(always)]
    pub fn met_fault(&self, blank_logit: f32) -> bool {
        // SAFETY: `new` was promised this row, and `advance` has ended its writes.
        let logits = unsafe { std::slice::from_raw_parts(self.row(Row::Columns, 0), self.label.len()) };
        !logits.iter().fold(blank_logit < f32::INFINITY, |is_sound, &logit| is_sound & (logit < f32::INFINITY))
    }

    /// Starts the way back, after [`Self::finish`]. The probabilities on it are multiplied by `factor`.
    ///
    /// # Safety
    /// As for [`Self::finish`], and the lattice keeps its shares.
    #[inline(always)]
    pub unsafe fn turn(&self, frames: usize, factor: f32) {
        for row in [Row::Blanks, Row::Entries, Row::Handed] {
            self.fill(row, 0, 0.0);
        }
        // SAFETY: passed on from the caller.
        unsafe {
            *self.row(Row::Handed, 0).add(self.pairs) = 0.0;
            *self.row(Row::Blanks, 0).add(self.label.len()) = factor;
            self.step_back(frames);
        }
    }

    /// Leaves the probabilities of the entries at this step in [`Row::Columns`], and returns that of the blank.
    #[inline(always)]
    unsafe fn step_back(&self, step: usize) -> f32 {
        let [blanks, entries, handed] = [Row::Blanks, Row::Entries, Row::Handed].map(|row| self.row(row, 0));
        // SAFETY: the caller vouches for the step; the pair after the last is in the row or in the next margin.
        unsafe {
            let mut all_blanks = V::splat(0.0);
            for pair in (0..self.pairs).step_by(V::LANES) {
                let blank = V::load(blanks.add(pair));
                let entry = V::load(entries.add(pair)).add(V::load(handed.add(pair + 1)));
                entry.store(self.row(Row::Columns, 0).add(pair));
                all_blanks = all_blanks.add(blank);
                let entered = entry.mul(V::load(self.row(Row::Shares, 2 * step + 1).add(pair)));
                let from_blank = entered.mul(V::load(self.row(Row::Repeats, 0).add(pair)));
                let from_either = blank.add(entered.sub(from_blank));
                let from_before = from_either.mul(V::load(self.row(Row::Shares, 2 * step).add(pair)));
                from_either.sub(from_before).add(from_blank).store(blanks.add(pair));
                entry.sub(entered).store(entries.add(pair));
                from_before.store(handed.add(pair));
            }
            total(all_blanks)
        }
    }

    /// Takes from each class of a frame the probability that the path is in it. Frames come from the last to the first.
    ///
    /// # Safety
    /// As for [`Self::advance`], with `gradient` for the logits, and the lattice has turned.
    #[inline(always)]
    pub unsafe fn retreat(&self, frame: usize, gradient: *mut f32) {
        // SAFETY: passed on from the caller.
        unsafe {
            *gradient.add(self.blank) -= self.step_back(frame);
            for (pair, &class) in self.label.iter().enumerate() {
                *gradient.add(class.to_int_unchecked::<isize>() as usize) -= *self.row(Row::Columns, 0).add(pair);
            }
        }
    }

    /// Asks for the classes of a frame that the lattice will need.
    #[inline(always)]
    pub fn prefetch(&self, frame: *const f32) {
        V::prefetch(frame.wrapping_add(self.blank));
        for &class in self.label {
            V::prefetch(frame.wrapping_add(class as u32 as usize));
        }
    }
}
