//! Nets and solvers as their authors published them.

use std::path::Path;

use sextant_testing::{is_full, shared_data};

use crate::command::Sandbox;

/// A `.binaryproto` of three channels that are 100 throughout: fields 1 to 4 are the extents, and 5 the values.
fn mean_image(side: usize) -> Vec<u8> {
    let varint = |value: usize| (0..4).map(move |at| (value >> (7 * at)) as u8 & 0x7f | u8::from(at < 3) << 7);
    let values = 100f32.to_le_bytes().repeat(3 * side * side);
    let fields = [(0x08, 1), (0x10, 3), (0x18, side), (0x20, side), (0x2a, values.len())];
    fields.into_iter().flat_map(|(tag, value)| [tag].into_iter().chain(varint(value))).chain(values).collect()
}

#[test]
fn cifar_nin_and_squeezenet_take_steps() {
    let Some(nets) = shared_data("caffe/nets") else { return };
    let read = |name: &str| std::fs::read_to_string(nets.join(format!("{name}.prototxt"))).unwrap();
    let plain = r#"net: "train_val.prototxt" base_lr: 0.01 lr_policy: "fixed" test_iter: 1 test_interval: 9"#;
    for (net, solver, side, classes) in [
        ("cifar10_quick_train_test", read("cifar10_quick_solver"), 32, 10f64),
        ("nin_train_val", plain.to_owned(), 256, 1000.0),
        ("squeezenet_v1.1_train_val", read("squeezenet_v1.1_solver"), 256, 1000.0),
    ] {
        let sandbox = Sandbox::new();
        let solver = if is_full() { solver } else { solver.replace("iter_size: 16", "iter_size: 2") };
        sandbox.write("solver.prototxt", solver);
        for name in [&format!("{net}.prototxt"), "train_val.prototxt"] {
            sandbox.write(name, read(net));
        }
        for name in ["mean.binaryproto", "imagenet-train-mean"] {
            sandbox.write(name, mean_image(side));
        }
        sandbox.bands("a", [3, 3, side, side], 3);
        let batch = if is_full() { "" } else { "--batch-size 2" };
        let flags = format!("--train-data a-images --test-data a-images --max-iter 2 {batch} --json");
        let report =
            sandbox.run(&format!("train --solver solver.prototxt --output a.sextant {flags}")).succeeded().json();
        // An untrained net finds the classes about equally likely.
        let loss = report["loss"].as_f64().unwrap();
        assert!(report["iterations"] == 2 && (0.5..1.5).contains(&(loss / classes.ln())), "{net}: {report}");
    }
}

#[test]
fn a_detector_is_timed_forward_only() {
    let Some(model) = shared_data("caffe/models/wechat_qr_detect.prototxt") else { return };
    let outcome = Sandbox::new().run_with("caffe time -iterations 1 --json -model", &[&model]);
    let report = outcome.failed(0, "only the forward pass").json();
    assert!(report["forward_ms"].as_f64().unwrap() > 0.0 && report["backward_ms"] == 0.0, "{report}");
}

#[test]
fn caffes_own_lenet_scores_what_opencv_gives() {
    let (Some(model), Some(digits)) = (shared_data("caffe/models/lenet.prototxt"), shared_data("mnist")) else {
        return;
    };
    let data = digits.join("t10k-images-idx3-ubyte.gz");
    let report = Sandbox::new().run_with("test --json --scale 1/256 --data", &[&data, &model]).succeeded().json();
    assert_eq!((&report["accuracy"], &report["count"]), (&0.9914.into(), &10_000.into()));
}

fn lenet_accuracy(solver: &Path, digits: &Path, device: &str, seed: u64) -> f64 {
    let [train, test] = ["train", "t10k"].map(|part| digits.join(format!("{part}-images-idx3-ubyte.gz")));
    let flags = format!("train --output lenet.sextant --json --device {device} --seed {seed} --solver");
    let outcome = Sandbox::new().run_with(&flags, &[&solver, &"--train-data", &train, &"--test-data", &test]);
    let report = outcome.succeeded().json();
    assert_eq!((&report["iterations"], &report["tests"][0]["count"]), (&10_000.into(), &10_000.into()));
    report["accuracy"].as_f64().unwrap()
}

#[test]
fn lenet_reaches_99_percent_on_each_real_device() {
    if !is_full() {
        return sextant_testing::skip_hardware("SEXTANT_TEST_FULL");
    }
    let (Some(solver), Some(digits)) = (shared_data("caffe/nets/lenet_solver.prototxt"), shared_data("mnist")) else {
        return;
    };
    let first_gpu = |api| {
        let found = sextant_drivers::list(api).unwrap_or_default();
        found.into_iter().find(|found| found.is_gpu && found.problem.is_none()).map(|found| found.id)
    };
    let gpus = [sextant_drivers::Api::Cuda, sextant_drivers::Api::OpenCl].into_iter().filter_map(first_gpu);
    for device in gpus.chain(["cpu".to_owned()]) {
        let accuracies = [1, 2, 3].map(|seed| lenet_accuracy(&solver, &digits, &device, seed));
        println!("{device}: {accuracies:?}");
        assert!(accuracies.iter().sum::<f64>() / 3.0 >= 0.99, "{device}: {accuracies:?}");
    }
}
