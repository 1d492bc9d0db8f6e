//! What training must allow for in a model from an ONNX file, which was exported to be run and not to learn.

use sextant_data::Dataset;
use sextant_graph::layers::{Linear, Op};
use sextant_graph::operators::Operator;
use sextant_graph::types::{Dimension, is_float};
use sextant_graph::{Layer, Model, Result, TensorId, lower};

use super::separation::keeps_samples_apart;
use crate::Source;
use crate::product::writer;
use crate::samples::{Drawing, feed};

/// No trained weight is this large, and what a mask adds to hide a score is.
const MASKING: f32 = 1e4;

/// Whether the model's first input has the stated type that a file from ONNX gives it.
pub fn is_imported(model: &Model) -> bool {
    model.inputs.first().is_some_and(|input| model.declared.contains_key(model.tensor_name(input.tensor)))
}

/// All zeros or all ones are how a bias or a scale starts.
fn is_mask(values: &[f32]) -> bool {
    values.iter().any(|value| value.abs() >= MASKING)
        || values.iter().all(|&value| value == 0.0 || value == 1.0) && values.contains(&0.0) && values.contains(&1.0)
}

/// An exporter stores a mask as it does a weight, be it added or a factor. Decay would wear it down, and turn an
/// infinity into NaN.
pub fn freeze_masks(model: &mut Model) -> Result<()> {
    for layer in model.layers.iter_mut().filter(|layer| layer.op.is_one_of(&["Weight"])) {
        if let Some(weight) = model.weights.get(&layer.weight_name("weight")) {
            layer.training.frozen |= is_mask(weight.load()?.values()?);
        }
    }
    Ok(())
}

/// The layer that writes a tensor, if it is this operator.
fn written_by<'m>(model: &'m Model, tensor: TensorId, operator: &str) -> Option<&'m Layer> {
    Some(&model.layers[writer(model, tensor)?]).filter(|layer| layer.op.is_one_of(&[operator]))
}

/// The name and the shape of the weight that a tensor is.
fn stored(model: &Model, tensor: TensorId) -> Option<(String, Vec<i64>)> {
    let layer = written_by(model, tensor, "Weight").filter(|_| is_float(model.dtype(tensor)))?;
    let Op::Operator(operator) = &layer.op else { return None };
    Some((layer.weight_name("weight"), operator.ints("shape")?.to_vec()))
}

/// The fully connected layer that a `MatMul` with a stored matrix is, with the `Add` of a stored bias if that follows.
fn as_linear(model: &Model, scores: TensorId) -> Option<Layer> {
    let last = &model.layers[writer(model, scores)?];
    let (product, bias) = match last.inputs[..] {
        [a, b] if last.op.is_one_of(&["Add"]) => {
            [(a, b), (b, a)].into_iter().find_map(|(product, bias)| Some((product, Some(stored(model, bias)?))))?
        }
        _ => (scores, None),
    };
    let &[x, matrix] = &written_by(model, product, "MatMul")?.inputs[..] else { return None };
    let (weight, shape) = stored(model, matrix)?;
    let &[_, outputs] = &shape[..] else { return None };
    if bias.as_ref().is_some_and(|(_, shape)| *shape != [outputs] && *shape != [1, outputs]) {
        return None;
    }
    let linear = Linear { outputs: outputs.try_into().ok()?, bias: bias.is_some(), axis: -1, transposed: true };
    let names = [("weight", weight)].into_iter().chain(bias.map(|(name, _)| ("bias", name)));
    let weight_names = names.map(|(role, name)| (role.to_owned(), name)).collect();
    Some(Layer { op: linear.into(), kind: "Gemm".to_owned(), inputs: vec![x], weight_names, ..last.clone() })
}

/// Makes one layer of a head that is written as a product and a sum, and tells whether there was one.
pub fn join_head(model: &mut Model, mut scores: TensorId) -> bool {
    let before = |tensor| ["Identity", "Cast"].iter().find_map(|name| written_by(model, tensor, name)?.inputs.first());
    while let Some(&input) = before(scores) {
        scores = input;
    }
    writer(model, scores).zip(as_linear(model, scores)).map(|(index, linear)| model.layers[index] = linear).is_some()
}

/// Has each output that follows from these scores state `new` classes where it stated `old`.
pub fn restate_classes(model: &mut Model, logits: TensorId, [old, new]: [usize; 2]) {
    let Some(head) = writer(model, logits) else { return };
    for &output in &model.outputs {
        let follows = model.stage_for(&[output]).layers.iter().any(|layer| layer.0 == head);
        let declared = model.declared.get_mut(&model.tensors[output.0]).filter(|_| follows);
        let axes = declared.and_then(|declared| declared.dimensions.as_mut()).into_iter().flatten();
        axes.skip(1)
            .filter(|axis| **axis == Dimension::Fixed(old))
            .take(1)
            .for_each(|axis| *axis = Dimension::Fixed(new));
    }
}

/// Turns a `Reshape`, which may state sizes, into what keeps the batch and flattens the rest.
pub fn flatten_instead(layer: &mut Layer) {
    if let Op::Operator(operator) = &mut layer.op
        && operator.name == "Reshape"
    {
        (*operator, layer.kind) = (Operator::new("Flatten", operator.version), "Flatten".to_owned());
        layer.inputs.truncate(1);
    }
}

fn batch_axis(model: &mut Model) -> Option<&mut Dimension> {
    let name = &model.tensors[model.inputs.first()?.tensor.0];
    model.declared.get_mut(name)?.dimensions.as_mut()?.first_mut()
}

/// The batch size that the model can take: `wanted`, unless the file fixes another and its layers rely on that.
pub fn admit_batch(model: &mut Model, set: &Dataset, wanted: usize) -> Result<usize> {
    let Some(&mut Dimension::Fixed(fixed @ 1..)) = batch_axis(model) else { return Ok(wanted) };
    let own = feed(model, set, Drawing::plain(fixed))?.tensor_shapes(model)?;
    // A batch that ends up along another axis may have been mixed, as by a reshape to 1 x N.
    let grows = |(own, other): (&Vec<usize>, &Vec<usize>)| {
        own == other || own.get(1..) == other.get(1..) && own[0] * wanted == other[0] * fixed
    };
    let mut free = model.clone();
    for layer in &mut free.layers {
        let is_flat = |(x, y): (&TensorId, &TensorId)| {
            own[x.0].first() == Some(&fixed) && matches!(own[y.0][..], [rows, _] if rows == fixed)
        };
        if layer.inputs.first().zip(layer.outputs.first()).is_some_and(is_flat) {
            flatten_instead(layer);
        }
    }
    let other = feed(&free, set, Drawing::plain(wanted))?.tensor_shapes(&free);
    if wanted == fixed || !other.is_ok_and(|other| own.iter().zip(&other).all(grows)) {
        return Ok(fixed);
    }
    let program = |size| lower(&free, &free.whole(), feed(&free, set, Drawing::plain(size))?.shapes());
    let (few, many) = (wanted.min(fixed), wanted.max(fixed));
    if !keeps_samples_apart(&free, &program(few)?, &program(many)?, many) {
        return Ok(fixed);
    }
    batch_axis(&mut free).into_iter().for_each(|axis| *axis = Dimension::Free(String::new()));
    *model = free;
    Ok(wanted)
}
