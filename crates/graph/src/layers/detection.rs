//! The ends of a single-shot detector.

use serde::{Deserialize, Serialize};

use super::axes::positions;
use crate::primitive::Suppression;
use crate::{Error, Lower, Lowering, Result, Value, shape};

/// Boxes centred on each place of its first input, as shares of the image that is its second. The result is
/// `[1, 2, boxes * 4]`: left, top, right and bottom by row, column and size, and then the variances.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PriorBox {
    /// The height and width of each box at one place, in pixels.
    pub sizes: Vec<[f32; 2]>,
    /// The same for every box.
    pub variances: [f32; 4],
    /// Whether boxes are cut at the image's edges.
    pub clip: bool,
    /// The image's height and width, in place of those of the second input.
    pub image: Option<[usize; 2]>,
    /// The pixels between rows and between columns. If not given, the places span the image.
    pub step: Option<[f32; 2]>,
    /// Where the first centre lies, in steps.
    pub offset: f32,
}

impl Lower for PriorBox {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let ([features, image], graph) = (layer.take()?, layer.graph);
        let plane = |x: Value<'g>| x.extents().map(|[_, _, height, width]| [height, width]);
        let (places, image) = (plane(features)?, self.image.map_or_else(|| plane(image), Ok)?);
        let grid = [places[0], places[1], self.sizes.len(), 1];
        shape::checked_len(&grid)?;
        let edge = |(axis, side): (usize, f32)| {
            let step = self.step.map_or(image[axis] as f32 / places[axis] as f32, |step| step[axis]);
            let centres = positions(graph, axis, 4, places[axis])?.add(self.offset)?.mul(step)?;
            let reaches = graph.constant(&[grid[2], 1], self.sizes.iter().map(|size| size[axis] * side).collect())?;
            let edges = centres.add(reaches)?.div(image[axis] as f32)?;
            if self.clip { edges.maximum(0.0)?.minimum(1.0)? } else { edges }.broadcast(&grid)
        };
        let edges = [(1, -0.5), (0, -0.5), (1, 0.5), (0, 0.5)].into_iter().map(edge).collect::<Result<Vec<_>>>()?;
        let boxes = graph.concat(&edges, 3)?;
        let variances = graph.constant(&[4], self.variances.to_vec())?.broadcast(&boxes.shape())?;
        Ok(vec![graph.concat(&[boxes, variances], 0)?.reshape(&[1, 2, shape::len(&boxes.shape())])?])
    }
}

/// From offsets, scores and priors to `[1, 1, detections, 7]`; see [`crate::primitive::Primitive::Suppress`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DetectionOutput {
    /// How boxes are decoded and chosen.
    pub rule: Suppression,
}

impl Lower for DetectionOutput {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [offsets, scores, priors] = layer.take()?;
        if offsets.shape().first() == Some(&0) {
            return Err(Error::shape("it needs at least one image"));
        }
        let rows = offsets.suppress(scores, priors, &self.rule)?;
        layer.cut_short(rows, 2, rows.narrow(3, 0, 1)?.greater(-1.0)?.sum(&[2])?);
        Ok(vec![rows])
    }

    fn decides_shape(&self) -> bool {
        true
    }
}
