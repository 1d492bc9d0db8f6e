//! Solvers' definitions. The defaults and the rules are those of `caffe.proto` and of Caffe's `Solver`.

use std::fs;

use sextant_formats::caffe::solver::*;
use sextant_graph::Result;
use sextant_testing::shared_data;

use crate::scratch::{Scratch, assert_refused};

const NET: &str = "input: 'x'
layer { name: 'train' type: 'Bias' bottom: 'x' top: 'x' param { name: 'b' } include { phase: TRAIN } }
layer { name: 'both' type: 'Bias' bottom: 'x' top: 'x' param { name: 'b' } }
layer { name: 'staged' type: 'ReLU' bottom: 'x' top: 'x' include { stage: 'val' } }";

fn read(text: &str) -> Result<Solver> {
    let folder = Scratch::new();
    folder.file("net.prototxt", NET);
    read_solver(&folder.file("solver.prototxt", text))
}

/// With these fields on line 2.
fn with(fields: &str) -> Result<Solver> {
    let policy = if fields.contains("lr_policy") { "" } else { "lr_policy: 'fixed'" };
    read(&format!("net: 'net.prototxt' base_lr: 0.01 {policy}\n{fields}"))
}

#[test]
fn the_published_solvers_are_read() {
    let Some(nets) = shared_data("caffe/nets") else { return };
    let lenet = read_solver(&nets.join("lenet_solver.prototxt")).unwrap();
    let Update { method, base_lr, lr_policy, momentum, weight_decay, .. } = lenet.update;
    assert_eq!((method, base_lr, momentum, weight_decay), (Method::Sgd, 0.01, 0.9, 0.0005));
    assert_eq!((lr_policy, lenet.max_iter), (RatePolicy::Inv { gamma: 0.0001, power: 0.75 }, Some(10_000)));
    let test = &lenet.tests[0];
    assert_eq!((lenet.train.data[0].batch_size, test.net.data[0].batch_size, test.batches), (Some(64), Some(100), 100));
    assert_eq!((lenet.snapshot_prefix, lenet.on_gpu), (nets.join("lenet"), Some(true)));
    assert_eq!(read_solver(&nets.join("cifar10_quick_solver.prototxt")).unwrap().tests.len(), 1);

    let folder = Scratch::new();
    let solver = folder.file("solver.prototxt", fs::read(nets.join("squeezenet_v1.1_solver.prototxt")).unwrap());
    assert_refused(read_solver(&solver), &["solver.prototxt:23", "cannot find `train_val.prototxt`"]);
    for name in ["squeezenet_v1.1", "nin"] {
        folder.file("train_val.prototxt", fs::read(nets.join(format!("{name}_train_val.prototxt"))).unwrap());
        let Solver { update, random_seed, average_loss, test_initialization, .. } = read_solver(&solver).unwrap();
        assert_eq!((update.iter_size, random_seed, average_loss, test_initialization), (16, Some(42), 40, false));
    }
}

#[test]
fn methods_and_policies_are_read() {
    let delta = 1e-8;
    for (fields, method) in [
        ("type: 'Nesterov'", Method::Nesterov),
        ("solver_type: ADAGRAD", Method::AdaGrad { delta }),
        ("solver_type: 3", Method::RmsProp { rms_decay: 0.99, delta }),
        ("type: 'AdaDelta' delta: 1e-6", Method::AdaDelta { delta: 1e-6 }),
        ("type: 'Adam'", Method::Adam { momentum2: 0.999, delta }),
        ("type: 'AdamW' momentum2: .95", Method::AdamW { momentum2: 0.95, delta }),
    ] {
        assert_eq!(with(fields).unwrap().update.method, method);
    }
    let gamma = 0.5;
    for (fields, policy) in [
        ("'step' stepsize: 7", RatePolicy::Step { gamma, stepsize: 7 }),
        ("'multistep' stepvalue: [5, 9, 9]", RatePolicy::MultiStep { gamma, stepvalues: vec![5, 9, 10] }),
        ("'exp'", RatePolicy::Exp { gamma }),
        ("'poly' power: 2", RatePolicy::Poly { power: 2.0 }),
        ("'sigmoid' stepsize: 7", RatePolicy::Sigmoid { gamma, stepsize: 7 }),
        ("'cosine' min_lr: 1e-4", RatePolicy::Cosine { min_lr: 1e-4 }),
        (
            "'plateau' patience: 2 test_iter: 1 test_interval: 9",
            RatePolicy::Plateau { gamma, patience: 2, min_lr: 0.0 },
        ),
    ] {
        assert_eq!(with(&format!("gamma: 0.5 lr_policy: {fields}")).unwrap().update.lr_policy, policy);
    }
    let update = with("rampup_interval: 5 warmup_start_lr: 1e-3 momentum_policy: 'poly' regularization_type: 'L1'");
    let Update { warmup_iter, warmup_start_lr, momentum_policy, regularization, clip_gradients, .. } =
        update.unwrap().update;
    assert_eq!((warmup_iter, warmup_start_lr, regularization, clip_gradients), (5, 1e-3, Regularization::L1, None));
    assert_eq!(momentum_policy, MomentumPolicy::Poly { max_momentum: 0.99, momentum_power: 1.0 });
}

