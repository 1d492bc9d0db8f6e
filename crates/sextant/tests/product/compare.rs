//! `sextant compare`.

use serde_json::{Value, json};
use sextant::{CompareOptions, Device, Model, Tensor, Verdict};
use sextant_formats::npy;
use sextant_testing::shared_data;

use crate::command::Sandbox;

const CHAIN: &str = r#"
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [1, 4] } } }
layer { name: "double" type: "Power" bottom: "data" top: "a" power_param { scale: 2 } }
layer { name: "relu" type: "ReLU" bottom: "a" top: "a" }
layer { name: "square" type: "Power" bottom: "a" top: "b" power_param { power: 2 } }
layer { name: "less" type: "Power" bottom: "b" top: "c" power_param { shift: -6 } }
"#;

const DATA: [f32; 4] = [1.0, -2.0, 3.0, 0.5];
const A: [f32; 4] = [2.0, 0.0, 6.0, 1.0];
const B: [f32; 4] = [4.0, 0.0, 36.0, 1.0];
const C: [f32; 4] = [-2.0, -6.0, 30.0, -5.0];

/// With offsets of 0, its detections are the priors whose score for class 1 is above one half.
const DETECTOR: &str = r#"
layer { name: "in" type: "Input" top: "offsets" top: "scores" top: "priors"
        input_param { shape { dim: [1, 12] } shape { dim: [1, 6] } shape { dim: [1, 2, 12] } } }
layer { name: "boxes" type: "DetectionOutput" bottom: "offsets" bottom: "scores" bottom: "priors" top: "boxes"
        detection_output_param { num_classes: 2 confidence_threshold: 0.5 keep_top_k: 9 nms_param { top_k: 9 } } }
"#;

fn tensor(name: &str, shape: &[usize], values: &[f32]) -> (String, Tensor) {
    (name.to_owned(), Tensor::new(shape, values.to_vec()).unwrap())
}

fn row(name: &str, values: [f32; 4]) -> (String, Tensor) {
    tensor(name, &[1, 4], &values)
}

fn chain(dump: &[(String, Tensor)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("net.prototxt", CHAIN);
    sandbox.array("x.npy", &[1, 4], &DATA);
    npy::write_archive(&sandbox.path("dump.npz"), dump).unwrap();
    sandbox
}

/// The report, once the exit status is seen to go with it.
#[track_caller]
fn against_dump(dump: &[(String, Tensor)], flags: &str) -> Value {
    let outcome = chain(dump).run(&format!("compare net.prototxt --input x.npy --against dump.npz --json {flags}"));
    let report = outcome.json();
    assert_eq!(outcome.status, Some(if report["first_difference"].is_null() { 0 } else { 3 }), "{outcome:#?}");
    report
}

fn column<'a>(report: &'a Value, key: &str) -> Vec<&'a Value> {
    report["tensors"].as_array().unwrap().iter().map(|tensor| &tensor[key]).collect()
}

#[test]
fn a_dump_may_hold_any_tensors_in_any_type_and_with_extra_axes() {
    let whole = ("c".to_owned(), Tensor::new(&[4], C.map(|value| value as i64).to_vec()).unwrap());
    let dump = [whole, row("label", A), tensor("a", &[1, 4, 1, 1], &A)];
    for (flags, fused) in [("", true), ("--device reference", false)] {
        let report = against_dump(&dump, flags);
        assert_eq!([&report["first_difference"], &report["layers"]], [&Value::Null, &json!([])]);
        assert_eq!(column(&report, "name"), ["a", "c"]);
        assert_eq!(column(&report, "fused"), [fused, false]);
        assert_eq!(report["ignored"], json!(["label"]));
    }
}

#[test]
fn a_layer_that_is_defined_otherwise_is_told_from_those_that_inherit() {
    // The other framework's ReLU leaks by a half.
    let leaky = [row("a", [2.0, -2.0, 6.0, 1.0]), row("b", [4.0, 4.0, 36.0, 1.0]), row("c", [-2.0, -2.0, 30.0, -5.0])];
    let report = against_dump(&leaky, "");
    assert_eq!([&report["first_difference"], &report["layers"]], [&json!("a"), &json!(["double", "relu"])]);
    assert_eq!(report["worst"], json!({ "index": [0, 1], "got": 0.0, "expected": -2.0 }));
    assert_eq!(column(&report, "verdict"), ["other_departs", "inherited", "inherited"]);
    assert_eq!(column(&report, "own_error"), [2.0 / 6.0, 0.0, 0.0]);
    assert_eq!(column(&report, "inherited_error"), [0.0, 4.0 / 36.0, 4.0 / 30.0]);

    let report = against_dump(&[row("a", A), leaky[2].clone()], "");
    assert_eq!([&report["first_difference"], &report["layers"]], [&json!("c"), &json!(["square", "less"])]);
    let outcome = chain(&leaky).run("compare net.prototxt --input x.npy --against dump.npz").failed(3, "");
    assert!(outcome.stdout.contains("first differ at `a`\n  layers: double, relu\n"), "{}", outcome.stdout);
}

