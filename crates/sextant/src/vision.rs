//! Classifying pictures, and finding things in them.

use sextant_data::{Marker, Region};
use sextant_graph::layers::{Op, Pool, Pooling};
use sextant_graph::{Error, Layer, Model, TensorId, Term, limits, shape};

use crate::{Image, Instance, Result, Tensor};

/// One of the classes that a picture may show.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// Counts from 0.
    pub class: usize,
    /// The class's name, if the model has labels.
    pub label: Option<String>,
    /// From 0 to 1.
    pub probability: f32,
}

/// Something found in a picture. Its box is in pixels from the top left corner, and lies within the picture.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Detection {
    /// Counts from 0, which in most detectors is the background.
    pub class: usize,
    /// The class's name, if the model has labels.
    pub label: Option<String>,
    /// The model's confidence.
    pub score: f32,
    /// The box's left edge.
    pub left: f32,
    /// Its top edge.
    pub top: f32,
    /// Its right edge.
    pub right: f32,
    /// Its bottom edge.
    pub bottom: f32,
}

impl Instance {
    /// The `top` likeliest classes, best first. Scores pass through a softmax unless the model ends in one.
    pub fn classify(&self, image: &Image, top: usize) -> Result<Vec<Prediction>> {
        let graph = &self.model().graph;
        let output = class_scores(graph)?;
        let (name, (scores, _)) = (graph.tensor_name(output), self.look(image, output)?);
        if scores.shape().iter().filter(|&&extent| extent != 1).count() > 1 {
            let message = format!("`{name}` is {}, not one score for each class", shape::text(scores.shape()));
            let help =
                format!("give the size that the model was made for with {}, or use {}", Term::ResizeOrCrop, Term::Run);
            return Err(Error::shape(message).with_help(help));
        }
        let mut scores = limits::collected(scores.values::<f32>()?.iter().copied())?;
        if !graph.labels.is_empty() && graph.labels.len() != scores.len() {
            let message = format!("there are {} labels, but `{name}` has {} classes", graph.labels.len(), scores.len());
            return Err(Error::invalid(message).with_help("give one label on each line, from class 0 on"));
        }
        let classes = best(&scores, top)?;
        if !is_softmax(graph, output) {
            softmax(&mut scores);
        }
        if scores.iter().any(|score| !score.is_finite()) {
            let error = Error::invalid(format!("`{name}` holds values that are not finite"));
            return Err(error.with_help("check the weights, and the mean, scale and std"));
        }
        let prediction = |class| Prediction { class, label: label(graph, class), probability: scores[class] };
        limits::collected(classes.into_iter().map(prediction))
    }

    /// What a model with an SSD `DetectionOutput` layer finds with a score of at least `threshold`, best first.
    pub fn detect(&self, image: &Image, threshold: f32) -> Result<Vec<Detection>> {
        let graph = &self.model().graph;
        let layer = graph.layers.iter().rfind(|layer| matches!(layer.op, Op::DetectionOutput(_)));
        let output = layer.and_then(|layer| layer.outputs.first()).ok_or_else(|| {
            Error::invalid("the model has no DetectionOutput layer, so it gives no boxes").with_help(format!(
                "use {} for a classifier, or {} for any model",
                Term::Classify,
                Term::Run
            ))
        })?;
        let (rows, seen) = self.look(image, *output)?;
        let size = image.0.size(self.obeys_exif());
        let x = |share: f32| (seen.left + share * (seen.right - seen.left)).clamp(0.0, size.width as f32);
        let y = |share: f32| (seen.top + share * (seen.bottom - seen.top)).clamp(0.0, size.height as f32);
        let mut detections = Vec::new();
        for &[_, class, score, left, top, right, bottom] in rows.values::<f32>()?.as_chunks().0 {
            // A class of -1 stands for "nothing found".
            if class >= 0.0 && score >= threshold {
                let (class, [left, right], [top, bottom]) =
                    (class as usize, [left, right].map(x), [top, bottom].map(y));
                detections.push(Detection { class, label: label(graph, class), score, left, top, right, bottom });
            }
        }
        detections.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(detections)
    }