#[test]
fn the_nets_follow_caffes_rules() {
    let solver = with(
        "test_net: 'net.prototxt' test_net_param { input: 'z' } test_iter: [1, 2, 3] test_interval: 5
         train_state { stage: 'val' } test_state {} test_state { stage: 'val' } test_state { phase: TRAIN }",
    )
    .unwrap();
    let names = |model: &sextant_graph::Model| Vec::from_iter(model.layers.iter().map(|l| &*l.name)).join(" ");
    assert_eq!(names(&solver.train.model), "train both staged");
    let tests = Vec::from_iter(solver.tests.iter().map(|test| format!("{}: {}", test.batches, names(&test.net.model))));
    assert_eq!(tests, ["1: ", "2: both staged", "3: train both"]);
    assert_eq!(solver.tests[1].net.model.layers[0].weight_name("bias"), "train.bias");
    assert!(with("").unwrap().tests.is_empty() && with("test_iter: 0").unwrap().tests.is_empty());
    let inline = "train_net_param { input: 'x' layers { bottom: 'x' top: 'y' layer { name: 'old' type: 'relu' } } }";
    assert_eq!(names(&read(&format!("{inline} base_lr: 1 lr_policy: 'fixed'")).unwrap().train.model), "old");
}

#[test]
fn paths_are_tried_from_the_working_folder_then_beside_the_solver_then_by_name() {
    let folder = Scratch::new();
    fs::create_dir(folder.path().join("deep")).unwrap();
    for name in ["Cargo.toml", "deep/a", "a", "b", "net.prototxt"] {
        folder.file(name, NET);
    }
    let solve = |fields: &str| {
        let text = format!("net: 'examples/net.prototxt' base_lr: 1 lr_policy: 'fixed'\n{fields}");
        read_solver(&folder.file("my.prototxt", text)).unwrap()
    };
    let solver = solve("weights: 'Cargo.toml, deep/a' weights: '/gone/b' weights: 'deep/c'");
    let found = Vec::from_iter(solver.weights[..3].iter().map(|path| path.find().unwrap()));
    assert_eq!(found, ["Cargo.toml".into(), folder.path().join("deep/a"), folder.path().join("b")]);
    assert_refused(solver.weights[3].find(), &["my.prototxt:2", &folder.path().join("c").display().to_string()]);

    assert_eq!(solver.snapshot_prefix, folder.path().join("my"));
    assert_eq!(solve("snapshot_prefix: 'here'").snapshot_prefix.as_os_str(), "here");
    assert_eq!(solve("snapshot_prefix: 'deep/run'").snapshot_prefix, folder.path().join("deep/run"));
    assert_eq!(solve("snapshot_prefix: 'gone/run'").snapshot_prefix, folder.path().join("run"));
    assert_eq!(solve("snapshot_prefix: 'deep/'").snapshot_prefix, folder.path().join("deep/my"));
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (fields, message) in [
        ("momentun: 0.9", "did you mean `momentum`"),
        ("base_lr: 2", "given twice"),
        ("max_iter: -1", "a whole number from 0"),
        ("momentum: 1", "below 1"),
        ("weight_decay: inf", "finite"),
        ("type: 'sgd'", "one of SGD, Nesterov"),
        ("type: 'SGD' solver_type: SGD", "together with `type`"),
        ("type: 'AdaGrad' momentum: 0.9", "cannot be used with AdaGrad"),
        ("type: 'RMSProp' rms_decay: 1", "below 1"),
        ("lr_policy: 'linear'", "one of fixed, step"),
        ("lr_policy: 'step' gamma: 0.1", "needs `stepsize`"),
        ("lr_policy: 'step' stepsize: 0", "at least 1"),
        ("lr_policy: 'step' stepsize: 5", "needs `gamma`"),
        ("lr_policy: 'plateau'", "needs a `test_interval`"),
        ("keep_best: true test_interval: 5", "needs a test net"),
        ("min_lr: 1e-5", "only for"),
        ("regularization_type: 'L3'", "one of L1, L2"),
        ("iter_size: 0", "at least 1"),
        ("average_loss: 0", "at least 1"),
        ("solver_mode: TPU", "one of CPU, GPU"),
        ("train_net: 'net.prototxt'", "`net` on line 1 already"),
        ("test_iter: 5", "needs a `test_interval`"),
        ("test_net: 'net.prototxt'", "`test_iter` must be given once for each test net"),
        ("test_iter: [1, 1] test_state {}", "`test_state` must be given once for each"),
        ("train_state { stages: 'a' }", "did you mean `stage`"),
        ("layer { }", "a network's definition"),
    ] {
        assert_refused(with(fields), &["solver.prototxt:2", message]);
    }
    assert_refused(read("net: 'net.prototxt' lr_policy: 'fixed'"), &["`base_lr` is missing"]);
    assert_refused(read("net: 'net.prototxt' base_lr: 1"), &["`lr_policy` is missing"]);
    assert_refused(read("base_lr: 1 lr_policy: 'fixed'"), &["`net` is missing"]);
    let untested = "train_net: 'net.prototxt' base_lr: 1 lr_policy: 'fixed'\ntest_iter: 1";
    assert_refused(read(untested), &["solver.prototxt:2", "0 times, not 1"]);
}
