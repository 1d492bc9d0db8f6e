//! The made-up inputs that a kernel is checked on.

use sextant_graph::primitive::Reduction;
use sextant_graph::{Error, Result, Weight, limits, shape};
use sextant_plan::{Core, Step, View, positions};

use super::bounds::EXACT_UNITS;
use super::filter::{Filter, Form};
use super::mixtures::{self, Digits};
use super::oracle::Inputs;
use super::roles::{Role, degrees_of_sums, roles};

/// Lies between and around the elements of an input, and shows in any result that it reaches.
pub const SURROUNDING: f32 = f32::INFINITY;

/// The largest integer where nothing limits them. A maximum needs many values to choose from.
const MANY: f32 = 64.0;

/// In a row of this length, the rounding that an inexact sum is allowed could hide a term.
const LONG_ROW: usize = 1024;

/// The most taps and inputs that all of [`peaks`] together may visit.
const MAX_PEAK_WORK: usize = 1 << 23;

/// One set of inputs. [`super::sequence`] tells what each is for a recurrence and for CTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// Small integers, none zero, times a power of two. Sums of them are exact, so each term must be there.
    Integers,
    /// Those with their signs turned, so that what a ReLU hid before now shows.
    Opposites,
    /// Values that use every bit, under a sparse filter.
    Fractions,
    /// Values that use every bit, whatever the domains, under a full filter. The reference does all the work.
    Unrestricted,
}

/// What one of a step's inputs holds.
#[derive(Clone, Copy)]
enum Content {
    /// With the largest integer that they may be a multiple of.
    Numbers(Role, f32),
    /// The [`Filter`].
    Weights,
    /// What a max pooling chose from.
    Candidates,
    /// Into this extent.
    Indices(usize),
}

/// That of each of [`Inputs::memory`].
fn contents(step: &Step) -> Vec<Content> {
    let (core, operands) = roles(step);
    let (form, mut most) = (Form::of(step), MANY);
    let first = Content::Numbers(
        Role { is_condition: false, ..core },
        form.as_ref().map_or(MANY, |form| Digits::of(form).input),
    );
    let mut contents = match &step.core {
        Core::Map | Core::Sequence(..) => vec![],
        Core::Rows { axes, .. } => {
            // On average, a product of differences is below twice the largest product.
            let (room, degrees) = (EXACT_UNITS / 2.0 / step.extent(axes) as f64, degrees_of_sums(step));
            while most > 1.0 && degrees.iter().any(|&degree| f64::from(most).powi(degree.min(3)) > room) {
                most /= 2.0;
            }
            vec![]
        }
        Core::Conv(_) | Core::FilterGradient(_) if step.fixed_filter().is_none() => {
            vec![first, Content::Weights]
        }
        Core::PoolGradient(core) if core.input.is_some() => vec![first, Content::Candidates],
        Core::Gather(by) => vec![first, Content::Indices(by.extent)],
        Core::ScatterAdd(by) => vec![first, Content::Indices(step.shape[by.axis])],
        Core::Conv(_) | Core::FilterGradient(_) | Core::Pool(_) | Core::PoolGradient(_) => vec![first],
    };
    contents.extend(
        operands.into_iter().map(|role| Content::Numbers(role, if role.is_label { most.min(2.0) } else { most })),
    );
    contents
}

/// `len` values from -1 to 1.
pub fn uniform(len: usize, seed: u64) -> Result<Vec<f32>> {
    let mut values = limits::filled(len, 0.0)?;
    Weight::uniform(&[len], seed, 0.0, 1.0)?.reader()?(0, &mut values)?;
    Ok(values)
}

/// A whole number from 1 to `most`, with the sign of `draw`, which is from -1 to 1.
pub fn whole(draw: f32, most: f32) -> f32 {
    ((draw.abs() * most) as i32 as f32 + 1.0).min(most).copysign(draw)
}

/// [`Probe::Integers`], with its numbers multiplied by `factor`.
pub fn enlarged(step: &Step, factor: f32) -> Result<Inputs> {
    let mut inputs = Probe::Integers.inputs(step, Probe::Integers.filter(step)?)?;
    for ((values, content), view) in inputs.memory.iter_mut().zip(contents(step)).zip(step.views().skip(1)) {
        if let Content::Numbers(..) = content {
            values.iter_mut().for_each(|value| *value = view.format.round(*value * factor));
        }
    }
    Ok(inputs)
}

