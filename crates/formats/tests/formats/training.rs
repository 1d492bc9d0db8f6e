//! What a network's definition says about training and about its data. The defaults are those of `caffe.proto`.

use sextant_formats::caffe::{self, Backend, DataSource, Net, Phase, Selection};
use sextant_graph::layers::{Op, Statistics};
use sextant_graph::{Fan, Filler, Result};

use crate::scratch::{Scratch, assert_refused, net};

fn read(text: &str, selection: impl Into<Selection>) -> Result<Net> {
    caffe::read_net_for(&Scratch::new().file("net.prototxt", text), &selection.into())
}

/// A layer on line 2, whose fields go on in line 3.
fn one(fields: &str) -> String {
    format!("input: 'x' input: 'label'\nlayer {{ name: 'y' bottom: 'x' top: 'y'\n{fields} }}")
}

fn dense(fields: &str, inner: &str) -> String {
    one(&format!("type: 'InnerProduct' {fields} inner_product_param {{ num_output: 2 {inner} }}"))
}

fn training(text: &str) -> sextant_graph::Training {
    read(text, Phase::Train).unwrap().model.layers.remove(0).training
}

#[test]
fn phase_level_and_stages_choose_the_layers() {
    let rules = ["include { phase: TRAIN }", "exclude { phase: TRAIN }", "include { min_level: 2 }"];
    let rules = rules.into_iter().chain(["include { stage: 'own' stage: 'more' }", "include { not_stage: 'more' }"]);
    let layer = |(index, rule)| format!("layer {{ name: '{index}' type: 'ReLU' bottom: 'x' top: 'x' {rule} }}");
    let text =
        format!("input: 'x' state {{ level: 2 stage: 'own' }} {}", String::from_iter(rules.enumerate().map(layer)));
    let names = |selection| String::from_iter(read(&text, selection).unwrap().model.layers.into_iter().map(|l| l.name));
    assert_eq!(names(Phase::Train.into()), "024");
    assert_eq!(names(Selection { phase: Phase::Test, level: Some(1), stages: ["more".into()].into() }), "13");
}

#[test]
fn fillers_have_caffes_defaults() {
    for (fields, filler) in [
        ("", Filler::Constant(0.0)),
        ("value: 2", Filler::Constant(2.0)),
        ("type: 'uniform'", Filler::Uniform { min: 0.0, max: 1.0 }),
        ("type: 'gaussian' sparse: 15", Filler::Gaussian { mean: 0.0, std: 1.0, sparse: Some(15) }),
        ("type: 'positive_unitball'", Filler::PositiveUnitball),
        ("type: 'xavier' std: 0.1", Filler::Xavier(Fan::In)),
        ("type: 'msra' variance_norm: FAN_OUT", Filler::Msra(Fan::Out)),
        ("type: 'bilinear'", Filler::Bilinear),
        ("type: 'orthogonal' gain: 2", Filler::Orthogonal { gain: 2.0 }),
    ] {
        assert_eq!(
            training(&dense("", &format!("weight_filler {{ {fields} }}"))).weights["weight"].filler,
            Some(filler)
        );
    }
    for (text, role, value) in [
        (dense("", ""), "weight", 0.0),
        (dense("", "bias_filler { value: 0.1 }"), "bias", 0.1),
        (one("type: 'Scale' scale_param { bias_term: true }"), "weight", 1.0),
        (one("type: 'Scale' scale_param { bias_term: true }"), "bias", 0.0),
        (one("type: 'PReLU'"), "weight", 0.25),
        (one("type: 'BatchNorm'"), "running_factor", 0.0),
    ] {
        assert_eq!(training(&text).weights[role].filler, Some(Filler::Constant(value)), "{text}");
    }
    // A deploy file has no fillers, and a new layer of it should not start as zeros.
    assert_eq!(net(dense("", "")).unwrap().layers[0].training.weights["weight"].filler, None);
}

#[test]
fn rates_losses_and_stopped_gradients_are_read() {
    let factors = |text: &str| {
        ["weight", "bias"].map(|role| {
            let learning = &training(text).weights[role];
            (learning.rate_factor, learning.decay_factor, learning.max_norm)
        })
    };
    assert_eq!(factors(&dense("param { lr_mult: 0 max_norm: 3 }", "")), [(0.0, 1.0, Some(3.0)), (1.0, 1.0, None)]);
    assert_eq!(factors(&dense("blobs_lr: [1, 2] weight_decay: [3, 0]", "")), [(1.0, 3.0, None), (2.0, 0.0, None)]);
    for (fields, weights) in [
        ("type: 'SoftmaxWithLoss' bottom: 'label'", &[1.0][..]),
        ("type: EUCLIDEAN_LOSS bottom: 'label' loss_weight: 0.3", &[0.3]),
        ("type: 'Accuracy' bottom: 'label'", &[]),
        ("type: 'Reduction' loss_weight: -2", &[-2.0]),
    ] {
        assert_eq!(training(&one(fields)).loss_weights, weights, "{fields}");
    }
    assert_eq!(training(&one("type: 'Eltwise' bottom: 'label' propagate_down: [true, false]")).detached, [1]);
}

#[test]
fn any_layer_that_shares_a_weight_may_state_its_rate() {
    let pair = |first: &str| {
        dense(&format!("param {{ name: 'w' {first} }}"), "")
            + "\nlayer { name: 'z' type: 'InnerProduct' bottom: 'y' top: 'z' inner_product_param { num_output: 2 }
               param { name: 'w' lr_mult: 5 share_mode: PERMISSIVE } }"
    };
    let layers = read(&pair(""), Phase::Train).unwrap().model.layers;
    assert_eq!(
        (layers[0].training.weights["weight"].rate_factor, &*layers[1].weight_name("weight")),
        (5.0, "y.weight")
    );
    assert_refused(read(&pair("lr_mult: 1"), Phase::Train), &["net.prototxt:5", "`lr_mult` is 5, but 1"]);
}

