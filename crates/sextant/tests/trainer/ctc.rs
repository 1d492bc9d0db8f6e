//! `sextant::ctc`. The expected values are worked out by hand, as each says.

use sextant::ctc::{self, Alphabet, Beam, Language, LanguageModel, Loss};
use sextant::{Model, Tensor};

use crate::fixtures::{assert_says, cpu, devices};

fn tensor(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::new(shape, values.to_vec()).unwrap()
}

/// One sample with these probabilities in its frames.
fn sample<const CLASSES: usize>(frames: &[[f32; CLASSES]]) -> Tensor {
    Tensor::new(&[frames.len(), CLASSES], frames.as_flattened().iter().map(|share| share.ln()).collect()).unwrap()
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32]) {
    let is_near = |(a, b): (&f32, &f32)| a == b || (a - b).abs() < 1e-5;
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_near), "{found:?} != {expected:?}");
}

#[test]
fn the_loss_and_its_gradient_on_every_device() {
    // Equal logits over 3 classes. `1 1` has one path in three frames and none in two, and no label has one in one.
    let mut logits = vec![0f32; 27];
    [15, 21, 24].into_iter().for_each(|start| logits[start..start + 3].fill(f32::NAN));
    let (logits, labels) = (tensor(&[3, 3, 3], &logits), Tensor::new(&[3, 2], vec![1i64, 1, 1, 1, 9, 0]).unwrap());
    let losses = [27f32.ln(), f32::INFINITY, 3f32.ln()];
    let [blank, one] = [[-2f32, 1., 1.], [1., -2., 1.]].map(|row| row.map(|value| value / 3.0));
    let gradient = [one, [0.; 3], blank, blank, [0.; 3], [0.; 3], one, [0.; 3], [0.; 3]];
    for device in devices() {
        let loss = Loss::new(0, &device).unwrap();
        let found = loss.run(&logits, &labels, &[3, 2, 1], &[2, 2, 0]).unwrap();
        assert_near(&found.losses, &losses);
        assert_eq!(found.gradient.shape(), [3, 3, 3]);
        assert_near(found.gradient.values().unwrap(), gradient.as_flattened());
        assert_near(&loss.losses(&logits, &labels, &[3, 2, 1], &[2, 2, 0]).unwrap(), &losses);
    }
}

#[test]
fn any_class_is_the_blank_and_any_extent_may_be_empty() {
    let logits = sample(&[[0.5, 0.3, 0.2]; 2]).reshape(&[2, 1, 3]).unwrap();
    for (blank, probability) in [(0, 0.09f32 + 2.0 * 0.15), (2, 0.09 + 2.0 * 0.06)] {
        let found = ctc::loss(&logits, &tensor(&[1, 1], &[1.]), &[2], &[1], blank, &cpu()).unwrap();
        assert_near(&found.losses, &[-probability.ln()]);
    }
    let loss = Loss::new(0, &cpu()).unwrap();
    assert_near(&loss.losses(&logits, &tensor(&[1, 0], &[]), &[2], &[0]).unwrap(), &[4f32.ln()]);
    let found = loss.run(&tensor(&[0, 2, 3], &[]), &tensor(&[2, 1], &[1., 1.]), &[0, 0], &[0, 1]).unwrap();
    assert_eq!((&found.losses[..], found.gradient.shape()), (&[0.0, f32::INFINITY][..], &[0, 2, 3][..]));
    assert!(loss.run(&tensor(&[4, 0, 3], &[]), &tensor(&[0, 2], &[]), &[], &[]).unwrap().losses.is_empty());
}

