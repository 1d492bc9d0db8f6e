//! Which launches must wait for which, from the memory that they touch.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use sextant_plan::Handle;

/// Some floats of a buffer.
#[derive(Clone)]
pub struct Access {
    buffer: *const (),
    floats: Range<usize>,
    writes: bool,
}

impl Access {
    pub fn new(buffer: &Handle, start: usize, len: usize, writes: bool) -> Self {
        Self { buffer: Arc::as_ptr(buffer).cast(), floats: start..start.saturating_add(len), writes }
    }

    fn clashes(&self, other: &Self) -> bool {
        let overlaps = self.floats.start < other.floats.end && other.floats.start < self.floats.end;
        (self.writes || other.writes) && self.buffer == other.buffer && overlaps
    }
}

/// Beyond this many launches, working out the order would cost more than it gains.
const MAX_LAUNCHES: usize = 4096;

/// For each launch, the earlier ones that it must follow, first that with the longest chain before it. None of them
/// follows another.
pub fn needs(launches: &[Vec<Access>]) -> Vec<Vec<usize>> {
    if launches.len() > MAX_LAUNCHES {
        return (0..launches.len()).map(|index| Vec::from_iter(index.checked_sub(1))).collect();
    }
    // For each launch, a bit for each that has ended before it starts.
    let (mut ended, mut depths) = (Vec::<Vec<u64>>::new(), Vec::<usize>::new());
    let of_one = |(index, own): (usize, &Vec<Access>)| {
        let (mut bits, mut needs) = (vec![0u64; index.div_ceil(64)], Vec::new());
        for earlier in (0..index).rev() {
            let (word, bit) = (earlier / 64, 1 << (earlier % 64));
            if bits[word] & bit == 0 && launches[earlier].iter().any(|other| own.iter().any(|one| one.clashes(other))) {
                bits.iter_mut().zip(&ended[earlier]).for_each(|(bits, more)| *bits |= more);
                needs.push(earlier);
            }
        }
        needs.iter().for_each(|earlier| bits[earlier / 64] |= 1 << (earlier % 64));
        ended.push(bits);
        needs.sort_by_key(|&earlier| Reverse(depths[earlier]));
        depths.push(needs.first().map_or(0, |&earlier| depths[earlier] + 1));
        needs
    };
    launches.iter().enumerate().map(of_one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branches_part_and_join_and_reused_memory_waits_for_its_readers() {
        let (buffer, other): (Handle, Handle) = (Arc::new(0), Arc::new(1));
        let step = |from, len, to| vec![Access::new(&buffer, from, len, false), Access::new(&buffer, to, 10, true)];
        let apart = vec![Access::new(&other, 0, 100, true)];
        let launches = [step(90, 10, 0), step(0, 10, 10), step(0, 10, 20), apart, step(90, 10, 9), step(0, 30, 40)];
        assert_eq!(needs(&launches), [vec![], vec![0], vec![0], vec![], vec![2, 1], vec![4]]);
    }
}
