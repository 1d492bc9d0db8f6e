//! The layers of a recogniser.

use serde::{Deserialize, Serialize};
use sextant_decoding::Alphabet;
use sextant_graph::layers::{
    BatchNorm, Conv, CtcLoss, Linear, NewExtent, Op, Permute, Power, Recurrent, Relu, Reshape,
};
use sextant_graph::primitive::Window;
use sextant_graph::sequence::{Cell, Direction};
use sextant_graph::{Error, Model, Result, Tensor, Weight, limits};

use super::description::{alphabet_of, characters};
use crate::sequences::Wiring;

/// The frames of features for each frame of logits.
pub const STRIDE: usize = 2;

const HEAD: &str = "logits";
/// The lengths of the logits.
const FRAMES: &str = "frames";
const DROPOUT: f32 = 0.15;
const MAX_LAYERS: usize = 16;

/// The sizes that the user has set.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Sizes {
    pub conv_layers: Option<usize>,
    pub conv_channels: Option<usize>,
    pub conv_2d: Option<bool>,
    pub rnn_layers: Option<usize>,
    pub rnn_size: Option<usize>,
}

/// It is stored, so a field is never renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Architecture {
    pub conv_layers: usize,
    pub conv_channels: usize,
    /// Whether the filters slide along the bands too, as Deep Speech 2's do. Otherwise the bands are channels.
    pub conv_2d: bool,
    pub rnn_layers: usize,
    /// The units of one direction.
    pub rnn_size: usize,
}

impl Sizes {
    /// What is not set is as in `other`.
    pub(super) fn over(self, other: Architecture) -> Architecture {
        Architecture {
            conv_layers: self.conv_layers.unwrap_or(other.conv_layers),
            conv_channels: self.conv_channels.unwrap_or(other.conv_channels),
            conv_2d: self.conv_2d.unwrap_or(other.conv_2d),
            rnn_layers: self.rnn_layers.unwrap_or(other.rnn_layers),
            rnn_size: self.rnn_size.unwrap_or(other.rnn_size),
        }
    }

    /// What is not set suits this much speech.
    pub(super) fn for_hours(self, hours: f64) -> Architecture {
        let (channels, rnn_layers, rnn_size) = match hours {
            ..1.0 => (96, 2, 64),
            ..5.0 => (128, 3, 128),
            ..25.0 => (192, 3, 256),
            _ => (256, 4, 512),
        };
        let conv_channels = if self.conv_2d == Some(true) { 32 } else { channels };
        self.over(Architecture { conv_layers: 2, conv_channels, conv_2d: false, rnn_layers, rnn_size })
    }

    /// Refuses what makes no network, before any time is spent.
    pub(super) fn check(self) -> Result<()> {
        let Architecture { conv_layers, conv_channels, rnn_layers, rnn_size, .. } = self.for_hours(0.0);
        for (what, count) in [("convolutions", conv_layers), ("recurrent layers", rnn_layers)] {
            if !(1..=MAX_LAYERS).contains(&count) {
                return Err(Error::invalid(format!("a recogniser has from 1 to {MAX_LAYERS} {what}, not {count}")));
            }
        }
        match conv_channels.min(rnn_size) {
            0 => Err(Error::invalid("each layer of a recogniser needs at least one channel or unit")),
            _ => Ok(()),
        }
    }
}

fn centred(kernel: usize, stride: usize) -> Window {
    Window { kernel, stride, dilation: 1, pad_before: kernel / 2, pad_after: kernel / 2 }
}

