//! Tensors that the commands make up or put together.

use sextant_graph::{Error, Input, Model, Result, Tensor, TensorId, Weight, limits, shape};

/// A value for each input, at its stated shape, with a variance of 1 as random weights expect.
pub fn random_inputs(model: &Model, seed: u64) -> Result<Vec<(TensorId, Tensor)>> {
    let draw = |((input, shape), index): ((&Input, Vec<usize>), u64)| {
        let values = Weight::uniform(&shape, seed.wrapping_sub(index), 0.0, 3f32.sqrt())?.load();
        let named = |error: Error| error.prefixed(format_args!("input `{}`: ", model.tensor_name(input.tensor)));
        Ok((input.tensor, values.map_err(named)?))
    };
    model.inputs.iter().zip(model.default_shapes()?).zip(1..).map(draw).collect()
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
