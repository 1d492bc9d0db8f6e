//! Caffe's LSTM and RNN: their files, and what they refuse. The case `recurrent` has their values.

use sextant_formats::caffe;
use sextant_graph::{Result, lower};

use crate::scratch::{Scratch, assert_refused, fixture, net};

/// Lowers a layer of 4 units, whose bottoms have these shapes.
fn lowered(kind: &str, bottoms: &[&[usize]], tops: usize, fields: &str) -> Result<()> {
    let inputs: String = (0..bottoms.len()).map(|index| format!("input: 'b{index}' ")).collect();
    let links = inputs.replace("input", "bottom") + &(0..tops).map(|top| format!("top: 't{top}' ")).collect::<String>();
    let model = net(format!("{inputs}\nlayer {{ name: 'it' type: '{kind}' {links} recurrent_param {{ {fields} }} }}"))?;
    lower(&model, &model.whole(), &bottoms.iter().map(|shape| shape.to_vec()).collect::<Vec<_>>()).map(drop)
}

#[test]
fn wrong_bottoms_tops_and_sizes_are_named() {
    let (x, cont, state): (&[usize], &[usize], &[usize]) = (&[5, 2, 3], &[5, 2], &[1, 2, 4]);
    let (plain, exposed) = ("num_output: 4", "num_output: 4 expose_hidden: true");
    for (result, cause) in [
        (lowered("LSTM", &[x], 1, plain), "`cont` and optionally a static input; but it has 1"),
        (lowered("LSTM", &[x, cont, state, state], 3, plain), "only with `expose_hidden: true`"),
        (lowered("LSTM", &[x, cont, state], 3, exposed), "the hidden state and the cell state; but it has 3"),
        (lowered("RNN", &[x, cont, state], 1, exposed), "tops are the output, then the hidden state; but it has 1"),
        (lowered("RNN", &[x, cont], 1, ""), "`num_output` is missing"),
        (lowered("RNN", &[x, cont], 1, "num_output: 0"), "at least one unit"),
        (lowered("LSTM", &[x, cont], 1, "num_output: 2147483647"), "too large"),
        (lowered("LSTM", &[cont, cont], 1, plain), "frames x streams x features"),
        (lowered("LSTM", &[x, &[2, 5]], 1, plain), "`b1` must be 5x2, not 2x5"),
        (lowered("LSTM", &[x, cont, &[5, 3]], 1, plain), "a static input for each of 2 streams"),
        (lowered("RNN", &[x, cont, &[2, 4]], 2, exposed), "`b2` must be 1x2x4, not 2x4"),
        (lowered("LSTMUnit", &[state, state, &[1, 2]], 2, ""), "`b1` must be 1x2x16"),
        (lowered("LSTMUnit", &[x, state, &[1, 2]], 2, ""), "1 x streams x units"),
    ] {
        assert_refused(result, &["net.prototxt:2", "layer `it`", cause]);
    }
    // As `input_dim` gives them.
    lowered("LSTM", &[&[5, 2, 3, 1], &[5, 2, 1, 1]], 1, "num_output: 4 debug_info: true").unwrap();
}

#[test]
fn written_blobs_have_the_order_and_the_shapes_that_were_read() {
    let (prototxt, folder) = (fixture("cases/recurrent.prototxt"), Scratch::new());
    let (mut model, written) = (caffe::read_net(&prototxt).unwrap(), folder.path().join("written.caffemodel"));
    let mut again = model.clone();
    caffe::load_weights(&mut model, &prototxt.with_extension("caffemodel")).unwrap();
    caffe::write_weights(&written, &model).unwrap();
    caffe::load_weights(&mut again, &written).unwrap();
    assert_eq!(model.weights.len(), 3 + 4 + 6 + 5);
    for (name, weight) in &model.weights {
        let (before, after) = (weight.load().unwrap(), again.weights[name].load().unwrap());
        assert_eq!(
            (before.shape(), before.values::<f32>().unwrap()),
            (after.shape(), after.values().unwrap()),
            "{name}"
        );
    }
}

#[test]
fn weights_with_a_static_input_do_not_load_into_a_layer_without() {
    let layer = "name: 'rnn_static' type: 'RNN' bottom: 'x' bottom: 'cont' top: 'y' recurrent_param { num_output: 4 }";
    let mut model = net(format!("input: ['x', 'cont'] layer {{ {layer} }}")).unwrap();
    let result = caffe::load_weights(&mut model, &fixture("cases/recurrent.caffemodel"));
    assert_refused(result, &["it takes 5 blobs of weights, but 6 are stored", "static input"]);
}
