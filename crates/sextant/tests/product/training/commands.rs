//! What `train` and `test` print, write and refuse.

use crate::command::{Outcome, Sandbox};

const TRAIN: &str = "train --solver solver.prototxt --output bands.sextant";

#[test]
fn a_solver_is_trained_and_its_model_is_tested() {
    let sandbox = Sandbox::for_training();
    let outcome = sandbox.run(&format!("{TRAIN} --json")).succeeded();
    let report = outcome.json();
    assert_eq!((&report["iterations"], &report["ending"]), (&40.into(), &"finished".into()));
    assert!(report["loss"].as_f64().unwrap() < 0.2 && report["accuracy"] == 1.0, "{report}");
    for word in ["of 40 iterations", " left", "loss ", "accuracy 100.00%", "rate 0.01", "samples/s"] {
        assert!(outcome.stderr.contains(word), "{word}: {}", outcome.stderr);
    }

    let test = sandbox.run("test bands.sextant --data test-images --json").succeeded().json();
    assert_eq!((&test["accuracy"], &test["count"], &test["skipped"]), (&1.0.into(), &23.into(), &0.into()));
    let text = sandbox.run("test bands.sextant --data test-images").succeeded().stdout;
    assert!(text.contains("accuracy 100.00%") && text.contains("23 samples"), "{text}");
}

#[test]
fn every_test_sample_counts_once_whatever_the_batch() {
    // The net names the brightest channel, and the last 2 of 7 photos are in the wrong folder.
    let sandbox = Sandbox::new();
    for (index, (class, channel)) in [(0, 0), (0, 0), (1, 1), (1, 1), (2, 2), (2, 0), (2, 1)].into_iter().enumerate() {
        sandbox.image(
            &format!("photos/{class}/{index}.png"),
            [6, 4],
            std::array::from_fn(|at| u8::from(at == channel) * 9),
        );
    }
    sandbox.write("photos/1/broken.png", "no picture");
    for batch in [1, 3, 7, 100] {
        let outcome = sandbox.run(&format!("test means.prototxt --data photos --batch-size {batch} --json"));
        let report = outcome.failed(0, "broken.png").json();
        assert_eq!((&report["count"], &report["skipped"]), (&7.into(), &1.into()), "{report}");
        assert!((report["accuracy"].as_f64().unwrap() - 5.0 / 7.0).abs() < 1e-6, "{report}");
    }
}

#[test]
fn a_classifier_is_fine_tuned_on_a_folder_with_a_new_head() {
    let sandbox = Sandbox::new();
    for shade in 0..12 {
        sandbox.image(&format!("photos/blue/{shade}.png"), [7, 5], [shade, 30, 250 - shade]);
        sandbox.image(&format!("photos/red/{shade}.png"), [5, 9], [250 - shade, 30, shade]);
    }
    sandbox.run("convert fc.prototxt five.sextant --random-weights").succeeded();
    let flags = "--resize 4x4 --mean 128 --scale 1/64 --epochs 30 --batch-size 4 --learning-rate 0.01";
    let command =
        format!("train five.sextant --train-data photos --test-data photos {flags} --output two.sextant --json");
    let report = sandbox.run(&command).succeeded().json();
    assert_eq!((&report["iterations"], &report["accuracy"]), (&180.into(), &1.0.into()), "{report}");
    let top = &sandbox.run("classify two.sextant photos/red/3.png --json").succeeded().json()[0]["top"];
    assert_eq!((top.as_array().unwrap().len(), &top[0]["label"]), (2, &"red".into()));
}

