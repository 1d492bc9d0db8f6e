//! Functions of one element at a time.

use crate::{Lower, Lowering, Result, Value};

/// Keeps positive values and scales the others. The default makes them 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Relu {
    /// The factor for values below 0.
    pub negative_slope: f32,
}

impl Lower for Relu {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        Ok(vec![match self.negative_slope {
            0.0 => x.maximum(0.0)?,
            slope => x.greater(0.0)?.select(x, x.mul(slope)?)?,
        }])
    }
}

/// Passes its input on. In training it zeroes some values and scales up the rest.
#[derive(Clone, Debug, PartialEq)]
pub struct Dropout {
    /// The share of values that training zeroes.
    pub ratio: f32,
}

impl Lower for Dropout {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        Ok(layer.take::<1>()?.to_vec())
    }
}
