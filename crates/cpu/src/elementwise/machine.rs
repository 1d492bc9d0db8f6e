//! Running [`super::code`] on a few rows at once, with one vector of each in the registers.
//!
//! Choosing an instruction costs about as much as eight vectors of arithmetic, so that many rows share each choice.

use std::mem::MaybeUninit;
use std::ops::Range;

use sextant_graph::primitive::{Function, Reduction};

use super::code::{Instruction, Operation};
use super::{exponentials, functions};
use crate::vector::{MAX_LANES, Vector};

/// The most rows at once.
pub const ABREAST: usize = 8;

/// Where a term's values lie.
#[derive(Clone, Copy)]
pub struct Port {
    pub start: *mut f32,
    /// The floats from one row to the next.
    pub step: usize,
    /// The same for a tensor, and 0 for scratch memory, which each group of rows uses anew.
    pub advance: usize,
    /// All ones if it changes along a row, and 0 if one vector serves the whole row.
    pub along: usize,
}

/// Runs `code` on `groups` groups of `height` rows (8, 4, 2 or 1), from the row `first` on.
///
/// # Safety
/// The processor has the instruction set, and each port that the code names covers those rows and columns.
pub unsafe fn run<V: Vector>(
    code: &[Instruction],
    ports: *const Port,
    (first, height, groups): (usize, usize, usize),
    columns: Range<usize>,
) {
    macro_rules! by_height {
        ($($height:literal)*) => {
            match height {
                $($height => V::enter(#[inline(always)] || {
                    for row in (0..groups).map(|group| first + group * $height) {
                        let mut column = columns.start;
                        while column + V::LANES <= columns.end {
                            vectors::<V, $height>(code, ports, row, column, V::LANES);
                            column += V::LANES;
                        }
                        if column < columns.end {
                            vectors::<V, $height>(code, ports, row, column, (columns.end - column) % V::LANES);
                        }
                    }
                }),)*
                _ => unreachable!("a group has no other height"),
            }
        };
    }
    // SAFETY: passed on from the caller.
    unsafe { by_height!(8 4 2 1) }
}

/// A loop over `U` rows, written out. The compiler would leave a long one rolled, and so keep all values in memory.
macro_rules! each_row {
    (|$index:ident| $work:block) => {
        each_row!(@ $index $work 0 1 2 3 4 5 6 7)
    };
    (@ $index:ident $work:block $($row:literal)*) => {$(
        if $row < U {
            // The compiler checks a constant index in a branch that is never taken too.
            let $index = $row % U;
            $work
        }
    )*};
}

/// One vector of `count` lanes in each of `U` rows.
#[inline(always)]
unsafe fn vectors<V: Vector, const U: usize>(
    code: &[Instruction],
    ports: *const Port,
    row: usize,
    column: usize,
    count: usize,
) {
    const LANE_NUMBERS: [f32; MAX_LANES] = [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
    // SAFETY: passed on from the caller. Only `count` lanes are touched, but in the totals, which are whole vectors.
    unsafe {
        let (zero, one) = (V::splat(0.0), V::splat(1.0));
        let mut values = [zero; U];
        for instruction in code {
            // Gives the address of the vector in a row.
            macro_rules! port {
                ($name:ident) => {{
                    let Port { start, step, advance, along } = *ports.add(usize::from(instruction.$name));
                    let first = start.add(row * advance + (column & along));
                    move |index: usize| first.add(index * step)
                }};
            }
            macro_rules! each {
                (|$x:ident $(, $name:ident)*| $value:expr) => {{
                    $(let $name = port!($name);)*
                    each_row!(|index| {
                        $(let $name = V::load_up_to($name(index), count);)*
                        let $x = values[index];
                        values[index] = $value;
                    });
                }};
            }
            macro_rules! uniform {
                (|$x:ident $(, $name:ident)*| $value:expr) => {{
                    $(let $name = V::load_up_to(port!($name)(0), count);)*
                    each!(|$x| $value)
                }};
            }
            match instruction.operation {
                Operation::Load => each!(|_x, a| a),
                Operation::Spread => {
                    let at = port!(a);
                    for index in 0..U {
                        values[index] = V::splat(*at(index));
                    }
                }
                Operation::Store => {
                    let at = port!(a);
                    for index in 0..U {
                        values[index].store_up_to(at(index), count);
                    }
                }
                Operation::Add => each!(|x, a| x.add(a)),
                Operation::Sub => each!(|x, a| x.sub(a)),
                Operation::SubFrom => each!(|x, a| a.sub(x)),
                Operation::Mul => each!(|x, a| x.mul(a)),
                Operation::Div => each!(|x, a| x.div(a)),
                Operation::DivInto => each!(|x, a| a.div(x)),
                Operation::Max => each!(|x, a| x.if_equal(x, x.greater_or(a), x)),
                Operation::Min => each!(|x, a| x.if_equal(x, x.less_or(a), x)),
                Operation::Greater => each!(|x, a| x.if_greater(a, one, zero)),
                Operation::Less => each!(|x, a| a.if_greater(x, one, zero)),
                Operation::Equal => each!(|x, a| x.if_equal(a, one, zero)),
                Operation::Square => each!(|x| x.mul(x)),
                Operation::MulAdd => each!(|x, a, b| x.mul_add(a, b)),
                Operation::Select => each!(|x, a, b| x.if_equal(zero, b, a)),
                Operation::Shift => uniform!(|x, a| x.add(a)),
                Operation::Scale => uniform!(|x, a| x.mul(a)),
                Operation::Affine => uniform!(|x, a, b| x.mul_add(a, b)),
                Operation::Clamp => uniform!(|x, a, b| b.less_or(a.greater_or(x))),
                Operation::Total(reduction) => {
                    if count < V::LANES {
                        let (real, none) = (V::splat(count as f32), V::splat(reduction.identity()));
                        each!(|x| real.if_greater(V::load(LANE_NUMBERS.as_ptr()), x, none));
                    }
                    let at = port!(a);
                    for index in 0..U {
                        let (x, total) = (values[index], V::load(at(index)));
                        if reduction == Reduction::Sum { x.add(total) } else { x.greater_or(total) }.store(at(index));
                    }
                }
                Operation::Call(Function::Exp) => each!(|x| exponentials::exp(x)),
                Operation::Call(Function::Erf) => each!(|x| exponentials::erf(x)),
                Operation::Call(function) => {
                    let mut blocks = MaybeUninit::<Blocks>::uninit();
                    let [x, a, y] = [0, 1, 2].map(|block| blocks.as_mut_ptr().cast::<f32>().add(block * BLOCK));
                    for index in 0..U {
                        values[index].store(x.add(index * V::LANES));
                    }
                    let a = if function.arity() == 1 {
                        x
                    } else {
                        let at = port!(a);
                        for index in 0..U {
                            V::load_up_to(at(index), count).store(a.add(index * V::LANES));
                        }
                        a
                    };
                    functions::call::<V>(function, y, [x, a], U * V::LANES);
                    for index in 0..U {
                        values[index] = V::load(y.add(index * V::LANES));
                    }
                }
            }
        }
    }
}

/// The floats in a vector of each row.
pub const BLOCK: usize = ABREAST * MAX_LANES;

/// A function's arguments and its results.
#[repr(C, align(64))]
struct Blocks([[f32; BLOCK]; 3]);