#[test]
fn a_table_is_trained_on_and_not_taken_for_the_log() {
    let sandbox = Sandbox::new();
    let layers = r#"input: "x" input_shape { dim: [1, 2] }
        layer { name: "fc" type: "InnerProduct" bottom: "x" top: "fc" inner_product_param { num_output: 2 } }"#;
    sandbox.write("net.prototxt", layers);
    let table = "a,kind,b\n".to_owned() + &"1,up,0\n0,down,1\n".repeat(10);
    sandbox.write("rows.csv", &table);
    let flags = "--train-data rows.csv --test-data rows.csv --label-column kind --max-iter 200 --learning-rate 0.05";
    let report = sandbox.run(&format!("train net.prototxt {flags} --output rows.sextant --json")).succeeded().json();
    assert_eq!(report["accuracy"], 1.0);
    assert_eq!(sandbox.read("rows.csv"), table);
    assert_eq!(sandbox.run("test rows.sextant --data rows.csv --label-column kind --json").json()["count"], 20);
}

#[test]
fn flags_outrank_the_solver() {
    let sandbox = Sandbox::for_training();
    let weights = |flags: &str| {
        sandbox.run(&format!("{TRAIN} --max-iter 3 {flags}")).succeeded();
        sandbox.weights("bands.sextant")
    };
    let own = weights("");
    assert!(own == weights("--seed 7"));
    for flags in ["--seed 0", "--learning-rate 0.01", "--batch-size 5", "--train-data test-images"] {
        assert!(own != weights(flags), "{flags}");
    }

    let data = "--train-data train-images --test-data test-images";
    let given = weights(data);
    sandbox.run(&format!("{TRAIN} --scale 2")).failed(1, "transform_param").failed(1, "net.prototxt:2");
    sandbox.replace("net.prototxt", "-images", "_lmdb");
    sandbox.run(TRAIN).failed(1, "train_lmdb").failed(1, "net.prototxt:3");
    assert!(given == weights(data));
}

#[test]
fn the_solvers_gpu_is_a_wish_and_a_named_device_is_not() {
    let sandbox = Sandbox::for_training();
    let train = |mode: &str, flags: &str, variable: &str| {
        sandbox.write("solver.prototxt", format!("{}solver_mode: {mode}", super::files::SOLVER));
        let mut command = sandbox.command(&format!("{TRAIN} --max-iter 1 --json {flags}"));
        command.env("SEXTANT_CUDA_LIBRARY", "/nonexistent").env("SEXTANT_OPENCL_LIBRARY", "/nonexistent");
        Outcome::of(command.env("SEXTANT_DEVICE", variable))
    };
    assert_eq!(train("GPU", "", "").failed(0, "the solver asks for a GPU").json()["device"], "cpu");
    assert_eq!(train("GPU device_id: 2", "", "").failed(0, "no GPU 2").json()["device"], "cpu");
    assert_eq!(train("CPU", "", "reference").succeeded().json()["device"], "reference");
    assert_eq!(train("GPU", "--device reference", "cpu").succeeded().json()["device"], "reference");
    train("CPU", "--device cuda", "").failed(1, "/nonexistent");
}

#[test]
fn training_stops_early_once_the_test_loss_stalls() {
    let sandbox = Sandbox::for_training();
    // The better that the net learns, the worse it does on these labels.
    let mut labels = std::fs::read(sandbox.path("test-labels")).unwrap();
    labels[8..].iter_mut().for_each(|label| *label = (*label + 1) % 3);
    sandbox.write("test-labels", labels);
    let report = sandbox.run(&format!("{TRAIN} --max-iter 500 --early-stopping 1 --json")).succeeded().json();
    assert!(report["ending"] == "stalled" && report["iterations"].as_u64().unwrap() < 100, "{report}");
}

