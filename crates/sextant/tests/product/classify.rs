//! `sextant classify`.

use std::fs;

use sextant_testing::{assert_close, shared_data};

use crate::command::{CHANNEL_MEANS, Sandbox, numbers};

const CAFFE_FLAGS: &str = "--bgr --mean 104,117,123 --resize 256x256 --crop 227 --no-antialias --no-exif";

#[test]
fn squeezenet_names_the_photos_as_opencv_does() {
    let Some(data) = shared_data("") else { return };
    let (net, photos) = (data.join("caffe/models/squeezenet_v1.1.prototxt"), data.join("images/imagenet"));
    let labels = data.join("images/synset_words.txt");
    let outcome =
        Sandbox::new().run_with(&format!("classify --json {CAFFE_FLAGS} --labels"), &[&labels, &net, &photos]);
    let report = outcome.succeeded().json();
    let best = |name: &str| {
        let entry = report.as_array().unwrap().iter().find(|entry| entry["file"].as_str().unwrap().contains(name));
        &entry.unwrap()["top"][0]
    };
    let expected = fs::read_to_string(data.join("expected/squeezenet_v1.1_top5.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = expected.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    let agrees =
        |row: &&Vec<&str>| best(row[0].trim_start_matches("imagenet/"))["class"] == row[2].parse::<u64>().unwrap();
    assert_eq!(rows.len(), 38);
    assert!(rows.iter().filter(agrees).count() >= 37);
    assert!(best("panda")["label"].as_str().unwrap().contains("panda"));
}

#[test]
fn softmax_is_applied_once() {
    let sandbox = Sandbox::new();
    sandbox.image("a.png", [9, 7], [1, 3, 2]);
    let softmax = r#"layer { name: "prob" type: "Softmax" bottom: "means" top: "prob" }"#;
    let flatten = r#"layer { name: "flat" type: "Flatten" bottom: "prob" top: "flat" }"#;
    for ending in ["", softmax, &[softmax, flatten].concat()] {
        sandbox.write("net.prototxt", [CHANNEL_MEANS, ending].concat());
        let top = &sandbox.run("classify net.prototxt a.png --json").succeeded().json()[0]["top"];
        assert_eq!(numbers(top, "class"), [1.0, 2.0, 0.0]);
        // e³, e² and e over their sum.
        assert_close(ending, &numbers(top, "probability"), &[0.665_241, 0.244_728_5, 0.090_030_6], 1e-5);
        assert!(top[0]["label"].is_null());
    }
}

#[test]
fn the_text_gives_labels_and_says_what_was_assumed() {
    let sandbox = Sandbox::new();
    sandbox.image("a.png", [9, 7], [1, 3, 2]);
    sandbox.write("labels.txt", "red\ngreen\nblue\n");
    let outcome = sandbox.run("classify means.prototxt a.png --top 2 --labels labels.txt").succeeded();
    assert_eq!(outcome.stdout, "a.png\n   66.52%  green (1)\n   24.47%  blue (2)\n");
    assert!(outcome.stderr.contains("assuming resize to 6x4 (antialiased bilinear), RGB"), "{}", outcome.stderr);
    let told = sandbox.run("classify means.prototxt a.png --scale 1/255").succeeded().stderr;
    assert!(told.contains("note: preprocessing: resize to 6x4") && !told.contains("assuming"), "{told}");
}

#[test]
fn bad_inputs_are_reported_and_the_rest_go_on() {
    let sandbox = Sandbox::new();
    sandbox.image("photos/good.png", [9, 7], [0, 0, 9]);
    sandbox.image("photos/small.png", [2, 2], [0; 3]);
    sandbox.write("photos/broken.jpg", "<html>");
    sandbox.write("photos/notes.txt", "passed over");
    sandbox.write("empty/notes.txt", "passed over");
    let report =
        sandbox.run("classify means.prototxt absent.png empty photos --crop 4 --json").failed(1, "absent.png").json();
    let expected = [
        ("absent.png", Some("cannot read")),
        ("empty", Some("holds no")),
        ("broken.jpg", Some("HTML")),
        ("good.png", None),
        ("small.png", Some("too small")),
    ];
    assert_eq!(report.as_array().unwrap().len(), expected.len());
    for (entry, (file, error)) in report.as_array().unwrap().iter().zip(expected) {
        assert!(entry["file"].as_str().unwrap().ends_with(file), "{entry}");
        match error {
            Some(text) => assert!(entry["error"].as_str().unwrap().contains(text), "{entry}"),
            None => assert_eq!(entry["top"][0]["class"], 2),
        }
    }
}

#[test]
fn a_fault_of_the_model_or_the_flags_is_reported_once() {
    let sandbox = Sandbox::new();
    sandbox.image("a.png", [9, 7], [200; 3]);
    sandbox.write("two.txt", "red\ngreen\n");
    sandbox.write("map.prototxt", CHANNEL_MEANS.replace("global_pooling: true", "kernel_size: 2"));
    for (arguments, expected) in [
        ("fc.prototxt", "no weights"),
        ("map.prototxt", "not one score for each class"),
        ("means.prototxt --labels two.txt", "2 labels, but `means` has 3 classes"),
        ("means.prototxt --resize 100000x100000", "the limit is"),
        ("means.prototxt --std 0", "must not be 0"),
        ("means.prototxt --scale 1e38", "not finite"),
        ("means.prototxt --mean absent.binaryproto", "absent.binaryproto"),
        ("lenet --random-weights --mean 1,2,3", "the model takes 1"),
    ] {
        let outcome = sandbox.run(&format!("classify {arguments} a.png a.png")).failed(1, expected);
        assert_eq!(outcome.stderr.matches("error:").count(), 1, "{}", outcome.stderr);
    }
}
