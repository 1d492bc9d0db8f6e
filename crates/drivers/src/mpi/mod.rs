//! MPI: the three collective operations that training needs. All ranks must make the same calls in the same order.

mod binding;
mod seat;

use std::ffi::c_int;
use std::ptr::{self, null_mut};
use std::time::{Duration, Instant};

use sextant_graph::{Error, ErrorKind, Result, limits};

use crate::library::call;
use binding::{Binding, Handle, THREAD_SERIALIZED};
pub use seat::Seat;

/// The most elements in one call. MPI's own copies of so many stay in the cache.
const PIECE: usize = 1 << 18;
/// A rank that has waited for longer than this sleeps between its looks, and so leaves its core to the others.
const EAGER: Duration = Duration::from_millis(2);

/// The title of the library that would be used, and the variable that names another.
pub fn library() -> (Result<String>, &'static str) {
    let family = Seat::own().map_or(seat::Family::OpenMpi, |seat| seat.family);
    (Binding::find(family).map(|binding| binding.title), binding::VARIABLE)
}

/// All the processes of a job, in a communicator of our own.
pub struct Mpi {
    binding: Binding,
    group: Handle,
    ranks: usize,
    /// Whether we started it, and so must end it.
    is_ours: bool,
    allows_threads: bool,
}

impl Mpi {
    /// Starts MPI, unless the program has. A process may do this once.
    pub fn start(seat: Seat) -> Result<Self> {
        let binding = Binding::find(seat.family)?;
        binding.library.share_symbols();
        let (mut was_started, mut threads, mut group, mut rank, mut ranks) = (0, 0, 0, 0, 0);
        // SAFETY: each call writes one int or one handle, and MPI takes null for the program's arguments.
        unsafe {
            call!(binding, MPI_Initialized(&mut was_started))?;
            match was_started {
                0 => call!(binding, MPI_Init_thread(null_mut(), null_mut(), THREAD_SERIALIZED, &mut threads))?,
                _ => call!(binding, MPI_Query_thread(&mut threads))?,
            }
            call!(binding, MPI_Comm_dup(binding.constants.world, &mut group))?;
            call!(binding, MPI_Comm_set_errhandler(group, binding.constants.errors_return))?;
            call!(binding, MPI_Comm_rank(group, &mut rank))?;
            call!(binding, MPI_Comm_size(group, &mut ranks))?;
        }
        // With another MPI's launcher, each process would train alone and take itself for rank 0.
        if (rank as usize, ranks as usize) != (seat.rank, seat.ranks) {
            let message = format!("the launcher started {} ranks, but {} sees {ranks}", seat.ranks, binding.title);
            let help = format!("they are of different MPIs; set {} to the launcher's library", binding::VARIABLE);
            return Err(Error::new(ErrorKind::Device, message).with_help(help));
        }
        let allows_threads = threads >= THREAD_SERIALIZED;
        Ok(Self { binding, group, ranks: seat.ranks, is_ours: was_started == 0, allows_threads })
    }

    /// The library's name, version and path.
    pub fn title(&self) -> &str {
        &self.binding.title
    }

    /// Whether another thread than the first may make calls.
    pub fn allows_threads(&self) -> bool {
        self.allows_threads
    }

    /// Every rank's values, one rank after another.
    pub fn gather(&mut self, own: &[f64]) -> Result<Vec<f64>> {
        let Self { binding, group, .. } = self;
        let count = c_int::try_from(own.len()).map_err(|_| Error::new(ErrorKind::Limit, "too much to gather"))?;
        let mut all = limits::filled(own.len().saturating_mul(self.ranks), 0.0)?;
        let (own, kind, start) = (own.to_vec(), binding.constants.double, Instant::now());
        let (mut request, mut is_done, mut status) = (0, 0, [0; 8]);
        let (from, to) = (own.as_ptr().cast(), all.as_mut_ptr().cast());
        // SAFETY: `all` has room for each rank's values, and both vectors outlive the request. `status` holds any MPI's.
        let mut result =
            unsafe { call!(binding, MPI_Iallgather(from, count, kind, to, count, kind, *group, &mut request)) };
        while result.is_ok() {
            // SAFETY: as above.
            result = unsafe { call!(binding, MPI_Test(&mut request, &mut is_done, &mut status)) };
            match start.elapsed() {
                _ if is_done != 0 => return result.map(|()| all),
                waited if waited < EAGER => std::thread::yield_now(),
                waited => std::thread::sleep(waited.min(8 * EAGER) / 32),
            }
        }
        // The request may still be alive.
        std::mem::forget((own, all));
        result.map(|()| Vec::new())
    }

    /// Replaces each value by its sum over the ranks.
    pub fn sum(&mut self, values: &mut [f32]) -> Result<()> {
        let Self { binding, group, .. } = self;
        let (constants, in_place) = (&binding.constants, ptr::without_provenance(binding.constants.in_place));
        values.chunks_mut(PIECE).try_for_each(|piece| {
            let (to, count) = (piece.as_mut_ptr().cast(), piece.len() as c_int);
            // SAFETY: it reads and writes that many floats.
            unsafe { call!(binding, MPI_Allreduce(in_place, to, count, constants.float, constants.sum, *group)) }
        })
    }

    /// Replaces the bytes by those of the rank `root`.
    pub fn broadcast(&mut self, bytes: &mut [u8], root: usize) -> Result<()> {
        let Self { binding, group, .. } = self;
        bytes.chunks_mut(PIECE).try_for_each(|piece| {
            let (to, count) = (piece.as_mut_ptr().cast(), piece.len() as c_int);
            // SAFETY: it reads or writes that many bytes.
            unsafe { call!(binding, MPI_Bcast(to, count, binding.constants.byte, root as c_int, *group)) }
        })
    }

    /// Whether the program has ended MPI, after which no call may be made.
    pub fn has_ended(&self) -> bool {
        let mut flag = 0;
        // SAFETY: it writes one int, at any time.
        unsafe { (self.binding.functions().MPI_Finalized)(&mut flag) };
        flag != 0
    }

    /// Ends MPI if we started it, which waits for the other ranks.
    pub fn finish(self) {
        if self.is_ours {
            // SAFETY: MPI is started, and no call follows.
            unsafe { (self.binding.functions().MPI_Finalize)() };
        }
    }

    /// Has the process call `leave` as it exits, before MPI's own handlers.
    pub fn at_exit(&self, leave: extern "C" fn()) {
        unsafe extern "C" {
            safe fn atexit(handler: extern "C" fn()) -> c_int;
        }
        atexit(leave);
    }
}
