//! Small models, from `make_cases.py`, that other frameworks get wrong or that must be refused.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use sextant::{Dataset, Device, Evaluator, Model, Result, Tensor, Trainer};
use sextant_testing::assert_close;

fn path(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("tests/onnx/cases/{name}.onnx"))
}

fn run(model: &Model, name: &str, input: Tensor) -> Result<BTreeMap<String, Tensor>> {
    model.on(&Device::open("cpu")?).run(&[(name, input)])
}

fn floats(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::new(shape, values.to_vec()).unwrap()
}

#[test]
fn each_gives_its_stated_values_on_every_device_and_after_saving() {
    let (counting, folder) = ([1.0, 2.0, 3.0, 4.0], tempfile::tempdir().unwrap());
    let table: [(&str, Tensor, &[f32]); 11] = [
        ("same_upper", floats(&[1, 1, 4], &counting), &[6.0, 7.0]),
        ("same_lower", floats(&[1, 1, 4], &counting), &[3.0, 9.0]),
        ("half_pixel", floats(&[1, 2], &[0.0, 12.0]), &[0.0, 3.0, 9.0, 12.0]),
        ("align_corners", floats(&[1, 2], &[0.0, 12.0]), &[0.0, 4.0, 8.0, 12.0]),
        ("softmax11", floats(&[1, 2, 3], &[0.0; 6]), &[1.0 / 6.0; 6]),
        ("softmax13", floats(&[1, 2, 3], &[0.0; 6]), &[1.0 / 3.0; 6]),
        ("ceiling", floats(&[1, 1, 4], &counting), &[2.0, 3.0]),
        ("function", floats(&[1, 2], &[-8.0, 3.0]), &[-1.0, 3.0]),
        ("control", floats(&[1, 2], &[1.0, 2.0]), &[63.0, 126.0]),
        ("control", floats(&[2, 1], &[10.0, 20.0]), &[-40.0, -80.0]),
        ("external", floats(&[1, 12], &[1.0; 12]), &[1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12.]),
    ];
    let devices =
        Vec::from_iter(["reference", "cpu", "opencl", "cuda"].into_iter().filter_map(|id| Device::open(id).ok()));
    for (name, x, expected) in table {
        let mut models = vec![Model::load(path(name)).unwrap()];
        for file in ["copy.sextant", "copy.onnx"].into_iter().take(if name == "control" { 1 } else { 2 }) {
            models[0].save(folder.path().join(name.to_owned() + file)).unwrap();
            models.push(Model::load(folder.path().join(name.to_owned() + file)).unwrap());
        }
        for (model, device) in devices.iter().map(|device| (&models[0], device)).chain(models[1..].iter().zip(&devices))
        {
            assert_close(
                name,
                model.on(device).run(&[("x", x.clone())]).unwrap()["y"].values().unwrap(),
                expected,
                1e-6,
            );
        }
    }
}

#[test]
fn whole_numbers_stay_exact() {
    let outputs =
        run(&Model::load(path("integers")).unwrap(), "ids", Tensor::new(&[2], vec![2i32, -3]).unwrap()).unwrap();
    assert_eq!(outputs["next"].values::<i64>().unwrap(), [16_777_219, 16_777_214]);
    assert_eq!(outputs["y"].values::<f32>().unwrap(), [7.0, 5.0]);
}

/// ONNX Runtime's outputs, by name.
fn expected(name: &str) -> BTreeMap<String, Vec<f32>> {
    let mut all: BTreeMap<String, _> = serde_json::from_str(include_str!("cases/expected.json")).unwrap();
    all.remove(name).unwrap()
}

fn samples() -> Tensor {
    Tensor::new(&[16, 3], (0..16 * 3).map(|at| f64::from(at * at).sin() as f32).collect()).unwrap()
}

fn labelled(labels: impl Iterator<Item = i32>) -> Dataset {
    Dataset::from_tensors(&[("x", samples()), ("label", Tensor::new(&[16], labels.collect()).unwrap())]).unwrap()
}

#[test]
fn arithmetic_on_shapes_is_rounded_as_its_types_are() {
    let (model, x) = (Model::load(path("buckets")).unwrap(), Vec::from_iter((0..130u8).map(f32::from)));
    for device in ["reference", "cpu"] {
        let outputs = model.on(&Device::open(device).unwrap()).run(&[("x", floats(&[130], &x))]).unwrap();
        for (name, values) in expected("buckets") {
            assert_eq!(outputs[&name].values::<f32>().unwrap(), values, "{name} on {device}");
        }
    }
}

/// ONNX leaves these open, so they are the manual's.
#[test]
fn a_cast_saturates() {
    let x = floats(&[5], &[f32::NEG_INFINITY, 2.9, 3e9, f32::INFINITY, f32::NAN]);
    let outputs = run(&Model::load(path("saturating")).unwrap(), "x", x).unwrap();
    assert_eq!(outputs["wide"].values::<i32>().unwrap(), [i32::MIN, 2, i32::MAX, i32::MAX, 0]);
    assert_eq!(outputs["small"].values::<u8>().unwrap(), [0, 2, 255, 255, 0]);
}