    /// A copy of the picture, turned as the model saw it, with a labelled box for each detection.
    pub fn draw(&self, image: &Image, detections: &[Detection]) -> Result<Image> {
        let marker = |found: &Detection| Marker {
            region: Region { left: found.left, top: found.top, right: found.right, bottom: found.bottom },
            class: found.class,
            text: match &found.label {
                Some(label) => format!("{label} {:.2}", found.score),
                None => format!("class {} {:.2}", found.class, found.score),
            },
        };
        let markers: Vec<Marker> = detections.iter().map(marker).collect();
        Ok(Image(sextant_data::draw(&image.0, self.obeys_exif(), &markers)?))
    }

    fn obeys_exif(&self) -> bool {
        self.model().graph.preprocessing.as_ref().is_none_or(|steps| steps.exif)
    }

    /// One tensor's value for a picture, and the part of the picture that the model saw.
    fn look(&self, image: &Image, wanted: TensorId) -> Result<(Tensor, Region)> {
        let (input, prepared) = (self.model().graph.image_input()?, self.model().prepared(image)?);
        let mut outputs = self.runtime.run(&[(input.tensor, prepared.tensor)], &[wanted])?;
        Ok((outputs.swap_remove(0), prepared.region))
    }
}

fn label(graph: &Model, class: usize) -> Option<String> {
    graph.labels.get(class).filter(|label| !label.is_empty()).cloned()
}

fn writer(graph: &Model, tensor: TensorId) -> Option<&Layer> {
    graph.layers.iter().rfind(|layer| layer.outputs.contains(&tensor))
}

/// The last output that is a softmax, else the last output. Of a loss, an accuracy or an arg-max, the scores
/// that it reads.
fn class_scores(graph: &Model) -> Result<TensorId> {
    let probabilities = graph.outputs.iter().rfind(|&&output| is_softmax(graph, output));
    let output = *probabilities.or(graph.outputs.last()).ok_or_else(|| Error::invalid("the model has no output"))?;
    match writer(graph, output) {
        Some(Layer { op: Op::DetectionOutput(_), .. }) => {
            Err(Error::invalid("the model gives boxes, not classes").with_help(format!("use {}", Term::Detect)))
        }
        Some(Layer {
            op: Op::Accuracy(_) | Op::SoftmaxLoss(_) | Op::HingeLoss(_) | Op::LogisticLoss(_) | Op::ArgMax(_),
            inputs,
            ..
        }) => Ok(inputs.first().copied().unwrap_or(output)),
        _ => Ok(output),
    }
}

/// Whether the tensor is the result of a softmax, at most rearranged or averaged.
fn is_softmax(graph: &Model, mut tensor: TensorId) -> bool {
    for layer in graph.layers.iter().rev() {
        match (&layer.op, layer.inputs.first()) {
            _ if !layer.outputs.contains(&tensor) => {}
            (Op::Softmax(_), _) => return true,
            (op, _) if op.is_one_of(&["Softmax"]) => return true,
            (op, Some(&input)) if op.is_one_of(&["Identity", "Flatten", "Reshape", "Squeeze"]) => tensor = input,
            (Op::Pool(Pool { pooling: Pooling::Average { .. }, .. }), Some(&input))
            | (Op::Dropout(_) | Op::Flatten(_) | Op::Permute(_) | Op::Reshape(_) | Op::Split(_), Some(&input)) => {
                tensor = input;
            }
            _ => break,
        }
    }
    false
}

/// The positions of the `count` highest scores, best first; of equal ones, the earlier first.
fn best(scores: &[f32], count: usize) -> Result<Vec<usize>> {
    let mut classes = limits::collected(0..scores.len())?;
    let rank = |&a: &usize, &b: &usize| scores[b].total_cmp(&scores[a]).then(a.cmp(&b));
    if count < classes.len() {
        classes.select_nth_unstable_by(count, rank);
        classes.truncate(count);
    }
    classes.sort_unstable_by(rank);
    Ok(classes)
}

fn softmax(scores: &mut [f32]) {
    let largest = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    scores.iter_mut().for_each(|score| *score = (*score - largest).exp());
    let total: f64 = scores.iter().copied().map(f64::from).sum();
    scores.iter_mut().for_each(|score| *score /= total as f32);
}
