//! Recurrent layers, CTC and batches with lengths, on every device.

mod caffe;
mod ctc;
mod fixtures;
#[allow(dead_code)]
#[path = "../layers/pass.rs"]
mod pass;
mod pytorch;
mod recurrent;
mod refusals;
mod weights;
