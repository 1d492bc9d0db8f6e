//! Building a Program by writing expressions. Every method checks its shapes.

use std::cell::{Cell, RefCell};

use crate::folding::check_indices;
use crate::limits::{MAX_NODES, MAX_TAPS};
use crate::primitive::{Function, Parameter, Primitive, Range, Reduction, Suppression, Window, check_reshape};
use crate::types::numbers_of;
use crate::{Error, ErrorKind, LayerId, Node, NodeId, Output, Program, Result, Tensor, shape};

/// A Program under construction.
#[derive(Default)]
pub struct Graph {
    program: RefCell<Program>,
    layer: Cell<Option<LayerId>>,
}

impl Graph {
    /// Attributes the nodes that follow to a layer.
    pub fn set_layer(&self, layer: Option<LayerId>) {
        self.layer.set(layer);
    }

    pub(crate) fn layer(&self) -> Option<LayerId> {
        self.layer.get()
    }

    /// Adds a node whose shape the caller has worked out.
    pub fn push(&self, primitive: Primitive, operands: &[Value<'_>], shape: &[usize]) -> Result<Value<'_>> {
        shape::checked_len(shape)?;
        let nodes = &mut self.program.borrow_mut().nodes;
        if nodes.len() >= MAX_NODES {
            let message = format!("the model is too large: its layers make more than {MAX_NODES} primitives");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let operands = operands.iter().map(|operand| operand.id).collect();
        nodes.push(Node { primitive, operands, shape: shape.to_vec(), layer: self.layer.get() });
        Ok(Value { graph: self, id: NodeId(nodes.len() - 1) })
    }

    /// The value of a node that was added.
    pub fn value(&self, id: NodeId) -> Value<'_> {
        Value { graph: self, id }
    }

    /// The next input.
    pub fn input(&self, shape: &[usize]) -> Result<Value<'_>> {
        let index = self.program.borrow().inputs.len();
        self.program.borrow_mut().inputs.push(shape.to_vec());
        self.push(Primitive::Input(index), &[], shape)
    }

    /// A weight.
    pub fn parameter(&self, parameter: Parameter, shape: &[usize]) -> Result<Value<'_>> {
        self.push(Primitive::Parameter(parameter), &[], shape)
    }

    /// Known values.
    pub fn constant(&self, shape: &[usize], values: Vec<f32>) -> Result<Value<'_>> {
        self.push(Primitive::Constant(Tensor::new(shape, values)?), &[], shape)
    }

    /// One value throughout a shape. It takes no memory.
    pub fn full(&self, shape: &[usize], value: f32) -> Result<Value<'_>> {
        self.constant(&vec![1; shape.len()], vec![value])?.broadcast(shape)
    }

    /// Joins values whose shapes differ only along `axis`.
    pub fn concat<'g>(&'g self, parts: &[Value<'g>], axis: usize) -> Result<Value<'g>> {
        let [first, rest @ ..] = parts else { return Err(Error::invalid("there is nothing to join")) };
        let mut joined = first.shape();
        first.check_axis(axis)?;
        for other in rest.iter().map(Value::shape) {
            if other.len() != joined.len() || (0..other.len()).any(|i| i != axis && other[i] != joined[i]) {
                let (first, other) = (shape::text(&first.shape()), shape::text(&other));
                return Err(Error::shape(format!("cannot join {first} and {other} along axis {axis}")));
            }
            joined[axis] = joined[axis].saturating_add(other[axis]);
        }
        if rest.is_empty() { Ok(*first) } else { self.push(Primitive::Concat(axis), parts, &joined) }
    }

    /// The program that computes `outputs`, without the nodes that they do not need.
    pub fn program(&self, outputs: &[Value<'_>]) -> Program {
        self.program.borrow().pruned(outputs.iter().map(|value| Output { node: value.id, extent: None }).collect())
    }

    /// Takes every node that was added, needed or not, as a program without outputs.
    pub fn finish(&self) -> Program {
        self.program.take()
    }
}

impl From<Program> for Graph {
    /// Goes on from the program's nodes, which keep their ids.
    fn from(program: Program) -> Self {
        Self { program: RefCell::new(program), layer: Cell::default() }
    }
}

/// A tensor in a [`Graph`].
#[derive(Clone, Copy)]
pub struct Value<'g> {
    graph: &'g Graph,
    id: NodeId,
}

/// A [`Value`] or a number.
pub trait Operand<'g> {
    /// The operand as a value of `graph`.
    fn value(self, graph: &'g Graph) -> Result<Value<'g>>;
}

