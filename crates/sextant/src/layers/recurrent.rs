//! RNN, LSTM and GRU.

use sextant_graph::layers as graph;
use sextant_graph::sequence::{Cell, Direction};

use super::sealed::IntoOp;
use super::{Formula, Layer};

macro_rules! recurrent {
    ($(#[$doc:meta])* $name:ident = $cell:ident, $states:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name(graph::Recurrent);

        impl Layer for $name {}

        impl IntoOp for $name {
            fn into_op(self, inputs: usize) -> graph::Op {
                let states = if self.0.has_initial { self.0.cell.states() } else { 0 };
                graph::Recurrent { has_lengths: inputs > 1 + states, ..self.0 }.into()
            }

            fn further_results(&self) -> &'static [&'static str] {
                &$states
            }
        }

        impl $name {
            /// One layer of this many units, which goes forward from a state of zeros.
            pub fn new(hidden: usize) -> Self {
                Self(graph::Recurrent::new(Cell::$cell, hidden))
            }

            /// With this many layers, each of which reads the output of the one before.
            pub fn layers(self, layers: usize) -> Self {
                Self(graph::Recurrent { layers, ..self.0 })
            }

            /// With a second pass from each sample's own last frame to its first, whose outputs follow the first's in
            /// each frame, and whose weights end in `_reverse`.
            pub fn bidirectional(self) -> Self {
                Self(graph::Recurrent { direction: Direction::Both, ..self.0 })
            }

            /// With only the pass from each sample's own last frame. The outputs keep the order of the input.
            pub fn reversed(self) -> Self {
                Self(graph::Recurrent { direction: Direction::Reverse, ..self.0 })
            }

            /// With training zeroing this share of the values between two of its layers.
            pub fn dropout(self, dropout: f32) -> Self {
                Self(graph::Recurrent { dropout, ..self.0 })
            }

            /// With or without biases.
            pub fn bias(self, bias: bool) -> Self {
                Self(graph::Recurrent { bias, ..self.0 })
            }

            /// With the batch before the frames in the input and the output. The states stay as they are.
            pub fn batch_first(self) -> Self {
                Self(graph::Recurrent { batch_first: true, ..self.0 })
            }

            /// Taking its initial state from its last input, or for an [`Lstm`] its last two.
            pub fn initial_state(self) -> Self {
                Self(graph::Recurrent { has_initial: true, ..self.0 })
            }

            /// A layer that reads a final state of this one, and gives its last layer's part as batch x (directions ·
            /// hidden): a summary of each sample, whatever its length.
            pub fn last_layer(&self) -> Formula {
                last_layer(&self.0)
            }
        }
    };
}

fn last_layer(layer: &graph::Recurrent) -> Formula {
    let directions = layer.direction.count();
    Formula::new(|_, [state]| {
        // This refuses the frames, which are easily given by mistake.
        let state = state.reshape((layer.layers.saturating_mul(directions), state.extent(1), layer.hidden));
        let last = state.narrow(0, state.extent(0) - directions, directions);
        last.transpose(0, 1).reshape((state.extent(1), -1))
    })
}

recurrent! {
    /// Long short-term memory, with the formulas, shapes and weights of PyTorch's `LSTM`.
    ///
    /// | Input | Shape |
    /// |---|---|
    /// | the sequence | frames x batch x features; further axes count as features |
    /// | the lengths, if samples have their own | batch |
    /// | with [`Self::initial_state`], the hidden state and then the cell's | (layers · directions) x batch x hidden |
    ///
    /// Its result is frames x batch x (directions · hidden), and 0 past a sample's length.
    /// [`Builder::add_with_results`](crate::Builder::add_with_results) also gives the final states, `NAME.hidden` and
    /// `NAME.cell`. Layer `K` has the weights `weight_ih_lK`, `weight_hh_lK`, `bias_ih_lK` and `bias_hh_lK`.
    ///
    /// A stream is fed in pieces, each of which starts from the states that the one before ended with:
    ///
    /// ```
    /// use sextant::layers::Lstm;
    /// use sextant::{Builder, Device, Tensor};
    ///
    /// let mut net = Builder::new("stream");
    /// let inputs = [net.input("x", &[4, 1, 3]), net.input("h0", &[1, 1, 8]), net.input("c0", &[1, 1, 8])];
    /// let [y, h, c] = net.add_with_results("lstm", Lstm::new(8).initial_state(), inputs);
    /// [("y", y), ("h", h), ("c", c)].into_iter().for_each(|(name, node)| net.output(name, node));
    /// let mut model = net.build()?;
    /// model.randomize_weights(1)?;
    /// let instance = model.on(&Device::open("cpu")?);
    ///
    /// let zeros = Tensor::new(&[1, 1, 8], vec![0f32; 8])?;
    /// let (mut h, mut c) = (zeros.clone(), zeros);
    /// for piece in [0.5f32; 36].chunks(12) {
    ///     let outputs = instance.run(&[("x", Tensor::new(&[4, 1, 3], piece.to_vec())?), ("h0", h), ("c0", c)])?;
    ///     assert_eq!(outputs["y"].shape(), [4, 1, 8]);
    ///     (h, c) = (outputs["h"].clone(), outputs["c"].clone());
    /// }
    /// # Ok::<(), sextant::Error>(())
    /// ```
    Lstm = Lstm, ["hidden", "cell"]
}

recurrent! {
    /// Gated recurrent units, as PyTorch's `GRU`. It is used as an [`Lstm`] is, and has only the hidden state.
    Gru = Gru, ["hidden"]
}

impl Gru {
    /// With the reset gate applied to the state before its product with the weights, as in the original paper and by
    /// default in ONNX.
    pub fn reset_first(self) -> Self {
        Self(graph::Recurrent { cell: Cell::GruResetFirst, ..self.0 })
    }
}

recurrent! {
    /// An Elman network with tanh, as PyTorch's `RNN`. It is used as an [`Lstm`] is, and has only the hidden state.
    Rnn = Tanh, ["hidden"]
}

impl Rnn {
    /// With a ReLU in place of tanh.
    pub fn relu(self) -> Self {
        Self(graph::Recurrent { cell: Cell::Relu, ..self.0 })
    }
}