impl Architecture {
    /// With its loss, and no weights. Batch norm zeroes what lies past each length, so no result depends on padding.
    pub fn build(self, bands: usize, alphabet: &Alphabet) -> Model {
        let mut model = Model { name: "speech".to_owned(), labels: labels(alphabet), ..Model::default() };
        let mut x = model.add_input("features", Some(vec![1, bands, 128]));
        let lengths = model.add_input("lengths", Some(vec![1]));
        let labels = model.add_input("labels", Some(vec![1, 8]));
        let frames = model.add_layer(FRAMES, Power { power: 1.0, scale: 1.0 / STRIDE as f32, shift: 0.0 }, &[lengths]);
        if self.conv_2d {
            x = model.add_layer(
                "picture",
                Reshape { extents: vec![NewExtent::Fixed(1)], axis: 1, axes: Some(0) },
                &[x],
            );
        }
        for layer in 1..=self.conv_layers {
            let (height, stride) = if layer == 1 { (41, STRIDE) } else { (21, 1) };
            let windows =
                if self.conv_2d { vec![centred(height, 2), centred(11, stride)] } else { vec![centred(5, stride)] };
            let conv = Conv { windows, bias: false, ..Conv::new(self.conv_channels, 1) };
            x = model.add_layer(&format!("conv{layer}"), conv, &[x]);
            x = model.add_layer(&format!("norm{layer}"), BatchNorm::default(), &[x, frames]);
            x = model.add_layer(&format!("relu{layer}"), Relu { negative_slope: 0.0 }, &[x]);
        }
        x = model.add_layer("by_time", Permute { order: vec![if self.conv_2d { 3 } else { 2 }] }, &[x]);
        let gru = Recurrent {
            layers: self.rnn_layers,
            direction: Direction::Both,
            dropout: DROPOUT,
            has_lengths: true,
            ..Recurrent::new(Cell::Gru, self.rnn_size)
        };
        x = model.add_layer("gru", gru, &[x, frames]);
        let logits = model.add_layer(HEAD, Linear { axis: 2, ..Linear::new(alphabet.classes()) }, &[x]);
        model.add_layer("loss", CtcLoss::default(), &[logits, labels, frames]);
        model.layers.last_mut().into_iter().for_each(|loss| loss.training.loss_weights = vec![1.0]);
        model.outputs = vec![logits];
        model
    }
}

/// What a recogniser's inputs are for. An ONNX file lacks the loss, so they are as that loss would see them.
pub fn wiring(model: &Model) -> Result<Wiring> {
    if model.layers.iter().any(|layer| matches!(layer.op, Op::CtcLoss(_))) {
        return Wiring::of(model);
    }
    let mut whole = model.clone();
    let inputs = [model.find_tensor(HEAD)?, whole.add_input("labels", None), model.find_tensor(FRAMES)?];
    whole.add_layer("loss", CtcLoss::default(), &inputs);
    Wiring::of(&whole)
}

fn labels(alphabet: &Alphabet) -> Vec<String> {
    std::iter::once(String::new()).chain(characters(alphabet).map(String::from)).collect()
}

/// Gives `model` the weights of a recogniser of the same architecture. Each class that both have keeps its row of the
/// last layer, and the others start from zeros.
pub fn inherit(model: &mut Model, earlier: &Model) -> Result<()> {
    model.weights = earlier.weights.clone();
    let classes = alphabet_of(earlier)?.classes();
    for name in ["weight", "bias"].map(|role| format!("{HEAD}.{role}")) {
        let stored = model.weights.get(&name).filter(|weight| weight.shape().first() == Some(&classes));
        let old = stored.ok_or_else(|| Error::invalid(format!("`{name}` does not fit the alphabet")))?.load()?;
        let (width, mut shape) = (old.len() / classes, old.shape().to_vec());
        shape[0] = model.labels.len();
        let mut values = limits::filled(shape[0] * width, 0f32)?;
        for (class, label) in model.labels.iter().enumerate() {
            if let Some(known) = earlier.labels.iter().position(|other| other == label) {
                values[class * width..][..width].copy_from_slice(&old.values::<f32>()?[known * width..][..width]);
            }
        }
        model.weights.insert(name, Weight::from_tensor(&Tensor::new(&shape, values)?)?);
    }
    Ok(())
}
