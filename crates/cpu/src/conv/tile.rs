//! The register tile that all dense products go through.
//!
//! A tile is `P` pixels by `N` vectors of output channels. For each term of the sum it loads `N` vectors of weights,
//! which lie one after another in a panel, and multiplies them by one broadcast input of each pixel.

use crate::routine::{Memory, share};
use crate::store::{Place, Store};
use crate::vector::{CACHE_LINE, Vector, by_size};

/// Each pixel takes a general register for its address.
const MAX_PIXELS: usize = 8;

/// Terms whose inputs lie side by side, at this offset from each pixel's own.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub offset: usize,
    pub len: usize,
}

/// The width of the panels for so many outputs, in floats: the widest, unless that leaves a last panel of one vector,
/// which would be limited by its loads.
pub fn panel_width<V: Vector>(outputs: usize) -> usize {
    let vectors = outputs.div_ceil(V::LANES);
    vectors.div_ceil(vectors.div_ceil(V::COLUMNS)) * V::LANES
}

/// The most pixels in a tile that is `width` floats across.
pub fn tile_pixels<V: Vector>(width: usize) -> usize {
    (V::SUMS / width.div_ceil(V::LANES)).min(MAX_PIXELS)
}

/// Some terms of the sums of some pixels, for one panel.
pub struct Product<'a> {
    /// The input that the places' `source` offsets count from.
    pub source: *const f32,
    pub places: &'a [Place],
    pub segments: &'a [Segment],
    /// `[term][channel]`, with the channels rounded up to whole vectors.
    pub weights: *const f32,
    /// The first output channel, and how many there are.
    pub channels: (usize, usize),
    /// `[pixel][channel]` likewise: where unfinished sums are kept.
    pub partial: *mut f32,
    /// The floats between its pixels.
    pub partial_stride: usize,
    /// Whether to go on from the sums in `partial`.
    pub resume: bool,
    /// Where the sums go if these are their last terms.
    pub finish: Option<(&'a Store, &'a Memory)>,
    /// The weights that will be needed next. The tiles share the work of fetching as many as they use now.
    pub upcoming: *const f32,
    /// What else the tiles fetch for later: live weights to pack, or inputs.
    pub wanted: Option<Stripes>,
}

/// Runs of floats at equal distances.
#[derive(Clone, Copy)]
pub struct Stripes {
    pub start: *const f32,
    pub count: usize,
    pub stride: usize,
    pub len: usize,
}

impl Stripes {
    /// One of `parts` shares.
    #[inline(always)]
    pub fn part(self, parts: usize, part: usize) -> Self {
        let stripes = share(self.count, parts, part);
        Self { start: self.start.wrapping_add(stripes.start * self.stride), count: stripes.len(), ..self }
    }

    /// Splits off the first `most`, or all that are left.
    #[inline(always)]
    fn take(&mut self, most: usize) -> Self {
        let first = Self { count: self.count.min(most), ..*self };
        (self.start, self.count) = (self.start.wrapping_add(first.count * self.stride), self.count - first.count);
        first
    }

    #[inline(always)]
    fn prefetch<V: Vector>(self) {
        for start in (0..self.count).map(|stripe| self.start.wrapping_add(stripe * self.stride)) {
            for line in (0..self.len + start.addr() / 4 % CACHE_LINE).step_by(CACHE_LINE) {
                V::prefetch(start.wrapping_add(line));
            }
        }
    }
}