/// For a max pooling that is small enough, inputs in which each tap of each window is the only maximum once.
pub fn peaks(step: &Step) -> impl Iterator<Item = Result<Inputs>> {
    let source = match &step.core {
        Core::Pool(pool) if pool.reduction == Reduction::Max => Some(&pool.source),
        _ => None,
    };
    let affordable = source.filter(|source| {
        let each = shape::len(&step.shape).saturating_mul(source.taps()).saturating_add(step.spans().sum());
        each.saturating_mul(source.taps()) <= MAX_PEAK_WORK
    });
    affordable.into_iter().flat_map(move |source| {
        let (shape, [rows, columns]) = (source.shape.array(), source.windows);
        let plain = Probe::Integers.inputs(step, None);
        (0..source.taps()).map(move |tap| {
            let mut inputs = plain.as_ref().map_err(Error::clone)?.clone();
            for (index, at) in source.view.positions(&shape).enumerate() {
                let (y, x) = (index / shape[3] % shape[2] / rows.dilation, index % shape[3] / columns.dilation);
                if y % rows.kernel * columns.kernel + x % columns.kernel == tap {
                    // The others are 2 at most.
                    inputs.memory[0][at] = 4.0;
                }
            }
            Ok(inputs)
        })
    })
}

impl Probe {
    /// The step's [`Filter`], if it has one. [`Self::Opposites`] has that of [`Self::Integers`].
    pub fn filter(self, step: &Step) -> Result<Option<Filter>> {
        let is_positive = roles(step).0.is_positive;
        let draw = |form: Form| match self {
            Self::Integers | Self::Opposites => mixtures::integers(&form, is_positive),
            Self::Fractions => mixtures::sparse(&form, is_positive),
            Self::Unrestricted => mixtures::unrestricted(&form),
        };
        Form::of(step).map(draw).transpose()
    }

    /// The step's inputs, the same each time.
    pub fn inputs(self, step: &Step, mut filter: Option<Filter>) -> Result<Inputs> {
        if let Core::Sequence(sequence, _) = step.core {
            return super::sequence::inputs(sequence, self);
        }
        let mut memory = Vec::new();
        for (((view, shape), content), index) in step.tensors().skip(1).zip(contents(step)).zip(1..) {
            let seed = index * 16 + if self == Self::Opposites { Self::Integers } else { self } as u64;
            let draws = || uniform(shape::len(&shape), seed);
            let values = match content {
                Content::Numbers(role, most) => {
                    let mut values = self.numbers(draws()?, role, most);
                    if self == Self::Opposites && !role.is_positive && !role.is_condition {
                        balance(step, view, &shape, &mut values)?;
                    }
                    if let Some(length) = averaged_length(step).filter(|_| role.averages) {
                        values = mapped(values, |value| value / length.next_power_of_two() as f32);
                    }
                    values
                }
                Content::Candidates => mapped(draws()?, |draw| self.candidate(draw)),
                Content::Indices(extent) => self.indices(draws()?, extent),
                Content::Weights => {
                    let mut values = limits::filled(view.span(&shape), SURROUNDING)?;
                    if view.format.is_half() {
                        filter = filter.map(|filter| filter.rounded(view.format)).transpose()?;
                    }
                    if let (Some(form), Some(weights)) = (Form::of(step), &filter) {
                        form.write(weights, &mut values)?;
                        filter = filter.filter(|_| !form.repeats());
                    }
                    memory.push(values);
                    continue;
                }
            };
            let values = if view.format.is_half() { mapped(values, |value| view.format.round(value)) } else { values };
            memory.push(spaced(values, view, &shape)?);
        }
        Ok(Inputs { memory, filter })
    }

    fn numbers(self, draws: Vec<f32>, role: Role, most: f32) -> Vec<f32> {
        if matches!(self, Self::Fractions | Self::Unrestricted) {
            return mapped(draws, |draw| self.number(draw, role, most));
        }
        // There are few integers, and to look one up is far quicker than to work it out.
        let table: [f32; 256] = std::array::from_fn(|at| self.number((at as f32 - 127.5) / 128.0, role, most));
        mapped(draws, |draw| table[usize::from((draw * 128.0 + 128.0) as u8)])
    }

