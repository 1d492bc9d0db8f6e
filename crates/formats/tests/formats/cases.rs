//! The folder `cases`, which `make_cases.py` writes: for each, `NAME.prototxt`, `NAME.caffemodel` if it has weights,
//! and `NAME.npz` with its inputs and the right value of every other tensor, by name.

use std::path::Path;

use sextant_formats::{caffe, npy};
use sextant_graph::{Model, Tensor};

pub struct Case {
    pub name: String,
    pub model: Model,
    pub inputs: Vec<(String, Tensor)>,
    pub expected: Vec<(String, Tensor)>,
}

pub fn load_cases() -> Vec<Case> {
    let folder = Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).join("tests/cases");
    let mut paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "prototxt"));
    paths.sort();
    let load = |path: &Path| {
        let mut model = caffe::read_net(path).unwrap();
        if let Some(weights) = caffe::weights_beside(path) {
            caffe::load_weights(&mut model, &weights).unwrap();
        }
        let tensors = npy::read_archive(&path.with_extension("npz")).unwrap();
        let is_input = |name: &str| model.inputs.iter().any(|input| model.tensor_name(input.tensor) == name);
        let (inputs, expected) = tensors.into_iter().partition(|(name, _)| is_input(name));
        Case { name: path.file_stem().unwrap().display().to_string(), model, inputs, expected }
    };
    paths.iter().map(|path| load(path)).collect()
}
