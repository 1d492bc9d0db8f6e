//! Network definitions: the ways to write them, and the ways to get them wrong.

use sextant_formats::caffe;
use sextant_graph::Model;

use crate::scratch::{Scratch, assert_refused, gzipped, net};

/// Everything that bears on the result.
fn summary(model: &Model) -> String {
    let layers: Vec<_> = model.layers.iter().map(|it| (&it.name, &it.kind, &it.op, &it.inputs, &it.outputs)).collect();
    format!("{:?} {:?} {layers:?} {:?}", model.tensors, model.inputs, model.outputs)
}

const PLAIN: &str = r#"
layer { name: "in" type: "Input" top: "x" input_param { shape { dim: 1 dim: 3 dim: 8 dim: 16 } } }
layer { name: "c" type: "Convolution" bottom: "x" top: "c" convolution_param { num_output: 4 kernel_size: 3 pad: 1 } }
layer { name: "r" type: "ReLU" bottom: "c" top: "c" }
layer { name: "n" type: "LRN" bottom: "c" top: "y" lrn_param { alpha: 0.001 beta: 0.5 } }
"#;

const EDITED: &str = "\u{feff}# A comment with a { and a ' in it\r
input: 'x' input_shape: { dim: [1, 3,\r\n 010, 0x10] }, force_backward: True;\r
layer: { name: 'c', type: 'Convo' \"lution\"; bottom: ['x'] top: '\\143' # in place\r
  param: [{ lr_mult: 1 }, { lr_mult: 2 }]\r
  convolution_param < num_output:4 kernel_size:[3] pad:1 engine: CUDNN weight_filler { type: 'msra' } > }\r
layer{name:'r'type:'ReLU'bottom:'c'top:'\\x63'relu_param:{}pooling_param{stride:2}}\r
layer { name: 'n' type: 'LRN' bottom: 'c' top: 'y' lrn_param { alpha: 1e-3 beta: .5f norm_region: 0 } } # end";

const V1: &str = r#"
input: "x" input_dim: 1 input_dim: 3 input_dim: 8 input_dim: 16
layers { name: "c" type: CONVOLUTION bottom: "x" top: "c" blobs_lr: 1 weight_decay: 0
  convolution_param { num_output: 4 kernel_size: 3 pad: 1 } }
layers { name: "r" type: RELU bottom: "c" top: "c" }
layers { name: "n" type: LRN bottom: "c" top: "y" lrn_param { alpha: 0.001 beta: 0.5 } }
"#;

const V0: &str = r#"
input: "x" input_dim: 1 input_dim: 3 input_dim: 8 input_dim: 16
layers { layer { name: "p" type: "padding" pad: 1 } bottom: "x" top: "p" }
layers { layer { name: "c" type: "conv" num_output: 4 kernelsize: 3 blobs_lr: 1. } bottom: "p" top: "c" }
layers { layer { name: "r" type: "relu" } bottom: "c" top: "c" }
layers { layer { name: "n" type: "lrn" alpha: 0.001 beta: 0.5 } bottom: "c" top: "y" }
"#;

#[test]
fn every_spelling_gives_the_same_model() {
    let plain = net(PLAIN).unwrap();
    assert_eq!(plain.tensors, ["x", "c", "c", "y"]);
    assert_eq!(plain.outputs, [plain.find_tensor("y").unwrap()]);
    for text in [EDITED.into(), V1.into(), V0.into(), gzipped(PLAIN.as_bytes())] {
        assert_eq!(summary(&net(text).unwrap()), summary(&plain));
    }
}

#[test]
fn rules_choose_the_layers_of_the_test_phase() {
    for (rules, included) in [
        ("include { phase: TEST }", true),
        ("include { phase: TRAIN }", false),
        ("exclude { phase: TRAIN }", true),
        ("exclude { phase: TEST }", false),
        ("include { phase: TRAIN } include { stage: 'deploy' }", true),
        ("include { stage: ['deploy', 'other'] }", false),
        ("include { not_stage: 'deploy' }", false),
        ("exclude { not_stage: 'other' }", false),
        ("include { min_level: 2 max_level: 2 }", true),
        ("include { min_level: 3 }", false),
        ("include { phase: TEST max_level: 1 }", false),
    ] {
        let layer = format!("layer {{ type: 'TanH' bottom: 'x' top: 'y' {rules} }}");
        let model = net(format!("input: 'x' state {{ level: 2 stage: 'deploy' }} {layer}")).unwrap();
        assert_eq!(model.layers.len(), usize::from(included), "{rules}");
    }
}

