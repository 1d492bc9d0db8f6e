//! Starting a new head as a nearest-mean classifier on the body's features.
//!
//! A random head sends noise back through a trained body, and features differ in scale by a factor of a hundred from
//! one network to the next. One forward pass gives a head that is mostly right at once, and the rate that suits it.

use std::sync::Arc;

use sextant_graph::layers::Op;
use sextant_graph::{Model, Result, Tensor, Weight, limits};
use sextant_runtime::{Instance, Target};

use super::head::Head;
use crate::source::{Source, Start};
use crate::{Feed, samples};

/// The samples that are looked at: this many a class, within the bounds.
const PER_CLASS: usize = 32;
const FEWEST: usize = 128;
const MOST: usize = 4096;
/// The most values of features that are kept.
const MOST_VALUES: usize = 1 << 24;

/// The odds, as a logarithm, that the head gives a typical sample's own class against all others.
const CONFIDENCE: f32 = 2.5;

/// By about how much one of Adam's steps may move a new head's scores.
const HEAD_STEP: f64 = 0.7;

/// Mirroring is harmless if it changes the nearest-mean classifier's answer for less than this share of the samples.
const MIRROR_CHANGES: f32 = 0.08;

/// What a head reads, for some samples.
struct Features {
    /// A row for each sample. A convolution's are averaged over the picture.
    rows: Vec<Vec<f32>>,
    labels: Vec<usize>,
}

/// What was seen through the body.
pub struct Survey {
    /// For each head.
    features: Vec<Features>,
    /// What the main head reads when the pictures are mirrored, if that was asked for.
    mirrored: Option<Features>,
}

impl Survey {
    /// `model` has all the weights of its body; its first input is the samples, and its last the labels.
    pub fn take(model: &Model, heads: &[Head], mut feed: Feed, target: &Target, with_mirrored: bool) -> Result<Self> {
        let (first, main) = (samples::inputs_in_order(model)[0], &heads[heads.len() - 1]);
        let wanted: Vec<_> = heads.iter().map(|head| model.layers[head.layer].inputs[0]).collect();
        let most = main.classes.saturating_mul(PER_CLASS).clamp(FEWEST, MOST).min(feed.samples().unwrap_or(0));
        let instance = Instance::new(Arc::new(model.clone()), target.clone());
        let empty = || Features { rows: Vec::new(), labels: Vec::new() };
        let mut survey =
            Self { features: heads.iter().map(|_| empty()).collect(), mirrored: with_mirrored.then(empty) };
        feed.seek(0, Start::After(0))?;
        for _ in 0..most.div_ceil(feed.batch_size()) {
            let mut tensors = feed.next()?.tensors;
            let labels = tensors[tensors.len() - 1].clone();
            let run = |tensors: &[Tensor], wanted| {
                let inputs: Vec<_> = model.inputs.iter().map(|input| input.tensor).zip(tensors.to_vec()).collect();
                instance.run(&inputs, wanted)?.iter().map(Tensor::to_f32).collect::<Result<Vec<_>>>()
            };
            for ((features, head), read) in survey.features.iter_mut().zip(heads).zip(run(&tensors, &wanted)?) {
                features.extend(&model.layers[head.layer].op, &read, &labels)?;
            }
            if let Some(mirrored) = &mut survey.mirrored {
                tensors[first] = mirror(&tensors[first])?;
                mirrored.extend(&model.layers[main.layer].op, &run(&tensors, &wanted)?[heads.len() - 1], &labels)?;
            }
            if survey.features.iter().any(|features| features.rows.len() * features.depth() > MOST_VALUES) {
                break;
            }
        }
        Ok(survey)
    }

    /// Whether a mirrored picture is still of its class, as a dog is and a digit or an arrow is not.
    pub fn allows_mirroring(&self, classes: usize) -> Result<bool> {
        let (Some(plain), Some(mirrored)) = (self.features.last(), &self.mirrored) else { return Ok(false) };
        let nearest = plain.nearest_mean(classes)?;
        let pairs = plain.rows.iter().zip(&mirrored.rows).take(2 * FEWEST);
        let changes = pairs.clone().filter(|(plain, mirrored)| nearest.best(plain) != nearest.best(mirrored)).count();
        Ok((changes as f32) < MIRROR_CHANGES * pairs.len() as f32)
    }

    /// Gives each head its first weights, and its factor on the body's `rate`.
    pub fn start_heads(&self, model: &mut Model, heads: &[Head], rate: f64) -> Result<()> {
        for (head, features) in heads.iter().zip(&self.features) {
            features.start(model, head)?;
            // A power of two, so that rounding on another device does not change it.
            head.hasten(
                model,
                (HEAD_STEP / features.leverage() / rate).clamp(0.01, 100.0).log2().round().exp2() as f32,
            );
        }
        Ok(())
    }
}

