//! Measures and losses of how the right class (the second input) ranks among the scores (the first).

use serde::{Deserialize, Serialize};

use super::labels::Labelled;
use super::loss::{Averaging, total_over};
use crate::{Error, Lower, Lowering, Result, Value};

/// The share of labels that are among the best classes; a tie counts against the label. A second output, if there
/// is one, gets that share for each class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accuracy {
    /// How many classes count as the best.
    pub top_k: usize,
    /// The axis of the classes.
    pub axis: isize,
    /// Samples with this label are left out.
    pub ignore_label: Option<i32>,
}

impl Lower for Accuracy {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let data = Labelled::new(layer, layer.take()?, self.axis, self.ignore_label)?;
        if self.top_k == 0 || self.top_k > data.classes {
            return Err(Error::shape(format!("cannot take the best {} of {} classes", self.top_k, data.classes)));
        }
        let worse = data.pick(data.scores)?.greater(data.scores)?.sum(&[1])?;
        let right = worse.greater((data.classes - self.top_k) as f32 - 0.5)?;
        let mut outputs = vec![data.average(right, Averaging::Counted)?];
        if layer.output_count() == 2 {
            let members = data.one_hot()?.mul(data.targets.counted)?;
            let shares = members.mul(right)?.sum(&[0, 2])?.div(members.sum(&[0, 2])?.maximum(1.0)?)?;
            outputs.push(shares.reshape(&[data.classes])?);
        }
        Ok(outputs)
    }
}

/// How far the right class's score is below 1 and each other's above -1, summed and divided by the batch size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HingeLoss {
    /// Whether each term is squared.
    pub squared: bool,
}

impl Lower for HingeLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let data = Labelled::flat(layer)?;
        let gaps = data.checked_one_hot()?.select(data.scores.neg()?, data.scores)?.add(1.0)?.maximum(0.0)?;
        let terms = if self.squared { gaps.mul(gaps)? } else { gaps };
        Ok(vec![total_over(data.checked(terms)?, terms.shape()[0].max(1) as f32)?])
    }
}

/// PyTorch's hinge: how far each other class's score comes within a margin of the right one's, as a mean over the
/// samples and all classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MarginLoss {
    /// A class that is this far behind costs nothing.
    pub margin: f32,
    /// Whether each term is squared.
    pub squared: bool,
}

impl Lower for MarginLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let data = Labelled::flat(layer)?;
        let gaps = data.scores.sub(data.pick(data.scores)?)?.add(self.margin)?.maximum(0.0)?;
        let terms = data.one_hot()?.select(0.0, if self.squared { gaps.mul(gaps)? } else { gaps })?;
        Ok(vec![data.average(terms.mean(&[1])?, Averaging::Batch)?])
    }
}