#[test]
fn the_log_and_the_page_hold_the_run_and_keep_names_as_text() {
    let sandbox = Sandbox::for_training();
    sandbox.replace("net.prototxt", "name: \"bands\"\n", "name: \"<script>a</script>\"\n");
    let sum = r#"layer { type: "Reduction" bottom: "scores" top: "=1+1,\"<b>" }"#;
    sandbox.write("net.prototxt", sandbox.read("net.prototxt") + sum);
    let report = sandbox.run(&format!("{TRAIN} --json")).succeeded().json();

    let log = sandbox.log("bands");
    let iterations = |phase| sandbox.losses("bands", phase).into_iter().map(|row| row.0).collect::<Vec<_>>();
    assert_eq!(iterations("test"), [0, 10, 20, 30, 40]);
    assert_eq!(iterations("train"), [5, 10, 15, 20, 25, 30, 35, 40]);
    let last = log.iter().rfind(|row| row["phase"] == "train").unwrap();
    assert_eq!(last["loss"].parse::<f32>().unwrap(), report["loss"].as_f64().unwrap() as f32);
    assert_eq!((&*last["learning_rate"], &*last["epoch"]), ("0.005", "6.4"));
    assert!(last.contains_key("metric:=1+1,\"<b>"), "{last:?}");

    let page = sandbox.read("bands.curves.html");
    assert!(page.contains("&lt;script&gt;a") && page.contains("=1+1,&quot;&lt;b&gt;"), "{page}");
    assert!(page.contains("Trained for 40 iterations") && page.matches("<svg").count() == 5, "{page}");
    assert!(!["<script", "http:", "https:", "src=", "refresh"].iter().any(|text| page.contains(text)));
}

#[test]
fn a_fault_is_an_error_before_the_first_step_with_its_file_and_line() {
    for (file, old, new, place, cause) in [
        ("solver.prototxt", "base_lr", "base_rate", "solver.prototxt:2", "base_rate"),
        ("solver.prototxt", "\"step\"", "\"steep\"", "solver.prototxt:3", "steep"),
        ("solver.prototxt", "max_iter: 40", "max_iter: -4", "solver.prototxt:7", "max_iter"),
        ("net.prototxt", "num_output: 3", "num_output: 2", "-labels", "the label is 2"),
        ("net.prototxt", "kernel_size: 3", "kernel_size: 11", "net.prototxt:6", "`conv`"),
        ("net.prototxt", "crop_size: 8 m", "crop_size: 12 m", "train-images", "a crop of 12"),
        ("net.prototxt", "crop_size: 8 }", "crop_size: 7 }", "net.prototxt:11", "`scores`"),
    ] {
        let sandbox = Sandbox::for_training();
        sandbox.replace(file, old, new);
        let outcome = sandbox.run(&format!("{TRAIN} --json")).failed(1, place).failed(1, cause);
        assert!(outcome.json()["error"].is_string());
        assert!(!sandbox.path("bands.sextant").exists() && !sandbox.path("bands.log.csv").exists(), "{new}");
    }

    let sandbox = Sandbox::for_training();
    sandbox.image("a.png", [9, 9], [0; 3]);
    sandbox.write("list.txt", "a.png 0\n".repeat(400) + "a.png 3\n");
    sandbox.run(&format!("{TRAIN} --train-data list.txt --test-data list.txt")).failed(1, "list.txt:401");
    for (output, cause) in [("bands.caffemodel", ".sextant"), ("absent/bands.sextant", "absent")] {
        let outcome = sandbox.run(&format!("train --solver solver.prototxt --output {output}")).failed(1, cause);
        assert!(!outcome.stderr.contains("iterations"), "{}", outcome.stderr);
    }
    sandbox.run("train lenet --train-data unread --output bands.onnx").failed(1, "writes a .sextant");
    sandbox.run("test lenet --random-weights").failed(1, "(--data)");
}

#[test]
fn the_output_never_replaces_the_data() {
    let sandbox = Sandbox::for_training();
    for flag in ["--train-data", "--test-data"] {
        let command = format!("train --solver solver.prototxt {flag} test-images --output ./test-images");
        sandbox.run(&command).failed(1, "would replace the data");
    }
    sandbox.run(TRAIN).succeeded();
}

