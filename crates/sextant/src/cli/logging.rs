//! Shows the library's events on standard error.

use tracing::Level;

use crate::cli::terminal;
use crate::host::send_events_to;

/// Shows warnings and notes, and with `verbose` the debug events too.
pub fn install(verbose: bool) {
    send_events_to(if verbose { show_all } else { show_notes });
}

fn show_notes(level: Level, text: String) {
    if level <= Level::INFO {
        show_all(level, text);
    }
}

fn show_all(level: Level, text: String) {
    match level {
        Level::ERROR | Level::WARN => terminal::warning(&text),
        Level::INFO => terminal::note(text),
        _ => terminal::debug(&text),
    }
}
