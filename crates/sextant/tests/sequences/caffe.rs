//! Training Caffe's LSTM and RNN, against what `make_caffe.py` computed. The formats crate checks their values.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use sextant::{Dataset, Device, Model, Trainer};
use sextant_testing::assert_close;
use tempfile::TempDir;

use crate::fixtures::{cpu, fixture, is_left_out, on_each_device, under, weights_of, write_weights};
use crate::pass::{Tensors, values};

on_each_device!(other_data_is_learnt_in_its_order);

fn recorded(folder: &str) -> Tensors {
    let arrays = sextant_formats::npy::read_archive(&fixture("caffe/training.npz")).unwrap();
    under(&BTreeMap::from_iter(arrays), &format!("{folder}/")).into_iter().collect()
}

/// A copy of the net, its solver and its data, with `first.safetensors`.
fn workplace() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["net.prototxt", "solver.prototxt", "streams.txt", "streams.h5"] {
        std::fs::copy(fixture("caffe").join(name), folder.path().join(name)).unwrap();
    }
    write_weights(&folder.path().join("first.safetensors"), &recorded("first"));
    folder
}

/// What a command that succeeds writes to standard error.
fn sextant(folder: &Path, arguments: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sextant"));
    command.args(arguments.split(' ')).current_dir(folder).env("SEXTANT_CACHE_DIR", folder.join("cache"));
    let output = command.env("SEXTANT_DEVICE", "cpu").output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{arguments}: {log}");
    log
}

#[track_caller]
fn assert_trained(model: &Model) {
    let found = weights_of(model);
    for (name, expected) in recorded("last") {
        assert_eq!(found[&name].shape(), expected.shape(), "{name}");
        assert_close(&name, values(&found[&name]), values(&expected), 1e-5);
    }
}

/// The rows of a batch are its frames, so they must not be shuffled.
fn other_data_is_learnt_in_its_order(device: &Device) {
    if is_left_out(device) {
        return;
    }
    let (folder, data) = (workplace(), recorded("data"));
    let fields: Vec<_> = data.iter().map(|(name, tensor)| (name.as_str(), tensor.clone())).collect();
    let trainer = Trainer::from_solver(folder.path().join("solver.prototxt")).unwrap();
    let trainer = trainer.data(&Dataset::from_tensors(&fields).unwrap()).snapshots(false);
    let mut run = trainer.weights(folder.path().join("first.safetensors")).start(device).unwrap();
    run.fit().unwrap();
    assert_trained(&run.model().unwrap());
}

#[test]
fn the_commands_train_snapshot_resume_and_convert() {
    let folder = workplace();
    let (path, run) = (|name: &str| folder.path().join(name), |arguments| sextant(folder.path(), arguments));
    let snapshot = || {
        let mut model = Model::load_without_weights(path("net.prototxt")).unwrap();
        model.load_weights(path("streams_iter_4.caffemodel")).unwrap();
        model
    };
    run("convert net.prototxt first.caffemodel --weights first.safetensors");
    assert!(!run("caffe train -solver solver.prototxt -weights first.caffemodel").contains("expose_hidden"));
    assert_trained(&snapshot());
    std::fs::remove_file(path("streams_iter_4.caffemodel")).unwrap();
    run("caffe train -solver solver.prototxt -snapshot streams_iter_2.solverstate");
    assert_trained(&snapshot());
    run("caffe time -model net.prototxt -iterations 1");
    run("train --solver solver.prototxt --weights first.caffemodel --output m.sextant");
    assert_trained(&Model::load(path("m.sextant")).unwrap());
}

#[test]
fn the_two_fillers_reach_every_weight_and_every_bias() {
    let trainer = Trainer::from_solver(fixture("caffe/solver.prototxt")).unwrap();
    let weights = weights_of(&trainer.snapshots(false).start(&cpu()).unwrap().model().unwrap());
    let own = [under(&weights, "lstm."), under(&weights, "rnn.")].concat();
    assert_eq!(own.len(), 8);
    for (role, weight) in own {
        let range = if role.starts_with("bias") { 0.125..=0.125 } else { 0.25..=0.5 };
        assert!(values(&weight).iter().all(|value| range.contains(value)), "{role}");
    }
}

/// In batches of 5, not 6, a sequence goes on from one batch into the next.
#[test]
fn a_state_that_caffe_would_carry_over_is_warned_of_once() {
    let folder = workplace();
    let net = folder.path().join("net.prototxt");
    std::fs::write(&net, std::fs::read_to_string(&net).unwrap().replace("batch_size: 6", "batch_size: 5")).unwrap();
    for arguments in [
        "train --solver solver.prototxt --output m.sextant",
        "caffe test -model net.prototxt -weights m.sextant -iterations 3",
    ] {
        let log = sextant(folder.path(), arguments);
        let warnings =
            log.lines().filter(|line| line.contains("layer `lstm` (LSTM)") && line.contains("expose_hidden"));
        assert_eq!(warnings.count(), 1, "{log}");
    }
}
