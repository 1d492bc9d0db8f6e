//! Holding a run's inputs to what its layers demand of them.

use sextant_graph::{Demand, Error, Model, Result, Tensor};

/// As [`refusal`], with the sample's place in the batch in the error.
pub fn refused_sample(model: &Model, demands: &[Demand], inputs: &[Tensor]) -> Result<Option<(usize, Error)>> {
    first_refused(model, demands, inputs, |sample| format!("sample {sample} of the batch: "))
}

/// The first sample that a layer refuses, and why. `inputs` are those of the program that holds the demands.
pub fn refusal(model: &Model, demands: &[Demand], inputs: &[Tensor]) -> Result<Option<(usize, Error)>> {
    first_refused(model, demands, inputs, |_| String::new())
}

fn first_refused(
    model: &Model,
    demands: &[Demand],
    inputs: &[Tensor],
    name: fn(usize) -> String,
) -> Result<Option<(usize, Error)>> {
    for demand in demands {
        let values = sextant_reference::evaluate(&demand.program, inputs, &|_, error| error)?;
        if let Some(warning) = demand.warning(&values) {
            tracing::warn!("{}: {warning}", model.layers[demand.layer.0]);
        }
        if let Some((sample, error)) = demand.fault(&values)? {
            let error = error.prefixed(name(sample));
            return Ok(Some((sample, model.layers[demand.layer.0].blame(error))));
        }
    }
    Ok(None)
}
