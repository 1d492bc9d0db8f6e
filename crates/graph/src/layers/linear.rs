//! Layers that are one matrix of weights.

use serde::{Deserialize, Serialize};

use crate::{Error, Init, Lower, Lowering, Result, Value, shape};

/// A fully connected layer. Weights: `weight` of `[outputs, inputs]`, and `bias`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Linear {
    /// The number of values that it gives a sample.
    pub outputs: usize,
    /// Whether a bias is added.
    pub bias: bool,
    /// This axis and those after it are flattened into a sample's values.
    pub axis: isize,
    /// Whether `weight` is stored as `[inputs, outputs]`.
    pub transposed: bool,
}

impl Linear {
    /// A layer with a bias that takes everything after the batch axis.
    pub fn new(outputs: usize) -> Self {
        Self { outputs, bias: true, axis: 1, transposed: false }
    }
}

impl Lower for Linear {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        if self.outputs == 0 {
            return Err(Error::invalid("it needs at least one output"));
        }
        let extents = x.shape();
        let (batch, sample) = extents.split_at(x.axis(self.axis)?);
        let depth = shape::len(sample);
        let order = if self.transposed { [1, 0] } else { [0, 1] };
        if let Some(&[.., rows, columns]) = layer.stored_shape("weight") {
            let [outputs, trained] = order.map(|axis| [rows, columns][axis]);
            if outputs == self.outputs && trained != depth {
                let (name, whole) = (layer.input_name(0), shape::text(&extents));
                return Err(Error::shape(format!(
                    "it takes {trained} values a sample, but `{name}` gives {depth} ({whole})"
                )));
            }
        }
        let weight = layer.weight("weight", &order.map(|axis| [self.outputs, depth][axis]), Init::FanIn(depth))?;
        let mut y = x.reshape(&[shape::len(batch), depth])?.matmul(weight.permute(&order)?)?;
        if self.bias {
            y = y.add(layer.weight("bias", &[self.outputs], Init::Around(0.0))?)?;
        }
        Ok(vec![y.reshape(&[batch, &[self.outputs]].concat())?])
    }
}

/// Replaces each index by that row of a table. Weights: `weight` of `[rows, outputs]`, and `bias`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Embedding {
    /// The number of different indices.
    pub rows: usize,
    /// The length of a row, which becomes a new last axis.
    pub outputs: usize,
    /// Whether a bias is added.
    pub bias: bool,
}

impl Lower for Embedding {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [indices] = layer.take()?;
        if self.rows == 0 || self.outputs == 0 {
            return Err(Error::invalid("its table needs at least one row and one output"));
        }
        layer.expect_classes(indices, self.rows, None);
        let table = layer.weight("weight", &[self.rows, self.outputs], Init::FanIn(1))?;
        let mut y = table.gather(0, indices.reshape(&[shape::len(&indices.shape()), 1])?)?;
        if self.bias {
            y = y.add(layer.weight("bias", &[self.outputs], Init::Around(0.0))?)?;
        }
        Ok(vec![y.reshape(&[indices.shape(), vec![self.outputs]].concat())?])
    }
}
