//! `sextant detect`.

use std::fs;

use serde_json::json;
use sextant::{Image, Model, Preprocessing};
use sextant_formats::npy;
use sextant_testing::{CENTRED_BOX, assert_close, shared_data};

use crate::command::Sandbox;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("ssd.prototxt", CENTRED_BOX);
    sandbox.image("a.png", [160, 80], [128; 3]);
    sandbox
}

#[test]
fn the_wechat_model_finds_and_draws_the_qr_code() {
    let Some(data) = shared_data("") else { return };
    let arrays = npy::read_archive(&data.join("expected/wechat_qr_detect.npz")).unwrap();
    let array = |name: &str| &arrays.iter().find(|(key, _)| key == name).unwrap().1;
    let sandbox = Sandbox::new();
    let pixels = array("input_u8").values::<u8>().unwrap().iter().flat_map(|&grey| [grey; 3]).collect();
    Image::from_rgb(384, 384, pixels).unwrap().save(sandbox.path("qr.png")).unwrap();

    let net = data.join("caffe/models/wechat_qr_detect.prototxt");
    let report = sandbox.run_with("detect --json --scale 1/255 --draw boxes", &[&net, &"qr.png"]).succeeded().json();
    let [found] = &report[0]["detections"].as_array().unwrap()[..] else { panic!("{report}") };
    let corners: Vec<f32> = found["box"].as_array().unwrap().iter().map(|edge| edge.as_f64().unwrap() as f32).collect();
    let row = &array("detection_output").values::<f32>().unwrap()[..7];
    assert_eq!(found["class"], row[1] as u64);
    assert_close("score", &[found["score"].as_f64().unwrap() as f32], &row[2..3], 1e-4);
    assert_close("box", &corners, &row[3..].iter().map(|share| share * 384.0).collect::<Vec<_>>(), 1e-4);

    // The photo is grey, so any colour is the drawing's.
    let mut reader = Model::load(sandbox.path("means.prototxt")).unwrap();
    reader.set_preprocessing(Preprocessing::new().crop(384));
    let drawn = reader.prepare(&Image::open(sandbox.path("boxes/qr.png")).unwrap()).unwrap();
    let (red, green) = drawn.values::<f32>().unwrap().split_at(384 * 384);
    let coloured = |x: f32, y: f32| {
        let pixel = y.round() as usize * 384 + x.round() as usize;
        red[pixel] != green[pixel]
    };
    let (x, y) = ((corners[0] + corners[2]) / 2.0, (corners[1] + corners[3]) / 2.0);
    assert!(coloured(corners[0], y) && coloured(corners[2] - 1.0, y) && coloured(x, corners[3] - 1.0));
    assert!(!coloured(x, y));
}

#[test]
fn boxes_are_in_the_pixels_of_the_original() {
    let sandbox = sandbox();
    sandbox.write("labels.txt", "background\nthing\n");
    for (flags, corners) in [("", [40.0, 20.0, 120.0, 60.0]), ("--resize 40 --crop 40", [60.0, 20.0, 100.0, 60.0])] {
        let report =
            sandbox.run(&format!("detect ssd.prototxt a.png --json --labels labels.txt {flags}")).succeeded().json();
        let found = json!({ "class": 1, "label": "thing", "score": 0.5, "box": corners });
        assert_eq!(report, json!([{ "file": "a.png", "detections": [found] }]));
    }
    assert_eq!(sandbox.run("detect ssd.prototxt a.png --json --threshold 0.6").json()[0]["detections"], json!([]));
}

#[test]
fn a_drawing_replaces_no_input_and_no_other_drawing() {
    let sandbox = sandbox();
    sandbox.image("more/a.png", [50, 50], [0; 3]);
    let original = fs::read(sandbox.path("a.png")).unwrap();
    sandbox.run("detect ssd.prototxt a.png more --draw .").succeeded();
    assert_eq!(fs::read(sandbox.path("a.png")).unwrap(), original);
    assert_eq!(["a-2.png", "a-3.png"].map(|name| Image::open(sandbox.path(name)).unwrap().width()), [160, 50]);
}

#[test]
fn the_wrong_kind_of_model_is_sent_to_the_right_command() {
    let sandbox = sandbox();
    sandbox.run("detect means.prototxt a.png").failed(1, "sextant classify");
    sandbox.run("classify ssd.prototxt a.png").failed(1, "sextant detect");
}
