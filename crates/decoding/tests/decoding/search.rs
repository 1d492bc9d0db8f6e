use std::collections::BTreeMap;

use sextant_decoding::{Alphabet, BeamOptions, Language, Logits, Weights, align, beam_search, greedy};

use crate::{ARPA, read_model};

const WIDE: BeamOptions = BeamOptions { width: 2000, best: 2000, labels_per_frame: 4 };

/// For each labelling over four classes, the probability of all its paths and that of the best.
fn enumerate(values: &[f32], blank: usize) -> BTreeMap<Vec<usize>, (f64, f64)> {
    let (frames, mut found) = (values.len() / 4, BTreeMap::new());
    for code in 0..1 << (2 * frames) {
        let mut path: Vec<usize> = (0..frames).map(|frame| (code >> (2 * frame)) & 3).collect();
        let exp = |value: &f32| f64::from(*value).exp();
        let shares =
            values.chunks(4).zip(&path).map(|(row, &class)| exp(&row[class]) / row.iter().map(exp).sum::<f64>());
        let probability: f64 = shares.product();
        path.dedup();
        path.retain(|&class| class != blank);
        let (sum, best) = found.entry(path).or_insert((0.0, 0.0));
        (*sum, *best) = (*sum + probability, probability.max(*best));
    }
    found
}

fn cases() -> impl Iterator<Item = (Vec<f32>, usize)> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..28).map(move |case| ((0..case % 7 * 4).map(|_| random.f32() * 5.0).collect(), case % 4))
}

fn peaked(path: &[usize], classes: usize) -> Vec<f32> {
    path.iter().flat_map(|&peak| (0..classes).map(move |class| if class == peak { 12.0 } else { 0.0 })).collect()
}

#[test]
fn search_and_alignment_equal_enumeration() {
    for (values, blank) in cases() {
        let (logits, all) = (Logits::new(&values, 4, blank).unwrap(), enumerate(&values, blank));
        let found = beam_search(&logits, None, WIDE).unwrap();
        assert!(found.len() == all.len() && found.is_sorted_by(|a, b| a.score >= b.score));
        for hypothesis in found {
            let ((sum, best), aligned) = (all[&hypothesis.labels], align(&logits, &hypothesis.labels).unwrap());
            assert!((hypothesis.score - sum.ln()).abs() < 1e-9 && (aligned.score - best.ln()).abs() < 1e-9);
            assert_eq!(aligned.labels(), hypothesis.labels);
        }
    }
}

#[test]
fn search_with_words_and_a_model_equals_enumeration() {
    let (model, weights) = (std::sync::Arc::new(read_model(ARPA).unwrap()), Weights { model: 0.7, word_bonus: 0.4 });
    let list = ["a", "AB", "bb", "x"].map(String::from);
    for (values, blank) in cases() {
        let (alphabet, all) = (Alphabet::new("a b", blank).unwrap(), enumerate(&values, blank));
        let mut texts = BTreeMap::new();
        for (labels, (sum, _)) in all {
            *texts.entry(alphabet.decode(&labels).unwrap()).or_insert(0.0) += sum;
        }
        for (listed, modelled) in [(false, false), (true, false), (false, true), (true, true)] {
            let language =
                Language::new(&alphabet, listed.then_some(&list), modelled.then_some((model.clone(), weights)));
            let found = beam_search(&Logits::new(&values, 4, blank).unwrap(), Some(&language.unwrap()), WIDE).unwrap();
            let allowed = |text: &&String| !listed || text.split_whitespace().all(|w| ["a", "ab", "bb"].contains(&w));
            assert_eq!(found.len(), texts.keys().filter(allowed).count());
            for hypothesis in found {
                let text = alphabet.decode(&hypothesis.labels).unwrap();
                let words = text.split_whitespace();
                let unknown = words.clone().filter(|word| !listed && !["a", "b", "ab", "aab"].contains(word));
                let spelling = unknown.map(str::len).sum::<usize>() as f64 * 4f64.ln();
                let extra = 0.7 * (model.sentence_score(words.clone()) - spelling) + 0.4 * words.count() as f64;
                let expected = f64::ln(texts[&text]) + if modelled { extra } else { 0.0 };
                assert!(allowed(&&text) && (hypothesis.score - expected).abs() < 1e-9, "{text}");
            }
        }
    }
}

