//! What the scheduler guarantees of a step, checked for one that comes from a file.

use sextant_graph::limits::{MAX_ELEMENTS, MAX_FLOPS, MAX_TAPS};
use sextant_graph::primitive::Function;
use sextant_graph::{Error, Result, shape};

use crate::schedule::placement::{axis_order, conforms};
use crate::{Core, Layout, Source, Step, Term, View};

/// Far above what fusion makes.
const MAX_TERMS: usize = 128;

fn require(holds: bool, what: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid(format!("{what} cannot be right"))) }
}

impl Step {
    /// Checks all that kernels take for granted, but for the layout.
    pub fn validate(&self) -> Result<()> {
        require(shape::checked_len(&self.shape)? > 0, "the shape")?;
        self.validate_core()?;
        self.validate_expression()?;
        let rank = self.shape.len();
        require(self.views().all(|view| view.strides.len() == rank), "the number of strides")?;
        for (view, shape) in self.tensors() {
            let reach = |(&extent, &stride): (&usize, &usize)| (extent as u128 - 1) * stride as u128;
            let span: u128 = shape.iter().zip(&view.strides).map(reach).sum();
            let is_plain = shape.iter().zip(&view.strides).all(|(&extent, &stride)| extent > 1 || stride == 0);
            require(is_plain && span < MAX_ELEMENTS as u128, "a tensor's strides")?;
        }

        let in_row = |axis: usize| matches!(&self.core, Core::Rows { axes, reduced: true } if axes.contains(&axis));
        let mut span = 1;
        for axis in self.output.axis_order().into_iter().rev() {
            let (extent, stride) = (if in_row(axis) { 1 } else { self.shape[axis] }, self.output.strides[axis]);
            require(if extent == 1 { stride == 0 } else { stride >= span }, "the output's strides")?;
            span += (extent - 1) * stride;
        }
        require(self.flops() <= MAX_FLOPS, "the amount of work")
    }

    fn validate_core(&self) -> Result<()> {
        if let Some(Source { shape: input, windows: [rows, columns], .. }) = self.source() {
            require(shape::checked_len(&input.array())? > 0 && self.shape.len() == 4, "the input's shape")?;
            let size = [input.batch, self.shape[1], rows.output(input.height)?, columns.output(input.width)?];
            require(self.shape == size, "the output's shape")?;
        }
        match &self.core {
            Core::Map => Ok(()),
            Core::Rows { axes, .. } => {
                let is_long = |&axis: &usize| self.shape.get(axis).is_some_and(|&extent| extent > 1);
                require(axes.is_sorted_by(|a, b| a < b) && axes.iter().all(is_long), "the rows' axes")
            }
            Core::Pool(pool) => require(pool.source.shape.channels == self.shape[1], "the channels"),
            Core::Conv(conv) => {
                let ([rows, columns], channels) = (conv.source.windows, conv.source.shape.channels);
                let divides = |count: usize| conv.groups > 0 && count.is_multiple_of(conv.groups);
                require(divides(channels) && divides(self.shape[1]), "the groups")?;
                let filter = [self.shape[1], channels / conv.groups, rows.kernel, columns.kernel];
                require(conv.filter.shape() == filter && conv.source.taps() <= MAX_TAPS, "the filter's shape")
            }
        }
    }

    fn validate_expression(&self) -> Result<()> {
        use Function::*;
        let terms = &self.expression.terms;
        require(
            (1..=MAX_TERMS).contains(&terms.len()) && self.operands.len() <= terms.len(),
            "the expression's length",
        )?;
        let is_sound = |(position, term): (usize, &Term)| match term {
            Term::Core | Term::Number(_) => true,
            Term::Operand(index) => *index < self.operands.len(),
            Term::Reduce(_, argument) => *argument < position,
            Term::Apply(function, arguments) => {
                let takes = match function {
                    Neg | Abs | Exp | Log | Sqrt | Tanh => 1,
                    Add | Sub | Mul | Div | Max | Min | Pow | Greater | Equal | Random => 2,
                    Select => 3,
                };
                arguments.len() == takes && arguments.iter().all(|&argument| argument < position)
            }
        };
        require(terms.iter().enumerate().all(is_sound), "a term of the expression")?;
        let cores = terms.iter().filter(|term| **term == Term::Core).count();
        let reduces = self.expression.reductions().next().is_some();
        let is_rows = matches!(self.core, Core::Rows { .. });
        require(cores == usize::from(self.source().is_some()) && reduces == is_rows, "the kind of expression")
    }

    /// The step as it is if a device with this layout can run it, else with its images packed in that layout.
    pub fn in_layout(mut self, layout: Layout) -> Self {
        let shapes = self.source().map(|source| [self.shape.clone(), source.shape.array().into()]);
        for (view, shape) in self.views_mut().zip(shapes.into_iter().flatten()) {
            if !conforms(view, &shape, layout) {
                *view = View::dense(view.slot, &shape, axis_order(layout, 4));
            }
        }
        self
    }
}
