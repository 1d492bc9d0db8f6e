//! Holding a run's inputs to what its layers demand of them.

use sextant_graph::{Demand, Error, Model, Result, Tensor};

/// The first sample that a layer refuses, and why. `inputs` are those of the program that holds the demands.
pub fn refused_sample(model: &Model, demands: &[Demand], inputs: &[Tensor]) -> Result<Option<(usize, Error)>> {
    for demand in demands {
        let values = sextant_reference::evaluate(&demand.program, inputs, &|_, error| error)?;
        if let Some((sample, error)) = demand.fault(&values)? {
            let error = error.prefixed(format_args!("sample {sample} of the batch: "));
            return Ok(Some((sample, model.layers[demand.layer.0].blame(error))));
        }
    }
    Ok(None)
}
