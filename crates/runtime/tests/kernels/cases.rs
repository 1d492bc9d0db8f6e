//! The kernel cases. Their extents differ from one another, and few are multiples of a tile.

use sextant_graph::primitive::{Parameter, Reduction, Window};
use sextant_graph::{Graph, Init, Program, Result, Value, Weight};

pub struct Case {
    pub name: String,
    pub program: Program,
}

impl Case {
    /// Whether a simulator can run it in a moment.
    pub fn is_small(&self) -> bool {
        self.program.nodes.iter().map(|node| self.program.flops(node)).sum::<u64>() < 400_000
    }
}

pub fn weight<'g>(graph: &'g Graph, shape: &[usize], centre: f32, reach: f32) -> Result<Value<'g>> {
    // Any new node has an index that no other weight has used.
    let seed = graph.constant(&[], vec![0.0])?.id().0 as u64;
    let weight = Some(Weight::uniform(shape, seed, centre, reach)?);
    graph.parameter(Parameter { name: String::new(), init: Init::Around(centre), weight }, shape)
}

pub const fn window(kernel: usize, stride: usize, pad: usize) -> Window {
    Window { kernel, stride, dilation: 1, pad_before: pad, pad_after: pad }
}

/// A convolution with random weights that keeps the variance.
pub fn conv(x: Value<'_>, outputs: usize, windows: [Window; 2], groups: usize) -> Result<Value<'_>> {
    let shape = [outputs, x.shape()[1] / groups, windows[0].kernel, windows[1].kernel];
    let reach = (3.0 / shape[1..].iter().product::<usize>() as f32).sqrt();
    x.conv(weight(x.graph(), &shape, 0.0, reach)?, windows, groups)
}

pub fn per_channel(x: Value<'_>, centre: f32) -> Result<Value<'_>> {
    let mut shape = vec![1; x.shape().len()];
    shape[1] = x.shape()[1];
    weight(x.graph(), &shape, centre, 0.5)
}

pub fn softmax<'g>(x: Value<'g>, axes: &[usize]) -> Result<Value<'g>> {
    let terms = x.sub(x.max(axes)?)?.exp()?;
    terms.div(terms.sum(axes)?)
}

pub fn program(shape: &[usize], build: impl for<'g> Fn(Value<'g>) -> Result<Value<'g>>) -> Program {
    let graph = Graph::default();
    graph.program(&[build(graph.input(shape).unwrap()).unwrap()])
}

/// What follows a convolution, a product or a pooling.
#[derive(Clone, Copy, Debug)]
enum Tail {
    Bare,
    BiasRelu,
    NormResidual,
    Leaky,
    Clamp,
    Swish,
}

