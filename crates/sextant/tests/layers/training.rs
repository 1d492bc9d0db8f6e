//! What layers do only in training.

use sextant::layers::*;
use sextant::{Device, Model, Tensor, internal};
use sextant_graph::layers::{self as graph, Averaging, Op, Pooling, RunningAverage, Statistics};
use sextant_testing::assert_close;

use crate::pass::{Pass, Tensors, alone, named, network, tensor, train, values};

fn ones(shape: &[usize]) -> Tensor {
    tensor(shape, &vec![1.0; shape.iter().product()])
}

fn mean(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let count = values.len() as f64;
    (values.map(f64::from).sum::<f64>() / count) as f32
}

/// A model of one layer that the builder does not offer.
fn of_op(given: &Tensors, op: impl Into<Op>) -> sextant_graph::Model {
    let mut model = sextant_graph::Model::default();
    let inputs = given.iter().filter(|(name, _)| name.parse::<usize>().is_ok());
    let inputs: Vec<_> = inputs.map(|(name, tensor)| model.add_input(name, Some(tensor.shape().to_vec()))).collect();
    model.add_layer("y", op, &inputs);
    model
}

fn train_op(given: &Tensors, op: impl Into<Op>) -> Tensors {
    Pass::training(&of_op(given, op)).run(&Device::open("cpu").unwrap(), given)
}

#[test]
fn dropout_thins_and_rescales_anew_at_each_step() {
    let given = |key: f32| named([("0", ones(&[10, 20, 10, 20])), ("key", tensor(&[], &[key]))]);
    let model = alone(&given(0.0), Dropout::new(0.2));
    let [first, again, second] = [0.0, 0.0, 1.0].map(|key| train(&model, &given(key)));
    let y = values(&first["y"]);
    assert!(y.iter().all(|&value| value == 0.0 || value == 1.25));
    assert_eq!(first["gradient/0"], first["y"]);
    assert_eq!(first, again);
    assert_eq!(Pass::training(internal::graph(&model)).run(&Device::open("reference").unwrap(), &given(0.0)), first);

    // Of independent masks, the product has a mean of 1. The bounds are four standard errors.
    assert!((mean(y.iter().copied()) - 1.0).abs() < 0.01);
    let twice = network(&given(0.0), |net, inputs| {
        let x = net.add("first", Dropout::new(0.2), inputs);
        net.add("y", Dropout::new(0.2), x)
    });
    let twice = train(&twice.unwrap(), &given(0.0));
    let others = [values(&second["y"]), &y[1..], &y[20..], &y[200..], &y[4000..]];
    let products = others.map(|other| mean(y.iter().zip(other).map(|(a, b)| a * b)));
    for product in products.into_iter().chain([mean(values(&twice["y"]).iter().copied())]) {
        assert!((product - 1.0).abs() < 0.02, "{product}");
    }

    let inference = model.on(&Device::open("cpu").unwrap()).run(&[("0", ones(&[3, 2]))]).unwrap();
    assert_eq!(inference["y"], ones(&[3, 2]));
}

#[test]
fn noise_is_standard_normal_in_training_and_zero_at_inference() {
    let given = named([("0", ones(&[200, 200]))]);
    let model = alone(&given, Formula::new(|_, [x]| x.noise()));
    let y = train(&model, &given).remove("y").unwrap();
    for (power, expected, bound) in [(1, 0.0, 0.02), (2, 1.0, 0.03), (3, 0.0, 0.08), (4, 3.0, 0.2)] {
        let moment = mean(values(&y).iter().map(|value| value.powi(power)));
        assert!((moment - expected).abs() < bound, "moment {power} is {moment}");
    }
    let inference = model.on(&Device::open("cpu").unwrap()).run(&[("0", ones(&[3]))]).unwrap();
    assert_eq!(values(&inference["y"]), [0.0; 3]);
}

#[test]
fn stochastic_pooling_draws_values_in_proportion() {
    let given = named([("0", tensor(&[100, 100, 2, 2], &[0.0, 1.0, 4.0, 3.0].repeat(10_000)))]);
    let found = train_op(&given, graph::Pool { pooling: Pooling::Stochastic, ..graph::Pool::max(2) });
    for value in [1.0, 3.0, 4.0] {
        let share = mean(values(&found["y"]).iter().map(|&y| f32::from(y == value)));
        assert!((share - value / 8.0).abs() < 0.02, "{value} is drawn {share} of the time");
    }
    for (&y, gradients) in values(&found["y"]).iter().zip(values(&found["gradient/0"]).chunks(4)) {
        assert_eq!(gradients, [0.0, f32::from(y == 1.0), f32::from(y == 4.0), f32::from(y == 3.0)]);
    }
}

/// Caffe keeps sums: `sum = fraction * sum + batch's`, and `factor = fraction * factor + 1`.
#[test]
fn caffes_batch_norm_keeps_its_weighted_means() {
    let average = RunningAverage::Normalized { decay: 0.5 };
    let layer = |statistics| graph::BatchNorm { epsilon: 0.0, affine: false, statistics, average };
    let given = |factor: f32| {
        let one = |value: f32| tensor(&[1], &[value]);
        let x = tensor(&[2, 1], &[1.0, 5.0]);
        named([("0", x), ("y.running_mean", one(6.0)), ("y.running_var", one(4.0)), ("y.running_factor", one(factor))])
    };
    // The batch has a mean of 3, and an unbiased variance of 8.
    for (factor, expected) in [(0.0, [3.0, 8.0, 1.0]), (4.0, [(12.0 + 3.0) / 3.0, (8.0 + 8.0) / 3.0, 3.0])] {
        for statistics in [Statistics::BatchInTraining, Statistics::Batch] {
            let found = train_op(&given(factor), layer(statistics));
            let updated = ["mean", "var", "factor"].map(|role| values(&found[&format!("updated/y.running_{role}")])[0]);
            assert_close("statistics", &updated, &expected, 1e-6);
            assert_close("y", values(&found["y"]), &[-1.0, 1.0], 1e-6);
        }
    }
    let found = train_op(&given(4.0), layer(Statistics::Running));
    assert_close("y", values(&found["y"]), &[-2.5, -0.5], 1e-6);
    assert!(!found.keys().any(|name| name.starts_with("updated")));
}

