//! The products of a recurrence's weights with a state or a gradient.

use sextant_graph::{Result, limits};

use super::near::Near;
use crate::check::bounds::ROUNDING;
use crate::check::filter::Filter;
use crate::check::results::sum_error;

/// One gate's weights in one direction, with a row for each sum.
pub enum Matrix<'a> {
    /// Each weight is its row's factor times its column's, rounded. A product then costs as little as a row does.
    Outer { rows: &'a [f32], columns: &'a [f32] },
    /// With each row's Euclidean length.
    Whole { weights: Vec<f32>, lengths: Vec<f64> },
}

impl<'a> Matrix<'a> {
    /// One of the squares of `weights`, whose `factors` are known if they were made up.
    pub fn new(
        (weights, factors): (&[f32], Option<&'a Filter>),
        square: usize,
        hidden: usize,
        is_transposed: bool,
    ) -> Result<Self> {
        if let Some(Filter { basis, mix }) = factors {
            let [outputs, inputs] = [mix.values()?, basis.values()?].map(|all| &all[square * hidden..][..hidden]);
            let (rows, columns) = if is_transposed { (inputs, outputs) } else { (outputs, inputs) };
            return Ok(Self::Outer { rows, columns });
        }
        let square = &weights[square * hidden * hidden..][..hidden * hidden];
        let weight = |at: usize| square[if is_transposed { at % hidden * hidden + at / hidden } else { at }];
        let weights = limits::collected((0..square.len()).map(weight))?;
        let lengths = weights.chunks(hidden).map(|row| length(row.iter().map(|&weight| weight.into()))).collect();
        Ok(Self::Whole { weights, lengths })
    }
}

fn length(vector: impl Iterator<Item = f64>) -> f64 {
    vector.map(|element| element * element).sum::<f64>().sqrt()
}

fn dot(weights: &[f32], values: &[f64]) -> f64 {
    const LANES: usize = 8;
    let ((weights, last_weights), (values, last_values)) = (weights.as_chunks::<LANES>(), values.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (weights, values) in weights.iter().zip(values) {
        (0..LANES).for_each(|lane| sums[lane] += f64::from(weights[lane]) * values[lane]);
    }
    last_weights.iter().zip(last_values).map(|(&weight, value)| f64::from(weight) * value).chain(sums).sum()
}

#[derive(Clone, Copy, Default)]
struct Sum {
    value: f64,
    /// No less than the sum of the terms' magnitudes.
    magnitude: f64,
    /// What the terms bring with them.
    error: f64,
}

impl Sum {
    #[inline]
    fn add(&mut self, factor: f64, term: Self) {
        self.value += factor * term.value;
        self.magnitude += factor.abs() * term.magnitude;
        self.error += factor.abs() * term.error;
    }
}

impl From<Near> for Sum {
    #[inline]
    fn from(Near { value, error }: Near) -> Self {
        Self { value, magnitude: value.abs() + error, error }
    }
}

/// A sum for each unit, whose terms a kernel may add in any order.
pub struct Sums {
    each: Vec<Sum>,
    terms: usize,
}

impl Sums {
    pub fn zeros(hidden: usize) -> Self {
        Self { each: vec![Sum::default(); hidden], terms: 0 }
    }

    /// Adds a term to each.
    pub fn plus(mut self, term: impl Fn(usize) -> Near) -> Self {
        self.each.iter_mut().enumerate().for_each(|(unit, sum)| sum.add(1.0, term(unit).into()));
        Self { terms: self.terms + 1, ..self }
    }

    pub fn times(mut self, factor: f32) -> Self {
        self.each.iter_mut().for_each(|sum| {
            let term = std::mem::take(sum);
            sum.add(factor.into(), term);
        });
        Self { terms: self.terms + 1, ..self }
    }

    pub fn plus_product(mut self, matrix: &Matrix<'_>, vector: &[Near]) -> Self {
        match matrix {
            Matrix::Outer { rows, columns } => {
                let mut shared = Sum::default();
                columns.iter().zip(vector).for_each(|(&factor, &term)| shared.add(factor.into(), term.into()));
                self.each.iter_mut().zip(*rows).for_each(|(sum, &factor)| sum.add(factor.into(), shared));
                self.terms += columns.iter().filter(|&&factor| factor != 0.0).count();
            }
            Matrix::Whole { weights, lengths } => {
                // By Cauchy and Schwarz, which spares two more products.
                let values: Vec<f64> = vector.iter().map(|term| term.value).collect();
                let (size, error) = (length(values.iter().copied()), length(vector.iter().map(|term| term.error)));
                for ((sum, row), length) in self.each.iter_mut().zip(weights.chunks(vector.len())).zip(lengths) {
                    sum.add(1.0, Sum { value: dot(row, &values), magnitude: length * size, error: length * error });
                }
                self.terms += vector.len();
            }
        }
        self
    }

    /// For a kernel with this [`sextant_plan::Kernel::error_growth`].
    pub fn finish(self, growth: f64) -> impl Iterator<Item = Near> {
        // As for a convolution, with the same allowance for terms of one sign.
        let (share, drift) = (sum_error(self.terms, 1.0, 0.0, growth), self.terms as f64 / 4.0 * ROUNDING);
        self.each.into_iter().map(move |Sum { value, magnitude, error }| match magnitude <= f32::MAX.into() {
            true => Near { value, error: error + share * magnitude + drift * value.abs() },
            false => Near { value, error: f64::INFINITY },
        })
    }
}
