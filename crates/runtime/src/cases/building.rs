//! The pieces that cases are written with.

use sextant_graph::layers::Op;
use sextant_graph::primitive::{Parameter, Primitive, Window};
use sextant_graph::{Graph, Init, LayerId, Model, Program, Result, Stage, Value, Weight, lower, shape};

/// The program that makes one output from an input of this shape, and from any others that `build` adds.
pub fn program(shape: &[usize], build: impl for<'g> Fn(Value<'g>) -> Result<Value<'g>>) -> Result<Program> {
    let graph = Graph::default();
    Ok(graph.program(&[build(graph.input(shape)?)?]))
}

/// What one layer lowers to, with random weights.
pub(super) fn layer(shape: &[usize], op: impl Into<Op>) -> Result<Program> {
    let mut model = Model::default();
    let input = model.add_input("input", None);
    let output = model.add_layer("layer", op, &[input]);
    let stage = Stage { inputs: vec![input], layers: vec![LayerId(0)], outputs: vec![output], ..Stage::default() };
    let mut program = lower(&model, &stage, &[shape.to_vec()])?;
    for (node, seed) in program.nodes.iter_mut().zip(0..) {
        // The model is not kept, so nothing may refer to it.
        node.layer = None;
        if let Primitive::Parameter(parameter) = &mut node.primitive {
            let centre = if let Init::Around(centre) = parameter.init { centre } else { 0.0 };
            parameter.weight = Some(Weight::uniform(&node.shape, seed, centre, 0.5)?);
        }
    }
    Ok(program)
}

/// Random values within `reach` of `centre`.
pub fn weight<'g>(graph: &'g Graph, shape: &[usize], centre: f32, reach: f32) -> Result<Value<'g>> {
    // Any new node has an index that no other weight has used.
    let seed = graph.constant(&[], vec![0.0])?.id().0 as u64;
    let weight = Some(Weight::uniform(shape, seed, centre, reach)?);
    graph.parameter(Parameter { name: String::new(), init: Init::Around(centre), weight, is_learned: true }, shape)
}

/// A random weight for each channel of `x`, within one half of `centre`.
pub fn per_channel(x: Value<'_>, centre: f32) -> Result<Value<'_>> {
    let channels = x.axis(1)?;
    let only_channels = |(axis, extent)| if axis == channels { extent } else { 1 };
    let shape: Vec<usize> = x.shape().into_iter().enumerate().map(only_channels).collect();
    weight(x.graph(), &shape, centre, 0.5)
}

/// A window with no dilation and the same padding at both ends.
pub const fn window(kernel: usize, stride: usize, pad: usize) -> Window {
    Window { kernel, stride, dilation: 1, pad_before: pad, pad_after: pad }
}

/// A window in which everything is lopsided.
pub(super) const UNEVEN: Window = Window { kernel: 3, stride: 2, dilation: 2, pad_before: 1, pad_after: 4 };

/// Random weights of `[outputs, terms…]` that keep the variance.
fn filter<'g>(graph: &'g Graph, shape: &[usize]) -> Result<Value<'g>> {
    weight(graph, shape, 0.0, (3.0 / shape::len(&shape[1..]) as f32).sqrt())
}

/// A convolution with random weights.
pub fn conv(x: Value<'_>, outputs: usize, windows: [Window; 2], groups: usize) -> Result<Value<'_>> {
    let [_, channels, _, _] = x.extents()?;
    let shape = [outputs, channels / groups.max(1), windows[0].kernel, windows[1].kernel];
    x.conv(filter(x.graph(), &shape)?, windows, groups)
}

/// A matrix product with random weights.
pub(super) fn product(x: Value<'_>, columns: usize) -> Result<Value<'_>> {
    let [_, depth] = x.extents()?;
    x.matmul(filter(x.graph(), &[columns, depth])?)
}

/// A softmax over `axes` together.
pub fn softmax<'g>(x: Value<'g>, axes: &[usize]) -> Result<Value<'g>> {
    let terms = x.sub(x.max(axes)?)?.exp()?;
    terms.div(terms.sum(axes)?)
}

/// Another input of the same shape.
pub(super) fn another(x: Value<'_>) -> Result<Value<'_>> {
    x.graph().input(&x.shape())
}

/// An input that may have equal extents.
pub(super) fn flat<'g>(graph: &'g Graph, shape: &[usize]) -> Result<Value<'g>> {
    graph.input(&[shape::len(shape)])?.reshape(shape)
}
