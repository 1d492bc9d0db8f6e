//! The files in `kept` must open and give the same answers for ever. Never replace one: for a new format version or
//! new layers, write or extend a specimen, name it in `keep_another`, and add a file, with
//!
//!     SEXTANT_KEEP=NAME cargo test -p sextant-formats --test formats kept -- --ignored
//!
//! Each file's checkpoint holds its inputs, and the tensors that the reference computed from them when it was made.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use sextant_formats::native::{self, Checkpoint};
use sextant_graph::layers::*;
use sextant_graph::operators::{Attribute, Operator};
use sextant_graph::preprocessing::{Mean, Preprocessing, Resize};
use sextant_graph::primitive::{Function, Window};
use sextant_graph::sequence::{Cell, Direction};
use sextant_graph::types::{Declared, Dimension};
use sextant_graph::{DType, Fan, Filler, Learning, Model, Tensor, TensorId, Training, Weight};
use sextant_testing::assert_close;

use crate::cases::load_cases;
use crate::evaluation::{evaluate, values};
use crate::native::{definition, loaded};
use crate::scratch::fixture;

fn kept_files() -> Vec<PathBuf> {
    let paths = fs::read_dir(fixture("kept")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| native::is_native(path)).collect()
}

fn answers(model: &Model, tensors: &BTreeMap<String, Tensor>) -> Vec<(String, Tensor)> {
    let input = |name: &str| (name.to_owned(), tensors[name].clone());
    let inputs: Vec<_> = model.inputs.iter().map(|one| input(model.tensor_name(one.tensor))).collect();
    let names: Vec<&str> = model.outputs.iter().map(|&output| model.tensor_name(output)).collect();
    names
        .iter()
        .map(|&name| name.to_owned())
        .zip(evaluate(model, &inputs, &names).unwrap().iter().map(|answer| answer.to_f32().unwrap()))
        .collect()
}

#[test]
fn each_gives_the_answers_that_it_gave() {
    for path in kept_files() {
        let contents = native::read(&path).unwrap();
        let recorded = loaded(&contents.checkpoint.unwrap().tensors);
        for (name, answer) in answers(&contents.model, &recorded) {
            assert_eq!(answer.shape(), recorded[&name].shape(), "{name}");
            assert_close(&name, values(&answer), values(&recorded[&name]), 1e-5);
        }
    }
}

#[test]
fn the_first_keeps_what_does_not_show_in_its_answers() {
    let model = native::read(&fixture("kept/version1.sextant")).unwrap().model;
    assert_eq!((model.labels, model.preprocessing), (vec!["cat".into(), "dog".into()], Some(preprocessing())));
    assert_eq!(model.layers.last().unwrap().training, training());
}

/// Serde lists them when it meets another.
fn variants<T: DeserializeOwned>() -> Vec<String> {
    let message = serde_json::from_str::<T>("\"?\"").err().unwrap().to_string();
    message.split('`').skip(3).step_by(2).map(str::to_owned).collect()
}

#[test]
fn together_they_use_every_layer_and_every_choice() {
    let used = |path: &PathBuf| native::read(path).unwrap().model.layers.into_iter().map(|layer| layer.op.name());
    let layers: HashSet<&str> = kept_files().iter().flat_map(used).collect();
    let text: String = kept_files().iter().map(|path| definition(&fs::read(path).unwrap()).to_string()).collect();
    let choices = [
        variants::<Averaging>(),
        variants::<Cell>(),
        variants::<Combination>(),
        variants::<CtcTotal>(),
        variants::<Direction>(),
        variants::<Fan>(),
        variants::<Filler>(),
        variants::<Function>(),
        variants::<NewExtent>(),
        variants::<Operation>(),
        variants::<Pooling>(),
        variants::<Rounding>(),
        variants::<RunningAverage>(),
        variants::<Statistics>(),
        variants::<StreamCell>(),
        variants::<Summary>(),
    ];
    assert!(variants::<Op>().len() > 60 && choices.iter().all(|names| names.len() > 1));
    let absent_layers = variants::<Op>().into_iter().filter(|name| !layers.contains(&**name));
    let absent_choices = choices.concat().into_iter().filter(|name| !text.contains(&format!("\"{name}\"")));
    assert_eq!(absent_layers.chain(absent_choices).collect::<Vec<_>>(), [""; 0], "no kept file has these");
}