#[test]
fn a_frozen_batch_norm_is_as_at_inference() {
    let given = named([("0", tensor(&[2, 1], &[1.0, 5.0]))]);
    let mut model = alone(&given, BatchNorm::new().epsilon(0.0));
    model.freeze("y").unwrap();
    let found = train(&model, &given);
    assert_eq!(values(&found["y"]), [1.0, 5.0]);
    assert!(!found.keys().any(|name| name.starts_with("updated")));
    model.unfreeze("y").unwrap();
    assert_close("y", values(&train(&model, &given)["y"]), &[0.0, 2.0], 1e-6);
}

const SOFTMAX_LOSS: graph::SoftmaxLoss =
    graph::SoftmaxLoss { axis: 1, ignore_label: None, averaging: Averaging::Counted };

#[test]
fn a_probability_that_underflows_keeps_its_gradient() {
    let given = |scores: [f32; 3]| named([("0", tensor(&[1, 3], &scores)), ("1", tensor(&[1], &[0.0]))]);
    let found = train_op(&given([-500.0, 500.0, f32::NEG_INFINITY]), SOFTMAX_LOSS);
    assert_eq!((values(&found["y"]), values(&found["gradient/0"])), (&[1000.0][..], &[-1.0, 1.0, 0.0][..]));
    let found = train_op(&given([0.0, 1.0, 0.0]), graph::LogisticLoss);
    assert_close("gradient", values(&found["gradient/0"]), &[-1e20, 0.0, 0.0], 1e-6);
}

#[test]
fn a_label_that_is_no_class_is_known_beforehand_and_gives_nan() {
    let given = |label: f32| named([("0", ones(&[2, 3])), ("1", tensor(&[2], &[1.0, label]))]);
    let built = |model: Model| internal::graph(&model).clone();
    let good = given(2.0);
    let models = [
        of_op(&good, SOFTMAX_LOSS),
        of_op(&good, graph::LogisticLoss),
        of_op(&good, graph::HingeLoss { squared: true }),
        built(alone(&good, CrossEntropyLoss::new().class_weights([1.0, 2.0, 3.0]))),
        built(alone(&good, NegativeLogLikelihoodLoss::new())),
        built(alone(&good, HingeLoss::new())),
        built(alone(&good, InfogainLoss::new(ones(&[3, 3])))),
        built(alone(&good, Accuracy::new())),
        built(alone(&good, crate::pytorch::formula("focal"))),
    ];
    for model in models {
        let (pass, cpu, kind) = (Pass::training(&model), Device::open("cpu").unwrap(), &model.layers[0].kind);
        for label in [2.0, 3.0, -1.0, 0.5, f32::NAN] {
            assert_eq!(values(&pass.run(&cpu, &given(label))["y"])[0].is_nan(), label != 2.0, "{kind}: {label}");
        }
        let found = model.class_inputs(&model.default_shapes().unwrap()).unwrap();
        assert_eq!(found.iter().map(|one| (one.input, one.classes)).collect::<Vec<_>>(), [(1, 3)], "{kind}");
    }
}

#[test]
fn a_batch_of_ignored_labels_costs_nothing() {
    let given = named([("0", ones(&[2, 3])), ("1", tensor(&[2], &[-100.0; 2]))]);
    for loss in [CrossEntropyLoss::new(), CrossEntropyLoss::new().class_weights([1.0, 2.0, 3.0])] {
        let found = train(&alone(&given, loss.ignore_label(-100)), &given);
        assert_eq!((values(&found["y"]), values(&found["gradient/0"])), (&[0.0][..], &[0.0; 6][..]));
    }
}

/// A step that visits the whole input is a pass over memory, and on a GPU a launch.
#[test]
fn both_passes_visit_the_activations_few_times() {
    let images = named([("0", ones(&[3, 5, 7, 11]))]);
    let scores = named([("0", ones(&[33, 35])), ("1", ones(&[33]))]);
    let table = [
        (alone(&images, BatchNorm::new()), 6),
        (alone(&images, Dropout::new(0.5)), 2),
        (alone(&images, Sigmoid::new()), 2),
        (alone(&images, Softmax::new()), 2),
        (alone(&scores, CrossEntropyLoss::new()), 2),
    ];
    let cpu = Device::open("cpu").unwrap();
    for (model, most) in table {
        let (graph, device) = (internal::graph(&model), internal::target(&cpu).device().unwrap());
        let plan = sextant_plan::schedule(&Pass::training(graph).program, device.describe()).unwrap();
        let passes = plan.steps().filter(|step| step.shape.iter().product::<usize>() == 1155).count();
        assert_eq!(plan.steps().count(), plan.tasks.len(), "{} runs on the host", graph.layers[0].kind);
        assert!((2..=most).contains(&passes), "{} makes {passes} passes", graph.layers[0].kind);
    }
}
