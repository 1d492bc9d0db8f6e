//! What other frameworks got wrong in recurrent layers, and what holds without an oracle.

use sextant::layers::{Gru, Layer, Linear, Lstm, Rnn, SquaredErrorLoss};
use sextant::{Builder, Device, Model, Solver, Tensor, Trainer, internal};
use sextant_testing::{assert_close, relative_error};

use crate::fixtures::{filled, infer, inputs, is_abridged, is_left_out, noise, of_layer, on_each_device, weights_of};
use crate::pass::{Pass, Tensors, tensor, values};

on_each_device!(
    single_units_give_the_stated_values,
    a_trained_model_gives_each_sample_the_same_in_any_batch,
    a_sequence_in_pieces_is_the_same_as_whole,
    a_sample_with_no_frames_keeps_its_state,
    dropout_thins_between_layers_in_training_only,
);

/// The output of one unit with one input, whose weights are given in the order `ih`, `hh`, and the same for biases.
fn unit(device: &Device, layer: impl Layer, mut given: Tensors, weights: &[&[f32]]) -> Vec<f32> {
    for (role, column) in ["weight_ih", "weight_hh", "bias_ih", "bias_hh"].into_iter().zip(weights) {
        let shape = &[column.len(), 1][..if role.starts_with("bias") { 1 } else { 2 }];
        given.insert(format!("it.{role}_l0"), tensor(shape, column));
    }
    values(&infer(&of_layer(&given, layer, 1).unwrap(), device, &given, &["it"]).unwrap()["it"]).to_vec()
}

fn single_units_give_the_stated_values(device: &Device) {
    let one = || filled(&[1, 1, 1], 1.0);
    // The first is ONNX's `.1 .2 .3 .4`, whose order `i o f c` is here `i f g o`.
    for (weights, expected) in [([0.1, 0.3, 0.4, 0.2], 0.108241), ([0.1, 0.2, 0.3, 0.4], 0.090852)] {
        let y = unit(device, Lstm::new(1).bias(false), inputs([one()]), &[&weights, &[0.0; 4]]);
        assert_close("lstm", &y, &[expected], 1e-5);
    }
    let (zeros, last): (&[f32], &[f32]) = (&[0.0; 3], &[0.0, 0.0, 1.0]);
    for (layer, expected) in [(Gru::new(1).reset_first(), 0.952574), (Gru::new(1), 0.880797)] {
        let y = unit(device, layer.initial_state(), inputs([one(), one()]), &[zeros, last, zeros, last]);
        assert_close("gru", &y, &[expected], 1e-5);
    }
    for pad in [7.0, f32::NAN] {
        let given = inputs([tensor(&[3, 1, 1], &[1.0, 2.0, pad]), tensor(&[1], &[2.0])]);
        assert_eq!(unit(device, Rnn::new(1).relu().bias(false).reversed(), given, &[&[1.0], &[1.0]]), [3.0, 2.0, 0.0]);
    }
}

/// The entries from `start` on of the first axis.
fn rows(all: &Tensor, start: usize, len: usize) -> Tensor {
    let each = all.len() / all.shape()[0];
    tensor(&[&[len], &all.shape()[1..]].concat(), &values(all)[start * each..][..len * each])
}

fn trained_at_batch_23(device: &Device, x: &Tensor, lengths: &Tensor) -> Model {
    let mut net = Builder::new("trained");
    let (frames, own, target) = (net.input("0", &[23, 5, 3]), net.input("1", &[23]), net.input("target", &[23, 5, 2]));
    let y = net.add("lstm", Lstm::new(6).batch_first(), [frames, own]);
    let y = net.add("head", Linear::new(2).axis(-1), y);
    let loss = net.add("loss", SquaredErrorLoss::new(), [y, target]);
    net.output("y", y);
    net.loss(loss, 1.0);
    let mut run = Trainer::new(&net.build().unwrap()).solver(Solver::sgd(0.3)).iterations(4).start(device).unwrap();
    let first = weights_of(&run.model().unwrap());
    for start in 0..4 {
        let target = noise(&[23, 5, 2], 2);
        run.step(&[("0", rows(x, start, 23)), ("1", rows(lengths, start, 23)), ("target", target)]).unwrap();
    }
    let model = run.model().unwrap();
    for (name, weight) in weights_of(&model) {
        assert!(relative_error(values(&weight), values(&first[&name])) > 1e-3, "{name} has not learnt");
    }
    model
}

