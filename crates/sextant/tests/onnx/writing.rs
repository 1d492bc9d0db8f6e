//! Models that are written as ONNX and read again give the same values, at other sizes too. `check_written.py` holds
//! such files against ONNX Runtime.

use sextant::layers::{BatchNorm, Conv, Gru, Linear, Lstm, Permute, Pool, Relu, Rnn, Softmax};
use sextant::{Builder, Device, Model, Tensor};
use sextant_graph::Weight;
use sextant_testing::assert_close;

fn noise(shape: &[usize]) -> Tensor {
    Weight::uniform(shape, 1, 0.0, 1.0).unwrap().load().unwrap()
}

fn assert_survives(mut model: Model, inputs: &[(&str, Tensor)]) {
    let (folder, cpu) = (tempfile::tempdir().unwrap(), Device::open("cpu").unwrap());
    model.randomize_weights(1).unwrap();
    model.set_labels(["a", "b"]);
    model.save(folder.path().join("m.onnx")).unwrap();
    let copy = Model::load(folder.path().join("m.onnx")).unwrap();
    assert_eq!((copy.labels(), copy.preprocessing()), (model.labels(), model.preprocessing()));
    let actual = copy.on(&cpu).run(inputs).unwrap();
    for (name, expected) in model.on(&cpu).run(inputs).unwrap() {
        assert_eq!(actual[&name].shape(), expected.shape());
        assert_close(&name, actual[&name].values().unwrap(), expected.values().unwrap(), 1e-5);
    }
}

#[test]
fn classifiers_take_any_batch() {
    assert_survives(Model::load_without_weights("lenet").unwrap(), &[("image", noise(&[3, 1, 28, 28]))]);
    assert_survives(Model::load_without_weights("squeezenet1_1").unwrap(), &[("image", noise(&[2, 3, 224, 224]))]);
}

#[test]
fn sequence_models_take_any_batch_and_length() {
    let mut net = Builder::new("reader");
    let (x, lengths) = (net.input("x", &[1, 2, 6, 16]), net.input("lengths", &[1]));
    let pool = Pool::max([2, 3]).round_up();
    let x = net.add("conv", Conv::new(4, 3).pad(1), x);
    let x = net.add("norm", BatchNorm::new(), [x, lengths]);
    let x = net.add("relu", Relu::new(), x);
    let lengths = net.add("shorter", pool.lengths(), lengths);
    let x = net.add("pool", pool, x);
    let x = net.add("columns", Permute::new([3, 0, 1, 2]), x);
    let gru = Gru::new(5).layers(2).bidirectional();
    let [x, hidden] = net.add_with_results("gru", gru.clone(), [x, lengths]);
    let summary = net.add("summary", gru.last_layer(), hidden);
    let x = net.add("lstm", Lstm::new(7), [x, lengths]);
    let x = net.add("rnn", Rnn::new(3), x);
    let x = net.add("classes", Linear::new(2).axis(-1), x);
    let y = net.add("softmax", Softmax::new(), x);
    [("y", y), ("summary", summary)].into_iter().for_each(|(name, node)| net.output(name, node));
    let lengths = Tensor::new(&[3], vec![23f32, 4.0, 12.0]).unwrap();
    assert_survives(net.build().unwrap(), &[("x", noise(&[3, 2, 6, 23])), ("lengths", lengths)]);
}
