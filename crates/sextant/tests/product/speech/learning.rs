//! `speech train`.

use std::ops::ControlFlow;

use sextant::speech::Trainer;
use sextant::{Device, Ending, Event, Model};

use super::tones::{TINY, texts};
use crate::command::Sandbox;

#[test]
fn it_learns_words_and_spaces_in_any_script() {
    let sandbox = Sandbox::new();
    sandbox.corpus("train", &texts("αβγδ", 2, 0..64), 8_000, 1);
    sandbox.corpus("test", &texts("αβγδ", 3, 100..120), 44_100, 2);
    let train = format!("speech train train.tsv --test-data test.tsv {TINY} --batch-size 8 --epochs 80 --json -v");
    let outcome = sandbox.run(&format!("{train} --output m.sextant")).succeeded();
    let (report, test) = (outcome.json(), sandbox.run("speech test m.sextant test.tsv --json").succeeded().json());
    assert!(report["cer"].as_f64().unwrap() < 0.05 && report["loss"].as_f64().unwrap() < 0.5, "{report}");
    assert_eq!((&test["cer"], &test["wer"], &test["count"]), (&report["cer"], &report["wer"], &20.into()));
    // The clips have 11 to 71 frames, which is four size classes, and the largest is planned at the start.
    assert!((1..=3).contains(&outcome.stderr.matches("planning a training step").count()), "{}", outcome.stderr);
    assert_eq!(sandbox.log("m").last().unwrap()["metric:cer"], (report["cer"].as_f64().unwrap() as f32).to_string());
    assert!(sandbox.read("m.curves.html").contains("Word error"));
}

#[test]
fn a_run_that_is_stopped_or_lengthened_gives_the_weights_of_one_that_was_not() {
    let (sandbox, device) = (Sandbox::new(), Device::open("cpu").unwrap());
    sandbox.corpus("train", &texts("abcd", 2, 0..22), 8_000, 1);
    let trainer = Trainer::new(sandbox.path("train.tsv")).conv_channels(8).rnn_size(8).batch_size(4).epochs(6);
    let whole = trainer.clone().output(sandbox.path("whole.sextant")).fit(&device).unwrap();
    assert_eq!(whole.iterations, 33);

    // These read every recording for each batch, on other threads.
    let trainer = trainer.output(sandbox.path("parts.sextant")).cache_bytes(0);
    for (epochs, stop) in [(6, 7), (6, 25), (2, 3), (2, 9), (2, u64::MAX), (5, u64::MAX)] {
        let mut run = trainer.clone().epochs(epochs).start(&device).unwrap();
        let stopped = run.fit_with(|event| match event {
            Event::Step(done) if done == stop => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        });
        assert_eq!(stopped.unwrap().ending == Ending::Stopped, stop != u64::MAX);
        let parts = trainer.clone().resume(true).fit(&device).unwrap();
        assert!(sandbox.weights("parts.sextant") == sandbox.weights("whole.sextant"), "{epochs} epochs, {stop}");
        assert_eq!((parts.iterations, parts.loss, &parts.tests), (33, whole.loss, &whole.tests));
    }
}

#[test]
fn the_command_resumes_with_more_epochs_and_refuses_other_sizes() {
    let sandbox = Sandbox::new();
    sandbox.corpus("train", &texts("abcd", 1, 0..12), 8_000, 1);
    let train = format!("speech train train.tsv {TINY} --json --output");
    sandbox.run(&format!("{train} parts.sextant --resume")).failed(1, "no checkpoint");
    let whole = sandbox.run(&format!("{train} whole.sextant --epochs 5")).succeeded().json();
    sandbox.run(&format!("{train} parts.sextant --epochs 2")).succeeded();
    assert_eq!(sandbox.run(&format!("{train} parts.sextant --epochs 5 --resume")).succeeded().json(), whole);
    assert_eq!(sandbox.losses("parts", "test"), sandbox.losses("whole", "test"));
    sandbox.run("speech train train.tsv --rnn-size 9 --output parts.sextant --resume").failed(1, "other sizes");
}

#[test]
fn fine_tuning_keeps_what_it_can_of_the_alphabet() {
    let sandbox = Sandbox::with_recognizer();
    let tune = |letters: &str, flags: &str| {
        sandbox.corpus("new", &texts(letters, 1, 0..32), 16_000, 1);
        let arguments = format!("speech train new.tsv --weights kept.sextant --output new.sextant --json {flags}");
        let cer = sandbox.run(&arguments).succeeded().json()["cer"].as_f64().unwrap();
        (Model::load(sandbox.path("new.sextant")).unwrap().labels().concat(), cer)
    };
    assert_eq!(tune("abcc", "--epochs 1 --learning-rate 1e-6"), ("abcd".to_owned(), 0.0));
    assert_eq!(tune("abcδ", "--epochs 1").0, "abcdδ");
    let (alphabet, cer) = tune("αβγδ", "--epochs 30 --learning-rate 0.02");
    assert!(alphabet == "αβγδ" && cer < 0.1, "{alphabet}: {cer}");
}

#[test]
fn deep_speech_filters_on_a_spectrogram_learn_alike_on_the_cpu_and_the_reference() {
    let sandbox = Sandbox::new();
    sandbox.corpus("train", &texts("abcd", 1, 0..2), 4_000, 1);
    let train = "speech train train.tsv --features spectrogram --conv-2d --conv-channels 2 --rnn-size 3 --epochs 2";
    let [cpu, reference] = ["cpu", "reference"].map(|device| {
        let report = sandbox.run(&format!("{train} --output m.sextant --json --device {device}")).succeeded().json();
        report["loss"].as_f64().unwrap()
    });
    assert!((cpu - reference).abs() < 1e-3 * reference, "{cpu} against {reference}");
}
