//! The `.sextant` file, and how files are replaced.

use std::collections::BTreeMap;
use std::fs::{self, File};

use serde_json::{Value, json};
use sextant_formats::native::{self, Checkpoint};
use sextant_formats::{safetensors, write_whole};
use sextant_graph::layers::{Clip, Formula, Linear, Op, Operation, Term};
use sextant_graph::preprocessing::{Centring, Interpolation, Mean, Preprocessing, Resize};
use sextant_graph::{Error, Model, Tensor, Weight};

use crate::cases::load_cases;
use crate::scratch::{Scratch, assert_refused, fixture, gzipped};

pub fn loaded(weights: &BTreeMap<String, Weight>) -> BTreeMap<String, Tensor> {
    weights.iter().map(|(name, weight)| (name.clone(), weight.load().unwrap())).collect()
}

fn parts(file: &[u8]) -> (&str, &[u8]) {
    let (header, data) = file[8..].split_at(u64::from_le_bytes(file[..8].try_into().unwrap()) as usize);
    (str::from_utf8(header).unwrap(), data)
}

fn definition_text(file: &[u8]) -> Value {
    serde_json::from_str::<Value>(parts(file).0).unwrap()["__metadata__"]["sextant.model"].take()
}

pub fn definition(file: &[u8]) -> Value {
    serde_json::from_str(definition_text(file).as_str().unwrap()).unwrap()
}

/// The file with another definition, and the checksum that `docs/file-format.md` describes.
pub fn with_definition(file: &[u8], definition: &Value) -> Vec<u8> {
    let (header, data) = parts(file);
    let header = header.replace(&definition_text(file).to_string(), &json!(definition.to_string()).to_string());
    let mut file = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat();
    file[45..53].fill(b'0');
    let mut sum = flate2::Crc::new();
    sum.update(&file);
    file[45..53].copy_from_slice(format!("{:08x}", sum.sum()).as_bytes());
    file
}

fn small() -> Model {
    let mut model = Model { name: "small".into(), ..Model::default() };
    let x = model.add_input("x", Some(vec![1, 3]));
    let hidden = model.add_layer("hidden", Linear::new(2), &[x]);
    model.outputs = vec![model.add_layer("y", Clip { min: f32::NEG_INFINITY, max: 0.1 }, &[hidden])];
    model.randomize_weights(3).unwrap();
    model
}

fn bytes(model: &Model, checkpoint: Option<&Checkpoint>) -> Vec<u8> {
    let folder = Scratch::new();
    native::write(&folder.path().join("m.sextant"), model, checkpoint).unwrap();
    fs::read(folder.path().join("m.sextant")).unwrap()
}

fn opened(bytes: &[u8]) -> sextant_graph::Result<native::Contents> {
    native::read(&Scratch::new().file("m.sextant", bytes))
}

fn described(model: &Model) -> String {
    let mut model = model.clone();
    model.layers.iter_mut().for_each(|layer| layer.origin = None);
    format!("{model:?}")
}

#[test]
fn every_model_comes_back_as_it_was_and_gives_the_same_bytes_again() {
    for model in load_cases().into_iter().map(|case| case.model).chain([small()]) {
        let file = bytes(&model, None);
        let contents = opened(&gzipped(&file)).unwrap();
        assert_eq!(described(&contents.model), described(&model));
        assert_eq!(loaded(&contents.model.weights), loaded(&model.weights));
        assert!(contents.checkpoint.is_none() && bytes(&contents.model, None) == file);
    }
}

#[test]
fn every_number_and_every_text_survives() {
    let mut model = small();
    let numbers = [f64::NAN, f64::INFINITY, -0.0, 0.1, 0.1f32.into(), 2_147_483_520.0, 1e300, 5e-324];
    let terms = numbers.map(|number| Term { operation: Operation::Number(number), operands: Vec::new() }).into();
    model.add_layer("a \"b\"\n\u{0}é", Formula { inputs: 0, terms, result: 0 }, &[]);
    model.layers[1].op = Op::Clip(Clip { min: f32::NAN, max: 7.038531e-26 });
    model.labels = vec!["</script>".into(), String::new(), "{\"$float\":\"inf\"}".into()];
    model.preprocessing = Some(Preprocessing {
        exif: false,
        resize: Some(Resize::Exact { width: 5, height: 4 }),
        interpolation: Interpolation::BilinearAliased,
        crop: Some(3),
        centring: Centring::Even,
        bgr: true,
        mean: Mean::Image(Tensor::new(&[1, 1, 2], vec![0.5f32, 9.0]).unwrap()),
        scale: 1.0 / 255.0,
        std: vec![f32::INFINITY],
    });
    let read = opened(&bytes(&model, None)).unwrap().model;
    assert_eq!((described(&read), &read.preprocessing), (described(&model), &model.preprocessing));
}