#[test]
fn data_layers_become_inputs() {
    let stated = |image: [usize; 4]| vec![Some(image.to_vec()), Some(vec![image[0]])];
    for (fields, shapes) in [
        ("type: 'Data' data_param { source: 'db' batch_size: 5 }", vec![None, None]),
        ("type: 'Data' data_param { batch_size: 5 } transform_param { crop_size: 9 }", stated([5, 3, 9, 9])),
        ("type: 'ImageData' image_data_param { new_height: 4 new_width: 6 is_color: false }", stated([1, 1, 4, 6])),
        ("type: 'MemoryData' memory_data_param { batch_size: 2 channels: 7 height: 3 width: 4 }", stated([2, 7, 3, 4])),
        ("type: 'HDF5Data' hdf5_data_param { batch_size: 2 }", vec![None, None]),
        ("type: 'Input' input_param { shape { dim: 3 } }", vec![Some(vec![3]); 2]),
        (
            "type: 'DummyData' dummy_data_param { num: 2 channels: [3, 1] height: 1 width: 1
             data_filler { type: 'gaussian' } }",
            vec![Some(vec![2, 3, 1, 1]), Some(vec![2, 1, 1, 1])],
        ),
    ] {
        let loss = "layer { name: 'loss' type: 'SoftmaxWithLoss' bottom: ['x', 'label'] }";
        let model = net(format!("layer {{ top: ['x', 'label'] {fields} }} {loss}")).unwrap();
        assert_eq!(model.inputs.iter().map(|input| input.shape.clone()).collect::<Vec<_>>(), shapes, "{fields}");
        assert_eq!(model.outputs, [model.find_tensor("loss").unwrap()]);
    }
}

#[test]
fn a_fault_in_a_layer_is_named_with_its_line() {
    for (line, cause) in [
        ("type: 'ShuffleChannel' shuffle_channel_param { group: 3 }", "unknown layer type `ShuffleChannel`"),
        ("type: 'Relu'", "did you mean `ReLU`?"),
        ("type: 'LSTM' bottom: 'x' recurrent_param { num_output: 3 depth: 2 }", "unknown field `depth`"),
        ("type: 'BatchNorm' bottom: 'x'", "one `bottom`"),
        ("type: 'Python'", "`Python` layers"),
        ("type: 'ReLU' quantization_param { bits: 8 }", "unknown field `quantization_param`"),
        ("type: 'Pooling' pooling_param { kernel_size: 2 ceil_mode: false }", "unknown field `ceil_mode`"),
        ("type: 'InnerProduct' inner_product_param { num_ouput: 2 }", "did you mean `num_output`?"),
        ("type: 'InnerProduct' inner_product_param { }", "`num_output` is missing"),
        ("type: 'InnerProduct' inner_product_param { num_output: 2 num_output: 3 }", "`num_output` is given twice"),
        ("type: 'InnerProduct' inner_product_param { num_output: -2 }", "not `-2`"),
        ("type: 'InnerProduct' inner_product_param { num_output: 99999999999 }", "not `99999999999`"),
        ("type: 'InnerProduct' inner_product_param: 3", "must be a block"),
        ("type: 'Pooling' pooling_param { kernel_size: 2 pool: MEAN }", "one of MAX, AVE, STOCHASTIC"),
        ("type: 'Pooling' pooling_param { kernel_size: 2 stride: 0 }", "at least 1"),
        ("type: 'Pooling' pooling_param { kernel_size: 2 kernel_h: 2 }", "together with `kernel_size`"),
        ("type: 'Pooling' pooling_param { kernel_h: 2 }", "`kernel_w` is missing"),
        ("type: 'LRN' lrn_param { local_size: 4 }", "must be odd"),
        ("type: 'Concat' bottom: 'xx'", "the nearest name is `x`"),
        ("type: 'Split' top: 'other'", "named `other` too"),
    ] {
        let text = format!("input: ['x', 'other']\nlayer {{ name: 'it' bottom: 'x' top: 'y'\n{line}\n}}");
        assert_refused(net(text), &["net.prototxt:3: layer `it`", cause]);
    }
}