#[test]
fn a_bad_sample_is_named() {
    let (loss, logits) = (Loss::new(0, &cpu()).unwrap(), tensor(&[4, 2, 3], &[0.; 24]));
    type Case<'a> = (f32, &'a [usize], &'a [usize], &'a [&'a str]);
    let cases: [Case; 5] = [
        (0., &[4, 4], &[1, 1], &["sample 1", "the blank"]),
        (3., &[4, 4], &[1, 1], &["sample 1", "classes are 0 to 2"]),
        (2., &[5, 4], &[1, 1], &["sample 0", "has 4 frames"]),
        (2., &[4, 4], &[1, 2], &["sample 1", "a row of labels holds 1"]),
        (2., &[4], &[1, 1], &["1 lengths for a batch of 2"]),
    ];
    for (label, lengths, label_lengths, expected) in cases {
        assert_says(&loss.run(&logits, &tensor(&[2, 1], &[1., label]), lengths, label_lengths).unwrap_err(), expected);
    }
    assert_says(&loss.run(&logits, &tensor(&[2], &[1., 1.]), &[4, 4], &[1, 1]).unwrap_err(), &["batch x longest"]);
    assert_says(&ctc::greedy(&logits, 0).unwrap_err(), &["4x2x3", "split"]);
    assert_says(&ctc::split(&logits, &[4, 5]).unwrap_err(), &["sample 1", "4 frames"]);
}

#[test]
fn a_batch_is_split_decoded_and_aligned() {
    let paths = [[1, 1, 0, 1, 3, 2], [2, 0, 2, 1, 1, 1]];
    let peak = |at: usize| if paths[at / 4 % 2][at / 8] == at % 4 { 5f32 } else { 0.0 };
    let samples = ctc::split(&Tensor::new(&[6, 2, 4], (0..48).map(peak).collect()).unwrap(), &[6, 3]).unwrap();
    let alphabet = Alphabet::new("ab ", 0).unwrap();
    let text = |logits: &Tensor| alphabet.decode(&ctc::greedy(logits, 0).unwrap().labels()).unwrap();
    assert_eq!(samples.iter().map(text).collect::<Vec<_>>(), ["aa b", "bb"]);

    let words = ctc::align(&samples[0], &alphabet.encode("aa b").unwrap(), 0).unwrap().words(&alphabet).unwrap();
    let timed: Vec<_> = words.iter().map(|word| (word.text.as_str(), word.seconds(0.5))).collect();
    assert_eq!(timed, [("aa", 0.0..2.0), ("b", 2.5..3.0)]);
    assert_says(&ctc::align(&samples[1], &[1, 1, 2], 0).unwrap_err(), &["needs 4 frames"]);
}

#[test]
fn a_beam_sums_paths_and_heeds_words_and_a_model() {
    // The likeliest path is blank, but the paths of `a` sum to 0.09 + 2 * 0.15.
    let (logits, alphabet) = (sample(&[[0.5, 0.3, 0.2]; 2]), Alphabet::new("ab", 0).unwrap());
    let found = ctc::beam_search(&logits, 0, &Beam::new(8).best(3)).unwrap();
    assert_eq!(found.iter().map(|one| &one.labels[..]).collect::<Vec<_>>(), [&[1][..], &[], &[2]]);
    assert_near(&found.iter().map(|one| one.score.exp() as f32).collect::<Vec<_>>(), &[0.39, 0.25, 0.24]);

    let folder = tempfile::tempdir().unwrap();
    let (words, arpa) = (folder.path().join("words.txt"), folder.path().join("model.arpa"));
    std::fs::write(&words, "B\nab\n").unwrap();
    std::fs::write(&arpa, "\\data\\\nngram 1=3\n\\1-grams:\n-4 a\n-4 b\n-0.1 ab\n\\end\\\n").unwrap();
    let (words, model) = (ctc::read_words(words).unwrap(), LanguageModel::open(arpa).unwrap());
    let best = |words: Option<&[String]>, model: Option<&LanguageModel>| {
        let beam = Beam::default().best(5).language(&Language::new(&alphabet, words, model).unwrap());
        let found = ctc::beam_search(&logits, 0, &beam).unwrap();
        found.iter().map(|one| alphabet.decode(&one.labels).unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(best(Some(&words), None), ["", "b", "ab"]);
    assert_eq!(best(Some(&words), Some(&model.weight(1.0).word_bonus(3.0))), ["ab", "", "b"]);
}

#[test]
fn an_alphabet_is_saved_with_its_model() {
    let (mut model, alphabet) = (Model::load("lenet").unwrap(), Alphabet::new(" é\"日", 4).unwrap());
    assert_eq!(model.alphabet(), None);
    model.set_alphabet(&alphabet);
    model.randomize_weights(0).unwrap();
    let folder = tempfile::tempdir().unwrap();
    model.save(folder.path().join("model.sextant")).unwrap();
    assert_eq!(Model::load(folder.path().join("model.sextant")).unwrap().alphabet(), Some(alphabet));
}
