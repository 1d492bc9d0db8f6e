//! Seeded random programs, which try the scheduler's fusions, views and arena far more than real networks do.

use std::sync::Arc;

use fastrand::Rng;
use sextant_graph::primitive::{Range, Reduction, Window};
use sextant_graph::{Graph, Program, Result, Value};
use sextant_plan::Device;
use sextant_runtime::cases::building::{self, conv, per_channel, softmax, weight};

use crate::answers::{random_inputs, reference};
use crate::devices::{self, Watched, assert_same};

fn window(rng: &mut Rng) -> Window {
    let (kernel, stride, dilation) = ([1, 1, 2, 3, 3, 3, 5][rng.usize(..7)], rng.usize(2..5) / 2, rng.usize(3..7) / 3);
    Window { kernel, stride, dilation, pad_before: rng.usize(..kernel), pad_after: rng.usize(..kernel) }
}

/// One more value from `x`. An error means that the draw does not suit its shape.
fn grow<'g>(rng: &mut Rng, x: Value<'g>, earlier: &[Value<'g>]) -> Result<Value<'g>> {
    let (shape, axis) = (x.shape(), rng.usize(..4));
    let some_axes: Vec<usize> = (0..4).filter(|&other| other == axis || rng.u8(..4) == 0).collect();
    let partners: Vec<_> = earlier.iter().filter(|y| y.broadcast(&shape).is_ok()).collect();
    let partner = *partners[rng.usize(..partners.len())];
    match rng.u8(..22) {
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
    graph.program(&outputs)
}

fn check(device: &Arc<dyn Device>, count: u64) {
    for seed in 0..if sextant_testing::is_full() { 8 * count } else { count } {
        let program = random_program(seed);
        let (inputs, what) = (random_inputs(&program, seed), format!("seed {seed} on {}", device.describe().name));
        let actual = Watched::run(device, None, &program, &inputs).unwrap_or_else(|error| panic!("{what}: {error}"));
        assert_same(&what, &actual, &reference(&program, &inputs), 1e-4);
    }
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
