//! The builder's layers, losses, fillers and formulas, one training pass at a time.

mod building;
mod fillers;
mod pass;
mod pytorch;
mod training;
