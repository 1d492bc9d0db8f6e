//! The public API.

use sextant::layers::{Add, Concat, Conv, Linear, Pool, Relu, Softmax};
use sextant::{Builder, Device, DeviceOptions, ErrorKind, Image, Instance, Model, Preprocessing, Tensor};
use sextant_testing::assert_close;

use crate::command::Sandbox;

fn cpu() -> Device {
    Device::open("cpu").unwrap()
}

/// A safetensors file of `f32` tensors.
pub fn safetensors<'a>(tensors: impl IntoIterator<Item = (&'a str, &'a [usize], Vec<f32>)>) -> Vec<u8> {
    let (mut header, mut data) = (serde_json::Map::new(), Vec::new());
    for (name, shape, values) in tensors {
        let offsets = [data.len(), data.len() + 4 * values.len()];
        header.insert(name.to_owned(), serde_json::json!({ "dtype": "F32", "shape": shape, "data_offsets": offsets }));
        data.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    }
    let header = serde_json::to_vec(&header).unwrap();
    [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat()
}

#[test]
fn many_threads_share_one_instance() {
    fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(Model, Device, Instance, Tensor, Image, sextant::Error)>();

    let mut model = Model::load("lenet").unwrap();
    model.randomize_weights(3).unwrap();
    let logits = |instance: &Instance, thread: usize| {
        let batch = 1 + thread % 3;
        let pixels = (0..batch * 784).map(|index| ((index * (thread + 2)) as f32).sin()).collect();
        let outputs = instance.run(&[("image", Tensor::new(&[batch, 1, 28, 28], pixels).unwrap())]).unwrap();
        outputs["logits"].values::<f32>().unwrap().to_vec()
    };
    let (shared, reference) = (model.on(&cpu()), model.on(&Device::open("reference").unwrap()));
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let (shared, expected) = (&shared, logits(&reference, thread));
            scope.spawn(move || (0..50).for_each(|_| assert_close("logits", &logits(shared, thread), &expected, 1e-4)));
        }
    });
}

#[test]
fn a_built_network_takes_weights_by_name_and_gives_inner_tensors() {
    let mut net = Builder::new("small");
    let x = net.input("x", &[1, 2]);
    let hidden = net.add("hidden", Linear::new(2), x);
    let relu = net.add("relu", Relu::new(), hidden);
    let sum = net.add("sum", Add::new(), [relu, x]);
    net.output("y", sum);
    let mut model = net.build().unwrap();
    assert_eq!((model.inputs().collect(), model.outputs().collect()), (vec!["x"], vec!["y"]));
    assert_eq!(model.input_shape("x"), Some(&[1, 2][..]));

    let (sandbox, input) = (Sandbox::new(), [("x", Tensor::new(&[1, 2], vec![1i64, 2]).unwrap())]);
    let weights = |[weight, bias]: [&str; 2]| {
        safetensors([(weight, &[2, 2][..], vec![1.0, 2.0, 3.0, -4.0]), (bias, &[2], vec![0.5, 1.0])])
    };
    sandbox.write("misnamed.safetensors", weights(["hiden.weight", "hiden.bias"]));
    model.load_weights(sandbox.path("misnamed.safetensors")).unwrap();
    assert!(model.on(&cpu()).run(&input).unwrap_err().help().unwrap().contains("`hiden`"));

    sandbox.write("weights", weights(["hidden.weight", "hidden.bias"]));
    model.load_weights(sandbox.path("weights")).unwrap();
    let error = model.load_weights(sandbox.path("absent.caffemodel")).unwrap_err();
    assert_eq!((error.kind(), error.file()), (ErrorKind::Io, Some(&*sandbox.path("absent.caffemodel"))));
    let tensors = model.on(&cpu()).run_for(&input, &["hidden", "y"]).unwrap();
    assert_eq!(tensors["hidden"].values::<f32>().unwrap(), [5.5, -4.0]);
    assert_eq!(tensors["y"].values::<f32>().unwrap(), [6.5, 2.0]);
}