fn preprocessing() -> Preprocessing {
    let mean = Mean::Image(Tensor::new(&[1, 1, 2], vec![104f32, 117.0]).unwrap());
    Preprocessing { resize: Some(Resize::ShorterSide(9)), crop: Some(7), bgr: true, mean, ..Preprocessing::default() }
}

fn training() -> Training {
    let fillers = [
        Filler::Constant(0.25),
        Filler::Uniform { min: -1.0, max: 2.0 },
        Filler::Gaussian { mean: 0.5, std: 3.0, sparse: Some(2) },
        Filler::PositiveUnitball,
        Filler::Xavier(Fan::In),
        Filler::Xavier(Fan::Out),
        Filler::Msra(Fan::Average),
        Filler::Bilinear,
        Filler::Orthogonal { gain: 1.5 },
    ];
    let learning = |filler| Learning { rate_factor: 2.0, decay_factor: 0.5, max_norm: Some(3.0), filler: Some(filler) };
    let weights = (0..).zip(fillers).map(|(index, filler)| (format!("role{index}"), learning(filler))).collect();
    Training { weights, loss_weights: vec![0.3], metric: true, detached: vec![1], frozen: true }
}

/// Takes a 2x3 input and two labels through every operation.
fn formula() -> Formula {
    use Function::*;
    use Operation::*;
    let mut terms = vec![(Input(0), vec![]), (Input(1), vec![]), (Extent(-1), vec![0]), (Number(0.0), vec![])];
    let unary = [Neg, Abs, Exp, Log, Sqrt, Tanh].map(Map).into_iter().chain([Detach, Noise]);
    terms.push((OneHot, vec![1, 2]));
    terms.extend(unary.map(|operation| (operation, vec![0])));
    let binary = [Add, Sub, Mul, Div, Function::Max, Min, Pow, Greater, Equal, Random];
    terms.extend(binary.map(|function| (Map(function), vec![0, 4])));
    terms.push((Map(Select), vec![4, 0, 3]));
    // A quotient by 0 would hide the rest.
    terms.iter_mut().filter(|(operation, _)| *operation == Map(Div)).for_each(|(_, operands)| operands.reverse());
    let joined = terms.len();
    terms.push((Concat(0), (4..joined).collect()));
    terms.push((Weight { role: "mix".into(), filler: Filler::Constant(1.0) }, vec![2, 2]));
    terms.extend([(MatMul, vec![joined, joined + 1]), (Transpose(0, 1), vec![joined + 2])]);
    terms.extend([(Permute(vec![1, 0]), vec![joined + 3]), (Narrow(1), vec![joined + 4, 3, 2])]);
    terms.extend([Sum(Some(vec![1])), Mean(Some(vec![-1])), Operation::Max(None)].map(|one| (one, vec![joined + 5])));
    terms.extend([(Map(Add), vec![joined + 6, joined + 8]), (Concat(1), vec![joined + 9, joined + 7])]);
    terms.extend([(Number(-1.0), vec![]), (Reshape, vec![joined + 10, joined + 11])]);
    let terms: Vec<Term> = terms.into_iter().map(|(operation, operands)| Term { operation, operands }).collect();
    Formula { inputs: 2, result: terms.len() - 1, terms }
}

