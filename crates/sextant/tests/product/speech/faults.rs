//! Recordings, lists and models that cannot be used.

use super::tones::{TINY, speak, texts};
use crate::command::Sandbox;

const BAD: [(&str, &str); 6] = [
    ("silent.wav", "is silent"),
    ("empty.wav", "has no samples"),
    ("nothing.wav", "file is empty"),
    ("short.wav", "too short"),
    ("text.wav", "not audio"),
    ("missing.wav", "cannot read"),
];

/// With `good.tsv` of eight lines, and `mixed.tsv`, in which those of [`BAD`] follow them.
fn spoiled() -> Sandbox {
    let sandbox = Sandbox::with_recognizer();
    sandbox.corpus("good", &texts("abcd", 1, 0..8), 8_000, 1);
    sandbox.wav("silent.wav", &[0.0; 8_000], 8_000, 1);
    sandbox.wav("empty.wav", &[], 8_000, 1);
    sandbox.wav("short.wav", &speak("a", 8_000)[300..380], 8_000, 1);
    sandbox.write("nothing.wav", "");
    sandbox.write("text.wav", "These are words.");
    sandbox.write("mixed.tsv", sandbox.read("good.tsv") + &BAD.map(|(file, _)| format!("{file}\tab\n")).concat());
    sandbox
}

#[test]
fn each_bad_recording_is_reported_and_the_rest_are_transcribed() {
    let files = BAD.map(|(file, _)| file).join(" ");
    let outcome = spoiled().run(&format!("speech transcribe kept.sextant {files} good/0.wav --json"));
    let report = outcome.failed(1, "silent.wav").json();
    for (index, (file, words)) in BAD.into_iter().enumerate() {
        assert!(report[index]["file"] == file && report[index]["error"].as_str().unwrap().contains(words), "{report}");
    }
    assert_eq!(report[BAD.len()]["text"], texts("abcd", 1, 0..1)[0]);
}

#[test]
fn in_a_list_they_are_named_by_line_and_skipped_and_counted() {
    let sandbox = spoiled();
    sandbox.write("mixed.tsv", sandbox.read("mixed.tsv") + "good/0.wav\t" + &"ab".repeat(20));
    let test = sandbox.run("speech test kept.sextant mixed.tsv --json").succeeded();
    assert_eq!((&test.json()["count"], &test.json()["skipped"]), (&9.into(), &6.into()));
    let train = sandbox.run(&format!("speech train mixed.tsv {TINY} --epochs 1 --output m.sextant --json")).succeeded();
    assert_eq!(train.json()["skipped"], 7);
    let says =
        |text: &str, line, words| text.lines().any(|it| it.contains(&format!("tsv:{line} ")) && it.contains(words));
    for (line, (_, words)) in (9..).zip(BAD) {
        assert!(says(&test.stderr, line, words) && says(&train.stderr, line, words), "{words}: {}", train.stderr);
    }
    assert!(says(&train.stderr, 15, "transcript is too long"), "{}", train.stderr);
}

#[test]
fn what_leaves_nothing_to_do_is_an_error() {
    let sandbox = spoiled();
    sandbox.write("silent.tsv", "silent.wav\tab\n");
    sandbox.write("long.tsv", format!("path\ttext\ngood/0.wav\t{}\n", "ab".repeat(20)));
    sandbox.write("unsaid.tsv", "good/0.wav\t\n");
    sandbox.write("greek.txt", "αβγ");
    for (arguments, words) in [
        ("train silent.tsv --output m.sextant", "is silent"),
        ("train long.tsv --output m.sextant", "long.tsv:2"),
        ("train unsaid.tsv --output m.sextant", "every transcript is empty"),
        ("train good.tsv --output good.tsv", "would replace the list"),
        ("train good.tsv --output nowhere/m.sextant", "make that folder"),
        ("train good.tsv --output m.sextant --rnn-layers 99", "from 1 to 16"),
        ("train good.tsv --output m.sextant --weights good.tsv", "not a .sextant"),
        ("test kept.sextant silent.tsv", "silent.tsv:1"),
        ("test kept.sextant good.tsv --words greek.txt", "greek.txt"),
        ("transcribe means.prototxt good/0.wav", "not a speech recogniser"),
    ] {
        sandbox.run(&format!("speech {arguments}")).failed(1, words);
    }
    assert!(!sandbox.path("m.sextant").exists());
}