#[test]
fn the_tolerance_is_a_share_of_the_largest_value_plus_a_constant() {
    for (value, flags, differs) in [
        (0.003, "", false),
        (0.004, "", true),
        (0.3, "--rtol 0.01", false),
        (0.4, "--rtol 0.01", true),
        (0.4, "--rtol 0.01 --atol 0.05", false),
        (1e-9, "--rtol 0", true),
        (f32::NAN, "--rtol 1e9", true),
        (f32::INFINITY, "--atol 1e9", true),
    ] {
        let report = against_dump(&[row("b", [B[0], value, B[2], B[3]])], flags);
        assert_eq!(report["first_difference"] == "b", differs, "{value} {flags}");
        assert_eq!(report["tensors"][0]["error"].is_null(), !value.is_finite());
    }
    let report = against_dump(&[tensor("b", &[2, 2], &B)], "");
    assert_eq!(report["tensors"][0]["remark"], "its shape is 1x4, but 2x2 is expected");
}

#[test]
fn a_dump_gives_the_input_or_shows_that_it_is_another() {
    let dump = [row("data", DATA), row("c", C)];
    chain(&dump).run("compare net.prototxt --against dump.npz").failed(0, "the inputs are those in dump.npz");
    chain(&dump[1..]).run("compare net.prototxt --against dump.npz").failed(3, "dump.npz holds no input");
    let report = against_dump(&[row("data", [1.0, -2.0, 4.0, 0.5]), row("a", [2.0, 0.0, 8.0, 1.0])], "");
    assert_eq!([&report["first_difference"], &report["layers"]], [&json!("data"), &json!([])]);
    assert_eq!(column(&report, "verdict"), ["other_departs", "inherited"]);
}

#[test]
fn mistakes_are_errors_and_not_differences() {
    let sandbox = chain(&[row("data", DATA), row("unknown", A)]);
    sandbox.image("photos/1.png", [2, 2], [0; 3]);
    for (arguments, status, text) in [
        ("net.prototxt --against dump.npz", 1, "no array is named as a tensor"),
        ("net.prototxt --against gpu", 1, "neither a device nor a file"),
        ("net.prototxt --against x.npy", 1, "not a NumPy .npz"),
        ("net.prototxt --against absent.npz", 1, "absent.npz"),
        ("net.prototxt --html absent/page.html", 1, "page.html"),
        ("means.prototxt --input photos", 1, "not a folder"),
        ("net.prototxt --rtol -1", 2, "from 0 up"),
        ("net.prototxt --atol nan", 2, "from 0 up"),
    ] {
        let outcome = sandbox.run(&format!("compare {arguments} --json")).failed(status, text);
        assert!(status == 2 || outcome.json().is_object());
    }
}

#[test]
fn detections_match_as_a_set() {
    let sandbox = Sandbox::new();
    sandbox.write("net.prototxt", DETECTOR);
    let model = Model::load(sandbox.path("net.prototxt")).unwrap().on(&Device::open("cpu").unwrap());
    let corners = [0.0, 0.0, 0.2, 0.2, 0.3, 0.3, 0.5, 0.5, 0.6, 0.6, 0.9, 0.9];
    let inputs = [
        ("offsets", Tensor::new(&[1, 12], vec![0f32; 12]).unwrap()),
        ("scores", Tensor::new(&[1, 6], vec![0.1f32, 0.9, 0.3, 0.7, 0.5, 0.499_99]).unwrap()),
        ("priors", Tensor::new(&[1, 2, 12], [corners, [0.1f32; 12]].concat()).unwrap()),
    ];
    let (first, second) = ([0.0, 1.0, 0.9, 0.0, 0.0, 0.2, 0.2], [0.0, 1.0, 0.7, 0.3, 0.3, 0.5, 0.5]);
    let third = |score| [0.0, 1.0, score, 0.6, 0.6, 0.9, 0.9];
    for (rows, verdict) in [
        (vec![second, first], Verdict::Agrees),
        (vec![first, second, [0.0; 7], [-1.0; 7]], Verdict::Agrees),
        (vec![first, third(0.500_01), second], Verdict::NearTie),
        (vec![first, third(0.6), second], Verdict::OtherDeparts),
        (vec![first, first, second], Verdict::OtherDeparts),
        (vec![first], Verdict::OtherDeparts),
        (vec![first, [0.0, 2.0, 0.7, 0.3, 0.3, 0.5, 0.5]], Verdict::OtherDeparts),
        (vec![first, [0.0, 1.0, 0.7, 0.3, 0.3, 0.5, 0.51]], Verdict::OtherDeparts),
        (vec![], Verdict::OtherDeparts),
    ] {
        let options = CompareOptions::new().against_tensors([tensor("boxes", &[1, 1, rows.len(), 7], &rows.concat())]);
        assert_eq!(model.compare(&inputs, &options).unwrap().tensors[0].verdict, verdict, "{rows:?}");
    }
}

