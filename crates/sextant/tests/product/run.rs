//! `sextant run`.

use sextant::Tensor;
use sextant_formats::npy;
use sextant_testing::{assert_close, shared_data};

use crate::command::Sandbox;

const DIFFERENCE: &str = r#"
layer { name: "in" type: "Input" top: "a" top: "b" input_param { shape { dim: 2 } } }
layer { name: "gap" type: "Eltwise" bottom: "a" bottom: "b" top: "gap" eltwise_param { coeff: [1, -1] } }
layer { name: "size" type: "AbsVal" bottom: "gap" top: "out/size" }
"#;

fn values(tensor: &Tensor) -> &[f32] {
    tensor.values().unwrap()
}

fn two_inputs() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("net.prototxt", DIFFERENCE);
    sandbox.array("x.npy", &[3], &[1.0, 2.0, 3.0]);
    sandbox.array("y=1.npy", &[3], &[5.0, 1.0, 9.0]);
    sandbox
}

#[test]
fn inputs_go_by_name_or_by_position_and_set_the_shapes() {
    let sandbox = two_inputs();
    let arrays = [("b", [5u8, 1, 9]), ("other", [0; 3]), ("a", [1, 2, 3])];
    let arrays = arrays.map(|(name, values)| (name.to_owned(), Tensor::new(&[3], values.to_vec()).unwrap()));
    npy::write_archive(&sandbox.path("both.npz"), &arrays).unwrap();
    for inputs in ["x.npy --input y=1.npy", "b=y=1.npy --input a=x.npy", "y=1.npy --input a=x.npy", "both.npz"] {
        sandbox.run(&format!("run net.prototxt --input {inputs} --tensor gap --tensor a --output out.npz")).succeeded();
        assert_eq!(values(&sandbox.saved("out.npz", "gap")), [-4.0, 1.0, -6.0], "{inputs}");
        assert_eq!(values(&sandbox.saved("out.npz", "a")), [1.0, 2.0, 3.0]);
    }
    let outcome = sandbox.run("run net.prototxt --input both.npz --output out.npz").succeeded();
    assert_eq!(outcome.stdout, "out/size: 3 f32\n");
    assert_eq!(values(&sandbox.saved("out.npz", "out/size")), [4.0, 1.0, 6.0]);
}

#[test]
fn a_failed_run_leaves_the_old_output() {
    let sandbox = two_inputs();
    sandbox.write("out.npz", "old");
    for (flags, expected) in [
        ("--input x.npy", "the input `b` is missing"),
        ("--input c=x.npy", "no input `c`"),
        ("--input a=x.npy --input a=x.npy", "given twice"),
        ("--input x.npy --input x.npy --input x.npy", "no input is left"),
        ("--input absent.npy", "absent.npy"),
        ("--tensor gapp", "the nearest name is `gap`; `sextant inspect"),
    ] {
        sandbox.run(&format!("run net.prototxt --output out.npz {flags}")).failed(1, expected);
        assert_eq!(std::fs::read(sandbox.path("out.npz")).unwrap(), b"old");
    }
}

#[test]
fn an_archive_is_not_written_under_the_name_of_an_array() {
    let sandbox = Sandbox::new();
    sandbox.run("run means.prototxt --output y.npy").failed(1, "--output y.npz");
    assert!(!sandbox.path("y.npy").exists());
}

#[test]
fn random_weights_follow_the_seed_and_the_inputs_shape() {
    let sandbox = Sandbox::new();
    sandbox.array("x.npy", &[2, 3, 5, 1], &[1.0; 30]);
    let [first, again, other] = [1, 1, 2].map(|seed| {
        sandbox
            .run(&format!("run fc.prototxt --random-weights --seed {seed} --input x.npy --output y.npz"))
            .succeeded();
        sandbox.saved("y.npz", "fc")
    });
    assert_eq!(first.shape(), [2, 5]);
    assert!(first == again && first != other);
}

#[test]
fn an_image_is_prepared_by_the_flags() {
    let sandbox = Sandbox::new();
    sandbox.image("a.png", [9, 7], [10, 20, 33]);
    sandbox.array("mean.npy", &[3, 8, 10], &[[1.0; 80], [4.0; 80], [2.0; 80]].concat());
    for mean in ["1,4,2", "mean.npy"] {
        let flags = format!("--bgr --mean {mean} --scale 1/2 --std 1,2,8");
        sandbox.run(&format!("run means.prototxt --input a.png --output y.npz {flags}")).succeeded();
        assert_close(mean, values(&sandbox.saved("y.npz", "means")), &[16.0, 4.0, 0.5], 1e-6);
    }
}

#[test]
fn an_image_keeps_its_size_unless_another_is_asked_for_or_needed() {
    let sandbox = Sandbox::new();
    sandbox.image("a.png", [9, 7], [0; 3]);
    for (model, shape) in [
        ("means.prototxt", [1, 3, 7, 9]),
        ("means.prototxt --resize 5x2", [1, 3, 2, 5]),
        ("means.prototxt --resize 14", [1, 3, 14, 18]),
        ("means.prototxt --crop 3", [1, 3, 3, 3]),
        ("means.prototxt --shape data=1x1x8x2", [1, 1, 8, 2]),
    ] {
        sandbox.run(&format!("run {model} --input a.png --tensor data --output y.npz")).succeeded();
        assert_eq!(sandbox.saved("y.npz", "data").shape(), shape, "{model}");
    }
    let Some(lenet) = shared_data("caffe/models/lenet.prototxt") else { return };
    sandbox.run_with("run --input a.png --tensor data --output y.npz", &[&lenet]).succeeded();
    assert_eq!(sandbox.saved("y.npz", "data").shape(), [1, 1, 28, 28]);
}

#[test]
fn a_folder_gives_one_row_for_each_good_image() {
    let sandbox = Sandbox::new();
    sandbox.image("photos/1.png", [9, 7], [1, 2, 3]);
    sandbox.write("photos/2.png", "broken");
    sandbox.image("photos/3.png", [3, 20], [4, 5, 6]);
    let report = sandbox.run("run means.prototxt --input photos --output y.npz --json").failed(1, "2.png").json();
    let failed: Vec<bool> = report["files"].as_array().unwrap().iter().map(|file| file["error"].is_string()).collect();
    assert_eq!(failed, [false, true, false]);
    let means = sandbox.saved("y.npz", "means");
    assert_eq!(means.shape(), [2, 3, 1, 1]);
    assert_close("means", values(&means), &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 1e-6);
    sandbox.run("run means.prototxt --input photos --resize 4 --tensor data --output y.npz").failed(1, "for another");
}
