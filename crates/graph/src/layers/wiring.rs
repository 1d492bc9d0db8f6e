//! Layers that compute nothing: they start, copy or end tensors.

use serde::{Deserialize, Serialize};

use crate::{Init, Lower, Lowering, Result, Value};

/// Gives tensors that each hold one value throughout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fill {
    /// The shape and the value of each.
    pub outputs: Vec<(Vec<usize>, f32)>,
}

impl Lower for Fill {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [] = layer.take()?;
        self.outputs.iter().map(|(shape, value)| layer.graph.full(shape, *value)).collect()
    }
}

/// Gives its weight `weight`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    /// The weight's shape.
    pub shape: Vec<usize>,
}

impl Lower for Parameter {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [] = layer.take()?;
        Ok(vec![layer.weight("weight", &self.shape, Init::FanIn(1))?])
    }
}

/// Gives its input as each of its outputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split;

impl Lower for Split {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        Ok(vec![x; layer.output_count()])
    }
}

/// Takes tensors so that they are not outputs of the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence;

impl Lower for Silence {
    fn lower<'g>(&self, _: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        Ok(Vec::new())
    }
}
