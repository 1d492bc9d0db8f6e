//! How far apart two tensors are.

use sextant_graph::{Result, Tensor, shape};

use super::WorstElement;

/// Two values agree if they are within `absolute + relative * largest`, where `largest` is the largest finite magnitude
/// in the expected tensor.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

impl Default for Tolerance {
    fn default() -> Self {
        Self { relative: 1e-4, absolute: 0.0 }
    }
}

impl Tolerance {
    pub(super) fn allowed(self, largest: f64) -> f64 {
        self.absolute + self.relative * largest
    }
}

pub fn largest<'a>(values: impl IntoIterator<Item = &'a f32>) -> f64 {
    values.into_iter().filter(|value| value.is_finite()).fold(0f32, |most, value| most.max(value.abs())).into()
}

/// Never NaN. A device may flush subnormal numbers to zero, so so small a distance is none.
pub fn distance(got: f32, expected: f32) -> f64 {
    match (f64::from(got) - f64::from(expected)).abs() {
        _ if got == expected || (got.is_nan() && expected.is_nan()) => 0.0,
        apart if apart.is_nan() => f64::INFINITY,
        apart if apart < f32::MIN_POSITIVE.into() => 0.0,
        apart => apart,
    }
}

#[derive(Clone, Debug)]
pub struct Gap {
    /// The largest distance, leaving out those that a near tie explains.
    pub distance: f64,
    pub allowed: f64,
    /// What errors are shares of.
    pub scale: f64,
    /// The elements or detections beyond the tolerance that a near tie explains.
    pub ties: usize,
    pub worst: Option<WorstElement>,
    pub remark: Option<String>,
}

impl Gap {
    /// No distance yet, among values up to `largest`.
    pub fn none(largest: f64, tolerance: Tolerance) -> Self {
        let scale = if largest > 0.0 { largest } else { 1.0 };
        Self { distance: 0.0, allowed: tolerance.allowed(largest), scale, ties: 0, worst: None, remark: None }
    }

    /// Element by element. `slack` is how far near ties could move each one.
    pub fn between(got: &Tensor, expected: &Tensor, slack: Option<&Tensor>, tolerance: Tolerance) -> Result<Self> {
        let (found, wanted) = (got.values::<f32>()?, expected.values::<f32>()?);
        let mut gap = Self::none(largest(wanted), tolerance);
        if !is_same_shape(got.shape(), expected.shape()) {
            let [got, expected] = [got, expected].map(|tensor| shape::text(tensor.shape()));
            let remark = Some(format!("its shape is {got}, but {expected} is expected"));
            return Ok(Self { distance: f64::INFINITY, remark, ..gap });
        }
        let slack = slack.map_or(Ok(&[][..]), Tensor::values::<f32>)?;
        let (mut worst, mut beyond) = (None, 0);
        for (position, (&got, &expected)) in found.iter().zip(wanted).enumerate() {
            let apart = distance(got, expected);
            if apart > gap.allowed {
                if apart.is_finite() && slack.get(position).is_some_and(|&more| apart <= gap.allowed + f64::from(more))
                {
                    gap.ties += 1;
                    continue;
                }
                beyond += 1;
            }
            if apart > gap.distance {
                (gap.distance, worst) = (apart, Some(position));
            }
        }
        gap.worst =
            worst.map(|at| WorstElement { index: index(at, got.shape()), got: found[at], expected: wanted[at] });
        gap.remark = match (beyond, gap.ties) {
            (0, 0) => None,
            (0, ties) => Some(format!("near ties decide {ties} of {} elements", found.len())),
            _ => Some(format!("beyond the tolerance in {beyond} of {} elements", found.len())),
        };
        Ok(gap)
    }

    pub fn exceeds(&self) -> bool {
        self.distance > self.allowed
    }

    pub fn error(&self) -> f64 {
        self.distance / self.scale
    }

    pub fn tolerance(&self) -> f64 {
        self.allowed / self.scale
    }
}

/// Frameworks disagree on axes of extent 1, which do not change the order of the elements.
pub fn is_same_shape(one: &[usize], other: &[usize]) -> bool {
    one.iter().filter(|&&extent| extent != 1).eq(other.iter().filter(|&&extent| extent != 1))
}

fn index(position: usize, shape: &[usize]) -> Vec<usize> {
    shape::strides(shape).iter().zip(shape).map(|(stride, extent)| position / stride.max(&1) % extent).collect()
}