/// The layers that Caffe lacks, and its cases: of those, each layer that shows a type or a choice for the first time.
fn specimen() -> (Model, BTreeMap<String, Tensor>) {
    let mut model = Model { name: "specimen".into(), labels: vec!["cat".into(), "dog".into()], ..Model::default() };
    let mut tensors = BTreeMap::new();
    let mut input = |name: &str, tensor: Tensor| {
        tensors.insert(name.to_owned(), tensor.clone());
        model.add_input(name, Some(tensor.shape().to_vec()))
    };
    let positive = |shape: &[usize], seed| Weight::uniform(shape, seed, 0.5, 0.4).unwrap().load().unwrap();
    let (x, y) = (input("x", positive(&[2, 3], 1)), input("y", positive(&[2, 3], 2)));
    let image = input("image", positive(&[1, 5, 2, 3], 3));
    let labels = input("labels", Tensor::new(&[2], vec![2f32, 0.0]).unwrap());
    let (class_weights, window) = (Some(vec![1.0, 2.0, 0.5]), Window { kernel: 2, stride: 2, ..Window::POINT });
    let own: Vec<(Op, Vec<TensorId>)> = vec![
        (AbsoluteErrorLoss.into(), vec![x, y]),
        (BatchNorm::default().into(), vec![x]),
        (BatchNorm { statistics: Statistics::Running, ..BatchNorm::default() }.into(), vec![x]),
        (ChannelPool { pooling: Pooling::Max, window, rounding: Rounding::Up }.into(), vec![image]),
        (Clip { min: f32::NEG_INFINITY, max: 0.5 }.into(), vec![x]),
        (CrossEntropyLoss { axis: 1, ignore_label: Some(1), class_weights }.into(), vec![x, labels]),
        (GaussianKlLoss.into(), vec![x, y]),
        (LayerNorm { axis: -1, epsilon: 1e-3, affine: true }.into(), vec![x]),
        (LikelihoodLoss { axis: 1, ignore_label: None, class_weights: None }.into(), vec![x, labels]),
        (LogSoftmax { axis: 1 }.into(), vec![x]),
        (MarginLoss { margin: 0.7, squared: true }.into(), vec![x, labels]),
        (SquaredErrorLoss.into(), vec![x, y]),
        (WassersteinLoss { lambda: 2.0, iterations: 3 }.into(), vec![x, y]),
        (formula().into(), vec![x, labels]),
    ];
    for (index, (op, inputs)) in own.into_iter().enumerate() {
        model.add_layer(&format!("own{index}"), op, &inputs);
    }
    model.randomize_weights(1).unwrap();
    let mut last = model.layers.pop().unwrap();

    let mut seen = HashSet::new();
    for case in load_cases().into_iter().filter(|case| case.name != "recurrent") {
        let mut ids: BTreeMap<TensorId, TensorId> = BTreeMap::new();
        let name = |tensor| format!("{}/{}", case.name, case.model.tensor_name(tensor));
        let is_input = |tensor: &TensorId| case.model.inputs.iter().any(|input| input.tensor == *tensor);
        for layer in &case.model.layers {
            let text = serde_json::to_string(&layer.op).unwrap();
            let words = text.split('"').filter(|word| word.starts_with(char::is_uppercase)).map(str::to_owned);
            let is_fed = layer.inputs.iter().all(|tensor| is_input(tensor) || ids.contains_key(tensor));
            let is_needed =
                case.model.layers.iter().any(|later| later.inputs.iter().any(|t| layer.outputs.contains(t)));
            if !is_fed || words.filter(|word| seen.insert((layer.op.name(), word.clone()))).count() == 0 && !is_needed {
                continue;
            }
            let mut copy = sextant_graph::Layer { name: format!("{}/{}", case.name, layer.name), ..layer.clone() };
            for tensor in &mut copy.inputs {
                *tensor = *ids.entry(*tensor).or_insert_with(|| {
                    let given = case.inputs.iter().find(|(own, _)| own == case.model.tensor_name(*tensor)).unwrap();
                    tensors.insert(name(*tensor), given.1.clone());
                    model.add_input(&name(*tensor), Some(given.1.shape().to_vec()))
                });
            }
            for tensor in &mut copy.outputs {
                *tensor = *ids.entry(*tensor).or_insert(model.add_tensor(&name(*tensor)));
            }
            copy.weight_names.clear();
            for role in ["weight", "bias", "running_mean", "running_var", "running_factor"] {
                let weight = case.model.weights.get(&layer.weight_name(role));
                model.weights.extend(weight.map(|weight| (copy.weight_name(role), weight.clone())));
            }
            model.layers.push(copy);
        }
    }
    let renamed = model.weights.remove(&last.weight_name("mix")).unwrap();
    model.weights.insert("renamed".into(), renamed);
    (last.weight_names, last.training) = ([("mix".into(), "renamed".into())].into(), training());
    model.layers.push(last);
    model.outputs = model.layers.iter().flat_map(|layer| layer.outputs.clone()).collect();
    model.preprocessing = Some(preprocessing());
    (model, tensors)
}

