//! Scoring a network on a data set, so that the batch size has no effect on the result.

use std::ops::ControlFlow;
use std::sync::Arc;

use sextant_graph::layers::{Averaging, Op};
use sextant_graph::{ClassInput, Error, ErrorKind, Layer, Model, Result, Tensor, TensorId, limits, lower, shape};

use crate::measures::{self, Measure};
use crate::source::{Source, label_fault, nan_fault};
use crate::{Evaluation, Feed, Metric};

/// Computes the wanted tensors of a network, with the weights under test.
pub type Infer<'a> = dyn FnMut(&Arc<Model>, &[(TensorId, Tensor)], &[TensorId]) -> Result<Vec<Tensor>> + 'a;

/// A way to test the weights.
pub trait Exam: Send {
    /// Refuses what could not be tested with the weights of this model.
    fn check(&self, trained: &Model) -> Result<()>;

    /// `watch` is told the samples so far and in all, and may give up, in which case there is no result.
    fn take(
        &self,
        infer: &mut Infer<'_>,
        watch: &mut dyn FnMut(usize, usize) -> ControlFlow<()>,
    ) -> Result<Option<Evaluation>>;
}

/// What one batch's value of a measure is a mean over.
#[derive(Clone, Debug)]
enum Basis {
    Samples,
    /// The labels in this tensor that are not ignored, each with its class's weight.
    Labels {
        labels: TensorId,
        ignored: Option<i32>,
        weights: Option<Vec<f32>>,
    },
    /// It is a sum, and the result is that of a whole batch.
    Sum,
}

