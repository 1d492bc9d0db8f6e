//! A process's place in an MPI job.

use sextant_runtime::Seat;

/// Which of the processes that `mpirun` started this is, from 0. Without a launcher it is 0.
///
/// Under `mpirun`, every [`Trainer`](crate::Trainer) trains together with those of the other ranks. All get the same
/// model, results and errors, and only rank 0 writes files, so a program needs this only to print once.
pub fn rank() -> usize {
    Seat::own().map_or(0, |seat| seat.rank)
}

/// How many processes `mpirun` started. Without a launcher it is 1.
pub fn ranks() -> usize {
    Seat::own().map_or(1, |seat| seat.ranks)
}
