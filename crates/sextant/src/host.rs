//! What the command, the Python package and the C library tell the library about themselves. It is no part of the
//! API, and changes without notice.

use std::fmt::{Debug, Write};
use std::sync::{PoisonError, RwLock};

pub use sextant_graph::Interface;
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber, span};

/// A process's subscriber is set for good, and an interpreter has set it before it hosts the command.
static SINK: RwLock<fn(Level, String)> = RwLock::new(|_, _| {});

/// Gives `sink` the text of each event from now on, on the thread that raised it.
pub fn send_events_to(sink: fn(Level, String)) {
    *SINK.write().unwrap_or_else(PoisonError::into_inner) = sink;
    // This fails only where there is a subscriber already.
    let _ = tracing::subscriber::set_global_default(Forwarder);
}

struct Forwarder;

impl Subscriber for Forwarder {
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
