//! Storing a register tile, with the usual fused work applied on the way:
//! `gate(swish(clamp(leak(sum * scale + shift + residual))))`, any part of which may be absent. The gate is the gradient of
//! a ReLU: it passes a value where another tensor is positive.

use sextant_graph::primitive::Function;
use sextant_plan::{Nchw, Step, Term};

use crate::routine::Memory;
use crate::vector::{CACHE_LINE, Vector, lanes_in};

#[derive(Clone, Copy, Debug)]
enum Coefficient {
    Number(f32),
    /// The operand of this index, with one value a channel.
    Channels(usize),
    /// The operand of this index, with one value in all.
    Single(usize),
}

/// An expression in the form that a store applies. The default stores the sums as they are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fused {
    scale: Option<Coefficient>,
    shift: Option<Coefficient>,
    residual: Option<usize>,
    slope: Option<Coefficient>,
    floor: Option<f32>,
    ceiling: Option<f32>,
    swish: Option<Swish>,
    gate: Option<Gate>,
}

/// A hard swish, `outer(x * clamp(inner(x)))`. Each of the two is a scale and a shift that all channels share.
#[derive(Clone, Copy, Debug)]
struct Swish {
    inner: [Coefficient; 2],
    limits: [f32; 2],
    outer: [Coefficient; 2],
}

fn number_of(terms: &[Term], term: usize) -> Option<f32> {
    if let Term::Number(number) = terms[term] { Some(number) } else { None }
}

impl Swish {
    /// That which ends in the term `at`, with the term of its `x`.
    fn recognise(
        terms: &[Term],
        mut at: usize,
        coefficient: impl Fn(usize) -> Option<Coefficient>,
    ) -> Option<(Self, usize)> {
        let shared = |term| coefficient(term).filter(|one| !matches!(one, Coefficient::Channels(_)));
        let number = |term| number_of(terms, term);
        // It peels nothing from `x` itself.
        let affine = |at: &mut usize, x: Option<usize>| {
            let mut part = |function| if Some(*at) == x { None } else { peel(terms, at, function, shared) };
            let shift = part(Function::Add).unwrap_or(Coefficient::Number(-0.0));
            [part(Function::Mul).unwrap_or(Coefficient::Number(1.0)), shift]
        };
        let outer = affine(&mut at, None);
        let Term::Apply(Function::Mul, factors) = &terms[at] else { return None };
        [(factors[0], factors[1]), (factors[1], factors[0])].into_iter().find_map(|(x, mut at)| {
            let ceiling = peel(terms, &mut at, Function::Min, number)?;
            let floor = peel(terms, &mut at, Function::Max, number)?;
            let inner = affine(&mut at, Some(x));
            (at == x).then_some((Self { inner, limits: [floor, ceiling], outer }, x))
        })
    }
}

#[derive(Clone, Copy, Debug)]
struct Gate {
    operand: usize,
    /// Whether it has the output's strides. Otherwise it has those of any residual.
    like_output: bool,
}

impl Gate {
    #[inline(always)]
    fn offset(self, place: &Place) -> usize {
        if self.like_output { place.output } else { place.residual }
    }
}

