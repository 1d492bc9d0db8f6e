//! Spreading the work of loading a model (compiling kernels, packing weights) over the host's cores.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use sextant_graph::Result;

use crate::lock;

/// The results in the items' order, or the first error.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    static CORES: OnceLock<usize> = OnceLock::new();
    let cores = *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from).min(16));
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::with_capacity(items.len())));
    let worker = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            let result = work(item);
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            lock(&results).push((index, result));
        }
    };
    std::thread::scope(|scope| {
        // A thread that cannot be started only leaves more for the others. Compilers want a main thread's stack.
        for _ in 1..cores.min(items.len()) {
            drop(std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, worker));
        }
        worker();
    });
    let mut results = std::mem::take(&mut *lock(&results));
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