impl<'g> Operand<'g> for Value<'g> {
    fn value(self, _: &'g Graph) -> Result<Value<'g>> {
        Ok(self)
    }
}

impl<'g> Operand<'g> for f32 {
    fn value(self, graph: &'g Graph) -> Result<Value<'g>> {
        graph.constant(&[], vec![self])
    }
}

macro_rules! functions {
    (unary: $($unary:ident $one:ident),*; binary: $($binary:ident $two:ident),*) => {
        // They can fail, so they cannot be the operators of the same names.
        #[allow(clippy::should_implement_trait)]
        impl<'g> Value<'g> {
            $(
                #[doc = concat!("[`Function::", stringify!($one), "`] of each element.")]
                pub fn $unary(self) -> Result<Self> {
                    self.map(Function::$one, &[])
                }
            )*
            $(
                #[doc = concat!("[`Function::", stringify!($two), "`], broadcasting as NumPy does.")]
                pub fn $binary(self, other: impl Operand<'g>) -> Result<Self> {
                    self.map(Function::$two, &[other.value(self.graph)?])
                }
            )*
        }
    };
}

functions!(
    unary: neg Neg, abs Abs, exp Exp, log Log, sqrt Sqrt, tanh Tanh, round Round, erf Erf, sin Sin, cos Cos, atan Atan;
    binary: add Add, sub Sub, mul Mul, div Div, maximum Max, minimum Min, pow Pow, greater Greater, equal Equal,
        random Random
);

impl<'g> Value<'g> {
    /// The graph that it belongs to.
    pub fn graph(&self) -> &'g Graph {
        self.graph
    }

    /// Its node.
    pub fn id(&self) -> NodeId {
        self.id
    }

    pub(crate) fn node(&self) -> Node {
        self.graph.program.borrow()[self.id].clone()
    }

    /// The extents, outermost first.
    pub fn shape(&self) -> Vec<usize> {
        self.graph.program.borrow()[self.id].shape.clone()
    }

    /// The axis that `axis` names. Negative ones count from the end.
    pub fn axis(&self, axis: isize) -> Result<usize> {
        shape::axis(&self.shape(), axis)
    }

    /// The extents, where there must be `N` of them.
    pub fn extents<const N: usize>(&self) -> Result<[usize; N]> {
        self.shape().try_into().map_err(|found: Vec<usize>| {
            Error::shape(format!("a tensor with {N} axes is needed, not one of {}", shape::text(&found)))
        })
    }

    fn check_axis(&self, axis: usize) -> Result<()> {
        self.axis(axis.try_into().unwrap_or(isize::MAX)).map(drop)
    }

    fn derive(self, primitive: Primitive, shape: &[usize]) -> Result<Self> {
        self.graph.push(primitive, &[self], shape)
    }

    /// Applies `function` to this value and `others`, broadcasting as NumPy does.
    pub fn map(self, function: Function, others: &[Self]) -> Result<Self> {
        let result = others.iter().try_fold(self.shape(), |result, other| shape::broadcast(&result, &other.shape()))?;
        let aligned = |operand: &Self| operand.reshape(&shape::with_rank(&operand.shape(), result.len()));
        let operands = std::iter::once(&self).chain(others).map(aligned).collect::<Result<Vec<_>>>()?;
        self.graph.push(Primitive::Map(function), &operands, &result)
    }

    /// `then` where this value is not 0, else `otherwise`.
    pub fn select(self, then: impl Operand<'g>, otherwise: impl Operand<'g>) -> Result<Self> {
        self.map(Function::Select, &[then.value(self.graph)?, otherwise.value(self.graph)?])
    }

    /// The same values, which no gradient passes through.
    pub fn detach(self) -> Result<Self> {
        self.derive(Primitive::Detach, &self.shape())
    }

    /// -1, 0 or 1.
    pub fn sign(self) -> Result<Self> {
        self.greater(0.0)?.sub(self.neg()?.greater(0.0)?)
    }

    /// The largest whole number that is no greater.
    pub fn floor(self) -> Result<Self> {
        let nearest = self.round()?;
        nearest.sub(nearest.greater(self)?)
    }

    /// The smallest whole number that is no less.
    pub fn ceil(self) -> Result<Self> {
        let nearest = self.round()?;
        nearest.add(self.greater(nearest)?)
    }

    /// Without its fraction.
    pub fn trunc(self) -> Result<Self> {
        self.greater(0.0)?.select(self.floor()?, self.ceil()?)
    }

    /// One over it.
    pub fn recip(self) -> Result<Self> {
        self.graph.full(&[], 1.0)?.div(self)
    }

