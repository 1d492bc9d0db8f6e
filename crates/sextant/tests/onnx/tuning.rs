//! Fine-tuning PyTorch's exports, from `make_tuning.py`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use sextant::{Dataset, Device, Evaluator, Model, Solver, Tensor, Trainer};
use sextant_testing::assert_close;

const SAMPLE: usize = 3 * 8 * 8;

fn path(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/onnx/tuning").join(name)
}

/// The name of each file, its model, and its twin's scores after training.
fn exports() -> impl Iterator<Item = (String, Model, Vec<f32>)> {
    let expected: BTreeMap<String, Vec<f32>> = serde_json::from_str(include_str!("tuning/expected.json")).unwrap();
    expected.into_iter().flat_map(|(net, scores)| {
        ["script_free", "script_fixed", "dynamo_free", "dynamo_fixed"].map(|form| {
            let name = format!("{net}_{form}.onnx");
            (name.clone(), Model::load(path(&name)).unwrap(), scores.clone())
        })
    })
}

fn samples() -> Vec<f32> {
    (0..4 * SAMPLE).map(|at| ((at * at) as f64).sin() as f32).collect()
}

fn data(labels: [i32; 4]) -> Dataset {
    let (x, labels) = (Tensor::new(&[4, 3, 8, 8], samples()).unwrap(), Tensor::new(&[4], labels.to_vec()).unwrap());
    Dataset::from_tensors(&[("x", x), ("label", labels)]).unwrap()
}

/// A sample at a time, which every file takes.
fn scores(model: &Model, device: &Device) -> Vec<f32> {
    let instance = model.on(device);
    let of_one = |sample: &[f32]| {
        let outputs = instance.run(&[("x", Tensor::new(&[1, 3, 8, 8], sample.to_vec()).unwrap())]).unwrap();
        outputs["y"].values::<f32>().unwrap().to_vec()
    };
    samples().chunks(SAMPLE).flat_map(of_one).collect()
}

/// With weight decay, a constant that is taken for a weight shows even if it has no gradient.
#[test]
fn steps_of_sgd_change_what_pytorch_changes() {
    let cpu = Device::open("cpu").unwrap();
    for (name, model, expected) in exports() {
        let trainer = Trainer::fine_tune(&model).data(&data([0, 1, 2, 1])).iterations(3);
        let outcome = trainer.solver(Solver::sgd(0.1).momentum(0.9).weight_decay(0.1)).fit(&cpu).expect(&name);
        assert_close(&name, &scores(&outcome.model, &cpu), &expected, 1e-5);
    }
}

#[test]
fn a_new_head_learns_and_is_saved_in_both_formats() {
    let (cpu, folder, data) = (Device::open("cpu").unwrap(), tempfile::tempdir().unwrap(), data([0, 1, 2, 3]));
    for (name, model, _) in exports() {
        let tuned = Trainer::fine_tune(&model).data(&data).learning_rate(0.02).epochs(60).fit(&cpu).expect(&name).model;
        let expected = scores(&tuned, &cpu);
        assert_eq!(expected.len(), 4 * 4, "{name}");
        for file in ["tuned.sextant", "tuned.onnx"].map(|file| folder.path().join(file)) {
            tuned.save(&file).expect(&name);
            let copy = Model::load(&file).unwrap();
            assert_close(&name, &scores(&copy, &cpu), &expected, 1e-5);
            let stated = sextant::internal::graph(&copy).declared["y"].dimensions.as_ref().unwrap();
            assert_eq!(stated[1], sextant_graph::types::Dimension::Fixed(4), "{name}");
            assert_eq!(Evaluator::new(&copy).data(&data).run(&cpu).expect(&name).accuracy, Some(1.0), "{name}");
        }
    }
}

#[test]
fn a_files_own_metadata_is_read_and_kept() {
    let (model, folder) = (Model::load(path("masked_script_free.onnx")).unwrap(), tempfile::tempdir().unwrap());
    for file in ["copy.sextant", "copy.onnx"].map(|file| folder.path().join(file)) {
        model.save(&file).unwrap();
        let copy = Model::load(file).unwrap();
        assert_eq!((copy.metadata("character").as_deref(), copy.metadata("other")), (Some("a\nb"), None));
    }
}