impl Fused {
    /// The step's expression, if it has this form. It is peeled from the outside in.
    pub fn recognise(step: &Step) -> Option<Self> {
        let terms = &step.expression.terms;
        let channels = step.shape[1];
        let number = |term| number_of(terms, term);
        let operand = |term: usize| if let Term::Operand(index) = terms[term] { Some(index) } else { None };
        let coefficient = |term: usize| {
            number(term).map(Coefficient::Number).or_else(|| match (operand(term)?, &step.operands) {
                (index, views) if views[index].strides == [0, 1, 0, 0] => Some(Coefficient::Channels(index)),
                (index, views) if views[index].strides == [0; 4] => Some(Coefficient::Single(index)),
                _ => None,
            })
        };
        let residual = |term| operand(term).filter(|&index| channels == 1 || step.operands[index].strides[1] == 1);

        let mut at = step.expression.result();
        let mut gate = None;
        if let Term::Apply(Function::Select, arguments) = &terms[at]
            && let Term::Apply(Function::Greater, pair) = &terms[arguments[0]]
            && (number(pair[1]), number(arguments[2])) == (Some(0.0), Some(0.0))
            && let Some(operand) = residual(pair[0])
        {
            gate = Some(Gate { operand, like_output: step.operands[operand].strides == step.output.strides });
            at = arguments[1];
        }
        let swish = Swish::recognise(terms, at, coefficient);
        let (swish, mut at) = (swish.map(|(swish, _)| swish), swish.map_or(at, |(_, x)| x));
        let ceiling = peel(terms, &mut at, Function::Min, number);
        let floor = peel(terms, &mut at, Function::Max, number);
        let mut slope = None;
        if let Term::Apply(Function::Select, arguments) = &terms[at]
            && let &[test, x, mut negative] = arguments.as_slice()
            && let Term::Apply(Function::Greater, pair) = &terms[test]
            && (pair[0], number(pair[1])) == (x, Some(0.0))
        {
            slope = Some(peel(terms, &mut negative, Function::Mul, coefficient).filter(|_| negative == x)?);
            at = x;
        }
        let residual =
            peel(terms, &mut at, Function::Add, |term| residual(term).filter(|_| coefficient(term).is_none()));
        let shift = peel(terms, &mut at, Function::Add, coefficient);
        let scale = peel(terms, &mut at, Function::Mul, coefficient);
        let has_nan = terms.iter().any(|term| matches!(term, Term::Number(number) if number.is_nan()));
        let has_strides = gate.zip(residual).is_none_or(|(gate, residual)| {
            gate.like_output || step.operands[gate.operand].strides == step.operands[residual].strides
        });
        let fused = Self { scale, shift, residual, slope, floor, ceiling, swish, gate };
        (terms[at] == Term::Core && !has_nan && has_strides).then_some(fused)
    }
}

/// If the term at `at` is the symmetric `function` of something that `other` accepts, moves `at` to its other argument.
fn peel<T>(terms: &[Term], at: &mut usize, function: Function, other: impl Fn(usize) -> Option<T>) -> Option<T> {
    let Term::Apply(found, arguments) = &terms[*at] else { return None };
    let &[left, right] = arguments.as_slice() else { return None };
    let (inner, value) = [(left, right), (right, left)].into_iter().find_map(|(a, b)| Some((a, other(b)?)))?;
    (*found == function).then(|| {
        *at = inner;
        value
    })
}

/// Where one pixel lies in each tensor, in floats.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub source: usize,
    pub output: usize,
    pub residual: usize,
}

impl Place {
    #[inline(always)]
    pub fn plus(self, distance: Self) -> Self {
        Self {
            source: self.source.wrapping_add(distance.source),
            output: self.output.wrapping_add(distance.output),
            residual: self.residual.wrapping_add(distance.residual),
        }
    }
}

/// One of a step's pixels.
#[derive(Clone, Copy)]
pub struct Pixel {
    pub image: usize,
    pub y: usize,
    pub x: usize,
}

impl Pixel {
    /// The pixel of this row-major index among images of `shape`.
    #[inline(always)]
    pub fn at(index: usize, shape: Nchw) -> Self {
        let row = index / shape.width;
        Self { image: row / shape.height, y: row % shape.height, x: index % shape.width }
    }

    #[inline(always)]
    pub fn advance(&mut self, shape: Nchw) {
        self.x += 1;
        if self.x == shape.width {
            (self.y, self.x) = (self.y + 1, 0);
            if self.y == shape.height {
                (self.image, self.y) = (self.image + 1, 0);
            }
        }
    }

    #[inline(always)]
    pub fn offset(self, strides: Nchw) -> usize {
        self.image * strides.batch + self.y * strides.height + self.x * strides.width
    }
}

/// A step's output, and what is applied on the way there.
pub struct Store {
    pub shape: Nchw,
    fused: Fused,
    output: Nchw,
    residual: Nchw,
}

impl Store {
    pub fn new(step: &Step, fused: Fused) -> Self {
        let other = fused.residual.or(fused.gate.map(|gate| gate.operand));
        let residual = Nchw::of(&other.map_or(&step.output, |index| &step.operands[index]).strides);
        Self { shape: Nchw::of(&step.shape), fused, output: Nchw::of(&step.output.strides), residual }
    }

    #[inline(always)]
    pub fn place(&self, pixel: Pixel, source: usize) -> Place {
        Place { source, output: pixel.offset(self.output), residual: pixel.offset(self.residual) }
    }

