//! Tests during and after training, and what follows from them.

use sextant::layers::{CrossEntropyLoss, Formula, Linear};
use sextant::{Builder, Ending, Evaluator, Model, Solver, Trainer};
use sextant_testing::{assert_close, shared_data};

use crate::fixtures::{CLASSES, calm, cpu, dataset, devices, network, pictures, tensors, weights};

#[test]
fn every_sample_counts_once_whatever_the_batch_size() {
    let class_weights = [1.0, 0.2, 3.0];
    let mut model = network(9, false, CrossEntropyLoss::new().ignore_label(9).class_weights(class_weights));
    model.randomize_weights(2).unwrap();
    let (pixels, mut labels) = pictures(23);
    [0, 1, 2, 3, 4, 8, 21].into_iter().for_each(|index| labels[index] = 9.0);
    let samples = (pixels, labels.clone());

    let scores = model.on(&cpu()).run(&tensors(samples.clone())[..1]).unwrap();
    let rows = scores["scores"].values::<f32>().unwrap().chunks(CLASSES).zip(labels);
    let (mut loss, mut weight, mut right) = (0.0, 0.0, 0.0);
    for (row, label) in rows.filter(|&(_, label)| label != 9.0).map(|(row, label)| (row, label as usize)) {
        loss += class_weights[label] * (row.iter().map(|score| score.exp()).sum::<f32>().ln() - row[label]);
        weight += class_weights[label];
        right += f64::from(row.iter().all(|&score| score <= row[label]));
    }
    assert!(right > 0.0 && right < 16.0);

    let data = dataset(samples);
    for device in devices() {
        let in_training = Trainer::new(&model).data(&data).test_data(&data).iterations(0).fit(&device).unwrap();
        let alone = [5, 23, 40].map(|size| Evaluator::new(&model).data(&data).batch_size(size).run(&device).unwrap());
        for found in alone.iter().chain([&in_training.tests[0]]) {
            assert_eq!((found.count, found.accuracy), (23, Some(right / 16.0)), "{device:?}");
            assert_close("loss", &[found.loss.unwrap() as f32], &[loss / weight], 1e-5);
        }
    }
}

#[test]
fn a_loss_of_many_values_is_reported_as_their_sum_in_training_and_in_tests() {
    let mut net = Builder::new("two");
    let (image, label) = (net.input("image", &[5, 3, 9, 9]), net.input("label", &[5]));
    let scores = net.add("fc", Linear::new(CLASSES), image);
    let loss = net.add("loss", CrossEntropyLoss::new(), [scores, label]);
    let squares = net.add("squares", Formula::new(|_, [x]| x * x), scores);
    net.output("scores", scores);
    net.loss(loss, 1.0);
    net.loss(squares, 0.1);
    let data = dataset(pictures(5));
    let trainer = Trainer::new(&net.build().unwrap()).data(&data).test_data(&data).solver(Solver::sgd(0.0));
    let mut run = trainer.iterations(1).start(&cpu()).unwrap();
    let (outcome, progress) = (run.fit().unwrap(), &run.history().progress[0]);
    for metrics in [&progress.metrics, &outcome.tests[0].metrics] {
        let sum: f64 = metrics.iter().map(|metric| metric.value * metric.loss_weight).sum();
        assert_close("the weighted losses", &[sum as f32], &[progress.loss as f32], 1e-5);
    }
}

#[test]
fn early_stopping_ends_a_run_and_the_best_weights_are_kept() {
    let (pixels, mut labels) = pictures(30);
    // Learning the training data helps on these at first, and then being sure of it hurts.
    labels[..9].rotate_left(1);
    let (folder, test) = (tempfile::tempdir().unwrap(), dataset((pixels, labels)));
    let output = folder.path().join("m.sextant");
    let plain = Trainer::new(&calm()).data(&dataset(pictures(45))).solver(Solver::adam(0.003));
    let watched = plain.clone().test_data(&test).test_interval(4).early_stopping(2).keep_best(true);
    let mut run = watched.iterations(1000).output(&output).start(&cpu()).unwrap();
    let outcome = run.fit().unwrap();
    let best = run.history().tests.iter().min_by(|a, b| a.loss.partial_cmp(&b.loss).unwrap()).unwrap();
    assert!(best.iteration > 4, "{:?}", run.history().tests);
    assert_eq!((outcome.ending, outcome.iterations), (Ending::Stalled, best.iteration + 3 * 4));
    assert_eq!((outcome.best_iteration, &outcome.tests[0]), (Some(best.iteration), best));
    let expected = weights(&plain.iterations(best.iteration).fit(&cpu()).unwrap().model);
    assert!(weights(&outcome.model) == expected && weights(&Model::load(&output).unwrap()) == expected);
}

#[test]
fn a_deploy_net_scores_what_opencv_scores() {
    let Some((net, images)) = shared_data("caffe/models/lenet.prototxt").zip(shared_data("mnist")) else { return };
    let mut model = Model::load(net).unwrap();
    model.set_preprocessing(sextant::Preprocessing::new().scale(1.0 / 256.0));
    let data = sextant::Dataset::open(images.join("t10k-images-idx3-ubyte.gz")).unwrap();
    let found = Evaluator::new(&model).data(&data).batch_size(96).run(&cpu()).unwrap();
    assert_eq!((found.count, found.accuracy), (10_000, Some(0.9914)));
    assert!(found.top5 > found.accuracy);
}