    #[inline]
    fn number(self, draw: f32, role: Role, most: f32) -> f32 {
        match (self, role.is_positive) {
            // A mask lets each element through once.
            (Self::Integers, _) if role.is_condition && draw < 0.0 => 0.0,
            (Self::Opposites, _) if role.is_condition && draw >= 0.0 => 0.0,
            (Self::Integers, true) => whole(draw.abs(), most) * 2.0 / most,
            // Large, because what is positive is often a small correction, as in LRN.
            (Self::Opposites, true) => whole(1.0 - draw.abs(), most) * 64.0 / most,
            (Self::Opposites, false) if !role.is_factor => whole(draw, most) * -2.0 / most,
            (Self::Integers | Self::Opposites, false) => whole(draw, most) * 2.0 / most,
            (Self::Fractions, true) => 0.1 + 1.9 * draw.abs(),
            (Self::Fractions | Self::Unrestricted, _) => 1.9 * draw,
        }
    }

    #[inline]
    fn candidate(self, draw: f32) -> f32 {
        match self {
            // Most windows have ties.
            Self::Integers => (1.5 * draw).round(),
            // Padding would win every window, if it counted.
            Self::Opposites => -whole(draw.abs(), MANY),
            Self::Unrestricted if draw > 0.9 => f32::NAN,
            Self::Fractions | Self::Unrestricted => draw,
        }
    }

    /// A quarter of them are the first or the last, so those are repeated. Two probes have some that name nothing.
    fn indices(self, draws: Vec<f32>, extent: usize) -> Vec<f32> {
        let last = (extent - 1) as f32;
        let mut indices =
            mapped(draws, |draw| ((0.5 + draw * 2.0 / 3.0) * extent as f32).floor().clamp(0.0, last) + 0.0);
        let (count, ends) = (indices.len(), if self == Self::Fractions { [last, 0.0] } else { [0.0, last] });
        (indices[0], indices[count - 1]) = ends.into();
        if matches!(self, Self::Opposites | Self::Unrestricted) {
            let invalid = [extent as f32, -1.0, 0.5, f32::NAN, 2f32.powi(32), f32::NEG_INFINITY, -0.5];
            let places = indices.iter_mut().skip(count / 3).step_by((count / 11).max(3));
            places.zip(invalid).for_each(|(index, invalid)| *index = invalid);
        }
        indices
    }
}

/// The length of the rows, if a mean of them may meet their elements again. A whole sum in its place would swamp those.
fn averaged_length(step: &Step) -> Option<usize> {
    let Core::Rows { axes, reduced } = &step.core else { return None };
    (!reduced || step.expression.reductions().count() > 1).then(|| step.extent(axes))
}

fn mapped(mut draws: Vec<f32>, value: impl Fn(f32) -> f32) -> Vec<f32> {
    draws.iter_mut().for_each(|draw| *draw = value(*draw));
    draws
}

/// All that a view reaches over, from its elements in the order of their memory.
fn spaced(values: Vec<f32>, view: &View, shape: &[usize]) -> Result<Vec<f32>> {
    if view.span(shape) == values.len() {
        return Ok(values);
    }
    let mut spaced = limits::filled(view.span(shape), SURROUNDING)?;
    positions(shape, &view.strides, &view.axis_order()).zip(values).for_each(|(at, value)| spaced[at] = value);
    Ok(spaced)
}

/// Where a step sums long rows more than once, changes a few values so that each row adds up to 0. Its mean
/// is then exact, and so are the sums that use it, such as the variance.
fn balance(step: &Step, view: &View, shape: &[usize], values: &mut [f32]) -> Result<()> {
    let Core::Rows { axes, .. } = &step.core else { return Ok(()) };
    if axes.iter().map(|&axis| shape[axis]).product::<usize>() < LONG_ROW || degrees_of_sums(step).len() < 2 {
        return Ok(());
    }
    let mut rows = shape.to_vec();
    axes.iter().for_each(|&axis| rows[axis] = 1);
    let strides = View::row_major(view.slot, &rows).strides;
    let (walk, mut sums) =
        (|| positions(shape, &strides, &view.axis_order()), limits::filled(shape::len(&rows), 0f64)?);
    values.iter().zip(walk()).for_each(|(&value, row)| sums[row] += f64::from(value));
    for (value, row) in values.iter_mut().zip(walk()) {
        let balanced = (f64::from(*value) - sums[row]).clamp(-2.0, 2.0) as f32;
        if balanced != 0.0 {
            sums[row] += f64::from(balanced - std::mem::replace(value, balanced));
        }
    }
    Ok(())
}
