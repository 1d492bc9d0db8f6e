//! Spreading the work of loading a model (compiling kernels, packing weights) over the host's cores.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};
use std::thread::Scope;

use sextant_graph::Result;

use crate::lock;

const MAX_THREADS: usize = 16;

/// The results in the items' order, or the first error. By default there is a thread for each core.
pub fn map<T: Sync, R: Send>(
    threads: Option<usize>,
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    // Finding the number reads several files.
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    let cores = threads.unwrap_or_else(|| *CORES).min(MAX_THREADS);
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
    let has_work = || next.load(Ordering::Relaxed) + 1 < items.len();
    std::thread::scope(|scope| relay(scope, cores.min(items.len()), &has_work, &worker));
    let mut results = std::mem::take(&mut *lock(&results));
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Works as the first of `threads`. Each starts the next while work is left, so a short job starts few.
fn relay<'s>(
    scope: &'s Scope<'s, '_>,
    threads: usize,
    has_work: &'s (dyn Fn() -> bool + Sync),
    worker: &'s (dyn Fn() + Sync),
) {
    if threads > 1 && has_work() {
        // A thread that cannot be started only leaves more for the others. Compilers want a main thread's stack.
        let builder = std::thread::Builder::new().stack_size(8 << 20);
        drop(builder.spawn_scoped(scope, move || relay(scope, threads - 1, has_work, worker)));
    }
    worker();
}
