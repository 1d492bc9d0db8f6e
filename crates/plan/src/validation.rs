//! What the scheduler guarantees of a step, checked for one that comes from a file.

use sextant_graph::limits::{MAX_ELEMENTS, MAX_FLOPS, MAX_TAPS};
use sextant_graph::primitive::Window;
use sextant_graph::{Error, Result, shape};

use crate::schedule::placement::{axis_order, conforms};
use crate::{Core, Description, FilterGradient, Nchw, PoolGradient, Precision, Step, Term, View};

/// Far above what fusion makes.
const MAX_TERMS: usize = 128;

fn require(holds: bool, what: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid(format!("{what} cannot be right"))) }
}

fn validate_windows(input: Nchw, [rows, columns]: [Window; 2], output: &[usize]) -> Result<()> {
    require(shape::checked_len(&input.array())? > 0, "the input's shape")?;
    require(shape::checked_len(output)? > 0 && output.len() == 4, "the output's shape")?;
    let size = [input.batch, output[1], rows.output(input.height)?, columns.output(input.width)?];
    require(output == size, "the output's shape")
}

impl Step {
    /// Checks all that kernels take for granted, but for the layout.
    pub fn validate(&self) -> Result<()> {
        require(shape::checked_len(&self.shape)? > 0, "the shape")?;
        self.validate_core()?;
        self.validate_expression()?;
        self.validate_formats()?;
        let fits = |view: &View, shape: &[usize]| view.strides.len() == shape.len();
        let has_strides = self.operands.iter().chain([&self.output]).all(|view| fits(view, &self.shape))
            && self.core.reads(&self.shape).iter().all(|(view, shape)| fits(view, shape));
        require(has_strides, "the number of strides")?;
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
        if let Some(source) = self.source() {
            validate_windows(source.shape, source.windows, &self.shape)?;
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
                require(conv.filter.shape() == filter && conv.source.taps() <= MAX_TAPS, "the filter's shape")?;
                shape::checked_len(&filter).map(drop)
            }
            Core::FilterGradient(FilterGradient { source, gradient, groups }) => {
                validate_windows(source.shape, source.windows, &gradient.shape.array())?;
                let ([rows, columns], channels) = (source.windows, source.shape.channels);
                let divides = |count: usize| *groups > 0 && count.is_multiple_of(*groups);
                require(divides(channels) && divides(gradient.shape.channels), "the groups")?;
                let filter = [gradient.shape.channels, channels / groups, rows.kernel, columns.kernel];
                require(self.shape == filter && source.taps() <= MAX_TAPS, "the filter's shape")
            }
            Core::PoolGradient(PoolGradient { gradient, windows, .. }) => {
                require(self.shape.len() == 4 && self.shape[1] == gradient.shape.channels, "the channels")?;
                validate_windows(Nchw::of(&self.shape), *windows, &gradient.shape.array())
            }
            Core::Gather(by) | Core::ScatterAdd(by) => require(
                by.axis < self.shape.len() && shape::checked_len(&by.values_shape(&self.shape))? > 0,
                "the axis",
            ),
            Core::Sequence(sequence, views) => {
                require(self.shape == [sequence.checked_len()?], "the shape")?;
                require(views.len() == sequence.operands().len() && self.operands.is_empty(), "the operands")?;
                let mut vectors = self.core.reads(&self.shape).into_iter().chain([(&self.output, self.shape.clone())]);
                require(vectors.all(|(view, shape)| view.is_row_major(&shape)), "a tensor's strides")?;
                require(self.expression.terms == [Term::Core], "the expression")
            }
        }
    }

    fn validate_formats(&self) -> Result<()> {
        let takes_halves = match &self.core {
            Core::Conv(conv) => conv.filter.live().is_none_or(|live| live.view.format.is_full()),
            core => !matches!(core, Core::Gather(_) | Core::ScatterAdd(_) | Core::Sequence(..)),
        };
        let halves = self.halves().filter(|_| takes_halves);
        require(self.views().all(|view| view.format.is_full() || Some(view.format) == halves), "a tensor's format")
    }

    fn validate_expression(&self) -> Result<()> {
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
                arguments.len() == function.arity() && arguments.iter().all(|&argument| argument < position)
            }
        };
        require(terms.iter().enumerate().all(is_sound), "a term of the expression")?;
        let cores = terms.iter().filter(|term| **term == Term::Core).count();
        let reduces = self.expression.reductions().next().is_some();
        let is_rows = matches!(self.core, Core::Rows { .. });
        require(cores == usize::from(self.core.computes()) && reduces == is_rows, "the kind of expression")
    }

    /// The step as it is if the device can run it, else with its images in the device's layout, as `f32`.
    pub fn fitted_to(mut self, device: &Description) -> Self {
        if self.halves() == Some(device.precision) && device.widens {
            return self;
        }
        let layout = device.layout;
        self.views_mut().filter(|view| view.format != device.storage).for_each(|view| view.format = Precision::F32);
        let reads = self.core.reads(&self.shape).into_iter().map(|(_, shape)| shape);
        let shapes: Vec<Vec<usize>> = std::iter::once(self.shape.clone()).chain(reads).collect();
        let images = match self.core {
            Core::Conv(_) | Core::Pool(_) => 0..2,
            Core::FilterGradient(_) => 1..3,
            Core::PoolGradient(_) => 0..3,
            Core::Map | Core::Rows { .. } | Core::Gather(_) | Core::ScatterAdd(_) | Core::Sequence(..) => 0..0,
        };
        for (view, shape) in self.views_mut().zip(shapes).take(images.end).skip(images.start) {
            if !conforms(view, &shape, layout) {
                *view = View { format: view.format, ..View::dense(view.slot, &shape, axis_order(layout, 4)) };
            }
        }
        self
    }
}
