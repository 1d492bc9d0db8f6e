//! Models that need more memory than the process may have. An emulator could not start under these caps.

use crate::command::{Outcome, Sandbox};

const PIXEL: &str = r#"input: "x" input_shape { dim: [1, 1, 1, 1] }"#;

/// Runs the binary on one thread with `net.prototxt` as its model, in an address space of this many megabytes.
fn capped(megabytes: usize, net: &str, arguments: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("net.prototxt", net);
    sandbox.image("a.png", [1, 1], [9; 3]);
    let mut shell =
        sandbox.limited(&format!("-v {megabytes}000"), &format!("{arguments} --random-weights --threads 1"));
    // The stacks of a thread for each core would count against the cap.
    Outcome::of(shell.env("POCL_MAX_PTHREAD_COUNT", "1"))
}

#[test]
fn a_lack_of_memory_names_the_layer_that_needs_the_most() {
    for (kind, fields) in [
        ("Tile", "tile_param { tiles: 200000000 }"),
        ("Tile", "tile_param { tiles: 60000000 }"),
        ("InnerProduct", "inner_product_param { num_output: 200000000 }"),
        ("Convolution", "convolution_param { num_output: 2 kernel_size: 3 pad: 9000 dilation: 9000 }"),
    ] {
        let net = format!(
            r#"{PIXEL} layer {{ name: "small" type: "Softmax" bottom: "x" top: "y" }}
            layer {{ name: "large" type: "{kind}" bottom: "y" top: "z" {fields} }}"#
        );
        let outcome = capped(400, &net, "run net.prototxt --output y.npz");
        outcome.failed(1, "layer `large`").failed(1, "net.prototxt:2").failed(1, " MB");
    }
    let wide = r#"input: "x" input_shape { dim: 200000000 }"#;
    capped(400, wide, "run net.prototxt --output y.npz").failed(1, "input `x`: out of memory");
}

#[test]
fn ranking_too_many_classes_is_an_error() {
    let net = format!(r#"{PIXEL} layer {{ type: "Tile" bottom: "x" top: "y" tile_param {{ tiles: 25000000 }} }}"#);
    capped(400, &net, "classify net.prototxt a.png").failed(1, "out of memory");
}

#[test]
fn a_detector_holds_only_the_boxes_that_it_may_keep() {
    let net = format!(
        r#"{PIXEL}
        layer {{ type: "Tile" bottom: "x" top: "offsets" tile_param {{ tiles: 4 }} }}
        layer {{ type: "Tile" bottom: "x" top: "scores" tile_param {{ tiles: 6000000 }} }}
        layer {{ type: "PriorBox" bottom: "x" bottom: "x" top: "priors" prior_box_param {{ min_size: 1 }} }}
        layer {{ type: "DetectionOutput" bottom: "offsets" bottom: "scores" bottom: "priors" top: "boxes"
                 detection_output_param {{ num_classes: 6000000 keep_top_k: 3 }} }}"#
    );
    let report = capped(400, &net, "detect net.prototxt a.png --json").succeeded().json();
    assert_eq!(crate::command::numbers(&report[0]["detections"], "class"), [1.0, 2.0, 3.0]);
}

#[test]
fn opencl_on_the_host_reports_a_lack_of_memory() {
    let devices = Sandbox::new().run("devices --json").succeeded().json();
    let is_pocl = |device: &&serde_json::Value| device["usable"] == true && device.to_string().contains("PoCL");
    let Some(id) = devices.as_array().unwrap().iter().find(is_pocl).and_then(|device| device["id"].as_str()) else {
        return sextant_testing::skip("PoCL is not installed");
    };
    let net = r#"input: "x" input_shape { dim: [1, 64] }
        layer { name: "large" type: "InnerProduct" bottom: "x" top: "y"
                inner_product_param { num_output: 15000000 bias_term: false } }"#;
    capped(4000, net, &format!("run net.prototxt --output y.npz --device {id}")).failed(1, "layer `large`");
}
