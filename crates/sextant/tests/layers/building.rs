//! Building a network for training, and the mistakes that one can make.

use sextant::layers::*;
use sextant::{Builder, Device, Filler, Learning, Model, Node, internal};
use sextant_graph::layers::{Op, Operation, Term};
use sextant_graph::primitive::Function;
use sextant_graph::{lower, lower_for_training};

use crate::pass::{alone, named, network, tensor, values};
use crate::pytorch::formula;

fn classifier() -> Model {
    let mut net = Builder::new("classifier");
    let (x, labels) = (net.input("x", &[1, 2, 5]), net.input("labels", &[1]));
    let x = net.add("body.attention", formula("attention"), x);
    let x = net.add("body.linear", Linear::new(4), x);
    let x = net.add("body.norm", LayerNorm::new(), x);
    let scores = net.add("head", Linear::new(4), x);
    let plain = net.add("plain", CrossEntropyLoss::new(), [scores, labels]);
    let gains = net.add("gains", InfogainLoss::new(tensor(&[4, 4], &[0.25; 16])), [scores, labels]);
    let accuracy = net.add("accuracy", Accuracy::new(), [scores, labels]);
    net.loss(plain, 1.0);
    net.loss(gains, 0.5);
    net.metric(accuracy);
    net.output("scores", scores);
    net.build().unwrap()
}

#[test]
fn a_model_with_losses_is_saved_and_runs_without_labels_at_any_size() {
    let (mut model, folder) = (classifier(), tempfile::tempdir().unwrap());
    model.randomize_weights(1).unwrap();
    let path = folder.path().join("classifier.sextant");
    model.save(&path).unwrap();
    let loaded = Model::load(&path).unwrap();

    let (cpu, x) = (Device::open("cpu").unwrap(), [0.5, -1.0, 2.0, 0.0, 1.0, 3.0, -2.0, 0.25, 1.5, -0.5]);
    let one = model.on(&cpu).run(&[("x", tensor(&[1, 2, 5], &x))]).unwrap();
    let three = loaded.on(&cpu).run(&[("x", tensor(&[3, 2, 5], &x.repeat(3)))]).unwrap();
    assert_eq!(three.keys().collect::<Vec<_>>(), ["scores"]);
    sextant_testing::assert_close("scores", values(&three["scores"]), &values(&one["scores"]).repeat(3), 1e-5);

    let graph = internal::graph(&loaded);
    let marks: Vec<_> =
        graph.layers[4..].iter().map(|one| (&one.training.loss_weights[..], one.training.metric)).collect();
    assert_eq!(marks, [(&[1.0][..], false), (&[0.5], false), (&[], true)]);
    assert_eq!(values(&graph.weights["gains.weight"].load().unwrap()), [0.25; 16]);
}

#[test]
fn settings_reach_the_weights_that_they_name() {
    let mut model = classifier();
    model.set_learning("body", Learning::new().rate_factor(0.5).max_norm(3.0)).unwrap();
    model.set_learning("body.linear.bias", Learning::new().decay_factor(0.0)).unwrap();
    model.freeze("head").unwrap();
    let graph = internal::graph(&model);
    let learning = lower_for_training(graph, &graph.whole(), &graph.default_shapes().unwrap()).unwrap().learning;
    let expected = [
        ("body.attention.keys", 0.5, 1.0, Some(3.0)),
        ("body.linear.weight", 0.5, 1.0, Some(3.0)),
        ("body.linear.bias", 0.5, 0.0, None),
        ("body.norm.weight", 0.5, 1.0, None),
        ("head.weight", 0.0, 1.0, None),
        ("head.bias", 0.0, 1.0, None),
    ];
    for (name, rate, decay, norm) in expected {
        let found = &learning[name];
        assert_eq!((found.rate_factor, found.decay_factor, found.max_norm), (rate, decay, norm), "{name}");
    }
    assert_eq!(learning["body.attention.keys"].filler, Some(sextant_graph::Filler::Orthogonal { gain: 1.0 }));
}

