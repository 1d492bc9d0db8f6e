//! The tensor operations that a [`Formula`](crate::layers::Formula) is written in.
//!
//! An expression has no shape until the model is given inputs, so one formula serves every batch and image size.
//! Operands broadcast as in NumPy, and a negative axis counts from the end.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::{fmt, ops};

use sextant_graph::layers::{Operation, Term};
use sextant_graph::primitive::Function;

use crate::Filler;

/// The formula that is being written.
#[derive(Clone, Copy)]
pub struct Scope<'f> {
    terms: &'f RefCell<Vec<Term>>,
    /// Makes the lifetime invariant, so that the expressions of two formulas cannot be mixed.
    brand: PhantomData<fn(&'f ()) -> &'f ()>,
}

/// A tensor in a formula. It has the operators `+`, `-`, `*` and `/`, with other expressions and with numbers.
#[derive(Clone, Copy)]
#[must_use]
pub struct Expression<'f> {
    scope: Scope<'f>,
    pub(crate) position: usize,
}

/// An [`Expression`] or a number. It cannot be implemented elsewhere.
pub trait Operand<'f>: sealed::Operand<'f> {}

/// The extents of a shape: an array, a `Vec` or a tuple of whole numbers, of [`Expression::extent`]s, and of sums,
/// differences, products and quotients of those. It cannot be implemented elsewhere.
pub trait Extents<'f>: sealed::Extents<'f> {}

mod sealed {
    use super::{Expression, Scope};

    pub trait Operand<'f> {
        fn within(self, scope: Scope<'f>) -> Expression<'f>;
    }

    pub trait Extents<'f> {
        fn listed(self, scope: Scope<'f>) -> Vec<Expression<'f>>;
    }
}

impl<'f, T: sealed::Operand<'f>> Operand<'f> for T {}

impl<'f, T: sealed::Extents<'f>> Extents<'f> for T {}

impl<'f> sealed::Operand<'f> for Expression<'f> {
    fn within(self, _: Scope<'f>) -> Self {
        self
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl<'f> sealed::Operand<'f> for $type {
            fn within(self, scope: Scope<'f>) -> Expression<'f> {
                scope.term(Operation::Number(self as f64), &[])
            }
        }
    )*};
}

numbers!(f32, i32, usize);

impl<'f, T: Operand<'f>, const RANK: usize> sealed::Extents<'f> for [T; RANK] {
    fn listed(self, scope: Scope<'f>) -> Vec<Expression<'f>> {
        self.map(|extent| extent.within(scope)).to_vec()
    }
}

impl<'f, T: Operand<'f>> sealed::Extents<'f> for Vec<T> {
    fn listed(self, scope: Scope<'f>) -> Vec<Expression<'f>> {
        self.into_iter().map(|extent| extent.within(scope)).collect()
    }
}

macro_rules! tuples {
    ($(($($type:ident $index:tt),*)),*) => {$(
        impl<'f, $($type: Operand<'f>),*> sealed::Extents<'f> for ($($type,)*) {
            fn listed(self, scope: Scope<'f>) -> Vec<Expression<'f>> {
                vec![$(self.$index.within(scope)),*]
            }
        }
    )*};
}

tuples!((A 0, B 1), (A 0, B 1, C 2), (A 0, B 1, C 2, D 3), (A 0, B 1, C 2, D 3, E 4), (A 0, B 1, C 2, D 3, E 4, F 5));

impl<'f> Scope<'f> {
    pub(crate) fn new(terms: &'f RefCell<Vec<Term>>) -> Self {
        Self { terms, brand: PhantomData }
    }

