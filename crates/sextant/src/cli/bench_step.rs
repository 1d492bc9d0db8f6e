//! `sextant bench --train`: one step of SGD with momentum, on a batch of noise.

use std::sync::Arc;
use std::time::Instant;

use sextant_graph::layers::{Averaging, Op, SoftmaxLoss};
use sextant_graph::{Error, Model, Result, Tensor, lower, shape};
use sextant_runtime::{Ranks, Target, Timing};
use sextant_train::{Decay, Learner, Method, Setup, Solver, Tick};

use crate::cli::arrays;

/// The steps whose losses are reported. Each but the first shows whether the update before it was right.
const REPORTED_STEPS: u64 = 3;

pub struct TimedStep {
    /// With the loss that was added, if it had none.
    pub model: Arc<Model>,
    pub timing: Timing,
    pub losses: Vec<f32>,
    /// On the device.
    pub bytes: u64,
    pub target: Target,
}

/// Adds cross-entropy to the scores of a network that has no loss.
fn add_loss(model: &mut Model) -> Result<()> {
    let &[mut scores] = model.outputs.as_slice() else {
        return Err(Error::invalid("to time a training step, the model needs a loss, or else a single output"));
    };
    let softmax = model.layers.iter().find(|layer| layer.outputs == [scores] && matches!(layer.op, Op::Softmax(_)));
    scores = softmax.and_then(|layer| layer.inputs.first().copied()).unwrap_or(scores);
    let program = lower(model, &model.whole(), &model.default_shapes()?)?;
    let mut extents = program[program.outputs[scores.0].node].shape.clone();
    extents.remove(shape::axis(&extents, 1)?);
    let labels = model.add_input("label", Some(extents));
    let loss = SoftmaxLoss { axis: 1, ignore_label: None, averaging: Averaging::All };
    model.add_layer("loss", loss, &[scores, labels]);
    model.layers.last_mut().into_iter().for_each(|layer| layer.training.loss_weights = vec![1.0]);
    Ok(())
}

/// The median of whole steps, each as long as on its slowest rank.
fn time_together(learner: &mut Learner, ranks: Ranks, tick: impl Fn(u64) -> Tick, batch: &[Tensor]) -> Result<f64> {
    let mut times = Vec::new();
    while times.len() < 5 || times.iter().sum::<f64>() < 1000.0 {
        let start = Instant::now();
        learner.step(tick(REPORTED_STEPS + times.len() as u64), || Ok(batch.to_vec()))?;
        let all = ranks.meet("a step's time", &[start.elapsed().as_secs_f64() * 1e3])?;
        times.push(all.iter().map(|one| one[0]).fold(0.0, f64::max));
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}

pub fn time(mut model: Model, target: Target, seed: u64, profile: bool) -> Result<TimedStep> {
    if profile && Ranks::join()?.is_joined() {
        return Err(Error::invalid("--profile times the steps of one process").with_help("run it without mpirun"));
    }
    if model.layers.iter().flat_map(|layer| &layer.training.loss_weights).all(|&weight| weight == 0.0) {
        add_loss(&mut model)?;
    }
    let shapes = model.default_shapes()?;
    model.initialize_missing(&shapes, seed)?;
    let (inputs, model, start) = (arrays::random_inputs(&model, seed)?, Arc::new(model), Instant::now());
    let ranks = Ranks::join()?;
    let solver = Solver { method: Method::Sgd, decay: Decay::L2(0.0), clip: None, batches: 1 };
    let setup = Setup { solver, shapes, reported: Vec::new(), averaged: 1, seed, ranks };
    let mut learner = Learner::new(model.clone(), target, setup)?;
    let batch: Vec<Tensor> =
        inputs.into_iter().filter(|(id, _)| learner.inputs().contains(id)).map(|(_, tensor)| tensor).collect();

    let tick = |iteration| Tick { iteration, rate: 1e-3, momentum: 0.9 };
    let (mut losses, mut first_run) = (Vec::new(), None);
    for iteration in 0..REPORTED_STEPS {
        learner.step(tick(iteration), || Ok(batch.clone()))?;
        first_run.get_or_insert_with(|| start.elapsed());
        losses.extend(learner.figures()?.loss);
    }
    let timing = match ranks.is_joined() {
        true => Timing { median_ms: time_together(&mut learner, ranks, tick, &batch)?, ..Timing::default() },
        false => learner.bench(tick(REPORTED_STEPS), batch, profile)?,
    };
    let timing = Timing { first_run_ms: first_run.unwrap_or_default().as_secs_f64() * 1e3, ..timing };
    Ok(TimedStep { model, timing, losses, bytes: learner.bytes(), target: learner.target().clone() })
}
