//! The C library. Its interface is `include/sextant.h`, and no Rust name here is public.
