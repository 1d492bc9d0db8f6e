//! Layers that combine tensors element by element.

use serde::{Deserialize, Serialize};

use super::activation::scaled_and_shifted;
use crate::primitive::Function;
use crate::{Error, Init, Lower, Lowering, Result, Value, shape};

/// How [`Eltwise`] combines its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Combination {
    /// Adds them.
    Sum,
    /// Multiplies them.
    Product,
    /// Takes the largest.
    Max,
}

/// Combines inputs of one shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Eltwise {
    /// How.
    pub combination: Combination,
    /// A factor for each input, or none.
    pub coefficients: Vec<f32>,
}

impl Eltwise {
    /// The plain sum.
    pub fn sum() -> Self {
        Self { combination: Combination::Sum, coefficients: Vec::new() }
    }
}

impl Lower for Eltwise {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let (inputs, factors) = (layer.inputs.len(), self.coefficients.len());
        if inputs < 2 {
            return Err(Error::invalid(format!("it takes at least 2 inputs, but has {inputs}")));
        }
        if factors != 0 && factors != inputs {
            return Err(Error::invalid(format!("it has {factors} coefficients for {inputs} inputs")));
        }
        let function = match self.combination {
            Combination::Sum => Function::Add,
            Combination::Product => Function::Mul,
            Combination::Max => Function::Max,
        };
        let factor = |index: usize| self.coefficients.get(index).copied().unwrap_or(1.0);
        let term = |index: usize| scaled_and_shifted(layer.inputs[index], factor(index), 0.0);
        let combine = |so_far: Value<'g>, index: usize| {
            if layer.inputs[index].shape() != so_far.shape() {
                return Err(mismatch(layer, index, "its inputs must have one shape"));
            }
            so_far.map(function, &[term(index)?])
        };
        Ok(vec![(1..inputs).try_fold(term(0)?, combine)?])
    }
}

/// The error for an input that does not go with the first.
pub(super) fn mismatch(layer: &Lowering<'_>, input: usize, rule: &str) -> Error {
    let describe =
        |index: usize| format!("`{}` is {}", layer.input_name(index), shape::text(&layer.inputs[index].shape()));
    Error::shape(format!("{rule}, but {} and {}", describe(0), describe(input)))
}

/// Multiplies by a second input, or else by the weight `weight`, whose axes line up with the input's from `axis` on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    /// The first axis along which the factor varies.
    pub axis: isize,
    /// How many axes the weight has; all that remain if not given.
    pub axes: Option<usize>,
    /// Whether the weight `bias`, of the factor's shape, is then added.
    pub bias: bool,
}

impl Lower for Scale {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let (x, factor) = operands(layer, self.axis, self.axes, "weight", 1.0)?;
        let mut y = x.mul(aligned(layer, factor, self.axis)?)?;
        if self.bias {
            y = y.add(aligned(layer, layer.weight("bias", &factor.shape(), Init::Around(0.0))?, self.axis)?)?;
        }
        Ok(vec![y])
    }
}

/// Adds a second input, or else the weight `bias`, whose axes line up with the input's from `axis` on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bias {
    /// The first axis along which the bias varies.
    pub axis: isize,
    /// How many axes the weight has; all that remain if not given.
    pub axes: Option<usize>,
}

impl Lower for Bias {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let (x, bias) = operands(layer, self.axis, self.axes, "bias", 0.0)?;
        Ok(vec![x.add(aligned(layer, bias, self.axis)?)?])
    }
}

/// The first input, and the second or else a weight that spans `axes` of the first.
fn operands<'g>(
    layer: &Lowering<'g>,
    axis: isize,
    axes: Option<usize>,
    role: &str,
    centre: f32,
) -> Result<(Value<'g>, Value<'g>)> {
    if let [x, other] = layer.inputs[..] {
        return Ok((x, other));
    }
    let [x] = layer.take()?;
    let extents = x.shape();
    let rest = if axes == Some(0) { &[] } else { &extents[x.axis(axis)?..] };
    let count = axes.unwrap_or(rest.len());
    let spanned = rest.get(..count).ok_or_else(|| {
        Error::shape(format!("there are no {count} axes from axis {axis} on in a tensor of {}", shape::text(&extents)))
    })?;
    Ok((x, layer.weight(role, spanned, Init::Around(centre))?))
}

/// `other`, shaped to broadcast against the first input from `axis` on.
fn aligned<'g>(layer: &Lowering<'g>, other: Value<'g>, axis: isize) -> Result<Value<'g>> {
    let (x, mut extents) = (layer.inputs[0], other.shape());
    if extents.is_empty() {
        return Ok(other);
    }
    let rest = x.shape().split_off(x.axis(axis)?);
    // Trailing extents of 1 are let pass, since a gate that comes from pooling has them.
    let varying = extents.iter().rposition(|&extent| extent != 1).map_or(0, |last| last + 1);
    if extents.len() > rest.len() || extents[..varying] != rest[..varying] {
        return Err(mismatch(layer, layer.inputs.len() - 1, &format!("its inputs must agree from axis {axis} on")));
    }
    extents.resize(rest.len(), 1);
    other.reshape(&extents)
}
