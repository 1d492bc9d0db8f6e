//! The built-in networks against their twins in PyTorch, on weights that both sides make from a formula.
//! `fixtures/networks.json` comes from `make_networks.py`.

use serde_json::Value;
use sextant::{Device, Model, Tensor};
use sextant_graph::lower;
use sextant_testing::assert_close;

use crate::command::Sandbox;
use crate::library::safetensors;

/// Values from -1 to 1 that depend only on the name and the position.
fn noise(name: &str, len: usize) -> impl Iterator<Item = f32> {
    let start = name.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    (0..len as u32).map(move |position| {
        let bits = start.wrapping_add(position).wrapping_mul(0x9e37_79b1);
        let bits = (bits ^ bits >> 15).wrapping_mul(0x85eb_ca6b);
        (bits >> 8) as f32 / 8_388_608.0 - 1.0
    })
}

/// A safetensors file with every weight of the model.
pub fn formula_weights(model: &Model) -> Vec<u8> {
    let graph = sextant::internal::graph(model);
    let program = lower(graph, &graph.whole(), &graph.default_shapes().unwrap()).unwrap();
    safetensors(program.parameters().map(|(node, parameter)| {
        let (name, len) = (parameter.name.as_str(), node.shape.iter().product::<usize>());
        let (centre, reach) = match node.shape.len() {
            1 if name.ends_with("weight") || name.ends_with("var") => (1.0, 0.25),
            1 => (0.0, 0.125),
            _ => (0.0, (6.0 / (len / node.shape[0]) as f32).sqrt()),
        };
        (name, node.shape.as_slice(), noise(name, len).map(|value| centre + reach * value).collect())
    }))
}

#[test]
fn each_gives_the_logits_of_its_twin() {
    let expected: Value = serde_json::from_str(include_str!("fixtures/networks.json")).unwrap();
    let (sandbox, cpu) = (Sandbox::new(), Device::open("cpu").unwrap());
    for name in Model::built_in() {
        let mut model = Model::load_without_weights(name).unwrap();
        sandbox.write("weights.safetensors", formula_weights(&model));
        model.load_weights(sandbox.path("weights.safetensors")).unwrap();
        let shape = model.input_shape("image").unwrap();
        let image = Tensor::new(shape, noise("image", shape.iter().product()).collect()).unwrap();
        let logits = &model.on(&cpu).run(&[("image", image)]).unwrap()["logits"];

        assert_eq!(logits.shape(), [1, expected[name]["classes"].as_u64().unwrap() as usize]);
        let first: Vec<f32> = serde_json::from_value(expected[name]["first_logits"].clone()).unwrap();
        assert_close(name, &logits.values().unwrap()[..first.len()], &first, 1e-4);
    }
}
