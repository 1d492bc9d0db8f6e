//! Kernels that take their sizes as arguments: one serves a whole class, and is right at each size of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use sextant_drivers::Properties;
use sextant_gpu::Variant;
use sextant_graph::primitive::Reduction;
use sextant_graph::sequence::{Cell, Direction, Part, Recurrence, Sequence};
use sextant_graph::{Program, Result, Value, shape};
use sextant_plan::{Device, Layout, schedule};
use sextant_runtime::cases::building::{conv, program, softmax, weight, window};

use crate::answers::{random_inputs, reference};
use crate::cases::{cuda_properties, description};
use crate::devices::{self, Watched, assert_same};

/// The outputs of an LSTM of five units over `[frames, batch, 20]`.
fn recurrent(projected: Value<'_>) -> Result<Value<'_>> {
    let (graph, [frames, batch, _]) = (projected.graph(), projected.extents()?);
    let (cell, direction) = (Cell::Lstm, Direction::Forward);
    let sizes = Recurrence { cell, direction, frames, batch, hidden: 5, has_carry: false, has_tape: false };
    let (sequence, parts) = (Sequence::Recurrence(sizes), Sequence::Recurrence(sizes).operands());
    let operand = |part: Part| {
        let shape = &parts[sequence.position(part).unwrap()].1;
        match part {
            Part::Projected => projected.reshape(shape),
            Part::Lengths => graph.full(shape, frames as f32),
            _ => weight(graph, shape, 0.0, 0.5),
        }
    };
    sequence.push(graph, operand)?.vector().narrow(0, 0, frames * batch * 5)?.reshape(&[frames, batch, 5])
}

/// A small text recogniser: convolutions, a gate from a mean, attention over the columns, and an LSTM.
fn recogniser(batch: usize, width: usize) -> Program {
    let built = program(&[batch, 3, 6, width], |x| {
        let x = conv(x, 12, [window(3, 2, 1); 2], 1)?.maximum(0.0)?;
        let x = conv(conv(x, 12, [window(3, 1, 1); 2], 12)?, 20, [window(1, 1, 0); 2], 1)?;
        let x = x.mul(x.mean(&[2, 3])?.tanh()?)?.pool(Reduction::Max, [window(3, 1, 0), window(1, 1, 0)])?;
        let columns = x.shape()[3];
        let grouped = |y: Value<'_>| shape::len(&y.shape()) / columns;
        let keys = x.permute(&[0, 3, 1, 2])?.reshape(&[batch * columns, 20, 1, 1])?;
        let scores = x.reshape(&[1, grouped(x), 1, columns])?.conv(keys, [window(1, 1, 0); 2], batch)?;
        let shares = softmax(scores.reshape(&[batch, columns, columns])?, &[1])?;
        let values = x.reshape(&[batch * 20, columns, 1, 1])?;
        let mixed = shares.reshape(&[1, batch * columns, 1, columns])?.conv(values, [window(1, 1, 0); 2], batch)?;
        recurrent(mixed.reshape(&[batch, 20, columns])?.permute(&[2, 0, 1])?)
    });
    Program { is_flexible: true, ..built.unwrap() }
}

/// The class of each step, and the text of each of its variants.
fn kernels(program: &Program, device: &Properties) -> Vec<String> {
    let plan = schedule(program, &description(Layout::ChannelsFirst, 1 << 28)).unwrap();
    let mut texts = Vec::new();
    for step in plan.steps() {
        texts.push(format!("{}", step.class()));
        for variant in Variant::all(step, device) {
            texts.extend(variant.prepare(step, device).unwrap().launches().map(|(text, _)| text.to_owned()));
        }
    }
    texts
}

#[test]
fn all_sizes_of_a_class_have_the_same_kernels() {
    let phone = Properties { fast_local_memory: false, max_group_size: 256, ..cuda_properties(53, 4, 32) };
    for device in [cuda_properties(90, 132, 227), phone] {
        let all = BTreeSet::from_iter((129..=256).map(|width| kernels(&recogniser(4, width), &device)));
        assert_eq!(all.len(), 1);
        let pinned = |width| kernels(&Program { is_flexible: false, ..recogniser(5, width) }, &device);
        assert_ne!(pinned(130), pinned(132));
    }
}

fn check(device: &Arc<dyn Device>, sizes: impl Iterator<Item = (usize, usize)>) {
    for (batch, width) in sizes {
        let (program, what) = (recogniser(batch, width), format!("{batch} images of width {width}"));
        let inputs = random_inputs(&program, width as u64);
        let actual = Watched::run(device, None, &program, &inputs).unwrap_or_else(|error| panic!("{what}: {error}"));
        assert_same(&what, &actual, &reference(&program, &inputs), 2e-5);
    }
}

#[test]
fn on_opencl() {
    devices::opencl().inspect(|device| check(device, [(3, 33), (4, 47), (3, 64)].into_iter()));
}

#[test]
fn on_cuda() {
    devices::cuda().inspect(|device| check(device, (2..300).step_by(23).map(|width| (1 + width % 5, width))));
}
