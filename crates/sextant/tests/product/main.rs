//! Sextant as its users meet it: the binary, and the public API.

mod bench;
mod classify;
mod command;
mod compare;
mod conventions;
mod convert;
mod detect;
mod doctor;
mod download;
#[cfg(target_os = "linux")]
mod drivers;
mod inspect;
mod library;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod memory;
mod networks;
#[cfg(unix)]
mod remote;
mod run;
mod series;
mod speech;
mod starts;
mod surface;
mod training;
mod tune;
