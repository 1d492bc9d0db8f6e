//! Scoring a network on a data set, so that the batch size has no effect on the result.

use std::ops::ControlFlow;
use std::sync::Arc;

use sextant_data::Share;
use sextant_graph::layers::Op;
use sextant_graph::{ClassInput, Error, ErrorKind, Layer, Model, Result, Tensor, TensorId, limits, lower, shape};
use sextant_runtime::Ranks;

use crate::basis::{Basis, Counted};
use crate::measures::{self, Measure};
use crate::source::{Source, label_fault, nan_fault};
use crate::{Evaluation, Feed, Metric};

/// Computes the wanted tensors of a network, with the weights under test.
pub type Infer<'a> = dyn FnMut(&Arc<Model>, &[(TensorId, Tensor)], &[TensorId]) -> Result<Vec<Tensor>> + 'a;

/// A way to test the weights.
pub trait Exam: Send {
    /// Refuses what could not be tested with the weights of this model.
    fn check(&self, trained: &Model) -> Result<()>;

    /// Each rank scores a share, and gets the whole result. `watch` is told the samples so far and in all, and may give
    /// up, in which case there is none.
    fn take(
        &self,
        ranks: Ranks,
        infer: &mut Infer<'_>,
        watch: &mut dyn FnMut(usize, usize) -> ControlFlow<()>,
    ) -> Result<Option<Evaluation>>;
}

pub fn share_of(ranks: Ranks) -> Share {
    Share { index: ranks.rank(), count: ranks.count() }
}

/// The sums over the ranks, unless one of them has given up.
pub fn pooled(ranks: Ranks, has_given_up: bool, sums: &[f64]) -> Result<Option<Vec<f64>>> {
    let mut totals = ranks.total("a test", &[sums, &[has_given_up.into()]].concat())?;
    Ok((totals.pop() == Some(0.0)).then_some(totals))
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
    counted: Counted,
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
        let bases: Vec<_> = measures
            .iter()
            .map(|one| Basis::of(&model.layers[one.layer], one.tensor, one.loss_weight != 0.0, &shapes))
            .collect();
        let by_class = |layer: &Layer| match (&layer.op, &layer.outputs[..]) {
            (Op::Accuracy(it), &[_, shares]) => {
                let (labels, classes) = (layer.inputs[1], shape::len(&shapes[shares.0]));
                Some(ByClass { shares, counted: Counted { labels, ignored: it.ignore_label, weights: None }, classes })
            }
            _ => None,
        };
        let by_class: Vec<_> = model.layers.iter().filter_map(by_class).collect();
        let labels =
            bases.iter().filter_map(|it| if let Basis::Labels(counted) = it { Some(counted.labels) } else { None });
        let mut wanted: Vec<_> = measures.iter().map(|measure| measure.tensor).chain(labels).collect();
        wanted.extend(by_class.iter().flat_map(|one| [one.shares, one.counted.labels]));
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
        let (means, mut of_classes) = means.split_at_mut(self.measures.len());
        for ((measure, basis), mean) in self.measures.iter().zip(&self.bases).zip(means) {
            let found = values(measure.tensor)?;
            let (sum, share) =
                (found.iter().copied().map(f64::from).sum(), samples as f64 / self.feed.batch_size() as f64);
            match basis {
                Basis::Samples => mean.add(sum / found.len().max(1) as f64, samples as f64),
                Basis::Sum => *mean = Mean { sum: mean.sum + sum, weight: mean.weight + share },
                Basis::Labels(counted) => mean.add(sum, counted.total(values(counted.labels)?)),
            }
        }
        for one in &self.by_class {
            let shares = values(one.shares)?;
            for class in one.counted.classes(values(one.counted.labels)?).filter(|&class| class < one.classes) {
                of_classes[class].add(shares[class].into(), 1.0);
            }
            of_classes = &mut of_classes[one.classes..];
        }
        Ok(())
    }

    fn evaluation(&self, [count, skipped]: [usize; 2], means: &[Mean]) -> Evaluation {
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
            skipped,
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
        ranks: Ranks,
        infer: &mut Infer<'_>,
        watch: &mut dyn FnMut(usize, usize) -> ControlFlow<()>,
    ) -> Result<Option<Evaluation>> {
        let batches = self.batches.and_then(|batches| usize::try_from(batches).ok()).unwrap_or(usize::MAX);
        let (full, classes) = (self.feed.batch_size(), self.by_class.iter().map(|one| one.classes).sum::<usize>());
        let total = batches.saturating_mul(full).min(self.feed.samples().unwrap_or(usize::MAX));
        let (mut means, mut count) = (limits::filled(self.measures.len() + classes, Mean::default())?, 0usize);
        let own = if ranks.count() > 1 { share_of(ranks).of(total.div_ceil(full)) } else { 0..usize::MAX };
        let (is_first, mut has_given_up) = (own.start == 0, false);
        for batch in self.feed.part_of_pass(own)?.take(batches) {
            has_given_up = watch(count.saturating_mul(ranks.count()).min(total), total).is_break();
            if has_given_up {
                break;
            }
            let batch = batch?;
            let fault = label_fault(&self.model, &self.readings, &batch.tensors);
            if let Some(fault) = fault.or_else(|| nan_fault(&self.model, &batch.tensors)) {
                return Err(self.feed.blame(&batch, fault));
            }
            let samples = batch.indexes.first().map_or(full, Vec::len);
            let mut known: Vec<_> = self.model.inputs.iter().map(|input| input.tensor).zip(batch.tensors).collect();
            match infer(&self.model, &known, &self.wanted) {
                Err(error) if error.kind() == ErrorKind::Shape && samples < full && (count > 0 || !is_first) => {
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
        let sums =
            means.iter().flat_map(|mean| [mean.sum, mean.weight]).chain([count as f64, self.feed.skipped() as f64]);
        let Some(sums) = pooled(ranks, has_given_up, &Vec::from_iter(sums))? else { return Ok(None) };
        let mut means = Vec::from_iter(sums.as_chunks().0.iter().map(|&[sum, weight]| Mean { sum, weight }));
        let counts = means.pop().map_or([0; 2], |last| [last.sum as usize, last.weight as usize]);
        let _ = watch(counts[0], counts[0]);
        Ok(Some(self.evaluation(counts, &means)))
    }
}
