//! Single steps, against what `make_expected.py` wrote and against each other.

use std::path::Path;

use sextant::layers::{Add, BatchNorm, Conv, CrossEntropyLoss, Linear, Pool, Relu, SquaredErrorLoss, Tanh};
use sextant::{Builder, DeviceOptions, Filler, Learning, Precision, Schedule, Solver, Tensor, Trainer};
use sextant_testing::assert_close;

use crate::fixtures::{calm, cpu, dataset, devices, network, pictures, stored, tensors, weights};

#[test]
fn ten_steps_of_each_solver_match_pytorch_on_every_device() {
    let mut net = Builder::new("small");
    let (image, label) = (net.input("image", &[1, 2, 7, 6]), net.input("label", &[1]));
    let x = net.add("conv1", Conv::new(4, 3).pad(1).bias(false), image);
    let x = net.add("norm", BatchNorm::new(), x);
    let x = net.add("relu", Relu::new(), x);
    let x = net.add("pool", Pool::max(2), x);
    let x = net.add("conv2", Conv::new(7, 2), x);
    let x = net.add("tanh", Tanh::new(), x);
    let scores = net.add("fc", Linear::new(3), x);
    let loss = net.add("loss", CrossEntropyLoss::new(), [scores, label]);
    net.output("scores", scores);
    net.loss(loss, 1.0);
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/trainer/expected.safetensors");
    let (trainer, expected) = (Trainer::new(&net.build().unwrap()).weights(&file), stored(&file));
    let batch = |name: &str, shape: &[usize], step: usize| {
        Tensor::new(shape, expected[name].chunks(shape.iter().product()).nth(step % 2).unwrap().to_vec()).unwrap()
    };
    let solvers = [
        ("sgd", Solver::sgd(0.02).momentum(0.9)),
        ("nesterov", Solver::nesterov(0.02)),
        ("adagrad", Solver::adagrad(0.02).epsilon(1e-3)),
        ("adadelta", Solver::adadelta(0.02).epsilon(1e-3)),
        ("rmsprop", Solver::rmsprop(0.02).epsilon(1e-3)),
        ("adam", Solver::adam(0.02).epsilon(1e-3)),
        ("adamw", Solver::adamw(0.02).epsilon(1e-3)),
    ];
    for device in devices() {
        for (name, solver) in &solvers {
            let mut run = trainer.clone().solver(solver.clone().weight_decay(0.01)).start(&device).unwrap();
            let step = |step| {
                run.step(&[("image", batch("images", &[5, 2, 7, 6], step)), ("label", batch("labels", &[5], step))])?;
                run.loss().map(|loss| loss.unwrap() as f32)
            };
            let losses: Vec<f32> = (0..10).map(step).collect::<Result<_, _>>().unwrap();
            let found = weights(&run.model().unwrap());
            assert_eq!(found.len(), 9);
            for (key, values) in found.into_iter().chain([("losses".to_owned(), losses)]) {
                let key = format!("{name}/{key}");
                assert_close(&format!("{key} on {device:?}"), &values, &expected[&key], 1e-4);
            }
        }
    }
}

#[test]
fn accumulating_three_batches_equals_one_of_their_size() {
    let (solver, data) = (Solver::sgd(0.05).momentum(0.9).weight_decay(0.01), dataset(pictures(31)));
    let trainer = Trainer::new(&calm()).data(&data).iterations(6);
    for device in devices() {
        let whole = trainer.clone().solver(solver.clone()).batch_size(15).fit(&device).unwrap();
        let parts = trainer.clone().solver(solver.clone().accumulate(3)).batch_size(5).fit(&device).unwrap();
        let expected = weights(&whole.model);
        weights(&parts.model).iter().for_each(|(name, values)| assert_close(name, values, &expected[name], 1e-5));
        assert_close("loss", &[parts.loss.unwrap() as f32], &[whole.loss.unwrap() as f32], 1e-5);
    }
}

#[test]
fn single_steps_may_change_their_batch_size_and_accumulate() {
    let trained = |batches: usize| {
        let mut run = Trainer::new(&calm()).solver(Solver::adam(0.01).accumulate(batches)).start(&cpu()).unwrap();
        [6, 6, 4, 6].into_iter().for_each(|count| run.step(&tensors(pictures(count))).unwrap());
        weights(&run.model().unwrap())
    };
    let expected = trained(1);
    trained(2).iter().for_each(|(name, values)| assert_close(name, values, &expected[name], 1e-4));
}

#[test]
fn a_model_states_the_shapes_that_its_weights_were_drawn_for() {
    let trainer = Trainer::new(&network(20, false, CrossEntropyLoss::new())).data(&dataset(pictures(10)));
    let model = trainer.iterations(1).fit(&cpu()).unwrap().model;
    assert_eq!(model.input_shape("image").unwrap(), [5, 3, 9, 9]);
}

