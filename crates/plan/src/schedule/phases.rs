//! The gradient of a convolution's input, as convolutions.
//!
//! With a stride of 1, it is the output's gradient convolved with the filter, transposed and flipped. With more, the
//! inputs whose positions leave the same remainder are a *phase*. They are all reached by the same taps, so each phase
//! is such a convolution with just those, and no product with a zero is computed.

use sextant_graph::primitive::{Range, Window};

use crate::{Conv, Core, Filter, Gradient, LiveFilter, Nchw, Source, Step, Term, View};

/// One phase along one axis.
#[derive(Clone, Copy)]
struct Phase {
    inputs: Range,
    /// None if no window reaches these inputs.
    reach: Option<Reach>,
}

#[derive(Clone, Copy)]
struct Reach {
    taps: Range,
    outputs: Range,
    /// Over those outputs.
    window: Window,
}

/// Input `i` is under tap `t` of output `o` where `i + pad_before = o * stride + t * dilation`.
fn phase(window: Window, remainder: usize, inputs: usize, outputs: usize) -> Phase {
    let Window { kernel, stride, dilation, pad_before, .. } = window;
    let inputs = Range { start: remainder, len: (inputs - remainder).div_ceil(stride), step: stride };
    let distance = |tap: usize| (remainder + pad_before) as i64 - (tap * dilation) as i64;
    let taps: Vec<usize> = (0..kernel).filter(|&tap| distance(tap) % stride as i64 == 0).collect();
    let reach = taps.last().and_then(|&last| {
        let step = taps.get(1).map_or(1, |second| second - taps[0]);
        // The outputs that the phase's first and last inputs would read, if there were no ends.
        let first = distance(last) / stride as i64;
        let end = distance(taps[0]) / stride as i64 + inputs.len as i64;
        let (start, stop) = (first.max(0), end.min(outputs as i64));
        let window = Window {
            kernel: taps.len(),
            stride: 1,
            dilation: if taps.len() > 1 { step * dilation / stride } else { 1 },
            pad_before: (start - first) as usize,
            pad_after: (end - stop) as usize,
        };
        let outputs =
            Range { start: start as usize, len: usize::try_from(stop - start).ok().filter(|&n| n > 0)?, step: 1 };
        Some(Reach { taps: Range { start: taps[0], len: taps.len(), step }, outputs, window })
    });
    Phase { inputs, reach }
}

/// The steps that together do `whole`, which lacks its core.
pub fn input_gradient(
    whole: &Step,
    gradient: &Gradient,
    filter: &LiveFilter,
    windows: [Window; 2],
    groups: usize,
) -> Vec<Step> {
    let [downs, acrosses] = [0, 1].map(|axis| {
        let (inputs, outputs) = (whole.shape[2 + axis], gradient.shape.array()[2 + axis]);
        (0..windows[axis].stride.min(inputs)).map(|at| phase(windows[axis], at, inputs, outputs)).collect::<Vec<_>>()
    });
    let part = |view: &View, axis: usize, [down, across]: [Range; 2]| view.sliced(axis, down).sliced(axis + 1, across);
    let step = |down: Phase, across: Phase| {
        let mut step = whole.clone();
        step.views_mut().for_each(|view| *view = part(view, 2, [down.inputs, across.inputs]));
        (step.shape[2], step.shape[3]) = (down.inputs.len, across.inputs.len);
        let (Some(down), Some(across)) = (down.reach, across.reach) else {
            let cores = step.expression.terms.iter_mut().filter(|term| **term == Term::Core);
            cores.for_each(|term| *term = Term::Number(0.0));
            return step;
        };
        let source = Source {
            view: part(&gradient.view, 2, [down.outputs, across.outputs]),
            shape: Nchw { height: down.outputs.len, width: across.outputs.len, ..gradient.shape },
            windows: [down.window, across.window],
        };
        let filter = LiveFilter {
            view: part(&filter.view, 3, [down.taps, across.taps]).permuted(&[0, 2, 1, 3, 4]),
            shape: [step.shape[1], gradient.shape.channels / groups, down.taps.len, across.taps.len],
            flipped: true,
        };
        Step { core: Core::Conv(Conv { source, filter: Filter::Live(filter), groups }), ..step }
    };
    downs.iter().flat_map(|&down| acrosses.iter().map(move |&across| (down, across))).map(|(a, b)| step(a, b)).collect()
}
