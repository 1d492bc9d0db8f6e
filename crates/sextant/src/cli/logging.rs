//! Shows the library's events on standard error.

use std::fmt::{Debug, Write};
use std::sync::{PoisonError, RwLock};

use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber, span};

use crate::cli::terminal;

/// A process's subscriber is set for good, and an interpreter has set it before it hosts the command.
static SINK: RwLock<fn(Level, String)> = RwLock::new(show_notes);

/// Shows warnings and notes, and with `verbose` the debug events too.
pub fn install(verbose: bool) {
    send_events_to(if verbose { show_all } else { show_notes });
}

/// Gives `sink` the text of each event from now on, on the thread that raised it.
pub fn send_events_to(sink: fn(Level, String)) {
    *SINK.write().unwrap_or_else(PoisonError::into_inner) = sink;
    // This fails only where there is a subscriber already.
    let _ = tracing::subscriber::set_global_default(Printer);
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

struct Printer;

impl Subscriber for Printer {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::DEBUG
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        SINK.read().unwrap_or_else(PoisonError::into_inner)(*event.metadata().level(), text);
    }

    // No span is enabled, so there is nothing to keep.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