fn a_trained_model_gives_each_sample_the_same_in_any_batch(device: &Device) {
    let (reference, folder) = (Device::open("reference").unwrap(), tempfile::tempdir().unwrap());
    let lengths = tensor(&[40], &(0..40).map(|sample| (1 + sample * 3 % 5) as f32).collect::<Vec<_>>());
    let (x, path) = (noise(&[40, 5, 3], 1), folder.path().join("trained.sextant"));
    trained_at_batch_23(if is_abridged(device) { &reference } else { device }, &x, &lengths).save(&path).unwrap();
    let run = |model: &Model, device: &Device, start: usize, len: usize| {
        let given = inputs([rows(&x, start, len), rows(&lengths, start, len)]);
        infer(model, device, &given, &["y"]).unwrap().remove("y").unwrap()
    };
    let expected = run(&trained_at_batch_23(&reference, &x, &lengths), &reference, 0, 40);
    for (start, len) in [(38, 1), (9, 7), (0, 40)] {
        let found = run(&Model::load(&path).unwrap(), device, start, len);
        assert_close(&format!("a batch of {len}"), values(&found), values(&rows(&expected, start, len)), 1e-5);
    }
}

fn check_pieces(device: &Device, layer: impl Layer, layers: usize, names: &[&str]) {
    let (x, states) = (noise(&[9, 5, 7], 1), (1..names.len()).map(|seed| noise(&[layers, 5, 4], 1 + seed as u64)));
    let mut given = inputs([x.clone()].into_iter().chain(states));
    let mut model = of_layer(&given, layer, names.len()).unwrap();
    model.randomize_weights(1).unwrap();
    let (whole, mut start) = (infer(&model, device, &given, names).unwrap(), 0);
    for &len in if is_abridged(device) { &[3, 3, 3] } else { &[1, 6, 2] } {
        given.insert("0".into(), rows(&x, start, len));
        let piece = infer(&model, device, &given, names).unwrap();
        assert_close("a piece", values(&piece["it"]), values(&rows(&whole["it"], start, len)), 1e-5);
        given = inputs(names.iter().map(|&name| piece[name].clone()));
        start += len;
    }
    for (index, name) in names.iter().enumerate().skip(1) {
        assert_close(name, values(&given[&index.to_string()]), values(&whole[*name]), 1e-5);
    }
}

fn a_sequence_in_pieces_is_the_same_as_whole(device: &Device) {
    let names = ["it", "it.hidden", "it.cell"];
    check_pieces(device, Lstm::new(4).initial_state(), 1, &names);
    if !is_abridged(device) {
        check_pieces(device, Lstm::new(4).layers(3).initial_state(), 3, &names);
        for layer in [Gru::new(4), Gru::new(4).reset_first()] {
            check_pieces(device, layer.layers(2).initial_state(), 2, &names[..2]);
        }
        for layer in [Rnn::new(4), Rnn::new(4).relu()] {
            check_pieces(device, layer.layers(2).initial_state(), 2, &names[..2]);
        }
    }
}

fn a_sample_with_no_frames_keeps_its_state(device: &Device) {
    let given = inputs([filled(&[3, 1, 5], f32::NAN), filled(&[1], 0.0), noise(&[2, 1, 4], 1)]);
    let mut model = of_layer(&given, Gru::new(4).bidirectional().initial_state(), 2).unwrap();
    model.randomize_weights(1).unwrap();
    let found = infer(&model, device, &given, &["it", "it.hidden"]).unwrap();
    assert_eq!((values(&found["it"]), values(&found["it.hidden"])), (&[0.0; 24][..], values(&given["2"])));
}

/// Layers that pass their input on show the masks: the output, and the gradient of its sum by an input of ones.
fn dropout_thins_between_layers_in_training_only(device: &Device) {
    if is_left_out(device) {
        return;
    }
    let identity: Vec<f32> = (0..25).map(|index| f32::from(index % 6 == 0)).collect();
    for (layers, kept) in [(2, 0.5), (3, 0.25), (1, 1f32)] {
        let mut given = inputs([filled(&[31, 27, 5], 1.0)]);
        for depth in 0..layers {
            given.insert(format!("it.weight_ih_l{depth}"), tensor(&[5, 5], &identity));
            given.insert(format!("it.weight_hh_l{depth}"), filled(&[5, 5], 0.0));
        }
        let model = of_layer(&given, Rnn::new(5).relu().bias(false).layers(layers).dropout(0.5), 1).unwrap();
        assert_eq!(values(&infer(&model, device, &given, &["it"]).unwrap()["it"]), values(&given["0"]));

        let pass = Pass::training(internal::graph(&model));
        let mut step = |device: &Device, key: f32| {
            given.insert("key".into(), filled(&[], key));
            pass.run(device, &given)
        };
        let (first, second) = (step(device, 1.0), step(device, 2.0));
        let y = values(&first["y"]);
        let share = y.iter().filter(|&&value| value != 0.0).count() as f32 / y.len() as f32;
        assert!((share - kept).abs() < 0.03 && y.iter().all(|&value| value == 0.0 || value == 1.0 / kept), "{share}");
        assert_eq!(values(&first["gradient/0"]), y);
        assert_eq!(values(&step(&Device::open("reference").unwrap(), 1.0)["y"]), y);
        assert_eq!(values(&second["y"]) == y, layers == 1);
        assert_eq!(y[..27 * 5] == y[27 * 5..][..27 * 5], layers == 1, "each frame has a mask of its own");
    }
}
