//! Writing `.caffemodel` files, and reading and writing `.solverstate` files. `make_snapshot.py` makes the right ones.

use std::fs;

use sextant_formats::{caffe, npy};
use sextant_graph::layers::{BatchNorm, LayerNorm};
use sextant_graph::{Model, Tensor, Weight};
use sextant_testing::assert_close;

use crate::cases::load_cases;
use crate::evaluation::{values, y_of_x};
use crate::native::loaded;
use crate::scratch::{Scratch, assert_refused, fixture, net};

fn trained() -> Model {
    let mut model = caffe::read_net(&fixture("snapshot/net.prototxt")).unwrap();
    caffe::load_weights(&mut model, &fixture("snapshot/net.caffemodel")).unwrap();
    model
}

fn rewritten(model: &Model) -> Model {
    let (folder, mut copy) = (Scratch::new(), Model { weights: model.stated_weights.clone(), ..model.clone() });
    caffe::write_weights(&folder.path().join("w.caffemodel"), model).unwrap();
    caffe::load_weights(&mut copy, &folder.path().join("w.caffemodel")).unwrap();
    copy
}

#[test]
fn weights_are_the_bytes_that_protobuf_writes_and_opencv_reads() {
    let (model, folder) = (trained(), Scratch::new());
    caffe::write_weights(&folder.path().join("w"), &model).unwrap();
    assert_eq!(fs::read(folder.path().join("w")).unwrap(), fs::read(fixture("snapshot/net.caffemodel")).unwrap());
    let [(_, x), (_, y)] = &npy::read_archive(&fixture("snapshot/net.npz")).unwrap()[..] else { panic!() };
    assert_close("y", &y_of_x(&model, x.shape(), values(x)).unwrap(), values(y), 1e-5);
}

#[test]
fn every_layer_keeps_its_weights() {
    for case in load_cases() {
        let flat = |model: &Model| -> Vec<(String, Vec<f32>)> {
            let learned = loaded(&model.weights).into_iter().filter(|(name, _)| !name.ends_with("running_factor"));
            learned.map(|(name, tensor)| (name, values(&tensor).to_vec())).collect()
        };
        assert_eq!(flat(&rewritten(&case.model)), flat(&case.model), "{}", case.name);
    }
}

#[test]
fn shapes_of_old_files_are_written_as_caffe_needs_them() {
    let mut model = trained();
    for (name, old) in [("y.weight", [1, 1, 5, 24]), ("y.bias", [1, 1, 1, 5]), ("leak.weight", [1; 4])] {
        model.weights.insert(name.into(), model.weights[name].reshape(&old).unwrap());
    }
    assert_eq!(loaded(&rewritten(&model).weights), loaded(&trained().weights));
}

#[test]
fn an_affine_batch_norm_is_a_batch_norm_and_a_scale_and_keeps_every_bit() {
    let mut model = Model::default();
    let x = model.add_input("x", Some(vec![2, 500]));
    model.add_layer("y", BatchNorm::default(), &[x]);
    model.randomize_weights(1).unwrap();
    let factor = Weight::from_tensor(&Tensor::new(&[1], vec![632.3f32]).unwrap()).unwrap();
    model.weights.insert("y.running_factor".into(), factor);
    assert_eq!(loaded(&rewritten(&model).weights), loaded(&model.weights));

    // Without a factor, Caffe would take the statistics for zeros.
    model.weights.remove("y.running_factor");
    let folder = Scratch::new();
    caffe::write_weights(&folder.path().join("w"), &model).unwrap();
    let mut pair = net("input: 'x' layer { name: 'y' type: 'BatchNorm' bottom: 'x' top: 'y' }
        layer { name: 'y_scale' type: 'Scale' bottom: 'y' top: 'y' scale_param { bias_term: true } }")
    .unwrap();
    caffe::load_weights(&mut pair, &folder.path().join("w")).unwrap();
    let answer = |model| y_of_x(model, &[1, 500], &[0.7; 500]).unwrap();
    assert_close("y", &answer(&pair), &answer(&model), 1e-6);
}

#[test]
fn weights_that_caffe_cannot_hold_or_that_are_missing_are_named() {
    let (mut model, folder) = (Model::default(), Scratch::new());
    let (x, path) = (model.add_input("x", Some(vec![2, 3])), folder.path().join("w"));
    model.add_layer("even", LayerNorm { axis: 1, epsilon: 1e-5, affine: true }, &[x]);
    model.randomize_weights(1).unwrap();
    assert_refused(caffe::write_weights(&path, &model), &["`even`", "LayerNorm", ".sextant"]);
    let mut model = trained();
    model.weights.remove("scale.bias");
    assert_refused(caffe::write_weights(&path, &model), &["net.prototxt:5", "`scale.bias` is missing"]);
    assert!(!path.exists());
}

#[test]
fn a_state_is_in_caffes_order() {
    let (model, folder, path) = (trained(), Scratch::new(), fixture("snapshot/net.solverstate"));
    let mut state = caffe::read_state(&path, &model).unwrap();
    assert_eq!((state.iteration, state.current_step, state.slots.len(), &state.extra), (1234, 2, 2, &None));
    assert_eq!(state.find_weights(&path).unwrap(), fixture("snapshot/net.caffemodel"));
    assert_refused(state.find_weights(&folder.path().join("moved")), &["cannot find `elsewhere/net.caffemodel`"]);
    // The BatchNorm's three blobs come after the first two, and the second convolution's filter is the first's.
    let names = ["first.weight", "first.bias", "scale.weight", "scale.bias", "leak.weight", "second.bias", "y.weight"];
    for (slot, first) in state.slots.iter().zip([0.0, 11.0]) {
        assert_eq!(slot.len(), 8);
        for (name, position) in names.into_iter().zip([0.0, 1.0, 5.0, 6.0, 7.0, 8.0, 9.0]) {
            assert_eq!(values(&slot[name].load().unwrap())[0], first + position, "{name}");
        }
    }
    let copy = folder.path().join("copy");
    caffe::write_state(&copy, &model, &state).unwrap();
    assert_eq!(fs::read(&copy).unwrap(), fs::read(&path).unwrap());

    state.extra = Some("{\"draws\":7}".into());
    caffe::write_state(&copy, &model, &state).unwrap();
    assert_eq!(caffe::read_state(&copy, &model).unwrap().extra, state.extra);
}

#[test]
fn a_state_of_another_network_or_kind_is_refused() {
    let (mut model, path) = (trained(), fixture("snapshot/net.solverstate"));
    assert_refused(caffe::read_state(&fixture("snapshot/net.caffemodel"), &model), &["not a .solverstate"]);
    let folder = Scratch::new();
    assert_refused(caffe::read_state(&folder.file("empty", ""), &model), &["not a .solverstate"]);
    assert_refused(caffe::read_state(&folder.file("half", &fs::read(&path).unwrap()[..600]), &model), &["cut short"]);
    model.weights.insert("y.bias".into(), Weight::uniform(&[6], 0, 0.0, 1.0).unwrap());
    assert_refused(caffe::read_state(&path, &model), &["net.solverstate", "`y.bias` is 5", "is 6"]);
    model.layers.pop();
    assert_refused(caffe::read_state(&path, &model), &["22 blobs", "has 9"]);
}