#[test]
fn a_fault_in_the_file_is_named() {
    let dense = "layer { name: 'a' type: 'InnerProduct' bottom: 'x' top: 'x' inner_product_param { num_output: 1 } }\n";
    for (text, parts) in [
        ("input: 'x'\nlayer {\n name: 'a'\n".into(), [":2:", "ends before the `}`"]),
        ("input: 'x'\n}".into(), [":2:", "found `}`"]),
        ("\nname: 'open\ninput: 'x'".into(), [":2:", "closing quote"]),
        ("\ninput 'x'".into(), [":2:", "followed by `:`"]),
        ("input: 'x'\ninput_dim: [1 2]".into(), [":2:", "`,` or `]`"]),
        ("input: 'x'\ninput_dim: [1, 2]".into(), [":2:", "four times"]),
        ("input: 'x'\ninput_shape { dim: [99999, 99999] }".into(), [":2:", "too large"]),
        ("input: 'x'\nlayre { }".into(), [":2:", "did you mean `layer`?"]),
        ("base_lr: 0.1\nnet: 'a.prototxt'".into(), [":1:", "solver"]),
        (format!("input: 'x'\n{dense}{dense}"), [":3:", "that of an earlier layer"]),
        ("a {".repeat(100_000), [":1:", "nested"]),
        (format!("a: [{}]", "1,".repeat(3_000_000)), [":1:", "fields"]),
        (format!("input: [{}]", (0..70_000).map(|n| format!("x{n},")).collect::<String>()), [":1:", "65536 tensors"]),
        (format!("input: '{}'", "x".repeat(1025)), [":1:", "1024 bytes at most"]),
        (String::new(), ["net.prototxt", "no layers"]),
        ("\n\u{5}LeNet\u{2}".into(), ["net.prototxt", "not a definition"]),
        ("\n<!DOCTYPE html>".into(), ["net.prototxt", "HTML page"]),
    ] {
        assert_refused(net(text), &parts);
    }
    assert_refused(net(gzipped(&vec![b' '; 1 << 20]).repeat(33)), &["net.prototxt", "limit of 32 MiB"]);
    assert_refused(
        caffe::read_net(&Scratch::new().path().join("absent.prototxt")),
        &["absent.prototxt", "cannot read"],
    );
}

#[test]
fn weights_are_found_beside_a_definition_only_when_it_is_clear_which() {
    let table: [(&str, &[&str], Option<&str>); 8] = [
        ("v1.1.prototxt", &["v1.caffemodel", "v1.1.caffemodel"], Some("v1.1.caffemodel")),
        ("a.prototxt.gz", &["a.caffemodel.gz"], Some("a.caffemodel.gz")),
        ("a.prototxt", &["b.caffemodel"], None),
        ("deploy.prototxt", &["b.caffemodel"], Some("b.caffemodel")),
        ("deploy.prototxt", &["a.caffemodel", "b.caffemodel"], None),
        ("a_deploy.prototxt", &["a.caffemodel", "a2.caffemodel"], Some("a.caffemodel")),
        ("a_deploy.prototxt", &["b.caffemodel"], None),
        (
            "Net-50-deploy.prototxt",
            &["Net-50-model.caffemodel", "Net-101-model.caffemodel"],
            Some("Net-50-model.caffemodel"),
        ),
    ];
    for (prototxt, others, expected) in table {
        let folder = Scratch::new();
        others.iter().for_each(|name| drop(folder.file(name, "")));
        let found = caffe::weights_beside(&folder.file(prototxt, ""));
        assert_eq!(found, expected.map(|name| folder.path().join(name)), "{prototxt} beside {others:?}");
    }
}
