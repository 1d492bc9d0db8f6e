//! `sextant worker`.

use std::io::{self, IsTerminal};
use std::time::Duration;

use sextant::internal;
use sextant_graph::{Error, Result};

use crate::cli::options::Globals;

pub fn execute(globals: &Globals) -> Result<()> {
    if io::stdin().is_terminal() || io::stdout().is_terminal() {
        let error = Error::invalid("a worker cannot speak through a terminal");
        return Err(
            error.with_help("another `sextant` starts it: sextant devices --remote 'ssh -T HOST sextant worker'")
        );
    }
    if globals.device.is_some() {
        return Err(Error::invalid("give --device to the command that starts a worker, and not to the worker"));
    }
    let own = internal::settings(&internal::with_own_worker(globals.local_options()))?;
    sextant_runtime::serve(io::stdin(), sextant_drivers::take_standard_output(), &own, || {
        // The main thread returns at once, unless a driver holds it.
        std::thread::sleep(Duration::from_secs(10));
        std::process::abort();
    })
}
