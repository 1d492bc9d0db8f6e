//! What a job must satisfy before its first step, alone and among ranks.

use sextant_graph::layers::{Op, RunningAverage, Statistics};
use sextant_graph::{Error, Model, Result, shape};
use sextant_runtime::Ranks;

use super::{Job, Run};
use crate::exam::share_of;
use crate::keeping::Standing;
use crate::measures;
use crate::source::Source;

pub fn check(job: &Job) -> Result<()> {
    if !measures::has_loss(&job.model) {
        let error = Error::invalid("the network has no loss, so there is nothing to learn");
        let origin = job.model.layers.last().and_then(|layer| layer.origin.clone());
        return Err(error.at(origin).with_help("add a loss layer; a classifier is given one when it is fine-tuned"));
    }
    job.rules.check(job.course.iterations)?;
    let watchers = [
        ("lowering the rate on a plateau", job.rules.slowing.is_some()),
        ("early stopping", job.course.patience.is_some()),
        ("keeping the best", job.course.keep_best),
    ];
    match watchers.iter().find(|(_, is_asked)| *is_asked) {
        Some((what, _)) if job.exams.is_empty() || job.course.test_interval == 0 => {
            Err(Error::invalid(format!("{what} needs test data, and an interval between tests")))
        }
        _ => job.storage.check(),
    }
}

/// The shapes of this rank's share.
pub fn divide(model: &Model, source: &mut dyn Source, ranks: Ranks) -> Result<Vec<Vec<usize>>> {
    let help = "ranks divide the first axis of the data; train in one process";
    if crate::samples::has_streams(model) {
        let message = "Caffe's recurrent layers take a batch's rows for frames, so ranks cannot share a batch";
        return Err(Error::new(sextant_graph::ErrorKind::Unsupported, message).with_help(help));
    }
    let whole = source.shapes().to_vec();
    source.divide(share_of(ranks))?;
    let own = measures::tensor_shapes(model, source.shapes()).map_err(|error| {
        let error = Error::shape(format!("the network cannot take one rank's share of a batch: {}", error.message()))
            .at(error.location().cloned());
        error.with_help("no layer may state the batch size, as a reshape without 0 or -1, DummyData or a slice can")
    })?;
    for layer in crate::growth::mixing(model, &measures::tensor_shapes(model, &whole)?, &own) {
        tracing::warn!("{layer} mixes the samples of a batch, but sees one rank's alone; one process learns otherwise");
    }
    // Rank 0 speaks for the ranks that have a sample fewer.
    let least = Vec::from_iter(whole.iter().zip(source.shapes()).map(|(whole, own)| match (&whole[..], &own[..]) {
        ([all, ..], [some, rest @ ..]) if all != some => [&[(all / ranks.count()).max(1)], rest].concat(),
        _ => own.clone(),
    }));
    if ranks.rank() == 0 && least != source.shapes() {
        check_batch_norms(model, &least)?;
    }
    Ok(source.shapes().to_vec())
}

/// A lone value is its own mean, so such a layer would give the same for every sample and pass no gradient back.
pub fn check_batch_norms(model: &Model, inputs: &[Vec<usize>]) -> Result<()> {
    let shapes = measures::tensor_shapes(model, inputs)?;
    for layer in model.layers.iter().filter(|layer| !layer.training.frozen) {
        let Op::BatchNorm(norm) = &layer.op else { continue };
        let read = &shapes[layer.inputs[0].0];
        if norm.statistics != Statistics::Running && shape::len(read) == read.get(1).copied().unwrap_or(1) {
            let message = format!("it needs several values of each channel to train, but has {}", shape::text(read));
            let error = layer.blame(Error::shape(message).with_help("use a batch of at least 2, or freeze the layer"));
            match norm.average {
                // Caffe trains such a net, whose other branches may still learn.
                RunningAverage::Normalized { .. } => tracing::warn!("{}", error.message()),
                RunningAverage::Exponential { .. } => return Err(error),
            }
        }
    }
    Ok(())
}

impl Run {
    /// Ranks that read other files would train on, each with its own idea of the run.
    pub(super) fn check_ranks(&self) -> Result<()> {
        let (Standing { iteration, seed, position, .. }, job) = (&self.standing, &self.job);
        let facts = [
            ("the iteration to start at", *iteration),
            ("the iterations in all", job.course.iterations),
            ("the seed", *seed),
            ("the number of samples", self.samples_per_epoch().unwrap_or(0) as u64),
            ("the batch size", job.source.as_ref().map_or(0, |source| source.batch_size()) as u64),
            ("the place in the data", position.iter().fold(0, |sum, &one| sextant_data::hash(sum, one))),
            ("the number of weights", job.model.weights.values().map(|one| shape::len(one.shape()) as u64).sum()),
        ];
        // Any 52 bits of a number are exact.
        let all = self.ranks.meet("comparing the runs", &facts.map(|(_, fact)| (fact << 12 >> 12) as f64))?;
        let mut pairs = (0..facts.len()).flat_map(|fact| (0..all.len()).map(move |rank| (fact, rank)));
        pairs.find(|&(fact, rank)| all[rank][fact] != all[0][fact]).map_or(Ok(()), |(fact, rank)| {
            Err(Error::invalid(format!("ranks 0 and {rank} differ in {}", facts[fact].0))
                .with_help("give every rank the same arguments, and the same data and checkpoint at the same paths"))
        })
    }
}