    pub(crate) fn term(self, operation: Operation, operands: &[Expression<'f>]) -> Expression<'f> {
        let mut terms = self.terms.borrow_mut();
        terms.push(Term { operation, operands: operands.iter().map(|operand| operand.position).collect() });
        Expression { scope: self, position: terms.len() - 1 }
    }

    /// A weight that training learns, called `LAYER.NAME` in the model.
    pub fn weight(self, name: &str, shape: impl Extents<'f>, filler: Filler) -> Expression<'f> {
        self.term(Operation::Weight { role: name.to_owned(), filler: filler.0 }, &shape.listed(self))
    }

    /// A number, with no axes.
    pub fn number(self, number: f32) -> Expression<'f> {
        sealed::Operand::within(number, self)
    }

    /// Joins tensors whose shapes differ only along `axis`.
    pub fn concat(self, parts: &[Expression<'f>], axis: isize) -> Expression<'f> {
        self.term(Operation::Concat(axis), parts)
    }
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($($other:ident)?) = $function:ident;)*) => {
        impl<'f> Expression<'f> {$(
            $(#[$doc])*
            pub fn $name(self $(, $other: impl Operand<'f>)?) -> Self {
                self.scope.term(Operation::Map(Function::$function), &[self $(, $other.within(self.scope))?])
            }
        )*}
    };
}

functions! {
    /// The absolute value.
    abs() = Abs;
    /// The exponential.
    exp() = Exp;
    /// The natural logarithm.
    log() = Log;
    /// The square root. Its gradient at 0 is 0.
    sqrt() = Sqrt;
    /// The hyperbolic tangent.
    tanh() = Tanh;
    /// Raised to a power.
    pow(exponent) = Pow;
    /// The greater of each two values. Where they are equal, `other` gets the gradient.
    maximum(other) = Max;
    /// The lesser of each two values. Where they are equal, `other` gets the gradient.
    minimum(other) = Min;
    /// 1 where it is greater than `other`, else 0.
    greater(other) = Greater;
    /// 1 where it equals `other`, else 0.
    equal(other) = Equal;
}

macro_rules! reductions {
    ($($what:literal $along:ident $all:ident $operation:ident;)*) => {
        impl Expression<'_> {$(
            #[doc = concat!("The ", $what, " over `axes`, which stay with an extent of 1.")]
            pub fn $along(self, axes: impl IntoIterator<Item = isize>) -> Self {
                self.then(Operation::$operation(Some(axes.into_iter().collect())))
            }

            #[doc = concat!("The ", $what, " of all values, with no axes.")]
            pub fn $all(self) -> Self {
                self.then(Operation::$operation(None))
            }
        )*}
    };
}

reductions! {
    "sum" sum sum_all Sum;
    "mean" mean mean_all Mean;
    "largest" max max_all Max;
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<'f, T: Operand<'f>> ops::$trait<T> for Expression<'f> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.scope.term(Operation::Map(Function::$trait), &[self, other.within(self.scope)])
            }
        }

        impl<'f> ops::$trait<Expression<'f>> for f32 {
            type Output = Expression<'f>;

            fn $method(self, other: Expression<'f>) -> Expression<'f> {
                ops::$trait::$method(other.scope.number(self), other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl ops::Neg for Expression<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.then(Operation::Map(Function::Neg))
    }
}

impl<'f> Expression<'f> {
    fn then(self, operation: Operation) -> Self {
        self.scope.term(operation, &[self])
    }

    /// 1 where it is less than `other`, else 0.
    pub fn less(self, other: impl Operand<'f>) -> Self {
        other.within(self.scope).greater(self)
    }

    /// `then` where it is not 0, else `otherwise`.
    pub fn select(self, then: impl Operand<'f>, otherwise: impl Operand<'f>) -> Self {
        self.scope
            .term(Operation::Map(Function::Select), &[self, then.within(self.scope), otherwise.within(self.scope)])
    }

    /// `1 / (1 + exp(-x))`.
    pub fn sigmoid(self) -> Self {
        1.0 / (1.0 + (-self).exp())
    }

    /// Probabilities along an axis.
    pub fn softmax(self, axis: isize) -> Self {
        let terms = (self - self.max([axis]).detach()).exp();
        terms / terms.sum([axis])
    }

    /// The logarithm of [`Self::softmax`], which stays finite where that would be 0.
    pub fn log_softmax(self, axis: isize) -> Self {
        let shifted = self - self.max([axis]).detach();
        shifted - shifted.exp().sum([axis]).log()
    }

    /// The matrix product: `… x depth` times `depth x columns`, or one for each index of their leading axes.
    pub fn matmul(self, other: Self) -> Self {
        self.scope.term(Operation::MatMul, &[self, other])
    }

    /// Its extent along an axis, as a number that serves in shapes and in arithmetic.
    pub fn extent(self, axis: isize) -> Self {
        self.then(Operation::Extent(axis))
    }

    /// The same values under another shape. One extent may be -1, for whatever is left.
    pub fn reshape(self, shape: impl Extents<'f>) -> Self {
        self.scope.term(Operation::Reshape, &[vec![self], shape.listed(self.scope)].concat())
    }

    /// With two axes swapped.
    pub fn transpose(self, first: isize, second: isize) -> Self {
        self.then(Operation::Transpose(first, second))
    }

    /// With its axes in this order.
    pub fn permute(self, order: impl IntoIterator<Item = isize>) -> Self {
        self.then(Operation::Permute(order.into_iter().collect()))
    }

    /// `len` entries of an axis, from `start` on. Both are written as [`Extents`] are.
    pub fn narrow(self, axis: isize, start: impl Operand<'f>, len: impl Operand<'f>) -> Self {
        self.scope.term(Operation::Narrow(axis), &[self, start.within(self.scope), len.within(self.scope)])
    }

    /// Class indices as 0s and a 1, along a new last axis of `classes`. An index that is no class gives NaN.
    pub fn one_hot(self, classes: impl Operand<'f>) -> Self {
        self.scope.term(Operation::OneHot, &[self, classes.within(self.scope)])
    }

    /// The same values, which no gradient passes through.
    pub fn detach(self) -> Self {
        self.then(Operation::Detach)
    }

    /// In its shape: standard normal values that are new at each training step, and zeros at inference.
    pub fn noise(self) -> Self {
        self.then(Operation::Noise)
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scope({} terms)", self.terms.borrow().len())
    }
}

impl fmt::Debug for Expression<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expression({:?})", self.scope.terms.borrow()[self.position].operation)
    }
}
