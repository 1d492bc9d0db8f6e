//! The working memory of an instance. Its plans share it, so that a new size need not allocate, and so that it is
//! bounded by the runs that are under way at once and not by the sizes that have been seen.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use sextant_graph::Result;
use sextant_plan::{Device, Handle};

use crate::lock;

/// A plan takes no arena that is more than this many times its size, which it would keep alive.
const MAX_EXCESS: usize = 4;
/// Up to this many floats, a buffer for a further size is made larger than it need be, for the sizes to come.
const MAX_ROUNDED: usize = 1 << 25;

/// Buffers for one run at a time. It lives for as long as a workspace is recorded on it.
pub struct Arena {
    pub buffers: Vec<Handle>,
    lens: Vec<usize>,
    device: Arc<dyn Device>,
    is_lent: AtomicBool,
}

/// The right to run in an arena.
pub struct Loan(pub Arc<Arena>);

impl Loan {
    /// None while another run has it.
    pub fn of(arena: &Arc<Arena>) -> Option<Self> {
        (!arena.is_lent.swap(true, Ordering::Acquire)).then(|| Self(arena.clone()))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.is_lent.store(false, Ordering::Release);
    }
}

#[derive(Default)]
pub struct Arenas(Mutex<Vec<Weak<Arena>>>);

impl Arenas {
    /// The smallest idle arena that has a buffer of at least each of these lengths, or else a new one.
    pub fn lend(&self, device: &Arc<dyn Device>, lens: &[usize]) -> Result<Loan> {
        let mut all: Vec<Arc<Arena>> = {
            let mut known = lock(&self.0);
            known.retain(|arena| arena.strong_count() > 0);
            known.iter().filter_map(Weak::upgrade).filter(|arena| Arc::ptr_eq(&arena.device, device)).collect()
        };
        let total = |lens: &[usize]| lens.iter().fold(0, |sum: usize, &len| sum.saturating_add(len));
        let fits = |arena: &&Arc<Arena>| {
            let has_room = arena.lens.len() >= lens.len() && arena.lens.iter().zip(lens).all(|(held, len)| held >= len);
            has_room && total(&arena.lens) / MAX_EXCESS <= total(lens)
        };
        all.sort_by_key(|arena| total(&arena.lens));
        if let Some(loan) = all.iter().filter(fits).find_map(Loan::of) {
            return Ok(loan);
        }
        let is_further = all.iter().any(|arena| arena.lens != lens);
        let most = MAX_ROUNDED.min(device.describe().max_buffer_len / 2);
        let lens = Vec::from_iter(
            lens.iter().map(|&len| if is_further && len <= most { len.next_power_of_two() } else { len }),
        );
        let buffers = lens.iter().map(|&len| device.allocate(len)).collect::<Result<_>>()?;
        let arena = Arc::new(Arena { buffers, lens, device: device.clone(), is_lent: AtomicBool::new(true) });
        lock(&self.0).push(Arc::downgrade(&arena));
        Ok(Loan(arena))
    }
}