#[test]
fn a_layer_may_have_a_phase_of_its_own() {
    let op = |fields, phase: Phase| read(&one(fields), phase).map(|mut net| net.model.layers.remove(0).op);
    assert!(matches!(op("type: 'Dropout' phase: TEST", Phase::Train), Ok(Op::Dropout(one)) if one.ratio == 0.0));
    assert!(matches!(op("type: 'Dropout' phase: TRAIN", Phase::Train), Ok(Op::Dropout(one)) if one.ratio == 0.5));
    assert_refused(op("type: 'Dropout' phase: TRAIN", Phase::Test), &["at random"]);
    let of_batch = "type: 'BatchNorm' batch_norm_param { use_global_stats: false }";
    for (fields, phase, statistics) in [
        ("type: 'BatchNorm' phase: TEST", Phase::Train, Statistics::Running),
        (of_batch, Phase::Train, Statistics::BatchInTraining),
        (of_batch, Phase::Test, Statistics::Batch),
    ] {
        assert!(matches!(op(fields, phase), Ok(Op::BatchNorm(norm)) if norm.statistics == statistics), "{fields}");
    }
}

fn data(kind: &str, fields: &str) -> String {
    format!("\nlayer {{ name: 'data' type: '{kind}' top: 'data' top: 'label'\n{fields} }}")
}

#[test]
fn data_layers_are_described() {
    let described = |text: &str| read(text, Phase::Train).unwrap().data.remove(0);
    let layer = described(&data(
        "Data",
        "data_param { source: 'db' backend: LMDB batch_size: 7 rand_skip: 3 scale: 0.5 }
         transform_param { scale: 2 mirror: true crop_size: 9 mean_value: [1, 2, 3] force_color: true }",
    ));
    let DataSource::Database { path, backend: Backend::Lmdb } = &layer.source else { panic!("{layer:?}") };
    assert_refused(path.find(), &["net.prototxt:3", "cannot find `db`", "tried `db`, `"]);
    assert_eq!((layer.tops.len(), layer.batch_size, layer.rand_skip, layer.origin.line), (2, Some(7), 3, Some(2)));
    let caffe::Transform { scale, mirror, crop_size, mean_values, force_color, .. } = layer.transform;
    assert_eq!((scale, mirror, crop_size, mean_values, force_color), (0.5, true, Some(9), vec![1.0, 2.0, 3.0], true));

    let layer = described(
        "layers { top: 'data' layer { name: 'data' type: 'images' source: 'list' batchsize: 2 meanfile: 'mean'
         shuffle_images: true new_height: 4 new_width: 5 } }",
    );
    assert!(matches!(layer.source, DataSource::Images { new_height: 4, new_width: 5, is_color: true, .. }));
    assert!(layer.shuffle && layer.transform.mean_file.unwrap().written.ends_with("mean"));

    let layer = described(&data("HDF5Data", "phase: TEST hdf5_data_param { source: 'list' batch_size: 2 }"));
    assert!(matches!(layer.source, DataSource::Hdf5 { .. }) && layer.phase == Phase::Test);
    let layer = described(&data("MemoryData", "memory_data_param { batch_size: 1 channels: 2 height: 3 width: 4 }"));
    assert_eq!(layer.source, DataSource::Memory { channels: 2, height: 3, width: 4 });
    let layer =
        described(&data("DummyData", "dummy_data_param { shape { dim: 2 } data_filler: [{}, {type: 'xavier'}] }"));
    assert_eq!((layer.tops.len(), layer.source), (1, DataSource::Dummy { fillers: vec![Filler::Xavier(Fan::In)] }));
    assert_eq!(described("input: 'x'").source, DataSource::Input);
}

#[test]
fn a_fault_in_what_only_training_reads_stops_only_training() {
    let database = |fields: &str| data("Data", &format!("data_param {{ source: 'db' batch_size: 1 }} {fields}"));
    for (text, message) in [
        (dense("", "weight_filler { type: 'glorot' }"), "`type` must be one of constant, uniform"),
        (dense("", "weight_filler { type: 'gaussian' sdt: 1 }"), "did you mean `std`"),
        (dense("", "weight_filler { type: 'gaussian' std: -1 }"), "`std` must be above 0"),
        (dense("", "weight_filler { type: 'uniform' min: 2 }"), "above `max`"),
        (dense("", "weight_filler { sparse: 2 }"), "only for the gaussian"),
        (dense("param { lr_mult: nan }", ""), "a finite number"),
        (dense("param {} param {}", "bias_term: false"), "more often than it has weights (1)"),
        (dense("loss_weight: [1, 1]", ""), "once for each `top`"),
        (dense("propagate_down: [true, true]", ""), "once for each `bottom`"),
        (data("Data", "data_param { source: 'db' }"), "`batch_size` is missing"),
        (data("Data", "data_param { source: 'db' batch_size: 0 }"), "at least 1"),
        (data("Data", "data_param { batch_size: 1 }"), "`source` is missing"),
        (database("transform_param { rotate: 5 }"), "unknown field `rotate`"),
        (database("transform_param { mean_file: 'm' mean_value: 1 }"), "together with `mean_file`"),
        (data("ImageData", "image_data_param { source: 'list' new_width: 5 }"), "both"),
        (data("HDF5Data", "transform_param { scale: 2 }"), "not applied"),
    ] {
        assert_refused(read(&text, Phase::Train), &["net.prototxt:3", message]);
        net(&text).unwrap();
    }
    assert_refused(read(&data("WindowData", ""), Phase::Train), &["net.prototxt:2", "`WindowData` cannot"]);
}