#[test]
fn a_model_that_would_mix_samples_is_tested_at_its_own_batch() {
    let cpu = Device::open("cpu").unwrap();
    for name in ["mixing_mean", "mixing_softmax", "mixing_sum", "mixing_product", "mixing_size"] {
        let best = |scores: &[f32]| (0..3).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap() as i32;
        let (model, data) = (Model::load(path(name)).unwrap(), labelled(expected(name)["y"].chunks(3).map(best)));
        assert_eq!(Evaluator::new(&model).data(&data).run(&cpu).expect(name).accuracy, Some(1.0), "{name}");
    }
}

#[test]
fn a_model_in_half_precision_is_fine_tuned_and_written() {
    let (cpu, folder) = (Device::open("cpu").unwrap(), tempfile::tempdir().unwrap());
    let scores =
        |model: &Model| run(model, "x", samples()).unwrap()["y"].to_f32().unwrap().values::<f32>().unwrap().to_vec();
    let model = Model::load(path("half")).unwrap();
    // An `f16` has 11 bits.
    assert_close("as read", &scores(&model), &expected("half")["y"], 2e-3);
    let data = labelled(samples().values::<f32>().unwrap().chunks(3).map(|sample| i32::from(sample[0] > 0.1)));
    let tuned = Trainer::fine_tune(&model).data(&data).learning_rate(0.1).epochs(100).fit(&cpu).unwrap().model;
    let file = folder.path().join("tuned.onnx");
    tuned.save(&file).unwrap();
    let copy = Model::load(file).unwrap();
    assert_close("as written", &scores(&copy), &scores(&tuned), 2e-3);
    assert_eq!(Evaluator::new(&copy).data(&data).run(&cpu).unwrap().accuracy, Some(1.0));
}

#[test]
fn a_model_with_onnx_runtimes_quantised_operators_is_pointed_to_qdq() {
    let help = |name: &str| Model::load(path(name)).map(drop).unwrap_err().help().map(str::to_owned);
    assert!(help("quantized").unwrap().contains("QDQ"));
    assert_eq!(help("unsupported"), None);
}

#[test]
fn inspect_lists_what_picks_on_the_host_with_shapes_or_without() {
    for flags in [&[][..], &["--shape", "x=1x1x4x4"]] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sextant"));
        let output = command.args(["inspect", "--json"]).arg(path("picking")).args(flags).output().unwrap();
        let summary: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(summary["host_layers"], serde_json::json!(["sampled", "y"]), "{flags:?}");
    }
}

#[test]
fn what_cannot_be_run_is_refused_with_its_cause() {
    let ids = |shape: &[usize], id: i64| Tensor::new(shape, vec![id]).unwrap();
    let x = floats(&[1], &[0.0]);
    for (name, input, given, cause) in [
        ("unsupported", "x", x.clone(), "not supported: Bernoulli, Det (2 nodes), com.example.Fold"),
        ("cyclic", "x", x.clone(), "has a cycle"),
        ("recursive", "x", x.clone(), "nested more than 32 deep"),
        ("deep", "x", x.clone(), "nested more than 32 deep"),
        ("escaping", "x", x.clone(), "outside the model's folder"),
        ("endless", "x", x.clone(), "100000 iterations"),
        ("integers", "x", ids(&[1], 0), "no input `x`"),
        ("integers", "ids", x.clone(), "must be of type i64, but is f32"),
        ("integers", "ids", ids(&[1, 1], 0), "must be N (rank 1), but is 1x1"),
        ("integers", "ids", ids(&[1], 3), "the index 3"),
        ("integers", "ids", ids(&[1], 1 << 60), "beyond 2^53"),
        ("quotient", "ids", ids(&[1], 0), "division by 0"),
        ("remainder", "ids", ids(&[1], 0), "division by 0"),
        ("softmax13", "x", floats(&[1, 1, 3], &[0.0; 3]), "must be 1 x 2 x 3"),
    ] {
        let error = Model::load(path(name)).and_then(|model| run(&model, input, given)).unwrap_err();
        assert!(error.message().contains(cause), "{name}: {error}");
    }
}

#[test]
fn a_file_that_is_cut_or_changed_never_panics() {
    let folder = tempfile::tempdir().unwrap();
    let (file, mut random) = (folder.path().join("m.onnx"), fastrand::Rng::with_seed(1));
    for (name, shape) in
        [("same_upper", &[1, 1, 4][..]), ("half_pixel", &[1, 4]), ("ceiling", &[1, 1, 4]), ("function", &[1, 4])]
    {
        let whole = std::fs::read(path(name)).unwrap();
        for end in 0..whole.len() {
            let mut changed = whole.clone();
            changed[end] = random.u8(..);
            for (bytes, is_cut) in [(&whole[..end], true), (&changed[..], false)] {
                std::fs::write(&file, bytes).unwrap();
                let result = Model::load(&file).and_then(|model| run(&model, "x", floats(shape, &[1.0; 4])));
                // A file may end with an opset that no node uses.
                assert!(!is_cut || result.is_err() || end + 10 > whole.len(), "{name} cut at {end}");
            }
        }
    }
}
