//! Layers that pick values or samples.

use serde::{Deserialize, Serialize};

use super::arithmetic::mismatch;
use super::axes::{along, positions};
use crate::{Error, Lower, Lowering, Result, Value, shape};

/// The indices of the largest values, best first; of equal values, the later first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArgMax {
    /// How many are taken.
    pub top_k: usize,
    /// The axis to search. With none, each whole sample is searched, and the result is `[batch, 1, top_k, 1…]`.
    pub axis: Option<isize>,
    /// Whether the values are given: in place of the indices along an axis, else as a second channel.
    pub values: bool,
}

impl ArgMax {
    /// The indices and the values.
    fn best<'g>(&self, x: Value<'g>, axis: usize) -> Result<[Value<'g>; 2]> {
        let (extents, top_k) = (x.shape(), self.top_k);
        let extent = extents[axis];
        if top_k == 0 || top_k > extent {
            return Err(Error::shape(format!("cannot take the best {top_k} of {extent} values")));
        }
        let places = positions(x.graph(), axis, extents.len(), extent)?;
        if top_k == 1 {
            let largest = x.max(&[axis])?;
            return Ok([x.equal(largest)?.select(places, 0.0)?.max(&[axis])?, largest]);
        }
        // The primitive prefers the earlier of equal values, so it searches from the end.
        let from_end = |index: Value<'g>| index.neg()?.add((extent - 1) as f32);
        let indices = from_end(x.gather(axis, from_end(places)?)?.top_k(axis, top_k)?)?;
        Ok([indices, x.gather(axis, indices)?])
    }
}

impl Lower for ArgMax {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        if let Some(axis) = self.axis {
            return Ok(vec![self.best(x, x.axis(axis)?)?[usize::from(self.values)]]);
        }
        let (extents, batch) = (x.shape(), x.shape()[x.axis(0)?]);
        let both = self.best(x.reshape(&[batch, 1, shape::len(&extents[1..])])?, 2)?;
        let joined = layer.graph.concat(&both[..1 + usize::from(self.values)], 1)?;
        let mut result = joined.shape();
        result.resize(extents.len().max(3), 1);
        Ok(vec![joined.reshape(&result)?])
    }
}

/// The samples of the first input that the second, a list of indices, names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchReindex;

impl Lower for BatchReindex {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x, indices] = layer.take()?;
        let [count] = indices.extents()?;
        Ok(vec![x.gather(x.axis(0)?, indices.reshape(&along(0, x.shape().len(), count))?)?])
    }
}

/// Of each input but the last, the samples for which the last is not 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filter;

impl Lower for Filter {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [first, .., selector] = layer.inputs[..] else {
            return Err(Error::invalid("it takes at least one input to filter, and a selector"));
        };
        let (batch, last) = (first.shape()[first.axis(0)?], layer.inputs.len() - 1);
        if let Some(other) = layer.inputs.iter().position(|input| input.shape().first() != Some(&batch)) {
            return Err(mismatch(layer, other, "its inputs must have the same number of samples"));
        }
        if shape::len(&selector.shape()[1..]) != 1 {
            return Err(mismatch(layer, last, "its last input must have one value a sample"));
        }
        let kept = selector.reshape(&[batch])?.select(1.0, 0.0)?;
        let (kept_first, count) = (kept.top_k(0, batch)?, kept.sum(&[0])?);
        let filter = |x: &Value<'g>| {
            let y = x.gather(0, kept_first.reshape(&along(0, x.shape().len(), batch))?)?;
            layer.cut_short(y, 0, count);
            Ok(y)
        };
        layer.inputs[..last].iter().map(filter).collect()
    }

    fn decides_shape(&self) -> bool {
        true
    }
}