#[test]
fn known_losses() {
    let skewed = [0.5, 0.3, 0.2, 0.5, 0.3, 0.2].map(f32::ln);
    let table: [(&[f32], usize, &[usize], f64); 4] = [
        (&[0.0; 9], 0, &[1, 1], 3.295837),
        (&[0.0; 9], 0, &[], 3.295837),
        (&skewed, 0, &[1], 0.941609),
        (&skewed, 2, &[1], 1.560648),
    ];
    for (values, blank, labels, loss) in table {
        let found = beam_search(&Logits::new(values, 3, blank).unwrap(), None, WIDE).unwrap();
        assert!((found.iter().find(|found| found.labels == labels).unwrap().score + loss).abs() < 1e-6);
    }
}

#[test]
fn greedy_decoding_has_times() {
    let values = peaked(&[1, 1, 0, 1, 1, 2, 1], 3);
    let path = greedy(&Logits::new(&values, 3, 0).unwrap());
    let words = path.words(&Alphabet::new("A ", 0).unwrap()).unwrap();
    assert_eq!(
        Vec::from_iter(words.iter().map(|word| (&*word.text, word.frames.clone()))),
        [("AA", 0..5), ("A", 6..7)]
    );
    assert!((words[0].score + (2.0 * (-12f64).exp()).ln_1p()).abs() < 1e-12);
}

#[test]
fn long_recordings_and_large_alphabets_decode() {
    let mut random = fastrand::Rng::with_seed(2);
    for (frames, classes) in [(7000, 5), (100, 5000)] {
        let values = peaked(&Vec::from_iter((0..frames).map(|_| random.usize(..classes))), classes);
        let logits = Logits::new(&values, classes, 0).unwrap();
        let path = greedy(&logits);
        assert_eq!(beam_search(&logits, None, BeamOptions::default()).unwrap()[0].labels, path.labels());
        assert_eq!(align(&logits, &path.labels()).unwrap(), path);
    }
}

#[test]
fn a_recording_that_stops_inside_a_word_has_a_result() {
    let (alphabet, values) = (Alphabet::new("ab ", 0).unwrap(), peaked(&[1, 3, 2, 1], 4));
    let language = Language::new(&alphabet, Some(&["a".into(), "babab".into()]), None).unwrap();
    let narrow = BeamOptions { width: 1, ..WIDE };
    let found = beam_search(&Logits::new(&values, 4, 0).unwrap(), Some(&language), narrow).unwrap();
    assert_eq!(found[0].labels, [1, 3, 1]);
}

#[test]
fn a_model_of_characters_scores_text_without_spaces() {
    let model = read_model("\\data\\\nngram 1=2\n\\1-grams:\n-1 日\n-2 本\n\\end\\").unwrap();
    let (alphabet, values) = (Alphabet::new("日本", 0).unwrap(), peaked(&[1, 2], 3));
    let language =
        Language::new(&alphabet, None, Some((model.into(), Weights { model: 1.0, word_bonus: 0.0 }))).unwrap();
    let best = &beam_search(&Logits::new(&values, 3, 0).unwrap(), Some(&language), WIDE).unwrap()[0];
    assert!((best.score - best.acoustic_score - 0.001f64.ln()).abs() < 1e-9);
}

#[test]
fn bad_input_is_an_error() {
    for values in [&[0.0, f32::NAN][..], &[0.0, f32::INFINITY], &[f32::NEG_INFINITY; 2], &[0.0; 3]] {
        assert!(Logits::new(values, 2, 0).is_err());
    }
    assert!(Logits::new(&[], 0, 0).is_err());
    let logits = Logits::new(&[0.0; 6], 3, 0).unwrap();
    for (labels, message) in [(&[1, 1][..], "needs 3 frames"), (&[0], "the blank"), (&[3], "3 classes")] {
        assert!(align(&logits, labels).unwrap_err().message().contains(message));
    }
    for width in [0, usize::MAX] {
        assert!(beam_search(&logits, None, BeamOptions { width, ..WIDE }).is_err());
    }
}

#[test]
fn words_follow_one_another_in_a_script_without_spaces() {
    let (alphabet, values) = (Alphabet::new("一二三", 0).unwrap(), peaked(&[1, 2, 0, 3, 1, 2], 4));
    let language = Language::new(&alphabet, Some(&["一二".into(), "三".into()]), None).unwrap();
    let logits = Logits::new(&values, 4, 0).unwrap();
    let found = beam_search(&logits, Some(&language), WIDE).unwrap();
    assert_eq!(alphabet.decode(&found[0].labels).unwrap(), "一二三一二");
    assert_eq!(greedy(&logits).words(&alphabet).unwrap().len(), 5);
    assert!(!Alphabet::new("abc一", 0).unwrap().is_unspaced());
}
