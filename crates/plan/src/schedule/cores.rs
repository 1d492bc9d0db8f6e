//! Which primitives are the core of a step, and what each becomes.

use sextant_graph::primitive::{Primitive, Window};
use sextant_graph::{NodeId, Program, Result, shape};

use super::constants::Constants;
use super::emit::Emitter;
use super::phases;
use crate::{
    Conv, Core, Filter, FilterGradient, Gradient, Indexing, LiveFilter, Nchw, Pool, PoolGradient, Source, Step, View,
};

const TRANSPOSED: &[usize] = &[1, 0];

pub fn is_core(program: &Program, id: NodeId) -> bool {
    use Primitive::*;
    let node = &program[id];
    let has_terms = || node.operands.iter().all(|&operand| shape::len(&program[operand].shape) > 0);
    match node.primitive {
        Conv { .. } | MatMul | Pool(..) | ConvInputGradient { .. } | PoolGradient(..) | Sequence(_) => true,
        ConvFilterGradient { .. } => has_terms(),
        // Lowering has checked indices that are constant.
        Gather(_) if matches!(program[node.operands[1]].primitive, Constant(_)) => has_terms(),
        Gather(_) | ScatterAdd(_) => program.trusts_indices && has_terms(),
        _ => false,
    }
}

/// Whether it is a matrix product that sums over the rows of two computed matrices, as a weight's gradient does. As
/// the gradient of a filter, it reads both where they lie.
fn sums_over_rows(constants: &Constants, id: NodeId) -> bool {
    let (program, node) = (&constants.program, &constants.program[id]);
    let is_transposed =
        |&operand: &NodeId| !constants.contains(operand) && matches!(program[operand].primitive, Primitive::Permute(_));
    matches!(node.primitive, Primitive::MatMul) && node.operands.iter().all(is_transposed)
}

/// Whether it is a core whose result lies in the device's layout.
pub fn gives_images(constants: &Constants, id: NodeId) -> bool {
    use Primitive::*;
    let primitive = &constants.program[id].primitive;
    matches!(primitive, Conv { .. } | MatMul | Pool(..) | ConvInputGradient { .. } | PoolGradient(..))
        && !sums_over_rows(constants, id)
}

/// The extents or strides of a matrix, as those of one image with a pixel for each row and a channel for each column.
fn as_images(matrix: &[usize], absent: usize) -> Vec<usize> {
    vec![absent, matrix[1], absent, matrix[0]]
}

/// The extents or strides of a matrix, as those of a filter with one tap.
fn as_filter(matrix: &[usize], absent: usize) -> Vec<usize> {
    vec![matrix[0], matrix[1], absent, absent]
}

fn recast(step: &mut Step, cast: fn(&[usize], usize) -> Vec<usize>) {
    step.shape = cast(&step.shape, 1);
    step.operands.iter_mut().chain([&mut step.output]).for_each(|view| view.strides = cast(&view.strides, 0));
}

