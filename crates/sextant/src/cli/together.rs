//! A command that the ranks of an MPI job do together, and for which rank 0 speaks.

use std::time::Duration;

use sextant_graph::Result;
use sextant_runtime::{Ranks, Seat};

use crate::cli::terminal;

/// Without a launcher, it only runs the command. That starts MPI, after it has set what signals do: some MPIs load
/// OpenCL drivers, which install handlers of their own.
pub fn execute(command: impl FnOnce() -> Result<()>) -> Result<()> {
    terminal::set_rank(sextant::rank());
    let Err(error) = command() else { return Ok(()) };
    let Ok(ranks) = Ranks::join() else {
        // One rank of a machine is enough to tell, and the launcher then ends the others.
        if Seat::own().is_some_and(|seat| seat.local_rank > 0) {
            std::thread::sleep(Duration::from_secs(3));
        }
        return Err(error);
    };
    match (ranks.concede(error), ranks.rank()) {
        (error, 0) => Err(error),
        (error, _) if ranks.is_common(&error) => {
            terminal::set_failed();
            Ok(())
        }
        (error, rank) => Err(error.prefixed(format_args!("rank {rank}: "))),
    }
}
