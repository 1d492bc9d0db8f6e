//! What other frameworks got wrong in CTC. The blank is 0 unless it is stated.

use sextant::layers::{CtcLoss, Linear};
use sextant::{Builder, Device, Result, Solver, Tensor, Trainer, ctc};
use sextant_testing::assert_close;

use crate::fixtures::{
    assert_refused, filled, infer, inputs, is_abridged, is_left_out, noise, of_layer, on_each_device,
};
use crate::pass::{tensor, values};

on_each_device!(
    small_cases_give_the_stated_values,
    long_cases_give_the_stated_values,
    the_plain_function_gives_the_same,
    a_bad_sample_is_named,
    training_names_a_label_that_does_not_fit,
);

/// Each sample's loss, and the gradient.
fn run(device: &Device, blank: isize, operands: impl IntoIterator<Item = Tensor>) -> Result<[Vec<f32>; 2]> {
    let given = inputs(operands);
    let model = of_layer(&given, CtcLoss::new().blank(blank).per_sample(), 2)?;
    let found = infer(&model, device, &given, &["it", "it.gradient"])?;
    Ok(["it", "it.gradient"].map(|name| values(&found[name]).to_vec()))
}

/// A sample's real frames, each of three logits, and its label.
type Sample<'a> = (&'a [[f32; 3]], &'a [f32]);