#[test]
fn a_model_of_any_channels_is_tested_as_it_was_trained() {
    let sandbox = Sandbox::for_training();
    sandbox.bands("train", [50, 2, 9, 9], 3);
    sandbox.bands("test", [23, 2, 9, 9], 3);
    let trained = sandbox.run(&format!("{TRAIN} --json")).succeeded().json();
    let tested = sandbox.run("test bands.sextant --data test-images --json").succeeded().json();
    let [trained, tested] = [&trained["tests"][0], &tested].map(|test| test["loss"].as_f64().unwrap());
    assert!((trained - tested).abs() < 1e-5, "{trained} {tested}");
}

#[test]
fn converting_a_training_net_tells_that_its_transform_is_lost() {
    let sandbox = Sandbox::for_training();
    sandbox.run(TRAIN).succeeded();
    let command = "convert net.prototxt copy.sextant --weights bands.sextant --shape data=10x1x8x8";
    sandbox.run(command).failed(0, "`transform_param` of `bands`");
}

#[test]
fn a_layer_that_its_stage_leaves_out_is_named_as_the_cause() {
    let sandbox = Sandbox::for_training();
    sandbox.replace("net.prototxt", "phase: TRAIN", "phase: TRAIN stage: 'first'");
    sandbox.run(TRAIN).failed(1, "left out by its `include`");
}

#[test]
fn random_inputs_are_indices_where_a_layer_needs_them() {
    let sandbox = Sandbox::new();
    let layers = r#"input: "words" input_shape { dim: [4, 5] }
        layer { name: "e" type: "Embed" bottom: "words" top: "e" embed_param { input_dim: 20 num_output: 3 } }"#;
    sandbox.write("words.prototxt", layers);
    for command in ["bench", "compare", "run --output out.npz"] {
        sandbox.run(&format!("{command} words.prototxt --random-weights")).succeeded();
    }
}

#[test]
fn a_database_of_targets_gives_its_data_to_a_top_called_label() {
    let sandbox = Sandbox::for_training();
    sandbox.write("db/data.mdb", include_bytes!("../../../../data/tests/sets/fixtures/floats_lmdb/data.mdb"));
    let layers = r#"layer { name: "x" type: "Data" top: "data" data_param { source: "db" batch_size: 2 backend: LMDB } }
        layer { name: "y" type: "Data" top: "label" data_param { source: "db" batch_size: 2 backend: LMDB } }
        layer { name: "same" type: "Scale" bottom: "data" top: "same" }
        layer { name: "loss" type: "EuclideanLoss" bottom: "same" bottom: "label" top: "loss" }"#;
    sandbox.write("net.prototxt", layers);
    sandbox.write("solver.prototxt", "net: 'net.prototxt' base_lr: 0.1 lr_policy: 'fixed' max_iter: 3");
    assert_eq!(sandbox.run(&format!("{TRAIN} --json")).succeeded().json()["loss"], 0.0);
    sandbox.run("caffe time -model net.prototxt -iterations 1").succeeded();
}

#[test]
fn wrong_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    for (arguments, expected) in [
        ("train --output a.sextant", "--solver"),
        ("train lenet --solver s --output a.sextant", "cannot be used with"),
        ("train --solver s", "--output"),
        ("train --solver s --output a.sextant --epochs 1 --max-iter 1", "cannot be used with"),
        ("train --solver s --output a.sextant --learning-rate -1", "above 0"),
        ("train --solver s --output a.sextant --batch-size 0", "from 1 up"),
        ("caffe", "device_query"),
        ("caffe train", "solver"),
        ("caffe train -solver s -weights w -snapshot s", "not both"),
        ("caffe train -solver s -sigint_effect halt", "snapshot"),
        ("caffe train -solver s -gpu first", "all"),
        ("caffe train -solvr s", "solver"),
        ("caffe test -model m", "weights"),
        ("caffe time -model m -phase DEPLOY", "TRAIN"),
    ] {
        assert_eq!(sandbox.run(arguments).failed(2, expected).stdout, "");
    }
}
