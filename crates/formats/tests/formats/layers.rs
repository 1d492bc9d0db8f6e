//! What each layer computes, and what it refuses.

use sextant_graph::layers::{BatchNorm, Pool, Pooling};
use sextant_graph::{Model, Tensor, Weight, lower};
use sextant_runtime::{Choice, Target};
use sextant_testing::{assert_close, relative_error};

use crate::cases::load_cases;
use crate::evaluation::{evaluate_on, on_each_device, open, values, y_of_x, y_of_x_on};
use crate::scratch::{assert_refused, net};

on_each_device!(every_layer_gives_the_answer_of_its_oracle, caffes_quirks_are_kept);

#[test]
fn layers_are_right_on_the_reference() {
    let reference = open(Choice::Reference).unwrap();
    every_layer_gives_the_answer_of_its_oracle(&reference);
    caffes_quirks_are_kept(&reference);
}

fn every_layer_gives_the_answer_of_its_oracle(target: &Target) {
    let (mut wrong, mut compared) = (Vec::new(), 0);
    for case in load_cases() {
        let names: Vec<&str> = case.expected.iter().map(|(name, _)| name.as_str()).collect();
        let results = evaluate_on(target, &case.model, &case.inputs, &names).unwrap();
        for ((name, expected), actual) in case.expected.iter().zip(results) {
            let error = relative_error(values(&actual), values(expected));
            if actual.shape() != expected.shape() || error > 1e-5 {
                wrong.push(format!("{}/{name}: {actual:?} for {expected:?}, off by {error:e}", case.name));
            }
            compared += 1;
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(compared > 150, "only {compared} tensors were found");
}

fn one_layer(fields: &str) -> String {
    format!("input: 'x'\nlayer {{ name: 'it' bottom: 'x' top: 'y' {fields} }}")
}

fn caffes_quirks_are_kept(target: &Target) {
    let counting: Vec<f32> = (1..=16).map(|n| n as f32).collect();
    let batch_norm = |factor: f32| {
        let blobs = [4.0, 8.0, factor].map(|value| format!("blobs {{ shape {{ dim: 1 }} data: {value} }}")).concat();
        format!("type: 'BatchNorm' batch_norm_param {{ eps: {} }} {blobs}", if factor == 0.0 { 9 } else { 0 })
    };
    let pool = |fields: &str| format!("type: 'Pooling' pooling_param {{ {fields} }}");
    let lrn =
        |region: &str| format!("type: 'LRN' lrn_param {{ local_size: 3 alpha: 9 beta: 1 norm_region: {region} }}");
    let table: [(String, usize, &[f32], &[f32]); 7] = [
        (pool("kernel_size: 3 stride: 2"), 4, &counting, &[11.0, 12.0, 15.0, 16.0]),
        (pool("kernel_size: 2 stride: 2 pad: 1"), 3, &counting[..9], &[1.0, 3.0, 7.0, 9.0]),
        (pool("pool: AVE kernel_size: 3 pad: 1"), 2, &[1.0; 4], &[4.0 / 9.0; 4]),
        (batch_norm(2.0), 1, &[6.0], &[2.0]),
        (batch_norm(0.0), 1, &[6.0], &[2.0]),
        (lrn("ACROSS_CHANNELS"), 1, &[1.0], &[0.25]),
        (lrn("WITHIN_CHANNEL"), 1, &[1.0], &[0.5]),
    ];
    for (fields, side, x, expected) in table {
        let y = y_of_x_on(target, &net(one_layer(&fields)).unwrap(), &[1, 1, side, side], x).unwrap();
        assert_close(&fields, &y, expected, 1e-6);
    }
}

#[test]
fn forms_that_caffe_lacks_give_pytorchs_answers() {
    let built = |op: sextant_graph::layers::Op| {
        let mut model = Model::default();
        let x = model.add_input("x", None);
        model.add_layer("y", op, &[x]);
        model
    };
    let counting: Vec<f32> = (1..=16).map(|n| n as f32).collect();
    let uncounted = Pool { pooling: Pooling::Average { count_padding: false }, ..Pool::average(3).stride(2).pad(1) };
    let table: [(Pool, &[f32]); 3] = [
        (Pool::max(3).stride(2), &[11.0]),
        (Pool::max(1).stride(2).round_up(), &[1.0, 3.0, 9.0, 11.0]),
        (uncounted, &[3.5, 5.0, 9.5, 11.0]),
    ];
    for (pool, expected) in table {
        assert_close("pool", &y_of_x(&built(pool.into()), &[1, 1, 4, 4], &counting).unwrap(), expected, 1e-6);
    }
    let mut model = built(BatchNorm { epsilon: 1.0, ..BatchNorm::default() }.into());
    for (role, value) in [("running_mean", 2.0f32), ("running_var", 3.0), ("weight", 5.0), ("bias", -1.0)] {
        model
            .weights
            .insert(format!("y.{role}"), Weight::from_tensor(&Tensor::new(&[1], vec![value]).unwrap()).unwrap());
    }
    assert_eq!(y_of_x(&model, &[2, 1], &[6.0, 0.0]).unwrap(), [9.0, -6.0]);
}

#[test]
fn an_input_of_the_wrong_size_is_explained() {
    let text = "input: 'data' input_dim: [1, 3, 8, 8]
        layer { name: 'pool5' type: 'Pooling' bottom: 'data' top: 'pool5' pooling_param { kernel_size: 2 stride: 2 } }
        layer { name: 'fc6' type: 'InnerProduct' bottom: 'pool5' top: 'fc6' inner_product_param { num_output: 5 } }";
    let mut model = net(text).unwrap();
    model.randomize_weights(0).unwrap();
    let parts = [
        "net.prototxt:3",
        "`fc6` (InnerProduct)",
        "takes 48 values a sample, but `pool5` gives 27 (1x3x3x3)",
        "`Preprocessing::new().crop(8)`",
    ];
    assert_refused(lower(&model, &model.whole(), &[vec![1, 3, 6, 6]]), &parts);
}

#[test]
fn attributes_that_cannot_work_are_refused_with_the_layer() {
    const HUGE: usize = i32::MAX as usize;
    for (kind, fields, cause) in [
        ("Convolution", "convolution_param { num_output: 4 kernel_size: 9 }".into(), "does not fit"),
        ("Convolution", "convolution_param { num_output: 4 kernel_size: 1 group: 2 }".into(), "2 groups"),
        ("Convolution", "convolution_param { num_output: 0 kernel_size: 1 }".into(), "at least one"),
        ("Convolution", "convolution_param { num_output: 4 kernel_size: [1, 1, 1] }".into(), "3 axes"),
        ("Convolution", format!("convolution_param {{ num_output: {HUGE} kernel_size: 3 }}"), "too large"),
        ("Convolution", "convolution_param { num_output: 2 kernel_size: 2001 pad: 1000 }".into(), "taps"),
        ("Deconvolution", "convolution_param { num_output: 2 kernel_size: 2 dilation: 2000 }".into(), "taps"),
        ("Deconvolution", "convolution_param { num_output: 9 kernel_size: 2 stride: 40000 }".into(), "too large"),
        ("Deconvolution", "convolution_param { num_output: 9 kernel_size: 2 pad: 9 }".into(), "no output"),
        ("Pooling", "pooling_param { kernel_size: 2 pad: 2 }".into(), "smaller than the kernel"),
        ("SPP", "spp_param { pyramid_height: 5 }".into(), "too small"),
        ("LRN", format!("lrn_param {{ local_size: {HUGE} }}"), "at most"),
        ("Tile", format!("tile_param {{ tiles: {HUGE} }}"), "too large"),
        ("Reshape", "reshape_param { shape { dim: [7, -1] } }".into(), "do not divide"),
        ("Reshape", "reshape_param { shape { dim: [-1, -1] } }".into(), "only one"),
        ("Permute", "permute_param { order: [1, 1] }".into(), "no order"),
        ("Slice", "top: 'z' slice_param { slice_point: 4 }".into(), "cannot cut"),
        ("Crop", "bottom: 'x' crop_param { offset: 1 }".into(), "must fit"),
        ("ArgMax", "argmax_param { axis: 1 top_k: 4 }".into(), "best 4 of 3"),
        ("Softmax", "softmax_param { axis: 4 }".into(), "no axis 4"),
        ("Eltwise", String::new(), "at least 2 inputs"),
        ("ReLU", "top: 'z'".into(), "2 outputs"),
    ] {
        let model = net(one_layer(&format!("type: '{kind}' {fields}"))).unwrap();
        assert_refused(lower(&model, &model.whole(), &[vec![2, 3, 4, 5]]), &["net.prototxt:2", "`it`", kind, cause]);
    }
}

#[test]
fn the_best_of_very_many_values_is_found() {
    let mut x = vec![0.0; 140_000];
    x[131_077] = 1.0;
    assert_eq!(y_of_x(&net(one_layer("type: 'ArgMax'")).unwrap(), &[1, x.len()], &x).unwrap(), [131_077.0]);
}

#[test]
fn an_index_out_of_range_fails_the_run() {
    let mut model = net(one_layer("type: 'Embed' embed_param { input_dim: 3 num_output: 2 }")).unwrap();
    model.inputs[0].shape = Some(vec![1]);
    model.randomize_weights(0).unwrap();
    assert_refused(y_of_x(&model, &[2], &[0.0, 3.0]), &["`it` (Embed)", "index 3"]);
}