impl Basis {
    fn of(layer: &Layer, measure: &Measure, shapes: &[Vec<usize>]) -> Self {
        let len = |tensor: TensorId| shape::len(&shapes[tensor.0]);
        let (averaging, ignored, weights) = match &layer.op {
            _ if measure.loss_weight != 0.0 && !shapes[measure.tensor.0].is_empty() => return Self::Sum,
            Op::Accuracy(it) => (Averaging::Counted, it.ignore_label, None),
            Op::SoftmaxLoss(it) => (it.averaging, it.ignore_label, None),
            Op::InfogainLoss(it) => (it.averaging, it.ignore_label, None),
            Op::SigmoidLoss(it) => (it.averaging, it.ignore_label, None),
            Op::LikelihoodLoss(it) => (Averaging::Counted, it.ignore_label, it.class_weights.clone()),
            Op::CrossEntropyLoss(it) if len(layer.inputs[0]) != len(layer.inputs[1]) => {
                (Averaging::Counted, it.ignore_label, it.class_weights.clone())
            }
            _ => return Self::Samples,
        };
        match averaging {
            Averaging::Counted if ignored.is_some() || weights.is_some() => {
                Self::Labels { labels: layer.inputs[1], ignored, weights }
            }
            Averaging::None => Self::Sum,
            _ => Self::Samples,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    weight: f64,
}

impl Mean {
    fn add(&mut self, value: f64, weight: f64) {
        *self = Self { sum: self.sum + value * weight, weight: self.weight + weight };
    }

    fn value(self) -> f64 {
        if self.weight > 0.0 { self.sum / self.weight } else { 0.0 }
    }
}

/// The second output of Caffe's Accuracy.
struct ByClass {
    shares: TensorId,
    labels: TensorId,
    ignored: Option<i32>,
    classes: usize,
}

/// A network whose own layers measure it.
pub struct NetExam {
    model: Arc<Model>,
    feed: Feed,
    /// The most that are scored.
    batches: Option<u64>,
    measures: Vec<Measure>,
    bases: Vec<Basis>,
    by_class: Vec<ByClass>,
    readings: Vec<ClassInput>,
    wanted: Vec<TensorId>,
}

impl NetExam {
    /// Checks the data, and adds the top-k accuracies in `tops` where the network is a classifier that lacks them.
    pub fn new(mut model: Model, feed: Feed, batches: Option<u64>, tops: &[usize]) -> Result<Self> {
        feed.check(&model)?;
        measures::add_accuracies(&mut model, feed.shapes(), tops)?;
        let (measures, shapes) = (measures::measures(&model), measures::tensor_shapes(&model, feed.shapes())?);
        let bases: Vec<_> = measures.iter().map(|one| Basis::of(&model.layers[one.layer], one, &shapes)).collect();
        let by_class = |layer: &Layer| match (&layer.op, &layer.outputs[..]) {
            (Op::Accuracy(it), &[_, shares]) => {
                let (labels, classes) = (layer.inputs[1], shape::len(&shapes[shares.0]));
                Some(ByClass { shares, labels, ignored: it.ignore_label, classes })
            }
            _ => None,
        };
        let by_class: Vec<_> = model.layers.iter().filter_map(by_class).collect();
        let labels =
            bases.iter().filter_map(|it| if let Basis::Labels { labels, .. } = it { Some(*labels) } else { None });
        let mut wanted: Vec<_> = measures.iter().map(|measure| measure.tensor).chain(labels).collect();
        wanted.extend(by_class.iter().flat_map(|one| [one.shares, one.labels]));
        wanted.retain(|&tensor| model.inputs.iter().all(|input| input.tensor != tensor));
        wanted.sort_unstable();
        wanted.dedup();
        let (readings, batches) =
            (model.class_inputs(feed.shapes())?, batches.or(feed.samples().is_none().then_some(1)));
        Ok(Self { model: Arc::new(model), feed, batches, measures, bases, by_class, readings, wanted })
    }

    /// The network, with what was added to it.
    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    /// Whether there is anything to report.
    pub fn has_measures(&self) -> bool {
        !self.measures.is_empty()
    }

    /// Adds one batch to the mean of each measure, and then of each class.
    fn tally(&self, known: &[(TensorId, Tensor)], samples: usize, means: &mut [Mean]) -> Result<()> {
        let values = |wanted: TensorId| {
            let found = known.iter().find(|(tensor, _)| *tensor == wanted);
            found.ok_or_else(|| Error::invalid("a test lacks one of its tensors"))?.1.values::<f32>()
        };
        let counted = |labels: TensorId, ignored: Option<i32>| {
            let is_counted = move |label: &&f32| ignored.is_none_or(|ignored| ignored as f32 != **label);
            values(labels).map(|labels| labels.iter().filter(is_counted).map(|&label| label as usize))
        };
        let (means, mut of_classes) = means.split_at_mut(self.measures.len());
        for ((measure, basis), mean) in self.measures.iter().zip(&self.bases).zip(means) {
            let found = values(measure.tensor)?;
            let (sum, share) =
                (found.iter().copied().map(f64::from).sum(), samples as f64 / self.feed.batch_size() as f64);
            match basis {
                Basis::Samples => mean.add(sum / found.len().max(1) as f64, samples as f64),
                Basis::Sum => *mean = Mean { sum: mean.sum + sum, weight: mean.weight + share },
                Basis::Labels { labels, ignored, weights } => {
                    let weight = |class| weights.as_ref().and_then(|it| it.get(class)).map_or(1.0, |&it| f64::from(it));
                    mean.add(sum, counted(*labels, *ignored)?.map(weight).sum());
                }
            }
        }
        for one in &self.by_class {
            let shares = values(one.shares)?;
            for class in counted(one.labels, one.ignored)?.filter(|&class| class < one.classes) {
                of_classes[class].add(shares[class].into(), 1.0);
            }
            of_classes = &mut of_classes[one.classes..];
        }
        Ok(())
    }

    fn evaluation(&self, count: usize, means: &[Mean]) -> Evaluation {
        let mut values: Vec<f64> = means.iter().map(|mean| mean.value()).collect();
        for (value, (measure, mean)) in values.iter_mut().zip(self.measures.iter().zip(means)) {
            // An accuracy is a ratio of counts, which the batches' own ratios have rounded.
            if measure.top_k.is_some() && (mean.sum - mean.sum.round()).abs() < mean.weight * 1e-6 {
                *value = mean.sum.round() / mean.weight;
            }
        }
        let mut metrics: Vec<Metric> =
            self.measures.iter().zip(&values).map(|(one, &value)| one.metric(value)).collect();
        let names = self
            .by_class
            .iter()
            .flat_map(|one| (0..one.classes).map(|class| format!("{}[{class}]", self.model.tensor_name(one.shares))));
        let of_classes = names.zip(&values[self.measures.len()..]);
        metrics.extend(of_classes.map(|(name, &value)| Metric { name, value, loss_weight: 0.0 }));
        let losses = metrics.iter().filter(|metric| metric.loss_weight != 0.0);
        Evaluation {
            count,
            skipped: self.feed.skipped(),
            loss: losses.map(|metric| metric.value * metric.loss_weight).reduce(|sum, term| sum + term),
            accuracy: measures::accuracy(&self.measures, &values, 1),
            top5: measures::accuracy(&self.measures, &values, 5),
            metrics,
            ..Evaluation::default()
        }
    }
}

impl Exam for NetExam {
    fn check(&self, trained: &Model) -> Result<()> {
        let mut model = Model::clone(&self.model);
        model.weights.extend(trained.weights.clone());
        let stage = sextant_graph::Stage { outputs: self.wanted.clone(), ..model.whole() };
        let program = lower(&model, &stage, self.feed.shapes()).map_err(|error| error.prefixed("the test net: "))?;
        let Some((node, missing)) = program.parameters().find(|(_, parameter)| parameter.weight.is_none()) else {
            return Ok(());
        };
        let error = Error::invalid(format!("the net that is trained has no weight `{}` for it", missing.name))
            .with_help("a test net takes its weights by layer name");
        Err(node.layer.iter().fold(error, |error, layer| model.layers[layer.0].blame(error)).prefixed("the test net: "))
    }

    fn take(
        &self,
        infer: &mut Infer<'_>,
        watch: &mut dyn FnMut(usize, usize) -> ControlFlow<()>,
    ) -> Result<Option<Evaluation>> {
        let batches = self.batches.and_then(|batches| usize::try_from(batches).ok()).unwrap_or(usize::MAX);
        let (full, classes) = (self.feed.batch_size(), self.by_class.iter().map(|one| one.classes).sum::<usize>());
        let total = batches.saturating_mul(full).min(self.feed.samples().unwrap_or(usize::MAX));
        let (mut means, mut count) = (limits::filled(self.measures.len() + classes, Mean::default())?, 0);
        for batch in self.feed.single_pass()?.take(batches) {
            if watch(count, total).is_break() {
                return Ok(None);
            }
            let batch = batch?;
            let fault = label_fault(&self.model, &self.readings, &batch.tensors);
            if let Some(fault) = fault.or_else(|| nan_fault(&self.model, &batch.tensors)) {
                return Err(self.feed.blame(&batch, fault));
            }
            let samples = batch.indexes.first().map_or(full, Vec::len);
            let mut known: Vec<_> = self.model.inputs.iter().map(|input| input.tensor).zip(batch.tensors).collect();
            match infer(&self.model, &known, &self.wanted) {
                Err(error) if error.kind() == ErrorKind::Shape && samples < full && count > 0 => {
                    tracing::warn!(
                        "the last {samples} samples are not scored, since the net takes only batches of {full}"
                    );
                    break;
                }
                outputs => known.extend(self.wanted.iter().copied().zip(outputs?)),
            }
            self.tally(&known, samples, &mut means)?;
            count += samples;
        }
        let _ = watch(count, count);
        Ok(Some(self.evaluation(count, &means)))
    }
}
