//! The keys that each command prints with `--json`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::command::{Sandbox, is_usable};
use crate::speech::tones;

/// A name, the arguments and the exit status. Later ones read what earlier ones wrote.
const RUNS: [(&str, &str, i32); 30] = [
    ("any error", "inspect absent.onnx", 1),
    ("devices", "devices", 0),
    ("classify", "classify means.prototxt a.png absent.png", 1),
    ("detect", "detect ssd.prototxt a.png absent.png", 1),
    ("run", "run means.prototxt --input photos --resize 6x4 --output y.npz", 1),
    ("run", "run fc.prototxt --random-weights --output fc.npz", 0),
    ("train", "train --solver solver.prototxt --max-iter 10 --output m.sextant", 0),
    ("test", "test m.sextant --data test-images", 0),
    ("series train", "series train mackey-glass --max-iter 2 --output series.sextant", 0),
    ("series predict", "series predict series.sextant mackey-glass", 0),
    (
        "speech train",
        "speech train list.tsv --test-data list.tsv --epochs 1 --weights kept.sextant --output s.sextant",
        0,
    ),
    ("speech test", "speech test kept.sextant list.tsv", 0),
    ("speech transcribe", "speech transcribe kept.sextant list/0.wav absent.wav --top 2", 1),
    ("caffe train", "caffe train -solver solver.prototxt", 0),
    ("caffe test", "caffe test -model net.prototxt -weights m.sextant -iterations 1", 0),
    ("caffe time", "caffe time -model net.prototxt -iterations 1", 0),
    ("inspect", "inspect fc.prototxt", 0),
    ("inspect --stage program", "inspect fc.prototxt --stage program", 0),
    ("inspect --stage plan", "inspect fc.prototxt --stage plan", 0),
    ("convert", "convert m.sextant m.onnx", 0),
    ("bench", "bench fc.prototxt --random-weights", 0),
    ("bench --profile", "bench fc.prototxt --random-weights --profile", 0),
    ("bench --train", "bench fc.prototxt --random-weights --train", 0),
    ("bench --convolutions", "bench --convolutions shapes.csv", 1),
    ("tune", "tune means.prototxt --budget 0.1", 0),
    ("doctor", "doctor --only softmax --quick --report report.json", 0),
    ("doctor --merge", "doctor --merge report.json absent.json", 1),
    ("compare", "compare fc.prototxt --random-weights --seed 1 --against fc.npz", 3),
    ("completions", "completions bash", 0),
    ("caffe device_query", "caffe device_query --device cpu", 0),
];

/// What lies below these depends on the machine, the model or a timing.
const UNLISTED: [&str; 5] = ["changes", "details", "environment", "failing", "metrics"];

/// The way to each key in `value`, as `jq` writes it, after `way`.
fn keys(way: &str, value: &Value) -> BTreeSet<String> {
    let below = |(key, value): (&String, &Value)| {
        let way = format!("{way}.{key}");
        let inner = if UNLISTED.contains(&&**key) { BTreeSet::new() } else { keys(&way, value) };
        inner.into_iter().chain([way])
    };
    match value {
        Value::Object(entries) => entries.iter().flat_map(below).collect(),
        Value::Array(values) => values.iter().flat_map(|value| keys(&format!("{way}[]"), value)).collect(),
        _ => BTreeSet::new(),
    }
}

#[test]
fn the_keys_are_kept() {
    let sandbox = Sandbox::for_training();
    sandbox.image("a.png", [8, 8], [9; 3]);
    sandbox.image("photos/a.png", [8, 8], [9; 3]);
    sandbox.write("photos/b.png", "no picture");
    sandbox.write("ssd.prototxt", sextant_testing::CENTRED_BOX);
    sandbox
        .write("shapes.csv", "batch,in_channels,height,width,out_channels,kernel,stride,pad\n1,1,4,4,1,1,1,0\n1,x\n");
    sandbox.write("kept.sextant", include_bytes!("../speech/kept.sextant"));
    sandbox.corpus("list", &tones::texts("abcd", 1, 0..4), 8000, 1);
    let mut lines = BTreeSet::new();
    for (name, arguments, status) in RUNS {
        let outcome = sandbox.run(&format!("{arguments} --json"));
        assert_eq!(outcome.status, Some(status), "{arguments}: {outcome:#?}");
        lines.extend(keys(&format!("{name}: "), &outcome.json()));
    }
    for (words, command) in super::commands::all() {
        let is_run = RUNS.iter().any(|(name, ..)| format!("sextant {name}").starts_with(&words));
        assert!(is_run || command.get_name() == "worker", "`{words}` needs a place in RUNS");
    }
    super::assert_kept("json.txt", &lines);
}

#[test]
fn the_keys_of_generated_kernels_are_kept() {
    if !is_usable("opencl") {
        return sextant_testing::skip("an OpenCL driver");
    }
    let listed = Sandbox::new().run("inspect fc.prototxt --stage source --device opencl --json").succeeded().json();
    assert_eq!(Vec::from_iter(keys("", &listed)), ["[].layers", "[].source", "[].variant"]);
}
