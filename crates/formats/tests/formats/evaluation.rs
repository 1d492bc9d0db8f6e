//! Runs a model on the reference.

use std::collections::HashMap;

use sextant_graph::{Model, Result, Tensor, TensorId, lower, shape};

/// The tensors of these names.
pub fn evaluate(model: &Model, inputs: &[(String, Tensor)], names: &[&str]) -> Result<Vec<Tensor>> {
    let wanted = names.iter().map(|name| model.find_tensor(name)).collect::<Result<Vec<_>>>()?;
    let mut known: HashMap<TensorId, Tensor> = HashMap::new();
    for (name, tensor) in inputs {
        let input = model.inputs.iter().find(|input| model.tensor_name(input.tensor) == name).unwrap();
        known.insert(input.tensor, tensor.clone());
    }
    for stage in model.stages(&wanted) {
        let given: Vec<Tensor> = stage.inputs.iter().map(|tensor| known[tensor].clone()).collect();
        let program = lower(model, &stage, &given.iter().map(|tensor| tensor.shape().to_vec()).collect::<Vec<_>>())?;
        if let Some((node, absent)) = program.parameters().find(|(_, parameter)| parameter.weight.is_none()) {
            return Err(model.missing_weight(node.layer.unwrap(), &absent.name));
        }
        let results =
            sextant_reference::evaluate(&program, &given, &|layer, error| model.layers[layer.0].blame(error))?;
        for ((&tensor, output), result) in stage.outputs.iter().zip(&program.outputs).zip(&results) {
            let cut =
                output.extent.map(|extent| trimmed(result, extent.axis, values(&results[extent.output])[0] as usize));
            known.insert(tensor, cut.unwrap_or_else(|| result.clone()));
        }
    }
    Ok(wanted.iter().map(|tensor| known[tensor].clone()).collect())
}

fn trimmed(tensor: &Tensor, axis: usize, len: usize) -> Tensor {
    let mut extents = tensor.shape().to_vec();
    let (whole, inner) = (shape::len(&extents[axis..]), shape::len(&extents[axis + 1..]));
    extents[axis] = len;
    Tensor::new(&extents, values(tensor).chunks(whole).flat_map(|run| run[..len * inner].to_vec()).collect()).unwrap()
}

pub fn values(tensor: &Tensor) -> &[f32] {
    tensor.values().unwrap()
}

/// The tensor `y` for one input `x`.
pub fn y_of_x(model: &Model, shape: &[usize], x: &[f32]) -> Result<Vec<f32>> {
    Ok(values(&evaluate(model, &[("x".into(), Tensor::new(shape, x.to_vec())?)], &["y"])?[0]).to_vec())
}