/// The layers that walk along time, over 5 frames of a batch of 2.
fn sequences() -> (Model, BTreeMap<String, Tensor>) {
    let (mut model, mut tensors) = (Model { name: "sequences".into(), ..Model::default() }, BTreeMap::new());
    let mut input = |name: &str, shape: &[usize], stated: &[f32]| {
        let drawn = Weight::uniform(shape, tensors.len() as u64, 0.0, 1.5).unwrap().load().unwrap();
        let tensor = if stated.is_empty() { drawn } else { Tensor::new(shape, stated.to_vec()).unwrap() };
        tensors.insert(name.to_owned(), tensor);
        model.add_input(name, Some(shape.to_vec()))
    };
    let (x, by_sample, fixed) =
        (input("x", &[5, 2, 4], &[]), input("by_sample", &[2, 5, 4], &[]), input("fixed", &[2, 6], &[]));
    let (h, c, sums) = (input("h", &[1, 2, 3], &[]), input("c", &[1, 2, 3], &[]), input("sums", &[1, 2, 12], &[]));
    let (lengths, label_lengths) = (input("lengths", &[2], &[4.0, 2.0]), input("label_lengths", &[2], &[2.0, 1.0]));
    let (labels, flag) =
        (input("labels", &[2, 3], &[1.0, 2.0, -1.0, 2.0, 2.0, -1.0]), input("flag", &[1, 2], &[1.0, 0.0]));
    let flags = input("flags", &[5, 2], &[0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0, 1.0, 1.0, 0.0]);

    let plain = |cell| Recurrent::new(cell, 3);
    let ragged = |cell, direction| Recurrent { direction, has_lengths: true, ..plain(cell) };
    let stream = |cell, more| StreamRecurrent { cell, hidden: 3, has_static: more, exposes_states: more };
    let ctc = |total| CtcLoss { total, ..CtcLoss::default() };
    let table: [(Op, &[TensorId], usize); 17] = [
        (Recurrent { bias: false, batch_first: true, ..plain(Cell::Tanh) }.into(), &[by_sample], 1),
        (ragged(Cell::Relu, Direction::Reverse).into(), &[x, lengths], 2),
        (Recurrent { has_initial: true, ..ragged(Cell::Lstm, Direction::Forward) }.into(), &[x, lengths, h, c], 3),
        (Recurrent { layers: 2, dropout: 0.25, ..ragged(Cell::Gru, Direction::Both) }.into(), &[x, lengths], 2),
        (plain(Cell::GruResetFirst).into(), &[x], 1),
        (stream(StreamCell::LstmIfog, false).into(), &[x, flags], 1),
        (stream(StreamCell::LstmIfog, true).into(), &[x, flags, fixed, h, c], 3),
        (stream(StreamCell::ProjectedTanh, true).into(), &[x, flags, fixed, h], 2),
        (LstmUnit.into(), &[c, sums, flag], 2),
        (ctc(CtcTotal::MeanByLabel).into(), &[x, labels], 1),
        (ctc(CtcTotal::Each).into(), &[x, labels, lengths], 2),
        (CtcLoss { zero_infinity: true, ..ctc(CtcTotal::Sum) }.into(), &[x, labels, lengths], 1),
        (CtcLoss { blank: -1, ..ctc(CtcTotal::Mean) }.into(), &[x, labels, lengths, label_lengths], 1),
        (CtcLoss { batch_first: true, ..ctc(CtcTotal::Sum) }.into(), &[by_sample, labels], 2),
        (Mask { axis: 1 }.into(), &[by_sample, lengths], 1),
        (BatchNorm::default().into(), &[by_sample, lengths], 1),
        (BatchNorm { statistics: Statistics::Batch, ..BatchNorm::default() }.into(), &[by_sample, lengths], 1),
    ];
    for (index, (op, inputs, outputs)) in table.into_iter().enumerate() {
        model.add_layer(&format!("own{index}"), op, inputs);
        let further: Vec<_> = (1..outputs).map(|output| model.add_tensor(&format!("own{index}.{output}"))).collect();
        model.layers[index].outputs.extend(further);
    }
    model.randomize_weights(1).unwrap();
    model.outputs = model.layers.iter().flat_map(|layer| layer.outputs.clone()).collect();
    (model, tensors)
}