impl Product<'_> {
    /// # Safety
    /// The processor has the instruction set, and every pointer covers what the fields say.
    #[inline(always)]
    pub unsafe fn run<V: Vector>(&self) {
        let columns = self.channels.1.div_ceil(V::LANES);
        let tiles = self.places.len().div_ceil(tile_pixels::<V>(self.channels.1));
        let pace = (columns * V::LANES).div_ceil(tiles).min(CACHE_LINE);
        let depth: usize = self.segments.iter().map(|segment| segment.len).sum();
        let (each, longer) = (self.places.len() / tiles, self.places.len() % tiles);
        let (mut pixel, mut ahead) = (0, self.upcoming);
        let mut wanted = self.wanted.map(|stripes| (stripes, stripes.count.div_ceil(tiles)));
        // Tiles of one size share a call, which would otherwise cost as much as ten terms of each.
        for (count, pixels) in [(longer, each + 1), (tiles - longer, each)] {
            if count == 0 {
                continue;
            }
            // SAFETY: passed on from the caller.
            unsafe {
                by_size!(
                    (columns, pixels), |P, N| for _ in 0..count {
                        if let Some((stripes, per_tile)) = &mut wanted {
                            stripes.take(*per_tile).prefetch::<V>();
                        }
                        self.tile::<V, P, N>(pixel, (ahead, pace));
                        (pixel, ahead) = (pixel + P, ahead.wrapping_add(depth * pace));
                    },
                    1: 1 2 3 4 5 6 7 8; 2: 1 2 3 4 5 6 7 8; 3: 1 2 3 4 5 6 7 8; 4: 1 2 3 4 5 6;
                )
            }
        }
    }

    #[inline(always)]
    unsafe fn tile<V: Vector, const P: usize, const N: usize>(
        &self,
        first: usize,
        (mut ahead, pace): (*const f32, usize),
    ) {
        // SAFETY: passed on from the caller; `first + P` pixels exist.
        unsafe {
            let (places, partial) =
                (self.places.as_ptr().add(first), self.partial.wrapping_add(first * self.partial_stride));
            if let Some((store, memory)) = self.finish {
                store.prefetch::<V>(memory, std::slice::from_raw_parts(places, P), (self.channels.0, N * V::LANES));
            }
            let mut sums = [[V::splat(0.0); N]; P];
            if self.resume {
                for row in 0..P {
                    for column in 0..N {
                        sums[row][column] = V::load(partial.add(row * self.partial_stride + column * V::LANES));
                    }
                }
            }
            let mut weights = self.weights;
            for segment in self.segments {
                let mut inputs = [self.source; P];
                for row in 0..P {
                    inputs[row] = self.source.add((*places.add(row)).source + segment.offset);
                }
                if V::add_terms(&mut sums, inputs, weights, segment.len) {
                    weights = weights.add(segment.len * N * V::LANES);
                    continue;
                }
                macro_rules! term {
                    ($term:expr) => {
                        let mut factors = [V::splat(0.0); N];
                        for column in 0..N {
                            factors[column] = V::load(weights.add(column * V::LANES));
                        }
                        if P <= 3 {
                            // So few pixels that the weights stream straight from memory.
                            for line in 0..(N * V::LANES).div_ceil(CACHE_LINE) {
                                V::prefetch(weights.wrapping_add(1024 + line * CACHE_LINE));
                            }
                        }
                        for row in 0..P {
                            let input = V::splat(*inputs[row].add($term));
                            for column in 0..N {
                                sums[row][column] = input.mul_add(factors[column], sums[row][column]);
                            }
                        }
                        weights = weights.add(N * V::LANES);
                    };
                }
                let mut done = 0;
                while P > 3 && pace <= CACHE_LINE / 4 && done + 4 <= segment.len {
                    V::prefetch(ahead);
                    ahead = ahead.wrapping_add(4 * pace);
                    for term in 0..4 {
                        term!(done + term);
                    }
                    done += 4;
                }
                for term in done..segment.len {
                    if P > 3 {
                        V::prefetch(ahead);
                        ahead = ahead.wrapping_add(pace);
                    }
                    term!(term);
                }
            }
            if let Some((store, memory)) = self.finish {
                return store.write::<V, P, N>(memory, sums, places, self.channels);
            }
            let stride = self.partial_stride;
            for row in 0..P {
                for column in 0..N {
                    sums[row][column].store(partial.add(row * stride + column * V::LANES));
                }
            }
        }
    }
}