#[test]
fn layer_options_shape_the_result() {
    let mut net = Builder::new("shapes");
    let image = net.input("image", &[1, 4, 11, 13]);
    let wide = net.add("wide", Conv::new(6, 3).dilation(2).groups(2).stride(2).pad(2).bias(false), image);
    let pooled = net.add("pooled", Pool::average(2).round_up(), image);
    let joined = net.add("joined", Concat::new(), [wide, pooled]);
    let shares = net.add("shares", Softmax::new(), joined);
    net.output("shares", shares);
    let mut model = net.build().unwrap();
    model.randomize_weights(0).unwrap();
    let outputs = model.on(&cpu()).run(&[("image", Tensor::new(&[1, 4, 11, 13], vec![1f32; 572]).unwrap())]).unwrap();
    assert_eq!(outputs["shares"].shape(), [1, 10, 6, 7]);
    assert_close("sum", &[outputs["shares"].values::<f32>().unwrap().iter().sum()], &[42.0], 1e-5);
}

#[test]
fn the_builder_reports_mistakes() {
    type Body = fn(&mut Builder, sextant::Node) -> sextant::Node;
    let cases: [(Body, &str); 5] = [
        (|net, x| net.add("conv", Conv::new(1, 9), x), "layer `conv`"),
        (|net, x| net.add("conv", Conv::new(1, 1).stride(0), x), "at least 1"),
        (|net, _| net.add("relu", Relu::new(), Builder::new("other").input("x", &[1])), "another builder"),
        (|_, x| x, "already the input"),
        (|net, x| [0, 1].map(|_| net.add("relu", Relu::new(), x))[1], "`relu` is used twice"),
    ];
    for (body, expected) in cases {
        let mut net = Builder::new("wrong");
        let x = net.input("x", &[1, 1, 4, 4]);
        let y = body(&mut net, x);
        net.output("y", y);
        let error = net.build().unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
    assert!(Builder::new("empty").build().unwrap_err().message().contains("no output"));
}

#[test]
fn a_picture_in_memory_is_classified() {
    let mut model = Model::load(Sandbox::new().path("means.prototxt")).unwrap();
    assert_eq!(model.preprocessing(), None);
    model.set_preprocessing(Preprocessing::new().bgr(true));
    model.set_labels(["blue", "green", "red"]);
    let instance = model.on(&DeviceOptions::new().threads(1).open("cpu").unwrap());
    let top = instance.classify(&Image::from_rgb(1, 2, vec![200, 0, 0, 200, 0, 0]).unwrap(), 1).unwrap();
    assert_eq!((top.len(), top[0].class, top[0].label.as_deref(), top[0].probability), (1, 2, Some("red"), 1.0));
    assert_eq!(Image::from_rgb(2, 2, vec![0; 11]).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(DeviceOptions::new().threads(0).open("cpu").unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn weights_written_in_the_definition_hold_where_the_file_has_none() {
    const NET: &str = r#"
        input: "x" input_shape { dim: [1, 1] }
        layer { name: "written" type: "Scale" bottom: "x" top: "x" blobs { shape { dim: 1 } data: 3 } }
        layer { name: "stored" type: "Scale" bottom: "x" top: "x" }
    "#;
    // A layer called `stored`, whose blob has the shape [1] and the value 5.
    const CAFFEMODEL: &[u8] = b"\xa2\x06\x15\x0a\x06stored\x3a\x0b\x3a\x03\x0a\x01\x01\x2a\x04\x00\x00\xa0\x40";
    let sandbox = Sandbox::new();
    sandbox.write("net.prototxt", NET);
    sandbox.write("net.caffemodel", CAFFEMODEL);
    let weight = |name, value| (name, &[1][..], vec![value]);
    sandbox.write("both.safetensors", safetensors([weight("written.weight", 7.0), weight("stored.weight", 11.0)]));
    sandbox.write("one.safetensors", safetensors([weight("stored.weight", 13.0)]));

    let mut model = Model::load_without_weights(sandbox.path("net.prototxt")).unwrap();
    for (file, expected) in [("net.caffemodel", 15.0), ("both.safetensors", 77.0), ("one.safetensors", 39.0)] {
        model.load_weights(sandbox.path(file)).unwrap();
        let outputs = model.on(&cpu()).run(&[("x", Tensor::new(&[1, 1], vec![1f32]).unwrap())]).unwrap();
        assert_eq!(outputs["x"].values::<f32>().unwrap(), [expected], "{file}");
    }
}
