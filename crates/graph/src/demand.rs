//! What a layer asks of small inputs, such as lengths, so that the host can name a bad sample before a run.

use crate::primitive::Primitive;
use crate::sequence::{Ctc, Recurrence};
use crate::{Error, LayerId, Program, Result, Tensor, shape};

/// The most elements in a node that the host computes at every run.
const MAX_LEN: usize = 1 << 18;

/// What must hold of some values.
#[derive(Clone, Copy, Debug)]
pub enum Condition {
    /// Of a length for each sample: that it fits in this many frames.
    Lengths(usize),
    /// Of labels, lengths and the labels' lengths: that no sample has a [`Ctc::flaw`].
    Labels {
        /// Its sizes.
        ctc: Ctc,
        /// Whether a [`Ctc::shortfall`] is refused too.
        must_fit: bool,
    },
}

/// A condition, and where its values come from.
#[derive(Clone, Debug)]
pub struct Demand {
    /// The layer that makes it.
    pub layer: LayerId,
    /// What must hold.
    pub condition: Condition,
    /// Computes the values from the inputs of the program that holds the demand.
    pub program: Program,
}

impl Demand {
    /// None if the values take more than a little arithmetic on the inputs. The device then has the last word.
    pub(crate) fn new(layer: LayerId, condition: Condition, program: Program) -> Option<Self> {
        use Primitive::{Concat, Constant, Input, Map, Reduce};
        let is_cheap = |node: &crate::Node| {
            let is_plain = matches!(node.primitive, Input(_) | Constant(_) | Map(_) | Reduce(_) | Concat(_));
            (is_plain || node.primitive.is_view()) && shape::len(&node.shape) <= MAX_LEN
        };
        program.nodes.iter().all(is_cheap).then_some(Self { layer, condition, program })
    }

    /// The first sample at fault, given the outputs of [`Self::program`].
    pub fn fault(&self, values: &[Tensor]) -> Result<Option<(usize, Error)>> {
        Ok(match self.condition {
            Condition::Lengths(frames) => Recurrence::bad_length(values[0].values()?, frames),
            Condition::Labels { ctc, must_fit } => {
                let (lengths, label_lengths) = (values[1].values::<f32>()?, values[2].values::<f32>()?);
                values[0].values::<f32>()?.chunks(ctc.longest).enumerate().find_map(|(sample, row)| {
                    let (length, label_length) = (lengths[sample], label_lengths[sample]);
                    let shortfall = || must_fit.then(|| ctc.shortfall(row, length, label_length)).flatten();
                    Some((sample, ctc.flaw(row, length, label_length).or_else(shortfall)?))
                })
            }
        })
    }
}
