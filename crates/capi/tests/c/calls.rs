//! Runs each program in `programs`, which hold their own checks, among the files that they read.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sextant::{Model, Preprocessing};
use tempfile::TempDir;

use crate::header;
use crate::installation::{Installation, Linking, output, source};

const DENSE: &str = r#"name: "dense" input: "x" input_shape { dim: [1, 3] } input: "shift" input_shape { dim: [1, 2] }
layer {
  name: "fc" type: "InnerProduct" bottom: "x" top: "product" inner_product_param { num_output: 2 bias_term: false }
}
layer { name: "sum" type: "Eltwise" bottom: "product" bottom: "shift" top: "sum" }
layer { name: "double" type: "Power" bottom: "shift" top: "double" power_param { scale: 2 } }"#;

/// Each channel's mean is the score of a class.
const COLOURS: &str = r#"input: "data" input_shape { dim: [1, 3, 2, 2] }
layer { name: "mean" type: "Pooling" bottom: "data" top: "mean" pooling_param { pool: AVE global_pooling: true } }"#;

/// One box of a pixel, in the middle, for which each of the four pixels is the score of a class.
const BOXES: &str = r#"input: "data" input_shape { dim: [1, 1, 1, 4] }
layer { name: "all" type: "Pooling" bottom: "data" top: "all" pooling_param { pool: AVE global_pooling: true } }
layer { name: "priors" type: "PriorBox" bottom: "all" bottom: "data" top: "priors" prior_box_param { min_size: 1 } }
layer { name: "scores" type: "Flatten" bottom: "data" top: "scores" }
layer { name: "offsets" type: "Power" bottom: "scores" top: "offsets" power_param { scale: 0 } }
layer {
  name: "boxes" type: "DetectionOutput" bottom: "offsets" bottom: "scores" bottom: "priors" top: "boxes"
  detection_output_param { num_classes: 4 confidence_threshold: 0.01 code_type: CENTER_SIZE keep_top_k: 9 }
}"#;

/// Saves `NAME.sextant`.
fn convert(folder: &Path, name: &str, preprocessing: Preprocessing) {
    let mut model = Model::load(folder.join(format!("{name}.prototxt"))).unwrap();
    model.set_preprocessing(preprocessing);
    model.save(folder.join(format!("{name}.sextant"))).unwrap();
}

pub fn fixtures() -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in [
        ("dense.prototxt", DENSE),
        ("colours.prototxt", COLOURS),
        ("boxes.prototxt", BOXES),
        ("broken.prototxt", "name: \"broken\"\nlayer {{"),
        ("labels.txt", "blue\ngrün\nred\n"),
        ("four.txt", "none\none\ntwo\nthree\n"),
        ("words.txt", "abd\ndd\nxyz\n"),
        ("lm.arpa", "\\data\\\nngram 1=4\n\\1-grams:\n-1 </s>\n-99 <s>\n-1 b\n-9 ab\n\\end\\\n"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let layout = br#"{"fc.weight":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}}"#;
    let values = [1f32, 2., 3., -1., 0., 1.].map(f32::to_le_bytes).concat();
    let weights = [&(layout.len() as u64).to_le_bytes(), &layout[..], &values].concat();
    fs::write(folder.path().join(OsStr::from_bytes(b"caf\xe9.safetensors")), weights).unwrap();
    convert(folder.path(), "colours", Preprocessing::new().crop(2).bgr(true).mean(&[1., 2., 3.]).scale(0.125));
    convert(folder.path(), "boxes", Preprocessing::new().scale(0.01));
    for file in ["onnx/cases/integers.onnx", "onnx/cases/quantized.onnx", "product/speech/kept.sextant"] {
        let file = source("../sextant/tests").join(file);
        fs::copy(&file, folder.path().join(file.file_name().unwrap())).unwrap();
    }
    folder
}

fn run(program: &str, linking: Linking) {
    let (Some(installation), folder) = (Installation::get(), fixtures()) else { return };
    let file = source(&format!("tests/c/programs/{program}.c"));
    let mut program = installation.build(&file, &[], linking, folder.path());
    assert_eq!(output(program.arg(env!("CARGO_PKG_VERSION"))), "");
}

#[test]
fn devices_are_listed_and_opened() {
    run("devices", Linking::Shared);
}

#[test]
fn models_are_described_and_run() {
    run("models", Linking::Shared);
}

#[test]
fn pixels_are_prepared_classified_and_searched() {
    run("images", Linking::Shared);
}

#[test]
fn ctc_agrees_with_a_sum_over_every_path() {
    run("ctc", Linking::Shared);
}

#[test]
fn samples_are_transcribed() {
    run("speech", Linking::Shared);
}

#[test]
fn bad_arguments_are_errors() {
    run("refusals", Linking::Shared);
}

#[test]
fn threads_share_a_model_and_keep_their_own_errors() {
    run("threads", Linking::Shared);
    run("threads", Linking::Static);
}

#[test]
fn every_function_is_called() {
    let read = |entry: std::io::Result<fs::DirEntry>| fs::read_to_string(entry.unwrap().path()).unwrap();
    let programs: String = fs::read_dir(source("tests/c/programs")).unwrap().map(read).collect();
    for function in header::functions() {
        assert!(programs.contains(&format!("{function}(")), "no program calls {function}");
    }
}
