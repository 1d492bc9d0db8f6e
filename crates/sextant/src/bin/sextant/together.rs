//! A command that the ranks of an MPI job do together, and for which rank 0 speaks.

use std::time::Duration;

use sextant_graph::Result;
use sextant_runtime::{Ranks, Seat};

use crate::terminal;

/// Without a launcher, it only runs the command.
pub fn execute(command: impl FnOnce() -> Result<()>) -> Result<()> {
    let ranks = Ranks::join().inspect_err(|_| {
        // One rank of a machine is enough to tell of its MPI, and the launcher then ends the others.
        if Seat::own().is_some_and(|seat| seat.local_rank > 0) {
            std::thread::sleep(Duration::from_secs(3));
        }
    })?;
    terminal::set_rank(ranks.rank());
    let Err(error) = command().map_err(|error| ranks.concede(error)) else { return Ok(()) };
    match ranks.rank() {
        0 => Err(error),
        _ if ranks.is_common(&error) => {
            terminal::set_failed();
            Ok(())
        }
        rank => Err(error.prefixed(format_args!("rank {rank}: "))),
    }
}
