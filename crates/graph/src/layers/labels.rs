//! Scores beside the index of the right class, as losses and measures read them.

use super::arithmetic::mismatch;
use super::axes::positions;
use super::loss::{Averaging, Targets};
use crate::{Lowering, Result, Value, shape};

/// Scores as `[outer, classes, inner]`, with labels as `[outer, 1, inner]`.
///
/// A label that is no class fails a run at inference. A training step never leaves the device, so there it gives NaN.
pub(super) struct Labelled<'g> {
    pub scores: Value<'g>,
    pub classes: usize,
    pub targets: Targets<'g>,
    is_training: bool,
}

/// `x` as `[outer, classes, inner]`.
pub(super) fn around(x: Value<'_>, axis: isize) -> Result<Value<'_>> {
    let (extents, axis) = (x.shape(), x.axis(axis)?);
    x.reshape(&[shape::len(&extents[..axis]), extents[axis], shape::len(&extents[axis + 1..])])
}

/// `values`, made NaN where `one_hot` has no 1 along `axis`. Their gradient is left as it is.
pub(super) fn spoiled<'g>(values: Value<'g>, one_hot: Value<'g>, axis: usize) -> Result<Value<'g>> {
    values.add(one_hot.sum(&[axis])?.select(0.0, f32::NAN)?)
}

impl<'g> Labelled<'g> {
    pub fn new(
        layer: &Lowering<'g>,
        [scores, labels]: [Value<'g>; 2],
        axis: isize,
        ignored: Option<i32>,
    ) -> Result<Self> {
        let scores = around(scores, axis)?;
        let [outer, classes, inner] = scores.extents()?;
        if shape::len(&labels.shape()) != outer * inner {
            return Err(mismatch(layer, 1, &format!("it needs {} labels", outer * inner)));
        }
        layer.expect_classes(labels, classes, ignored);
        let targets = Targets::new(labels.reshape(&[outer, 1, inner])?, ignored)?;
        Ok(Self { scores, classes, targets, is_training: layer.is_training() })
    }

    /// For layers that take everything after the batch axis as the classes.
    pub fn flat(layer: &Lowering<'g>) -> Result<Self> {
        let [scores, labels] = layer.take()?;
        let extents = scores.shape();
        let rows = scores.reshape(&[extents[scores.axis(0)?], shape::len(&extents[1..])])?;
        Self::new(layer, [rows, labels], 1, None)
    }

    /// The index of each class, along axis 1.
    fn indices(&self) -> Result<Value<'g>> {
        positions(self.scores.graph(), 1, 3, self.classes)
    }

    /// 1 at each label's class, else 0. Each call makes a node of its own, so that none is stored.
    pub fn one_hot(&self) -> Result<Value<'g>> {
        self.targets.values.equal(self.indices()?)
    }

    /// As [`Self::one_hot`], for a layer that does not [`Self::pick`] and must still check its labels.
    pub fn checked_one_hot(&self) -> Result<Value<'g>> {
        if self.is_training { self.one_hot() } else { self.pick(self.indices()?)?.equal(self.indices()?) }
    }

    /// The labelled class's entry of something that broadcasts to the scores.
    pub fn pick(&self, x: Value<'g>) -> Result<Value<'g>> {
        if self.is_training { self.one_hot()?.select(x, 0.0)?.sum(&[1]) } else { x.gather(1, self.targets.values) }
    }

    /// In training, NaN in place of the values whose label is no class.
    pub fn checked(&self, values: Value<'g>) -> Result<Value<'g>> {
        if self.is_training { spoiled(values, self.one_hot()?, 1) } else { Ok(values) }
    }

    /// One number from a value for each label.
    pub fn average(&self, values: Value<'g>, averaging: Averaging) -> Result<Value<'g>> {
        self.targets.average(self.checked(values)?, averaging)
    }
}