fn operators() -> (Model, BTreeMap<String, Tensor>) {
    use Function::*;
    let mut model = Model { name: "operators".into(), ..Model::default() };
    let x = model.add_input("x", Some(vec![1, 2, 3]));
    let dimensions = Some(vec![Dimension::Free("batch".into()), Dimension::Fixed(2), Dimension::Free(String::new())]);
    model.declared.insert("x".into(), Declared { dtype: DType::F32, dimensions });
    model.declared.insert("cast".into(), Declared { dtype: DType::I32, dimensions: None });
    for function in [Round, Erf, Sin, Cos, Atan, Half, Brain] {
        let terms = [(Operation::Input(0), vec![]), (Operation::Map(function), vec![0])];
        let terms = terms.map(|(operation, operands)| Term { operation, operands }).into();
        model.add_layer(&format!("{function:?}"), Formula { inputs: 1, terms, result: 1 }, &[x]);
    }
    let operator = |name| Operator::new(name, 11);
    let limit = model.add_layer("limit", operator("Constant").with("value", Attribute::Array(vec![], vec![0.5])), &[]);
    model.add_layer("clip", Operator { absent: vec![1], ..operator("Clip") }, &[x, limit]);
    model.add_layer("softmax", operator("Softmax"), &[x]);
    model.add_layer("cast", operator("Cast").with("to", Attribute::Int(6)), &[x]);
    model.add_layer("elu", operator("Elu").with("alpha", Attribute::Float(0.3)), &[x]);
    model.add_layer("turned", operator("Transpose").with("perm", Attribute::Ints(vec![2, 0, 1])), &[x]);
    let upsample = Operator::new("Upsample", 7).with("scales", Attribute::Floats(vec![1.0, 1.0, 2.0]));
    model.add_layer("larger", upsample.with("mode", Attribute::Text("linear".into())), &[x]);
    model.outputs = model.layers.iter().flat_map(|layer| layer.outputs.clone()).collect();
    (model, [("x".to_owned(), Weight::uniform(&[1, 2, 3], 1, 0.0, 3.0).unwrap().load().unwrap())].into())
}

#[test]
#[ignore = "adds a file to the repository"]
fn keep_another() {
    let name = std::env::var("SEXTANT_KEEP").unwrap();
    let path = fixture("kept").join(&name).with_extension("sextant");
    assert!(!path.exists(), "a kept file is never replaced");
    let (model, mut tensors) = match name.trim_end_matches(char::is_numeric) {
        "sequences" => sequences(),
        "operators" => operators(),
        _ => specimen(),
    };
    tensors.extend(answers(&model, &tensors));
    let tensors = tensors.into_iter().map(|(name, tensor)| (name, Weight::from_tensor(&tensor).unwrap())).collect();
    native::write(&path, &model, Some(&Checkpoint { state: "{}".into(), tensors })).unwrap();
}
