//! Which sample each draw takes, and its random bits: pure functions of the seed, with no table.

/// Enough for the orders of even a few samples to be evenly spread.
const ROUNDS: u64 = 6;
const MIN_HALF_BITS: u32 = 3;

/// An endless run of draws, in which each `len` in turn take every sample once.
#[derive(Clone, Copy)]
pub struct Order {
    /// The samples, of which there is at least one.
    pub len: u64,
    /// Decides the order and the bits.
    pub seed: u64,
    /// Whether each epoch has an order of its own.
    pub shuffle: bool,
}

impl Order {
    /// A Feistel network permutes the numbers below a power of four. Applying it again until the result is below
    /// `len` permutes those, in under four goes on average.
    pub fn index(self, draw: u64) -> usize {
        let mut index = draw % self.len;
        if !self.shuffle {
            return index as usize;
        }
        let key = hash(hash(self.seed, 0), draw / self.len);
        let half = (u64::BITS - (self.len - 1).leading_zeros()).div_ceil(2).max(MIN_HALF_BITS);
        let mask = (1 << half) - 1;
        loop {
            let round = |(left, right): (u64, u64), round| (right, left ^ (hash(key, right * ROUNDS + round) & mask));
            let (left, right) = (0..ROUNDS).fold((index >> half, index & mask), round);
            index = left << half | right;
            if index < self.len {
                return index as usize;
            }
        }
    }

    /// The bits that augment a draw.
    pub fn chance(self, draw: u64) -> u64 {
        hash(hash(self.seed, 1), draw)
    }
}

/// MurmurHash3's finaliser, over a counter. Checkpoints rely on these bits never changing.
pub fn hash(key: u64, counter: u64) -> u64 {
    let start = key.wrapping_add(counter.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let stir = |bits: u64, factor: u64| (bits ^ (bits >> 33)).wrapping_mul(factor);
    [0xff51_afd7_ed55_8ccd, 0xc4ce_b9fe_1a85_ec53, 1].into_iter().fold(start, stir)
}
