//! Layers that move values without changing them.

use crate::{Error, Lower, Lowering, Result, Value, shape};

/// Joins its inputs along an axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Concat {
    /// Negative ones count from the end.
    pub axis: isize,
}

impl Lower for Concat {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let axis = layer.inputs.first().map_or(Ok(0), |first| first.axis(self.axis))?;
        Ok(vec![layer.graph.concat(&layer.inputs, axis)?])
    }
}

/// Merges a run of axes into one. The default merges all but the batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Flatten {
    /// The first axis of the run.
    pub axis: isize,
    /// The last.
    pub end_axis: isize,
}

impl Default for Flatten {
    fn default() -> Self {
        Self { axis: 1, end_axis: -1 }
    }
}

impl Lower for Flatten {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let (extents, first, last) = (x.shape(), x.axis(self.axis)?, x.axis(self.end_axis)?);
        if last < first {
            return Err(Error::shape(format!("its last axis, {last}, comes before its first, {first}")));
        }
        let merged = shape::len(&extents[first..=last]);
        Ok(vec![x.reshape(&[&extents[..first], &[merged], &extents[last + 1..]].concat())?])
    }
}
