//! The thread pool. Workers spin briefly between steps, then sleep.
//!
//! Each thread starts on its own stretch of a job's tasks, so it tends to meet the data that it wrote in the step
//! before, and then helps with the others' stretches. The leader waits only for workers that have joined the job, so
//! one that is asleep or descheduled holds nobody up.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::Thread;
use std::time::{Duration, Instant};

use crate::subnormals::Flushing;

const SPIN: Duration = Duration::from_micros(500);

/// Takes a task's index, and the index of the thread that runs it.
type Work<'a> = dyn Fn(usize, usize) + Sync + 'a;

/// Two cache lines of its own, because processors fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

struct Shared {
    /// Odd while a job is open. It only grows.
    epoch: Counter,
    /// The workers that may be reading `job`.
    joined: Counter,
    /// The next task of each thread's stretch.
    cursors: Vec<Counter>,
    /// The number of tasks, and the work.
    job: UnsafeCell<Option<(usize, &'static Work<'static>)>>,
    led: AtomicBool,
    stopped: AtomicBool,
}

// SAFETY: only the leader writes `job`, and only while the epoch is even and no worker has joined an odd one.
unsafe impl Sync for Shared {}

impl Shared {
    fn stretch_start(&self, thread: usize, tasks: usize) -> usize {
        (thread as u64 * tasks as u64).div_ceil(self.cursors.len() as u64) as usize
    }

    fn drain(&self, thread: usize, tasks: usize, work: &Work<'_>) {
        for owner in (thread..self.cursors.len()).chain(0..thread) {
            let (cursor, end) = (&self.cursors[owner].0, self.stretch_start(owner + 1, tasks));
            while cursor.load(Relaxed) < end {
                let task = cursor.fetch_add(1, Relaxed);
                if task < end {
                    work(task, thread);
                }
            }
        }
    }

    fn serve(&self, thread: usize) {
        let _flushing = Flushing::start();
        let (mut served, mut idle_since) = (0, Instant::now());
        while !self.stopped.load(Relaxed) {
            let open = (0..256).find_map(|_| {
                std::hint::spin_loop();
                Some(self.epoch.0.load(Relaxed)).filter(|&epoch| epoch % 2 == 1 && epoch != served)
            });
            if let Some(epoch) = open {
                self.joined.0.fetch_add(1, SeqCst);
                if self.epoch.0.load(SeqCst) == epoch {
                    // SAFETY: the job was still open after we joined, so the leader keeps it until we leave.
                    if let Some((tasks, work)) = unsafe { *self.job.get() } {
                        self.drain(thread, tasks, work);
                    }
                }
                self.joined.0.fetch_sub(1, Release);
                (served, idle_since) = (epoch, Instant::now());
            } else if self.led.load(Relaxed) || idle_since.elapsed() < SPIN {
                std::thread::yield_now();
            } else {
                std::thread::park();
                idle_since = Instant::now();
            }
        }
    }
}

pub struct Crew {
    shared: Arc<Shared>,
    workers: Vec<Thread>,
    process: u32,
}

impl Crew {
    /// A pool of `threads`, counting the caller. The others do the share of any that cannot be started.
    pub fn new(threads: usize) -> Self {
        let shared = Arc::new(Shared {
            epoch: Counter::default(),
            joined: Counter::default(),
            cursors: (0..threads).map(|_| Counter::default()).collect(),
            job: UnsafeCell::new(None),
            led: AtomicBool::new(false),
            stopped: AtomicBool::new(false),
        });
        let start = |thread: usize| {
            let (shared, builder) = (shared.clone(), std::thread::Builder::new().name(format!("sextant-{thread}")));
            builder.stack_size(512 << 10).spawn(move || shared.serve(thread)).ok().map(|handle| handle.thread().clone())
        };
        Self { workers: (1..threads).map_while(start).collect(), shared, process: std::process::id() }
    }

    pub fn threads(&self) -> usize {
        self.shared.cursors.len()
    }

    /// The workers for one run. The caller works alone if another thread has them, or after a `fork`, which leaves
    /// them behind.
    pub fn team(&self) -> Team<'_> {
        let free =
            !self.workers.is_empty() && self.process == std::process::id() && !self.shared.led.swap(true, Acquire);
        if free {
            self.workers.iter().for_each(Thread::unpark);
        }
        Team { shared: free.then_some(&self.shared), _flushing: Flushing::start() }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        self.workers.iter().for_each(Thread::unpark);
    }
}

/// The right to hand out jobs.
pub struct Team<'a> {
    shared: Option<&'a Shared>,
    _flushing: Flushing,
}

impl Team<'_> {
    /// Calls `work(task, thread)` once for each task. No two calls at one time have the same `thread`.
    pub fn run(&mut self, tasks: usize, work: &Work<'_>) {
        let Some(shared) = self.shared.filter(|_| tasks > 1) else { return (0..tasks).for_each(|task| work(task, 0)) };
        for (thread, cursor) in shared.cursors.iter().enumerate() {
            cursor.0.store(shared.stretch_start(thread, tasks), Relaxed);
        }
        // SAFETY: no job is open. `work` outlives its use, because `Open` waits for the workers, in a panic too.
        unsafe { *shared.job.get() = Some((tasks, std::mem::transmute::<&Work<'_>, &'static Work<'static>>(work))) };
        shared.epoch.0.fetch_add(1, SeqCst);
        let _open = Open(shared);
        shared.drain(0, tasks, work);
    }
}

impl Drop for Team<'_> {
    fn drop(&mut self) {
        if let Some(shared) = self.shared {
            shared.led.store(false, Release);
        }
    }
}

/// Closes the open job when dropped.
struct Open<'a>(&'a Shared);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.epoch.0.fetch_add(1, SeqCst);
        let mut spins = 0u32;
        while self.0.joined.0.load(SeqCst) != 0 {
            spins = spins.saturating_add(1);
            if spins < 2000 { std::hint::spin_loop() } else { std::thread::yield_now() }
        }
        // SAFETY: the job is closed, and every worker has left it.
        unsafe { *self.0.job.get() = None };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_while_callers_compete() {
        let crew = Crew::new(3);
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for tasks in (0..40).cycle().take(2000) {
                        let counts: Vec<AtomicUsize> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
                        crew.team().run(tasks, &|task, _| _ = counts[task].fetch_add(1, Relaxed));
                        assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
                    }
                });
            }
        });
    }
}
