//! Internal to Sextant: reads and writes model and tensor files.
