//! The `caffe` tool's flags, log and snapshots.

use std::fs;

use crate::command::{Outcome, Sandbox, numbers};

/// The log's lines without glog's prefix, which each must have.
fn messages(outcome: &Outcome) -> Vec<&str> {
    let message = |line| {
        let (prefix, message) = str::split_once(line, "] ").unwrap_or_else(|| panic!("{line}"));
        let form: String =
            prefix.chars().skip(1).map(|letter| if letter.is_ascii_digit() { '0' } else { letter }).collect();
        assert!(form.starts_with("0000 00:00:00.000000 ") && prefix.split_whitespace().count() == 4, "{line}");
        message
    };
    outcome.stderr.lines().map(message).collect()
}

#[track_caller]
fn assert_in_order(outcome: &Outcome, starts: &[&str]) {
    let mut messages = messages(outcome).into_iter();
    for start in starts {
        assert!(messages.any(|message| message.trim_start().starts_with(start)), "{start}: {}", outcome.stderr);
    }
}

#[test]
fn train_logs_as_caffe_does_and_test_scores_its_snapshot() {
    let sandbox = Sandbox::for_training();
    let glog = "-logtostderr --log_dir logs -v 2 -minloglevel=0 --nocolorlogtostderr";
    let outcome = sandbox.run(&format!("caffe train {glog} -solver solver.prototxt")).succeeded();
    let starts = [
        "Solving bands",
        "Iteration 0, Testing net (#0)",
        "Test net output #0: accuracy = ",
        "Iteration 20, loss = 0.",
        "Train net output #0: loss = 0.",
        "Iteration 20, lr = 0.01",
        "Snapshotting to binary proto file bands_iter_40.caffemodel",
        "Snapshotting solver state to binary proto file bands_iter_40.solverstate",
        "Optimization Done.",
    ];
    assert_in_order(&outcome, &starts);
    assert_in_order(&outcome, &["Iteration 40, Testing net (#0)", "Test net output #0: accuracy = 1"]);
    assert!(outcome.stderr.contains(" (* 1 = ") && outcome.stdout.is_empty());
    assert_eq!(sandbox.losses("bands", "test").len(), 5);

    let test = "caffe test --model=net.prototxt -weights=bands_iter_40.caffemodel -iterations 2 --json";
    let outcome = sandbox.run(test).succeeded();
    assert_in_order(&outcome, &["Use CPU.", "Running for 2 iterations.", "Loss: ", "accuracy = 1", "loss = "]);
    assert_eq!((&outcome.json()["accuracy"], &outcome.json()["count"]), (&1.0.into(), &20.into()));
}

#[test]
fn a_solverstate_resumes_to_the_same_bits() {
    let sandbox = Sandbox::for_training();
    sandbox.replace("solver.prototxt", "max_iter: 40", "max_iter: 20 snapshot: 7");
    sandbox.run("caffe train --solver solver.prototxt").succeeded();
    let last = sandbox.path("bands_iter_20.caffemodel");
    let (whole, losses) = (fs::read(&last).unwrap(), sandbox.losses("bands", "train"));
    fs::remove_file(&last).unwrap();

    let outcome = sandbox.run("caffe -snapshot bands_iter_7.solverstate train -solver=solver.prototxt").succeeded();
    assert_in_order(&outcome, &["Resuming from bands_iter_7.solverstate", "Iteration 10, loss = "]);
    assert!(fs::read(&last).unwrap() == whole && !outcome.stderr.contains("Iteration 5,"));
    assert_eq!(sandbox.losses("bands", "train"), losses);
}