    /// 1 where it is less than `other`, else 0.
    pub fn less(self, other: impl Operand<'g>) -> Result<Self> {
        other.value(self.graph)?.greater(self)
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.graph.program.borrow()[self.id].shape.len()
    }

    /// Reduces over `axes`, which stay with an extent of 1.
    pub fn reduce(self, reduction: Reduction, axes: &[usize]) -> Result<Self> {
        let mut result = self.shape();
        for &axis in axes {
            self.check_axis(axis)?;
            result[axis] = 1;
        }
        match self.shape() {
            same if same == result => Ok(self),
            empty if empty.contains(&0) => self.graph.full(&result, reduction.identity()),
            _ => self.derive(Primitive::Reduce(reduction), &result),
        }
    }

    /// The sum over `axes`, which stay with an extent of 1.
    pub fn sum(self, axes: &[usize]) -> Result<Self> {
        self.reduce(Reduction::Sum, axes)
    }

    /// The maximum over `axes`, which stay with an extent of 1.
    pub fn max(self, axes: &[usize]) -> Result<Self> {
        self.reduce(Reduction::Max, axes)
    }

    /// The mean over `axes`, which stay with an extent of 1.
    pub fn mean(self, axes: &[usize]) -> Result<Self> {
        let sum = self.sum(axes)?;
        sum.div((shape::len(&self.shape()) / shape::len(&sum.shape()).max(1)) as f32)
    }

