//! Caffe's solvers and training nets.

use std::path::{Path, PathBuf};

use sextant::{Dataset, Evaluator, Image, Model, Trainer};
use sextant_formats::caffe;
use sextant_testing::{is_full, shared_data};
use tempfile::TempDir;

use crate::fixtures::{assert_says, cpu, stopped_at, weights, write_photos};

pub const NET: &str = r#"
layer { name: "data" type: "ImageData" top: "data" top: "label" include { phase: TRAIN }
  transform_param { crop_size: 9 mirror: true mean_value: [100, 110, 120] scale: 0.02 }
  image_data_param { source: "list.txt" batch_size: 5 new_height: 12 new_width: 12 shuffle: true } }
layer { name: "data" type: "ImageData" top: "data" top: "label" include { phase: TEST }
  transform_param { crop_size: 9 mean_value: [100, 110, 120] scale: 0.02 }
  image_data_param { source: "list.txt" batch_size: 4 new_height: 12 new_width: 12 } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
  convolution_param { num_output: 6 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "drop" type: "Dropout" bottom: "conv" top: "conv" dropout_param { dropout_ratio: 0.1 } }
layer { name: "side" type: "InnerProduct" bottom: "conv" top: "side" include { phase: TRAIN }
  inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
layer { name: "side_loss" type: "SoftmaxWithLoss" bottom: "side" bottom: "label" top: "side_loss" loss_weight: 0.3
  include { phase: TRAIN } }
layer { name: "fc" type: "InnerProduct" bottom: "conv" top: "fc"
  inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
layer { name: "right" type: "Accuracy" bottom: "fc" bottom: "label" top: "right" top: "each" include { phase: TEST } }
"#;

const SOLVER: &str = r#"net: "net.prototxt" base_lr: 0.01 momentum: 0.9 lr_policy: "poly" power: 1 max_iter: 20
iter_size: 2 test_iter: 100 test_interval: 10 snapshot: 7 random_seed: 3
"#;

pub const COLOURS: [(&str, usize); 3] = [("blue", 2), ("green", 1), ("red", 0)];

/// A folder with `photos`, a list of them, the net and this solver.
fn project(solver: &str) -> (TempDir, Trainer) {
    let folder = tempfile::tempdir().unwrap();
    write_photos(&folder.path().join("photos"), &COLOURS, 7);
    let line = |index: usize| format!("photos/{}/{}.png {}\n", COLOURS[index % 3].0, index / 3, index % 3);
    for (name, text) in
        [("list.txt", &*(0..21).map(line).collect::<String>()), ("net.prototxt", NET), ("s.prototxt", solver)]
    {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let trainer = Trainer::from_solver(folder.path().join("s.prototxt")).unwrap();
    (folder, trainer)
}

#[test]
fn the_saved_model_classifies_at_once() {
    let (folder, trainer) = project(SOLVER);
    let (output, photos) = (folder.path().join("m.sextant"), Dataset::open(folder.path().join("photos")).unwrap());
    let outcome = trainer.data(&photos).test_data(&photos).output(&output).fit(&cpu()).unwrap();
    let names: Vec<_> = outcome.tests[0].metrics.iter().map(|metric| metric.name.as_str()).collect();
    assert_eq!(names, ["loss", "right", "each[0]", "each[1]", "each[2]"]);

    let model = Model::load(&output).unwrap();
    assert_eq!((model.inputs().collect::<Vec<_>>(), model.outputs().collect::<Vec<_>>()), (vec!["data"], vec!["fc"]));
    for (name, _) in COLOURS {
        let photo = Image::open(folder.path().join(format!("photos/{name}/3.png"))).unwrap();
        assert_eq!(model.on(&cpu()).classify(&photo, 1).unwrap()[0].label.as_deref(), Some(name));
    }
    let again = Evaluator::new(&model).data(&photos).run(&cpu()).unwrap();
    assert_eq!((again.count, again.accuracy), (21, outcome.accuracy()));
    assert!((again.loss.unwrap() - outcome.tests[0].loss.unwrap()).abs() < 1e-6);
}

#[test]
fn snapshots_and_checkpoints_resume_to_the_same_bits() {
    let (folder, trainer) = project(SOLVER);
    let path = |name: &str| folder.path().join(name);
    let expected = weights(&trainer.clone().snapshots(true).fit(&cpu()).unwrap().model);
    assert!(["7", "14", "20"].iter().all(|step| path(&format!("s_iter_{step}.caffemodel")).is_file()));
    trainer.clone().iterations(7).output(path("m.sextant")).fit(&cpu()).unwrap();

    // Caffe's own states do not say where the data stood.
    let mut net = caffe::solver::read_solver(&path("s.prototxt")).unwrap().train.model;
    caffe::load_weights(&mut net, &path("s_iter_14.caffemodel")).unwrap();
    let state = caffe::read_state(&path("s_iter_14.solverstate"), &net).unwrap();
    caffe::write_state(&path("bare.solverstate"), &net, &caffe::SolverState { extra: None, ..state }).unwrap();

    for from in ["s_iter_7.solverstate", "bare.solverstate", "m.sextant"] {
        assert!(weights(&trainer.clone().resume_from(path(from)).fit(&cpu()).unwrap().model) == expected, "{from}");
    }
    let other = trainer.clone().solver(sextant::Solver::adam(0.1)).resume_from(path("bare.solverstate"));
    assert_says(&other.start(&cpu()).unwrap_err(), &["bare.solverstate", "another kind of solver"]);
    stopped_at(&trainer.snapshots(true), &cpu(), 3);
    assert!(path("s_iter_3.solverstate").is_file());
}

#[test]
fn each_test_net_scores_its_own_batches() {
    let (folder, trainer) = project(&format!("{SOLVER} test_iter: 2 warmup_iter: 4 warmup_start_lr: 0.002 display: 1"));
    let mut run = trainer.iterations(12).snapshots(true).start(&cpu()).unwrap();
    let outcome = run.fit().unwrap();
    let tests: Vec<_> = run.history().tests.iter().map(|test| (test.iteration, test.net, test.count)).collect();
    assert_eq!(tests, [(0, 0, 21), (0, 1, 8), (10, 0, 21), (10, 1, 8), (12, 0, 21), (12, 1, 8)]);
    assert!((run.history().progress[0].learning_rate - 0.004).abs() < 1e-12);

    let mut model = Model::load(folder.path().join("net.prototxt")).unwrap();
    model.load_weights(folder.path().join("s_iter_12.caffemodel")).unwrap();
    assert_eq!(Evaluator::new(&model).batches(2).run(&cpu()).unwrap().metrics, outcome.tests[1].metrics);

    // The net's `transform_param` also holds for other data, and when the net is fine-tuned.
    let list = Dataset::open(folder.path().join("list.txt")).unwrap();
    assert_eq!(Evaluator::new(&model).data(&list).run(&cpu()).unwrap().loss, outcome.tests[0].loss);
    let mut tuning = Trainer::fine_tune(&model).data(&list).start(&cpu()).unwrap();
    assert_eq!(tuning.model().unwrap().preprocessing(), outcome.model.preprocessing());
    assert_eq!(tuning.samples_per_iteration(), 5);
}

#[test]
fn a_wrong_label_names_its_line_and_that_of_the_loss() {
    let (folder, trainer) = project(SOLVER);
    std::fs::write(folder.path().join("list.txt"), "photos/red/0.png 1\nphotos/red/1.png 3\n").unwrap();
    assert_says(&trainer.start(&cpu()).unwrap_err(), &["list.txt:2", "net.prototxt:18", "3 classes"]);
}

#[test]
fn a_missing_source_names_the_command_that_can_replace_it() {
    let (folder, trainer) = project(SOLVER);
    std::fs::remove_file(folder.path().join("list.txt")).unwrap();
    let error = trainer.start(&cpu()).unwrap_err();
    assert_says(&error, &["cannot find `list.txt`", "a data set to `Trainer::data`"]);
}

#[test]
fn dummy_data_is_drawn_anew_for_each_batch() {
    let (_folder, trainer) = project(
        r#"base_lr: 0.1 lr_policy: "fixed" max_iter: 200 net_param {
        layer { name: "x" type: "DummyData" top: "x"
          dummy_data_param { shape { dim: [2, 3] } data_filler { type: "gaussian" } } }
        layer { name: "copy" type: "InnerProduct" bottom: "x" top: "copy" inner_product_param { num_output: 3 } }
        layer { name: "loss" type: "EuclideanLoss" bottom: "copy" bottom: "x" top: "loss" } }"#,
    );
    // Two samples alone would not settle three columns.
    let learned = &weights(&trainer.fit(&cpu()).unwrap().model)["copy.weight"];
    sextant_testing::assert_close("identity", learned, &[1., 0., 0., 0., 1., 0., 0., 0., 1.], 1e-3);
}

fn solver_for(net: &Path, folder: &Path) -> PathBuf {
    let text = format!("net: {net:?} base_lr: 0.001 lr_policy: \"fixed\" max_iter: 9 test_iter: 9 test_interval: 9");
    std::fs::write(folder.join("s.prototxt"), text).unwrap();
    folder.join("s.prototxt")
}

#[test]
fn published_training_nets_take_steps() {
    let Some(nets) = shared_data("caffe/nets") else { return };
    let folder = tempfile::tempdir().unwrap();
    let photos = folder.path().join("photos");
    for (name, shade) in [("dark", 40), ("light", 200)] {
        std::fs::create_dir_all(photos.join(name)).unwrap();
        Image::from_rgb(32, 32, vec![shade; 3072]).unwrap().save(photos.join(name).join("0.png")).unwrap();
    }
    let photos = Dataset::open(photos).unwrap();
    let cases = [("cifar10_quick_train_test", 10), ("nin_train_val", 1000), ("squeezenet_v1.1_train_val", 1000)];
    for (name, classes) in cases {
        let solver = solver_for(&nets.join(format!("{name}.prototxt")), folder.path());
        let outcome =
            Trainer::from_solver(solver).unwrap().data(&photos).batch_size(2).iterations(2).fit(&cpu()).unwrap();
        let loss = outcome.loss.unwrap();
        assert!((loss - f64::from(classes).ln()).abs() < 1.0, "{name} has a loss of {loss}");
        assert_eq!(outcome.model.labels().len(), classes as usize);
    }
}

#[test]
fn lenet_learns_mnist() {
    let Some((solver, mnist)) = shared_data("caffe/nets/lenet_solver.prototxt").zip(shared_data("mnist")) else {
        return;
    };
    let [train, test] =
        ["train", "t10k"].map(|it| Dataset::open(mnist.join(format!("{it}-images-idx3-ubyte.gz"))).unwrap());
    let trainer = Trainer::from_solver(solver).unwrap().data(&train).test_data(&test).test_interval(0);
    let (seeds, iterations, least) = if is_full() { (3, 10_000, 0.99) } else { (1, 100, 0.88) };
    let accuracy = |seed| trainer.clone().seed(seed).iterations(iterations).fit(&cpu()).unwrap().accuracy().unwrap();
    let accuracies: Vec<f64> = (0..seeds).map(accuracy).collect();
    assert!(accuracies.iter().sum::<f64>() >= least * seeds as f64, "{accuracies:?}");
}
