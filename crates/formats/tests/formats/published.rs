//! Published networks, against OpenCV's answers.

use std::collections::BTreeMap;

use sextant_formats::{caffe, npy};
use sextant_graph::{Model, Tensor, lower, shape};
use sextant_runtime::{Choice, Target};
use sextant_testing::{assert_close, relative_error, shared_data};

use crate::evaluation::{evaluate, evaluate_on, on_each_device, open, values};

fn trained(name: &str) -> Option<Model> {
    let prototxt = shared_data(&format!("caffe/models/{name}.prototxt"))?;
    let mut model = caffe::read_net(&prototxt).unwrap();
    caffe::load_weights(&mut model, &caffe::weights_beside(&prototxt).unwrap()).unwrap();
    Some(model)
}

/// The prepared input, and the expected tensors.
fn recorded(name: &str) -> Option<(Tensor, BTreeMap<String, Tensor>)> {
    let archive = npy::read_archive(&shared_data(&format!("expected/{name}.npz"))?).unwrap();
    let mut tensors: BTreeMap<_, _> = archive.into_iter().collect();
    let [pixels, mean, scale] =
        ["input_u8", "input_mean", "input_scale"].map(|key| tensors.remove(key).unwrap().to_f32().unwrap());
    let planes = values(&pixels).chunks(shape::len(&pixels.shape()[2..])).zip(values(&mean).iter().cycle());
    let prepared = planes.flat_map(|(plane, mean)| plane.iter().map(move |pixel| pixel - mean));
    Some((Tensor::new(pixels.shape(), prepared.map(|x| x * values(&scale)[0]).collect()).unwrap(), tensors))
}

on_each_device!(trained_models_give_opencvs_answers);

#[test]
fn trained_models_are_right_on_the_reference() {
    trained_models_give_opencvs_answers(&open(Choice::Reference).unwrap());
}

fn trained_models_give_opencvs_answers(target: &Target) {
    let names =
        "lenet squeezenet_v1.1 squeezenet_v1.0_pruned mtcnn_det1 mtcnn_det2 mtcnn_det3 wechat_qr_detect wechat_qr_sr";
    for name in names.split(' ') {
        let (Some(model), Some((input, expected))) = (trained(name), recorded(name)) else { return };
        let wanted: Vec<&str> = expected.keys().map(String::as_str).collect();
        let actual = evaluate_on(target, &model, &[("data".into(), input)], &wanted).unwrap();
        let mut worst = 0f32;
        for ((blob, expected), actual) in expected.iter().zip(actual) {
            // OpenCV fills the list of detections up with zeros; there is one.
            let shape = if blob == "detection_output" { &[1, 1, 1, 7] } else { expected.shape() };
            assert_eq!(actual.shape(), shape, "{name}/{blob}");
            assert_close(&format!("{name}/{blob}"), values(&actual), &values(expected)[..actual.len()], 1e-4);
            worst = worst.max(relative_error(values(&actual), &values(expected)[..actual.len()]));
        }
        println!("{name} on {} is within {worst:.1e}", target.id());
    }
}

#[test]
fn a_training_net_runs_with_labels_or_up_to_an_inner_tensor() {
    let Some(prototxt) = shared_data("caffe/nets/lenet_train_test.prototxt") else { return };
    let (Some(weights), Some((digits, expected))) = (shared_data("caffe/models/lenet.caffemodel"), recorded("lenet"))
    else {
        return;
    };
    let mut model = caffe::read_net(&prototxt).unwrap();
    caffe::load_weights(&mut model, &weights).unwrap();
    // The last label is wrong on purpose.
    let inputs = [
        ("data".into(), digits),
        ("label".into(), Tensor::new(&[8], vec![7f32, 2.0, 1.0, 0.0, 4.0, 1.0, 4.0, 3.0]).unwrap()),
    ];
    assert_close("ip2", values(&evaluate(&model, &inputs[..1], &["ip2"]).unwrap()[0]), values(&expected["ip2"]), 1e-4);
    assert_eq!(values(&evaluate(&model, &inputs, &["accuracy"]).unwrap()[0]), [7.0 / 8.0]);
}

#[test]
fn every_definition_loads_and_lowers() {
    let Some(folder) = shared_data("caffe/nets") else { return };
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_name().unwrap().display().to_string();
        if name.contains("solver") {
            continue;
        }
        let mut model = caffe::read_net(&path).unwrap();
        let image = if name.starts_with("lenet") { vec![2, 1, 28, 28] } else { vec![2, 3, 32, 32] };
        for (input, shape) in model.inputs.iter_mut().zip([image, vec![2]]) {
            assert!(input.shape.is_some() || name.contains("train_test"), "{name} states no shape");
            input.shape.get_or_insert(shape);
        }
        model.randomize_weights(1).unwrap();
        let program = lower(&model, &model.whole(), &model.default_shapes().unwrap()).unwrap();
        assert!(program.parameters().all(|(_, parameter)| parameter.weight.is_some()), "{name}");
    }
}

#[test]
fn imagenets_mean_has_its_known_channel_means() {
    let Some(path) = shared_data("images/imagenet_mean.binaryproto") else { return };
    let mean = caffe::read_mean(&path).unwrap();
    assert_eq!(mean.shape(), [3, 256, 256]);
    let means: Vec<f32> = values(&mean).chunks(1 << 16).map(|plane| plane.iter().sum::<f32>() / 65536.0).collect();
    assert_close("means", &means, &[103.9, 116.8, 123.7], 1e-3);
}