#[test]
fn the_page_stands_alone_and_keeps_names_as_text() {
    let name = "<b onclick='x'>&\"\u{1b}";
    let sandbox = chain(&[row(name, A), row("<img src=x>", A)]);
    let quoted = r#""<b onclick='x'>&\"\033""#;
    let net = CHAIN.replace("\"c\"", quoted).replace("\"less\"", "\"</td><script>\"");
    sandbox.write("net.prototxt", format!("name: \"</title><script>\" {net}"));
    let outcome = sandbox.run("compare net.prototxt --input x.npy --against dump.npz --html page.html").failed(3, "");
    assert!(!outcome.stdout.contains('\u{1b}'));
    let page = std::fs::read_to_string(sandbox.path("page.html")).unwrap();
    for text in ["&lt;b onclick=&#39;x&#39;&gt;&amp;&quot;\\u{1b}", "&lt;/td&gt;&lt;script&gt;", "ms in all", "</html>"]
    {
        assert!(page.contains(text), "{text}");
    }
    for text in ["<script", "<img", "<b onclick", "<link", "://", "url(", "\u{1b}", "NaN%"] {
        assert!(!page.contains(text), "{text}");
    }
}

#[test]
fn a_step_is_saved_only_for_a_difference() {
    let sandbox = chain(&[row("c", A)]);
    sandbox.run("compare net.prototxt --against cpu --save-step step").failed(0, "no step is saved");
    assert!(!sandbox.path("step").exists());
    sandbox.run("compare net.prototxt --input x.npy --against dump.npz --save-step step").failed(3, "doctor --replay");
    assert!(sandbox.path("step").exists());
}

#[test]
fn the_published_models_agree_with_the_reference_and_with_opencv() {
    let Some(data) = shared_data("") else { return };
    let sandbox = Sandbox::new();
    let squeezenets = ["squeezenet_v1.1", "squeezenet_v1.0_pruned"];
    let others = ["lenet", "mtcnn_det1", "mtcnn_det2", "mtcnn_det3", "wechat_qr_detect", "wechat_qr_sr"];
    for name in squeezenets.into_iter().chain(others) {
        let (model, dump) =
            (data.join(format!("caffe/models/{name}.prototxt")), data.join(format!("expected/{name}.npz")));
        let arrays = npy::read_archive(&dump).unwrap();
        let array = |key: &str| arrays.iter().find(|(name, _)| name == key).unwrap().1.to_f32().unwrap();
        let [pixels, mean, scale] = ["input_u8", "input_mean", "input_scale"].map(array);
        let (shape, [values, mean, scale]) =
            (pixels.shape(), [&pixels, &mean, &scale].map(|one| one.values::<f32>().unwrap()));
        let prepared = |(at, pixel): (usize, &f32)| (pixel - mean[at / (shape[2] * shape[3]) % mean.len()]) * scale[0];
        sandbox.array("x.npy", shape, &values.iter().enumerate().map(prepared).collect::<Vec<_>>());

        let report = sandbox.run_with("compare --input x.npy --json", &[&model]).succeeded().json();
        assert!(column(&report, "verdict").iter().all(|&verdict| verdict == "agrees"), "{name}: {report:#}");
        assert!(column(&report, "own_error").iter().any(|&error| error != 0.0), "{name}");
        let report = sandbox.run_with("compare --input x.npy --json --against", &[&dump, &model]).succeeded().json();
        assert_eq!(column(&report, "verdict"), vec!["agrees"; arrays.len() - 3], "{name}");
    }
}