#[test]
fn a_checkpoint_is_a_model_too_and_any_file_is_safetensors() {
    let (mut model, folder) = (small(), Scratch::new());
    let tensors = BTreeMap::from([("hidden.weight".to_owned(), Weight::uniform(&[70_001], 1, 0.0, 1.0).unwrap())]);
    let (own, checkpoint) = (loaded(&model.weights), Checkpoint { state: r#"{"step": 7}"#.into(), tensors });
    model.weights.insert("gone.weight".into(), Weight::uniform(&[1], 1, 0.0, 1.0).unwrap());
    let path = folder.file("unnamed", bytes(&model, Some(&checkpoint)));
    assert!(native::is_native(&path) && !native::is_native(&fixture("arrays/kinds.safetensors")));
    let contents = native::read(&path).unwrap();
    let kept = contents.checkpoint.unwrap();
    assert_eq!((kept.state, loaded(&kept.tensors)), (checkpoint.state, loaded(&checkpoint.tensors)));
    assert_eq!(loaded(&contents.model.weights), own);
    assert_eq!(safetensors::read(&path).unwrap()["hidden.bias"].load().unwrap(), own["hidden.bias"]);

    safetensors::write(&path, &contents.model.weights).unwrap();
    assert_eq!(loaded(&safetensors::read(&path).unwrap()), own);
    assert_refused(native::read(&path), &["only weights", "`Model::load_weights`"]);
}

#[test]
fn a_change_to_any_byte_or_to_the_length_is_found() {
    let file = bytes(&small(), None);
    for position in 0..file.len() {
        let mut changed = file.clone();
        changed[position] ^= 1 << (position % 8);
        assert_refused(opened(&changed), &["m.sextant"]);
        assert_refused(opened(&file[..position]), &[if position == 0 { "empty" } else { "cut short" }]);
    }
    assert_refused(opened(&[&file[..], b"\0"].concat()), &["checksum"]);
}

#[test]
fn what_a_later_version_writes_asks_for_an_upgrade() {
    let file = bytes(&small(), None);
    let later = parts(&file).0.replace(r#""sextant.version":"1""#, r#""sextant.version":"2""#);
    assert_refused(opened(&[&file[..8], later.as_bytes()].concat()), &["version 2", "upgrade"]);
    let mut model = definition(&file);
    model["layers"][0]["op"]["Linear"]["sparsity"] = json!(2);
    assert_refused(opened(&with_definition(&file, &model)), &["`sparsity`", "upgrade"]);
    model["layers"][0]["op"] = json!({ "Hologram": null });
    assert_refused(opened(&with_definition(&file, &model)), &["`Hologram`", "upgrade"]);
}

#[test]
fn a_definition_that_makes_no_sense_is_refused() {
    let file = bytes(&small(), None);
    for (place, value, message) in [
        ("/layers/0/inputs/0", json!(2), "layer `hidden`: the tensor `y` is read before it is written"),
        ("/layers/1/inputs/0", json!(2), "`y` is read before"),
        ("/layers/1/inputs/0", json!(9), "there is no tensor 9"),
        ("/layers/1/outputs/0", json!(0), "`x` is written twice"),
        ("/inputs/0/tensor", json!(3), "there is no tensor 3"),
        ("/inputs/0/shape", json!([1 << 30, 1 << 30]), "too large"),
        ("/outputs/0", json!(-1), "damaged"),
        ("/outputs/0", json!(3), "there is no tensor 3"),
        ("/tensors", json!(["x", "hidden", "y", "z"]), "`z` is never written"),
        ("/layers", json!("none"), "damaged"),
    ] {
        let mut model = definition(&file);
        *model.pointer_mut(place).unwrap() = value;
        assert_refused(opened(&with_definition(&file, &model)), &["m.sextant", message]);
    }
}

#[test]
fn a_model_can_replace_the_file_that_it_reads_and_a_failure_leaves_that_file() {
    let folder = Scratch::new();
    let path = folder.file("m.sextant", bytes(&small(), None));
    let mut model = native::read(&path).unwrap().model;
    for label in ["first", "second"] {
        model.labels = vec![label.into()];
        native::write(&path, &model, None).unwrap();
    }
    model.weights.insert("hidden.bias".into(), Weight::computed(&[2], || Err(Error::invalid("lost"))).unwrap());
    assert_eq!(native::write(&path, &model, None).unwrap_err().to_string(), "lost");
    let kept = native::read(&path).unwrap().model;
    assert_eq!((loaded(&kept.weights), kept.labels), (loaded(&small().weights), vec!["second".to_owned()]));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn the_draft_of_a_killed_writer_goes_and_that_of_a_live_one_stays() {
    let folder = Scratch::new();
    let [dead, live, other] =
        [".sextant-draft-a", ".sextant-draft-b", ".sextant"].map(|name| folder.file(name, "half"));
    let writer = File::options().write(true).open(&live).unwrap();
    if writer.lock().is_err() {
        return sextant_testing::skip("a file system with locks");
    }
    write_whole(&folder.path().join("out"), |_| Ok(())).unwrap();
    assert_eq!([dead, live, other].map(|path| path.exists()), [false, true, true]);
}
