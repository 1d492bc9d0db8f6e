//! The operators that are layers of our own, which fine-tuning and the image commands know.

use std::collections::BTreeSet;

use sextant_graph::layers::{BatchNorm, Conv, Linear, Op, Relu, Softmax};
use sextant_graph::operators::{Attribute, Operator};
use sextant_graph::primitive::Window;
use sextant_graph::{DType, Model, types};

const AFFINE: &[&str] = &["weight", "bias"];

/// Whether an operator whose first input has this type may become a layer of our own. The statistics of a batch norm
/// may have another type than a narrow input, which that layer could not write back.
pub fn suits_own_layer(operator: &Operator, dtype: DType) -> bool {
    dtype == DType::F32 || matches!(dtype, DType::F16 | DType::Bf16) && operator.name != "BatchNormalization"
}

/// The layer and the roles of its weights, for an operator whose inputs after the first are stored, with these shapes.
pub fn own_layer(operator: &Operator, stored: &[Vec<usize>]) -> Option<(Op, &'static [&'static str])> {
    let is_usual = |name: &str, usual: f32| operator.float(name).is_none_or(|value| value == usual);
    Some(match (operator.name.as_str(), stored) {
        ("Conv", [filter, bias @ ..]) if bias.len() < 2 => (conv(operator, filter, !bias.is_empty())?.into(), AFFINE),
        ("Gemm", [matrix, bias @ ..]) if is_usual("alpha", 1.0) && is_usual("beta", 1.0) && is_usual("transA", 0.0) => {
            let (&[rows, columns], transposed) = (&matrix[..], is_usual("transB", 0.0)) else { return None };
            let outputs = if transposed { columns } else { rows };
            if rows * columns == 0 || !bias.is_empty() && bias != [vec![outputs]] && bias != [vec![1, outputs]] {
                return None;
            }
            (
                Linear {
                    bias: !bias.is_empty(),
                    transposed,
                    outputs,
                    axis: if operator.version < 29 { 1 } else { -1 },
                }
                .into(),
                AFFINE,
            )
        }
        ("BatchNormalization", [scale, _, _, _]) if scale.len() == 1 && is_usual("training_mode", 0.0) => {
            let epsilon = operator.float("epsilon").unwrap_or(1e-5);
            (
                BatchNorm { epsilon, affine: true, ..BatchNorm::default() }.into(),
                &["weight", "bias", "running_mean", "running_var"],
            )
        }
        ("Relu", []) => (Relu::default().into(), &[]),
        ("Softmax", []) if operator.version >= 13 => {
            (Softmax { axis: operator.int("axis").unwrap_or(-1).try_into().ok()? }.into(), &[])
        }
        _ => return None,
    })
}

fn conv(operator: &Operator, filter: &[usize], bias: bool) -> Option<Conv> {
    let [outputs, _, kernel @ ..] = filter else { return None };
    let size = |name: &str, count: usize, index: usize, usual: usize| match operator.ints(name) {
        Some(sizes) => usize::try_from(*sizes.get(index).filter(|_| sizes.len() == count * kernel.len())?).ok(),
        None => Some(usual),
    };
    let window = |axis: usize| {
        let (pad_before, pad_after) = (size("pads", 2, axis, 0)?, size("pads", 2, kernel.len() + axis, 0)?);
        Some(Window {
            kernel: kernel[axis],
            stride: size("strides", 1, axis, 1)?,
            dilation: size("dilations", 1, axis, 1)?,
            pad_before,
            pad_after,
        })
    };
    let (windows, groups) =
        ((0..kernel.len()).map(window).collect::<Option<_>>()?, operator.int("group").unwrap_or(1).try_into().ok()?);
    // One window would stand for any number of axes.
    (kernel.len() > 1 && matches!(operator.text("auto_pad"), None | Some("NOTSET"))).then_some(Conv {
        outputs: *outputs,
        windows,
        groups,
        bias,
        axis: 1,
    })
}

/// What an operator takes a stored tensor for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It learns, however small it is.
    Parameter,
    /// It never learns, however large it is.
    Setting,
    /// Its size decides.
    Unknown,
}

/// Of the input at a position. `follows_product` is whether another input comes from a `MatMul`.
pub fn purpose(operator: &str, position: usize, follows_product: bool) -> Purpose {
    match (operator, position) {
        ("Add", _) if follows_product => Purpose::Parameter,
        ("MatMul" | "Gemm", _)
        | ("Conv" | "ConvTranspose" | "PRelu" | "BatchNormalization", 1 | 2)
        | ("LayerNormalization" | "RMSNormalization" | "GroupNormalization" | "InstanceNormalization", 1 | 2)
        | ("LSTM" | "GRU" | "RNN", 1..=3) => Purpose::Parameter,
        ("BatchNormalization" | "QuantizeLinear" | "DequantizeLinear" | "Resize" | "STFT" | "RotaryEmbedding", 1..)
        | ("QLinearConv" | "QLinearMatMul" | "Equal" | "Less" | "LessOrEqual" | "Greater" | "GreaterOrEqual", _)
        | ("Pow" | "Div", 1)
        | ("Attention", 3) => Purpose::Setting,
        _ => Purpose::Unknown,
    }
}

/// A `Constant` whose value is a number or a list.
pub fn with_plain_value(operator: Operator, value: &Attribute) -> Operator {
    let (extents, numbers, dtype) = match value {
        Attribute::Int(number) => (vec![], vec![*number as f64], DType::I64),
        Attribute::Float(number) => (vec![], vec![f64::from(*number)], DType::F32),
        Attribute::Ints(all) => (vec![all.len()], all.iter().map(|&number| number as f64).collect(), DType::I64),
        Attribute::Floats(all) => (vec![all.len()], all.iter().copied().map(f64::from).collect(), DType::F32),
        _ => return operator,
    };
    operator.with("value", Attribute::Array(extents, numbers)).with("dtype", Attribute::Int(types::code(dtype)))
}

/// The sums of an integer product that are only ever cast to `f32` need no more than that, so a device may work them out.
pub fn keep_sums_as_floats(model: &mut Model) {
    let (mut exact, mut in_bodies) = (BTreeSet::from_iter(model.outputs.iter().copied()), BTreeSet::new());
    for layer in &model.layers {
        if layer.kind != "Cast" || layer.outputs.iter().any(|&tensor| model.dtype(tensor) != DType::F32) {
            exact.extend(&layer.inputs);
        }
        if let Op::Operator(operator) = &layer.op {
            in_bodies.extend(
                operator.attributes.keys().filter(|key| key.ends_with(".outputs")).flat_map(|key| operator.texts(key)),
            );
        }
    }
    let products = model.layers.iter().filter(|layer| matches!(&*layer.kind, "MatMulInteger" | "ConvInteger"));
    for tensor in products.flat_map(|layer| &layer.outputs).filter(|tensor| !exact.contains(tensor)) {
        if !in_bodies.contains(&model.tensors[tensor.0]) {
            model.declared.remove(&model.tensors[tensor.0]);
        }
    }
}
