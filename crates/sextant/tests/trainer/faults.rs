//! What is refused before the first step, and what stops a run.

use sextant::layers::{BatchNorm, CrossEntropyLoss, Formula, Linear};
use sextant::{Builder, Dataset, Model, Schedule, Solver, Tensor, Trainer};

use crate::fixtures::{assert_says, calm, cpu, dataset, devices, pictures, stored, tensors};

#[test]
fn a_loss_that_is_not_finite_names_the_step_and_the_layer_and_keeps_the_checkpoint() {
    let mut net = Builder::new("root");
    let (x, label) = (net.input("x", &[2, 1]), net.input("label", &[2]));
    let x = net.add("doubled", Formula::new(|_, [x]| x * 2.0), x);
    let x = net.add("root", Formula::new(|_, [x]| x.sqrt()), x);
    let scores = net.add("fc", Linear::new(2), x);
    let loss = net.add("loss", CrossEntropyLoss::new(), [scores, label]);
    net.output("scores", scores);
    net.loss(loss, 1.0);
    let values = (0..60).map(|index| if index == 27 { -1.0 } else { index as f32 }).collect();
    let (x, label) = (Tensor::new::<f32>(&[60, 1], values).unwrap(), Tensor::new(&[60], vec![1u8; 60]).unwrap());
    let (folder, data) = (tempfile::tempdir().unwrap(), Dataset::from_tensors(&[("x", x), ("label", label)]).unwrap());
    let output = folder.path().join("m.sextant");
    let trainer = Trainer::new(&net.build().unwrap()).data(&data).solver(Solver::sgd(0.01).accumulate(2));
    let trainer = trainer.shuffle(false).checkpoint_interval(5).output(&output);
    for device in devices() {
        let mut run = trainer.start(&device).unwrap();
        assert_says(&run.fit().unwrap_err(), &["step 7", "layer `root`"]);
        assert_says(&run.save(&output).unwrap_err(), &["step 7"]);
        assert_eq!(trainer.clone().resume(true).start(&device).unwrap().iteration(), 5);
    }
}

#[test]
fn a_sample_that_is_not_finite_is_named() {
    for bad in [f32::NAN, f32::INFINITY] {
        let (mut pixels, labels) = pictures(20);
        pixels[13 * 243..14 * 243].fill(bad);
        let trainer = Trainer::new(&calm()).data(&dataset((pixels, labels))).shuffle(false);
        for device in devices() {
            assert_says(&trainer.fit(&device).unwrap_err(), &["step 3", "13", "`image`", &bad.to_string()]);
        }
    }
}

#[test]
fn weights_that_overflow_never_replace_a_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let (output, solver) = (folder.path().join("m.sextant"), Solver::sgd(Schedule::constant(1e-4).then(4, 3e38)));
    let trainer = Trainer::new(&calm()).data(&dataset(pictures(20))).solver(solver.weight_decay(100.0));
    let error = trainer.iterations(5).checkpoint_interval(2).output(&output).fit(&cpu()).unwrap_err();
    assert_says(&error, &["step 5", "weight `conv."]);
    assert!(stored(&output).values().flatten().all(|value| value.is_finite()));
}

#[test]
fn mistakes_are_errors_before_the_first_step() {
    let folder = tempfile::tempdir().unwrap();
    let table = |name: &str, last_label: &str, width: usize| {
        let row = |label: &str| format!("{}{label}\n", "0.5,".repeat(width));
        let header: String = (0..width).map(|column| format!("x{column},")).collect();
        std::fs::write(folder.path().join(name), header + "label\n" + &row("0") + &row("2") + &row(last_label))
            .unwrap();
        Dataset::open(folder.path().join(name)).unwrap()
    };
    let good = Trainer::new(&calm()).data(&table("good.csv", "1", 243));
    assert_eq!(good.start(&cpu()).unwrap().iteration(), 0);
    let with = |solver| good.clone().solver(solver);
    let cases: [(Trainer, &[&str]); 16] = [
        (good.clone().data(&table("high.csv", "3", 243)), &["high.csv:4", "label is 3", "from 0 to 2"]),
        (good.clone().test_data(&table("low.csv", "-1", 243)), &["low.csv:4", "label is -1"]),
        (good.clone().data(&table("part.csv", "0.5", 243)), &["part.csv:4", "whole number"]),
        (good.clone().data(&table("wide.csv", "1", 7)), &["wide.csv gives `image` as 5x7", "5x3x9x9"]),
        (good.clone().test_data(&table("large.csv", "1", 3 * 121)), &["test", "layer `fc`"]),
        (good.clone().data(&Dataset::from_tensors(&tensors(pictures(4))[..1]).unwrap()), &["input `label`"]),
        (good.clone().output(folder.path().join("absent/m.sextant")), &["absent", "cannot write"]),
        (good.clone().output(folder.path()), &["is a folder"]),
        (good.clone().batch_size(0), &["batch size"]),
        (good.clone().early_stopping(2), &["early stopping needs test data"]),
        (good.clone().learning_rate(f64::NAN), &["learning rate", "NaN"]),
        (with(Solver::sgd(0.1).momentum(Schedule::linear(0.5, 1.5, 4))), &["momentum", "below 1"]),
        (with(Solver::sgd(0.1).epsilon(0.1)), &["SGD takes no epsilon"]),
        (with(Solver::adagrad(0.1).momentum(0.9)), &["AdaGrad takes no momentum"]),
        (with(Solver::adam(0.1).accumulate(0)), &["at least 1 batch"]),
        (Trainer::new(&Model::load("lenet").unwrap()), &["no loss"]),
    ];
    for (trainer, parts) in cases {
        assert_says(&trainer.start(&cpu()).expect_err(parts[0]), parts);
    }
}

#[test]
fn a_batch_norm_cannot_learn_from_one_value() {
    let mut net = Builder::new("lone");
    let (image, label) = (net.input("image", &[1, 3, 9, 9]), net.input("label", &[1]));
    let scores = net.add("fc", Linear::new(3), image);
    let scores = net.add("norm", BatchNorm::new(), scores);
    let loss = net.add("loss", CrossEntropyLoss::new(), [scores, label]);
    net.output("scores", scores);
    net.loss(loss, 1.0);
    let mut model = net.build().unwrap();
    let start = |model: &Model| Trainer::new(model).data(&dataset(pictures(4))).batch_size(1).start(&cpu());
    assert_says(&start(&model).unwrap_err(), &["`norm`", "1x3"]);

    let mut run = Trainer::new(&model).start(&cpu()).unwrap();
    assert_eq!([1, 2, 1, 2].map(|count| run.step(&tensors(pictures(count))).is_ok()), [false, true, false, true]);
    model.freeze("norm").unwrap();
    start(&model).unwrap();
}

#[test]
fn a_bad_batch_is_refused_and_changes_nothing() {
    let mut run = Trainer::new(&calm()).start(&cpu()).unwrap();
    let (pixels, _) = pictures(3);
    assert_says(&run.step(&tensors((pixels, vec![0.0, 7.0, 1.0]))).unwrap_err(), &["sample 1", "label is 7"]);
    assert_says(&run.step(&tensors(pictures(3))[..1]).unwrap_err(), &["`label` is missing"]);
    assert_says(&run.fit().unwrap_err(), &["no training data"]);
    assert_says(&run.save(tempfile::tempdir().unwrap().path().join("m.caffemodel")).unwrap_err(), &["NAME.sextant"]);
    run.step(&tensors(pictures(3))).unwrap();
    assert!(run.iteration() == 1 && run.loss().unwrap().unwrap().is_finite());
}
