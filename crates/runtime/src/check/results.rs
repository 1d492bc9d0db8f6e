//! What a step's core must give.

use sextant_graph::primitive::Primitive;
use sextant_graph::{Node, Result, Tensor, limits};
use sextant_plan::{Core, Nchw, Step, View};

use super::bounds::{Bound, EXACT_UNITS, ROUNDING, TINY, unit};
use super::filter::Form;
use super::oracle::Inputs;
use super::{gradients, indexing, windows};

/// Each result of a core, with the error that it may have.
pub struct Results {
    /// In row-major order.
    pub values: Vec<f32>,
    /// In row-major order over `error_shape`.
    pub errors: Vec<f64>,
    /// The step's, with an extent of 1 along the axes where results share one error.
    pub error_shape: Vec<usize>,
    /// What is allowed besides, as a share of the value, wherever the error is not zero.
    relative: f64,
}

impl Results {
    /// Sums of at most `terms` terms, which share an error along all but their first `axes` axes.
    pub fn new(step: &Step, values: Vec<f32>, (errors, axes): (Vec<f64>, usize), terms: usize) -> Self {
        let mut error_shape = step.shape.clone();
        error_shape[axes..].fill(1);
        Self { values, errors, error_shape, relative: terms as f64 / 4.0 * ROUNDING }
    }

    /// For a kernel with this [`sextant_plan::Kernel::error_growth`]. None if the step has no core.
    pub fn of(step: &Step, Inputs { memory, filter }: &Inputs, growth: f64) -> Result<Option<Self>> {
        let whole = Form::of(step).filter(|_| filter.is_none()).map(|form| form.read(&memory[1])).transpose()?;
        match (&step.core, filter.as_ref().or(whole.as_ref()), step.source()) {
            (_, filter, Some(source)) => windows::results(step, source, &memory[0], filter, growth),
            (Core::FilterGradient(core), Some(gradient), _) => {
                gradients::of_filter(step, core, &memory[0], gradient, growth)
            }
            (Core::PoolGradient(core), ..) => gradients::of_pool(step, core, memory),
            (Core::Gather(by), ..) => indexing::gather(step, by, &memory[0], &memory[1]),
            (Core::ScatterAdd(by), ..) => indexing::scatter_add(step, by, &memory[0], &memory[1]),
            _ => return Ok(None),
        }
        .map(Some)
    }

    /// The result at a row-major `position`, which has this one of the errors.
    #[inline]
    pub fn at(&self, position: usize, error: f64) -> Bound {
        match (self.values[position], error) {
            (value, 0.0) => Bound::of(value),
            (value, error) => Bound::new(value.into(), error + self.relative * f64::from(value.abs())),
        }
    }
}

/// The error of sums of `terms` terms, whose magnitudes add up to `magnitude` at most.
///
/// Short sums get the worst case. In long ones, roundings grow as a random walk unless the terms have one sign, and
/// then the value is as large as they are, which [`Results::at`] allows for.
pub fn sum_error(terms: usize, magnitude: f64, unit: f64, growth: f64) -> f64 {
    let chain = (terms as f64).min(32.0 + 2.0 * (terms as f64).sqrt()) + 4.0;
    match magnitude {
        // A partial sum may overflow though the whole does not.
        _ if magnitude.is_nan() || growth.powi(3) * magnitude > f32::MAX.into() => f64::INFINITY,
        _ if growth == 1.0 && unit >= TINY && magnitude <= EXACT_UNITS * unit => 0.0,
        _ => growth * chain * ROUNDING * magnitude + 1e-30,
    }
}

/// One of a batch of images, from the memory that their view reaches over.
pub fn image(view: &View, shape: Nchw, memory: &[f32], index: usize) -> Result<Tensor> {
    let (shape, memory) = (Nchw { batch: 1, ..shape }.array(), &memory[index * view.strides[0]..]);
    Tensor::new(&shape, limits::collected(view.positions(&shape).map(|at| memory[at]))?)
}

/// What the reference makes of a primitive.
pub fn evaluate(primitive: Primitive, operands: &[Tensor], shape: &[usize]) -> Result<Tensor> {
    let node = Node { primitive, operands: Vec::new(), shape: shape.to_vec(), layer: None };
    sextant_reference::evaluate_node(&node, operands)
}

/// The largest magnitude, which is infinite if any value is not finite.
pub fn largest(values: &[f32]) -> f64 {
    let bits = values.iter().map(|value| value.abs().to_bits()).max().unwrap_or(0);
    f32::from_bits(bits.min(f32::INFINITY.to_bits())).into()
}

/// A weight's magnitude. A subnormal one is flushed to zero, so it counts as one whose rounding loses that much.
pub fn size(weight: f32) -> f64 {
    if weight.is_subnormal() { TINY / ROUNDING } else { weight.abs().into() }
}

/// The largest power of two that divides them all.
pub fn finest(values: &[f32]) -> f64 {
    values.iter().map(|&value| unit(value.into())).fold(f64::INFINITY, f64::min)
}
