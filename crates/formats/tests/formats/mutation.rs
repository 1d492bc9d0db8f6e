//! Damaged files get an answer or an error, never a panic. `PROPTEST_CASES` sets how many are tried.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use sextant_formats::{caffe, native, npy, safetensors};
use sextant_graph::{Model, Result, Tensor, Weight, lower, shape};
use sextant_runtime::Choice;

use crate::evaluation::open;
use crate::native::{definition, with_definition};
use crate::scratch::{Scratch, fixture, gzipped};

fn cases(extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(fixture("cases")).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.extension().unwrap() == extension).collect();
    paths.sort();
    paths
}

/// Where, what to do, and with which byte.
type Edit = (Index, u8, u8);

fn edited(mut bytes: Vec<u8>, edits: &[Edit]) -> Vec<u8> {
    for &(place, action, byte) in edits {
        // Half of the edits go to the start, where the headers are.
        let at = place.index(bytes.len().min(if action % 2 == 0 { 128 } else { usize::MAX }));
        match action / 2 % 8 {
            0 => bytes.truncate(at + 1),
            1 => bytes.insert(at, byte),
            2 if bytes.len() > 1 => drop(bytes.remove(at)),
            _ => bytes[at] = byte,
        }
    }
    bytes
}

/// Lowers each layer with those that it needs, so that one error hides no other, and runs those that are small.
fn exercise(model: &Model) {
    model.layers.iter().for_each(|layer| exercise_layer(model, layer));
}

fn exercise_layer(model: &Model, layer: &sextant_graph::Layer) {
    let run = || -> Result<()> {
        let Some(stage) = model.stages(&layer.outputs).into_iter().next() else { return Ok(()) };
        let stated = |tensor| model.inputs.iter().find(|input| input.tensor == tensor).unwrap().shape.clone();
        let shapes: Vec<_> = stage.inputs.iter().map(|&tensor| stated(tensor).unwrap_or_default()).collect();
        let program = lower(model, &stage, &shapes)?;
        if program.nodes.iter().map(|node| program.flops(node) + shape::len(&node.shape) as u64).sum::<u64>() < 100_000
        {
            let inputs = shapes.iter().map(|extents| Weight::uniform(extents, 0, 1.0, 0.0)?.load());
            open(Choice::Cpu)?.run_program(&program, &inputs.collect::<Result<Vec<_>>>()?)?;
        }
        Ok(())
    };
    run().ok();
}

fn numbers_in(value: &mut serde_json::Value) -> Vec<&mut serde_json::Value> {
    match value {
        serde_json::Value::Array(items) => items.iter_mut().flat_map(numbers_in).collect(),
        serde_json::Value::Object(fields) => fields.values_mut().flat_map(numbers_in).collect(),
        number if number.is_number() => vec![number],
        _ => Vec::new(),
    }
}

fn exercise_files(prototxt: &Path, weights: Option<PathBuf>) {
    if let Ok(mut model) = caffe::read_net(prototxt) {
        weights.and_then(|weights| caffe::load_weights(&mut model, &weights).ok());
        exercise(&model);
    }
}

