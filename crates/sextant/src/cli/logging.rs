//! Shows the library's events on standard error.

use std::fmt::{Debug, Write};

use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber, span};

use crate::cli::terminal;

/// Shows warnings and notes, and with `verbose` the debug events too.
pub fn install(verbose: bool) {
    // This fails only where there is a subscriber already.
    let _ = tracing::subscriber::set_global_default(Printer(if verbose { Level::DEBUG } else { Level::INFO }));
}

struct Printer(Level);

impl Subscriber for Printer {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= self.0
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        match *event.metadata().level() {
            Level::ERROR | Level::WARN => terminal::warning(&text),
            Level::INFO => terminal::note(text),
            _ => terminal::debug(&text),
        }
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
