//! Tensors that the commands make up or put together.

use sextant_graph::{Error, Input, Model, Result, Tensor, TensorId, Weight, limits, shape};

/// A value for each input, at its stated shape, with a variance of 1 as random weights expect. An input that a layer
/// takes for classes or indices gets whole numbers in its range.
pub fn random_inputs(model: &Model, seed: u64) -> Result<Vec<(TensorId, Tensor)>> {
    let draw = |((input, shape), index): ((&Input, Vec<usize>), u64)| {
        let values = Weight::uniform(&shape, seed.wrapping_sub(index), 0.0, 3f32.sqrt())?.load();
        let named = |error: Error| error.prefixed(format_args!("input `{}`: ", model.tensor_name(input.tensor)));
        Ok((input.tensor, values.map_err(named)?))
    };
    let shapes = model.default_shapes()?;
    let mut inputs = model.inputs.iter().zip(shapes.clone()).zip(1..).map(draw).collect::<Result<Vec<_>>>()?;
    // A fault of the model is told by the run, which may not even need the layer that has it.
    for labels in model.class_inputs(&shapes).unwrap_or_default() {
        let (shape, classes) = (&shapes[labels.input], labels.classes as f32);
        let draws = Weight::uniform(shape, seed, classes / 2.0, classes / 2.0)?.load()?;
        let values = draws.values::<f32>()?.iter().map(|draw| draw.floor().min(classes - 1.0));
        inputs[labels.input].1 = Tensor::new(shape, values.collect())?;
    }
    Ok(inputs)
}

/// The values of one tensor over several runs, joined along the first axis.
pub fn join(name: &str, parts: &[Tensor]) -> Result<Tensor> {
    let first = match parts {
        [] => return Tensor::new::<f32>(&[0], Vec::new()),
        [only] => return Ok(only.clone()),
        [first, ..] => first,
    };
    if let Some(other) = parts.iter().find(|part| part.shape() != first.shape()) {
        let (one, another) = (shape::text(first.shape()), shape::text(other.shape()));
        return Err(Error::shape(format!("`{name}` is {one} for one image and {another} for another"))
            .with_help("bring the images to one size with --resize WxH or --crop N, or run them one at a time"));
    }
    let mut joined = shape::with_rank(first.shape(), 1);
    joined[0] = joined[0].saturating_mul(parts.len());
    let mut values = limits::reserved::<f32>(shape::checked_len(&joined)?)?;
    for part in parts {
        values.extend_from_slice(part.values()?);
    }
    Tensor::new(&joined, values)
}