const NUMBERS: &[&str] = &["0", "0", "1", "1", "2", "3", "7", "-1", "-2", "-5", "33", "4096", "65537", "2147483647"];

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn definitions_with_other_bytes(path in select(cases("prototxt")), edits in vec(any::<Edit>(), 1..3)) {
        let folder = Scratch::new();
        let text = edited(fs::read(&path).unwrap(), &edits);
        exercise_files(&folder.file("net.prototxt", text), caffe::weights_beside(&path));
    }

    #[test]
    fn definitions_with_other_numbers(
        path in select(cases("prototxt")),
        changes in vec((any::<Index>(), select(NUMBERS)), 1..6),
        with_weights in any::<bool>(),
    ) {
        let (text, folder) = (fs::read_to_string(&path).unwrap(), Scratch::new());
        let mut words: Vec<&str> = text.split_inclusive([' ', '[']).flat_map(|word| {
            <[&str; 2]>::from(word.split_at(word.find([' ', ',', ']']).unwrap_or(word.len())))
        }).collect();
        let numbers: Vec<usize> = (0..words.len()).filter(|&index| words[index].parse::<f32>().is_ok()).collect();
        changes.iter().for_each(|(place, number)| words[*place.get(&numbers)] = number);
        let weights = caffe::weights_beside(&path).filter(|_| with_weights);
        exercise_files(&folder.file("net.prototxt", words.concat()), weights);
    }

    #[test]
    fn any_layer_on_any_shapes(
        path in select(cases("prototxt")),
        shapes in vec(vec(select(&[0usize, 1, 1, 2, 2, 3, 4, 6][..]), 0..6), 1..3),
    ) {
        let mut model = caffe::read_net(&path).unwrap();
        model.inputs.iter_mut().zip(shapes.iter().cycle()).for_each(|(input, shape)| input.shape = Some(shape.clone()));
        exercise(&model);
    }

    #[test]
    fn weights(path in select(cases("caffemodel")), edits in vec(any::<Edit>(), 1..4), packed in any::<bool>()) {
        let (bytes, folder) = (fs::read(&path).unwrap(), Scratch::new());
        let file = folder.file("w.caffemodel", edited(if packed { gzipped(&bytes) } else { bytes }, &edits));
        caffe::read_mean(&file).ok();
        exercise_files(&path.with_extension("prototxt"), Some(file));
    }

    #[test]
    fn saved_models_with_other_numbers(
        file in select(&["kept/version1.sextant", "kept/sequences1.sextant"][..]),
        changes in vec((any::<Index>(), select(NUMBERS)), 1..4),
    ) {
        let bytes = fs::read(fixture(file)).unwrap();
        let mut model = definition(&bytes);
        // Only a few layers are lowered, so that a case is quick.
        let mut changed = Vec::new();
        for (place, number) in changes {
            let layers = model["layers"].as_array_mut().unwrap();
            changed.push(place.index(layers.len()));
            let mut numbers = numbers_in(&mut layers[changed[changed.len() - 1]]);
            let position = place.index(usize::MAX >> 8) % numbers.len();
            *numbers[position] = number.parse().unwrap();
        }
        if let Ok(contents) = native::read(&Scratch::new().file("m.sextant", with_definition(&bytes, &model))) {
            changed.iter().for_each(|&layer| exercise_layer(&contents.model, &contents.model.layers[layer]));
        }
    }

    #[test]
    fn solver_states(edits in vec(any::<Edit>(), 1..4)) {
        let (folder, model) = (Scratch::new(), caffe::read_net(&fixture("snapshot/net.prototxt")).unwrap());
        let file = folder.file("s.solverstate", edited(fs::read(fixture("snapshot/net.solverstate")).unwrap(), &edits));
        for slot in caffe::read_state(&file, &model).unwrap_or_default().slots {
            prop_assert!(slot.values().all(|tensor| tensor.load().is_ok()));
        }
    }

    #[test]
    fn arrays(edits in vec(any::<Edit>(), 1..4)) {
        let folder = Scratch::new();
        let damaged = |path: PathBuf| folder.file("damaged", edited(fs::read(path).unwrap(), &edits));
        let stored = folder.path().join("stored.npz");
        npy::write_archive(&stored, &[("x".into(), Tensor::new(&[2, 3], vec![0i16; 6]).unwrap())]).unwrap();
        npy::read_archive(&damaged(stored)).ok();
        npy::read_archive(&damaged(fixture("arrays/kinds.npz"))).ok();
        npy::read(&damaged(fixture("arrays/scalar.npy"))).ok();
        for weight in safetensors::read(&damaged(fixture("arrays/kinds.safetensors"))).unwrap_or_default().values() {
            prop_assert!(weight.load().is_ok());
        }
    }
}
