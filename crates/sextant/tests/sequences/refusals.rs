//! Attributes, shapes and lengths that cannot work get one message that names the cause.

use sextant::Result;
use sextant::layers::{BatchNorm, CtcLoss, Gru, Layer, Lstm, Mask, Rnn};

use crate::fixtures::{assert_refused, cpu, filled, infer, inputs, of_layer};
use crate::pass::{Tensors, tensor};

/// Builds and runs it, on inputs of ones.
fn on(shapes: &[&[usize]], layer: impl Layer) -> Result<Tensors> {
    let given = inputs(shapes.iter().map(|shape| filled(shape, 1.0)));
    let mut model = of_layer(&given, layer, 1)?;
    model.randomize_weights(1)?;
    infer(&model, &cpu(), &given, &["it"])
}

#[test]
fn attributes_and_shapes() {
    let x: &[usize] = &[5, 2, 3];
    for (result, cause) in [
        (on(&[x], Lstm::new(0)), "at least one unit"),
        (on(&[x], Lstm::new(usize::MAX)), "too large"),
        (on(&[x], Gru::new(1 << 20).bidirectional()), "too large"),
        (on(&[x], Rnn::new(4).layers(0)), "from 1 to 1024 layers, not 0"),
        (on(&[x], Rnn::new(4).layers(usize::MAX).bidirectional()), "from 1 to 1024 layers"),
        (on(&[x], Gru::new(4).dropout(1.0)), "dropout must be at least 0 and below 1"),
        (on(&[x], Gru::new(4).dropout(f32::NAN)), "but is NaN"),
        (on(&[&[5, 2]], Lstm::new(4)), "frames x batch x features"),
        (on(&[&[5, 0, 3]], Lstm::new(4).batch_first()), "batch x frames x features, none of them 0"),
        (on(&[x, &[5]], Lstm::new(4)), "a length for each of 2 samples, but `1` is 5"),
        (on(&[x, &[1, 2, 4]], Lstm::new(4).initial_state()), "the hidden state, the cell state), but has 2"),
        (on(&[x, &[1, 2, 4]], Gru::new(4).bidirectional().initial_state()), "`1` must be 2x2x4"),
        (on(&[x, &[1, 2, 1]], Gru::new(1)), "given a state, but starts from zeros"),
        (on(&[&[5, 2, 4]], Gru::new(4).last_layer()), "cannot reshape 5x2x4 to 1x2x4"),
        (on(&[x], CtcLoss::new()), "logits and labels"),
        (on(&[&[5, 3], &[3, 1]], CtcLoss::new()), "frames x batch x classes"),
        (on(&[&[0, 2, 3], &[2, 1]], CtcLoss::new()), "none of them 0"),
        (on(&[x, &[5, 1]], CtcLoss::new()), "a row of labels for each of 2 samples, but `1` is 5x1"),
        (on(&[x, &[2, 1]], CtcLoss::new().blank(3)), "the blank is 3, but there are only 3 classes"),
        (on(&[x, &[2, 1]], CtcLoss::new().blank(isize::MIN)), "only 3 classes"),
        (on(&[x, &[5]], Mask::new().axis(0)), "first axis, which is the batch"),
        (on(&[x, &[5]], Mask::new().axis(isize::MIN)), "there is no axis"),
        (on(&[&[5, 2], &[5]], BatchNorm::new()), "batch x channels x frames"),
    ] {
        assert_refused(result, &["layer `it`", cause]);
    }
}

#[test]
fn frames_of_another_width_than_the_weights() {
    let mut model = of_layer(&inputs([filled(&[5, 2, 3], 1.0)]), Gru::new(4), 1).unwrap();
    model.randomize_weights(1).unwrap();
    let result = infer(&model, &cpu(), &inputs([filled(&[5, 2, 3, 2], 1.0)]), &["it"]);
    assert_refused(result, &["it takes 3 values a frame, but `0` gives 6 (5x2x3x2)"]);
}

#[test]
fn a_length_beyond_the_tensor_names_its_sample() {
    let given = inputs([filled(&[3, 3, 3], 1.0), tensor(&[3], &[3.0, 0.0, 4.0])]);
    let models =
        [of_layer(&given, Lstm::new(2), 1), of_layer(&given, Mask::new(), 1), of_layer(&given, BatchNorm::new(), 1)];
    for mut model in models.map(Result::unwrap) {
        model.randomize_weights(1).unwrap();
        assert_refused(infer(&model, &cpu(), &given, &["it"]), &["layer `it`", "sample 2", "length is 4", "3 frames"]);
    }
}
