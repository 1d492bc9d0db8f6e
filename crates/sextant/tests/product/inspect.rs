//! `sextant inspect` and `sextant bench`.

use serde_json::json;

use crate::command::{Sandbox, numbers};

#[test]
fn the_steps_for_one_channel_say_grey() {
    let sandbox = Sandbox::new();
    sandbox.run("convert lenet --random-weights grey.sextant --scale 1/255").succeeded();
    let text = sandbox.run("inspect grey.sextant").succeeded().stdout;
    assert!(text.contains("grey from 0 to 255") && !text.contains("RGB"), "{text}");
}

#[test]
fn the_model_stage_counts_without_weights() {
    let sandbox = Sandbox::new();
    let report = sandbox.run("inspect fc.prototxt --shape data=2x3x5x7 --json").succeeded().json();
    assert_eq!(report["outputs"], json!([{ "name": "fc", "shape": [2, 5] }]));
    assert_eq!(report["parameters"], 5 * 105 + 5);
    assert_eq!(report["flops"], 2 * 5 * (2 * 105 + 1));
    let text = sandbox.run("inspect fc.prototxt").succeeded().stdout;
    assert!(text.contains("InnerProduct") && text.contains("1x5") && text.contains("parameters: 245"), "{text}");
}

#[test]
fn the_later_stages_speak_in_layer_names() {
    let sandbox = Sandbox::new();
    for stage in ["program", "plan"] {
        let arguments = format!("inspect resnet18 --stage {stage}");
        assert!(sandbox.run(&arguments).succeeded().stdout.contains("layer4.1.conv2"));
        assert!(sandbox.run(&format!("{arguments} --json")).succeeded().json().to_string().contains("layer4.1.conv2"));
    }
    sandbox.run("inspect lenet --stage source").failed(1, "--device opencl");
}

#[test]
fn bench_reports_the_whole_and_each_step() {
    let sandbox = Sandbox::new();
    let report =
        sandbox.run("bench lenet --random-weights --shape image=3x1x28x28 --profile --json").succeeded().json();
    assert!(report["median_ms"].as_f64().unwrap() > 0.0 && report["first_run_ms"].as_f64().unwrap() > 0.0);
    assert_eq!(report["kernels_compiled"], 0);
    // Two operations for each multiply-add in the two convolutions and the two products.
    let products = 3.0 * 2.0 * (288_000.0 + 1_600_000.0 + 400_000.0 + 5_000.0);
    let flops: f32 = numbers(&report["steps"], "flops").iter().sum();
    assert!((products..1.05 * products).contains(&flops), "{flops}");
    let (peak, bandwidth) = (report["peak_gflops"].as_f64().unwrap(), report["bandwidth_gb_per_s"].as_f64().unwrap());
    let step = report["steps"].as_array().unwrap().iter().find(|step| step["flops"] == 3 * 2 * 288_000).unwrap();
    let [ms, gflops, bytes] = ["ms", "gflops", "bytes"].map(|key| step[key].as_f64().unwrap());
    // The images, the filter with its bias, and the output.
    assert_eq!(bytes, 4.0 * (3.0 * 784.0 + 520.0 + 3.0 * 20.0 * 576.0));
    for (key, expected) in [("share_of_peak_rate", gflops / peak), ("share_of_bandwidth", bytes / ms / 1e6 / bandwidth)]
    {
        assert!((step[key].as_f64().unwrap() / expected - 1.0).abs() < 1e-6, "{key}");
    }
    let text = sandbox.run("bench fc.prototxt --random-weights --profile").succeeded().stdout;
    assert!(text.contains("GFLOP/s") && text.contains("median:"), "{text}");
}

#[test]
fn a_network_without_a_name_takes_that_of_its_file() {
    let sandbox = Sandbox::new();
    sandbox.write("renamed.prototxt", crate::command::CHANNEL_MEANS);
    for (file, name) in [("fc.prototxt", "fc"), ("renamed.prototxt", "means")] {
        assert_eq!(sandbox.run(&format!("inspect {file} --json")).succeeded().json()["name"], name);
    }
}
