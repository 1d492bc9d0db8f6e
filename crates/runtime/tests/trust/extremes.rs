//! Real inputs at the ends of f32's range, on which `--verify` must not blame a sound kernel.

use std::sync::Arc;

use sextant_graph::{Model, Tensor, Weight, shape};
use sextant_runtime::{Choice, Instance, Settings, Target};

use crate::lies::{cached_in, net};

const SHAPE: [usize; 4] = [1, 32, 23, 21];
const CONVOLUTION: &str = r#"type: "Convolution" convolution_param { num_output: 48 kernel_size: 3 bias_term: false }"#;

fn model(layer: &str) -> Model {
    net(&format!(
        r#"layer {{ name: "x" type: "Input" top: "x" input_param {{ shape {{ dim: {SHAPE:?} }} }} }}
        layer {{ name: "y" bottom: "x" top: "y" {layer} }}"#
    ))
}

/// Runs it on values up to `reach`, and asserts that no verdict was written.
#[track_caller]
fn assert_unblamed(model: Model, reach: f32) {
    let (model, folder) = (Arc::new(model), tempfile::tempdir().unwrap());
    let target = Target::open(Choice::Cpu, &Settings { verify: true, ..cached_in(folder.path()) }).unwrap();
    let draws = Weight::uniform(&SHAPE, 2, 0.0, 1.0).unwrap().load().unwrap();
    let x = Tensor::new(&SHAPE, draws.values::<f32>().unwrap().iter().map(|draw| draw * reach).collect::<Vec<_>>());
    Instance::new(model.clone(), target).run(&[(model.inputs[0].tensor, x.unwrap())], &model.outputs).unwrap();
    assert!(!folder.path().join("checks").exists(), "{reach}");
}

#[test]
fn a_sum_may_overflow_on_its_way() {
    let pooling = r#"type: "Pooling" pooling_param { pool: AVE kernel_size: 3 }"#;
    for layer in [CONVOLUTION, pooling, r#"type: "Reduction" reduction_param { axis: 3 }"#] {
        [1e35, 1e36, 1e37, 3e38].into_iter().for_each(|reach| assert_unblamed(model(layer), reach));
    }
}

#[test]
fn subnormal_weights_may_be_flushed() {
    let (mut model, filter) = (model(CONVOLUTION), [48, 32, 3, 3]);
    let tiny = Tensor::new(&filter, vec![1e-39f32; shape::len(&filter)]).unwrap();
    *model.weights.get_mut("y.weight").unwrap() = Weight::from_tensor(&tiny).unwrap();
    assert_unblamed(model, 1e20);
}
