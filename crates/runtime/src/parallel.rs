//! Spreading the work of loading a model (compiling kernels, packing weights) over the host's cores.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use sextant_graph::Result;

use crate::lock;

const MAX_THREADS: usize = 16;

/// The results in the items' order, or the first error. By default there is a thread for each core.
pub fn map<T: Sync, R: Send>(
    threads: Option<usize>,
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let cores = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)).min(MAX_THREADS);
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
