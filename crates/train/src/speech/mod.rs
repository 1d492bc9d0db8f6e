//! Speech to text: convolutions, bidirectional GRUs and CTC over the features of `sextant_data::audio`.
//!
//! A network learns from whole recordings, less the silence at their ends. What it is later given is cut at pauses into
//! pieces like those, so a recording of any length takes time and memory in proportion, and the same few plans.

mod corpus;
mod description;
mod exam;
mod job;
mod listener;
mod network;

pub use exam::test;
pub use job::{Order, job};
pub use listener::{Alternative, Listener, Search, Transcript, Word};
pub use network::Sizes;
