//! Training classifiers with the defaults.

use std::path::Path;

use sextant::{Dataset, Evaluator, Image, Model, Preprocessing, Trainer};

use crate::caffe::{COLOURS, NET};
use crate::fixtures::{assert_says, cpu, stored, weights, write_photos};

const BODY: &str = r#"
input: "data" input_shape { dim: [1, 3, 10, 10] }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
  convolution_param { num_output: 12 kernel_size: 3 } }
layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv" batch_norm_param { use_global_stats: true } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
"#;

const DENSE: &str = r#"
layer { name: "head" type: "InnerProduct" bottom: "conv" top: "head" inner_product_param { num_output: 5 } }
layer { name: "flat" type: "Reshape" bottom: "head" top: "flat" reshape_param { shape { dim: [-1, 5] } } }
layer { name: "prob" type: "Softmax" bottom: "flat" top: "prob" }
"#;

const POOLED: &str = r#"
layer { name: "side" type: "InnerProduct" bottom: "conv" top: "side" inner_product_param { num_output: 5 } }
layer { name: "head" type: "Convolution" bottom: "conv" top: "head" convolution_param { num_output: 5 kernel_size: 1 } }
layer { name: "last" type: "ReLU" bottom: "head" top: "head" }
layer { name: "pool" type: "Pooling" bottom: "head" top: "pool" pooling_param { pool: AVE global_pooling: true } }
layer { name: "prob" type: "Softmax" bottom: "pool" top: "prob" }
"#;

fn load(folder: &Path, text: &str) -> Model {
    std::fs::write(folder.join("net.prototxt"), text).unwrap();
    Model::load(folder.join("net.prototxt")).unwrap()
}

fn with_weights(folder: &Path, head: &str) -> Model {
    let mut model = load(folder, &format!("{BODY}{head}"));
    model.randomize_weights(1).unwrap();
    model.set_preprocessing(Preprocessing::new().mean(&[120.0]).scale(0.02));
    model
}

fn photos(folder: &Path, classes: &[(&str, usize)], each: usize) -> Dataset {
    write_photos(folder, classes, each);
    Dataset::open(folder).unwrap()
}

#[test]
fn any_classifier_learns_new_classes() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, output) = (folder.path(), folder.path().join("m.sextant"));
    let (data, reds) = (photos(&folder.join("all"), &COLOURS, 12), photos(&folder.join("reds"), &COLOURS[2..], 5));
    let models: [&dyn Fn() -> Model; 4] = [
        &|| with_weights(folder, DENSE),
        &|| with_weights(folder, POOLED),
        &|| load(folder, &format!("{BODY}{DENSE}")),
        &|| load(folder, &NET.replace("num_output: 3", "num_output: 10")),
    ];
    for (case, model) in models.iter().enumerate() {
        let outcome = Trainer::fine_tune(&model()).data(&data).output(&output).fit(&cpu()).unwrap();
        assert_eq!((outcome.tests[0].count, outcome.accuracy()), (6, Some(1.0)), "case {case}");
        let tuned = Model::load(&output).unwrap();
        assert_eq!(tuned.inputs().collect::<Vec<_>>(), ["data"]);
        let top = tuned.on(&cpu()).classify(&Image::open(folder.join("all/green/1.png")).unwrap(), 9).unwrap();
        assert_eq!((top.len(), top[0].label.as_deref()), (3, Some("green")), "case {case}");
        assert_eq!(Evaluator::new(&tuned).data(&reds).run(&cpu()).unwrap().accuracy, Some(1.0), "case {case}");
    }
}

#[test]
fn a_new_head_starts_out_right_and_a_known_one_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let data = photos(&folder.path().join("all"), &COLOURS, 4);
    let start =
        |model: &Model| Trainer::fine_tune(model).data(&data).test_data(&data).iterations(0).fit(&cpu()).unwrap();
    let model = with_weights(folder.path(), POOLED);
    let first = start(&model);
    let (before, after) = (weights(&model), weights(&first.model));
    assert_eq!((first.accuracy(), after["side.bias"].len(), after["head.bias"].len()), (Some(1.0), 3, 3));
    assert!(before["conv.weight"] == after["conv.weight"]);

    let mut swapped = first.model;
    swapped.set_labels(["blue", "red", "green"]);
    let second = start(&swapped);
    assert!(weights(&second.model) == after && second.model.labels() == swapped.labels());
    assert_eq!(second.accuracy(), Some(1.0 / 3.0));
}

#[test]
fn a_higher_total_gives_what_one_run_gives() {
    let folder = tempfile::tempdir().unwrap();
    let [whole, parts] = ["whole.sextant", "parts.sextant"].map(|name| folder.path().join(name));
    let data = photos(&folder.path().join("all"), &COLOURS, 12);
    let trainer = Trainer::fine_tune(&with_weights(folder.path(), POOLED)).data(&data).iterations(20);
    trainer.clone().output(&whole).fit(&cpu()).unwrap();
    trainer.clone().iterations(7).output(&parts).fit(&cpu()).unwrap();
    let resumed = trainer.output(&parts).resume(true);
    resumed.fit(&cpu()).unwrap();
    assert!(stored(&whole) == stored(&parts));
    let others = photos(&folder.path().join("others"), &[("a", 0), ("b", 1), ("c", 2)], 12);
    assert_says(&resumed.data(&others).start(&cpu()).unwrap_err(), &["other classes"]);
}

#[test]
fn what_cannot_be_fine_tuned_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let (all, one) =
        (photos(&folder.path().join("all"), &COLOURS, 2), photos(&folder.path().join("one"), &COLOURS[..1], 2));
    std::fs::write(folder.path().join("list.txt"), "all/red/0.png 0\nall/blue/0.png 1\nall/blue/1.png 255\n").unwrap();
    let stray = Dataset::open(folder.path().join("list.txt")).unwrap();
    let squashed = format!(r#"{DENSE} layer {{ name: "squash" type: "TanH" bottom: "prob" top: "squash" }}"#);
    let cases = [(DENSE, &one, "only one class"), (DENSE, &stray, "list.txt:3"), (&squashed, &all, "no classifier")];
    for (head, data, message) in cases {
        assert_says(
            &Trainer::fine_tune(&with_weights(folder.path(), head)).data(data).start(&cpu()).unwrap_err(),
            &[message],
        );
    }
}
