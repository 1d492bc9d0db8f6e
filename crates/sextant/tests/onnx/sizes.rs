//! A model with free sizes, from many threads and on a device that compiles.

use std::path::Path;
use std::process::Command;

use sextant::layers::{Conv, Gru, Linear, Permute, Relu, Softmax};
use sextant::{Builder, Device, Instance, Model, Tensor};
use sextant_graph::Weight;

fn write_reader(file: &Path) {
    let mut net = Builder::new("reader");
    let x = net.input("x", &[1, 2, 4, 16]);
    let x = net.add("conv", Conv::new(8, 3).pad(1), x);
    let x = net.add("relu", Relu::new(), x);
    let x = net.add("columns", Permute::new([3, 0, 1, 2]), x);
    let x = net.add("gru", Gru::new(5), x);
    let x = net.add("classes", Linear::new(9).axis(-1), x);
    let y = net.add("softmax", Softmax::new(), x);
    net.output("y", y);
    let mut model = net.build().unwrap();
    model.randomize_weights(1).unwrap();
    model.save(file).unwrap();
}

fn answer(instance: &Instance, width: usize) -> Tensor {
    let x = Weight::uniform(&[1, 2, 4, width], width as u64, 0.0, 1.0).unwrap().load().unwrap();
    instance.run(&[("x", x)]).unwrap().remove("y").unwrap()
}

#[test]
fn eight_threads_get_the_answers_of_one_at_a_thousand_widths() {
    let folder = tempfile::tempdir().unwrap();
    write_reader(&folder.path().join("m.onnx"));
    let (model, cpu) = (Model::load(folder.path().join("m.onnx")).unwrap(), Device::open("cpu").unwrap());
    let widths = Vec::from_iter((0..1000).map(|draw: usize| 1 + draw.pow(2) % 293));
    let (alone, shared) = (model.on(&cpu), model.on(&cpu));
    let cases = Vec::from_iter(widths.iter().map(|&width| (width, answer(&alone, width))));
    std::thread::scope(|scope| {
        for part in cases.chunks(cases.len() / 8) {
            scope.spawn(|| part.iter().for_each(|(width, expected)| assert!(answer(&shared, *width) == *expected)));
        }
    });
}

#[test]
fn a_second_width_of_a_class_compiles_and_checks_nothing() {
    if Device::open("opencl").is_err() {
        return sextant_testing::skip("an OpenCL driver");
    }
    let folder = tempfile::tempdir().unwrap();
    write_reader(&folder.path().join("m.onnx"));
    let counts = |width: usize| {
        let output = Command::new(env!("CARGO_BIN_EXE_sextant"))
            .args(["bench", "m.onnx", "--device", "opencl", "--json", "--shape", &format!("x=1x2x4x{width}")])
            .current_dir(folder.path())
            .env("SEXTANT_CACHE_DIR", folder.path())
            .output()
            .unwrap();
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        ["kernels_compiled", "kernels_checked"].map(|key| report[key].as_u64().unwrap())
    };
    assert!(counts(33).iter().all(|&count| count > 0));
    assert_eq!([counts(47), counts(64)], [[0, 0]; 2]);
    assert!(counts(65)[1] > 0, "a size that has doubled is checked again");
}
