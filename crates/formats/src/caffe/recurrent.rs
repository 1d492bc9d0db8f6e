//! Caffe's `LSTM` and `RNN`: their fields, and the order of their blobs.

use sextant_graph::Result;
use sextant_graph::layers::{Op, StreamCell, StreamRecurrent};

use super::message::Message;

/// Only the number of bottoms tells whether there is a static input.
pub fn read(layer: &Message<'_>, cell: StreamCell) -> Result<Op> {
    let (hidden, exposes_states) = layer
        .block("recurrent_param", |block| Ok((block.required("num_output")?, block.or("expose_hidden", false)?)))?;
    let exposed = if exposes_states { cell.cell().states() } else { 0 };
    let states = ["", ", then the hidden state", ", then the hidden state and the cell state"][exposed];
    let (bottoms, tops) = (layer.each("bottom").count(), layer.each("top").count());
    let fault = match bottoms.checked_sub(2 + exposed) {
        Some(extra @ (0 | 1)) if tops == 1 + exposed => {
            return Ok(StreamRecurrent { cell, hidden, has_static: extra == 1, exposes_states }.into());
        }
        Some(0 | 1) => format!("its tops are the output{states}; but it has {tops}"),
        _ => format!("its bottoms are the frames, `cont` and optionally a static input{states}; but it has {bottoms}"),
    };
    Err(layer.place.error(fault).with_help("the states are bottoms and tops only with `expose_hidden: true`"))
}

/// Caffe has them as the layers of its unrolled net first use them.
pub fn roles(layer: &StreamRecurrent) -> &'static [&'static str] {
    const PLAIN: &[&str] = &["weight_ih", "bias", "weight_hh", "weight_ho", "bias_ho"];
    const WITH_STATIC: &[&str] = &["weight_ih", "bias", "weight_static", "weight_hh", "weight_ho", "bias_ho"];
    let all = if layer.has_static { WITH_STATIC } else { PLAIN };
    if layer.cell == StreamCell::ProjectedTanh { all } else { &all[..all.len() - 2] }
}
