//! Evaluating a model outside training.

use std::ops::ControlFlow;

use sextant_formats::caffe::{Net, Phase};
use sextant_graph::{Error, Model, Result, Term, shape};
use sextant_runtime::{Instance, Target};

use super::data_layers::{self, Overrides};
use super::imported;
use crate::samples::{self, Drawing, Samples};
use crate::{Evaluation, Exam, Feed, NetExam, Source, measures, product};

/// A batch holds about this many values of input, within `MOST_SAMPLES`.
const BATCH_VALUES: usize = 1 << 21;
const MOST_SAMPLES: usize = 100;

/// A model, and what it is scored on.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Scoring {
    pub model: Model,
    /// The net with data layers that `model` is. With none, it is looked for in the model's `.prototxt`.
    pub net: Option<Net>,
    pub data: Option<Samples>,
    pub batch_size: Option<usize>,
    /// The most that are scored.
    pub batches: Option<u64>,
}

impl Scoring {
    /// `watch` is told the samples so far and in all.
    pub fn run(&self, target: Target, watch: &mut dyn FnMut(usize, usize)) -> Result<Evaluation> {
        if self.batches == Some(0) {
            return Err(Error::invalid("a test needs at least one batch"));
        }
        let (model, feed) = self.fed()?;
        // Caffe's tool shows a net's own outputs alone.
        let tops: &[usize] = if self.data.is_some() { &[1, 5] } else { &[1] };
        let exam = NetExam::new(model, feed, self.batches, tops)?;
        if !exam.has_measures() {
            return Err(Error::invalid("the network has no loss and no accuracy, so there is nothing to score"));
        }
        let instance = Instance::new(exam.model().clone(), target);
        let taken = exam.take(
            sextant_runtime::Ranks::default(),
            &mut |_, inputs, wanted| instance.run(inputs, wanted),
            &mut |done, total| {
                watch(done, total);
                ControlFlow::Continue(())
            },
        );
        Ok(taken?.unwrap_or_default())
    }

    fn fed(&self) -> Result<(Model, Feed)> {
        let data = self.data.as_ref().map(|data| data.numbered_as(&self.model.labels)).transpose()?.map(|it| it.set);
        let is_judged = measures::is_judged(&self.model);
        let is_as_read = data.is_none() || self.model.preprocessing.is_none() && is_judged;
        let behind = || data_layers::net_behind(&self.model, Phase::Test);
        let net = is_as_read.then(|| self.net.clone().map(Ok).or_else(behind)).flatten().transpose()?;
        if let Some(mut net) = net.filter(|net| data.is_none() || data_layers::reading_layer(net).is_some()) {
            (net.model.weights, net.model.unclaimed) = (self.model.weights.clone(), self.model.unclaimed.clone());
            let overrides = Overrides { data: data.as_ref(), batch_size: self.batch_size, ..Overrides::default() };
            let feed = data_layers::feed(&net, overrides)?;
            return measures::show_outputs(&mut net.model, &feed).map(|()| (net.model, feed));
        }
        let data = data.ok_or_else(|| {
            Error::invalid("there is no data to test the model on")
                .with_help(format!("give a data set with labels ({})", Term::ScoredData))
        })?;
        let mut model = self.model.clone();
        if !is_judged {
            let main = product::logits(&model)?.pop().map(|main| (main, 1.0));
            model.outputs.clear();
            measures::add_losses(&mut model, main.as_slice());
        }
        let single = samples::feed(&model, &data, Drawing::plain(1))?;
        let values = single.shapes().iter().map(|shape| shape::len(shape)).max().unwrap_or(1);
        let batch_size =
            self.batch_size.unwrap_or((BATCH_VALUES / values.max(1)).clamp(1, MOST_SAMPLES).min(data.len()));
        let batch_size = imported::admit_batch(&mut model, &data, batch_size)?;
        let feed = samples::feed(&model, &data, Drawing::plain(batch_size))?;
        if self.batch_size.is_none() && feed.tensor_shapes(&model).is_err() {
            // The net may have its batch size written into a layer.
            let stated = model.inputs.first().and_then(|input| input.shape.as_ref()?.first().copied());
            return samples::feed(&model, &data, Drawing::plain(stated.unwrap_or(1))).map(|feed| (model, feed));
        }
        Ok((model, feed))
    }
}
