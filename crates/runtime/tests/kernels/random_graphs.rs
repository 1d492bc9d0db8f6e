//! Seeded random programs, which try the scheduler's fusions, views and arena far more than real networks do.

use std::sync::Arc;

use fastrand::Rng;
use sextant_graph::primitive::{Primitive, Range, Reduction, Window};
use sextant_graph::{Graph, Program, Result, Tensor, Value, shape};
use sextant_plan::Device;
use sextant_runtime::cases::building::{self, conv, per_channel, softmax, weight};
use sextant_testing::relative_error;

use crate::answers::{random_inputs, reference};
use crate::devices::{self, Watched, assert_same};

const TOLERANCE: f32 = 1e-4;

fn window(rng: &mut Rng) -> Window {
    let (kernel, stride, dilation) =
        ([1, 1, 2, 3, 3, 3, 5][rng.usize(..7)], [1, 1, 1, 1, 1, 2, 2, 2, 3, 4][rng.usize(..10)], rng.usize(3..7) / 3);
    Window { kernel, stride, dilation, pad_before: rng.usize(..kernel), pad_after: rng.usize(..kernel) }
}

/// One more value from `x`. An error means that the draw does not suit its shape.
fn grow<'g>(rng: &mut Rng, x: Value<'g>, earlier: &[Value<'g>]) -> Result<Value<'g>> {
    let (shape, axis) = (x.shape(), rng.usize(..4));
    let some_axes: Vec<usize> = (0..4).filter(|&other| other == axis || rng.u8(..4) == 0).collect();
    let partners: Vec<_> = earlier.iter().filter(|y| y.broadcast(&shape).is_ok()).collect();
    let partner = *partners[rng.usize(..partners.len())];
    match rng.u8(..24) {
        0..3 => conv(x, rng.usize(1..70), [window(rng), window(rng)], 1),
        3 => conv(x, rng.usize(1..40), [building::window(3, 1, 1); 2], 1),
        4 => {
            let groups =
                (1..=rng.usize(1..=2 * shape[1])).rfind(|&groups| shape[1].is_multiple_of(groups)).unwrap_or(1);
            conv(x, groups * rng.usize(1..3), [window(rng); 2], groups)
        }
        // Without dilation, no window lies wholly in the padding.
        5 => x.pool(Reduction::Max, [Window { dilation: 1, ..window(rng) }; 2]),
        6 => x.pool(Reduction::Sum, [window(rng), window(rng)])?.mul(0.4),
        7 => x.add(per_channel(x, 0.0)?)?.maximum(0.0),
        8 => x.sub(per_channel(x, 0.0)?)?.div(per_channel(x, 1.5)?),
        9 => x.greater(0.0)?.select(x, x.mul(0.1)?),
        10 | 11 => x.add(partner),
        12 => partner.tanh()?.mul(x),
        13 => softmax(x, &some_axes),
        14 => x.reduce(if rng.bool() { Reduction::Sum } else { Reduction::Max }, &some_axes)?.mul(0.2),
        15 => x.sub(x.mean(&some_axes)?.mul(0.5)?),
        16 => {
            let mut order = [0, 1, 2, 3];
            rng.shuffle(&mut order);
            x.permute(&order)
        }
        17 => {
            let (start, step) = (rng.usize(..shape[axis]), rng.usize(1..3));
            x.slice(axis, Range { start, len: rng.usize(1..=(shape[axis] - start).div_ceil(step)), step })
        }
        18 | 19 => {
            let joinable = earlier.iter().filter(|&&y| x.graph().concat(&[x, y], axis).is_ok() && rng.bool());
            let parts: Vec<_> = joinable.copied().take(3).chain([x]).collect();
            x.graph().concat(&parts, axis)?.pad(axis, [rng.usize(..3) / 2, 0], 0.25)
        }
        20 => {
            let mut other = shape.clone();
            other.swap(axis, rng.usize(..4));
            x.reshape(&other)
        }
        21 => {
            let rows = |y: Value<'g>| y.reshape(&[shape::len(&y.shape()[..3]), y.shape()[3]]);
            let (mut left, mut right) = (rows(x)?, rows(earlier[rng.usize(..earlier.len())])?.tanh()?);
            if rng.bool() {
                (left, right) = (left.permute(&[1, 0])?, right.permute(&[1, 0])?);
            }
            let product = left.matmul(right)?.div((left.shape()[1] as f32).sqrt())?;
            product.reshape(&[1, product.shape()[0], 1, product.shape()[1]])
        }
        22 => {
            let extents: Vec<usize> =
                (0..4).map(|at| if at == axis { rng.usize(1..9) } else { [1, shape[at]][rng.usize(..2)] }).collect();
            let indices = (0..shape::len(&extents)).map(|_| rng.usize(..shape[axis]) as f32).collect();
            x.gather(axis, x.graph().constant(&extents, indices)?)
        }
        _ => {
            let (depth, columns) = (shape[1..].iter().product(), rng.usize(1..50));
            let weights = weight(x.graph(), &[columns, depth], 0.0, (3.0 / depth as f32).sqrt())?;
            x.reshape(&[shape[0], depth])?.matmul(weights)?.maximum(-0.5)?.reshape(&[shape[0], columns, 1, 1])
        }
    }
}

fn random_program(seed: u64) -> Program {
    let (graph, mut rng) = (Graph::default(), Rng::with_seed(seed));
    let mut values =
        vec![graph.input(&[rng.usize(1..4), rng.usize(1..36), rng.usize(1..15), rng.usize(1..15)]).unwrap()];
    let count = rng.usize(3..14);
    while values.len() < count {
        let x = values[values.len() - 1 - if rng.u8(..3) == 0 { rng.usize(..values.len()) } else { 0 }];
        let grown = grow(&mut rng, x, &values);
        values.extend(grown.ok().filter(|value| value.shape().iter().product::<usize>() < 40_000));
    }
    let outputs: Vec<_> = values.iter().copied().filter(|_| rng.u8(..5) == 0).chain(values.last().copied()).collect();
    Program { trusts_indices: rng.u8(..4) > 0, ..graph.program(&outputs) }
}

/// The gradients of a random mixture of a program's outputs, for its input and for most weights, which become inputs.
fn gradients(seed: u64) -> (Program, Vec<Tensor>) {
    let (mut program, mut rng, mut weights) = (random_program(seed), Rng::with_seed(!seed), Vec::new());
    for node in &mut program.nodes {
        if let Primitive::Parameter(parameter) = &node.primitive
            && rng.u8(..5) > 0
        {
            weights.push(parameter.weight.as_ref().unwrap().load().unwrap());
            node.primitive = Primitive::Input(program.inputs.len());
            program.inputs.push(node.shape.clone());
        }
    }
    let graph = Graph::from(program.clone());
    let mixture = |sum, output: &sextant_graph::Output| {
        let y = graph.value(output.node);
        y.mul(weight(&graph, &y.shape(), 0.0, 1.0)?)?.sum(&[0, 1, 2, 3])?.add(sum)
    };
    let loss = program.outputs.iter().try_fold(graph.full(&[], 0.0).unwrap(), mixture).unwrap();
    let inputs = program.iter().filter(|(_, node)| matches!(node.primitive, Primitive::Input(_)));
    let gradients = loss.gradients(&inputs.map(|(id, _)| graph.value(id)).collect::<Vec<_>>()).unwrap();
    (graph.program(&gradients.into_iter().flatten().collect::<Vec<_>>()), weights)
}

/// The largest error, as a share of its gradient's largest value or of 1: many a gradient is 0 but for rounding.
fn worst_error(actual: &[Tensor], expected: &[Tensor]) -> f32 {
    let with_one = |tensor: &Tensor| [tensor.values::<f32>().unwrap(), &[1.0]].concat();
    let errors = actual.iter().zip(expected).map(|(a, e)| relative_error(&with_one(a), &with_one(e)));
    errors.fold(0.0, f32::max)
}

fn check_gradients(device: &Arc<dyn Device>, count: u64) {
    let (count, mut redrawn) = (if sextant_testing::is_full() { 8 * count } else { count }, 0);
    for seed in 0..count {
        let ((program, weights), what) = (gradients(seed), format!("seed {seed} on {}", device.describe().name));
        let error = |draw: u64| {
            let inputs = [&random_inputs(&program, seed + draw)[..1], &weights].concat();
            let actual =
                Watched::run(device, None, &program, &inputs).unwrap_or_else(|error| panic!("{what}: {error}"));
            worst_error(&actual, &reference(&program, &inputs))
        };
        // A gradient jumps where rounding decides a maximum. That is rare, and does not happen to two inputs in a row.
        if error(0) > 1e-4 {
            redrawn += 1;
            assert!(error(1) <= 1e-4, "{what}: off by {:e}", error(1));
        }
    }
    assert!(redrawn <= 1 + count / 200, "{redrawn} of {count} were wrong on their first input");
}

/// Whether moving each input by one rounding moves an exact output by a tenth of the tolerance, as it does where an
/// output's only value is a sum that happens to cancel. Then `f32` cannot be held to that tolerance.
fn is_ill_conditioned(program: &Program, inputs: &[Tensor], expected: &[Tensor]) -> bool {
    let mut rng = Rng::with_seed(0);
    let mut nudged = |input: &Tensor| {
        let values =
            input.values::<f32>().unwrap().iter().map(|x| if rng.bool() { x.next_up() } else { x.next_down() });
        Tensor::new(input.shape(), values.collect()).unwrap()
    };
    let moved = reference(program, &inputs.iter().map(&mut nudged).collect::<Vec<_>>());
    moved.iter().zip(expected).any(|(a, b)| relative_error(a.values().unwrap(), b.values().unwrap()) > TOLERANCE / 10.0)
}

fn check(device: &Arc<dyn Device>, count: u64) {
    let (count, mut redrawn) = (if sextant_testing::is_full() { 8 * count } else { count }, 0);
    for seed in 0..count {
        let (program, what) = (random_program(seed), format!("seed {seed} on {}", device.describe().name));
        let mut inputs = random_inputs(&program, seed);
        let mut expected = reference(&program, &inputs);
        // The reference alone decides this, before the device has answered.
        if expected.iter().any(|output| output.len() == 1) && is_ill_conditioned(&program, &inputs, &expected) {
            inputs = random_inputs(&program, count + seed);
            (expected, redrawn) = (reference(&program, &inputs), redrawn + 1);
        }
        let actual = Watched::run(device, None, &program, &inputs).unwrap_or_else(|error| panic!("{what}: {error}"));
        assert_same(&what, &actual, &expected, TOLERANCE);
    }
    assert!(redrawn <= 1 + count / 200, "{redrawn} of {count} needed another input");
}

#[test]
fn on_the_cpu() {
    devices::cpus().iter().for_each(|cpu| check(cpu, 500));
}

#[test]
fn on_opencl() {
    devices::opencl().inspect(|device| check(device, 20));
}

#[test]
fn on_cuda() {
    devices::cuda().inspect(|device| check(device, 20));
}

#[test]
fn gradients_on_the_cpu() {
    devices::cpus().iter().for_each(|cpu| check_gradients(cpu, 250));
}

#[test]
fn gradients_on_opencl() {
    devices::opencl().inspect(|device| check_gradients(device, 6));
}

#[test]
fn gradients_on_cuda() {
    devices::cuda().inspect(|device| check_gradients(device, 12));
}