impl Tail {
    fn apply(self, y: Value<'_>) -> Result<Value<'_>> {
        match self {
            Self::Bare => Ok(y),
            Self::BiasRelu => y.add(per_channel(y, 0.0)?)?.maximum(0.0),
            Self::NormResidual => {
                let mut shortcut = y.graph().input(&y.shape())?;
                if y.shape().len() == 4 {
                    // A pooling gives it the device's layout, and the slice keeps that pooling a step of its own.
                    shortcut = shortcut.pool(Reduction::Sum, [window(1, 1, 0), window(2, 1, 1)])?.narrow(
                        3,
                        0,
                        y.shape()[3],
                    )?;
                }
                y.sub(per_channel(y, 0.0)?)?.mul(per_channel(y, 1.0)?)?.add(shortcut)?.maximum(0.0)
            }
            Self::Leaky => y.greater(0.0)?.select(y, y.mul(per_channel(y, 0.3)?)?),
            Self::Clamp => y.mul(1.5)?.maximum(-0.5)?.minimum(0.75),
            Self::Swish => y.div(y.neg()?.exp()?.add(1.0)?),
        }
    }
}

fn convolutions() -> impl Iterator<Item = Case> {
    use Tail::*;
    let uneven = Window { kernel: 3, stride: 2, dilation: 2, pad_before: 1, pad_after: 4 };
    let both = |window| [window; 2];
    let table = [
        ([2, 5, 9, 7], 19, both(window(3, 1, 1)), 1, BiasRelu),
        ([2, 23, 6, 10], 21, both(Window::POINT), 1, NormResidual),
        ([3, 37, 5, 7], 11, both(Window::POINT), 1, Leaky),
        ([1, 6, 11, 8], 13, [uneven, window(2, 1, 0)], 1, Swish),
        ([2, 6, 7, 9], 15, [window(1, 1, 0), window(5, 2, 2)], 3, Clamp),
        ([1, 3, 17, 14], 9, both(window(7, 2, 3)), 1, BiasRelu),
        ([1, 2, 21, 19], 7, both(window(11, 4, 0)), 1, Bare),
        ([1, 9, 5, 4], 3, both(window(1, 2, 1)), 1, Bare),
        ([2, 19, 9, 13], 19, both(window(3, 1, 1)), 19, NormResidual),
        ([1, 70, 12, 11], 70, [window(5, 2, 2), uneven], 70, Leaky),
        ([2, 5, 8, 7], 15, both(window(2, 1, 1)), 5, BiasRelu),
        ([1, 3, 14, 17], 3, both(window(12, 3, 5)), 3, Bare),
        ([1, 12, 5, 6], 9, both(window(3, 1, 1)), 3, Swish),
        ([3, 67, 13, 18], 83, both(window(3, 1, 1)), 1, NormResidual),
        ([1, 150, 14, 11], 203, both(window(3, 1, 0)), 1, Leaky),
        ([2, 17, 61, 47], 40, both(window(3, 1, 2)), 1, BiasRelu),
        ([5, 531, 12, 9], 277, both(Window::POINT), 1, BiasRelu),
        ([2, 130, 15, 17], 70, both(window(1, 2, 0)), 1, Clamp),
        ([2, 48, 19, 16], 100, both(window(5, 1, 2)), 2, BiasRelu),
        ([7, 45, 50, 44], 45, both(window(3, 1, 1)), 45, BiasRelu),
    ];
    table.into_iter().map(|(shape, outputs, windows, groups, tail)| Case {
        name: format!("conv of {shape:?} to {outputs} in {groups} groups, {tail:?}"),
        program: program(&shape, |x| tail.apply(conv(x, outputs, windows, groups)?)),
    })
}

fn products() -> impl Iterator<Item = Case> {
    use Tail::*;
    let table = [(1, 1100, 37, BiasRelu), (1, 333, 10, Swish), (8, 77, 29, NormResidual), (3, 2500, 131, Leaky)];
    table.into_iter().map(|(rows, depth, columns, tail)| Case {
        name: format!("product of {rows}x{depth} to {columns}, {tail:?}"),
        program: program(&[rows, depth], |x| tail.apply(x.matmul(weight(x.graph(), &[columns, depth], 0.0, 0.1)?)?)),
    })
}

fn pools() -> impl Iterator<Item = Case> {
    use {Reduction::*, Tail::*};
    let rounded_up = Window { pad_after: 1, ..window(3, 2, 0) };
    let table = [
        ([2, 21, 10, 13], Max, [rounded_up, window(3, 2, 0)], Bare),
        ([1, 67, 9, 7], Max, [window(3, 1, 1), Window { dilation: 2, ..window(2, 1, 1) }], Leaky),
        ([3, 5, 11, 14], Sum, [window(2, 2, 0), window(5, 3, 2)], Clamp),
        ([1, 6, 23, 19], Sum, [window(13, 5, 4), window(10, 7, 0)], Swish),
        ([9, 50, 45, 38], Max, [window(3, 1, 1); 2], Bare),
    ];
    table.into_iter().map(|(shape, reduction, windows, tail)| Case {
        name: format!("{reduction:?} pool of {shape:?}, {tail:?}"),
        program: program(&shape, |x| tail.apply(x.pool(reduction, windows)?)),
    })
}

fn expressions() -> impl Iterator<Item = Case> {
    type Build = for<'g> fn(Value<'g>) -> Result<Value<'g>>;
    let table: [(&str, &[usize], Build); 15] = [
        ("transpose", &[3, 5, 7, 11], |x| x.permute(&[2, 0, 3, 1])),
        ("vectors", &[3, 5, 12], |x| x.mul(per_channel(x, 1.0)?)?.add(x.graph().input(&[3, 1, 12])?)?.tanh()),
        ("functions", &[7, 301], |x| x.abs()?.add(0.1)?.log()?.add(x.abs()?.pow(x)?)?.sub(x.abs()?.sqrt()?)),
        ("comparisons", &[13, 9], |x| x.equal(x.maximum(0.0)?)?.select(x.minimum(1.0)?, x.greater(-1.0)?)),
        ("not a number", &[37], |x| x.log()?.maximum(0.0)?.minimum(0.5)),
        ("padding", &[2, 3, 5], |x| x.pad(1, [2, 1], 0.5)?.narrow(2, 1, 3)),
        ("softmax of long rows", &[3, 1237], |x| softmax(x.mul(9.0)?, &[1])),
        ("softmax of short rows", &[601, 3], |x| softmax(x, &[1])),
        ("softmax across planes", &[2, 21, 9, 13], |x| softmax(x, &[1])),
        ("mean of planes", &[2, 45, 7, 9], |x| x.mean(&[2, 3])),
        ("standardise", &[3, 5, 11, 7], |x| {
            let centred = x.sub(x.mean(&[0, 2])?)?;
            centred.div(centred.pow(2.0)?.mean(&[0, 2])?.sqrt()?)
        }),
        ("largest of all", &[19, 23], |x| x.max(&[0, 1])),
        ("long sum", &[600_011], |x| x.abs()?.sum(&[0])),
        ("long columns", &[30_011, 13], |x| x.abs()?.sum(&[0])),
        ("on the host", &[5, 9], |x| x.exp()?.gather(1, x.top_k(1, 3)?)?.add(1.0)),
    ];
    table.into_iter().map(|(name, shape, build)| Case { name: name.to_owned(), program: program(shape, build) })
}

pub fn all() -> Vec<Case> {
    convolutions().chain(products()).chain(pools()).chain(expressions()).collect()
}
