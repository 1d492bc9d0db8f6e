//! Each layer as ONNX's operators. No size but a weight's is written into them.

use sextant_graph::layers::*;
use sextant_graph::operators::{Attribute, Operator};
use sextant_graph::primitive::Window;
use sextant_graph::{DType, Result, shape, types};

use super::draft::{Draft, attribute, int, ints};
use super::{Site, formula, recurrent};

type Attributes = Vec<(&'static str, Attribute)>;

/// The names of the layer's results, or none if ONNX cannot say what it does.
pub fn write(site: &Site<'_>, draft: &mut Draft) -> Result<Option<Vec<String>>> {
    let count = site.layer.outputs.len();
    Ok(match (&site.layer.op, &site.inputs[..]) {
        (Op::Operator(operator), _) => own(site, draft, operator)?,
        (Op::Recurrent(layer), _) => Some(recurrent::write(site, draft, layer)?),
        (Op::Formula(layer), _) => formula::write(site, draft, layer)?.map(|y| vec![y]),
        (Op::Parameter(_), _) => Some(vec![site.weight(draft, "weight")?]),
        (Op::Split(_), [x]) => Some(vec![(*x).to_owned(); count]),
        (Op::Slice(Slice { axis, points }), [x]) if points.is_empty() => {
            let attributes = [("axis", int(*axis)), ("num_outputs", int(count))];
            Some(draft.push(
                "Split",
                &[x],
                attributes.iter().map(|(name, value)| attribute(name, value, DType::F32)).collect(),
                count,
            ))
        }
        (Op::Slice(Slice { axis, points }), [x]) => {
            let ends =
                Vec::from_iter([0].into_iter().chain(points.iter().map(|&point| point as i64)).chain([i64::MAX]));
            Some(
                ends.windows(2)
                    .map(|ends| draft.with_lists("Slice", x, &[&ends[..1], &ends[1..], &[*axis as i64]]))
                    .collect(),
            )
        }
        (op, [x, ..]) => single(site, draft, op, x)?.map(|y| vec![y]),
        _ => None,
    })
}

fn own(site: &Site<'_>, draft: &mut Draft, operator: &Operator) -> Result<Option<Vec<String>>> {
    let dtype = operator.int("dtype").and_then(types::from_code).unwrap_or(DType::F32);
    Ok(Some(match (operator.name.as_str(), operator.attributes.get("value")) {
        ("If" | "Loop" | "Scan", _) => return Ok(None),
        ("Constant", Some(Attribute::Array(extents, numbers))) => vec![draft.setting(extents, numbers, dtype)],
        ("Weight", _) => vec![site.weight(draft, "weight")?],
        (name, _) => {
            let count = site.inputs.len();
            let inputs = (0..count + operator.absent.len())
                .map(|at| operator.index_of(at, count).map_or("", |index| site.inputs[index]));
            let stated = operator.attributes.iter().filter(|(key, _)| name != "ConstantOfShape" || *key != "dtype");
            let attributes = stated.map(|(key, value)| attribute(key, value, dtype)).collect();
            draft.push(name, &Vec::from_iter(inputs), attributes, site.layer.outputs.len())
        }
    }))
}

fn window_attributes(windows: &[Window]) -> Attributes {
    let each = |size: fn(&Window) -> usize| windows.iter().map(size);
    let dilations = each(|window| window.dilation)
        .any(|dilation| dilation > 1)
        .then(|| ("dilations", ints(each(|window| window.dilation))));
    let pads = ints(each(|window| window.pad_before).chain(each(|window| window.pad_after)));
    [
        ("kernel_shape", ints(each(|window| window.kernel))),
        ("strides", ints(each(|window| window.stride))),
        ("pads", pads),
    ]
    .into_iter()
    .chain(dilations)
    .collect()
}

/// A node of the first input, the weight, and the bias if there is one.
fn weighted(
    site: &Site<'_>,
    draft: &mut Draft,
    operator: &str,
    x: &str,
    bias: bool,
    attributes: &Attributes,
) -> Result<String> {
    let roles = ["weight", "bias"].into_iter().take(1 + usize::from(bias));
    let weights = roles.map(|role| site.weight(draft, role)).collect::<Result<Vec<_>>>()?;
    Ok(draft.node(operator, &Vec::from_iter([x].into_iter().chain(weights.iter().map(String::as_str))), attributes))
}

fn convolution(
    site: &Site<'_>,
    draft: &mut Draft,
    operator: &str,
    windows: &[Window],
    groups: usize,
    bias: bool,
) -> Result<String> {
    let axes = site.stored("weight")?.shape().len().saturating_sub(2);
    let mut attributes = window_attributes(&Vec::from_iter(windows.iter().copied().cycle().take(axes)));
    attributes.push(("group", int(groups)));
    weighted(site, draft, operator, site.inputs[0], bias, &attributes)
}

/// A weight whose axes line up with the first input's from `axis` on.
fn aligned(site: &Site<'_>, draft: &mut Draft, role: &str, axis: usize) -> Result<String> {
    let stored = site.stored(role)?;
    let mut extents = if shape::len(stored.shape()) == 1 { Vec::new() } else { stored.shape().to_vec() };
    extents.resize(site.rank(0).saturating_sub(axis).max(extents.len()), 1);
    Ok(draft.weight(&site.layer.weight_name(role), stored.reshape(&extents)?))
}

fn with_aligned(
    site: &Site<'_>,
    draft: &mut Draft,
    operator: &str,
    x: &str,
    role: &str,
    axis: usize,
) -> Result<String> {
    let weight = aligned(site, draft, role, axis)?;
    Ok(draft.apply(operator, &[x, &weight]))
}

fn affine(draft: &mut Draft, x: &str, scale: f32, shift: f32) -> String {
    let scaled = if scale == 1.0 { x.to_owned() } else { draft.with_number("Mul", x, scale) };
    if shift == 0.0 { scaled } else { draft.with_number("Add", &scaled, shift) }
}

/// With zeros past the lengths in the second input.
fn masked(site: &Site<'_>, draft: &mut Draft, x: &str, axis: usize) -> String {
    let along = |axis: usize| Vec::from_iter((0..site.rank(0)).map(|other| if other == axis { -1 } else { 1 }));
    let (extent, zero, one) = (draft.extent(x, axis as isize), draft.number(0.0), draft.number(1.0));
    let end = draft.cast(&extent, DType::F32);
    let frames = draft.apply("Range", &[&zero, &end, &one]);
    let (frames, lengths) = (
        draft.with_lists("Reshape", &frames, &[&along(axis)]),
        draft.with_lists("Reshape", site.inputs[1], &[&along(0)]),
    );
    let is_real = draft.apply("Less", &[&frames, &lengths]);
    draft.apply("Where", &[&is_real, x, &zero])
}

/// With the axes from `start` to before `end` replaced by these extents.
fn reshaped(site: &Site<'_>, draft: &mut Draft, [start, end]: [usize; 2], extents: &[i64]) -> String {
    let (x, leading) = (site.inputs[0], [&vec![0; start], extents].concat());
    if end >= site.rank(0) {
        return draft.with_lists("Reshape", x, &[&leading]);
    }
    let parts = [draft.list(&leading), draft.node("Shape", &[x], &[("start", int(end))])];
    let shape = draft.node("Concat", &[&parts[0], &parts[1]], &[("axis", int(0))]);
    draft.apply("Reshape", &[x, &shape])
}

fn linear(site: &Site<'_>, draft: &mut Draft, &Linear { outputs, bias, axis, transposed }: &Linear) -> Result<String> {
    let (axis, rank, attributes) = (site.axis(axis), site.rank(0), vec![("transB", int(!transposed))]);
    let flat = if (axis, rank) == (1, 2) {
        site.inputs[0].to_owned()
    } else {
        draft.node("Flatten", &site.inputs[..1], &[("axis", int(axis))])
    };
    let y = weighted(site, draft, "Gemm", &flat, bias, &attributes)?;
    if axis == 1 {
        return Ok(y);
    }
    let parts = [draft.node("Shape", &site.inputs[..1], &[("end", int(axis))]), draft.list(&[outputs as i64])];
    let shape = draft.node("Concat", &[&parts[0], &parts[1]], &[("axis", int(0))]);
    Ok(draft.apply("Reshape", &[&y, &shape]))
}

fn batch_norm(site: &Site<'_>, draft: &mut Draft, layer: &BatchNorm) -> Result<String> {
    let channels = site.stored("running_mean")?.shape();
    let mut scale = |role: &str, usual: f32| match layer.affine {
        true => site.weight(draft, role),
        false => draft.values(&site.layer.weight_name(role), channels, vec![usual; shape::len(channels)]),
    };
    let (weight, bias) = (scale("weight", 1.0)?, scale("bias", 0.0)?);
    let (mean, variance) = (site.weight(draft, "running_mean")?, site.weight(draft, "running_var")?);
    let y = draft.node(
        "BatchNormalization",
        &[site.inputs[0], &weight, &bias, &mean, &variance],
        &[("epsilon", Attribute::Float(layer.epsilon))],
    );
    Ok(if site.inputs.len() > 1 { masked(site, draft, &y, site.axis(-1)) } else { y })
}

fn pool(draft: &mut Draft, x: &str, layer: &Pool) -> Option<String> {
    let (operator, counted) = match layer.pooling {
        Pooling::Max => ("MaxPool", None),
        Pooling::Average { count_padding } => ("AveragePool", Some(("count_include_pad", int(count_padding)))),
        Pooling::Stochastic => return None,
    };
    let Some(windows) = layer.windows else { return Some(draft.apply(&format!("Global{operator}"), &[x])) };
    // ONNX has no window that is empty.
    let may_be_empty = |window: &Window| {
        window.stride + window.pad_after > window.span() && layer.rounding == Rounding::UpKeepingEmpty
    };
    if windows.iter().any(|window| may_be_empty(window) || window.dilation > 1 && counted.is_some()) {
        return None;
    }
    let mut attributes = window_attributes(&windows);
    attributes.extend([("ceil_mode", int(layer.rounding != Rounding::Down))].into_iter().chain(counted));
    Some(draft.node(operator, &[x], &attributes))
}

/// A layer with one result.
fn single(site: &Site<'_>, draft: &mut Draft, op: &Op, x: &str) -> Result<Option<String>> {
    let (inputs, float) = (&site.inputs[..], Attribute::Float);
    let is_alone = inputs.len() == 1;
    Ok(Some(match op {
        Op::Conv(it) if it.axis == 1 && is_alone => convolution(site, draft, "Conv", &it.windows, it.groups, it.bias)?,
        Op::Deconv(it) if it.axis == 1 && is_alone => {
            convolution(site, draft, "ConvTranspose", &it.windows, it.groups, it.bias)?
        }
        Op::Linear(it) => linear(site, draft, it)?,
        Op::Embedding(it) => {
            let (table, indices) = (site.weight(draft, "weight")?, draft.cast(x, DType::I64));
            let (rows, bias) =
                (draft.apply("Gather", &[&table, &indices]), it.bias.then(|| site.weight(draft, "bias")).transpose()?);
            bias.map_or(rows.clone(), |bias| draft.apply("Add", &[&rows, &bias]))
        }
        Op::Pool(it) => return Ok(pool(draft, x, it)),
        Op::BatchNorm(it) if it.statistics != Statistics::Batch => batch_norm(site, draft, it)?,
        Op::LayerNorm(it) if it.affine => weighted(
            site,
            draft,
            "LayerNormalization",
            x,
            true,
            &vec![("axis", int(it.axis)), ("epsilon", float(it.epsilon))],
        )?,
        Op::Lrn(it) if !it.within_channel => draft.node(
            "LRN",
            inputs,
            &[("size", int(it.size)), ("alpha", float(it.alpha)), ("beta", float(it.beta)), ("bias", float(it.k))],
        ),
        Op::Mask(it) => masked(site, draft, x, site.axis(it.axis)),
        Op::Scale(it) if is_alone => {
            let y = with_aligned(site, draft, "Mul", x, "weight", site.axis(it.axis))?;
            if it.bias { with_aligned(site, draft, "Add", &y, "bias", site.axis(it.axis))? } else { y }
        }
        Op::Bias(it) if is_alone => with_aligned(site, draft, "Add", x, "bias", site.axis(it.axis))?,
        Op::Prelu(_) => with_aligned(site, draft, "PRelu", x, "weight", 1)?,
        Op::Eltwise(it) => {
            let factor = |index: usize| it.coefficients.get(index).copied().unwrap_or(1.0);
            let terms =
                Vec::from_iter(inputs.iter().enumerate().map(|(index, x)| affine(draft, x, factor(index), 0.0)));
            let operator = match it.combination {
                Combination::Sum => "Add",
                Combination::Product => "Mul",
                Combination::Max => "Max",
            };
            terms[1..].iter().fold(terms[0].clone(), |so_far, term| draft.apply(operator, &[&so_far, term]))
        }
        Op::Relu(it) if it.negative_slope == 0.0 => draft.apply("Relu", inputs),
        Op::Relu(it) => draft.node("LeakyRelu", inputs, &[("alpha", float(it.negative_slope))]),
        Op::Elu(it) => draft.node("Elu", inputs, &[("alpha", float(it.alpha))]),
        Op::Abs(_) | Op::Sigmoid(_) | Op::Softplus(_) | Op::Tanh(_) => draft.apply(op.name(), inputs),
        Op::Swish(it) => {
            let scaled = affine(draft, x, it.beta, 0.0);
            let gate = draft.apply("Sigmoid", &[&scaled]);
            draft.apply("Mul", &[x, &gate])
        }
        Op::Clip(it) => {
            let (least, most) = (draft.number(it.min), draft.number(it.max));
            draft.apply("Clip", &[x, &least, &most])
        }
        Op::Threshold(it) => {
            let is_above = draft.with_number("Greater", x, it.threshold);
            draft.cast(&is_above, DType::F32)
        }
        Op::Power(it) => {
            let base = affine(draft, x, it.scale, it.shift);
            if it.power == 1.0 { base } else { draft.with_number("Pow", &base, it.power) }
        }
        Op::Exp(it) => {
            let factor = it.base.map_or(1.0, f32::ln);
            let exponent = affine(draft, x, it.scale * factor, it.shift * factor);
            draft.apply("Exp", &[&exponent])
        }
        Op::Log(it) => {
            let argument = affine(draft, x, it.scale, it.shift);
            let natural = draft.apply("Log", &[&argument]);
            affine(draft, &natural, it.base.map_or(1.0, f32::ln).recip(), 0.0)
        }
        Op::Softmax(Softmax { axis }) | Op::LogSoftmax(LogSoftmax { axis }) | Op::Concat(Concat { axis }) => {
            draft.node(op.name(), inputs, &[("axis", int(*axis))])
        }
        Op::Dropout(_) => x.to_owned(),
        Op::Flatten(it) => reshaped(site, draft, [site.axis(it.axis), site.axis(it.end_axis) + 1], &[-1]),
        Op::Reshape(it) => {
            let start = site.axis(it.axis) + usize::from(it.axis < 0);
            let extent = |extent: &NewExtent| match *extent {
                NewExtent::Same => 0,
                NewExtent::Rest => -1,
                NewExtent::Fixed(extent) => extent as i64,
            };
            reshaped(
                site,
                draft,
                [start, it.axes.map_or(usize::MAX, |axes| start + axes)],
                &Vec::from_iter(it.extents.iter().map(extent)),
            )
        }
        Op::Permute(it) => {
            let others = (0..site.rank(0)).filter(|axis| !it.order.contains(axis));
            draft.node("Transpose", inputs, &[("perm", ints(it.order.iter().copied().chain(others)))])
        }
        Op::Tile(it) => {
            let repeats = (0..site.rank(0)).map(|axis| if axis == site.axis(it.axis) { it.tiles as i64 } else { 1 });
            draft.with_lists("Tile", x, &[&Vec::from_iter(repeats)])
        }
        _ => return Ok(None),
    }))
}