impl Emitter<'_> {
    /// The steps that do `step` with the node as its core.
    pub fn with_core(&mut self, mut step: Step, id: NodeId) -> Result<Vec<Step>> {
        let (program, node) = (self.program, &self.program[id]);
        let point = [Window::POINT; 2];
        step.core = match node.primitive {
            Primitive::Pool(reduction, windows) => Core::Pool(Pool { source: self.source(id, 0, windows)?, reduction }),
            Primitive::Conv { windows, groups } => {
                Core::Conv(Conv { source: self.source(id, 0, windows)?, filter: self.filter(id, groups)?, groups })
            }
            Primitive::ConvInputGradient { windows, groups } => {
                let (gradient, filter) = (self.gradient(id)?, self.live_filter(id, groups)?);
                return Ok(phases::input_gradient(&step, &gradient, &filter, windows, groups));
            }
            Primitive::ConvFilterGradient { windows, groups } => {
                let (gradient, source) = (self.gradient(id)?, self.source(id, 1, windows)?);
                Core::FilterGradient(FilterGradient { source, gradient, groups })
            }
            Primitive::PoolGradient(_, windows) => {
                let input = (node.operands.len() > 1).then(|| self.conforming(id, 1, None)).transpose()?;
                Core::PoolGradient(PoolGradient { gradient: self.gradient(id)?, windows, input })
            }
            Primitive::Gather(axis) | Primitive::ScatterAdd(axis) => {
                let (values, indices) = (self.view(node.operands[0])?, self.view(node.operands[1])?);
                let indexing = Indexing { axis, values, extent: program[node.operands[0]].shape[axis], indices };
                if let Primitive::Gather(_) = node.primitive {
                    Core::Gather(indexing)
                } else {
                    Core::ScatterAdd(indexing)
                }
            }
            Primitive::Sequence(sequence) => {
                let vectors = (0..node.operands.len()).map(|position| self.vector(id, position));
                Core::Sequence(sequence, vectors.collect::<Result<_>>()?)
            }
            _ if sums_over_rows(self.constants, id) => {
                recast(&mut step, as_filter);
                let ((view, shape), source) = (self.matrix(id, 0, TRANSPOSED)?, self.matrix(id, 1, TRANSPOSED)?);
                let source = Source { view: source.0, shape: source.1, windows: point };
                Core::FilterGradient(FilterGradient { source, gradient: Gradient { view, shape }, groups: 1 })
            }
            _ => {
                recast(&mut step, as_images);
                let (view, shape) = self.matrix(id, 0, &[0, 1])?;
                Core::Conv(Conv {
                    source: Source { view, shape, windows: point },
                    filter: self.filter(id, 1)?,
                    groups: 1,
                })
            }
        };
        Ok(vec![step])
    }

    fn operand_shape(&self, id: NodeId, position: usize) -> &[usize] {
        &self.program[self.program[id].operands[position]].shape
    }

    fn source(&mut self, id: NodeId, position: usize, windows: [Window; 2]) -> Result<Source> {
        let shape = Nchw::of(self.operand_shape(id, position));
        Ok(Source { view: self.conforming(id, position, None)?, shape, windows })
    }

    fn gradient(&mut self, id: NodeId) -> Result<Gradient> {
        Ok(Gradient { view: self.conforming(id, 0, None)?, shape: Nchw::of(self.operand_shape(id, 0)) })
    }

    /// An operand that is a matrix, with its axes in `order`, as images.
    fn matrix(&mut self, id: NodeId, position: usize, order: &[usize]) -> Result<(View, Nchw)> {
        let shape: Vec<usize> = order.iter().map(|&axis| self.operand_shape(id, position)[axis]).collect();
        let view = self.conforming(id, position, Some(order))?;
        Ok((View { strides: as_images(&view.strides, 0), ..view }, Nchw::of(&as_images(&shape, 1))))
    }

    /// The second operand, which may be a matrix.
    fn filter_shape(&self, id: NodeId) -> [usize; 4] {
        [0, 1, 2, 3].map(|axis| self.operand_shape(id, 1).get(axis).copied().unwrap_or(1))
    }

    fn filter(&mut self, id: NodeId, groups: usize) -> Result<Filter> {
        match self.program[id].operands[1] {
            filter if self.constants.contains(filter) => {
                Ok(Filter::Fixed(self.constants.weight(filter)?.reshape(&self.filter_shape(id))?))
            }
            _ => self.live_filter(id, groups).map(Filter::Live),
        }
    }

    fn live_filter(&mut self, id: NodeId, groups: usize) -> Result<LiveFilter> {
        let (mut view, shape) = (self.view(self.program[id].operands[1])?, self.filter_shape(id));
        let (output, group_outputs) = (view.strides[0], shape[0] / groups);
        view.strides.resize(4, 0);
        view.strides[0] = if group_outputs > 1 { output } else { 0 };
        view.strides.insert(0, if groups > 1 { output * group_outputs } else { 0 });
        Ok(LiveFilter { view, shape, flipped: false })
    }
}