#[test]
fn of_several_weights_the_last_prevails() {
    let sandbox = Sandbox::for_training();
    sandbox.replace("solver.prototxt", "max_iter: 40", "max_iter: 40 snapshot: 1");
    sandbox.run("caffe train -solver solver.prototxt").succeeded();
    let (early, late) = ("bands_iter_1.caffemodel", "bands_iter_40.caffemodel");
    let loss = |weights: &str| {
        let arguments = format!("caffe test -model net.prototxt -iterations 3 --json -weights {weights}");
        sandbox.run(&arguments).succeeded().json()["loss"].as_f64().unwrap()
    };
    assert!(loss(late) < loss(early) && loss(&format!("{early},{late}")) == loss(late));

    sandbox.replace("solver.prototxt", "max_iter: 40 snapshot: 1", "max_iter: 1");
    sandbox.replace("solver.prototxt", "\"bands\"", "\"tuned\"");
    sandbox.run(&format!("caffe train -solver solver.prototxt -weights {early},{late}")).succeeded();
    assert!(sandbox.losses("tuned", "test")[0].1.parse::<f64>().unwrap() < loss(early) / 2.0);
}

#[test]
fn levels_and_stages_choose_layers() {
    let sandbox = Sandbox::for_training();
    let extra = r#"layer { name: "extra" type: "HingeLoss" bottom: "scores" bottom: "label" top: "extra"
                           include { stage: "a" stage: "b" min_level: 2 } }"#;
    sandbox.write("net.prototxt", sandbox.read("net.prototxt") + extra);
    let test = "test -model net.prototxt -weights bands_iter_40.caffemodel";
    for action in ["train -solver solver.prototxt", test, "time -model net.prototxt"] {
        for (flags, is_there) in [("-stage a,b -level -1", false), ("-stage a,b -level 2", true)] {
            let outcome = sandbox.run(&format!("caffe {action} -iterations 1 {flags}")).succeeded();
            assert_eq!(outcome.stderr.contains("extra"), is_there, "{action} {flags}: {}", outcome.stderr);
        }
    }
}

#[test]
fn time_gives_each_layer_its_share_with_or_without_data() {
    let sandbox = Sandbox::for_training();
    let time = |flags: &str| sandbox.run(&format!("caffe time -iterations 2 --json -model {flags}")).succeeded();
    let outcome = time("net.prototxt");
    let starts = ["Testing for 2 iterations.", "conv\tforward: ", "conv\tbackward: ", "Average Forward pass: "];
    assert_in_order(&outcome, &starts);
    for (outcome, name) in [(outcome, "conv"), (time("fc.prototxt"), "fc")] {
        let report = outcome.json();
        let layer = report["layers"].as_array().unwrap().iter().find(|layer| layer["name"] == name).unwrap();
        for way in ["forward_ms", "backward_ms"] {
            let (sum, all) = (numbers(&report["layers"], way).iter().sum::<f32>(), report[way].as_f64().unwrap());
            assert!(layer[way].as_f64().unwrap() > 0.0 && f64::from(sum) <= 1.001 * all, "{report}");
        }
    }
    assert!(time("net.prototxt -phase TEST").stderr.contains("accuracy\tforward"));
    assert_eq!(time("means.prototxt").failed(0, "only the forward pass").json()["backward_ms"], 0.0);

    sandbox.replace("net.prototxt", "crop_size: 8", "");
    assert!(!time("net.prototxt").stderr.contains("taken to be"));
    sandbox.replace("net.prototxt", "train-images", "cifar10_train_lmdb");
    time("net.prototxt").failed(0, "taken to be 3x32x32");
    assert!(!time("net.prototxt --shape data=2x1x5x5").stderr.contains("taken to be"));
}

#[test]
fn a_gpu_that_is_named_never_falls_back_and_several_point_to_mpi() {
    let sandbox = Sandbox::for_training();
    sandbox.run("caffe train -solver solver.prototxt -gpu 0,1").failed(1, "MPI").failed(1, "one device");
    for action in ["train -solver solver.prototxt", "time -model net.prototxt", "device_query"] {
        sandbox.run(&format!("caffe {action} -gpu 99")).failed(1, "there is no GPU 99");
    }
    let outcome = Outcome::of(sandbox.command("caffe time -model fc.prototxt --json").env_remove("SEXTANT_DEVICE"));
    assert_eq!(outcome.succeeded().json()["device"], "cpu");
    let outcome = sandbox.run("--json caffe device_query --device cpu").succeeded();
    assert_in_order(&outcome, &["Device id: ", "Name: "]);
    assert_eq!((&outcome.json()[0]["id"], &outcome.json()[0]["usable"]), (&"cpu".into(), &true.into()));
}