    /// Asks for the memory that storing these channels of some pixels will touch, so that it arrives during the sums.
    #[inline(always)]
    pub fn prefetch<V: Vector>(&self, memory: &Memory, places: &[Place], (first, channels): (usize, usize)) {
        macro_rules! fetch {
            ($tensor:expr, |$place:ident| $offset:expr) => {
                let start = $tensor.wrapping_add(first);
                for $place in places {
                    for line in 0..channels.div_ceil(CACHE_LINE) {
                        V::prefetch(start.wrapping_add($offset).wrapping_add(line * CACHE_LINE));
                    }
                }
            };
        }
        fetch!(memory.output, |place| place.output);
        if let Some(index) = self.fused.residual {
            fetch!(memory.operands[index], |place| place.residual);
        }
        if let Some(gate) = self.fused.gate {
            fetch!(memory.operands[gate.operand], |place| gate.offset(place));
        }
    }

    /// Stores `channels` channels, from `first` on, of `P` pixels.
    ///
    /// # Safety
    /// As for [`crate::routine::Routine::run`]. `places` points to `P` places of real pixels, the channels exist, and
    /// they reach into the last of the `N` vectors.
    #[inline(always)]
    pub unsafe fn write<V: Vector, const P: usize, const N: usize>(
        &self,
        memory: &Memory,
        mut sums: [[V; N]; P],
        places: *const Place,
        (first, channels): (usize, usize),
    ) {
        macro_rules! update {
            (|$sum:ident, $value:ident| $result:expr, $coefficient:expr) => {
                for column in 0..N {
                    let $value = match $coefficient {
                        Coefficient::Number(number) => V::splat(number),
                        Coefficient::Single(index) => V::splat(**memory.operands.get_unchecked(index)),
                        Coefficient::Channels(index) => V::load_up_to(
                            memory.operands.get_unchecked(index).add(first + column * V::LANES),
                            lanes_in::<V, N>(column, channels),
                        ),
                    };
                    for row in 0..P {
                        let $sum = sums[row][column];
                        sums[row][column] = $result;
                    }
                }
            };
        }
        let Fused { scale, shift, residual, slope, floor, ceiling, swish, gate } = &self.fused;
        // SAFETY: `recognise` took the indices from the step, and checked that each operand's channels are adjacent.
        unsafe {
            if let Some(scale) = *scale {
                update!(|sum, value| sum.mul(value), scale);
            }
            if let Some(shift) = *shift {
                update!(|sum, value| sum.add(value), shift);
            }
            if let Some(index) = *residual {
                let start = memory.operands.get_unchecked(index).add(first);
                for row in 0..P {
                    let from = start.add((*places.add(row)).residual);
                    for column in 0..N {
                        let value = V::load_up_to(from.add(column * V::LANES), lanes_in::<V, N>(column, channels));
                        sums[row][column] = sums[row][column].add(value);
                    }
                }
            }
            if let Some(slope) = *slope {
                let zero = V::splat(0.0);
                update!(|sum, value| zero.less_or(sum).mul_add(value, zero.greater_or(sum)), slope);
            }
            if let Some(floor) = *floor {
                update!(|sum, value| value.greater_or(sum), Coefficient::Number(floor));
            }
            if let Some(ceiling) = *ceiling {
                update!(|sum, value| value.less_or(sum), Coefficient::Number(ceiling));
            }
            if let Some(Swish { inner, limits, outer }) = swish {
                let number = |coefficient: Coefficient| match coefficient {
                    Coefficient::Number(number) => number,
                    Coefficient::Single(index) | Coefficient::Channels(index) => **memory.operands.get_unchecked(index),
                };
                let (scale, shift) = (V::splat(number(inner[0])), V::splat(number(inner[1])));
                let floor = V::splat(limits[0]);
                update!(
                    |sum, top| sum.mul(top.less_or(floor.greater_or(sum.mul_add(scale, shift)))),
                    Coefficient::Number(limits[1])
                );
                let shift = V::splat(number(outer[1]));
                update!(|sum, scale| sum.mul_add(scale, shift), Coefficient::Number(number(outer[0])));
            }
            if let Some(gate) = *gate {
                let (zero, start) = (V::splat(0.0), memory.operands.get_unchecked(gate.operand).add(first));
                for row in 0..P {
                    let from = start.add(gate.offset(&*places.add(row)));
                    for column in 0..N {
                        let value = V::load_up_to(from.add(column * V::LANES), lanes_in::<V, N>(column, channels));
                        sums[row][column] = value.if_greater(zero, sums[row][column], zero);
                    }
                }
            }
            let start = memory.output.add(first);
            for row in 0..P {
                let to = start.add((*places.add(row)).output);
                for column in 0..N {
                    sums[row][column].store_up_to(to.add(column * V::LANES), lanes_in::<V, N>(column, channels));
                }
            }
        }
    }
}
