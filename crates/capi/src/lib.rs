//! The C library. Its interface is `include/sextant.h`, and no Rust name here is public.
//!
//! The header is made from this source, so the documentation of each `pub` item is written for C. Its rules are the
//! safety contract of every function: a pointer is null, or leads to what its type and its count say.

#![allow(unsafe_code, non_camel_case_types)]

mod arguments;
mod error;
mod ownership;
mod warnings;

// The header has its items in this order.
mod device;
mod tensor;

mod model;

mod image;

mod ctc;
mod speech;

/// The library's version, such as "0.1.0". The text lasts for ever.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
