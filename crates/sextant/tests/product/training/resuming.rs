//! A run that is stopped, killed or spoiled loses nothing.

use std::process::Stdio;
use std::time::{Duration, Instant};

use super::files::draws;
use crate::command::Sandbox;

const TRAIN: &str = "train --solver solver.prototxt --json --output";

#[test]
fn seven_steps_and_thirteen_resumed_are_twenty() {
    for method in ["", "type: \"Adam\" iter_size: 2"] {
        let sandbox = Sandbox::for_training();
        sandbox.write("solver.prototxt", sandbox.read("solver.prototxt") + method);
        let whole = sandbox.run(&format!("{TRAIN} whole.sextant --max-iter 20")).succeeded().json();
        assert_eq!(sandbox.run(&format!("{TRAIN} parts.sextant --max-iter 7")).succeeded().json()["iterations"], 7);
        assert!(sandbox.weights("parts.sextant") != sandbox.weights("whole.sextant"));
        let parts = sandbox.run(&format!("{TRAIN} parts.sextant --max-iter 20 --resume")).succeeded().json();
        assert!(sandbox.weights("parts.sextant") == sandbox.weights("whole.sextant"), "{method}");
        assert_eq!(parts, whole);
        assert_eq!(sandbox.losses("parts", "train"), sandbox.losses("whole", "train"));
        assert_eq!(sandbox.losses("parts", "test"), sandbox.losses("whole", "test"));
    }
}

#[test]
fn resuming_needs_a_checkpoint_and_mends_the_log() {
    let sandbox = Sandbox::for_training();
    sandbox.run(&format!("{TRAIN} bands.sextant --resume")).failed(1, "bands.sextant");
    sandbox.run(&format!("{TRAIN} bands.sextant")).succeeded();
    let (log, rows, weights) = (sandbox.read("bands.log.csv"), sandbox.log("bands"), sandbox.weights("bands.sextant"));
    for damaged in [format!("{log}45,train,7.2,0"), log[..log.len() / 2].to_owned(), String::new()] {
        sandbox.write("bands.log.csv", damaged);
        assert_eq!(sandbox.run(&format!("{TRAIN} bands.sextant --resume")).succeeded().json()["iterations"], 40);
        assert_eq!(sandbox.log("bands"), rows);
        assert!(sandbox.weights("bands.sextant") == weights);
    }
}

#[test]
fn a_run_that_is_killed_again_and_again_ends_with_the_same_bits() {
    let sandbox = Sandbox::for_training();
    sandbox.replace("solver.prototxt", "stepsize: 15", "stepsize: 500");
    let saved = || std::fs::read(sandbox.path("killed.sextant")).unwrap();
    sandbox.run(&format!("{TRAIN} killed.sextant --max-iter 5")).succeeded();

    // Most of each process's time goes on saving, so most kills come in the middle of a save.
    let (mut draw, resume) = (draws(1), format!("{TRAIN} killed.sextant --resume --checkpoint-interval 1 --max-iter"));
    for kill in 0..if sextant_testing::is_full() { 300 } else { 25 } {
        let (before, start) = (saved(), Instant::now());
        let mut command = sandbox.command(&format!("{resume} 1000000"));
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        // Some are killed as they start, and the others once they have made headway.
        while kill % 4 != 0 && saved() == before {
            assert!(child.try_wait().unwrap().is_none() && start.elapsed().as_secs() < 300, "kill {kill}");
            std::thread::sleep(Duration::from_millis(2));
        }
        std::thread::sleep(Duration::from_micros(u64::from(draw() % 30_000)));
        child.kill().unwrap();
        child.wait().unwrap();
        sandbox.weights("killed.sextant");
    }

    let logged = sandbox.log("killed").iter().map(|row| row["iteration"].parse::<u64>().unwrap()).max().unwrap();
    let total = (logged + 20).next_multiple_of(10);
    assert_eq!(sandbox.run(&format!("{resume} {total}")).succeeded().json()["iterations"], total);
    sandbox.run(&format!("{TRAIN} whole.sextant --max-iter {total}")).succeeded();
    assert!(sandbox.weights("killed.sextant") == sandbox.weights("whole.sextant"));
    assert_eq!(sandbox.losses("killed", "train"), sandbox.losses("whole", "train"));
    assert_eq!(sandbox.losses("killed", "test")[2..], sandbox.losses("whole", "test")[1..]);
}

#[cfg(unix)]
#[test]
fn a_save_that_runs_out_of_room_leaves_the_last_checkpoint() {
    let sandbox = Sandbox::for_training();
    sandbox.run(&format!("{TRAIN} bands.sextant --max-iter 10")).succeeded();
    let before = std::fs::read(sandbox.path("bands.sextant")).unwrap();
    let listing = || std::fs::read_dir(sandbox.path("")).unwrap().count();
    let files = listing();

    // The limit counts blocks of 512 bytes, or in some shells 1024.
    let mut capped =
        sandbox.limited(&format!("-f {}", before.len() / 2048), &format!("{TRAIN} bands.sextant --resume"));
    crate::command::Outcome::of(&mut capped).failed(1, "error: ").failed(1, "bands.sextant");
    assert!(std::fs::read(sandbox.path("bands.sextant")).unwrap() == before);
    assert_eq!(listing(), files);

    sandbox.run(&format!("{TRAIN} bands.sextant --resume")).succeeded();
    sandbox.run(&format!("{TRAIN} whole.sextant")).succeeded();
    assert!(sandbox.weights("bands.sextant") == sandbox.weights("whole.sextant"));
}

#[test]
fn a_loss_that_is_not_finite_names_its_step_and_layer_and_keeps_the_checkpoint() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "solver.prototxt",
        r#"base_lr: 0.01 lr_policy: "fixed" max_iter: 50 snapshot: 2 net_param {
        layer { name: "rows" type: "Data" top: "data" top: "label" data_param { source: "rows.csv" batch_size: 1 } }
        layer { name: "root" type: "Power" bottom: "data" top: "root" power_param { power: 0.5 } }
        layer { name: "fc" type: "InnerProduct" bottom: "root" top: "fc" inner_product_param { num_output: 2 } }
        layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" } }"#,
    );
    sandbox.write("rows.csv", format!("x,label\n{}-1,1\n", "1,0\n4,1\n".repeat(20)));
    let failure = sandbox.run(&format!("{TRAIN} rows.sextant")).failed(1, "layer `root`").json();
    assert!(sandbox.read("rows.curves.html").contains("Failed: "));

    let mut numbers = failure["error"].as_str().unwrap().split([' ', ',', ':']).skip_while(|word| *word != "step");
    let step: u64 = numbers.nth(1).and_then(|word| word.parse().ok()).unwrap_or_else(|| panic!("{failure}"));
    let good = sandbox.run(&format!("{TRAIN} good.sextant --max-iter {}", step - 1)).succeeded().json();
    assert!(good["loss"].is_number());
    let kept = sandbox.run(&format!("{TRAIN} rows.sextant --resume --max-iter {}", step - 1)).succeeded().json();
    assert_eq!(kept["iterations"], step - 1);
    assert!(sandbox.weights("rows.sextant") == sandbox.weights("good.sextant"));
}
