//! One sample's scores, checked once so that no decoder meets a NaN.

use sextant_graph::{Error, Result, limits};

/// Frames x classes of logits or log probabilities, a frame after another. −∞ is a probability of zero.
#[derive(Clone, Debug)]
pub struct Logits<'a> {
    values: &'a [f32],
    classes: usize,
    blank: usize,
    /// Each frame's maximum and the log of its shifted sum, apart because a huge maximum would absorb the other.
    normalizers: Vec<(f64, f64)>,
}

impl<'a> Logits<'a> {
    /// Checks the scores. There may be no frames.
    pub fn new(values: &'a [f32], classes: usize, blank: usize) -> Result<Self> {
        if blank >= classes {
            return Err(Error::invalid(format!("the blank is class {blank}, but there are {classes} classes")));
        }
        if !values.len().is_multiple_of(classes) {
            return Err(Error::shape(format!("{} scores are not whole frames of {classes} classes", values.len())));
        }
        let mut normalizers = limits::reserved(values.len() / classes)?;
        for (frame, row) in values.chunks_exact(classes).enumerate() {
            if let Some(class) = row.iter().position(|&value| value.is_nan() || value == f32::INFINITY) {
                return Err(Error::invalid(format!("the score of class {class} at frame {frame} is {}", row[class]))
                    .with_help("check the model's input and weights, and leave out frames past the sample's length"));
            }
            let maximum = f64::from(row.iter().copied().fold(f32::NEG_INFINITY, f32::max));
            if maximum == f64::NEG_INFINITY {
                return Err(Error::invalid(format!("every score at frame {frame} is -inf")));
            }
            normalizers.push((maximum, row.iter().map(|&value| (f64::from(value) - maximum).exp()).sum::<f64>().ln()));
        }
        Ok(Self { values, classes, blank, normalizers })
    }

    /// The number of frames.
    pub fn frames(&self) -> usize {
        self.normalizers.len()
    }

    /// The number of classes, with the blank.
    pub fn classes(&self) -> usize {
        self.classes
    }

    /// The class that stands for no label.
    pub fn blank(&self) -> usize {
        self.blank
    }

    pub(crate) fn row(&self, frame: usize) -> &'a [f32] {
        &self.values[frame * self.classes..][..self.classes]
    }

    #[inline]
    pub(crate) fn log_probability(&self, frame: usize, class: usize) -> f64 {
        let (maximum, log_sum) = self.normalizers[frame];
        f64::from(self.values[frame * self.classes + class]) - maximum - log_sum
    }
}
