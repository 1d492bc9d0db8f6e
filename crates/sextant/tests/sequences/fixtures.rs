//! The devices, and small networks whose inputs are called `0`, `1` and so on, and whose one layer is called `it`.

use std::path::PathBuf;

use sextant::layers::{Concat, Formula, Layer};
use sextant::{Builder, Device, Model, Node, Result, Tensor};
use sextant_graph::Weight;

use crate::pass::{Tensors, network};

/// Makes a module of tests that call `$check` with each device that is here.
macro_rules! on_each_device {
    ($($check:ident),* $(,)?) => {$(
        mod $check {
            use sextant::Device;

            #[test]
            fn on_the_reference() {
                super::$check(&Device::open("reference").unwrap());
            }

            #[test]
            fn on_the_cpu() {
                super::$check(&Device::open("cpu").unwrap());
            }

            #[test]
            fn on_opencl() {
                match Device::open("opencl") {
                    Ok(device) => super::$check(&device),
                    Err(_) => sextant_testing::skip("an OpenCL device"),
                }
            }

            #[test]
            fn on_cuda() {
                match Device::open("cuda") {
                    Ok(device) => super::$check(&device),
                    Err(_) => sextant_testing::skip_hardware("a CUDA device"),
                }
            }
        }
    )*};
}
pub(crate) use on_each_device;

pub fn cpu() -> Device {
    Device::open("cpu").unwrap()
}

/// Whether only a part of a test is run. `opencl` prefers a GPU, and so does `auto`: where that finds none, OpenCL runs
/// on the host, and takes a second to compile each kernel.
pub fn is_abridged(device: &Device) -> bool {
    !sextant_testing::is_full() && device.id().starts_with("opencl") && Device::open("auto").unwrap().id() == "cpu"
}

/// As [`is_abridged`], for a test that is left out whole, and says so.
pub fn is_left_out(device: &Device) -> bool {
    is_abridged(device).then(|| sextant_testing::skip_hardware("a GPU, or SEXTANT_TEST_FULL")).is_some()
}

/// A file beside the tests. The variable lets the binary run in a checkout other than the one that it was built in.
pub fn fixture(relative: &str) -> PathBuf {
    let root = std::env::var_os("CARGO_MANIFEST_DIR").map_or(env!("CARGO_MANIFEST_DIR").into(), PathBuf::from);
    root.join("tests/sequences").join(relative)
}

/// Evenly spread, with a variance of 1.
pub fn noise(shape: &[usize], seed: u64) -> Tensor {
    Weight::uniform(shape, seed, 0.0, 3f32.sqrt()).unwrap().load().unwrap()
}

pub fn filled(shape: &[usize], value: f32) -> Tensor {
    Tensor::new(shape, vec![value; shape.iter().product()]).unwrap()
}

pub fn inputs(tensors: impl IntoIterator<Item = Tensor>) -> Tensors {
    tensors.into_iter().enumerate().map(|(index, tensor)| (index.to_string(), tensor)).collect()
}

/// Those whose names start with `prefix`, without it.
pub fn under<T: Clone>(all: &std::collections::BTreeMap<String, T>, prefix: &str) -> Vec<(String, T)> {
    all.iter().filter_map(|(name, one)| Some((name.strip_prefix(prefix)?.to_owned(), one.clone()))).collect()
}

/// Adds `it`, with this many of its results.
pub fn add(net: &mut Builder, layer: impl Layer, inputs: &[Node], results: usize) -> Vec<Node> {
    match results {
        1 => net.add_with_results::<1>("it", layer, inputs).into(),
        2 => net.add_with_results::<2>("it", layer, inputs).into(),
        _ => net.add_with_results::<3>("it", layer, inputs).into(),
    }
}

/// All their values in one row.
pub fn joined(net: &mut Builder, nodes: &[Node]) -> Node {
    let row = |(index, &node)| net.add(&format!("row{index}"), Formula::new(|_, [x]| x.reshape((1, -1))), node);
    let rows: Vec<Node> = nodes.iter().enumerate().map(row).collect();
    net.add("joined", Concat::new(), rows)
}

/// The network of one layer. Its output `y` is the first result as one row.
pub fn of_layer(given: &Tensors, layer: impl Layer, results: usize) -> Result<Model> {
    network(given, |net, inputs| {
        let results = add(net, layer, inputs, results);
        joined(net, &results[..1])
    })
}

/// Writes those of `given` that are weights.
pub fn write_weights(path: &std::path::Path, given: &Tensors) {
    let weights = given.iter().filter(|(name, _)| name.contains('.'));
    let weights = weights.map(|(name, tensor)| (name.clone(), Weight::from_tensor(tensor).unwrap()));
    sextant_formats::safetensors::write(path, &weights.collect()).unwrap();
}

pub fn weights_of(model: &Model) -> Tensors {
    let weights = &sextant::internal::graph(model).weights;
    weights.iter().map(|(name, weight)| (name.clone(), weight.load().unwrap())).collect()
}

/// Runs the model as a user would, on the inputs in `given`, and on the weights there if it has any.
pub fn infer(model: &Model, device: &Device, given: &Tensors, wanted: &[&str]) -> Result<Tensors> {
    let (mut model, folder) = (model.clone(), tempfile::tempdir().unwrap());
    if given.keys().any(|name| name.contains('.')) {
        let path = folder.path().join("weights.safetensors");
        write_weights(&path, given);
        model.load_weights(path)?;
    }
    let inputs: Vec<_> = model.inputs().filter_map(|name| Some((name, given.get(name)?.clone()))).collect();
    model.on(device).run_for(&inputs, wanted)
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, parts: &[&str]) {
    let Err(error) = result else { panic!("there was no error with {parts:?}") };
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "expected {parts:?} in: {error}");
}
