//! `sextant convert`, and `.sextant` files in the other commands.

use std::fs;

use sextant::Model;
use sextant_testing::shared_data;

use crate::command::Sandbox;

fn answer(sandbox: &Sandbox, model: &str) -> sextant::Tensor {
    sandbox.run(&format!("run {model} --output out.npz")).succeeded();
    sandbox.saved("out.npz", "fc")
}

#[test]
fn each_format_gives_the_same_answers() {
    let sandbox = Sandbox::new();
    let expected = answer(&sandbox, "fc.prototxt --random-weights");
    let report = sandbox.run("convert fc.prototxt m.sextant --random-weights --json").succeeded().json();
    assert_eq!(report["output"], "m.sextant");
    let first = fs::read(sandbox.path("m.sextant")).unwrap();
    for output in ["m.sextant", "w.safetensors", "w.CaffeModel"] {
        sandbox.run(&format!("convert m.sextant {output}")).succeeded();
        for model in ["fc.prototxt", "m.sextant"] {
            assert_eq!(answer(&sandbox, &format!("{model} --weights {output}")), expected, "{model} {output}");
        }
    }
    assert_eq!(fs::read(sandbox.path("m.sextant")).unwrap(), first);
    sandbox.write("nameless", first);
    assert_eq!(answer(&sandbox, "nameless"), expected);
    for command in ["inspect", "inspect --stage plan", "bench", "compare", "tune --budget 1"] {
        sandbox.run(&format!("{command} m.sextant")).succeeded();
    }
}

#[test]
fn a_saved_model_needs_no_flags() {
    let sandbox = Sandbox::new();
    sandbox.image("photo.png", [9, 7], [200, 100, 10]);
    sandbox.write("names.txt", "blue\ngreen\nred\n");
    sandbox.array("mean.npy", &[3, 2, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0, 12.0]);
    let flags = "--labels names.txt --bgr --resize 4 --crop 2 --mean mean.npy --scale 1/255 --std 1,2,3";
    sandbox.run(&format!("convert means.prototxt m.sextant {flags}")).succeeded();
    let stored = sandbox.run("classify m.sextant photo.png --json").succeeded();
    let flagged = sandbox.run(&format!("classify means.prototxt photo.png --json {flags}")).succeeded();
    assert_eq!(stored.json(), flagged.json());
    assert!(stored.json()[0]["top"][0]["label"] == "red" && !stored.stderr.contains("assuming"));

    let lossy = sandbox.run("convert m.sextant w.safetensors").succeeded();
    assert!(lossy.stderr.contains("preprocessing and labels"), "{lossy:?}");
    sandbox.run("convert means.prototxt plain.sextant").succeeded();
    assert_eq!(Model::load(sandbox.path("plain.sextant")).unwrap().preprocessing(), None);
}

#[test]
fn a_refusal_leaves_what_was_there() {
    let sandbox = Sandbox::new();
    sandbox.write("old.sextant", "old");
    sandbox.write("open.prototxt", crate::command::FULLY_CONNECTED.replace("shape { dim: [1, 3, 4, 4] }", ""));
    for (arguments, message) in [
        ("fc.prototxt old.sextant", "`fc.weight` is missing"),
        ("open.prototxt old.sextant", "`fc.weight` is missing"),
        ("means.prototxt old.sextant --mean 1,2,3 --std 0", "std"),
        ("means.prototxt m.bin", ".sextant, .safetensors or .caffemodel"),
        ("means.prototxt absent/m.sextant", "cannot write"),
        ("old.sextant new.sextant", "cut short"),
    ] {
        sandbox.run(&format!("convert {arguments}")).failed(1, message);
    }
    assert_eq!(fs::read(sandbox.path("old.sextant")).unwrap(), b"old");
    sandbox.run("convert fc.prototxt w.safetensors --random-weights").succeeded();
    sandbox.run("inspect w.safetensors").failed(1, "only weights");
}

#[test]
fn a_layer_that_no_longer_shares_a_weight_still_finds_it() {
    let sandbox = Sandbox::new();
    let layer = |name: &str, fields: &str| {
        format!("layer {{ name: '{name}' type: 'Scale' bottom: 'x' top: '{name}' {fields} }}\n")
    };
    let (input, shared) = ("input: 'x' input_shape { dim: [1, 3] }\n", "param { name: 'w' }");
    sandbox.write("pair.prototxt", [input, &layer("twin", shared), &layer("fc", shared)].concat());
    sandbox.write("single.prototxt", [input, &layer("fc", "")].concat());
    sandbox.run("convert pair.prototxt pair.sextant --random-weights").succeeded();
    assert_eq!(answer(&sandbox, "single.prototxt --weights pair.sextant"), answer(&sandbox, "pair.sextant"));
}

#[test]
fn a_published_model_keeps_its_answers_through_a_round_trip() {
    let Some(net) = shared_data("caffe/models/lenet.prototxt") else { return };
    let sandbox = Sandbox::new();
    sandbox.run_with("convert", &[&net, &"m.sextant"]).succeeded();
    sandbox.run("convert m.sextant w.caffemodel").succeeded();
    let scores = |weights: &str| {
        sandbox.run_with(&format!("run {weights} --tensor ip2 --output out.npz"), &[&net]).succeeded();
        sandbox.saved("out.npz", "ip2")
    };
    assert_eq!(scores("--weights w.caffemodel"), scores(""));
}
