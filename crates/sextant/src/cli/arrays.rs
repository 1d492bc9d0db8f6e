//! Tensors that the commands make up or put together.

use sextant_graph::primitive::Primitive;
use sextant_graph::{
    Condition, Demand, Error, Input, Model, Result, Tensor, TensorId, Weight, limits, lower, shape, types,
};
use sextant_runtime::refused_sample;

/// A value for each input, at its stated shape, with a variance of 1 as random weights expect. An input that a layer
/// takes for classes or indices gets whole numbers in its range, and lengths are the longest that fit.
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
        inputs[labels.input].1 = random_classes(&shapes[labels.input], labels.classes, None, seed)?;
    }
    let (ids, mut tensors): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
    let demands = lower(model, &model.whole(), &shapes).map(|program| program.demands).unwrap_or_default();
    meet_demands(model, &demands, &mut tensors, seed)?;
    // Ones suit most whole numbers: an index, a count or a mask.
    for (&id, tensor) in ids.iter().zip(&mut tensors).filter(|(id, _)| !types::is_float(model.dtype(**id))) {
        *tensor = types::tensor_of(tensor.shape(), &limits::filled(tensor.len(), 1.0)?, model.dtype(id))?;
    }
    Ok(ids.into_iter().zip(tensors).collect())
}

/// Any of the classes but the blank.
fn random_classes(shape: &[usize], classes: usize, blank: Option<usize>, seed: u64) -> Result<Tensor> {
    let count = (classes - usize::from(blank.is_some())) as f32;
    let draws = Weight::uniform(shape, seed, count / 2.0, count / 2.0)?.load()?;
    let values = draws.values::<f32>()?.iter().map(|draw| draw.floor().min(count - 1.0));
    let skipping = |class: f32| if blank.is_some_and(|blank| class >= blank as f32) { class + 1.0 } else { class };
    Tensor::new(shape, values.map(skipping).collect())
}

/// Replaces the inputs that layers take for CTC labels or for lengths.
fn meet_demands(model: &Model, demands: &[Demand], inputs: &mut [Tensor], seed: u64) -> Result<()> {
    let mut lengths = std::collections::BTreeSet::new();
    for demand in demands {
        let mut sources = (0..demand.program.outputs.len()).map(|output| source(demand, output));
        if let Condition::Labels { ctc, .. } = demand.condition
            && let Some(labels) = sources.next().flatten()
        {
            inputs[labels] = random_classes(inputs[labels].shape(), ctc.classes, Some(ctc.blank), seed)?;
            lengths.extend(sources.flatten().filter(|&input| input != labels));
        } else {
            lengths.extend(sources.flatten());
        }
    }
    let fill = |input: &mut Tensor, length: u32| -> Result<()> {
        *input = Tensor::new(input.shape(), vec![length as f32; shape::len(input.shape())])?;
        Ok(())
    };
    lengths.iter().try_for_each(|&input| fill(&mut inputs[input], 0))?;
    // Layers may scale a length before it is checked, so the longest is found a bit at a time.
    for input in lengths {
        let mut longest = 0;
        for bit in (0..f32::MANTISSA_DIGITS).rev() {
            fill(&mut inputs[input], longest | 1 << bit)?;
            longest |= u32::from(refused_sample(model, demands, inputs)?.is_none()) << bit;
        }
        fill(&mut inputs[input], longest)?;
    }
    Ok(())
}

/// The input that one of a demand's values comes from.
fn source(demand: &Demand, output: usize) -> Option<usize> {
    let (mut waiting, mut seen) = (vec![demand.program.outputs[output].node], std::collections::HashSet::new());
    while let Some(node) = waiting.pop() {
        match demand.program[node].primitive {
            Primitive::Input(input) => return Some(input),
            _ => waiting.extend(demand.program[node].operands.iter().filter(|&&operand| seen.insert(operand))),
        }
    }
    None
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
    let mut values = limits::reserved(shape::checked_len(&joined)?)?;
    for part in parts {
        values.extend(types::numbers_of(part)?);
    }
    types::tensor_of(&joined, &values, first.dtype())
}