    /// The same elements under another shape.
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        if self.shape() == shape {
            return Ok(self);
        }
        check_reshape(&self.shape(), shape)?;
        self.derive(Primitive::Reshape, shape)
    }

    /// Axis `i` of the result is axis `order[i]` of this value.
    pub fn permute(self, order: &[usize]) -> Result<Self> {
        let from = self.shape();
        if order.len() != from.len() || (0..from.len()).any(|axis| !order.contains(&axis)) {
            return Err(Error::shape(format!("{order:?} is no order of the axes of {}", shape::text(&from))));
        }
        if order.is_sorted() {
            return Ok(self);
        }
        self.derive(Primitive::Permute(order.to_vec()), &order.iter().map(|&axis| from[axis]).collect::<Vec<_>>())
    }

    /// `len` elements along `axis`, from `start` on.
    pub fn narrow(self, axis: usize, start: usize, len: usize) -> Result<Self> {
        self.slice(axis, Range { start, len, step: 1 })
    }

    /// A range of `axis`.
    pub fn slice(self, axis: usize, range: Range) -> Result<Self> {
        self.check_axis(axis)?;
        let mut result = self.shape();
        let reach = range.len.checked_sub(1).map_or(0, |gaps| gaps.saturating_mul(range.step).saturating_add(1));
        let end = range.start.saturating_add(reach);
        if range.step == 0 || end > result[axis] {
            let whole = shape::text(&result);
            return Err(Error::shape(format!("{}..{end} is beyond axis {axis} of {whole}", range.start)));
        }
        if range.len == result[axis] {
            return Ok(self);
        }
        result[axis] = range.len;
        self.derive(
            Primitive::Slice(axis, Range { step: if range.len > 1 { range.step } else { 1 }, ..range }),
            &result,
        )
    }

    /// Repeats the value to fill `shape`, as NumPy does.
    pub fn broadcast(self, shape: &[usize]) -> Result<Self> {
        if shape::broadcast(&self.shape(), shape)? != shape {
            return Err(Error::shape(format!(
                "cannot repeat {} to {}",
                shape::text(&self.shape()),
                shape::text(shape)
            )));
        }
        let aligned = self.reshape(&shape::with_rank(&self.shape(), shape.len()))?;
        if aligned.shape() == shape { Ok(aligned) } else { aligned.derive(Primitive::Broadcast, shape) }
    }

    /// Adds `before` and `after` elements of `value` at the ends of `axis`.
    pub fn pad(self, axis: usize, [before, after]: [usize; 2], value: f32) -> Result<Self> {
        self.check_axis(axis)?;
        let border = |len: usize| {
            let mut shape = self.shape();
            shape[axis] = len;
            (len > 0).then(|| self.graph.full(&shape, value)).transpose()
        };
        let parts: Vec<Self> = [border(before)?, Some(self), border(after)?].into_iter().flatten().collect();
        self.graph.concat(&parts, axis)
    }

    /// This `[rows, depth]` times the transpose of the weights `[columns, depth]`.
    pub fn matmul(self, weights: Self) -> Result<Self> {
        let ([rows, depth], [columns, weights_depth]) = (self.extents()?, weights.extents()?);
        if depth != weights_depth || depth == 0 {
            return Err(Error::shape(format!(
                "cannot multiply {rows}x{depth} by weights of {columns}x{weights_depth}"
            )));
        }
        self.graph.push(Primitive::MatMul, &[self, weights], &[rows, columns])
    }

    fn slide(self, channels: usize, windows: [Window; 2]) -> Result<[usize; 4]> {
        let [batch, _, height, width] = self.extents()?;
        Ok([batch, channels, windows[0].output(height)?, windows[1].output(width)?])
    }

    /// See [`Primitive::Conv`].
    pub fn conv(self, filter: Self, windows: [Window; 2], groups: usize) -> Result<Self> {
        let ([_, channels, _, _], [outputs, depth, rows, columns]) = (self.extents()?, filter.extents()?);
        let divides = channels > 0 && depth.checked_mul(groups) == Some(channels) && outputs % groups == 0;
        if !divides || [rows, columns] != windows.map(|window| window.kernel) {
            let (filter, input) = (shape::text(&filter.shape()), shape::text(&self.shape()));
            return Err(Error::shape(format!("filters of {filter} in {groups} groups do not fit an input of {input}")));
        }
        if rows.saturating_mul(columns) > MAX_TAPS {
            let message = format!("a window of {rows}x{columns} is too large; the limit is {MAX_TAPS} taps");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        self.graph.push(Primitive::Conv { windows, groups }, &[self, filter], &self.slide(outputs, windows)?)
    }

    /// See [`Primitive::Pool`].
    pub fn pool(self, reduction: Reduction, windows: [Window; 2]) -> Result<Self> {
        self.derive(Primitive::Pool(reduction, windows), &self.slide(self.extents::<4>()?[1], windows)?)
    }

    /// See [`Primitive::Gather`]. The indices have this value's rank.
    pub fn gather(self, axis: usize, indices: Self) -> Result<Self> {
        self.check_axis(axis)?;
        let mut others = self.shape();
        others[axis] = 1;
        if indices.shape().len() != others.len() {
            let (indices, from) = (shape::text(&indices.shape()), shape::text(&self.shape()));
            return Err(Error::shape(format!("indices of {indices} cannot pick from {from}")));
        }
        if let Primitive::Constant(known) = indices.node().primitive {
            check_indices(&numbers_of(&known)?, self.shape()[axis])?;
        }
        self.graph.push(Primitive::Gather(axis), &[self, indices], &shape::broadcast(&others, &indices.shape())?)
    }

    /// The indices of the `count` largest values along `axis`; see [`Primitive::TopK`].
    pub fn top_k(self, axis: usize, count: usize) -> Result<Self> {
        self.check_axis(axis)?;
        let mut result = self.shape();
        if count > result[axis] {
            return Err(Error::shape(format!("cannot take the best {count} of {} values", result[axis])));
        }
        result[axis] = count;
        self.derive(Primitive::TopK(axis), &result)
    }

    /// Detections from these offsets; see [`Primitive::Suppress`].
    pub fn suppress(self, scores: Self, priors: Self, rule: &Suppression) -> Result<Self> {
        let [offsets_shape, scores_shape, priors_shape] = [self, scores, priors].map(|value| value.shape());
        let (batch, count) = (offsets_shape.first().copied().unwrap_or(0), priors_shape.get(2).map_or(0, |n| n / 4));
        let boxes = count.saturating_mul(if rule.share_location { 1 } else { rule.classes });
        let holds = |shape: &[usize], each: usize| shape.first() == Some(&batch) && shape::len(&shape[1..]) == each;
        let fits = count > 0
            && rule.classes > 0
            && priors_shape[0] > 0
            && priors_shape[1] == 2
            && shape::len(&priors_shape[2..]) == count * 4
            && holds(&offsets_shape, boxes.saturating_mul(4))
            && holds(&scores_shape, count.saturating_mul(rule.classes));
        if !fits {
            let [offsets, scores, priors] = [offsets_shape, scores_shape, priors_shape].map(|s| shape::text(&s));
            return Err(Error::shape(format!(
                "offsets of {offsets}, scores of {scores} and priors of {priors} do not describe the same boxes for {} \
                 classes",
                rule.classes
            )));
        }
        let candidates = rule.classes * count.min(rule.top_k.unwrap_or(count));
        let capacity = batch * candidates.min(rule.keep_top_k.unwrap_or(candidates)).max(1);
        self.graph.push(Primitive::Suppress(rule.clone()), &[self, scores, priors], &[1, 1, capacity, 7])
    }
}