/// Each of two samples' loss and gradient, in a tensor of four frames in which the others hold `pad`.
fn pair(device: &Device, blank: isize, samples: [Sample<'_>; 2], pad: f32) -> [(f32, Vec<f32>); 2] {
    let frame = |frame: usize| samples.map(|(frames, _)| frames.get(frame).copied().unwrap_or([pad; 3]));
    let logits: Vec<f32> = (0..4).flat_map(frame).flatten().collect();
    let labels = samples.map(|(_, label)| [label, &[-1.0; 5]].concat()[..5].to_vec()).concat();
    let lengths = samples.map(|(frames, _)| frames.len() as f32);
    let operands = [tensor(&[4, 2, 3], &logits), tensor(&[2, 5], &labels), tensor(&[2], &lengths)];
    let [losses, gradient] = run(device, blank, operands).unwrap();
    [0, 1].map(|sample| (losses[sample], gradient.chunks(3).skip(sample).step_by(2).flatten().copied().collect()))
}

fn small_cases_give_the_stated_values(device: &Device) {
    let (equal, uneven, third) = ([[0.0; 3]; 4], [[0.5f32, 0.3, 0.2].map(f32::ln); 2], 1.0 / 3.0);
    let (repeat, empty): (Sample<'_>, Sample<'_>) = ((&equal[..3], &[1.0, 1.0]), (&equal[..3], &[]));
    let both = pair(device, 0, [repeat, empty], 0.0);
    assert_close("losses", &[both[0].0, both[1].0], &[3.295837; 2], 1e-6);
    let (of_blank, of_one) = ([third - 1.0, third, third], [third, third - 1.0, third]);
    assert_close("a repeat", &both[0].1, &[of_one, of_blank, of_one, [0.0; 3]].concat(), 1e-6);
    assert_close("an empty label", &both[1].1, &[of_blank, of_blank, of_blank, [0.0; 3]].concat(), 1e-6);
    for pad in [f32::NAN, f32::INFINITY] {
        assert_eq!(pair(device, 0, [repeat, empty], pad), both);
    }

    let never = [[0.0, f32::NEG_INFINITY, 0.0]; 3];
    let impossible: [Sample<'_>; 3] = [(&equal[..2], &[1.0, 1.0]), (&[], &[2.0]), (&never, &[1.0])];
    for sample in impossible {
        assert_eq!(pair(device, 0, [sample, empty], f32::NAN), [(f32::INFINITY, vec![0.0; 12]), both[1].clone()]);
    }
    let [nothing, spoilt] = pair(device, 0, [(&[], &[]), (&[[0.0, 0.0, f32::NAN]], &[1.0])], 0.0);
    assert!(nothing == (0.0, vec![0.0; 12]) && spoilt.0.is_nan(), "{nothing:?} {spoilt:?}");

    for (blank, expected) in [(0, 0.941609), (2, 1.560648), (-1, 1.560648)] {
        assert_close("uneven", &[pair(device, blank, [(&uneven, &[1.0]), empty], 0.0)[0].0], &[expected], 1e-6);
    }
}

fn long_cases_give_the_stated_values(device: &Device) {
    let label = tensor(&[1, 1100], &[1.0, 2.0].repeat(550));
    let [loss, gradient] = run(device, 0, [filled(&[2500, 1, 3], 0.0), label]).unwrap();
    assert_close("1,100 labels", &loss, &[345.131_09_f64 as f32], 1e-5);
    assert!(gradient.chunks(3).all(|frame| frame.iter().sum::<f32>().abs() < 1e-3), "a frame's shares sum to 1");

    // Its first use is checked on 50 million logits, which takes a slow driver long.
    let classes = if is_abridged(device) { 50 } else { 5000 };
    let given = inputs([filled(&[10_000, 1, classes], 0.0), filled(&[1, 0], 0.0)]);
    let found = infer(&of_layer(&given, CtcLoss::new().sum(), 1).unwrap(), device, &given, &["it"]).unwrap();
    assert_close("10,000 frames", values(&found["it"]), &[if classes == 50 { 39120.23 } else { 85171.93 }], 1e-5);
}

fn the_plain_function_gives_the_same(device: &Device) {
    let (logits, labels) = (filled(&[4, 2, 3], 0.0), Tensor::new(&[2, 5], vec![1i64; 10]).unwrap());
    let found = ctc::loss(&logits, &labels, &[3, 2], &[2, 2], 0, device).unwrap();
    assert_close("losses", &found.losses, &[3.295837, f32::INFINITY], 1e-6);
    let [_, gradient] =
        run(device, 0, [logits.clone(), labels.clone(), tensor(&[2], &[3.0, 2.0]), filled(&[2], 2.0)]).unwrap();
    assert_eq!(values(&found.gradient), gradient);
    assert_refused(ctc::loss(&logits, &labels, &[3, 5], &[2, 2], 0, device), &["sample 1", "length is 5"]);
    assert_refused(ctc::loss(&logits, &labels, &[3, 3], &[0, 2], 1, device), &["sample 1", "the blank"]);
}

#[test]
fn greedy_decoding_merges_repeats_before_it_drops_blanks() {
    let (blank, letter) = ([5.0, 0.0], [0.0, 5.0]);
    let labels = ctc::greedy(&tensor(&[5, 2], &[letter, letter, blank, letter, letter].concat()), 0).unwrap().labels();
    assert_eq!(ctc::Alphabet::new("A", 0).unwrap().decode(&labels).unwrap(), "AA");
}

fn a_bad_sample_is_named(device: &Device) {
    let table: [([f32; 3], f32, &str); 10] = [
        ([1.0, 0.0, -1.0], 4.0, "entry 1 of its label is 0, which is the blank"),
        ([1.0, 2.0, 3.0], 4.0, "entry 2 of its label is 3, but the classes are 0 to 2"),
        ([1.5, -1.0, -1.0], 4.0, "entry 0 of its label is 1.5"),
        ([1.0, f32::NAN, -1.0], 4.0, "entry 1 of its label is NaN"),
        ([f32::INFINITY, -1.0, -1.0], 4.0, "entry 0 of its label is inf"),
        ([1.0, -1.0, 2.0], 4.0, "padding may only follow a label's last entry"),
        ([-1.0, -1.0, 2.0], 4.0, "entry 0 of its label is -1"),
        ([1.0, -1.0, -1.0], 5.0, "its length is 5, but the tensor has 4 frames"),
        ([1.0, -1.0, -1.0], -1.0, "its length is -1"),
        ([1.0, -1.0, -1.0], f32::NAN, "its length is NaN"),
    ];
    let operands = |label: [f32; 3], length: f32| {
        let labels = tensor(&[2, 5], &[&[2.0, -1.0, -1.0, -1.0, -1.0][..], &label, &[-1.0; 2]].concat());
        vec![filled(&[4, 2, 3], 0.0), labels, tensor(&[2], &[4.0, length])]
    };
    for (label, length, cause) in table {
        assert_refused(run(device, 0, operands(label, length)), &["layer `it`", "sample 1", cause]);
    }
    for label_length in [6.0, -1.0, 0.5] {
        let operands = [operands([1.0; 3], 4.0), vec![tensor(&[2], &[1.0, label_length])]].concat();
        assert_refused(run(device, 0, operands), &["sample 1", &format!("label's length is {label_length}")]);
    }
}

#[test]
fn a_bad_sample_is_named_among_very_many_labels() {
    let mut labels = vec![-1.0; 700 * 400];
    labels[650 * 400] = 3.0;
    let result = run(&crate::fixtures::cpu(), 0, [filled(&[1, 700, 3], 0.0), tensor(&[700, 400], &labels)]);
    assert_refused(result, &["sample 650", "the classes are 0 to 2"]);
}

fn training_names_a_label_that_does_not_fit(device: &Device) {
    if is_left_out(device) {
        return;
    }
    let step = |layer: CtcLoss| {
        let mut net = Builder::new("short");
        let (x, labels) = (net.input("x", &[2, 4, 5]), net.input("labels", &[4, 2]));
        let logits = net.add("head", Linear::new(3).axis(-1), x);
        let loss = net.add("ctc", layer, [logits, labels]);
        net.output("logits", logits);
        net.loss(loss, 1.0);
        let mut run = Trainer::new(&net.build()?).solver(Solver::sgd(0.1)).iterations(1).start(device)?;
        let labels = tensor(&[4, 2], &[1.0, 2.0, 2.0, -1.0, 1.0, 1.0, -1.0, -1.0]);
        run.step(&[("x", noise(&[2, 4, 5], 1)), ("labels", labels)])?;
        run.loss()
    };
    assert_refused(step(CtcLoss::new()), &["layer `ctc`", "sample 2", "needs 3 frames, but it has 2"]);
    assert!(step(CtcLoss::new().zero_infinity()).unwrap().is_some_and(|loss| loss.is_finite() && loss > 0.0));
}
