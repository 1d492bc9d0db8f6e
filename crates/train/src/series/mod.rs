//! Forecasting a time series.
//!
//! A forecaster reads the *changes* from row to row, so that no trend or shift takes it outside what it has seen. Two
//! paths lead from those to the next rows: a linear one, which least squares fits on the host, and an LSTM, which learns
//! on the device what a short linear path leaves. The LSTM counts as far as rows that it never saw bear it out.

mod autoregression;
mod changes;
mod fitting;
mod forecaster;
mod leads;
mod least_squares;
mod linear;
mod memory;
mod network;
mod seasons;
mod table;

pub use fitting::{Fitted, HeldOut, Progress, Request, fit};
pub use forecaster::Forecaster;
