//! What a layer asks of small inputs, such as lengths, so that the host can name a bad sample before a run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::primitive::Primitive;
use crate::sequence::{Ctc, Recurrence};
use crate::{Error, Graph, LayerId, Program, Result, Tensor, Value, shape};

/// The most elements in a node that the host computes at every run, unless the values themselves have more.
const MAX_LEN: usize = 1 << 18;

/// The most nodes that it computes for one demand.
const MAX_NODES: usize = 256;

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
    /// Of the first frame's flags: that they are 0, so that no stream asks for a state which the run lacks. This is
    /// only worth a [`Demand::warning`], because Caffe's first run gives the same answer.
    FreshStart,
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
    has_warned: Arc<AtomicBool>,
}

/// Whether the values take no more than a little arithmetic on the inputs.
fn are_cheap(graph: &Graph, values: &[Value<'_>]) -> bool {
    use Primitive::{Concat, Constant, Input, Map, Reduce};
    let most = values.iter().map(|value| shape::len(&value.shape())).fold(MAX_LEN, usize::max);
    let (mut seen, mut pending) = (BTreeSet::new(), values.iter().map(Value::id).collect::<Vec<_>>());
    while let Some(id) = pending.pop() {
        if !seen.insert(id) {
            continue;
        }
        let node = graph.value(id).node();
        let is_plain = matches!(node.primitive, Input(_) | Constant(_) | Map(_) | Reduce(_) | Concat(_));
        if !(is_plain || node.primitive.is_view()) || shape::len(&node.shape) > most || seen.len() > MAX_NODES {
            return false;
        }
        pending.extend(node.operands);
    }
    true
}

impl Demand {
    /// None if the values are not cheap. The device then has the last word.
    pub(crate) fn new(graph: &Graph, layer: LayerId, condition: Condition, values: &[Value<'_>]) -> Option<Self> {
        let program = match condition {
            _ if are_cheap(graph, values) => graph.program(values),
            // No device would tell, so flags that the host cannot see are warned of.
            Condition::FreshStart => Program::default(),
            _ => return None,
        };
        Some(Self { layer, condition, program, has_warned: Arc::default() })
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
            Condition::FreshStart => None,
        })
    }

    /// What a user should know about a run that goes ahead, given the same outputs. It is said once.
    pub fn warning(&self, values: &[Tensor]) -> Option<&'static str> {
        let is_fresh = |flags: &Tensor| flags.values::<f32>().is_ok_and(|flags| flags.iter().all(|&flag| flag == 0.0));
        let applies = matches!(self.condition, Condition::FreshStart) && !values.first().is_some_and(is_fresh);
        (applies && !self.has_warned.swap(true, Ordering::Relaxed)).then_some(
            "a stream whose `cont` is not 0 at the first frame starts from a state of zeros, where Caffe would go on \
             from the batch before. To carry the state, set `expose_hidden: true` and feed it back",
        )
    }
}