#[test]
fn mistakes_are_named() {
    type Mistake = fn(&mut Builder, Node);
    fn add(net: &mut Builder, layer: impl Layer, inputs: impl AsRef<[Node]>) {
        let node = net.add("it", layer, inputs);
        net.loss(node, 1.0);
    }
    let table: [(Mistake, &str); 17] = [
        (|net, x| net.loss(x, 1.0), "the input `0` cannot be a loss"),
        (|net, _| net.freeze("frist"), "the nearest layer is `first`"),
        (|net, _| net.set_learning("relu", Learning::new()), "`relu` has no weights that learn"),
        (|net, _| net.set_learning("first", Learning::new().max_norm(0.0)), "the max norm must be"),
        (|net, _| net.share("y", "first"), "it needs `first.weight` to be 5x4, but `first` needs 4x5"),
        (|net, _| net.share("y", "relu"), "`y` cannot share the weights of `relu`: `relu` has no weights"),
        (|net, _| net.tie("y.bias", "first.bias"), "neither is the other's reverse"),
        (|net, x| add(net, Dropout::new(1.0), x), "layer `it` (Dropout): its ratio must be"),
        (|net, x| add(net, BatchNorm::new().momentum(2.0), x), "must be from 0 to 1, not 2"),
        (|net, x| add(net, CrossEntropyLoss::new().class_weights([1.0]), [x, x]), "1 class weights for 5 classes"),
        (|net, x| add(net, CrossEntropyLoss::new().ignore_label(0), [x, x]), "`0` holds probabilities"),
        (|net, x| add(net, WassersteinLoss::new(tensor(&[1], &[0.0])), [x, x]), "a `ground_metric` of 5x5"),
        (|net, x| add(net, Formula::new(|_, [a, b]| a + b), x), "it takes 2 inputs, but has 1"),
        (|net, x| add(net, Formula::new(|_, [x]| x.matmul(x)), x), "in `matmul`, cannot multiply 3x5 by 3x5"),
        (|net, x| add(net, Formula::new(|_, [x]| x.reshape([2, -1])), x), "3x5 does not divide into groups of 2"),
        (|net, x| add(net, Formula::new(|_, [x]| x.narrow(1, 0, x.extent(1) / 2)), x), "2.5 cannot be a size"),
        (|net, x| add(net, Formula::new(|f, [x]| f.weight("w", [x], Filler::bilinear())), x), "a size must be made"),
    ];
    for (mistake, words) in table {
        let built = network(&named([("0", tensor(&[3, 5], &[0.0; 15]))]), |net, inputs| {
            mistake(net, inputs[0]);
            let x = net.add("first", Linear::new(4), inputs);
            let x = net.add("relu", Relu::new(), x);
            net.add("y", Linear::new(5), x)
        });
        let error = built.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

/// As a damaged file might have them: each operation, with each of a few lists of operands.
#[test]
fn any_formula_is_lowered_or_refused() {
    let model = alone(&named([("0", tensor(&[3, 5], &[0.0; 15]))]), Formula::new(|_, [x]| x));
    let mut operations = vec![Operation::MatMul, Operation::Reshape, Operation::OneHot, Operation::Noise];
    operations.extend([Function::Neg, Function::Div, Function::Select].map(Operation::Map));
    operations.extend([Operation::Input(9), Operation::Mean(None), Operation::Detach]);
    operations.push(Operation::Weight { role: String::new(), filler: sextant_graph::Filler::Bilinear });
    for axis in [0, -2, 7, isize::MIN] {
        operations.extend([Operation::Extent(axis), Operation::Narrow(axis), Operation::Concat(axis)]);
        operations.extend([Operation::Transpose(axis, 1), Operation::Permute(vec![axis; 2])]);
        operations.push(Operation::Max(Some(vec![axis; 2])));
    }
    let start = [Operation::Input(0)].into_iter().chain([0.0, -1.0, 2e9, f64::NAN].map(Operation::Number));
    let start: Vec<Term> = start.map(|operation| Term { operation, operands: Vec::new() }).collect();
    let (mut graph, mut outcomes) = (internal::graph(&model).clone(), [0; 2]);
    for operation in operations {
        for (count, digits) in (0..4).flat_map(|count| (0..6usize.pow(count)).map(move |digits| (count, digits))) {
            let operands = (0..count).map(|place| digits / 6usize.pow(place) % 6).collect();
            let terms = [&start[..], &[Term { operation: operation.clone(), operands }]].concat();
            graph.layers[0].op = Op::Formula(sextant_graph::layers::Formula { inputs: 1, terms, result: 5 });
            let whole = graph.whole();
            let is_lowered = lower(&graph, &whole, &[vec![3, 5]]).is_ok();
            assert_eq!(lower_for_training(&graph, &whole, &[vec![3, 5]]).is_ok(), is_lowered);
            outcomes[usize::from(is_lowered)] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}
