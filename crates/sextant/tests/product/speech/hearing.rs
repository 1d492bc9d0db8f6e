//! `speech transcribe` and `speech test`, with the recogniser that is kept.

use sextant::speech::{Audio, Recognizer};
use sextant::{Device, Model, Tensor};

use super::tones::{speak, texts};
use crate::command::{Sandbox, numbers};

#[test]
fn the_rate_the_channels_the_level_and_silence_change_nothing() {
    let sandbox = Sandbox::with_recognizer();
    let quiet = speak("     cab         ", 22_050).iter().map(|sample| sample / 50.0).collect::<Vec<_>>();
    sandbox.wav("all/a.wav", &speak("cab", 8_000), 8_000, 1);
    sandbox.wav("all/b.WAV", &speak("cab", 44_100), 44_100, 2);
    sandbox.wav("all/deeper/c.wav", &quiet, 22_050, 3);
    sandbox.write("all/notes.txt", "");
    let report = sandbox.run("speech transcribe kept.sextant all --json").succeeded().json();
    assert_eq!(report.as_array().unwrap().iter().map(|entry| &entry["text"]).collect::<Vec<_>>(), ["cab"; 3]);
    assert_eq!(sandbox.run("speech transcribe kept.sextant all/a.wav").succeeded().stdout, "cab\n");
}

#[test]
fn a_long_recording_is_cut_at_its_pauses_and_its_words_are_timed() {
    let (sandbox, words) = (Sandbox::with_recognizer(), texts("abcd", 1, 0..150));
    sandbox.wav("long.wav", &speak(&words.join("   "), 8_000), 8_000, 1);
    for flags in ["", "--beam 8"] {
        let report = sandbox.run(&format!("speech transcribe kept.sextant long.wav --json {flags}")).succeeded().json();
        assert_eq!(report[0]["text"], words.join(" "));
        let (mut said, times) = (0.0, ["start", "end"].map(|key| numbers(&report[0]["words"], key)));
        for (word, (start, end)) in words.iter().zip(times[0].iter().zip(&times[1])) {
            let ends = said + 0.1 * word.len() as f32;
            assert!(said - 0.03 <= *start && start < end && *end <= ends + 0.03, "{word}: {start} to {end}");
            said = ends + 0.3;
        }
    }
}

#[test]
fn a_word_list_and_a_language_model_steer_the_search() {
    let sandbox = Sandbox::with_recognizer();
    sandbox.wav("a.wav", &speak("abc    dd", 8_000), 8_000, 1);
    sandbox.write("a.tsv", "a.wav\tabd dd\n");
    sandbox.write("words.txt", "ABD\ndd\nxyz\n");
    sandbox.write("lm.arpa", "\\data\\\nngram 1=5\n\\1-grams:\n-1 </s>\n-99 <s>\n-1 abd\n-1 dd\n-40 abc\n\\end\\\n");
    let test = |flags: &str| sandbox.run(&format!("speech test kept.sextant a.tsv --json {flags}")).succeeded();
    for (flags, cer, wer) in [
        ("", 1.0 / 6.0, 0.5),
        ("--beam 4", 1.0 / 6.0, 0.5),
        ("--words words.txt", 0.0, 0.0),
        ("--lm lm.arpa --lm-weight 3", 0.0, 0.0),
        ("--lm lm.arpa --lm-weight 0", 1.0 / 6.0, 0.5),
    ] {
        let report = test(flags).json();
        assert_eq!((report["cer"].as_f64(), report["wer"].as_f64()), (Some(cer), Some(wer)), "{flags}");
    }
    assert!(test("--words words.txt").stderr.contains("`xyz`"));

    let report = sandbox.run("speech transcribe kept.sextant a.wav --top 3 --json").succeeded().json();
    let scores = numbers(&report[0]["top"], "score");
    assert!(report[0]["top"][0]["text"] == "abc dd" && scores.len() == 3 && scores.is_sorted_by(|a, b| a > b));
}

#[test]
fn samples_in_memory_are_transcribed_on_any_device() {
    let model = Model::load(Sandbox::with_recognizer().path("kept.sextant")).unwrap();
    let audio = Audio::from_samples(speak("bad    ca", 48_000), 48_000).unwrap();
    for device in ["cpu", "reference"] {
        let recognizer = Recognizer::new(&model, &Device::open(device).unwrap()).unwrap();
        assert_eq!(recognizer.transcribe(&audio).unwrap().text, "bad ca");
    }
}

#[test]
fn logits_depend_on_neither_the_batch_nor_the_padding() {
    let model = Model::load(Sandbox::with_recognizer().path("kept.sextant")).unwrap();
    let instance = model.on(&Device::open("cpu").unwrap());
    // The logits of the last sample, which has 21 frames and so gives 11.
    let logits = |lengths: &[f32], frames: usize| {
        let value = |at: usize| match at % frames {
            frame if (frame as f32) < lengths[at / frames / 40] => {
                ((at / frames % 40 * 7 + frame * 3) % 11) as f32 / 5.0
            }
            _ => 0.0,
        };
        let batch = lengths.len();
        let features = Tensor::new(&[batch, 40, frames], (0..batch * 40 * frames).map(value).collect()).unwrap();
        let lengths = Tensor::new(&[batch], lengths.to_vec()).unwrap();
        let outputs = instance.run(&[("features", features), ("lengths", lengths)]).unwrap();
        let rows = outputs["logits"].values::<f32>().unwrap().chunks(5).skip(batch - 1).step_by(batch);
        rows.take(11).flatten().copied().collect::<Vec<_>>()
    };
    sextant_testing::assert_close("logits", &logits(&[48.0, 5.0, 21.0], 48), &logits(&[21.0], 21), 1e-5);
}

#[test]
fn a_recogniser_hears_the_same_as_onnx() {
    let sandbox = Sandbox::with_recognizer();
    sandbox.run("convert kept.sextant kept.onnx").succeeded();
    let list = (0..).zip(["cab", "d", "abc    dd", "bad"]).map(|(index, text): (u32, _)| {
        let samples = speak(text, 8_000);
        sandbox.wav(&format!("all/{index}.wav"), &samples[..samples.len() - 80 * index as usize], 8_000, 1);
        format!("all/{index}.wav\t{}\n", text.replace('d', "a"))
    });
    sandbox.write("all.tsv", list.collect::<String>());
    let both = |command: &str| {
        ["kept.sextant", "kept.onnx"].map(|model| sandbox.run(&command.replace("MODEL", model)).succeeded().json())
    };
    for flags in ["", "--beam 8"] {
        let [own, written] = both(&format!("speech transcribe MODEL all --json {flags}"));
        for index in 0..4 {
            assert_eq!(written[index]["text"], own[index]["text"].as_str().unwrap());
            for key in ["start", "end", "confidence"] {
                let [own, written] = [&own, &written].map(|report| numbers(&report[index]["words"], key));
                sextant_testing::assert_close(key, &written, &own, 1e-5);
            }
        }
        let [own, written] = both(&format!("speech test MODEL all.tsv --json {flags}"));
        assert!(own["cer"].as_f64().unwrap() > 0.0);
        assert_eq!((&written["cer"], &written["wer"]), (&own["cer"], &own["wer"]));
    }
    sandbox.run("speech train all.tsv --weights kept.onnx --output more.sextant").failed(1, "not a .sextant file");
}
