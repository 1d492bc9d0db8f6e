//! Values, gradients and running statistics against those that `make_expected.py` took from PyTorch.

use std::collections::BTreeSet;
use std::path::Path;

use sextant::layers::*;
use sextant::{Device, Filler, Model, internal};
use sextant_testing::assert_close;

use crate::pass::{Pass, Tensors, alone, network, tensor, values};

const CLASS_WEIGHTS: [f32; 5] = [0.5, 2.0, 1.0, 0.25, 3.0];

fn model(case: &str, given: &Tensors) -> Model {
    let matrix = |columns: usize, entry: fn(usize, usize) -> f32| {
        tensor(&[5, columns], &(0..5 * columns).map(|at| entry(at / columns, at % columns)).collect::<Vec<_>>())
    };
    match case {
        "cross entropy" | "huge scores" => alone(given, CrossEntropyLoss::new()),
        "weighted cross entropy" => {
            alone(given, CrossEntropyLoss::new().class_weights(CLASS_WEIGHTS).ignore_label(255))
        }
        "last axis" => alone(given, CrossEntropyLoss::new().axis(-1).ignore_label(255)),
        "soft labels" => alone(given, CrossEntropyLoss::new().class_weights(CLASS_WEIGHTS)),
        "likelihood" => alone(given, NegativeLogLikelihoodLoss::new().class_weights(CLASS_WEIGHTS).ignore_label(255)),
        "squared error" => alone(given, SquaredErrorLoss::new()),
        "l1" => alone(given, L1Loss::new()),
        "sigmoid cross entropy" => alone(given, SigmoidCrossEntropyLoss::new()),
        "hinge" => alone(given, HingeLoss::new()),
        "squared hinge" => alone(given, HingeLoss::new().squared().margin(0.5)),
        "contrastive" => alone(given, ContrastiveLoss::new().margin(4.0)),
        "infogain" => alone(given, InfogainLoss::new(matrix(5, |row, column| (5 * row + column) as f32 / 16.0))),
        "gaussian kl" => alone(given, GaussianKlLoss::new()),
        "wasserstein" | "wasserstein to one bin" => {
            let metric = matrix(4, |row, column| row.abs_diff(column) as f32);
            alone(given, WassersteinLoss::new(metric).lambda(30.0).iterations(7))
        }
        "top 2" => alone(given, Accuracy::top(2)),
        "batch norm" => alone(given, BatchNorm::new()),
        "plain batch norm" => alone(given, BatchNorm::new().affine(false).momentum(0.25).epsilon(0.5)),
        "layer norm" => alone(given, LayerNorm::new()),
        "wide layer norm" => alone(given, LayerNorm::new().axis(1).affine(false).epsilon(0.5)),
        "embedding" => alone(given, Embedding::new(5, 7)),
        "linear by step" => alone(given, Linear::new(7).axis(-1)),
        "deconv" => alone(given, Deconv::new(6, 3).stride(2).pad(1).groups(2)),
        "channel max" => alone(given, ChannelPool::max(3).stride(2).pad(1)),
        "channel mean" => alone(given, ChannelPool::average(3).stride(2).pad(1)),
        "leaky relu" => alone(given, Relu::leaky(0.25)),
        "sigmoid" => alone(given, Sigmoid::new()),
        "tanh" => alone(given, Tanh::new()),
        "softmax" => alone(given, Softmax::new()),
        "log softmax" => alone(given, LogSoftmax::new().axis(-1)),
        "tied" | "shared" => network(given, |net, inputs| {
            let (owner, outputs) = if case == "tied" { ("encoder", 2) } else { ("first", 5) };
            if case == "tied" {
                net.tie("y", owner)
            } else {
                net.share("y", owner)
            };
            let x = net.add(owner, Linear::new(outputs), inputs);
            net.add("y", Linear::new(5), x)
        })
        .unwrap(),
        _ => alone(given, formula(case)),
    }
}

pub fn formula(case: &str) -> Formula {
    match case {
        "attention" => Formula::new(|f, [x]| {
            let keys = f.weight("keys", (x.extent(-1), 5), Filler::orthogonal(1.0));
            (x.matmul(keys).matmul(x.transpose(1, 2)) / x.extent(-1).sqrt()).softmax(-1).matmul(x)
        }),
        "focal" => Formula::new(|_, [scores, labels]| {
            let right = (scores.log_softmax(1) * labels.one_hot(scores.extent(1))).sum([1]);
            -((1.0 - right.exp()).pow(2.0) * right).mean_all()
        }),
        "huber" => Formula::new(|_, [x, target]| {
            let gap = (x - target).abs();
            gap.less(1.0).select(gap * gap / 2, gap - 0.5).sum_all()
        }),
        "medley" => Formula::new(|f, [x]| {
            let rows = x.permute([2, 0, 1]).reshape((x.extent(2), -1));
            let half = rows.extent(1) / 2;
            let gated = rows.narrow(1, 0, half) * rows.narrow(1, half, half).sigmoid();
            let gated = gated.maximum(-0.5).minimum(0.25) * rows.max([1]).detach();
            f.concat(&[gated.tanh(), rows.mean([1]) + rows.equal(rows.max_all()).sum_all()], 1)
        }),
        _ => panic!("there is no case `{case}`"),
    }
}

fn check(device: &Device, tolerance: f32) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/layers/expected.npz");
    let arrays = sextant_formats::npy::read_archive(&path).unwrap();
    let cases: BTreeSet<&str> = arrays.iter().map(|(name, _)| name.split_once('/').unwrap().0).collect();
    assert_eq!(cases.len(), 37);
    for case in cases {
        let under = |folder: &str| -> Tensors {
            let prefix = format!("{case}/{folder}/");
            arrays
                .iter()
                .filter_map(|(name, one)| Some((name.strip_prefix(&prefix)?.to_owned(), one.clone())))
                .collect()
        };
        let (given, model) = (under("given"), model(case, &under("given")));
        let graph = internal::graph(&model);
        for (phase, pass) in [("inference", Pass::inference(graph)), ("training", Pass::training(graph))] {
            let (found, expected) = (pass.run(device, &given), under(phase));
            assert!(expected.contains_key("y"));
            for (name, expected) in &expected {
                let what = format!("{case}: {name} in {phase}");
                let found = found.get(name).unwrap_or_else(|| panic!("{what} is missing"));
                assert_eq!(found.shape(), expected.shape(), "{what}");
                assert_close(&what, values(found), values(expected), tolerance);
            }
        }
    }
}

#[test]
fn on_the_reference() {
    check(&Device::open("reference").unwrap(), 1e-6);
}

#[test]
fn on_the_cpu() {
    check(&Device::open("cpu").unwrap(), 1e-4);
}

#[test]
fn on_a_gpu() {
    // Each case compiles several kernels, which takes a driver that runs on the CPU minutes.
    let names = if sextant_testing::is_full() { &["cuda", "opencl"][..] } else { &["cuda"] };
    for name in names {
        match Device::open(name) {
            Ok(device) => check(&device, 1e-4),
            Err(_) => sextant_testing::skip_hardware(&format!("a device for {name}")),
        }
    }
}
