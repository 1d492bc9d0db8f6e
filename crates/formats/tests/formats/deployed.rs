//! Every published deploy net, with random weights, against the reference.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use sextant_formats::caffe;
use sextant_graph::layers::Op;
use sextant_graph::{Model, Tensor, Weight, shape};
use sextant_runtime::Target;
use sextant_testing::{assert_close, is_full, relative_error, shared_data};

use crate::evaluation::{evaluate, evaluate_on, on_each_device, values};

on_each_device!(deploy_nets_agree_with_the_reference);

/// A net at one size. The reference is slow, so it gets only the batch's last image, once for all devices.
struct Trial {
    model: Model,
    input: (String, Tensor),
    /// The outputs, and the scores before any softmax, which would hide an error in all but the best.
    wanted: Vec<String>,
    expected: Vec<Tensor>,
}

fn trial(path: &Path, odd: bool) -> Trial {
    let mut model = caffe::read_net(path).unwrap();
    let size = model.inputs[0].shape.as_mut().unwrap();
    if odd {
        *size = vec![3, size[1], size[2] + 13, size[3] + 5];
    }
    let (size, name) = (size.clone(), model.tensor_name(model.inputs[0].tensor).to_owned());
    model.randomize_weights(7).unwrap();
    let scores = model.layers.iter().filter(|layer| matches!(layer.op, Op::Softmax(_))).map(|layer| layer.inputs[0]);
    let wanted: Vec<String> = scores.chain(model.outputs.clone()).map(|id| model.tensor_name(id).into()).collect();

    let batch = Weight::uniform(&size, 1, 0.0, 1.7).unwrap().load().unwrap();
    let last = values(&batch)[batch.len() - shape::len(&size[1..])..].to_vec();
    let last = Tensor::new(&[&[1], &size[1..]].concat(), last).unwrap();
    let names: Vec<&str> = wanted.iter().map(String::as_str).collect();
    let expected = evaluate(&model, &[(name.clone(), last)], &names).unwrap();
    Trial { model, input: (name, batch), wanted, expected }
}

fn check(target: &Target, path: &Path, odd: bool) {
    type Shared = Arc<OnceLock<Trial>>;
    static TRIALS: Mutex<BTreeMap<(PathBuf, bool), Shared>> = Mutex::new(BTreeMap::new());
    let shared = TRIALS.lock().unwrap().entry((path.to_owned(), odd)).or_default().clone();
    let Trial { model, input, wanted, expected } = shared.get_or_init(|| trial(path, odd));

    let what =
        format!("{} at {} on {}", path.file_name().unwrap().display(), shape::text(input.1.shape()), target.id());
    let names: Vec<&str> = wanted.iter().map(String::as_str).collect();
    let actual = evaluate_on(target, model, std::slice::from_ref(input), &names).unwrap();
    let largest = values(&expected[0]).iter().fold(0f32, |most, score| most.max(score.abs()));
    assert!((0.1..100.0).contains(&largest), "{what}: random weights gave scores up to {largest}");
    for (actual, expected) in actual.iter().zip(expected) {
        let last = &values(actual)[actual.len() - expected.len()..];
        assert_close(&what, last, values(expected), 1e-4);
        println!("{what} is within {:.1e}", relative_error(last, values(expected)));
    }
}

fn deploy_nets_agree_with_the_reference(target: &Target) {
    let Some(folder) = shared_data("caffe/nets") else { return };
    let mut paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    // The others take minutes on the reference, or to compile.
    let quick: &[&str] = if target.id() == "cpu" { &["lenet", "cifar", "alexnet", "mobilenet_v2"] } else { &["cifar"] };
    paths.retain(|path| {
        let name = path.file_name().unwrap().display().to_string();
        name.contains("deploy") && (is_full() || quick.iter().any(|part| name.contains(part)))
    });
    assert!(!paths.is_empty());
    // Each net gets a thread where there are cores for that.
    let at_once = std::thread::available_parallelism().map_or(1, usize::from).div_ceil(2);
    for some in paths.chunks(at_once) {
        std::thread::scope(|scope| {
            for (path, odd) in some.iter().flat_map(|path| [(path, false), (path, true)]) {
                scope.spawn(move || check(target, path, odd));
            }
        });
    }
}
