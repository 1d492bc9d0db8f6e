//! The C library as a C programmer has it: installed, and linked into the programs in `programs`.

#![cfg(target_os = "linux")]

mod calls;
mod header;
mod installation;
mod linking;
mod manual;
