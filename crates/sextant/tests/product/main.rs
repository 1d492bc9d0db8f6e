//! Sextant as its users meet it: the binary, and the public API.

mod classify;
mod command;
mod conventions;
mod detect;
mod download;
mod inspect;
mod library;
mod networks;
mod run;