#[test]
fn a_rising_cosine_is_scaled_by_its_end() {
    let trainer = Trainer::new(&calm()).data(&dataset(pictures(10))).solver(Solver::sgd(Schedule::cosine(0.0, 0.5, 2)));
    let mut run = trainer.learning_rate(0.01).iterations(3).start(&cpu()).unwrap();
    run.fit().unwrap();
    assert_close("rate", &[run.history().progress.last().unwrap().learning_rate as f32], &[0.01], 1e-6);
}

#[test]
fn frozen_layers_keep_their_weights_and_statistics() {
    let mut model = network(9, true, CrossEntropyLoss::new());
    model.randomize_weights(3).unwrap();
    model.freeze("norm").unwrap();
    model.set_learning("conv.bias", Learning::new().rate_factor(0.0)).unwrap();
    let trainer = Trainer::new(&model).data(&dataset(pictures(20))).solver(Solver::adamw(0.01)).iterations(4);
    for device in devices() {
        let after = weights(&trainer.fit(&device).unwrap().model);
        let changed: Vec<_> = weights(&model).into_iter().filter(|(name, before)| after[name] != *before).collect();
        assert_eq!(changed.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["conv.weight", "fc.bias", "fc.weight"]);
    }
}

/// The output is `w x + w w x`, with the target 0 and x = 1. So the gradient is `2 (w + w²) (1 + 2 w)`.
#[test]
fn a_shared_weight_gets_the_gradients_of_both_uses_under_both_schedules() {
    let mut net = Builder::new("shared");
    let (x, y) = (net.input("x", &[1, 1]), net.input("y", &[1, 1]));
    let first = net.add("first", Linear::new(1).bias(false), x);
    let second = net.add("second", Linear::new(1).bias(false), first);
    let sum = net.add("sum", Add::new(), [first, second]);
    let loss = net.add("loss", SquaredErrorLoss::new(), [sum, y]);
    net.share("second", "first");
    net.set_learning("first", Learning::new().filler(Filler::constant(0.5)));
    net.output("sum", sum);
    net.loss(loss, 1.0);
    let solver = Solver::sgd(Schedule::constant(0.04).warm_up(2).then(3, 0.01)).momentum(Schedule::linear(0.5, 0.9, 2));
    let trainer = Trainer::new(&net.build().unwrap()).solver(solver);
    let (mut weight, mut velocity) = (0.5f32, 0.0);
    for (rate, momentum) in [(0.02, 0.5), (0.04, 0.7), (0.04, 0.9), (0.01, 0.9)] {
        velocity = momentum * velocity + rate * 2.0 * (weight + weight * weight) * (1.0 + 2.0 * weight);
        weight -= velocity;
    }
    let number = |value: f32| Tensor::new(&[1, 1], vec![value]).unwrap();
    for device in devices() {
        let mut run = trainer.start(&device).unwrap();
        (0..4).for_each(|_| run.step(&[("x", number(1.0)), ("y", number(0.0))]).unwrap());
        assert_close("the weight", &weights(&run.model().unwrap())["first.weight"], &[weight], 1e-5);
    }
}

/// The weights of a line that is fitted to one point, after each step.
fn fitted(precision: Precision, x: f32, rate: f64) -> Vec<Vec<f32>> {
    let mut net = Builder::new("line");
    let (input, target) = (net.input("x", &[1, 1]), net.input("y", &[1, 1]));
    let output = net.add("line", Linear::new(1).bias(false), input);
    let loss = net.add("loss", SquaredErrorLoss::new(), [output, target]);
    net.output("output", output);
    net.loss(loss, 1.0);
    let device = DeviceOptions::new().precision(precision).open("cpu").unwrap();
    let mut run = Trainer::new(&net.build().unwrap()).solver(Solver::sgd(rate).momentum(0.0)).start(&device).unwrap();
    let point = |value: f32| Tensor::new(&[1, 1], vec![value]).unwrap();
    let step = |_| {
        run.step(&[("x", point(x)), ("y", point(3.0 * x))]).unwrap();
        weights(&run.model().unwrap()).into_values().next().unwrap()
    };
    (0..20).map(step).collect()
}

#[test]
fn a_scaled_loss_gives_the_same_steps_and_skips_those_that_overflow() {
    let [plain, scaled] = [Precision::F32, Precision::F16].map(|precision| fitted(precision, 1.0, 0.1));
    assert_close("weights", &scaled.concat(), &plain.concat(), 1e-5);

    // The gradient is near 1e36, so it is finite only once the scale has been halved several times.
    let [plain, scaled] = [Precision::F32, Precision::F16].map(|precision| fitted(precision, 1e18, 1e-37));
    let skipped = scaled.iter().take_while(|weights| **weights == scaled[0]).count();
    assert!((2..12).contains(&skipped), "{scaled:?}");
    assert_close("weights", &scaled[skipped..].concat(), &plain[..20 - skipped].concat(), 1e-5);
}