fn mirror(pictures: &Tensor) -> Result<Tensor> {
    let mut values = limits::collected(pictures.values::<f32>()?.iter().copied())?;
    values.chunks_mut(pictures.shape().last().copied().unwrap_or(1).max(1)).for_each(<[f32]>::reverse);
    Tensor::new(pictures.shape(), values)
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Scores that are `weights x + biases`, with a row of weights for each class.
struct Linear {
    weights: Vec<f32>,
    biases: Vec<f32>,
}

impl Linear {
    fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.weights.chunks((self.weights.len() / self.biases.len()).max(1))
    }

    fn best(&self, row: &[f32]) -> Option<usize> {
        let scores = self.rows().zip(&self.biases).map(|(weights, bias)| dot(weights, row) + bias);
        scores.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(class, _)| class)
    }

    /// Adds the same to every class, which a softmax does not see, until nothing is negative. A ReLU after the head
    /// then lets all through, since what the head reads came from a ReLU too.
    fn lift(&mut self) {
        let depth = self.weights.len() / self.biases.len();
        let raise = |values: &mut [f32], step: usize| {
            let least = values.iter().step_by(step).copied().fold(f32::INFINITY, f32::min);
            values.iter_mut().step_by(step).for_each(|value| *value -= least);
        };
        (0..depth).for_each(|feature| raise(&mut self.weights[feature..], depth));
        raise(&mut self.biases, 1);
    }
}

impl Features {
    fn extend(&mut self, head: &Op, read: &Tensor, labels: &Tensor) -> Result<()> {
        let (values, labels) = (read.values::<f32>()?, labels.values::<f32>()?);
        let area = if let Op::Conv(_) = head { read.shape().iter().skip(2).product() } else { 1 };
        for (sample, &label) in values.chunks((values.len() / labels.len()).max(1)).zip(labels) {
            let row: Vec<f32> =
                sample.chunks(area.max(1)).map(|plane| plane.iter().sum::<f32>() / area as f32).collect();
            if row.iter().all(|value| value.is_finite()) {
                self.rows.push(row);
                self.labels.push(label as usize);
            }
        }
        Ok(())
    }

    fn depth(&self) -> usize {
        self.rows.first().map_or(0, Vec::len)
    }

    /// The mean sum of a sample's magnitudes: by how much a score moves when each weight moves by 1.
    fn leverage(&self) -> f64 {
        self.rows.iter().flatten().map(|value| f64::from(value.abs())).sum::<f64>() / self.rows.len().max(1) as f64
    }

    fn nearest_mean(&self, classes: usize) -> Result<Linear> {
        let (depth, mut counts) = (self.depth(), limits::filled(classes, 0usize)?);
        let mut weights = limits::filled(classes.saturating_mul(depth), 0f32)?;
        let known = || self.rows.iter().zip(&self.labels).filter(|&(_, &label)| label < classes);
        known().for_each(|(_, &label)| counts[label] += 1);
        let (seen, mut centre) = (counts.iter().filter(|&&count| count > 0).count().max(1) as f32, vec![0f32; depth]);
        for (row, &label) in known() {
            for ((mean, centre), value) in weights[label * depth..].iter_mut().zip(&mut centre).zip(row) {
                *mean += value / counts[label] as f32;
                *centre += value / counts[label] as f32 / seen;
            }
        }
        for (mean, _) in weights.chunks_mut(depth.max(1)).zip(&counts).filter(|&(_, &count)| count > 0) {
            mean.iter_mut().zip(&centre).for_each(|(mean, centre)| *mean -= centre);
        }
        let spread = dot(&weights, &weights) / seen;
        let lead = (seen.ln() + CONFIDENCE) * (seen - 1.0) / seen;
        let sharpness = if spread > 0.0 { lead / spread } else { 0.0 };
        // A class that was not seen is put as far off as the others are from each other.
        let bias = |(mean, &count): (&[f32], &usize)| match count {
            0 => -lead,
            _ => -sharpness * (dot(mean, &centre) + dot(mean, mean) / 2.0),
        };
        let mut biases: Vec<f32> = weights.chunks(depth.max(1)).zip(&counts).map(bias).collect();
        biases.resize(classes, 0.0);
        weights.iter_mut().for_each(|weight| *weight *= sharpness);
        Ok(Linear { weights, biases })
    }

    /// Gives the head its first weights, where it is linear in these features. Its present ones give the shapes.
    fn start(&self, model: &mut Model, head: &Head) -> Result<()> {
        let (mut nearest, layer) = (self.nearest_mean(head.classes)?, &model.layers[head.layer]);
        let [weight, bias] = ["weight", "bias"].map(|role| layer.weight_name(role));
        let fits = |name, len| model.weights.get(name).is_some_and(|it| it.shape().iter().product::<usize>() == len);
        let is_transposed = matches!(&layer.op, Op::Linear(linear) if linear.transposed);
        let is_sound = nearest.weights.iter().chain(&nearest.biases).all(|value| value.is_finite());
        let has_learned = nearest.weights.iter().any(|&value| value != 0.0);
        if !fits(&weight, nearest.weights.len())
            || !fits(&bias, head.classes)
            || is_transposed
            || !is_sound
            || !has_learned
        {
            return Ok(());
        }
        if head.is_rectified(model) {
            nearest.lift();
        }
        for (name, values) in [(weight, nearest.weights), (bias, nearest.biases)] {
            let tensor = Tensor::new(model.weights[&name].shape(), values)?;
            model.weights.insert(name, Weight::from_tensor(&tensor)?);
        }
        Ok(())
    }
}
